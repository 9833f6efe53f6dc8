"""An axis table, measured, and its weights in the types that the routines multiply."""

import copy
import math
from typing import Any

import numpy as np

from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.cpu import jit, passes
from gcscale.cpu.passes import Grade, Pass
from gcscale.cpu.records import Packed, address
from gcscale.cpu.vector.sums import Product

_FILL_REACH = 128  # the most elements that a routine loads at once


class Axis:
    def __init__(self, table: AxisTable, measured: bool, split_weights: bool = False) -> None:
        """Only a table for 8-bit data needs to be `measured`. `split_weights` hold two halves each."""
        self._adopt(table)
        self._whole = table
        self.peak = self.gain = 1.0
        limits = (passes.SHORT_TAPS, passes.FLOAT_TAPS, passes.BYTE_TAPS, math.inf)
        self.grade = Grade(next(limit for limit in limits if self.taps <= limit))
        if measured:
            self._measure(
                (table.weights & 0xFFFF) + (table.weights >> 16) if split_weights else table.weights
            )

    def _adopt(self, table: AxisTable) -> None:
        self.table, (self.size, self.taps) = table, table.weights.shape
        self.starts = np.ascontiguousarray(table.starts, np.int32)
        found = np.empty(4, np.int64)
        jit.native("tables", "survey", 4)(address(self.starts), self.size, self.taps, address(found))
        # The first input, the count from there to the last, how many of them are read, and their order.
        self.first, self.span, self.read, self.ascending = found.tolist()
        self.forms: dict[Any, Packed] = {}

    def _measure(self, weights: Array) -> None:
        table, found, values = self.table, np.empty(4), np.ascontiguousarray(weights, np.float64)
        jit.native("tables", "measure", 4)(address(values), self.size, self.taps, address(found))
        self.peak, self.gain, unit, spread = found.tolist()
        if weights.dtype.kind == "f":
            plain = table.outside is None and abs(unit - 1) + spread < 2e-6 and self.gain < passes.MAX_GAIN
            self.grade = Grade(self.grade.taps, plain)
            return
        used = int(np.bitwise_or.reduce(weights, None))
        if table.outside is not None:
            used |= int(np.bitwise_or.reduce(table.outside))
            self.gain += float(np.abs(table.outside).max())
        spare = max(int(self.peak).bit_length() - 15, 0)
        # Just over a power of two, since rounded weights may sum to a little more than their scale.
        bound = 1.003 * 2.0 ** math.ceil(math.log2(max(self.gain, 1) / 1.003))
        self.grade = Grade(
            self.grade.taps, table.outside is None, bound, math.inf if used % (1 << spare) else spare
        )

    @property
    def unit(self) -> float:
        return self._whole.unit

    def part(self, start: int, end: int) -> "Axis":
        """Some of the outputs. They keep the whole's measurements, and so give the same results."""
        if (start, end) == (0, self.size):
            return self
        return self._with(self.table.part(start, end))

    def reordered(self, order: Array) -> "Axis":
        table = self.table
        outside = None if table.outside is None else table.outside[order]
        return self._with(AxisTable(table.src_size, table.starts[order], table.weights[order], outside))

    def _with(self, table: AxisTable) -> "Axis":
        other = copy.copy(self)
        other._adopt(table)
        return other

    def fields(
        self, step: Pass, channels: int, fill: tuple[float, ...], even: bool = False
    ) -> dict[str, Any]:
        """What every `Filter` of this table holds. With `even`, pairs start on even inputs of the span."""
        step, spec = passes.settled(step, self.peak, self.gain), step.sum
        steps = spec.steps(self.taps + (even and spec.paired))
        if spec.paired:
            values = np.ascontiguousarray(self.table.weights, np.float64)
            weights = np.zeros((self.size, steps * spec.limbs), np.int32)
            starts = address(self.starts) if even else 0
            jit.native("tables", "pair_up", 9)(
                address(values),
                self.size,
                self.taps,
                step.bits,
                spec.limbs,
                starts,
                self.first,
                steps,
                address(weights),
            )
        else:
            kind = np.int32 if spec.product is Product.HIGH else spec.accumulator
            weights = np.ascontiguousarray(self.table.weights, kind)
        fields = {
            "outputs": self.size,
            "taps": self.taps,
            "steps": steps,
            "channels": channels,
            "weights": weights,
        }
        fields.update(bias=step.bias, shift=step.shift, gain=passes.gain_bits(step))
        if self.table.outside is not None:
            with np.errstate(all="ignore"):
                fields["outside"] = (self.table.outside * 2.0**step.bits).astype(spec.accumulator)
                fields["fill"] = np.resize(np.array(fill).astype(spec.accumulator), channels + _FILL_REACH)
        return fields
