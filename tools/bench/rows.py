"""One measured comparison, and how it reads."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field


@dataclass
class Row:
    """Times are seconds a call."""

    work: str
    ours: float = math.nan
    peers: dict[str, float] = field(default_factory=dict)
    floor: float | None = None  # the bytes that must move, over the measured copy rate
    target: float | None = None
    fault: str = ""  # why gcscale's result does not count
    notes: dict[str, str] = field(default_factory=dict)  # peers that were left out, or that differ
    variant: str = ""
    section: str = ""
    name: str = ""

    @property
    def best_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def best(self) -> float | None:
        return min(self.peers.values(), default=None)

    @property
    def speedup(self) -> float | None:
        return self.best / self.ours if self.best and not self.fault else None

    @property
    def overrun(self) -> float:
        """The time as a multiple of the target: what the sweep sorts by."""
        return math.inf if self.fault else self.ours / self.target if self.target else 0.0

    @property
    def verdict(self) -> str:
        if self.fault:
            return "FAILED"
        return "" if self.target is None else "met" if self.overrun <= 1 else f"{self.overrun:.2f}x over"

    def line(self) -> str:
        parts = [f"{self.name:<5} {self.work}: {duration(self.ours)}"]
        if self.speedup:
            parts.append(f"{self.speedup:.2f}x")
        if self.target:
            parts.append(f"target {duration(self.target)} {self.verdict}")
        if self.floor:
            parts.append(f"floor {duration(self.floor)}")
        ranked = sorted(self.peers.items(), key=lambda peer: peer[1])
        parts.append(", ".join(f"{name} {duration(seconds)}" for name, seconds in ranked))
        parts += [self.variant, self.fault and f"FAILED: {self.fault}"]
        return " | ".join(filter(None, parts))


Rows = Iterator[tuple[str, Callable[[], Row]]]


def duration(seconds: float | None) -> str:
    if seconds is None or math.isnan(seconds):
        return "-"
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def mean_speedup(rows: Iterable[Row]) -> float | None:
    """The geometric mean, over the rows that have a peer."""
    logs = [math.log(row.speedup) for row in rows if row.speedup]
    return math.exp(sum(logs) / len(logs)) if logs else None


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:160]
