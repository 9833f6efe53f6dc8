"""A plan, run on NumPy arrays of any strides."""

from gcscale.core.plan import Plan
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.cpu import ends, fused, vertical
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import View
from gcscale.cpu.job import Job, Rectangle, arrays_of
from gcscale.cpu.pipeline import Route, pipeline_for
from gcscale.cpu.records import address
from gcscale.cpu.simplify import halving_tie, simplified

_KEPT_JOBS = 32
_STRIP_BYTES = 600_000  # rows in flight stay in the second-level cache
_ROWS_IN_BLOCK = 4  # typically


def view_of(array: Array, layout: DataLayout) -> View:
    view = as_nhwc(array, layout)
    return View(view.shape, view.strides, view.itemsize)


class Kernel:
    """Keeps a job for each set of strides and window that it has lately seen."""

    def __init__(self, plan: Plan, src_layout: DataLayout, dst_layout: DataLayout) -> None:
        self._plan, self._src_layout, self._dst_layout = plan, src_layout, dst_layout
        self._jobs: dict[object, Job] = {}

    def run(self, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
        """Write `window` of each image of `dst`, by default all. Gives the job that did.

        Arrays have up to four axes, and aligned elements in native byte order.
        """
        key = (src.shape, src.strides, dst.strides, window)
        job = self._jobs.get(key)
        if job is None:
            if len(self._jobs) >= _KEPT_JOBS:
                self._jobs = {}
            views = view_of(src, self._src_layout), view_of(dst, self._dst_layout)
            job = self._jobs[key] = plan_job(self._plan, *views, window)
        job.run(address(src), address(dst))
        return job


def plan_job(plan: Plan, src: View, dst: View, window: Rectangle | None = None) -> Job:
    """The job that writes `window` of each image, by default all. Results do not depend on the window."""
    plan = simplified(plan)
    by_plane = src.is_planar and dst.is_planar and not ends.mixes_channels(plan.stages)
    pipeline = pipeline_for(plan.arithmetic, plan.stages, src.pixels(by_plane), dst.pixels(by_plane))
    job, arrays = Job(), arrays_of(pipeline, src, dst, by_plane)
    window = window or Rectangle(0, dst.shape[1], 0, dst.shape[2])
    top, bottom = max(plan.top, window.top), min(plan.top + plan.y.size, window.bottom)
    left, right = max(plan.left, window.left), min(plan.left + plan.x.size, window.right)
    if 0 in dst.shape:
        job.seal()
        return job
    if top < bottom and left < right:
        x, y = pipeline.axis(plan.x, vertical=False), pipeline.axis(plan.y, vertical=True)
        route, tie = pipeline.route(x, y), halving_tie(plan) if pipeline.can_halve else None
        x, y = x.part(left - plan.left, right - plan.left), y.part(top - plan.top, bottom - plan.top)
        job.owners += pipeline, x, y
        if route is None or tie:
            task = pipeline.halving(route, x, y, tie) if route and tie else pipeline.task(None, x, y)
            job.add(arrays, task, Rectangle(top, bottom, left, right))
            job.variant = task.method
        else:
            strips = _strips(route, x, y)
            for index in range(strips):
                start, end = x.size * index // strips, x.size * (index + 1) // strips
                job.owners.append(strip := x.part(start, end))
                task = pipeline.task(route, strip, y)
                job.add(arrays, task, Rectangle(top, bottom, left + start, left + end))
            job.variant = _describe(route, task.method)
    job.add_fill(pipeline, arrays, window, Rectangle(top, bottom, left, right))
    job.seal()
    return job


def _strips(route: Route, x: Axis, y: Axis) -> int:
    """How many strips of columns to make, so that each one's rows in flight stay in cache."""
    taps, it = min(y.taps, vertical.MOST_TAPS), route.routines
    if it.y_first:
        size = x.span * (taps * it.loaded_bytes + _ROWS_IN_BLOCK * it.middle_bytes)
    else:
        size = x.size * (taps + _ROWS_IN_BLOCK) * it.middle_bytes + x.span * _ROWS_IN_BLOCK * it.loaded_bytes
    if size <= _STRIP_BYTES:
        return 1
    return max(1, min(-(-size // _STRIP_BYTES), x.size // 16, x.span // (2 * x.taps)))


def _describe(route: Route, method: str) -> str:
    """The name of a variant: each pass in turn, with its arithmetic."""
    if method == fused.NAME:
        return method
    across, down = f"{method}:{route.across.sum.product.name}", f"rows:{route.down.sum.product.name}"
    return (f"{down} {across}" if route.routines.y_first else f"{across} {down}").lower()
