"""Whatever a user passes as frames, as operands: which axes are which, and the sizes of the pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.frame_list import FIELD, SHAPE, FrameList, FrameTable
from gcscale.core.operand import Operand
from gcscale.core.pixel_formats import V_FIRST
from gcscale.core.plan import Stages
from gcscale.core.tables import greatest, least
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import MAX_SIDE
from gcscale.operands import pyav, yuv
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import SIGNATURES, is_pillow_image, open_tensor
from gcscale.operands.planes import Planes
from gcscale.preprocess.reading.sources import SOURCES, SourceFormat, declared_source
from gcscale.runtime.rotation import copy_frames

_NHWC, _NCHW = DataLayout.NHWC, DataLayout.NCHW  # an enumeration's members are slow to look up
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
    operands: Sequence[Operand]  # one batch or, if `is_list`, single frames
    containers: list[Container]  # they keep the operands' memory alive, and the first makes the result
    source: SourceFormat
    layout: DataLayout | None  # of the first container's axes; None for (batch, height, width)
    is_list: bool = False
    # Of a list's frames, or of YUV pictures: each one's (rows, columns, channels), or a `FrameTable`'s key.
    shapes: Any = ()
    has_alpha: bool = False  # whether the last channel is to be laid over the background
    is_copy: bool = False  # whether the operand is not a view of the caller's tensor

    @property
    def length(self) -> int:
        return len(self.operands) if self.is_list else self.operands[0].shape[0]

    @property
    def data_type(self) -> DataType:
        """YUV of any depth is planned as 8-bit RGB."""
        return self.containers[0].data_type if self.source.pixel_format is None else DataType.U8

    def describe(self) -> TensorInfo:
        """The batch, or a list's first frame."""
        if self.layout is None:
            return TensorInfo(self.operands[0].shape, self.operands[0].data_type, _NHWC)
        return self.containers[0].describe(self.layout)


@cache
def bands(channels: int) -> SourceFormat:
    """The format of frames whose channels have no colours."""
    return replace(SOURCES["rgb"], name=f"{channels} channels", channels=channels, loaded="?" * channels)


def read_frames(frames: Any, source: SourceFormat) -> Frames:
    if not isinstance(frames, (list, tuple)):
        return _read(frames, source, True)
    if not frames:
        return Frames([], [HostArray(np.empty(0, np.uint8))], source, None, True)
    if len(frames) > 1 and not source.is_yuv and (alike := _read_alike(frames, source)):
        return alike
    padded = all(map(is_pillow_image, frames))
    first, *rest = each = [_read(frame, source, padded) for frame in frames]
    if not rest and first.length == 1:  # as a batch, its plan is cached
        return first
    operands = [one.operands[0] for one in each]
    data_type, device = operands[0].data_type, operands[0].device
    for index, operand in enumerate(operands):
        if each[index].source is not first.source:
            raise ArgumentTypeError(
                f"frames 0 and {index} differ in their format, matrix or range; make a call for each kind"
            )
        if operand.data_type is not data_type:
            raise ArgumentTypeError(
                f"frame {index} is {operand.data_type.value} but frame 0 is {data_type.value}; convert one"
            )
        if (operand.device is None) != (device is None):
            raise ArgumentTypeError(
                f"only one of frames 0 and {index} is a GCTensor or otherwise on a GPU; pass them all one way"
            )
        if operand.shape[0] != 1:
            raise ArgumentError(f"entry {index} of the list is a batch; pass a list of single frames")
    listed = _listed(operands, [one.containers[0] for one in each], first.source, first.layout)
    if first.source.is_yuv:
        listed.shapes = tuple([one.shapes[0] for one in each])
    return listed


