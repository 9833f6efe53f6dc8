"""Scheduling a plan's items: a dispatch makes many images, each with its own tables and frame."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gcscale.core.derived.patch_plan import PatchGrid
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.store.table_formula import TableFormula
from gcscale.core.tables import greatest
from gcscale.core.tensor_info import Axes
from gcscale.core.traced_rule import TracedRule
from gcscale.core.types import Array, Size
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import Addressing, find_addressing, store_options
from gcscale.gpu.plan.choice import general_variant, itemised_variant
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, estimate, row_iterations
from gcscale.gpu.plan.dispatch import Dispatch, Range, bound_extent
from gcscale.gpu.plan.grid import Grid, make_grid
from gcscale.gpu.plan.itemised.expansion import AT, ENTRY, describe_expansions, dispatch_expansions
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
_AXES = slice(_AT.x_table, _AT.height + 1)  # for x and then y: a table's position, taps and size
_TAPS = slice(_AT.x_taps, _AT.y_taps + 1, _AT.y_taps - _AT.x_taps)
_TABLES = slice(COLUMN.x_table, COLUMN.y_table + 1)
_PLACE = slice(_AT.src_left, _AT.flip + 1)  # as the last columns of a plan's items
_NO_ITEM = b"\xff"  # in every byte: its slot is negative
_CHROMA_WORDS = 2 * len(ChromaParams._fields)
_KEPT_SHAPES = 256
_USUAL_STRIP = 32  # rows: while the store's longest table allows these, no call looks for its own longest


# How much work some items are: their number, their mean taps, and a bound on the loops of one output row.
_Load = tuple[int, int, int]


class _Shape(NamedTuple):
    """A dispatch, apart from its buffers and its items."""

    grid: Grid
    cost: Cost
    params: bytes
    items: int


class ItemRecords(NamedTuple):
    """Some of a plan's items, as the shaders are to read them."""

    fields: Array  # a row for each field of `ItemParams`, which NumPy fills far more quickly than columns
    expansions: Array | None  # likewise for `Expansion`, if the device is to write tables
    expansion_groups: int  # the workgroups that write each of those tables
    traced: tuple[TracedRule, ...]  # the rules whose steps they run, if they do not sample a filter
    load: _Load
    canvas: Size | None  # what the grid covers for each item, if that is not the destination's image
    table_bytes: int
    guard: tuple[int, int]

    def dispatch_key(self) -> Hashable:
        """Equal for records whose dispatches differ only in their items."""
        tables = 0 if self.expansions is None else self.expansions.shape[1]
        return tables, *self[2:]

    def pack(self, copies: int) -> list[bytes]:
        """The items of each dispatch: of the one that writes tables, if any, and then of one for each of
        the `copies` of the images that the destination holds."""
        packed = [_pack_items(self.fields, self.load[0])] * copies
        return packed if self.expansions is None else [self.expansions.T.tobytes(), *packed]


class TableNeeds(NamedTuple):
    """What a store's tables ask of a variant. The first plan stands for those to come."""

    first: Plan  # its first item
    rows: int  # that a walk keeps open
    widens: bool  # as in `Plan`
    enlarges: bool  # whether most do

    @classmethod
    def of(cls, plan: Plan) -> "TableNeeds":
        first, batches, formula = plan.single(0), plan.tables.batches, plan.formula
        growth = sum([batch.outputs.item(-1) - batch.inputs.item(-1) for batch in batches])
        if plan.widens:
            rows = max(open_rows(first.x), open_rows(first.y))
        else:
            rows = max([batch.table.taps for batch in batches], default=0)
        if formula is not None:
            rows = max(rows, formula.writing.open_outputs)
            extents = formula.lengths[0] if formula.edges is None else formula.edges[1] - formula.edges[0]
            growth += int(np.sum(formula.lengths[3] - extents))
        return cls(first, rows, plan.widens, growth > 0)


