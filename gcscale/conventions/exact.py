"""gcscale's own convention: the mathematically right result, rounded once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.core import tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.filters import FILTERS
from gcscale.core.kernel_info import Edges, Request, Sampling, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Precision
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.types import BorderMode, InterpolationPolicy, SamplingPolicy, Size
from gcscale.support.cache import remembered

_NEAREST, _AREA, _BOX = (
    InterpolationPolicy.NEAREST_NEIGHBOR,
    InterpolationPolicy.AREA,
    InterpolationPolicy.BOX,
)
_COPY, _FLOAT = Arithmetic(Precision.COPY), Arithmetic()


@dataclass(frozen=True)
class Exact(Convention):
    name = "gcscale"
    requantizes = True

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        return request.completed(
            self, antialias=True, sampling=SamplingPolicy.CENTER, border=BorderMode.EXCLUDE
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        policy, sampling, (edges_x, edges_y) = info.interpolation_policy, info.sampling, info.edges
        spread = 1.0 if policy is _AREA else 0.0
        if info.antialias and policy in FILTERS:
            spread = 2 * FILTERS[policy].radius
        plain = sampling.centred and sampling.border_mode is BorderMode.EXCLUDE and not info.box
        kernel = FILTERS.get(policy) if plain and not (source.valid_x or source.valid_y) else None
        return Recipe(
            Rule(_table, (sampling, edges_x, source.valid_x), spread, kernel=kernel),
            Rule(_table, (sampling, edges_y, source.valid_y), spread, kernel=kernel),
            _COPY if policy is _NEAREST else _FLOAT,
        )


def _table(sampling: Sampling, edges: Edges, valid: tuple[int, int] | None, outputs: Outputs) -> AxisTable:
    policy, border, centred, align_corners, antialias = sampling
    index, src_size = outputs.index, outputs.src_size
    box: Any = outputs.edges or edges
    low, extent = (box[0], box[1] - box[0]) if box else (0, src_size)
    length, count = sampling.ratio(extent, outputs.size)
    if align_corners:  # a box may be less than a pixel long
        length = np.maximum(length, 0)

    if policy is _NEAREST:
        # Whole numbers until the one division, so the floor is exact.
        halves = (2 * index + 2 * sampling.shift) * length + (count if align_corners else 0)
        return tables.picked(low + halves / (2 * count), src_size, border, valid)

    step = length / count
    centres = (index + 0.5) * step if centred else (low + 0.5) + index * step
    if centred and box:
        centres += low
    if policy is not _AREA:
        kernel, stretch = FILTERS[policy], tables.widening(step) if antialias else 1.0
        if border is BorderMode.EXCLUDE and valid is None and policy is not _BOX:
            return tables.excluding(centres, kernel, stretch, src_size)
        taps = tables.windowed(centres, kernel, stretch)
        if policy is _BOX:  # by rounding, a box centred between two pixels can hold neither
            taps.weights += (taps.positions == taps.first[:, None]) & (taps.weights.any(axis=1) == 0)[:, None]
    elif align_corners:
        reach = tables.either(step == 0, 1.0, step) / 2
        taps = tables.overlaps(centres - reach, centres + reach)
    else:
        taps = tables.overlaps(low + index * length / count, low + (index + 1) * length / count)
    return taps.normalized().table(src_size, border, valid)
