"""Fitting a picture to an output format without losing anything unannounced, and encoding it."""

import argparse
import io
import struct
import zlib
from typing import Any

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from gcscale.cli.colour import fit_colours
from gcscale.cli.formats import AVIF, BMP, GIF, J2K, JP2, JPEG, NPY, PFM, PNG, TIFF, WEBP, Format
from gcscale.cli.messages import Refusal
from gcscale.cli.metadata import CENTIMETRE, NO_UNIT, Tag, exif_bytes
from gcscale.cli.picture import Picture, libvips, rounded, white_of
from gcscale.cli.tiff import encode_tiff
from gcscale.core.types import Array

QUALITY = 95
_JPEG_SEGMENT_BYTES, _PNG_HEADER_BYTES = 65000, 33


def check_source(picture: Picture, format: Format, args: argparse.Namespace) -> None:
    """What has to be judged before the resize blurs it."""
    if not args.background and (format is GIF or not format.holds("RGBA")):
        full = picture.expanded()
        if full.transparent and (format is not GIF or (full.pixels[..., -1] % full.white).any()):
            raise Refusal(f"{format.name} cannot hold its alpha; pass --background white, or write TIFF")
    if args.depth and picture.white == 1 and ((picture.pixels < 0) | (picture.pixels > 1)).any():
        picture.notes.append("--depth 8 takes 0 as black and 1 as white; the values beyond were clipped")


