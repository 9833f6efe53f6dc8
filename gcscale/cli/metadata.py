"""What a file says about its pixels, and which of that is still true, and not private, after a resize."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.dom import expatbuilder

from PIL import ExifTags, Image

Tag, Ifd = ExifTags.Base, ExifTags.IFD
NO_UNIT, INCH, CENTIMETRE = 1, 2, 3  # of a density, as TIFF numbers them
# A TIFF's first directory also describes its storage, which must not follow the pixels elsewhere.
_COPIED = "ImageDescription|Make|Model|Software|DateTime|Artist|Copyright|Host|DocumentName|Rating|XP[A-Z]"
# These two go by a property's name, in EXIF, XMP and PNG text alike. The first matches what counts the old
# pixels, or points at parts that are not copied: gain maps, depth maps, videos and thumbnails.
_STALE = (
    r"Width|Height|ImageLength|Dimension|Resolution|Orientation|Subject(Area|Location)|Region|Crop|BitsPer"
    r"|ICCProfile|ColorMode|Interoperability|[Tt]humb|Gain[Mm]ap|MotionPhoto|MicroVideo|Ancestors"
    r"|\b(hdrgm|apdi|depthData|Container|Item|Device|G[A-Z][a-z]+|xmpNote)(:|$)|^Raw profile|^XML:"
)
_PRIVATE = r"GPS|Gps|Latitude|Longt?itude|Altitude|[lL]ocation|Serial|OwnerName|drone|\b(City|State|Country)"
_PRIVATE_IPTC = (26, 27, 90, 92, 95, 100, 101)  # the datasets that name the place
_IPTC_AS_EXIF = {116: Tag.Copyright, 120: Tag.ImageDescription, 80: Tag.Artist}
# Descriptions in which a program records the picture's shape or scale: OME-XML, JSON, ImageJ and the like.
_MACHINE_WRITTEN = re.compile(r'\s*(<\?xml|<\w+[ >]|\{"shape|ImageJ=|SCIFIO=|Aperio|shape=|state\.)')


@dataclass
class Metadata:
    orientation: int = 1
    lossy: bool = False  # the file had already been through a lossy codec
    compressed: bool = True
    bits: int = 16  # how many the file gave each sample
    profile: bytes | None = None
    png_colour: dict[bytes, bytes] = field(default_factory=dict)  # the other ways to name a colour space
    density: tuple[float, float, int] | None = None  # pixels a unit, across and down the upright picture
    nodata: str | None = None  # the value that marks a hole
    imagej: str = ""  # the lines of ImageJ's description that name the units
    geotiff: dict[int, Any] = field(default_factory=dict)  # the tags that place it on a map
    exif: dict[int, Any] = field(default_factory=dict)
    maker_note_at: int = 0
    xmp: bytes = b""
    iptc: bytes = b""
    text: dict[str, str] = field(default_factory=dict)  # a PNG's, or another format's comment
    lost: list[str] = field(default_factory=list)  # what the output cannot be given, in the user's words

    @staticmethod
    def of(info: Mapping[Any, Any], read_exif: Callable[[], Image.Exif]) -> "Metadata":
        """From Pillow's `image.info` and EXIF. As in any viewer, damaged EXIF does not spoil the pixels."""
        found = Metadata(profile=info.get("icc_profile"), iptc=info.get("photoshop", {}).get(0x404, b""))
        found.xmp, density = info.get("xmp") or b"", None
        with suppress(Exception):  # Pillow raises anything from TypeError to struct.error
            turn = (exif := read_exif()).get(Tag.Orientation, 1)
            found.orientation = int(turn) if turn in range(1, 9) else 1
            found.exif = {tag: exif[tag] for tag in exif if re.match(_COPIED, ExifTags.TAGS.get(tag, ""))}
            found.exif |= {ifd: exif.get_ifd(ifd) for ifd in (Ifd.Exif, Ifd.GPSInfo)}
            unit = int(exif.get(Tag.ResolutionUnit, INCH))
            density = float(exif[Tag.XResolution]), float(exif[Tag.YResolution]), unit
            note = found.exif[Ifd.Exif][Tag.MakerNote]
            found.maker_note_at = info["exif"].removeprefix(b"Exif\0\0").index(note)
        aspect = info.get("aspect") or (info.get("jfif_unit") == 0 and info["jfif_density"])
        if aspect and aspect[0] != aspect[1]:
            density = (aspect[0], aspect[1], NO_UNIT)
        elif "dpi" in info and (info.get("jfif_unit") or not density):
            density = (info["dpi"][0], info["dpi"][1], INCH)
        if density and min(density[:2]) > 0:
            found.density = (density[1], density[0], density[2]) if found.orientation > 4 else density
        return found

    def rescale(self, across: float, down: float) -> None:
        """A new pixel spans so many old ones. Programs write 1, 72 or 96 for want of a density."""
        x, y, unit = self.density or (1, 1, NO_UNIT)
        if x != y or self.imagej or unit == CENTIMETRE or round(x, 1) not in (1, 72, 96):
            self.density = (x / across, y / down, unit)

    def clean(self, keep_location: bool, only_copy: bool, strip: bool) -> None:
        """Drop what is no longer true and what is private; with `strip`, all but what sets the look."""
        if strip:
            x, y, _ = self.density or (1, 1, NO_UNIT)
            self.density = (x, y, NO_UNIT) if abs(x / y - 1) > 0.05 else None
            self.imagej, self.exif, self.xmp, self.iptc, self.text = "", {}, b"", b"", {}
            self.geotiff, self.lost = {}, []
        patterns = [_STALE]
        if not only_copy:
            patterns += ["MakerNote"] if keep_location else ["MakerNote", _PRIVATE]
        unwanted = re.compile("|".join(patterns))
        self._clean_iptc(keep_location)
        self.text = {key: text for key, text in self.text.items() if not unwanted.search(key)}
        self.exif, self.xmp = _cleaned_exif(self.exif, unwanted), _cleaned_xmp(self.xmp, unwanted)

    def _clean_iptc(self, keep_location: bool) -> None:
        rest, self.iptc = self.iptc[self.iptc.find(0x1C) :], b""
        while len(rest) >= 5 and rest[0] == 0x1C:  # a marker, record and dataset numbers, a length, a value
            end, dataset = 5 + int.from_bytes(rest[3:5]), rest[2] if rest[1] == 2 else 0
            if dataset in _IPTC_AS_EXIF:  # for the formats that hold no IPTC
                self.exif.setdefault(_IPTC_AS_EXIF[dataset], rest[5:end].decode("latin-1"))
            if keep_location or dataset not in _PRIVATE_IPTC:
                self.iptc += rest[:end]
            rest = rest[end:]


