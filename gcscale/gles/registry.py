"""The devices of a process: finding them, choosing one, and refusing them after a fork."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles.current_context import Binding, OwnContext
from gcscale.gles.egl import EGL, INSTALL_HINT, Display, render_nodes
from gcscale.support.processors import available_processors

if TYPE_CHECKING:
    from gcscale.gles.device import GLDevice

_FORKED = (
    "GL was started before this process was forked, and would hang here; use the 'spawn' start method "
    "(for a DataLoader, multiprocessing_context='spawn'), or install gcscale[cpu]"
)
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags
_EXIT_SAFELY_AFTER_FORK = ("llvmpipe", "softpipe", "V3D", "Mali")  # renderers whose exit handlers do no harm


class Registry:
    """Hold `lock` round `choose`, `working` and `open`."""

    def __init__(self, make_device: Callable[[Binding, str], "GLDevice"]) -> None:
        self.lock = threading.RLock()
        self.opened: dict[str, GLDevice] = {}
        self.default: GLDevice | None = None
        self._make_device = make_device
        self._every: weakref.WeakSet[GLDevice] = weakref.WeakSet()
        self._started = self._exit_is_unsafe = self._forked = False

    def add(self, device: "GLDevice") -> None:
        """Every device comes here, also one on a user's context."""
        self._started = True
        self._exit_is_unsafe |= not device.info.renderer.startswith(_EXIT_SAFELY_AFTER_FORK)
        self._every.add(device)

    def after_fork(self) -> None:
        self.lock, self._forked = threading.RLock(), self._started
        for device in self._every:
            device.failure = BackendUnavailableError(_FORKED)
        if self._exit_is_unsafe:
            _skip_native_exit_handlers()

    def displays(self) -> tuple[EGL, list[Display]]:
        if self._forked:
            raise BackendUnavailableError(_FORKED)
        egl = EGL()
        return egl, egl.displays()

    def choose(self, wanted: str) -> "GLDevice":
        """`wanted` is a position among the working devices, a label, or part of a renderer's name."""
        seen = []
        for position, device in enumerate(self.working(wanted)):
            label, renderer = device.info.label, device.info.renderer
            named = int(wanted) == position if wanted.isdecimal() else wanted.lower() in renderer.lower()
            if named or wanted == label:
                return device
            seen.append(f"{label} is {renderer}")
        raise BackendUnavailableError(f"GCSCALE_DEVICE={wanted} matches no device ({'; '.join(seen)})")

    def working(self, label: str = "") -> Iterator["GLDevice"]:
        """Hardware first, each opened only when it is asked for. If one has `label`, that one alone."""
        egl, listed = self.displays()
        named = [display for display in listed if display.label == label]
        reasons: list[str] = []
        software, found_gpu = [], False
        for device in self._open_each(egl, named or listed, reasons):
            if device.info.software:  # also a display adapter that Mesa has no 3D driver for
                software.append(device)
            else:
                found_gpu = True
                yield device
        # Look further only if nothing works, or if the machine has a GPU that EGL did not list.
        if not (named or found_gpu) and (render_nodes() or not software):
            for device in self._open_each(egl, egl.unlisted_displays(), reasons):
                if not device.info.software:
                    found_gpu = True
                    yield device
                    break  # the later displays lead to the same GPU
                software = software or [device]
        yield from software
        if not (found_gpu or software):
            raise BackendUnavailableError(
                f"no OpenGL ES 3.1 or GL 4.3 device ({'; '.join(reasons)}); {INSTALL_HINT}"
            )

    def _open_each(self, egl: EGL, displays: Iterable[Display], reasons: list[str]) -> Iterator["GLDevice"]:
        """Those that work. Why the others do not is added to `reasons`."""
        for display in displays:
            try:
                yield self.open(egl, display)
            except (BackendUnavailableError, DeviceError) as error:
                if str(error) == _FORKED:
                    raise
                reasons.append(f"{display.label}: {error}")

    def open(self, egl: EGL, display: Display) -> "GLDevice":
        label = display.label
        if label in self.opened and self.opened[label].failure:
            self.opened.pop(label).close()
        if label not in self.opened:
            if not self._started and egl.is_initialized(display) and _lost_llvmpipes_threads(display):
                raise BackendUnavailableError(_FORKED)
            self._started = True
            self.opened[label] = self._make_device(OwnContext(egl, display), label)
        return self.opened[label]


def _skip_native_exit_handlers() -> None:
    """Make this child's `exit` flush its streams and end, once Python has shut down.

    NVIDIA's handlers would tear down what the child shares with its parent: one or the other then
    hangs or crashes as it exits. Those of Mesa's drivers with thread pools, such as radeonsi and zink,
    crash on joining threads that the child lacks. Handlers run last first, so these two come before them.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc["_exit"], None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def _lost_llvmpipes_threads(display: Display) -> bool:
    """Whether llvmpipe, which other code has started, was started before a fork that we did not see."""
    unthreaded = "GALLIUM_DRIVER" in os.environ or os.environ.get("LP_NUM_THREADS") == "0"
    if unthreaded or not display.label.startswith("software") or available_processors() == 1:
        return False
    try:
        flags = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6])
        threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    except OSError:
        return False
    return bool(flags & _FORKED_WITHOUT_EXEC) and not any(name.startswith("llvmpipe") for name in threads)
