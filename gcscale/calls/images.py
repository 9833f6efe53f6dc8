"""`resize` of a Pillow image: its pixels as an array, with the options that its mode calls for."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gcscale.calls.lookup import find_call
from gcscale.conventions import resolve
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy
from gcscale.core.validation import check_box
from gcscale.options import Options, frozen, parse_filter
from gcscale.runtime import backends, bind
from gcscale.support.cache import BoundedCache

_ImageResizer = Callable[[Any, Any], Any]  # from a Pillow image and a size

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_image_resizers: BoundedCache[Hashable, _ImageResizer] = BoundedCache(max_entries=64)


def resize_image(image: Any, options: tuple[Any, ...]) -> Any:
    image.load()  # which may change its mode
    key, size = (image.mode, options[1:]), options[0]
    found = _image_resizers.get(key)
    if found is None:
        parsed = Options._make(map(frozen, options))
        found = _image_resizers.put((image.mode, parsed[1:]), _resizer_for_mode(image, parsed))
    return found(image, size)


def _resizer_for_mode(image: Any, options: Options) -> _ImageResizer:
    from gcscale.operands import pillow  # it imports Pillow

    mode, convention = image.mode, resolve(options.like)
    if options.layout not in (None, "HW", "HWC"):
        raise ArgumentError(f"layout is {options.layout!r} but a Pillow image is HW or HWC; drop layout")
    if options.alpha and mode not in (*pillow.ALPHA_MODES, "PA"):
        raise ArgumentError(f"alpha=True but mode {mode} has no straight alpha; drop alpha")
    filters = parse_filter(options.filter, convention) is not _NEAREST
    if filters and mode in pillow.INDEXED_MODES:
        filters, options = False, options._replace(filter="nearest", antialias=None)
    options = options._replace(layout=None, alpha=filters and mode in pillow.ALPHA_MODES)
    like = convention.name
    knows_images = like.startswith(("gcscale", "pillow"))
    if options.alpha and not knows_images:
        raise ArgumentError(
            f"like={like!r} cannot premultiply the alpha of mode {mode}; "
            "pass np.asarray(image) to filter it as one more channel"
        )
    # Pillow's own four bytes a pixel are quickest. But a constant has one value a band, and other libraries'
    # rules may depend on the number of channels.
    constant = options.border in ("constant", BorderMode.CONSTANT) or options.border_value
    padded, others = knows_images and not constant, options[1:]

    def resize(image: Any, size: Any) -> Any:
        pixels = pillow.to_array(image, padded=padded)
        if filters and mode == "I":
            return pillow.from_array(_filter_int32(pixels, options._replace(size=size), convention), image)
        return pillow.from_array(_resize_array(pixels, (size, *others)), image)

    return resize


def _resize_array(array: Array, options: tuple[Any, ...]) -> Any:
    return bind.call(((array.shape, array.dtype, array.strides), None, options), array, None, find_call)


def _filter_int32(pixels: Array, options: Options, convention: Convention) -> Array:
    """In float64, which holds every int32. Pillow rounds after each pass, halves away from zero."""
    from gcscale.conventions.pillow import Pillow  # like every convention, imported when first used

    if backends.requested(options.backend) not in ("auto", "cpu", "reference"):
        raise ArgumentTypeError(
            "a GPU backend cannot filter mode I; convert the image to F or I;16, or use another backend"
        )
    values, limits = pixels.astype(np.float64), DataType.S32.limits
    if not isinstance(convention, Pillow):
        result: Array = np.clip(np.rint(_resize_array(values, options)), *limits)
        return result
    (height, width), request = pixels.shape, options.request(convention)
    if request.box is not None:
        check_box(request.box, height, width)
    final_size = options.output_size(request, convention, height, width)
    for size, box in convention.passes((height, width), final_size, request.box):
        values = _resize_array(values, options._replace(size=size, scale=None, box=box))
        values = np.clip(np.trunc(values + np.copysign(0.5, values)), *limits)
    return values
