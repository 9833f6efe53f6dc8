"""The arithmetic of one pass: how operands meet weights, and how the sums end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import decode, encode, held_as, rounded
from gcscale.cpu.codegen.values import Value, joined, zipped
from gcscale.cpu.records.rows import LOW_BITS
from gcscale.cpu.specs import Product, Sum, Tie


class Adder:
    """Writes the sums of a pass. Running sums are a flat list: `limbs` vectors for each operand."""

    def __init__(self, function: Function, spec: Sum, record: Any, lanes: int) -> None:
        self._function, self._spec, self._record, self._lanes = function, spec, record, lanes
        self._is_float = spec.accumulator.kind == "f"
        self._zero = function.constant(0, spec.accumulator, lanes)
        self._gain = record.gain.to(np.float32).splat(lanes)
        # Adding to a negative zero takes no instruction.
        self._bias = self._zero.like(-0.0) if spec.finite else self._zero
        if not self._is_float:
            self._bias = record.bias.to(spec.accumulator).splat(lanes)
            self._shift: Value = record.shift.to(spec.accumulator).splat(lanes)
            self._rounder: Value = (
                ((record.shift << 23) + 0x4B400000).to(np.int32).view(np.float32).splat(lanes)
            )

    def start(self, count: int) -> list[Value]:
        return [self._bias, self._zero][: self._spec.limbs] * count

    def seeded(self, outside: Sequence[Value], fills: Sequence[Value]) -> list[Value]:
        """Sums that start with the border's share."""
        firsts = [self._add(self._bias, fill, weight) for weight, fill in zip(outside, fills, strict=True)]
        return [limb for first in firsts for limb in [first, self._zero][: self._spec.limbs]]

    def scalar(self, table: Value, position: Value) -> Value:
        """An entry of a table of the accumulator's type, in every lane."""
        kind = self._spec.accumulator
        return self._function.load(table + position * kind.itemsize, kind).splat(self._lanes)

    def weights(self, address: Value) -> list[Value]:
        """One step's weights, the same in every lane."""
        return [self.scalar(address, self._function.constant(limb)) for limb in range(self._spec.limbs)]

    def operand(self, stored: Value) -> Value:
        return decode(stored, self._spec.src, self._spec.accumulator)

    def order(self, count: int) -> list[int]:
        """Which element each lane holds in the `count` operands that `lines` gives."""
        lanes = self._lanes
        if not self._spec.paired or count == 1:
            return list(range(count * lanes))
        run = self._run(count)
        per_block = 4 * run
        return [
            start + lane // 4 * per_block + 4 * quarter + lane % 4
            for start in range(0, count * lanes, run * lanes)
            for quarter in range(run)
            for lane in range(lanes)
        ]

    def _run(self, count: int) -> int:
        """How many operands come from one load."""
        return 4 if count % 4 == 0 and self._spec.src.size_bytes == 1 else 2

    def lines(self, first: Value, second: Value, count: int) -> list[Value]:
        """Operands for `count` vectors of elements at the address `first`, paired with those at `second`."""
        spec, lanes, load = self._spec, self._lanes, self._function.load
        kind, size = held_as(spec.src), spec.src.size_bytes
        if not spec.paired:
            return [self.operand(load(first + at * lanes * size, kind, lanes)) for at in range(count)]
        if count == 1:
            both = [load(address, kind, lanes) for address in (first, second)]
            return [
                both[0].pick([at + side for at in range(lanes) for side in (0, lanes)], both[1]).to(np.int16)
            ]
        run, operands = self._run(count), []
        for start in range(0, count * lanes * size, run * lanes * size):
            one, other = (load(address + start, kind, run * lanes) for address in (first, second))
            if run == 2:
                operands += zipped(one.to(np.int16), other.to(np.int16))
            elif spec.src is DataType.U8:
                operands += [
                    it.view(np.int16) for half in zipped(one, other) for it in zipped(half, half.like(0))
                ]
            else:
                operands += [
                    it.view(np.int16) >> 8 for half in zipped(one, other) for it in zipped(half, half)
                ]
        return operands

    def step(self, sums: Sequence[Value], operands: Sequence[Value], weights: Sequence[Value]) -> list[Value]:
        add = _add_pairs if self._spec.paired else self._add
        terms = [(operand, weight) for operand in operands for weight in weights]
        return [add(total, *term) for total, term in zip(sums, terms, strict=True)]

    def _add(self, total: Value, operand: Value, weight: Value) -> Value:
        spec = self._spec
        if spec.product is Product.HIGH:
            return total + (operand.to(np.int32) * weight.to(np.int32) >> 16).to(np.int16)
        if spec.product_shift:
            low, high = (operand * half >> spec.product_shift for half in (weight & 0xFFFF, weight >> 16))
            return total + low + high
        if not self._is_float:
            return total + operand * weight
        fuses = spec.product is Product.FLOAT
        result = operand.intrinsic("fmuladd", weight, total) if fuses else total + operand * weight
        return result if spec.finite else result.where(weight.compare("!=", 0), total)

    def totals(self, sums: Sequence[Value]) -> list[Value]:
        if self._spec.limbs == 1:
            return list(sums)
        shift = LOW_BITS if self._spec.paired else 0
        return [low + (high << shift) for low, high in zip(sums[::2], sums[1::2], strict=True)]

    def finish(self, totals: Sequence[Value], order: Sequence[int] | None = None) -> Value:
        """The stored values, in one long vector. `order` says which element each lane holds."""
        spec = self._spec
        order = list(order or range(len(totals) * self._lanes))
        if self._is_float or spec.scaled:
            result = joined([self._finish_float(total) for total in totals])
        else:
            result, order = self._narrow([self._descale(total) for total in totals], order)
        return result.pick(np.argsort(order).tolist())

    def _descale(self, total: Value) -> Value:
        if self._spec.tie is not Tie.EVEN:
            return total >> self._shift
        # Adding a float whose last place is 2**shift rounds to even. The low 16 bits are the result.
        return (total.to(np.float32) + self._rounder).view(np.int32)

    def _finish_float(self, total: Value) -> Value:
        spec = self._spec
        if not self._is_float:
            total = total.to(np.float32)
        if spec.scaled:
            total = total * self._gain
        if spec.quartered:
            total = _times_four(total)
        if spec.tie and spec.dst.is_float:
            total = rounded(total, spec.tie)
        return encode(total, spec.dst, spec.tie or Tie.EVEN)

    def _narrow(self, values: list[Value], order: list[int]) -> tuple[Value, list[int]]:
        dst = self._spec.dst
        exact = self._spec.product is Product.INT
        if exact and dst.size_bytes == 1:
            values = [value.clip(*dst.limits) for value in values]
        while values[0].dtype.itemsize > dst.size_bytes:
            if values[0].dtype.itemsize == 2 and not exact:
                values = [value.clip(*dst.limits) for value in values]
            values, order = _halved(values, order)
        return joined(values).to(dst.dtype), order


