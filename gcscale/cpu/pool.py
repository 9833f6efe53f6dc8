"""Worker threads, and scratch memory.

Workers are native threads that never touch Python: they sleep on a lock, need no joining at exit,
and are started afresh in a forked child.
"""

import contextlib
import ctypes
import functools
import os
import threading
import time
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.processors import available_processors
from gcscale.core.types import Array
from gcscale.cpu import jit
from gcscale.cpu.loader import address_of
from gcscale.cpu.records import CACHE_LINE, Pool, Seat, address, aligned

MAX_THREADS = 256
_VARIABLE = "GCSCALE_THREADS"
_KEPT_SCRATCH_BYTES = 64 << 20
_KEPT_SCRATCHES = 16
_LIMIT_SECONDS = 2e-4
_THREAD, _PROCESSOR = Seat._fields.index("thread"), Seat._fields.index("processor")


def thread_limit() -> int:
    """GCSCALE_THREADS, or else the processors that this process may use."""
    if setting := os.environ.get(_VARIABLE):
        if not setting.strip().isdecimal() or int(setting) < 1:
            raise ArgumentError(
                f"{_VARIABLE} is {setting!r}; set it to a whole number of at least 1, or unset it"
            )
        return min(int(setting), MAX_THREADS)
    return min(available_processors(), MAX_THREADS)


class _Workers:
    def __init__(self) -> None:
        self.threads = 1  # the caller is the first
        self._limit, self._limit_expires = 1, 0.0
        self._growing = threading.Lock()
        self._seats = aligned(MAX_THREADS * CACHE_LINE).view(np.int64).reshape(MAX_THREADS, -1)
        self._processors = self._seats[:, _PROCESSOR].data
        python, libc = ctypes.pythonapi, ctypes.PyDLL(None)
        self._locate = getattr(libc, "sched_getcpu", None)
        record = Pool(
            acquire=address_of(python.PyThread_acquire_lock),
            release=address_of(python.PyThread_release_lock),
            pause=address_of(libc.sched_yield),
            locate=address_of(self._locate),
            identify=address_of(python.PyThread_get_thread_native_id),
            seats=address(self._seats),
        )
        self._record = np.array(record, np.int64)
        self.address = address(self._record)
        jit.keep_forever(self)

    @functools.cached_property
    def launch(self) -> Any:
        return jit.native("threads", "launch", 6, brief=False)

    def limit(self) -> int:
        """`thread_limit`, as it was a moment ago: asking takes a tenth of a short job's time."""
        if (now := time.monotonic()) > self._limit_expires:
            self._limit, self._limit_expires = thread_limit(), now + _LIMIT_SECONDS
        return self._limit

    def grow(self, threads: int) -> int:
        """Start workers until there are `threads`, or the system refuses. Gives how many to use."""
        pointer, python = ctypes.c_void_p, ctypes.pythonapi
        allocate = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", python))
        start = ctypes.PYFUNCTYPE(ctypes.c_long, pointer, pointer)(("PyThread_start_new_thread", python))
        serve = address_of(jit.native("threads", "serve", 1))
        with self._growing:
            while self.threads < threads:
                lock, seat = allocate(), self._seats[self.threads]
                python.PyThread_acquire_lock(pointer(lock), 1)
                seat[: len(Seat._fields)] = Seat(lock=lock, pool=self.address, number=self.threads)
                if start(serve, address(seat)) == -1:
                    break
                self.threads += 1
        return min(threads, self.threads)

    def make_room(self, threads: int) -> None:
        """Bar from the caller's processor any worker that is on it.

        Linux tends to wake a thread beside its waker, and to leave it there while another core idles.
        """
        if self._locate is None or (here := self._locate()) not in self._processors[1:threads]:
            return
        others = os.sched_getaffinity(0) - {here}
        for seat in self._seats[1:threads]:
            if others and seat[_PROCESSOR] == here:
                seat[_PROCESSOR] = -1
                with contextlib.suppress(OSError):  # a sandbox may forbid it
                    os.sched_setaffinity(int(seat[_THREAD]), others)


_workers = _Workers()
_scratches: list[tuple[int, int, Array]] = []  # size, address and owner


def _forget_workers() -> None:
    global _workers
    _workers = _Workers()


os.register_at_fork(after_in_child=_forget_workers)


def run(job: int, src: int, dst: int, scratch_bytes: int, threads: int) -> None:
    """Run a job on up to `threads` threads, without the GIL."""
    workers = _workers
    if threads > 1:
        threads = min(threads, workers.limit())
        if threads > workers.threads:
            threads = workers.grow(threads)
        workers.make_room(threads)
    try:
        scratch = _scratches.pop()
    except IndexError:
        scratch = None
    if scratch is None or scratch[0] < scratch_bytes * threads:
        memory = aligned(scratch_bytes * threads)
        scratch = (len(memory), address(memory), memory)
    workers.launch(job, src, dst, scratch[1], workers.address, threads)
    if scratch[0] <= _KEPT_SCRATCH_BYTES and len(_scratches) < _KEPT_SCRATCHES:
        _scratches.append(scratch)
