"""A user's moderngl buffer as a container, and what a texture shares with it."""

import math
import operator
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import moderngl
import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_data_type
from gcscale.core.operand import Operand
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.core.validation import check_tensor
from gcscale.gles.functions import BUFFER_UPDATE_BARRIER
from gcscale.gles.interop.user_context import UserDevice, device_of, is_released
from gcscale.gpu.tensor import GCTensor
from gcscale.operands.container import Container
from gcscale.operands.device import DeviceTensor


class BufferView:
    """A C-order array that lies in a moderngl buffer, `offset` bytes in. The buffer stays the user's."""

    def __init__(self, buffer: moderngl.Buffer, shape: Sequence[int], dtype: Any, offset: int = 0) -> None:
        if not isinstance(buffer, moderngl.Buffer):
            raise ArgumentTypeError(f"buffer is a {type(buffer).__name__}; pass a moderngl.Buffer")
        try:
            self.shape, self.offset = tuple(map(operator.index, shape)), operator.index(offset)
        except TypeError:
            raise ArgumentTypeError(f"shape is {shape!r} and offset {offset!r}; give integers") from None
        self.buffer, self.dtype = buffer, parse_data_type(np.dtype(dtype)).dtype
        self.nbytes: int = math.prod(self.shape) * self.dtype.itemsize
        self.check()

    def check(self) -> None:
        if is_released(self.buffer):
            raise ArgumentError("the moderngl buffer has been released; pass a live one")
        if min((self.offset, *self.shape)) < 0 or self.offset + self.nbytes > self.buffer.size:
            raise ArgumentError(
                f"{self!r} does not fit a buffer of {self.buffer.size:,} bytes; correct the shape"
            )

    def __repr__(self) -> str:
        return f"BufferView(shape={self.shape}, dtype={self.dtype}, offset={self.offset})"


class GLContainer(Container):
    """Shaders read past the ends of a tensor, so a user's object is copied to or from ours, on the GPU."""

    device: UserDevice

    def __init__(self, context: moderngl.Context) -> None:
        self._context, self.device = context, device_of(context)

    @abstractmethod
    def keep(self, layout: DataLayout) -> GCTensor:
        """Copy the user's object into a new GCTensor with no padding."""

    @abstractmethod
    def commit(self, result: GCTensor) -> None:
        """Copy a GCTensor with no padding into the user's object."""

    def operand(self, layout: DataLayout) -> Operand:
        self._copy = self.keep(layout)
        return self._copy.operand

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        self._copy = self._new_tensor(self._shape_as_result(layout, len(info.shape)), layout)
        return DeviceTensor(self._copy).writable(info, layout)

    def finish(self) -> None:
        self.commit(self._copy)

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        return _GLResult(GCTensor(info.clone(), self.device), self)

    def wrap(self, result: GCTensor) -> Any:
        """A copy of `result` in a new object of the user's."""
        with self.device:
            buffer = self._context.buffer(reserve=max(result.info.total_size_bytes, 1))
            view = BufferView(buffer, result.shape, result.dtype)
            UserBuffer(view).commit(result)
        return view

    def _shape_as_result(self, layout: DataLayout, rank: int) -> tuple[int, ...]:
        return self.shape

    def _new_tensor(self, shape: tuple[int, ...], layout: DataLayout) -> GCTensor:
        info = TensorInfo(shape, self.data_type, layout)
        check_tensor(info, "tensor")
        return GCTensor(info, self.device)


class _GLResult(DeviceTensor):
    """A result on its way to becoming the kind of object that `source` is."""

    def __init__(self, tensor: GCTensor, source: GLContainer) -> None:
        super().__init__(tensor)
        self._source = source

    def finish(self) -> Any:
        return self._source.wrap(self.tensor)


class UserBuffer(GLContainer):
    def __init__(self, view: BufferView) -> None:
        view.check()
        super().__init__(view.buffer.ctx)
        self._view, self.shape, self.data_type = view, view.shape, parse_data_type(view.dtype)

    def keep(self, layout: DataLayout) -> GCTensor:
        tensor, view = self._new_tensor(self.shape, layout), self._view
        self._copy_bytes(tensor.buffer.handle, tensor.buffer.origin, view.buffer, view.offset)
        return tensor

    def commit(self, result: GCTensor) -> None:
        self._copy_bytes(self._view.buffer, self._view.offset, result.buffer.handle, result.buffer.origin)

    def _copy_bytes(self, dst: moderngl.Buffer, dst_at: int, src: moderngl.Buffer, src_at: int) -> None:
        if self._view.nbytes:
            with self.device as context:
                context.memory_barrier(BUFFER_UPDATE_BARRIER)
                context.copy_buffer(dst, src, self._view.nbytes, read_offset=src_at, write_offset=dst_at)
