"""The WALK_TEAM variants that suit a geometry, and how long each takes.

A group loads, waits and meets at a barrier in turn, so its time is mostly latency, and the number
of groups that a core holds decides how much of that is hidden.
"""

import math
from collections.abc import Iterator
from itertools import product

from gcscale.gpu.plan.addressing import Addressing, store_options
from gcscale.gpu.plan.cost import Cost
from gcscale.gpu.plan.instructions import SMALL_INTEGERS, TableStats
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.machine import machine_of
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.teams import Teams, evenly, staged_vectors
from gcscale.gpu.plan.traffic import moved_bytes
from gcscale.gpu.plan.variant import Math, Variant, Walk

_GROUPS = (128, 256, 512)
# For each size of element: the elements in a unit, with the rows that are loaded at once.
_LOADS = {1: ((4, 8), (8, 6)), 2: ((4, 8), (8, 4)), 4: ((4, 4), (4, 6))}
_DECODING = {1: 1.7, 2: 1.5, 4: 0.0}  # instructions
_MAX_OUTPUTS = 4
_REGISTERS = (64, 80, 128)
_STRIPS = (1, 2, 4, 8, 12, 16, 24, 32, 48)


def team_variants(
    plain: Variant, access: Addressing, shape: TableStats, open_rows: int, limits: Limits
) -> Iterator[tuple[Variant, Cost, Teams]]:
    machine = machine_of(limits)
    for group, (unit, burst) in product(_GROUPS, _LOADS[access.element_bytes]):
        teams = evenly(access, shape.x_taps, shape.x_step, group, unit)
        if group > limits.invocations or teams is None or teams.outputs(access) > _MAX_OUTPUTS * group:
            continue
        variant = _variant(plain, access, unit, limits)._replace(
            y_taps=open_rows, burst=burst, local_size_x=group, team_outputs=-(-teams.outputs(access) // group)
        )
        for sized, resident in _sized(variant, shape.x_taps, limits):
            if cost := _Model(sized, teams, access, shape, machine.cores * resident, machine).best():
                yield sized, cost, teams


def _variant(plain: Variant, access: Addressing, unit: int, limits: Limits) -> Variant:
    """To the loads, a unit is pixels of four channels. To the stores, an output is a pixel of one."""
    load = unit * access.element_bytes
    store_bytes, tail = store_options(access.by_element(), 1, limits)
    return plain._replace(
        math=Math.FLOAT,
        walk=Walk.TEAM,
        channels=4,
        columns=unit // 4,
        x_taps=1,
        x_identity=True,
        src_spread=False,
        src_align=access.alignment(access.src, load),
        load_bytes=load,
        store_bytes=store_bytes,
        dst_tail=tail,
        dst_channels=1,
        team_channels=access.pixel_elements,
        barrier_orders_memory=limits.barrier_orders_memory,
    )


def _sized(variant: Variant, x_taps: int, limits: Limits) -> Iterator[tuple[Variant, int]]:
    """`variant` for each budget of registers that it fits, and the groups that a core then holds.

    NVIDIA's compiler takes that budget from the workgroup memory that is declared, and spills what
    does not fit. So the staged table takes all the memory that the budget leaves.
    """
    group, words = (
        variant.local_size_x,
        variant.load_bytes // 4 * (2 - (variant.src_align == variant.load_bytes)),
    )
    needed = 14 + 4 * variant.columns * variant.y_taps + variant.burst * words + 3 * variant.team_outputs
    budgets = {limits.profile.core_registers // (registers * group): registers for registers in _REGISTERS}
    for resident, registers in budgets.items():
        shared_bytes = limits.profile.core_shared_bytes // resident
        if needed > registers or shared_bytes > limits.shared_bytes:
            continue
        held = needed + variant.team_outputs * x_taps <= registers
        yield variant._replace(team_taps=x_taps * held, team_staged=shared_bytes // 16 - 2 * group), resident
        if held and resident < 8:
            return  # more registers would buy nothing


class _Model:
    """Its plain numbers were fitted to timings of an H100. A wait is `Costs.wait_seconds`."""

    def __init__(
        self,
        variant: Variant,
        teams: Teams,
        access: Addressing,
        shape: TableStats,
        resident: int,
        machine: Profile,
    ) -> None:
        unit, group = 4 * variant.columns, variant.local_size_x
        self._variant, self._shape, self._machine, self._resident = variant, shape, machine, resident
        self._height, self._across = access.dst.shape.height, math.prod(teams.groups(access))
        self._halo = max(shape.y_taps - shape.y_step, 0.0)
        guards = variant.src_type not in SMALL_INTEGERS
        decoding = unit * _DECODING[access.element_bytes]
        queueing = 0.041 * variant.burst * variant.load_bytes
        self._row = (unit + guards) * variant.y_taps + decoding + queueing
        filtering = 7.0 + shape.x_taps * (2 if variant.team_taps else 12)
        if not variant.store_bytes:  # two atomics, which wait for those of the neighbours in the word
            filtering += 2 * machine.costs.atomic_cost * 4 / access.dst_element_bytes
        self._output = unit * variant.y_taps + filtering * 32 * -(-teams.outputs(access) // 32) / group
        self._row_waits = 1.1 / variant.burst + 0.0092 * self._row
        self._output_waits = 1.8 + 0.0032 * variant.team_outputs * filtering
        read, written = moved_bytes(access, shape)
        stretch = teams.width * access.pixel_elements * access.dst_element_bytes
        self._moved = read * (1 + 6.6 / (teams.size * variant.load_bytes)) + written * (1 + 48 / stretch)

    def best(self) -> Cost | None:
        counts = {-(-self._height // rows) for rows in _STRIPS if self._is_staged(min(rows, self._height))}
        return min(map(self._cost, counts), default=None)

    def _is_staged(self, rows: int) -> bool:
        source_rows = math.ceil((rows - 1) * self._shape.y_step) + self._shape.y_taps
        return staged_vectors(self._variant.y_taps, rows, source_rows) <= self._variant.team_staged

    def _cost(self, strips: int) -> Cost:
        shape, machine, group = self._shape, self._machine, self._variant.local_size_x
        strip, groups = self._height / strips, self._across * strips
        rows = strip * shape.y_step + self._halo * (1 - 1 / strips)
        waves = max(groups / self._resident, 1)
        ending = 1 + 0.46 * (math.ceil(waves) / waves - 1)  # the last wave leaves cores idle
        instructions = groups * group * (73 + rows * self._row + strip * self._output)
        waits = (2.9 + rows * self._row_waits + strip * self._output_waits) * (0.7 + 0.17 * group / 128)
        busy = (
            instructions / machine.costs.instructions_per_second + waves * waits * machine.costs.wait_seconds
        ) * ending
        moving = (
            self._moved / machine.costs.bytes_per_second * (0.84 + 0.037 * math.log(rows)) * (1 + ending) / 2
        )
        seconds = machine.costs.call_seconds + 6 * machine.costs.wait_seconds + math.hypot(busy, moving)
        loops = rows * (self._variant.burst + 20) + strip * self._variant.team_outputs * 2 * shape.x_taps
        return Cost(
            seconds, instructions, loops, 0, -(-self._height // strips), False, rows / strip / shape.y_step
        )
