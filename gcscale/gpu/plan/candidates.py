"""The variants that suit a geometry on a device, quickest first by the cost model.

Nothing here reads a table: only its `TableStats`, and what it has been found to allow. So rankings can be
cached, and a new size often needs none. variant.py defines the words.

Rolling loads, each row's issued as the last one's are used, are up to 75% slower than bursts on an H100.
Other sizes of group, register limits for walks and cache hints change times by about 1%. None is offered.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, prefetch_pays, store_options
from gcscale.gpu.plan.cost import Cost, estimate
from gcscale.gpu.plan.instructions import count_source_row
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.table_stats import TableStats, round_to_bits
from gcscale.gpu.plan.teams import Teams, list_team_variants
from gcscale.gpu.plan.variant import Math, Variant, Walk

_MAX_SOFTWARE_SUMS = 64  # with 72 values live round a loop, llvmpipe can be five times as slow
_MAX_CHUNK_BYTES = 96
_SPILLING_RATIO = 3  # a guess at what spilling costs. It is there to make two passes win
_SKEWED_PIECE_BYTES = (8, 12, 16, 24)
_BURST_ROWS, _MAX_BURST_WORDS = (2, 4, 8), 48
_BURSTS_TRIED = 3  # for this many of the best variants
_MOST_PREFETCHED_BYTES = 30  # of a row, for each invocation: more leave the cache before they are used


class Allowed(NamedTuple):
    """What a task's tables allow."""

    identity_start: int | None  # if the horizontal pass only copies: its first input, modulo 16
    shared_runs: bool  # the columns of a unit may read one run of pixels
    walks: tuple[tuple[Walk, int], ...]  # the ways down a strip, each with its Y_TAPS
    team_rows: int = 0  # Y_TAPS for WALK_TEAM, if it can run the task


class Candidate(NamedTuple):
    variant: Variant
    cost: Cost
    teams: Teams | None = None


def rank_variants(
    general: Variant, access: Addressing, stats: TableStats, allowed: Allowed, limits: Limits
) -> list[Candidate]:
    """`general` is the variant that would suit any table; the others are made from it."""
    return _rank_variants(general, _blur_source(access), stats, allowed, limits)


def _blur_source(access: Addressing) -> Addressing:
    """The source with no more detail than the ranking reads: its alignment, its pixels, and a rough row."""
    src = access.src
    row_bytes = ceil_to_multiple(int(round_to_bits(abs(src.strides.height), 2)), 16)
    strides = Axes(0, row_bytes, src.strides.width, 16 if src.planar else src.strides.channels)
    shape = Axes(1, 1, 1, src.shape.channels)
    return access._replace(src=View(access.alignment(src), shape, strides, src.element_bytes))


@lru_cache(maxsize=512)
def _rank_variants(
    general: Variant, access: Addressing, stats: TableStats, allowed: Allowed, limits: Limits
) -> list[Candidate]:
    profile, found, too_large = limits.profile, list[Candidate](), list[Candidate]()

    def consider(variant: Variant) -> None:
        open_rows = 1 if variant.walk is Walk.DIRECT else variant.y_taps
        if profile.software and variant.columns * variant.channels * open_rows > _MAX_SOFTWARE_SUMS:
            return
        cost = estimate(variant, access, stats, profile)
        if count_registers(variant, cost, profile) <= profile.registers:
            found.append(Candidate(variant, cost))
        elif profile.few_registers and variant.burst <= 1:
            too_large.append(Candidate(variant, cost))
            if leaner := _save_registers(variant):
                consider(leaner)

    def score_load(variant: Variant) -> float:
        """Far quicker than an estimate, and good enough to choose among sizes of load."""
        row = count_source_row(variant, access, stats, profile.factors)
        crowding = 64 + row.weights + row.words  # more registers leave room for fewer invocations
        return math.hypot(row.instructions + 20, row.lines * profile.factors.line_instructions) * crowding

    for loads in _list_horizontal_passes(general, access, stats, allowed, limits):
        across = min(loads, key=score_load) if len(loads) > 1 else loads[0]
        burst = int(across.x_taps > 0 and not (across.by_pixel or profile.software))
        lane_bytes = across.columns * stats.x_step * abs(access.src.strides.width) / access.columns_per_pixel
        prefetch = prefetch_pays(across, access, limits) and lane_bytes <= _MOST_PREFETCHED_BYTES
        for walk, y_taps in allowed.walks:
            variant = across._replace(walk=walk, y_taps=y_taps)
            consider(variant._replace(burst=burst, prefetch=prefetch) if walk.shares_rows else variant)
    if too_large and not found:
        variant, cost, _ = min(too_large, key=lambda each: count_registers(each.variant, each.cost, profile))
        return [Candidate(variant, cost._replace(seconds=_SPILLING_RATIO * cost.seconds))]

    found.sort(key=_seconds_of)
    bursting, tried = [each.variant for each in found if each.variant.burst], _BURSTS_TRIED
    if allowed.identity_start is not None:
        tried *= 2
    for variant in bursting[:tried]:
        row_words = count_source_row(variant, access, stats, profile.factors).words // 2
        for burst in _BURST_ROWS:
            if burst * row_words <= _MAX_BURST_WORDS:
                consider(variant._replace(burst=burst, prefetch=variant.prefetch and burst <= 2))
    if allowed.identity_start is not None:  # there is no filtering across to hide the wait for a single row
        found[:] = [each for each in found if each.variant.burst != 1 or each.variant.prefetch] or found
    if allowed.team_rows:
        found += map(Candidate._make, list_team_variants(general, access, stats, allowed.team_rows, limits))
    return sorted(found, key=_seconds_of)


