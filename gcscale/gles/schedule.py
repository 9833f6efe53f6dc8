"""From a task to dispatches that fit the device. Needs no context."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gcscale.core.errors import ArgumentError
from gcscale.core.plan import Precision
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.gles.access import Access, by_plane, find_access, planes_are_even
from gcscale.gles.cost import MAX_ITERATIONS, machine_of, memory_seconds
from gcscale.gles.limits import Limits
from gcscale.gles.memory import MARGIN_BYTES
from gcscale.gles.packing import Grid, Item, pack_params, pack_tables
from gcscale.gles.task import BATCH, CHANNELS, COLUMNS, ROWS, Chain, Task
from gcscale.gles.tuning import Choice, choose, geometry_of, make_grid
from gcscale.gles.variant import Variant
from gcscale.gles.view import View

SRC, DST = 0, 1  # slots; the scratch buffers follow
SCRATCH_BYTES = 64 << 20
MAX_TAPS = 1024  # a float32 sum of more loses digits that matter


class UnbindableError(ArgumentError):
    """The bytes behind a single output lie further apart than one storage block."""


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
    instructions: float
    seconds: float


class Operand(NamedTuple):
    slot: int
    view: View


@dataclass
class Schedule:
    limits: Limits
    choose: Callable[[Task, Access, Limits], Choice] = choose
    dispatches: list[Dispatch] = field(default_factory=list)
    scratch_bytes: list[int] = field(default_factory=list)
    _tables: dict[tuple[Task, Variant], tuple[Array, Item, int]] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        return " + ".join(dict.fromkeys(dispatch.variant.name for dispatch in self.dispatches))

    def add(self, task: Task, src: View, dst: View) -> "Schedule":
        if all(dst.shape):
            self._add(task, Operand(SRC, src), Operand(DST, dst), 0)
        return self

    def _add(self, task: Task, src: Operand, dst: Operand, depth: int) -> None:
        limits, plan, shape = self.limits, task.plan, dst.view.shape
        if not planes_are_even(task, src.view, dst.view):
            return self._split(task, src, dst, depth, BATCH, shape.batch)
        access = find_access(task, src.view, dst.view)
        choice = self.choose(task, access, limits)
        if max(plan.x.taps, plan.y.taps) > MAX_TAPS or choice.cost.iterations > MAX_ITERATIONS:
            return self._chain(task, task.reduced(src.view.shape), src, dst, depth)
        if chain := self._quicker_chain(task, access, choice):
            return self._chain(task, chain, src, dst, depth)
        grid = make_grid(access, choice.variant, choice.cost.strip_rows, limits)

        src_range = bound_range(src.slot, src.view.cut(task.footprint), limits)
        dst_range = bound_range(dst.slot, dst.view, limits)
        x_bytes, y_bytes = (4 * table.size * (2 * table.taps + 8) for table in (plan.x, plan.y))
        block = limits.storage_block_bytes
        x_groups, y_groups, _ = grid.groups
        excess = max(
            src_range.size / block,
            dst_range.size / block,
            choice.cost.instructions / instruction_budget(limits),
        )
        if x_bytes + y_bytes > block and max(plan.x.size, plan.y.size) > 1:
            wide = plan.y.size == 1 or (x_bytes > y_bytes and plan.x.size > 1)
            return self._split(task, src, dst, depth, COLUMNS if wide else ROWS, 2)
        if y_groups > limits.groups:
            return self._split(task, src, dst, depth, ROWS, y_groups / limits.groups)
        if x_groups > limits.groups:
            many = grid.images_per_layer > 1 and shape.batch > 1
            axis = (
                BATCH if many else COLUMNS if shape.width > 1 else self._outer_axis(task, src.view, dst.view)
            )
            return self._split(task, src, dst, depth, axis, x_groups / limits.groups)
        if excess > 1:
            return self._shrink(task, src, dst, depth, excess)
        return self._emit(task, access, choice, grid, src_range, dst_range)

    def _quicker_chain(self, task: Task, access: Access, fused: Choice) -> Chain | None:
        """Two dispatches with scratch between them, if they would beat the one."""
        machine, plan, src, dst = machine_of(self.limits), task.plan, access.src, access.dst
        floor = 2 * machine.call_seconds + memory_seconds(access, geometry_of(task), machine)
        if fused.cost.seconds < 1.5 * floor or plan.x.taps * plan.y.taps <= 4:
            return None
        if not task.is_one_pass:
            orders = [plan.arithmetic.y_first] if plan.arithmetic.ordered else [True, False]
            chains = [task.in_two_passes(y_first, src.shape) for y_first in orders]
        elif max(plan.x.taps, plan.y.taps) >= 64 and plan.arithmetic.precision is not Precision.STRICT:
            chains = [task.reduced(src.shape)]  # few outputs with long sums leave the device idle
        else:
            return None

        def seconds(chain: Chain) -> float:
            first, shape, second = chain
            between = _scratch(first, shape, src, dst)
            links = (first, find_access(first, src, between)), (second, find_access(second, between, dst))
            return sum(choose(link, reach, self.limits).cost.seconds for link, reach in links)

        best, index = min((seconds(chain), index) for index, chain in enumerate(chains))
        return chains[index] if best < 0.9 * fused.cost.seconds else None

    def _shrink(self, task: Task, src: Operand, dst: Operand, depth: int, excess: float) -> None:
        """Cut along the slowest axis that helps, or else shorten the sums."""
        plan, shape, strides = task.plan, dst.view.shape, src.view.strides
        room = self.limits.storage_block_bytes // 2
        if shape.batch == 1 and not (by_plane(task, src.view, dst.view) and task.channels_are_independent):
            # One output's taps must leave room for others, or cutting would go on down to single pixels.
            for table, stride in ((plan.y, strides.height), (plan.x, strides.width)):
                if table.taps > 1 and table.taps * stride > room:
                    return self._chain(
                        task, task.reduced(src.view.shape, max(room // stride, 1)), src, dst, depth
                    )
        if task.plan.stages.yuv and shape.batch == 1 and src.view.end - src.view.offset > 2 * room:
            raise UnbindableError(
                f"a YUV frame of shape {src.view.shape[1:3]} is over this device's {2 * room:,} bytes for "
                "one storage block; use backend='cpu'"
            )
        return self._split(task, src, dst, depth, self._outer_axis(task, src.view, dst.view), excess)

    def _outer_axis(self, task: Task, src: View, dst: View) -> int:
        axes = [BATCH, ROWS, COLUMNS]
        if task.channels_are_independent:
            axes.insert(1 if by_plane(task, src, dst) else 3, CHANNELS)
        elif dst.shape.batch == 1:
            apart = max(
                view.planar * (view.shape.channels - 1) * view.strides.channels for view in (src, dst)
            )
            axes = [] if apart > self.limits.storage_block_bytes * 3 // 4 else axes
        for axis in axes:
            if dst.shape[axis] > 1:
                return axis
        raise UnbindableError(
            f"the channels of one pixel span over this device's {self.limits.storage_block_bytes:,} bytes for "
            "one storage block; resize a host array, or fewer channels at a time"
        )

    def _split(self, task: Task, src: Operand, dst: Operand, depth: int, axis: int, count: float) -> None:
        for part, src_slices, dst_slices in task.pieces(axis, math.ceil(count), dst.view.shape):
            self._add(
                part,
                Operand(src.slot, src.view.cut(src_slices)),
                Operand(dst.slot, dst.view.cut(dst_slices)),
                depth,
            )

    def _chain(self, task: Task, chain: Chain, src: Operand, dst: Operand, depth: int) -> None:
        first, shape, second = chain
        view = _scratch(first, shape, src.view, dst.view)
        excess = view.end / min(SCRATCH_BYTES, self.limits.storage_block_bytes)
        if excess > 1 and (axis := _scratch_axis(task, shape, dst.view)) is not None:
            return self._split(task, src, dst, depth, axis, excess)
        self.scratch_bytes += [0] * (depth + 1 - len(self.scratch_bytes))
        self.scratch_bytes[depth] = max(self.scratch_bytes[depth], view.end)
        between = Operand(DST + 1 + depth, view)
        self._add(first, src, between, depth + 1)
        return self._add(second, between, dst, depth + 1)

    def _emit(self, task: Task, access: Access, choice: Choice, grid: Grid, src: Range, dst: Range) -> None:
        variant, view = choice.variant, access.src
        if (task, variant) not in self._tables:
            self._tables[task, variant] = pack_tables(task, access, variant, choice.scatter, choice.runs)
        tables, item, fills = self._tables[task, variant]
        item = item._replace(
            src_offset=view.offset - src.start,
            src_row_stride=view.strides.height,
            src_width=view.shape.width,
            src_height=view.shape.height * 2 // 3,  # read only for planar YUV
            dst_offset=access.dst.offset - dst.start,
        )
        params = pack_params(task, access, grid, item, fills)
        self.dispatches.append(
            Dispatch(variant, grid, src, dst, params, tables, choice.cost.instructions, choice.cost.seconds)
        )


def bound_range(slot: int, view: View, limits: Limits) -> Range:
    """What to bind for a view: it, and a margin's worth on each side."""
    start = view.offset - view.offset % limits.bind_alignment_bytes - MARGIN_BYTES
    return Range(slot, start, (view.end + MARGIN_BYTES - start) & ~15)


def _scratch(first: Task, shape: Axes, src: View, dst: View) -> View:
    planar = src.planar or (dst.planar and shape.channels > 4)
    return View.packed(shape, first.plan.stages.dst_type.size_bytes, planar)


def _scratch_axis(task: Task, scratch: Axes, dst: View) -> int | None:
    """The axis whose cuts shrink the scratch without filtering much twice."""
    plan = task.plan
    if dst.shape.batch > 1:
        return BATCH
    if dst.planar and task.channels_are_independent:
        return CHANNELS
    for axis, table in ((ROWS, plan.y), (COLUMNS, plan.x)):
        if table.size > 1 and (scratch[axis] >= 4 * table.taps or scratch[axis] == table.size):
            return axis
    return None


def instruction_budget(limits: Limits) -> float:
    """Instructions in one dispatch: about 0.2 s on a phone's GPU or on two cores, well inside a watchdog."""
    return 4e9 if limits.software else 1.6e10
