"""A GL context with its lock, errors and memory; and the process's choice among the devices."""

import copy
import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from threading import get_ident
from time import perf_counter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

import moderngl

from gcscale.core.errors import ArgumentError, DeviceError, GCScaleError
from gcscale.gles import functions
from gcscale.gles.capabilities import query_limits
from gcscale.gles.context_lock import ContextLock
from gcscale.gles.current_context import Binding, ContextLostError
from gcscale.gles.launch import GLLaunch
from gcscale.gles.memory import GLBuffer, GLPool
from gcscale.gles.overlap import Overlap
from gcscale.gles.registry import Registry
from gcscale.gles.slabs import SlabPart, Slabs
from gcscale.gles.timeline import Timeline
from gcscale.gpu.assembler import assemble
from gcscale.gpu.device import Device, DeviceInfo
from gcscale.gpu.library import GCKernelLibrary
from gcscale.gpu.memory import size_class
from gcscale.gpu.plan.profile import is_software
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.verification import Verdicts

if TYPE_CHECKING:
    from gcscale.gles.cuda_exchange import CudaExchange

_QUEUED_CALLS, _QUEUED_SECONDS = 32, 2e-3
_HANDOVER_SECONDS, _ISSUE_SECONDS = (
    20e-6,
    4e-6,
)  # for a batch of commands, and for the host to give one call's
_SEARCHED = 4  # of the dropped objects, for a buffer to reuse
_TRUSTED = 0.6  # of an estimate: a device that has run dry costs more than one more batch does


class Releasable(Protocol):
    def release(self) -> None: ...


class _Passive:
    """The device's block for code that gives no commands, and so needs no fence after it."""

    def __init__(self, device: "GLDevice") -> None:
        self._device = device

    def __enter__(self) -> None:
        self._device._enter()

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._device._lock.make_exit()


