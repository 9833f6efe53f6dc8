"""The records that the Numba planner reads. Their terms are those of `records`."""

from typing import NamedTuple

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
# `passes.Grade` in one number. The lowest two bits count the tap limits that are passed, and each of the
# two bytes above the flags is 0 for "none", or else its value plus 1.
BORDERED, PLAIN, NORMAL = 4, 8, 16
GAIN_SHIFT, SPARE_SHIFT, GRADE_BITS = 8, 16, 24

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
)
FILL, WIDE, WINDOWS, COLUMNS, RUNS, CORNERS, HALVES, PERMUTED, SINGLY = range(len(METHODS))
NO_MEMORY, UNLIKE = -1, -2  # statuses


class Item(NamedTuple):
    """As in `core.plan.Item`."""

    frame: int
    slot: int
    x_table: int
    y_table: int
    src_left: int
    src_top: int
    left: int
    top: int


class Frame(NamedTuple):
    """A source: its place from the address given at launch, its shape and its strides."""

    pipeline: int
    src: int
    images: int
    height: int
    width: int
    channels: int
    image: int
    row: int
    pixel: int
    channel: int


class Table(NamedTuple):
    starts: int  # int32
    weights: int  # float64
    outside: int  # float64
    outputs: int
    taps: int
    origin: int  # where its inputs begin in a sheet of several, which is wider than it needs; or else -1
    axes: int  # a list, with one for each way in which it has been measured


class Axis(NamedTuple):
    """A table, or some of its outputs, and its measurements."""

    following: int
    key: int
    starts: int
    weights: int
    outside: int
    outputs: int
    taps: int
    memory: int
    forms: int
    first: int  # input
    span: int  # from there to the last
    read: int  # how many of those
    ascending: int
    grade: int
    peak: float  # the greatest weight
    gain: float  # the greatest sum of an output's sizes
    unit: float  # as in `AxisTable`


class Flow(NamedTuple):
    """What the planner needs of a `Pipeline`."""

    routes: int  # a list
    x_measure: int
    y_measure: int
    copies: int
    ordered: int
    y_first: int
    in_bytes: int
    affine: int
    estimates: int
    item_bytes: int
    src_pixel: int
    src_channel: int
    dst_pixel: int
    dst_channel: int


class Route(NamedTuple):
    """The two passes in one order, for tables of two grades."""

    following: int
    key: int  # the grade across, the grade down, and whether rows go first
    unit: float  # of the first table, where the second has a border
    channels: int
    across: int  # a `Step`, or for nearest neighbour a `Picking`
    down: int = 0
    load: int = 0  # these as in `Routines`
    store: int = 0
    constants: int = 0
    y_first: int = 0
    loaded_bytes: int = 0
    middle_bytes: int = 0
    result_bytes: int = 0
    load_cycles: float = 0  # for one pixel
    store_cycles: float = 0
    corners: int = 0  # a routine, or 0, for each count of taps up to MOST_UNROLLED
    halved: int = 0
    move: int = 0  # the store routine after `halved` or a `Picking`, and the size of its pixels
    moved_bytes: int = 0


class Step(NamedTuple):
    """A `passes.Pass`, and its routines. A list of them has one for each count of steps that may be
    unrolled, and before those the one that loops."""

    channels: int
    paired: int
    limbs: int
    lanes: int
    real: int  # whether weights are floats
    weight_bytes: int
    bits: int
    bias: int
    shift: int
    gain: int
    fitted: int
    rounds: int  # whether the routine rounds a fitted sum itself
    fill: int
    lines: int  # the list of `down`, or of `wide`
    line_cycles: float  # for one step of one vector
    # Down only.
    carried: int = 0
    # Across only. A method that cannot be used has no routine.
    vectors: int = 0  # that take a pixel's channels in `wide`
    pixel_cycles: float = 0
    windowed: int = 0  # a list
    doubled: int = 0  # for an even count of steps, an odd one, and two: where a permute can feed two steps
    spread: int = 0
    window_room: int = 0  # elements, besides one step of one pixel
    gathered: int = 0  # a routine, or 0, for each count of steps
    pixel_bytes: int = 0
    columnar: int = 0
    line_bytes: int = 0
    together: int = 0


class Picking(NamedTuple):
    singly: int
    moves: int  # that `singly` makes for each pixel
    pixel_bytes: int
    permuted: int
    spread: int


class Spread(NamedTuple):
    """How to lay a horizontal table out for run-time permutes."""

    channels: int
    pixel_units: int  # strides, in the permute's units
    channel_units: int
    item_units: int
    pair_units: int  # from a tap to the next, where a lane holds both
    lane_units: int
    unit_bytes: int
    window_units: int
    lanes: int
    step_words: int = 0  # 32-bit words
    weight_words: int = 1
