"""`PIL.Image.Image.resize`."""

from typing import Any

import numpy as np

from gcscale.api import resize
from gcscale.compat.arguments import look_up, width_and_height
from gcscale.containers import is_pillow_image
from gcscale.conventions.pillow import Pillow
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError

_MODES: dict[int | None, tuple[str | Convention, str]] = {
    None: ("pillow", "bicubic"),
    0: ("pillow", "nearest"),
    1: ("pillow", "lanczos"),
    2: ("pillow", "bilinear"),
    3: ("pillow", "bicubic"),
    4: ("pillow", "box"),
    5: ("pillow", "hamming"),
    6: (Pillow(magic_kernel=2013), "bicubic"),
    7: (Pillow(magic_kernel=2021), "bicubic"),
}
_KNOWN = "Image.Resampling's members (0 to 7)"


def pil_resize(
    image: Any,
    size: Any,
    resample: int | None = None,
    box: Any = None,
    reducing_gap: float | None = None,
    *,
    backend: str = "auto",
) -> Any:
    """`image.resize(size, resample, box)`, for every mode. `size` is (width, height)."""
    like, filter = look_up("resample", resample, _MODES, _KNOWN)
    if not is_pillow_image(image):
        raise ArgumentTypeError(
            f"image is a {type(image).__name__}; pass a Pillow image, or call gcscale.resize(like='pillow')"
        )
    if reducing_gap is not None:
        raise ArgumentError(
            f"reducing_gap={reducing_gap} is not supported; drop it, or call image.reduce first"
        )
    size = width_and_height("size", size)[::-1]
    if box is not None:
        box = _float32_box(box)
    if filter == "nearest" or image.mode != "PA":
        return resize(image, size, filter=filter, like=like, box=box, backend=backend)

    from gcscale import pillow_images

    # Pillow filters these indices, though not those of mode P.
    pixels = resize(pillow_images.to_array(image), size, filter=filter, like=like, box=box, backend=backend)
    return pillow_images.from_array(pixels, image)


def _float32_box(box: Any) -> Any:
    """Pillow rounds a box to float32 before it checks it against the image."""
    try:
        return tuple(np.array(box, np.float32).tolist())
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"box is {box!r}; give (left, top, right, bottom)") from None
