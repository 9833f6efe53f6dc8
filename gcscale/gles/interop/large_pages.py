"""Large buffers from CUDA's allocator, where the process already uses CUDA.

NVIDIA's GL allocates memory that is up to twice as slow once calls range over more than about
half a gigabyte of it. Memory that it imports from CUDA keeps its speed.
"""

import ctypes
import os
from contextlib import ExitStack, suppress
from typing import Any

from gcscale.core.errors import GCScaleError
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.gles.device import Device

_TOKEN = b"gcsc"


def large_page_buffer(device: Device, size_bytes: int) -> Any:
    """A buffer that the caller must delete, or None if GL should allocate.

    Call it in the device's block. It opens none itself, which would run later queued calls too early.
    """
    with suppress(OSError, GCScaleError):  # no CUDA in this process; no extra; no room
        ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        return _imported(device, size_bytes)
    return None


def _imported(device: Device, size_bytes: int) -> Any:
    from gcscale.gles.interop.cuda_driver import check, cu
    from gcscale.gles.interop.memory_objects import MemoryObjects, ordinal_of

    check(cu.cuDeviceGetCount())  # fails until CUDA is started, which is the user's to do
    if (ordinal := ordinal_of(device)) is None:
        return None
    objects = MemoryObjects(device, ordinal)
    allocated_bytes = ceil_to_multiple(size_bytes, objects.unit_bytes)
    allocation = check(cu.cuMemCreate(allocated_bytes, objects.properties, 0))
    try:
        name = objects.imported(allocation, allocated_bytes)
    finally:
        cu.cuMemRelease(allocation)
    buffer = objects.buffer(name, 0, size_bytes)
    objects.delete(name)
    with ExitStack() as undo:
        undo.callback(device.gl.delete_buffer, buffer.glo)
        holds_data = _holds_data(device, buffer)
        device.check()
        if not holds_data:
            return None
        undo.pop_all()
    return buffer


def _holds_data(device: Device, buffer: Any) -> bool:
    context = device.context
    witness = context.buffer(bytes(len(_TOKEN)))
    buffer.write(_TOKEN)
    context.copy_buffer(witness, buffer, len(_TOKEN))
    seen = witness.read()
    witness.release()
    return seen == _TOKEN
