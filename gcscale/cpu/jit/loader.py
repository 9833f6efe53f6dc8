"""From the name of a routine to its address, by way of the disk cache."""

import contextlib
import ctypes
import functools
import os
import pkgutil
import threading
from collections.abc import Callable
from typing import Any

import llvmlite

from gcscale.core import disk_cache
from gcscale.cpu import target
from gcscale.cpu.jit import compiler

# Held across a fork, so that no child inherits a compiler in mid-stride.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    """`PyMethodDef`, of Python's stable C interface."""

    _fields_ = (
        ("name", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_void_p),
    )


@functools.cache
def _fingerprint(folder: str) -> str:
    """Everything but the spec that the code made by a subpackage depends on."""
    package, sources = os.path.dirname(os.path.dirname(__file__)), []
    own = [os.path.join(folder, it.name) for it in pkgutil.iter_modules([os.path.join(package, folder)])]
    reader: Any = __spec__.loader  # the package may be in a zip file
    for name in (*own, "jit/compiler", "planning", "records", "specs", "target"):
        with contextlib.suppress(OSError):
            sources.append(reader.get_data(os.path.join(package, f"{name}.py")))
    machine = f"{target.TRIPLE} {target.CPU_NAME} {target.FEATURES}"
    return disk_cache.digest(b"".join(sources) + f"{llvmlite.__version__} {machine}".encode())


@functools.cache
def _compiled(folder: str, name: str, spec: tuple[Any, ...]) -> bytes:
    key = f"{name}{spec} {_fingerprint(folder)}"
    with _lock:
        if (code := disk_cache.read("cpu", key)) is None:
            disk_cache.write("cpu", key, code := getattr(compiler, folder)(name, spec))
    return code


@functools.cache
def _symbols(code: bytes) -> Callable[[str], int]:
    with _lock:
        keep_forever(engine := compiler.link(code))

    def look_up(symbol: str) -> int:
        with _lock:
            return int(engine.get_function_address(symbol))

    return look_up


def address_of(function: object) -> int:
    """Of a ctypes function, or 0 for None."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def keep_forever(value: object) -> None:
    """Spare `value` even at interpreter exit, when worker threads may still be running on it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def prepare(name: str, *spec: Any) -> bytes:
    """Compile a routine of `cpu.codegen`, such as "lines.down", unless that has been done."""
    return _compiled("codegen", name, spec)


@functools.cache
def routine(name: str, *spec: Any) -> int:
    """Its address."""
    return _symbols(prepare(name, *spec))("routine")


def native_address(symbol: str) -> int:
    return _symbols(_compiled("driver", "exports", ()))(symbol)


@functools.cache
def native(name: str) -> Callable[..., int]:
    """One of `driver.exports`, as a built-in function: ctypes would take longer than a small resize."""
    title = ctypes.create_string_buffer(name.encode())
    fields = ctypes.addressof(title), native_address(f"builtin_gcscale_{name}"), _FASTCALL, 0
    definition = _MethodDefinition(*fields)
    keep_forever((title, definition))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    function: Callable[..., int] = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), None, None
    )
    return function
