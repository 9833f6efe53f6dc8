"""Pooled buffers: on the device, and mapped into the host for staging."""

import ctypes
import weakref
from collections import defaultdict
from typing import TYPE_CHECKING

import moderngl
import numpy as np

from gcscale.core.errors import DeviceError
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.gles import functions as gl
from gcscale.gpu.plan.limits import MARGIN_BYTES

if TYPE_CHECKING:
    from gcscale.gles.device import Device

_MAPPED = gl.MAP_READ | gl.MAP_WRITE | gl.MAP_PERSISTENT | gl.MAP_COHERENT
_IDLE_BUFFERS = 256
_LARGE_BYTES = 32 << 20


class Buffer:
    """Device memory. `release` gives it back to the pool; call it with the device locked.

    Offsets count from the end of its first margin, except those given to `handle` itself.
    """

    origin = MARGIN_BYTES  # where in `handle` its offsets count from
    _imported = False

    def __init__(self, memory: "Memory", size_bytes: int) -> None:
        self.memory, self.size_bytes = memory, size_bytes
        self.handle = self._create()

    @property
    def whole(self) -> "Buffer":
        """The buffer that is all of `handle`."""
        return self

    def write(self, data: bytes | memoryview, offset: int = 0) -> None:
        """Upload to `offset` of `handle`. A shader may still be writing what the buffer last held."""
        device = self.memory.device
        device.timeline.dirty = True
        device.context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)
        self.handle.write(data, offset=offset)

    def release(self) -> None:
        self.memory.put(self)

    def destroy(self) -> None:
        if self._imported:
            self.memory.short_lived.add(self.size_bytes)
            self.memory.device.gl.delete_buffer(self.handle.glo)
            return
        self.handle.orphan(4)  # a deleted buffer lives on while a texture or the other context has it bound
        self.handle.release()

    def _create(self) -> moderngl.Buffer:
        device = self.memory.device
        lasting = self.size_bytes >= _LARGE_BYTES and self.size_bytes not in self.memory.short_lived
        if lasting and type(self) is Buffer and not device.limits.software:
            from gcscale.gles.interop.large_pages import large_page_buffer  # it needs the device's module

            handle: moderngl.Buffer | None = large_page_buffer(device, self.size_bytes)
            if handle is not None:
                self._imported = True
                return handle
        return device.context.buffer(reserve=self.size_bytes)


class Staging(Buffer):
    """A buffer with a host view, `array`, that may be filled and read without the device's lock.

    This is the plain form: `array` is ordinary memory, and `flush` and `fetch` copy.
    """

    array: Array

    def flush(self, size_bytes: int) -> None:
        """Show the device what the host has written."""
        self.write(self.array[:size_bytes].data, MARGIN_BYTES)

    def fetch(self, size_bytes: int) -> None:
        """Wait for the commands before `mark_busy`, and show the host what they wrote."""
        functions = self.memory.device.gl
        self.memory.device.timeline.waited = True
        self.memory.device.context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)
        functions.bind_buffer(gl.COPY_READ_BUFFER, self.handle.glo)
        address = functions.map_range(gl.COPY_READ_BUFFER, MARGIN_BYTES, size_bytes, gl.MAP_READ)
        if address:
            ctypes.memmove(self.array.ctypes.data, address, size_bytes)
        if not (address and functions.unmap(gl.COPY_READ_BUFFER)):
            self.memory.device.check()
            raise DeviceError("the driver lost a buffer's contents; try the call again")

    def mark_busy(self) -> None:
        """The commands so far use this buffer: the host must not touch it until they finish."""

    def wait(self, block: bool = True) -> bool:
        """Whether the commands before `mark_busy` have finished."""
        return True

    def _create(self) -> moderngl.Buffer:
        self.array = np.empty(self.size_bytes - MARGIN_BYTES, np.uint8)
        return super()._create()


class MappedStaging(Staging):
    """`array` is the buffer's own memory, mapped for life."""

    _mark = 0

    def flush(self, size_bytes: int) -> None:
        pass

    def fetch(self, size_bytes: int) -> None:
        self.wait()

    def mark_busy(self) -> None:
        self._mark = self.memory.device.timeline.mark()

    def wait(self, block: bool = True) -> bool:
        return self.memory.device.timeline.wait(self._mark, block)

    def destroy(self) -> None:
        self.wait()
        self.memory.mapped.discard(self)
        self.memory.device.gl.delete_buffer(self.handle.glo)

    def _create(self) -> moderngl.Buffer:
        device = self.memory.device
        name = device.gl.generate(device.gl.gen_buffers)
        device.gl.bind_buffer(gl.COPY_WRITE_BUFFER, name)
        device.gl.buffer_storage(gl.COPY_WRITE_BUFFER, self.size_bytes, None, _MAPPED | gl.CLIENT_STORAGE)
        address = device.gl.map_range(gl.COPY_WRITE_BUFFER, 0, self.size_bytes, _MAPPED)
        if not address:
            device.gl.delete_buffer(name)
            device.check()
            raise DeviceError(f"cannot map {self.size_bytes} bytes of staging memory; free some memory")
        mapped = (ctypes.c_ubyte * self.size_bytes).from_address(address)
        self.array = np.frombuffer(memoryview(mapped), np.uint8)[MARGIN_BYTES:]
        self.memory.mapped.add(self)
        return device.context.external_buffer(name, self.size_bytes)


