"""A plan made ready for arrays that lie a certain way: the request to the planner, and the running of it."""

import time
from array import array
from collections.abc import Callable, Sequence
from ctypes import addressof
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gcscale.core.derived.patch_plan import PatchPlan
from gcscale.core.plan import Plan
from gcscale.core.types import Array
from gcscale.core.window import Window
from gcscale.cpu import pool
from gcscale.cpu.jit.loader import driver_function
from gcscale.cpu.plan.arrays import describe_fill, describe_source, extent
from gcscale.cpu.plan.pipeline import RowPipeline
from gcscale.cpu.plan.simplify import halves, simplified
from gcscale.cpu.plan.stages import stores_patches
from gcscale.cpu.plan.tables import OwnedHeap, axis_record, list_axes
from gcscale.cpu.records.base import address
from gcscale.cpu.records.planner import Heap, ItemRecord, JobRecord
from gcscale.cpu.records.rows import Part

# A longer job returns to Python about this often, so that signals such as Ctrl-C are answered.
# Before there is a time to go by, a thread's first slice is bounded by its estimate and by what it writes.
_SLICE_SECONDS, _SLICE_CYCLES, _SLICE_BYTES = 0.04, 60_000_000, 32 << 20


@lru_cache(64)
def only_item(left: int, top: int, flip: bool) -> Any:
    """That of a uniform plan. The planner only reads it."""
    return ItemRecord.struct(x_table=0, y_table=1, left=left, top=top, flip=flip)