class GLDevice:
    """`with device as context:` locks it and makes it current. GL errors raise when the block ends."""

    backend = "gles"

    def __init__(self, binding: Binding, label: str) -> None:
        self._binding, self.gl = binding, binding.gl
        self.timeline, self.passive = Timeline(self.gl), _Passive(self)
        self._lock = ContextLock(binding, self.timeline, self._finish)
        self._queued: deque[tuple[GLLaunch, Sequence[GLBuffer], int]] = deque()  # last, the calling thread
        self._queued_seconds = self._busy_until = 0.0
        self._overlap = Overlap(self.barrier)
        self._dropped: deque[Releasable] = deque()
        self._unreported: dict[int, DeviceError] = {}  # for each thread, what failed behind its back
        self._texture = 0
        self._closed = False
        self.last_dispatch: object = None  # whose bindings are still in place
        self.library: GCKernelLibrary | None = None
        self.failure: GCScaleError | None = None  # why it can no longer be used
        try:
            binding.enter()
            self.context = _moderngl_context(self.gl)
            self.limits = query_limits(self.gl)
            renderer, version = (
                self.gl.get_string(name).decode() for name in (functions.RENDERER, functions.VERSION)
            )
            self._drain_errors()  # moderngl's set-up makes desktop-only calls
        finally:
            binding.leave()
        self.info = DeviceInfo(label, renderer, version, is_software(renderer), self.limits)
        # A software driver's own plans are those that the tests run.
        self.verdicts = None if self.limits.software else Verdicts()
        self._barrier_bits = functions.SHADER_STORAGE_BARRIER
        if self.limits.software:  # where sources are read as textures
            self._barrier_bits |= functions.TEXTURE_FETCH_BARRIER
        self.memory = GLPool(self)
        self.slabs = Slabs(self.memory)
        _registry.add(self)

    def __enter__(self) -> moderngl.Context:
        self._enter()
        self.timeline.dirty, self.last_dispatch = True, None
        return self.context

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.make_exit()

    def _enter(self) -> None:
        if self.failure:  # before the lock, which a fork may have copied while held
            self._refuse()
        lock = self._lock
        if not lock.held():
            lock.mutex.acquire()
            if self.failure:
                self._refuse()
            try:
                if lock.bind():
                    self.last_dispatch = None
            except ContextLostError:
                self.failure = ContextLostError()
                raise
        if self._queued or self._overlap.written:
            self._run_queued()

    def _finish(self) -> None:
        if self._queued:
            self._run_queued()
        if self._dropped:
            self._release_dropped()
        if self.memory.deleted_large:
            self._displace_deleted()
        self.timeline.publish()
        self.check()

    def _run_queued(self) -> None:
        queued = self._queued
        self._queued_seconds = 0.0
        while queued:
            self.timeline.dirty = True
            launch, buffers, thread = job = queued[0]
            try:
                del queued[0]
                launch.run(buffers, self._overlap)
            except KeyboardInterrupt:  # its call has returned, so it has to be done
                queued.appendleft(job)
                raise
            except DeviceError as error:
                if thread != get_ident():  # or it would take the output for a result
                    self._unreported[thread] = copy.copy(error)
                raise
        self._overlap.end()

    def _release_dropped(self) -> None:
        while self._dropped:
            self._dropped.popleft().release()

    def _refuse(self) -> None:
        assert self.failure is not None
        raise copy.copy(self.failure)  # the original would collect tracebacks

    @property
    def gpu(self) -> object:
        return self  # contexts share nothing

    def compile(self, file: str, options: frozenset[str]) -> moderngl.ComputeShader:
        source = assemble(file, options, self.limits.es_shaders)
        with self as context:
            try:
                return context.compute_shader(source.code)
            except moderngl.Error as error:
                self.check()  # a lost context or a lack of memory is the better reason
                raise DeviceError(f"kernel {file!r} does not build:\n{source.locate(str(error))}") from None

    def load(self, schedule: Schedule) -> GLLaunch:
        return GLLaunch(self, schedule)

    def cuda_twin(self) -> Device | None:
        return self._cuda_exchange.twin if "NVIDIA" in self.info.version else None

    def exchange(self, src: Any, src_offset: int, dst: Any, dst_offset: int, size_bytes: int) -> None:
        self._cuda_exchange.copy(src, src_offset, dst, dst_offset, size_bytes)

    @cached_property
    def _cuda_exchange(self) -> "CudaExchange":
        from gcscale.gles.cuda_exchange import CudaExchange  # it needs the `cuda` extra

        return CudaExchange(self)

    def submit(self, launch: GLLaunch, buffers: Sequence[GLBuffer]) -> None:
        """Run `launch` before any later block on any thread.

        Handing commands to the device costs it more time than a small resize does, so while it is
        still busy, work waits here to go with the next. Nothing can see a result without a block.
        """
        if self.failure:
            self._refuse()
        job = launch, buffers, get_ident()
        with self._lock.mutex:
            seconds, calls = self._queued_seconds + launch.seconds, len(self._queued) + 1
            busy = perf_counter() + calls * _ISSUE_SECONDS < self._busy_until
            self._queued.append(job)
            if busy and not self._lock.is_open and seconds < _QUEUED_SECONDS and calls < _QUEUED_CALLS:
                self._queued_seconds = seconds
                return
        try:
            with self.passive:
                pass
        except GCScaleError:  # a call that is refused must not take effect later
            with self._lock.mutex:
                self._queued = deque(each for each in self._queued if each is not job)
            raise
        if not self.limits.software:
            self._busy_until = max(perf_counter(), self._busy_until) + _TRUSTED * seconds + _HANDOVER_SECONDS

    def barrier(self) -> None:
        """Let the next dispatch see what those so far have written."""
        self.context.memory_barrier(self._barrier_bits)

    def take(self, size_bytes: int) -> GLBuffer:
        """Memory for a tensor. A loop that drops each result gets the last one back with no GL call."""
        if self.failure:
            self._refuse()
        with self._lock.mutex:
            wanted = size_class(size_bytes)
            for index in range(min(len(self._dropped), _SEARCHED)):
                buffer = self._dropped[index]
                if (type(buffer) is GLBuffer or type(buffer) is SlabPart) and buffer.size_bytes == wanted:
                    del self._dropped[index]
                    return buffer
        with self.passive:
            self._release_dropped()
            return self.slabs.take(size_bytes)

    def check(self) -> None:
        """Raise for any GL error so far. moderngl reports none by itself."""
        code = self.gl.get_error()
        if self.timeline.waited:
            # Most of Mesa's drivers tell of a reset only when asked. Asking is a system call, so it is
            # done only where a result is about to be read.
            self.timeline.waited = False
            if self.gl.reset_status():
                code = functions.CONTEXT_LOST
        if not code:
            if self._unreported and (error := self._unreported.pop(get_ident(), None)):
                raise error
            return
        codes = {code} | self._drain_errors()
        if functions.CONTEXT_LOST in codes:
            self.failure = ContextLostError()
            self._refuse()
        if functions.OUT_OF_MEMORY in codes:
            self.memory.trim(0)
            raise DeviceError(
                f"{self.info.renderer} is out of memory; drop some GCTensors or use smaller batches"
            )
        raise DeviceError(f"GL error {code:#x} on {self.info.renderer}")

    def drop(self, resource: Releasable, *, promptly: bool = False) -> None:
        """Release a GL object when the current or next block ends. Safe from finalisers, on any thread."""
        if self.failure:
            return
        self._dropped.append(resource)
        if promptly and self._lock.is_free():
            try:
                with self.passive:
                    pass
            except ArgumentError:  # a user's context that is not current: its next block will do
                pass
            except DeviceError as error:
                self._unreported[get_ident()] = copy.copy(error)

    def bind_buffer_texture(self, texel_format: int, buffer: int, start: int, size_bytes: int) -> None:
        """Show part of a buffer as the texture of unit 0."""
        self.gl.active_texture(functions.TEXTURE0)
        self._texture = self._texture or self.gl.generate(self.gl.gen_textures)
        self.gl.bind_texture(functions.TEXTURE_BUFFER, self._texture)
        self.gl.texture_range(functions.TEXTURE_BUFFER, texel_format, buffer, start, size_bytes)

    def _displace_deleted(self) -> None:
        """Mesa keeps the last dispatch's buffers, deleted or not, until there is another.

        So the same program runs once more, on zeros: parameters that say there are no images.
        """
        self.memory.deleted_large, self.last_dispatch = False, None
        current = self.gl.integer(functions.CURRENT_PROGRAM)
        if not any(
            each.program.glo == current and each.name.startswith("scale") for each in self.library or ()
        ):
            return
        zeros = self.context.buffer(bytes(4096))
        zeros.bind_to_uniform_block(0)
        for binding in range(4):
            zeros.bind_to_storage_buffer(binding)
        if self._texture:
            self.bind_buffer_texture(functions.UNSIGNED_FORMATS[4], zeros.glo, 0, zeros.size)
        self.gl.dispatch(1, 1, 1)
        zeros.release()
        self.timeline.dirty = True

    def synchronize(self) -> None:
        with self.passive:
            self.timeline.wait(self.timeline.mark())
            self._busy_until = 0.0

    def close(self) -> None:
        """Give up the context, with all its memory and programs."""
        with self._lock.mutex:
            if self._closed:
                return
            self._closed, self.failure = True, self.failure or DeviceError("the device is closed")
            self.library = self.last_dispatch = None
            self._queued.clear()
            self._dropped.clear()
            if self.memory.abandon():
                self._binding.close()
            else:  # someone still has an array on the context's memory
                weakref.finalize(self, self._binding.close).atexit = False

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


_registry = Registry(GLDevice)
os.register_at_fork(after_in_child=_registry.after_fork)


def get_device() -> GLDevice:
    """The device that GCSCALE_DEVICE names, or else the first that works, hardware before software."""
    device = _registry.default
    if device is not None and device.failure is None:
        return device
    with _registry.lock:
        _registry.default = _registry.choose(os.environ.get("GCSCALE_DEVICE", ""))
        return _registry.default


def devices() -> list[DeviceInfo]:
    """Every device that works, hardware first."""
    with _registry.lock:
        return [device.info for device in _registry.working()]


def synchronize() -> None:
    """Wait until the device has finished everything queued."""
    device = _registry.default
    if device is not None and not device.failure:
        device.synchronize()
