"""A model's mask, resized back over the frame that it came from."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

from gcscale.conventions.exact import Exact
from gcscale.core.convention import AxisRule, Source
from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.layout import parse_layout, resized_shape
from gcscale.core.plan import Plan, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import BorderMode, DataLayout, InterpolationPolicy, Size
from gcscale.core.validation import check_border_value, filters_float64
from gcscale.operands.kinds import open_tensor
from gcscale.options import FILTERS, frozen, parse_choice
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call, check_workload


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
    source = open_tensor(mask, "mask")
    if source.layout is not None:
        layout = source.layout
    else:
        found = _guess_layout(source.shape, (y.extent, x.extent), usual) if layout is None else layout
        layout = parse_layout(found, source.shape)
    src = source.describe(layout)
    shape = resized_shape(src.shape, src.data_layout, (y.frame, x.frame))
    dst = TensorInfo(shape, src.data_type, src.data_layout, src.quantization)
    if _no_masks(source.shape, layout):
        return source.new_result(dst, layout).finish()
    kind = "bilinear" if src.data_type.is_float or src.quantization else "nearest"
    policy: InterpolationPolicy = parse_choice("filter", kind if filter is None else filter, FILTERS)
    info = ScaleKernelInfo(policy, BorderMode.CONSTANT, frozen(fill), antialias=True, convention=Exact())
    backend = backends.requested(backend, source.device)
    if backend == "gles" and source.device is None and filters_float64(src, info):
        backend = "cpu" if backends.has_numba() else "reference"  # `restore` has no backend to change

    def find(key: Hashable, *_: Any) -> Call:
        check_border_value("fill", info, src.data_type, src.axes.channels)
        check_workload(backend, src, dst, info)
        plan = _plan(src, y, x, info)
        workload = bind.create_workload(plan, src, dst, source, None, backend)
        return bind.keep(key, workload.bind(source, None, layout, layout), plan)

    return bind.call((source.signature, layout, y, x, info, backend), source, None, find)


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


def _plan(src: TensorInfo, y: Mapping, x: Mapping, info: ScaleKernelInfo) -> Plan:
    _, height, width, channels = src.axes
    (top, bottom), (left, right) = y.edges(height), x.edges(width)
    source = Source(height, width, channels, src.data_type, True, y.content(height), x.content(width))
    inner = replace(info, border_mode=BorderMode.EXCLUDE, box=(left, top, right, bottom))
    recipe = Exact().recipe(inner, source, (y.length, x.length))
    (first_row, rows), (first_column, columns) = y.table(recipe.y, height), x.table(recipe.x, width)
    fill, plain = info.constant_border_value, src.data_type.plain
    stages = Stages(plain, plain, fill=fill if isinstance(fill, tuple) else (fill,))
    return Plan.of(columns, rows, recipe.arithmetic, stages, first_row, first_column)
