"""Pillow's `Image.resize`."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import filters, tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.filters import Filter
from gcscale.core.kernel_info import Box, Edges, Request, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Rounding
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, Size
from gcscale.support.cache import remembered

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_FILTERS = filters.FILTERS | {
    InterpolationPolicy.HAMMING: filters.hamming(float(np.float32(0.54)), float(np.float32(0.46)))
}
# Magic Kernel Sharp is the quadratic B-spline, sharpened by these taps.
_SHARPENING = {2013: np.array([-1, 6, -1]) / 4, 2021: np.array([-1, 6, -35, 204, -35, 6, -1]) / 144}
_TYPES = (DataType.U8, DataType.U16, DataType.F32, DataType.F64)  # float64 stands for mode I
_X_FIRST, _Y_FIRST, _UNCHANGED = range(3)
_BYTE_PASSES = {False: rules.BYTE_PASSES, True: replace(rules.BYTE_PASSES, y_first=True)}


@dataclass(frozen=True)
class Pillow(Convention):
    """Columns are filtered first. From release 13, rows go first if they shrink much more than columns;
    in release 12 (12.2 and 12.3), if they shrink at all in an image over 100 times as tall as it is wide.

    `magic_kernel`, 2013 or 2021, puts that Magic Kernel Sharp in the filter's place.
    """

    name = "pillow"
    default_filter = InterpolationPolicy.BICUBIC
    release: int = 13
    magic_kernel: int | None = None

    @remembered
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
        if info.interpolation_policy is _NEAREST or not (self.release >= 12 or info.alpha):
            return _X_FIRST
        lost_rows, lost_columns = src_size[0] - size[0], src_size[1] - size[1]
        rows_first: Any = False
        if self.release >= 13:
            rows_first = (lost_rows > 0) & (lost_rows > lost_columns + lost_columns)
        elif self.release == 12:
            rows_first = (lost_rows > 0) & (src_size[0] > 100 * src_size[1])
        regime = rows_first  # as a number, that is _Y_FIRST or _X_FIRST
        if not info.alpha:
            return regime
        # Premultiplying loses bits, and Pillow skips it when there is nothing else to do.
        left, top, right, bottom = info.box or (0, 0, src_size[1], src_size[0])
        whole = (left == 0) & (top == 0) & (right == src_size[1]) & (bottom == src_size[0])
        return tables.either(whole & (lost_rows == 0) & (lost_columns == 0), _UNCHANGED, regime)

    def passes(self, src_size: Size, size: Size, box: Box | None) -> tuple[tuple[Size, Box], ...]:
        """The size and box of each pass, as a resize of its own."""
        height, width = src_size
        left, top, right, bottom = box or (0, 0, width, height)
        if self.regime(self.kernel_info(Request()), src_size, size) == _Y_FIRST:
            return ((size[0], width), (0, top, width, bottom)), (size, (left, 0, right, size[0]))
        return ((height, size[1]), (left, 0, right, height)), (size, (0, top, size[1], bottom))

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        data_type = rules.check_source(self, info, source, _TYPES)
        if info.interpolation_policy is _NEAREST:
            x, y = (Rule(_nearest, (data_type is not DataType.U16, each), whole=True) for each in info.edges)
            return Recipe(x, y, rules.COPY)

        regime = self.regime(info, (source.height, source.width), size)
        if regime == _UNCHANGED:
            return rules.UNCHANGED
        y_first = bool(regime == _Y_FIRST)
        kernel = _magic(self.magic_kernel) if self.magic_kernel else _FILTERS[info.interpolation_policy]
        if self.magic_kernel and _only_crops(info.box, size):
            kernel = filters.BOX
        x, y = (Rule(_filtered, (kernel, each), 2 * kernel.radius) for each in info.edges)
        if data_type is DataType.U8:
            return Recipe(rules.in_bytes(x), rules.in_bytes(y), _BYTE_PASSES[y_first])
        if data_type is DataType.U16:
            return Recipe(x, y, Arithmetic(y_first=y_first, narrow_between=True), Rounding.HALF_AWAY)
        return Recipe(x, y, rules.FLOAT)


def release_of(version: str) -> int:
    """The `Pillow.release` that gives the bytes of this `PIL.__version__`."""
    major, minor = map(int, version.split(".")[:2])
    if major >= 13:
        return 13
    return 12 if (major, minor) >= (12, 2) else 10


@cache
def _magic(year: int) -> Filter:
    taps = _SHARPENING[year]

    def weight(x: Array) -> Array:
        distance = np.minimum(np.abs(np.add.outer(x, np.arange(len(taps)) - len(taps) // 2)), 1.5)
        splines = np.where(distance < 0.5, 0.75 - distance**2, 0.5 * (distance - 1.5) ** 2)
        weights: Array = np.einsum("...t,t->...", splines, taps)
        return weights

    return Filter(len(taps) / 2 + 1, weight)


def _only_crops(box: Box | None, size: Size) -> bool:
    """Pillow cuts such a box out. Its other filters would leave the pixels as they are anyway."""
    return box is not None and (box[3] - box[1], box[2] - box[0]) == size and not box[0] % 1 + box[1] % 1


def _extent(edges: Edges, outputs: Outputs) -> tuple[Any, Any]:
    """Where the box starts and how long it is. Pillow holds boxes in float32."""
    box: Any = outputs.edges or edges
    if box is None:
        return 0.0, outputs.src_size
    low, high = (tables.cast(edge, np.float32) for edge in box)
    return tables.cast(low, np.float64), tables.cast(high - low, np.float64)


def _nearest(accumulates: bool, edges: Edges, outputs: Outputs) -> AxisTable:
    low, length = _extent(edges, outputs)
    step = length / outputs.size
    if not accumulates:
        return tables.picked(low + (outputs.index + 0.5) * step, outputs.src_size)
    return tables.picked(rules.running_centres(low, step, outputs), outputs.src_size)


def _filtered(kernel: Filter, edges: Edges, outputs: Outputs) -> AxisTable:
    low, length = _extent(edges, outputs)
    if outputs.known_unchanged and np.all(length == outputs.size):
        return rules.identity(outputs)
    step = length / outputs.size
    centres = (outputs.index + 0.5) * step
    return tables.excluding(
        low + centres if edges or outputs.edges else centres, kernel, tables.widening(step), outputs.src_size
    )
