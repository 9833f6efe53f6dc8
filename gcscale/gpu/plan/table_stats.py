"""The few numbers by which the cost model knows a task's two tables."""

import math
from typing import NamedTuple

from gcscale.core.tables import AxisTable
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.task import Task


class TableStats(NamedTuple):
    x_taps: int
    x_step: float  # source pixels from one output to the next
    y_taps: int
    y_step: float
    x_share: float = 1.0  # the part of the destination's width that is content, and not fill
    y_share: float = 1.0


def measure_tables(task: Task, access: Addressing) -> TableStats:
    """The numbers are rounded, so that tasks of nearly the same size share a cached ranking."""
    x, y, dst = task.x, task.y, access.dst.shape
    return TableStats(
        x.taps,
        round_to_bits(measure_step(x)),
        y.taps,
        round_to_bits(measure_step(y)),
        round_to_bits(x.size / dst.width),
        round_to_bits(y.size / dst.height),
    )


def measure_step(table: AxisTable) -> float:
    """Inputs from one output to the next, measured away from the edges, where starts are clamped."""
    if table.size < 8:
        return max(table.span[1] - table.span[0], 1) / table.size
    first, last = table.size // 4, table.size - 1 - table.size // 4
    return max(abs(int(table.starts[last]) - int(table.starts[first])), 1) / (last - first)


def round_to_bits(value: float, bits: int = 6) -> float:
    """The nearest number with this many significant bits."""
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * (1 << bits)), exponent - bits)
