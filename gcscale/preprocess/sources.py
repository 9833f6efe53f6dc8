"""The pixel formats that frames arrive in, and the YUV matrices."""

from dataclasses import dataclass
from functools import cached_property

from gcscale.core.plan import PixelFormat, YuvMatrix


@dataclass(frozen=True, eq=False)  # hashed by identity, since it is in the key of every call
class SourceFormat:
    name: str
    pixel_format: PixelFormat
    channels: int  # of the array
    loaded: str  # the channels that the filter sees

    @cached_property
    def is_yuv(self) -> bool:
        return self.pixel_format is not PixelFormat.PLAIN

    @cached_property
    def is_planar(self) -> bool:
        """Whether chroma rows follow the picture's rows in the array."""
        return self.is_yuv and self.channels == 1


SOURCES = {
    source.name: source
    for source in (
        SourceFormat("rgb", PixelFormat.PLAIN, 3, "rgb"),
        SourceFormat("bgr", PixelFormat.PLAIN, 3, "bgr"),
        SourceFormat("rgba", PixelFormat.PLAIN, 4, "rgba"),
        SourceFormat("bgra", PixelFormat.PLAIN, 4, "bgra"),
        SourceFormat("gray", PixelFormat.PLAIN, 1, "y"),
        SourceFormat("nv12", PixelFormat.NV12, 1, "rgb"),
        SourceFormat("nv21", PixelFormat.NV21, 1, "rgb"),
        SourceFormat("i420", PixelFormat.I420, 1, "rgb"),
        SourceFormat("yuyv", PixelFormat.YUYV, 2, "rgb"),
    )
}

# How much red and blue count towards luma.
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}

_ONE = 1 << 20
# OpenCV cuts limited-range BT.601 to three decimals, and models have been trained on its bytes.
_OPENCV_BT601 = YuvMatrix(16, *(int(factor * _ONE) for factor in (1.164, 1.596, -0.391, -0.813, 2.018)))


def yuv_matrix(luma_weights: tuple[float, float], full_range: bool) -> YuvMatrix:
    if luma_weights == LUMA_WEIGHTS["bt601"] and not full_range:
        return _OPENCV_BT601
    red, blue = luma_weights
    green = 1 - red - blue
    offset, luma, chroma = (0, 1.0, 1.0) if full_range else (16, 255 / 219, 255 / 224)
    r_v, b_u = 2 * (1 - red) * chroma, 2 * (1 - blue) * chroma
    factors = (luma, r_v, -b_u * blue / green, -r_v * red / green, b_u)
    return YuvMatrix(offset, *(round(factor * _ONE) for factor in factors))
