"""Everything about a resize that does not depend on its sizes, and the choices that then do."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gcscale.core import reference
from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, DataType
from gcscale.cpu import ends, estimate, fused, horizontal, jit, nearest, passes, vertical
from gcscale.cpu.axis import Axis, Border, Form
from gcscale.cpu.ends import Pixels
from gcscale.cpu.passes import Grade, Pass
from gcscale.cpu.records import Filter, Record, Routines, address
from gcscale.cpu.simplify import has_no_stages
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Finish, Product, Sum, Tie

_ROW_CYCLES = 12  # the driver's share of each row
_ROUTINE = Filter._fields.index("routine")


@dataclass(frozen=True, eq=False)
class Route:
    """The two passes in one order, for tables of two grades."""

    across: Pass
    down: Pass
    routines: Routines  # all but the two tables
    load_cycles: float  # for one pixel
    store_cycles: float
    blending: tuple[Sum, Sum, int, bool] | None  # the spec of `corners.blended`, where it can stand in


class Task(NamedTuple):
    """Two tables on a route. Its addresses are good for as long as their axes live."""

    routines: tuple[int, ...]
    cycles: float  # for one image
    group: int  # output rows that are best made together
    restart: int  # output rows that it costs to begin in mid-image
    method: str
    constants: Record | None = None  # of its own, which must outlive the job


class Pipeline:
    def __init__(self, arithmetic: Arithmetic, stages: Stages, src: Pixels, dst: Pixels) -> None:
        self.arithmetic, self.stages, self.src, self.dst = arithmetic, stages, src, dst
        self.channels = src.channels if stages.yuv is None else 3
        precision, self._in_bytes = arithmetic.precision, stages.src_type in passes.BYTE_TYPES
        self._copies = precision is Precision.COPY
        self._measured = self._in_bytes and not self._copies
        self._ordered = arithmetic.ordered or arithmetic.first.bias != 0
        bare = src.is_dense and dst.is_dense and has_no_stages(stages)
        self._estimates = bare and estimate.applies(arithmetic, stages)
        few = src.is_dense and src.channels <= MAX_STATIC_CHANNELS and stages.src_type is not DataType.S32
        self.can_halve = few and not self._ordered and has_no_stages(stages)
        if has_no_stages(stages):  # an unchanged size is copied, whatever the filter
            nearest.prepare(src)
        self._routes: dict[tuple[Grade, Grade, bool], Route] = {}
        gain, bias = (np.resize(np.array(values, np.float64), 4) for values in (stages.gain, stages.bias))
        self._constants = np.concatenate([gain, bias, [stages.zero_point]])

    def axis(self, table: AxisTable, vertical: bool) -> Axis:
        arithmetic = self.arithmetic
        weights = table.weights if self._measured else None
        if weights is not None and arithmetic.product_shift and vertical != arithmetic.y_first:
            weights = (weights & 0xFFFF) + (weights >> 16)
        elif weights is not None and arithmetic.precision is Precision.STRICT:
            whole = weights.clip(-(2**30), 2**30).astype(np.int32)
            weights = whole if table.outside is None and np.array_equal(whole, weights) else weights
        return Axis(table, weights)

    def route(self, x: Axis, y: Axis) -> Route | None:
        """Nearest neighbour has none."""
        if self._copies:
            return None
        y_first = self.arithmetic.y_first if self._ordered else self._rows_first(x, y)
        key = (x.grade, y.grade, y_first or (self._estimates and estimate.suits(x, y)))
        if key not in self._routes:
            self._prepare(x, y)
        return self._routes[key]

    def _prepare(self, x: Axis, y: Axis) -> None:
        """Make the routes for tables like these, and compile all that other sizes may need of them."""
        either = not self._ordered or (self._estimates and estimate.can_take(x.grade, y.grade))
        for y_first in (False, True) if either else (self.arithmetic.y_first,):
            route = self._route(x.grade, y.grade, y_first)
            horizontal.prepare(route.across.sum, self.channels, x.table.outside is not None)
            vertical.prepare(route.down.sum, y.table.outside is not None)
            if route.blending:
                for taps in fused.tap_counts(y_first):
                    jit.prepare("corners.blended", *route.blending, taps)
            if self.can_halve:
                jit.prepare("halves.halved", *self._halving_spec(route, Tie(self.stages.rounding.value)))
            self._routes.setdefault((x.grade, y.grade, y_first), route)

    def _rows_first(self, x: Axis, y: Axis) -> bool:
        """Whether the vertical pass is the cheaper to begin with. Fitted to timings: 3% behind trying both.

        The order changes the rounding, so it must not depend on the strides, the channels or the processor.
        """
        if self._in_bytes:
            # A window holds fewer taps after the vertical pass has widened them.
            middle_bytes = 4 if y.gain > 128 or self.stages.affine else 2
            dense, sparsity, down = 1.3 * x.size * (x.taps + 4), x.span / x.size / 4, y.taps + 3.4
            before, after = (dense * min(max(sparsity * size, 1), 2.3) for size in (1, middle_bytes))
        else:
            before = after = x.span + x.size * (0.6 * x.taps + 13)
            down = y.taps + 5
        return y.size * (after + x.span * down) < y.read * before + y.size * x.size * down

    def _route(self, x: Grade, y: Grade, y_first: bool) -> Route:
        stages, channels = self.stages, self.channels
        first, second = passes.choose(self.arithmetic, stages, *((y, x) if y_first else (x, y)), y_first)
        finish = ends.finish_of(stages, second.sum.dst, channels, self.dst.channels)
        store = ends.storer(finish, channels, self.dst, len(stages.gain) > 1 or len(stages.bias) > 1)
        if self._estimates and y_first:
            store, (first, second) = (
                jit.routine("settle.settled", first.sum, second.sum),
                estimate.choose(x, y),
            )
        load = ends.loader(stages, self.src, first.sum.src)
        sizes = [channels * kind.size_bytes for kind in (first.sum.src, first.sum.dst, second.sum.dst)]
        routines = Routines(0, 0, load, store, address(self._constants), y_first, channels, *sizes)
        stored_bytes = self.dst.channels * self.dst.item_bytes
        across, down = (second, first) if y_first else (first, second)
        plain = first.sum.product is Product.FLOAT and not (self._in_bytes or self._ordered or load)
        blending = (
            (first.sum, second.sum, channels, y_first) if plain and channels <= MAX_STATIC_CHANNELS else None
        )
        return Route(
            across,
            down,
            routines,
            sizes[0] / (8 if load else 40),
            stored_bytes / (16 if store else 80),
            blending,
        )

    def task(self, route: Route | None, x: Axis, y: Axis) -> Task:
        if route is None:
            return self._nearest(x, y)
        if route.blending and fused.suits(x, y, bool(route.routines.y_first), self.src.pixel):
            across, down = fused.across(x, self.src), fused.down(y)
            load = jit.routine("corners.blended", *route.blending, x.taps)
            routines = (across.record.address, down.record.address, load, *route.routines[3:])
            cycles = y.size * (_ROW_CYCLES + across.cycles + x.size * route.store_cycles)
            return Task(Routines(*routines)._replace(middle_bytes=0), cycles, 1, 0, across.name)
        y_first, channels = route.routines.y_first, self.channels
        rows, width = (y.size, x.span) if y_first else (y.read, x.size)
        border = () if x.table.outside is None else self._border(y, second=bool(y_first))
        few = 48 if rows > 40 else rows + -rows % 4 if rows > 2 else rows  # 48 is whole groups of any size
        key = (route, border, few)
        across = x.forms.get(key) or x.forms.setdefault(
            key, horizontal.form(x, route.across, channels, border, few)
        )
        border = () if y.table.outside is None else self._border(x, second=not y_first)
        key = (route, border, 0)
        down = y.forms.get(key) or y.forms.setdefault(key, vertical.form(y, route.down, channels, border))

        cycles = rows * across.cycles + y.read * (_ROW_CYCLES + x.span * route.load_cycles)
        cycles += y.size * (_ROW_CYCLES + width * channels * down.cycles + x.size * route.store_cycles)
        routines = (across.record.address, down.record.address, *route.routines[2:])
        if not y_first:
            return Task(routines, cycles, 1, (y.taps + across.group) * y.size // y.read, across.name)
        if own := estimate.constants(x, y) if self._estimates else None:
            routines = Routines(*routines)._replace(constants=own.address)
        return Task(routines, cycles, across.group, 0, across.name, own)

    def _nearest(self, x: Axis, y: Axis) -> Task:
        across = x.forms.get("columns") or x.forms.setdefault("columns", nearest.columns(x, self.src))
        return self._unfiltered(across, y)

    def halving(self, route: Route, x: Axis, y: Axis, tie: Tie) -> Task:
        """The mean of two by two pixels in one go. It gives what the route would."""
        routine = jit.routine("halves.halved", *self._halving_spec(route, tie))
        record = Record(Filter(outputs=x.size, routine=routine, first=x.first))
        form = x.forms.setdefault("halves", Form(record, x.size * self.src.pixel / 5, 1, "halves"))
        return self._unfiltered(form, y)

    def _halving_spec(self, route: Route, tie: Tie) -> tuple[DataType, int, Tie, bool]:
        kind = self.stages.src_type
        return kind, self.channels, tie, bool(route.routines.y_first) or not kind.is_float

    def _unfiltered(self, across: Form, y: Axis) -> Task:
        down = y.forms.get("rows") or y.forms.setdefault("rows", nearest.rows(y))
        load = across.record.fields[_ROUTINE]
        routines = (across.record.address, down.record.address, load, *self._moving(self.channels)[3:])
        return Task(routines, y.size * (_ROW_CYCLES + across.cycles), 1, 0, across.name)

    def _moving(self, channels: int) -> Routines:
        """Those that put a line of the destination's type in place."""
        kind, dst = self.stages.dst_type, self.dst
        finish = Finish(kind, kind, order=None if channels == dst.channels else (0,) * dst.channels)
        return Routines(
            0, 0, 0, ends.storer(finish, channels, dst), 0, 0, channels, 0, 0, channels * dst.item_bytes
        )

    def _border(self, other: Axis, second: bool) -> Border:
        with np.errstate(all="ignore"):
            if second:
                fill = reference.second_pass_fill(self.stages, self.arithmetic, other.unit, self.channels)
            else:
                fill = reference.loaded_fill(self.stages, self.arithmetic.precision, self.channels)
        return tuple(fill.tolist())

    @functools.cached_property
    def _fill(self) -> tuple[Array, Routines]:
        channels = self.dst.channels
        return np.broadcast_to(reference.stored_fill(self.stages), channels), self._moving(channels)

    def fill_line(self, width: int) -> tuple[Array, Routines]:
        """A row of the fill, and how to store it."""
        pixel, routines = self._fill
        return pixel[None].repeat(width, 0), routines


pipeline_for = functools.lru_cache(64)(Pipeline)