class ItemPrograms:
    """The variants for frames like `src` and images whose pixels lie as those of `dst` do, whatever their
    size. Where a batch is as large as its largest picture, most calls bring a new size.

    `find_tables` gives the store as it is packed for a variant, after some fills. With a `grid`, the
    items are pictures and `dst` is one of their patches: see `PatchPlan`.
    """

    def __init__(
        self,
        needs: TableNeeds,
        src: View,
        dst: View,
        limits: Limits,
        find_tables: Callable[[Variant, Array], PackedTables],
        grid: PatchGrid | None,
    ) -> None:
        self.task = Task.of(needs.first, src.shape.channels, dst.shape, border=True)
        self.src, self.limits = src, limits
        self._needs, self._find_tables, self._grid = needs, find_tables, grid
        self._columns = 1  # of the latest variant
        self._chosen: dict[Hashable, tuple[Variant, PackedTables]] = {}
        self._costs: BoundedCache[Hashable, tuple[Cost, int]] = BoundedCache(max_entries=512)

    def choose(self, access: Addressing) -> tuple[Variant, PackedTables]:
        """An image's size bears only on how units of so many columns are stored."""
        task, needs, limits, grid = self.task, self._needs, self.limits, self._grid
        if known := self._chosen.get((self._columns, store_options(access, self._columns, limits))):
            return known
        variant = itemised_variant(
            task, access, needs.rows, limits, widens=needs.widens, enlarges=needs.enlarges
        )
        if variant in limits.rejected:
            variant = general_variant(task, access, limits, count_taps=False)._replace(itemised=True)
        variant = variant._replace(src_guard=limits.addresses)
        if grid is not None:
            variant = variant._replace(patch_size=grid.size, patch_merge=grid.merge, patch_step=grid.step)
        chosen = variant, self._find_tables(variant, pack_fills(task, access, variant))
        self._columns = variant.columns
        self._chosen[variant.columns, (variant.store_bytes, variant.dst_tail)] = chosen
        return chosen

    def estimate(self, variant: Variant, access: Addressing, taps: int) -> tuple[Cost, float]:
        """That of the first images of about this size, and how many times as large these are."""
        images, height, width, _ = access.dst.shape
        key = variant.walk, variant.columns, images, _round_count(height, 2), _round_count(width, 2), taps
        known = self._costs.get(key)
        if known is None:
            step = taps / max(variant.y_taps, 2)
            cost = estimate(variant, access, TableStats(taps, step, taps, step), self.limits.profile)
            known = self._costs.put(key, (cost, height * width))
        return known[0], height * width / known[1]


