"""The load and store stages that settings ask for, and the strided views through which they run.

Most tensors are written in one part. A stage holds four channels' means at most, so more channels take a part
for each four. Labels that are wider than 16 bits, which float32 cannot hold, move as channels of 16 bits.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gcscale.conventions.exact import Exact
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.operand import Operand
from gcscale.core.pixel_formats import yuv_matrix
from gcscale.core.plan import Stages
from gcscale.core.types import DataType
from gcscale.preprocess.reading.frames import check_type
from gcscale.preprocess.reading.sources import SourceFormat
from gcscale.preprocess.settings import Settings

GRAY = 114.0  # what YOLO pads with
_STAGE_CHANNELS = 4
_WORDS = {DataType.BOOL: DataType.U8} | dict.fromkeys(
    (DataType.U32, DataType.S32, DataType.U64, DataType.S64), DataType.U16
)

Reshape = Callable[[Operand], Operand]


class TensorPart(NamedTuple):
    """Some of the tensor's channels."""

    stages: Stages
    channels: int  # as it stores them
    src: Reshape | None = None
    dst: Reshape | None = None


def make_parts(
    settings: Settings, source: SourceFormat, src_type: DataType, has_alpha: bool
) -> list[TensorPart]:
    """For frames of one format and type. `has_alpha` says that they are to be laid over the background."""
    if settings.frame_type not in (None, src_type) and not source.is_yuv:
        raise ArgumentTypeError(
            f"the frames are {src_type.value}, but frame_dtype is {settings.arguments['frame_dtype']}; "
            "convert them, or set frame_dtype and rescale to suit"
        )
    if source.is_yuv and (settings.source.loaded == "y" or settings.arguments["channels"] is not None):
        raise ArgumentTypeError(
            f"YUV frames give RGB, but the source is {settings.source.name}; pass one plane, such as planes.y"
        )
    if settings.data_type in _WORDS:
        return [_label_part(settings, src_type)]
    check_type(source, src_type)
    stages, channels = _stages(settings, source, src_type, has_alpha), settings.channels
    patches = settings.patches
    whole = TensorPart(stages, channels, None, None if patches is None else partial(patches.view, channels))
    if channels <= _STAGE_CHANNELS or max(map(len, (stages.gain, stages.bias, stages.fill))) == 1:
        return [whole]
    starts = range(0, channels, _STAGE_CHANNELS)
    return [_some_channels(whole, start, min(start + _STAGE_CHANNELS, channels)) for start in starts]


def check_padding(settings: Settings, src_type: DataType) -> None:
    """Refuse to pad frames whose range is not known to be 0 to 255 with the default."""
    known = (src_type.size_bytes == 1 and src_type is not DataType.BOOL) or settings.rescale == 1 / 255
    if settings.pad is None and not (known or settings.pad_normalized):
        raise ArgumentError(
            f"these {src_type.value} frames need padding, and the default of {GRAY:.0f} is gray only in "
            f"8 bits; give pad_value in the frames' own units: {GRAY:.0f} if white is 255, "
            f"{GRAY / 255:.3f} if it is 1"
        )


def blank_stages(stages: Stages, zero: bool) -> Stages:
    """Stages that store only the padding, or only zeros, whatever they read."""
    values = np.array(stages.fill)
    if stages.channel_order is not None and len(values) > 1:
        values = values[list(stages.channel_order)]
    border = stages.border or tuple((values * stages.gain + stages.bias).tolist())
    return replace(stages, gain=(0.0,), bias=(0.0,) if zero else border, border=None)


