"""The arithmetic of one pass: how operands meet weights, and how the sums end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.instructions import HAS_PACK, pack, saturating_product
from gcscale.cpu.codegen.numbers import decode, encode, held_as, rounded
from gcscale.cpu.codegen.values import Value, joined, zipped
from gcscale.cpu.records.rows import LOW_BITS
from gcscale.cpu.specs import Product, Sum, Tie


class Adder:
    """Writes the sums of a pass. Running sums are a flat list: `limbs` vectors for each operand.

    NEON multiplies and accumulates 16-bit lanes in one instruction, but cannot add pairs of products. So
    there, if operands come `from_lines`, the two taps of a step stay apart. Otherwise a running sum has a
    lane for each of the two, until `totals`.
    """

    def __init__(
        self, function: Function, spec: Sum, record: Any, lanes: int, from_lines: bool = False
    ) -> None:
        self._taps_apart = target.IS_ARM and spec.paired and from_lines
        self._sums_apart = target.IS_ARM and spec.paired and not from_lines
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
        return self._limbs(self._bias) * count

    def seeded(self, outside: Sequence[Value], fills: Sequence[Value]) -> list[Value]:
        """Sums that start with the border's share."""
        firsts = [self._add(self._bias, fill, weight) for weight, fill in zip(outside, fills, strict=True)]
        return [limb for first in firsts for limb in self._limbs(first)]

    def _limbs(self, first: Value) -> list[Value]:
        limbs = [first, self._zero][: self._spec.limbs]
        return [_interleaved(limb, self._zero) for limb in limbs] if self._sums_apart else limbs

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
        if not self._spec.paired or count == 1 or self._taps_apart:
            return list(range(count * lanes))
        run = self._run(count)
        per_chunk = 4 * run
        return [
            start + lane // 4 * per_chunk + 4 * quarter + lane % 4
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
        if self._taps_apart:
            ones, others = (
                load(address, kind, count * lanes).to(np.int16).split(count) for address in (first, second)
            )
            return [joined(pair) for pair in zip(ones, others, strict=True)]
        if count == 1:
            return [_interleaved(load(first, kind, lanes), load(second, kind, lanes)).to(np.int16)]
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
        add = self._add_pairs if self._spec.paired else self._add
        terms = [(operand, weight) for operand in operands for weight in weights]
        return [add(total, *term) for total, term in zip(sums, terms, strict=True)]

    def _add_pairs(self, total: Value, pairs: Value, weights: Value) -> Value:
        pairs, weights = pairs.view(np.int16), weights.view(np.int16)
        if self._taps_apart:
            for tap, line in enumerate(pairs.split(2)):
                total += line.to(np.int32) * weights.pick([tap] * line.lanes).to(np.int32)
            return total
        products = pairs.to(np.int32) * weights.to(np.int32)
        return total + (products if self._sums_apart else _sum_of_pairs(products))

    def _add(self, total: Value, operand: Value, weight: Value) -> Value:
        spec = self._spec
        if spec.product is Product.HIGH:
            return total + (operand.to(np.int32) * weight.to(np.int32) >> 16).to(np.int16)
        if spec.product_shift:
            low, high = (operand * half >> spec.product_shift for half in (weight & 0xFFFF, weight >> 16))
            return total + low + high
        if not self._is_float:
            return total + operand * weight
        # A zero weight must not pass Inf or NaN on. AVX-512 masks the sum for nothing; elsewhere it is
        # quicker to clear the operand.
        fuses, masks = spec.product is Product.FLOAT, target.HAS_MASKS
        if not (spec.finite or masks):
            operand = operand.where(weight.compare("!=", 0), 0)
        result = operand.intrinsic("fmuladd", weight, total) if fuses else total + operand * weight
        return result if spec.finite or not masks else result.where(weight.compare("!=", 0), total)

    def totals(self, sums: Sequence[Value]) -> list[Value]:
        if self._sums_apart:
            sums = [_sum_of_pairs(each) for each in sums]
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
        bits = (total.to(np.float32) + self._rounder).view(np.int32)
        return bits - self._rounder.view(np.int32) if HAS_PACK else bits

    def _finish_float(self, total: Value) -> Value:
        spec = self._spec
        if not self._is_float:
            total = total.to(np.float32)
        if spec.scaled:
            total = total * self._gain
        if spec.quartered:
            total = saturating_product(total, 4)
        if spec.tie and spec.dst.is_float:
            total = rounded(total, spec.tie)
        return encode(total, spec.dst, spec.tie or Tie.EVEN)

    def _narrow(self, values: list[Value], order: list[int]) -> tuple[Value, list[int]]:
        dst = self._spec.dst
        exact = self._spec.product is Product.INT
        if exact and dst.size_bytes == 1:
            values = [value.clip(*dst.limits) for value in values]
        while (size := values[0].dtype.itemsize) > dst.size_bytes:
            if HAS_PACK and size * values[0].lanes == target.VECTOR_BYTES:
                values, order = _packed(values, order, np.int16 if size == 4 else dst.dtype)
                continue
            if size == 2 and not exact:
                values = [value.clip(*dst.limits) for value in values]
            values, order = _halved(values, order)
        return joined(values).to(dst.dtype), order


def _interleaved(one: Value, other: Value) -> Value:
    return one.pick([at + side for at in range(one.lanes) for side in (0, one.lanes)], other)


def _sum_of_pairs(value: Value) -> Value:
    return value.pick(range(0, value.lanes, 2)) + value.pick(range(1, value.lanes, 2))


def _packed(values: list[Value], order: list[int], dtype: Any) -> tuple[list[Value], list[int]]:
    """`_halved`, but saturating, with x86's pack instructions."""
    lanes, chunk = values[0].lanes, 16 // values[0].dtype.itemsize
    picks = sorted(range(2 * lanes), key=lambda lane: lane % lanes // chunk)
    if len(values) == 1:
        return [pack(values[0], values[0], dtype).pick(np.argsort(picks)[:lanes].tolist())], order
    packed = [pack(one, other, dtype) for one, other in zip(values[::2], values[1::2], strict=True)]
    return packed, [order[start + at] for start in range(0, len(order), 2 * lanes) for at in picks]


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
