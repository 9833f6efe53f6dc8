"""A GL context with its lock, errors and memory; and the process's choice among the devices."""

import os
import threading
from collections import deque
from dataclasses import dataclass
from time import perf_counter
from types import SimpleNamespace
from typing import Protocol

import moderngl

from gcscale.core.errors import BackendUnavailableError, DeviceError
from gcscale.gles import functions
from gcscale.gles.binding import Binding, OwnContext
from gcscale.gles.egl import EGL, INSTALL_HINT, Display
from gcscale.gles.limits import Limits, query_limits
from gcscale.gles.memory import Buffer, Memory, size_class
from gcscale.gles.timeline import Timeline

_QUEUED_CALLS, _QUEUED_SECONDS, _HANDOVER_SECONDS = 16, 1e-3, 20e-6
_FORKED = (
    "GL was started before this process was forked, and would hang here; use the 'spawn' start method "
    "(for a DataLoader, multiprocessing_context='spawn'), or install gcscale[cpu]"
)
_LOST = "the GL context was lost, and the tensors on it with it; upload them again"


@dataclass(frozen=True)
class DeviceInfo:
    label: str  # what GCSCALE_DEVICE takes
    renderer: str
    version: str
    software: bool
    limits: Limits


class Releasable(Protocol):
    def release(self) -> None: ...


class Work(Protocol):
    seconds: float  # an estimate

    def run(self, src: Buffer, dst: Buffer) -> None: ...


class _Passive:
    """The device's block for code that gives no commands, and so needs no fence after it."""

    def __init__(self, device: "Device") -> None:
        self._device = device

    def __enter__(self) -> None:
        self._device._enter()

    def __exit__(self, *_: object) -> None:
        self._device.__exit__()


class Device:
    """`with device as context:` locks it and makes it current. GL errors raise when the block ends."""

    def __init__(self, binding: Binding, label: str) -> None:
        self._binding, self.gl = binding, binding.gl
        self._lock, self._depth = threading.RLock(), 0
        self._queued: deque[tuple[Work, Buffer, Buffer]] = deque()
        self._queued_seconds = self._busy_until = 0.0
        self._texture = 0
        self.timeline, self.passive = Timeline(self.gl), _Passive(self)
        self.last_dispatch: object = None  # whose bindings are still in place
        self._dropped: deque[Releasable] = deque()
        self.failure: DeviceError | BackendUnavailableError | None = None
        binding.enter()
        try:
            self.context = _moderngl_context(self.gl)
            self.limits = query_limits(self.gl)
            renderer, version = (
                self.gl.get_string(name).decode() for name in (functions.RENDERER, functions.VERSION)
            )
            self._drain_errors()  # moderngl's set-up makes desktop-only calls
        finally:
            binding.leave()
        self.info = DeviceInfo(label, renderer, version, self.limits.software, self.limits)
        self.memory = Memory(self)

    def __enter__(self) -> moderngl.Context:
        self._enter()
        self.timeline.dirty, self.last_dispatch = True, None
        return self.context

    def __exit__(self, *_: object) -> None:
        try:
            if self._depth == 1:
                try:
                    while self._dropped:
                        self._dropped.popleft().release()
                    self.timeline.publish()
                    self.check()
                finally:
                    self._binding.leave()
        finally:
            self._depth -= 1
            self._lock.release()

    def _enter(self) -> None:
        self._refuse_if_failed()  # before the lock, which a fork may have copied while held
        self._lock.acquire()
        try:
            switched = not self._depth and self._binding.enter()
            self._depth += 1
        except BaseException:
            self._lock.release()
            raise
        try:
            if switched:
                self.timeline.follow()
                self.last_dispatch = None
            while self._queued:
                self.timeline.dirty = True
                work, src, dst = self._queued.popleft()
                work.run(src, dst)
            self._queued_seconds = 0.0
        except BaseException:
            self.__exit__()
            raise

    def _refuse_if_failed(self) -> None:
        if self.failure is not None:
            raise type(self.failure)(*self.failure.args)

    def submit(self, work: Work, src: Buffer, dst: Buffer) -> None:
        """Run `work` between two device buffers, before any later block on any thread.

        Handing commands to the device costs it more time than a small resize does, so while it is
        still busy, work waits here to go with the next. Nothing can see a result without a block.
        """
        self._refuse_if_failed()
        with self._lock:
            self._queued.append((work, src, dst))
            self._queued_seconds += work.seconds
            now = perf_counter()
            if (
                now < self._busy_until
                and self._queued_seconds < _QUEUED_SECONDS
                and len(self._queued) < _QUEUED_CALLS
            ):
                return
            seconds = self._queued_seconds
            with self.passive:
                pass
            if not self.limits.software:
                self._busy_until = max(perf_counter(), self._busy_until) + seconds + _HANDOVER_SECONDS

    def take(self, size_bytes: int) -> Buffer:
        """A buffer from the pool. A loop that drops each result gets the last one back with no GL call."""
        self._refuse_if_failed()
        with self._lock:
            if (
                self._dropped
                and type(buffer := self._dropped[0]) is Buffer
                and buffer.size_bytes == size_class(size_bytes)
            ):
                self._dropped.popleft()
                return buffer
            with self.passive:
                return self.memory.take(size_bytes)

    def check(self) -> None:
        """Raise for any GL error so far. moderngl reports none by itself."""
        code = self.gl.get_error()
        if not code:
            return
        codes = {code} | self._drain_errors()
        if functions.CONTEXT_LOST in codes:
            self.failure = DeviceError(_LOST)
            raise DeviceError(_LOST)
        if functions.OUT_OF_MEMORY in codes:
            self.memory.trim(0)
            raise DeviceError(
                f"{self.info.renderer} is out of memory; drop some GCTensors or use smaller batches"
            )
        raise DeviceError(f"GL error {code:#x} on {self.info.renderer}")

    def drop(self, resource: Releasable, *, promptly: bool = False) -> None:
        """Release a GL object when the current or next block ends. Safe from finalisers, on any thread."""
        if self.failure is not None:
            return
        self._dropped.append(resource)
        if promptly and self._lock.acquire(blocking=False):
            try:
                with self.passive:
                    pass
            finally:
                self._lock.release()

    def bind_buffer_texture(self, texel_format: int, buffer: int, start: int, size_bytes: int) -> None:
        """Show part of a buffer as the texture of unit 0."""
        self.gl.active_texture(functions.TEXTURE0)
        self._texture = self._texture or self.gl.generate(self.gl.gen_textures)
        self.gl.bind_texture(functions.TEXTURE_BUFFER, self._texture)
        self.gl.texture_range(functions.TEXTURE_BUFFER, texel_format, buffer, start, size_bytes)

    def synchronize(self) -> None:
        with self.passive:
            self.timeline.wait(self.timeline.mark())
            self._busy_until = 0.0

    def close(self) -> None:
        with self._lock:
            self.failure = DeviceError("the device is closed")
            self._binding.close()

    def _drain_errors(self) -> set[int]:
        return {self.gl.get_error() for _ in range(8)}  # a lost context reports itself for ever


