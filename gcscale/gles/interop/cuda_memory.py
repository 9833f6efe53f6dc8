"""Memory that both CUDA and GL use, cut into slots."""

import itertools
from contextlib import ExitStack
from typing import Any, NamedTuple

from gcscale.core.errors import DeviceError
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.gles.device import Device
from gcscale.gles.interop.cuda_driver import check, cu
from gcscale.gles.interop.memory_objects import MemoryObjects

_ATTEMPTS = 64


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
        self._objects = MemoryObjects(device, ordinal)
        self._unit_bytes = self._objects.unit_bytes
        self._access = cu.CUmemAccessDesc()
        self._access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        self._access.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        self._access.location.id = ordinal
        self._with_room: dict[int, Block] = {}  # by address
        self.size_bytes = 0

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
        self._device.gl.delete_buffer(slot.buffer.glo)
        block.free_offsets.append(slot.offset)
        if len(block.free_offsets) == block.slots:
            self.size_bytes -= ceil_to_multiple(block.slot_bytes, self._unit_bytes)
            self._with_room.pop(block.address).undo.close()

    def _buffer_over(self, block: Block, offset: int) -> Any:
        """A GL buffer that has been seen to hold what CUDA writes."""
        token = next(self._tokens)
        check(cu.cuMemsetD32Async(block.address + offset, token, 1, self._stream))
        check(cu.cuStreamSynchronize(self._stream))
        with ExitStack() as duds:
            for _ in range(_ATTEMPTS):
                buffer = self._objects.buffer(block.memory_object, offset, block.slot_bytes)
                self._device.context.copy_buffer(self._witness, buffer, 4)
                if int.from_bytes(self._witness.read(), "little") == token:
                    return buffer
                duds.callback(self._device.gl.delete_buffer, buffer.glo)
        self._device.check()
        raise DeviceError("GL does not see the memory that CUDA shares with it; update the NVIDIA driver")

    def _allocate(self, slot_bytes: int) -> Block:
        size = ceil_to_multiple(slot_bytes, self._unit_bytes)
        created = cu.cuMemCreate(size, self._objects.properties, 0)
        if created[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            self._device.memory.trim(0)
            created = cu.cuMemCreate(size, self._objects.properties, 0)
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
            undo.callback(self._objects.delete, name := self._objects.imported(handle, size))
            self._device.check()
            offsets = list(range(0, size - slot_bytes + 1, slot_bytes))
            block = Block(address, name, slot_bytes, len(offsets), offsets, undo.pop_all())
        self._with_room[address] = block
        self.size_bytes += size
        return block
