"""The variants that suit a geometry on a device, quickest first by the cost model."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, store_options
from gcscale.gpu.plan.cost import Cost, estimate
from gcscale.gpu.plan.instructions import TableStats, source_row
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.machine import machine_of
from gcscale.gpu.plan.team_ranking import team_variants
from gcscale.gpu.plan.teams import Teams
from gcscale.gpu.plan.variant import Math, Variant, Walk

_MAX_SOFTWARE_SUMS = 48  # llvmpipe slows fivefold with 72 values live round a loop
_SKEWED_PIECES = (8, 12, 16, 24)  # bytes
_BURSTS, _BURST_WORDS = (2, 4, 8), 48  # rows, and what they may hold
_BURSTS_WEIGHED = 3  # for this many of the best variants


class Allowed(NamedTuple):
    """What a task's tables allow."""

    identity_start: int | None  # where the horizontal pass copies its input from, modulo 16, if it only does
    shares: bool  # runs, between the columns of a unit
    walks: tuple[tuple[Walk, int], ...]  # the ways down a strip, each with its Y_TAPS
    team_rows: int = 0  # likewise for WALK_TEAM, if it can run the task


class Ranked(NamedTuple):
    variant: Variant
    cost: Cost
    teams: Teams | None = None


def ranked(
    plain: Variant, access: Addressing, shape: TableStats, allowed: Allowed, limits: Limits
) -> list[Ranked]:
    """Sources of near sizes share a list."""
    return _ranked(plain, _typical(access), shape, allowed, limits)


@lru_cache(maxsize=512)
def _ranked(
    plain: Variant, access: Addressing, shape: TableStats, allowed: Allowed, limits: Limits
) -> list[Ranked]:
    machine, found = machine_of(limits), list[Ranked]()

    def weigh(variant: Variant) -> None:
        cost = estimate(variant, access, shape, machine)
        sums = variant.columns * variant.channels * (1 if variant.walk is Walk.DIRECT else variant.y_taps)
        if cost.registers <= machine.registers and not (limits.software and sums > _MAX_SOFTWARE_SUMS):
            found.append(Ranked(variant, cost))

    def load_cost(variant: Variant) -> float:
        row = source_row(variant, access, shape, machine)
        crowding = 64 + row.weights + row.words  # more registers leave room for fewer invocations
        return math.hypot(row.instructions + 20, row.lines * machine.costs.line_cost) * crowding

    for loads in _ways_across(plain, access, shape, allowed, limits):
        across = min(loads, key=load_cost) if len(loads) > 1 else loads[0]
        fetches_early = across.x_taps > 0 and not (across.by_pixel or limits.software)
        for walk, y_taps in allowed.walks:
            weigh(across._replace(walk=walk, y_taps=y_taps, prefetch=fetches_early and walk.shares_rows))
    found.sort(key=lambda each: each.cost.seconds)
    early = [each.variant for each in found if each.variant.prefetch]
    if allowed.identity_start is not None:  # no filtering across would hide the wait for one row ahead
        found[:] = [each for each in found if not each.variant.prefetch]
    for variant in early[: _BURSTS_WEIGHED * (1 if allowed.identity_start is None else 2)]:
        words = source_row(variant, access, shape, machine).words // 2
        for burst in _BURSTS:
            if burst * words <= _BURST_WORDS:
                weigh(variant._replace(prefetch=False, burst=burst))
    if allowed.team_rows:
        found += map(Ranked._make, team_variants(plain, access, shape, allowed.team_rows, limits))
    return sorted(found, key=lambda each: each.cost.seconds)


def _typical(access: Addressing) -> Addressing:
    """The source with no more detail than the ranking reads: its alignment, its pixels, and a rough row."""
    src = access.src
    row_bytes = ceil_to_multiple(int(rounded(src.strides.height, 2)), 16)
    strides = Axes(0, row_bytes, src.strides.width, 16 if src.planar else src.strides.channels)
    shape = Axes(1, 1, 1, src.shape.channels)
    return access._replace(src=View(access.alignment(src), shape, strides, src.element_bytes))


def rounded(value: float, bits: int = 6) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * (1 << bits)), exponent - bits)


