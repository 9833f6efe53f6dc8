"""Everything about a resize that does not depend on its sizes, and the choices that then do."""

import functools
from typing import NamedTuple

import numpy as np

from gcscale.core import reference
from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, DataType
from gcscale.cpu import ends, horizontal, nearest, passes, vertical
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import Pixels
from gcscale.cpu.passes import Grade, Pass
from gcscale.cpu.records import address
from gcscale.cpu.vector.pixels import Finish

_ROW_CYCLES = 40  # the driver's share of each row


class Route(NamedTuple):
    """The two passes in one order, for tables of two grades."""

    y_first: bool
    across: Pass
    down: Pass
    load: int
    store: int
    loaded_bytes: int  # of a pixel
    middle_bytes: int
    result_bytes: int


class Choice(NamedTuple):
    cycles: float  # for one image
    route: Route | None = None  # nearest neighbour has no passes
    method: horizontal.Method = horizontal.Method(0, 1, "nearest")


class Work(NamedTuple):
    """The fields of a `Part` that follow from its tables."""

    load: int
    store: int
    across: int
    down: int
    y_first: int
    loaded_bytes: int
    middle_bytes: int
    result_bytes: int


class Pipeline:
    def __init__(self, arithmetic: Arithmetic, stages: Stages, src: Pixels, dst: Pixels) -> None:
        self.arithmetic, self.stages, self.src, self.dst = arithmetic, stages, src, dst
        self.copies = arithmetic.precision is Precision.COPY
        self.channels = src.channels if stages.yuv is None else 3
        either = not arithmetic.ordered and not arithmetic.first.bias
        self._orders = (True, False) if either else (arithmetic.y_first,)
        self._passes: dict[tuple[Grade, Grade, bool], tuple[Pass, Pass]] = {}
        self._ends: dict[tuple[DataType, DataType], tuple[int, int]] = {}
        gain, bias = (np.resize(np.array(values, np.float64), 4) for values in (stages.gain, stages.bias))
        self._constants = np.concatenate([gain, bias, [stages.zero_point]])
        self.constants = address(self._constants)

    def axis(self, table: AxisTable, vertical: bool) -> Axis:
        precision, arithmetic = self.arithmetic.precision, self.arithmetic
        measured = self.stages.src_type in passes.BYTE_TYPES and precision in (
            Precision.FLOAT,
            Precision.FIXED,
        )
        return Axis(table, measured, arithmetic.product_shift > 0 and vertical != arithmetic.y_first)

    def choose(self, x: Axis, y: Axis) -> Choice:
        """The cheaper order of the passes, where the plan leaves it open."""
        if self.copies:
            size = self.channels * self.src.item_bytes
            cycles = y.size * (_ROW_CYCLES + (x.size + min(x.span, 8 * x.size)) * size / 24)
            return Choice(cycles)
        options = []
        # Integer weights do not all sum alike, so the border's share would depend on the order.
        bound = self.arithmetic.precision is Precision.FIXED and not (x.grade.plain and y.grade.plain)
        for y_first in (self.arithmetic.y_first,) if bound else self._orders:
            across, down = self._passes_for(x.grade, y.grade, y_first)
            rows, width = (y.size, x.span) if y_first else (y.read, x.size)
            method = horizontal.choose(x, across.sum, self.channels, rows)
            cycles = rows * method.cycles + y.size * width * self.channels * vertical.cycles(y, down.sum)
            options.append((cycles, y_first, method, across, down))
        cycles, y_first, method, across, down = min(options)
        first, second = (down.sum, across.sum) if y_first else (across.sum, down.sum)
        load, store = self._ends_for(first.src, second.dst)
        sizes = [self.channels * kind.size_bytes for kind in (first.src, first.dst, second.dst)]
        cycles += y.read * (_ROW_CYCLES + x.span * sizes[0] / (8 if load else 64))
        cycles += y.size * (
            _ROW_CYCLES + x.size * self.dst.channels * self.dst.item_bytes / (16 if store else 64)
        )
        return Choice(cycles, Route(y_first, across, down, load, store, *sizes), method)

    def _passes_for(self, x: Grade, y: Grade, y_first: bool) -> tuple[Pass, Pass]:
        """Across, then down."""
        key = (x, y, y_first)
        if key not in self._passes:
            one, other = passes.choose(
                self.arithmetic, self.stages, *((y, x) if y_first else (x, y)), y_first
            )
            self._passes[key] = (other, one) if y_first else (one, other)
        return self._passes[key]

    def _ends_for(self, loaded: DataType, result: DataType) -> tuple[int, int]:
        if (loaded, result) not in self._ends:
            stages = self.stages
            finish = ends.finish_of(stages, result, self.channels, self.dst.channels)
            store = ends.storer(finish, self.channels, self.dst, len(stages.gain) > 1 or len(stages.bias) > 1)
            self._ends[loaded, result] = ends.loader(stages, self.src, loaded), store
        return self._ends[loaded, result]

    def work(self, x: Axis, y: Axis, choice: Choice) -> Work:
        """Its addresses are good for as long as the axes live."""
        if (route := choice.route) is None:
            kind, channels = self.stages.dst_type, self.channels
            order = None if channels == self.dst.channels else (0,) * self.dst.channels
            load, columns = nearest.pack_columns(x, self.src)
            store, size = (
                ends.storer(Finish(kind, kind, order=order), channels, self.dst),
                channels * kind.size_bytes,
            )
            return Work(load, store, columns.address, nearest.pack_rows(y).address, 0, size, size, size)
        across = horizontal.pack(
            x, route.across, self.channels, self._border(x, y, route.y_first), choice.method
        )
        down = vertical.pack(y, route.down, self.channels, self._border(y, x, not route.y_first))
        return Work(route.load, route.store, across.address, down.address, route.y_first, *route[-3:])

    def _border(self, axis: Axis, other: Axis, second: bool) -> tuple[float, ...]:
        """What `outside` weights multiply."""
        if axis.table.outside is None:
            return ()
        with np.errstate(all="ignore"):
            if second:
                fill = reference.second_pass_fill(self.stages, self.arithmetic, other.unit, self.channels)
            else:
                fill = reference.loaded_fill(self.stages, self.arithmetic.precision, self.channels)
        return tuple(fill.tolist())

    def fill_line(self, width: int) -> tuple[Array, Work]:
        """A row of the fill, and how to store it."""
        kind, channels = self.stages.dst_type, self.dst.channels
        line = np.tile(np.broadcast_to(reference.stored_fill(self.stages), channels), width)
        store = ends.storer(Finish(kind, kind), channels, self.dst)
        return line, Work(0, store, 0, 0, 0, 0, 0, channels * kind.size_bytes)


pipeline_for = functools.lru_cache(64)(Pipeline)