def exif_bytes(tags: Mapping[int, Any], maker_note_at: int = 0) -> bytes:
    """Padded to put the maker note back where it was, since it holds offsets from the start of the EXIF."""
    exif, note = Image.Exif(), tags.get(Ifd.Exif, {}).get(Tag.MakerNote)
    exif.endian = "<"
    exif.update(tags)
    gap = max(0, maker_note_at - exif.tobytes()[6:].find(note)) if isinstance(note, bytes) else 0
    header = b"Exif\0\0II*\0" + (8 + gap).to_bytes(4, "little")
    return header + bytes(gap) + exif.tobytes(8 + gap)[len(header) :] if tags else b""


def _cleaned_exif(tags: dict[int, Any], unwanted: re.Pattern[str], ifd: int = 0) -> dict[int, Any]:
    kept, names = {}, ExifTags.GPSTAGS if ifd == Ifd.GPSInfo else ExifTags.TAGS
    for tag, value in tags.items():
        value = _cleaned_exif(value, unwanted, tag) if isinstance(value, dict) else value
        if value == {} or unwanted.search(names.get(tag, "")) or _MACHINE_WRITTEN.match(str(value)):
            continue
        with suppress(Exception):  # cameras store some tags with the wrong type, which cannot be written back
            if isinstance(value, str) and not value.isascii():
                value = value.encode("latin-1")  # the file's own bytes; Pillow would write question marks
            exif_bytes({ifd: {tag: value}} if ifd else {tag: value})
            kept[tag] = value
    return kept


def _cleaned_xmp(xmp: bytes, unwanted: re.Pattern[str]) -> bytes:
    with suppress(Exception):  # what cannot be parsed cannot be vouched for
        root: Any = expatbuilder.parseString(xmp.strip(b"\0 \r\n"), namespaces=False).documentElement
        for element in (root, *root.getElementsByTagName("*")):
            for name in list(filter(unwanted.search, element.attributes.keys())):
                element.removeAttribute(name)
            if unwanted.search(element.tagName):
                element.parentNode.removeChild(element)
        return str(root.toxml()).encode()
    return b""