def _moderngl_context(gl: functions.Functions) -> moderngl.Context:
    loader = SimpleNamespace(load=gl.address, load_opengl_function=gl.address, release=lambda: None)
    store = moderngl._store  # type: ignore[attr-defined]
    theirs = store.default_context  # create_context overwrites what the user's get_context returns
    try:
        return moderngl.create_context(310, standalone=True, context=loader)  # type: ignore[arg-type]
    finally:
        store.default_context = theirs


class _Registry:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.opened: dict[str, Device] = {}
        self.default: Device | None = None
        self.started = False
        self.forked = False

    def displays(self) -> tuple[EGL, list[Display]]:
        if self.forked:
            raise BackendUnavailableError(_FORKED)
        egl = EGL()
        return egl, egl.displays()

    def open(self, egl: EGL, display: Display) -> Device:
        device = self.opened.get(display.label)
        if device is not None and device.failure is not None:
            self.opened.pop(display.label).close()
            device = None
        if device is None:
            self.started = True
            device = self.opened[display.label] = Device(OwnContext(egl, display), display.label)
        return device

    def after_fork(self) -> None:
        self.lock, self.forked = threading.RLock(), self.started
        for device in self.opened.values():
            device.failure = BackendUnavailableError(_FORKED)


_registry = _Registry()
os.register_at_fork(after_in_child=_registry.after_fork)


def get_device() -> Device:
    """The device that GCSCALE_DEVICE names, or else the first that works, hardware before software."""
    device = _registry.default
    if device is not None and device.failure is None:
        return device
    with _registry.lock:
        _registry.default = _choose(os.environ.get("GCSCALE_DEVICE", ""))
        return _registry.default


def _choose(wanted: str) -> Device:
    """`wanted` is a position in `devices()`, a label, or part of a renderer's name."""
    egl, displays = _registry.displays()
    labelled = [display for display in displays if display.label == wanted]
    reasons, working = [], 0
    for display in labelled or displays:
        try:
            device = _registry.open(egl, display)
        except (BackendUnavailableError, DeviceError) as error:
            reasons.append(f"{display.label}: {error}")
            continue
        named = (
            int(wanted) == working if wanted.isdecimal() else wanted.lower() in device.info.renderer.lower()
        )
        if labelled or named:
            return device
        working += 1
        reasons.append(f"{display.label} is {device.info.renderer}")
    if working:
        raise BackendUnavailableError(f"GCSCALE_DEVICE={wanted} matches no device ({'; '.join(reasons)})")
    raise BackendUnavailableError(f"no OpenGL ES 3.1 or GL 4.3 device ({'; '.join(reasons)}); {INSTALL_HINT}")


def devices() -> list[DeviceInfo]:
    """Every device that works, hardware first."""
    found = []
    with _registry.lock:
        egl, displays = _registry.displays()
        for display in displays:
            try:
                found.append(_registry.open(egl, display).info)
            except (BackendUnavailableError, DeviceError):
                continue
    return found or [get_device().info]  # raises, with each device's reason


def has_gpu() -> bool:
    """Whether the default device is hardware. Where EGL lists only software, no context is opened."""
    try:
        _, displays = _registry.displays()
        return (
            not all(each.label.startswith("software") for each in displays) and not get_device().info.software
        )
    except BackendUnavailableError:
        return False


def synchronize() -> None:
    """Wait until the device has finished everything queued."""
    device = _registry.default
    if device is not None and not _registry.forked:
        device.synchronize()
