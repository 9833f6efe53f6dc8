"""From the arguments of `resize` to a call that the binder keeps.

A data loader brings a new size with every image, so the work is in two parts. A `Resizer` is the options,
parsed and checked once for a kind of tensor. It then plans each size with nothing more than a look at the
limits.
"""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from gcscale.conventions import resolve
from gcscale.conventions.planner import SizePlanner
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_layout, resized_shape
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, BorderMode, DataLayout, DataType, InterpolationPolicy
from gcscale.core.valid_region import result_region
from gcscale.core.validation import MAX_SIDE, MAX_TENSOR_BYTES, check_box, filters_float64
from gcscale.operands.container import Container
from gcscale.operands.kinds import open_tensor
from gcscale.options import Options, frozen, parse_filter, parse_quantization
from gcscale.runtime import backends, bind
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.workload import Call, check_workload
from gcscale.support.cache import BoundedCache

# The signatures of `src` and `out`, and the fields of `Options`.
Key = tuple[Hashable, Hashable, tuple[Any, ...]]
_ImageResizer = Callable[[Any, Any], Any]  # from a Pillow image and a size

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_LAYOUT = Options._fields.index("layout")
_QUANTIZED = {data_type.plain: data_type for data_type in DataType if data_type.is_quantized}
_resizers: "BoundedCache[Hashable, Resizer]" = BoundedCache(max_entries=64)
_image_resizers: BoundedCache[Hashable, _ImageResizer] = BoundedCache(max_entries=64)


class Resizer:
    """Every option but the size, for sources of one type, layout, number of channels and quantisation."""

    def __init__(self, options: Options, src: TensorInfo, out: TensorInfo | None) -> None:
        """`out` describes a GCTensor that is to take the result."""
        self._options, self._convention = options, resolve(options.like)
        self._request = options.request(self._convention)
        self._info = self._convention.kernel_info(self._request)
        self._before = parse_quantization("quantization", options.quantization) or src.quantization
        after = parse_quantization("out_quantization", options.out_quantization) or (out and out.quantization)
        if after is not None and self._before is None:
            raise ArgumentError(
                "out_quantization needs the source's too; pass quantization=(scale, zero_point)"
            )
        self._after = after or self._before
        self._data_type = _QUANTIZED.get(src.data_type, src.data_type) if self._before else src.data_type
        self._filters_float64 = filters_float64(src, self._info)
        self._latest_dst: TensorInfo | None = None  # most data sets go to one size
        self._planner = SizePlanner(self._info)
        self._checked_for: set[str] = set()  # the backends on which the options have passed

    def bind(
        self, size: Any, src: TensorInfo, layout: DataLayout, source: Container, out: Container | None
    ) -> tuple[Call, Plan]:
        """`src` is `source`'s own description, and is changed."""
        device = source.device or (out.device if out is not None else None)
        backend = backends.select(self._options.backend, device, float64=self._filters_float64)
        plan, dst = self.plan(size, src, backend)
        if out is not None:
            dst = bind.laid_out(dst, out.describe(layout).data_layout if out.layout is None else layout)
        if device is not None:
            dst = dst.clone()
            dst.valid_region = result_region(src, dst, self._info, plan)
        workload = bind.create_workload(plan, src, dst, source, out, backend)
        return workload.bind(source, out, layout, layout), plan

    def plan(self, size: Any, src: TensorInfo, backend: str) -> tuple[Plan, TensorInfo]:
        """With a description of the result, which other sizes may share. `src` is changed."""
        info, shape, layout = self._info, src.shape, src.data_layout
        src_size: Any = shape[-3:-1] if layout is _NHWC else shape[-2:]
        if size is None or self._request.scale is not None:
            size = self._options._replace(size=size).output_size(self._request, self._convention, *src_size)
        src.data_type, src.quantization = self._data_type, self._before
        dst, dst_shape = self._latest_dst, resized_shape(shape, layout, size)
        is_new = dst is None or dst.shape != dst_shape
        if dst is None or is_new:
            dst = TensorInfo(dst_shape, self._data_type, layout, self._after)
        ordinary = _is_ordinary(src) and (not is_new or _is_ordinary(dst))
        if backend not in self._checked_for or info.box or not ordinary:
            descriptor = ResizeDescriptor(size[1], size[0], data_layout=layout, kernel_info=info)
            check_workload(backend, src, dst, descriptor)
            self._checked_for.add(backend)
        self._latest_dst = dst
        return self._planner.plan(src, dst, src_size, size), dst


def _is_ordinary(tensor: TensorInfo) -> bool:
    """Whether it is plainly within the limits. Any other gets the whole check."""
    fits = 0 < math.prod(tensor.shape) * tensor.data_type.size_bytes <= MAX_TENSOR_BYTES
    return fits and max(tensor.shape) <= MAX_SIDE and tensor.all_valid


def find_call(key: Key, src: Any, out: Any) -> Call:
    """The call for arguments that the binder's cache did not have as they were given."""
    source, target = open_tensor(src), None if out is None else open_tensor(out, "out")
    src_key, out_key, given = key
    if source.layout is None:
        layout = parse_layout(given[_LAYOUT], source.shape)
    else:
        layout = _own_layout(source.layout, source.shape, given[_LAYOUT])
    info = source.describe(layout)
    out_info = None if target is None or target.layout is None else target.describe(layout)
    shape, data_layout = info.shape, info.data_layout
    channels = shape[-1] if data_layout is _NHWC else shape[-3] if len(shape) > 2 else 1
    kind = info.data_type, data_layout, channels, info.quantization, out_info and out_info.quantization
    try:
        resizer = _resizers.get((kind, given[1:]))
    except TypeError:  # a list or an array among the options
        resizer = None
    if resizer is None:
        # Only frozen options are kept, so that no key changes when a caller's list or tensor does.
        options = Options._make(map(frozen, given))
        key = src_key, out_key, tuple(options)
        try:
            if found := bind.cache.get(key):
                return found
        except TypeError:  # an option that cannot be hashed even so, which parsing will name
            return Resizer(options, info, out_info).bind(given[0], info, layout, source, target)[0]
        resizer = _resizers.get_or_create((kind, options[1:]), lambda: Resizer(options, info, out_info))
    return bind.keep(key, *resizer.bind(given[0], info, layout, source, target))


def _own_layout(layout: DataLayout, shape: tuple[int, ...], given: Any) -> DataLayout:
    if given is not None and parse_layout(given, shape) is not layout:
        raise ArgumentError(
            f"layout is {given!r} but the GCTensor is {layout.value}; give the layout to to_device"
        )
    return layout


def resize_image(image: Any, options: tuple[Any, ...]) -> Any:
    """A Pillow image is resized as an array, with the options that its mode calls for."""
    image.load()  # which may change its mode
    key, size = (image.mode, options[1:]), options[0]
    try:
        found = _image_resizers.get(key)
    except TypeError:  # a list or an array among the options
        found = None
    if found is None:
        parsed = Options._make(map(frozen, options))
        found = _resizer_for_mode(image, parsed)
        with suppress(TypeError):
            _image_resizers.put((image.mode, parsed[1:]), found)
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
