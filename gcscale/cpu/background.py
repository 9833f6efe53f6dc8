"""Work that an interruption must not leave half done."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run_in_background(work: Callable[[threading.Event], _Result]) -> _Result:
    """Call `work` on a thread of its own, and wait for it.

    Signal handlers run only on the main thread. So Ctrl-C ends the wait at once, but never breaks into an
    import of Numba or llvmlite, which would then stay broken. The event tells `work` that nobody is waiting.
    """
    abandoned, outcome = threading.Event(), list[Any]()

    def attempt() -> None:
        try:
            outcome.extend((work(abandoned), None))
        except BaseException as error:
            outcome.extend((None, error))
        finished.release()

    finished = threading.Lock()  # an interrupted `Thread.join` can mark a running thread as ended
    finished.acquire()
    try:
        try:
            threading.Thread(target=attempt, name="gcscale-compiler", daemon=False).start()
        except RuntimeError:  # the process may start no more threads, or is exiting
            attempt()
        finished.acquire()
    finally:
        abandoned.set()
    result: _Result = outcome[0]
    if outcome[1] is not None:
        raise outcome[1]
    return result
