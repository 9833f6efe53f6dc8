"""The variants that could run a task on a device, quickest first by the cost model."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.gles.access import Access, stage_options, store_options
from gcscale.gles.cost import Cost, estimate, least_seconds
from gcscale.gles.instructions import Geometry, source_row
from gcscale.gles.limits import Limits
from gcscale.gles.machine import machine_of
from gcscale.gles.packing import Scatter, SharedRuns, find_scatter, find_shared_runs, fits_mixed
from gcscale.gles.task import Task, passes_through
from gcscale.gles.variant import Math, Variant, Walk
from gcscale.gles.view import View

MAX_X_TAPS = 32  # in registers; Mesa unrolls no longer loop
MAX_NVIDIA_X_TAPS = 48
_LONG_SUM = 20
MAX_Y_TAPS = 4  # rows whose loads are unrolled
MAX_OPEN_ROWS = 8  # of a ring, or of scattered sums
_MAX_SOFTWARE_SUMS = 48  # llvmpipe slows fivefold with 72 values live round a loop
# Below this many operations a call's own cost hides the kernel's, so nothing is weighed.
_SMALL_SOFTWARE, _SMALL_GPU = 1 << 20, 1 << 23
_SMALL_GPU_TAPS = 256  # an invocation waits for its loads in turn, however few invocations there are
_SHARING = (Walk.RING, Walk.SCATTER)
_BURSTS, _BURST_WORDS, _BURSTS_WEIGHED = (2, 4, 8), 48, 3  # rows; what they may hold; for how many variants


class Choice(NamedTuple):
    variant: Variant
    cost: Cost
    scatter: Scatter | None = None
    runs: SharedRuns | None = None
    wasteful: bool = False  # two dispatches might be quicker


class _Freedom(NamedTuple):
    """What a task's tables allow."""

    identity_start: int | None  # where the horizontal pass copies its input from, modulo 16, if it only does
    shares: bool  # runs, between the columns of a unit
    walks: tuple[tuple[Walk, int], ...]  # the ways down a strip, each with its Y_TAPS


def choose(task: Task, access: Access, limits: Limits) -> Choice:
    shape = geometry_of(task, access)
    taps = shape.x_taps * shape.y_taps
    work = access.images * access.columns * access.channels * access.dst.shape.height * (taps + 8)
    small = work < _SMALL_SOFTWARE if limits.software else work < _SMALL_GPU and taps <= _SMALL_GPU_TAPS
    if small and not _doubles(task, access):
        # Where compiling takes longer than the resize, one program serves every tap count.
        variant = plainest(task, access, limits, counted=not limits.software)
        return Choice(variant, estimate(variant, access, shape, machine_of(limits)))
    best = next(_candidates(task, access, shape, limits))
    refilters = best.variant.walk in (Walk.DIRECT, Walk.Y_FIRST) and shape.y_taps > 1.1 * shape.y_step
    wrong_order = shape.y_step > 1.5 * shape.x_step
    long_sums = not best.variant.x_taps or shape.y_taps > _LONG_SUM
    return best._replace(wasteful=taps > 4 and (refilters or wrong_order or long_sums))


def geometry_of(task: Task, access: Access) -> Geometry:
    """Rounded, so that near sizes share a ranking."""
    x, y, dst = task.plan.x, task.plan.y, access.dst.shape
    shares = _rounded(x.size / dst.width), _rounded(y.size / dst.height)
    return Geometry(x.taps, _rounded(_step(x)), y.taps, _rounded(_step(y)), *shares)


