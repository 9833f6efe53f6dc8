"""A plan, run on NumPy arrays of any strides."""

from gcscale.core.plan import Plan
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.cpu import pool
from gcscale.cpu.job import Job, Rectangle, arrays_of
from gcscale.cpu.plan.pipeline import pipeline_for
from gcscale.cpu.plan.simplify import halves, simplified
from gcscale.cpu.plan.stages import is_planar, mixes_channels, pixels_of
from gcscale.cpu.planning import Frame, Item
from gcscale.cpu.records import Record, address

_KEPT_JOBS = 32
_FRAME_AT = 8 * len(Item._fields)  # one record holds the item, the frame and the two tables
_TABLES_AT = _FRAME_AT + 8 * len(Frame._fields)


class Kernel:
    """Keeps a job for each set of strides and window that it has lately seen."""

    def __init__(self, plan: Plan, src_layout: DataLayout, dst_layout: DataLayout) -> None:
        self._plan, self._src_layout, self._dst_layout = plan, src_layout, dst_layout
        self._jobs: dict[object, Job] = {}

    def job(self, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
        """To write `window` of each image of `dst`, by default all. Arrays have up to four axes."""
        key = (src.shape, src.strides, dst.strides, window)
        job = self._jobs.get(key)
        if job is None:
            if len(self._jobs) >= _KEPT_JOBS:
                self._jobs = {}
            job = plan_job(self._plan, as_nhwc(src, self._src_layout), as_nhwc(dst, self._dst_layout), window)
            job.note(src, dst)
            self._jobs[key] = job
        return job

    def run(self, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
        """On aligned elements in native byte order. Gives the job."""
        job = self.job(src, dst, window)
        job.run(src, dst)
        return job


def plan_job(plan: Plan, src: Array, dst: Array, window: Rectangle | None = None) -> Job:
    """For NHWC arrays that lie like these. Results do not depend on the window."""
    plan, (_, height, width, channels), strides = simplified(plan), dst.shape, dst.strides
    by_plane = is_planar(src) and is_planar(dst) and not mixes_channels(plan.stages)
    pipeline = pipeline_for(plan.arithmetic, plan.stages, pixels_of(src, by_plane), pixels_of(dst, by_plane))
    fields = [0, 0, 0, 1, 0, 0, plan.left, plan.top, pipeline.address, 0, *src.shape, *src.strides]
    tables = arrays_of(plan.x), arrays_of(plan.y)
    for starts, weights, outside in tables:
        fields += (
            address(starts),
            address(weights),
            0 if outside is None else address(outside),
            *weights.shape,
            -1,
            0,
        )
    filled = (plan.y.size, plan.x.size) != (height, width)
    line, fill = pipeline.fill(width) if filled else (None, ())
    record = Record(fields, tables, line)
    request = (
        record.address,
        dst.size > 0,
        record.address + _FRAME_AT,
        record.address + _TABLES_AT,
        0,
        pipeline.can_halve and halves(plan),
        pool.limit(),
        channels if by_plane else 1,
        strides[0],
        strides[1],
        strides[3],
        *(window or (0, height, 0, width)),
        *fill,
    )
    return Job(request, [pipeline], record)
