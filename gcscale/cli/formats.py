"""The file formats, and what each can hold."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Format:
    name: str
    plugin: str  # Pillow's name for it
    suffixes: tuple[str, ...]
    modes: tuple[str, ...]  # the Pillow modes that it stores
    metadata: bool = False  # it holds a colour profile and EXIF
    max_side: int = 2**31 - 1


_PLAIN = ("L", "LA", "RGB", "RGBA")
PNG = Format("PNG", "PNG", ("png", "apng"), (*_PLAIN, "1", "P", "I;16"), True)
JPEG = Format("JPEG", "JPEG", ("jpg", "jpeg", "jpe", "jfif", "mpo"), ("L", "RGB", "CMYK"), True, 65500)
TIFF = Format("TIFF", "TIFF", ("tif", "tiff"), (*_PLAIN, "1", "P", "CMYK", "I;16", "I", "F"), True)
WEBP = Format("WebP", "WEBP", ("webp",), ("RGB", "RGBA"), True, 16383)
AVIF = Format("AVIF", "AVIF", ("avif",), ("RGB", "RGBA"), True, 16384)
GIF = Format("GIF", "GIF", ("gif",), ("L", "P", "RGB", "RGBA"), max_side=65535)
PBM = Format("PBM", "PPM", ("pbm",), ("1",))
NPY = Format("NumPy", "", ("npy",), (*_PLAIN, "1", "P", "CMYK", "I;16", "I", "F"))

FORMATS = (
    *(PNG, JPEG, TIFF, WEBP, AVIF, GIF),
    Format("BMP", "BMP", ("bmp",), ("1", "L", "P", "RGB")),
    Format("TGA", "TGA", ("tga",), (*_PLAIN, "P"), max_side=65535),
    Format("JPEG 2000", "JPEG2000", ("jp2",), (*_PLAIN, "I;16")),
    Format("PNM", "PPM", ("pnm",), ("1", "L", "RGB", "I;16")),
    Format("PPM", "PPM", ("ppm",), ("RGB",)),
    Format("PGM", "PPM", ("pgm",), ("L", "I;16")),
    Format("PFM", "PPM", ("pfm",), ("F",)),
    *(PBM, NPY),
)
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}

# Pictures that we cannot read. In a folder they count as failures, not as stray files. Camera raw
# files are TIFFs whose first image is a thumbnail, which Pillow would hand over as the picture.
RAW_SUFFIXES = frozenset(["arw", "cr2", "cr3", "dng", "nef", "nrw", "orf", "pef", "raf", "rw2", "srw"])
FOREIGN_SUFFIXES = RAW_SUFFIXES | {"dcm", "exr", "hdr", "heic", "heif", "jxl", "psd"}


def suffix_of(path: Path) -> str:
    return path.suffix[1:].lower()


def format_of(path: Path) -> Format | None:
    return BY_SUFFIX.get(suffix_of(path))