class CpuJob:
    """Planned when it is made. It may then run any number of times, from many threads at once."""

    def __init__(
        self,
        plan: Plan,
        sources: Sequence[Array],
        dst: Array,
        window: Window | None = None,
        repeats: Sequence[Array] = (),
    ) -> None:
        """The arrays are (batch, height, width, channels) views. Only the rows and columns of `window` are
        written, and results do not depend on it. A job that `stores_patches` also writes them to `repeats`,
        which follow `dst` at even distances."""
        heap, source, (_, height, width, _) = OwnedHeap(), sources[0], dst.shape
        job = self._record = JobRecord.struct()
        job.bottom, job.right, job.heap, job.pool = height, width, heap.address, pool.ADDRESS
        if window is not None:
            _, rows, columns, _ = window.ranges
            job.top, job.bottom, job.left, job.right = rows.start, rows.stop, columns.start, columns.stop
        if plan.uniform:
            x, y = axis_record(plan.x, source.itemsize), axis_record(plan.y, source.itemsize)
            plan = simplified(plan) if x.taps == 1 else plan
            part, pipeline = describe_source(plan, source, dst)
            self._pipelines = [pipeline]
            item, axes = only_item(plan.left, plan.top, plan.flip), array("q", (addressof(x), addressof(y)))
            job.items, job.item_count, job.axes = addressof(item), 1, axes.buffer_info()[0]
            job.sources, job.source_count = addressof(part), 1
            job.halves = pipeline.can_halve and not plan.flip and x.taps == 2 and halves(plan)
            owners: list[object] = [heap, part, item, axes, x, y]
        else:
            owners = [heap, self._list_sources(plan, sources, dst)]
            if isinstance(plan, PatchPlan) and stores_patches(plan, dst):
                job.patch_size, job.patch_merge, job.patch_step = plan.grid
                (job.bottom, job.right), plan = plan.largest, plan.pictures
                if repeats:
                    job.repeats, job.repeat_bytes = len(repeats), address(repeats[0]) - address(dst)
            owners.append(items := np.ascontiguousarray(plan.items, np.int32))
            job.items, job.item_count = address(items), len(items)
            job.axes = list_axes(plan, heap, source.itemsize, owners)
        if not plan.uniform or plan.y.size != height or plan.x.size != width:
            owners.append(fill := describe_fill(plan, dst))
            job.fill = fill.address
        (job.src_begin, job.src_end), (job.dst_begin, job.dst_end) = extent(source), extent(dst)
        job.src_item_bytes, job.dst_item_bytes = source.itemsize, dst.itemsize
        self._owners = owners
        if not dst.size:
            job.item_count = 0
        self._plan(dst.nbytes)

    @classmethod
    def of_record(cls, record: Any, pipelines: list[RowPipeline], owners: list[object]) -> "CpuJob":
        """From a request to the planner that is already written, for a contiguous destination."""
        job = cls.__new__(cls)
        job._record, job._pipelines, job._owners = record, pipelines, owners
        job._plan(record.dst_end)
        return job

    @property
    def size_bytes(self) -> int:
        """Of its parts, and of any tables that are its own."""
        return int(Heap.struct.from_address(self._record.heap).taken_bytes)

    def _plan(self, dst_bytes: int) -> None:
        job = self._record
        job.thread_limit, self._address = pool.limit(), addressof(job)
        while not driver_function("plan")(self._address):
            self._pipeline_of(job.done).add_pair(job.selector, job.unit)
        self._threads, self._units = job.threads, job.units
        self._slices = max(job.cycles / _SLICE_CYCLES, dst_bytes / _SLICE_BYTES)  # if one thread did it all
        self._is_long, self._run_checked = self._slices > 1, driver_function("run_checked")

    def _list_sources(self, plan: Plan, sources: Sequence[Array], dst: Array) -> object:
        """Gives what the job must keep alive."""
        job, origin, parts = self._record, address(sources[0]), (Part.struct * len(sources))()
        self._pipelines, headers = [], array("q", map(id, sources))
        while (index := len(self._pipelines)) < len(sources):
            source = sources[index]
            parts[index], pipeline = describe_source(plan, source, dst, address(source) - origin)
            count = 1
            if plan.stages.yuv is None and index + 1 < len(sources):
                at = headers.buffer_info()[0] + headers.itemsize * index
                count = driver_function("describe_alike")(
                    parts[index].address, at, len(sources) - index, source.itemsize
                )
            self._pipelines += [pipeline] * count
        job.sources, job.source_count = parts[0].address, len(sources)
        return parts

    @property
    def variant(self) -> str:
        job = self._record
        return self._pipeline_of(max(job.item_count - 1, 0)).variant(job.selector, job.method)

    def _pipeline_of(self, item: int) -> RowPipeline:
        if len(self._pipelines) == 1:
            return self._pipelines[0]
        frame: int = ItemRecord.struct.from_address(self._record.items + item * ItemRecord.size_bytes).frame
        return self._pipelines[frame]

    def double_threads(self) -> None:
        """For work that takes about four times its estimate."""
        self._threads = min(2 * self._threads, self._units)

    def run(self, src: Array, dst: Array) -> None:
        """On arrays of any rank that lie like the job's own. `src` is the first source, and the others must
        lie at the same distances from it. Nothing is checked."""
        threads = 1 if self._threads == 1 else pool.ready(self._threads)
        begin, count = 0, self._units
        if self._is_long:
            count = int(count * threads / self._slices)
        while begin < self._units:
            started, end = time.monotonic(), min(begin + max(count, threads), self._units)
            driver_function("run")(self._address, src, dst, threads, begin, end)
            count = int((end - begin) * min(_SLICE_SECONDS / (time.monotonic() - started + 1e-6), 2))
            begin = end

    def checked_run(self) -> Callable[[Array, Array], int]:
        """`run` for one source. It does nothing, and gives 0, if an array is misaligned or the two may
        overlap."""
        if self._threads == 1 and not self._is_long:  # with no Python in between
            direct = partial(self._run_checked, self._address, 1, self._units)
            vars(direct)["job"] = self  # which owns the memory at that address
            return direct
        return self._check_and_run

    def _check_and_run(self, src: Array, dst: Array) -> int:
        if not self._is_long:
            return self._run_checked(self._address, pool.ready(self._threads), self._units, src, dst)
        if are_apart := self._run_checked(self._address, 1, 0, src, dst):
            self.run(src, dst)
        return are_apart
