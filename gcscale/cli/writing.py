"""Fitting a picture to an output format without losing anything unannounced, and encoding it."""

import io
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from gcscale.cli.arrays import Tensor
from gcscale.cli.formats import AVIF, GIF, JPEG, NPY, PBM, PNG, TIFF, WEBP, Format
from gcscale.cli.messages import Refusal
from gcscale.cli.metadata import Metadata
from gcscale.cli.reading import Picture

QUALITY = 95
# The modes that can stand in for each, best first.
_STAND_INS = {"1": ("L", "RGB"), "L": ("RGB",), "LA": ("RGBA",), "P": ("RGB",), "CMYK": ("RGB",)}
_DEEP = {"I;16": "16-bit grey", "I": "32-bit integer data", "F": "floating-point data"}


class Encoder:
    """Decides, before any resizing, how `picture` will be stored, and refuses if it cannot be."""

    def __init__(self, picture: Picture, format: Format, *, indexed: bool, strip: bool, quality: int | None):
        """`indexed`: palette and 1-bit pixels are resampled as they are, not as colours."""
        self.format, self.notes = format, list[str]()
        self.source = picture.image if indexed else expanded(picture.image)
        self._mode = self._stored_mode(picture.image)
        self._metadata = Metadata() if strip else picture.metadata
        self._quality = quality or QUALITY
        self._lossless = quality is None and not picture.lossy
        self._compressed = picture.compressed
        self._transform = self._colour_transform(picture.metadata.profile)
        if self._metadata.profile and not format.metadata:
            raise Refusal(
                f"{format.name} cannot hold its colour profile; write PNG, JPEG or TIFF, or pass --strip"
            )
        if self._metadata.unkept:
            raise Refusal(f"its {self._metadata.unkept} cannot be kept; pass --strip to go without it")
        if format is NPY and self._mode == "P":
            self.notes.append("the array holds palette indices, not colours")

    def write(self, image: Image.Image, file: BinaryIO) -> None:
        """Encode the resized `source`."""
        image.info = dict(self.source.info)
        if self._transform is not None:
            image = self._converted(image)
        elif image.mode != self._mode:
            image = (expanded(image) if image.mode == "P" else image).convert(
                self._mode, dither=Image.Dither.NONE
            )
        if self.format is NPY:
            array = np.asarray(image)
            np.save(file, array.view(np.uint8) != 0 if image.mode == "1" else array)  # Pillow's True is 255
            return
        if self.format is GIF and image.mode == "RGBA":
            image = _with_gif_key(image)
        image.save(
            file, self.format.plugin, **self._codec_options(), **self._metadata.save_options(self.format)
        )

    def _stored_mode(self, original: Image.Image) -> str:
        format, mode = self.format, self.source.mode
        if original.mode == "1" and format is PBM:
            return "1"
        if self.source.has_transparency_data:
            levels = _alpha_levels(original)
            if format is GIF and not levels <= {0, 255}:
                raise Refusal("GIF cannot hold partial transparency (alpha); write PNG, WebP or TIFF")
            single_key = isinstance(self.source.info.get("transparency"), int)
            if mode == "P" and not (format in (PNG, NPY) or (format is GIF and single_key)):
                mode = "RGBA"
            if "RGBA" not in format.modes:
                if levels != {255}:
                    raise Refusal(
                        f"{format.name} cannot hold its transparency (alpha); write PNG, WebP or TIFF"
                    )
                mode = mode.removesuffix("A")
        for candidate in (mode, *_STAND_INS.get(mode, ())):
            if candidate in format.modes:
                return candidate
        kept_by = "TIFF or .npy" if mode in ("I", "F") else "PNG, TIFF or .npy"
        what = _DEEP.get(mode, "grey levels" if mode == "L" else "colour")
        raise Refusal(f"{format.name} cannot hold {what}; write {kept_by}")

    def _colour_transform(self, profile: bytes | None) -> Any:
        """A grey or CMYK profile does not describe RGB pixels, so those go through it to sRGB."""
        space = self.source.mode.removesuffix("A")
        if space not in ("1", "L", "CMYK") or not self._mode.startswith("RGB"):
            return None
        if profile is None or profile[16:20] == b"RGB ":
            if space == "CMYK":
                self.notes.append(f"{self.format.name} cannot hold CMYK: converted to RGB")
            return None
        from PIL import ImageCms

        name, srgb = (
            "CMYK" if space == "CMYK" else "grey",
            ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")),
        )
        try:
            transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, space.replace("1", "L"), "RGB")  # type: ignore[arg-type,unused-ignore]
        except ImageCms.PyCMSError as error:
            raise Refusal(
                f"{self.format.name} cannot hold {name}, and its colour profile is unusable ({error}); "
                "write TIFF or JPEG"
            ) from error
        self.notes.append(f"{self.format.name} cannot hold {name}: converted through its profile to sRGB")
        tagged = self._metadata.profile and self.format.metadata
        self._metadata = replace(self._metadata, profile=srgb.tobytes() if tagged else None, png_colour={})
        return transform

    def _converted(self, image: Image.Image) -> Image.Image:
        colour: Image.Image = self._transform.apply(image.convert(self._transform.input_mode))
        colour.info = {}
        if self._mode == "RGBA":
            colour.putalpha(image.getchannel("A"))
        return colour

    def _codec_options(self) -> dict[str, Any]:
        if self.format is JPEG:
            return {"quality": self._quality, "subsampling": "4:4:4" if self._quality >= 90 else "4:2:0"}
        if self.format is WEBP:
            return {"lossless": True, "exact": True} if self._lossless else {"quality": self._quality}
        if self.format is AVIF:
            return {"quality": self._quality, "subsampling": "4:4:4"}
        if self.format is GIF:
            return {"optimize": False}  # it would renumber a label map's palette
        # Pillow compresses through libtiff, which cannot write nested EXIF.
        if self.format is TIFF and self._compressed and not self._metadata.nested_exif:
            return {"compression": "tiff_adobe_deflate"}
        return {}


