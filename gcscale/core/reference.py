"""The definition of what a plan computes, in plain NumPy: decode, resize, encode."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gcscale.core.pixel_formats import MATRIX_BITS
from gcscale.core.plan import Arithmetic, Descale, Item, Plan, Precision, Rounding, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, DataType

_WORKING_TYPE = {Precision.FLOAT: np.float64, Precision.STRICT: np.float32, Precision.FIXED: np.int64}
_CHUNK_ELEMENTS = 1 << 22  # images are taken this many elements at a time, to bound the temporaries


def run_plan(plan: Plan, src: Array, dst: Array, chroma: Sequence[Array] = ()) -> None:
    """Write all of `dst` by a uniform plan. Arrays are (batch, height, width, channels) views, and `chroma`
    has a YUV source's planes after the first."""
    stages = plan.stages
    content = dst[:, plan.top : plan.top + plan.y.size, plan.left : plan.left + plan.x.size]
    with np.errstate(all="ignore"):  # NaN, Inf and float16 overflow are values like any other
        if content.shape != dst.shape:
            dst[...] = stored_fill(stages)
        if not content.size:
            return
        if plan.flip:
            content = content[:, :, ::-1]
        step = max(1, _CHUNK_ELEMENTS // max(src[0].size, content[0].size))
        for first in range(0, len(src), step):
            images = slice(first, first + step)
            content[images] = _content(plan, [plane[images] for plane in (src, *chroma)])


def run_items(plan: Plan, frames: Sequence[Sequence[Array]], dst: Array) -> None:
    """Write the images of `dst` that the plan names. A frame is its (rows, columns, channels) planes."""
    for index, item in enumerate(map(Item._make, plan.items.tolist())):
        src, *chroma = (plane[None] for plane in frames[item.frame])
        run_plan(plan.single(index), src, dst[item.slot][None], chroma)


def stored_fill(stages: Stages) -> Array:
    """`stages.fill` as the destination holds it: one element, or one per channel."""
    if stages.border is not None:
        stages = replace(stages, fill=stages.border, channel_order=None, gain=(1.0,), bias=(0.0,))
    if stages.dst_type in (DataType.U64, DataType.S64):  # only ever copied, and float64 would not hold it
        return np.array([int(each) for each in stages.fill], stages.dst_type.dtype)
    with np.errstate(all="ignore"):
        return _store(np.array(stages.fill, np.float64), stages)


def loaded_fill(stages: Stages, precision: Precision, channels: int) -> Array:
    """`stages.fill` as the first pass sees it, for each loaded channel."""
    fill = np.broadcast_to(np.array(stages.fill), channels)
    if stages.round_to_source:  # a separate call would have been handed a pixel of the source's type
        fill = np.rint(fill)
    fill = fill.astype(_WORKING_TYPE[precision])
    return _premultiply(fill) if stages.premultiplies else fill


def end_first_pass(total: Array, arithmetic: Arithmetic, src_type: DataType) -> Array:
    """What the second pass is given for a sum of the first."""
    if arithmetic.precision is Precision.FIXED:
        total = _descale(total, arithmetic.first)
    elif arithmetic.narrow_between:
        total = np.floor(total + 0.5)
    return np.clip(total, *src_type.limits) if arithmetic.narrow_between else total


def second_pass_fill(stages: Stages, arithmetic: Arithmetic, unit: float, channels: int) -> Array:
    """The first pass's result on a line of `stages.fill`, where its weights sum to `unit`."""
    fill = loaded_fill(stages, arithmetic.precision, channels)
    return end_first_pass(fill * fill.dtype.type(unit), arithmetic, stages.src_type)


def decode_numbers(elements: Array, data_type: DataType) -> Array:
    """The elements themselves, except that bfloat16, which is held as its bits, becomes float32."""
    return (elements.astype(np.uint32) << 16).view(np.float32) if data_type is DataType.BF16 else elements


def encode_floats(values: Array, data_type: DataType) -> Array:
    if data_type is not DataType.BF16:
        return values.astype(data_type.dtype)
    bits = values.astype(np.float32).view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest_even).astype(np.uint16)


def _content(plan: Plan, planes: Sequence[Array]) -> Array:
    arithmetic, stages, x, y = plan.arithmetic, plan.stages, plan.x, plan.y
    if arithmetic.precision is Precision.COPY:
        return _picked(planes[0], y.starts, x.starts)

    values = _decode(planes, stages, slice(*y.span), slice(*x.span))
    values = values.astype(_WORKING_TYPE[arithmetic.precision])
    if stages.background is not None:
        colour, alpha = values[..., :-1], values[..., -1:]
        colour[...] = (colour * alpha + (255 - alpha) * stages.background + 127) // 255
    elif stages.alpha:
        values = _premultiply(values)

    passes = [(x.rebased(), 2), (y.rebased(), 1)]
    smaller_between = y.size * values.shape[2] < x.size * values.shape[1]
    y_first = arithmetic.y_first if arithmetic.ordered else smaller_between
    (first, first_axis), (second, second_axis) = passes[::-1] if y_first else passes
    channels = values.shape[-1]
    values = _filter(values, first, first_axis, loaded_fill(stages, arithmetic.precision, channels), 0)
    values = end_first_pass(values, arithmetic, stages.src_type)
    fill = second_pass_fill(stages, arithmetic, first.unit, channels)
    values = _filter(values, second, second_axis, fill, arithmetic.product_shift)

    if arithmetic.precision is Precision.FIXED:
        values = np.clip(_descale(values, arithmetic.second), *stages.src_type.limits)
    elif arithmetic.precision is Precision.STRICT:
        values = values * np.float32(arithmetic.gain)
    if stages.round_to_source and values.dtype.kind == "f":
        values = np.clip(_round(values, stages.rounding), *stages.source_limits)
    if stages.premultiplies:
        values = _unpremultiply(values)
    return _store(values.astype(np.float64), stages)


