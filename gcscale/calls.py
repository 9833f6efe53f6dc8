"""From the arguments of `resize` to a call that the binder keeps.

A data loader brings a new size with every image, so the work is in two parts. A `Resizer` is the options,
parsed and checked once for a kind of tensor. It then plans each size with nothing more than a look at the
limits. On the CPU, arrays of later sizes need no plan at all.
"""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import empty, ndarray

from gcscale.conventions import resolve
from gcscale.conventions.planner import PlanParts, apply_recipe, choose_recipe, common_recipe, make_plan
from gcscale.conventions.stretch_planner import StretchPlanner
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_layout, resized_shape
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, BorderMode, DataLayout, DataType, InterpolationPolicy, Size
from gcscale.core.valid_region import result_region
from gcscale.core.validation import MAX_SIDE, MAX_TENSOR_BYTES, check_box, filters_float64
from gcscale.operands.container import Container
from gcscale.operands.device import is_hardware
from gcscale.operands.host import TO_CHANNELS_FIRST, HostArray
from gcscale.operands.kinds import open_tensor
from gcscale.options import Options, frozen, parse_filter, parse_quantization
from gcscale.runtime import backends, bind
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.workload import Call, check_workload
from gcscale.support.cache import BoundedCache

if TYPE_CHECKING:
    from gcscale.cpu.new_sizes import JobTemplate

# The signatures of `src` and `out`, and the fields of `Options`.
Key = tuple[Hashable, Hashable, tuple[Any, ...]]
_ImageResizer = Callable[[Any, Any], Any]  # from a Pillow image and a size

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_LAYOUT = Options._fields.index("layout")
_QUANTIZED = {data_type.plain: data_type for data_type in DataType if data_type.is_quantized}
_KEPT_REGIMES = 16
_FEW_SIZES, _MOST_ITEMS = 4, 16  # a larger batch repays a plan of its own
_LEAST_SIDE = 8  # a smaller image's planes may lie so near that they need other code
_resizers: "BoundedCache[Hashable, Resizer]" = BoundedCache(max_entries=64)
_stretch_planners: BoundedCache[Hashable, StretchPlanner] = BoundedCache(max_entries=8)
_image_resizers: BoundedCache[Hashable, _ImageResizer] = BoundedCache(max_entries=64)


