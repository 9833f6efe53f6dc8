"""GCTensor: a tensor in device memory."""

import sys
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError, check_kind
from gcscale.core.frame_list import pack_row
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.tensor_info import PaddingSize, TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.validation import check_tensor
from gcscale.core.view import View, aligned_padding
from gcscale.gpu import dlpack, transfer
from gcscale.gpu.device import Device, get_device
from gcscale.gpu.memory import Lease, give_back

_ALWAYS_COPIES = "a GCTensor is in device memory, so reading it copies; drop copy=False"


class GCTensor:
    """Describe it, configure the kernels that use it (they may add padding), then allocate it.

    Its memory goes back when it is closed or dropped.
    """

    _lease: Lease | None = None  # once another library holds the memory too

    def __init__(self, info: TensorInfo, device: Device | None = None) -> None:
        self._buffer: Any = None
        self._device = device
        self._closed = False
        check_kind("info", info, TensorInfo)
        self.info = info

    @classmethod
    def of_checked(cls, info: TensorInfo, device: Device, size_bytes: int) -> "GCTensor":
        """For gcscale's own use: an allocated tensor like one that has passed `allocate`."""
        tensor = cls(info.clone(), device)
        tensor._buffer, tensor.info.is_resizable = device.take(size_bytes), False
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
    def buffer(self) -> Any:
        """The driver's buffer. It is allocated now if it has not been."""
        return self._buffer or self.allocate()._buffer

    @cached_property
    def operand(self) -> Operand:
        return Operand((DevicePlane(self.buffer, self.view()),), self.info.data_type.plain, self._device)

    @cached_property
    def frame_row(self) -> tuple[str, bytes]:
        """For a list of frames: a name that is equal for tensors of one kind, and its `FrameRow`."""
        info = self.info
        kind = f"{id(self.device)} {info.data_type.plain.name} {info.data_layout.name} {len(info.shape)}"
        return sys.intern(kind), pack_row(self.operand.planes[0])

    def allocate(self) -> "GCTensor":
        """Attach memory, with undefined contents. The padding can no longer grow."""
        if self._closed:
            raise ArgumentError(f"{self!r} is closed; make a new tensor")
        if self._buffer is None:
            check_tensor(self.info, "tensor")
            self._buffer = self.device.take(self.info.total_size_bytes)
            self.info.is_resizable = False
        return self

    def write(self, array: Array) -> None:
        """Upload an array of this tensor's shape and dtype. It may be reused as soon as this returns."""
        array = np.asarray(array)
        if array.shape != self.shape:
            raise ArgumentError(f"the array has shape {array.shape}; it must be {self.shape}")
        if array.dtype.newbyteorder("=") != self.dtype:
            raise ArgumentTypeError(f"the array has dtype {array.dtype}; it must be {self.dtype}")
        transfer.upload(self.device, array, self.buffer, *self._placement)

    def numpy(self, out: Array | None = None) -> Array:
        """A copy on the host, in `out` if given. Waits for the work that writes this tensor."""
        array = np.empty(self.shape, self.dtype) if out is None else out
        if (array.shape, array.dtype) != (self.shape, self.dtype):
            raise ArgumentError(f"out is {array.shape} {array.dtype}; it must be {self.shape} {self.dtype}")
        transfer.download(self.device, array, self.buffer, *self._placement)
        return array

    def view(self, layout: DataLayout | None = None) -> View:
        info = self.info
        return _view(info.shape, info.data_type, layout or info.data_layout, info.padding)

    def close(self) -> None:
        buffer, self._buffer, self._closed = self._buffer, None, True
        self._forget_place()
        if self._lease is not None:
            self._lease = None
        elif buffer is not None:
            give_back(buffer)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if exiting():  # the modules may be gone already
            return
        try:  # noqa: SIM105 - contextlib.suppress would add a tenth to a small call
            self.close()
        except GCScaleError:
            pass

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(_ALWAYS_COPIES)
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

        CUDA cannot see GL's memory, so at its first export the tensor moves to the `cuda` driver.
        The work on it has finished by then, so it is ready for every `stream`.
        """
        info, on_host = self.info, dl_device is not None and dl_device[0] == dlpack.CPU
        place = (dlpack.CPU, 0) if on_host else self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            raise dlpack.ExportError(
                f"the tensor is on DLPack device {place}, not {dl_device}; move it after importing it"
            )
        if place[0] == dlpack.CPU:
            if copy is False:
                raise dlpack.ExportError(_ALWAYS_COPIES)
            return dlpack.flag_as_copy(dlpack.export_array(self.numpy(), info.data_type, max_version))
        if copy:
            return dlpack.flag_as_copy(self._dense_cuda_copy().__dlpack__(max_version=max_version))
        if self.device is not self.device.cuda_twin() or any(info.padding):
            moved = self._dense_cuda_copy()
            self._buffer, moved._buffer, self._device = moved._buffer, self._buffer, moved._device
            info.padding = moved.info.padding
            self._forget_place()
        self._lease = self._lease or Lease(self.buffer)
        self.device.synchronize()
        memory = dlpack.Strided(
            self.buffer.origin, info.shape, info.array_strides_bytes, info.data_type.plain, place[1]
        )
        return dlpack.export(memory, self._lease, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        twin: Any = self.device.cuda_twin()
        return (dlpack.CPU, 0) if twin is None else (dlpack.CUDA, twin.gpu)

    def _forget_place(self) -> None:
        if vars(self).pop("operand", None):
            vars(self).pop("frame_row", None)

    def _dense_cuda_copy(self) -> "GCTensor":
        info = self.info.clone()
        info.padding = PaddingSize()
        copied = GCTensor(info, self.device.cuda_twin()).allocate()
        transfer.copy_operand(self.operand, copied.operand)
        return copied

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a GCTensor belongs to this process's device; pickle or copy its .numpy()")

    def __repr__(self) -> str:
        info = self.info
        return f"GCTensor(shape={self.shape}, dtype={info.data_type.value}, {info.data_layout.value})"

    @property
    def _placement(self) -> tuple[int, tuple[int, ...]]:
        return self.info.offset_first_element_bytes, self.info.array_strides_bytes


@lru_cache(maxsize=1024)
def _view(shape: tuple[int, ...], data_type: DataType, layout: DataLayout, padding: PaddingSize) -> View:
    return View.of(TensorInfo(shape, data_type, layout, padding=padding))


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
    info.padding = aligned_padding(info)
    tensor = GCTensor(info, device)
    tensor.write(array)
    return tensor
