"""Which backend runs a resize, and its workload class. Backends are imported when first used."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.runtime.workload import Workload

# For each backend, the module of runtime/ and the class in it.
_WORKLOADS = {
    "gles": ("gpu_workload", "GlesResizeWorkload"),
    "cuda": ("gpu_workload", "CudaResizeWorkload"),
    "cpu": ("cpu_workload", "NeonResizeWorkload"),
    "reference": ("reference_workload", "RefResizeWorkload"),
}
BACKENDS, GPU_BACKENDS = tuple(_WORKLOADS), ("gles", "cuda")
_VARIABLE = "GCSCALE_BACKEND"


def check_name(backend: str, source: str = "backend") -> str:
    if not isinstance(backend, str) or (backend != "auto" and backend not in _WORKLOADS):
        raise ArgumentError(f"unknown {source} {backend!r}; use one of auto, {', '.join(BACKENDS)}")
    return backend


def requested(backend: str, device: Any = None) -> str:
    """The backend that the caller, the `device` that holds the data or GCSCALE_BACKEND names; else `auto`."""
    if check_name(backend) != "auto":
        return backend
    if device is not None:
        return str(device.backend)
    setting = os.environ.get(_VARIABLE)
    return check_name(setting, _VARIABLE) if setting else "auto"


def select(backend: str, device: Any = None, *, float64: bool = False) -> str:
    """One of BACKENDS. `float64` says that float64 is filtered, which shaders cannot do.

    Host data goes to the CPU kernel if it is installed: it is done before a GPU could have been sent the
    pixels and given the result back.
    """
    if backend in BACKENDS:
        return backend
    backend = requested(backend, device)
    if backend != "auto":
        return backend
    if has_numba():
        return "cpu"
    return "reference" if float64 else "gles"


def is_hardware(backend: str, device: Any) -> bool:
    """Whether one of GPU_BACKENDS plans for a GPU, and not for a software renderer. With no `device` to hold
    the data, this opens its default one."""
    return not (device or import_module("gcscale.gpu.device").get_device(backend)).limits.software


def workload_class(backend: str) -> type[Workload]:
    if backend == "cpu" and not has_numba():
        raise BackendUnavailableError(
            "backend 'cpu' needs Numba; install the extra: pip install 'gcscale[cpu]'"
        )
    return _import_workload(backend)


@cache
def _import_workload(backend: str) -> type[Workload]:
    module, name = _WORKLOADS[backend]
    found: type[Workload] = getattr(import_module(f"gcscale.runtime.{module}"), name)
    return found


@cache
def has_numba() -> bool:
    try:
        return find_spec("numba") is not None
    except ImportError:
        return False
