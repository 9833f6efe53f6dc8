"""Pillow images as arrays and back, in Pillow's own memory format.

Pillow keeps every mode of several bands in four bytes a pixel. `np.asarray` and `Image.fromarray`
repack those, which takes several times as long as the resize.
"""

import ctypes
import struct
import sys
from typing import Any

import numpy as np
from PIL import Image

from gcscale.core.types import Array

ALPHA_MODES = ("RGBA", "LA")  # straight alpha; RGBa and La are premultiplied already
INDEXED_MODES = ("1", "P", "PA")  # values that cannot be averaged

_DTYPES = {"I": "=i4", "F": "=f4", "I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2", "I;16N": "=u2"}
_BAND_BYTES = {2: slice(0, 4, 3), 3: slice(0, 3), 4: slice(0, 4)}  # where the bands lie in a pixel
_MAPPED_MODES = {1: "L", 2: "I;16", 4: "RGBA"}  # a mode that can share memory, by bytes a pixel


# Pillow lends its memory through Arrow only if it is its own, which that of `Image.fromarray` is not. So
# this reads the structure that it hands to C extensions.
_structure = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_CAPSULE_NAME = b"Pillow Imaging"
_word_at = ctypes.c_size_t.from_address
_bytes_at: Any = (ctypes.c_char * sys.maxsize).from_address
_block_bytes = Image.core.get_block_size  # type: ignore[attr-defined]  # larger images may be in pieces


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
    paste(pixels, image := blank(like, pixels.shape))
    return image


def blank(like: Image.Image, shape: tuple[int, ...]) -> Image.Image:
    """A new image of `like`'s mode, palette and info."""
    image = Image.new(mode := like.mode, (shape[1], shape[0]), None)
    if mode in ("P", "PA") and like.palette is not None:
        mode = like.im.getpalettemode()
        image.putpalette(like.im.getpalette(mode, mode), mode)
    image.info = like.info.copy()
    return image


def paste(pixels: Array, image: Image.Image) -> None:
    mapped = _mapped(np.ascontiguousarray(pixels, _DTYPES.get(image.mode, "u1")))
    image.im.paste(mapped.im, (0, 0, *image.size))


def pixels_of(image: Image.Image, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A loaded image's memory, or else a copy of it."""
    pixels = borrow(image, shape, dtype) if shape[0] and shape[1] else np.empty(shape, dtype)
    if pixels is None:
        pixels = np.empty(shape, dtype)
        _mapped(pixels).im.paste(image.im, (0, 0, *image.size))
    return pixels


def borrow(image: Image.Image, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array | None:
    """A loaded image's memory, if its rows lie end to end."""
    core = image.im
    if not _ROWS_AT or core.size != (shape[1], shape[0]):
        return None
    rows, height = _word_at(_structure(core.ptr, _CAPSULE_NAME) + _ROWS_AT).value, shape[0]
    first = _word_at(rows).value
    memory = _bytes_at(first)
    memory.owner = core
    pixels: Array = np.ndarray(shape, dtype, memory)
    row_bytes = pixels.nbytes // height
    if _word_at(rows + 8 * (height - 1)).value != first + (height - 1) * row_bytes:
        return None
    if (
        pixels.nbytes > _block_bytes()
        and (np.diff(np.ndarray(height, np.int64, _bytes_at(rows))) != row_bytes).any()
    ):
        return None
    return pixels


def _mapped(pixels: Array) -> Image.Image:
    """An image over a contiguous array's memory. Pillow pastes between any modes of one pixel size."""
    height, width = pixels.shape[:2]
    mode = _MAPPED_MODES[pixels.nbytes // (height * width)]
    return Image.frombuffer(mode, (width, height), pixels, "raw", mode, 0, 1)


def _find_rows() -> int:
    """Where the structure has its list of rows; 0 if it is not as in Pillow 11 to 13."""
    pixels = np.zeros((5, 7), np.uint8)
    core = _mapped(pixels).im
    if ctypes.sizeof(ctypes.c_void_p) != 8 or _CAPSULE_NAME.decode() not in repr(getattr(core, "ptr", "")):
        return 0
    start = ctypes.string_at(_structure(core.ptr, _CAPSULE_NAME), 96)
    at = start.find(struct.pack("3i", 1, 7, 5), 0, 32) + 12  # past the bands, the width and the height
    at += -at % 8
    palette, of_bytes, of_words, rows, _, _, *sizes = struct.unpack_from("6Q2i", start, at)
    as_known = rows and (palette, of_bytes, of_words, sizes) == (0, rows, 0, [1, 7])
    return at + 24 if as_known and _word_at(rows).value == pixels.ctypes.data else 0


_ROWS_AT = _find_rows()
