"""The choices that depend on sizes: the order of the passes, their shortcuts, and strips of columns."""

from gcscale.cpu import planning
from gcscale.cpu.driver.forms import MOST_TAPS
from gcscale.cpu.driver.memory import axis_at, compiled, flow_at, int64s, least, most, route_at
from gcscale.cpu.specs import MAX_STATIC_CHANNELS

# Strict sums of bytes that shrink steeply are estimated with the vertical pass first: see `codegen.settle`.
_LEAST_ESTIMATED_RATIO = 4  # of rows, for it to pay
_MOST_ESTIMATED_GAIN = 1.001  # so that no sum reaches 256
# Two passes work on whole source rows. With two and with four taps, they lose to `codegen.corners` from this
# many bytes of those for each output pixel, counting the driver's work on a row as `_ROW_BYTES`.
_EVEN_BYTES_2, _EVEN_BYTES_4, _ROW_BYTES = 18, 140, 500
_STRIP_BYTES = 600_000  # rows in flight stay in the second-level cache
_ROWS_IN_BLOCK = 4  # typically


@compiled
def rows_first(flow_address: int, x_address: int, y_address: int) -> int:
    """Whether to begin with the vertical pass. Fitted to timings: 3% behind trying both.

    The order changes the rounding, so it must not depend on the strides, the channels or the processor.
    """
    flow, x, y = flow_at(flow_address), axis_at(x_address), axis_at(y_address)
    if flow.estimates and y.ascending and y.read >= _LEAST_ESTIMATED_RATIO * y.outputs:
        short_and_real = (
            (x.grade | planning.NORMAL) == (y.grade | planning.NORMAL) == planning.PLAIN | planning.NORMAL
        )
        return int(short_and_real and most(x.gain, y.gain) <= _MOST_ESTIMATED_GAIN)
    if flow.ordered:
        return int(flow.y_first)
    if flow.in_bytes:
        # A window holds fewer taps after the vertical pass has widened them.
        middle_bytes = 4 if y.gain > 128 or flow.affine else 2
        dense, sparsity, down = 1.3 * x.outputs * (x.taps + 4), x.span / x.outputs / 4, y.taps + 3.4
        before, after = (
            dense * least(most(sparsity, 1), 2.3),
            dense * least(most(sparsity * middle_bytes, 1), 2.3),
        )
    else:
        before = after = x.span + x.outputs * (0.6 * x.taps + 13)
        down = y.taps + 5.0
    return int(y.outputs * (after + x.span * down) < y.read * before + y.outputs * x.outputs * down)


@compiled
def by_corners(route_address: int, x_address: int, y_address: int, pixel_bytes: int) -> int:
    """Whether few taps in one go beat two passes."""
    route, x, y = route_at(route_address), axis_at(x_address), axis_at(y_address)
    if not route.corners or x.taps != y.taps or x.taps > planning.MOST_UNROLLED or y.read < y.outputs:
        return 0
    if not int64s(route.corners)[x.taps] or (x.first + x.span) * pixel_bytes >> 31:
        return 0
    even = (_EVEN_BYTES_2 if x.taps == 2 else _EVEN_BYTES_4) * most(route.channels / MAX_STATIC_CHANNELS, 1)
    return int(y.read * (x.span * pixel_bytes + _ROW_BYTES) > even * x.outputs * y.outputs)


@compiled
def strips(route_address: int, x_address: int, y_address: int) -> int:
    """How many strips of columns to make, so that each one's rows in flight stay in cache."""
    it, x, taps = route_at(route_address), axis_at(x_address), least(axis_at(y_address).taps, MOST_TAPS)
    if it.y_first:
        size = x.span * (taps * it.loaded_bytes + _ROWS_IN_BLOCK * it.middle_bytes)
    else:
        size = (
            x.outputs * (taps + _ROWS_IN_BLOCK) * it.middle_bytes + x.span * _ROWS_IN_BLOCK * it.loaded_bytes
        )
    return int(most(1, least(-(-size // _STRIP_BYTES), least(x.outputs // 16, x.span // (2 * x.taps)))))
