"""Reading a picture. Pillow reads the headers, and decodes whatever this table does not name.

TIFF                       tifffile; Pillow for palettes, YCbCr, Lab, JPEG and fewer than 8 bits
JPEG                       simplejpeg, which tells of damage; Pillow for whole files that it objects to
Deep PNG, AVIF, JPEG 2000  imagecodecs
Deep PPM, .npy             NumPy
AVIF with a crop box       libvips, and also AVIF in an early layout that Pillow's libavif rejects
"""

import io
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from gcscale.cli.formats import AVIF, BMP, GIF, J2K, JP2, JPEG, NPY, PNG, PNM, TIFF, WEBP, Format
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.metadata import Metadata
from gcscale.cli.picture import Picture, ReadOptions, rounded
from gcscale.cli.tiff import read_tiff
from gcscale.core.types import Array

_JPEG_END, _PNG_IPTC = b"\xff\xd9", "Raw profile type iptc"
_JPEG_GAPS = re.compile("premature end|instead of RST|bad Huffman code|bad arithmetic code", re.IGNORECASE)
_VIPS_FIELDS = {"icc_profile": "icc-profile-data", "exif": "exif-data", "xmp": "xmp-data"}
_ICC_HEADER = re.compile(rb"(scnr|mntr|prtr|spac).{20}acsp", re.DOTALL)  # from its 13th byte


