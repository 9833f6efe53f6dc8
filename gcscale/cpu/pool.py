"""Worker threads.

Workers are native threads that never touch Python: they sleep on a lock, need no joining at exit,
and are started afresh in a forked child.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.cpu.jit import loader
from gcscale.cpu.records.base import CACHE_LINE, address
from gcscale.cpu.records.rows import KEPT_SCRATCHES, Worker, WorkerPool
from gcscale.support.processors import available_processors

MAX_THREADS = 256
_VARIABLE = "GCSCALE_THREADS"
_LIMIT_SECONDS = 2e-4


def thread_limit() -> int:
    """GCSCALE_THREADS; or else the processors that this process may use, unless it is one of many workers."""
    if setting := os.environ.get(_VARIABLE):
        if not setting.strip().isdecimal() or int(setting) < 1:
            raise ArgumentError(
                f"{_VARIABLE} is {setting!r}; set it to a whole number of at least 1, or unset it"
            )
        return min(int(setting), MAX_THREADS)
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if worker_info is not None and worker_info() is not None:
        return 1  # as torch itself does in a DataLoader's workers
    # torchrun, Ray, Dask and joblib set this to each process's share.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(available_processors(), (share.isdecimal() and int(share)) or MAX_THREADS, MAX_THREADS)


class _Workers:
    def __init__(self) -> None:
        self._limit, self._limit_expires = 1, 0.0
        self._memory = np.zeros(MAX_THREADS * Worker.size_bytes + CACHE_LINE, np.uint8)
        first = -address(self._memory) % CACHE_LINE
        self._workers = np.ndarray(MAX_THREADS, Worker.struct, self._memory.data, first)
        self._processors = self._workers["processor"].data
        self._scratches = np.zeros(KEPT_SCRATCHES, np.int64)
        self._libc, python = ctypes.PyDLL(None), ctypes.pythonapi
        self._locate = getattr(self._libc, "sched_getcpu", None)
        self.record = WorkerPool.struct(
            acquire=loader.address_of(python.PyThread_acquire_lock),
            release=loader.address_of(python.PyThread_release_lock),
            pause=loader.address_of(self._libc.sched_yield),
            locate=loader.address_of(self._locate),
            identify=loader.address_of(python.PyThread_get_thread_native_id),
            scratches=address(self._scratches),
            workers=address(self._workers),
        )
        self.start_afresh()
        loader.keep_forever(self)

    def start_afresh(self) -> None:
        self._threads = 1  # the caller is the first
        self._growing, self._limit_expires, self.record.taken = threading.Lock(), 0.0, False

    def ready(self, threads: int) -> int:
        """How many of the `threads` that a job would like can be had."""
        threads = min(threads, self.limit())
        if threads > self._threads:
            threads = self._grow(threads)
        if threads > 1 and self._locate and (here := self._locate()) in self._processors[1:threads]:
            self._make_room(here, threads)
        return threads

    def limit(self) -> int:
        """`thread_limit`, as it was a moment ago: asking takes a tenth of a short job's time."""
        if (now := time.monotonic()) > self._limit_expires:
            self._limit, self._limit_expires = thread_limit(), now + _LIMIT_SECONDS
        return self._limit

    def _grow(self, threads: int) -> int:
        """Start workers until there are `threads`, or the system refuses. Gives how many to use."""
        pointer, python = ctypes.c_void_p, ctypes.pythonapi
        allocate = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", python))
        start = ctypes.PYFUNCTYPE(ctypes.c_long, pointer, pointer)(("PyThread_start_new_thread", python))
        serve = loader.driver_address("serve")
        with self._growing:
            while self._threads < threads:
                place, lock = address(self._workers) + self._threads * Worker.size_bytes, allocate()
                python.PyThread_acquire_lock(pointer(lock), 1)
                worker = Worker.struct(
                    lock=lock, pool=self.record.address, number=self._threads, processor=-1
                )
                ctypes.memmove(place, worker.address, Worker.size_bytes)
                if start(serve, place) == -1:
                    break
                self._threads += 1
        return min(threads, self._threads)

    def _make_room(self, here: int, threads: int) -> None:
        """Bar from the caller's processor any worker that is on it.

        Linux tends to wake a thread beside its waker, and to leave it there while another core idles.
        """
        others = os.sched_getaffinity(0) - {here}
        for worker in self._workers[1:threads]:
            if others and worker["processor"] == here:
                worker["processor"] = -1
                with contextlib.suppress(OSError):  # a sandbox may forbid it
                    os.sched_setaffinity(int(worker["thread"]), others)


_workers = _Workers()
ADDRESS = _workers.record.address
os.register_at_fork(after_in_child=_workers.start_afresh)
limit, ready = _workers.limit, _workers.ready