def _ways_across(
    plain: Variant, access: Addressing, shape: TableStats, allowed: Allowed, limits: Limits
) -> Iterator[list[Variant]]:
    """The units and runs that the horizontal pass could use, each with every size of load."""
    taps, shares = shape.x_taps, allowed.shares
    if allowed.identity_start is not None:
        plain = plain._replace(x_identity=True, math=Math.FLOAT if plain.math is Math.MIXED else plain.math)
    if not plain.x_taps and plain.walk is Walk.DIRECT and taps > 8:
        chunks = [chunk for chunk in (16, 12, 8, 4) if chunk * access.channels * access.element_bytes <= 96]
        plain = plain._replace(x_chunk=min(chunks, key=lambda chunk: -(-taps // chunk) * (chunk + 4)))
    loads: tuple[int, ...] = (4,) if plain.by_pixel else (4, 8, 16)
    if limits.software and not plain.by_pixel:  # a load costs it much the same at any width
        loads = (4, 16) if taps * access.src.strides.width <= 8 and not shares else (16,)
    # A unit stores up to a vector. Where rows are only summed, stores are few, so it may load one instead.
    sums_rows = plain.x_identity and shape.y_step >= 3
    widest = (16 + 8 * (access.piece_bytes == 6)) // access.piece_bytes
    widest = max(widest, 16 // access.src.strides.width * sums_rows, 1) if access.dst_contiguous else 1
    skews = access.dst_alignment < 4 and access.dst_contiguous
    for columns in (1, 2, 4, 8, 12, 16):
        fits = columns <= widest and columns != 12
        shifts = skews and columns * access.piece_bytes in _SKEWED_PIECES and access.columns >= 2 * columns
        if not (fits or shifts):
            continue
        alone = [shaped(plain, access, limits, columns, load, allowed.identity_start or 0) for load in loads]
        ways = [alone] if fits else []
        if shifts:
            ways.append([_skewed(each, access, limits) for each in alone])
        for way in ways:
            if columns <= 4 or plain.x_identity or taps == 1:
                yield way
            if shares and (shared := [run for each in way if (run := _sharing(each, access, shape, limits))]):
                yield shared


def _skewed(variant: Variant, access: Addressing, limits: Limits) -> Variant:
    """`variant`, storing whole words into rows that do not start on one."""
    skew = 4 - math.gcd(access.dst_alignment, access.writable_columns * access.piece_bytes)
    # Beside a border, neighbouring lanes store at different times.
    extra = 0 if limits.shuffles and not variant.border else -(-skew // access.piece_bytes)
    return variant._replace(
        columns=variant.columns + extra, extra_columns=extra, store_bytes=4, dst_skew=skew, dst_tail=False
    )


def _sharing(variant: Variant, access: Addressing, shape: TableStats, limits: Limits) -> Variant | None:
    """`variant` with one run for all its columns, if that would gain anything, and fits."""
    multiple = run_multiple(variant.load_bytes, access)
    if variant.columns == multiple == 1:
        return None
    uneven = variant.columns > 1 and shape.x_step % 1 > 0
    grain = step_grain(variant.columns)
    shared = variant._replace(
        x_shared=True,
        x_taps=shape.x_taps + uneven + multiple - 1,
        x_step=round(16 * shape.x_step / grain) * grain,
        src_align=access.alignment(access.src, variant.load_bytes, access.src.strides.width * multiple),
    )
    return shared if run_fits(shared, access, limits) else None


def shaped(
    variant: Variant, access: Addressing, limits: Limits, columns: int, load: int, start: int = 0
) -> Variant:
    """`variant` with this unit and load size, and the alignments that follow. An identity has a `start`."""
    pixel_bytes = access.src.strides.width
    store_bytes, tail = store_options(access, columns, limits)
    if variant.format != "FORMAT_PLAIN":
        steps: tuple[int, ...] = (2 if variant.by_pixel else 1,)
    elif variant.x_identity:
        steps = columns * pixel_bytes, start * pixel_bytes, tail * access.writable_columns * pixel_bytes
    else:
        steps = pixel_bytes, access.channels * access.element_bytes
    src_align = access.alignment(access.src, load, *steps)
    return variant._replace(
        columns=columns, load_bytes=load, src_align=src_align, store_bytes=store_bytes, dst_tail=tail
    )


def most_taps(access: Addressing, limits: Limits) -> int:
    """The longest run: loops over its pixels, and over its words, must both unroll."""
    taps = limits.unrolled_taps
    return min(taps, (4 * taps - 16) // (access.channels * access.element_bytes))


def run_fits(variant: Variant, access: Addressing, limits: Limits) -> bool:
    return variant.run_pixels <= most_taps(access, limits)


def step_grain(columns: int) -> int:
    """X_STEP is a multiple of this: just fine enough for the last column, so that sizes share code."""
    return 4 if columns <= 4 else 2 if columns <= 8 else 1


def run_multiple(load_bytes: int, access: Addressing) -> int:
    """Shared runs start on multiples of this many pixels: zero taps are cheaper than moving words."""
    pixel_bytes = access.src.strides.width
    fits = pixel_bytes in (4, 8) and access.element_bytes == 4 and access.alignment(access.src) >= load_bytes
    return max(load_bytes // pixel_bytes, 1) if fits else 1
