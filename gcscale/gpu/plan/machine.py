"""Three kinds of machine stand for all devices: the cost model only has to rank variants."""

import os
from typing import NamedTuple

from gcscale.gpu.plan.limits import Limits

_NORM = 2.5


class Machine(NamedTuple):
    instructions_per_second: float  # summed over lanes
    bytes_per_second: float  # before the losses that the order of the accesses brings
    lanes: int  # invocations resident at once: on a GPU, with up to 32 registers each
    registers: int  # the most that an invocation should use
    call_seconds: float
    wait_seconds: float  # for one load, when nothing else is ready to run; 0 where a CPU's caches serve
    vector_cost: float  # instructions for a load of pixels, and for each of its words
    word_cost: float
    access_cost: float  # for a store, or a vector of a table
    atomic_cost: float
    line_cost: float  # instructions' worth of time for one of the cache's turns
    team_cores: int = 0  # cores with workgroup memory of their own; with none, WALK_TEAM is not weighed


# Fitted to timings of an H100, as are the plain numbers in cost.py, instructions.py, traffic.py and
# team_ranking.py.
_LARGE_GPU = Machine(25.3e12, 3.95e12, 270_000, 128, 5.89e-6, 0.23e-6, 0.41, 0.49, 1.9, 10, 1.6, 132)
_SMALL_GPU = Machine(0.2e12, 28e9, 4096, 56, 30e-6, 0.25e-6, 0.8, 0.8, 7.3, 60, 2.0)
_CORES = os.cpu_count() or 1
SOFTWARE_GROUP = 32  # invocations. A core runs one group at a time, so small ones allow long strips
_SOFTWARE = Machine(
    0.045e12 * _CORES, 40e9, SOFTWARE_GROUP * _CORES, 128, 20e-6, 0.0, 22.0, 5.0, 70.0, 80, 0.0
)


def overlapped(*times: float) -> float:
    """Several bounds overlap imperfectly, so together they take a norm of their times, not the largest."""
    return float(sum([time**_NORM for time in times]) ** (1 / _NORM))


def machine_of(limits: Limits) -> Machine:
    return _SOFTWARE if limits.software else _LARGE_GPU if limits.invocations >= 1024 else _SMALL_GPU
