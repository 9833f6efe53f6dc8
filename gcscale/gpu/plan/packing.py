"""Tables and parameters as the shaders read them: int32 vectors of four. See shaders/params.glsl."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcscale.core.pixel_formats import PixelFormat, YuvMatrix
from gcscale.core.tables import AxisTable, greatest, running_sums
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array, DataType
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.grid import Grid
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.records import ChromaParams, ItemParams, Params, make_divisor
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.teams import Teams
from gcscale.gpu.plan.variant import Math, Variant, Walk

MIXED_SCALE = float(1 << 22)
# What each pass's weights are multiplied by: across, and down. The least subnormal float is 2 ** -149.
_SCALES = {Math.MIXED: (MIXED_SCALE, 1 / MIXED_SCALE), Math.SUBNORMAL: (2.0**75, 2.0**74)}
_NO_YUV, _NO_TEAMS = YuvMatrix(0, 0, 0, 0, 0, 0), Teams(1, 1, 1)
NO_CHROMA = ChromaParams(), ChromaParams()
EVERYWHERE = 1 << 30


class Scatter(NamedTuple):
    """A vertical table read the other way: which outputs each source row goes to."""

    firsts: Array
    ends: Array
    finished: Array  # for each source row, and the one after the last: the outputs that end before it
    open_outputs: int


class SharedRuns(NamedTuple):
    """A horizontal table cut into units whose columns read one run of pixels."""

    outputs: Array  # as `unit_outputs` gives them
    starts: Array  # of each unit's run; the first may be negative
    step: int
    taps: int


def unit_outputs(variant: Variant, access: Addressing) -> Array:
    """(columns, units): the destination's column that each makes."""
    lefts = np.arange(access.units(variant.own_columns)) * variant.own_columns
    if variant.steps_back:
        lefts[-1] = access.writable_columns - variant.columns
    return np.add.outer(np.arange(variant.columns), lefts)


def find_shared_runs(table: AxisTable, outputs: Array, step: int, multiple: int) -> SharedRuns:
    """Runs that start on multiples of `multiple`, with columns `step` sixteenths of a pixel apart."""
    lags = np.arange(len(outputs))[:, None] * step // 16
    firsts, ends = (each.take(outputs, mode="clip") - lags for each in table.extents)
    starts = np.where(outputs < table.size, firsts, firsts[0]).min(axis=0) // multiple * multiple
    return SharedRuns(outputs, starts, step, greatest(ends - starts))


def find_scatter(table: AxisTable) -> Scatter:
    firsts, ends = table.extents
    if table.outside is not None:  # an output that is all border holds no row open
        idle = ~table.weights.any(axis=1)
        firsts, ends = np.where(idle, ends, firsts), np.where(idle, firsts, ends)
    firsts, ends = np.minimum.accumulate(firsts[::-1])[::-1], np.maximum.accumulate(ends)
    first_row, end_row = table.span
    finished = np.bincount(ends - first_row, minlength=end_row - first_row + 1).cumsum()
    overlap = greatest(np.arange(table.size) - finished.take(firsts - first_row))
    return Scatter(firsts, ends, finished, max(overlap, 0) + 1)


def fits_mixed(table: AxisTable) -> bool:
    """Whether 8-bit values times these weights in Q22 sum within 32 bits."""
    return bool(greatest(np.einsum("it->i", np.abs(table.weights))) < 2)


def pack_x(table: AxisTable, variant: Variant, origins: Array | int = 0) -> Array:
    """A line for each output. Its inputs count from its entry in `origins`, here and in the other tables."""
    lines = _lines(table.starts - origins, *_x_weights(table, variant), variant.x_taps, variant.x_chunk)
    if variant.x_taps:
        return lines.reshape(-1, 4)
    lines[:, 0, 2] = table.size
    return _by_vector(lines)


