"""From the name of a routine to its address, by way of the disk cache."""

import contextlib
import ctypes
import functools
import os
import pkgutil
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import llvmlite

from gcscale.core.plan import Item
from gcscale.cpu import target
from gcscale.cpu.background import run_in_background
from gcscale.cpu.jit import compiler
from gcscale.support import disk_cache

# One thread at a time uses LLVM, and one at a time fetches code. Both locks are held
# across a fork, the second first, so that no child inherits a compiler in mid-stride.
_lock, _fetching = threading.RLock(), threading.RLock()
for _each in (_lock, _fetching):
    os.register_at_fork(before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release)
_FASTCALL = 0x80
_may_compile = ContextVar("may_compile", default=True)


class NotCompiledError(Exception):
    """Raised under `without_compiling`, for code that is not in the disk cache."""


@contextlib.contextmanager
def without_compiling() -> Iterator[None]:
    token = _may_compile.set(False)
    try:
        yield
    finally:
        _may_compile.reset(token)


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
    """The source that the code of a subpackage is made from, and the compiler."""
    package, sources = os.path.dirname(os.path.dirname(__file__)), []
    names = ["specs", "target", "jit/compiler", "jit/driver_compiler"]
    for each in (folder, "records"):
        names += [f"{each}/{module.name}" for module in pkgutil.iter_modules([os.path.join(package, each)])]
    reader: Any = __spec__.loader  # the package may be in a zip file
    for name in names:
        with contextlib.suppress(OSError):
            sources.append(reader.get_data(os.path.join(package, f"{name}.py")))
    return disk_cache.digest(
        b"".join(sources) + f"{Item._fields} {llvmlite.__version__} {target.TRIPLE}".encode()
    )


def _fetch(key: str, compile_code: Callable[[threading.Event], bytes]) -> bytes:
    """Code from the disk cache or, failing that, from the compiler."""

    def compile_alone(abandoned: threading.Event) -> bytes:
        with _lock:
            return compile_code(abandoned)

    if not _may_compile.get() and disk_cache.read("cpu", key) is None:
        raise NotCompiledError
    with _fetching:
        return disk_cache.fetch("cpu", key, lambda: run_in_background(compile_alone))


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


@functools.cache
def routine(name: str, *spec: Any) -> int:
    """The address of a routine of `cpu.codegen`, such as "lines.down"."""
    key = f"{name}{spec} {target.LEVEL} {_fingerprint('codegen')}"
    return _symbols(_fetch(key, functools.partial(compiler.compile_routine, name, spec)))("routine")


@functools.cache
def _driver() -> Callable[[str], int]:
    return _symbols(_fetch(f"driver {_fingerprint('driver')}", compiler.compile_driver))


def driver_address(name: str) -> int:
    return _driver()(name)


@functools.cache
def driver_function(name: str) -> Callable[..., int]:
    """An entry point of the driver, as a built-in function: ctypes would take longer than a small resize."""
    title = ctypes.create_string_buffer(name.encode())
    fields = ctypes.addressof(title), driver_address(name), _FASTCALL, 0
    definition = _MethodDefinition(*fields)
    keep_forever((title, definition))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    function: Callable[..., int] = prototype(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), None, None
    )
    return function
