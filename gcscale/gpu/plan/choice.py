"""Choosing the variant for a task: what its tables allow, and the best that fits them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, find_addressing, stage_options
from gcscale.gpu.plan.candidates import (
    Allowed,
    most_taps,
    ranked,
    rounded,
    run_fits,
    run_multiple,
    shaped,
    step_grain,
)
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, estimate, glance, least_seconds
from gcscale.gpu.plan.instructions import TableStats
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.machine import SOFTWARE_GROUP, machine_of
from gcscale.gpu.plan.packing import (
    Scatter,
    SharedRuns,
    find_scatter,
    find_shared_runs,
    fits_mixed,
    unit_outputs,
)
from gcscale.gpu.plan.task import Task, passes_through
from gcscale.gpu.plan.teams import Teams, fitted, fitted_strip, suits_teams
from gcscale.gpu.plan.variant import Math, Variant, Walk

_LONG_SUM = 20  # rows, past which a pass of their own may be quicker
_MAX_Y_TAPS = 4  # rows whose loads are unrolled
_MAX_OPEN_ROWS = 8  # of a ring, or of scattered sums
# Below this many operations a call's own cost hides the kernel's, so nothing is weighed.
_SMALL_SOFTWARE, _SMALL_GPU = 1 << 20, 1 << 23
_MANY_OUTPUTS = 1 << 20
_SMALL_GPU_TAPS = 256  # an invocation waits for its loads in turn, however few invocations there are


class Choice(NamedTuple):
    variant: Variant
    cost: Cost
    scatter: Scatter | None = None
    runs: SharedRuns | None = None
    wasteful: bool = False  # two dispatches might be quicker
    teams: Teams | None = None


def addressing_for(task: Task, src: View, dst: View, limits: Limits) -> Addressing:
    """Three channels make no whole vector. Where stores are all that counts, each is a column of its own."""
    access, x = find_addressing(task, src, dst), task.x
    if access.channels != 3 or limits.software or not task.channels_are_independent:
        return access
    light = task.arithmetic.precision is Precision.COPY or (access.element_bytes == 4 and x.taps <= 4)
    vectors = access.interleaved and access.alignment(dst) == 16
    if light and vectors and math.prod(dst.shape) >= _MANY_OUTPUTS and _step(x) < 0.75:
        return access.by_element()
    return access


def choose(task: Task, access: Addressing, limits: Limits, *, repeats: bool = False) -> Choice:
    """A task that `repeats` repays a program of its own, however small it is."""
    shape = measure_tables(task, access)
    taps = shape.x_taps * shape.y_taps
    work = access.images * access.columns * access.channels * access.dst.shape.height * (taps + 8)
    small = work < _SMALL_SOFTWARE if limits.software else work < _SMALL_GPU and taps <= _SMALL_GPU_TAPS
    if small and not _doubles(task, access):
        plain = _unranked(task, access, shape, work, limits)
        if not repeats:
            return plain
        own = next(_candidates(task, access, shape, limits))
        # Where sums are too long, two passes give other last bits; a call's numbers must not change.
        return own if max(own.cost.iterations, plain.cost.iterations) <= MAX_ITERATIONS else plain
    best = next(_candidates(task, access, shape, limits))
    refilters = not best.variant.walk.shares_rows and shape.y_taps > 1.1 * shape.y_step
    wrong_order = shape.y_step > 1.5 * shape.x_step
    long_sums = (
        not (best.variant.team_taps if best.teams else best.variant.x_taps) or shape.y_taps > _LONG_SUM
    )
    return best._replace(wasteful=taps > 4 and (refilters or wrong_order or long_sums))


def _unranked(task: Task, access: Addressing, shape: TableStats, work: int, limits: Limits) -> Choice:
    """Where compiling takes longer than the resize, a few programs serve every size."""
    variant, machine = plainest(task, access, limits, counted=not limits.software), machine_of(limits)
    if not limits.software:
        return Choice(variant, estimate(variant, access, shape, machine))
    if shape.y_taps <= _MAX_Y_TAPS and shape.y_step >= 1:  # too few rows are shared to repay a second table
        return Choice(variant, glance(variant, access, shape, work, machine))
    allowed, scatter = _find_allowed(variant, task, access, shape, teams=False)
    walk, y_taps = allowed.walks[-1]  # it shares rows, if any does
    variant = variant._replace(walk=walk, y_taps=y_taps)
    return Choice(variant, estimate(variant, access, shape, machine), scatter)


def measure_tables(task: Task, access: Addressing) -> TableStats:
    """Rounded, so that near sizes share a ranking."""
    x, y, dst = task.x, task.y, access.dst.shape
    shares = rounded(x.size / dst.width), rounded(y.size / dst.height)
    return TableStats(x.taps, rounded(_step(x)), y.taps, rounded(_step(y)), *shares)


def plainest(task: Task, access: Addressing, limits: Limits, *, counted: bool) -> Variant:
    """The variant that suits any table. If `counted`, small tap counts are compiled in."""
    variant = stage_options(task, access)
    counted = counted or variant.math is Math.COPY
    bytewise = access.element_bytes == 1 and not (task.stages.alpha or task.arithmetic.ordered)
    mixed = variant.math is Math.FLOAT and bytewise and fits_mixed(task.x)
    group = SOFTWARE_GROUP if limits.software else variant.local_size_x
    variant = variant._replace(
        math=Math.MIXED if mixed else variant.math,
        walk=Walk.Y_FIRST if task.arithmetic.ordered and task.arithmetic.y_first else Walk.DIRECT,
        x_taps=task.x.taps if counted and task.x.taps <= most_taps(access, limits) else 0,
        y_taps=task.y.taps if counted and task.y.taps <= _MAX_Y_TAPS * (2 if task.x.taps <= 8 else 1) else 0,
        src_texture=limits.software and limits.texture_buffers,
        sized_integers=limits.sized_integers,
        exact_half_packing=limits.exact_half_packing and variant.dst_type == "TYPE_F16",
        local_size_x=group if limits.divergent_loops else 1,
    )
    needs_whole_words = access.dst_contiguous and not limits.sized_integers
    columns = 4 // math.gcd(4, access.piece_bytes) if needs_whole_words else 1
    load = 16 if variant.src_texture and not variant.by_pixel else 4
    return shaped(variant, access, limits, columns, load)


def candidates(task: Task, access: Addressing, limits: Limits) -> Iterator[Choice]:
    return _candidates(task, access, measure_tables(task, access), limits)


def _candidates(task: Task, access: Addressing, shape: TableStats, limits: Limits) -> Iterator[Choice]:
    machine, x = machine_of(limits), task.x
    plain = plainest(task, access, limits, counted=True)
    if _doubles(task, access):
        rows = 64 if limits.software else 2
        doubling = Variant("TYPE_U16", "TYPE_U16", math=Math.COPY, columns=8, doubles=True)
        doubling = doubling._replace(local_size_x=min(256, limits.invocations))
        yield Choice(doubling, Cost(least_seconds(access, shape, machine), 0, rows, 0, rows))

    allowed, scatter = _find_allowed(plain, task, access, shape, teams=machine.cores > 0)
    for variant, cost, teams in ranked(plain, access, shape, allowed, limits):
        if teams and scatter:
            if rows := fitted_strip(scatter.firsts, scatter.ends, variant, cost.strip_rows):
                teams = fitted(x, access, variant, teams)
                yield Choice(variant, cost._replace(strip_rows=rows), scatter, teams=teams)
            continue
        if not variant.x_shared:
            yield Choice(variant, cost, scatter)
            continue
        runs = _narrowest_runs(x, variant, access)
        shared = variant._replace(x_taps=runs.taps, x_step=runs.step)
        if runs.taps <= variant.x_taps + 1 and run_fits(shared, access, limits):
            yield Choice(shared, cost, scatter, runs)
    yield Choice(plain, estimate(plain, access, shape, machine))


def _narrowest_runs(x: AxisTable, variant: Variant, access: Addressing) -> SharedRuns:
    """The estimate assumed even steps; the table itself says how many taps a shared run takes."""
    multiple, columns = run_multiple(variant.load_bytes, access), variant.columns
    grain = step_grain(columns)
    steps = {  # one for each way to place the columns
        tuple([column * step // 16 for column in range(columns)]): step
        for step in (variant.x_step + grain, variant.x_step, max(variant.x_step - grain, 0))
    }
    ways, outputs = [], unit_outputs(variant, access)
    for step in sorted(steps.values()):
        ways.append(find_shared_runs(x, outputs, step, multiple))
        if ways[-1].taps <= x.taps:
            break
    return min(ways, key=lambda each: each.taps)


def ragged_variant(
    task: Task, access: Addressing, rows: int, limits: Limits, *, widens: bool, enlarges: bool
) -> Variant:
    """The variant for tables that keep up to `rows` rows open: that many taps, unless it `widens`."""
    variant = plainest(task, access, limits, counted=False)._replace(ragged=True)
    if variant.math is Math.COPY or rows > _MAX_OPEN_ROWS:
        return variant
    early = variant.format == "FORMAT_PLAIN" and not (variant.by_pixel or limits.software)
    if not widens:
        doubled = variant.columns == 1 and access.dst_contiguous and access.piece_bytes <= 4 and rows <= 2
        variant = variant._replace(x_taps=rows, y_taps=rows)
        if enlarges and rows > 1 and variant.walk is Walk.DIRECT:
            variant = variant._replace(walk=Walk.RING, prefetch=early)
        return shaped(variant, access, limits, 2, variant.load_bytes) if doubled else variant
    if variant.walk is Walk.Y_FIRST:
        return variant
    held = variant.columns == 1 and not variant.by_pixel
    return variant._replace(walk=Walk.EITHER, y_taps=rows + rows % 2, x_held=held, prefetch=held and early)


def _step(table: AxisTable) -> float:
    """Inputs from one output to the next, measured away from the edges, where starts are clamped."""
    first, last = table.size // 4, table.size - 1 - table.size // 4
    if table.size < 8:
        return max(table.span[1] - table.span[0], 1) / table.size
    return max(abs(int(table.starts[last]) - int(table.starts[first])), 1) / (last - first)


def _find_allowed(
    plain: Variant, task: Task, access: Addressing, shape: TableStats, *, teams: bool
) -> tuple[Allowed, Scatter | None]:
    x, y, direct = task.x, task.y, plain.walk is Walk.DIRECT
    walks, scatter, team_rows = [(plain.walk, plain.y_taps)], None, 0
    repicks = plain.src_texture and y.taps == 1 and plain.channels > 1  # on llvmpipe, sooner than keep a row
    shares_rows = y.taps > 1.1 * shape.y_step and not repicks
    reads_all = y.taps >= 0.9 * shape.y_step and x.taps >= max(0.9 * shape.x_step, 2)
    teams = teams and reads_all and shape.y_step >= 1 and suits_teams(task, access)
    if direct and y.ascending and (shares_rows or teams):
        if shares_rows and y.taps <= _MAX_OPEN_ROWS and shape.y_step < 1.5:
            walks.append((Walk.RING, y.taps))
        scatter = find_scatter(y) if shape.y_step > 1 or teams else None
        if scatter is not None and scatter.open_outputs <= _MAX_OPEN_ROWS:
            if shares_rows and shape.y_step > 1:
                walks.append((Walk.SCATTER, scatter.open_outputs))
            if teams:
                team_rows = scatter.open_outputs
    if len(walks) > 1 and y.taps > 2 * shape.y_step:
        del walks[0]  # it would filter every row more than twice
    in_runs = direct and plain.x_taps > 0 and not plain.by_pixel
    whole_row = in_runs and x.size == access.dst.shape.width and x.outside is None
    if whole_row and passes_through(x) and task.is_one_pass:
        return Allowed(int(x.starts[0]) % 16, False, tuple(walks)), scatter
    # Nearest's pixels do not overlap, but small ones that lie close are in the same words.
    overlap = x.taps > shape.x_step if x.taps > 1 else shape.x_step < 2 and access.piece_bytes < 4
    return Allowed(None, whole_row and overlap and x.ascending, tuple(walks), team_rows), scatter


def _doubles(task: Task, access: Addressing) -> bool:
    """Whether SCALE_NEAREST_8X computes this task."""
    src, dst = access.src, access.dst
    if task.arithmetic.precision is not Precision.COPY or task.fills is not None:
        return False
    halves = access.element_bytes == src.strides.width == dst.strides.width == 2
    aligned = access.alignment(src) >= 8 and access.alignment(dst) == 16
    if not (halves and aligned and -dst.shape.width % 8 <= dst.spare_columns):
        return False
    return all(np.array_equal(table.starts, np.arange(table.size) >> 1) for table in (task.x, task.y))
