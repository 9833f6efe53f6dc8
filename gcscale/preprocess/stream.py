"""A bounded window of calls in flight, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def in_order(jobs: Iterator[tuple[Callable[[], Result], bool]], window: int) -> Generator[Result, None, None]:
    """Run each job, on a worker thread if its flag is set, with at most `window` unread at a time.

    An error, whether from a job or from `jobs` itself, comes after the results that precede it.
    """
    pending: deque[Future[Result]] = deque()
    workers = ThreadPoolExecutor(window, "gcscale-stream")
    try:
        while True:
            try:
                job, threaded = next(jobs)
            except StopIteration:
                break
            except Exception:
                yield from _drain(pending)
                raise
            if threaded:
                pending.append(workers.submit(job))
            else:
                yield from _drain(pending)
                yield job()
            while pending and (len(pending) >= window or pending[0].done()):
                yield pending.popleft().result()
        yield from _drain(pending)
    finally:
        workers.shutdown(cancel_futures=True)


def _drain(pending: deque[Future[Result]]) -> Iterator[Result]:
    while pending:
        yield pending.popleft().result()
