"""A resize of one to three axes of a tensor of any rank, its gradient, and the 2-D plans that compute either.

Kernels filter two axes, so a *chain* of plans does the work. Each *link* of it sees the tensor as a batch of
images, and hands its sums to the next in float32 or better, so that the result is rounded once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Arithmetic, Plan, Precision, Stages
from gcscale.core.tables import AxisTable, identity, inside
from gcscale.core.types import DataType

Shape = tuple[int, ...]
Slices = tuple[slice, ...]

_MAX_CARRIED = 1 << 16  # rows or columns that a link only carries along, each of which costs a table entry
_MAX_PIXEL = 64  # up to this many elements after a lone axis are a pixel's channels, and more are a row


class Link(NamedTuple):
    """A uniform plan between two (batch, height, width, channels) shapes."""

    plan: Plan
    src: Shape
    dst: Shape


@dataclass(frozen=True, eq=False)
class Separable:
    """A table for each of `axes`, of which the last is x to `arithmetic`, and the one before it is y.

    Stages that tell channels apart take the last of the other axes for the channels.
    """

    shape: Shape  # of the source
    axes: tuple[int, ...]
    tables: tuple[AxisTable, ...]
    arithmetic: Arithmetic
    stages: Stages
    row: AxisTable | None = None  # y for a lone axis, if the arithmetic is not plain

    @property
    def result_shape(self) -> Shape:
        return with_lengths(self.shape, self.axes, [table.size for table in self.tables])

    @property
    def size_bytes(self) -> int:
        return sum(table.size_bytes for table in self.tables)

    def gradient(self) -> "Separable":
        """From the gradient of the result to that of the source. The border value adds nothing to it.

        For floating-point sources, whose arithmetic never rounds on the way, and with no alpha or gain.
        """
        stages = Stages(self.stages.dst_type, self.stages.src_type)
        tables = tuple(map(transposed, self.tables))
        return Separable(self.result_shape, self.axes, tables, Arithmetic(), stages)

    def plan(self) -> Plan:
        """For two axes."""
        y, x = self.tables
        return _plan(y, x, self.arithmetic, self.stages)

    def order(self, strides: Sequence[int]) -> tuple[int, ...]:
        """The axes in the order that `links` wants, which is near that of a source with these strides."""
        shape, others = self.shape, [axis for axis in range(len(self.shape)) if axis not in self.axes]
        if self._tells_channels_apart:
            return *others[:-1], *self.axes, *others[-1:]
        by_stride = sorted(range(len(shape)), key=lambda axis: (-abs(strides[axis]), shape[axis] == 1))
        resized = [axis for axis in by_stride if axis in self.axes]
        after = by_stride[by_stride.index(resized[-1]) + 1 :]
        before = [axis for axis in by_stride if axis in others and axis not in after]
        return *before, *(resized if is_plain(self.arithmetic) else self.axes), *after

    def links(self, order: Sequence[int]) -> list[Link]:
        """The chain for the tensor with its axes in `order`."""
        shape = [self.shape[axis] for axis in order]
        tables = {order.index(axis): table for axis, table in zip(self.axes, self.tables, strict=True)}
        places = sorted(tables)
        if is_plain(self.arithmetic) and not self._tells_channels_apart:
            for end in (0, -1):
                while len(places) > 1 and _changes_nothing(tables[places[end]]):
                    del places[end]
        if len(places) < 3:
            return [self._link(shape, {place: tables[place] for place in places}, self.stages)]

        # Of the two sequences, the one with less between its links moves less memory.
        depth, plane = {places[0]: tables[places[0]]}, {place: tables[place] for place in places[1:]}
        first, second = sorted((depth, plane), key=lambda link: math.prod(map(_growth, link.values())))
        stages = self.stages
        keeps_type = self.arithmetic.precision is Precision.COPY or stages.src_type is DataType.F64
        between = stages.src_type if keeps_type else DataType.F32
        middle = with_lengths(shape, list(first), [table.size for table in first.values()])
        return [
            self._link(shape, first, Stages(stages.src_type, between, fill=stages.fill)),
            self._link(middle, second, replace(stages, src_type=between)),
        ]

    def parts(self, order: Sequence[int], max_bytes: int) -> Iterator[tuple["Separable", Slices, Slices]]:
        """Smaller resizes, each with what it reads and writes, which together take about `max_bytes`."""
        result = self.result_shape
        # Integers and halves are counted as the float32 that lies between links.
        size_bytes = (math.prod(self.shape) + math.prod(result)) * max(self.stages.src_type.size_bytes, 4)
        axis = self._axis_to_cut(order, result) if size_bytes > max_bytes else None
        if axis is None:
            whole = (slice(0, None),) * len(self.shape)
            yield self, whole, whole
            return
        step = -(-result[axis] // min(-(-size_bytes // max_bytes), 8))
        for start in range(0, result[axis], step):
            span = written = start, min(start + step, result[axis])
            tables = list(self.tables)
            if axis in self.axes:
                table = tables[self.axes.index(axis)].part(*written)
                span, tables[self.axes.index(axis)] = table.span, table.rebased()
            shape = with_lengths(self.shape, [axis], [span[1] - span[0]])
            piece = replace(self, shape=shape, tables=tuple(tables))
            for part, reads, writes in piece.parts(order, max_bytes):
                yield part, _within(reads, axis, *span), _within(writes, axis, *written)

    def _axis_to_cut(self, order: Sequence[int], result: Shape) -> int | None:
        """The outermost, since its parts are runs of memory. Parts of a resized axis overlap by a filter's
        width, so such an axis is passed over once the overlap would be most of what is read."""
        spans = {axis: table.taps for axis, table in zip(self.axes, self.tables, strict=True)}
        axes = [axis for axis in order[: -1 if self._tells_channels_apart else None] if result[axis] > 1]
        roomy = [axis for axis in axes if self.shape[axis] >= 4 * spans.get(axis, 0)]
        return next(iter(roomy or axes), None)

    @property
    def _tells_channels_apart(self) -> bool:
        return self.stages.mixes_channels or len(self.stages.fill) > 1

    def _link(self, shape: Sequence[int], tables: dict[int, AxisTable], stages: Stages) -> Link:
        """For one axis, or for two that lie side by side."""
        batch, after = math.prod(shape[: min(tables)]), shape[max(tables) + 1 :]
        channels = math.prod(after)
        if len(tables) == 2:
            y, x = tables.values()
        elif self.row is not None:
            (x,), y = tables.values(), self.row
        elif channels <= _MAX_PIXEL and not (self._tells_channels_apart and len(after) > 1):
            (x,), y = tables.values(), identity(_factor(batch))
            batch //= y.size
        else:
            columns = math.prod(after[:-1]) if self._tells_channels_apart else _factor(channels)
            (y,), x = tables.values(), identity(columns)
            channels //= columns
        plan = _plan(y, x, self.arithmetic, stages)
        return Link(plan, (batch, y.src_size, x.src_size, channels), (batch, y.size, x.size, channels))


def is_plain(arithmetic: Arithmetic) -> bool:
    """Whether the axes can be filtered in any order, and a weight of 1 leaves a value as it is."""
    return arithmetic.precision in (Precision.FLOAT, Precision.COPY) and not arithmetic.ordered


def with_lengths(shape: Sequence[int], axes: Sequence[int], lengths: Sequence[int]) -> Shape:
    changed = list(shape)
    for axis, length in zip(axes, lengths, strict=True):
        changed[axis] = length
    return tuple(changed)


def whole_tables(plan: Plan, height: int, width: int) -> tuple[AxisTable, AxisTable]:
    """The y and x tables of a uniform plan, with an output for every row and column of its destination."""
    x = plan.x.select(slice(None, None, -1)) if plan.flip else plan.x
    return _padded(plan.y, plan.top, height), _padded(x, plan.left, width)


def transposed(table: AxisTable) -> AxisTable:
    """The table whose output j sums the outputs of `table` that read input j, each by that same weight."""
    outputs, taps = np.nonzero(table.weights)
    inputs = table.starts[outputs] + taps
    first = np.full(table.src_size, table.size)
    np.minimum.at(first, inputs, outputs)
    read = np.flatnonzero(first < table.size)
    if table.ascending:  # the quickest kernels need starts that ascend, also past inputs that nothing reads
        first = np.minimum.accumulate(first[::-1])[::-1]
    count = int((outputs - first[inputs]).max(initial=0)) + 1
    starts = np.minimum(first, table.size - count).astype(np.int32)
    weights = np.zeros((table.src_size, count))
    weights[inputs, outputs - starts[inputs]] = table.weights[outputs, taps]
    # With an `outside`, the zeros round a small box are left to the fill, and are not summed.
    is_crop = not len(read) or 4 * (read[-1] - read[0] + 1) < 3 * table.src_size
    return AxisTable(table.size, starts, weights, np.zeros(table.src_size) if is_crop else None)


def _padded(table: AxisTable, start: int, size: int) -> AxisTable:
    if table.size == size:
        return table
    ends = start, size - start - table.size
    outside = np.zeros(table.size, table.weights.dtype) if table.outside is None else table.outside
    return AxisTable(
        table.src_size,
        np.pad(table.starts, ends, "edge" if table.size else "constant"),
        np.pad(table.weights, (ends, (0, 0))),
        np.pad(outside, ends, constant_values=1),
    )


def _plan(y: AxisTable, x: AxisTable, arithmetic: Arithmetic, stages: Stages) -> Plan:
    (top, y), (left, x) = inside(y), inside(x)
    return Plan.of(x, y, arithmetic, stages, top, left)


def _growth(table: AxisTable) -> float:
    return table.size / table.src_size


def _changes_nothing(table: AxisTable) -> bool:
    if table.size != table.src_size or table.taps > 1 or table.outside is not None:
        return False
    return bool((table.weights == 1).all() and (table.starts == np.arange(table.size)).all())


def _factor(count: int) -> int:
    """Its greatest factor that a link can carry along."""
    if count <= _MAX_CARRIED:
        return count
    factors = np.arange(1, _MAX_CARRIED + 1)
    return int(factors[count % factors == 0][-1])


def _within(slices: Slices, axis: int, start: int, end: int) -> Slices:
    """Slices of a piece that spans from `start` to `end` on one axis, as slices of the whole."""
    own = slices[axis]
    moved = slice(start + own.start, end if own.stop is None else start + own.stop)
    return *slices[:axis], moved, *slices[axis + 1 :]
