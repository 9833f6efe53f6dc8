"""GCTensor: a tensor in device memory."""

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout
from gcscale.core.validation import check_tensor
from gcscale.gles import transfer
from gcscale.gles.device import Device, get_device
from gcscale.gles.memory import Buffer
from gcscale.gles.view import View, aligned_padding


class GCTensor:
    """Describe it, configure the kernels that use it (they may add padding), then allocate it.

    Its memory goes back when it is closed or dropped.
    """

    def __init__(self, info: TensorInfo, device: Device | None = None) -> None:
        self._buffer: Buffer | None = None
        self._device = device
        self._closed = False
        self.info = info

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.shape

    @property
    def ndim(self) -> int:
        return len(self.info.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.data_type.dtype

    @property
    def device(self) -> Device:
        if self._device is None:
            self._device = get_device()
        return self._device

    @property
    def buffer(self) -> Buffer:
        """The memory, which is allocated now if it has not been."""
        return self._buffer or self.allocate().buffer

    def allocate(self) -> "GCTensor":
        """Attach memory, with undefined contents. The padding can no longer grow."""
        if self._closed:
            raise ArgumentError(f"{self!r} is closed; make a new tensor")
        if self._buffer is None:
            check_tensor(self.info, "tensor")
            self.attach(self.device.take(self.info.total_size_bytes))
        return self

    def attach(self, buffer: Buffer) -> None:
        """Own `buffer` as the memory."""
        self._buffer, self._device = buffer, buffer.memory.device
        self.info.is_resizable = False

    def write(self, array: Array) -> None:
        """Upload an array of this tensor's shape and dtype. It may be reused as soon as this returns."""
        array = np.asarray(array)
        if array.shape != self.shape:
            raise ArgumentError(f"the array has shape {array.shape}; it must be {self.shape}")
        if array.dtype.newbyteorder("=") != self.dtype:
            raise ArgumentTypeError(f"the array has dtype {array.dtype}; it must be {self.dtype}")
        transfer.upload(self.device, array, self.buffer, *self._placement)

    def numpy(self) -> Array:
        """A copy on the host. Waits for the work that writes this tensor."""
        array = np.empty(self.shape, self.dtype)
        transfer.download(self.device, array, self.buffer, *self._placement)
        return array

    def view(self, layout: DataLayout | None = None) -> View:
        return View.of(self.info, layout)

    @cached_property
    def frame_view(self) -> View:
        """The allocated tensor as one image, (height, width) or (height, width, channels)."""
        return self.view(DataLayout.NCHW if self.ndim == 2 else DataLayout.NHWC)

    def close(self) -> None:
        buffer, self._buffer, self._closed = self._buffer, None, True
        if buffer is not None:
            memory = buffer.memory
            memory.device.drop(buffer, promptly=buffer.size_bytes > memory.idle_limit_bytes // 8)

    def __del__(self) -> None:
        with contextlib.suppress(GCScaleError):
            self.close()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("a GCTensor is in device memory, so reading it copies; drop copy=False")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a GCTensor belongs to this process's device; pickle or copy its .numpy()")

    def __repr__(self) -> str:
        return (
            f"GCTensor(shape={self.shape}, dtype={self.info.data_type.value}, {self.info.data_layout.value})"
        )

    @property
    def _placement(self) -> tuple[int, tuple[int, ...]]:
        return self.info.offset_first_element_bytes, self.info.array_strides_bytes


def aligned(info: TensorInfo) -> TensorInfo:
    """`info` with, unless it has padding already, the padding that suits the kernels."""
    info = info.clone()
    if not any(info.padding):
        info.padding = aligned_padding(info)
    return info


def to_device(array: Any, layout: str | DataLayout | None = None) -> GCTensor:
    """Upload a NumPy array or a DLPack tensor on the CPU. `layout` is as for `resize`."""
    if isinstance(array, GCTensor):
        return array
    if not isinstance(array, np.ndarray):
        array = np.from_dlpack(array) if hasattr(array, "__dlpack__") else np.asarray(array)
    info = TensorInfo(array.shape, parse_data_type(array.dtype), parse_layout(layout, array.shape))
    check_tensor(info, "array")
    tensor = GCTensor(aligned(info))
    tensor.write(array)
    return tensor
