"""A ragged plan as one job, with a part for each item and for each of its margins."""

from collections.abc import Sequence

import numpy as np

from gcscale.core.plan import RaggedPlan, TableAtlas
from gcscale.core.types import Array
from gcscale.cpu import job
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import View
from gcscale.cpu.job import Job, Rectangle
from gcscale.cpu.pipeline import Pipeline, Work, pipeline_for
from gcscale.cpu.records import Part, address

_SHARED = ("src", "dst", "src_left", "src_top", "rows", "columns", "channels", "band", *Work._fields)
_OWN_COLUMNS = [Part._fields.index(name) for name in _SHARED]
_KEPT_AXES = 2048


class RaggedKernel:
    """Keeps its own form of the tables of the last atlas that it saw."""

    def __init__(self) -> None:
        self._kept: tuple[TableAtlas | None, dict[tuple[Pipeline, int, bool], Axis]] = (None, {})

    def run(self, plan: RaggedPlan, frames: Sequence[Array], dst: Array) -> None:
        """`dst` is a (batch, height, width, channels) view."""
        if not len(plan.items):
            return
        atlas, axes = self._kept
        if atlas is not plan.atlas or len(axes) > _KEPT_AXES:
            atlas, axes = self._kept = plan.atlas, {}

        def axis(pipeline: Pipeline, index: int, vertical: bool) -> Axis:
            key = (pipeline, index, vertical)
            return axes.get(key) or axes.setdefault(key, pipeline.axis(plan.atlas.tables[index], vertical))

        target = View((1, *dst.shape[1:]), dst.strides, dst.itemsize)
        pipelines, templates = [], []
        for frame in frames:
            source = View((1, *frame.shape), (0, *frame.strides), frame.itemsize)
            pipelines.append(pipeline_for(plan.arithmetic, plan.stages, source.pixels(), target.pixels()))
            fields = job.placed(pipelines[-1], source, target, by_plane=False)
            fields["src_end"] += address(frame)
            templates.append(Part(**fields))

        chosen = []
        for frame_index, _, x_index, y_index, *_ in (items := plan.items.tolist()):
            pipeline = pipelines[frame_index]
            x, y = axis(pipeline, x_index, False), axis(pipeline, y_index, True)
            chosen.append((pipeline, x, y, pipeline.choose(x, y)))
        cycles = sum(entry[3].cycles for entry in chosen)
        unit, whole = job.unit_cycles(cycles), Rectangle(0, dst.shape[1], 0, dst.shape[2])
        sources, (slot_bytes, row_bytes, pixel_bytes, _) = [address(frame) for frame in frames], dst.strides
        own, fill = [], None
        owner_frames: list[int] = []
        for (frame_index, slot, _, _, src_left, src_top, left, top), (pipeline, x, y, choice) in zip(
            items, chosen, strict=True
        ):
            band = job.band(y.size, choice.cycles, unit, choice, y.taps * y.size // y.read)
            at = slot * slot_bytes + top * row_bytes + left * pixel_bytes
            work = pipeline.work(x, y, choice)
            own.append(
                (sources[frame_index], at, src_left, src_top, y.size, x.size, pipeline.channels, band, *work)
            )
            for area in job.margins(whole, Rectangle(top, top + y.size, left, left + x.size)):
                line, work = fill = fill or pipeline.fill_line(whole.right)
                rows, at = (
                    area.bottom - area.top,
                    slot * slot_bytes + area.top * row_bytes + area.left * pixel_bytes,
                )
                own.append((address(line), at, 0, 0, rows, area.right - area.left, dst.shape[3], rows, *work))
                cycles += rows * job.fill_cycles(area, work)
            owner_frames += [frame_index] * (len(own) - len(owner_frames))
        parts = np.array(templates, np.int64)[owner_frames]
        parts[:, _OWN_COLUMNS] = own
        Job(parts, cycles, (chosen, fill)).run(0, address(dst))
