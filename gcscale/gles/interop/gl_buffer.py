"""A user's moderngl buffer as an operand."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import moderngl
import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_data_type
from gcscale.core.types import DataLayout
from gcscale.gles.functions import BUFFER_UPDATE_BARRIER
from gcscale.gles.interop.foreign import Foreign
from gcscale.gles.interop.user_context import UserDevice, device_of, is_released
from gcscale.gpu.tensor import GCTensor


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


class GLOperand(Foreign):
    """Shaders read past the ends of a tensor, so the data moves to and from our own buffers, on the GPU."""

    device: UserDevice

    def __init__(self, context: moderngl.Context) -> None:
        self._context, self.device = context, device_of(context)

    def wrap(self, result: GCTensor) -> Any:
        with self.device:
            buffer = self._context.buffer(reserve=max(result.info.total_size_bytes, 1))
            view = BufferView(buffer, result.shape, result.dtype)
            UserBuffer(view).commit(result)
        return view

    def _new(self, layout: DataLayout, shape: tuple[int, ...] | None) -> GCTensor:
        tensor = GCTensor(self._info(layout, shape), self.device)
        return tensor


class UserBuffer(GLOperand):
    def __init__(self, view: BufferView) -> None:
        view.check()
        super().__init__(view.buffer.ctx)
        self._view, self.shape, self.data_type = view, view.shape, parse_data_type(view.dtype)

    def read(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> GCTensor:
        tensor, view = self._new(layout, shape), self._view
        self._copy(tensor.buffer.handle, tensor.buffer.origin, view.buffer, view.offset)
        return tensor

    def commit(self, target: GCTensor) -> None:
        self._copy(self._view.buffer, self._view.offset, target.buffer.handle, target.buffer.origin)

    def _copy(self, dst: moderngl.Buffer, dst_offset: int, src: moderngl.Buffer, src_offset: int) -> None:
        if self._view.nbytes:
            with self.device as context:
                context.memory_barrier(BUFFER_UPDATE_BARRIER)
                context.copy_buffer(
                    dst, src, self._view.nbytes, read_offset=src_offset, write_offset=dst_offset
                )
