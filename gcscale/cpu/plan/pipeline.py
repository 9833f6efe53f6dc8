"""Everything about a resize that does not depend on its sizes."""

import functools

import numpy as np

from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.types import Array, DataType
from gcscale.cpu import planning
from gcscale.cpu.jit import loader
from gcscale.cpu.plan import passes, steps
from gcscale.cpu.plan.passes import Grade, Pass
from gcscale.cpu.plan.simplify import has_no_stages
from gcscale.cpu.plan.stages import Pixels, finish_of, load_routine, store_routine
from gcscale.cpu.planning import GRADE_BITS, METHODS, Flow, Route
from gcscale.cpu.records import Record, address
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Finish, Product, Tie

_Y_FIRST = 1 << 2 * GRADE_BITS  # in a route's key
_ROUTES = Flow._fields.index("routes")


class Pipeline:
    """The planner reads its `address`, and asks for each route when it first needs it."""

    def __init__(self, arithmetic: Arithmetic, stages: Stages, src: Pixels, dst: Pixels) -> None:
        self.arithmetic, self.stages, self.src, self.dst = arithmetic, stages, src, dst
        self.channels = src.channels if stages.yuv is None else 3
        self._copies, self._in_bytes = (
            arithmetic.precision is Precision.COPY,
            stages.src_type in passes.BYTE_TYPES,
        )
        self._ordered = arithmetic.ordered or arithmetic.first.bias != 0
        bare = src.is_dense and has_no_stages(stages)
        strict_bytes = arithmetic == Arithmetic(Precision.STRICT) and stages.src_type is DataType.U8
        self._estimates = bare and dst.is_dense and strict_bytes
        few = src.channels <= MAX_STATIC_CHANNELS and stages.src_type is not DataType.S32
        self.can_halve = bare and few and not self._ordered and not self._copies
        if has_no_stages(stages):  # an unchanged size is copied, whatever the filter
            steps.picking(src)
        self._constants = np.array(
            [*(stages.gain * 4)[:4], *(stages.bias * 4)[:4], stages.zero_point], np.float64
        )
        self._routes: list[Record] = []
        self._names: dict[int, str] = {}
        self._record = Record(
            Flow(
                0,
                self._measure(second=arithmetic.y_first),
                self._measure(second=not arithmetic.y_first),
                self._copies,
                self._ordered,
                arithmetic.y_first,
                self._in_bytes,
                stages.affine,
                self._estimates,
                src.item_bytes,
                *src[2:],
                *dst[2:],
            )
        )
        self.address = self._record.address

    def _measure(self, second: bool) -> int:
        precision = self.arithmetic.precision
        if self._copies or not self._in_bytes:
            return planning.UNMEASURED
        if precision is Precision.FIXED:
            return planning.PACKED if second and self.arithmetic.product_shift else planning.WHOLE
        return planning.EITHER if precision is Precision.STRICT else planning.REAL

    def add_route(self, key: int, unit: float) -> None:
        if self._copies:
            picking, move = steps.picking(self.src), self.moving(self.channels)
            route = Route(0, key, unit, self.channels, picking.address, constants=address(self._constants))
            self._link(route._replace(move=move, moved_bytes=self.channels * self.dst.item_bytes), picking)
            return
        self._add_passes(key, unit)
        if not self._ordered or (self._estimates and not _grades(key)[0].gain):
            self._add_passes(key ^ _Y_FIRST, 0)  # other sizes may need it, and should compile nothing

    def _link(self, route: Route, *owners: object) -> None:
        """If two threads race, one's route is lost, and is asked for again."""
        record = Record.of(route._replace(following=self._record.fields[_ROUTES]), owners)
        self._routes.append(record)
        self._record.fields[_ROUTES] = record.address

    def _add_passes(self, key: int, unit: float) -> None:
        stages, channels, (x, y), y_first = self.stages, self.channels, _grades(key), key >= _Y_FIRST
        first, second = passes.choose(self.arithmetic, stages, *((y, x) if y_first else (x, y)), y_first)
        finish = finish_of(stages, second.sum.dst, channels, self.dst.channels)
        store = store_routine(finish, channels, self.dst, len(stages.gain) > 1 or len(stages.bias) > 1)
        if self._estimates and y_first:  # weights of 22 bits down, then float32 across
            store = loader.routine("settle.settled", first.sum, second.sum)
            first, second = passes.choose(Arithmetic(), Stages(DataType.U8, DataType.F32), y, x, True)
        load = load_routine(stages, self.src, first.sum.src)
        x_pass, y_pass = (second, first) if y_first else (first, second)
        across = steps.across(x_pass, channels, self._border(y_first, unit) if x.bordered else None)
        down = steps.down(y_pass, channels, self._border(not y_first, unit) if y.bordered else None)
        corners = Record([0] * (planning.MOST_UNROLLED + 1))
        plain = not (self._in_bytes or self._ordered or load or x.bordered or y.bordered)
        plain, sums = plain and first.sum.product is Product.FLOAT, (first.sum, second.sum)
        if plain and channels <= MAX_STATIC_CHANNELS:
            for taps in (2, 4):
                corners.fields[taps] = loader.routine("corners.blended", *sums, channels, y_first, taps)
        elif plain and channels >= first.sum.lanes:
            corners.fields[2] = loader.routine("corners.blended_widely", *sums, y_first)
        loaded, middle, result = (
            channels * it.size_bytes for it in (first.sum.src, first.sum.dst, second.sum.dst)
        )
        route = Route(
            0,
            key,
            unit,
            channels,
            across.address,
            down.address,
            load,
            store,
            address(self._constants),
            y_first,
            loaded,
            middle,
            result,
            load_cycles=loaded / (8 if load else 40),
            store_cycles=self.dst.channels * self.dst.item_bytes / (16 if store else 80),
            corners=corners.address,
        )
        self._names[key] = _describe(x_pass, y_pass, y_first)
        self._link(self._with_halving(route) if self.can_halve else route, across, down, corners)

    def _with_halving(self, route: Route) -> Route:
        kind, channels = self.stages.src_type, self.channels
        tie = Tie.UP if self.arithmetic.precision is Precision.FIXED else Tie(self.stages.rounding.value)
        halved = loader.routine(
            "halves.halved", kind, channels, tie, bool(route.y_first) or not kind.is_float
        )
        return route._replace(
            halved=halved, move=self.moving(channels), moved_bytes=channels * kind.size_bytes
        )

    def moving(self, channels: int) -> int:
        """The store routine that puts a line of the destination's type in place."""
        kind, dst = self.stages.dst_type, self.dst
        finish = Finish(kind, kind, order=None if channels == dst.channels else (0,) * dst.channels)
        return store_routine(finish, channels, dst)

    def _border(self, second: bool, unit: float) -> Array:
        from gcscale.core import reference

        with np.errstate(all="ignore"):
            if second:
                return reference.second_pass_fill(self.stages, self.arithmetic, unit, self.channels)
            return reference.loaded_fill(self.stages, self.arithmetic.precision, self.channels)

    @functools.cached_property
    def _fill(self) -> tuple[Array, int]:
        from gcscale.core import reference

        channels = self.dst.channels
        return np.broadcast_to(reference.stored_fill(self.stages), (1, channels)), self.moving(channels)

    def fill(self, width: int) -> tuple[Array, tuple[int, int, int, int]]:
        """A row of the fill, and the fields of a job that describe it."""
        (pixel, store), dst = self._fill, self.dst
        line = pixel.repeat(width, 0)
        return line, (address(line), store, dst.channels, dst.channels * dst.item_bytes)

    def variant(self, key: int, method: int) -> str:
        """Its name. Passes are named in turn, with their arithmetic."""
        passing = method in (planning.WIDE, planning.WINDOWS, planning.COLUMNS, planning.RUNS)
        return self._names[key].format(METHODS[method]) if passing else METHODS[method]


def _grades(key: int) -> tuple[Grade, Grade]:
    return Grade.of(key), Grade.of(key >> GRADE_BITS)


def _describe(x_pass: Pass, y_pass: Pass, y_first: bool) -> str:
    across, down = f"{{}}:{x_pass.sum.product.name}", f"rows:{y_pass.sum.product.name}"
    return (f"{down} {across}" if y_first else f"{across} {down}").lower()


pipeline_for = functools.lru_cache(64)(Pipeline)
