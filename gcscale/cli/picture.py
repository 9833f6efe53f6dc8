"""A decoded picture, and what a reader is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from gcscale.cli.messages import Refusal
from gcscale.cli.metadata import Metadata
from gcscale.core.kernel_info import Box
from gcscale.core.types import Array, Size

DATA, PREMULTIPLIED, ALPHA = range(3)  # what a channel beyond the colours holds, as TIFF numbers it


@dataclass
class Picture:
    pixels: Array  # (rows, columns, channels)
    metadata: Metadata
    space: str  # "L" (grey), "RGB", "CMYK", "P" (palette indices) or "1" (black and white, as 0 and 255)
    extras: tuple[int, ...] = ()  # the channels after the colours
    palette: Array = field(default_factory=lambda: np.empty((0, 4), np.uint8))  # RGBA rows
    shrink: int = 1  # by which a JPEG was shrunk as it was decoded
    box: Box = (0, 0, 0, 0)  # what that leaves filled: the pixels along two edges may be only partly
    notes: list[str] = field(default_factory=list)  # for the user: what could not be kept as it was

    @staticmethod
    def of_array(pixels: Array, metadata: Metadata) -> "Picture":
        """The last of two or four channels is alpha."""
        pixels, bilevel = np.atleast_3d(pixels), pixels.dtype == bool
        space = "RGB" if pixels.shape[2] in (3, 4) else "1" if bilevel and pixels.shape[2] == 1 else "L"
        extras = (ALPHA,) if pixels.shape[2] in (2, 4) else (DATA,) * (pixels.shape[2] - len(space))
        return Picture(pixels * np.uint8(255) if bilevel else pixels, metadata, space, extras)

    @staticmethod
    def of_image(image: Image.Image, metadata: Metadata) -> "Picture":
        if image.mode in ("P", "CMYK"):
            image.apply_transparency()
            palette = np.array(image.getpalette("RGBA") or (), np.uint8).reshape(-1, 4)
            return Picture(np.atleast_3d(np.asarray(image)), metadata, image.mode, (), palette)
        if image.has_transparency_data and image.mode not in ("LA", "RGBA"):
            image = image.convert("LA" if image.mode in ("1", "L") else "RGBA")
        image = image.convert("RGB") if image.mode in ("YCbCr", "RGBX", "LAB") else image
        return Picture.of_array(np.asarray(image, np.uint16 if image.mode[0] == "I" else None), metadata)

    @property
    def mode(self) -> str:
        return self.space + "".join("A" if extra == ALPHA else "X" for extra in self.extras)

    @property
    def has_alpha(self) -> bool:
        return self.extras[-1:] == (ALPHA,)

    @property
    def transparent(self) -> bool:
        return self.has_alpha and self.pixels[..., -1].min() < self.white

    @property
    def white(self) -> int:
        return white_of(self.pixels)

    def image(self) -> Image.Image:
        """Of an 8-bit picture."""
        if self.space == "1":
            return Image.fromarray(self.pixels[..., 0] > 127)
        image = Image.frombytes(self.mode, self.pixels.shape[1::-1], self.pixels.tobytes())
        if self.space == "P":
            image.putpalette(self.palette[:, :3].tobytes())
            if clear := (alphas := self.palette[:, 3].tobytes()).replace(b"\xff", b""):
                image.info["transparency"] = alphas.index(0) if clear == b"\0" else alphas
        return image

    def expanded(self) -> "Picture":
        """With palette and 1-bit pixels as values that can be averaged."""
        if self.space != "P":
            return replace(self, space=self.space.replace("1", "L"))
        pixels = np.asarray(self.image().convert("RGBA" if (self.palette[:, 3] < 255).any() else "RGB"))
        return replace(Picture.of_array(pixels, self.metadata), notes=self.notes)

    def upright(self) -> "Picture":
        """Turned as its EXIF orientation asks."""
        orientation, pixels = self.metadata.orientation, self.pixels
        left, top, right, bottom = self.box if self.shrink > 1 else (0, 0, pixels.shape[1], len(pixels))
        if orientation > 4:
            pixels, right, bottom = pixels.swapaxes(0, 1), bottom, right
        if orientation in (2, 3, 6, 7):
            pixels, left, right = pixels[:, ::-1], pixels.shape[1] - right, pixels.shape[1]
        if orientation in (3, 4, 7, 8):
            pixels, top, bottom = pixels[::-1], len(pixels) - bottom, len(pixels)
        return replace(self, pixels=pixels, box=(left, top, right, bottom))


@dataclass(frozen=True)
class ReadOptions:
    max_pixels: int
    layout: str | None = None  # of an array
    frame: int | None = None
    to_8_bits: bool = False  # that is where the picture is going
    like_pillow: bool = False  # if so, deep colour is cut as Pillow does in opening it
    shrink: Callable[[Size], int] = lambda size: 1  # by how much an upright picture may be decoded smaller
    reserve: Callable[[Size, int], None] = lambda size, pixel_bytes: None  # waits for the memory
    float16_as: str = "float32"  # for an array: few programs read a float16 picture

    def choose_frame(self, count: int, what: str = "") -> int:
        if self.frame is None and count > 1:
            raise Refusal(f"{what} would be cut to one; pass --frame N, from 0 to {count - 1}, to take one")
        if (self.frame or 0) >= count:
            raise Refusal(f"there is no frame {self.frame or 0}: it holds {count}, numbered from 0")
        return self.frame or 0

    def admit(self, size: Size, pixel_bytes: int) -> None:
        """Called with what a header says, before any decoding."""
        if size[0] * size[1] > self.max_pixels:
            raise Image.DecompressionBombError
        self.reserve(size, pixel_bytes)


def libvips() -> Any:
    import pyvips  # which few files need

    pyvips.cache_set_max(0)
    return pyvips.Image


def white_of(values: Array) -> int:
    return 1 if values.dtype.kind == "f" else int(np.iinfo(values.dtype).max)


def rounded(values: Array, dtype: Any) -> Array:
    if np.dtype(dtype).kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
