"""What the driver has besides arithmetic and loops: records, atomics, and calls by address.

With these it needs no arrays, no GIL and nothing of Numba's at run time. They also stand in for `min`,
`max` and `int`, which Numba compiles anew for each use: that would take a third of the first call's time.
"""

import ctypes
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

from llvmlite import ir
from numba import extending, types
from numba.core.typeconv import Conversion
from numba.core.typing import templates

from gcscale.cpu.records import planner, rows  # noqa: F401 - defines the kinds of record
from gcscale.cpu.records.base import Pointer, Record

_INT = ir.IntType(64)
_SCALARS = {
    ctypes.c_int16: types.int16,
    ctypes.c_int32: types.int32,
    ctypes.c_int64: types.int64,
    ctypes.c_float: types.float32,
    ctypes.c_double: types.float64,
}
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Number = TypeVar("_Number", int, float)
_Emitter = Callable[[Any, Any, Any, Any], Any]  # of Numba's context, builder, signature and arguments


class _AddressType(types.Integer):  # type: ignore[misc]
    """Numba's type for a `Record` or a `Pointer`. It converts to and from any integer."""

    def __init__(self, kind: Any) -> None:
        super().__init__(kind.__name__, 64, True)
        self.kind = kind

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.promote if other == types.int64 else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Integer) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Integer) else None


@cache
def numba_type(kind: Any) -> Any:
    """The Numba type that an annotation in the driver stands for."""
    if kind is None:
        return types.none
    if issubclass(kind, Record | Pointer):
        return _AddressType(kind)
    return types.float64 if kind is float else types.int64


def _define(function: Any, typer: Callable[..., Any], emit: _Emitter) -> None:
    """Teach Numba a function. `typer` gives the types of its result and arguments, or None."""

    def generic(self: Any, arguments: Any, keywords: Any) -> Any:
        found = typer(*map(types.unliteral, arguments))
        return found and templates.signature(*found)

    members = {"key": function, "generic": generic}
    templates.infer_global(function, types.Function(type("Template", (templates.AbstractTemplate,), members)))
    extending.lower_builtin(function, types.VarArg(types.Any))(emit)


def _primitive(typer: Callable[..., Any], emit: Callable[..., Any]) -> Callable[..., Any]:
    """A new function, which `emit(builder, *arguments)` writes."""

    def function() -> None: ...

    _define(function, typer, lambda context, builder, signature, arguments: emit(builder, *arguments))
    return function


def _integers(*arguments: Any) -> tuple[Any, ...]:
    return (types.int64,) * (1 + len(arguments))


class CompiledFunction(NamedTuple):
    function: Callable[..., Any]
    signature: Any
    inlined: bool


FUNCTIONS: dict[str, CompiledFunction] = {}  # by their symbols


def call_compiled(context: Any, builder: Any, symbol: str, arguments: Any) -> tuple[Any, Any]:
    """Gives Numba's status and the result."""
    signature, convention = FUNCTIONS[symbol].signature, context.call_conv
    kind = convention.get_function_type(signature.return_type, signature.args)
    callee = builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol)
    status, result = convention.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    return status, result


def compiled(function: _Function, inlined: bool = False) -> _Function:
    """List a function for `jit.driver_compiler`, and let others call it. Its annotations are its types."""
    *arguments, result = map(numba_type, function.__annotations__.values())
    symbol = f"{function.__module__}.{function.__name__}"
    FUNCTIONS[symbol] = CompiledFunction(function, result(*arguments), inlined)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        status, value = call_compiled(context, builder, symbol, values)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_exc(builder)
        return value

    _define(function, lambda *_: (result, *arguments), emit)
    return function


def inlined(function: _Function) -> _Function:
    """`compiled`, for what is called for every row."""
    return compiled(function, inlined=True)


def require_memory(block: int) -> None:
    """If `block` is 0, leave every compiled function. Python then raises MemoryError."""


def _require_memory(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    with builder.if_then(builder.icmp_signed("==", values[0], _INT(0)), likely=False):
        context.call_conv.return_exc(builder)
    return context.get_dummy_value()


_define(require_memory, lambda _: (types.none, types.int64), _require_memory)


# Fields and elements.


def _place(context: Any, builder: Any, start: Any, offset: Any, element: Any) -> tuple[Any, Any]:
    """A pointer to a ctypes value, and that value's type."""
    stored = _SCALARS[element]
    return builder.inttoptr(builder.add(start, offset), context.get_value_type(stored).as_pointer()), stored


def _field(context: Any, builder: Any, kind: Any, start: Any, name: str) -> tuple[Any, Any]:
    offset = _INT(getattr(kind.struct, name).offset)
    return _place(context, builder, start, offset, dict(kind.struct._fields_)[name])


def _element(context: Any, builder: Any, kind: Any, start: Any, index: Any) -> tuple[Any, Any]:
    element = kind.element if kind.element in _SCALARS else ctypes.c_int64
    return _place(context, builder, start, builder.mul(index, _INT(ctypes.sizeof(element))), element)


def _element_type(kind: Any) -> Any:
    if issubclass(kind, Record):
        return numba_type(kind)
    if kind.element not in _SCALARS:
        return numba_type(kind.element)
    return types.float64 if isinstance(_SCALARS[kind.element], types.Float) else types.int64


class _FieldTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = _AddressType

    def generic_resolve(self, record: Any, name: str) -> Any:
        return numba_type(record.kind.kinds[name])


def _get_field(context: Any, builder: Any, record: Any, start: Any, name: str) -> Any:
    pointer, stored = _field(context, builder, record.kind, start, name)
    return context.cast(builder, builder.load(pointer), stored, numba_type(record.kind.kinds[name]))


def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    pointer, stored = _field(context, builder, signature.args[0].kind, values[0], name)
    builder.store(context.cast(builder, values[1], signature.args[1], stored), pointer)


def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0].kind
    if issubclass(kind, Record):
        return builder.add(values[0], builder.mul(values[1], _INT(kind.size_bytes)))
    pointer, stored = _element(context, builder, kind, *values)
    return context.cast(builder, builder.load(pointer), stored, signature.return_type)


