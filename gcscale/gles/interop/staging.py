"""Host arrays that lie in staging memory, from which the device reads with no copy on the host."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, BackendUnavailableError
from gcscale.core.layout import parse_data_type
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import MAX_TENSOR_BYTES
from gcscale.gles.device import Device, get_device
from gcscale.gles.memory import Staging
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.tensor import GCTensor

_IN_PLACE_BYTES = 128 << 10  # up to this, a copy command would cost more than it saves
_SPARSEST = 4  # a view that covers less of its span than one part in this is quicker to copy on the host

lent: dict[int, Staging] = {}  # the buffers under users' arrays, by address


class _Memory:
    """The base of a user's array, and so alive as long as any view of it."""

    def __init__(self, buffer: Staging, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        address = buffer.array.ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": dtype.str,
        }
        lent[address] = buffer
        weakref.finalize(self, _give_back, address).atexit = False


def _give_back(address: int) -> None:
    buffer = lent.pop(address)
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
        return np.asarray(_Memory(device.memory.take_staging(size_bytes), shape, dtype))


class Reading:
    """A block in which staged arrays become GCTensors. When it ends, the device has read them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._mark = 0
        self._in_place = False

    def __enter__(self) -> "Reading":
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_place:
            self._device.synchronize()
        elif self._mark:  # the copies are enough: the kernel goes on behind the caller's back
            with self._device.passive:
                self._device.timeline.wait(self._mark)

    def tensor(self, array: Array, data_type: DataType, layout: DataLayout) -> GCTensor | None:
        """None if the array is not in this device's staging memory, or lies there in a way no tensor can."""
        device, address = self._device, array.ctypes.data
        found = (each for each in list(lent.items()) if 0 <= address - each[0] < each[1].array.size)
        start, buffer = next(found, (0, None))
        if buffer is None or buffer.memory.device is not device or not array.size:
            return None
        info = _describe(array, data_type, layout)
        if info is None or info.total_size_bytes > min(
            _SPARSEST * array.nbytes, device.limits.storage_block_bytes // 2
        ):
            return None
        size_bytes, room = info.total_size_bytes, buffer.size_bytes - 2 * MARGIN_BYTES - (address - start)
        if (
            address == start
            and size_bytes <= room
            and (device.limits.software or size_bytes <= _IN_PLACE_BYTES)
        ):
            self._in_place = True
            return GCTensor.over(info, buffer, array)
        tensor = GCTensor(info, device)
        with device:
            device.memory.copy(buffer, address - start, tensor.buffer, 0, min(size_bytes, room))
            self._mark = device.timeline.mark()
        return tensor


def _describe(array: Array, data_type: DataType, layout: DataLayout) -> TensorInfo | None:
    """With the padding that gives the array's strides, if any does."""
    row_axis = -3 if layout is DataLayout.NHWC else -2
    padding = PaddingSize()
    if not array.flags.c_contiguous and array.ndim >= -row_axis:
        pixel_bytes = array.itemsize * (array.shape[-1] if layout is DataLayout.NHWC else 1)
        spare = max(array.strides[row_axis] // pixel_bytes - array.shape[row_axis + 1], 0)
        padding = PaddingSize(bottom=spare) if layout is DataLayout.NHWC else PaddingSize(right=spare)
    info = TensorInfo(array.shape, data_type, layout, padding=padding)
    axes = zip(array.shape, array.strides, info.array_strides_bytes, strict=True)
    return info if all(size == 1 or found == wanted for size, found, wanted in axes) else None
