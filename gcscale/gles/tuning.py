"""The variants that could run a task on a device, quickest first by the cost model."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable
from gcscale.gles.access import Access, stage_options, store_options
from gcscale.gles.cost import Cost, Geometry, estimate, machine_of, memory_seconds
from gcscale.gles.limits import Limits
from gcscale.gles.packing import Grid, Scatter, SharedRuns, find_scatter, find_shared_runs
from gcscale.gles.task import Task, passes_through
from gcscale.gles.variant import Math, Variant, Walk

_TAPER = 0.85  # the first strip is this much longer than the mean, and the last this much shorter
MAX_X_TAPS = 32  # in registers; Mesa unrolls no longer loop
MAX_NVIDIA_X_TAPS = 48
MAX_Y_TAPS = 4  # rows whose loads are unrolled
MAX_OPEN_ROWS = 8  # of a ring, or of scattered sums
_MAX_SOFTWARE_SUMS = 48  # llvmpipe slows fivefold with 72 values live round a loop
# Below this many multiply-adds a call's own cost hides the kernel's, so nothing is weighed.
_SMALL_SOFTWARE, _SMALL_GPU = 1 << 20, 1 << 23
_SMALL_GPU_TAPS = 256  # an invocation waits for its loads in turn, however few invocations there are


class Choice(NamedTuple):
    variant: Variant
    cost: Cost
    scatter: Scatter | None = None
    runs: SharedRuns | None = None
    wasteful: bool = False  # two dispatches might be quicker


def choose(task: Task, access: Access, limits: Limits) -> Choice:
    shape = geometry_of(task)
    taps = shape.x_taps * shape.y_taps
    work = access.images * access.columns * access.channels * task.plan.y.size * taps
    small = work < _SMALL_SOFTWARE if limits.software else work < _SMALL_GPU and taps <= _SMALL_GPU_TAPS
    if small and not _doubles(task, access):
        # Where compiling takes longer than the resize, one program serves every tap count.
        variant = plainest(task, access, limits, counted=not limits.software)
        return Choice(variant, estimate(variant, access, shape, machine_of(limits)))
    best = next(candidates(task, access, limits))
    refilters = best.variant.walk in (Walk.DIRECT, Walk.Y_FIRST) and shape.y_taps > 1.1 * shape.y_step
    wrong_order = shape.y_step > 1.5 * shape.x_step
    long_sums = not best.variant.x_taps or shape.y_taps > MAX_X_TAPS
    return best._replace(wasteful=taps > 4 and (refilters or wrong_order or long_sums))


def geometry_of(task: Task) -> Geometry:
    x, y = task.plan.x, task.plan.y
    return Geometry(x.taps, _step(x), y.taps, _step(y))


def plainest(task: Task, access: Access, limits: Limits, *, counted: bool, ragged: bool = False) -> Variant:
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
        ragged=ragged,
    )
    needs_whole_words = access.dst_contiguous and not limits.sized_integers
    columns = 4 // math.gcd(4, access.piece_bytes) if needs_whole_words else 1
    load = 16 if variant.src_texture and not variant.by_pixel else 4
    return _shaped(variant, task, access, limits, columns, load)


def candidates(task: Task, access: Access, limits: Limits) -> Iterator[Choice]:
    machine, shape, x = machine_of(limits), geometry_of(task), task.plan.x
    plain = plainest(task, access, limits, counted=True)
    if _doubles(task, access):
        seconds = machine.call_seconds + memory_seconds(access, shape, machine)
        rows = 64 if limits.software else 2
        doubling = Variant("TYPE_U16", "TYPE_U16", math=Math.COPY, columns=8, doubles=True, local_size_x=64)
        yield Choice(doubling, Cost(seconds, 0, rows, 0, rows))

    walks, scatter = _walks(plain, task, shape)
    found = []
    for across in _ways_across(plain, task, access, limits, shape):
        may_prefetch = across.x_taps > 0 and not (across.by_pixel or limits.software)
        for walk, y_taps in walks:
            prefetch = may_prefetch and walk in (Walk.RING, Walk.SCATTER)
            variant = across._replace(walk=walk, y_taps=y_taps, prefetch=prefetch)
            cost = estimate(variant, access, shape, machine)
            sums = variant.columns * variant.channels * (1 if walk is Walk.DIRECT else y_taps)
            if cost.registers <= machine.registers and not (limits.software and sums > _MAX_SOFTWARE_SUMS):
                found.append(Choice(variant, cost, scatter))
    for choice in sorted(found, key=lambda each: each.cost.seconds):
        variant = choice.variant
        if not variant.x_shared:
            yield choice
            continue
        # The estimate assumed even steps; the table itself says how many taps a shared run takes.
        steps = {math.floor(4 * shape.x_step), math.ceil(4 * shape.x_step)}
        multiple = _run_multiple(variant.load_bytes, access)
        runs = min(
            (find_shared_runs(x, variant.columns, step, multiple) for step in sorted(steps)),
            key=lambda each: each.taps,
        )
        variant = variant._replace(x_taps=runs.taps, x_step=runs.step)
        if runs.taps <= choice.variant.x_taps + 1 and _run_fits(variant, access):
            yield choice._replace(variant=variant, runs=runs)
    yield Choice(plain, estimate(plain, access, shape, machine))


def with_open_rows(ragged: Variant, rows: int, limits: Limits) -> Variant:
    """The ragged variant for tables that keep up to `rows` rows open."""
    if limits.software or ragged.walk is Walk.Y_FIRST or ragged.math is Math.COPY:
        return ragged  # llvmpipe runs both sides of a branch, and compiles slowly
    if rows > MAX_OPEN_ROWS:
        return ragged._replace(walk=Walk.DIRECT, y_taps=0)
    return ragged._replace(walk=Walk.EITHER, y_taps=rows + rows % 2)


def make_grid(access: Access, variant: Variant, strip_rows: int, limits: Limits) -> Grid:
    units, local = -(-access.columns // variant.columns), variant.local_size_x
    height, across = access.dst.shape.height, -(-units * access.images // local)
    strips = -(-height // strip_rows)
    if variant.walk not in (Walk.DIRECT, Walk.Y_FIRST) and strip_rows > 2 and not limits.software:
        # Every image's longest strip is started before any image's shortest.
        longest = math.ceil((1 + _TAPER) * height / strips)
        if strips > 2 and across <= limits.groups:
            taper = 256 * (longest * strips - height) // strips**2
            return Grid(units, access.images, access.images, longest, (across, strips, 1), taper)
    # Whole images go side by side until a layer wastes few lanes, and the layers are few enough.
    per_layer = max(-(-access.images // limits.groups), 1 if units % local == 0 else -(-16 * local // units))
    layers = -(-access.images // per_layer)
    per_layer = -(-access.images // layers)
    groups = -(-units * per_layer // local), -(-access.dst.shape.height // strip_rows), layers
    return Grid(units, per_layer, access.images, strip_rows, groups)


def fits_mixed(table: AxisTable) -> bool:
    """Whether 8-bit values times these weights in Q22 sum within 32 bits."""
    return bool(np.einsum("it->i", np.abs(table.weights)).max() < 2)


def _step(table: AxisTable) -> float:
    """Inputs from one output to the next, measured away from the edges, where starts are clamped."""
    first, last = table.size // 4, table.size - 1 - table.size // 4
    if table.size < 8:
        return max(table.span[1] - table.span[0], 1) / table.size
    return max(abs(int(table.starts[last]) - int(table.starts[first])), 1) / (last - first)


def _walks(plain: Variant, task: Task, shape: Geometry) -> tuple[list[tuple[Walk, int]], Scatter | None]:
    """The ways down a strip, each with its Y_TAPS."""
    y, walks, scatter = task.plan.y, [(plain.walk, plain.y_taps)], None
    if plain.walk is Walk.DIRECT and y.taps > 1.1 * shape.y_step and y.ascending:
        if y.taps <= MAX_OPEN_ROWS and shape.y_step < 1.5:
            walks.append((Walk.RING, y.taps))
        scatter = find_scatter(y) if shape.y_step > 1 else None
        if scatter is not None and scatter.open_outputs <= MAX_OPEN_ROWS:
            walks.append((Walk.SCATTER, scatter.open_outputs))
    if len(walks) > 1 and y.taps > 2 * shape.y_step:
        del walks[0]  # it would filter every row more than twice
    return walks, scatter


def _ways_across(
    plain: Variant, task: Task, access: Access, limits: Limits, shape: Geometry
) -> Iterator[Variant]:
    """The units, loads and runs that the horizontal pass could use."""
    x = task.plan.x
    whole_row = plain.x_taps and not plain.by_pixel and x.size == access.dst.shape.width and x.outside is None
    if whole_row and plain.walk is Walk.DIRECT and task.is_one_pass and passes_through(x):
        plain = plain._replace(x_identity=True, math=Math.FLOAT if plain.math is Math.MIXED else plain.math)
    if not plain.x_taps and plain.walk is Walk.DIRECT and x.taps > 8:
        chunks = [chunk for chunk in (16, 12, 8, 4) if chunk * access.channels * access.element_bytes <= 96]
        plain = plain._replace(x_chunk=min(chunks, key=lambda chunk: -(-x.taps // chunk) * (chunk + 4)))
    overlapping = x.taps > shape.x_step and x.ascending
    shares = whole_row and overlapping and not plain.x_identity and plain.walk is Walk.DIRECT
    loads: tuple[int, ...] = (4,) if plain.by_pixel else (4, 8, 16)
    if limits.software and not plain.by_pixel:  # a load costs it much the same at any width
        loads = (4, 16) if x.taps * access.src.strides.width <= 8 and not shares else (16,)
    for columns in (1, 2, 4, 8, 16) if access.dst_contiguous else (1,):
        if columns > 1 and columns * access.piece_bytes > 16 + 8 * (access.piece_bytes == 6):
            break
        for load in loads:
            variant = _shaped(plain, task, access, limits, columns, load)
            if columns <= 4 or plain.x_identity or x.taps == 1:
                yield variant
            if shares and plain.math is not Math.COPY and (columns > 1 or _run_multiple(load, access) > 1):
                uneven = columns > 1 and shape.x_step % 1 > 0
                taps = x.taps + uneven + _run_multiple(load, access) - 1
                pixel_bytes = access.src.strides.width * _run_multiple(load, access)
                shared = variant._replace(
                    x_shared=True,
                    x_taps=taps,
                    x_step=round(4 * shape.x_step),
                    src_align=access.alignment(access.src, load, pixel_bytes),
                )
                if _run_fits(shared, access):
                    yield shared


def _shaped(variant: Variant, task: Task, access: Access, limits: Limits, columns: int, load: int) -> Variant:
    """`variant` with this unit and load size, and the alignments that follow."""
    pixel_bytes = access.src.strides.width
    if task.plan.stages.yuv is not None:
        steps: tuple[int, ...] = (2,)
    elif variant.x_identity:
        steps = columns * pixel_bytes, int(task.plan.x.starts[0]) * pixel_bytes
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
