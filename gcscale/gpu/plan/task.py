"""One item of a plan as the shaders see it, and the ways to cut one into smaller ones."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gcscale.core import reference
from gcscale.core.plan import Arithmetic, Descale, Plan, Precision, Rounding, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.core.types import Array, DataType
from gcscale.core.view import View
from gcscale.core.window import Window

_COPIED_AS = {1: DataType.U8, 2: DataType.U16, 4: DataType.S32, 8: DataType.S64}
_NOTHING = AxisTable(1, np.zeros(1, np.int32), np.zeros((1, 1), np.int32))


class Fills(NamedTuple):
    """For each channel: the border as each pass sees it, and as the destination holds it."""

    first: Array
    second: Array
    stored: Array


@dataclass(frozen=True, eq=False)
class Task:
    """A plan, or one link of a chain of them that hand on raw sums through scratch."""

    x: AxisTable
    y: AxisTable
    arithmetic: Arithmetic
    stages: Stages
    fills: Fills | None  # None where nothing reaches outside the source
    pixel_type: DataType  # of the chain's source: what narrowing saturates to
    top: int = 0  # where the content lies in the destination
    left: int = 0
    loads: bool = True  # the first of its chain
    stores: bool = True  # the last

    @classmethod
    def of(cls, plan: Plan, channels: int, dst: Axes, *, border: bool = False) -> "Task":
        """Of a uniform plan. `channels` are those of the source array."""
        stages, x, y = plan.stages, plan.x, plan.y
        if plan.flip:
            x = x.select(slice(None, None, -1))
        fills = None
        if border or (y.size, x.size) != dst[1:3] or x.outside is not None or y.outside is not None:
            channels = channels if stages.yuv is None else 3
            first = second = np.zeros(channels)
            if plan.arithmetic.precision is not Precision.COPY:
                unit = (y if plan.arithmetic.y_first else x).unit
                first = reference.loaded_fill(stages, plan.arithmetic.precision, channels)
                second = reference.second_pass_fill(stages, plan.arithmetic, unit, channels)
            fills = Fills(first, second, np.broadcast_to(reference.stored_fill(stages), dst.channels))
        task = cls(x, y, plan.arithmetic, stages, fills, stages.src_type, plan.top, plan.left)
        return task if x.size and y.size else task._all_fill(dst.height)

    @classmethod
    def copying(cls, shape: Axes, element_bytes: int) -> "Task":
        """Moves elements bit for bit, from one layout to another."""
        data_type = _COPIED_AS[element_bytes]
        return cls.of(Plan.copying(shape.width, shape.height, data_type), shape.channels, shape)

    @property
    def channels_are_independent(self) -> bool:
        return not self.stages.mixes_channels

    def footprint(self, src: Axes) -> Window:
        """The part of the source that is read. Pixels that share their chroma are kept together."""
        (top, bottom), (left, right), shared = self.y.span, self.x.span, self.stages.pixel_format
        if shared is not None:
            top, left = top & -1 << shared.y_shift, left & -1 << shared.x_shift
            right = min(ceil_to_multiple(right, 1 << shared.x_shift), src.width)
        return Window.of(range(src.batch), range(top, bottom), range(left, right), range(src.channels))

    def rebased(self, footprint: Window) -> "Task":
        """The same task on a source that is just its footprint."""
        _, rows, columns, _ = footprint.ranges
        if not (rows.start or columns.start):
            return self
        return replace(self, x=_moved(self.x, columns.start), y=_moved(self.y, rows.start))

    def cut(self, window: Window, src: Axes, dst: Axes) -> tuple["Task", Window]:
        """The task that makes a window of the destination, and the window of the source that it is given.

        Tasks that differ only in their images are the same object, and so share their packed tables.
        """
        task, (images, rows, columns, channels) = self, window.ranges
        if len(channels) == dst.channels:
            channels = range(src.channels)
        elif self.fills is not None:
            task = replace(task, fills=Fills(*(fill[channels.start : channels.stop] for fill in self.fills)))
        if (len(rows), len(columns)) != (dst.height, dst.width):
            (y, top), (x, left) = _within(self.y, self.top, rows), _within(self.x, self.left, columns)
            task = (
                replace(task, x=x, y=y, top=top, left=left)
                if x.size and y.size
                else task._all_fill(len(rows))
            )
        return task, Window.of(images, range(src.height), range(src.width), channels)

    def _all_fill(self, height: int) -> "Task":
        """The same task with its content below a destination of this height, so that it writes only fill."""
        return replace(self, x=_NOTHING, y=_NOTHING, top=height, left=0)

    def flattened(self, src: View, dst: View) -> tuple["Task", View, View]:
        """Where only rows are filtered, a row's channels are just more columns, and load as whole vectors."""
        x, count = self.x, dst.shape.channels
        if x.taps > 1 or count == 1 or self.fills or not (self.channels_are_independent and self.is_one_pass):
            return self, src, dst
        if not (passes_through(x) and src.has_dense_rows and dst.has_dense_rows):
            return self, src, dst
        start, end = x.span
        return replace(self, x=_through(start * count, end * count, x)), src.flattened(), dst.flattened()

    def in_two_passes(self, y_first: bool, src: Axes) -> "Chain":
        """One task for each axis, and the shape of what lies between them."""
        arithmetic = self.arithmetic
        first, second = (self.y, self.x) if y_first else (self.x, self.y)
        before = replace(_bare(arithmetic), second=arithmetic.first)
        after = replace(arithmetic, first=Descale(), narrow_between=False, y_first=False)
        between = self.pixel_type if arithmetic.narrow_between else _sum_type(arithmetic)
        one = first, _through(*second.span, first)
        two = _through(0, first.size, first), second.rebased()
        if y_first:
            one, two = one[::-1], two[::-1]
        return self._chain(src, one, before, between, two, after, self.fills and self.fills.second)

    def in_partial_sums(self, chunk: int, src: Axes) -> "Chain":
        """For a task with one long axis: sum `chunk` taps at a time, then add up those sums."""
        arithmetic = self.arithmetic
        vertical = self.y.taps > self.x.taps
        table, other = (self.y, self.x) if vertical else (self.x, self.y)
        count = -(-table.taps // chunk)
        # The last chunk steps back to stay in range; the taps that it repeats weigh nothing.
        offsets = np.minimum(np.arange(count) * chunk, table.taps - chunk)
        weights = table.weights[:, np.add.outer(offsets, np.arange(chunk))]
        weights[:, -1, : count * chunk - table.taps] = 0
        starts = np.add.outer(table.starts, offsets).astype(np.int32)
        partial = AxisTable(table.src_size, starts.ravel(), weights.reshape(-1, chunk))
        firsts = np.arange(0, partial.size, count, dtype=np.int32)
        total = AxisTable(partial.size, firsts, np.ones((table.size, count), weights.dtype), table.outside)
        one, two = (partial, other), (total, _through(0, other.size, table))
        if vertical:
            one, two = one[::-1], two[::-1]
        before = replace(_bare(arithmetic), product_shift=arithmetic.product_shift)
        after = replace(arithmetic, product_shift=0)
        fill = self.fills and self.fills.first
        return self._chain(src, one, before, _sum_type(arithmetic), two, after, fill)

    def _chain(
        self,
        src: Axes,
        one: tuple[AxisTable, AxisTable],
        before: Arithmetic,
        between: DataType,
        two: tuple[AxisTable, AxisTable],
        after: Arithmetic,
        fill_between: Array | None,
    ) -> "Chain":
        stages, fills = self.stages, self.fills
        loading = Stages(
            stages.src_type,
            between,
            stages.pixel_format,
            stages.yuv,
            stages.alpha,
            stages.background,
            rounding=Rounding.HALF_AWAY,
        )
        storing = replace(stages, src_type=between, pixel_format=None, yuv=None)
        reaches_out = one[0].outside is not None or one[1].outside is not None
        first_fills = (
            Fills(fills.first, fills.first, np.zeros_like(fills.first, between.dtype)) if fills else None
        )
        second_fills = (
            Fills(fill_between, fill_between, fills.stored) if fills and fill_between is not None else None
        )
        first_fills = first_fills if reaches_out else None
        first = Task(*one, before, loading, first_fills, self.pixel_type, loads=self.loads, stores=False)
        second = replace(
            self, x=two[0], y=two[1], arithmetic=after, stages=storing, fills=second_fills, loads=False
        )
        return first, Axes(src.batch, one[1].size, one[0].size, 3 if stages.yuv else src.channels), second

    @property
    def is_reducible(self) -> bool:
        return self.x.taps * self.y.taps > 4

    def reduced(self, src: Axes) -> "Chain":
        """Two tasks whose outputs each read less than this one's do, if it `is_reducible`."""
        x, y, arithmetic = self.x, self.y, self.arithmetic
        if self.is_one_pass:
            return self.in_partial_sums(math.isqrt(max(x.taps, y.taps)), src)
        smaller_between = y.size * (x.span[1] - x.span[0]) <= x.size * (y.span[1] - y.span[0])
        return self.in_two_passes(arithmetic.y_first if arithmetic.ordered else smaller_between, src)

    @property
    def is_one_pass(self) -> bool:
        """Whether one axis only passes its input through, and nothing is rounded half way."""
        arithmetic = self.arithmetic
        plain = arithmetic.first == Descale() and not arithmetic.narrow_between
        return plain and (passes_through(self.x) or passes_through(self.y))


Chain = tuple[Task, Axes, Task]  # a task, the shape that it makes, and the task that reads that


def passes_through(table: AxisTable) -> bool:
    """Whether output i is input `starts[0] + i`, unscaled."""
    if table.taps > 1 or table.outside is not None or table.starts[-1] - table.starts[0] != table.size - 1:
        return False
    return bool((table.weights == 1).all() and (np.diff(table.starts) == 1).all())


def _within(table: AxisTable, origin: int, span: range) -> tuple[AxisTable, int]:
    """The outputs that land in `span`, of a table whose first lands at `origin`, and where they start in
    it."""
    first, end = max(span.start - origin, 0), min(span.stop - origin, table.size)
    part = table if end - first == table.size else table.part(first, max(first, end))
    return part, max(origin - span.start, 0)


def _moved(table: AxisTable, first: int) -> AxisTable:
    return replace(table, src_size=table.src_size - first, starts=table.starts - np.int32(first))


def _through(start: int, end: int, like: AxisTable) -> AxisTable:
    return AxisTable(
        end, np.arange(start, end, dtype=np.int32), np.ones((end - start, 1), like.weights.dtype)
    )


def _bare(arithmetic: Arithmetic) -> Arithmetic:
    return Arithmetic(arithmetic.precision)


def _sum_type(arithmetic: Arithmetic) -> DataType:
    return DataType.S32 if arithmetic.precision is Precision.FIXED else DataType.F32
