"""What the GPU kernel asks of a driver. There are two: `gles` and `cuda`."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from gcscale.core.errors import BackendUnavailableError, GCScaleError
from gcscale.gpu.memory import Buffer, BufferPool
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.verification import Verdicts


@dataclass(frozen=True)
class DeviceInfo:
    label: str  # what GCSCALE_DEVICE takes
    renderer: str
    version: str
    software: bool
    limits: Limits


class Launch(Protocol):
    """A schedule, compiled for one device."""

    device: Any
    schedule: Schedule

    def with_items(self, items: Sequence[bytes]) -> "Launch":
        """A new launch of the same dispatches, each with other items of the same length. It shares this
        one's `schedule`, whose items are therefore not its own."""


class Device(Protocol):
    """A queue of commands, which run in order, with the memory and programs that they use.

    `with device:` locks it for the commands of `memory`, and raises for any that failed. `with
    device.passive:` does the same for code that gives no command. The methods lock it themselves.
    """

    backend: str
    info: DeviceInfo
    limits: Limits
    failure: GCScaleError | None  # why it can no longer be used
    library: Any  # its GCKernelLibrary, once there is one
    verdicts: Verdicts | None  # None where programs are used without a trial

    @property
    def memory(self) -> BufferPool: ...

    @property
    def general_runs(self) -> int:
        """Where compiling is slow: so many calls of a new size share a few general programs."""

    @property
    def gpu(self) -> object:
        """Devices that have the same one can read each other's buffers."""

    @property
    def passive(self) -> AbstractContextManager[Any]: ...

    def __enter__(self) -> Any: ...

    @property
    def __exit__(self) -> Callable[..., None]: ...

    def compile(self, file: str, options: frozenset[str]) -> Any:
        """A program from a shader file and `#define` lines. It has a `release` method."""

    def load(self, schedule: Schedule) -> Launch: ...

    def submit(self, launch: Any, buffers: Sequence[Any]) -> None:
        """Queue a launch, on a buffer for each of its schedule's slots."""

    def take(self, size_bytes: int) -> Buffer:
        """Memory for a tensor."""

    def drop(self, resource: Any, *, promptly: bool = False) -> None:
        """Release a buffer or a program after the commands so far. Safe from finalisers, on any thread."""

    def synchronize(self) -> None: ...

    def cuda_twin(self) -> "Device | None":
        """The `cuda` device whose memory CUDA libraries can share, if this one is on an NVIDIA GPU."""


def get_device(backend: str = "gles") -> Device:
    """The default device of a driver."""
    device: Device = _driver(backend).get_device()
    return device


def synchronize() -> None:
    """Wait until every driver that is in use has finished all that is queued."""
    for backend in ("gles", "cuda"):
        if f"gcscale.{backend}.device" in sys.modules:
            _driver(backend).synchronize()


@cache
def _driver(backend: str) -> Any:
    """Drivers are found by name, and imported when first used: each needs libraries that may be missing."""
    try:
        return import_module(f"gcscale.{backend}.device")
    except ModuleNotFoundError as error:
        raise BackendUnavailableError(
            f"backend {backend!r} needs {error.name}: pip install {error.name}. To resize on the CPU "
            "instead, pip install 'gcscale[cpu]' and leave the backend at 'auto'"
        ) from error
