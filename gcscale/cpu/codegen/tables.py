"""A routine that writes a rule's table for any lengths, from the steps that `core/symbols.py` recorded.

A vector holds neighbouring outputs. Nothing is kept between loops, so a weight is computed again by each
loop that needs it.
"""

import operator
from collections.abc import Callable, Iterable

import numpy as np

from gcscale.core.symbols import PER_OUTPUT, PER_TAP, Step
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.records.planner import AxisRecord

_LANES = target.VECTOR_BYTES // 8
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_COMPARISONS = dict(less="<", less_equal="<=", greater=">", greater_equal=">=", equal="==", not_equal="!=")
_INTRINSICS = dict(
    absolute="fabs", floor="floor", ceil="ceil", rint="rint", trunc="trunc", copysign="copysign"
)
_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "minimum": Value.at_most,
    "maximum": Value.at_least,
    "where": lambda condition, one, other: one.where(condition, other),
    "single": lambda value: value.to(np.float32).to(np.float64),
    "exp2": lambda power: (power.to(np.int64) + _EXPONENT_BIAS << _MANTISSA_BITS).view(np.float64),
    "exponent": lambda size: ((size.view(np.int64) >> _MANTISSA_BITS) - (_EXPONENT_BIAS - 1)).to(np.float64),
}


class _Writer:
    def __init__(self, function: Function, steps: tuple[Step, ...]) -> None:
        axis, self.constants, self.src_size = function.arguments
        self.function, self.steps, self.axis = function, steps, function.record(AxisRecord, axis)
        # For each level: the steps that are written in its current loop, and that loop's counter.
        self.written: list[dict[int, Value]] = [{}, {}, {}]
        self.counters: dict[int, Value] = {}

    def value(self, at: int) -> Value:
        written = self.written[self.steps[at].level]
        if at not in written:
            written[at] = self._write(at)
        return written[at]

    def count(self, at: int) -> Value:
        counts = self.value(at)
        return Value(
            counts.builder, counts.builder.extract_element(counts.raw, self.src_size.like(0).raw), float
        ).to(int)

    def hoist(self, wanted: Iterable[int], level: int) -> None:
        """Write all that these steps need from outside a loop of this level."""
        needed = set(wanted)
        for at in reversed(range(len(self.steps))):
            if at in needed and self.steps[at].level >= level:
                needed.update(self.steps[at].operands)
        for at in sorted(needed):
            if self.steps[at].level < level:
                self.value(at)

    def enter(self, level: int, counter: Value) -> None:
        """Begin a turn of a loop. Lanes past the last output repeat it."""
        numbers = counter.to(np.float64).splat(_LANES)
        if level == PER_OUTPUT:
            lanes = self.function.constant(range(_LANES), np.float64, _LANES)
            numbers = (numbers + lanes).at_most((self.axis.outputs - 1).to(np.float64))
        self.written[level], self.counters[level] = {}, numbers

    def reduce(
        self, at: int, level: int, count: Value, join: Callable[[Value, Value], Value], start: float
    ) -> Value:
        def body(turn: Value, state: list[Value]) -> list[Value]:
            self.enter(level, turn * _LANES if level == PER_OUTPUT else turn)
            return [join(state[0], self.value(at))]

        self.hoist([at], level)
        return self.function.fold(count, [self.function.constant(start, np.float64, _LANES)], body)[0]

    def _write(self, at: int) -> Value:
        name, operands, level = self.steps[at]
        if name in ("constant", "low", "high"):  # a box's edges are given among the constants
            return self.function.load(self.constants + 8 * at, np.float64).splat(_LANES)
        if name in ("size", "src_size"):
            return (self.axis.outputs if name == "size" else self.src_size).to(np.float64).splat(_LANES)
        if name in ("index", "tap"):
            return self.counters[level]
        if name in ("total", "row_peak"):
            join, start = (operator.add, 0.0) if name == "total" else (Value.at_least, -np.inf)
            return self.reduce(operands[0], PER_TAP, self.count(operands[1]), join, start)
        if name == "peak":
            vectors = (self.axis.outputs + (_LANES - 1)) / _LANES
            peaks = self.reduce(operands[0], PER_OUTPUT, vectors, Value.at_least, -np.inf)
            for half in range(_LANES.bit_length() - 1):
                peaks = peaks.at_least(peaks.pick(lane ^ 1 << half for lane in range(_LANES)))
            return peaks
        if name == "running_sum":
            return self._running_sum(*map(self.value, operands))
        if name == "shifted":
            outer = self.written[level], self.counters[level]
            self.written[level], self.counters[level] = {}, outer[1] + self.value(operands[1])
            result = self.value(operands[0])
            self.written[level], self.counters[level] = outer
            return result
        first, *others = map(self.value, operands)
        if name in _COMPARISONS:
            return first.compare(_COMPARISONS[name], *others)
        return (
            first.intrinsic(_INTRINSICS[name], *others)
            if name in _INTRINSICS
            else _OPERATIONS[name](first, *others)
        )

    def _running_sum(self, first: Value, step: Value) -> Value:
        """The sum so far waits in the first constant, which no step reads. The GIL keeps threads apart."""
        index, sums = self.counters[PER_OUTPUT], []
        total = self.function.load(self.constants, np.float64, 1)
        for lane in range(_LANES):
            total = first.pick([0]).where(index.pick([lane]).compare("==", 0), total + step.pick([0]))
            sums.append(total)
        self.function.store(self.constants, total)
        return joined(sums)


def written(steps: tuple[Step, ...], starts: int, weights: int, taps: int, guard: int) -> Function:
    """(axis, constants, src_size). It sets the `AxisRecord`'s taps, and if that has memory, with a vector of
    outputs to spare, writes the table. Where `guard` holds it then sets the taps to 0."""
    function = Function(3)
    writer, taps_at = _Writer(function, steps), function.arguments[0] + AxisRecord.struct.taps.offset
    axis, count = writer.axis, writer.count(taps).at_least(1)
    function.store(taps_at, count)
    with function.when(axis.starts.compare("!=", 0)):
        writer.hoist((starts, weights, guard), PER_OUTPUT)
        for output in function.loop(axis.outputs, _LANES):
            writer.enter(PER_OUTPUT, output)
            function.store(axis.starts + output * 4, writer.value(starts).to(np.int32))
            with function.when(writer.value(guard).any()):
                function.store(taps_at, function.constant(0))
            writer.hoist([weights], PER_TAP)
            rows = [axis.weights + (output + lane) * count * 8 for lane in range(_LANES)]
            for tap in function.loop(count):
                writer.enter(PER_TAP, tap)
                for row, weight in zip(rows, writer.value(weights).split(_LANES), strict=True):
                    function.store(row + tap * 8, weight)
    return function
