"""The options of `resize`, parsed and checked once for a kind of tensor.

A data loader brings a new size with every image, so each size is then planned with nothing more than a look
at the limits.
"""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

from gcscale.conventions import resolve
from gcscale.conventions.planner import PlanParts, apply_recipe, choose_recipe, make_plan
from gcscale.conventions.stretch_planner import MOST_ITEMS, StretchPlanner
from gcscale.core.errors import ArgumentError
from gcscale.core.layout import resized_shape
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, DataType, Size
from gcscale.core.valid_region import result_region
from gcscale.core.validation import MAX_SIDE, MAX_TENSOR_BYTES, filters_float64
from gcscale.operands.container import Container
from gcscale.options import Options, parse_quantization
from gcscale.runtime import backends, bind
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.workload import Call, check_workload
from gcscale.support.cache import BoundedCache

_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_QUANTIZED = {data_type.plain: data_type for data_type in DataType if data_type.is_quantized}
KEPT_REGIMES = 16
_FEW_SIZES = 4
_stretch_planners: BoundedCache[Hashable, StretchPlanner] = BoundedCache(max_entries=8)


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
        plan, dst = self.plan(size, src, backend, device)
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

    def plan(self, size: Any, src: TensorInfo, backend: str, device: Any = None) -> tuple[Plan, TensorInfo]:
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
        if len(self._recipes) < KEPT_REGIMES:
            self._recipes[regime] = recipe
        images = math.prod(shape[:-3])
        may_itemise = backend in backends.GPU_BACKENDS and self._is_among_new_sizes(shape, is_new)
        if may_itemise and 0 < images <= MOST_ITEMS and backends.is_hardware(backend, device):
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
