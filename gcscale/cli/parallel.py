"""Working on several files at once in bounded memory.

Threads suffice: Pillow's codecs and every backend release the GIL.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class MemoryBudget:
    """Makes work wait until its bytes are free. Work larger than the whole budget runs alone."""

    def __init__(self, total_bytes: int) -> None:
        self._total_bytes = self._free_bytes = total_bytes
        self._changed = threading.Condition()
        self._queue = threading.Lock()  # small files must not overtake a large one for ever

    @contextmanager
    def reserve(self, size_bytes: int) -> Iterator[None]:
        size_bytes = min(size_bytes, self._total_bytes)
        with self._queue, self._changed:
            self._changed.wait_for(lambda: self._free_bytes >= size_bytes)
            self._free_bytes -= size_bytes
        try:
            yield
        finally:
            with self._changed:
                self._free_bytes += size_bytes
                self._changed.notify_all()


def completed(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """The results as they finish. If `work` raises, no further item is started."""
    waiting = iter(items)
    running: set[Future[Result]] = set()
    pool = ThreadPoolExecutor(workers, "gcscale-file")
    try:
        while running := running | {
            pool.submit(work, item) for item in islice(waiting, 2 * workers - len(running))
        }:
            # The timeout lets Python run a signal's handler even if another thread caught the signal.
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(cancel_futures=True)
