"""The lock round a context: one thread at a time has it current, and Ctrl-C cannot leave it held."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from threading import get_ident

from gcscale.gles.current_context import Binding
from gcscale.gles.timeline import Timeline


class ContextLock:
    """It may be taken again while held, and only the outermost `with` does anything.
    `finish` is its last act with the context.

    Python handles a signal on entering a function, before any `try`, so Ctrl-C can skip a whole
    `__exit__`. But a `with` statement drops its exit however it ends, and that unlocks too.
    """

    def __init__(self, binding: Binding, timeline: Timeline, finish: Callable[[], None]) -> None:
        self.mutex = threading.RLock()  # may be held by itself, but then the device must not be locked
        self.held: Callable[[], bool] = self.mutex._is_owned  # type: ignore[attr-defined]
        self._binding, self._timeline, self._finish = binding, timeline, finish
        self.is_open = False  # the thread that holds `mutex` has the context current, and may give commands
        self._interrupted = False
        self._exits: dict[int, object] = {}  # for each thread, a weak reference to its exit

    def is_free(self) -> bool:
        """Whether no thread holds it or waits for it."""
        return not (self._exits or self.held())

    def make_exit(self) -> Callable[..., None]:
        """The `__exit__` of the `with` statement that this thread is about to enter."""
        if self.held():
            return _stay
        leave = partial(self._leave)
        self._exits[get_ident()] = weakref.ref(leave, self._abandon)
        return leave

    def bind(self) -> bool:
        """Make the context current, with the mutex held. Says whether earlier bindings are gone."""
        switched = self._binding.enter() or self._interrupted
        if switched:
            self._timeline.follow()
        self.is_open, self._interrupted = True, False
        return switched

    def _leave(self, *_: object) -> None:
        self._finish()
        self.is_open = False
        self._binding.leave()
        self.mutex.release()
        self._exits.pop(get_ident(), None)

    def _abandon(self, _: object) -> None:
        """The `with` statement has ended by an exception from its own entry or exit."""
        self._exits.pop(get_ident(), None)
        if not self.held():
            return
        try:
            if self.is_open:
                self._timeline.publish()
            self.is_open, self._interrupted = False, True
            self._binding.leave()
        finally:
            self.mutex.release()


def _stay(*_: object) -> None:
    """The exit of an inner `with` statement."""
