"""Tables and parameters as the shaders read them: int32 vectors of four. See shaders/params.glsl."""

import struct
from typing import NamedTuple

import numpy as np

from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array, DataType
from gcscale.gles.access import Access
from gcscale.gles.task import Task
from gcscale.gles.variant import Math, Variant, Walk

MIXED_SCALE = float(1 << 22)
_PARAMS = struct.Struct("<48I9f12x")
PARAMS_BYTES = _PARAMS.size
_NO_YUV = (0,) * 6


class Item(NamedTuple):
    """One image's geometry. Table positions count vectors."""

    src_offset: int = 0
    src_row_stride: int = 0
    src_width: int = 0
    src_height: int = 0
    x_table: int = 0
    x_taps: int = 0
    y_table: int = 0
    y_taps: int = 0
    left: int = 0
    top: int = 0
    width: int = 0
    height: int = 0
    src_left: int = 0
    src_top: int = 0
    dst_offset: int = 0
    unused: int = 0


class Grid(NamedTuple):
    """How invocations cover the destination."""

    units: int  # in a row
    images_per_layer: int
    images: int
    strip_rows: int
    groups: tuple[int, int, int]
    taper: int = 0  # strip k starts at row k * strip_rows - k * k * taper / 256


class Scatter(NamedTuple):
    """A vertical table read the other way: which outputs each source row goes to."""

    firsts: Array
    ends: Array
    open_outputs: int


class SharedRuns(NamedTuple):
    """A horizontal table cut into units whose columns read one run of pixels."""

    starts: Array  # of each unit's run; the first may be negative
    step: int
    taps: int


def find_shared_runs(table: AxisTable, columns: int, step: int, multiple: int) -> SharedRuns:
    """Runs that start on multiples of `multiple`, with columns `step` quarter pixels apart."""
    firsts, ends = table.extents
    lags = np.arange(table.size) % columns * step // 4
    units = np.arange(0, table.size, columns)
    starts = np.minimum.reduceat(firsts - lags, units) // multiple * multiple
    return SharedRuns(starts, step, int((np.maximum.reduceat(ends - lags, units) - starts).max()))


def find_scatter(table: AxisTable) -> Scatter:
    firsts, ends = table.extents
    firsts, ends = np.minimum.accumulate(firsts[::-1])[::-1], np.maximum.accumulate(ends)
    return Scatter(firsts, ends, int((np.arange(table.size) - ends.searchsorted(firsts, "right")).max()) + 1)


def pack_x(table: AxisTable, variant: Variant) -> Array:
    return (
        _lines(table, *_x_weights(table, variant), variant.x_taps, variant.x_chunk)
        .transpose(1, 0, 2)
        .reshape(-1, 4)
    )


