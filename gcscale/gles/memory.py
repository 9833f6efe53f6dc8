"""Pooled buffers: on the device, and mapped into the host for staging."""

import ctypes
import weakref
from collections import deque
from typing import Any

import moderngl
import numpy as np

from gcscale.core.errors import DeviceError
from gcscale.gles import functions as gl
from gcscale.gles.binding_points import LARGE_BYTES
from gcscale.gpu.memory import B, Buffer, BufferPool, Staging, size_class
from gcscale.gpu.plan.limits import MARGIN_BYTES

_MAPPED = gl.MAP_READ | gl.MAP_WRITE | gl.MAP_PERSISTENT | gl.MAP_COHERENT
# Where a persistent mapping is known to be cached. On boards it is often write-combined, and then each
# narrow or repeated read goes to memory.
_CACHED_MAPPINGS = ("software", "nvidia", "amd", "intel")
_CONSTANTS_IN_FLIGHT = 64  # two full batches of queued calls
BRIEF_BYTES, _BRIEF_BUFFERS = 64 << 10, 16  # see `upload_briefly`


class GLBuffer(Buffer):
    """The host waits for a buffer's last use before it writes. GL should order glBufferSubData after the
    dispatches that read the buffer, but on a busy GPU NVIDIA's driver has let it overtake them."""

    mark = 0  # in the timeline, of its last use

    def __init__(self, memory: "GLPool", size_bytes: int) -> None:
        super().__init__(memory, size_bytes)
        self.handle = self._create()

    def write(self, data: bytes | memoryview, offset: int = 0) -> None:
        device = self.memory.device
        self.wait()
        device.timeline.dirty = True
        device.context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)  # a shader may have written what it held
        self.handle.write(data, offset=self.origin + offset)

    def mark_busy(self, *, written: bool = False) -> None:
        self.mark, self.is_marked = self.memory.device.timeline.mark(), True

    def wait(self, block: bool = True) -> bool:
        return bool(self.memory.device.timeline.wait(self.mark, block))

    def release(self) -> None:
        if not isinstance(self, Staging):  # which is marked as soon as its own commands have been given
            self.mark_busy()
        super().release()

    def destroy(self) -> None:
        self.handle.orphan(4)  # a deleted buffer lives on while a texture or the other context has it bound
        self.handle.release()

    def _create(self) -> moderngl.Buffer:
        handle: moderngl.Buffer = self.memory.device.context.buffer(reserve=self.size_bytes)
        return handle


class Constants(GLBuffer):
    """A launch's parameters and tables. No shader writes these, so rewriting one takes no barrier."""


class CopiedStaging(GLBuffer, Staging):
    """`array` is ordinary memory, and `flush` and `fetch` copy."""

    _usage, _maybe_mapped = gl.STATIC_DRAW, False

    def flush(self, size_bytes: int) -> None:
        self.write(self.array[:size_bytes].data)

    def fetch(self, size_bytes: int) -> None:
        functions = self.memory.device.gl
        self.memory.device.timeline.waited = True
        self.memory.device.context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)
        functions.bind_buffer(gl.COPY_READ_BUFFER, self.handle.glo)
        self._maybe_mapped = True
        address = functions.map_range(gl.COPY_READ_BUFFER, MARGIN_BYTES, size_bytes, gl.MAP_READ)
        if address:
            ctypes.memmove(self.array.ctypes.data, address, size_bytes)
        if not (address and functions.unmap(gl.COPY_READ_BUFFER)):
            self.memory.device.check()
            raise DeviceError("the driver lost a buffer's contents; try the call again")
        self._maybe_mapped = False

    def release(self) -> None:
        if self._maybe_mapped:  # by a `fetch` that Ctrl-C cut short; new storage starts unmapped
            self._renew_storage()
            self._maybe_mapped = False
        super().release()

    def _renew_storage(self) -> None:
        functions = self.memory.device.gl
        functions.bind_buffer(gl.COPY_WRITE_BUFFER, self.handle.glo)
        functions.buffer_data(gl.COPY_WRITE_BUFFER, self.size_bytes, None, self._usage)

    def _create(self) -> moderngl.Buffer:
        self.array, self.handle = np.empty(self.size_bytes - MARGIN_BYTES, np.uint8), super()._create()
        self._renew_storage()
        return self.handle


