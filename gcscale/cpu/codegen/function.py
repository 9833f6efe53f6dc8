"""Writing one routine: its arguments, loops and memory accesses. Addresses are plain integers.

No optimiser runs before code generation. That keeps compiles short, and leaves intact the patterns
that LLVM turns into single instructions; in return, routines hoist their own loop invariants.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from gcscale.cpu import target
from gcscale.cpu.codegen.values import Value, constant, declared, llvm_type
from gcscale.cpu.records.base import Record

_INT = ir.IntType(64)
# LLVM otherwise splits 512-bit vectors on some processors.
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'


class _Fields:
    """Loads each field of a record once, when it is first named."""

    def __init__(self, load: Callable[[str], Value]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Value:
        setattr(self, name, value := self._load(name))
        return value


class Function:
    def __init__(self, argument_count: int) -> None:
        self._module = ir.Module()
        self._function = ir.Function(
            self._module, ir.FunctionType(ir.VoidType(), [_INT] * argument_count), "routine"
        )
        self._function.attributes.add("nounwind")
        self._builder = ir.IRBuilder(self._function.append_basic_block())
        self._spill = self._builder.alloca(llvm_type(np.uint8, 64), 16)
        self.arguments = [Value(self._builder, raw, np.int64) for raw in self._function.args]

    def text(self) -> str:
        self._builder.ret_void()
        return str(self._module).replace("nounwind", _ATTRIBUTES)

    def constant(self, number: float | Sequence[float], dtype: DTypeLike = np.int64, lanes: int = 0) -> Value:
        return constant(self._builder, number, dtype, lanes)

    def _integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number)

    def record(self, kind: type[Record], address: Value) -> Any:
        """The record at `address`, which must be known before any loop or branch, with values for fields."""
        return _Fields(lambda name: self._load_field(kind, address, name))

    def _load_field(self, kind: type[Record], address: Value, name: str) -> Value:
        with self._builder.goto_entry_block():
            dtype = np.float64 if kind.kinds[name] is float else np.int64
            return self.load(address + getattr(kind.struct, name).offset, dtype)

    def _pointer(self, address: Value, pointee: Any) -> Any:
        return self._builder.inttoptr(address.raw, pointee.as_pointer())

    def load(self, address: Value, dtype: DTypeLike = np.int64, lanes: int = 0) -> Value:
        raw = self._builder.load(self._pointer(address, llvm_type(dtype, lanes)), align=1)
        return Value(self._builder, raw, dtype)

    def index(self, table: Value, position: Value | int) -> Value:
        """An entry of an int32 table."""
        return self.load(table + self._integer(position) * 4, np.int32).to(np.int64)

    def store(self, address: Value, value: Value) -> None:
        self._builder.store(value.raw, self._pointer(address, value.raw.type), align=1)

    def store_rows(self, addresses: Sequence[Value], rows: Value | Sequence[Value], room: Value) -> None:
        """Store no more than `room` lanes at each address: of its own vector, or of its share of one."""
        lanes = rows.lanes // len(addresses) if isinstance(rows, Value) else rows[0].lanes

        def shares() -> Iterator[tuple[Value, Value]]:
            return zip(
                addresses, rows.split(len(addresses)) if isinstance(rows, Value) else rows, strict=True
            )

        with self.either(room.compare(">=", lanes)) as (whole, partial):
            with whole:
                for address, share in shares():
                    self.store(address, share)
            with partial:
                for address, share in shares():
                    self._store_part(address, share, room)

    def _store_part(self, address: Value, vector: Value, count: Value) -> None:
        builder, pointer = self._builder, self._pointer(address, vector.raw.type)
        if target.HAS_MASKS:
            kind = np.uint8 if vector.lanes > 32 else np.uint16
            mask = self.constant(range(vector.lanes), kind, vector.lanes).compare("<", count.to(kind))
            arguments = [vector.raw, pointer, ir.IntType(32)(1), mask.raw]
            declared(builder, f"llvm.masked.store.{vector.type_name}.p0", ir.VoidType(), arguments)
        else:
            spill = Value(builder, builder.ptrtoint(self._spill, _INT), np.int64)
            self.store(spill, vector)
            self.copy(address, spill, count * vector.dtype.itemsize)

    def copy(self, dst: Value, src: Value, size_bytes: Value) -> None:
        pointers = [self._pointer(address, ir.IntType(8)) for address in (dst, src)]
        arguments = [*pointers, size_bytes.raw, ir.IntType(1)(0)]
        declared(self._builder, "llvm.memcpy.p0.p0.i64", ir.VoidType(), arguments)

    def prefetch(self, address: Value) -> None:
        """A hint, which never faults."""
        options = [ir.IntType(32)(option) for option in (0, 3, 1)]  # to read, soon, as data
        pointer = self._pointer(address, ir.IntType(8))
        declared(self._builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *options])

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._builder.if_then(condition.raw):
            yield

    @contextmanager
    def either(self, condition: Value) -> Iterator[Any]:
        """Two context managers: for where `condition` holds, as it mostly does, and for where not."""
        with self._builder.if_else(condition.raw, likely=True) as branches:
            yield branches

    def loop(self, stop: Value | int, step: int = 1, start: Value | int = 0) -> Iterator[Value]:
        """`for index in function.loop(stop)` writes a loop that runs at least once."""
        for index, _ in self._loop(start, stop, step, []):
            yield index

    def fold(
        self, count: Value | int, state: Sequence[Value], body: Callable[[Value, list[Value]], list[Value]]
    ) -> list[Value]:
        """Pass `state` through `body` once or more. A count known now is unrolled."""
        values = list(state)
        if isinstance(count, int):
            for turn in range(count):
                values = body(self.constant(turn), values)
        else:
            for index, current in self._loop(0, count, 1, values):
                values[:] = body(index, current)
        return values

    def _loop(
        self, start: Value | int, stop: Value | int, step: int, state: list[Value]
    ) -> Iterator[tuple[Value, list[Value]]]:
        """The caller writes the body at the `yield`, and leaves the next turn's values in `state`."""
        builder = self._builder
        before, body = builder.block, self._function.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        current = []
        for value in (self._integer(start), *state):
            current.append(Value(builder, builder.phi(value.raw.type), value.dtype))
            current[-1].raw.add_incoming(value.raw, before)
        yield current[0], current[1:]
        following = current[0] + step
        for phi, value in zip(current, (following, *state), strict=True):
            phi.raw.add_incoming(value.raw, builder.block)
        after = self._function.append_basic_block()
        builder.cbranch(following.compare("<", stop).raw, body, after)
        builder.position_at_end(after)
