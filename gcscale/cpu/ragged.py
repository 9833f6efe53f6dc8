"""A ragged plan as one job, with a part for each item and for each of its margins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gcscale.core.plan import RaggedPlan, TableAtlas
from gcscale.core.types import Array
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import View
from gcscale.cpu.job import Job, Rectangle, arrays_of
from gcscale.cpu.pipeline import Pipeline, pipeline_for
from gcscale.cpu.records import address

_KEPT_WEIGHTS = 1 << 21  # each takes up to a few dozen bytes


@dataclass
class _Axes:
    """Our own form of an atlas's tables."""

    atlas: TableAtlas
    weights: int = 0
    known: dict[tuple[Pipeline, int, bool], Axis] = field(default_factory=dict)

    def get(self, pipeline: Pipeline, index: int, vertical: bool) -> Axis:
        axis = self.known.get(key := (pipeline, index, vertical))
        if axis is None:
            axis = self.known.setdefault(key, pipeline.axis(self.atlas.tables[index], vertical))
            self.weights += axis.size * axis.taps + 256
        return axis


class RaggedKernel:
    def __init__(self) -> None:
        self._axes = _Axes(TableAtlas())

    def run(self, plan: RaggedPlan, frames: Sequence[Array], dst: Array) -> None:
        """`dst` is a (batch, height, width, channels) view."""
        axes = self._axes
        if axes.atlas is not plan.atlas or axes.weights > _KEPT_WEIGHTS:
            axes = self._axes = _Axes(plan.atlas)

        target, sources = View((1, *dst.shape[1:]), dst.strides, dst.itemsize), []
        for frame in frames:
            source, start = View((1, *frame.shape), (0, *frame.strides), frame.itemsize), address(frame)
            pipeline = pipeline_for(plan.arithmetic, plan.stages, source.pixels(), target.pixels())
            sources.append((pipeline, arrays_of(pipeline, source, target, False, start), start))

        job, whole, slot_bytes = Job(), Rectangle(0, dst.shape[1], 0, dst.shape[2]), dst.strides[0]
        for frame_index, slot, x_index, y_index, src_left, src_top, left, top in plan.items.tolist():
            pipeline, arrays, start = sources[frame_index]
            x, y = axes.get(pipeline, x_index, False), axes.get(pipeline, y_index, True)
            content, task = (
                Rectangle(top, top + y.size, left, left + x.size),
                pipeline.task(pipeline.route(x, y), x, y),
            )
            job.add(arrays, task, content, slot * slot_bytes, (start, src_top, src_left))
            if content != whole:
                job.add_fill(pipeline, arrays, whole, content, slot * slot_bytes)
        job.seal()
        job.run(0, address(dst))
