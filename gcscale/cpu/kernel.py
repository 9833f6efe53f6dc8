"""A plan, run on NumPy arrays of any strides."""

from gcscale.core.cache import BoundedCache
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.cpu.ends import View
from gcscale.cpu.job import Job, Rectangle, plan_job
from gcscale.cpu.records import address

_KEPT_JOBS = 16


def view_of(array: Array, layout: DataLayout) -> View:
    view = as_nhwc(array, layout)
    return View(view.shape, view.strides, view.itemsize)


class Kernel:
    """Keeps a job for each of the last few sets of strides and windows that it has seen."""

    def __init__(self, plan: Plan, src_layout: DataLayout, dst_layout: DataLayout) -> None:
        self._plan, self._src_layout, self._dst_layout = plan, src_layout, dst_layout
        self._jobs: BoundedCache[object, Job] = BoundedCache(_KEPT_JOBS)

    def job(self, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
        """Arrays have up to four axes, and aligned elements in native byte order."""
        key = (src.shape, src.strides, dst.strides, window)
        job = self._jobs.get(key)
        if job is None:
            views = view_of(src, self._src_layout), view_of(dst, self._dst_layout)
            job = self._jobs.put(key, plan_job(self._plan, *views, window))
        return job

    def run(self, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
        """Write `window` of each image of `dst`, by default all. Gives the job that did."""
        job = self.job(src, dst, window)
        job.run(address(src), address(dst))
        return job