def _stages(settings: Settings, source: SourceFormat, src_type: DataType, has_alpha: bool) -> Stages:
    step = settings.quantization.scale if settings.quantization else 1.0
    mean, std = np.broadcast_arrays(settings.mean, np.multiply(settings.std, step))
    gain, bias = settings.rescale / std, 0.0 - mean / std
    fill, border = settings.pad or (GRAY,), None
    if settings.pad_normalized:
        border = tuple(np.divide(settings.pad or (0.0,), step).tolist())
        # The nearest pixel to it, for the filter to blend with at the edge of a frame that a box overhangs.
        pixel = np.clip((border - bias) / np.where(gain, gain, 1), *src_type.limits)
        fill = tuple(pixel[: 1 if source.loaded == "y" else None].tolist())
    order = None
    if source.loaded == "y":
        order = (0,) * settings.channels if settings.channels > 1 else None
    elif settings.arguments["channels"] is None and source.loaded != settings.order:
        order = tuple(map(source.loaded.index, settings.order))
    background = None
    if has_alpha and settings.background is not None:
        if src_type is not DataType.U8:
            raise ArgumentTypeError(f"only uint8 frames can be laid over a background, not {src_type.value}")
        colour = _as_loaded("background", (settings.background * 3)[:3], order, source, src_type)
        background = tuple(map(round, colour[:3]))
    fill, loaded, matrix = _as_loaded("pad_value", fill, order, source, src_type), src_type, None
    if source.pixel_format is not None:
        full_range = settings.full_range if source.full_range is None else source.full_range
        matrix = yuv_matrix(source.matrix or settings.matrix, full_range, source.pixel_format.bits)
        # The extra bits are kept, as 256ths of a level, except where a library would be given 8-bit RGB.
        if source.pixel_format.bits > 8 and isinstance(settings.convention, Exact):
            loaded, gain, fill = DataType.U16, gain / 256, tuple(256 * each for each in fill)
    return Stages(
        loaded,
        settings.data_type,
        source.pixel_format,
        matrix,
        alpha=background is not None,
        background=background,
        fill=fill,
        border=border,
        # A library's resize hands on pixels of the frame's own type.
        round_to_source=not (
            src_type.is_float or settings.as_float or isinstance(settings.convention, Exact)
        ),
        channel_order=order,
        gain=tuple(gain.tolist()),
        bias=tuple(bias.tolist()),
        zero_point=settings.quantization.offset if settings.quantization else 0,
    )


def _as_loaded(
    name: str,
    pixel: tuple[float, ...],
    order: tuple[int, ...] | None,
    source: SourceFormat,
    src_type: DataType,
) -> tuple[float, ...]:
    """A pixel in the tensor's order of channels, in the frame's."""
    low, high = src_type.limits
    if not all(low <= value <= high for value in pixel):
        raise ArgumentError(f"{name} {pixel} is not a {src_type.value} pixel; keep it in {low}..{high}")
    if order is None or len(pixel) == 1:
        return pixel
    return tuple(pixel[order.index(each)] if each in order else 0.0 for each in range(len(source.loaded)))


def _some_channels(part: TensorPart, start: int, end: int) -> TensorPart:
    def some(values: tuple[float, ...]) -> tuple[float, ...]:
        return values if len(values) == 1 else values[start:end]

    def view(operand: Operand) -> Operand:
        strides = operand.planes[0].strides
        return operand.restrided((*operand.shape[:3], end - start), strides, start * strides[3])

    stages, whole = part.stages, part.dst
    border = stages.border and some(stages.border)
    stages = replace(
        stages, fill=some(stages.fill), border=border, gain=some(stages.gain), bias=some(stages.bias)
    )
    return TensorPart(
        stages, end - start, view, view if whole is None else lambda operand: view(whole(operand))
    )


def _label_part(settings: Settings, src_type: DataType) -> TensorPart:
    dst_type, (pad,) = settings.data_type, settings.pad or (0.0 if settings.pad_normalized else GRAY,)
    if settings.pad is not None and not (
        pad.is_integer() and dst_type.limits[0] <= pad <= dst_type.limits[1]
    ):
        raise ArgumentError(f"the padding, {pad:g}, is not a label that {dst_type.value} holds")
    word = _WORDS[dst_type]
    words = tuple(np.array([int(pad)], dst_type.dtype).view(word.dtype).astype(float).tolist())
    in_words = partial(Operand.reinterpreted, data_type=word)
    if src_type is dst_type:
        return TensorPart(Stages(word, word, fill=words), len(words), in_words, in_words)
    if src_type not in (DataType.U8, DataType.U16) or dst_type is DataType.BOOL:
        raise ArgumentTypeError(f"{src_type.value} labels cannot become {dst_type.value}; keep their dtype")
    gain = tuple(np.ones(1, dst_type.dtype).view(word.dtype).astype(float).tolist())  # the high words are 0
    stages = Stages(src_type, word, border=words, channel_order=(0,) * len(words), gain=gain)
    return TensorPart(stages, len(words), None, in_words)
