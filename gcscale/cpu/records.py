"""What Python, the Numba driver and the row routines share: records of 64-bit integers.

Tables are held as addresses, strides are in bytes, and an address of 0 means "none".
"""

import ctypes
from array import array
from collections import namedtuple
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


class Filter(NamedTuple):
    """One pass: its routine and its table, in the form that the routine wants."""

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

    With no `middle_bytes`, there are no passes: each is made by `load`, from the rows in `down`; or, with no
    `down` either, from the one line of fill at the absolute address `src`.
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
    band: int  # rows in one unit of work, counted through all the images


class Layout(NamedTuple):
    """Filled in by the driver."""

    end_unit: int = 0
    ring_rows: int = 0
    ring_at: int = 0  # offsets into a thread's scratch memory
    block_at: int = 0
    result_at: int = 0
    carry_at: int = 0
    lines_at: int = 0


# A job is a list of parts.
Part: Any = namedtuple("Part", Arrays._fields + Routines._fields + Area._fields + Layout._fields)  # type: ignore[misc]


class Job(NamedTuple):
    parts: int = 0
    part_count: int = 0
    units: int = 0
    scratch_bytes: int = 0  # for each thread


class Pool(NamedTuple):
    """Worker threads, and the one job that they help with."""

    acquire: int = 0  # C functions: take a lock, release it, yield the processor, and name it and the thread
    release: int = 0
    pause: int = 0
    locate: int = 0
    identify: int = 0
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


class Spread(NamedTuple):
    """A request to lay a horizontal table out for run-time permutes."""

    starts: int
    outputs: int
    first: int  # subtracted from the starts
    channels: int
    pixel_units: int  # strides, in the permute's units
    channel_units: int
    item_units: int
    pair_units: int  # from a tap to the next, where a lane holds both
    lane_units: int
    unit_bytes: int
    window_units: int
    lanes: int
    last_window: int  # no window starts after this
    weights: int = 0  # 32-bit words
    weight_count: int = 0  # for each output
    weight_words: int = 1
    result: int = 0  # indices, weights, then blocks. Without it, the blocks are only counted
    block_count: int = 0


_DATA_OFFSET = object.__basicsize__
_read_address = ctypes.c_int64.from_address


def address(values: Array) -> int:
    """`values.ctypes.data`, five times quicker: in NumPy's C interface it follows the object header."""
    return _read_address(id(values) + _DATA_OFFSET).value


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