def plainest(task: Task, access: Access, limits: Limits, *, counted: bool) -> Variant:
    """The variant that suits any table. If `counted`, small tap counts are compiled in."""
    variant, plan = stage_options(task, access), task.plan
    counted = counted or variant.math is Math.COPY
    bytewise = access.element_bytes == 1 and not (plan.stages.alpha or plan.arithmetic.ordered)
    mixed = variant.math is Math.FLOAT and bytewise and fits_mixed(plan.x)
    variant = variant._replace(
        math=Math.MIXED if mixed else variant.math,
        walk=Walk.Y_FIRST if plan.arithmetic.ordered and plan.arithmetic.y_first else Walk.DIRECT,
        x_taps=plan.x.taps if counted and plan.x.taps <= _most_taps(access, limits.sized_integers) else 0,
        y_taps=plan.y.taps if counted and plan.y.taps <= MAX_Y_TAPS * (2 if plan.x.taps <= 8 else 1) else 0,
        src_texture=limits.software and limits.texture_buffers,
        sized_integers=limits.sized_integers,
    )
    needs_whole_words = access.dst_contiguous and not limits.sized_integers
    columns = 4 // math.gcd(4, access.piece_bytes) if needs_whole_words else 1
    load = 16 if variant.src_texture and not variant.by_pixel else 4
    return _shaped(variant, access, limits, columns, load)


def candidates(task: Task, access: Access, limits: Limits) -> Iterator[Choice]:
    return _candidates(task, access, geometry_of(task, access), limits)


def _candidates(task: Task, access: Access, shape: Geometry, limits: Limits) -> Iterator[Choice]:
    machine, x = machine_of(limits), task.plan.x
    plain = plainest(task, access, limits, counted=True)
    if _doubles(task, access):
        rows = 64 if limits.software else 2
        doubling = Variant("TYPE_U16", "TYPE_U16", math=Math.COPY, columns=8, doubles=True)
        yield Choice(doubling, Cost(least_seconds(access, shape, machine), 0, rows, 0, rows))

    freedom, scatter = _freedom(plain, task, access, shape)
    for variant, cost in _ranked(plain, _typical(access), shape, freedom, limits):
        if not variant.x_shared:
            yield Choice(variant, cost, scatter)
            continue
        # The estimate assumed even steps; the table itself says how many taps a shared run takes.
        multiple, columns = _run_multiple(variant.load_bytes, access), variant.columns
        steps = {  # one for each way to place the columns
            tuple([column * step // 4 for column in range(columns)]): step
            for step in (variant.x_step + 1, variant.x_step, max(variant.x_step - 1, 0))
        }
        ways = [find_shared_runs(x, columns, step, multiple) for step in sorted(steps.values())]
        runs = min(ways, key=lambda each: each.taps)
        fitted = variant._replace(x_taps=runs.taps, x_step=runs.step)
        if runs.taps <= variant.x_taps + 1 and _run_fits(fitted, access):
            yield Choice(fitted, cost, scatter, runs)
    yield Choice(plain, estimate(plain, access, shape, machine))


@lru_cache(maxsize=512)
def _ranked(
    plain: Variant, access: Access, shape: Geometry, freedom: _Freedom, limits: Limits
) -> list[tuple[Variant, Cost]]:
    machine, found = machine_of(limits), list[tuple[Variant, Cost]]()

    def weigh(variant: Variant) -> None:
        cost = estimate(variant, access, shape, machine)
        sums = variant.columns * variant.channels * (1 if variant.walk is Walk.DIRECT else variant.y_taps)
        if cost.registers <= machine.registers and not (limits.software and sums > _MAX_SOFTWARE_SUMS):
            found.append((variant, cost))

    def load_cost(variant: Variant) -> float:
        row = source_row(variant, access, shape, machine)
        return math.hypot(row.instructions + 20, row.lines * machine.line_cost) * (
            64 + row.weights + row.words
        )

    for loads in _ways_across(plain, access, shape, freedom, limits):
        across = min(loads, key=load_cost) if len(loads) > 1 else loads[0]
        fetches_early = across.x_taps > 0 and not (across.by_pixel or limits.software)
        for walk, y_taps in freedom.walks:
            weigh(across._replace(walk=walk, y_taps=y_taps, prefetch=fetches_early and walk in _SHARING))
    found.sort(key=lambda each: each[1].seconds)
    for variant, _ in [each for each in found if each[0].prefetch][:_BURSTS_WEIGHED]:
        words = source_row(variant, access, shape, machine).words // 2
        for burst in _BURSTS:
            if burst * words <= _BURST_WORDS:
                weigh(variant._replace(prefetch=False, burst=burst))
    return sorted(found, key=lambda each: each[1].seconds)


def _typical(access: Access) -> Access:
    """The source with no more detail than the ranking reads: its alignment, its pixels, and a rough row."""
    src = access.src
    row_bytes = ceil_to_multiple(int(_rounded(src.strides.height, 2)), 16)
    strides = Axes(0, row_bytes, src.strides.width, 16 if src.planar else src.strides.channels)
    shape = Axes(1, 1, 1, src.shape.channels)
    return access._replace(src=View(access.alignment(src), shape, strides, src.element_bytes))


def _rounded(value: float, bits: int = 6) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * (1 << bits)), exponent - bits)


