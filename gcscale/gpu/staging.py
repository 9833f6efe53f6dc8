"""Host arrays that lie in staging memory, from which the device reads with no copy on the host."""

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.core.layout import parse_data_type
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.types import Array
from gcscale.core.validation import MAX_TENSOR_BYTES
from gcscale.core.view import View
from gcscale.gpu.device import Device, get_device
from gcscale.gpu.memory import Lease, Staging

_IN_PLACE_BYTES = 128 << 10  # up to this, a copy command would cost more than it saves
_SPARSEST = 4  # a view that covers less of its span than one part in this is quicker to copy on the host


class _LentMemory:
    """The base of a user's array, and so alive as long as any view of it."""

    def __init__(self, buffer: Staging, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        address = buffer.array.ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
        }
        buffer.memory.lent[address] = buffer
        weakref.finalize(self, _give_back, buffer, address).atexit = False


def _give_back(buffer: Staging, address: int) -> None:
    del buffer.memory.lent[address]
    buffer.memory.device.drop(buffer)


def staging_array(shape: Sequence[int], dtype: Any = np.uint8) -> Array:
    """An uninitialised array to decode frames into: the GPU reads it, or a view of it, where it lies.

    It may be overwritten as soon as a call returns. Where the driver cannot map memory for life, or
    there is no GL, it is an ordinary array.
    """
    dtype = parse_data_type(np.dtype(dtype)).dtype
    if not isinstance(shape, Sequence) or not all(isinstance(n, (int, np.integer)) and n >= 0 for n in shape):
        raise ArgumentError(f"shape is {shape!r}; give a tuple of sizes")
    shape = tuple(map(int, shape))
    size_bytes = math.prod(shape) * dtype.itemsize
    if size_bytes > MAX_TENSOR_BYTES:
        raise ArgumentError(f"shape {shape} is over {MAX_TENSOR_BYTES:,} bytes; use several arrays")
    try:
        device = get_device()
    except BackendUnavailableError:
        return np.empty(shape, dtype)
    if not device.limits.persistent_mapping or not 0 < size_bytes < 2**31 - (32 << 20):
        return np.empty(shape, dtype)
    with device.passive:
        return np.asarray(_LentMemory(device.memory.take_staging(size_bytes), shape, dtype))


@contextmanager
def reading(device: Device, sources: Sequence[Operand]) -> Iterator[Sequence[Operand]]:
    """Host operands as device ones, if they all lie in staging arrays. At the end, the device has read
    them."""
    found = [
        [_locate(device, plane) if each.device is None else None for plane in each.planes] for each in sources
    ]
    if not all(map(all, found)):
        yield sources
        return
    read: set[Staging] = set()
    in_place: set[Staging] = set()
    leases = []

    def on_device(buffer: Staging, view: View) -> DevicePlane:
        read.add(buffer)
        size_bytes = view.end - view.offset
        if device.info.software or size_bytes <= _IN_PLACE_BYTES:
            in_place.add(buffer)
            return DevicePlane(buffer, view)
        leases.append(lease := Lease(device.take(size_bytes)))
        with device:
            device.memory.copy(buffer, view.offset, lease.buffer, 0, size_bytes)
            buffer.mark_busy()  # the copy is enough to wait for: the kernel goes on behind the caller's back
        return DevicePlane(lease.buffer, view._replace(offset=0))

    try:
        yield [
            Operand(tuple([on_device(*plane) for plane in planes if plane]), each.data_type, device)
            for each, planes in zip(sources, found, strict=True)
        ]
    finally:
        with device.passive:
            for buffer in in_place:
                buffer.mark_busy()
            for buffer in read:
                buffer.wait()


def _locate(device: Device, array: Array) -> tuple[Staging, View] | None:
    """None if the array is not in this device's staging memory, or is quicker to copy on the host."""
    address = array.ctypes.data
    for start, buffer in list(device.memory.lent.items()):
        if 0 <= address - start < buffer.array.size and array.size:
            view = View.strided(address - start, array.shape, array.strides, array.itemsize)
            dense = view.has_dense_rows or view.strides.width == array.itemsize
            most_bytes = min(_SPARSEST * array.nbytes, device.limits.storage_block_bytes // 2)
            if dense and min(view.strides) > 0 and view.end - view.offset <= most_bytes:
                return buffer, view
    return None