def _read_alike(frames: Sequence[Any], source: SourceFormat) -> Frames | None:
    """Single frames that are all of one kind, with little work for each; else None."""
    kind = type(frames[0])
    is_tensor = kind is np.ndarray or (kind in SIGNATURES and kind is not Planes)
    if not is_tensor or len(set(map(type, frames))) > 1:
        return None
    first = open_tensor(frames[0], "the frame")
    layout = first.layout or layout_of(first.shape, source)
    operands = None if layout is None or len(first.shape) > 3 else first.read_alike(frames, layout)
    if layout is None or operands is None:
        return None
    if type(operands) is FrameList:
        fits = _has_channels(operands.table, source.channels, layout)
        return Frames(operands, [first], source, layout, True, operands.table.shapes_key) if fits else None
    listed = _listed(operands, [first], source, layout)
    fits = all(
        [
            shape[2] == source.channels and (layout is _NHWC or shape[1] != source.channels)
            for shape in listed.shapes
        ]
    )
    return listed if fits else None


def _has_channels(table: FrameTable, channels: int, layout: DataLayout) -> bool:
    """Whether each would be read in this layout by itself too."""
    low = table.lowest
    if not low.channels == table.highest.channels == channels:
        return False
    return layout is _NHWC or low.width > channels or channels not in table.columns[FIELD.width]


def _listed(
    operands: Sequence[Operand], containers: list[Container], source: SourceFormat, layout: DataLayout | None
) -> Frames:
    shapes = tuple([operand.planes[0].shape[1:] for operand in operands])
    return Frames(operands, containers, source, layout, True, shapes)


def picture_sizes(frames: Frames, degrees: int) -> Array:
    """A row of widths and a row of heights, once turned: a column for each frame of a list, or one for a
    batch."""
    if type(frames.operands) is FrameList:
        table = frames.operands.table
        sizes = table.columns[SHAPE][1::-1]
        low, high = table.lowest, table.highest
        if min(low.height, low.width) < 1 or max(high.height, high.width) > MAX_SIDE:
            _checked_sizes(table.columns[SHAPE], frames.source)
    elif frames.is_list:
        sizes = _picture_sizes(frames.shapes, frames.source)
    else:
        sizes = _picture_size(
            frames.shapes[0] if frames.shapes else frames.operands[0].shape[1:], frames.source
        )
    return sizes[::-1] if degrees % 180 else sizes


@lru_cache(256)
def _picture_size(shape: tuple[int, ...], source: SourceFormat) -> Array:
    return _picture_sizes([shape], source)


def check_type(source: SourceFormat, data_type: DataType) -> None:
    if data_type not in _FRAME_TYPES:
        raise _wrong_type(source, data_type, _FRAME_TYPES)


def _picture_sizes(shapes: Sequence[tuple[int, ...]], source: SourceFormat) -> Array:
    if not shapes:
        return np.zeros((2, 0), np.int64)
    return _checked_sizes(
        np.fromiter(chain.from_iterable(shapes), np.int64, len(shapes) * 3).reshape(-1, 3).T, source
    )


def _checked_sizes(sides: Array, source: SourceFormat) -> Array:
    """`sides` has a row each of heights, widths and channels."""
    sizes = sides[1::-1].copy()
    faults = sides[2] - source.channels
    if np.count_nonzero(faults):
        index = int(faults.nonzero()[0][0])
        raise _misshapen(f"frame {index}, of shape {tuple(sides[:, index].tolist())},", source)
    if least(sizes) < 1 or greatest(sizes) > MAX_SIDE:
        index = int(((sizes < 1) | (sizes > MAX_SIDE)).any(axis=0).argmax())
        rows, columns = sides[:2, index].tolist()
        raise ArgumentError(f"frame {index} is {rows} by {columns}; sides must be from 1 to {MAX_SIDE:,}")
    return sizes


