"""Reading a file into an upright picture, and refusing what Pillow would lose.

Everyday files need no NumPy, so they can be decoded while it loads.
"""

import io
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from gcscale.cli.cut_files import check_whole
from gcscale.cli.formats import FOREIGN_SUFFIXES, FORMATS, NPY, Format, suffix_of
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.metadata import Metadata, read_metadata, read_orientation

Tag = ExifTags.Base
_MP_ENTRIES = 0xB002
_HEADER_BYTES = 1 << 16
# Pillow tries these in order. It has some at hand, and loads all its plugins on reaching any other.
# TGA has no signature, so it goes last.
_RANKS = {"PNG": -1, "JPEG": -1, "GIF": -1, "BMP": -1, "PPM": -1, "TGA": 1}
_PLUGINS = sorted(dict.fromkeys(f.plugin for f in FORMATS if f.plugin), key=lambda name: _RANKS.get(name, 0))


@dataclass
class Picture:
    """Upright pixels in a mode of `formats`. Only a palette keeps transparency in `image.info`."""

    image: Image.Image
    metadata: Metadata = field(default_factory=Metadata)
    lossy: bool = False  # the file had already been through a lossy codec
    compressed: bool = True
    oriented: bool = False  # the file asks for its pixels to be turned
    format: Format = NPY  # of the file


@contextmanager
def pixel_limit(max_pixels: int) -> Iterator[None]:
    """Move Pillow's own guard, which acts while a header is read, to our limit."""
    previous, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, max_pixels
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous


class PictureFile:
    """An open picture whose header has passed the checks. `load` decodes it."""

    def __init__(self, file: BinaryIO, max_pixels: int) -> None:
        self._file = file
        with _decoding(max_pixels):
            self._header = file.read(_HEADER_BYTES)
            try:
                self._image: Any = Image.open(file, formats=_PLUGINS)
            except UnidentifiedImageError:
                raise _unreadable(file) from None
            if self.pixels > max_pixels:
                raise Image.DecompressionBombError
            self._check_single()
            self._bits = self._sample_bits()
        if self._bits > 8 and not self._image.mode.startswith(("I", "F")):
            kind = "grey" if self._image.mode == "L" else "colour or alpha"
            raise Refusal(
                f"{self._bits}-bit {kind} would be cut to 8 bits; "
                "save it as a .npy array, which keeps every bit, or convert it to 8 bits first"
            )
        self._max_pixels = max_pixels

    @property
    def size(self) -> tuple[int, int]:
        """Height and width as stored, perhaps on its side."""
        return self._image.height, self._image.width

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def format(self) -> Format:
        return next(
            format for format in FORMATS if format.plugin == self._image.format.replace("MPO", "JPEG")
        )

    def load(self, *, upright: bool = True) -> Picture:
        image = self._image
        with _decoding(self._max_pixels):
            if image.format == "TIFF":
                image.tile = list(map(_in_native_order, image.tile))
            start = self._file.tell() if image.format == "JPEG" else 0
            self._file.seek(0)
            data = self._file.read() if image.format != "TIFF" else b""
            if image.format == "JPEG":  # one that lacks only its end marker is whole
                image.fp = io.BytesIO(data + b"\xff\xd9")
            image.load()
            check_whole(image, data, start)
            oriented = read_orientation(image) in range(2, 9)
            if upright:
                ImageOps.exif_transpose(image, in_place=True)
            metadata = read_metadata(image, self._file, self._header)
            lossy = image.format in ("JPEG", "MPO", "AVIF") or (image.format == "WEBP" and self._lossy_webp())
        compressed = image.info.get("compression") != "raw"
        plain = self._in_plain_mode(self._tiff_values() if image.format == "TIFF" else image)
        plain.info = {"transparency": image.info["transparency"]} if _keyed(plain) else {}
        return Picture(plain, metadata, lossy, compressed, oriented, self.format)

    def _check_single(self) -> None:
        image = self._image
        if not getattr(image, "is_animated", False):
            return
        if image.format == "MPO":
            # Phones append previews, depth and gain maps to an ordinary photo.
            kinds = [entry["Attribute"]["MPType"] for entry in image.mpinfo[_MP_ENTRIES]]
            if any(kind.startswith("Multi-Frame") for kind in kinds):
                raise Refusal(
                    f"a stereo or multi-view JPEG would lose all but one of its {len(kinds)} frames"
                )
        elif image.format == "TIFF":
            for page in range(1, image.n_frames):
                image.seek(page)
                if not image.tag_v2.get(Tag.NewSubfileType, 0) & 1:  # not a reduced copy of the first
                    raise Refusal(
                        f"a multi-page TIFF would lose all but one of its {image.n_frames} pages (frames); "
                        "split it, or save the stack as a .npy array"
                    )
            self._image = Image.open(self._file, formats=["TIFF"])  # seeking leaves other pages' info behind
        else:
            raise Refusal("an animation would lose all but its first frame; split it into frames first")

    def _sample_bits(self) -> int:
        """The depth in the file, which Pillow does not tell."""
        image, header = self._image, self._header
        match image.format:
            case "PNG":
                return header[24]
            case "TIFF":
                return int(max(image.tag_v2.get(Tag.BitsPerSample, (1,))))
            case "PPM" if image.mode == "RGB" and image.tile[0].codec_name != "raw":
                return int(image.tile[0].args[-1]).bit_length()
            case "AVIF" if (start := header.find(b"av1C")) >= 0:
                return {0x40: 10, 0x60: 12}.get(header[start + 6] & 0x60, 8)
            case "JPEG2000" if (start := header.find(b"\xff\x4f\xff\x51")) >= 0:
                return (header[start + 42] & 0x7F) + 1
        return 8

    def _lossy_webp(self) -> bool:
        self._file.seek(12)
        while True:
            name, length = struct.unpack("<4sI", self._file.read(8))
            if name in (b"VP8 ", b"VP8L", b"ANMF"):
                return bool(name == b"VP8 ")
            self._file.seek(length + length % 2, 1)

    def _tiff_values(self) -> Image.Image:
        """Pillow hands over some sample formats as raw bits."""
        import numpy as np

        image: Image.Image = self._image
        tags = self._image.tag_v2
        if (channels := tags.get(Tag.SamplesPerPixel, 1)) > len(image.getbands()):
            raise Refusal(
                f"only {len(image.getbands())} of its {channels} channels can be read; save it as .npy"
            )
        signed = tags.get(Tag.SampleFormat, (1,))[0] == 2
        if image.mode == "L" and signed:
            return Image.fromarray(np.asarray(image).view(np.int8).astype(np.int32))
        if image.mode == "I" and not signed and np.asarray(image).min() < 0:
            raise Refusal("unsigned 32-bit values above 2**31 - 1 cannot be kept; save it as a float64 .npy")
        if image.mode.startswith("I;16") and tags.get(Tag.PhotometricInterpretation) == 0:  # white is zero
            return Image.fromarray(~np.asarray(image))
        return image

    def _in_plain_mode(self, image: Image.Image) -> Image.Image:
        key = image.info.get("transparency")
        if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PPM", "PNG")):
            import numpy as np

            values = np.asarray(image).astype("<u2", copy=False)
            if key is not None and (values == key).any():
                raise Refusal(
                    "16-bit grey with a transparent value needs 16-bit alpha; save it as a .npy array"
                )
            return Image.fromarray(values)
        if key is not None and image.mode in ("1", "L"):
            if image.format == "PNG" and self._bits in (2, 4):  # Pillow widens the pixels but not the key
                image.info["transparency"] = key * 255 // (2**self._bits - 1)
            return image.convert("LA")
        if (key is not None and image.mode == "RGB") or image.mode == "PA":
            return image.convert("RGBA")
        if image.mode in ("YCbCr", "RGBX", "La"):
            return image.convert("LA" if image.mode == "La" else "RGB")
        if image.mode == "LAB":
            raise Refusal("Lab colour is not supported; convert it to RGB first")
        return image