class Resizer:
    """Every option but the size, for sources of one type, layout, number of channels and quantisation."""

    def __init__(self, options: Options, src: TensorInfo, out: TensorInfo | None) -> None:
        """`out` describes a GCTensor that is to take the result."""
        self._options, self.convention = options, resolve(options.like)
        self._request = options.request(self.convention)
        self.info = self.convention.kernel_info(self._request)
        self._before = parse_quantization("quantization", options.quantization) or src.quantization
        after = parse_quantization("out_quantization", options.out_quantization) or (out and out.quantization)
        if after is not None and self._before is None:
            raise ArgumentError(
                "out_quantization needs the source's too; pass quantization=(scale, zero_point)"
            )
        self._after = after or self._before
        self._data_type = _QUANTIZED.get(src.data_type, src.data_type) if self._before else src.data_type
        self._filters_float64 = filters_float64(src, self.info)
        self._latest_dst: TensorInfo | None = None  # most data sets go to one size
        self._recipes: dict[int, PlanParts] = {}  # by regime
        self._seen: set[tuple[int, ...]] = set()  # the latest shapes of sources, on a GPU
        self._new_sizes = 0  # how many of them have gone to the latest shape of result
        self._checked_for: set[str] = set()  # the backends on which the options have passed

    def bind(
        self, size: Any, src: TensorInfo, layout: DataLayout, source: Container, out: Container | None
    ) -> tuple[Call, Plan]:
        """`src` is `source`'s own description, and is changed. A call whose plan has items is for one use."""
        device = source.device or (out.device if out is not None else None)
        backend = backends.select(self._options.backend, device, float64=self._filters_float64)
        plan, dst = self.plan(size, src, backend, is_hardware(device) and backend in ("gles", "cuda"))
        if out is not None:
            dst = bind.laid_out(dst, out.describe(layout).data_layout if out.layout is None else layout)
        if not plan.uniform:
            workload = bind.create_workload(plan, src, dst, source, out, backend)
            return partial(workload.execute_in, layout, layout), plan
        if device is not None:
            dst = dst.clone()
            dst.valid_region = result_region(src, dst, self.info, plan)
        workload = bind.create_workload(plan, src, dst, source, out, backend)
        return workload.bind(source, out, layout, layout), plan

    def plan(self, size: Any, src: TensorInfo, backend: str, on_gpu: bool = False) -> tuple[Plan, TensorInfo]:
        """With a description of the result, which other sizes may share. `src` is changed.

        On a GPU, a size that is one of a stream of new ones gets a `StretchPlanner`'s plan.
        """
        info, shape, layout = self.info, src.shape, src.data_layout
        src_size: Any = shape[-3:-1] if layout is _NHWC else shape[-2:]
        if size is None or self._request.scale is not None:
            size = self.output_size(size, src_size)
        src.data_type, src.quantization = self._data_type, self._before
        dst, dst_shape = self._latest_dst, resized_shape(shape, layout, size)
        is_new = dst is None or dst.shape != dst_shape
        if dst is None or is_new:
            dst = self.describe(dst_shape, layout, True)
        ordinary = _is_ordinary(src) and (not is_new or _is_ordinary(dst))
        if backend not in self._checked_for or info.box or not ordinary:
            descriptor = ResizeDescriptor(size[1], size[0], data_layout=layout, kernel_info=info)
            check_workload(backend, src, dst, descriptor)
            self._checked_for.add(backend)
        self._latest_dst = dst
        if info.box or not src.all_valid:  # regimes do not cover these
            return make_plan(src, dst, info), dst
        regime = self.convention.regime(info, src_size, size)
        recipe = self._recipes.get(regime) or choose_recipe(src, dst, info)
        if len(self._recipes) < _KEPT_REGIMES:
            self._recipes[regime] = recipe
        images = math.prod(shape[:-3])
        if on_gpu and self._is_among_new_sizes(shape, is_new) and 0 < images <= _MOST_ITEMS:
            planner = _stretch_planners.get((self, regime, size))
            if planner is None:
                planner = _stretch_planners.put(
                    (self, regime, size), StretchPlanner(recipe, size, info.widens)
                )
                bind.holders.add(planner)
            return planner.plan(images, src_size), dst
        return apply_recipe(*recipe, src_size, size), dst

    def _is_among_new_sizes(self, shape: tuple[int, ...], result_is_new: bool) -> bool:
        """Whether several shapes have lately gone to this one result, and this is not one of them."""
        if result_is_new or self.info.border_mode is BorderMode.UNDEFINED or self.info.scale:
            self._new_sizes = 0
        if shape in self._seen:
            return False
        if len(self._seen) > bind.cache.max_entries:
            self._seen.clear()
        self._seen.add(shape)
        self._new_sizes += 1
        return self._new_sizes > _FEW_SIZES

    def output_size(self, size: Any, src_size: Size) -> Size:
        return self._options._replace(size=size).output_size(self._request, self.convention, *src_size)

    def describe(self, shape: tuple[int, ...], layout: DataLayout, is_result: bool = False) -> TensorInfo:
        return TensorInfo(shape, self._data_type, layout, self._after if is_result else self._before)


def _is_ordinary(tensor: TensorInfo) -> bool:
    """Whether it is plainly within the limits. Any other gets the whole check."""
    fits = 0 < math.prod(tensor.shape) * tensor.data_type.size_bytes <= MAX_TENSOR_BYTES
    return fits and max(tensor.shape) <= MAX_SIDE and tensor.all_valid


