"""The records that the Numba planner reads. Their terms are those of `rows`."""

import ctypes
from typing import TYPE_CHECKING, Self

from gcscale.core.plan import Item
from gcscale.cpu.records.base import Float64s, Int32s, Int64s, Pointer, Record
from gcscale.cpu.records.rows import PackedTable, Part

# Past each of these tap counts, an arithmetic is no longer accurate enough.
SHORT_TAPS = 128  # 15-bit weights: at worst half a level
FLOAT_TAPS = 512  # float32 sums of 16-bit or float32 data: a few millionths of the range
BYTE_TAPS = 2048  # 22-bit weights, or float32 sums, of 8-bit data
MAX_GAIN = 1.99  # between two fixed-point passes, the room for overshoot
GAIN_MARGIN = 1.003  # rounded weights may sum to a little more than their scale
INT16_MAX = 32767
MOST_UNROLLED = 4  # steps

# How to measure a table: not at all, as real weights, as whole ones, as whole if they happen to be, or
# as pairs of whole ones in the halves of each weight.
UNMEASURED, REAL, WHOLE, EITHER, PACKED = range(5)
# `passes.TableTraits` in one number. The lowest two bits count the tap limits that are passed, and each of
# the two bytes above the flags is 0 for "none", or else its value plus 1.
BORDERED, PLAIN, NORMAL = 4, 8, 16
GAIN_SHIFT, SPARE_SHIFT, TRAITS_BITS = 8, 16, 24

METHODS = (
    "fill",
    "wide",
    "windows",
    "columns",
    "runs",
    "corners",
    "halves",
    "nearest:windows",
    "nearest:pixels",
    "nearest:rows",
)
WIDE, WINDOWS, COLUMNS, RUNS, CORNERS, HALVES, PERMUTED, SINGLY, COPIED = range(1, len(METHODS))


class ItemRecord(Record, fields_of=Item, integer=ctypes.c_int32):
    """A row of `Plan.items`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> int: ...


class Heap(Record):
    """Blocks from `calloc` that are freed together."""

    latest: int
    taken_bytes: int
    free_at: int  # the part of the latest block that is not yet given out
    free_end: int


class AxisRecord(Record):
    """An `AxisTable`, or some of its outputs. Python gives the first group of fields.

    The planner measures a copy, and lists it behind the original: one for each way of measuring, mirrored
    or not.
    """

    starts: Int32s
    weights: Float64s
    outside: Float64s
    outputs: int
    taps: int
    shares_batch: int  # whether it is one of several in a `TableBatch`, and so wider than it needs
    origin: int  # where its inputs begin in that batch
    heap: Heap  # for all that is made of it
    # Measurements.
    following: Self
    key: int
    packed: PackedTable  # a list
    first: int  # input
    span: int  # from there to the last
    read: int  # how many of those
    ascending: int  # whether the starts never fall
    descending: int  # whether they never rise
    traits: int
    peak: float  # the greatest weight
    gain: float  # the greatest sum of an output's sizes
    unit: float  # as in `AxisTable`


class AxisRecords(Pointer[AxisRecord]):
    element = AxisRecord


class PermuteLayout(Record):
    """How to lay a horizontal table out for run-time permutes."""

    channels: int
    pixel_units: int  # strides, in the permute's units
    channel_units: int
    item_units: int
    pair_units: int  # from a tap to the next, where a lane holds both
    lane_units: int
    unit_bytes: int
    window_units: int
    lanes: int  # that one window feeds
    windows: int  # side by side in a vector. The next is used only if the one before feeds all its lanes
    step_bytes: int  # of one lane's weights
    weight_bytes: int


class PassRecord(Record):
    """A `passes.PassArithmetic`, and every routine that may run it. A method that cannot has none.

    A list of routines has one for each count of steps up to `MOST_UNROLLED`; entry 0 loops over any count.
    """

    key: int  # this and the 63 numbers after it are the keys of its `PackedTable`s
    channels: int
    paired: int
    limbs: int
    lanes: int
    is_float: int  # of the weights
    weight_bytes: int
    bits: int
    bias: int
    shift: int
    gain: float
    fitted: int
    rounds: int  # whether the routine rounds a fitted sum itself
    fill: int
    lines: Int64s  # a list of `lines.down`, or across of `lines.wide`
    line_cycles: float  # for one step of one vector
    # Down only.
    carried: int
    # Across only: `wide`.
    vectors: int  # that take a pixel's channels
    pixel_cycles: float
    # `windows`.
    windowed: Int64s  # a list
    doubled: Int64s  # where a permute can feed two steps: for an even count of steps, an odd one, and two
    permute: PermuteLayout
    window_room: int  # elements, besides one step of one pixel
    # `runs`.
    gathered: Int64s  # a list
    pixel_bytes: int
    # `columns`.
    columnar: int
    vector_bytes: int
    line_bytes: int
    together: int


class NearestRecord(Record):
    """The routines of nearest neighbour."""

    copied: int  # if the source's rows are dense
    singly: int
    moves: int  # that `singly` makes for each pixel
    pixel_bytes: int
    permuted: int
    permute: PermuteLayout


class PassPair(Record):
    """The two passes in one order, with their load and store, for tables of certain traits."""

    following: Self
    selector: int  # the traits of x, the traits of y, and whether y goes first
    unit: float  # of the first table, where the second has a border
    key: int  # of the `PackedTable`s for `nearest`, `corners` or `halved`
    across: PassRecord
    down: PassRecord
    load: int  # these as in `Part`
    store: int
    constants: int
    y_first: int
    channels: int
    loaded_bytes: int
    middle_bytes: int
    result_bytes: int
    load_cycles: float  # for one pixel
    store_cycles: float
    # Routines that stand in for both passes.
    nearest: NearestRecord
    corners: Int64s  # one, or 0, for each count of taps up to MOST_UNROLLED
    halved: int
    move: int  # the store routine after `nearest` or `halved`, and the size of its pixels
    moved_bytes: int


class PipelineRecord(Record):
    """What the planner needs of a `RowPipeline`."""

    pairs: PassPair  # a list
    x_measure: int
    y_measure: int
    copies: int
    ordered: int
    y_first: int
    in_bytes: int
    affine: int
    estimates: int
    move_tile: int  # as in `Part`
    tile_planes: int
    tile_pixel_bytes: int  # in one plane
    item_bytes: int  # of the destination


class JobRecord(Record):
    """What the planner is asked for, and the list of parts that it makes of it."""

    items: ItemRecord
    item_count: int
    sources: (
        Part  # how each source and the destination lie. Items name either these, or the only one's images
    )
    source_count: int
    axes: AxisRecords
    fill: Part  # likewise for what lies round the content
    top: int  # the window to write, of each image
    bottom: int
    left: int
    right: int
    halves: int  # whether each output is the mean of its own two by two pixels
    patch_size: int  # these three are a `PatchGrid`, or 0
    patch_merge: int
    patch_step: int
    repeats: int  # further copies of each patch, `repeat_bytes` apart
    repeat_bytes: int
    thread_limit: int
    heap: Heap
    pool: int  # a `WorkerPool`
    # For a run that checks its arrays, counted from their first elements.
    src_begin: int
    src_end: int
    dst_begin: int
    dst_end: int
    src_item_bytes: int
    dst_item_bytes: int
    # Filled in by the planner.
    done: int  # items
    selector: int  # of the latest item's `PassPair`
    unit: float
    method: int
    parts: Part
    part_count: int
    part_room: int
    cycles: float
    units: int
    scratch_bytes: int  # for each thread
    threads: int