@contextmanager
def open_picture(path: Path, max_pixels: int) -> Iterator[PictureFile]:
    check_file(path)
    if suffix_of(path) in FOREIGN_SUFFIXES:
        raise Refusal(f"{path.suffix} files are not supported; export it as PNG, TIFF or JPEG first")
    with path.open("rb") as file:
        yield PictureFile(file, max_pixels)


def _in_native_order(tile: Any) -> Any:
    """libtiff swaps big-endian samples as it decompresses them, and Pillow would swap these back."""
    native = {"I;16BS": "I;16NS", "I;32BS": "I;32NS", "F;32BF": "F;32NF"}
    if tile.codec_name != "libtiff" or tile.args[0] not in native:
        return tile
    return tile._replace(args=(native[tile.args[0]], *tile.args[1:]))


def _unreadable(file: BinaryIO) -> Refusal:
    """Pillow does not say why it passes over a sound TIFF."""
    from PIL import TiffImagePlugin

    file.seek(0)
    with suppress(Exception):  # whatever goes wrong, the general message is true
        tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
        file.seek(tags.next)
        tags.load(file)
        channels, bits = tags.get(Tag.SamplesPerPixel, 1), max(tags[Tag.BitsPerSample])
        return Refusal(
            f"this TIFF, with {channels} channels of {bits} bits, is of a kind that cannot be read, "
            "or damaged; save it as a .npy array"
        )
    return Refusal("not a picture in a format that gcscale reads, or damaged")


def _keyed(image: Image.Image) -> bool:
    return image.mode == "P" and "transparency" in image.info


def check_file(path: Path) -> None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Refusal("not a regular file")
    if status.st_size == 0:
        raise Refusal("the file is empty")


@contextmanager
def _decoding(max_pixels: int) -> Iterator[None]:
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Refusal(f"more than {max_pixels:,} pixels; raise --max-pixels if you trust the file") from None
    except Exception as error:  # Pillow's decoders raise anything from SyntaxError to struct.error
        raise Refusal(f"damaged or unreadable: {describe(error)}") from error
