"""What Python, the Numba driver and the row routines share: records of 64-bit numbers.

Tables are held as addresses, strides are in bytes, and an address of 0 means "none".
"""

import ctypes
import struct
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.types import Array

# A routine may read this far past the end of a row. The driver copies rows that lie nearer than this
# to the end of the caller's array. Writes are always exact.
SLACK_BYTES = 640
MAX_GROUP = 16  # rows that one horizontal routine takes
LOW_BITS = 15  # of a weight that is split in two
CACHE_LINE = 64
KEPT_SCRATCHES = 16


class Filter(NamedTuple):
    """One pass: its routine and its table, in the form that the routine wants."""

    following: int = 0  # an axis keeps its forms in a list
    key: int = 0
    method: int = 0
    cycles: float = 0  # across: for one row. Down: for one element
    weights: int = 0
    outside: int = 0  # weights of the border value, for each output
    fill: int = 0  # the border value, for each channel and then repeated
    outputs: int = 0
    taps: int = 0
    steps: int = 0  # multiply-adds for each output: taps, or pairs of them
    channels: int = 0
    bias: int = 0  # an integer sum ends as (sum + bias) >> shift
    shift: int = 0
    gain: int = 0  # the bits of a float32 factor on the sum
    routine: int = 0
    starts: int = 0  # int32. Down: indices into `rows`
    inputs: int = 0  # the columns in the span, or the rows that are read
    # Across only.
    first: int = 0  # the first column of the span
    group: int = 1  # rows that the routine takes at once
    blocks: int = 0  # int32: where each vector or segment reads and writes
    block_count: int = 0
    indices: int = 0
    lines_bytes: int = 0  # the scratch memory that the routine needs
    # Down only.
    rows: int = 0  # int32: the source rows that are read, ascending
    targets: int = 0  # int32: the destination row of each output, where they are not in order
    chunk: int = 0  # taps in one call


class Arrays(NamedTuple):
    """How the source and the destination lie in memory: `images` x `planes` images each."""

    images: int
    planes: int
    src_end: int  # counts from `Area.src`
    src_image: int
    src_plane: int
    src_row: int
    src_pixel: int
    src_channel: int
    src_height: int  # rows of the array, chroma included
    src_width: int
    dst_image: int
    dst_plane: int
    dst_row: int
    dst_pixel: int
    dst_channel: int


class Routines(NamedTuple):
    """What is done to the rows.

    With no `middle_bytes`, there are no passes: they are made by `load`, from the rows in `down`; or, with
    no `down` either, from the one line of fill at the absolute address `src`.
    """

    across: int
    down: int
    load: int  # without one, the first pass reads the caller's rows
    store: int  # without one, the second pass writes the caller's rows
    constants: int  # float64: four gains, four biases and the zero point. An estimate has its own
    y_first: int
    channels: int
    loaded_bytes: int  # of a pixel before, between and after the passes
    middle_bytes: int
    result_bytes: int


class Area(NamedTuple):
    """One rectangle in each image of the destination."""

    src: int  # this and `dst` count from the addresses given at launch
    src_top: int  # added to the tables' starts
    src_left: int
    dst: int
    rows: int
    columns: int
    cycles: float  # for one image
    group: int  # output rows that are best made together
    restart: int  # output rows that it costs to begin in mid-image


class Layout(NamedTuple):
    """Filled in by the driver."""

    band: int = 0  # rows in one unit of work, counted through all the images
    end_unit: int = 0
    ring_rows: int = 0
    reach: int = 0  # how much later than its first output's start a batch's last may be
    batch: int = 0  # the most outputs in one call of the vertical pass
    block_rows: int = 0  # that are filtered across, or stored, in one go
    ring_at: int = 0  # offsets into a thread's scratch memory
    block_at: int = 0
    result_at: int = 0
    carry_at: int = 0
    lines_at: int = 0


_PART_FIELDS = [field for kind in (Arrays, Routines, Area, Layout) for field in kind.__annotations__.items()]
Part: Any = NamedTuple("Part", _PART_FIELDS)  # type: ignore[misc]


class Memory(NamedTuple):
    """Blocks from `calloc` that are freed together."""

    latest: int = 0
    size_bytes: int = 0


class Job(NamedTuple):
    """What `driver.jobs` is asked for, and the list of parts that it makes of it."""

    items: int
    item_count: int
    frames: int
    tables: int
    table_memory: int  # a `Memory` for what is made of the tables; by default the job's own
    halves: int  # whether each output is the mean of its own two by two pixels
    thread_limit: int
    planes: int
    dst_image: int
    dst_row: int
    dst_plane: int
    top: int  # the window to write, of each image
    bottom: int
    left: int
    right: int
    fill_line: int = 0  # a row of the fill, its store routine, and the size of a pixel
    fill_store: int = 0
    fill_channels: int = 0
    fill_bytes: int = 0
    # Filled in by the planner.
    latest: int = 0  # its `Memory`
    size_bytes: int = 0
    done: int = 0  # items
    route_key: int = 0  # of the latest item
    route_unit: float = 0
    method: int = 0
    parts: int = 0
    part_count: int = 0
    part_room: int = 0
    cycles: float = 0
    units: int = 0
    scratch_bytes: int = 0  # for each thread
    threads: int = 0
    arrays: int = 0  # how the two arrays lay when it first ran


MEMORY_AT = 8 * Job._fields.index("latest")


class Pool(NamedTuple):
    """Worker threads, and the one job that they help with."""

    acquire: int = 0  # C functions: take a lock, release it, yield the processor, and name it and the thread
    release: int = 0
    pause: int = 0
    locate: int = 0
    identify: int = 0
    scratches: int = 0  # `KEPT_SCRATCHES` addresses of idle scratch memory
    seats: int = 0  # a `Seat` for each thread, a cache line apart; the caller has the first
    taken: int = 0  # whether a caller has the pool
    job: int = 0
    src: int = 0
    dst: int = 0
    scratch: int = 0
    threads: int = 0


class Seat(NamedTuple):
    state: int = 0
    lock: int = 0  # a sleeping worker waits for this
    next_unit: int = 0
    end_unit: int = 0
    pool: int = 0
    number: int = 0
    thread: int = 0  # as the system knows it
    processor: int = -1  # where the worker last ran


HEADER_BYTES = object.__basicsize__
_read_address = ctypes.c_int64.from_address


def address(values: Array) -> int:
    """`values.ctypes.data`, five times quicker: in NumPy's C interface it follows the object header."""
    return _read_address(id(values) + HEADER_BYTES).value


def aligned(size_bytes: int) -> Array:
    """Uninitialised bytes that start on a cache line."""
    memory = np.empty(size_bytes + CACHE_LINE, np.uint8)
    start = -address(memory) % CACHE_LINE
    return memory[start : start + size_bytes]


class Record:
    """Fields in memory. It keeps alive the `owners` of what they point to."""

    __slots__ = ("_owners", "address", "fields")

    def __init__(self, fields: Iterable[int], *owners: object) -> None:
        self.fields, self._owners = array("q", fields), owners
        self.address = self.fields.buffer_info()[0]

    @staticmethod
    def of(fields: Any, *owners: object) -> "Record":
        """Of a named tuple that has floats among its fields."""
        codes = "".join("d" if kind is float else "q" for kind in type(fields).__annotations__.values())
        return Record(struct.pack(codes, *fields), *owners)
