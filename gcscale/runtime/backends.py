"""Which backend runs a resize, and its workload classes. Backends are imported when first used."""

import math
import os
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.runtime.workload import RaggedWorkload, Workload

BACKENDS = ("gles", "cpu", "reference")
_CLASS_PREFIX = {"gles": "Gles", "cpu": "Neon", "reference": "Ref"}
_VARIABLE = "GCSCALE_BACKEND"

# The cost model behind `auto`, for host data. A GPU's time is all in moving the data.
GPU_CALL_SECONDS = 100e-6
GPU_BYTES_PER_SECOND = 15e9
CPU_CALL_SECONDS = 5e-6
CPU_MULTIPLY_ADDS_PER_SECOND = 30e9  # each thread, with 64-byte vectors
CPU_BYTES_PER_SECOND = 15e9  # each thread
CPU_THREAD_SECONDS = 3.4e-6  # what one more thread adds

# GCSCALE_BACKEND in a form fit only for cache keys. `os.environ.get` takes a microsecond to find
# that a name is unset, which is half of what a repeated `resize` may spend; its own dict does not.
auto_setting = partial(getattr(os.environ, "_data", {}).get, os.fsencode(_VARIABLE))


@dataclass(slots=True)
class Work:
    """The size of a call on host data."""

    moved_bytes: int  # to the device and back
    multiply_adds: int

    @staticmethod
    def of(src: TensorInfo, dst: TensorInfo, plan: Plan) -> "Work":
        (width, x_taps), (height, y_taps), after = plan.x.weights.shape, plan.y.weights.shape, dst.axes
        columns, rows = min(plan.x.src_size, width * x_taps), min(plan.y.src_size, height * y_taps)
        y_first = height * (columns * y_taps + width * x_taps)
        x_first = width * (rows * x_taps + height * y_taps)
        if plan.arithmetic.ordered:
            each = y_first if plan.arithmetic.y_first else x_first
        else:
            each = min(y_first, x_first)
        moved_bytes = (
            math.prod(src.shape) * src.data_type.size_bytes + math.prod(dst.shape) * dst.data_type.size_bytes
        )
        return Work(moved_bytes, each * after.batch * after.channels)

    @property
    def gpu_seconds(self) -> float:
        return GPU_CALL_SECONDS + self.moved_bytes / GPU_BYTES_PER_SECOND

    @property
    def cpu_seconds(self) -> float:
        alone: float = (
            self.multiply_adds / CPU_MULTIPLY_ADDS_PER_SECOND * 64 / _module("cpu.target").VECTOR_BYTES
        )
        alone += min(self.moved_bytes, 4 * self.multiply_adds) / CPU_BYTES_PER_SECOND
        threads: int = min(
            _module("cpu.pool").thread_limit(), max(1, int(math.sqrt(alone / CPU_THREAD_SECONDS)))
        )
        return CPU_CALL_SECONDS + alone / threads


def requested(backend: str, *, on_device: bool = False) -> str:
    """The backend that the caller, the data's place or GCSCALE_BACKEND settles on; else `auto`."""
    source = "backend"
    if isinstance(backend, str) and backend == "auto":
        if on_device:
            return "gles"
        source, backend = _VARIABLE, os.environ.get(_VARIABLE) or "auto"
    if not isinstance(backend, str) or backend not in ("auto", *BACKENDS):
        raise ArgumentError(f"unknown {source} {backend!r}; use one of auto, {', '.join(BACKENDS)}")
    return backend


def select(backend: str, work: Work | None = None, *, on_device: bool = False, float64: bool = False) -> str:
    """One of BACKENDS. `float64` says that float64 is filtered. With no `work`, a real GPU wins."""
    backend = requested(backend, on_device=on_device)
    return quickest(work, float64) if backend == "auto" else backend


def quickest(work: Work | None, float64: bool = False) -> str:
    """What `auto` stands for on host data."""
    if not has_numba():
        return "reference" if float64 else "gles"
    if float64 or (work is not None and work.cpu_seconds <= work.gpu_seconds):
        return "cpu"
    return "gles" if has_gpu() else "cpu"


def workload_class(backend: str) -> type[Workload]:
    found: type[Workload] = _backend_class(backend, "ResizeWorkload")
    return found


def ragged_workload_class(backend: str) -> type[RaggedWorkload]:
    found: type[RaggedWorkload] = _backend_class(backend, "RaggedWorkload")
    return found


def _backend_class(backend: str, suffix: str) -> Any:
    if backend == "cpu" and not has_numba():
        raise BackendUnavailableError(
            "backend 'cpu' needs Numba; install the extra: pip install 'gcscale[cpu]'"
        )
    return getattr(_module(f"runtime.{backend}_workload"), _CLASS_PREFIX[backend] + suffix)


@cache
def _module(name: str) -> Any:
    """Importing what is already imported takes a microsecond."""
    return import_module(f"gcscale.{name}")


@cache
def has_numba() -> bool:
    try:
        return find_spec("numba") is not None
    except ImportError:
        return False


@cache
def has_gpu() -> bool:
    """Whether this process can use a hardware GL device."""
    from gcscale.gles import device

    return device.has_gpu()


os.register_at_fork(after_in_child=has_gpu.cache_clear)
