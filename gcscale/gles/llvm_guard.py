"""Keeps the driver's LLVM out of Triton's.

Mesa 22.3 opens its driver with RTLD_GLOBAL, which shows the system's LLVM to every library loaded
later. Triton has its own LLVM, binds parts of it to that one, and crashes as it loads; `import
torchvision` is enough. Loading Triton before the driver would cost every process, and crash one in which
other code had started GL, so this waits until Triton is imported.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder

_EXTENSION = "triton._C.libtriton"


class _Guard:
    """An import hook that finds nothing. It only loads the library first, bound to its own symbols."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        if name != _EXTENSION:
            return
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            with suppress(OSError):  # the import itself will report it
                ctypes.CDLL(spec.origin, os.RTLD_DEEPBIND)


_GUARD = _Guard()


def install_if_needed() -> None:
    """Call it once a driver has loaded. One that keeps its LLVM to itself, or has none, needs no hook."""
    exposed = hasattr(os, "RTLD_DEEPBIND") and hasattr(ctypes.CDLL(None), "LLVMContextCreate")
    if exposed and _EXTENSION not in sys.modules and _GUARD not in sys.meta_path:
        sys.meta_path.insert(0, _GUARD)
