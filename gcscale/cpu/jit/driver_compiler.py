"""`cpu.driver` as one LLVM module that needs nothing of Numba's to run.

`numba.njit` would take four times as long. It loads the support for arrays, strings and containers, runs
thirty passes that this code has no use for, and optimises and links each function by itself. Here each
function goes through just Numba's three stages: bytecode, types and lowering. Those are not a stable
interface, which is why pyproject.toml caps Numba's version.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import callconv, compiler, cpu, funcdesc, lowering, targetconfig, typed_passes, typing
from numba.cpython import builtins, iterators, mathimpl, numbers, rangeobj, tupleobj  # noqa: F401 - Python's operators

from gcscale.cpu.driver import axes, heap, jobs, primitives, threads
from gcscale.cpu.driver.primitives import FUNCTIONS, CompiledFunction
from gcscale.cpu.records.base import HEADER_BYTES, ArrayData

_FOR_PYTHON = axes.expand, jobs.describe_alike, jobs.plan, heap.release, threads.run, threads.run_checked
_FOR_C = (threads.serve,)
_INT = ir.IntType(64)


class _TypingContext(typing.BaseContext):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._resolved: dict[Any, Any] = {}

    def load_additional_registries(self) -> None:
        pass

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """Remembered: Numba would try every overload of an operator at every use."""
        if (key := (function, *arguments)) not in self._resolved:
            self._resolved[key] = super().resolve_function_type(function, arguments, keywords)
        return self._resolved[key]


class _TargetContext(cpu.CPUContext):  # type: ignore[misc]
    def load_additional_registries(self) -> None:
        self.install_registry(mathimpl.registry)

    def post_lowering(self, module: Any, library: Any) -> None:
        pass


class _Library:
    """Numba's lowering asks this for a module to write in, and hands it back."""

    def create_ir_module(self, name: str) -> Any:
        return ir.Module(name)

    def add_ir_module(self, module: Any) -> None:
        self.module = module


def modules() -> Iterator[str]:
    """The text of each function, and last that of the entry points: the only names without a dot."""
    context = _TargetContext(_TypingContext())
    context.typing_context.refresh()
    context.refresh()
    context = context.subtarget(enable_nrt=False, error_model=callconv.create_error_model("numpy", context))
    with targetconfig.ConfigStack().enter(compiler.Flags()):
        for compiled in FUNCTIONS.values():
            yield str(_lower(context, compiled))
    entries = ir.Module()
    for symbol, (function, _, _) in FUNCTIONS.items():
        if function in _FOR_PYTHON:
            _write_builtin(context, entries, symbol)
        elif function in _FOR_C:
            _write_c_function(context, entries, symbol)
    yield str(entries)


def _lower(context: Any, compiled: CompiledFunction) -> Any:
    """Its symbol is its full name, unmangled."""
    code, signature, library = compiler.run_frontend(compiled.function), compiled.signature, _Library()
    variables, result, calls, _ = typed_passes.type_inference_stage(
        context.typing_context, context, code, signature.args, signature.return_type
    )
    descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        code,
        variables,
        result,
        calls,
        lambda name, *_, **__: name,
        compiled.inlined,
        noalias=False,
        abi_tags=(),
    )
    with context.push_code_library(library):
        lowering.Lower(context, library, descriptor, code, metadata={}).lower()
    return library.module


def _begin(module: Any, symbol: str, argument_count: int) -> Any:
    kind = ir.FunctionType(_INT, [_INT] * argument_count)
    return ir.IRBuilder(ir.Function(module, kind, symbol.rpartition(".")[2]).append_basic_block())


def _write_c_function(context: Any, module: Any, symbol: str) -> None:
    builder = _begin(module, symbol, len(FUNCTIONS[symbol].signature.args))
    builder.ret(primitives.call_compiled(context, builder, symbol, builder.function.args)[1])


def _write_builtin(context: Any, module: Any, symbol: str) -> None:
    """A METH_FASTCALL function, which gives an integer or raises MemoryError."""
    builder, arguments = _begin(module, symbol, 3), []

    def load(start: Any, offset: int) -> Any:
        return builder.load(builder.inttoptr(builder.add(start, _INT(offset)), _INT.as_pointer()))

    def python(name: str, *values: Any) -> Any:
        return primitives.call_by_name(builder, name, _INT, *values)

    *kinds, _ = FUNCTIONS[symbol].function.__annotations__.values()
    for index, kind in enumerate(kinds):
        given = load(builder.function.args[1], 8 * index)
        arguments.append(
            load(given, HEADER_BYTES) if kind is ArrayData else python("PyLong_AsLongLong", given)
        )
    status, result = primitives.call_compiled(context, builder, symbol, arguments)
    with builder.if_then(status.is_error):
        builder.ret(python("PyErr_NoMemory"))
    builder.ret(python("PyLong_FromLongLong", result))
