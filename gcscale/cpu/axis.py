"""An axis table, measured, and its weights in the types that the routines multiply."""

import copy
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.cpu import jit
from gcscale.cpu.passes import BYTE_TAPS, FLOAT_TAPS, MAX_GAIN, SHORT_TAPS, Grade, Pass, settled
from gcscale.cpu.records import Record, address
from gcscale.cpu.specs import Product

Border = tuple[float, ...]  # what `outside` weights multiply, for each channel; empty if there are none
_FILL_REACH = 128  # the most elements that a routine loads at once


def float_bits(number: float) -> int:
    """A float32, as a record holds it."""
    return int(struct.unpack("i", struct.pack("f", number))[0])


class Weights(NamedTuple):
    """The first fields of a `Filter`, with arrays in place of the three addresses."""

    weights: Array
    outside: Array | None
    fill: Array | None
    outputs: int
    taps: int
    steps: int
    channels: int
    bias: int
    shift: int
    gain: int

    def fields(self) -> tuple[int, int, int, int, int, int, int, int, int, int]:
        if self.outside is None or self.fill is None:
            return address(self.weights), 0, 0, *self[3:]
        return address(self.weights), address(self.outside), address(self.fill), *self[3:]


class Form(NamedTuple):
    """A table made ready for one routine."""

    record: Record
    cycles: float  # across: for one row. Down: for one element
    group: int
    name: str


class Axis:
    def __init__(self, table: AxisTable, measured: Array | None) -> None:
        """`measured` are the weights to grade it by, where integer arithmetic is an option."""
        self._adopt(table)
        self._whole, self.peak, self.gain = table, 1.0, 1.0
        limit = math.inf
        for lower in (BYTE_TAPS, FLOAT_TAPS, SHORT_TAPS):
            limit = lower if self.taps <= lower else limit
        self.grade = Grade(limit) if measured is None else self._measure(measured, limit)

    def _adopt(self, table: AxisTable) -> None:
        self.table, self.size, self.taps = table, table.size, table.taps
        self.starts = np.ascontiguousarray(table.starts, np.int32)
        found = np.empty(4, np.int64)
        jit.native("tables", "survey", 4)(address(self.starts), self.size, self.taps, address(found))
        # The first input, the count from there to the last, how many of them are read, and their order.
        survey: list[int] = found.tolist()
        self.first, self.span, self.read, self.ascending = survey
        self.forms: dict[Any, Form] = {}
        self._singles: dict[None, Array] = {}

    def _measure(self, weights: Array, limit: float) -> Grade:
        outside, found, values = self.table.outside, np.empty(3), np.ascontiguousarray(weights, np.float64)
        bits = jit.native("tables", "measure", 4)(address(values), self.size, self.taps, address(found))
        self.peak, self.gain, error = found.tolist()
        if weights.dtype.kind == "f":
            return Grade(limit, outside is None and 0 < self.gain < MAX_GAIN, normal=error < 2e-6)
        if outside is not None:
            bits |= int(np.bitwise_or.reduce(outside))
            self.gain += float(np.abs(outside).max())
        spare = max(int(self.peak).bit_length() - 15, 0)
        # Just over a power of two, since rounded weights may sum to a little more than their scale.
        bound = 1.003 * 2.0 ** math.ceil(math.log2(max(self.gain, 1) / 1.003))
        return Grade(
            limit, outside is None, gain=bound, spare_bits=math.inf if bits % (1 << spare) else spare
        )

    @property
    def unit(self) -> float:
        return self._whole.unit

    @property
    def singles(self) -> Array:
        """The weights as float32, always at one address."""
        if not self._singles:
            self._singles.setdefault(None, np.ascontiguousarray(self.table.weights, np.float32))
        return self._singles[None]

    def part(self, start: int, end: int) -> "Axis":
        """Some of the outputs. They keep the whole's measurements, and so give the same results."""
        return self if end - start == self.size else self._with(self.table.part(start, end))

    def reordered(self, order: Array) -> "Axis":
        table = self.table
        outside = None if table.outside is None else table.outside[order]
        return self._with(AxisTable(table.src_size, table.starts[order], table.weights[order], outside))

    def _with(self, table: AxisTable) -> "Axis":
        other = copy.copy(self)
        other._adopt(table)
        return other

    def weights(self, step: Pass, channels: int, border: Border, even: bool = False) -> Weights:
        """With `even`, pairs of taps start on even inputs of the span."""
        (bits, bias, shift), spec = settled(step, self.peak, self.gain), step.sum
        size, taps = self.size, self.taps
        steps = spec.steps(taps + (even and spec.paired))
        if spec.paired:
            values = np.ascontiguousarray(self.table.weights, np.float64)
            weights = np.zeros((size, steps * spec.limbs), np.int32)
            starts = address(self.starts) if even else 0
            pair_up = jit.native("tables", "pair_up", 9)
            pair_up(
                address(values), size, taps, bits, spec.limbs, starts, self.first, steps, address(weights)
            )
        else:
            kind = np.int32 if spec.product is Product.HIGH else spec.accumulator
            weights = np.ascontiguousarray(self.table.weights, kind)
        outside = fill = None
        if self.table.outside is not None:
            with np.errstate(all="ignore"):
                outside = (self.table.outside * 2.0**bits).astype(spec.accumulator)
                fill = np.resize(np.array(border).astype(spec.accumulator), channels + _FILL_REACH)
        return Weights(
            weights, outside, fill, size, taps, steps, channels, bias, shift, float_bits(step.gain)
        )
