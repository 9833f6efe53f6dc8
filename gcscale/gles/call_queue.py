"""Calls that wait on the host while the device is busy.

Handing commands to the device costs it more time than a small resize does, so waiting calls go together:
on an H100 that saves 6 of a small call's 21 µs. They all run before the device is next locked, and nothing
can see a result without locking it.
"""

import copy
from collections import deque
from collections.abc import Sequence
from threading import get_ident
from time import perf_counter

from gcscale.core.errors import DeviceError
from gcscale.gles.launch import GLLaunch
from gcscale.gles.memory import GLBuffer

_MOST_CALLS, _MOST_SECONDS = 32, 2e-3
_HANDOVER_SECONDS = 20e-6  # for a batch of commands
_ISSUE_SECONDS = 4e-6  # for the host to give one call's
_TRUSTED = 0.6  # of an estimate: a device that has run dry costs more than one more batch does

QueuedCall = tuple[GLLaunch, Sequence[GLBuffer], int]  # the last is the calling thread


class CallQueue:
    """Hold the device's mutex to change it, and its whole lock to run it."""

    def __init__(self) -> None:
        self.calls: deque[QueuedCall] = deque()
        self.seconds = 0.0  # that the calls will take, as estimated
        self.busy_until = 0.0
        self.unreported: dict[int, DeviceError] = {}  # for each thread, what failed behind its back

    def add(self, call: QueuedCall) -> bool:
        """Whether the calls may go on waiting."""
        self.calls.append(call)
        self.seconds += call[0].seconds
        count = len(self.calls)
        busy = perf_counter() + count * _ISSUE_SECONDS < self.busy_until
        return busy and self.seconds < _MOST_SECONDS and count < _MOST_CALLS

    def withdraw(self, call: QueuedCall) -> None:
        self.calls = deque(each for each in self.calls if each is not call)

    def note_handed_over(self, seconds: float) -> None:
        """The device has been given this much more work."""
        self.busy_until = max(perf_counter(), self.busy_until) + _TRUSTED * seconds + _HANDOVER_SECONDS

    def run(self) -> None:
        calls, self.seconds = self.calls, 0.0
        while calls:
            launch, buffers, thread = call = calls[0]
            try:
                del calls[0]
                launch.run(buffers)
            except KeyboardInterrupt:  # its caller has returned, so it has to be done
                calls.appendleft(call)
                raise
            except DeviceError as error:
                if thread != get_ident():  # or it would take the output for a result
                    self.unreported[thread] = copy.copy(error)
                raise
