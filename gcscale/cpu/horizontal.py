"""The horizontal pass of a table: the cheapest of three methods, and its record.

Costs are processor cycles, fitted to timings of a thousand random shapes. They choose only among
methods that give the same result.
"""

import numpy as np

from gcscale.core.types import Array
from gcscale.cpu import jit, target
from gcscale.cpu.axis import Axis, Border, Form
from gcscale.cpu.passes import Pass
from gcscale.cpu.records import CACHE_LINE, Filter, Record, Spread, address
from gcscale.cpu.vector import columns, lines, windows
from gcscale.cpu.vertical import unrolled

MANY_ROWS = 64  # from here on, a part-empty last group of rows hardly matters
_MOST_LINES_BYTES = 1 << 21  # of transposed columns
_MOST_WINDOW_STEPS = 512  # each takes a vector of weights for each block
_SEGMENT_BYTES = 20_000  # of transposed columns, to stay in the first-level cache


def form(axis: Axis, step: Pass, channels: int, border: Border, rows: int) -> Form:
    """`rows` is how many an image has, since a group of rows costs the same when part empty."""
    spec, outputs, taps = step.sum, axis.size, axis.taps
    ratio, steps, lanes = max((axis.span - taps) / max(outputs - 1, 1), 1e-3), spec.steps(taps), spec.lanes

    vectors = 1 if channels <= lanes else 2 if channels <= 2 * lanes else 4
    # A narrow vector seldom straddles two cache lines. Small types take at least four lanes.
    width = min(lanes, max(1 << (channels - 1).bit_length(), 1 if spec.src.size_bytes >= 4 else 4))
    each, group = 0.75 + 0.4 * spec.paired * spec.limbs, lines.wide_rows(vectors)
    by_pixels = (
        outputs * -(-channels // (vectors * lanes)) * vectors * (steps * each + (0.4 if width > 8 else 1.2))
    )
    by_pixels *= 1 + -rows % group / rows

    by_windows = by_columns = by_pixels
    shape = windows.shape_of(spec)
    room = shape.window_bytes // spec.src.size_bytes - channels * (1 + spec.paired)
    if target.HAS_PERMUTE and room >= 0 and steps <= _MOST_WINDOW_STEPS:
        blocks = outputs * channels / min(shape.lanes, max(room / ratio + 0.85 * channels, 1)) + 0.5
        by_windows = (
            blocks * (steps * (1.15 + 0.1 * spec.limbs) + 2.1) * (1 + -rows % windows.WINDOW_ROWS / rows)
        )

    # A segment is whole squares of outputs, and enough of them that few inputs are transposed twice.
    line_bytes = channels * target.VECTOR_BYTES
    segment = int(_SEGMENT_BYTES * (1 + spec.paired) / (ratio * line_bytes)) // 16 * 16
    segment = max(16, min(segment, columns.MAX_SEGMENT))
    reach = min(segment, outputs) * ratio + taps
    if channels <= columns.MAX_CHANNELS and reach * line_bytes < _MOST_LINES_BYTES:
        turning = -(-outputs // segment) * (reach * channels + lanes) * (1 if spec.paired else 2.3)
        adding = outputs * (steps + 0.5 * spec.paired) * (0.25 * spec.limbs * channels + 0.7)
        by_columns = (turning + adding + (outputs * channels + 8) * 4.1) / lanes * (1 + -rows % lanes / rows)

    if by_columns < min(by_windows, by_pixels):
        return Form(_columns(axis, step, channels, border, segment), by_columns, lanes, "columns")
    if by_windows < by_pixels:
        return Form(_windows(axis, step, channels, border), by_windows, windows.WINDOW_ROWS, "windows")
    weights = axis.weights(step, channels, border)
    routine = jit.routine(lines.wide, spec, unrolled(spec, taps), weights.outside is not None, vectors, width)
    return Form(
        Record(_filter(axis, weights.fields(), routine, group), weights, axis.starts),
        by_pixels,
        group,
        "wide",
    )


def _filter(axis: Axis, weights: tuple[int, ...], routine: int, *more: int) -> Filter:
    return Filter._make(
        (*weights, routine, address(axis.starts), axis.span, axis.first, *more, *_UNSET[len(more) :])
    )


_UNSET = Filter()[Filter._fields.index("group") :]


def _columns(axis: Axis, step: Pass, channels: int, border: Border, segment: int) -> Record:
    spec = step.sum
    weights = axis.weights(step, channels, border, even=True)
    blocks, reach = np.empty((-(-axis.size // segment), 4), np.int32), weights.steps * (1 + spec.paired)
    list_segments = jit.native("tables", "list_segments", 6)
    most = list_segments(address(axis.starts), axis.size, axis.first, reach, segment, address(blocks))
    routine = jit.routine(columns.columnar, spec, channels, weights.outside is not None)
    lines_bytes = columns.SUMS_BYTES + (most * channels + 2 * spec.lanes) * target.VECTOR_BYTES
    record = _filter(
        axis, weights.fields(), routine, spec.lanes, address(blocks), len(blocks), 0, lines_bytes
    )
    return Record(record, weights, blocks, axis.starts)


def _windows(axis: Axis, step: Pass, channels: int, border: Border) -> Record:
    spec, weights = step.sum, axis.weights(step, channels, border)
    window, unit, lanes = windows.shape_of(spec)
    item, table = spec.src.size_bytes // unit, weights.weights
    request = Spread(
        address(axis.starts),
        axis.size,
        axis.first,
        channels,
        pixel_units=channels * item,
        channel_units=item,
        item_units=item,
        pair_units=channels * item * spec.paired,
        lane_units=4 // unit if spec.paired else item,
        unit_bytes=unit,
        window_units=window // unit,
        lanes=lanes,
        last_window=1 << 62,
        weights=address(table),
        weight_count=table.shape[1],
        weight_words=table.itemsize // 4,
    )
    memory, lane_weights, *blocks = spread(request)
    if weights.outside is not None:
        weights = weights._replace(outside=np.pad(np.repeat(weights.outside, channels), (0, lanes)))
    routine = jit.routine(windows.windowed, spec, unrolled(spec, axis.taps), weights.outside is not None)
    record = _filter(axis, (lane_weights, *weights.fields()[1:]), routine, windows.WINDOW_ROWS, *blocks)
    return Record(record, memory, weights.outside, weights.fill)


def spread(request: Spread) -> tuple[Array, int, int, int, int]:
    """The tables that `vector.windows` reads: their memory, then weights, blocks, block count and indices."""
    run, record = jit.native("tables", "spread", 1), Record(request)
    count = run(record.address)
    index_bytes = count * request.window_units * request.unit_bytes + CACHE_LINE
    weight_bytes = count * request.weight_count * request.lanes * request.weight_words * 4
    memory = np.zeros(CACHE_LINE + index_bytes + weight_bytes + 8 * count, np.uint8)
    indices = (address(memory) + CACHE_LINE - 1) & -CACHE_LINE
    record.fields[-2], record.fields[-1] = indices, count
    run(record.address)
    return memory, indices + index_bytes, indices + index_bytes + weight_bytes, count, indices
