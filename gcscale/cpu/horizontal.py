"""The horizontal pass of a table: the cheapest of three methods, and its record."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.types import Array
from gcscale.cpu import jit, target
from gcscale.cpu.axis import Axis
from gcscale.cpu.passes import Pass
from gcscale.cpu.records import Packed, Spread, address, aligned
from gcscale.cpu.vector import columns, lines, windows
from gcscale.cpu.vector.sums import Sum
from gcscale.cpu.vertical import unrolled

_MOST_BYTES = 1 << 21  # of transposed columns, or of one block's weights
_SEGMENT_BYTES = 20_000  # of transposed columns, to stay in the first-level cache


class Method(NamedTuple):
    cycles: float  # for one row
    group: int
    name: str


def choose(axis: Axis, spec: Sum, channels: int, rows: int) -> Method:
    """`rows` is how many an image has, since a group of rows costs the same when part empty."""
    ratio = (axis.span - axis.taps) / max(axis.size - 1, 1)
    steps, elements, size = spec.steps(axis.taps), axis.size * channels, spec.src.size_bytes
    count = _wide_vectors(spec, channels)
    each = steps * max(count * (0.5 + 0.5 * spec.limbs), 2.5) + 1.2 * count + 2
    methods = [Method(axis.size * -(-channels // (count * spec.lanes)) * each, 1, "wide")]

    window, _, lanes = windows.shape_of(spec)
    room = window // size - channels * spec.paired
    if target.HAS_PERMUTE and room >= channels and steps * window < _MOST_BYTES >> 6:
        used = min(lanes, channels * ((room - channels) / max(ratio * channels, 1e-3) + 0.7) + 0.3 * channels)
        each = steps * (0.8 + 0.35 * spec.limbs + 0.4 * (size < 4 and not spec.paired)) + 1.3
        methods.append(_grouped(elements / used * each, windows.WINDOW_ROWS, rows, "windows"))

    reach = _segment(axis, spec, channels) * ratio + axis.taps
    if channels <= columns.MAX_CHANNELS and reach * channels * target.VECTOR_BYTES < _MOST_BYTES:
        inputs = -(-axis.size // _segment(axis, spec, channels)) * (reach * channels + spec.lanes)
        turning = inputs * ((1.0 if size == 1 else 1.7) if spec.paired else 3.0)
        adding = elements * ((steps + 0.5) * (0.5 * spec.limbs + 0.5 / channels) + 5)
        methods.append(_grouped((turning + adding) / spec.lanes, spec.lanes, rows, "columns"))
    return min(methods)


def _grouped(cycles: float, group: int, rows: int, name: str) -> Method:
    return Method(cycles * (rows + -rows % group) / rows, group, name)


def _wide_vectors(spec: Sum, channels: int) -> int:
    return 1 if channels <= spec.lanes else 2 if channels <= 2 * spec.lanes else 4


def _segment(axis: Axis, spec: Sum, channels: int) -> int:
    """Outputs in a segment: whole squares of them, and enough that few inputs are transposed twice."""
    ratio = max((axis.span - axis.taps) / max(axis.size - 1, 1), 1)
    fitting = _SEGMENT_BYTES * (1 + spec.paired) / (ratio * channels * target.VECTOR_BYTES)
    return max(16, min(int(fitting) // 16 * 16, columns.MAX_SEGMENT))


def pack(axis: Axis, step: Pass, channels: int, fill: tuple[float, ...], method: Method) -> Packed:
    key = (method.name, step, channels, fill)
    if key not in axis.forms:
        fields = axis.fields(step, channels, fill, even=method.name == "columns")
        fields.update(_PACKERS[method.name](axis, step.sum, channels, fields))
        axis.forms[key] = Packed(
            starts=axis.starts, first=axis.first, inputs=axis.span, group=method.group, **fields
        )
    return axis.forms[key]


def _wide(axis: Axis, spec: Sum, channels: int, fields: dict[str, Any]) -> dict[str, Any]:
    count = _wide_vectors(spec, channels)
    return {"routine": jit.routine(lines.wide, spec, unrolled(spec, axis.taps), "outside" in fields, count)}


def _columns(axis: Axis, spec: Sum, channels: int, fields: dict[str, Any]) -> dict[str, Any]:
    length = _segment(axis, spec, channels)
    blocks = np.empty((-(-axis.size // length), 4), np.int32)
    reach = fields["steps"] * (1 + spec.paired)
    most = jit.native("tables", "list_segments", 6)(
        address(axis.starts), axis.size, axis.first, reach, length, address(blocks)
    )
    return {
        "routine": jit.routine(columns.columnar, spec, channels, "outside" in fields),
        "blocks": blocks,
        "block_count": len(blocks),
        "lines_bytes": columns.SUMS_BYTES + (most * channels + 2 * spec.lanes) * target.VECTOR_BYTES,
    }


def _windows(axis: Axis, spec: Sum, channels: int, fields: dict[str, Any]) -> dict[str, Any]:
    window, unit, lanes = windows.shape_of(spec)
    item, weights = spec.src.size_bytes // unit, fields["weights"]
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
        weights=address(weights),
        weight_count=weights.shape[1],
        weight_words=weights.itemsize // 4,
    )
    result = spread(request)
    result["routine"] = jit.routine(windows.windowed, spec, unrolled(spec, axis.taps), "outside" in fields)
    if "outside" in fields:
        result["outside"] = np.pad(np.repeat(fields["outside"], channels), (0, lanes))
    return result


def spread(request: Spread) -> dict[str, Any]:
    """The blocks, indices and weights that `vector.windows` reads."""
    run, memory = jit.native("tables", "spread", 1), np.array(request, np.int64)
    count = run(address(memory))
    blocks = np.empty((count, 2), np.int32)
    index_bytes = count * request.window_units * request.unit_bytes
    tables: Array = aligned(
        index_bytes + count * request.weight_count * request.lanes * request.weight_words * 4
    )
    tables.fill(0)
    memory[-3:] = address(blocks), address(tables), address(tables) + index_bytes
    run(address(memory))
    return {"blocks": blocks, "block_count": count, "indices": tables, "weights": tables[index_bytes:]}


_PACKERS: dict[str, Callable[[Axis, Sum, int, dict[str, Any]], dict[str, Any]]] = {
    "wide": _wide,
    "columns": _columns,
    "windows": _windows,
}
