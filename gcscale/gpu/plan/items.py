"""Scheduling a plan's items: a dispatch makes many images, each with its own tables and frame."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import COLUMN, Item, Plan
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.plan.addressing import Addressing, find_addressing
from gcscale.gpu.plan.choice import general_variant, ragged_variant
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, estimate, row_iterations
from gcscale.gpu.plan.expansion import dispatch_expansions
from gcscale.gpu.plan.frames import FRAME_COLUMNS, FrameGroup
from gcscale.gpu.plan.grid import Grid, make_grid
from gcscale.gpu.plan.item_tables import PackedTables, TableMemory, open_rows
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import EVERYWHERE, pack_fills, pack_params
from gcscale.gpu.plan.records import ChromaParams, ItemParams
from gcscale.gpu.plan.schedule import DST, Dispatch, Range, Schedule, bound_range, instruction_budget
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.yuv import set_loads

_AT = ItemParams(*range(len(ItemParams._fields)))
_X_COLUMNS, _Y_COLUMNS = slice(_AT.x_table, _AT.width + 1), slice(_AT.y_table, _AT.height + 1)
_FROM_PLAN = np.array(
    [Item._fields.index(name) if name in Item._fields else 0 for name in ItemParams._fields]
)
_CHROMA_WORDS = 2 * len(ChromaParams._fields)
_USUAL_STRIP = 32  # rows: while the store's longest table allows these, no call looks for its own longest


class _Load(NamedTuple):
    """How much work some items are."""

    count: int  # type: ignore[assignment]
    mean_taps: int
    iterations: int  # a bound on the loops of one output row


class _Shape(NamedTuple):
    """A dispatch, apart from its buffers and its items."""

    grid: Grid
    cost: Cost
    dst: Range
    params: bytes
    most_items: int


class ItemScheduler:
    """For the plans that share a table store, arithmetic and stages, on frames like `src` and into images
    like `dst`. Its variant suits the tables of `plan`, or those that keep `rows` rows open if that is more.
    """

    def __init__(
        self, plan: Plan, src: View, dst: View, limits: Limits, memory: TableMemory, rows: int = 0
    ) -> None:
        first, tables = plan.single(0), [batch.table for batch in plan.tables.batches]
        self._limits, self._image = limits, dst
        self._task = Task.of(first, src.shape.channels, dst.shape, border=True)
        self._access = find_addressing(self._task, src, self._batch(2))  # two, so that their stride counts
        if plan.widens:
            rows = max(rows, open_rows(first.x), open_rows(first.y))
        else:
            rows = max(rows, *[table.taps for table in tables])
        enlarges = sum([table.size - table.src_size for table in tables]) > 0
        variant = ragged_variant(
            self._task, self._access, rows, limits, widens=plan.widens, enlarges=enlarges
        )
        if variant in limits.rejected:
            variant = general_variant(self._task, self._access, limits, count_taps=False)._replace(
                ragged=True
            )
        self.variant = variant._replace(src_guard=limits.addresses)
        pixel_format = plan.stages.pixel_format
        self._buffers = len(pixel_format.planes) if pixel_format and limits.addresses else 1
        fills = pack_fills(self._task, self._access, variant)
        self.tables = PackedTables(variant, fills, limits.storage_block_bytes, memory)
        self._shape = lru_cache(256)(self._make_shape)
        # So many images fit one binding. One that needs several dispatches is left to its own task.
        self._most_images = (limits.storage_block_bytes - 4 * MARGIN_BYTES) // max(dst.strides.batch, 1)
        start, end = dst.extent
        if dst.shape.height > limits.groups or end - start > limits.storage_block_bytes - 4 * MARGIN_BYTES:
            self._most_images = 0
        elif end - start > dst.strides.batch:
            self._most_images = 1

    def add(
        self,
        schedule: Schedule,
        items: Array,
        fields: Array,
        frames: FrameGroup,
        slots: tuple[int, int],
        images: int,
    ) -> Array | None:
        """Add dispatches for these items, and say which are left: those too large to share one.

        Args:
            fields: `SortedFrames.fields`.
            slots: those of the frames' buffer, and of the tables'.
            images: how many the destination has.
        """
        if not (self._most_images and frames.size_bytes):
            return np.ones(len(items), bool)
        records, directory = items.take(_FROM_PLAN, axis=1), self.tables.directory
        records[:, _X_COLUMNS] = directory[0].take(items[:, COLUMN.x_table], axis=0)
        records[:, _Y_COLUMNS] = directory[1].take(items[:, COLUMN.y_table], axis=0)
        variant = self.variant
        if frames.loads is not None:
            records = np.hstack([records, np.empty((len(records), _CHROMA_WORDS), np.int32)])
            variant = set_loads(variant, frames.loads, self._buffers)
        records[:, FRAME_COLUMNS] = (
            fields if len(fields) == 1 else fields.take(items[:, COLUMN.frame], axis=0)
        )

        most, left = self.tables.most_taps, None
        iterations = row_iterations(self.variant, most) * most
        if iterations * _USUAL_STRIP > MAX_ITERATIONS:
            each = (
                row_iterations(self.variant, records[:, _AT.x_taps].astype(np.int64)) * records[:, _AT.y_taps]
            )
            left = each > MAX_ITERATIONS
            records, iterations = records[~left], int(each.max(initial=1, where=~left))
        if not len(records):
            return left

        formula, expansions = self.tables.formula, None
        if formula is not None:
            expansions = self.tables.place_expansions(records[:, _AT.x_table], records[:, _AT.y_table])
            if expansions is None:
                return np.ones(len(items), bool)

        taps = int(np.add.reduce(records[:, _AT.x_taps] + records[:, _AT.y_taps]))
        load = _Load(len(records), -(-taps // (2 * len(records))), 1 << iterations.bit_length())
        src, tables = (
            Range(slots[0], frames.start, frames.size_bytes),
            Range(slots[1], 0, self.tables.size_bytes),
        )
        if formula is not None and expansions is not None and len(expansions):
            schedule.dispatches += dispatch_expansions(expansions, formula.kernel, self.variant, tables)
            schedule.independent = False
        guard = frames.guard if self.tables.ascending else (EVERYWHERE, EVERYWHERE)
        for span, part in self._slices(records, images):
            while len(part):
                count = min(len(part), self._shape(load, len(part), span, guard).most_items)
                grid, cost, dst, params, _ = self._shape(load, count, span, guard)
                dispatch = Dispatch(
                    variant,
                    grid,
                    src,
                    dst,
                    params,
                    tables,
                    cost,
                    part[:count].tobytes(),
                    (src,) * (self._buffers - 1),
                )
                schedule.dispatches.append(dispatch)
                part = part[count:]
        return left

    def _slices(self, records: Array, images: int) -> list[tuple[range, Array]]:
        """The images of each run of 3D slices that one binding holds, with its items, counted from its
        start."""
        if images <= self._most_images:
            return [(range(images), records)]
        found, slots = [], records[:, _AT.slot]
        for window in Window.over(self._batch(images).shape).slices_3d(self._most_images):
            span = window.ranges[BATCH]
            part = records[(slots >= span.start) & (slots < span.stop)]
            part[:, _AT.slot] -= span.start
            found.append((span, part))
        return found

    def _batch(self, images: int) -> View:
        return self._image._replace(shape=self._image.shape._replace(batch=images))

    def _addressing(self, items: int) -> Addressing:
        return self._access._replace(dst=self._batch(items))

    def _make_shape(self, load: _Load, count: int, span: range, guard: tuple[int, int]) -> _Shape:
        """For `count` of the items. Their dispatches all run at once, so the strips suit them all."""
        limits, variant, taps = self._limits, self.variant, load.mean_taps
        step = taps / max(variant.y_taps, 2)
        cost = estimate(
            variant, self._addressing(load.count), TableStats(taps, step, taps, step), limits.profile
        )
        # Where items shrink much, some have several times the mean's work, and would finish late.
        strip_rows = -(-cost.strip_rows * 2 // 3) if taps > 4 else cost.strip_rows
        cost = cost._replace(
            seconds=cost.seconds * count / load.count,
            strip_rows=max(min(strip_rows, MAX_ITERATIONS // load.iterations), 1),
            tapered=variant.walk.shares_rows,
        )
        access = self._addressing(count)
        grid = make_grid(access, variant, cost, limits)
        most = min(
            int(instruction_budget(limits) * load.count // cost.instructions),
            limits.storage_block_bytes // (4 * (len(ItemParams._fields) + _CHROMA_WORDS)),
            limits.groups // access.planes,
        )
        view = self._batch(len(span))._replace(
            offset=self._image.offset + span.start * self._image.strides.batch
        )
        dst = bound_range(DST, view, limits)
        params = pack_params(
            self._task, access, grid, None, last_table=0, dst_offset=view.offset - dst.start, guard=guard
        )
        return _Shape(grid, cost, dst, params, max(most, 1))
