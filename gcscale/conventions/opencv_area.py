"""OpenCV's INTER_AREA where neither axis grows.

At whole ratios OpenCV adds up each cell in integers and then divides. At other ratios it sums
weighted pixels in float32. On bytes the two break ties differently, and both must be followed.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import tables
from gcscale.core.convention import Recipe, Source
from gcscale.core.plan import Arithmetic, Descale, Precision
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import BorderMode, DataType, Size

_EPSILON = float(np.finfo(np.float64).eps)
_LEAST_OVERLAP = 1e-3
_MOST_EXACT_COUNT = (1 << 24) // 255  # float32 holds the sum of this many bytes exactly
# Cells that any backend's FLOAT gets right: sums are exact at a power of two, and a small odd cell's mean
# is never near a tie.
_SAFE_SIDES = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128)
_HALVES_UP = Arithmetic(Precision.FIXED, second=Descale.rounding(2))
_NUDGE = 2.0**-14


def step_of(factor: float | None, src_size: Any, size: Any) -> Any:
    """Source pixels per output pixel. The two roundings matter."""
    return 1 / (factor or size / src_size)


def regime(steps: tuple[Any, Any], src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
    """0 unless both ratios are whole; then a number for the cell's shape and how the last ones are cut."""
    rows, columns = (steps[0] + 0.5) // 1, (steps[1] + 0.5) // 1
    whole = (abs(steps[0] - rows) < _EPSILON) & (abs(steps[1] - columns) < _EPSILON)
    cut_rows, cut_columns = size[0] * rows - src_size[0], size[1] * columns - src_size[1]
    cuts = tables.either(cut_rows > 0, cut_rows, 0) * columns + tables.either(cut_columns > 0, cut_columns, 0)
    number = tables.either(whole, (rows * columns + cuts) * _MOST_EXACT_COUNT + rows % _MOST_EXACT_COUNT, 0)
    return number.astype(np.int64) if isinstance(number, np.ndarray) else int(number)


def recipe(
    steps: tuple[float, float], source: Source, size: Size, factor_x: float | None, factor_y: float | None
) -> Recipe:
    data_type = source.data_type.plain
    if not regime(steps, (source.height, source.width), size):
        arithmetic = Arithmetic(Precision.STRICT) if data_type is DataType.U8 else rules.FLOAT
        return Recipe(Rule(_overlaps, (factor_x,), 1.0), Rule(_overlaps, (factor_y,), 1.0), arithmetic)

    def cells(arithmetic: Arithmetic, x: tuple[float, float], y: tuple[float, float]) -> Recipe:
        return Recipe(partial(_cells, factor_x, *x), partial(_cells, factor_y, *y), arithmetic)

    rows, columns = round(steps[0]), round(steps[1])
    # With fx and fy the last cell may be cut short. It gets the mean of what it holds, ties to even.
    last_rows = min(rows, source.height - (size[0] - 1) * rows)
    last_columns = min(columns, source.width - (size[1] - 1) * columns)
    count, cut = rows * columns, (last_rows, last_columns) != (rows, columns)

    if data_type is DataType.U8 and rows == columns == 2 and source.channels in (1, 3, 4):
        if not cut:
            return cells(_HALVES_UP, (1, 1), (1, 1))
        # Whole cells round halves up, so whole rows get a nudge; float32 rounding undoes it in a cut column.
        nudged = (1 + _NUDGE) / 2
        x = (0.5, 0.5 if last_columns == 2 else 1 - _NUDGE)
        return cells(_sum_over(1), x, (nudged, nudged if last_rows == 2 else 1.0))

    safe = not cut and rows == columns and rows in _SAFE_SIDES
    if data_type is not DataType.U8 or safe or count > _MOST_EXACT_COUNT:
        return Recipe(partial(_means, factor_x), partial(_means, factor_y), rules.FLOAT)

    if cut and (count % 2 or _keeps_ties(count)):
        # Whole weights that give every cell one divisor, whose float32 reciprocal leaves ties as ties.
        width, height = math.lcm(columns, last_columns), math.lcm(rows, last_rows)
        for spare in range(1, _MOST_EXACT_COUNT // (width * height) + 1):
            if _keeps_ties(divisor := width * height * spare):
                x = (width * spare / columns, width * spare / last_columns)
                return cells(_sum_over(divisor), x, (height / rows, height / last_rows))
    return cells(_sum_over(count), (1.0, columns / last_columns), (1.0, rows / last_rows))


def _sum_over(divisor: int) -> Arithmetic:
    """Sums of whole numbers are exact in either order, and rows first is the quicker."""
    return Arithmetic(Precision.STRICT, y_first=True, gain=float(np.float32(1) / np.float32(divisor)))


def _keeps_ties(divisor: int) -> bool:
    return abs(_sum_over(divisor).gain * divisor - 1) <= 2.0**-25


def _cells(factor: float | None, weight: float, last_weight: float, src_size: int, size: int) -> AxisTable:
    """Whole cells of equal weights. The last has a weight of its own, and ends at the edge."""
    length = round(step_of(factor, src_size, size))
    weights = np.full((size, length), weight)
    weights[-1] = last_weight
    weights[-1, src_size - (size - 1) * length :] = 0
    return Taps(np.arange(size) * length, weights).table(src_size, BorderMode.REPLICATE)


def _means(factor: float | None, src_size: int, size: int) -> AxisTable:
    length = round(step_of(factor, src_size, size))
    return _cells(factor, 1 / length, 1 / min(length, src_size - (size - 1) * length), src_size, size)


def _overlaps(factor: float | None, outputs: Outputs) -> AxisTable:
    """Slivers are dropped, and the rest is not renormalised."""
    src_size = outputs.src_size
    length = step_of(factor, src_size, outputs.size)
    starts = outputs.index * length
    taps = tables.overlaps(starts, np.minimum(starts + length, src_size), _LEAST_OVERLAP)
    weights = (taps.weights / np.minimum(length, src_size - starts)[:, None]).astype(np.float32)
    return Taps(taps.first, weights).table(src_size, BorderMode.REPLICATE)
