"""Raw memory, atomics and calls by address, for Numba code that works without arrays or the GIL."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic

from gcscale.cpu import planning, records

types: Any = numba.types
_INT = ir.IntType(64)
FUNCTIONS: dict[str, Any] = {}  # by their names in C
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile a function of integers, to be called from Numba code only.

    Its callers get just its name, and `exports` links them. Numba would compile it again inside each.
    """
    options: Any = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "error_model": "numpy",
    }
    signature, name = (
        types.int64(*[types.int64] * function.__code__.co_argcount),
        f"gcscale_{function.__name__}",
    )
    assert name not in FUNCTIONS
    FUNCTIONS[name] = numba.njit(signature, nogil=True, **options)(function)
    binding.add_symbol(name, 1)  # for Numba's own copy of a caller, which never runs
    return cast(_Function, types.ExternalFunction(name, signature))


def _cast_to(result: Any) -> Any:
    def typer(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(result))

        return result(types.int64), generate

    return intrinsic(typer)


def _record(kind: type[NamedTuple]) -> Any:
    fields = [(name, np.float64 if it is float else np.int64) for name, it in kind.__annotations__.items()]
    return _cast_to(numba.from_dtype(np.dtype(fields, align=True)))


filter_at, part_at, job_at = map(_record, (records.Filter, records.Part, records.Job))
pool_at, seat_at, memory_at = map(_record, (records.Pool, records.Seat, records.Memory))
item_at, frame_at, table_at = map(_record, (planning.Item, planning.Frame, planning.Table))
axis_at, flow_at, route_at = map(_record, (planning.Axis, planning.Flow, planning.Route))
step_at, picking_at, spread_at = map(_record, (planning.Step, planning.Picking, planning.Spread))
int16s, int32s, int64s, float32s, float64s = (
    _cast_to(types.CPointer(kind))
    for kind in (types.int16, types.int32, types.int64, types.float32, types.float64)
)


def size_of(kind: Any) -> int:
    return 8 * len(kind._fields)


def _unpacked(builder: Any, values: Any) -> list[Any]:
    return [builder.extract_value(values, at) for at in range(len(values.type))]


def external(name: str) -> Any:
    """A function of the C library's or of Python's. It is called like one of `call`'s."""

    def typer(_: Any, arguments: Any) -> Any:
        def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind, module = ir.FunctionType(_INT, [_INT] * len(arguments)), builder.module
            function = module.globals.get(name) or ir.Function(module, kind, name)
            return builder.call(function, _unpacked(builder, values[0]))

        return types.int64(arguments), generate

    return intrinsic(typer)


def _extreme(operator: str) -> Any:
    """Numba compiles its own `min` and `max` anew for each use, which is slow."""

    def typer(_: Any, one: Any, other: Any) -> Any:
        kind = types.float64 if types.float64 in (one, other) else types.int64

        def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if kind is types.float64 else builder.icmp_signed
            return builder.select(compare(operator, *values), *values)

        return kind(kind, kind), generate

    return intrinsic(typer)


def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a C function with a tuple of integers. Only the bits that it returns mean anything."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], ir.FunctionType(_INT, [_INT] * len(arguments)).as_pointer())
        return builder.call(pointer, _unpacked(builder, values[1]))

    return types.int64(types.int64, arguments), generate


def _copy(_: Any, dst: Any, src: Any, size_bytes: Any) -> Any:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [builder.inttoptr(value, ir.IntType(8).as_pointer()) for value in values[:2]]
        memcpy = builder.module.declare_intrinsic("llvm.memcpy", [*(it.type for it in pointers), _INT])
        builder.call(memcpy, [*pointers, values[2], ir.IntType(1)(0)])

    return types.void(types.int64, types.int64, types.int64), generate


def _atomic(operation: str) -> Any:
    def typer(_: Any, address: Any, value: Any) -> Any:
        def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.atomic_rmw(
                operation, builder.inttoptr(values[0], _INT.as_pointer()), values[1], "seq_cst"
            )

        return types.int64(types.int64, types.int64), generate

    return intrinsic(typer)


def _replace(_: Any, address: Any, old: Any, new: Any) -> Any:
    """Atomically put `new` in place of `old`; say whether that is what was there."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], _INT.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, values[1], values[2], "seq_cst"), 1)

    return types.boolean(types.int64, types.int64, types.int64), generate


def _peek(_: Any, address: Any) -> Any:
    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], _INT.as_pointer()), "acquire", 8)

    return types.int64(types.int64), generate


call: Any = intrinsic(_call)
copy: Any = intrinsic(_copy)
replace: Any = intrinsic(_replace)
peek: Any = intrinsic(_peek)
fetch_add, exchange = _atomic("add"), _atomic("xchg")
least, most = _extreme("<"), _extreme(">")
