"""From LLVM modules to callable addresses, by way of the disk cache."""

import ctypes
import functools
import hashlib
import importlib
import os
import threading
from collections.abc import Callable
from importlib import resources
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from gcscale.cpu import code_cache, target

# Held across a fork, so that no child inherits a compiler in mid-stride.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_engines: dict[str, Any] = {}


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.TRIPLE).create_target_machine(
        cpu=target.CPU_NAME, features=target.FEATURES, opt=2, codemodel="jitdefault", jit=True
    )


@functools.cache
def _fingerprint(folder: str) -> str:
    """Everything but the spec that the code made by a subpackage depends on."""
    package = resources.files("gcscale.cpu")
    sources = [file for file in (package / folder).iterdir() if file.is_file()]
    digest = hashlib.sha256()
    for file in [
        *sorted(sources, key=str),
        *(package / name for name in ("records.py", "target.py", "jit.py")),
    ]:
        if file.is_file():
            digest.update(file.read_bytes())
    return f"{digest.hexdigest()} {llvmlite.__version__} {target.TRIPLE} {target.CPU_NAME} {target.FEATURES}"


def _load(folder: str, name: str, build: Callable[[], Any]) -> Any:
    """An engine that holds the code of the module that `build` makes."""
    with _lock:
        if name not in _engines:
            key, machine = f"{name} {_fingerprint(folder)}", _machine()
            code = code_cache.read(key)
            if code is None:
                module = build()
                module.triple, module.data_layout = target.TRIPLE, str(machine.target_data)
                module.verify()
                code = machine.emit_object(module)
                code_cache.write(key, code)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            keep_forever(engine)
            _engines[name] = engine
        return _engines[name]


def keep_forever(value: object) -> None:
    """Spare `value` even at interpreter exit, when worker threads may still be running on it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@functools.cache
def routine(emit: Callable[..., Any], *spec: Any) -> int:
    """The address of the row routine that `emit(*spec)` writes."""
    engine = _load("vector", f"{emit.__name__}{spec}", lambda: llvm.parse_assembly(emit(*spec).text()))
    with _lock:
        return int(engine.get_function_address("routine"))


@functools.cache
def native(module: str, name: str, arguments: int) -> Any:
    """A function in the `EXPORTS` of a Numba module. It takes and gives integers, and releases the GIL."""

    def build() -> Any:
        from gcscale.cpu.native.export import export

        return export(importlib.import_module(f"gcscale.cpu.native.{module}").EXPORTS)

    with _lock:
        address = _load("native", module, build).get_function_address(f"gcscale_{name}")
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)(address)
