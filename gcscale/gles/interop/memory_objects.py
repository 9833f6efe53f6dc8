"""Allocations that CUDA makes and GL imports, through EXT_memory_object_fd."""

from ctypes import CFUNCTYPE, byref, c_int, c_ssize_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any

from gcscale.gles.device import Device
from gcscale.gles.functions import COPY_WRITE_BUFFER
from gcscale.gles.interop.cuda_driver import check, cu, uuids

_OPAQUE_FD, _DEVICE_UUID = 0x9586, 0x9597
_POSIX_FD = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


class MemoryObjects:
    """For a GL device and the CUDA ordinal of the same GPU. Use it inside the device's block."""

    def __init__(self, device: Device, ordinal: int) -> None:
        self._device = device
        self.properties = cu.CUmemAllocationProp()
        self.properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self.properties.requestedHandleTypes = _POSIX_FD
        self.properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        self.properties.location.id = ordinal
        least = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        self.unit_bytes: int = check(cu.cuMemGetAllocationGranularity(self.properties, least))
        address = device.gl.address
        self._create = CFUNCTYPE(None, c_int, c_void_p)(address("glCreateMemoryObjectsEXT"))
        self._delete = CFUNCTYPE(None, c_int, c_void_p)(address("glDeleteMemoryObjectsEXT"))
        self._import = CFUNCTYPE(None, c_uint, c_uint64, c_uint, c_int)(address("glImportMemoryFdEXT"))
        self._storage = CFUNCTYPE(None, c_uint, c_ssize_t, c_uint, c_uint64)(address("glBufferStorageMemEXT"))

    def imported(self, allocation: Any, size_bytes: int) -> int:
        """A new memory object over the whole of a CUDA allocation."""
        descriptor = int(check(cu.cuMemExportToShareableHandle(allocation, _POSIX_FD, 0)))
        name = self._device.gl.generate(self._create)
        self._import(name, size_bytes, _OPAQUE_FD, descriptor)
        return name

    def delete(self, name: int) -> None:
        """Its buffers keep the memory."""
        self._delete(1, byref(c_uint(name)))

    def buffer(self, name: int, offset: int, size_bytes: int) -> Any:
        """A new buffer over a memory object, which the caller must check, and later delete by name.

        On driver 580, about one in twenty buffers over part of a memory object has no memory behind it:
        it reads zeros and drops writes, for life and with no error. Another over the same bytes works.
        """
        gl, context = self._device.gl, self._device.context
        if size_bytes < 2**31:
            buffer = context.external_buffer(gl.generate(gl.gen_buffers), size_bytes)  # type: ignore[attr-defined, unused-ignore]
        else:  # moderngl keeps an external buffer's size in 32 bits, so one of its own gets new storage
            buffer = context.buffer(reserve=size_bytes)
        gl.bind_buffer(COPY_WRITE_BUFFER, buffer.glo)
        self._storage(COPY_WRITE_BUFFER, size_bytes, name, offset)
        return buffer


def ordinal_of(device: Device) -> int | None:
    """Of the CUDA device that it can share memory with, if any. Call it inside the device's block."""
    return {uuid: ordinal for ordinal, uuid in enumerate(uuids())}.get(uuid_of(device) or b"")


def uuid_of(device: Device) -> bytes | None:
    """None if the device cannot import memory. Call it inside the device's block."""
    if "GL_EXT_memory_object_fd" not in device.gl.extensions:
        return None
    uuid = (c_ubyte * 16)()
    CFUNCTYPE(None, c_uint, c_uint, c_void_p)(device.gl.address("glGetUnsignedBytei_vEXT"))(
        _DEVICE_UUID, 0, uuid
    )
    return bytes(uuid)
