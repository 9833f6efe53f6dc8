"""WALK_TEAM: the tasks that it can run, its variants, and how long each takes. See shaders/team.glsl.

Where taps are wide, neighbouring columns would load the same pixels again and again. A team is instead some
invocations of one group that cover a stretch of a row between them. Each loads one vector and sums it
downwards; a finished row then passes through workgroup memory, and is filtered across from there. The
part of the vertical table that a strip needs is staged: it is copied to workgroup memory first.

Only recipes that leave the order of the passes open can run so. On an H100 it takes up to half off the
time, and a large float32 shrink is level with a kernel that has no horizontal pass at all.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable, greatest
from gcscale.core.types import Array
from gcscale.gpu.plan.addressing import Addressing, prefetch_pays, store_options
from gcscale.gpu.plan.cost import Cost, count_bytes
from gcscale.gpu.plan.instructions import SMALL_INTEGERS, SUBGROUP
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Math, Variant, Walk

_GROUPS = (128, 256, 512)  # invocations
# For each size of element: the elements in a unit, with the rows that are loaded at once.
# An unrolled walk gains little past four, and would repeat its pass across for each.
_LOADS = {1: ((4, 8), (8, 6)), 2: ((4, 8), (8, 4)), 4: ((4, 4), (4, 6))}
_MAX_OUTPUTS = 4  # elements of a row that one invocation makes
_STRIPS = (1, 2, 4, 8, 12, 16, 24, 32, 48)


class Teams(NamedTuple):
    width: int  # output pixels of a row that one team makes
    size: int  # invocations in it
    in_group: int  # teams in a group, each on another image

    def outputs(self, access: Addressing) -> int:
        """Elements of each output row that a group makes."""
        return self.in_group * self.width * access.pixel_elements

    def groups(self, access: Addressing) -> tuple[int, int]:
        """Those that cover a row, and those that cover the images."""
        return -(-access.dst.shape.width // self.width), -(-access.images // self.in_group)


def suits_teams(task: Task, access: Addressing) -> bool:
    """Whether the task may filter down first, and its rows are just runs of elements."""
    any_order = task.arithmetic.precision is Precision.FLOAT and not task.arithmetic.ordered
    plain = task.fills is None and task.channels_are_independent
    dense = access.src.strides.width == access.pixel_elements * access.element_bytes
    return any_order and plain and dense and access.interleaved and task.x.ascending


def list_team_variants(
    general: Variant, access: Addressing, stats: TableStats, open_rows: int, limits: Limits
) -> Iterator[tuple[Variant, Cost, Teams]]:
    """Those for tables with even steps that keep `open_rows` output rows open."""
    general = general._replace(prefetch=prefetch_pays(general, access, limits))
    loads = {(unit, 4 if general.unrolled else burst) for unit, burst in _LOADS[access.element_bytes]}
    for group, (unit, burst) in product(_GROUPS, sorted(loads)):
        teams = _divide_evenly(access, stats, group, unit)
        if group > limits.invocations or teams is None or teams.outputs(access) > _MAX_OUTPUTS * group:
            continue
        variant = _make_variant(general, access, unit, limits)._replace(
            y_taps=open_rows, burst=burst, local_size_x=group, team_outputs=-(-teams.outputs(access) // group)
        )
        for budgeted in _fit_register_budgets(variant, stats.x_taps, limits):
            if cost := TeamModel(budgeted, teams, access, stats, limits.profile).find_best():
                yield budgeted, cost, teams


def fit_teams(x: AxisTable, access: Addressing, variant: Variant, even: Teams) -> Teams:
    """The teams for the table itself. They make no more outputs than those for `even` steps."""
    count, width = access.pixel_elements, even.width
    group, unit = variant.local_size_x, variant.columns * variant.channels
    while True:
        lefts = np.arange(0, x.size, width)
        ends = x.starts.take(lefts + (width - 1), mode="clip") + x.taps
        size = greatest((ends * count + (unit - 1)) // unit - x.starts[lefts] * count // unit)
        if size <= group:
            return Teams(width, size, min(group // size, even.in_group))
        width = max(width * group // size, 1)


def fit_strip(firsts: Array, ends: Array, variant: Variant, strip_rows: int) -> int:
    """The longest strip, up to `strip_rows`, that the variant can stage wherever it starts; or else 0."""
    strip_rows = min(strip_rows, len(firsts))
    while strip_rows:
        source_rows = greatest(ends[strip_rows - 1 :] - firsts[: len(firsts) - strip_rows + 1])
        if _can_stage(variant, strip_rows, source_rows):
            break
        strip_rows -= 1
    return strip_rows


def _can_stage(variant: Variant, strip_rows: int, source_rows: int) -> bool:
    """A strip reads a header for each output that it walks, and each source row's weights."""
    open_rows = variant.y_taps
    return strip_rows + open_rows - 1 + -(-open_rows // 4) * source_rows <= variant.team_staged


def _divide_evenly(access: Addressing, stats: TableStats, group: int, unit: int) -> Teams | None:
    """The teams for a table with even steps, if one output's taps fit a group."""
    count, width, taps, step = access.pixel_elements, access.dst.shape.width, stats.x_taps, stats.x_step
    room = unit * (group - 1) - (taps + 1) * count
    if room < 0:
        return None
    stretches = -(-width // (int(room / (step * count)) + 1))
    team_width = -(-width // stretches)
    pixels = max(min(int((team_width - 1) * step) + taps, round(width * step)), taps)
    size = -(-pixels * count // unit)
    return Teams(team_width, size, min(group // size, access.images))


def _make_variant(general: Variant, access: Addressing, unit: int, limits: Limits) -> Variant:
    """To the loads, a unit is pixels of four channels. To the stores, an output is a pixel of one."""
    load_bytes = unit * access.element_bytes
    store_bytes, tail = store_options(access.by_element(), 1, limits)
    return general._replace(
        math=Math.FLOAT if general.math is Math.MIXED else general.math,
        walk=Walk.TEAM,
        channels=4,
        columns=unit // 4,
        x_taps=1,
        x_identity=True,
        src_spread=False,
        src_align=access.alignment(access.src, load_bytes),
        load_bytes=load_bytes,
        store_bytes=store_bytes,
        dst_tail=tail,
        dst_channels=1,
        team_channels=access.pixel_elements,
        barrier_orders_memory=limits.barrier_orders_memory,
    )


def _fit_register_budgets(variant: Variant, x_taps: int, limits: Limits) -> Iterator[Variant]:
    """`variant` for each budget of registers that it fits.

    NVIDIA's GL compiler takes that budget from the workgroup memory that is declared, and spills what does
    not fit. So the staged table takes all the memory that the budget leaves.
    """
    group, profile, words = variant.local_size_x, limits.profile, variant.load_bytes // 4
    if variant.src_align < variant.load_bytes:
        words *= 2
    needed = (
        profile.team_registers
        + 4 * variant.columns * variant.y_taps
        + variant.burst * words
        + 3 * variant.team_outputs
    )
    budgets = {profile.core_registers // (registers * group): registers for registers in profile.team_budgets}
    for resident, registers in budgets.items():
        if needed > registers or not resident:
            continue
        shared_bytes = min(profile.core_shared_bytes // resident, limits.shared_bytes)
        holds_weights = needed + variant.team_outputs * x_taps <= registers
        yield variant._replace(
            team_taps=x_taps if holds_weights else 0,
            team_staged=shared_bytes // 16 - 2 * group,  # the rest holds two rows of a vector an invocation
            resident_groups=resident,
        )
        if holds_weights and resident < 8:
            return  # more registers would buy nothing


class TeamModel:
    """A variant's cost on one task, as a function of its strips.

    A group loads, waits and meets at a barrier in turn, so its time is mostly latency. The number of groups
    that a core holds decides how much of that is hidden.
    """

    def __init__(
        self, variant: Variant, teams: Teams, access: Addressing, stats: TableStats, profile: Profile
    ) -> None:
        factors, unit = profile.factors, 4 * variant.columns
        self._variant, self._stats, self._factors = variant, stats, factors
        self._wave = factors.cores * variant.resident_groups
        self._height, self._strip_groups = access.dst.shape.height, math.prod(teams.groups(access))
        self._halo = max(stats.y_taps - stats.y_step, 0.0)

        zero_tests = 0 if variant.src_type in SMALL_INTEGERS else 1
        decoding = {1: factors.team_byte_instructions, 2: factors.team_half_instructions, 4: 0.0}
        queueing = factors.team_queue_instructions * variant.burst * variant.load_bytes
        self._row = (unit + zero_tests) * variant.y_taps + unit * decoding[access.element_bytes] + queueing
        if variant.src_align < variant.load_bytes:
            self._row += factors.team_aligning_instructions * variant.load_bytes
        tap = factors.team_tap_instructions if variant.team_taps else factors.team_reloaded_tap_instructions
        across = factors.team_output_instructions + stats.x_taps * tap
        if not variant.store_bytes:  # two atomics, which wait for those of the neighbours in the word
            across += 2 * factors.atomic_instructions * 4 / access.dst_element_bytes
        busy_lanes = SUBGROUP * -(-teams.outputs(access) // SUBGROUP)
        self._output = unit * variant.y_taps + across * busy_lanes / variant.local_size_x

        self._row_waits = factors.team_burst_waits / variant.burst
        self._row_waits += factors.team_row_instruction_waits * self._row
        self._output_waits = factors.team_barrier_waits
        self._output_waits += factors.team_output_instruction_waits * variant.team_outputs * across

        read, written = count_bytes(access, stats)
        written_stretch = teams.width * access.pixel_elements * access.dst_element_bytes
        self._moved = read * (1 + factors.team_read_end_bytes / (teams.size * variant.load_bytes))
        self._moved += written * (1 + factors.team_write_end_bytes / written_stretch)

    def find_best(self) -> Cost | None:
        """The cost with the quickest strips that can be staged, if any can."""
        stats, height, costs = self._stats, self._height, {}
        for rows in _STRIPS:
            rows, strips = min(rows, height), -(-height // rows)
            source_rows = math.ceil((rows - 1) * stats.y_step) + stats.y_taps
            if strips not in costs and _can_stage(self._variant, rows, source_rows):
                costs[strips] = self.cost(rows)
        return min(costs.values(), default=None)

    def cost(self, strip_rows: int) -> Cost:
        """The cost with strips of about this length: those that divide the height most evenly."""
        variant, stats, factors = self._variant, self._stats, self._factors
        strips, group = -(-self._height // strip_rows), variant.local_size_x
        strip, groups = self._height / strips, self._strip_groups * strips
        rows = strip * stats.y_step + self._halo * (1 - 1 / strips)
        waves = max(groups / self._wave, 1)
        tail = 1 + factors.team_tail_loss * (math.ceil(waves) / waves - 1)
        tail += factors.team_few_waves_loss * self._wave / groups

        each = factors.team_opening_instructions + rows * self._row + strip * self._output
        waits = factors.team_opening_waits + rows * self._row_waits + strip * self._output_waits
        waits *= factors.team_wait_ratio + factors.team_group_wait_ratio * group / 128
        busy = groups * group * each / factors.instructions_per_second + waves * waits * factors.wait_seconds
        moving = self._moved / factors.bytes_per_second
        moving *= factors.team_traffic_ratio + factors.team_disorder_loss * math.log(rows)
        calling = factors.call_seconds + factors.team_call_waits * factors.wait_seconds
        return Cost(
            calling + math.hypot(busy * tail, moving * (1 + tail) / 2),
            groups * group * each,
            rows * (variant.burst + 20) + strip * variant.team_outputs * 2 * stats.x_taps,
            0,
            -(-self._height // strips),
            False,
            rows / strip / stats.y_step,
        )