def count_registers(variant: Variant, cost: Cost, profile: Profile) -> float:
    """The cost model counts only a variant's arrays. Where registers are few, the rest matters too.

    These allowances come from what Mesa's compilers for V3D and Mali report: see .ci/spills.py.
    """
    count = cost.registers
    if not profile.few_registers:
        return count
    count += variant.y_taps  # a row's weights
    if variant.burst > 1:  # the addresses of the rows in flight
        count += variant.burst
    if not (variant.x_shared or variant.x_identity):
        count += variant.columns - 1
    if not variant.x_taps:
        count += 4
    if variant.by_pixel:  # the loads of all the unrolled rows are issued first
        count += variant.columns * (variant.x_taps or variant.x_chunk) * max(variant.y_taps, 1)
    if variant.yuv:
        count += 12
    if variant.border:
        count += 2 * variant.columns
    if variant.premultiply:
        count += 4
    return count


def _save_registers(variant: Variant) -> Variant | None:
    """The next slower form of a variant that needs too many, if there is one."""
    if variant.burst:
        return variant._replace(burst=0)
    if variant.x_chunk > 4:
        return variant._replace(x_chunk=variant.x_chunk - 4)
    if variant.y_taps > 1 and not variant.walk.shares_rows:
        return variant._replace(y_taps=0)
    if variant.x_taps > 4 and not variant.x_shared:
        return variant._replace(x_taps=0, x_chunk=8)
    return None


def _seconds_of(candidate: Candidate) -> float:
    return candidate.cost.seconds


def _list_horizontal_passes(
    general: Variant, access: Addressing, stats: TableStats, allowed: Allowed, limits: Limits
) -> Iterator[list[Variant]]:
    """The units and runs that the horizontal pass could use, each as a list with every size of load."""
    taps, start = stats.x_taps, allowed.identity_start
    if start is not None:
        scaled = general.math in (Math.MIXED, Math.SUBNORMAL)  # by weights that there would not be
        general = general._replace(x_identity=True, math=Math.FLOAT if scaled else general.math)
    if not general.x_taps and general.walk is Walk.DIRECT and taps > 8:
        general = general._replace(x_chunk=_choose_chunk(taps, access))
    loads = _list_load_bytes(general, access, stats, allowed, limits)
    widest = _count_widest_unit(general, access, stats)
    unaligned = access.dst_alignment < 4 and access.dst_contiguous
    for columns in (1, 2, 4, 8, 12, 16):
        stores_in_place = columns <= widest and columns != 12
        skews = unaligned and columns * access.piece_bytes in _SKEWED_PIECE_BYTES
        skews = skews and access.columns >= 2 * columns
        if not (stores_in_place or skews):
            continue
        units = [set_unit(general, access, limits, columns, load, start or 0) for load in loads]
        passes = [units] if stores_in_place else []
        if skews:
            passes.append([_skew_stores(each, access, limits) for each in units])
        for variants in passes:
            if columns <= 4 or general.x_identity or taps == 1:
                yield variants
            if allowed.shared_runs:
                sharing = [found for each in variants if (found := _share_run(each, access, stats, limits))]
                if sharing:
                    yield sharing


