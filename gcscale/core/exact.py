"""gcscale's own convention: the mathematically right result, rounded once."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gcscale.core import tables
from gcscale.core.filters import FILTERS
from gcscale.core.kernel_info import Convention, Recipe, Request, ScaleKernelInfo, Source
from gcscale.core.plan import Arithmetic, Precision
from gcscale.core.tables import AxisTable
from gcscale.core.types import BorderMode, InterpolationPolicy, SamplingPolicy, Size


@dataclass(frozen=True)
class Exact(Convention):
    name = "gcscale"
    requantizes = True

    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        return request.completed(
            self, antialias=True, sampling=SamplingPolicy.CENTER, border=BorderMode.EXCLUDE
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        nearest = info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR
        return Recipe(
            partial(_table, info, info.box and info.box[0::2], source.valid_x),
            partial(_table, info, info.box and info.box[1::2], source.valid_y),
            Arithmetic(Precision.COPY if nearest else Precision.FLOAT),
        )


def _table(
    info: ScaleKernelInfo,
    edges: tuple[float, float] | None,
    valid: tuple[int, int] | None,
    src_size: int,
    size: int,
) -> AxisTable:
    low, high = edges or (0, src_size)
    index = np.arange(size, dtype=np.float64)
    # Outputs lie `length / count` source pixels apart.
    length, count = (
        (max(high - low - 1, 0), size - 1) if info.align_corners and size > 1 else (high - low, size)
    )
    centred = info.sampling_policy is SamplingPolicy.CENTER
    policy = info.interpolation_policy

    if policy is InterpolationPolicy.NEAREST_NEIGHBOR:
        # Whole numbers until the one division, so the floor is exact.
        halves = (2 * index + centred) * length + (count if info.align_corners else 0)
        picked = np.minimum(np.floor(low + halves / (2 * count)), src_size - 1)
        return tables.picks(picked).table(src_size, info.border_mode, valid)

    step = length / count
    centres = low + (index + 0.5) * step if centred else (low + 0.5) + index * step
    if policy is not InterpolationPolicy.AREA:
        kernel, stretch = FILTERS[policy], max(step, 1.0) if info.antialias else 1.0
        if info.border_mode is BorderMode.EXCLUDE and valid is None and policy is not InterpolationPolicy.BOX:
            return tables.excluding(centres, kernel, stretch, src_size)
        taps = tables.windowed(centres, kernel, stretch)
        if policy is InterpolationPolicy.BOX:
            _fill_empty_boxes(taps)
    elif info.align_corners:
        reach = (step or 1.0) / 2
        taps = tables.overlaps(centres - reach, centres + reach)
    else:
        cuts = low + np.arange(size + 1) * length / count
        taps = tables.overlaps(cuts[:-1], cuts[1:])
    return taps.normalized().table(src_size, info.border_mode, valid)


def _fill_empty_boxes(taps: tables.Taps) -> None:
    """A centre that falls between two pixels can, by rounding, leave a box holding neither."""
    taps.weights[~taps.weights.any(axis=1), 0] = 1