def _read(frame: Any, source: SourceFormat, padded: bool) -> Frames:
    if type(frame) is not np.ndarray:
        if is_pillow_image(frame):
            frame, source = _read_image(frame, source, padded)
        elif pyav.is_video_frame(frame):
            frame, source = _read_video_frame(frame, source)
        if isinstance(frame, Planes):
            operand, containers, declared = frame.open(source.pixel_format)
            source = declared_source(declared, frame.matrix, frame.full_range)
            return Frames([operand], containers, source, None, shapes=((*frame.size, source.channels),))
    container = open_tensor(frame, "the frame")
    layout = container.layout
    if layout is None:
        layout = layout_of(container.shape, source)
    elif (
        layout is _NCHW and not source.is_yuv and container.describe(layout).axes.channels != source.channels
    ):
        raise _misshapen(repr(frame), source)
    operand, pixel_format = _as_batch(container.operand(layout or _NCHW), layout), source.pixel_format
    if pixel_format is None:
        return Frames([operand], [container], source, layout)

    size = yuv.find_stacked_size(operand.shape, pixel_format)
    if size is None:
        raise _misshapen(f"shape {container.shape}", source)
    if operand.data_type is not pixel_format.data_type:
        raise _wrong_type(source, operand.data_type, [pixel_format.data_type])
    is_copy = not yuv.can_split(operand, pixel_format)
    if is_copy:
        stages, device = Stages(operand.data_type, operand.data_type), operand.device
        operand = copy_frames(
            operand,
            (operand.shape[1], operand.shape[2]),
            stages,
            0,
            device.backend if device else "reference",
        )
    shapes = ((*size, source.channels),)
    return Frames(
        [yuv.split_stacked(operand, pixel_format, source.name in V_FIRST)],
        [container],
        source,
        layout,
        shapes=shapes,
        is_copy=is_copy,
    )


def _as_batch(tensor: Operand, layout: DataLayout | None) -> Operand:
    """With no layout, it was opened as one image, with a channel for each frame."""
    if layout is not None:
        return tensor
    if tensor.device is None:
        return Operand((tensor.planes[0].transpose(3, 1, 2, 0),), tensor.data_type)
    (_, *size, count), (_, *strides, step) = tensor.shape, tensor.planes[0].strides
    return tensor.restrided((count, *size, 1), (step, *strides, tensor.data_type.size_bytes))


def _read_video_frame(frame: Any, source: SourceFormat) -> tuple[Any, SourceFormat]:
    packed = pyav.read_rgb_frame(frame)
    if packed is None:
        return pyav.read_video_frame(frame), source
    pixels, name = packed
    if source.loaded[0] in "y?":  # the tensor's channels are the frame's own
        return pixels, source
    if name == "gray":
        return np.broadcast_to(pixels[..., None], (*pixels.shape, 3)), SOURCES["rgb"]
    return pixels, SOURCES[name]


def layout_of(shape: tuple[int, ...], source: SourceFormat) -> DataLayout | None:
    """None stands for (batch, height, width)."""
    rank, channels = len(shape), source.channels
    if rank == 2 and channels == 1:
        return _NCHW
    if source.pixel_format is not None and yuv.is_full_planar(source.pixel_format) and 1 not in shape[-1:]:
        return layout_of(shape, SOURCES["rgb"])  # Y, U and V are its channels
    if rank in (3, 4):
        if shape[-1] == channels:
            return _NHWC
        if rank == 3 and channels == 1:
            if shape[-1] in (3, 4) and not source.is_yuv:
                raise ArgumentError(
                    f"shape {shape} looks like colour, but the source is gray; "
                    "name the colour source, or add a last axis to a batch of gray frames"
                )
            return None
        if shape[-3] == channels and not source.is_yuv:
            return _NCHW
    raise _misshapen(f"shape {shape}", source)


def _read_image(image: Any, source: SourceFormat, padded: bool) -> tuple[Array, SourceFormat]:
    """The pixels after `convert`. With `padded`, colour stays in Pillow's four bytes a pixel."""
    from gcscale.operands.pillow import to_array  # it imports Pillow

    if source.is_yuv:
        raise ArgumentTypeError(
            f"a Pillow image cannot hold {source.name}; pass an array, or use source='rgb'"
        )
    if source.loaded[0] == "?":  # whatever bands it has
        return to_array(image), source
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
    form = f"(height, width, {source.channels})"
    if source.pixel_format is not None:
        form = f"{yuv.describe_stacked(source.pixel_format)}; pass any other as gcscale.Planes"
    return ArgumentError(f"{subject} does not fit source={source.name!r}, whose frames are {form}")


def _wrong_type(source: SourceFormat, data_type: DataType, allowed: Sequence[DataType]) -> ArgumentTypeError:
    kinds = ", ".join(kind.value for kind in allowed)
    return ArgumentTypeError(f"a {source.name} frame cannot be {data_type.value}; convert it to {kinds}")