def pack_units(table: AxisTable, variant: Variant, access: Addressing, left: int) -> Array:
    """A record for each unit of a destination in which the table's outputs start at `left`."""
    units = access.units(variant.own_columns)
    weights, outside = _x_weights(table, variant)
    fields = [table.starts]
    if variant.border:
        fields.append(np.zeros_like(table.starts) if outside is None else _bits(outside))
    if variant.math is not Math.COPY:
        padded = np.zeros((table.size, variant.x_taps), np.int32)  # the variant may have taps to spare
        padded[:, : table.taps] = _bits(weights)
        fields.append(padded)
    if table.size != units * variant.columns or variant.extra_columns:
        outputs = unit_outputs(variant, access).T - left
        fields = [field.take(outputs, axis=0, mode="clip") for field in fields]
    fields = [field.reshape(units, -1) for field in fields]
    spare = np.zeros((units, -sum([field.shape[1] for field in fields]) % 4), np.int32)
    return _by_vector(np.concatenate([*fields, spare], axis=1))


def pack_shared_runs(table: AxisTable, variant: Variant, runs: SharedRuns) -> Array:
    lines = np.zeros((len(runs.starts), (variant.columns * runs.taps + 4) // 4 * 4), np.int32)
    lags = [column * runs.taps - column * runs.step // 16 + 1 for column in range(variant.columns)]
    # Where each output's weight for input 0 would go.
    bases = np.add.outer(lags, np.arange(0, lines.size, lines.shape[1]) - runs.starts)
    used, weights, starts = (
        each.T.take(runs.outputs, axis=-1, mode="clip")
        for each in (table.weights != 0, _bits(_x_weights(table, variant)[0]), table.starts)
    )
    slots = np.add.outer(np.arange(table.taps), bases + starts)
    # Zero weights have no slots of their own, so they go to one that is written last.
    slots *= used & (runs.outputs < table.size)
    lines.reshape(-1)[slots] = -1 if variant.math is Math.COPY else weights
    lines[:, 0] = runs.starts
    return _by_vector(lines)


def _by_vector(lines: Array) -> Array:
    """Every line's first vector, then every second: neighbouring invocations read neighbouring words."""
    vectors: Array = np.ascontiguousarray(lines).reshape(len(lines), -1).view("V16").T.copy()
    return vectors.view(np.int32).reshape(-1, 4)


def _x_weights(table: AxisTable, variant: Variant) -> tuple[Array, Array | None]:
    weights, outside = table.weights, table.outside
    if variant.math is Math.MIXED:
        # Rounding the running sum keeps each output's total exact, so flat stays flat.
        running = np.rint(running_sums(weights.T * MIXED_SCALE)).astype(np.int32)
        outside = None if outside is None else np.where(outside != 0, int(MIXED_SCALE) - running[-1], 0)
        running[1:] -= running[:-1].copy()
        return running.T, outside
    return _scale_weights(table, variant, 0)


def pack_y(table: AxisTable, variant: Variant, origins: Array | int = 0) -> Array:
    return _lines(table.starts - origins, *_scale_weights(table, variant, 1), variant.y_taps).reshape(-1, 4)


def pack_scatter(table: AxisTable, variant: Variant, scatter: Scatter, origins: Array | int = 0) -> Array:
    weights, outside = _scale_weights(table, variant, 1)
    vectors, (first_row, end_row) = -(-variant.y_taps // 4), table.span
    packed = np.zeros((table.size + (end_row - first_row) * vectors, 4), np.int32)
    packed[: table.size, 1] = scatter.ends - origins
    packed[: table.size, 3] = np.arange(table.size, 0, -1) + (origins - first_row) * vectors
    if outside is not None:
        packed[: table.size, 2] = _bits(outside)
    # Where each row's weight for output 0 would go: slot 0 belongs to the oldest open output.
    bases = np.arange(4 * table.size, packed.size, 4 * vectors) - scatter.finished[:-1]
    slots = bases.take(np.arange(table.taps)[:, None] + (table.starts - first_row)) + np.arange(table.size)
    # Zero weights have no slots of their own, so they go to one that is written last.
    packed.reshape(-1)[slots * (table.weights.T != 0)] = _bits(weights).T
    packed[: table.size, 0] = scatter.firsts - origins
    return packed


def pack_fills(task: Task, access: Addressing, variant: Variant) -> Array:
    """Three vectors for each column of a pixel: the border for each pass, and its stored bits."""
    assert task.fills is not None
    first, second, stored = task.fills
    stored = (
        np.ascontiguousarray(stored).view(f"u{access.dst_element_bytes}").reshape(-1, access.dst_channels)
    )
    packed = np.zeros((len(stored), 3, 4), np.int32)
    packed[:, 2, : access.dst_channels] = stored.astype(np.uint32).view(np.int32)
    if variant.math in _SCALES:
        first, second = np.rint(first).astype(np.int32), second / _SCALES[variant.math][1]
    if variant.math is not Math.COPY:
        for vector, fill in enumerate((first, second)):
            packed[:, vector, : access.channels] = _bits(fill).reshape(-1, access.channels)
            if access.alpha_apart:
                packed[:, vector, 1] = _bits(fill)[-1]
    return packed.reshape(-1, 4)


def pack_tables(
    task: Task, access: Addressing, variant: Variant, scatter: Scatter | None, runs: SharedRuns | None
) -> tuple[Array, ItemParams, int]:
    """Everything in a dispatch's table buffer, an item that says where, and the last part's position.

    That part is the fills, or a team's mirrored table.
    """
    empty = np.zeros((1, 4), np.int32)
    if runs is not None:
        x = pack_shared_runs(task.x, variant, runs)
    elif variant.walk is Walk.TEAM:
        x = pack_x(task.x, variant._replace(x_taps=0, x_chunk=4))
    elif variant.x_identity or variant.doubles:
        x = empty
    elif variant.x_taps and not variant.src_spread:
        x = pack_units(task.x, variant, access, task.left)
    else:
        x = pack_x(task.x, variant)
    if scatter is not None and variant.walk.scatters:
        y = pack_scatter(task.y, variant, scatter)
    else:
        y = empty if variant.doubles else pack_y(task.y, variant)
    last = pack_fills(task, access, variant) if variant.border else empty
    if variant.walk is Walk.TEAM:
        mirrored = task.y.mirrored()
        last = pack_scatter(mirrored, variant, find_scatter(mirrored))
    item = ItemParams(
        src_height=task.y.src_size,
        x_taps=task.x.taps,
        y_table=len(x),
        y_taps=task.y.taps,
        left=task.left,
        top=task.top,
        width=task.x.size,
        height=task.y.size,
        src_left=int(task.x.starts[0]) if variant.x_identity else 0,
    )
    return np.concatenate([x, y, last]), item, len(x) + len(y)


def pack_params(
    task: Task,
    access: Addressing,
    grid: Grid,
    item: ItemParams | None,
    *,
    last_table: int,
    dst_offset: int,
    guard: tuple[int, int],
    chroma: tuple[ChromaParams, ChromaParams] = NO_CHROMA,
) -> bytes:
    """`item` is None where each image has its own. `guard` is as `find_guard` gives it."""
    arithmetic, stages, src, dst = task.arithmetic, task.stages, access.src, access.dst
    pixel_type, teams, yuv = task.pixel_type, grid.teams or _NO_TEAMS, stages.yuv or _NO_YUV
    narrows = pixel_type.size_bytes <= 2 and not pixel_type.is_float and pixel_type is not DataType.BOOL
    lowest, highest = map(int, pixel_type.limits) if narrows else (0, 0)
    return Params(
        item=item or ItemParams(),
        u=chroma[0],
        v=chroma[1],
        units=make_divisor(grid.units),
        sections=make_divisor(grid.sections),
        columns_per_pixel=make_divisor(access.columns_per_pixel),
        planes=make_divisor(access.planes),
        team_size=make_divisor(teams.size),
        team_elements=make_divisor(teams.width * access.pixel_elements),
        gain=_vector(stages.gain),
        bias=_vector(stages.bias),
        images_per_layer=grid.images_per_layer,
        images=grid.images,
        strip_rows=grid.strip_rows,
        taper=grid.taper,
        section_bits=grid.section_bits,
        section_rows=grid.section_rows,
        teams=teams.in_group,
        team_width=teams.width,
        team_images=access.images,
        src_image_stride=access.image_stride(src),
        src_pixel_stride=src.strides.width,
        last_channel=src.shape.channels - 1,
        guard_rows=guard[0],
        guard_images=guard[1],
        dst_offset=dst_offset,
        dst_image_stride=dst.strides.batch if item is None else access.image_stride(dst),
        dst_row_stride=dst.strides.height,
        dst_pixel_stride=dst.strides.width,
        dst_channel_stride=dst.strides.channels,
        dst_columns=access.writable_columns,
        dst_rows=dst.shape.height,
        last_table=last_table,
        first_shift=arithmetic.first.shift,
        first_bias=arithmetic.first.bias,
        second_shift=arithmetic.second.shift,
        second_bias=arithmetic.second.bias,
        sum_gain=arithmetic.gain,
        lowest=lowest,
        highest=stages.peak or highest,
        zero_point=stages.zero_point,
        background=int.from_bytes(bytes(stages.background or ()), "little"),
        yuv_offset=yuv.y_offset,
        yuv_y=yuv.y,
        yuv_r_v=yuv.r_v,
        yuv_g_u=yuv.g_u,
        yuv_g_v=yuv.g_v,
        yuv_b_u=yuv.b_u,
    ).pack()


def find_guard(src: View, *, ascending: bool) -> tuple[int, int]:
    """The rows, and the images, at each end of a source whose loads may reach out of its memory.

    A load ends within a margin of its row, so it is enough to count a margin's worth of rows, provided
    that memory is in the order of rows and images. Where it is not, every load is checked.
    """
    shape, strides = src.shape, src.strides
    row_bytes = shape.width * strides.width
    in_order = min(strides) >= 0 and strides.height >= row_bytes > 0
    rows = MARGIN_BYTES // strides.height + 2 if in_order else EVERYWHERE
    if not ascending:
        return EVERYWHERE, EVERYWHERE
    steps = [strides.batch] if shape.batch > 1 else []
    if src.planar:
        steps.append(strides.channels)
    if rows > shape.height or any(step < shape.height * strides.height for step in steps):
        return EVERYWHERE, EVERYWHERE
    return rows, 1


def join_guards(guards: Sequence[tuple[int, int]], pixel_format: PixelFormat) -> tuple[int, int]:
    """From what `find_guard` gives for each plane, the guard of them all, in rows of luma."""
    rows = max(each[0] for each in guards) << pixel_format.y_shift
    return min(rows, EVERYWHERE), max(each[1] for each in guards)


def _vector(values: tuple[float, ...]) -> tuple[float, float, float, float]:
    """One value for every lane, or one for each channel."""
    x, y, z, w = (values * 4)[:4]
    return x, y, z, w


def _scale_weights(table: AxisTable, variant: Variant, axis: int) -> tuple[Array, Array | None]:
    if variant.math not in _SCALES:
        return table.weights, table.outside
    scale = _SCALES[variant.math][axis]
    return table.weights * scale, None if table.outside is None else table.outside * scale


def _lines(starts: Array, weights: Array, outside: Array | None, counted: int, chunk: int = 4) -> Array:
    """(outputs, vectors, 4): start, outside, then `counted` weights, or all of them from a new vector."""
    first, (size, taps) = 2 if counted else 4, weights.shape
    lines = np.zeros(
        (size, ceil_to_multiple(first + (counted or ceil_to_multiple(taps, chunk)), 4)), np.int32
    )
    lines[:, 0] = starts
    if outside is not None:
        lines[:, 1] = _bits(outside)
    lines[:, first : first + taps] = _bits(weights)
    return lines.reshape(size, -1, 4)


def _bits(values: Array) -> Array:
    return values.astype(np.float32).view(np.int32) if values.dtype.kind == "f" else values
