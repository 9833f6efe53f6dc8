"""Whatever a user passes as frames, as arrays of (rows, columns, channels) or as GCTensors."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gcscale import containers
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_data_type
from gcscale.core.plan import Arithmetic, Plan, Precision, Stages
from gcscale.core.tables import identity
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import MAX_SIDE
from gcscale.preprocess.sources import SOURCES, SourceFormat
from gcscale.runtime import backends
from gcscale.runtime.operands import is_clean, is_device_tensor
from gcscale.runtime.workload import Workload

if TYPE_CHECKING:
    from gcscale.gles.interop.foreign import Foreign

_FRAME_TYPES = (
    DataType.U8,
    DataType.S8,
    DataType.U16,
    DataType.S16,
    DataType.F16,
    DataType.F32,
    DataType.BF16,
)


class Frames(NamedTuple):
    data: Any  # a batch: (count, rows, columns, channels) or a GCTensor; or a list of single frames
    source: SourceFormat
    data_type: DataType
    on_device: bool
    wrap: Callable[[Any], Any] | None = None  # gives a result the caller's kind of tensor
    foreign: "tuple[Foreign, ...]" = ()  # what to tell when the frames have been read

    @property
    def length(self) -> int:
        return (
            int(self.data.info.axes.batch)
            if self.on_device and type(self.data) is not list
            else len(self.data)
        )


def read_frames(frames: Any, source: SourceFormat) -> Frames:
    if not isinstance(frames, (list, tuple)):
        return _read(frames, source, True)
    if not frames:
        return Frames([], source, DataType.U8, False)
    padded = all(map(containers.is_pillow_image, frames))
    first = _read(frames[0], source, padded)
    if len(frames) == 1 and first.length == 1:  # as a batch, its plan is cached
        return first
    if _need_no_reading(frames, first):
        return first._replace(data=list(frames))
    each = [first, *(_read(frame, source, padded) for frame in frames[1:])]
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
    return first._replace(
        data=[one.data if one.on_device else one.data[0] for one in each],
        foreign=tuple([foreign for one in each for foreign in one.foreign]),
    )


def picture_sizes(frames: Frames) -> Array:
    """A row of heights and a row of widths: a column for each frame of a list, or one for a batch."""
    source, data = frames.source, frames.data if type(frames.data) is list else [frames.data]
    if frames.data_type not in _FRAME_TYPES or (source.is_yuv and frames.data_type is not DataType.U8):
        kinds = "uint8" if source.is_yuv else ", ".join(kind.value for kind in _FRAME_TYPES)
        raise ArgumentTypeError(
            f"a {source.name} frame cannot be {frames.data_type.value}; convert it to {kinds}"
        )
    shapes = [one.info.axes[1:] for one in data] if frames.on_device else [one.shape[-3:] for one in data]
    row_step, column_step, most_rows = (
        (3, 2, MAX_SIDE * 3 // 2) if source.is_planar else (1, 1 + source.is_yuv, MAX_SIDE)
    )
    for index, (rows, columns, channels) in enumerate(shapes):
        if channels != source.channels or rows % row_step or columns % column_step:
            raise _misshapen(f"frame {index}, of shape {shapes[index]},", source)
        if not (0 < rows <= most_rows and 0 < columns <= MAX_SIDE):
            raise ArgumentError(f"frame {index} is {rows} by {columns}; sides must be from 1 to {MAX_SIDE:,}")
    sizes = np.array([[shape[0] for shape in shapes], [shape[1] for shape in shapes]], np.int64)
    if source.is_planar:
        sizes[0] = sizes[0] * 2 // 3
    return sizes


def _need_no_reading(frames: Sequence[Any], first: Frames) -> bool:
    """Whether all are single frames of one type, as a workload takes them. It is quicker than `_read`."""
    kind = type(first.data)
    if set(map(type, frames)) != {kind}:
        return False
    if first.on_device:
        data_type = first.data.info.data_type
        return all(
            info.data_type is data_type and info.data_layout is DataLayout.NHWC and len(info.shape) == 3
            for info in (one.info for one in frames)
        )
    dtype, tail = first.data.dtype, (first.source.channels,)
    return all(one.dtype == dtype and one.shape[2:] == tail and one.flags.aligned for one in frames)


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
    if info.data_layout is DataLayout.NHWC:
        fits = len(info.shape) > 2
    else:
        fits = info.axes.channels == source.channels
    if not fits:
        raise _misshapen(f"{tensor!r}", source)
    return interleaved(tensor) if source.is_yuv else tensor


def interleaved(tensor: Any) -> Any:
    """A GCTensor with each pixel's channels side by side, as the ragged shaders read them."""
    info = tensor.info
    if info.data_layout is DataLayout.NHWC or len(info.shape) == 2:
        return tensor
    return _interleaver(info.shape, info.data_type.plain, info.padding).execute(tensor)


@lru_cache(64)
def _interleaver(shape: tuple[int, ...], data_type: DataType, padding: PaddingSize) -> Workload:
    *batch, channels, rows, columns = shape
    src = TensorInfo(shape, data_type, padding=padding)
    dst = TensorInfo((*batch, rows, columns, channels), data_type, DataLayout.NHWC)
    plan = Plan(identity(columns), identity(rows), Arithmetic(Precision.COPY), Stages(data_type, data_type))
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
