"""`PIL.Image.Image.resize`."""

import math
import sys
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gcscale.api import resize
from gcscale.compat.arguments import look_up, width_and_height
from gcscale.conventions.pillow import Pillow, release_of
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.validation import check_box
from gcscale.operands.kinds import is_pillow_image
from gcscale.options import parse_size


class _Resampling(NamedTuple):
    filter: str
    radius: float  # in output pixels
    magic_kernel: int | None = None


_RESAMPLINGS = {
    None: _Resampling("bicubic", 2),
    0: _Resampling("nearest", 0),
    1: _Resampling("lanczos", 3),
    2: _Resampling("bilinear", 1),
    3: _Resampling("bicubic", 2),
    4: _Resampling("box", 0.5),
    5: _Resampling("hamming", 1),
    6: _Resampling("bicubic", 2.5, 2013),
    7: _Resampling("bicubic", 4.5, 2021),
}
_KNOWN = "Image.Resampling's members (0 to 7)"
_PREMULTIPLIED = {"RGBA": "RGBa", "LA": "La"}


def pil_resize(
    image: Any,
    size: Any,
    resample: int | None = None,
    box: Any = None,
    reducing_gap: float | None = None,
    *,
    backend: str = "auto",
) -> Any:
    """`image.resize(size, resample, box, reducing_gap)`, with the bytes of the Pillow that is installed.

    `size` is (width, height).
    """
    resampling = look_up("resample", resample, _RESAMPLINGS, _KNOWN)
    if not is_pillow_image(image):
        raise ArgumentTypeError(
            f"image is a {type(image).__name__}; pass a Pillow image, or call gcscale.resize(like='pillow')"
        )
    size = width_and_height("size", size)
    like = _convention(sys.modules["PIL"].__version__, resampling.magic_kernel)
    if reducing_gap is not None:
        if not (isinstance(reducing_gap, Real) and reducing_gap >= 1):
            raise ArgumentError(f"reducing_gap is {reducing_gap!r}; give a number of at least 1")
        # Pillow takes one step for indices, and before release 13 for straight alpha too.
        one_step = image.mode in ("1", "P") or (image.mode in _PREMULTIPLIED and like.release < 13)
        if resampling.filter != "nearest" and not one_step:
            reduced, box = _reduce(image, size, box, resampling.radius, reducing_gap)
            result = pil_resize(reduced, size, resample, box, backend=backend)
            return result if result.mode == image.mode else result.convert(image.mode)
    size, filter = size[::-1], resampling.filter
    if box is not None:
        box = _float32_box(box)
    if filter == "nearest" or image.mode != "PA":
        return resize(image, size, filter=filter, like=like, box=box, backend=backend)

    from gcscale.operands import pillow  # it imports Pillow

    # Pillow filters these indices, though not those of mode P.
    pixels = resize(pillow.to_array(image), size, filter=filter, like=like, box=box, backend=backend)
    return pillow.from_array(pixels, image)


@cache
def _convention(version: str, magic_kernel: int | None) -> Pillow:
    return Pillow(release_of(version), magic_kernel)


def _reduce(image: Any, size: tuple[int, int], box: Any, radius: float, gap: float) -> tuple[Any, Any]:
    """The image shrunk by whole factors to no less than `gap` times `size`, and where `box` then lies.

    `Image.reduce` does the shrinking: it only sums blocks, and rounds each mode in its own way.
    """
    parse_size(size)
    box = (0, 0, *image.size) if box is None else box
    check_box(_float32_box(box), image.height, image.width)
    steps = [(box[axis + 2] - box[axis]) / size[axis] for axis in (0, 1)]
    factors = [int(step / gap) or 1 for step in steps]
    if factors == [1, 1]:
        return image, box
    margins = [(radius - 0.5) * step for step in steps]  # what the filter reads beyond the box
    starts = [max(0, int(box[axis] - margins[axis])) for axis in (0, 1)]
    ends = [min(image.size[axis], math.ceil(box[axis + 2] + margins[axis])) for axis in (0, 1)]
    if image.mode.startswith("I;16"):
        raise ArgumentError(f"Pillow cannot reduce mode {image.mode}; drop reducing_gap")
    if image.mode in _PREMULTIPLIED:
        image = image.convert(_PREMULTIPLIED[image.mode])
    moved = [(edge - starts[index % 2]) / factors[index % 2] for index, edge in enumerate(box)]
    return image.reduce(tuple(factors), (*starts, *ends)), moved


def _float32_box(box: Any) -> Any:
    """Pillow rounds a box to float32 before it checks it against the image."""
    try:
        left, top, right, bottom = np.array(box, np.float32).tolist()
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"box is {box!r}; give (left, top, right, bottom)") from None
    return left, top, right, bottom