def pack_shared_runs(table: AxisTable, variant: Variant, runs: SharedRuns) -> Array:
    lines = np.zeros((len(runs.starts), (variant.columns * runs.taps + 4) // 4 * 4), np.int32)
    lines[:, 0] = runs.starts
    unit, column = np.divmod(np.arange(table.size), variant.columns)
    first_slots = (
        unit * lines.shape[1]
        + 1
        + column * runs.taps
        + table.starts
        - runs.starts[unit]
        - column * runs.step // 4
    )
    used = table.weights != 0
    lines.reshape(-1)[np.add.outer(first_slots, np.arange(table.taps))[used]] = _bits(
        _x_weights(table, variant)[0]
    )[used]
    return lines.reshape(len(lines), -1, 4).transpose(1, 0, 2).reshape(-1, 4)


def _x_weights(table: AxisTable, variant: Variant) -> tuple[Array, Array | None]:
    weights, outside = table.weights, table.outside
    if variant.math is Math.MIXED:
        # Rounding the running sum keeps each output's total exact, so flat stays flat.
        running = np.rint(weights.cumsum(axis=1) * MIXED_SCALE).astype(np.int32)
        weights = running.copy()
        weights[:, 1:] -= running[:, :-1]
        outside = None if outside is None else np.where(outside != 0, int(MIXED_SCALE) - running[:, -1], 0)
    return weights, outside


def pack_y(table: AxisTable, variant: Variant) -> Array:
    return _lines(table, *_y_weights(table, variant), variant.y_taps).reshape(-1, 4)


def pack_scatter(table: AxisTable, variant: Variant, scatter: Scatter) -> Array:
    weights, outside = _y_weights(table, variant)
    vectors, (first_row, end_row) = -(-variant.y_taps // 4), table.span
    packed = np.zeros((table.size + (end_row - first_row) * vectors, 4), np.int32)
    packed[: table.size, 0], packed[: table.size, 1] = scatter.firsts, scatter.ends
    packed[: table.size, 3] = table.size - first_row * vectors
    if outside is not None:
        packed[: table.size, 2] = _bits(outside)
    rows = np.arange(first_row, end_row)
    # Where each row's weight for output 0 would go: slot 0 belongs to the oldest open output.
    bases = (table.size + (rows - first_row) * vectors) * 4 - scatter.ends.searchsorted(rows, "right")
    slots = (
        bases[np.add.outer(table.starts - first_row, np.arange(table.taps))] + np.arange(table.size)[:, None]
    )
    used = table.weights != 0
    packed.reshape(-1)[slots[used]] = _bits(weights)[used]
    return packed


def pack_fills(task: Task, access: Access, variant: Variant) -> Array:
    """Three vectors for each column of a pixel: the border for each pass, and its stored bits."""
    assert task.fills is not None
    first, second, stored = task.fills
    stored = (
        np.ascontiguousarray(stored).view(f"u{access.dst_element_bytes}").reshape(-1, access.dst_channels)
    )
    packed = np.zeros((len(stored), 3, 4), np.int32)
    packed[:, 2, : access.dst_channels] = stored.astype(np.uint32).view(np.int32)
    if variant.math is Math.MIXED:
        first, second = np.rint(first).astype(np.int32), second * MIXED_SCALE
    if variant.math is not Math.COPY:
        for vector, fill in enumerate((first, second)):
            packed[:, vector, : access.channels] = _bits(fill).reshape(-1, access.channels)
            if access.alpha_apart:
                packed[:, vector, 1] = _bits(fill)[-1]
    return packed.reshape(-1, 4)


def pack_tables(
    task: Task, access: Access, variant: Variant, scatter: Scatter | None, runs: SharedRuns | None
) -> tuple[Array, Item, int]:
    """Everything in a dispatch's table buffer, an item that says where, and the position of the fills."""
    plan = task.plan
    empty = np.zeros((1, 4), np.int32)
    if runs is not None:
        x = pack_shared_runs(plan.x, variant, runs)
    else:
        x = empty if variant.x_identity or variant.doubles else pack_x(plan.x, variant)
    if scatter is not None and variant.walk is Walk.SCATTER:
        y = pack_scatter(plan.y, variant, scatter)
    else:
        y = empty if variant.doubles else pack_y(plan.y, variant)
    fills = pack_fills(task, access, variant) if variant.border else empty
    item = Item(
        x_taps=plan.x.taps,
        y_table=len(x),
        y_taps=plan.y.taps,
        left=plan.left,
        top=plan.top,
        width=plan.x.size,
        height=plan.y.size,
        src_left=int(plan.x.starts[0]) if variant.x_identity else 0,
    )
    return np.concatenate([x, y, fills]), item, len(x) + len(y)


def pack_params(task: Task, access: Access, grid: Grid, item: Item, fills: int) -> bytes:
    arithmetic, stages, src, dst = task.plan.arithmetic, task.plan.stages, access.src, access.dst
    small = (
        task.pixel_type.size_bytes <= 2
        and not task.pixel_type.is_float
        and task.pixel_type is not DataType.BOOL
    )
    integers = (
        *item,
        *grid[:4],
        *(access.image_stride(src), src.strides.width, src.strides.channels, access.columns_per_pixel),
        *(access.image_stride(dst), dst.strides.height, dst.strides.width, dst.strides.channels),
        *(access.columns, dst.shape.height, access.planes, src.shape.channels - 1),
        *(arithmetic.first.shift, arithmetic.first.bias, arithmetic.second.shift, arithmetic.second.bias),
        *(task.pixel_type.limits if small else (0, 0)),
        *(stages.zero_point, 0),
        *(stages.yuv or _NO_YUV),
        fills,
        grid.taper,
    )
    lanes = (*(stages.gain * 4)[:4], *(stages.bias * 4)[:4])
    return _PARAMS.pack(*[int(value) & 0xFFFFFFFF for value in integers], *lanes, arithmetic.gain)


def _y_weights(table: AxisTable, variant: Variant) -> tuple[Array, Array | None]:
    if variant.math is not Math.MIXED:
        return table.weights, table.outside
    return table.weights / MIXED_SCALE, None if table.outside is None else table.outside / MIXED_SCALE


def _lines(table: AxisTable, weights: Array, outside: Array | None, counted: int, chunk: int = 4) -> Array:
    """(outputs, vectors, 4): start, outside, then `counted` weights, or all of them from a new vector."""
    first = 2 if counted else 4
    lines = np.zeros(
        (table.size, ceil_to_multiple(first + (counted or ceil_to_multiple(table.taps, chunk)), 4)), np.int32
    )
    lines[:, 0] = table.starts
    if outside is not None:
        lines[:, 1] = _bits(outside)
    lines[:, first : first + table.taps] = _bits(weights)
    return lines.reshape(table.size, -1, 4)


def _bits(values: Array) -> Array:
    return values.astype(np.float32).view(np.int32) if values.dtype.kind == "f" else values
