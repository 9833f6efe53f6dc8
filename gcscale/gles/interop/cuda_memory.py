"""Memory that CUDA allocates and GL imports."""

import itertools
from contextlib import ExitStack
from ctypes import CFUNCTYPE, byref, c_int, c_ssize_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from gcscale.core.errors import DeviceError
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.gles.device import Device
from gcscale.gles.functions import COPY_WRITE_BUFFER
from gcscale.gles.interop.cuda_driver import check, cu

_OPAQUE_FD, _ATTEMPTS = 0x9586, 64
_POSIX_FD = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


class Block(NamedTuple):
    """One allocation, cut into equal slots."""

    address: int
    memory_object: int
    slot_bytes: int
    slots: int
    free_offsets: list[int]
    undo: ExitStack


class Slot(NamedTuple):
    block: Block
    offset: int
    buffer: Any  # moderngl's, which does not own it


class Arena:
    """CUDA shares memory in units of 2 MiB, so small buffers share a block. Both contexts must be current."""

    def __init__(self, device: Device, ordinal: int, stream: int) -> None:
        self._device, self._stream = device, stream
        self._witness, self._tokens = device.context.buffer(reserve=4), itertools.count(0x6C5CA1E0)
        self._properties = cu.CUmemAllocationProp()
        self._properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._properties.requestedHandleTypes = _POSIX_FD
        self._access = cu.CUmemAccessDesc()
        self._access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for location in (self._properties.location, self._access.location):
            location.type, location.id = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, ordinal
        least = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        self._unit_bytes = check(cu.cuMemGetAllocationGranularity(self._properties, least))
        self._with_room: dict[int, Block] = {}  # by address
        self.size_bytes = 0
        address = device.gl.address
        self._create = CFUNCTYPE(None, c_int, c_void_p)(address("glCreateMemoryObjectsEXT"))
        self._delete = CFUNCTYPE(None, c_int, c_void_p)(address("glDeleteMemoryObjectsEXT"))
        self._import = CFUNCTYPE(None, c_uint, c_uint64, c_uint, c_int)(address("glImportMemoryFdEXT"))
        self._storage = CFUNCTYPE(None, c_uint, c_ssize_t, c_uint, c_uint64)(address("glBufferStorageMemEXT"))

    def take(self, size_bytes: int) -> Slot:
        if 2 * size_bytes > self._unit_bytes:
            size_bytes = ceil_to_multiple(size_bytes, self._unit_bytes)
        fitting = (block for block in self._with_room.values() if block.slot_bytes == size_bytes)
        block = next(fitting, None) or self._allocate(size_bytes)
        offset = block.free_offsets[-1]
        slot = Slot(block, offset, self._buffer_over(block, offset))
        block.free_offsets.pop()
        if not block.free_offsets:
            del self._with_room[block.address]
        return slot

    def put(self, slot: Slot) -> None:
        """Neither API may have work queued that uses it."""
        block = self._with_room[slot.block.address] = slot.block
        self._device.gl.delete_buffers(1, byref(c_uint(slot.buffer.glo)))
        block.free_offsets.append(slot.offset)
        if len(block.free_offsets) == block.slots:
            self.size_bytes -= ceil_to_multiple(block.slot_bytes, self._unit_bytes)
            self._with_room.pop(block.address).undo.close()

    def _buffer_over(self, block: Block, offset: int) -> Any:
        """A GL buffer that has been seen to hold what CUDA writes.

        On driver 580, about one in twenty buffers over part of a memory object has no memory behind it:
        it reads zeros and drops writes, for life and with no error. Another over the same bytes works.
        """
        gl, context = self._device.gl, self._device.context
        token = next(self._tokens)
        check(cu.cuMemsetD32Async(block.address + offset, token, 1, self._stream))
        check(cu.cuStreamSynchronize(self._stream))
        with ExitStack() as duds:
            for _ in range(_ATTEMPTS):
                name = gl.generate(gl.gen_buffers)
                gl.bind_buffer(COPY_WRITE_BUFFER, name)
                self._storage(COPY_WRITE_BUFFER, block.slot_bytes, block.memory_object, offset)
                buffer = context.external_buffer(name, block.slot_bytes)  # type: ignore[attr-defined, unused-ignore]
                context.copy_buffer(self._witness, buffer, 4)
                if int.from_bytes(self._witness.read(), "little") == token:
                    return buffer
                duds.callback(gl.delete_buffers, 1, byref(c_uint(name)))
        self._device.check()
        raise DeviceError("GL does not see the memory that CUDA shares with it; update the NVIDIA driver")

    def _allocate(self, slot_bytes: int) -> Block:
        size = ceil_to_multiple(slot_bytes, self._unit_bytes)
        created = cu.cuMemCreate(size, self._properties, 0)
        if created[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            self._device.memory.trim(0)
            created = cu.cuMemCreate(size, self._properties, 0)
        if created[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise DeviceError(
                f"the GPU has no room for {size:,} bytes; use smaller batches, or make your library give "
                "back its cache (torch.cuda.empty_cache(), XLA_PYTHON_CLIENT_PREALLOCATE=false)"
            )
        with ExitStack() as undo:
            undo.callback(cu.cuMemRelease, handle := check(created))
            undo.callback(
                cu.cuMemAddressFree, address := int(check(cu.cuMemAddressReserve(size, 0, 0, 0))), size
            )
            check(cu.cuMemMap(address, size, 0, handle, 0))
            undo.callback(cu.cuMemUnmap, address, size)
            check(cu.cuMemSetAccess(address, size, [self._access], 1))
            name = self._device.gl.generate(self._create)
            undo.callback(self._delete, 1, byref(c_uint(name)))
            self._import(
                name, size, _OPAQUE_FD, int(check(cu.cuMemExportToShareableHandle(handle, _POSIX_FD, 0)))
            )
            self._device.check()
            offsets = list(range(0, size - slot_bytes + 1, slot_bytes))
            block = Block(address, name, slot_bytes, len(offsets), offsets, undo.pop_all())
        self._with_room[address] = block
        self.size_bytes += size
        return block
