"""Fences: what the device has finished, and the order of commands across our two contexts."""

from collections import deque

from gcscale.gles import functions
from gcscale.gles.functions import Functions

_WAIT_NS = 100_000_000  # waits are cut into pieces so that Ctrl-C is seen
_KEPT_FENCES = 16


class Timeline:
    """A mark stands for the commands before it. Use it with the device locked."""

    def __init__(self, gl: Functions) -> None:
        self.dirty = False  # commands have been given since the last fence
        self.waited = False  # the host has waited for results since the device last asked about resets
        self._gl = gl
        self._fences: deque[tuple[int, int]] = deque()  # mark and fence, oldest first
        self._published = self._finished = 0

    def mark(self) -> int:
        return self._published + self.dirty

    def publish(self) -> None:
        """Send the commands so far to the device, with a fence after them."""
        if self.dirty:
            fence = self._gl.fence(functions.COMMANDS_COMPLETE, 0)
            self._gl.flush()  # another context would wait for ever on a fence that was never sent
            self._published, self.dirty = self._published + 1, False
            self._fences.append((self._published, fence))
            if len(self._fences) > _KEPT_FENCES:  # a later fence serves for it
                self._gl.delete_fence(self._fences.popleft()[1])

    def follow(self) -> None:
        """Make the current context wait for what the other one was given."""
        if self._fences:
            self._gl.wait_on_device(self._fences[-1][1], 0, functions.TIMEOUT_IGNORED)

    def has_reached(self, mark: int) -> bool:
        """Whether an earlier wait has shown that the device is past `mark`. It makes no GL call."""
        return mark <= self._finished

    def wait(self, mark: int, block: bool = True) -> bool:
        """Whether the device has reached `mark`."""
        if mark <= self._finished:
            return True
        if mark > self._published:
            self.publish()
        reached, fence = next((each for each in self._fences if each[0] >= mark), (mark, 0))
        while fence and self._gl.wait_on_host(fence, 0, _WAIT_NS * block) == functions.TIMEOUT_EXPIRED:
            if not block:
                return False
        self._finished, self.waited = reached, True
        return True
