"""The records that a running job reads.

*Across* and *down* are the horizontal and the vertical pass, as the source lies in memory: for a
transposed view, across runs along the caller's columns. A *step* is one multiply-add of a pass: a tap, or
a pair of taps where the processor multiplies and adds two at once.
"""

from typing import Self

from gcscale.cpu.records.base import Int32s, Int64s, Record

# A routine may read this far past the end of a row. The driver copies rows that lie nearer than this
# to the end of the caller's array. Writes are always exact.
SLACK_BYTES = 640
MAX_GROUP = 16  # rows that one horizontal routine takes
LOW_BITS = 15  # of a weight that is split in two
KEPT_SCRATCHES = 16


class PackedTable(Record):
    """One pass: its routine, and its table laid out as that routine reads it."""

    following: Self  # an axis keeps a list of these, and finds one by its key
    key: int
    method: int
    cycles: float  # across: for one row. Down: for one element
    weights: int
    outside: int  # weights of the border value, for each output
    fill: int  # the border value, for each channel and then repeated
    outputs: int
    taps: int
    steps: int
    channels: int
    bias: int  # an integer sum ends as (sum + bias) >> shift
    shift: int
    gain: float  # a factor on the sum
    routine: int
    starts: Int32s  # down: indices into `rows`
    inputs: int  # the columns in the span, or the rows that are read
    # Across only.
    first: int  # the first column of the span
    group: int  # rows that the routine takes at once
    segments: Int32s  # where each stretch of outputs reads and writes
    segment_count: int
    indices: int  # of each segment's permute
    lines_bytes: int  # the scratch memory that the routine needs
    # Down only.
    rows: Int32s  # the source rows that are read, ascending
    targets: Int32s  # the destination row of each output, where they are not in order
    chunk: int  # taps in one call


class Samples(Record):
    """One of a YUV image's three components. To the driver, the image is just these three records."""

    start: int  # an absolute address
    row: int
    pixel: int


class Part(Record):
    """One rectangle in each of `images` x `planes` images of the destination, and how it is made.

    Without `middle_bytes` there are no passes: `load` makes whole rows from those that `down` lists; or,
    with no `down` either, every row is the line of fill at the absolute address `src`.
    """

    # How the arrays lie. Python describes this once for each source, and the planner copies it.
    transposed: int  # whether the rows here are the caller's columns
    images: int
    planes: int
    src: int  # this and `dst` count from the addresses given at launch
    src_end: int  # likewise: the end of the source's memory
    src_image: int
    src_plane: int
    src_row: int
    src_pixel: int
    src_channel: int
    dst: int
    dst_image: int
    dst_plane: int
    dst_row: int
    dst_pixel: int
    dst_channel: int
    pipeline: int  # a `PipelineRecord`
    # The rectangle.
    src_top: int  # added to the tables' starts
    src_left: int
    rows: int
    columns: int
    cycles: float  # for one image
    group: int  # output rows that are best made together
    restart: int  # output rows that it costs to begin in mid-image
    # What is done to the rows.
    across: PackedTable
    down: PackedTable
    targets: Int32s  # those of `down`, unless rows go to a tile
    load: int  # without one, the first pass reads the caller's rows
    store: int  # without one, the second pass writes the caller's rows
    constants: int  # float64: four gains, four biases and the zero point; or a `Settling`
    y_first: int
    channels: int
    loaded_bytes: int  # of a pixel before, between and after the passes
    middle_bytes: int
    result_bytes: int
    # Where the destination's rows lie side by side in memory, or are cut into patches, a few at a time are
    # written to a tile in scratch memory, which `move_tile` puts in place. `dst_row`, `dst_pixel` and
    # `dst_channel` are then the tile's strides, and these are the destination's.
    move_tile: int
    out_row: int
    out_pixel: int
    out_channel: int
    tile_rows: int
    tile_planes: int
    top: int  # of the rectangle. With a tile, `dst` leaves these out
    left: int
    patch_columns: int  # that the picture has room for
    # The units of work, and each thread's scratch memory.
    band: int  # rows in one unit, counted through all the images
    end_unit: int
    ring_rows: int
    reach: int  # how much later than its first output's start a batch's last may be
    batch: int  # the most outputs in one call of the vertical pass
    gathered_rows: int  # that are filtered across, or stored, in one go
    ring_at: int  # offsets into the scratch memory
    gathered_at: int
    result_at: int
    carry_at: int
    lines_at: int
    tile_at: int


class Settling(Record):
    """What `codegen.settle` needs: both tables in float32."""

    across: PackedTable
    down: PackedTable
    certain: float  # the greatest distance from a whole number at which an estimate leaves no doubt


class Worker(Record):
    """One thread of the pool. It fills a cache line, which no other thread's state shares."""

    state: int
    lock: int  # it waits for this while it sleeps
    next_unit: int
    end_unit: int
    pool: int  # a `WorkerPool`
    number: int
    thread: int  # as the system knows it
    processor: int  # where it last ran


class WorkerPool(Record):
    """Worker threads, and the one job that they help with."""

    taken: int  # whether a caller has the pool
    acquire: int  # C functions: take a lock, release it, yield the processor, and name it and the thread
    release: int
    pause: int
    locate: int
    identify: int
    scratches: Int64s  # `KEPT_SCRATCHES` addresses of idle scratch memory
    workers: Worker  # the caller is the first
    job: int  # a `JobRecord`
    src: int
    dst: int
    scratch: int
    threads: int
