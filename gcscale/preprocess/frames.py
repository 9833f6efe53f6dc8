"""Whatever a user passes as frames, as arrays of (rows, columns, channels) or as GCTensors."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from gcscale import containers
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_data_type
from gcscale.core.plan import Plan
from gcscale.core.tables import greatest, least
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import MAX_SIDE
from gcscale.preprocess.sources import SOURCES, SourceFormat
from gcscale.runtime import backends
from gcscale.runtime.operands import is_clean, is_device_tensor
from gcscale.runtime.workload import Workload

if TYPE_CHECKING:
    from gcscale.gles.interop.foreign import Foreign

_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_FRAME_TYPES = (
    DataType.U8,
    DataType.S8,
    DataType.U16,
    DataType.S16,
    DataType.F16,
    DataType.F32,
    DataType.BF16,
)


@dataclass(slots=True, eq=False)
class Frames:
    data: Any  # a batch: (count, rows, columns, channels) or a GCTensor; or a list of single frames
    source: SourceFormat
    data_type: DataType
    on_device: bool
    wrap: Callable[[Any], Any] | None = None  # gives a result the caller's kind of tensor
    foreign: "tuple[Foreign, ...]" = ()  # what to tell when the frames have been read
    shapes: tuple[tuple[int, ...], ...] = ()  # of a list's frames: (rows, columns), and any channels

    @property
    def length(self) -> int:
        if self.on_device and type(self.data) is not list:
            return int(math.prod(self.data.info.shape[:-3]))
        return len(self.data)


def read_frames(frames: Any, source: SourceFormat) -> Frames:
    if not isinstance(frames, (list, tuple)):
        return _read(frames, source, True)
    if not frames:
        return Frames([], source, DataType.U8, False)
    if len(frames) > 1 and (alike := _read_alike(frames, source)):
        return alike
    padded = all(map(containers.is_pillow_image, frames))
    first, *rest = each = [_read(frame, source, padded) for frame in frames]
    if not rest and first.length == 1:  # as a batch, its plan is cached
        return first
    for index, one in enumerate(each):
        if one.data_type is not first.data_type:
            raise ArgumentTypeError(
                f"frame {index} is {one.data_type.value} but frame 0 is {first.data_type.value}; convert one"
            )
        if one.on_device != first.on_device:
            raise ArgumentTypeError(
                f"only one of frames 0 and {index} is a GCTensor or otherwise on a GPU; pass them all one way"
            )
        if one.length != 1:
            raise ArgumentError(f"entry {index} of the list is a batch; pass a list of single frames")
    return replace(
        first,
        data=[interleaved(one.data) if one.on_device else one.data[0] for one in each],
        foreign=tuple([foreign for one in each for foreign in one.foreign]),
        shapes=tuple(map(_frame_shape, each)),
    )


def picture_sizes(frames: Frames) -> Array:
    """A row of widths and a row of heights: a column for each frame of a list, or one for a batch."""
    if type(frames.data) is list:
        return _picture_sizes(frames.shapes, frames.source)
    return _picture_size(_frame_shape(frames), frames.source)


def _frame_shape(batch: Frames) -> tuple[int, ...]:
    shape: tuple[int, ...] = batch.data.info.axes[1:] if batch.on_device else batch.data.shape[1:]
    return shape


@lru_cache(256)
def _picture_size(shape: tuple[int, ...], source: SourceFormat) -> Array:
    return _picture_sizes([shape], source)


def check_type(source: SourceFormat, data_type: DataType) -> None:
    if data_type not in _FRAME_TYPES or (source.is_yuv and data_type is not DataType.U8):
        kinds = "uint8" if source.is_yuv else ", ".join(kind.value for kind in _FRAME_TYPES)
        raise ArgumentTypeError(f"a {source.name} frame cannot be {data_type.value}; convert it to {kinds}")


def _picture_sizes(shapes: Sequence[tuple[int, ...]], source: SourceFormat) -> Array:
    if not shapes:
        return np.zeros((2, 0), np.int64)
    rank = len(shapes[0])
    sides = np.fromiter(chain.from_iterable(shapes), np.int64, len(shapes) * rank).reshape(-1, rank).T
    sizes = sides[1::-1].copy()
    faults = sides[2] - source.channels if rank == 3 else np.zeros(len(shapes), np.int64)
    if source.is_yuv:
        faults |= sizes[0] & 1
    if source.is_planar:
        faults |= sizes[1] % 3
        sizes[1] = sizes[1] * 2 // 3
    if np.count_nonzero(faults):
        index = int(faults.nonzero()[0][0])
        raise _misshapen(f"frame {index}, of shape {shapes[index]},", source)
    if least(sizes) < 1 or greatest(sizes) > MAX_SIDE:
        index = int(((sizes < 1) | (sizes > MAX_SIDE)).any(axis=0).argmax())
        rows, columns = shapes[index][:2]
        raise ArgumentError(f"frame {index} is {rows} by {columns}; sides must be from 1 to {MAX_SIDE:,}")
    return sizes


def _read_alike(frames: Sequence[Any], source: SourceFormat) -> Frames | None:
    """Single frames of one kind and type that a workload takes as they are, in one pass; else None."""
    first, kind = frames[0], type(frames[0])
    if kind is np.ndarray:
        dtype, rank, channels = first.dtype, first.ndim, first.shape[2:]
        fits = channels == (source.channels,) or (rank == 2 and source.channels == 1)
        if dtype.kind == "V" or not dtype.isnative or not fits:
            return None
        shapes = [
            one.shape
            for one in frames
            if type(one) is kind and one.dtype == dtype and one.flags.aligned and one.ndim == rank
        ]
        if len(shapes) < len(frames) or any(shape[2:] != channels for shape in shapes):
            return None
        data = list(frames) if rank == 3 else [one[:, :, None] for one in frames]
        return Frames(data, source, parse_data_type(dtype), False, shapes=tuple(shapes))
    if not is_device_tensor(first):
        return None
    data_type, layout, rank = first.info.data_type, first.info.data_layout, len(first.info.shape)
    if not (rank == 3 if layout is _NHWC else rank == 2 and source.channels == 1):
        return None
    shapes = [
        info.shape
        for one in frames
        if type(one) is kind
        and (info := one.info).data_type is data_type
        and info.data_layout is layout
        and len(info.shape) == rank
    ]
    if len(shapes) < len(frames):
        return None
    return Frames(list(frames), source, data_type.plain, True, shapes=tuple(shapes))


def _read(frame: Any, source: SourceFormat, padded: bool) -> Frames:
    wrap = data_type = None
    if type(frame) is not np.ndarray and is_device_tensor(frame):
        return Frames(_checked(frame, source), source, frame.info.data_type.plain, True)
    if type(frame) is not np.ndarray or frame.dtype.kind == "V":
        if containers.is_pillow_image(frame):
            frame, source = _read_image(frame, source, padded)
        else:
            frame, wrap, data_type = containers.unwrap(frame, "the frame")
            if containers.is_foreign(frame):
                return _read_foreign(frame, source)
    if not is_clean(frame):
        frame = frame.astype(frame.dtype.newbyteorder("="))
    return Frames(_as_batch(frame, source), source, data_type or parse_data_type(frame.dtype), False, wrap)


def _read_foreign(frame: "Foreign", source: SourceFormat) -> Frames:
    shape, planar = _batch_shape(frame.shape, source)
    if not planar:
        tensor = frame.read(DataLayout.NHWC, shape)
    elif moved := frame.channels_last():
        tensor = moved.read(DataLayout.NHWC)
    else:
        tensor = frame.read(DataLayout.NCHW)
    return Frames(tensor, source, frame.data_type, True, frame.wrap, (frame,))


@lru_cache(256)
def _batch_shape(shape: tuple[int, ...], source: SourceFormat) -> tuple[tuple[int, ...], bool]:
    """The shape as a batch, by the rules for arrays, and whether the channels had to be moved last."""
    marked = np.lib.stride_tricks.as_strided(np.zeros(1, np.uint8), shape, range(len(shape)))  # never read
    batch = _as_batch(marked, source)
    return batch.shape, source.channels > 1 and batch.strides[-1] != marked.strides[-1]


def _checked(tensor: Any, source: SourceFormat) -> Any:
    info = tensor.info
    fits = len(info.shape) > 2 if info.data_layout is _NHWC else info.axes.channels == source.channels
    if not fits:
        raise _misshapen(f"{tensor!r}", source)
    return interleaved(tensor) if source.is_yuv else tensor


def interleaved(tensor: Any) -> Any:
    """A GCTensor with each pixel's channels side by side, as the ragged shaders read them."""
    info = tensor.info
    if info.data_layout is _NHWC or len(info.shape) == 2:
        return tensor
    return _interleaver(info.shape, info.data_type.plain, info.padding).execute(tensor)


