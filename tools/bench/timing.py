"""Timing calls side by side."""

import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import gcscale
from gcscale.core.types import Array

from .rows import Row, describe

THREADS = len(os.sched_getaffinity(0))
QUEUED_CALLS = 20
REPEATS = 5


@dataclass(frozen=True)
class Options:
    without: str = ""  # a pattern for the peers to leave out
    compile: bool = False
    shrink: int = 1
    seed: int = 0
    count: int = 40
    budget_s: float = 30.0
    block_s: float = 0.02  # about how long each of the repeats lasts


@dataclass(frozen=True)
class Call:
    """Something to time. `last` turns what `run` returned into its last image, channels last."""

    run: Callable[[], Any]
    last: Callable[[Any], Any] | None = None
    wait: Callable[[], Any] | None = None  # set where `run` only queues work


Peers = Mapping[str, Callable[[], Call | None]]  # a builder gives None if that peer cannot do the job


def seconds_a_call(call: Call, block_s: float, repeats: int = REPEATS) -> float:
    """The median of several blocks of calls. A block of queued calls ends by waiting for the device."""

    def block(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call.run()
        if call.wait:
            call.wait()
        return (time.perf_counter() - start) / calls

    block(2)  # plans, touches memory and compiles, which on a GPU the next few calls may do too
    once = min(block(1), block(1)) if call.wait else block(1)
    calls = max(1, min(QUEUED_CALLS if call.wait else 2000, int(block_s / once)))
    if once > 10 * block_s:
        return statistics.median([once, block(1), block(1)])
    return statistics.median(block(calls) for _ in range(repeats))


def time_peers(row: Row, peers: Peers, options: Options, expected: Array | None, span: float) -> None:
    """Add each peer's time to `row`. Its last image must resemble `expected`, whose values cover `span`."""
    for name, build in peers.items():
        if options.without and re.search(options.without, name, re.IGNORECASE):
            continue
        try:
            call = build()
            if call is None:
                continue
            if expected is not None and call.last:
                result = call.run()
                if call.wait:
                    call.wait()
                actual = np.asarray(call.last(result)).reshape(expected.shape)
                step = max(1, len(expected) // 32)
                error = np.abs(actual[::step].astype(np.float32) - expected[::step]).mean() / span
                # On noise, another cubic is off by 2% and another grid by 15%; an unrelated image by 33%.
                if not error < 0.25:
                    row.notes[name] = f"left out: its result is off by {error:.0%}"
                    continue
                if error > 0.04:
                    row.notes[name] = f"timed, but its result differs by {error:.0%}"
            row.peers[name] = seconds_a_call(call, options.block_s)
        except Exception as failure:  # a peer must never end the run
            row.notes[name] = f"left out: {describe(failure)}"


def mismatch(actual: Array, expected: Array, tolerance: float) -> str:
    """Empty if the arrays agree."""
    error = np.abs(actual.astype(np.float64) - expected).max(initial=0)
    return "" if error <= tolerance else f"off by {error:.3g} from the reference"


def waiter(tensor: Any) -> Callable[[], None] | None:
    """What waits for the work that writes it."""
    if isinstance(tensor, np.ndarray):
        return None
    return (
        gcscale.synchronize if isinstance(tensor, gcscale.GCTensor) else sys.modules["torch"].cuda.synchronize
    )
