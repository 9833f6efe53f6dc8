"""Noticing files that lack part of their picture, where Pillow would make the rest up."""

import re
from typing import Any

from gcscale.cli.messages import Refusal

_JPEG_END = b"\xff\xd9"
_MISSING = re.compile("premature end|instead of RST|bad Huffman code|bad arithmetic code", re.IGNORECASE)


def check_whole(image: Any, data: bytes, start: int) -> None:
    """`image` has been decoded from `data`. In a JPEG, the pixels begin at `start`."""
    if image.format in ("JPEG", "MPO") and (complaint := _jpeg_complaint(data)):
        zeros = data.find(bytes(512), start)
        if data.find(_JPEG_END, start) < 0 or (zeros >= 0 and _MISSING.search(_jpeg_complaint(data[:zeros]))):
            raise Refusal("damaged: the file is cut short")
        if _MISSING.search(complaint):
            raise Refusal(f"damaged or cut short: {complaint}")
    elif image.format == "PNG":
        import imagecodecs

        # Rows that were never decoded are zero. The last pass of an interlaced file fills every other row.
        rows = (image.crop((0, y - 1, image.width, y)) for y in (image.height - 1, image.height))
        if not all(any(row.tobytes()) for row in rows):
            imagecodecs.png_decode(data)
    elif image.format in ("WEBP", "AVIF") and not image.info.get("exif"):
        zeros = max(256, image.width * image.height // 1024)
        if data.endswith(bytes(zeros)):
            raise Refusal("damaged: the file is cut short, and ends in zeros")


def _jpeg_complaint(data: bytes) -> str:
    import simplejpeg

    try:
        simplejpeg.decode_jpeg(data + _JPEG_END, min_height=1, min_width=1)
    except ValueError as error:
        return str(error)
    return ""
