"""A GL context as a `Device`: locking it, running its queue, and raising its errors."""

import copy
import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from threading import get_ident
from typing import TYPE_CHECKING, Any

import moderngl

from gcscale.core.errors import ArgumentError, DeviceError, GCScaleError
from gcscale.gles import functions
from gcscale.gles.binding_points import BindingPoints
from gcscale.gles.call_queue import CallQueue
from gcscale.gles.capabilities import query_limits
from gcscale.gles.context_lock import ContextLock
from gcscale.gles.current_context import Binding, ContextLostError, wrap_in_moderngl
from gcscale.gles.launch import GLLaunch
from gcscale.gles.memory import GLBuffer, GLPool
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

_SEARCHED = 4  # of the dropped objects, for a buffer to reuse


class _Passive:
    """Locks the device for code that gives no commands, and so needs no fence after it."""

    def __init__(self, device: "GLDevice") -> None:
        self._device = device

    def __enter__(self) -> None:
        self._device._enter()

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._device._lock.make_exit()


class GLDevice:
    """`with device as context:` locks it and makes it current. GL errors raise as it is unlocked."""

    backend = "gles"

    def __init__(self, binding: Binding, label: str) -> None:
        self._binding, self.gl = binding, binding.gl
        self.timeline, self.passive = Timeline(self.gl), _Passive(self)
        self._lock = ContextLock(binding, self.timeline, self._finish)
        self.queue = CallQueue()
        # The buffers that dispatches have used since the last barrier, and whether each was written.
        self.unordered: dict[GLBuffer, bool] = {}
        self._dropped: deque[Any] = deque()
        self._closed = False
        self.last_dispatch: object = None  # whose bindings are still in place
        self.library: GCKernelLibrary | None = None
        self.failure: GCScaleError | None = None  # why it can no longer be used
        try:
            binding.enter()
            self.context = wrap_in_moderngl(self.gl)
            self.limits = query_limits(self.gl)
            renderer, version = self.gl.string(functions.RENDERER), self.gl.string(functions.VERSION)
            self._drain_errors()  # moderngl's set-up makes desktop-only calls
        finally:
            binding.leave()
        self.info = DeviceInfo(label, renderer, version, is_software(renderer), self.limits)
        # A software driver's own plans are those that the tests run.
        self.verdicts = None if self.limits.software else Verdicts()
        self._barrier_bits = functions.SHADER_STORAGE_BARRIER
        if self.limits.software:  # where sources are read as textures
            self._barrier_bits |= functions.TEXTURE_FETCH_BARRIER
        self.binding_points = BindingPoints(self.gl, self.context)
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
                    if self.binding_points.program_was_deleted and self.info.software:
                        self.binding_points.rebind_program(self.limits.es_shaders)
            except ContextLostError:
                self._lose()
        if self.queue.calls:
            self.queue.run()
        if self.unordered:
            self.barrier()

    def _finish(self) -> None:
        if self._dropped:
            self._release_dropped()
        if self.binding_points.may_hold_large:
            self.timeline.dirty, self.last_dispatch = True, None
            self.binding_points.release(self.library or ())
        self.timeline.publish()
        self.check()

    def _release_dropped(self) -> None:
        while self._dropped:
            resource = self._dropped.popleft()
            if type(resource) is moderngl.ComputeShader:
                self.binding_points.program_was_deleted = True
            resource.release()

    def _lose(self) -> None:
        self.failure = DeviceError(
            f"the GL context was lost on {self.info.renderer}, and the tensors with it; upload them again"
        )
        self._refuse()

    def _refuse(self) -> None:
        assert self.failure is not None
        raise copy.copy(self.failure)  # the original would collect tracebacks

    @property
    def general_runs(self) -> int:
        return 4 if self.limits.software else 0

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
        return self.cuda_exchange.twin if "NVIDIA" in self.info.version else None

    @cached_property
    def cuda_exchange(self) -> "CudaExchange":
        from gcscale.gles.cuda_exchange import CudaExchange  # it needs the `cuda` extra

        return CudaExchange(self)

    def submit(self, launch: GLLaunch, buffers: Sequence[GLBuffer]) -> None:
        """Run `launch` before the device is next locked, on any thread."""
        if self.failure:
            self._refuse()
        queue, call = self.queue, (launch, buffers, get_ident())
        with self._lock.mutex:
            if self._lock.is_open:  # by this thread, which has therefore run the queue
                launch.run(buffers)
                if self.unordered:
                    self.barrier()
                return
            if queue.add(call):
                return
            seconds = queue.seconds
        try:
            with self.passive:
                pass
        except GCScaleError:  # a call that is refused must not take effect later
            with self._lock.mutex:
                queue.withdraw(call)
            raise
        if not self.limits.software:
            queue.note_handed_over(seconds)

    def barrier(self) -> None:
        """Let the next dispatch see what those so far have written."""
        self.context.memory_barrier(self._barrier_bits)
        self.unordered.clear()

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
            if self.queue.unreported and (error := self.queue.unreported.pop(get_ident(), None)):
                raise error
            return
        codes = {code} | self._drain_errors()
        if functions.CONTEXT_LOST in codes:
            self._lose()
        if functions.OUT_OF_MEMORY in codes:
            self.memory.trim(0)
            raise DeviceError(
                f"{self.info.renderer} is out of memory; drop some GCTensors or use smaller batches"
            )
        raise DeviceError(f"GL error {code:#x} on {self.info.renderer}")

    def drop(self, resource: Any, *, promptly: bool = False) -> None:
        """Release a GL object when the device is next unlocked. Safe from finalisers, on any thread."""
        if self.failure:
            return
        self._dropped.append(resource)
        if promptly and self._lock.is_free():
            try:
                with self.passive:
                    pass
            except ArgumentError:  # a user's context that is not current: its next call will do
                pass
            except DeviceError as error:
                self.queue.unreported[get_ident()] = copy.copy(error)

    def synchronize(self) -> None:
        with self.passive:
            self.timeline.wait(self.timeline.mark())
            self.queue.busy_until = 0.0

    def close(self) -> None:
        """Give up the context, with all its memory and programs."""
        with self._lock.mutex:
            if self._closed:
                return
            self._closed, self.failure = True, self.failure or DeviceError("the device is closed")
            self.library = self.last_dispatch = None
            self.queue.calls.clear()
            self._dropped.clear()
            if self.memory.abandon():
                self._binding.close()
            else:  # someone still has an array on the context's memory
                weakref.finalize(self, self._binding.close).atexit = False

    def _drain_errors(self) -> set[int]:
        return {self.gl.get_error() for _ in range(8)}  # a lost context reports itself for ever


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
