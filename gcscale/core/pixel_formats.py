"""YUV formats and matrices, as rows of data.

A frame has three *components*, Y, U and V, stored in one to three *planes*. A plane is an ordinary (batch,
rows, columns, channels) image with any strides. Every kernel has one load stage for all formats, which reads
each component as a strided array of samples.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from gcscale.core.types import DataType
from gcscale.core.window import Window


class Component(NamedTuple):
    """Its samples are `planes[plane][:, :, column::step, channel]`."""

    plane: int
    column: int
    step: int
    channel: int


@dataclass(frozen=True)
class PixelFormat:
    """Pixel (row, column) has the chroma at (row >> y_shift, column >> x_shift): it is repeated, not
    interpolated. A sample is `bits` bits of its element, starting `low_bit` from the bottom."""

    # Each plane, spelt as the samples that repeat along its rows. The first has a column for each pixel, so
    # "yuyv" is two columns of two channels, and its width is always even.
    planes: tuple[str, ...]
    x_shift: int
    y_shift: int
    bits: int = 8
    low_bit: int = 0

    @property
    def data_type(self) -> DataType:
        return DataType.U8 if self.bits == 8 else DataType.U16

    @cached_property
    def channels(self) -> tuple[int, ...]:
        """Of each plane."""
        return tuple(len(samples) // max(samples.count("y"), 1) for samples in self.planes)

    @cached_property
    def components(self) -> tuple[Component, ...]:
        """Y, U and V."""
        found = []
        for name in "yuv":
            plane = next(index for index, samples in enumerate(self.planes) if name in samples)
            samples, channels = self.planes[plane], self.channels[plane]
            column, channel = divmod(samples.index(name), channels)
            found.append(Component(plane, column, len(samples) // channels // samples.count(name), channel))
        return tuple(found)

    def chroma_size(self, height: int, width: int) -> tuple[int, int]:
        """An odd last row or column has a sample of its own."""
        return -(-height >> self.y_shift), -(-width >> self.x_shift)

    def plane_shapes(self, height: int, width: int) -> list[tuple[int, int, int]]:
        """The rows, columns and channels of each plane of a frame."""
        chroma = self.chroma_size(height, width)
        first = (height, width) if len(self.planes) > 1 else (height, chroma[1] << self.x_shift)
        return [(*(chroma if index else first), count) for index, count in enumerate(self.channels)]

    def plane_windows(self, window: Window) -> list[Window]:
        """The part of each plane under a window of the first, which must start on a chroma sample."""
        images, rows, columns, _ = window.ranges
        bottom, right = self.chroma_size(rows.stop, columns.stop)
        chroma = range(rows.start >> self.y_shift, bottom), range(columns.start >> self.x_shift, right)
        return [window, *(Window.of(images, *chroma, range(count)) for count in self.channels[1:])]


_420, _422, _440, _444 = (1, 1), (1, 0), (0, 1), (0, 0)
_PLANAR, _SEMI_PLANAR = ("y", "u", "v"), ("y", "uv")
_FORMATS = (  # our name, FFmpeg's, and the format
    ("nv12", "nv12", PixelFormat(_SEMI_PLANAR, *_420)),
    ("nv21", "nv21", PixelFormat(("y", "vu"), *_420)),
    ("i420", "yuv420p", PixelFormat(_PLANAR, *_420)),
    ("yv12", None, PixelFormat(_PLANAR, *_420)),
    ("nv16", "nv16", PixelFormat(_SEMI_PLANAR, *_422)),
    ("i422", "yuv422p", PixelFormat(_PLANAR, *_422)),
    ("yuyv", "yuyv422", PixelFormat(("yuyv",), *_422)),
    ("uyvy", "uyvy422", PixelFormat(("uyvy",), *_422)),
    ("yvyu", "yvyu422", PixelFormat(("yvyu",), *_422)),
    ("i440", "yuv440p", PixelFormat(_PLANAR, *_440)),
    ("nv24", "nv24", PixelFormat(_SEMI_PLANAR, *_444)),
    ("i444", "yuv444p", PixelFormat(_PLANAR, *_444)),
    ("p010", "p010le", PixelFormat(_SEMI_PLANAR, *_420, 10, 6)),
    ("p210", "p210le", PixelFormat(_SEMI_PLANAR, *_422, 10, 6)),
    ("p410", "p410le", PixelFormat(_SEMI_PLANAR, *_444, 10, 6)),
    ("i010", "yuv420p10le", PixelFormat(_PLANAR, *_420, 10)),
    ("i210", "yuv422p10le", PixelFormat(_PLANAR, *_422, 10)),
    ("i410", "yuv444p10le", PixelFormat(_PLANAR, *_444, 10)),
    ("p012", "p012le", PixelFormat(_SEMI_PLANAR, *_420, 12, 4)),
    ("i012", "yuv420p12le", PixelFormat(_PLANAR, *_420, 12)),
    ("i212", "yuv422p12le", PixelFormat(_PLANAR, *_422, 12)),
    ("i412", "yuv444p12le", PixelFormat(_PLANAR, *_444, 12)),
)
V_FIRST = ("yv12",)  # in one buffer, these have V's plane before U's
PIXEL_FORMATS = {name: pixel_format for name, _, pixel_format in _FORMATS}
FFMPEG_FORMATS = {name: pixel_format for _, name, pixel_format in _FORMATS if name}

# How much red and blue count towards luma.
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
MATRIX_BITS = 20


class YuvMatrix(NamedTuple):
    """Factors with MATRIX_BITS fractional bits, from samples of any depth to RGB from 0 to 255.

    A channel is y * max(Y - y_offset, 0) plus its chroma terms, which multiply U and V less half their range.
    It is clipped, and rounded half up: to a whole level in uint8, and to 1/256 of one in uint16.
    """

    y_offset: int
    y: int
    r_v: int
    g_u: int
    g_v: int
    b_u: int


@cache
def yuv_matrix(name: str, full_range: bool, bits: int) -> YuvMatrix:
    one, step = 1 << MATRIX_BITS, 1 << bits - 8
    if (name, full_range, bits) == ("bt601", False, 8):
        # OpenCV cuts these to three decimals, and models have been trained on its bytes.
        return YuvMatrix(16, *(int(factor * one) for factor in (1.164, 1.596, -0.391, -0.813, 2.018)))
    if full_range:
        offset, luma, chroma = 0, 255 / (2**bits - 1), 255 / (2**bits - 1)
    else:
        offset, luma, chroma = 16 * step, 255 / (219 * step), 255 / (224 * step)
    red, blue = LUMA_WEIGHTS[name]
    green = 1 - red - blue
    r_v, b_u = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    factors = (luma, r_v, -b_u * blue / green, -r_v * red / green, b_u)
    return YuvMatrix(offset, *(round(factor * one) for factor in factors))
