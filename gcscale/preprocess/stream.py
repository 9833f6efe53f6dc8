"""A bounded window of calls in flight, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

Result = TypeVar("Result")


@dataclass
class Pending(Generic[Result]):
    """A call that the device is working on."""

    wait: Callable[[], None]
    collect: Callable[[], Result]  # after `wait`, on any thread
    future: Future[Result] | None = None

    def result(self) -> Result:
        if self.future is not None:
            return self.future.result()
        self.wait()
        return self.collect()


def in_order(jobs: Iterator[Result | Pending[Result]], window: int) -> Generator[Result, None, None]:
    """The result of each job, with at most `window` unread at a time.

    While this thread starts a job, the device runs the one before, and a worker collects the one
    before that. Only this thread talks to the device: handing its context round costs more than it gains.
    An error from `jobs` comes after the results that precede it.
    """
    pending: deque[Pending[Result]] = deque()
    worker = ThreadPoolExecutor(1, "gcscale-stream")

    def finish(leaving: int) -> Iterator[Result]:
        while len(pending) > leaving:
            yield pending.popleft().result()

    try:
        while True:
            try:
                job = next(jobs)
            except StopIteration:
                break
            except Exception:
                yield from finish(0)
                raise
            if not isinstance(job, Pending):
                yield from finish(0)
                yield job
                continue
            if pending and window > 2:
                pending[-1].wait()
                pending[-1].future = worker.submit(pending[-1].collect)
            pending.append(job)
            yield from finish(window - 1)
        yield from finish(0)
    finally:
        worker.shutdown(cancel_futures=True)
