"""Reading and writing TIFF, at any depth and with any number of bands."""

import itertools
import math
import re
import zlib
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from gcscale.cli.messages import Refusal
from gcscale.cli.metadata import Ifd, Metadata, Tag, exif_bytes
from gcscale.cli.picture import ALPHA, DATA, PREMULTIPLIED, Picture, ReadOptions
from gcscale.core.kernel_info import Box

_XMP, _NODATA, _JPEG = 700, 42113, (6, 7)
_PIXEL_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _GDAL = 33550, 33922, 34264, 34735, 42112
_GEOTIFF = (_PIXEL_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _KEYS + 1, _KEYS + 2, _GDAL)
# The tags from outside the TIFF standard that are copied, or that hold only a program's settings.
_KNOWN = (*_GEOTIFF, _NODATA, Tag.Copyright, Tag.IPTCNAA, Tag.ImageResources, Tag.InterColorProfile, *Ifd)
_PHOTOMETRIC = {"1": 1, "L": 1, "RGB": 2, "P": 3, "CMYK": 5}
_SPACES = {0: "L", 1: "L", 2: "RGB", 5: "CMYK"}  # in the first, white is zero


def read_tiff(path: str, options: ReadOptions) -> Picture:
    import tifffile

    tiff: Any
    with open(path, "rb") as file, tifffile.TiffFile(file, is_scanimage=False) as tiff:
        pages = [page.aspage() for page in tiff.pages if not page.keyframe.is_reduced] or tiff.pages[:1]
        file.seek(tiff.pages.next_page_offset or 0)
        if not pages or (any(file.read(tiff.tiff.offsetsize)) and options.frame is None):
            raise Refusal("damaged or cut short: a page is missing")
        # ImageJ and tifffile can store a stack with one directory, its slices following each other.
        slices = (tiff.imagej_metadata or {}).get("images", 1) if len(pages) == 1 else 1
        if '"truncated": true' in pages[0].description:
            slices = tiff.series[0].size // pages[0].size
        frames = [(p, depth, n) for p in pages for depth in range(p.imagedepth) for n in range(slices)]
        page, depth, index = frames[options.choose_frame(len(frames), f"the {len(frames)} pages of a stack")]
        page.dataoffsets = tuple(start + index * page.nbytes for start in page.dataoffsets)
        rows, columns, bits = page.imagelength, page.imagewidth, np.max(page.bitspersample)
        options.admit((rows * page.imagedepth, columns), page.nbytes // (rows * page.imagedepth * columns))
        if len(page.dataoffsets) < math.prod(page.chunked):
            raise Refusal("damaged or cut short: some strips are missing")
        metadata = _metadata(page, file)
        for_pillow = (bits < 8 and page.samplesperpixel == 1) or (bits == 8 and page.compression in _JPEG)
        if page.photometric in _SPACES and (not for_pillow or DATA in page.extrasamples):
            planes = page.asarray(squeeze=False, maxworkers=1)[:, depth]
            return _picture(planes.transpose(1, 2, 0, 3).reshape(rows, columns, -1), page, metadata, options)
        if bits > 8:
            raise Refusal(f"{bits}-bit TIFF in {page.photometric.name} is not supported; save it as RGB")
        (image := Image.open(file, formats=["TIFF"])).seek(page.index)
        profile = None if image.mode == "LAB" else metadata.profile
        return Picture.of_image(image, replace(metadata, orientation=1, profile=profile))  # Pillow turns it


def _metadata(page: Any, file: BinaryIO) -> Metadata:
    exif = Image.Exif()
    exif.endian, exif.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    if exif.bigtiff and exif.endian == ">":  # which Pillow cannot parse
        exif.update({tag.code: tag.value for tag in page.tags if isinstance(tag.value, int | str)})
    else:
        exif.load_from_fp(file, page.offset)
    found = Metadata.of({"icc_profile": page.iccprofile, "xmp": page.tags.valueof(_XMP)}, lambda: exif)
    found.iptc, found.nodata = page.tags.valueof(Tag.IPTCNAA, b""), page.tags.valueof(_NODATA)
    found.geotiff = {tag.code: tag.value for tag in page.tags if tag.code in _GEOTIFF}
    others = (tag for tag in page.tags if tag.code >= 2**15 and tag.code not in (*_KNOWN, *found.exif))
    found.lost = [f"{tag.name} tag" for tag in others]
    found.lost += re.findall(r', "(?!axes|truncated)(\w+)":', page.shaped_description or "")  # a user's JSON
    units = re.findall(r"^(?:ImageJ|[yv]?unit|min|max|cf|c\d)=.*\n?", page.description, re.MULTILINE)
    return replace(found, compressed=page.compression != 1, imagej="".join(units) if page.is_imagej else "")


def _picture(pixels: Any, page: Any, metadata: Metadata, options: ReadOptions) -> Picture:
    count = pixels.shape[2] - len(space := _SPACES[page.photometric])
    unnamed = ALPHA if (space, count) == ("RGB", 1) else DATA  # OpenCV does not name its alpha
    extras = tuple(min(int(extra), ALPHA) for extra in (*page.extrasamples, *[unnamed] * count))[:count]
    picture, colours = Picture(pixels, metadata, space, extras), pixels[..., : len(space)]
    white, bits, unsigned = picture.white, page.bitspersample, pixels.dtype.kind == "u"
    largest = 2**bits - 1 if unsigned and isinstance(bits, int) else white
    if unsigned and page.photometric == 0:
        colours[:] = largest - colours
    if largest < white and (space != "L" or options.to_8_bits):  # 12-bit grey is measurements, and stays
        pixels[:] = np.rint(pixels * (white / largest))
    if extras == (PREMULTIPLIED,):
        straight = colours * float(white) / np.where(pixels[..., -1:], pixels[..., -1:], white)
        colours[:], picture.extras = straight if white == 1 else straight.clip(max=white), (ALPHA,)
    if options.like_pillow and options.to_8_bits and space != "L" and pixels.dtype == np.uint16:
        picture.pixels = (pixels >> 8).astype(np.uint8)
    return picture


def move_georeferencing(tags: dict[int, Any], box: Box, step: tuple[float, float]) -> None:
    """The result starts at the corner of `box`, and each of its pixels spans `step` of the old ones."""
    from_centres = [1025, 0, 1, 2] in np.reshape(tags.get(_KEYS, ()), (-1, 4)).tolist()  # PixelIsPoint
    origin = np.add(box[:2], np.subtract(step, 1) / 2 if from_centres else 0)
    if _PIXEL_SCALE in tags:
        tags[_PIXEL_SCALE] = tuple(np.multiply(tags[_PIXEL_SCALE], (*step, 1)))
    if _TIEPOINTS in tags:
        points = np.array(tags[_TIEPOINTS]).reshape(-1, 6)  # column, row, 0, x, y, z
        points[:, :2] = (points[:, :2] - origin) / step
        tags[_TIEPOINTS] = tuple(points.ravel())
    if _MATRIX in tags:
        new_to_old = np.diag([*step, 1, 1])
        new_to_old[:2, 3] = origin
        tags[_MATRIX] = tuple((np.reshape(tags[_MATRIX], (4, 4)) @ new_to_old).ravel())
    items = tags.get(_GDAL, "").encode("ascii", "xmlcharrefreplace").decode()  # Pillow writes only ASCII
    tags[_GDAL] = re.sub(r'<Item name="STATISTICS_.*?</Item>', "", items)


def encode_tiff(picture: Picture, tags: dict[int, Any]) -> bytes:
    """A TIFF is an EXIF directory that also points at strips of pixels. tifffile cannot nest EXIF in one."""
    pixels, metadata, palette = picture.pixels, picture.metadata, picture.palette[:, :3].astype(int) * 257
    rows = np.packbits(pixels[..., 0] > 127, axis=1) if picture.space == "1" else pixels
    step = max(1, 2**18 // rows[0].nbytes)
    strips = [rows[top : top + step].tobytes() for top in range(0, len(rows), step)]
    strips = list(map(zlib.compress, strips)) if metadata.compressed else strips
    tags = tags | {
        Tag.ImageWidth: pixels.shape[1],
        Tag.ImageLength: pixels.shape[0],
        Tag.BitsPerSample: (1 if picture.space == "1" else 8 * pixels.itemsize,) * pixels.shape[2],
        Tag.Compression: 8 if metadata.compressed else 1,
        Tag.PhotometricInterpretation: _PHOTOMETRIC[picture.space],
        Tag.ImageDescription: metadata.imagej.encode() or tags.get(Tag.ImageDescription),
        Tag.StripOffsets: tuple(itertools.accumulate(map(len, strips[:-1]), initial=0)),
        Tag.SamplesPerPixel: pixels.shape[2],
        Tag.RowsPerStrip: step,
        Tag.StripByteCounts: tuple(map(len, strips)),
        Tag.ColorMap: tuple(np.resize(palette, (256, 3)).T.ravel().tolist()) if len(palette) else None,
        Tag.ExtraSamples: picture.extras,
        Tag.SampleFormat: ("uif".index(pixels.dtype.kind) + 1,) * pixels.shape[2],
    }
    tags |= {_XMP: metadata.xmp, Tag.IPTCNAA: metadata.iptc, Tag.InterColorProfile: metadata.profile}
    tags |= metadata.geotiff | {_NODATA: metadata.nodata}
    present = {tag: value for tag, value in tags.items() if value}
    return b"".join([exif_bytes(present).removeprefix(b"Exif\0\0"), *strips])