def encode(picture: Picture, format: Format, args: argparse.Namespace) -> bytes:
    """In memory: given a real file, encoders write to its descriptor and overlook a short write."""
    picture, metadata, file = _fitted(picture, format, args), picture.metadata, io.BytesIO()
    pixels = np.ascontiguousarray(picture.pixels[..., 0] if len(picture.mode) == 1 else picture.pixels)
    tags = dict(metadata.exif)
    if metadata.density and (tags or format is TIFF):
        tags |= zip((Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit), metadata.density, strict=True)
    if format is TIFF:
        return encode_tiff(picture, tags)
    exif = exif_bytes(tags, metadata.maker_note_at)
    if format is NPY:
        np.save(file, pixels > 127 if picture.space == "1" else pixels)
        return file.getvalue()
    if format is PNG:
        return _encode_png(pixels, picture, exif)
    if format is AVIF and (pixels.dtype == np.uint16 or metadata.png_colour):
        return bytes(_encode_deep_avif(pixels, picture, exif, args.quality or QUALITY))
    if pixels.dtype == np.uint16 and format in (JP2, J2K):
        return bytes(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k" if format is J2K else "jp2"))
    if pixels.dtype == np.uint16:  # PGM or PPM
        return b"P%d\n%d %d\n65535\n" % (3 + pixels.ndim, *pixels.shape[1::-1]) + bytes(pixels.byteswap())
    if format is PFM:
        header = f"P{'F' if pixels.ndim == 3 else 'f'}\n{pixels.shape[1]} {len(pixels)}\n-1.0\n"
        return header.encode() + pixels[::-1].astype("<f4").tobytes()
    if format is GIF and picture.has_alpha:
        return bytes(libvips().pngload_buffer(_encode_png(pixels, picture, b"")).gifsave_buffer(dither=0))
    picture.image().save(file, format.plugin, **_pillow_options(picture, format, exif, args.quality))
    if format is JPEG and metadata.density and metadata.density[2] == NO_UNIT:
        file.getbuffer()[13] = 0  # the unit in the JFIF header
    return file.getvalue()


def in_8_bits(values: Array) -> Array:
    if values.dtype.kind not in "uf":
        raise Refusal(f"{values.dtype} has no agreed black and white; leave --depth out, and write TIFF")
    return rounded(np.nan_to_num(values) / white_of(values) * 255, np.uint8)


def _fitted(picture: Picture, format: Format, args: argparse.Namespace) -> Picture:
    clear = picture.palette[picture.palette[:, 3] < 255, 3].tolist()
    keeps_alpha = not args.background and (format in (PNG, NPY) or (format is GIF and clear == [0]))
    if not format.holds(picture.space) or (clear and not keeps_alpha):
        picture = picture.expanded()
    fit_colours(picture, format, args)
    pixels, metadata, dtype, white = picture.pixels, picture.metadata, picture.pixels.dtype, picture.white
    if picture.has_alpha and (args.background or not format.holds("RGBA")):  # without one, it is opaque
        alpha, behind = pixels[..., -1:] / np.float32(white), np.array(args.background or (0, 0, 0)) / 255
        flat = pixels[..., :-1] * alpha + np.resize(behind, pixels.shape[2] - 1) * white * (1 - alpha)
        picture.pixels, picture.extras = rounded(flat, dtype), picture.extras[:-1]
    if args.depth and white != 255:
        picture.pixels, metadata.nodata = in_8_bits(picture.pixels), None
    if not format.holds(picture.mode, picture.pixels.dtype.name):
        raise _cannot_hold(picture, format)
    x, y, _ = metadata.density or (1, 1, NO_UNIT)
    if abs(x / y - 1) > 0.1 and format not in (PNG, JPEG, TIFF, BMP, NPY):
        picture.notes.append(f"its pixels are not square, which {format.name} cannot say; see --size")
    if metadata.geotiff and format is not TIFF:
        metadata.lost.append("georeferencing (only TIFF holds it)")
    if metadata.nodata and format is not TIFF:
        picture.notes.append(f"only TIFF can say that {metadata.nodata} marks the holes")
    if format is NPY and picture.space == "P":
        picture.notes.append("the array holds palette indices, not colours")
    return picture


def _cannot_hold(picture: Picture, format: Format) -> Refusal:
    dtype, remedy = picture.pixels.dtype, "write TIFF or .npy"
    if format is PFM and format.holds(picture.mode, "float32"):
        what = f"{dtype} data, only float32"
    elif format.holds(picture.mode):
        what = "floating-point data" if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit data"
        remedy = remedy if dtype.kind == "i" else f"pass --depth 8, or {remedy}"
    else:
        what = {"L": "grey levels", "RGB": "colour"}.get(picture.mode, f"{picture.pixels.shape[2]} bands")
    return Refusal(f"{format.name} cannot hold {what}; {remedy}")


def _pillow_options(picture: Picture, format: Format, exif: bytes, quality: int | None) -> dict[str, Any]:
    metadata, level = picture.metadata, quality or QUALITY
    options: dict[str, Any] = {"icc_profile": metadata.profile, "exif": exif, "xmp": metadata.xmp}
    options["comment"] = metadata.text.get("comment", "").encode("latin-1", "replace")
    if metadata.density and 1 <= min(dpi := _per_inch(*metadata.density)) <= max(dpi) < 65535:
        options["dpi"] = dpi
    if format is JPEG:
        if 0 < (size := len(metadata.iptc)) < _JPEG_SEGMENT_BYTES:
            body = b"Photoshop 3.0\08BIM\4\4\0\0" + size.to_bytes(4) + metadata.iptc + bytes(size % 2)
            options["extra"] = b"\xff\xed" + (len(body) + 2).to_bytes(2) + body
        for key in ("exif", "xmp"):
            if len(options[key]) > _JPEG_SEGMENT_BYTES and options.pop(key):
                metadata.lost.append(f"{key.upper()} (too long for a JPEG)")
    if format is WEBP and not (quality or metadata.lossy):
        options |= {"lossless": True, "exact": True}
    elif format in (JPEG, WEBP, AVIF):
        options |= {"quality": level, "subsampling": "4:2:0" if format is JPEG and level < 90 else "4:4:4"}
    options = {name: value for name, value in options.items() if value}
    return options | {"no_jp2": format is J2K, "optimize": False}  # that would renumber a GIF's palette


def _per_inch(x: float, y: float, unit: int) -> tuple[float, float]:
    """Without a unit, any numbers in that ratio that are large enough to round."""
    factor = {NO_UNIT: 1016 / max(x, y), CENTIMETRE: 2.54}.get(unit, 1)
    return x * factor, y * factor


def _encode_png(pixels: Array, picture: Picture, exif: bytes) -> bytes:
    """The metadata is put in afterwards: Pillow writes neither 16-bit colour nor the shape of the pixels."""
    metadata, chunks, file, extra = picture.metadata, PngImagePlugin.PngInfo(), io.BytesIO(), io.BytesIO()
    if pixels.dtype == np.uint16:
        file.write(imagecodecs.png_encode(pixels))
    else:
        picture.image().save(file, "PNG")
    bodies = {b"iCCP": metadata.profile and b"ICC\0\0" + zlib.compress(metadata.profile), b"eXIf": exif[6:]}
    if metadata.density:
        per_metre = (min(round(count / 0.0254), 2**31 - 1) for count in _per_inch(*metadata.density))
        bodies[b"pHYs"] = struct.pack(">II?", *per_metre, metadata.density[2] != NO_UNIT)
    for key, text in metadata.text.items():
        chunks.add_text(key, text)
    if iptc := metadata.iptc:
        chunks.add_text("Raw profile type iptc", f"\niptc\n{len(iptc):8}\n{iptc.hex()}\n")
    if metadata.xmp:
        chunks.add_itxt("XML:com.adobe.xmp", metadata.xmp)
    for name, body in (*metadata.png_colour.items(), *bodies.items(), *(c[:2] for c in chunks.chunks)):
        if body:
            PngImagePlugin.putchunk(extra, name, body)
    return file.getvalue()[:_PNG_HEADER_BYTES] + extra.getvalue() + file.getvalue()[_PNG_HEADER_BYTES:]


def _encode_deep_avif(pixels: Array, picture: Picture, exif: bytes, quality: int) -> Any:
    """libvips keeps the metadata, which it takes from a PNG. Only imagecodecs can mark a picture as HDR."""
    metadata = picture.metadata
    bits = 8 if picture.white == 255 else 10 if metadata.bits == 10 else 12
    if codes := metadata.png_colour.get(b"cICP"):
        if exif or metadata.xmp:
            metadata.lost.append("EXIF and XMP (in HDR, only PNG keeps them)")
        pixels = rounded(pixels * ((2**bits - 1) / picture.white), pixels.dtype)
        colour: Any = {"primaries": codes[0], "transfer": codes[1]}
        return imagecodecs.avif_encode(pixels, quality, bitspersample=bits, **colour)
    image, kept = libvips().pngload_buffer(_encode_png(pixels, picture, exif)), "all" if exif else "icc xmp"
    return image.heifsave_buffer(compression="av1", bitdepth=bits, Q=quality, keep=kept)
