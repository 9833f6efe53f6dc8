"""Reading a picture. Its header picks one decoder, by the table under Formats in docs/command-line.md."""

import io
import re
from dataclasses import replace
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image

from gcscale.cli.formats import AVIF, BMP, GIF, J2K, JP2, JPEG, NPY, PFM, PNG, PNM, TIFF, WEBP, Format
from gcscale.cli.messages import Refusal, describe
from gcscale.cli.metadata import Metadata
from gcscale.cli.picture import Picture, ReadOptions, libvips, rounded
from gcscale.cli.tiff import read_tiff
from gcscale.core.types import Array

_JPEG_END = b"\xff\xd9"
_JPEG_GAPS = re.compile("premature end|instead of RST|bad Huffman code|bad arithmetic code", re.IGNORECASE)
_USUAL_SAMPLING = re.compile(r"(1x1|2x1|1x2|2x2|4x1)( 1x1 1x1( \1)?)?")  # of each channel of a JPEG
_VIPS_FIELDS = {"icc_profile": "icc-profile-data", "exif": "exif-data", "xmp": "xmp-data"}
_ICC_HEADER = re.compile(rb"(scnr|mntr|prtr|spac).{20}acsp", re.DOTALL)  # from its 13th byte


def read_picture(path: str, format: Format, options: ReadOptions) -> Picture:
    """The picture as stored, perhaps on its side."""
    limit = options.max_pixels
    Image.MAX_IMAGE_PIXELS = max(limit, Image.MAX_IMAGE_PIXELS or 0)  # Pillow's own guard must not be tighter
    try:
        if format is NPY:
            return _read_array(path, options)
        if format is TIFF:
            return read_tiff(path, options)
        data = Path(path).read_bytes()
        if format is PFM:
            return _read_pfm(data, options)
        boxes = data.partition(b"mdat")[0] if format is AVIF else b""
        # Pillow cannot read alpha as early encoders wrote it, with a second `ipma`, and ignores a crop box.
        if boxes.count(b"ipma") > 1 or (b"\0(clap" in boxes and not options.like_pillow):
            return _read_avif_with_vips(data, options)
        return _read_by_header(data, format, options)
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


def take_image(array: Array, layout: str, options: ReadOptions) -> tuple[Array, str]:
    """The image that --frame names, and its layout."""
    batch = array if "N" in layout else array[None]
    index = options.choose_frame(len(batch), f"a batch of {len(batch)} images")
    return batch[index], layout.removeprefix("N")


def _read_array(path: str, options: ReadOptions) -> Picture:
    array = map_array(path)
    array, layout = take_image(array, layout_of(array, options.layout), options)
    array = np.moveaxis(array, 0, -1) if layout == "CHW" else array
    options.reserve((array.shape[0], array.shape[1]), array[0, 0].nbytes)
    dtype = array.dtype.name.replace("float16", options.float16_as)
    return Picture.of_array(array.astype(dtype, copy=False), Metadata())


def _read_pfm(data: bytes, options: ReadOptions) -> Picture:
    header: Any = re.match(rb"P([Ff])\s+(\d+)\s+(\d+)\s+(-?)\S+\r?\s", data)
    shape = (int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1)
    options.choose_frame(1)
    options.admit(shape[:2], 4 * shape[2])
    bottom_up: Array = np.ndarray(shape, "<f4" if header[4] else ">f4", data, header.end())
    return Picture.of_array(bottom_up[::-1].astype(np.float32), Metadata())


def _read_by_header(data: bytes, format: Format, options: ReadOptions) -> Picture:
    # `Image.open` would import every plugin, and hide the reason for a failure.
    import_module(f"PIL.{format.plugin.replace('2000', '2K')}ImagePlugin")
    image: Any = Image.OPEN[format.plugin.upper()][0](io.BytesIO(data), "")
    count, bits = getattr(image, "n_frames", 1), _sample_bits(image, format, data)
    if image.format == "MPO" and "Multi-Frame" not in str(image.mpinfo):
        count = 1  # phones append previews, depth and gain maps to an ordinary photo
    kind = "a stereo or multi-view JPEG" if format is JPEG else "an animation"
    frame = options.choose_frame(count, f"the {count} frames of {kind}")
    image.seek(frame if format is JPEG else 0)  # each has its own size; in an animation, seeking decodes
    options.admit((image.height, image.width), 8 if bits > 8 else 4)
    image.seek(frame)
    if format in (WEBP, AVIF, JP2, J2K) and _ends_in_zeros(image, format, data):
        raise Refusal("damaged: the file is cut short, and ends in zeros")
    metadata = _metadata(image, format, data)
    if format is JPEG:
        return _read_jpeg(image, data, metadata, options)
    # Pillow holds grey at 16 bits, but for a PNG's transparency, and cuts colour to 8.
    for_pillow = format is not PNG if image.mode[0] == "I" else options.like_pillow and options.to_8_bits
    if bits > 8 and not for_pillow:
        pixels, cmyk = _deep_pixels(image, format, data, frame, bits), image.mode == "CMYK"
        return Picture(pixels, metadata, "CMYK") if cmyk else Picture.of_array(pixels, metadata)
    if format is PNG:
        pixels = imagecodecs.png_decode(data)  # in any case, as Pillow would leave missing rows black
        if bits <= 8 and image.mode not in ("1", "P") and frame == 0:
            return Picture.of_array(pixels, metadata)
    return Picture.of_image(image, metadata)


