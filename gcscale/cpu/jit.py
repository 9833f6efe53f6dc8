"""From LLVM modules to callable addresses, by way of the disk cache."""

import ctypes
import functools
import hashlib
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
_code: dict[str, bytes] = {}
_engines: dict[bytes, Any] = {}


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


def _compiled(folder: str, name: str, build: Callable[[], Any]) -> bytes:
    """The machine code of the module that `build` makes."""
    with _lock:
        if name not in _code:
            key = f"{name} {_fingerprint(folder)}"
            code = code_cache.read(key)
            if code is None:
                module, machine = build(), _machine()
                module.triple, module.data_layout = target.TRIPLE, str(machine.target_data)
                module.verify()
                code = machine.emit_object(module)
                code_cache.write(key, code)
            _code[name] = code
        return _code[name]


def _address(code: bytes, symbol: str) -> int:
    with _lock:
        if code not in _engines:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            keep_forever(engine)
            _engines[code] = engine
        return int(_engines[code].get_function_address(symbol))


def keep_forever(value: object) -> None:
    """Spare `value` even at interpreter exit, when worker threads may still be running on it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@functools.cache
def prepare(emit: Callable[..., Any], *spec: Any) -> bytes:
    """Compile the row routine that `emit(*spec)` writes, unless that has been done."""
    return _compiled("vector", f"{emit.__name__}{spec}", lambda: llvm.parse_assembly(emit(*spec).text()))


@functools.cache
def routine(emit: Callable[..., Any], *spec: Any) -> int:
    """Its address."""
    return _address(prepare(emit, *spec), "routine")


@functools.cache
def native(module: str, name: str, arguments: int, brief: bool = True) -> Any:
    """A function in the `EXPORTS` of a Numba module. It takes and gives integers.

    A `brief` one keeps the GIL, since getting it back from a busy thread takes milliseconds.
    """

    def build() -> Any:
        from gcscale.cpu.native.export import export

        return export(f"gcscale.cpu.native.{module}")

    address = _address(_compiled("native", module, build), f"gcscale_{name}")
    prototype = ctypes.PYFUNCTYPE if brief else ctypes.CFUNCTYPE
    return prototype(ctypes.c_int64, *[ctypes.c_int64] * arguments)(address)
