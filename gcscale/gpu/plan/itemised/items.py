"""Scheduling a plan's items: a dispatch makes many images, each with its own tables and frame."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.derived.patch_plan import PatchGrid
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tables import greatest
from gcscale.core.types import Array, Size
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, find_addressing
from gcscale.gpu.plan.choice import general_variant, ragged_variant
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, estimate, row_iterations
from gcscale.gpu.plan.dispatch import Dispatch, Range, bound_extent
from gcscale.gpu.plan.grid import Grid, make_grid
from gcscale.gpu.plan.itemised.expansion import dispatch_expansions
from gcscale.gpu.plan.itemised.frames import FRAME_COLUMNS, FrameGroup
from gcscale.gpu.plan.itemised.item_tables import PackedTables, open_rows
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import EVERYWHERE, pack_fills, pack_params
from gcscale.gpu.plan.records import ChromaParams, ItemParams
from gcscale.gpu.plan.schedule import DST, Schedule, instruction_budget
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.plan.yuv import set_loads
from gcscale.support.cache import BoundedCache

_AT = ItemParams(*range(len(ItemParams._fields)))
_X_FIELDS, _Y_FIELDS = slice(_AT.x_table, _AT.width + 1), slice(_AT.y_table, _AT.height + 1)
_PLACE = slice(_AT.src_left, _AT.flip + 1)  # as the last columns of a plan's items
_NO_ITEM = b"\xff"  # in every byte: its slot is negative
_CHROMA_WORDS = 2 * len(ChromaParams._fields)
_USUAL_STRIP = 32  # rows: while the store's longest table allows these, no call looks for its own longest


# How much work some items are: their number, their mean taps, and a bound on the loops of one output row.
_Load = tuple[int, int, int]


class _Shape(NamedTuple):
    """A dispatch, apart from its buffers and its items."""

    grid: Grid
    cost: Cost
    params: bytes
    items: int


class TableNeeds(NamedTuple):
    """What a store's tables ask of a variant. The first plan stands for those to come."""

    first: Plan  # its first item
    rows: int  # that a walk keeps open
    enlarges: bool  # whether most do

    @classmethod
    def of(cls, plan: Plan) -> "TableNeeds":
        first, batches = plan.single(0), plan.tables.batches
        if plan.widens:
            rows = max(open_rows(first.x), open_rows(first.y))
        else:
            rows = max([batch.taps for batch in batches])
        return cls(
            first, rows, sum([batch.outputs.item(-1) - batch.inputs.item(-1) for batch in batches]) > 0
        )


class SharedWork:
    """What the schedulers of one store have in common, whatever the size of their images. Where a batch is as
    large as its largest picture, most calls need a new scheduler."""

    def __init__(self, needs: TableNeeds, src: View, dst: View) -> None:
        self.task = Task.of(needs.first, src.shape.channels, dst.shape, border=True)
        self._costs: BoundedCache[Hashable, tuple[Cost, int]] = BoundedCache(max_entries=512)

    def estimate(self, variant: Variant, access: Addressing, taps: int, limits: Limits) -> Cost:
        """Images of about one size take the strips that were found for the first of them."""
        images, height, width, _ = access.dst.shape
        key = variant, access.dst_planar, images, _round_count(height, 3), _round_count(width, 3), taps
        known = self._costs.get(key)
        if known is None:
            step = taps / max(variant.y_taps, 2)
            cost = estimate(variant, access, TableStats(taps, step, taps, step), limits.profile)
            known = self._costs.put(key, (cost, height * width))
        cost, share = known[0], height * width / known[1]
        return cost._replace(seconds=cost.seconds * share, instructions=cost.instructions * share)


