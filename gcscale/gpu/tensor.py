"""GCTensor: a tensor in device memory."""

import contextlib
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError, check_kind
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import check_tensor
from gcscale.core.view import View, aligned_padding
from gcscale.gles.device import Device, get_device
from gcscale.gles.memory import Buffer
from gcscale.gpu import transfer
from gcscale.gpu.frame import Frame

Allocator = Callable[[TensorInfo], "GCTensor"]

# For devices whose results another API has asked for: how to make them where it can see them.
result_allocators: dict[Device, Allocator] = {}


class _Lease:
    """Owns a buffer that several holders use, and gives it back when the last lets go."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def __del__(self) -> None:
        with contextlib.suppress(GCScaleError):
            _give_back(self._buffer)


def _give_back(buffer: Buffer) -> None:
    memory = buffer.memory
    memory.device.drop(buffer, promptly=buffer.size_bytes > memory.idle_limit_bytes // 8)


class GCTensor:
    """Describe it, configure the kernels that use it (they may add padding), then allocate it.

    Its memory goes back when it is closed or dropped.
    """

    # Where another API shares the memory: what orders GL's use of it, and where results should lie.
    before_use: Callable[[], None] | None = None
    after_use: Callable[[], None] | None = None
    allocate_result: Allocator | None = None
    _owner: object = None  # of memory that is not this tensor's alone

    def __init__(self, info: TensorInfo, device: Device | None = None) -> None:
        self._buffer: Buffer | None = None
        self._device = device
        self._closed = False
        check_kind("info", info, TensorInfo)
        self.info = info

    @classmethod
    def over(cls, info: TensorInfo, buffer: Buffer, owner: object) -> "GCTensor":
        """A tensor in memory that lives as long as `owner` does."""
        tensor = cls(info)
        tensor._owner = owner
        tensor.attach(buffer)
        return tensor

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
        """The memory, for GL to use. It is allocated now if it has not been."""
        if self.before_use is not None:
            self.before_use()
        return self._buffer or self.allocate().unordered_buffer

    @property
    def unordered_buffer(self) -> Buffer:
        return self._buffer or self.allocate().unordered_buffer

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

    def take_over(self, other: "GCTensor") -> None:
        """Exchange memory, and its padding, with a tensor of the same shape."""
        self._buffer, other._buffer = other._buffer, self._buffer
        self.info.padding, other.info.padding = other.info.padding, self.info.padding
        vars(self).pop("frame", None)

    def lend(self) -> object:
        """Something that keeps the memory alive, even after this tensor is closed."""
        if self._owner is None:
            self._owner = _Lease(self.unordered_buffer)
        return self._owner

    def new_result(self, info: TensorInfo, padded: TensorInfo | None = None) -> "GCTensor":
        """A tensor for what is computed from this one. It is `padded` unless another API is to read it."""
        allocate = self.allocate_result or result_allocators.get(self.device)
        if allocate is None:
            return GCTensor((padded or info).clone(), self._device)
        result = allocate(info.clone())
        result.allocate_result = allocate
        return result

    def write(self, array: Array) -> None:
        """Upload an array of this tensor's shape and dtype. It may be reused as soon as this returns."""
        array = np.asarray(array)
        if array.shape != self.shape:
            raise ArgumentError(f"the array has shape {array.shape}; it must be {self.shape}")
        if array.dtype.newbyteorder("=") != self.dtype:
            raise ArgumentTypeError(f"the array has dtype {array.dtype}; it must be {self.dtype}")
        transfer.upload(self.device, array, self.buffer, *self._placement)
        if self.after_use is not None:
            self.after_use()

    def numpy(self, out: Array | None = None) -> Array:
        """A copy on the host, in `out` if given. Waits for the work that writes this tensor."""
        array = np.empty(self.shape, self.dtype) if out is None else out
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise ArgumentError(f"out is {array.shape} {array.dtype}; it must be {self.shape} {self.dtype}")
        transfer.download(self.device, array, self.buffer, *self._placement)
        return array

    def view(self, layout: DataLayout | None = None) -> View:
        return View.of(self.info, layout)

    @cached_property
    def frame(self) -> Frame:
        """The tensor as one image, (height, width) or (height, width, channels). It is allocated now."""
        buffer = self.unordered_buffer
        return Frame(
            self.view(DataLayout.NCHW if self.ndim == 2 else DataLayout.NHWC), buffer.whole, buffer.origin
        )

    @property
    def operand(self) -> Operand:
        plane = DevicePlane(self.unordered_buffer, self.view())
        return Operand((plane,), self.info.data_type.plain, self.device, self)

    def close(self) -> None:
        buffer, self._buffer, self._closed = self._buffer, None, True
        vars(self).pop("frame", None)
        if self._owner is not None:
            self._owner = None
        elif buffer is not None:
            _give_back(buffer)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if exiting():  # the modules may be gone already
            return
        try:  # noqa: SIM105 - contextlib.suppress would add a tenth to a small call
            self.close()
        except GCScaleError:
            pass

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("a GCTensor is in device memory, so reading it copies; drop copy=False")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """On an NVIDIA GPU, this tensor's own memory as a CUDA tensor; elsewhere, a copy on the host.

        The work on it has finished by then, so it is ready for every `stream`.
        """
        from gcscale.gles.interop.export import capsule_of

        return capsule_of(self, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from gcscale.gles.interop.export import device_of

        return device_of(self)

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


def to_device(
    array: Any,
    layout: str | DataLayout | None = None,
    device: Device | None = None,
    data_type: DataType | None = None,
) -> GCTensor:
    """Upload host data. `data_type` is BF16 for an array that holds its bits."""
    if isinstance(array, GCTensor):
        return array
    if not isinstance(array, np.ndarray):
        array = np.from_dlpack(array) if hasattr(array, "__dlpack__") else np.asarray(array)
    info = TensorInfo(
        array.shape, data_type or parse_data_type(array.dtype), parse_layout(layout, array.shape)
    )
    check_tensor(info, "array")
    tensor = GCTensor(aligned(info), device)
    tensor.write(array)
    return tensor