def expanded(image: Image.Image) -> Image.Image:
    """Palette and 1-bit pixels as values that can be averaged."""
    if image.mode == "P":
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    return image.convert("L") if image.mode == "1" else image


def as_picture(tensor: Tensor) -> Picture:
    """An array that holds one picture, for writing to a picture format."""
    array = tensor.array
    if "N" in tensor.layout:
        if len(array) != 1:
            raise Refusal(f"a batch of {len(array)} images does not fit in one picture; write .npy")
        array = array[0]
    if tensor.layout.endswith("CHW"):
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    name, channels = array.dtype.name, 1 if array.ndim == 2 else array.shape[-1]
    stored = {"float16": "float32", "int8": "int32", "int16": "int32"}.get(name, name)
    grey = channels == 1 and stored in ("bool", "uint16", "int32", "float32")
    if not (grey or (stored == "uint8" and 1 <= channels <= 4)):
        raise Refusal(f"no picture format here holds {channels}-channel {name}; write .npy")
    return Picture(Image.fromarray(np.ascontiguousarray(array, stored)))


def _alpha_levels(image: Image.Image) -> set[int]:
    return {level for level, count in enumerate(expanded(image).getchannel("A").histogram()) if count}


def _with_gif_key(image: Image.Image) -> Image.Image:
    """255 colours and a transparent index, for pixels that are less than half covered."""
    indexed = image.convert("RGB").quantize(255)
    indexed.putpalette(bytes(indexed.getpalette() or ())[: 255 * 3].ljust(256 * 3, b"\0"))
    indexed.paste(255, mask=image.getchannel("A").point([255] * 128 + [0] * 128))
    indexed.info["transparency"] = 255
    return indexed