def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> None:
    pointer, stored = _element(context, builder, signature.args[0].kind, *values[:2])
    builder.store(context.cast(builder, values[2], signature.args[2], stored), pointer)


def _type_get_item(array: Any, index: Any) -> Any:
    return (isinstance(array, _AddressType) and _element_type(array.kind)(array, types.int64)) or None


def _type_set_item(array: Any, index: Any, value: Any) -> Any:
    return (
        isinstance(array, _AddressType) and types.none(array, types.int64, _element_type(array.kind))
    ) or None


extending.register_model(_AddressType)(extending.models.IntegerModel)
extending.infer_getattr(_FieldTyping)
extending.lower_getattr_generic(_AddressType)(_get_field)
extending.lower_setattr_generic(_AddressType)(_set_field)
extending.type_callable(operator.getitem)(lambda context: _type_get_item)
extending.type_callable(operator.setitem)(lambda context: _type_set_item)
extending.lower_builtin(operator.getitem, _AddressType, types.int64)(_get_item)
extending.lower_builtin(operator.setitem, _AddressType, types.int64, types.Any)(_set_item)
for _kind in (*Record.__subclasses__(), *Pointer.__subclasses__()):  # `Kind(address)` is a cast
    _define(_kind, lambda _, kind=_kind: (numba_type(kind), types.int64), lambda *arguments: arguments[-1][0])


# Arithmetic.


class _Extreme(Protocol):
    def __call__(self, one: _Number, other: _Number, /) -> _Number: ...


def _extreme(comparison: str) -> _Extreme:
    def emit(builder: Any, one: Any, other: Any) -> Any:
        compare = builder.icmp_signed if one.type == _INT else builder.fcmp_ordered
        return builder.select(compare(comparison, one, other), one, other)

    def typer(*pair: Any) -> tuple[Any, ...]:
        return (types.float64 if types.float64 in pair else types.int64,) * 3

    return _primitive(typer, emit)


def _ceil_div(builder: Any, count: Any, step: Any) -> Any:
    return builder.udiv(builder.add(count, builder.sub(step, _INT(1))), step)


def call_by_name(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind, module = ir.FunctionType(result, [argument.type for argument in arguments]), builder.module
    return builder.call(module.globals.get(name) or ir.Function(module, kind, name), arguments)


least, most = _extreme("<"), _extreme(">")
# These two take no negative numbers.
ceil_div: Callable[[int, int], int] = _primitive(_integers, _ceil_div)
round_up: Callable[[int, int], int] = _primitive(
    _integers, lambda builder, count, step: builder.mul(_ceil_div(builder, count, step), step)
)
truncate: Callable[[float], int] = _primitive(
    lambda _: (types.int64, types.float64), lambda builder, value: builder.fptosi(value, _INT)
)
round_even: Callable[[float], int] = _primitive(
    lambda _: (types.int64, types.float64),
    lambda builder, value: call_by_name(builder, "llvm.llrint.i64.f64", _INT, value),
)
square_root: Callable[[float], float] = _primitive(
    lambda _: (types.float64, types.float64),
    lambda builder, value: call_by_name(builder, "llvm.sqrt.f64", value.type, value),
)


# Calls and atomics. Of what a C function returns, only its own bits mean anything.


def external(name: str) -> Callable[..., int]:
    """A function of the C library's or of Python's, whose arguments are integers or pointers."""
    return _primitive(_integers, lambda builder, *values: call_by_name(builder, name, _INT, *values))


def _call(builder: Any, function: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(_INT, [_INT] * len(arguments))
    return builder.call(builder.inttoptr(function, kind.as_pointer()), arguments)


def _word(builder: Any, place: Any) -> Any:
    return builder.inttoptr(place, _INT.as_pointer())


def _atomic(operation: str) -> Callable[[int, int], int]:
    def emit(builder: Any, place: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, _word(builder, place), value, "seq_cst")

    return _primitive(_integers, emit)


def _compare_and_swap(builder: Any, place: Any, old: Any, new: Any) -> Any:
    swapped = builder.extract_value(builder.cmpxchg(_word(builder, place), old, new, "seq_cst"), 1)
    return builder.zext(swapped, _INT)


call: Callable[..., int] = _primitive(_integers, _call)  # the function at an address
copy = external("memcpy")
fetch_add, exchange = _atomic("add"), _atomic("xchg")
compare_and_swap: Callable[[int, int, int], int] = _primitive(_integers, _compare_and_swap)
peek: Callable[[int], int] = _primitive(
    _integers, lambda builder, place: builder.load_atomic(_word(builder, place), "acquire", 8)
)
