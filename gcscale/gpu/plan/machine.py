"""What the cost model's parts share."""

from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.profile import Profile

_NORM = 2.5
SOFTWARE_GROUP = 32  # invocations. A core runs one group at a time, so small ones allow long strips


def overlapped(*times: float) -> float:
    """Several bounds overlap imperfectly, so together they take a norm of their times, not the largest."""
    return float(sum([time**_NORM for time in times]) ** (1 / _NORM))


def machine_of(limits: Limits) -> Profile:
    return limits.profile
