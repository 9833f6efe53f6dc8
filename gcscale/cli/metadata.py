"""What a file says about its pixels, carried from the input to the output."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from PIL import ExifTags, Image, PngImagePlugin

from gcscale.cli.formats import PNG, TIFF, Format

Tag, Ifd = ExifTags.Base, ExifTags.IFD
# A TIFF's first directory also describes its storage, which must not follow the pixels elsewhere.
_DESCRIPTIVE = (
    *(Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.Artist, Tag.Copyright),
    *(Tag.HostComputer, Tag.DocumentName, Tag.Rating, Tag.RatingPercent),
    *(Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject),
)
# Maker notes hold absolute offsets, which moving them breaks.
_STALE = (Tag.ExifImageWidth, Tag.ExifImageHeight, Tag.MakerNote, Ifd.Interop)
# XMP that lists the gain map or video after a phone's JPEG would point at nothing.
_APPENDED = (b"ns.google.com/photos/1.0/container", b"MicroVideoOffset")
# How a header shows a colour profile in the formats where Pillow reads none.
_UNREAD_PROFILES = {
    "BMP": rb".{14}\x7c.{55}DEBM",
    "GIF": rb".*ICCRGBG1012",
    "JPEG2000": rb".{,1024}colr[\x02\x03]",
}
_GEO_KEYS = 34735
_PNG_COLOUR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")


@dataclass
class Metadata:
    profile: bytes | None = None
    exif: dict[int, Any] = field(default_factory=dict)
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    png_text: dict[str, str] = field(default_factory=dict)
    unkept: str | None = None  # something that matters and that we cannot carry over

    @property
    def nested_exif(self) -> bool:
        return Ifd.Exif in self.exif or Ifd.GPSInfo in self.exif

    def save_options(self, format: Format) -> dict[str, Any]:
        """Keywords for `Image.save`."""
        options: dict[str, Any] = {"dpi": self.dpi} if self.dpi else {}
        if not format.metadata:
            return options
        exif = Image.Exif()
        exif.update(self.exif)
        if format is TIFF and self.xmp:
            exif[Tag.XMLPacket] = self.xmp
        options |= {"icc_profile": self.profile, "exif": exif.tobytes() if exif else None, "xmp": self.xmp}
        if format is PNG:
            options["pnginfo"] = chunks = PngImagePlugin.PngInfo()
            for name, data in self.png_colour.items():
                chunks.add(name, data)
            for key, text in self.png_text.items():
                chunks.add_text(key, text)
            if self.xmp:
                chunks.add_itxt("XML:com.adobe.xmp", self.xmp)
        return {name: value for name, value in options.items() if value}


def read_orientation(image: Image.Image) -> Any:
    """Parse a loaded image's EXIF. As in any viewer, damaged EXIF does not spoil the pixels."""
    with suppress(SyntaxError, ValueError, struct.error):
        image.getexif()
    # In turning the image, Pillow would encode these again, and fail on any tag of an unexpected type.
    for key in ("exif", "Raw profile type exif"):
        image.info.pop(key, None)
    return image.getexif().get(Tag.Orientation)


def read_metadata(image: Image.Image, file: BinaryIO, header: bytes) -> Metadata:
    """The metadata of an image that has been turned upright."""
    exif = image.getexif()
    tags = {int(tag): exif[tag] for tag in _DESCRIPTIVE if tag in exif and _is_sound(tag, exif[tag])}
    for ifd in (Ifd.Exif, Ifd.GPSInfo):
        entries = exif.get_ifd(ifd).items()
        if nested := {
            tag: value for tag, value in entries if tag not in _STALE and _is_sound(ifd, {tag: value})
        }:
            tags[ifd] = nested
    xmp, dpi = image.info.get("xmp"), image.info.get("dpi")
    metadata = Metadata(
        image.info.get("icc_profile") or None,
        tags,
        xmp if isinstance(xmp, bytes) and not any(mark in xmp for mark in _APPENDED) else None,
        # Pillow reports 1 dpi for a TIFF that states none.
        (float(dpi[0]), float(dpi[1])) if dpi and all(1 < value < 65536 for value in dpi) else None,
        unkept=_unkept(image, header),
    )
    if isinstance(image, PngImagePlugin.PngImageFile):
        metadata.png_colour = dict(_png_colour_chunks(file))
        embedded = ("XML:com.adobe.xmp", "Raw profile type", "exif")
        metadata.png_text = {key: text for key, text in image.text.items() if not key.startswith(embedded)}
    return metadata


def _unkept(image: Image.Image, header: bytes) -> str | None:
    if _GEO_KEYS in image.getexif():
        return "GeoTIFF georeferencing"
    mark = _UNREAD_PROFILES.get(image.format or "")
    return "colour profile" if mark and re.match(mark, header, re.DOTALL) else None


def _is_sound(tag: int, value: Any) -> bool:
    """Cameras and editors store some tags with the wrong type, and those cannot be written back."""
    exif = Image.Exif()
    exif[tag] = value
    try:
        exif.tobytes()
    except Exception:  # from TypeError to struct.error
        return False
    return True


def _png_colour_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """PNG's other ways to name a colour space, which Pillow reads in part and does not write back."""
    file.seek(8)
    while True:
        length, name = struct.unpack(">I4s", file.read(8))
        if name == b"IDAT":
            return
        end = file.tell() + length + 4
        if name in _PNG_COLOUR_CHUNKS:
            yield name, file.read(length)
        file.seek(end)