class ItemScheduler:
    """For the plans that share a table store, arithmetic and stages, into images like `dst`."""

    def __init__(self, programs: ItemPrograms, dst: View) -> None:
        limits, task = programs.limits, programs.task
        self._limits, self._programs, self._image = limits, programs, dst
        self._access = find_addressing(
            task, programs.src, _batch_of(dst, 2)
        )  # two, so that their stride counts
        self.variant, self.tables = programs.choose(self._access)
        pixel_format = task.stages.pixel_format
        self._buffers = len(pixel_format.planes) if pixel_format and limits.addresses else 1
        self._shapes: dict[Hashable, _Shape] = {}
        # So many images fit one binding. One that needs several dispatches is left to its own task.
        room, self._extent = limits.storage_block_bytes - 4 * MARGIN_BYTES, dst.extent
        self._most_images, size_bytes = room // max(dst.strides.batch, 1), self._extent[1] - self._extent[0]
        if dst.shape.height > limits.groups or size_bytes > room:
            self._most_images = 0
        elif size_bytes > dst.strides.batch:
            self._most_images = 1

    def stores_patches(self, patches: int) -> bool:
        """Whether its shader can send pictures to a destination of so many patches."""
        variant = self.variant
        whole_units = variant.patch_size % variant.columns == 0 and self._access.columns_per_pixel == 1
        plain = not (variant.dst_tail or variant.piece_rows or variant in self._limits.rejected)
        return whole_units and plain and patches <= self._most_images

    def make_records(
        self, plan: Plan, items: Array, frames: FrameGroup, largest: Size | None
    ) -> tuple[ItemRecords | None, Array | None]:
        """For these of the plan's items; and which are left, if any: those too large to share a dispatch.

        `largest` is a bound on the pictures' sides, if they are stored as patches.
        """
        if not (self._most_images and frames.size_bytes):
            return None, np.ones(len(items), bool)
        variant, tables, left, expansions, groups = self.variant, self.tables, None, None, 0
        columns, count, places = items.T, len(items), frames.fields
        fields = np.empty((FRAME_COLUMNS.start + len(places), count), np.int32)
        fields[_AT.slot], fields[_PLACE] = columns[COLUMN.slot], columns[COLUMN.src_left :]
        fields[FRAME_COLUMNS] = places if places.shape[1] == 1 else places.take(columns[COLUMN.frame], 1)
        indices, axes, most_taps = columns[_TABLES], fields[_AXES].reshape(2, 3, count), 0
        if has_stored := plan.formula is None or greatest(indices) >= 0:
            directory, most_taps = tables.directory, tables.most_taps
            directory[0].take(indices[0], 1, axes[0], "clip")
            directory[1].take(indices[1], 1, axes[1], "clip")
        if plan.formula is not None:
            expansions, groups = self._place_expansions(plan.formula, indices, has_stored, axes)
            if expansions is None:
                return None, np.ones(count, bool)
            most_taps = max(most_taps, greatest(expansions[AT.taps]))

        iterations = row_iterations(variant, most_taps) * most_taps
        if iterations * _USUAL_STRIP > MAX_ITERATIONS:
            each = row_iterations(variant, fields[_AT.x_taps].astype(np.int64)) * fields[_AT.y_taps]
            iterations = greatest(each)
            if iterations > MAX_ITERATIONS:
                left = each > MAX_ITERATIONS
                fields, iterations = fields.compress(~left, axis=1), int(each.max(initial=1, where=~left))
        if not (count := fields.shape[1]):
            return None, left
        taps = int(np.add.reduce(fields[_TAPS], None))
        load = _round_count(count), -(-taps // (2 * count)), 1 << iterations.bit_length()
        canvas = largest and _round_canvas(largest, variant.patch_size)
        guard = frames.guard if tables.ascending else (EVERYWHERE, EVERYWHERE)
        traced = () if plan.formula is None else plan.formula.writing.traced
        return ItemRecords(fields, expansions, groups, traced, load, canvas, tables.size_bytes, guard), left

    def add(
        self,
        schedule: Schedule,
        records: ItemRecords,
        frames: FrameGroup,
        slots: tuple[int, int],
        images: int,
        shifts: Sequence[int],
    ) -> bool:
        """Add the dispatches, and say whether their items are those of `records.pack`.

        Args:
            slots: those of the frames' buffer, and of the tables'.
            images: how many the destination has.
            shifts: in bytes, from the destination to each place where the images are to be stored.
        """
        fields, expansions, groups, traced, load, canvas, table_bytes, guard = records
        src, tables = Range(slots[0], frames.start, frames.size_bytes), Range(slots[1], 0, table_bytes)
        variant, chroma, is_whole = self.variant, (src,) * (self._buffers - 1), images <= self._most_images
        if expansions is not None:
            writers = dispatch_expansions(expansions, groups, traced, variant, tables)
            schedule.dispatches += writers
            schedule.independent, is_whole = False, is_whole and len(writers) == 1
        if frames.loads is not None:
            variant = set_loads(variant, frames.loads, self._buffers)
        for first in range(0, images, self._most_images):
            end = min(first + self._most_images, images)
            part = fields if end - first == images else _within(fields, first, end)
            while count := part.shape[1]:
                data = None
                for shift in shifts:
                    dst, dst_offset = self._bind_images(first, end, shift)
                    key = load, _round_count(count), dst_offset, guard, canvas
                    grid, cost, params, room = self._shapes.get(key) or self._add_shape(key)
                    data = data or _pack_items(part[:, :room], room)
                    schedule.dispatches.append(
                        Dispatch(variant, grid, src, dst, params, tables, cost, data, chroma)
                    )
                is_whole = is_whole and room == load[0]
                if count <= room:
                    break
                part = part[:, room:]
        return is_whole

    def _place_expansions(
        self, formula: TableFormula, indices: Array, has_stored: bool, axes: Array
    ) -> tuple[Array | None, int]:
        """Find room for the described tables, if there is any, and point the items' `axes` at it.

        Gives their records, and the workgroups for each.
        """
        expansions, vectors, groups = describe_expansions(
            formula, indices, has_stored, self.variant, self.tables.samples
        )
        ends = np.add.accumulate(vectors)
        start = self.tables.find_room(ends.item(-1))
        if start is None:
            return None, 0
        expansions[AT.position] = ends - vectors + start
        entries = expansions[ENTRY].reshape(3, 2, -1).swapaxes(0, 1)
        axes[...] = np.where(indices[:, None] < 0, entries, axes) if has_stored else entries
        return expansions, groups

    def _bind_images(self, first: int, end: int, shift: int) -> tuple[Range, int]:
        """The binding that holds these images, and the first one's offset in it."""
        stride, (low, high) = self._image.strides.batch, self._extent
        near, far = first * stride + shift, (end - 1) * stride + shift
        bound = bound_extent(DST, low + min(near, far), high + max(near, far), self._limits)
        return bound, self._image.offset + near - bound.start

    def _addressing(self, items: int, canvas: Size | None) -> Addressing:
        """The grid covers `canvas` for each item, if that is not the destination's image."""
        src, _, *others = self._access
        return Addressing(src, _batch_of(self._image, items, canvas), *others)  # type: ignore[arg-type]

    def _add_shape(self, key: tuple[_Load, int, int, tuple[int, int], Size | None]) -> _Shape:
        """For `count` of the items, or as many as it can take. Their dispatches all run at once, so the
        strips suit them all."""
        (total, taps, iterations), count, dst_offset, guard, canvas = key
        limits, variant, access = self._limits, self.variant, self._addressing(total, canvas)
        cost, scale = self._programs.estimate(variant, access, taps)
        most = min(
            int(instruction_budget(limits) * total // (cost.instructions * scale)),
            limits.storage_block_bytes // (4 * (len(ItemParams._fields) + _CHROMA_WORDS)),
            limits.groups // access.planes,
        )
        count = min(count, max(most, 1))
        # Where items shrink much, some have several times the mean's work, and would finish late.
        strip_rows = -(-cost.strip_rows * 2 // 3) if taps > 4 else cost.strip_rows
        cost = cost._replace(
            seconds=cost.seconds * scale * count / total,
            instructions=cost.instructions * scale,
            strip_rows=max(min(strip_rows, MAX_ITERATIONS // iterations), 1),
            tapered=variant.walk.shares_rows,
        )
        if count != total:
            access = self._addressing(count, canvas)
        grid = make_grid(access, variant, cost, limits)
        params = pack_params(
            self._programs.task, access, grid, None, last_table=0, dst_offset=dst_offset, guard=guard
        )
        if len(self._shapes) >= _KEPT_SHAPES:
            self._shapes = {}
        return self._shapes.setdefault(key, _Shape(grid, cost, params, count))


def _batch_of(image: View, images: int, size: Size | None = None) -> View:
    offset, (_, height, width, channels), *others = image
    return View(offset, Axes(images, *(size or (height, width)), channels), *others)  # type: ignore[arg-type]


def _round_count(count: int, bits: int = 4) -> int:
    """Up to so many significant bits, so that calls with about as many boxes share a shape."""
    spare = max(count.bit_length() - bits, 0)
    return -(-count >> spare) << spare


def _round_canvas(size: Size, patch: int) -> Size:
    """Up to whole patches, and further, so that calls on pictures of about one size share a shape."""
    return _round_count(-(-size[0] // patch), 2) * patch, _round_count(-(-size[1] // patch), 2) * patch


def _pack_items(fields: Array, room: int) -> bytes:
    return fields.T.tobytes().ljust(4 * len(fields) * room, _NO_ITEM)


def _within(records: Array, first: int, end: int) -> Array:
    """The items of these images, which are then counted from the first."""
    part = records.compress((records[_AT.slot] >= first) & (records[_AT.slot] < end), axis=1)
    part[_AT.slot] -= first
    return part
