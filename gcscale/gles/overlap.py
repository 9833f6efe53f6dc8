"""Which queued calls may run at once. A barrier costs a GPU as much as a small resize does."""

from collections.abc import Callable, Sequence

from gcscale.gles.memory import GLBuffer


class Overlap:
    """The buffers that dispatches have used since the last barrier. Use it with the device locked."""

    def __init__(self, barrier: Callable[[], None]) -> None:
        self._barrier = barrier
        self.written: dict[GLBuffer, bool] = {}  # for each, whether it was written as well as read

    def admit(self, src: GLBuffer, dst: GLBuffer, others: Sequence[GLBuffer] = ()) -> None:
        """Order the next dispatch after those whose buffers it shares, unless both only read them."""
        if dst in self.written or self.written.get(src) or (others and any(map(self.written.get, others))):
            self.end()
        for other in others:
            self.written[other] = False
        self.written[src], self.written[dst] = False, True

    def end(self) -> None:
        """Order whatever comes next after all of them."""
        if self.written:
            self._barrier()
            self.written.clear()
