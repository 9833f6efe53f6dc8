"""The choices that depend on sizes: the order of the passes, their shortcuts, and strips of columns."""

from gcscale.cpu.driver.methods import MOST_TAPS
from gcscale.cpu.driver.primitives import ceil_div, compiled, least, most, truncate
from gcscale.cpu.records.planner import MOST_UNROLLED, NORMAL, PLAIN, AxisRecord, PassPair, PipelineRecord
from gcscale.cpu.specs import MAX_STATIC_CHANNELS

# Strict sums of bytes that shrink steeply are estimated with the vertical pass first: see `codegen.settle`.
_LEAST_ESTIMATED_RATIO = 4  # of rows, for it to pay
_MOST_ESTIMATED_GAIN = 1.001  # so that no sum reaches 256
# Two passes work on whole source rows. With two and with four taps, they lose to `codegen.corners` from this
# many bytes of those for each output pixel, counting the driver's work on a row as `_ROW_BYTES`.
_EVEN_BYTES_2, _EVEN_BYTES_4, _ROW_BYTES = 18, 140, 500
_STRIP_BYTES = 600_000  # rows in flight stay in the second-level cache
_GATHERED_ROWS = 4  # typically
TILE_RUN_BYTES = 256  # that a tile gives to each of the destination's lines


@compiled
def y_goes_first(pipeline: PipelineRecord, x: AxisRecord, y: AxisRecord) -> int:
    """Whether to begin with the vertical pass. Fitted to timings: 3% behind trying both.

    The order changes the rounding, so it must not depend on the strides, the channels or the processor.
    """
    if pipeline.estimates and y.ascending and y.read >= _LEAST_ESTIMATED_RATIO * y.outputs:
        short_and_real = x.traits | NORMAL == y.traits | NORMAL == PLAIN | NORMAL
        return short_and_real and most(x.gain, y.gain) <= _MOST_ESTIMATED_GAIN
    if pipeline.ordered:
        return pipeline.y_first
    if pipeline.in_bytes:
        # A window holds fewer taps after the vertical pass has widened them.
        middle_bytes = 4 if y.gain > 128 or pipeline.affine else 2
        dense, sparsity, down = 1.3 * x.outputs * (x.taps + 4), x.span / x.outputs / 4, y.taps + 3.4
        before = dense * least(most(sparsity, 1), 2.3)
        after = dense * least(most(sparsity * middle_bytes, 1), 2.3)
    else:
        before = after = x.span + x.outputs * (0.6 * x.taps + 13)
        down = y.taps + 5.0
    return y.outputs * (after + x.span * down) < y.read * before + y.outputs * x.outputs * down


@compiled
def corners_pay(pair: PassPair, x: AxisRecord, y: AxisRecord, pixel_bytes: int) -> int:
    """Whether few taps in one go beat two passes."""
    if not pair.corners or x.taps != y.taps or x.taps > MOST_UNROLLED or y.read < y.outputs:
        return 0
    pixel_bytes = abs(pixel_bytes)
    if not pair.corners[x.taps] or (x.first + x.span) * pixel_bytes >> 31:
        return 0
    even = (_EVEN_BYTES_2 if x.taps == 2 else _EVEN_BYTES_4) * most(pair.channels / MAX_STATIC_CHANNELS, 1)
    return y.read * (x.span * pixel_bytes + _ROW_BYTES) > even * x.outputs * y.outputs


@compiled
def count_strips(pipeline: PipelineRecord, pair: PassPair, x: AxisRecord, y: AxisRecord) -> int:
    """How many strips of columns to make, so that each one's rows in flight stay in cache."""
    taps, size = least(y.taps, MOST_TAPS), x.outputs * pipeline.tile_planes * TILE_RUN_BYTES
    if pair.y_first:
        size += x.span * (taps * pair.loaded_bytes + _GATHERED_ROWS * pair.middle_bytes)
    else:
        size += x.outputs * (taps + _GATHERED_ROWS) * pair.middle_bytes
        size += x.span * _GATHERED_ROWS * pair.loaded_bytes
    return most(1, least(ceil_div(size, _STRIP_BYTES), truncate(least(x.outputs / 16, x.span / x.taps / 2))))