def ragged_variant(task: Task, access: Access, rows: int, widens: bool, limits: Limits) -> Variant:
    """The variant for tables that keep up to `rows` rows open: that many taps, unless it `widens`."""
    variant = plainest(task, access, limits, counted=False)._replace(ragged=True)
    if limits.software or variant.math is Math.COPY or rows > MAX_OPEN_ROWS:
        return variant  # llvmpipe runs both sides of a branch, and compiles slowly
    if not widens:
        doubled = variant.columns == 1 and access.dst_contiguous and access.piece_bytes <= 4 and rows <= 2
        variant = variant._replace(x_taps=rows, y_taps=rows)
        return _shaped(variant, access, limits, 2, 4) if doubled else variant
    if variant.walk is Walk.Y_FIRST:
        return variant
    held = variant.columns == 1 and not variant.by_pixel
    prefetch = held and variant.format == "FORMAT_PLAIN"
    return variant._replace(walk=Walk.EITHER, y_taps=rows + rows % 2, x_held=held, prefetch=prefetch)


def _step(table: AxisTable) -> float:
    """Inputs from one output to the next, measured away from the edges, where starts are clamped."""
    first, last = table.size // 4, table.size - 1 - table.size // 4
    if table.size < 8:
        return max(table.span[1] - table.span[0], 1) / table.size
    return max(abs(int(table.starts[last]) - int(table.starts[first])), 1) / (last - first)


def _freedom(plain: Variant, task: Task, access: Access, shape: Geometry) -> tuple[_Freedom, Scatter | None]:
    x, y, direct = task.plan.x, task.plan.y, plain.walk is Walk.DIRECT
    walks, scatter = [(plain.walk, plain.y_taps)], None
    # llvmpipe picks a row again sooner than it keeps one.
    if (
        direct
        and y.taps > 1.1 * shape.y_step
        and y.ascending
        and not (plain.src_texture and y.taps == 1 and plain.channels > 1)
    ):
        if y.taps <= MAX_OPEN_ROWS and shape.y_step < 1.5:
            walks.append((Walk.RING, y.taps))
        scatter = find_scatter(y) if shape.y_step > 1 else None
        if scatter is not None and scatter.open_outputs <= MAX_OPEN_ROWS:
            walks.append((Walk.SCATTER, scatter.open_outputs))
    if len(walks) > 1 and y.taps > 2 * shape.y_step:
        del walks[0]  # it would filter every row more than twice
    in_runs = direct and plain.x_taps > 0 and not plain.by_pixel
    whole_row = in_runs and x.size == access.dst.shape.width and x.outside is None
    if whole_row and passes_through(x) and task.is_one_pass:
        return _Freedom(int(x.starts[0]) % 16, False, tuple(walks)), scatter
    shares = (
        whole_row and max(x.taps, 2) > shape.x_step and (x.taps > 1 or access.piece_bytes < 4) and x.ascending
    )
    return _Freedom(None, shares, tuple(walks)), scatter


