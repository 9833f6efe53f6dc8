"""A device is one stream of one GPU. Work goes on the caller's stream, and nothing waits for it."""

import copy
import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

from gcscale.core.errors import BackendUnavailableError, GCScaleError
from gcscale.cuda.api import FORKED, check, cu, start_driver
from gcscale.cuda.context import Context, LoadedKernel
from gcscale.cuda.launch import CudaLaunch, KernelCall
from gcscale.cuda.memory import CudaBuffer, CudaPool, GraphPool
from gcscale.gpu.library import GCKernelLibrary
from gcscale.gpu.plan.schedule import Schedule

_KEPT_STREAMS = 128  # torch has 64 in all
_LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # CUDA's names for the two kinds of default stream


class CudaDevice:
    backend = "cuda"
    # One vendor's compiler, and a stream that is being captured cannot be read back.
    verdicts: Any = None
    general_runs = 1
    _pool_kind = CudaPool

    def __init__(self, context: Context, stream: int, library: Any = None) -> None:
        self.context, self.stream, self.gpu = context, stream, context.ordinal
        self.info, self.limits, self.library = context.info, context.info.limits, library
        self.failure: GCScaleError | None = None
        self.memory = self._pool_kind(self)
        # Whether a kernel may start before the one ahead has ended. Older drivers cannot capture that.
        self.starts_early = context.architecture >= 90 and not isinstance(self, GraphDevice)
        self.kernel_call = KernelCall(stream, self.starts_early)
        self._lock = threading.RLock()
        self._entered: list[Any] = []
        self._dropped: deque[Any] = deque()
        _devices.add(self)

    @property
    def passive(self) -> "CudaDevice":
        return self

    def __enter__(self) -> None:
        if self.failure:  # before the lock, which a fork may have copied while held
            raise copy.copy(self.failure)
        self._lock.acquire()
        try:
            self._entered.append(self.context.enter())
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            if len(self._entered) == 1:
                self._finish()
        finally:
            self.context.leave(self._entered.pop())
            self._lock.release()

    def _finish(self) -> None:
        while self._dropped:
            self._dropped.popleft().release()

    def compile(self, file: str, options: frozenset[str]) -> LoadedKernel:
        return self.context.load(file, options)

    def load(self, schedule: Schedule) -> CudaLaunch:
        return CudaLaunch(self, schedule)

    def submit(self, launch: CudaLaunch, buffers: Sequence[Any]) -> None:
        with self:
            launch.run(buffers)

    def take(self, size_bytes: int) -> CudaBuffer:
        with self:
            self._finish()
            return self.memory.take(size_bytes)

    def drop(self, resource: Any, *, promptly: bool = False) -> None:
        """Released when the device is next used: only then is the caller's stream known to exist."""
        if not self.failure:
            self._dropped.append(resource)

    def synchronize(self) -> None:
        with self:
            check(cu.cuStreamSynchronize(self.stream))

    def cuda_twin(self) -> "CudaDevice":
        return gpu_streams(self.gpu).shared


class AwaitedDevice(CudaDevice):
    """For a library that has no stream to share: each use is waited for."""

    def _finish(self) -> None:
        check(cu.cuStreamSynchronize(self.stream))
        super()._finish()


class SharedDevice(AwaitedDevice):
    """For memory that may be used on any stream at any time: each use first waits for the whole GPU."""

    def __enter__(self) -> None:
        super().__enter__()
        if len(self._entered) == 1:
            cu.cuCtxSynchronize()  # a failure comes again when the use ends


class GraphDevice(CudaDevice):
    """A stream while it is being captured. Calls are planned anew on it, into memory that the graph keeps."""

    general_runs = 0
    _pool_kind = GraphPool

    def follow(self, graph: Any) -> None:
        """CUDA posts a semaphore when the graph and all its copies are gone. A Python callback would not do:
        it may come on a driver thread while the interpreter exits."""
        self._semaphore = _libc.calloc(1, 64)
        _libc.sem_init(ctypes.c_void_p(self._semaphore), 0, 0)
        post = cu.CUhostFn(ctypes.cast(_libc.sem_post, ctypes.c_void_p).value)
        flags = cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        move = cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE
        with self:
            token = check(cu.cuUserObjectCreate(self._semaphore, post, 1, flags))
            check(cu.cuGraphRetainUserObject(graph, token, 1, move))

    def close_if_unused(self) -> bool:
        if _libc.sem_trywait(ctypes.c_void_p(self._semaphore)):
            return False
        _libc.free(ctypes.c_void_p(self._semaphore))
        self.memory.abandon()
        return True


class GpuStreams:
    """The devices of one GPU. They share its compiled kernels."""

    def __init__(self, ordinal: int) -> None:
        self.context = context = Context(ordinal)
        self.own = CudaDevice(context, context.own_stream)  # for host arrays
        self._library = GCKernelLibrary.get(self.own)
        self.awaited = AwaitedDevice(context, context.own_stream, self._library)
        self.shared = SharedDevice(context, context.own_stream, self._library)
        self._streams: dict[object, CudaDevice] = {}
        self._graphs: dict[int, GraphDevice] = {}

    def device(self, stream: int) -> CudaDevice:
        if stream > _LEGACY_STREAM and (graph := self._capturing(stream)):
            return graph
        key = (stream, threading.get_ident()) if stream == PER_THREAD_STREAM else stream
        device = self._streams.get(key)
        if device is None:
            with _lock:
                if len(self._streams) >= _KEPT_STREAMS:
                    del self._streams[next(iter(self._streams))]
                device = self._streams.setdefault(key, CudaDevice(self.context, stream, self._library))
        return device

    def _capturing(self, stream: int) -> GraphDevice | None:
        if not is_capturing(stream):
            return None
        _, _, number, graph, *_ = cu.cuStreamGetCaptureInfo(stream)
        with _lock:
            if int(number) not in self._graphs:
                self._graphs = {key: each for key, each in self._graphs.items() if not each.close_if_unused()}
                device = GraphDevice(self.context, stream, self._library)
                device.follow(graph)
                self._graphs[int(number)] = device
            return self._graphs[int(number)]


def is_capturing(stream: int) -> bool:
    return bool(cu.cuStreamIsCapturing(stream)[1])


_libc = ctypes.CDLL(None)
_libc.calloc.restype = ctypes.c_void_p
_lock = threading.RLock()
_gpus: dict[int, GpuStreams] = {}
_devices: "weakref.WeakSet[CudaDevice]" = weakref.WeakSet()
_forked = False


def gpu_streams(ordinal: int) -> GpuStreams:
    found = _gpus.get(ordinal)
    if found is None:
        _start()
        with _lock:
            found = _gpus[ordinal] = _gpus.get(ordinal) or GpuStreams(ordinal)
    return found


def get_device() -> CudaDevice:
    """For host arrays: a stream of our own, on this thread's current GPU or else the first."""
    _start()
    has_context = int(cu.cuCtxGetCurrent()[1])
    return gpu_streams(int(cu.cuCtxGetDevice()[1]) if has_context else 0).own


def synchronize() -> None:
    """Wait for every stream of each GPU that has been used."""
    for streams in list(_gpus.values()):
        streams.shared.synchronize()


def _start() -> None:
    if _forked:
        raise BackendUnavailableError(FORKED)
    if not _gpus:
        start_driver()


def _after_fork() -> None:
    global _forked, _lock
    _forked, _lock = _forked or bool(_gpus), threading.RLock()
    _gpus.clear()
    for device in _devices:
        device.failure = BackendUnavailableError(FORKED)


os.register_at_fork(after_in_child=_after_fork)