class ItemScheduler:
    """For the plans that share a table store, arithmetic and stages, on frames like `src` and into images
    like `dst`. `find_tables` gives the store as it is packed for a variant, after some fills."""

    def __init__(
        self,
        plan: Plan,
        shared: SharedWork,
        needs: TableNeeds,
        src: View,
        dst: View,
        limits: Limits,
        find_tables: Callable[[Variant, Array], PackedTables],
        grid: PatchGrid | None = None,
    ) -> None:
        """With a `grid`, the items are pictures and `dst` is one of their patches: see `PatchPlan`."""
        self._limits, self._image, self._shared, self._task = limits, dst, shared, shared.task
        self._access = find_addressing(self._task, src, self._batch(2))  # two, so that their stride counts
        variant = ragged_variant(
            self._task, self._access, needs.rows, limits, widens=plan.widens, enlarges=needs.enlarges
        )
        if variant in limits.rejected:
            variant = general_variant(self._task, self._access, limits, count_taps=False)._replace(
                ragged=True
            )
        self.variant = variant._replace(src_guard=limits.addresses)
        if grid is not None:
            self.variant = self.variant._replace(
                patch_size=grid.size, patch_merge=grid.merge, patch_step=grid.step
            )
        pixel_format = plan.stages.pixel_format
        self._buffers = len(pixel_format.planes) if pixel_format and limits.addresses else 1
        fills = pack_fills(self._task, self._access, variant)
        self.tables = find_tables(variant, fills)
        self._shape, self._spans = lru_cache(256)(self._make_shape), lru_cache(512)(self._find_spans)
        # So many images fit one binding. One that needs several dispatches is left to its own task.
        self._most_images = (limits.storage_block_bytes - 4 * MARGIN_BYTES) // max(dst.strides.batch, 1)
        start, end = dst.extent
        if dst.shape.height > limits.groups or end - start > limits.storage_block_bytes - 4 * MARGIN_BYTES:
            self._most_images = 0
        elif end - start > dst.strides.batch:
            self._most_images = 1

    def stores_patches(self, patches: int) -> bool:
        """Whether its shader can send pictures to a destination of so many patches."""
        variant = self.variant
        whole_units = variant.patch_size % variant.columns == 0 and self._access.columns_per_pixel == 1
        plain = not (variant.dst_tail or variant.piece_rows or variant in self._limits.rejected)
        return whole_units and plain and patches <= self._most_images

    def add(
        self,
        schedule: Schedule,
        items: Array,
        fields: Array,
        frames: FrameGroup,
        slots: tuple[int, int],
        images: int,
        largest: Size | None = None,
    ) -> Array | None:
        """Add dispatches for these items, and say which are left: those too large to share one.

        Args:
            fields: `SortedFrames.fields`.
            slots: those of the frames' buffer, and of the tables'.
            images: how many the destination has.
            largest: a bound on the pictures' sides, if they are stored as patches.
        """
        if not (self._most_images and frames.size_bytes):
            return np.ones(len(items), bool)
        tables, variant, count = self.tables, self.variant, len(items)
        if frames.loads is not None:
            variant = set_loads(variant, frames.loads, self._buffers)
        # A row for each field of `ItemParams`, which NumPy fills far more quickly than columns.
        records, columns = np.empty((FRAME_COLUMNS.start + len(fields), count), np.int32), items.T
        records[_AT.slot], records[_PLACE] = columns[COLUMN.slot], columns[COLUMN.src_left :]
        directory = tables.directory
        directory[0].take(columns[COLUMN.x_table], 1, records[_X_FIELDS], "clip")
        directory[1].take(columns[COLUMN.y_table], 1, records[_Y_FIELDS], "clip")
        records[FRAME_COLUMNS] = fields if fields.shape[1] == 1 else fields.take(columns[COLUMN.frame], 1)

        most, left = tables.most_taps, None
        iterations = row_iterations(self.variant, most) * most
        if iterations * _USUAL_STRIP > MAX_ITERATIONS:
            each = row_iterations(self.variant, records[_AT.x_taps].astype(np.int64)) * records[_AT.y_taps]
            iterations = greatest(each)
            if iterations > MAX_ITERATIONS:
                left = each > MAX_ITERATIONS
                records, iterations = records.compress(~left, axis=1), int(each.max(initial=1, where=~left))
                count = records.shape[1]
        if not count:
            return left

        formula, expansions = tables.formula, None
        if formula is not None:
            expansions = tables.place_expansions(records[_AT.x_table], records[_AT.y_table])
            if expansions is None:
                return np.ones(len(items), bool)
        src, shared = Range(slots[0], frames.start, frames.size_bytes), Range(slots[1], 0, tables.size_bytes)
        if formula is not None and expansions is not None and len(expansions):
            schedule.dispatches += dispatch_expansions(expansions, formula.kernel, self.variant, shared)
            schedule.independent = False

        taps = int(np.add.reduce(records[_AT.x_taps] + records[_AT.y_taps]))
        load = _round_count(count), -(-taps // (2 * count)), 1 << iterations.bit_length()
        guard = frames.guard if tables.ascending else (EVERYWHERE, EVERYWHERE)
        canvas = None
        if largest is not None:  # rounded up, so that calls on pictures of about one size share a launch
            patch = variant.patch_size
            rows, across = (_round_count(-(-side // patch), 2) * patch for side in largest)
            canvas = rows, across
        spans, chroma = self._spans(images), (src,) * (self._buffers - 1)
        for span, dst, dst_offset in spans:
            part = records if len(spans) == 1 else _within(records, span)
            while count := part.shape[1]:
                grid, cost, params, room = self._shape(load, _round_count(count), dst_offset, guard, canvas)
                data = part[:, :room].T.tobytes().ljust(4 * len(part) * room, _NO_ITEM)
                schedule.dispatches.append(
                    Dispatch(variant, grid, src, dst, params, shared, cost, data, chroma)
                )
                part = part[:, room:]
        return left

    def _find_spans(self, images: int) -> list[tuple[range, Range, int]]:
        """Each run of images that one binding holds: its images, that binding, and their offset in it."""
        spans, (start, end), stride = [], self._image.extent, self._image.strides.batch
        for first in range(0, images, self._most_images):
            span = range(first, min(first + self._most_images, images))
            low, high = sorted((first * stride, span[-1] * stride))
            dst = bound_extent(DST, start + low, end + high, self._limits)
            spans.append((span, dst, self._image.offset + first * stride - dst.start))
        return spans

    def _batch(self, images: int) -> View:
        return self._image._replace(shape=self._image.shape._replace(batch=images))

    def _addressing(self, items: int, canvas: Size | None) -> Addressing:
        """The grid covers `canvas` for each item, if that is not the destination's image."""
        dst = self._batch(items)
        if canvas is not None:
            dst = dst._replace(shape=dst.shape._replace(height=canvas[0], width=canvas[1]))
        return self._access._replace(dst=dst)

    def _make_shape(
        self, load: _Load, count: int, dst_offset: int, guard: tuple[int, int], canvas: Size | None
    ) -> _Shape:
        """For `count` of the items, or as many as it can take. Their dispatches all run at once, so the
        strips suit them all."""
        limits, variant, (total, taps, iterations) = self._limits, self.variant, load
        cost = self._shared.estimate(variant, self._addressing(total, canvas), taps, limits)
        most = min(
            int(instruction_budget(limits) * total // cost.instructions),
            limits.storage_block_bytes // (4 * (len(ItemParams._fields) + _CHROMA_WORDS)),
            limits.groups // self._access.planes,
        )
        count = min(count, max(most, 1))
        # Where items shrink much, some have several times the mean's work, and would finish late.
        strip_rows = -(-cost.strip_rows * 2 // 3) if taps > 4 else cost.strip_rows
        cost = cost._replace(
            seconds=cost.seconds * count / total,
            strip_rows=max(min(strip_rows, MAX_ITERATIONS // iterations), 1),
            tapered=variant.walk.shares_rows,
        )
        access = self._addressing(count, canvas)
        grid = make_grid(access, variant, cost, limits)
        params = pack_params(self._task, access, grid, None, last_table=0, dst_offset=dst_offset, guard=guard)
        return _Shape(grid, cost, params, count)


def _round_count(count: int, bits: int = 4) -> int:
    """Up to so many significant bits, so that calls with about as many boxes share a launch."""
    spare = max(count.bit_length() - bits, 0)
    return -(-count >> spare) << spare


def _within(records: Array, span: range) -> Array:
    """The items whose images lie in `span`, counted from its start."""
    part = records.compress((records[_AT.slot] >= span.start) & (records[_AT.slot] < span.stop), axis=1)
    part[_AT.slot] -= span.start
    return part