class ReadBackStaging(CopiedStaging):
    """Telling the driver that the host will read it earns it cached memory, where there is any."""

    _usage = gl.STREAM_READ


class MappedStaging(GLBuffer, Staging):
    """`array` is the buffer's own memory, mapped for life."""

    def mark_busy(self, *, written: bool = False) -> None:
        if written:
            self.memory.device.context.memory_barrier(gl.CLIENT_MAPPED_BARRIER)
        super().mark_busy()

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
        self.map_array(address)
        self.memory.mapped.add(self)
        handle: moderngl.Buffer = device.context.external_buffer(name, self.size_bytes)
        return handle


class GLPool(BufferPool):
    def __init__(self, device: Any) -> None:
        super().__init__(device, min(2 * device.limits.storage_block_bytes, 1 << 30))
        self.mapped: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._brief: deque[GLBuffer] = deque()

    def take(self, size_bytes: int) -> GLBuffer:
        return self._take_newest(GLBuffer, size_bytes)

    def take_staging(self, size_bytes: int, *, download: bool = False) -> Staging:
        limits = self.device.limits
        if download and not (limits.persistent_mapping and limits.profile.name in _CACHED_MAPPINGS):
            return self._take_unused(ReadBackStaging, size_bytes)
        kind: type[Staging] = MappedStaging if limits.persistent_mapping else CopiedStaging
        return self._take_unused(kind, size_bytes)

    def upload_constants(self, data: bytes) -> GLBuffer:
        buffer = self._take_unused(Constants, len(data), _CONSTANTS_IN_FLIGHT)
        self.device.timeline.dirty = True
        buffer.handle.write(data, buffer.origin)
        return buffer

    def upload_briefly(self, data: bytes) -> GLBuffer:
        """For constants that only the commands before the next fence read. They go into a ring of buffers."""
        ring, timeline = self._brief, self.device.timeline
        if len(ring) < _BRIEF_BUFFERS:
            ring.append(self._create(Constants, size_class(BRIEF_BYTES)))
        else:
            # Asking the driver about a fence is slow, so one wait frees half the ring.
            if not timeline.has_reached(ring[0].mark):
                ring[_BRIEF_BUFFERS // 2].wait()
            ring.rotate(-1)
        buffer, timeline.dirty = ring[-1], True
        buffer.mark = timeline.mark()
        buffer.handle.write(data, buffer.origin)
        return buffer

    def abandon(self) -> bool:
        """Forget the idle buffers of a context that is to go. Says whether no mapped one is in use."""
        self._idle.clear()
        self._by_age.clear()
        self.idle_bytes = 0
        return not self.mapped

    def copy(self, src: GLBuffer, src_offset: int, dst: GLBuffer, dst_offset: int, size_bytes: int) -> None:
        context = self.device.context
        self.device.timeline.dirty = True
        context.memory_barrier(gl.BUFFER_UPDATE_BARRIER)
        context.copy_buffer(
            dst.handle, src.handle, size_bytes, src.origin + src_offset, dst.origin + dst_offset
        )

    def _allocate(self, kind: type[B], size_bytes: int) -> B:
        self.device.check()  # an earlier command's error must not pass for this one's
        self.device.timeline.dirty = True  # the other context may use it only after a fence
        buffer = kind(self, size_bytes)
        try:
            self.device.check()
        except DeviceError:
            buffer.destroy()
            raise
        return buffer

    def _destroy(self, buffer: Buffer) -> None:
        self.device.last_dispatch = None
        self.device.binding_points.may_hold_large |= buffer.size_bytes >= LARGE_BYTES
        super()._destroy(buffer)
