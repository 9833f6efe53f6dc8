"""Pillow images as arrays and back, in Pillow's own memory format.

Pillow keeps every mode of several bands in four bytes a pixel. `np.asarray` and `Image.fromarray`
repack those, which takes several times as long as the resize.
"""

import ctypes
from typing import Any

import numpy as np
from PIL import Image

from gcscale.core.types import Array

ALPHA_MODES = ("RGBA", "LA")  # straight alpha; RGBa and La are premultiplied already
INDEXED_MODES = ("1", "P", "PA")  # values that cannot be averaged

_DTYPES = {"I": "=i4", "F": "=f4", "I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2", "I;16N": "=u2"}
_BAND_BYTES = {2: slice(0, 4, 3), 3: slice(0, 3), 4: slice(0, 4)}  # where the bands lie in a pixel
_MAPPED_MODES = {1: "L", 2: "I;16", 4: "RGBA"}  # a mode that can share memory, by bytes a pixel


class _ArrowArray(ctypes.Structure):
    """The start of the Arrow C data interface's array."""


_ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.c_void_p)),
    ("children", ctypes.POINTER(ctypes.POINTER(_ArrowArray))),
]
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_ArrowArray), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Borrowed:
    """Shows NumPy an image's memory, and keeps it alive."""

    def __init__(self, capsule: object, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._capsule = capsule
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": shape,
            "typestr": dtype.str,
        }


def layout_of(image: Image.Image) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype of its memory."""
    shape = (image.height, image.width) if len(image.getbands()) == 1 else (image.height, image.width, 4)
    return shape, np.dtype(_DTYPES.get(image.mode, "u1"))


def to_array(image: Image.Image, *, padded: bool = False) -> Array:
    """The pixels as (height, width) or (height, width, bands), shared with the image if it allows.

    With `padded`, two or three bands come as the four bytes that hold them, which is quicker to filter.
    Mode 1 comes as uint8, and LAB's a and b with 128 added.
    """
    image.load()
    pixels = pixels_of(image, *layout_of(image))
    return pixels if pixels.ndim == 2 or padded else pixels[..., _BAND_BYTES[len(image.getbands())]]


def from_array(pixels: Array, like: Image.Image) -> Image.Image:
    """A new image of `like`'s mode, palette and info, from pixels in a form that `to_array` gives."""
    if pixels.ndim == 3 and pixels.shape[2] < 4:
        bands, pixels = pixels, np.full((*pixels.shape[:2], 4), 255, np.uint8)
        if bands.shape[2] == 2:
            pixels[..., :3] = bands[..., :1]
        pixels[..., _BAND_BYTES[bands.shape[2]]] = bands
    return filled(pixels, like)


def filled(pixels: Array, like: Image.Image) -> Image.Image:
    """As `from_array`, from pixels that are laid out as in the image's memory."""
    mapped = _mapped(np.ascontiguousarray(pixels, _DTYPES.get(mode := like.mode, "u1")))
    image = Image.new(mode, mapped.size, None)
    image.im.paste(mapped.im, (0, 0, *mapped.size))
    if mode in ("P", "PA") and like.palette is not None:
        mode = like.im.getpalettemode()
        image.putpalette(like.im.getpalette(mode, mode), mode)
    image.info = like.info.copy()
    return image


def pixels_of(image: Image.Image, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A loaded image's memory, or else a copy of it."""
    pixels = _borrow(image, shape, dtype) if shape[0] and shape[1] else np.empty(shape, dtype)
    if pixels is None:
        pixels = np.empty(shape, dtype)
        _mapped(pixels).im.paste(image.im, (0, 0, *image.size))
    return pixels


def _borrow(image: Image.Image, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array | None:
    """Pillow 11.2 and later lend their memory through Arrow, if it is their own and one unbroken block."""
    rows_have_gaps = Image.core.get_alignment() > 1  # type: ignore[attr-defined]
    if image.readonly or rows_have_gaps or not hasattr(image, "__arrow_c_array__"):
        return None
    try:
        _, capsule = image.__arrow_c_array__()
    except ValueError:
        return None
    array = _capsule_pointer(capsule, b"arrow_array").contents
    values = array.children[0].contents if array.n_children else array
    return np.asarray(_Borrowed(capsule, values.buffers[1], shape, dtype))


def _mapped(pixels: Array) -> Image.Image:
    """An image over a contiguous array's memory. Pillow pastes between any modes of one pixel size."""
    height, width = pixels.shape[:2]
    mode = _MAPPED_MODES[pixels.nbytes // (height * width)]
    return Image.frombuffer(mode, (width, height), pixels, "raw", mode, 0, 1)
