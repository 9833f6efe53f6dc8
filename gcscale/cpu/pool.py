"""Worker threads.

Workers are native threads that never touch Python: they sleep on a lock, need no joining at exit,
and are started afresh in a forked child.
"""

import contextlib
import ctypes
import os
import threading
import time

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.processors import available_processors
from gcscale.cpu.jit import loader
from gcscale.cpu.records import CACHE_LINE, KEPT_SCRATCHES, Pool, Seat, address, aligned

MAX_THREADS = 256
_VARIABLE = "GCSCALE_THREADS"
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
        self._limit, self._limit_expires = 1, 0.0
        self._seats = aligned(MAX_THREADS * CACHE_LINE).view(np.int64).reshape(MAX_THREADS, -1)
        self._processors = self._seats[:, _PROCESSOR].data
        self._scratches = np.zeros(KEPT_SCRATCHES, np.int64)
        self._record = np.zeros(len(Pool._fields), np.int64)
        self._libc = ctypes.PyDLL(None)
        self._locate = getattr(self._libc, "sched_getcpu", None)
        self.address = address(self._record)
        self.start_afresh()
        loader.keep_forever(self)

    def start_afresh(self) -> None:
        self._threads = 1  # the caller is the first
        self._growing, python = threading.Lock(), ctypes.pythonapi
        self._record[:] = Pool(
            acquire=loader.address_of(python.PyThread_acquire_lock),
            release=loader.address_of(python.PyThread_release_lock),
            pause=loader.address_of(self._libc.sched_yield),
            locate=loader.address_of(self._locate),
            identify=loader.address_of(python.PyThread_get_thread_native_id),
            scratches=address(self._scratches),
            seats=address(self._seats),
        )

    def ready(self, threads: int) -> int:
        """How many of the `threads` that a job would like can be had."""
        threads = min(threads, self.limit())
        if threads > self._threads:
            threads = self._grow(threads)
        if self._locate is not None and (here := self._locate()) in self._processors[1:threads]:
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
        serve = loader.native_address("gcscale_serve")
        with self._growing:
            while self._threads < threads:
                lock, seat = allocate(), self._seats[self._threads]
                python.PyThread_acquire_lock(pointer(lock), 1)
                seat[: len(Seat._fields)] = Seat(lock=lock, pool=self.address, number=self._threads)
                if start(serve, address(seat)) == -1:
                    break
                self._threads += 1
        return min(threads, self._threads)

    def _make_room(self, here: int, threads: int) -> None:
        """Bar from the caller's processor any worker that is on it.

        Linux tends to wake a thread beside its waker, and to leave it there while another core idles.
        """
        others = os.sched_getaffinity(0) - {here}
        for seat in self._seats[1:threads]:
            if others and seat[_PROCESSOR] == here:
                seat[_PROCESSOR] = -1
                with contextlib.suppress(OSError):  # a sandbox may forbid it
                    os.sched_setaffinity(int(seat[_THREAD]), others)


_workers = _Workers()
ADDRESS = _workers.address
os.register_at_fork(after_in_child=_workers.start_afresh)
limit, ready = _workers.limit, _workers.ready
