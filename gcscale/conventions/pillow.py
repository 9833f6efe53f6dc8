"""Pillow's `Image.resize`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import filters, tables
from gcscale.core.filters import Filter
from gcscale.core.kernel_info import Convention, Recipe, Request, ScaleKernelInfo, Source
from gcscale.core.plan import Arithmetic, Rounding
from gcscale.core.tables import AxisTable
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy, Size

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_FILTERS = filters.FILTERS | {
    InterpolationPolicy.HAMMING: filters.hamming(float(np.float32(0.54)), float(np.float32(0.46)))
}
_TYPES = (DataType.U8, DataType.U16, DataType.F32)
_X_FIRST, _Y_FIRST, _UNCHANGED = range(3)

_Edges = tuple[float, float] | None


@dataclass(frozen=True)
class Pillow(Convention):
    """From release 13, the axis that shrinks much more is filtered first."""

    name = "pillow"
    release: int = 13

    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        return rules.choose(
            self,
            request,
            filters=(_NEAREST, *_FILTERS),
            antialias=(request.policy is not _NEAREST,),
            sampling=(rules.CENTER,),
            border=(BorderMode.EXCLUDE,),
            box_and_alpha=True,
        )

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        return max(1, round(size[0] * scale[0])), max(1, round(size[1] * scale[1]))  # as ImageOps.scale

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        if info.interpolation_policy is _NEAREST:
            return _X_FIRST
        lost_rows, lost_columns = src_size[0] - size[0], src_size[1] - size[1]
        regime = _Y_FIRST * ((self.release >= 13) & (lost_rows > 0) & (lost_rows > 2 * lost_columns))
        if not info.alpha:
            return regime
        # Premultiplying loses bits, and Pillow skips it when there is nothing else to do.
        left, top, right, bottom = info.box or (0, 0, src_size[1], src_size[0])
        whole = (left == 0) & (top == 0) & (right == src_size[1]) & (bottom == src_size[0])
        return regime + _UNCHANGED * (whole & (lost_rows == 0) & (lost_columns == 0))

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        data_type = rules.check_source(self, info, source, _TYPES)
        edges = (info.box[0::2], info.box[1::2]) if info.box else (None, None)
        if info.interpolation_policy is _NEAREST:
            x, y = (partial(_nearest, data_type is not DataType.U16, each) for each in edges)
            return Recipe(x, y, rules.COPY)

        regime = self.regime(info, (source.height, source.width), size)
        if regime == _UNCHANGED:
            return rules.UNCHANGED
        y_first = bool(regime == _Y_FIRST)
        x, y = (partial(_filtered, _FILTERS[info.interpolation_policy], each) for each in edges)
        if data_type is DataType.U8:
            return Recipe(rules.in_bytes(x), rules.in_bytes(y), replace(rules.BYTE_PASSES, y_first=y_first))
        if data_type is DataType.U16:
            return Recipe(x, y, Arithmetic(y_first=y_first, narrow_between=True), Rounding.HALF_AWAY)
        return Recipe(x, y, rules.FLOAT)


def _extent(edges: _Edges, src_size: int) -> tuple[float, float]:
    """Where the box starts and how long it is. Pillow holds boxes in float32."""
    if edges is None:
        return 0.0, float(src_size)
    low, high = np.float32(edges[0]), np.float32(edges[1])
    return float(low), float(high - low)


def _nearest(accumulates: bool, edges: _Edges, src_size: int, size: int) -> AxisTable:
    low, length = _extent(edges, src_size)
    step = length / size
    if not accumulates:
        return rules.picked(low + (np.arange(size) + 0.5) * step, src_size)
    return rules.picked(rules.running_centres(low, step, size), src_size)


def _filtered(kernel: Filter, edges: _Edges, src_size: int, size: int) -> AxisTable:
    low, length = _extent(edges, src_size)
    if length == size and low.is_integer():
        return rules.picked(np.arange(size) + low, src_size)
    step = length / size
    taps = tables.windowed(low + (np.arange(size) + 0.5) * step, kernel, max(step, 1.0))
    return taps.normalized().table(src_size, BorderMode.EXCLUDE)