class _NewSizes:
    """Calls on the CPU for host arrays that differ only in their sizes. They are made with no plan, and only
    those for a size that comes again are kept."""

    def __init__(self, resizer: Resizer, layout: DataLayout, memory_layout: DataLayout) -> None:
        self._resizer, self._layout, self._memory_layout = resizer, layout, memory_layout
        self._templates: dict[int, JobTemplate] = {}  # by regime
        self._common: JobTemplate | None = None  # one for every regime
        self._seen: set[Hashable] = set()

    def find(self, key: Key, array: Array, view: Array, out: Any) -> Call | None:
        """`view` is `array` as (batch, height, width, channels). None for what needs a plan."""
        resizer, size, (batch, height, width, channels) = self._resizer, key[2][0], view.shape
        if size is None or resizer.info.scale:
            size = resizer.output_size(size, (height, width))
        (rows, columns), dtype, moves = size, array.dtype, self._layout is not self._memory_layout
        lengths = height, width, rows, columns
        longest = max(lengths)
        if min(lengths) < _LEAST_SIDE or not 0 < batch * longest * longest * channels * 8 <= MAX_TENSOR_BYTES:
            return None  # a plan checks the limits
        whole = (batch, rows, columns, channels) if self._memory_layout is _NHWC else (batch, channels, *size)
        shape = whole[-array.ndim :]
        if out is not None and (moves or type(out) is not ndarray or not _is_plain(out, shape, dtype)):
            return None

        if len(seen := self._seen) > bind.cache.max_entries:
            seen.clear()
        is_repeated = lengths in seen
        seen.add(lengths)
        if is_repeated and abs(width - 2 * columns) < 2 and abs(height - 2 * rows) < 2:
            return None  # a plan has a shortcut for halving
        template = self._common or self._find_template(view, whole, size)
        if (job := template.create_job(view, rows, columns, is_repeated)) is None:
            return None
        run, general = job.checked_run(), None

        def call(src: Any, out: Any) -> Any:
            nonlocal general
            result, plain = empty(shape, dtype) if out is None else out, type(src) is ndarray
            may_run = not profiling and (out is None or out.flags.writeable)
            if may_run and run(src if plain else src.array, result):
                if moves:
                    result = result.transpose(TO_CHANNELS_FIRST[result.ndim])
                return result if plain or out is not None else src.wrap(result, src.data_type)
            general = general or self._bind(key[2][0], src, out)
            return general(src, out)

        return bind.cache.put(key, call, job.size_bytes) if is_repeated else call

    def _bind(self, size: Any, src: Any, out: Any) -> Call:
        """A call that can copy the arrays, be timed, or say what is wrong."""
        source, target, layout = open_tensor(src), None if out is None else HostArray(out), self._layout
        return self._resizer.bind(size, source.describe(layout), layout, source, target)[0]

    def _find_template(self, view: Array, dst_shape: tuple[int, ...], size: Size) -> "JobTemplate":
        resizer, layout = self._resizer, self._memory_layout
        regime = resizer.convention.regime(resizer.info, view.shape[1:3], size)
        if (template := self._templates.get(regime)) is None:
            from gcscale.cpu.new_sizes import JobTemplate  # it needs the `cpu` extra

            shape = view.shape if layout is _NHWC else view.transpose(0, 3, 1, 2).shape
            descriptions = resizer.describe(shape, layout), resizer.describe(dst_shape, layout, True)
            common = common_recipe(*descriptions, resizer.info)
            recipe = common or choose_recipe(*descriptions, resizer.info)
            template = JobTemplate(*recipe, view, as_nhwc(empty(dst_shape, view.dtype), layout))
            self._common = common and template
            if len(self._templates) < _KEPT_REGIMES:
                self._templates[regime] = template
        return template


def _is_plain(out: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return out.shape == shape and out.dtype == dtype and out.flags.c_contiguous


def find_call(key: Key, src: Any, out: Any) -> Call:
    """The call for arguments that the binder's cache did not have as they were given."""
    array, given = src.array if type(src) is HostArray else src, key[2]
    if type(array) is not ndarray:
        return _bind(key, src, out, None)
    view = as_nhwc(array, parse_layout(given[_LAYOUT], array.shape))
    _, row, pixel, channel = view.strides
    if not (0 < abs(pixel) <= abs(row) and array.flags.aligned):
        return _bind(key, src, out, None)
    # All that the CPU kernel's code depends on. The distance between planes changes with the size.
    near = abs(channel) < abs(pixel) + _LEAST_SIDE**2 - 1
    kind = array.dtype, array is src or src.data_type, array.ndim, view.shape[3], pixel, near and (channel,)
    found: Any = bind.cache.get((kind, given[1:]))
    if found is None:
        return _bind(key, src, out, kind if array.dtype.isnative else None)
    return found.find(key, array, view, out) or _bind(key, src, out, None)


def _bind(key: Key, src: Any, out: Any, array_kind: Hashable) -> Call:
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
    resizer = _resizers.get((kind, given[1:]))
    if resizer is None:
        # Only frozen options are kept, so that no key changes when a caller's list or tensor does.
        options = Options._make(map(frozen, given))
        if found := bind.cache.get(key := (src_key, out_key, tuple(options))):
            return found
        resizer = _resizers.get_or_create((kind, options[1:]), lambda: Resizer(options, info, out_info))
    call, plan = resizer.bind(given[0], info, layout, source, target)
    if plan.uniform:
        bind.keep(key, call, plan)
    on_cpu = array_kind and (target is None or target.device is None) and backends.select(given[-1]) == "cpu"
    if on_cpu and not resizer.info.box:
        new_sizes: Any = _NewSizes(resizer, layout, data_layout)
        bind.cache.put((array_kind, key[2][1:]), new_sizes)
    return call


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
