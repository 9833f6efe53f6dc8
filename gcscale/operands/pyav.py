"""PyAV's `VideoFrame`, read in place with what it declares. PyAV itself is never imported."""

import sys
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.pixel_formats import FFMPEG_FORMATS
from gcscale.core.types import Array
from gcscale.core.view import array_at
from gcscale.operands.planes import Planes

# The code points of ITU-T H.273, which FFmpeg's enumerations use.
_MATRICES = {0: None, 1: "bt709", 2: None, 5: "bt601", 6: "bt601", 9: "bt2020"}  # None: it does not say
_OTHER_MATRICES = {4: "FCC", 7: "SMPTE 240M", 8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}
_HDR_CURVES = {16: "PQ (SMPTE ST 2084)", 18: "HLG (ARIB STD-B67)"}
_FULL_RANGE = {1: False, 2: True}
# The packed formats that are not YUV, as Preprocess names them.
_RGB_SOURCES = {
    "gray": "gray",
    "rgb24": "rgb",
    "bgr24": "bgr",
    "rgba": "rgba",
    "bgra": "bgra",
    "rgb0": "rgba",
    "bgr0": "bgra",
}


def is_video_frame(value: object) -> bool:
    return "av" in sys.modules and isinstance(value, getattr(sys.modules["av"], "VideoFrame", ()))


def as_planes(value: Any) -> Any:
    """A YUV `VideoFrame` as `Planes`, and anything else as it is."""
    is_yuv = is_video_frame(value) and value.format.name not in _RGB_SOURCES
    return read_video_frame(value) if is_yuv else value


def has_alpha(frame: Any) -> bool:
    """Whether the pixels that `read_rgb_frame` gives end in alpha. The fourth byte of rgb0 means nothing."""
    return frame.format.name in ("rgba", "bgra")


def read_video_frame(frame: Any) -> Planes:
    """A YUV frame. Any alpha plane is left out."""
    _refuse_hdr(frame)
    name = frame.format.name
    pixel_format = FFMPEG_FORMATS.get(name.replace("yuvj", "yuv").replace("yuva", "yuv"))
    if pixel_format is None:
        raise ArgumentTypeError(
            f"a {name} frame cannot be read as planes; convert it with frame.reformat(format='yuv420p')"
        )
    code = int(frame.colorspace)
    if code not in _MATRICES:
        raise ArgumentError(
            f"the frame's matrix is {_OTHER_MATRICES.get(code, code)}, and gcscale has BT.601, BT.709 and "
            "BT.2020; convert it with frame.reformat(format='rgb24')"
        )
    full_range = True if name.startswith("yuvj") else _FULL_RANGE.get(int(frame.color_range))
    size, dtype = (frame.height, frame.width), pixel_format.data_type.dtype
    shapes = pixel_format.plane_shapes(*size)
    arrays = [_as_array(plane, shape, dtype) for plane, shape in zip(frame.planes, shapes, strict=False)]
    return Planes.over(arrays, pixel_format, size, _MATRICES[code], full_range, "left")


def read_rgb_frame(frame: Any) -> tuple[Array, str] | None:
    """The pixels of a frame that is packed RGB or gray, and the name of their order; otherwise None."""
    name = _RGB_SOURCES.get(frame.format.name)
    if name is None:
        return None
    _refuse_hdr(frame)
    shape = (frame.height, frame.width, 1 if name == "gray" else len(name))
    return _as_array(frame.planes[0], shape, np.dtype(np.uint8)), name


def _refuse_hdr(frame: Any) -> None:
    curve = _HDR_CURVES.get(int(getattr(frame, "color_trc", 0)))
    if curve is not None:
        raise ArgumentError(
            f"the frame is HDR, with the {curve} transfer curve, and would come out washed out; tone-map it "
            "to SDR first, as FFmpeg's tonemap filter does"
        )


def _as_array(plane: Any, shape: tuple[int, int, int], dtype: np.dtype[Any]) -> Array:
    strides, rank = (plane.line_size, shape[2] * dtype.itemsize, dtype.itemsize), 2 if shape[2] == 1 else 3
    if abs(strides[0]) < shape[1] * strides[1]:
        raise ArgumentError(f"the frame's rows are {strides[0]} bytes apart, too few for {shape[1]} columns")
    return array_at(_top_row(plane), shape[:rank], strides[:rank], dtype.str, plane)


def _top_row(plane: Any) -> int:
    """Its address. Where rows run upwards, as after `vflip`, `buffer_ptr` is the top row up to PyAV 18 and
    the bottom one from 19. The plane's own buffer starts at the bottom row from 17.1."""
    if plane.line_size >= 0 or int(sys.modules["av"].__version__.partition(".")[0]) < 18:
        return int(plane.buffer_ptr)
    return int(np.frombuffer(plane, np.uint8).ctypes.data - (plane.height - 1) * plane.line_size)
