"""Plans that filter in name only: an unchanged size, or a box filter that enlarges."""

from dataclasses import replace

import numpy as np

from gcscale.core.plan import Arithmetic, Plan, Precision, Stages
from gcscale.core.reference import run_plan
from gcscale.core.tables import AxisTable, identity

_COPY = Arithmetic(Precision.COPY)


def simplified(plan: Plan) -> Plan:
    """A plan that copies, if that gives the same values."""
    x, y, arithmetic, stages = plan.x, plan.y, plan.arithmetic, plan.stages
    if x.taps > 1 or y.taps > 1 or arithmetic.precision is Precision.COPY or not (x.size and y.size):
        return plan
    kind = stages.src_type
    if stages != Stages(kind, kind, fill=stages.fill, rounding=stages.rounding) or not (
        _uniform(x) and _uniform(y)
    ):
        return plan
    if arithmetic.precision is Precision.FIXED:
        levels = np.arange(256, dtype=np.uint8).view(kind.dtype).reshape(1, 1, 1, -1)
        result = np.empty_like(levels)
        one_x, one_y = (replace(identity(1), weights=table.weights[:1]) for table in (x, y))
        run_plan(Plan(one_x, one_y, arithmetic, Stages(kind, kind)), levels, result)
        copies = np.array_equal(result, levels)
    else:
        copies = not arithmetic.ordered and x.weights[0, 0] == y.weights[0, 0] == 1
    return replace(plan, arithmetic=_COPY) if copies else plan


def _uniform(table: AxisTable) -> bool:
    return table.outside is None and bool((table.weights == table.weights[0, 0]).all())
