"""A ragged plan as one job, with a part for each item and for each of its margins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gcscale.core.atlas import TableAtlas
from gcscale.core.plan import RaggedPlan
from gcscale.core.types import Array
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import View
from gcscale.cpu.job import Job, Rectangle, arrays_of
from gcscale.cpu.pipeline import Pipeline, Task, pipeline_for
from gcscale.cpu.records import Arrays, address

_KEPT_WEIGHTS = 1 << 21  # each takes up to a few dozen bytes
_KEPT_ENTRIES = 4096  # of frame layouts, and of tasks


@dataclass
class _Known:
    """Our own form of an atlas's tables, and what was last made of them."""

    atlas: TableAtlas
    weights: int = 0
    axes: dict[tuple[Pipeline, int, bool], Axis] = field(default_factory=dict)
    tasks: dict[tuple[Pipeline, int, int], tuple[Task, int, int]] = field(default_factory=dict)
    layouts: dict[object, tuple[Pipeline, Arrays, object]] = field(default_factory=dict)

    def layout(self, plan: RaggedPlan, frame: Array, dst: Array) -> tuple[Pipeline, Arrays, object]:
        # Identities are quicker to hash than values. The entry keeps their objects alive.
        key = id(plan.arithmetic), id(plan.stages), frame.shape, frame.strides, dst.shape[1:], dst.strides
        if (found := self.layouts.get(key)) is None:
            source = View((1, *frame.shape), (0, *frame.strides), frame.itemsize)
            target = View((1, *dst.shape[1:]), dst.strides, dst.itemsize)
            pipeline = pipeline_for(plan.arithmetic, plan.stages, source.pixels(), target.pixels())
            found = pipeline, arrays_of(pipeline, source, target, False), (plan.arithmetic, plan.stages)
            _keep(self.layouts, key, found)
        return found

    def task(self, pipeline: Pipeline, x_index: int, y_index: int) -> tuple[Task, int, int]:
        """With its rows and columns."""
        if (found := self.tasks.get(key := (pipeline, x_index, y_index))) is None:
            x, y = self._axis(pipeline, x_index, False), self._axis(pipeline, y_index, True)
            found = pipeline.task(pipeline.route(x, y), x, y), y.size, x.size
            _keep(self.tasks, key, found)
        return found

    def _axis(self, pipeline: Pipeline, index: int, vertical: bool) -> Axis:
        axis = self.axes.get(key := (pipeline, index, vertical))
        if axis is None:
            axis = self.axes.setdefault(key, pipeline.axis(self.atlas.table(index), vertical))
            self.weights += axis.size * axis.taps + 256
        return axis


def _keep(entries: dict[Any, Any], key: object, value: object) -> None:
    if len(entries) >= _KEPT_ENTRIES:
        entries.clear()
    entries[key] = value


class RaggedKernel:
    def __init__(self) -> None:
        self._known = _Known(TableAtlas())

    def run(self, plan: RaggedPlan, frames: Sequence[Array], dst: Array) -> None:
        """`dst` is a (batch, height, width, channels) view."""
        known = self._known
        if known.atlas is not plan.atlas or known.weights > _KEPT_WEIGHTS:
            known = self._known = _Known(plan.atlas)

        sources = [(known.layout(plan, frame, dst), address(frame)) for frame in frames]
        job, whole, slot_bytes = Job(), Rectangle(0, dst.shape[1], 0, dst.shape[2]), dst.strides[0]
        for frame_index, slot, x_index, y_index, src_left, src_top, left, top in plan.items.tolist():
            (pipeline, arrays, _), start = sources[frame_index]
            task, rows, columns = known.task(pipeline, x_index, y_index)
            content = Rectangle(top, top + rows, left, left + columns)
            job.add(arrays, task, content, slot * slot_bytes, (start, src_top, src_left))
            if content != whole:
                job.add_fill(pipeline, arrays, whole, content, slot * slot_bytes)
        job.seal()
        job.run(0, address(dst))