def _picked(src: Array, rows: Array, columns: Array) -> Array:
    """An axis at a time, which is ten times as quick as both at once. Whole rows are the cheap ones."""
    if len(rows) <= src.shape[1]:
        return src[:, rows].take(columns, 2)
    return src.take(columns, 2).take(rows, 1)


def _filter(values: Array, table: AxisTable, axis: int, fill: Array, product_shift: int) -> Array:
    """One pass: the weighted sum along `axis`."""
    along = (slice(None), *[None] * (3 - axis))

    def product(weights: Array, operand: Array) -> Array:
        weights = weights.astype(values.dtype)[along]
        if product_shift:
            low: Array = (weights & 0xFFFF) * operand >> product_shift
            high: Array = (weights >> 16) * operand >> product_shift
            low += high
            return low
        terms: Array = weights * operand
        return terms if weights.all() else np.where(weights != 0, terms, 0)

    shape = list(values.shape)
    shape[axis] = table.size
    total = np.zeros(shape, values.dtype)
    if table.outside is not None:
        total += product(table.outside, fill)
    for tap in range(table.taps):
        total += product(table.weights[:, tap], values.take(table.starts + tap, axis))
    return total


def _descale(total: Array, descale: Descale) -> Array:
    result: Array = (total + descale.bias) >> descale.shift
    return result


def _decode(planes: Sequence[Array], stages: Stages, rows: slice, columns: slice) -> Array:
    """The numbers in a rectangle of the source."""
    pixel_format, matrix = stages.pixel_format, stages.yuv
    if pixel_format is None or matrix is None:
        return decode_numbers(planes[0][:, rows, columns], stages.src_type)
    y, u, v = (
        planes[at][:, :, column::step, channel] for at, column, step, channel in pixel_format.components
    )
    chroma_rows = np.arange(rows.start, rows.stop)[:, None] >> pixel_format.y_shift
    chroma_columns = np.arange(columns.start, columns.stop) >> pixel_format.x_shift
    y, u, v = (
        (elements.astype(np.int32) >> pixel_format.low_bit) % (1 << pixel_format.bits)
        for elements in (y[:, rows, columns], *(each[:, chroma_rows, chroma_columns] for each in (u, v)))
    )
    luma, middle = np.maximum(y - matrix.y_offset, 0) * matrix.y, 1 << pixel_format.bits - 1
    u, v = u - middle, v - middle
    rgb = np.stack([luma + matrix.r_v * v, luma + matrix.g_u * u + matrix.g_v * v, luma + matrix.b_u * u], -1)
    fraction_bits = 8 * (stages.src_type.size_bytes - 1)
    levels = _descale(rgb, Descale.rounding(MATRIX_BITS - fraction_bits))
    clipped: Array = np.clip(levels, 0, 255 << fraction_bits)
    return clipped


def _premultiply(values: Array) -> Array:
    colour, alpha = values[..., :-1], values[..., -1:]
    colour = colour * alpha if values.dtype.kind == "f" else (colour * alpha + 127) // 255
    return np.concatenate([colour, alpha], axis=-1)


def _unpremultiply(values: Array) -> Array:
    colour, alpha = values[..., :-1], values[..., -1:]
    if values.dtype.kind == "f":
        colour = np.where(alpha <= 0, 0, colour / alpha)
    else:
        colour = np.where(alpha == 0, colour, np.minimum(255 * colour // np.maximum(alpha, 1), 255))
    return np.concatenate([colour, alpha], axis=-1)


def _round(values: Array, rounding: Rounding) -> Array:
    return np.rint(values) if rounding is Rounding.HALF_EVEN else np.trunc(values + np.copysign(0.5, values))


def _store(values: Array, stages: Stages) -> Array:
    if stages.channel_order is not None and values.shape[-1] > 1:
        values = values[..., list(stages.channel_order)]
    if stages.affine:
        values = values * np.array(stages.gain) + np.array(stages.bias)
    dst_type = stages.dst_type
    if dst_type.is_float:
        return encode_floats(values, dst_type)
    codes: Array = np.clip(_round(values, stages.rounding) + stages.zero_point, *dst_type.limits)
    return codes.astype(dst_type.dtype)
