"""Numba functions as one LLVM module that needs nothing of Numba's to run."""

from importlib import import_module
from typing import Any

import llvmlite.binding as llvm
import numba


def export(source: str) -> Any:
    """A module with a C function `gcscale_<name>` for each of a source's `EXPORTS`, which raise nothing."""
    # NUMBA_DISABLE_JIT is set to debug other code. This code cannot run uncompiled.
    config: Any = numba.config
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        functions = import_module(source).EXPORTS
    finally:
        config.DISABLE_JIT = disabled
    module = llvm.parse_assembly("")
    for function in functions:
        (signature,) = function.signatures
        inner = function.overloads[signature].fndesc.mangled_name
        arguments = ", ".join(f"i64 %argument{at}" for at in range(len(signature)))
        # Numba's convention: a status is returned, and the result and exception go through pointers.
        entry = f"""
            declare i32 @"{inner}"(ptr, ptr, {arguments})
            define i64 @gcscale_{function.__name__}({arguments}) {{
                %result = alloca i64
                %exception = alloca ptr
                call i32 @"{inner}"(ptr %result, ptr %exception, {arguments})
                %value = load i64, ptr %result
                ret i64 %value
            }}"""
        own = llvm.parse_assembly(function.inspect_llvm(signature))
        module.triple, module.data_layout = own.triple, own.data_layout
        own.link_in(_parsed_like(own, entry))
        for defined in (*own.functions, *own.global_variables):
            if not defined.is_declaration and not defined.name.startswith("gcscale_"):
                defined.linkage = "internal"
        module.link_in(own)
    return module


def _parsed_like(model: Any, text: str) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = model.triple, model.data_layout
    return module
