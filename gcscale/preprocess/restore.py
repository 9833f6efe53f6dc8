"""A model's mask, resized back over the frame that it came from."""

import math
import os
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gcscale import containers
from gcscale.conventions.exact import Exact
from gcscale.core.cache import BoundedCache
from gcscale.core.convention import AxisRule, Source
from gcscale.core.errors import ArgumentError, DeviceError
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import parse_data_type, parse_layout, resized_shape
from gcscale.core.plan import Plan, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, InterpolationPolicy, Size
from gcscale.core.validation import check_border_value, filters_float64
from gcscale.options import FILTERS, frozen, parse_choice
from gcscale.runtime import backends
from gcscale.runtime.operands import is_device_tensor
from gcscale.runtime.workload import Workload, check_workload

_workloads: BoundedCache[Hashable, Workload] = BoundedCache(max_entries=32)
os.register_at_fork(after_in_child=_workloads.clear)


class Mapping(NamedTuple):
    """One axis of a placement: `length` pixels from `start` of the frame became `scaled` from `offset`."""

    frame: int
    start: int
    length: int
    scaled: int
    offset: int
    extent: int  # of the model's input

    def edges(self, mask: int) -> tuple[float, float]:
        """Where the picture starts and ends in a mask of this length."""
        return self.offset * mask / self.extent, (self.offset + self.scaled) * mask / self.extent

    def content(self, mask: int) -> tuple[int, int]:
        """The mask's pixels that saw any of the picture. What the model made of the padding is never read."""
        low, high = self.edges(mask)
        return max(math.floor(low), 0), min(math.ceil(high), mask)

    def table(self, rule: AxisRule, mask: int) -> tuple[int, AxisTable]:
        """Where in the frame the pixels start whose centres the model saw, and their table."""
        first, end = (
            -((self.scaled - 2 * (edge - self.offset) * self.length) // (2 * self.scaled))
            for edge in (0, self.extent)
        )
        first, end = max(first, 0, -self.start), min(end, self.length, self.frame - self.start)
        if first >= end:
            return 0, rule(mask, 1).part(0, 0)
        return self.start + first, rule(mask, self.length).part(first, end)


def restore(
    mask: Any, y: Mapping, x: Mapping, layout: Any, usual: DataLayout, filter: Any, fill: Any, backend: str
) -> Any:
    data, wrap, data_type = containers.unwrap(mask, "mask")
    if not is_device_tensor(data):
        found = _guess_layout(data.shape, (y.extent, x.extent), usual) if layout is None else layout
        layout = parse_layout(found, data.shape)
        if containers.is_foreign(data):
            data = data.read(layout)
    on_device = is_device_tensor(data)
    if not on_device and _no_masks(data.shape, layout):
        return wrap(np.empty(resized_shape(data.shape, layout, (y.frame, x.frame)), data.dtype))
    src = (
        data.info.clone()
        if on_device
        else TensorInfo(data.shape, data_type or parse_data_type(data.dtype), layout)
    )
    kind = "bilinear" if src.data_type.is_float or src.quantization else "nearest"
    policy: InterpolationPolicy = parse_choice("filter", kind if filter is None else filter, FILTERS)
    info = ScaleKernelInfo(policy, BorderMode.CONSTANT, frozen(fill), antialias=True, convention=Exact())
    backend = backends.requested(backend, on_device=on_device)
    if backend == "gles" and not on_device and filters_float64(src, info):
        backend = "cpu" if backends.has_numba() else "reference"  # `restore` has no backend to change
    key = (src.shape, src.data_type, src.data_layout, src.padding, src.quantization, y, x, info, backend)
    workload = _workloads.get_or_create(key, lambda: _create_workload(src, y, x, info, backend))
    try:
        return wrap(workload.execute(data))
    except DeviceError:
        _workloads.clear()  # they may hold objects of a lost context
        raise


def _no_masks(shape: tuple[int, ...], layout: DataLayout) -> bool:
    """A model that gives a channel for each object may have found none."""
    return len(shape) > 2 and shape[-1 if layout is DataLayout.NHWC else -3] == 0


def _guess_layout(shape: tuple[int, ...], size: Size, usual: DataLayout) -> DataLayout:
    """The layout under which the mask has the model's size, or failing that, its proportions."""
    if len(shape) < 3:
        return DataLayout.NCHW
    sides = {DataLayout.NCHW: shape[-2:], DataLayout.NHWC: shape[-3:-1]}
    same = [layout for layout, found in sides.items() if found == size]
    # A strided model rounds each side by less than a pixel.
    similar = [layout for layout, (h, w) in sides.items() if abs(h * size[1] - w * size[0]) < sum(size)]
    fitting = same or similar
    if not fitting and shape[-1] <= 4:  # as in `resize`
        return DataLayout.NHWC
    if not fitting:
        raise ArgumentError(f"a mask of shape {shape} is not in proportion to {size}; pass its layout")
    return fitting[0] if len(fitting) == 1 else usual


def _create_workload(
    src: TensorInfo, y: Mapping, x: Mapping, info: ScaleKernelInfo, backend: str
) -> Workload:
    shape = resized_shape(src.shape, src.data_layout, (y.frame, x.frame))
    dst = TensorInfo(shape, src.data_type, src.data_layout, src.quantization)
    check_border_value("fill", info, src.data_type, src.axes.channels)
    check_workload(backend, src, dst, info)
    _, height, width, channels = src.axes
    (top, bottom), (left, right) = y.edges(height), x.edges(width)
    source = Source(height, width, channels, src.data_type, True, y.content(height), x.content(width))
    inner = replace(info, border_mode=BorderMode.EXCLUDE, box=(left, top, right, bottom))
    recipe = Exact().recipe(inner, source, (y.length, x.length))
    (first_row, rows), (first_column, columns) = y.table(recipe.y, height), x.table(recipe.x, width)
    fill, plain = info.constant_border_value, src.data_type.plain
    stages = Stages(plain, plain, fill=fill if isinstance(fill, tuple) else (fill,))
    plan = Plan.of(columns, rows, recipe.arithmetic, stages, first_row, first_column)
    backend = backends.select(backend, backends.Work.of(src, dst, plan), float64=filters_float64(src, info))
    return backends.workload_class(backend if src.axes.batch else "reference")(src, dst, plan)
