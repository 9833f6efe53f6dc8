"""A ragged plan as one job. Python's share grows with the frames and the new sheets, not with the items."""

from collections.abc import Sequence

import numpy as np

from gcscale.core.plan import COLUMN, Plan
from gcscale.core.table_store import TableStore
from gcscale.core.types import Array
from gcscale.cpu import planning, pool
from gcscale.cpu.jit import loader
from gcscale.cpu.job import Job, Owner, arrays_of
from gcscale.cpu.plan.pipeline import Pipeline, pipeline_for
from gcscale.cpu.plan.stages import pixels_of
from gcscale.cpu.records import Memory, Record, address

_KEPT_BYTES = 32 << 20
_KEPT_PIPELINES = 64
_COLUMNS = np.array([getattr(COLUMN, name) for name in planning.Item._fields])
_TABLE_FIELDS = len(planning.Table._fields)


class _Known(Owner):
    """An atlas's tables, and what the planner has made of them. One thread uses it at a time."""

    def __init__(self, atlas: TableStore) -> None:
        super().__init__(Record(Memory()))
        self._atlas, self._count = atlas, 0
        self._tables = np.empty((0, _TABLE_FIELDS), np.int64)
        self._sheets: list[object] = []
        self._pipelines: set[Pipeline] = set()  # forms are kept under the addresses of their routes

    def suits(self, atlas: TableStore) -> bool:
        small = (
            Memory._make(self.record.fields).size_bytes < _KEPT_BYTES
            and len(self._pipelines) < _KEPT_PIPELINES
        )
        return atlas is self._atlas and small

    def _catch_up(self) -> None:
        for sheet in self._atlas.batches[len(self._sheets) :]:
            count, (starts, weights, outside) = len(sheet), arrays_of(sheet.table)
            if self._count + count > len(self._tables):
                self._tables = np.concatenate(
                    [self._tables, np.empty((self._count + count, _TABLE_FIELDS), np.int64)]
                )
            outputs, inputs = (
                np.ascontiguousarray(sheet.outputs, np.int64),
                np.ascontiguousarray(sheet.inputs, np.int64),
            )
            loader.native("list_sheet")(
                address(self._tables) + 8 * _TABLE_FIELDS * self._count,
                count,
                *map(address, (outputs, inputs, starts, weights)),
                0 if outside is None else address(outside),
                weights.shape[1],
            )
            self._count += count
            self._sheets.append((starts, weights, outside))

    def run(self, plan: Plan, frames: Sequence[Array], dst: Array) -> None:
        self._catch_up()
        by_layout: dict[object, Pipeline] = {}
        fields: list[int] = []
        pipelines, origin = [], address(frames[0])
        for frame in frames:
            shape, strides = frame.shape, frame.strides
            if (pipeline := by_layout.get(key := (shape[1] > 1, shape[2], strides[1:]))) is None:
                pipeline = by_layout[key] = pipeline_for(
                    plan.arithmetic, plan.stages, pixels_of(frame), pixels_of(dst)
                )
                self._pipelines.add(pipeline)
            pipelines.append(pipeline)
            fields += pipeline.address, address(frame) - origin, 1, *shape, 0, *strides
        items, sources = plan.items.take(_COLUMNS, 1).astype(np.int64, order="C"), Record(fields)
        (_, height, width, _), strides = dst.shape, dst.strides
        line, fill = pipelines[0].fill(width)
        sources_and_tables = (
            address(items),
            len(items),
            sources.address,
            address(self._tables),
            self.record.address,
            0,
        )
        request = (
            *sources_and_tables,
            pool.limit(),
            1,
            strides[0],
            strides[1],
            strides[3],
            0,
            height,
            0,
            width,
            *fill,
        )
        Job(request, pipelines, line).run(frames[0], dst)


class RaggedKernel:
    def __init__(self) -> None:
        self._idle: list[_Known] = []

    def run(self, plan: Plan, frames: Sequence[Array], dst: Array) -> None:
        """`dst` is a (batch, height, width, channels) view."""
        if not len(plan.items):
            return
        try:
            known = self._idle.pop()
        except IndexError:
            known = _Known(plan.tables)
        if not known.suits(plan.tables):
            known = _Known(plan.tables)
        known.run(plan, frames, dst)
        self._idle.append(known)  # not after a failure, which may leave a form half made
