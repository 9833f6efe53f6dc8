"""Cutting a YUV frame's planes out of the one array or buffer that holds them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.pixel_formats import PIXEL_FORMATS, V_FIRST, PixelFormat
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array, DataType, Size
from gcscale.core.view import View


class PlanePlace(NamedTuple):
    """Where a plane lies in a buffer. Its rows are dense, and the offset and the stride are bytes."""

    offset: int
    row_stride: int
    shape: tuple[int, int, int]  # rows, columns, channels


def place_planes(
    name: str, size: Size, strides: int | Sequence[int] | None, offsets: Sequence[int] | None, size_bytes: int
) -> tuple[PlanePlace, ...]:
    """The arguments of `Planes.from_buffer`, checked against a buffer of `size_bytes`. U comes before V."""
    pixel_format = PIXEL_FORMATS[name]
    shapes, element = pixel_format.plane_shapes(*size), pixel_format.data_type.size_bytes
    row_bytes = [columns * channels * element for _, columns, channels in shapes]
    if strides is None:
        strides = row_bytes
    elif isinstance(strides, int):  # as V4L2 gives it: chroma's follows from luma's
        chroma = [strides * channels >> pixel_format.x_shift for channels in pixel_format.channels[1:]]
        strides = [strides, *chroma]
    if offsets is None:
        ends = np.cumsum([rows * stride for (rows, _, _), stride in zip(shapes, strides, strict=False)])
        offsets = [0, *ends.tolist()][: len(shapes)]
    for argument, values in (("strides", strides), ("offsets", offsets)):
        if len(values) != len(shapes):
            raise ArgumentError(
                f"{name} has {len(shapes)} planes, but {argument} is {values}; give one for each"
            )

    places = tuple(map(PlanePlace, offsets, strides, shapes))
    for index, ((offset, stride, (rows, _, _)), row) in enumerate(zip(places, row_bytes, strict=True)):
        if abs(stride) < row:
            raise ArgumentError(
                f"plane {index} has rows of {row} bytes, which its stride of {stride} cannot hold"
            )
        if offset % element or stride % element:
            raise ArgumentError(
                f"{name} has 16-bit samples, so its offsets and strides, in bytes, must be even"
            )
        last_row = offset + (rows - 1) * stride
        first, end = min(offset, last_row), max(offset, last_row) + row
        if first < 0 or end > size_bytes:
            raise ArgumentError(
                f"the buffer is too short: plane {index} would lie at bytes {first:,} to {end:,}, and it has "
                f"{size_bytes:,}; check the size, strides and offsets"
            )
    return (places[0], places[2], places[1]) if name in V_FIRST else places


def cut_plane(buffer: Array | DevicePlane, place: PlanePlace, data_type: DataType) -> Array | DevicePlane:
    """A batch of one, from contiguous memory."""
    size, shape = data_type.size_bytes, (1, *place.shape)
    strides = (0, place.row_stride, shape[3] * size, size)
    if isinstance(buffer, DevicePlane):
        view = View.strided(buffer.view.offset + place.offset, shape, strides, size)
        return DevicePlane(buffer.buffer, view)
    dtype = data_type.dtype if buffer.dtype.isnative else data_type.dtype.newbyteorder()
    return np.ndarray(shape, dtype, buffer, place.offset, strides)


def describe_stacked(pixel_format: PixelFormat) -> str:
    """The shape of a frame that is one array, for a message."""
    if len(pixel_format.planes) == 1:
        return "(height, width, 2) with an even width"
    halves = _half_heights(pixel_format)
    shape = "(height * 3/2, width)" if halves == 3 else f"(height * {halves // 2}, width)"
    shifts = {"height": pixel_format.y_shift, "width": pixel_format.x_shift}
    even = " and ".join(side for side in shifts if shifts[side])
    return f"{shape} with an even {even}" if even else shape


def _half_heights(pixel_format: PixelFormat) -> int:
    """How tall an array is that holds the planes below each other, in halves of the picture's height."""
    return 2 + (4 >> pixel_format.x_shift + pixel_format.y_shift)


def stacked_shape(size: Size, pixel_format: PixelFormat) -> tuple[int, int, int]:
    """The rows, columns and channels of one array that holds a frame, if its sides allow that."""
    shapes = pixel_format.plane_shapes(*size)
    return shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)) // size[1], size[1], 1)


def find_stacked_size(shape: Sequence[int], pixel_format: PixelFormat) -> Size | None:
    """The picture in a (batch, rows, columns, channels) array that holds whole frames, as OpenCV lays them
    out: the rows of each plane below those of the one before. None if no picture makes that shape."""
    _, rows, width, channels = shape
    if width % (1 << pixel_format.x_shift):
        return None
    if len(pixel_format.planes) == 1:
        return (rows, width) if channels == 2 else None
    if channels > 1:
        return (rows, width) if channels == 3 and is_full_planar(pixel_format) else None
    height, left_over = divmod(2 * rows, _half_heights(pixel_format))
    return None if left_over or height % (1 << pixel_format.y_shift) else (height, width)


def is_full_planar(pixel_format: PixelFormat) -> bool:
    """Whether it has three planes of one size, which may then be the channels of an image."""
    return len(pixel_format.planes) == 3 and not (pixel_format.x_shift or pixel_format.y_shift)


def can_split(frames: Operand, pixel_format: PixelFormat) -> bool:
    """Where a row of chroma is not a row of the array, it has a stride only if the array has no padding."""
    _, row, pixel, _ = frames.planes[0].strides
    _, _, width, channels = frames.shape
    same_rows = channels > 1 or pixel_format.channels[1] == 1 << pixel_format.x_shift
    return same_rows or row == width * pixel


def split_stacked(frames: Operand, pixel_format: PixelFormat, v_first: bool = False) -> Operand:
    """The planes of frames that `find_stacked_size` and `can_split` accept."""
    if len(pixel_format.planes) == 1:
        return frames
    (whole,) = frames.planes
    if frames.device is None:
        places = _find_stacked_planes(whole.shape, whole.strides, whole.itemsize, pixel_format, v_first)
        planes = [frames.restrided(*each).planes[0] for each in places]
    else:
        planes = [DevicePlane(whole.buffer, view) for view in _split_view(whole.view, pixel_format, v_first)]
    return Operand(tuple(planes), frames.data_type, frames.device, frames.leases)


@lru_cache(64)
def _split_view(view: View, pixel_format: PixelFormat, v_first: bool) -> list[View]:
    places = _find_stacked_planes(view.shape, view.strides, view.element_bytes, pixel_format, v_first)
    return [View(view.offset + at, shape, strides, view.element_bytes) for shape, strides, at in places]


@lru_cache(64)
def _find_stacked_planes(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    element_bytes: int,
    pixel_format: PixelFormat,
    v_first: bool,
) -> list[tuple[Axes, Axes, int]]:
    """Each one's shape, strides and offset."""
    size, (batch, _, width, channels) = find_stacked_size(shape, pixel_format), shape
    assert size is not None
    image, row, pixel, channel = strides
    planes, start = list[tuple[Axes, Axes, int]](), 0  # counted in the array's own elements
    for rows, columns, count in pixel_format.plane_shapes(*size):
        offset = len(planes) * channel if channels > 1 else start // width * row + start % width * pixel
        between = pixel if count > 1 else element_bytes  # the channels of a pixel
        steps = Axes(image, row * columns * count // width, count * pixel, between)
        planes.append((Axes(batch, rows, columns, count), steps, offset))
        start += rows * columns * count
    return [planes[0], *planes[:0:-1]] if v_first else planes
