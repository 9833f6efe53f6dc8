"""Plans that need no passes: those of single whole taps, and the mean of two by two pixels."""

from dataclasses import replace

import numpy as np

from gcscale.core.plan import Arithmetic, Descale, Plan, Precision, Stages
from gcscale.core.tables import AxisTable, identity

_COPY = Arithmetic(Precision.COPY)


def simplified(plan: Plan) -> Plan:
    """A quicker plan that gives the same values. It copies for an unchanged size or a box that enlarges,
    and has the rows go first where they shrink and columns are only picked."""
    x, y, arithmetic, stages = plan.x, plan.y, plan.arithmetic, plan.stages
    if (
        x.taps == 1 and y.size < y.src_size and y.taps > 1 and _keeps_bytes(x, arithmetic)
    ):  # then the order does not matter
        return plan.replace(arithmetic=replace(arithmetic, y_first=True))
    if x.taps > 1 or y.taps > 1 or arithmetic.precision is Precision.COPY or not (x.size and y.size):
        return plan
    kind = stages.src_type
    if not _is_bare(plan):
        return plan
    if arithmetic.precision is Precision.FIXED:
        from gcscale.core.reference import run_plan

        levels = np.arange(256, dtype=np.uint8).view(kind.dtype).reshape(1, 1, 1, -1)
        result = np.empty_like(levels)
        one_x, one_y = (replace(identity(1), weights=table.weights[:1]) for table in (x, y))
        run_plan(Plan.of(one_x, one_y, arithmetic, Stages(kind, kind)), levels, result)
        copies = np.array_equal(result, levels)
    else:
        copies = not arithmetic.ordered and x.weights[0, 0] == y.weights[0, 0] == 1
    return plan.replace(arithmetic=_COPY) if copies else plan


def _keeps_bytes(table: AxisTable, arithmetic: Arithmetic) -> bool:
    """Whether a pass by a table of single taps only picks bytes, wherever it comes in the order."""
    shift = arithmetic.first.shift
    alike = arithmetic.first == arithmetic.second == Descale.rounding(shift) and not arithmetic.product_shift
    in_bytes = arithmetic.precision is Precision.FIXED and arithmetic.narrow_between
    return in_bytes and alike and table.outside is None and bool((table.weights == 1 << shift).all())


def halves(plan: Plan) -> bool:
    """Whether each output is the mean of its own two by two pixels. Fixed point must round halves up."""
    x, y, arithmetic = plan.x, plan.y, plan.arithmetic
    if (
        x.taps != 2
        or y.taps != 2
        or arithmetic.ordered
        or not all(map(_steps_by_two, (x, y)))
        or not _is_bare(plan)
    ):
        return False
    one, other = x.weights[0, 0], y.weights[0, 0]
    if arithmetic.precision is Precision.FLOAT:
        return bool(one == other == 0.5)
    shift = arithmetic.second.shift
    is_mean = 4 * int(one) * int(other) == 1 << shift and arithmetic.second == Descale.rounding(shift)
    return is_mean and not arithmetic.first.bias


def _steps_by_two(table: AxisTable) -> bool:
    starts = table.starts
    return bool(starts[-1] - starts[0] == 2 * table.size - 2 and (starts[1:] - starts[:-1] == 2).all())


def has_no_stages(stages: Stages) -> bool:
    return stages == Stages(stages.src_type, stages.src_type, fill=stages.fill, rounding=stages.rounding)


def _is_bare(plan: Plan) -> bool:
    """Whether there are no stages and no border, and each table has one weight throughout."""
    return has_no_stages(plan.stages) and all(
        table.outside is None and (table.weights == table.weights[0, 0]).all() for table in (plan.x, plan.y)
    )
