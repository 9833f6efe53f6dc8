"""From a task to dispatches that fit the device. Needs no context."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gcscale.core.errors import ArgumentError
from gcscale.core.plan import Precision
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import Slices, View
from gcscale.gpu.plan.addressing import Addressing, by_plane, planes_are_even
from gcscale.gpu.plan.choice import Choice, addressing_for, choose
from gcscale.gpu.plan.cost import MAX_ITERATIONS, Cost, least_seconds
from gcscale.gpu.plan.grid import Grid, make_grid
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import Item, pack_params, pack_tables
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.gpu.plan.task import BATCH, CHANNELS, COLUMNS, ROWS, Chain, Task
from gcscale.gpu.plan.tiles import Excerpt, find_cut
from gcscale.gpu.plan.variant import Variant

SRC, DST = 0, 1  # slots; the scratch buffers follow
SCRATCH_BYTES = 64 << 20
MAX_TAPS = 1024  # a float32 sum of more loses digits that matter

Tables = tuple[Array, Item, int]  # as `pack_tables` gives them


class Range(NamedTuple):
    slot: int
    start: int
    size: int


class Dispatch(NamedTuple):
    variant: Variant
    grid: Grid
    src: Range
    dst: Range
    params: bytes
    tables: Array
    cost: Cost


class SlotView(NamedTuple):
    slot: int
    view: View

    def cut(self, slices: Slices) -> "SlotView":
        return SlotView(self.slot, self.view.cut(slices))


@dataclass
class Schedule:
    limits: Limits
    choose: Callable[[Task, Addressing, Limits], Choice] = choose
    dispatches: list[Dispatch] = field(default_factory=list)
    scratch_bytes: list[int] = field(default_factory=list)
    _tables: dict[tuple[Task, Variant], Tables] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        return " + ".join(dict.fromkeys(dispatch.variant.name for dispatch in self.dispatches))

    def add(self, task: Task, src: View, dst: View) -> "Schedule":
        if all(dst.shape):
            self._add(task, SlotView(SRC, src), SlotView(DST, dst), 0)
        return self

    def _add(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        if task.x.taps == 1:
            task, reads, writes = task.flattened(src.view, dst.view)
            src, dst = SlotView(src.slot, reads), SlotView(dst.slot, writes)
        limits, shape = self.limits, dst.view.shape
        if not planes_are_even(task, src.view, dst.view):
            return self._split(task, src, dst, depth, BATCH, shape.batch)
        access = addressing_for(task, src.view, dst.view, limits)
        choice = self.choose(task, access, limits)
        if max(task.x.taps, task.y.taps) > MAX_TAPS or choice.cost.iterations > MAX_ITERATIONS:
            return self._reduce(task, src, dst, depth)
        if chain := self._quicker_chain(task, access, choice):
            return self._chain(task, chain, src, dst, depth)
        grid = make_grid(access, choice.variant, choice.cost, limits, choice.teams)

        src_range = bound_range(src.slot, src.view.cut(task.footprint), limits)
        dst_range = bound_range(dst.slot, dst.view, limits)
        x_groups, y_groups, z_groups = grid.groups
        block = limits.storage_block_bytes
        excess = max(
            src_range.size / block,
            dst_range.size / block,
            choice.cost.instructions / instruction_budget(limits),
        )
        if excess > 1:
            return self._shrink(task, src, dst, depth, excess)
        if y_groups > limits.groups:
            return self._split(task, src, dst, depth, ROWS, y_groups / limits.groups)
        if z_groups > limits.groups:
            return self._split_first(task, src, dst, depth, (BATCH, CHANNELS), z_groups / limits.groups)
        if x_groups > limits.groups:
            return self._split_first(task, src, dst, depth, (COLUMNS, CHANNELS), x_groups / limits.groups)
        tables = self._pack(task, access, choice)
        if (excess := tables[0].nbytes / block) > 1:
            wide = task.x.size * (task.x.taps + 4) > task.y.size * (task.y.taps + 4)
            axes = (COLUMNS, ROWS, CHANNELS) if wide else (ROWS, COLUMNS, CHANNELS)
            return self._split_first(task, src, dst, depth, axes, excess)
        return self._emit(task, access, choice, grid, tables, src_range, dst_range)

    def _quicker_chain(self, task: Task, access: Addressing, fused: Choice) -> Chain | None:
        """Two dispatches with scratch between them, if they would beat the one."""
        profile, src, dst = self.limits.profile, access.src, access.dst
        if not fused.wasteful:
            return None
        floor = profile.factors.call_seconds + least_seconds(access, measure_tables(task, access), profile)
        if fused.cost.seconds < 1.5 * floor:
            return None
        if not task.is_one_pass:
            orders = [task.arithmetic.y_first] if task.arithmetic.ordered else [True, False]
            chains = [task.in_two_passes(y_first, src.shape) for y_first in orders]
        elif max(task.x.taps, task.y.taps) >= 64 and task.arithmetic.precision is not Precision.STRICT:
            chains = [task.reduced(src.shape)]  # few outputs with long sums leave the device idle
        else:
            return None

        def seconds(chain: Chain) -> float:
            first, shape, second = chain
            between = _scratch(first, shape, src, dst)
            links = first.flattened(src, between), second.flattened(between, dst)
            return sum(
                choose(link[0], addressing_for(*link, self.limits), self.limits).cost.seconds
                for link in links
            )

        best, index = min((seconds(chain), index) for index, chain in enumerate(chains))
        # Partial sums read rows several times, which the model takes for cached.
        return chains[index] if best < (0.5 if task.is_one_pass else 0.9) * fused.cost.seconds else None

    def _shrink(self, task: Task, src: SlotView, dst: SlotView, depth: int, excess: float) -> None:
        """Cut along the slowest axis. What lies too far apart for one output goes through scratch."""
        shape, room = dst.view.shape, self._room_bytes
        if any(each.view.spare_columns * each.view.strides.width > room // 4 for each in (src, dst)):
            src, dst = (SlotView(each.slot, each.view._replace(spare_columns=0)) for each in (src, dst))
            return self._add(task, src, dst, depth)
        if shape.batch > 1:
            return self._split(task, src, dst, depth, BATCH, excess)
        apart = max(src.view.pixel_reach_bytes, dst.view.pixel_reach_bytes) > room
        separable = task.channels_are_independent and shape.channels > 1
        if separable and (apart or by_plane(task, src.view, dst.view)):
            return self._split(task, src, dst, depth, CHANNELS, excess)
        strides, read = src.view.strides, src.view.cut(task.footprint)
        reach = (task.y.taps - 1) * strides.height + (task.x.taps - 1) * strides.width
        if not self._fits(read) and (task.stages.yuv or reach + read.pixel_reach_bytes > room):
            return self._gather(task, src, dst, depth)
        if not self._fits(dst.view) and dst.view.pixel_reach_bytes > room:
            return self._scatter(task, src, dst, depth)
        return self._split_first(task, src, dst, depth, (ROWS, COLUMNS, CHANNELS), excess)

    def _gather(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        """Copy what the task reads into scratch, and run it from there."""
        excerpt, room = Excerpt.of(task, src.view.shape), self._room_bytes
        element_bytes, planar = src.view.element_bytes, src.view.planar
        view = View.packed(excerpt.shape, element_bytes, planar, aligned=False)
        if (excess := view.end / min(SCRATCH_BYTES, room)) > 1:
            if cut := find_cut(task, excerpt.shape, element_bytes, planar, dst.view.shape, room, excess):
                return self._split(task, src, dst, depth, *cut)
            if task.is_reducible or not self._fits(view):
                return self._reduce(task, src, dst, depth)
        between = self._reserve(view, depth)
        for there, here in excerpt.pieces:
            self._copy(src.cut(there), between.cut(here), depth + 1)
        return self._add(excerpt.rebase(task), between, dst, depth + 1)

    def _scatter(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        """Run the task into scratch, and copy each channel from there to its place."""
        view = View.packed(dst.view.shape, dst.view.element_bytes, dst.view.planar, aligned=False)
        if (excess := view.end / min(SCRATCH_BYTES, self._room_bytes)) > 1:
            return self._split_first(task, src, dst, depth, (ROWS, COLUMNS), excess)
        between = self._reserve(view, depth)
        self._add(task, src, between, depth + 1)
        return self._copy(between, dst, depth + 1)

    def _copy(self, src: SlotView, dst: SlotView, depth: int) -> None:
        self._add(Task.copying(src.view.shape, src.view.element_bytes), src, dst, depth)

    def _split_first(
        self, task: Task, src: SlotView, dst: SlotView, depth: int, axes: tuple[int, ...], count: float
    ) -> None:
        """Cut the first of `axes` that can be cut, or else shorten the sums."""
        for axis in axes:
            if dst.view.shape[axis] > 1 and (axis != CHANNELS or task.channels_are_independent):
                return self._split(task, src, dst, depth, axis, count)
        return self._reduce(task, src, dst, depth)

    def _split(self, task: Task, src: SlotView, dst: SlotView, depth: int, axis: int, count: float) -> None:
        for part, src_slices, dst_slices in task.pieces(axis, math.ceil(count), dst.view.shape):
            self._add(part, src.cut(src_slices), dst.cut(dst_slices), depth)

    def _reduce(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        if not task.is_reducible:
            raise ArgumentError(
                f"{src.view.shape.channels:,} channels that share one alpha are too many for this device; "
                "resize fewer at a time, or use backend='cpu'"
            )
        self._chain(task, task.reduced(src.view.shape), src, dst, depth)

    def _chain(self, task: Task, chain: Chain, src: SlotView, dst: SlotView, depth: int) -> None:
        first, shape, second = chain
        view = _scratch(first, shape, src.view, dst.view)
        excess = view.end / min(SCRATCH_BYTES, self.limits.storage_block_bytes)
        if excess > 1 and (axis := _scratch_axis(task, shape, dst.view)) is not None:
            return self._split(task, src, dst, depth, axis, excess)
        between = self._reserve(view, depth)
        self._add(first, src, between, depth + 1)
        return self._add(second, between, dst, depth + 1)

    def _reserve(self, view: View, depth: int) -> SlotView:
        """Scratch. Tasks at one depth run in turn, so they share a buffer."""
        self.scratch_bytes += [0] * (depth + 1 - len(self.scratch_bytes))
        self.scratch_bytes[depth] = max(self.scratch_bytes[depth], view.end)
        return SlotView(DST + 1 + depth, view)

    @property
    def _room_bytes(self) -> int:
        """What one output may reach over and still leave room for others."""
        return self.limits.storage_block_bytes // 2

    def _fits(self, view: View) -> bool:
        return bound_range(SRC, view, self.limits).size <= self.limits.storage_block_bytes

    def _pack(self, task: Task, access: Addressing, choice: Choice) -> Tables:
        key = task, choice.variant
        if key not in self._tables:
            self._tables[key] = pack_tables(task, access, choice.variant, choice.scatter, choice.runs)
        return self._tables[key]

    def _emit(
        self,
        task: Task,
        access: Addressing,
        choice: Choice,
        grid: Grid,
        packed: Tables,
        src: Range,
        dst: Range,
    ) -> None:
        variant, view = choice.variant, access.src
        tables, item, last_table = packed
        item = item._replace(
            src_offset=view.offset - src.start,
            src_row_stride=view.strides.height,
            src_width=view.shape.width,
            src_height=view.shape.height * 2 // 3 if task.stages.yuv else item.src_height,
            dst_offset=access.dst.offset - dst.start,
        )
        params = pack_params(task, access, grid, item, last_table)
        self.dispatches.append(Dispatch(variant, grid, src, dst, params, tables, choice.cost))


def bound_range(slot: int, view: View, limits: Limits) -> Range:
    """What to bind for a view: it, and a margin's worth on each side."""
    start = view.offset - view.offset % limits.bind_alignment_bytes - MARGIN_BYTES
    return Range(slot, start, (view.end + MARGIN_BYTES - start) & ~15)


def _scratch(first: Task, shape: Axes, src: View, dst: View) -> View:
    planar = src.planar or (dst.planar and shape.channels > 4)
    return View.packed(shape, first.stages.dst_type.size_bytes, planar)


def _scratch_axis(task: Task, scratch: Axes, dst: View) -> int | None:
    """The axis whose cuts shrink the scratch without filtering much twice."""
    if dst.shape.batch > 1:
        return BATCH
    if dst.planar and task.channels_are_independent:
        return CHANNELS
    for axis, table in ((ROWS, task.y), (COLUMNS, task.x)):
        if table.size > 1 and (scratch[axis] >= 4 * table.taps or scratch[axis] == table.size):
            return axis
    return None


def instruction_budget(limits: Limits) -> float:
    """The most that one dispatch may take."""
    return limits.profile.instruction_budget
