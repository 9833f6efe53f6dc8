"""The cost model: which walk, unit and strip a task gets, from its shape and the device's limits."""

import math
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable
from gcscale.gles.access import Access, stage_options, store_options
from gcscale.gles.limits import Limits
from gcscale.gles.packing import Grid, Scatter, find_scatter
from gcscale.gles.task import Task, passes_through
from gcscale.gles.variant import Math, Variant, Walk

# llvmpipe silently ends an invocation's loops after 65,535 iterations in all.
MAX_ITERATIONS = 30_000
OVERRIDE: dict = {}


class Choice(NamedTuple):
    variant: Variant
    grid: Grid
    scatter: Scatter | None
    instructions: float  # over all invocations
    iterations: float  # of all the loops of one invocation, were none unrolled
    seconds: float


def step_of(table: AxisTable) -> float:
    """Inputs from one output to the next."""
    start, end = table.span
    return max(end - start - table.taps, 0) / (table.size - 1) if table.size > 1 else table.taps


def choose(task: Task, access: Access, limits: Limits, *, ragged: bool = False) -> Choice:
    plan, variant = task.plan, stage_options(task, access)
    x, y, arithmetic = plan.x, plan.y, plan.arithmetic
    O = OVERRIDE
    if _doubles(task, access) and not ragged and not O.get("no8x"):
        variant = variant._replace(doubles=True, columns=8, local_size_x=O.get("local", 128))
        return Choice(variant, make_grid(access, variant, O.get("strip", 4), limits), None, 0, 0, 1e-4)
    by_pixel = variant.src_spread or variant.alpha_apart or plan.stages.yuv is not None
    step = step_of(y)
    scatter = None
    walk, y_taps = Walk.DIRECT, y.taps if y.taps <= 4 and not ragged else 0
    if arithmetic.ordered and arithmetic.y_first:
        walk = Walk.Y_FIRST
    elif not ragged and y.ascending and y.taps > step * 1.1:
        if y.taps <= 8 and step < 1.3:
            walk, y_taps = Walk.RING, y.taps
        elif (scatter := find_scatter(y)).open_outputs <= 8:
            walk, y_taps = Walk.SCATTER, scatter.open_outputs
    if "walk" in O:
        walk = Walk[O["walk"]]
        scatter = find_scatter(y)
        y_taps = scatter.open_outputs if walk is Walk.SCATTER else y.taps
    x_taps = x.taps if x.taps <= 32 and not ragged else 0
    if O.get("dynamic"):
        x_taps = 0
    identity = bool(x_taps and not by_pixel and x.size == access.dst.shape.width and task.is_one_pass and passes_through(x))
    math_ = variant.math
    if math_ is Math.FLOAT and access.element_bytes == 1 and not (identity or plan.stages.alpha or arithmetic.ordered):
        if O.get("mixed", True) and (ragged or fits_mixed(x)):
            math_ = Math.MIXED
    columns = 4 // math.gcd(4, access.piece_bytes) if x_taps <= 4 or not limits.sized_integers else 1
    columns = O.get("columns", columns) if access.dst_contiguous else 1
    load_bytes = 4 if by_pixel else O.get("load", 4)
    step_bytes = access.src.strides.width * (columns if identity else 1)
    left = int(x.starts[0]) * access.src.strides.width if identity else 0
    run_steps = (2,) if plan.stages.yuv else (step_bytes, left, access.channels * access.element_bytes if by_pixel else 0)
    store_bytes, tail = store_options(access, columns, limits)
    if O.get("atomics"):
        store_bytes = 0
    variant = variant._replace(
        math=math_, walk=walk, columns=columns, x_taps=x_taps, y_taps=y_taps, x_identity=identity,
        src_align=access.alignment(access.src, load_bytes, *run_steps), load_bytes=load_bytes,
        src_texture=O.get("texture", False), prefetch=bool(O.get("prefetch", False) and x_taps and not by_pixel),
        store_bytes=store_bytes, dst_tail=tail, sized_integers=O.get("sized", limits.sized_integers), ragged=ragged,
        local_size_x=O.get("local", 128),
    )
    rows = y.taps if walk in (Walk.DIRECT, Walk.Y_FIRST) else step
    per_row = columns * (3 * x.taps + 20)
    strip = O.get("strip", int(max(1, min(8, MAX_ITERATIONS / 2 // (per_row * max(rows, 1))))))
    iterations = per_row * (rows * (strip - 1) + y.taps)
    work = access.images * access.columns * y.size * rows * x.taps * access.channels * 3
    return Choice(variant, make_grid(access, variant, strip, limits), scatter, work, iterations, 8e-6+work/15e12)


def make_grid(access: Access, variant: Variant, strip_rows: int, limits: Limits) -> Grid:
    units, local = -(-access.columns // variant.columns), variant.local_size_x
    # Whole images go side by side until a layer wastes few lanes, and the layers are few enough.
    per_layer = max(-(-access.images // limits.groups), 1 if units % local == 0 else -(-16 * local // units))
    per_layer = min(OVERRIDE.get("layer", per_layer), access.images)
    groups = -(-units * per_layer // local), -(-access.dst.shape.height // strip_rows), -(-access.images // per_layer)
    return Grid(units, per_layer, access.images, strip_rows, groups)


def _doubles(task: Task, access: Access) -> bool:
    """Whether SCALE_NEAREST_8X computes this task."""
    plan, src, dst = task.plan, access.src, access.dst
    if plan.arithmetic.precision is not Precision.COPY or task.fills is not None:
        return False
    halves = access.element_bytes == src.strides.width == dst.strides.width == 2
    aligned = access.alignment(src) >= 8 and access.alignment(dst) == 16 and -dst.shape.width % 8 <= dst.spare_columns
    return halves and aligned and all(np.array_equal(t.starts, np.arange(t.size) >> 1) for t in (plan.x, plan.y))


def fits_mixed(table):
    return np.abs(table.weights).sum(axis=1).max() < 2

def choose_ragged(task, access, limits):
    return choose(task, access, limits, ragged=True).variant

def ragged_iterations(variant, x_taps, y_taps):
    return variant.columns * (3 * x_taps + 20) * y_taps

def ragged_strip(access, variant, iterations, limits):
    return OVERRIDE.get("strip", max(1, min(4, MAX_ITERATIONS // iterations)))
