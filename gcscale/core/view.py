"""Where a batch of images lies in a buffer."""

import math
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gcscale.core.tensor_info import Axes, PaddingSize, TensorInfo, ceil_to_multiple
from gcscale.core.types import Array, DataLayout
from gcscale.core.window import Window

SECTOR_BYTES = 32  # a GPU that writes part of one has to read the rest
_SMALL_BYTES, _LARGE_BYTES = 1 << 20, 4 << 20


class View(NamedTuple):
    """Strides, which may be negative, and the offset of the first element are bytes."""

    offset: int
    shape: Axes
    strides: Axes
    element_bytes: int
    spare_columns: int = 0  # padding after each row, which a store may overwrite

    @classmethod
    def of(cls, info: TensorInfo, layout: DataLayout | None = None) -> "View":
        """The tensor, with its axes read as `layout` if that is not its own."""
        nhwc = (layout or info.data_layout) is DataLayout.NHWC
        sizes, strides = info.dimensions, info.dimension_strides_bytes
        order = (2, 1, 0) if nhwc else (1, 0, 2)
        return cls(
            info.offset_first_element_bytes,
            Axes(math.prod(sizes[3:]), *(sizes[at] for at in order)),
            Axes(strides[3], *(strides[at] for at in order)),
            info.data_type.size_bytes,
            info.padding.bottom if nhwc else info.padding.right,
        )

    @classmethod
    def strided(cls, offset: int, shape: Sequence[int], strides: Sequence[int], element_bytes: int) -> "View":
        """Another library's memory. Its strides mean nothing on axes of length 1, so those get dense ones."""
        (batch, height, width, channels), (image, row, pixel, channel) = shape, strides
        if channels == 1:
            channel = element_bytes
        if width == 1:
            pixel = element_bytes * (channels if channel == element_bytes else 1)
        if height == 1:
            row = width * abs(pixel)
        if batch == 1:
            image = max(height * abs(row), width * abs(pixel), channels * abs(channel))
        return cls(offset, Axes(*shape), Axes(image, row, pixel, channel), element_bytes)

    @classmethod
    def packed(
        cls, shape: Sequence[int], element_bytes: int, planar: bool, *, aligned: bool = True
    ) -> "View":
        """A layout of our own choosing, for staging and scratch."""
        _, height, width, channels = shape
        pixel = element_bytes if planar else channels * element_bytes
        total_bytes = math.prod(shape) * element_bytes
        spare = _spare_columns(width, channels, element_bytes, planar, total_bytes) if aligned else 0
        row = (width + spare) * pixel
        if planar:
            strides = Axes(channels * height * row, row, pixel, height * row)
        else:
            strides = Axes(height * row, row, pixel, element_bytes)
        return cls(0, Axes(*shape), strides, element_bytes, spare)

    @property
    def planar(self) -> bool:
        return self.shape.channels > 1 and self.strides.channels != self.element_bytes

    @property
    def has_dense_rows(self) -> bool:
        return not self.planar and self.strides.width == self.shape.channels * self.element_bytes

    @property
    def pixel_reach_bytes(self) -> int:
        """From a pixel's first channel to the end of its last."""
        return (self.shape.channels - 1) * abs(self.strides.channels) + self.element_bytes

    @property
    def extent(self) -> tuple[int, int]:
        """The first byte and the one after the last, spare columns included."""
        return _find_extent(self)

    @property
    def end(self) -> int:
        return self.extent[1]

    def outline(self, shift: int = 0) -> Array:
        """An array with this layout over no memory, only for NumPy to tell what overlaps. Never read it."""
        address = (1 << 40) + shift + self.offset
        return array_at(address, self.shape, self.strides, f"V{self.element_bytes}", None)

    def flattened(self) -> "View":
        """Dense rows as those of one channel."""
        (batch, height, width, channels), size = self.shape, self.element_bytes
        shape, strides = Axes(batch, height, width * channels, 1), Axes(*self.strides[:2], size, size)
        return View(self.offset, shape, strides, size, self.spare_columns * channels)

    def cut(self, window: Window) -> "View":
        ranges = window.ranges
        return View(
            self.offset
            + sum([each.start * stride for each, stride in zip(ranges, self.strides, strict=True)]),
            window.shape,
            self.strides,
            self.element_bytes,
            self.spare_columns if ranges[2].stop == self.shape.width else 0,
        )


def array_at(
    address: int,
    shape: Sequence[int],
    strides: Sequence[int],
    typestr: str,
    owner: object,
    writable: bool = False,
) -> Array:
    """An array over memory that `owner` keeps. Nothing is checked."""
    data = address, not writable
    interface = {"version": 3, "data": data, "typestr": typestr, "shape": (*shape,), "strides": (*strides,)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


@lru_cache(256)
def _find_extent(view: View) -> tuple[int, int]:
    start = end = view.offset
    for size, stride in zip(view.shape, view.strides, strict=True):
        if stride < 0:
            start += (size - 1) * stride
        else:
            end += (size - 1) * stride
    return start, end + view.element_bytes + view.spare_columns * view.strides.width


def aligned_padding(info: TensorInfo) -> PaddingSize:
    """The padding that starts every row on a whole vector."""
    axes, size = info.axes, info.data_type.size_bytes
    planar = info.data_layout is DataLayout.NCHW
    spare = _spare_columns(axes.width, axes.channels, size, planar, math.prod(axes) * size)
    return PaddingSize(right=spare) if planar else PaddingSize(bottom=spare)


def _spare_columns(width: int, channels: int, element_bytes: int, planar: bool, total_bytes: int) -> int:
    """Rows become whole units of four pixels and whole 16-byte vectors, or in a large tensor whole sectors,
    unless that wastes much memory."""
    channels = 1 if planar else channels
    sector, vector = (
        max(size // math.gcd(size, channels * element_bytes), 4 if channels <= 4 else 1)
        for size in (SECTOR_BYTES, 16)
    )
    steps = [vector, min(vector, 4)]
    for step in [sector, *steps] if total_bytes >= _LARGE_BYTES else steps:
        spare = ceil_to_multiple(width, step) - width
        if spare * total_bytes <= width * max(total_bytes // 8, _SMALL_BYTES):
            return spare
    return 0
