"""From a task to dispatches that fit the device. Needs no context.

A schedule names buffers by slot: the destination, then the sources, as the caller lists them when it is
run. Scratch buffers have negative slots.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.core.plan import Precision
from gcscale.core.tensor_info import Axes
from gcscale.core.view import View
from gcscale.core.window import BATCH, CHANNELS, COLUMNS, ROWS, Window
from gcscale.gpu.plan.addressing import Addressing, by_plane, planes_are_even
from gcscale.gpu.plan.choice import Choice, addressing_for, choose, choose_plainer
from gcscale.gpu.plan.cost import MAX_ITERATIONS, least_seconds
from gcscale.gpu.plan.dispatch import (
    Dispatch,
    Places,
    Range,
    SlotView,
    Tables,
    bind_source,
    bound_range,
    make_dispatch,
)
from gcscale.gpu.plan.grid import make_grid
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.packing import pack_tables
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.gpu.plan.task import Chain, Task
from gcscale.gpu.plan.tiles import Excerpt, find_cut
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.plan.yuv import find_components

DST, SRC = 0, 1
SCRATCH_BYTES = 64 << 20
_FARTHEST_BYTES = 1 << 29  # from a source's first element to the first that is read: offsets have 32 bits
MAX_TAPS = 1024  # a float32 sum of more loses digits that matter

Chroma = Sequence[tuple[int, View]]  # the slot and the view of each of a YUV source's planes after the first


def replace_items(constants: bytes, places: Sequence[Places], items: Sequence[bytes]) -> bytes:
    """What `Schedule.lay_out` gave, with other items for dispatches that have no tables of their own."""
    parts, end = list[bytes](), 0
    for at, each in zip(places, items, strict=True):
        parts += constants[end : at.items], each
        end = at.items + len(each)
    return b"".join(parts)


@dataclass
class Schedule:
    limits: Limits
    choose: Callable[[Task, Addressing, Limits], Choice] = choose
    dispatches: list[Dispatch] = field(default_factory=list)
    scratch_bytes: list[int] = field(default_factory=list)
    independent: bool = False  # whether the dispatches may all run at once
    _tables: dict[tuple[Task, Variant], Tables] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        names = (
            f"itemised {each.variant.name}" if each.items else each.variant.name
            for each in self.dispatches
            if not each.variant.expands_tables
        )
        return " + ".join(dict.fromkeys(names))

    def add(
        self,
        task: Task,
        src: View,
        dst: View,
        window: Window | None = None,
        slot: int = SRC,
        chroma: Chroma = (),
    ) -> "Schedule":
        """The dispatches that write a window of `dst`, by default all of it, from the buffer in `slot`."""
        self.independent = False
        planes = tuple([SlotView.whole(*plane) for plane in chroma])
        source = SlotView(slot, src, src.extent, task.stages.pixel_format, planes)
        if window is not None:
            self._add_window(task, source, SlotView.whole(DST, dst), window, 0)
        elif all(dst.shape):
            self._add(task, source, SlotView.whole(DST, dst), 0)
        return self

    def lay_out(self, with_params: bool = True) -> tuple[bytes, list[Places]]:
        """The parameters, items and own tables of all the dispatches as one buffer's bytes."""
        alignment, end, parts, places = self.limits.bind_alignment_bytes, 0, list[Any](), []

        def append(part: Any, size_bytes: int) -> int:
            nonlocal end
            start = end + -end % alignment
            parts.extend((bytes(start - end), part) if start > end else (part,))
            end = start + size_bytes
            return start

        starts: dict[int, int] = {}  # by identity: dispatches share tables
        for each in self.dispatches:
            params = append(each.params, len(each.params)) if with_params else 0
            items, tables = append(each.items, len(each.items)) if each.items else 0, each.tables
            if not isinstance(tables, Range) and id(tables) not in starts:
                starts[id(tables)] = append(tables, tables.nbytes)
            places.append(Places(params, items, starts.get(id(tables), 0)))
        return b"".join(parts) or bytes(alignment), places

    def _add(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        if task.x.taps == 1:
            task, reads, writes = task.flattened(src.view, dst.view)
            src, dst = src._replace(view=reads), dst._replace(view=writes)
        limits, shape = self.limits, dst.view.shape
        if not planes_are_even(task, src.view, dst.view):
            return self._split(task, src, dst, depth, BATCH, shape.batch)
        if (
            src.pixel_format
            and not find_components(src.pixel_format, [each.view for each in src.planes]).loads
        ):
            return self._gather(task, src, dst, depth)
        access = addressing_for(task, src.view, dst.view, limits)
        choice = self.choose(task, access, limits)
        if choice.variant in limits.rejected:
            choice = choose_plainer(task, access, limits)
        if max(task.x.taps, task.y.taps) > MAX_TAPS or choice.cost.iterations > MAX_ITERATIONS:
            return self._reduce(task, src, dst, depth)
        if chain := self._quicker_chain(task, access, choice):
            return self._chain(task, chain, src, dst, depth)
        grid = make_grid(access, choice.variant, choice.cost, limits, choice.teams)

        footprint = task.footprint(src.view.shape)
        read = src.cut(footprint)
        if read.view.offset - src.view.offset > _FARTHEST_BYTES:
            return self._add(task.rebased(footprint), read, dst, depth)
        src_ranges = bind_source(read, self.limits)
        dst_range = bound_range(dst.slot, dst.view, limits)
        x_groups, y_groups, z_groups = grid.groups
        bindable = limits.storage_block_bytes
        excess = max(
            max([each.size for each in src_ranges]) / bindable,
            dst_range.size / bindable,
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
        if (excess := tables[0].nbytes / bindable) > 1:
            wide = task.x.size * (task.x.taps + 4) > task.y.size * (task.y.taps + 4)
            axes = (COLUMNS, ROWS, CHANNELS) if wide else (ROWS, COLUMNS, CHANNELS)
            return self._split_first(task, src, dst, depth, axes, excess)
        self.dispatches.append(
            make_dispatch(limits, task, access, choice, grid, tables, src, src_ranges, dst_range)
        )
        return None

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
            src, dst = (each._replace(view=each.view._replace(spare_columns=0)) for each in (src, dst))
            return self._add(task, src, dst, depth)
        if shape.batch > 1:
            return self._split(task, src, dst, depth, BATCH, excess)
        apart = max(src.view.pixel_reach_bytes, dst.view.pixel_reach_bytes) > room
        separable = task.channels_are_independent and shape.channels > 1
        if separable and (apart or by_plane(task, src.view, dst.view)):
            return self._split(task, src, dst, depth, CHANNELS, excess)
        strides, read = src.view.strides, src.cut(task.footprint(src.view.shape))
        reach = (task.y.taps - 1) * abs(strides.height) + (task.x.taps - 1) * abs(strides.width)
        fits = all(each.size <= self.limits.storage_block_bytes for each in bind_source(read, self.limits))
        if not fits and (task.stages.yuv or reach + read.view.pixel_reach_bytes > room):
            return self._gather(task, src, dst, depth)
        if not self._fits(dst.view) and dst.view.pixel_reach_bytes > room:
            return self._scatter(task, src, dst, depth)
        return self._split_first(task, src, dst, depth, (ROWS, COLUMNS, CHANNELS), excess)

    def _gather(self, task: Task, src: SlotView, dst: SlotView, depth: int) -> None:
        """Copy what the task reads into scratch, and run it from there."""
        footprint, room = task.footprint(src.view.shape), self._room_bytes
        element_bytes, planar = src.view.element_bytes, src.view.planar
        excerpt = Excerpt.of(footprint, src.pixel_format, element_bytes, planar, aligned=False)
        if (excess := excerpt.size_bytes / min(SCRATCH_BYTES, room)) > 1:
            if cut := find_cut(task, excerpt.shape, element_bytes, planar, dst.view.shape, room, excess):
                return self._split(task, src, dst, depth, *cut)
            if task.is_reducible or not self._fits(excerpt.views[0]):
                return self._reduce(task, src, dst, depth)
        first, *chroma = copies = [self._reserve(view, depth) for view in excerpt.views]
        for plane, copy in zip(src.cut(footprint).planes, copies, strict=True):
            self._copy(plane, copy, depth + 1)
        between = first._replace(pixel_format=src.pixel_format, chroma=tuple(chroma))
        return self._add(task.rebased(footprint), between, dst, depth + 1)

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
        """A window that is too much for one dispatch goes as its 3D slices, or else as parts of one."""
        for window in Window.over(dst.view.shape).pieces(axis, math.ceil(count)):
            self._add_window(task, src, dst, window, depth)

    def _add_window(self, task: Task, src: SlotView, dst: SlotView, window: Window, depth: int) -> None:
        part, given = task.cut(window, src.view.shape, dst.view.shape)
        self._add(part, src.cut(given), dst.cut(window), depth)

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
        return SlotView.whole(-1 - depth, view)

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
