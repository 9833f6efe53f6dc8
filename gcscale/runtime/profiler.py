"""Where the time of each workload goes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal

Phase = Literal["upload", "kernel", "download"]
# Called after each run, with its `TimedRun`, its workload, and the operands that it read and wrote.
Listener = Callable[..., None]


@dataclass(frozen=True)
class TimedRun:
    """One run of one workload. Times are wall-clock seconds."""

    backend: str
    variant: str
    upload_seconds: float
    kernel_seconds: float
    download_seconds: float

    @property
    def total_seconds(self) -> float:
        return self.upload_seconds + self.kernel_seconds + self.download_seconds


@dataclass(eq=False)
class Timings:
    records: list[TimedRun] = field(default_factory=list)

    def report(self) -> str:
        """A table with a line for each run."""
        lines = [f"{'backend':<10}{'upload ms':>10}{'kernel ms':>12}{'download ms':>13}  variant"]
        lines += [
            f"{each.backend:<10}{each.upload_seconds * 1e3:>10.3f}{each.kernel_seconds * 1e3:>12.3f}"
            f"{each.download_seconds * 1e3:>13.3f}  {each.variant}"
            for each in self.records
        ]
        return "\n".join(lines)

    __str__ = report


class Stopwatch:
    """Shares out one run's time. What follows the last lap counts as kernel time."""

    def __init__(self) -> None:
        self.seconds: dict[Phase, float] = {"upload": 0.0, "kernel": 0.0, "download": 0.0}
        self._last = perf_counter()

    def lap(self, phase: Phase) -> None:
        """Add the time since the last lap to `phase`. Wait for the device first."""
        now = perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now


active: list[Listener] = []  # changed in place, so that `if active` is all that a run pays
_running = threading.local()


@contextmanager
def profile() -> Iterator[Timings]:
    """Record every workload that runs, on any thread, until the `with` statement ends."""
    timings = Timings()
    with listening(lambda record, *_: timings.records.append(record)):
        yield timings


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    active.append(listener)
    try:
        yield
    finally:
        active.remove(listener)


def stopwatch() -> Stopwatch | None:
    """For a workload with phases: this run's stopwatch, or None when nobody is profiling."""
    return getattr(_running, "stopwatch", None) if active else None


def timed(workload: Any, run: Callable[..., None], *operands: Any) -> None:
    """Call `run`, and tell each listener of it."""
    listeners = list(active)
    watch = _running.stopwatch = Stopwatch()
    try:
        run(*operands)
    finally:
        _running.stopwatch = None
    watch.lap("kernel")
    record = TimedRun(workload.backend, workload.variant, *watch.seconds.values())
    for listener in listeners:
        listener(record, workload, *operands)
