"""Everything about a resize that does not depend on its sizes."""

import functools
from typing import Any

import numpy as np

from gcscale.core import reference
from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.types import Array, DataType
from gcscale.cpu.jit.loader import routine
from gcscale.cpu.plan import passes
from gcscale.cpu.plan.passes import TableTraits
from gcscale.cpu.plan.routines import (
    horizontal_pass,
    link,
    list_routines,
    nearest_routines,
    new_key,
    vertical_pass,
)
from gcscale.cpu.plan.simplify import has_no_stages
from gcscale.cpu.plan.stages import FAR_BYTES, RowLayout, finish_of, load_routine, move_routine, store_routine
from gcscale.cpu.records import planner
from gcscale.cpu.records.planner import METHODS, TRAITS_BITS, PassPair, PipelineRecord
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Product, Sum, Tie

_Y_FIRST = 1 << 2 * TRAITS_BITS  # in a `PassPair.selector`


class RowPipeline:
    """Load, two passes and store, between rows of two layouts. The planner reads its `address`, and asks
    for each `PassPair` when it first needs it.

    If it is `transposed`, its rows are the caller's columns: x is then filtered down and y across, still in
    the order that the plan gives them. With a `mover` from `codegen.tiles`, `dst` describes a tile.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        stages: Stages,
        src: RowLayout,
        dst: RowLayout,
        transposed: bool,
        mover: str | None,
    ) -> None:
        self._arithmetic, self._stages, self._src, self._dst = arithmetic, stages, src, dst
        self._transposed, self._channels = transposed, src.channels if stages.yuv is None else 3
        self._copies, self._in_bytes = (
            arithmetic.precision is Precision.COPY,
            stages.src_type in passes.BYTE_TYPES,
        )
        self._ordered = arithmetic.ordered or arithmetic.first.bias != 0
        bare = src.is_dense and has_no_stages(stages)
        strict_bytes = arithmetic == Arithmetic(Precision.STRICT) and stages.src_type is DataType.U8
        self._estimates = bare and dst.is_dense and strict_bytes and not transposed
        few = src.channels <= MAX_STATIC_CHANNELS and stages.src_type is not DataType.S32
        self._is_gapless = src._replace(pixel=abs(src.pixel)).is_dense
        self.can_halve = (
            self._is_gapless and has_no_stages(stages) and few and not self._ordered and not self._copies
        )
        if has_no_stages(stages):  # an unchanged size is copied, whatever the filter
            nearest_routines(src)
        gains, biases = (stages.gain * 4)[:4], (stages.bias * 4)[:4]
        self._constants = np.array([*gains, *biases, stages.zero_point], np.float64)
        self._pairs: list[object] = []
        self._names: dict[int, str] = {}
        self._record = PipelineRecord.struct(
            x_measure=self._measure(second=arithmetic.y_first),
            y_measure=self._measure(second=not arithmetic.y_first),
            copies=self._copies,
            ordered=self._ordered,
            y_first=arithmetic.y_first,
            in_bytes=self._in_bytes,
            affine=stages.affine,
            estimates=self._estimates,
            item_bytes=dst.item_bytes,
        )
        if mover:
            self._record.move_tile, self._record.tile_pixel_bytes = routine(mover, dst.pixel), dst.pixel
            self._record.tile_planes = dst.channels if dst.channel == FAR_BYTES else 1
        self.address: int = self._record.address

    def _measure(self, second: bool) -> int:
        precision = self._arithmetic.precision
        if self._copies or not self._in_bytes:
            return planner.UNMEASURED
        if precision is Precision.FIXED:
            return planner.PACKED if second and self._arithmetic.product_shift else planner.WHOLE
        return planner.EITHER if precision is Precision.STRICT else planner.REAL

    def add_pair(self, selector: int, unit: float) -> None:
        if self._copies:
            self._keep(
                link(self._begin_pair(selector, unit, moves=True), nearest=nearest_routines(self._src))
            )
            return
        self._keep(self._make_pair(selector, unit))
        if not self._ordered or (self._estimates and not TableTraits.of(selector).gain):
            self._keep(
                self._make_pair(selector ^ _Y_FIRST, 0)
            )  # other sizes may need it, and compile nothing

    def _keep(self, pair: Any) -> None:
        """If two threads race, one's pair is lost, and is asked for again."""
        self._pairs.append(pair)
        pair.following = self._record.pairs
        self._record.pairs = pair.address

    def _begin_pair(self, selector: int, unit: float, moves: bool) -> Any:
        pair = PassPair.struct(selector=selector, unit=unit, key=new_key(), channels=self._channels)
        if moves:
            pair.move = move_routine(self._stages.dst_type, self._channels, self._dst)
            pair.moved_bytes = self._channels * self._dst.item_bytes
        return link(pair, constants=self._constants)

    def _make_pair(self, selector: int, unit: float) -> Any:
        stages, channels, dst = self._stages, self._channels, self._dst
        x, y, y_first = (
            TableTraits.of(selector),
            TableTraits.of(selector >> TRAITS_BITS),
            selector >= _Y_FIRST,
        )
        if self._transposed:
            x, y, y_first = y, x, not y_first
        pair = self._begin_pair(selector, unit, moves=self.can_halve)
        first, second = passes.choose(self._arithmetic, stages, *((y, x) if y_first else (x, y)), y_first)
        if self._estimates and y_first:  # weights of 22 bits down, then float32 across
            pair.store = routine("settle.settled", first.sum, second.sum)
            first, second = passes.choose(Arithmetic(), Stages(DataType.U8, DataType.F32), y, x, True)
        else:
            finish = finish_of(stages, second.sum.dst, channels, dst.channels)
            pair.store = store_routine(finish, channels, dst, len(stages.gain) > 1 or len(stages.bias) > 1)
        pair.load, pair.y_first = load_routine(stages, self._src, first.sum.src), y_first
        pair.loaded_bytes, pair.middle_bytes, pair.result_bytes = (
            channels * kind.size_bytes for kind in (first.sum.src, first.sum.dst, second.sum.dst)
        )
        pair.load_cycles = pair.loaded_bytes / (8 if pair.load else 40)
        pair.store_cycles = dst.channels * dst.item_bytes / (16 if pair.store else 80)

        x_pass, y_pass = (second, first) if y_first else (first, second)
        across = horizontal_pass(x_pass, channels, self._border(y_first, unit) if x.bordered else None)
        down = vertical_pass(y_pass, channels, self._border(not y_first, unit) if y.bordered else None)
        names = [f"{{}}:{x_pass.sum.product.name}", f"rows:{y_pass.sum.product.name}"]
        self._names[selector] = " ".join(reversed(names) if y_first else names).lower()

        in_place = self._is_gapless and not stages.alpha and stages.yuv is None
        plain = in_place and not (self._in_bytes or self._ordered or x.bordered or y.bordered)
        if plain and first.sum.product is Product.FLOAT:
            link(pair, corners=self._list_corners(first.sum, second.sum, y_first))
        if self.can_halve:
            kind = stages.src_type
            tie = Tie.UP if self._arithmetic.precision is Precision.FIXED else Tie(stages.rounding.value)
            down_first, backwards = y_first or not kind.is_float, self._src.pixel < 0
            pair.halved = routine("halves.halved", kind, channels, tie, down_first, backwards)
        return link(pair, across=across, down=down)

    def _list_corners(self, first: Sum, second: Sum, y_first: bool) -> Array:
        channels = self._channels
        if channels <= MAX_STATIC_CHANNELS:
            return list_routines(
                (2, 4),
                lambda taps: routine(
                    "corners.blended", first, second, channels, y_first, taps, self._src.pixel < 0
                ),
            )
        counts = (2,) if channels >= first.lanes else ()
        return list_routines(counts, lambda _: routine("corners.blended_widely", first, second, y_first))

    def _border(self, second: bool, unit: float) -> Array:
        with np.errstate(all="ignore"):
            if second:
                return reference.second_pass_fill(self._stages, self._arithmetic, unit, self._channels)
            return reference.loaded_fill(self._stages, self._arithmetic.precision, self._channels)

    def variant(self, selector: int, method: int) -> str:
        """Its name. Passes are named in turn, with their arithmetic."""
        passing = method in (planner.WIDE, planner.WINDOWS, planner.COLUMNS, planner.RUNS)
        return self._names[selector].format(METHODS[method]) if passing else METHODS[method]


pipeline_for = functools.lru_cache(64)(RowPipeline)