def _ways_across(
    plain: Variant, access: Access, shape: Geometry, freedom: _Freedom, limits: Limits
) -> Iterator[list[Variant]]:
    """The units and runs that the horizontal pass could use, each with every size of load."""
    taps, shares = shape.x_taps, freedom.shares
    if freedom.identity_start is not None:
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
    for columns in (1, 2, 4, 8, 16)[: widest.bit_length()]:
        alone = [_shaped(plain, access, limits, columns, load, freedom.identity_start or 0) for load in loads]
        if columns <= 4 or plain.x_identity or taps == 1:
            yield alone
        if shares and (shared := [run for each in alone if (run := _sharing(each, access, shape))]):
            yield shared


def _sharing(variant: Variant, access: Access, shape: Geometry) -> Variant | None:
    """`variant` with one run for all its columns, if that would gain anything, and fits."""
    multiple = _run_multiple(variant.load_bytes, access)
    if variant.columns == multiple == 1:
        return None
    uneven = variant.columns > 1 and shape.x_step % 1 > 0
    shared = variant._replace(
        x_shared=True,
        x_taps=shape.x_taps + uneven + multiple - 1,
        x_step=round(4 * shape.x_step),
        src_align=access.alignment(access.src, variant.load_bytes, access.src.strides.width * multiple),
    )
    return shared if _run_fits(shared, access) else None


def _shaped(
    variant: Variant, access: Access, limits: Limits, columns: int, load: int, start: int = 0
) -> Variant:
    """`variant` with this unit and load size, and the alignments that follow. An identity has a `start`."""
    pixel_bytes = access.src.strides.width
    if variant.format != "FORMAT_PLAIN":
        steps: tuple[int, ...] = (2 if variant.by_pixel else 1,)
    elif variant.x_identity:
        steps = columns * pixel_bytes, start * pixel_bytes
    else:
        steps = pixel_bytes, access.channels * access.element_bytes
    store_bytes, tail = store_options(access, columns, limits)
    src_align = access.alignment(access.src, load, *steps)
    return variant._replace(
        columns=columns, load_bytes=load, src_align=src_align, store_bytes=store_bytes, dst_tail=tail
    )


def _most_taps(access: Access, nvidia: bool) -> int:
    """The longest run: loops over its pixels, and over its words, must both unroll."""
    taps = MAX_NVIDIA_X_TAPS if nvidia else MAX_X_TAPS
    return min(taps, (4 * taps - 16) // (access.channels * access.element_bytes))


def _run_fits(variant: Variant, access: Access) -> bool:
    pixels = (variant.columns - 1) * variant.x_step // 4 + variant.x_taps
    return pixels <= _most_taps(access, variant.sized_integers)


def _run_multiple(load_bytes: int, access: Access) -> int:
    """Shared runs start on multiples of this many pixels: zero taps are cheaper than moving words."""
    pixel_bytes = access.src.strides.width
    fits = pixel_bytes in (4, 8) and access.element_bytes == 4 and access.alignment(access.src) >= load_bytes
    return max(load_bytes // pixel_bytes, 1) if fits else 1


def _doubles(task: Task, access: Access) -> bool:
    """Whether SCALE_NEAREST_8X computes this task."""
    plan, src, dst = task.plan, access.src, access.dst
    if plan.arithmetic.precision is not Precision.COPY or task.fills is not None:
        return False
    halves = access.element_bytes == src.strides.width == dst.strides.width == 2
    aligned = access.alignment(src) >= 8 and access.alignment(dst) == 16
    if not (halves and aligned and -dst.shape.width % 8 <= dst.spare_columns):
        return False
    return all(np.array_equal(table.starts, np.arange(table.size) >> 1) for table in (plan.x, plan.y))
