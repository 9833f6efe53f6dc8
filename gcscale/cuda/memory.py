"""CUDA memory. Each stream has a pool of its own, so a buffer that is given back can be reused at once."""

from typing import Any, ClassVar

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.cuda.api import OutOfMemoryError, check, cu
from gcscale.gpu.memory import B, Buffer, BufferPool, Staging, size_class
from gcscale.gpu.plan.limits import MARGIN_BYTES

_IDLE_BYTES = 256 << 20
_INLINE_BYTES = 64 << 10  # up to this, the driver puts an upload in the stream itself and waits for nothing
_UPLOADS_IN_FLIGHT = 64


class Address:
    """A caller's memory, in place of a buffer. `origin` is the address of offset 0."""

    __slots__ = ("origin",)
    whole: ClassVar[Any]  # all of memory

    def __init__(self, origin: int) -> None:
        self.origin = origin


Address.whole = Address(0)


class CudaBuffer(Buffer):
    def __init__(self, memory: "CudaPool", size_bytes: int) -> None:
        super().__init__(memory, size_bytes)
        self._address = self._allocate()
        self.origin = self._address + MARGIN_BYTES
        memory.allocations[self._address] = self._free

    @property
    def whole(self) -> Any:
        return Address.whole

    def write(self, data: bytes | memoryview, offset: int = 0) -> None:
        self.memory.upload(self, offset, np.frombuffer(data, np.uint8))

    def destroy(self) -> None:
        if self.memory.allocations.pop(self._address, None):
            self._free(self._address)  # which waits for the work that uses it

    def _allocate(self) -> int:
        return int(check(cu.cuMemAlloc(self.size_bytes)))

    _free = staticmethod(cu.cuMemFree)


class PinnedStaging(CudaBuffer, Staging):
    """Host memory that the GPU reads and writes at the same address."""

    def mark_busy(self, *, written: bool = False) -> None:
        check(cu.cuEventRecord(self._event, self.memory.device.stream))
        self.is_marked = True

    def wait(self, block: bool = True) -> bool:
        if block:
            check(cu.cuEventSynchronize(self._event))
        return block or not cu.cuEventQuery(self._event)[0]

    def destroy(self) -> None:
        self.wait()
        cu.cuEventDestroy(self._event)
        super().destroy()

    def _allocate(self) -> int:
        self._event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        address = int(check(cu.cuMemHostAlloc(self.size_bytes, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
        self.map_array(address)
        return address

    _free = staticmethod(cu.cuMemFreeHost)


class CudaPool(BufferPool):
    def __init__(self, device: Any) -> None:
        super().__init__(device, _IDLE_BYTES)
        self.allocations: dict[int, Any] = {}  # for each address, how to free it
        self._orphans = device.context.orphans
        self._brief: CudaBuffer | None = None

    def abandon(self) -> None:
        """Leave all the memory to be freed later, with the context current. Safe on any thread."""
        while self.allocations:
            self._orphans.append(self.allocations.popitem())

    __del__ = abandon

    def take(self, size_bytes: int) -> CudaBuffer:
        return self._take_newest(CudaBuffer, size_bytes)

    take_scratch = take  # memory that only kernels write

    def take_staging(self, size_bytes: int, *, download: bool = False) -> Staging:
        return self._take_unused(PinnedStaging, size_bytes)

    def copy(self, src: Any, src_offset: int, dst: Any, dst_offset: int, size_bytes: int) -> None:
        to, source = dst.origin + dst_offset, src.origin + src_offset
        check(cu.cuMemcpyAsync(to, source, size_bytes, self.device.stream))

    def upload_briefly(self, data: bytes) -> int:
        """The address of `data`, until the stream reaches the next such upload; or 0 if it is too large."""
        if len(data) > _INLINE_BYTES:
            return 0
        buffer = self._brief = self._brief or self.take(_INLINE_BYTES)
        check(cu.cuMemcpyHtoDAsync(buffer.origin, data, len(data), self.device.stream))
        return buffer.origin

    def upload(self, dst: CudaBuffer, offset: int, data: Any) -> None:
        if len(data) <= _INLINE_BYTES:
            check(cu.cuMemcpyHtoDAsync(dst.origin + offset, data, len(data), self.device.stream))
            return
        stage = self._take_unused(PinnedStaging, len(data), _UPLOADS_IN_FLIGHT)
        stage.array[: len(data)] = data
        self.copy(stage, 0, dst, offset, len(data))
        stage.mark_busy()
        stage.release()

    def _allocate(self, kind: type[B], size_bytes: int) -> B:
        self.device.context.free_orphans()
        try:
            return kind(self, size_bytes)
        except OutOfMemoryError:
            self.trim(0)
            raise


class GraphPool(CudaPool):
    """The memory of calls that are captured in a CUDA graph. It all lasts as long as the graph does.

    Tables are uploaded now, not as nodes of the graph, so their buffers must never be reused.
    """

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self._scratch: set[Buffer] = set()

    def take(self, size_bytes: int) -> CudaBuffer:
        return self._create(CudaBuffer, size_class(size_bytes))

    def take_scratch(self, size_bytes: int) -> CudaBuffer:
        buffer = super().take_scratch(size_bytes)
        self._scratch.add(buffer)
        return buffer

    def take_staging(self, size_bytes: int, *, download: bool = False) -> Staging:
        raise ArgumentError(
            "a CUDA graph cannot capture a host array; copy it into a CUDA tensor before the replay"
        )

    def put(self, buffer: Buffer) -> None:
        if buffer in self._scratch:
            super().put(buffer)

    def trim(self, limit_bytes: int) -> None:
        pass

    def copy(self, src: Any, src_offset: int, dst: Any, dst_offset: int, size_bytes: int) -> None:
        self._copy_now(dst.origin + dst_offset, src.origin + src_offset, size_bytes)

    def upload_briefly(self, data: bytes) -> int:
        return 0

    def upload(self, dst: CudaBuffer, offset: int, data: Any) -> None:
        self._copy_now(dst.origin + offset, data.ctypes.data, len(data))

    def _copy_now(self, dst: int, src: int, size_bytes: int) -> None:
        stream = self.device.context.own_stream
        check(cu.cuMemcpyAsync(dst, src, size_bytes, stream))
        check(cu.cuStreamSynchronize(stream))

    def _allocate(self, kind: type[B], size_bytes: int) -> B:
        """With no freeing first, which would wait for the stream that is being captured."""
        return kind(self, size_bytes)

    def _destroy(self, buffer: Buffer) -> None:
        pass
