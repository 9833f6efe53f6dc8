"""Device memory, and the pool that keeps it for reuse. A driver supplies the kinds of buffer."""

import ctypes
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from gcscale.core.errors import DeviceError, GCScaleError
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.gpu.plan.limits import MARGIN_BYTES

_IDLE_BUFFERS = 256
B = TypeVar("B", bound="Buffer")


class Buffer(ABC):
    """Offsets count from the end of its first margin. Call its methods with the device locked."""

    origin = MARGIN_BYTES  # where offset 0 lies in the driver's own object

    def __init__(self, memory: Any, size_bytes: int) -> None:
        """`memory` is its pool, and `size_bytes` includes both margins."""
        self.memory, self.size_bytes = memory, size_bytes

    @property
    def whole(self) -> "Buffer":
        """The largest buffer that this is part of and that one dispatch can read."""
        return self

    @abstractmethod
    def write(self, data: bytes | memoryview, offset: int = 0) -> None:
        """Queue an upload. `data` may be reused at once."""

    @abstractmethod
    def destroy(self) -> None: ...

    def release(self) -> None:
        """Give it back to the pool."""
        self.memory.put(self)


class Staging(Buffer):
    """A buffer with a host view, `array`, that may be filled and read without the device's lock."""

    array: Array
    is_marked = False  # whether `mark_busy` has been called since it left the pool

    def release(self) -> None:
        if not self.is_marked:  # Ctrl-C may have come between a command and its mark
            self.mark_busy()
        self.is_marked = False
        self.memory.put(self)

    def map_array(self, address: int) -> None:
        mapped = (ctypes.c_ubyte * self.size_bytes).from_address(address)
        self.array = np.frombuffer(memoryview(mapped), np.uint8)[MARGIN_BYTES:]

    def flush(self, size_bytes: int) -> None:
        """Show the device what the host has written."""

    def fetch(self, size_bytes: int) -> None:
        """Wait for the commands before `mark_busy`, and show the host what they wrote."""
        self.wait()

    def mark_busy(self, *, written: bool = False) -> None:
        """The host must not touch it until the commands so far finish. `written` is by a shader."""

    def wait(self, block: bool = True) -> bool:
        """Whether the commands before `mark_busy` have finished."""
        return True


class Lease:
    """Owns a buffer, and gives it back when the last holder lets go. Work queued on it still runs."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer: Any = buffer

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():  # this module's names may be gone
            return
        try:  # noqa: SIM105 - contextlib.suppress would take as long again, on every call with new boxes
            give_back(self.buffer)
        except GCScaleError:
            pass


def give_back(buffer: Buffer) -> None:
    """Safe from finalisers, on any thread."""
    memory = buffer.memory
    memory.device.drop(buffer, promptly=buffer.size_bytes > memory.idle_limit_bytes // 8)


class BufferPool(ABC):
    """Idle buffers are kept up to a bound, and the longest idle go first. Use it with the device locked."""

    def __init__(self, device: Any, idle_limit_bytes: int) -> None:
        self.device, self.idle_limit_bytes = device, idle_limit_bytes
        self.idle_bytes = self.live_bytes = self.live_buffers = 0
        self.lent: dict[int, Staging] = {}  # the buffers under users' staging arrays, by address
        # Ordered sets. They are changed together with no call between, where Ctrl-C could part them.
        self._idle: defaultdict[tuple[type, int], dict[Any, None]] = defaultdict(dict)
        self._by_age: dict[Buffer, dict[Any, None]] = {}  # each with its set in `_idle`

    @abstractmethod
    def take(self, size_bytes: int) -> Buffer: ...

    @abstractmethod
    def take_staging(self, size_bytes: int, *, download: bool = False) -> Staging:
        """A staging buffer that no queued command uses. With `download`, the host is to read it."""

    @abstractmethod
    def copy(self, src: Any, src_offset: int, dst: Any, dst_offset: int, size_bytes: int) -> None: ...

    def put(self, buffer: Buffer) -> None:
        if buffer.size_bytes > self.idle_limit_bytes:
            self._destroy(buffer)
            return
        idle = self._idle[type(buffer), buffer.size_bytes]
        idle[buffer], self._by_age[buffer] = None, idle
        self.idle_bytes += buffer.size_bytes
        self.trim(self.idle_limit_bytes)

    def trim(self, limit_bytes: int) -> None:
        while self.idle_bytes > limit_bytes or len(self._by_age) > _IDLE_BUFFERS:
            self._destroy(self._claim(next(iter(self._by_age))))

    def _take_newest(self, kind: type[B], size_bytes: int) -> B:
        size_bytes = size_class(size_bytes)
        idle = self._idle[kind, size_bytes]
        return self._claim(next(reversed(idle))) if idle else self._create(kind, size_bytes)

    def _take_unused(self, kind: type[B], size_bytes: int, in_flight: int = 2) -> B:
        """Of a kind that has `wait`. It waits only where `in_flight` are busy: with two in turn, the host
        fills one while the device reads the other.

        Where no buffer of this size is idle, one up to twice as large will do. A data set brings a new size
        with every call, and pinning memory takes several times as long as filling it.
        """
        size_bytes = size_class(size_bytes)
        idle: Collection[Any] = self._idle[kind, size_bytes]
        if len(idle) < in_flight and not (idle and next(iter(idle)).wait(block=False)):
            sizes = range(size_bytes, 2 * size_bytes + 1)
            idle = [each for each in self._by_age if type(each) is kind and each.size_bytes in sizes]
        oldest: Any = next(iter(idle), None)
        if oldest is not None and oldest.wait(block=len(idle) >= in_flight):
            unused: B = self._claim(oldest)
            return unused
        return self._create(kind, size_bytes)

    def _claim(self, buffer: B) -> B:
        del self._by_age[buffer][buffer], self._by_age[buffer]
        self.idle_bytes -= buffer.size_bytes
        return buffer

    def _create(self, kind: type[B], size_bytes: int) -> B:
        idle_bytes = self.idle_bytes
        try:
            buffer = self._allocate(kind, size_bytes)
        except DeviceError:
            if self.idle_bytes == idle_bytes:
                raise
            buffer = self._allocate(kind, size_bytes)  # running out of memory has emptied the pool
        self.live_buffers += 1
        self.live_bytes += size_bytes
        return buffer

    def _allocate(self, kind: type[B], size_bytes: int) -> B:
        return kind(self, size_bytes)

    def _destroy(self, buffer: Buffer) -> None:
        self.live_buffers -= 1
        self.live_bytes -= buffer.size_bytes
        buffer.destroy()


@lru_cache(maxsize=256)
def size_class(size_bytes: int) -> int:
    """Sizes, with their margins, are rounded up by an eighth at most, so that near ones share buffers."""
    size_bytes += 2 * MARGIN_BYTES
    return ceil_to_multiple(size_bytes, min(max(4096, 1 << max(size_bytes.bit_length() - 4, 0)), 16 << 20))
