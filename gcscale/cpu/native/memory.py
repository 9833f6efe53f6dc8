"""Raw memory, atomics and calls by address, for Numba code that works without arrays or the GIL."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gcscale.cpu import records

types: Any = numba.types
_INT = ir.IntType(64)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    """Compile a function of integers, to be called from Numba code only."""
    options: Any = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "error_model": "numpy",
    }
    signature = (types.int64,) * function.__code__.co_argcount
    return cast(_Function, numba.njit(signature, nogil=True, **options)(function))


def _cast_to(result: Any) -> Any:
    def typer(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(result))

        return result(types.int64), generate

    return intrinsic(typer)


def _record(kind: type[NamedTuple]) -> Any:
    return _cast_to(numba.from_dtype(np.dtype([(name, np.int64) for name in kind._fields], align=True)))


filter_at, part_at, job_at = _record(records.Filter), _record(records.Part), _record(records.Job)
pool_at, seat_at, spread_at = _record(records.Pool), _record(records.Seat), _record(records.Spread)
int16s, int32s, int64s, float64s = (
    _cast_to(types.CPointer(kind)) for kind in (types.int16, types.int32, types.int64, types.float64)
)


def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a C function with a tuple of integers. Only the bits that it returns mean anything."""

    def generate(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], ir.FunctionType(_INT, [_INT] * len(arguments)).as_pointer())
        return builder.call(pointer, [builder.extract_value(values[1], at) for at in range(len(arguments))])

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