class Memory:
    """A device's pool. Idle buffers are kept up to a bound, and the longest idle go first."""

    def __init__(self, device: "Device") -> None:
        self.device = device
        self.idle_limit_bytes = min(2 * device.limits.storage_block_bytes, 1 << 30)
        self.idle_bytes = 0
        self.live_buffers = 0
        self.live_bytes = 0
        self.deleted_large = False  # the device sees to it that the driver lets go of it too
        # Sizes that the pool has had to let go. Importing takes 30 ms a gigabyte, where GL reuses its own.
        self.short_lived: set[int] = set()
        self.mapped: weakref.WeakSet[Buffer] = weakref.WeakSet()
        # Ordered sets. They are changed together with no call between, where Ctrl-C could part them.
        self._idle: defaultdict[tuple[type, int], dict[Buffer, None]] = defaultdict(dict)
        self._by_age: dict[Buffer, dict[Buffer, None]] = {}  # each with its set in `_idle`

    def take(self, size_bytes: int) -> Buffer:
        size_bytes = size_class(size_bytes)
        idle = self._idle[Buffer, size_bytes]
        return self._claim(next(reversed(idle))) if idle else self._create(Buffer, size_bytes)

    def take_staging(self, size_bytes: int) -> Staging:
        """A staging buffer that no queued command uses."""
        size_bytes = size_class(size_bytes)
        kind = MappedStaging if self.device.limits.persistent_mapping else Staging
        idle = self._idle[kind, size_bytes]
        # With two in turn, the host fills one while the device reads the other.
        if isinstance(oldest := next(iter(idle), None), Staging) and oldest.wait(block=len(idle) > 1):
            self._claim(oldest)
            return oldest
        created = self._create(kind, size_bytes)
        assert isinstance(created, Staging)
        return created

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

    def abandon(self) -> bool:
        """Forget the idle buffers of a context that is to go. Says whether no mapped one is in use."""
        self._idle.clear()
        self._by_age.clear()
        self.idle_bytes = 0
        return not self.mapped

    def copy(self, src: Buffer, src_offset: int, dst: Buffer, dst_offset: int, size_bytes: int) -> None:
        context = self.device.context
        self.device.timeline.dirty = True
        context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)
        context.copy_buffer(
            dst.handle,
            src.handle,
            size_bytes,
            read_offset=src.origin + src_offset,
            write_offset=dst.origin + dst_offset,
        )

    def _claim(self, buffer: Buffer) -> Buffer:
        del self._by_age[buffer][buffer], self._by_age[buffer]
        self.idle_bytes -= buffer.size_bytes
        return buffer

    def _create(self, kind: type[Buffer], size_bytes: int) -> Buffer:
        self.device.check()  # an earlier command's error must not pass for this one's
        idle_bytes = self.idle_bytes
        try:
            return self._create_once(kind, size_bytes)
        except DeviceError:
            if self.idle_bytes == idle_bytes:
                raise
        return self._create_once(kind, size_bytes)  # running out of memory has emptied the pool

    def _create_once(self, kind: type[Buffer], size_bytes: int) -> Buffer:
        self.device.timeline.dirty = True  # the other context may use it only after a fence
        buffer = kind(self, size_bytes)
        self.live_buffers += 1
        self.live_bytes += size_bytes
        try:
            self.device.check()
        except DeviceError:
            self._destroy(buffer)
            raise
        return buffer

    def _destroy(self, buffer: Buffer) -> None:
        self.live_buffers -= 1
        self.live_bytes -= buffer.size_bytes
        self.device.last_dispatch = None
        self.deleted_large |= buffer.size_bytes >= _LARGE_BYTES
        buffer.destroy()


def size_class(size_bytes: int) -> int:
    """Sizes, with their margins, are rounded up by an eighth at most, so that near ones share buffers."""
    size_bytes += 2 * MARGIN_BYTES
    return ceil_to_multiple(size_bytes, min(max(4096, 1 << max(size_bytes.bit_length() - 4, 0)), 16 << 20))
