"""The horizontal pass of a table: the cheapest of three methods, and its record.

Costs are processor cycles, fitted to timings of a thousand random shapes. They choose only among
methods that give the same result.
"""

import math

import numpy as np

from gcscale.core.types import Array
from gcscale.cpu import jit, target
from gcscale.cpu.axis import Axis, Border, Form
from gcscale.cpu.passes import Pass
from gcscale.cpu.records import CACHE_LINE, Filter, Record, Spread, address
from gcscale.cpu.specs import MAX_SEGMENT, MAX_STATIC_CHANNELS, SUMS_BYTES, WIDE_SUMS, WINDOW_ROWS, Sum
from gcscale.cpu.vertical import unrolled, unrollings

_MOST_LINES_BYTES = 1 << 21  # of transposed columns
_MOST_WINDOW_STEPS = 512  # each takes a vector of weights for each block
_SEGMENT_BYTES = 20_000  # of transposed columns, to stay in the first-level cache
_UNSET = Filter()


def prepare(spec: Sum, channels: int, bordered: bool) -> None:
    """Compile every routine that `form` may choose."""
    for steps in (0, *unrollings(spec)):
        jit.prepare(
            "lines.wide", spec, steps * (steps == spec.steps(2)), bordered, *_wide_shape(spec, channels)
        )
        if _window_room(spec, channels) >= 0:
            jit.prepare("windows.windowed", spec, steps, bordered)
    if channels <= MAX_STATIC_CHANNELS:
        jit.prepare("columns.columnar", spec, channels, bordered)


def form(axis: Axis, step: Pass, channels: int, border: Border, rows: int) -> Form:
    """`rows` is how many an image has, since a group of rows costs the same when part empty."""
    spec, outputs, taps = step.sum, axis.size, axis.taps
    ratio, steps, lanes = max((axis.span - taps) / max(outputs - 1, 1), 1e-3), spec.steps(taps), spec.lanes

    vectors, width = _wide_shape(spec, channels)
    each = steps * (0.75 + 0.4 * spec.paired * spec.limbs) + (0.4 if width > 8 else 1.2)
    group = WIDE_SUMS // vectors
    by_pixels = outputs * -(-channels // (vectors * lanes)) * vectors * each * (1 + -rows % group / rows)

    by_windows = by_columns = math.inf
    if (room := _window_room(spec, channels)) >= 0 and steps <= _MOST_WINDOW_STEPS:
        used = min(spec.window.lanes, max(room / ratio + 0.85 * channels, 1))
        each = steps * (1.05 + 0.2 * spec.limbs) + 2.1
        by_windows = (outputs * channels / used + 0.5) * each * (1 + -rows % WINDOW_ROWS / rows)

    # A segment is whole squares of outputs, and enough of them that few inputs are transposed twice.
    line_bytes = channels * spec.line_bytes
    segment = int(_SEGMENT_BYTES * (1 + spec.paired) / (ratio * line_bytes)) // 16 * 16
    segment = max(16, min(segment, MAX_SEGMENT))
    reach = min(segment, outputs) * ratio + taps
    if channels <= MAX_STATIC_CHANNELS and reach * line_bytes < _MOST_LINES_BYTES:
        packed = spec.paired or spec.line_bytes < target.VECTOR_BYTES
        turning = -(-outputs // segment) * (reach * channels + lanes) * (1.1 if packed else 2.4)
        adding = outputs * (steps + 0.5 * spec.paired) * (0.25 * spec.limbs * channels + 0.7)
        by_columns = (turning + adding + (outputs * channels + 8) * 4.6) / lanes * (1 + -rows % lanes / rows)

    if by_columns < min(by_windows, by_pixels):
        return Form(_columns(axis, step, channels, border, segment), by_columns, lanes, "columns")
    if by_windows < by_pixels:
        return Form(_windows(axis, step, channels, border), by_windows, WINDOW_ROWS, "windows")
    return Form(_wide(axis, step, channels, border), by_pixels, group, "wide")


def _wide_shape(spec: Sum, channels: int) -> tuple[int, int]:
    """The vectors that take a pixel's channels, and their lanes. Narrow ones straddle fewer cache lines."""
    vectors = 1 if channels <= spec.lanes else 2 if channels <= 2 * spec.lanes else 4
    least = 1 if spec.src.size_bytes >= 4 else 4
    return vectors, min(spec.lanes, max(1 << (channels - 1).bit_length(), least))


def _window_room(spec: Sum, channels: int) -> int:
    """The elements in a window besides one step of one pixel. Negative where windows cannot be used."""
    elements = spec.window.size_bytes // spec.src.size_bytes * target.HAS_PERMUTE
    return elements - channels * (1 + spec.paired)


def _filter(axis: Axis, weights: tuple[int, ...], routine: int, *more: int) -> Filter:
    """`more` are the fields from `group` on."""
    head = (*weights, routine, address(axis.starts), axis.span, axis.first, *more)
    return Filter._make(head + _UNSET[len(head) :])


def _wide(axis: Axis, step: Pass, channels: int, border: Border) -> Record:
    spec, weights = step.sum, axis.weights(step, channels, border)
    vectors, width = _wide_shape(spec, channels)
    steps = weights.steps * (weights.steps == spec.steps(2))
    routine = jit.routine("lines.wide", spec, steps, weights.outside is not None, vectors, width)
    return Record(_filter(axis, weights.fields(), routine, WIDE_SUMS // vectors), weights, axis.starts)


def _columns(axis: Axis, step: Pass, channels: int, border: Border, segment: int) -> Record:
    spec = step.sum
    weights = axis.weights(step, channels, border, even=True)
    group, table = spec.together(channels), weights.weights
    blocks, line_bytes = (
        np.empty((-(-axis.size // segment), 4), np.int32),
        channels * spec.line_bytes,
    )
    offsets = np.zeros(axis.size + -axis.size % group, np.int32)
    most = jit.native("tables", "list_segments", 9)(
        address(axis.starts),
        axis.size,
        axis.first,
        weights.steps,
        spec.paired,
        segment,
        address(blocks),
        address(offsets),
        line_bytes,
    )
    padded = np.zeros((len(offsets), table.shape[1]), table.dtype)
    padded[: axis.size] = table
    by_steps = padded.view(f"V{spec.step_bytes}").reshape(-1, group, weights.steps).transpose(0, 2, 1)
    weights = weights._replace(weights=by_steps.copy())
    routine = jit.routine("columns.columnar", spec, channels, weights.outside is not None)
    lines_bytes = SUMS_BYTES + most * line_bytes + 2 * spec.lanes * target.VECTOR_BYTES
    record = _filter(
        axis, weights.fields(), routine, spec.lanes, address(blocks), len(blocks), 0, lines_bytes
    )
    return Record(record._replace(starts=address(offsets)), weights, blocks, offsets)


def _windows(axis: Axis, step: Pass, channels: int, border: Border) -> Record:
    spec, weights = step.sum, axis.weights(step, channels, border)
    window, unit, lanes = spec.window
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
        lane_units=4 // unit if spec.fills_lanes else item,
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
    routine = jit.routine("windows.windowed", spec, unrolled(spec, axis.taps), weights.outside is not None)
    record = _filter(axis, (lane_weights, *weights.fields()[1:]), routine, WINDOW_ROWS, *blocks)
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