def _choose_chunk(taps: int, access: Addressing) -> int:
    """The taps to load at once, where there are too many to unroll. A turn of the loop costs about four."""
    pixel_bytes = access.channels * access.element_bytes
    chunks = [chunk for chunk in (16, 12, 8, 4) if chunk * pixel_bytes <= _MAX_CHUNK_BYTES]
    return min(chunks, key=lambda chunk: -(-taps // chunk) * (chunk + 4))


def _list_load_bytes(
    general: Variant, access: Addressing, stats: TableStats, allowed: Allowed, limits: Limits
) -> tuple[int, ...]:
    if general.by_pixel:
        return (4,)
    if not limits.software:
        return 4, 8, 16
    # A load costs llvmpipe much the same at any width.
    short_runs = stats.x_taps * access.src.strides.width <= 8 and not (
        allowed.shared_runs or general.x_identity
    )
    return (4, 16) if short_runs else (16,)


def _count_widest_unit(general: Variant, access: Addressing, stats: TableStats) -> int:
    """Columns. A unit stores up to a vector, or the 24 bytes of four six-byte pixels."""
    if access.piece_rows:  # each column holds its rows in registers
        return min(2, access.columns)
    if not access.dst_contiguous:
        return 1
    columns = 4 if access.piece_bytes == 6 else 16 // access.piece_bytes
    if general.x_identity and stats.y_step >= 3:  # rows are only summed, so loads matter more than stores
        columns = max(columns, 16 // access.src.strides.width)
    return max(columns, 1)


def _skew_stores(variant: Variant, access: Addressing, limits: Limits) -> Variant:
    """`variant`, storing whole words into rows that do not start on one: see shaders/skew.glsl."""
    skew = 4 - math.gcd(access.dst_alignment, access.writable_columns * access.piece_bytes)
    # Beside a border, neighbouring lanes store at different times, so they cannot shuffle.
    extra = 0 if limits.shuffles and not variant.border else -(-skew // access.piece_bytes)
    return variant._replace(
        columns=variant.columns + extra, extra_columns=extra, store_bytes=4, dst_skew=skew, dst_tail=False
    )


def _share_run(variant: Variant, access: Addressing, stats: TableStats, limits: Limits) -> Variant | None:
    """`variant` with one run of pixels for all its columns, if that would gain anything, and fits."""
    multiple = find_run_multiple(variant.load_bytes, access)
    if variant.columns == multiple == 1:
        return None
    taps = stats.x_taps + multiple - 1
    if variant.columns > 1 and stats.x_step % 1 > 0:  # a column's first tap wanders by one
        taps += 1
    grain = find_step_grain(variant.columns)
    start_bytes = access.element_bytes if variant.yuv else access.src.strides.width * multiple
    shared = variant._replace(
        x_shared=True,
        x_taps=taps,
        x_step=round(16 * stats.x_step / grain) * grain,
        src_align=access.alignment(access.src, variant.load_bytes, start_bytes),
    )
    return shared if shared.run_pixels <= count_longest_run(access, limits) else None


def set_unit(
    variant: Variant, access: Addressing, limits: Limits, columns: int, load_bytes: int, start: int = 0
) -> Variant:
    """`variant` with this unit and size of load, and the alignments that follow.

    `start` is the first input of a horizontal pass that only copies.
    """
    pixel_bytes = access.src.strides.width
    store_bytes, tail = store_options(access, columns, limits)
    # Every run starts a whole number of each of these steps into its row.
    if variant.yuv:
        steps = [access.element_bytes]
    elif variant.x_identity:
        steps = [columns * pixel_bytes, start * pixel_bytes]
        if tail:
            steps.append(access.writable_columns * pixel_bytes)
    else:
        steps = [pixel_bytes, access.channels * access.element_bytes]
    src_align = access.alignment(access.src, load_bytes, *steps)
    return variant._replace(
        columns=columns, load_bytes=load_bytes, src_align=src_align, store_bytes=store_bytes, dst_tail=tail
    )


def count_longest_run(access: Addressing, limits: Limits) -> int:
    """Pixels. The loops over a run's pixels, and over its words, must both unroll."""
    most = limits.unrolled_taps
    return min(most, (4 * most - 16) // (access.channels * access.element_bytes))


def find_step_grain(columns: int) -> int:
    """X_STEP is a multiple of this: just fine enough for the last column, so that sizes share programs."""
    return 4 if columns <= 4 else 2 if columns <= 8 else 1


def find_run_multiple(load_bytes: int, access: Addressing) -> int:
    """Shared runs start on multiples of this many pixels: zero taps are cheaper than moving words."""
    pixel_bytes = access.src.strides.width
    fits = pixel_bytes in (4, 8) and access.element_bytes == 4 and access.alignment(access.src) >= load_bytes
    return max(load_bytes // pixel_bytes, 1) if fits else 1
