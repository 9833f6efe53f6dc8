"""A bounded window of calls in flight, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from gcscale.core.errors import ArgumentError
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import open_tensor
from gcscale.preprocess.calls import Calls, PlannedCall, Result
from gcscale.preprocess.reading.frames import Frames


@dataclass
class Pending:
    """A call that the device is working on."""

    wait: Callable[[], None]
    collect: Callable[[], Result]  # after `wait`, on any thread
    future: Future[Result] | None = None

    def result(self) -> Result:
        if self.future is not None:
            return self.future.result()
        self.wait()
        return self.collect()


def start_calls(
    calls_for: Callable[[Any], Calls], frames: Iterator[Any], boxes: Iterator[Any] | None
) -> Iterator[Result | Pending]:
    for index, frame in enumerate(frames):
        own = None if boxes is None else next(boxes, None)
        if boxes is not None and own is None:
            raise ArgumentError(f"frame {index} has no boxes; give an array, perhaps empty, for every frame")
        given, call = calls_for(frame).plan(frame, None, None if own is None else (own, None, None))
        # The CPU kernel has nothing to overlap, and calls on GCTensors only queue their work.
        overlaps = bool(call.parts) and call.workload.backend == "gles" and given.containers[0].device is None
        yield _start(call, given) if overlaps else call(given, None)


def _start(call: PlannedCall, frames: Frames) -> Result | Pending:
    """Hand frames in host memory to the device, and leave the result to be collected."""
    from gcscale.gpu.download import Download  # it loads the driver

    info, first = call.dst, frames.containers[0]
    if not Download.fits(info):
        return call(frames, None)
    download = Download(info, lambda tensor: call(frames, open_tensor(tensor)))
    assert isinstance(first, HostArray)
    wrap = first.wrap  # not the frame, which the producer may want back
    return Pending(download.wait, lambda: (wrap(download.copy(), info.data_type.plain), call.placements))


def in_order(jobs: Iterator[Result | Pending], window: int) -> Generator[Result, None, None]:
    """The result of each job, with at most `window` unread at a time.

    While this thread starts a job, the device runs the one before, and a worker collects the one
    before that. Only this thread talks to the device: handing its context round costs more than it gains.
    An error from `jobs` comes after the results that precede it.
    """
    pending: deque[Pending] = deque()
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