def _ends_in_zeros(image: Any, format: Format, data: bytes) -> bool:
    """Whether the file ends in more zeros than even a blank picture would. These formats' decoders would
    take them for part of the picture."""
    data = data[: 8 + int.from_bytes(data[4:8], "little")] if format is WEBP else data
    if not data.endswith(bytes(max(256, image.width * image.height // 1024))):
        return False
    exif = image.info.get("exif", b"").rstrip(b"\0")  # which can come last, and is often padded
    return not (exif and data.rstrip(b"\0").endswith(exif[-8:]))


def _read_jpeg(image: Any, data: bytes, metadata: Metadata, options: ReadOptions) -> Picture:
    headers, scans = _split_jpeg(image, data)
    data = b"".join((headers, scans, _JPEG_END))  # it is whole if it lacks only the end marker
    if not _USUAL_SAMPLING.fullmatch(" ".join(f"{across}x{down}" for _, across, down, _ in image.layer)):
        _check_whole_jpeg(headers, scans)
        pixels = libvips().jpegload_buffer(data, fail_on="warning").numpy()
        return Picture(np.atleast_3d(pixels), metadata, image.mode)
    (width, height), space = image.size, image.mode.replace("L", "GRAY")
    shrink = options.shrink((width, height) if metadata.orientation > 4 else (height, width))
    least = {"min_width": ceil(width / shrink), "min_height": ceil(height / shrink)} if shrink > 1 else {}
    try:
        pixels = simplejpeg.decode_jpeg(data, space, **least)
    except ValueError as warning:
        _check_whole_jpeg(headers, scans, str(warning))
        pixels = simplejpeg.decode_jpeg(data, space, strict=False, **least)
    pixels = ~pixels if space == "CMYK" else pixels
    return Picture(pixels, metadata, image.mode, shrink=shrink, box=(0, 0, width / shrink, height / shrink))


def _split_jpeg(image: Any, data: bytes) -> tuple[bytes, memoryview]:
    """The headers, without the stray bytes and metadata that libjpeg would warn of, and the scans."""
    not_ycbcr = image.mode == "CMYK" or (image.info.get("adobe_transform") == 0 and "jfif" not in image.info)
    headers, end = b"\xff\xd8", image.tile[0].offset + 2
    while marker := re.compile(rb"\xff([\xc0-\xfe])").search(data, end):
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[1] < b"\xe0" or (marker[1] == b"\xee" and not_ycbcr):  # Adobe's marker tells libjpeg so
            headers += data[marker.start() : end]
        if marker[1] == b"\xda":
            break
    return headers, memoryview(data)[end:]


def _check_whole_jpeg(headers: bytes, scans: memoryview, warning: str = "") -> None:
    """libjpeg makes up what is missing, and tells only its first warning. But nothing that is put in place
    of the end marker, or of a long run of zeros, can change a whole picture."""
    kept = headers + re.split(rb"\xff\xd9|(?<=\0\0)\0{128}", scans, maxsplit=1)[0]
    one, other = (imagecodecs.jpeg8_decode(kept + tail + _JPEG_END) for tail in (b"", bytes(range(255))))
    if _JPEG_GAPS.search(warning) or not np.array_equal(one, other):
        raise Refusal("damaged or cut short: part of the picture is missing")


def _read_avif_with_vips(data: bytes, options: ReadOptions) -> Picture:
    image = libvips().heifload_buffer(data, page=options.choose_frame(1), fail_on="error", unlimited=True)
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
    if format is PNG and re.search(rb"tEXt|iTXt|zTXt|eXIf", data[data.rindex(b"IDAT") :]):
        image.load()  # which is Pillow's only way to the chunks after the pixels
    found = Metadata.of(image.info, lambda: Image.Image.getexif(image))  # a PNG's own method would decode it
    if format in (JPEG, GIF, JP2, J2K) and "comment" in image.info:
        found.text = {"comment": image.info["comment"].decode("latin-1")}
    found.bits = _sample_bits(image, format, data)
    found.lossy = format in (JPEG, AVIF) or (format is WEBP and b"VP8 " in data.partition(b"VP8L")[0])
    if format is PNG:
        chunks = re.finditer(rb"\0\0\0([\1\4 ])(cHRM|cICP|gAMA|sRGB)", data[: data.index(b"IDAT")])
        found.png_colour = {at[2]: data[at.end() : at.end() + ord(at[1])] for at in chunks}
        found.text = {key: text for key, text in image.info.items() if isinstance(text, str)}
        for name in ("iptc", "xmp"):  # ImageMagick's way: three lines of heading, then hexadecimal
            if lines := image.info.get(f"Raw profile type {name}", "").split("\n")[3:]:
                setattr(found, name, bytes.fromhex("".join(re.findall("[0-9a-f]{2}", "".join(lines)))))
    elif format is AVIF and not found.profile and (codes := re.search(rb"(?s)colrnclx\0(.)\0(.)", data)):
        found.png_colour = {b"cICP": codes[1] + codes[2] + b"\0\1"}  # the same numbers
    elif format in (BMP, GIF, JP2) and (header := _ICC_HEADER.search(data)):
        profile = bytearray(data[header.start() - 12 :])
        if format is GIF:
            del profile[255::256]  # the lengths of its pieces
        found.profile = bytes(profile[: int.from_bytes(profile[:4])])
    return found
