"""LLVM values with NumPy types and Python operators."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

ValueLike: TypeAlias = "Value | float"
_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}


def llvm_type(dtype: DTypeLike, lanes: int = 0) -> Any:
    """With no lanes, a scalar."""
    kind = np.dtype(dtype)
    item = (
        _FLOATS[kind.itemsize]
        if kind.kind == "f"
        else ir.IntType(1 if kind.kind == "b" else 8 * kind.itemsize)
    )
    return ir.VectorType(item, lanes) if lanes else item


def constant(builder: Any, number: float | Sequence[float], dtype: DTypeLike, lanes: int = 0) -> "Value":
    convert = float if np.dtype(dtype).kind == "f" else int
    numbers = (
        [convert(it) for it in number] if isinstance(number, Sequence) else [convert(number)] * max(lanes, 1)
    )
    return Value(builder, ir.Constant(llvm_type(dtype, lanes), numbers if lanes else numbers[0]), dtype)


@functools.lru_cache(1024)
def _mask(order: tuple[int, ...]) -> Any:
    """Kept, since building and printing these would take a third of a compile's time."""
    return ir.Constant(llvm_type(np.int32, len(order)), list(order))


def declared(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


class Value:
    """A scalar or a vector. Numbers and scalars that meet a vector are repeated across it."""

    def __init__(self, builder: Any, raw: Any, dtype: DTypeLike) -> None:
        self.builder, self.raw, self.dtype = builder, raw, np.dtype(dtype)
        self.lanes: int = getattr(raw.type, "count", 0)
        self.is_float = self.dtype.kind == "f"

    @property
    def type_name(self) -> str:
        """As the names of intrinsics spell it."""
        item = f"{'f' if self.is_float else 'i'}{8 * self.dtype.itemsize}"
        return f"v{self.lanes}{item}" if self.lanes else item

    def like(self, other: ValueLike) -> "Value":
        if not isinstance(other, Value):
            return constant(self.builder, other, self.dtype, self.lanes)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def _apply(self, other: ValueLike, signed: str, unsigned: str = "", real: str = "") -> "Value":
        name = real if self.is_float else unsigned if unsigned and self.dtype.kind == "u" else signed
        return self._new(getattr(self.builder, name)(self.raw, self.like(other).raw))

    def _new(self, raw: Any) -> "Value":
        return Value(self.builder, raw, self.dtype)

    def __add__(self, other: ValueLike) -> "Value":
        return self._apply(other, "add", real="fadd")

    def __sub__(self, other: ValueLike) -> "Value":
        return self._apply(other, "sub", real="fsub")

    def __mul__(self, other: ValueLike) -> "Value":
        return self._apply(other, "mul", real="fmul")

    def __truediv__(self, other: ValueLike) -> "Value":
        return self._apply(other, "sdiv", "udiv", "fdiv")

    def __mod__(self, other: ValueLike) -> "Value":
        return self._apply(other, "srem", "urem")

    def __and__(self, other: ValueLike) -> "Value":
        return self._apply(other, "and_")

    def __or__(self, other: ValueLike) -> "Value":
        return self._apply(other, "or_")

    def __lshift__(self, other: ValueLike) -> "Value":
        return self._apply(other, "shl")

    def __rshift__(self, other: ValueLike) -> "Value":
        return self._apply(other, "ashr", "lshr")

    def compare(self, operator: str, other: ValueLike) -> "Value":
        """A NaN is unequal to everything, and fails every other test."""
        if self.is_float:
            test = self.builder.fcmp_unordered if operator == "!=" else self.builder.fcmp_ordered
        else:
            test = self.builder.icmp_unsigned if self.dtype.kind == "u" else self.builder.icmp_signed
        return Value(self.builder, test(operator, self.raw, self.like(other).raw), bool)

    def any(self) -> "Value":
        """Whether a comparison holds in any lane."""
        return self._new(
            declared(self.builder, f"llvm.vector.reduce.or.v{self.lanes}i1", llvm_type(bool), [self.raw])
        )

    def where(self, condition: "Value", otherwise: ValueLike) -> "Value":
        return self._new(self.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def intrinsic(self, name: str, *others: ValueLike) -> "Value":
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        return self._new(declared(self.builder, f"llvm.{name}.{self.type_name}", self.raw.type, arguments))

    def at_least(self, low: ValueLike) -> "Value":
        if self.is_float:
            return self.where(self.compare(">", low), low)
        return self.intrinsic("umax" if self.dtype.kind == "u" else "smax", low)

    def at_most(self, high: ValueLike) -> "Value":
        if self.is_float:
            return self.where(self.compare("<", high), high)
        return self.intrinsic("umin" if self.dtype.kind == "u" else "smin", high)

    def clip(self, low: ValueLike, high: ValueLike) -> "Value":
        return self.at_least(low).at_most(high)

    def to(self, dtype: DTypeLike) -> "Value":
        """The same numbers in another type. Integers wrap, and floats are cut towards zero."""
        kind = np.dtype(dtype)
        wider = kind.itemsize > self.dtype.itemsize
        if self.is_float != (kind.kind == "f"):
            if not self.is_float and self.dtype.itemsize < 4:
                return self.to(np.int32).to(kind)
            name = "fptosi" if self.is_float else "sitofp"
        elif kind.itemsize == self.dtype.itemsize:
            return Value(self.builder, self.raw, kind)
        elif self.is_float:
            name = "fpext" if wider else "fptrunc"
        else:
            name = "trunc" if not wider else "zext" if self.dtype.kind == "u" else "sext"
        return Value(self.builder, getattr(self.builder, name)(self.raw, llvm_type(kind, self.lanes)), kind)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits in another type."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Value(self.builder, self.builder.bitcast(self.raw, llvm_type(dtype, lanes)), dtype)

    def splat(self, lanes: int) -> "Value":
        empty = ir.Constant(llvm_type(self.dtype, 1), ir.Undefined)
        return self._new(self.builder.insert_element(empty, self.raw, ir.IntType(32)(0))).pick([0] * lanes)

    def pick(self, lanes: Iterable[int], other: "Value | None" = None) -> "Value":
        """A shuffle fixed at compile time. The lanes of `other` follow this vector's."""
        order = list(lanes)
        if order == list(range(self.lanes)):
            return self
        return self._new(self.builder.shuffle_vector(self.raw, (other or self).raw, _mask(tuple(order))))

    def split(self, count: int) -> list["Value"]:
        size = self.lanes // count
        return [self.pick(range(start, start + size)) for start in range(0, self.lanes, size)]


def joined(vectors: Sequence[Value]) -> Value:
    """Vectors of one length, end to end."""
    if len(vectors) == 1:
        return vectors[0]
    half = (len(vectors) + 1) // 2
    padded = [*vectors, vectors[-1]][: 2 * half]
    return joined(padded[:half]).pick(range(len(vectors) * vectors[0].lanes), joined(padded[half:]))


def zip_orders(lanes: int, item_bytes: int) -> list[list[int]]:
    """The two shuffles that interleave a pair of vectors within each 16 bytes: cheap everywhere."""
    chunk = min(16 // item_bytes, lanes)
    return [
        [
            start + half + lane + side
            for start in range(0, lanes, chunk)
            for lane in range(chunk // 2)
            for side in (0, lanes)
        ]
        for half in (0, chunk // 2)
    ]


def zipped(first: Value, second: Value) -> list[Value]:
    return [first.pick(order, second) for order in zip_orders(first.lanes, first.dtype.itemsize)]


def transposed_chunks(vectors: Sequence[Value]) -> list[Value]:
    """Each 16 bytes of these vectors are the rows of a square. Gives the columns of the squares."""
    rows, half = list(vectors), len(vectors) // 2
    for _ in range(half.bit_length()):
        rows = [each for at in range(half) for each in zipped(rows[at], rows[at + half])]
    return rows


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """The columns of a square whose rows are `vectors`: first within 16-byte chunks, then of them."""
    lanes, chunk = len(vectors), 16 // vectors[0].dtype.itemsize
    squares = [transposed_chunks(vectors[start : start + chunk]) for start in range(0, lanes, chunk)]
    orders = [[lane for lane in range(2 * lanes) if lane // chunk % 2 == side] for side in (0, 1)]
    columns = list(vectors)
    for column in range(chunk):
        rows = [square[column] for square in squares]
        for _ in range(len(rows).bit_length() - 1):
            rows = [rows[at].pick(order, rows[at + 1]) for order in orders for at in range(0, len(rows), 2)]
        columns[column::chunk] = rows
    return columns
