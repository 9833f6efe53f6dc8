"""The file formats: how each is recognised, and what it can hold."""

import os
import re
import stat
from dataclasses import dataclass

from gcscale.cli.messages import Refusal


@dataclass(frozen=True)
class Format:
    name: str
    plugin: str  # Pillow's name for it
    suffixes: str
    signature: bytes  # a pattern for its first bytes
    modes: str  # the channels that it stores at 8 bits, by Pillow's names
    deep_modes: str = ""  # and at 16 bits
    metadata: bool = False  # it holds a colour profile, EXIF and XMP
    max_side: int = 2**31 - 1

    def holds(self, mode: str, dtype: str = "uint8") -> bool:
        modes = {"uint8": self.modes, "uint16": self.deep_modes, "float32": "L RGB" if self is PFM else ""}
        return self in (TIFF, NPY) or mode in modes.get(dtype, "").split()


_PLAIN, _RGB = "L LA RGB RGBA", "RGB RGBA"
PNG = Format("PNG", "Png", "png apng", rb"\x89PNG", f"{_PLAIN} 1 P", _PLAIN, True)
JPEG = Format("JPEG", "Jpeg", "jpg jpeg jpe jif jfif pjpeg mpo", rb"\xff\xd8", "L RGB CMYK", "", True, 65500)
TIFF = Format("TIFF", "", "tif tiff btf", rb"(II|MM)([*+]\0|\0[*+])", "", "", True)
WEBP = Format("WebP", "WebP", "webp", rb"RIFF....WEBP", _RGB, "", True, 16383)
AVIF = Format("AVIF", "Avif", "avif avifs", rb"....ftyp(....)*avi[fs]", _RGB, _RGB, True, 16384)
GIF = Format("GIF", "Gif", "gif", rb"GIF8", "L P RGB RGBA", max_side=65535)
BMP = Format("BMP", "Bmp", "bmp dib", rb"BM", "1 L P RGB")
JP2 = Format("JPEG 2000", "Jpeg2000", "jp2 jpf jpx", rb"\0\0\0\x0cjP  ", _PLAIN, _PLAIN)
J2K = Format("JPEG 2000", "Jpeg2000", "j2k j2c jpc", rb"\xff\x4f\xff\x51", _PLAIN, _PLAIN)
PNM = Format("PNM", "Ppm", "pnm", rb"P[1-6]\s", "1 L RGB", "L RGB")
PPM = Format("PPM", "Ppm", "ppm", rb"P[36]\s", "RGB", "RGB")
PGM = Format("PGM", "Ppm", "pgm", rb"P[25]\s", "L", "L")
PBM = Format("PBM", "Ppm", "pbm", rb"P[14]\s", "1")
PFM = Format("PFM", "", "pfm", rb"P[Ff]\s", "")
NPY = Format("NumPy", "", "npy", rb"\x93NUMPY", "")
# TGA has no signature, only a few possible values in its header, so it goes last.
TGA = Format("TGA", "Tga", "tga icb vda vst", rb".[\0\1][\1-\3\x09-\x0b]", f"{_PLAIN} P", max_side=65535)
FORMATS = (PNG, JPEG, TIFF, WEBP, AVIF, GIF, BMP, JP2, J2K, PNM, PPM, PGM, PBM, PFM, NPY, TGA)
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}

# Pictures that we cannot read. In a folder they count as failures, not as stray files. Camera raw
# files are TIFFs whose first image is a thumbnail, which would be taken for the picture.
FOREIGN_SUFFIXES = re.compile("arw|cr[23]|dng|nef|nrw|orf|pef|raf|rw2|srw|dcm|exr|hdr|hei[cf]|jxl|psd")


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def format_named(path: str) -> Format | None:
    return BY_SUFFIX.get(suffix_of(path))


def format_found_in(path: str) -> Format:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Refusal("no pictures found in the folder" if os.path.isdir(path) else "not a regular file")
    with open(path, "rb") as file:
        start = file.read(64)
    if FOREIGN_SUFFIXES.fullmatch(suffix_of(path)) or start[4:11] == b"ftyphei":
        kind = "HEIC" if start[4:11] == b"ftyphei" else os.path.splitext(path)[1]
        raise Refusal(f"{kind} files are not supported; export it as PNG, TIFF or JPEG first")
    for format in FORMATS:
        if re.match(format.signature, start, re.DOTALL):
            return format
    raise Refusal("not a picture of a kind that gcscale reads, or damaged" if start else "the file is empty")
