"""Choosing the variant for a task: what its tables allow, and the best candidate that fits them."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, find_addressing, stage_options
from gcscale.gpu.plan.candidates import (
    Allowed,
    count_longest_run,
    count_registers,
    find_run_multiple,
    find_step_grain,
    rank_variants,
    set_unit,
)
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, estimate, estimate_roughly, least_seconds
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.packing import (
    Scatter,
    SharedRuns,
    find_scatter,
    find_shared_runs,
    fits_mixed,
    unit_outputs,
)
from gcscale.gpu.plan.table_stats import TableStats, measure_step, measure_tables
from gcscale.gpu.plan.task import Task, passes_through
from gcscale.gpu.plan.teams import Teams, fit_strip, fit_teams, suits_teams
from gcscale.gpu.plan.variant import Math, Variant, Walk

_LONG_SUM = 20  # rows, past which a pass of their own may be quicker
_MAX_Y_TAPS = 4  # rows whose loads are unrolled
_MAX_OPEN_ROWS = 8  # of a ring, or of scattered sums
# Below this many operations a call's own cost hides the kernel's, so no variants are ranked.
_SMALL_SOFTWARE_TASK, _SMALL_GPU_TASK = 1 << 20, 1 << 23
_QUICK_SECONDS = 80e-6
_SMALL_GPU_TAPS = 256  # an invocation waits for its loads in turn, however few invocations there are
_PHOTO_TASK = 1 << 28  # operations that llvmpipe does in less time than it takes to compile
_TAP_COUNTS = (2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32)  # those of the programs that photos share
_MANY_OUTPUTS = 1 << 20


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
    if not limits.software:
        access = access.by_piece_rows()
    if access.channels != 3 or limits.software or not task.channels_are_independent:
        return access
    light = task.arithmetic.precision is Precision.COPY or (access.element_bytes == 4 and x.taps <= 4)
    vectors = access.interleaved and access.alignment(dst) == 16
    if light and vectors and math.prod(dst.shape) >= _MANY_OUTPUTS and measure_step(x) < 0.75:
        return access.by_element()
    return access


def choose(task: Task, access: Addressing, limits: Limits, *, repeats: bool = False) -> Choice:
    """A task that `repeats` repays a program of its own, however small it is."""
    stats = measure_tables(task, access)
    taps = stats.x_taps * stats.y_taps
    operations = access.images * access.columns * access.channels * access.dst.shape.height * (taps + 8)
    if limits.software:
        small = operations < _SMALL_SOFTWARE_TASK
    else:
        small = operations < _SMALL_GPU_TASK and taps <= _SMALL_GPU_TAPS
    if limits.addresses and access.dst.shape.batch == 1:
        lone = _choose_for_lone_image(task, access, stats, limits, small=small, repeats=repeats)
        if lone is not None:
            return lone
    if small and not _is_doubling(task, access):
        general = _choose_general(task, access, stats, operations, limits)
        if not (repeats and limits.software):
            return general
        own = next(_list_choices(task, access, stats, limits))
        # Where sums are too long, two passes give other last bits; a call's numbers must not change.
        return own if max(own.cost.iterations, general.cost.iterations) <= MAX_ITERATIONS else general
    if limits.software and operations < _PHOTO_TASK and _can_round_taps(task, access, stats, limits):
        photo = _choose_for_photo(task, access, stats, limits, repeats=repeats)
        if photo is not None:
            return photo
    best = next(_list_choices(task, access, stats, limits))
    refilters = not best.variant.walk.shares_rows and stats.y_taps > 1.1 * stats.y_step
    wrong_order = stats.y_step > 1.5 * stats.x_step
    held_taps = best.variant.team_taps if best.teams else best.variant.x_taps
    long_sums = not held_taps or stats.y_taps > _LONG_SUM
    spills = count_registers(best.variant, best.cost, limits.profile) > limits.profile.registers
    return best._replace(wasteful=taps > 4 and (refilters or wrong_order or long_sums or spills))


def _choose_for_lone_image(
    task: Task, access: Addressing, stats: TableStats, limits: Limits, *, small: bool, repeats: bool
) -> Choice | None:
    """On CUDA, compiling takes half a second and ranking a millisecond, and a data loader brings a new size
    with every image. So a size's first call gets a general variant, if that is quick. None if it is not.

    A call's numbers must not change when it repeats, so its own variant has to filter in the same order.
    """
    general = _share_rows(
        general_variant(task, access, limits, count_taps=False), task, access, stats, limits
    )
    if general.cost.seconds > _QUICK_SECONDS or _is_doubling(task, access):
        return None
    if not repeats:
        return general
    if small:
        return _choose_general(task, access, stats, 0, limits)
    return next(choice for choice in _list_choices(task, access, stats, limits) if not choice.teams)


def _can_round_taps(task: Task, access: Addressing, stats: TableStats, limits: Limits) -> bool:
    """Whether the task filters runs of pixels whose weights can be held, and is best done in one pass."""
    arithmetic = task.arithmetic
    filters_runs = stats.x_taps > 1 and not (access.spread or access.alpha_apart or task.stages.yuv)
    across_first = not (arithmetic.ordered and arithmetic.y_first) and stats.y_step <= 2 * stats.x_step
    holds_weights = stats.x_taps <= min(count_longest_run(access, limits), _TAP_COUNTS[-1])
    return filters_runs and across_first and holds_weights and task.y.ascending


def _choose_for_photo(
    task: Task, access: Addressing, stats: TableStats, limits: Limits, *, repeats: bool
) -> Choice | None:
    """On llvmpipe, ranking takes as long as resizing a photo, and compiling a hundred times as long.

    So a size that is new gets a variant by rule. Its count of taps is rounded up and its columns share no
    run, so that a dozen programs serve every size. For RGB they take up to half as long again as the best.

    A call's numbers must not change when it repeats, and two passes would change them. So the choice is
    never `wasteful`, and is None if its sums are too long for one pass.
    """
    x_taps = min(_TAP_COUNTS[bisect_left(_TAP_COUNTS, stats.x_taps)], count_longest_run(access, limits))
    variant = general_variant(task, access, limits, count_taps=True)._replace(x_taps=x_taps)
    rounded = _share_rows(variant, task, access, stats, limits)
    if rounded.cost.iterations > MAX_ITERATIONS:
        return None
    if repeats:
        own = next(_list_choices(task, access, stats, limits))
        if own.cost.seconds < rounded.cost.seconds and own.cost.iterations <= MAX_ITERATIONS:
            return own
    return rounded


def _share_rows(
    variant: Variant, task: Task, access: Addressing, stats: TableStats, limits: Limits
) -> Choice:
    """`variant` with a walk that filters each source row once, if the table allows one."""
    walks, scatter = _find_walks(variant, task.y, stats)
    walk, y_taps = walks[-1]
    variant = variant._replace(walk=walk, y_taps=y_taps)
    return Choice(variant, estimate(variant, access, stats, limits.profile), scatter)


def _choose_general(
    task: Task, access: Addressing, stats: TableStats, operations: int, limits: Limits
) -> Choice:
    """Where compiling takes longer than the resize, a few programs serve every size."""
    variant, profile = general_variant(task, access, limits, count_taps=not limits.software), limits.profile
    if not limits.software:
        cost = estimate(variant, access, stats, profile)
        if profile.few_registers and count_registers(variant, cost, profile) > profile.registers:
            return next(_list_choices(task, access, stats, limits))
        return Choice(variant, cost)
    if stats.y_taps <= _MAX_Y_TAPS and stats.y_step >= 1:  # too few rows are shared to repay a second table
        return Choice(variant, estimate_roughly(variant, access, stats, operations, profile))
    return _share_rows(variant, task, access, stats, limits)


def choose_plainer(task: Task, access: Addressing, limits: Limits) -> Choice:
    """In place of a variant that the driver gets wrong."""
    variant = general_variant(task, access, limits, count_taps=True)
    if variant in limits.rejected:
        variant = general_variant(task, access, limits, count_taps=False)
    return Choice(variant, estimate(variant, access, measure_tables(task, access), limits.profile))


def general_variant(task: Task, access: Addressing, limits: Limits, *, count_taps: bool) -> Variant:
    """The variant that suits any table. With `count_taps`, small counts of taps are compiled in."""
    variant, x, y, arithmetic = stage_options(task, access), task.x, task.y, task.arithmetic
    count_taps = count_taps or variant.math is Math.COPY
    variant = variant._replace(
        math=_choose_math(variant, task, limits),
        walk=Walk.Y_FIRST if arithmetic.ordered and arithmetic.y_first else Walk.DIRECT,
        x_taps=x.taps if count_taps and x.taps <= count_longest_run(access, limits) else 0,
        y_taps=y.taps if count_taps and y.taps <= _MAX_Y_TAPS * (2 if x.taps <= 8 else 1) else 0,
        unrolled=limits.profile.unrolls_walks,
        src_texture=limits.software and limits.texture_buffers,
        sized_integers=limits.sized_integers,
        exact_half_packing=limits.exact_half_packing and variant.dst_type == "TYPE_F16",
        reloads_fills=variant.border and limits.profile.few_registers,
        local_size_x=limits.profile.group if limits.divergent_loops else 1,
    )
    needs_whole_words = access.dst_contiguous and not limits.sized_integers
    columns = 4 // math.gcd(4, access.piece_bytes) if needs_whole_words else 1
    load_bytes = 16 if variant.src_texture and not variant.by_pixel else 4
    return set_unit(variant, access, limits, columns, load_bytes)


def _choose_math(variant: Variant, task: Task, limits: Limits) -> Math:
    """Converting an integer to a float costs more than weighing it, so it is avoided where it can be."""
    if variant.math is not Math.FLOAT or task.stages.alpha or task.arithmetic.ordered:
        return variant.math
    if task.fills and (task.fills.first % 1).any():  # the others hold the border as an integer pixel
        return Math.FLOAT
    if limits.subnormal_floats and variant.src_type in ("TYPE_U8", "TYPE_U16"):
        return Math.SUBNORMAL
    mixed = task.stages.src_type.size_bytes == 1 and limits.profile.quick_integer_products
    return Math.MIXED if mixed and fits_mixed(task.x) else Math.FLOAT


def itemised_variant(
    task: Task, access: Addressing, rows: int, limits: Limits, *, widens: bool, enlarges: bool
) -> Variant:
    """The variant for images with tables of their own, which keep up to `rows` rows open.

    That is also their number of taps, unless the filter `widens` as it shrinks.
    """
    variant = general_variant(task, access, limits, count_taps=False)._replace(itemised=True)
    if variant.math is Math.COPY or rows > _MAX_OPEN_ROWS:
        return variant
    lean = limits.profile.few_registers
    bursts = not (variant.yuv or variant.by_pixel or limits.software or lean)
    prefetch = bursts and limits.prefetches
    if not widens:
        paired = variant.columns == 1 and access.dst_contiguous and access.piece_bytes <= 4 and rows <= 2
        variant = variant._replace(x_taps=rows, y_taps=rows)
        if enlarges and rows > 1 and variant.walk is Walk.DIRECT:
            variant = variant._replace(walk=Walk.RING, burst=int(bursts), prefetch=prefetch)
        return set_unit(variant, access, limits, 2, variant.load_bytes) if paired else variant
    if variant.walk is Walk.Y_FIRST:
        return variant
    held = variant.columns == 1 and not (variant.by_pixel or lean)
    return variant._replace(
        walk=Walk.EITHER, y_taps=rows + rows % 2, x_held=held, burst=int(held and bursts), prefetch=prefetch
    )


def list_choices(task: Task, access: Addressing, limits: Limits) -> Iterator[Choice]:
    """Every way that is offered to run the task, quickest first. The last is the general variant."""
    return _list_choices(task, access, measure_tables(task, access), limits)


def _list_choices(task: Task, access: Addressing, stats: TableStats, limits: Limits) -> Iterator[Choice]:
    general = general_variant(task, access, limits, count_taps=True)
    if _is_doubling(task, access):
        rows, group = 64 if limits.software else 2, min(256, limits.invocations)
        doubling = Variant(
            "TYPE_U16", "TYPE_U16", math=Math.COPY, columns=8, local_size_x=group, doubles=True
        )
        yield Choice(doubling, Cost(least_seconds(access, stats, limits.profile), 0, rows, 0, rows))

    # The ranking takes steps to be even, so each candidate is now fitted to the tables themselves.
    allowed, scatter = _find_allowed(general, task, access, stats, limits)
    for variant, cost, teams in rank_variants(general, access, stats, allowed, limits):
        if teams and scatter:
            if rows := fit_strip(scatter.firsts, scatter.ends, variant, cost.strip_rows):
                teams = fit_teams(task.x, access, variant, teams)
                yield Choice(variant, cost._replace(strip_rows=rows), scatter, teams=teams)
        elif variant.x_shared:
            runs = _find_narrowest_runs(task.x, variant, access)
            shared = variant._replace(x_taps=runs.taps, x_step=runs.step)
            if runs.taps <= variant.x_taps + 1 and shared.run_pixels <= count_longest_run(access, limits):
                yield Choice(shared, cost, scatter, runs)
        else:
            yield Choice(variant, cost, scatter)
    yield Choice(general, estimate(general, access, stats, limits.profile))


def _find_narrowest_runs(x: AxisTable, variant: Variant, access: Addressing) -> SharedRuns:
    """The shared runs with the fewest taps, of those whose X_STEP is the variant's or next to it."""
    multiple, columns = find_run_multiple(variant.load_bytes, access), variant.columns
    grain = find_step_grain(columns)
    steps = {  # one for each way to place the columns
        tuple([column * step // 16 for column in range(columns)]): step
        for step in (variant.x_step + grain, variant.x_step, max(variant.x_step - grain, 0))
    }
    found, outputs = [], unit_outputs(variant, access)
    for step in sorted(steps.values()):
        found.append(find_shared_runs(x, outputs, step, multiple))
        if found[-1].taps <= x.taps:
            break
    return min(found, key=lambda each: each.taps)


def _find_allowed(
    general: Variant, task: Task, access: Addressing, stats: TableStats, limits: Limits
) -> tuple[Allowed, Scatter | None]:
    x, y, direct = task.x, task.y, general.walk is Walk.DIRECT
    walks, scatter = _find_walks(general, y, stats)
    in_runs = direct and general.x_taps > 0 and not general.by_pixel
    whole_row = in_runs and x.size == access.dst.shape.width and x.outside is None
    if whole_row and passes_through(x) and task.is_one_pass:
        return Allowed(int(x.starts[0]) % 16, False, walks), scatter

    team_rows = 0
    shrinks = direct and y.ascending and stats.y_step >= 1
    reads_every_pixel = y.taps >= 0.9 * stats.y_step and x.taps >= max(0.9 * stats.x_step, 2)
    if limits.profile.factors.cores and shrinks and reads_every_pixel and suits_teams(task, access):
        scatter = scatter or find_scatter(y)
        if scatter.open_outputs <= _MAX_OPEN_ROWS:
            team_rows = scatter.open_outputs
    # Nearest's pixels do not overlap, but small ones that lie close are in the same words.
    overlap = x.taps > stats.x_step if x.taps > 1 else stats.x_step < 2 and access.piece_bytes < 4
    return Allowed(None, whole_row and overlap and x.ascending, walks, team_rows), scatter


def _find_walks(
    general: Variant, y: AxisTable, stats: TableStats
) -> tuple[tuple[tuple[Walk, int], ...], Scatter | None]:
    """The ways down a strip, each with its Y_TAPS; and the table as a scatter reads it, if that was made."""
    walks, scatter = [(general.walk, general.y_taps)], None
    # llvmpipe picks a pixel again more quickly than it keeps a row.
    picks_again = general.src_texture and y.taps == 1 and general.channels > 1
    if general.walk is Walk.DIRECT and y.taps > 1.1 * stats.y_step and not picks_again and y.ascending:
        if y.taps <= _MAX_OPEN_ROWS and stats.y_step < 1.5:
            walks.append((Walk.RING, y.taps))
        if stats.y_step > 1:
            scatter = find_scatter(y)
            if scatter.open_outputs <= _MAX_OPEN_ROWS:
                walks.append((Walk.SCATTER, scatter.open_outputs))
    if len(walks) > 1 and y.taps > 2 * stats.y_step:
        del walks[0]  # it would filter every row more than twice
    return tuple(walks), scatter


def _is_doubling(task: Task, access: Addressing) -> bool:
    """Whether SCALE_NEAREST_8X computes this task."""
    src, dst = access.src, access.dst
    if task.arithmetic.precision is not Precision.COPY or task.fills is not None:
        return False
    halves = access.element_bytes == src.strides.width == dst.strides.width == 2
    aligned = access.alignment(src) >= 8 and access.alignment(dst) == 16
    if not (halves and aligned and -dst.shape.width % 8 <= dst.spare_columns):
        return False
    return all(np.array_equal(table.starts, np.arange(table.size) >> 1) for table in (task.x, task.y))
