"""The Numba functions as one LLVM module that needs nothing of Numba's to run."""

from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
import numba

from gcscale.cpu.driver.memory import FUNCTIONS

_FOR_PYTHON = [f"gcscale_{name}" for name in ("list_sheet", "plan", "release", "note", "run")]
_FOR_C = ["gcscale_serve"]


def module() -> Any:
    """Functions take and give integers, and never raise. Those for Python have the prefix `builtin_`."""
    # NUMBA_DISABLE_JIT is set to debug other code. This code cannot run uncompiled.
    config: Any = numba.config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        for name in ("jobs", "arrays"):
            import_module(f"gcscale.cpu.driver.{name}")
    finally:
        config.DISABLE_JIT = disabled
    result = llvm.parse_assembly("")
    for name, function in FUNCTIONS.items():
        (signature,) = function.signatures
        own = llvm.parse_assembly(function.inspect_llvm(signature))
        inner = function.overloads[signature].fndesc.mangled_name
        entries = llvm.parse_assembly(_entries(name, inner, len(signature)))
        for other in (entries, result):
            other.triple, other.data_layout = own.triple, own.data_layout
        own.link_in(entries)
        result.link_in(own)
    exported = {*_FOR_C, *(f"builtin_{name}" for name in _FOR_PYTHON)}
    for defined in (*result.functions, *result.global_variables):
        if not defined.is_declaration and defined.name not in exported:
            defined.linkage = "internal"
    return result


def _entries(name: str, inner: str, count: int) -> str:
    arguments = ", ".join(f"i64 %argument{at}" for at in range(count))
    unpacking = "".join(
        f"""
            %place{at} = getelementptr ptr, ptr %objects, i64 {at}
            %object{at} = load ptr, ptr %place{at}
            %argument{at} = call i64 @PyLong_AsLongLong(ptr %object{at})"""
        for at in range(count)
    )
    # Numba's convention: a status is returned, and the result and exception go through pointers.
    return f"""
        declare i32 @"{inner}"(ptr, ptr, {arguments})
        declare i64 @PyLong_AsLongLong(ptr)
        declare ptr @PyLong_FromLongLong(i64)
        define i64 @{name}({arguments}) {{
            %result = alloca i64
            %exception = alloca ptr
            call i32 @"{inner}"(ptr %result, ptr %exception, {arguments})
            %value = load i64, ptr %result
            ret i64 %value
        }}
        define ptr @builtin_{name}(ptr %self, ptr %objects, i64 %count) {{
            {unpacking}
            %value = call i64 @{name}({arguments})
            %result = call ptr @PyLong_FromLongLong(i64 %value)
            ret ptr %result
        }}"""
