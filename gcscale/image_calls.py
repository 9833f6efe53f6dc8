"""Planning the resize of a Pillow image, whose mode decides how it is filtered."""

from typing import Any

import numpy as np

from gcscale import calls
from gcscale.conventions import resolve
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy
from gcscale.core.validation import check_box
from gcscale.options import Options, parse_filter
from gcscale.runtime import backends
from gcscale.runtime.workload import Workload


def plan(
    image: Any, out: None, options: Options, data_type: DataType | None
) -> tuple[calls.Call, Workload | None]:
    from gcscale import pillow_images

    mode, convention = image.mode, resolve(options.like)
    if options.layout not in (None, "HW", "HWC"):
        raise ArgumentError(f"layout is {options.layout!r} but a Pillow image is HW or HWC; drop layout")
    if options.alpha and mode not in (*pillow_images.ALPHA_MODES, "PA"):
        raise ArgumentError(f"alpha=True but mode {mode} has no straight alpha; drop alpha")
    filters = parse_filter(options.filter, convention) is not InterpolationPolicy.NEAREST_NEIGHBOR
    if filters and mode in pillow_images.INDEXED_MODES:
        filters, options = False, options._replace(filter="nearest", antialias=None)
    options = options._replace(layout=None, alpha=filters and mode in pillow_images.ALPHA_MODES)
    like = convention.name
    knows_images = like.startswith(("gcscale", "pillow"))
    if options.alpha and not knows_images:
        raise ArgumentError(
            f"like={like!r} cannot premultiply the alpha of mode {mode}; "
            "pass np.asarray(image) to filter it as one more channel"
        )
    # A constant has one value a band, and other libraries' rules may depend on the number of channels.
    constant = options.border in ("constant", BorderMode.CONSTANT) or options.border_value
    to_array, from_array = pillow_images.to_array, pillow_images.from_array
    if filters and mode == "I":
        return lambda image, _: from_array(_filter_int32(to_array(image), options, convention), image), None
    shape, dtype = pillow_images.layout_of(image)
    padded = (knows_images and not constant) or len(image.getbands()) in (1, 4)
    stand_in = np.broadcast_to(np.zeros((), dtype), shape if padded else (*shape[:2], len(image.getbands())))
    execute, workload = calls.plan_call(stand_in, None, options, None)
    if not padded:
        return lambda image, _: from_array(execute(to_array(image), None), image), workload
    pixels_of, filled = pillow_images.pixels_of, pillow_images.filled
    return lambda image, _: filled(execute(pixels_of(image, shape, dtype), None), image), workload


def _filter_int32(pixels: Array, options: Options, convention: Convention) -> Array:
    """In float64, which holds every int32. Pillow rounds after each pass, halves away from zero."""
    from gcscale.conventions.pillow import Pillow

    if backends.requested(options.backend) == "gles":
        raise ArgumentTypeError(
            "the gles backend cannot filter mode I; convert the image to F or I;16, or use another backend"
        )
    values, limits = pixels.astype(np.float64), DataType.S32.limits
    if not isinstance(convention, Pillow):
        result: Array = np.clip(np.rint(calls.run(values, None, options)), *limits)
        return result
    (height, width), request = pixels.shape, options.request(convention)
    if request.box is not None:
        check_box(request.box, height, width)
    final_size = options.output_size(request, convention, height, width)
    for size, box in convention.passes((height, width), final_size, request.box):
        values = calls.run(values, None, options._replace(size=size, scale=None, box=box))
        values = np.clip(np.trunc(values + np.copysign(0.5, values)), *limits)
    return values