def _times_four(total: Value) -> Value:
    """A finite sum stops at the type's limits. The term that is too small to count carries Inf and NaN."""
    info = np.finfo(total.dtype.name)
    limit = float(info.max) / 4
    return total.intrinsic("fmuladd", float(info.eps) / 16, total.clip(-limit, limit) * 4)


def _add_pairs(total: Value, pairs: Value, weights: Value) -> Value:
    products = pairs.view(np.int16).to(np.int32) * weights.view(np.int16).to(np.int32)
    return total + (products.pick(range(0, products.lanes, 2)) + products.pick(range(1, products.lanes, 2)))


def _halved(values: list[Value], order: list[int]) -> tuple[list[Value], list[int]]:
    """The low half of each lane, two vectors into one, taking turns by 16 bytes as pack instructions do."""
    size, lanes = values[0].dtype.itemsize, values[0].lanes
    narrow = np.dtype(f"i{size // 2}")
    if len(values) % 2:
        return [value.to(narrow) for value in values], order
    picks = list(range(2 * lanes))
    if order != sorted(order) and lanes * size > 16:
        picks.sort(key=lambda lane: lane % lanes // (16 // size))
    halves = [value.view(narrow) for value in values]
    packed = [
        one.pick([2 * at for at in picks], other)
        for one, other in zip(halves[::2], halves[1::2], strict=True)
    ]
    return packed, [order[start + at] for start in range(0, len(order), 2 * lanes) for at in picks]