@lru_cache(64)
def _interleaver(shape: tuple[int, ...], data_type: DataType, padding: PaddingSize) -> Workload:
    *batch, channels, rows, columns = shape
    src = TensorInfo(shape, data_type, padding=padding)
    dst = TensorInfo((*batch, rows, columns, channels), data_type, DataLayout.NHWC)
    plan = Plan.copying(columns, rows, data_type)
    return backends.workload_class("gles" if all(shape) else "reference")(src, dst, plan)


os.register_at_fork(after_in_child=_interleaver.cache_clear)


def _as_batch(array: Array, source: SourceFormat) -> Array:
    shape, channels = array.shape, source.channels
    rank = len(shape)
    if rank == 2 and channels == 1:
        return array[None, :, :, None]
    if rank in (3, 4):
        batch = array[None] if rank == 3 else array
        if shape[-1] == channels:
            return batch
        if rank == 3 and channels == 1:
            if shape[-1] in (3, 4) and not source.is_yuv:
                raise ArgumentError(
                    f"shape {shape} looks like colour, but the source is gray; "
                    "name the colour source, or add a last axis to a batch of gray frames"
                )
            return array[..., None]
        if shape[-3] == channels and not source.is_yuv:
            return batch.transpose(0, 2, 3, 1)
    raise _misshapen(f"shape {shape}", source)


def _read_image(image: Any, source: SourceFormat, padded: bool) -> tuple[Array, SourceFormat]:
    """The pixels after `convert`. With `padded`, colour stays in Pillow's four bytes a pixel."""
    from gcscale.pillow_images import to_array

    if source.is_yuv:
        raise ArgumentTypeError(
            f"a Pillow image cannot hold {source.name}; pass an array, or use source='rgb'"
        )
    deep = image.mode[0] in "IF"
    if source.channels == 1:
        return to_array(image if deep or image.mode == "L" else image.convert("L")), source
    if deep:
        raise ArgumentTypeError(f"a mode {image.mode} image would be clipped to 8 bits; use source='gray'")
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = to_array(image, padded=True)
    return (pixels, SOURCES[source.name[:3] + "a"]) if padded else (pixels[..., : source.channels], source)


def _misshapen(subject: str, source: SourceFormat) -> ArgumentError:
    form = f"(height, width, {source.channels})" + " with an even width" * source.is_yuv
    if source.is_planar:
        form = "(height * 3/2, width) with an even height and width"
    return ArgumentError(f"{subject} does not fit source={source.name!r}, whose frames are {form}")