def read_picture(path: str, format: Format, options: ReadOptions) -> Picture:
    """The picture as stored, perhaps on its side."""
    limit = options.max_pixels
    Image.MAX_IMAGE_PIXELS = max(limit, Image.MAX_IMAGE_PIXELS or 0)  # Pillow's own guard must not be tighter
    try:
        if format in (NPY, TIFF):
            return _read_array(path, options) if format is NPY else read_tiff(path, options)
        data = Path(path).read_bytes()
        boxes = data.partition(b"mdat")[0] if format is AVIF else b""
        if boxes.count(b"ipma") > 1 or (b"\0(clap" in boxes and not options.like_pillow):  # Pillow ignores it
            return _read_avif_with_vips(data, options)
        return _read_with_pillow(data, format, options)
    except (Refusal, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Refusal(f"more than {limit:,} pixels; raise --max-pixels if you trust the file") from None
    except Exception as error:  # decoders raise anything from SyntaxError to struct.error
        raise Refusal(f"damaged, or an unsupported kind of {format.name}: {describe(error)}") from error


def map_array(path: str) -> Array:
    """Map a .npy file. Mapping cannot unpickle, and checks the header's shape against the file's length."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise Refusal(f"not a whole .npy file of numbers, and pickles are never loaded ({error})") from error


def layout_of(array: Array, layout: str | None) -> str:
    if layout is None and array.ndim in (3, 4) and array.shape[-1] > 4:
        choices = "CHW or HWC" if array.ndim == 3 else "NCHW or NHWC"
        raise Refusal(f"the axes of shape {array.shape} are ambiguous; pass --layout {choices}")
    layout = layout or {3: "HWC", 4: "NHWC"}.get(array.ndim, "HW")
    if len(layout) != array.ndim:
        raise Refusal(f"an array of shape {array.shape} is not an image of layout {layout}")
    if 0 in array.shape[layout.index("H") : layout.index("W") + 1]:
        raise Refusal(f"an array of shape {array.shape} has no pixels")
    return layout


def _read_array(path: str, options: ReadOptions) -> Picture:
    layout = layout_of(array := map_array(path), options.layout)
    batch = array if "N" in layout else array[None]
    array = batch[options.choose_frame(len(batch), f"a batch of {len(batch)} images")]
    array = np.moveaxis(array, 0, -1) if layout.endswith("CHW") else array
    options.reserve((array.shape[0], array.shape[1]), array[0, 0].nbytes)
    dtype = array.dtype.name.replace("float16", "float32")  # few programs read a float16 picture
    return Picture.of_array(array.astype(dtype, copy=False), Metadata())


def _read_with_pillow(data: bytes, format: Format, options: ReadOptions) -> Picture:
    try:
        image: Any = Image.open(io.BytesIO(data), formats=[format.plugin])
    except UnidentifiedImageError:
        image = Image.OPEN[format.plugin][0](io.BytesIO(data), "")  # raises the reason that `open` hides
    count, bits = getattr(image, "n_frames", 1), _sample_bits(image, format, data)
    if image.format == "MPO" and "Multi-Frame" not in str(image.mpinfo):
        count = 1  # phones append previews, depth and gain maps to an ordinary photo
    kind = "a stereo or multi-view JPEG" if format is JPEG else "an animation"
    frame = options.choose_frame(count, f"the {count} frames of {kind}")
    image.seek(frame if format is JPEG else 0)  # each has its own size; in an animation, seeking decodes
    options.admit((image.height, image.width), 8 if bits > 8 else 4)
    image.seek(frame)
    if format is JPEG:
        return _read_jpeg(image, data[image.tile[0].offset :], _metadata(image, format, data), options)
    # More zeros than a blank picture is coded as. EXIF can come last, and is often padded.
    zeros = bytes(max(256, image.width * image.height // 1024))
    if format in (WEBP, AVIF, JP2, J2K) and data.endswith(zeros) and not image.info.get("exif"):
        raise Refusal("damaged: the file is cut short, and ends in zeros")
    grey = image.mode[0] == "I"  # which Pillow holds at 16 bits, but without transparency
    if bits > 8 and (
        image.has_transparency_data if grey else not (options.like_pillow and options.to_8_bits)
    ):
        pixels, found = _deep_pixels(image, format, data, frame, bits), _metadata(image, format, data)
        return Picture(pixels, found, "CMYK") if image.mode == "CMYK" else Picture.of_array(pixels, found)
    if format is PNG and image.mode == "L" and bits < 8 and "transparency" in image.info:
        image.info["transparency"] *= 255 // (2**bits - 1)  # Pillow widens the pixels, but not this key
    # Pillow checks no sums and leaves missing rows at zero, so libpng judges a PNG that ends suspiciously.
    last_rows = np.asarray(image.crop((0, image.height - 2, *image.size)))  # interlacing fills one of the two
    if format is PNG and not (data[-8:-4] == b"IEND" and last_rows.any(axis=1).all()):
        imagecodecs.png_decode(data)
    return Picture.of_image(image, _metadata(image, format, data))


def _read_jpeg(image: Any, data: bytes, metadata: Metadata, options: ReadOptions) -> Picture:
    width, height = image.size
    shrink = options.shrink((width, height) if metadata.orientation > 4 else (height, width))
    least = {"min_width": math.ceil(width / shrink), "min_height": math.ceil(height / shrink)}
    try:
        ended = data if data.endswith(_JPEG_END) else data + _JPEG_END  # it is whole if it lacks only that
        pixels = simplejpeg.decode_jpeg(ended, image.mode.replace("L", "GRAY"), **least if shrink > 1 else {})
        picture = Picture(~pixels if image.mode == "CMYK" else pixels, metadata, image.mode)
    except ValueError as warning:
        _check_whole_jpeg(data, str(warning))
        image.draft(None, (width // shrink, height // shrink))
        picture = Picture.of_image(image, metadata)
    return replace(picture, shrink=shrink, box=(0, 0, width / shrink, height / shrink))


def _check_whole_jpeg(data: bytes, warning: str) -> None:
    """libjpeg makes up what is missing, with a warning. But most warnings are of harmless stray bytes."""
    start = 2
    while (marker := re.compile(rb"\xff[\xc0-\xfe]").search(data, start)) and marker[0] != b"\xff\xda":
        start = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])  # over one header
    if (zeros := data.find(bytes(512), start)) >= 0 and not _JPEG_GAPS.search(warning):
        try:  # are they padding, or do they stand in for part of the picture?
            simplejpeg.decode_jpeg(data[:zeros] + _JPEG_END, min_width=1, min_height=1)
        except ValueError as error:
            warning = str(error)
    if _JPEG_GAPS.search(warning) or data.find(_JPEG_END, start) < 0:
        raise Refusal(f"damaged or cut short: {warning}")


def _read_avif_with_vips(data: bytes, options: ReadOptions) -> Picture:
    import pyvips

    pyvips.cache_set_max(0)
    image = pyvips.Image.heifload_buffer(data, page=options.choose_frame(1), fail_on="error", unlimited=True)
    options.admit((image.height, image.width), 8)
    header, fields = Image.new("1", (1, 1)), {name: image.get(name) for name in image.get_fields()}
    header.info = {name: fields[field] for name, field in _VIPS_FIELDS.items() if field in fields}
    pixels, metadata = image.numpy(), replace(_metadata(header, AVIF, data), orientation=1)  # it is upright
    return Picture.of_array(pixels | pixels >> metadata.bits if metadata.bits > 8 else pixels, metadata)


def _sample_bits(image: Any, format: Format, data: bytes) -> int:
    """The depth in the file, which Pillow does not tell."""
    if format is PNM and image.mode == "RGB" and image.tile and image.tile[0].codec_name != "raw":
        return int(image.tile[0].args[-1]).bit_length()
    if format is AVIF:
        return {0x40: 10, 0x60: 12}.get(data[data.index(b"av1C") + 6] & 0x60, 8)
    if format in (JP2, J2K):
        return (data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
    return data[24] if format is PNG else 8


def _deep_pixels(image: Any, format: Format, data: bytes, frame: int, bits: int) -> Array:
    """Stretched to the whole range of 16 bits."""
    largest = image.tile[0].args[-1] if format is PNM else 2**bits - 1
    if format is PNM:
        body, shape = data[image.tile[0].offset :], (image.height, image.width, 3)
        values: Any = np.ndarray(shape, ">u2", body if data[1:2] == b"6" else np.array(body.split(), ">u2"))
    elif format is AVIF or frame:
        values = (imagecodecs.avif_decode if format is AVIF else imagecodecs.apng_decode)(data, index=frame)
    else:
        values = (imagecodecs.png_decode if format is PNG else imagecodecs.jpeg2k_decode)(data)
    return rounded(values * np.float32(65535 / largest), np.uint16)


def _metadata(image: Any, format: Format, data: bytes) -> Metadata:
    """What Pillow reads, and what it leaves in the file."""
    text = image.text if format is PNG else {}  # first, as it reads on to the end of the file
    with suppress(Exception):
        image.getexif()  # damaged EXIF raises only the first time
    found = replace(Metadata.of(image.info, image.getexif()), png_text=text)
    found.bits = _sample_bits(image, format, data)
    found.lossy = format in (JPEG, AVIF) or (format is WEBP and b"VP8 " in data.partition(b"VP8L")[0])
    if format is PNG:
        chunks = re.finditer(rb"\0\0\0([\1\4 ])(cHRM|cICP|gAMA|sRGB)", data[: data.index(b"IDAT")])
        found.png_colour = {at[2]: data[at.end() : at.end() + ord(at[1])] for at in chunks}
        if iptc := re.search("1c0[12](?:[0-9a-f]{2})+", "".join(text.get(_PNG_IPTC, "").split())):
            found.iptc = bytes.fromhex(iptc[0])
    elif format is AVIF and not found.profile and (codes := re.search(rb"(?s)colrnclx\0(.)\0(.)", data)):
        found.png_colour = {b"cICP": codes[1] + codes[2] + b"\0\1"}  # the same numbers
    elif format in (BMP, GIF, JP2) and (header := _ICC_HEADER.search(data)):
        profile = bytearray(data[header.start() - 12 :])
        if format is GIF:
            del profile[255::256]  # the lengths of its pieces
        found.profile = bytes(profile[: int.from_bytes(profile[:4])])
    return found
