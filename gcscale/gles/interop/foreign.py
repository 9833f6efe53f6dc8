"""A user's moderngl object, as a container. Its data is copied to and from a GCTensor, on the GPU."""

import copy
from abc import abstractmethod
from functools import lru_cache
from typing import Any

from gcscale.core.operand import Operand
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType
from gcscale.core.validation import check_tensor
from gcscale.gles.device import GLDevice
from gcscale.gpu.tensor import GCTensor
from gcscale.operands.container import Container
from gcscale.operands.device import DeviceTensor


class Foreign(Container):
    """It lasts for one call.

    A source is `read`; after the work is queued, it `wrap`s the result.
    A destination gives a `target`, which is `commit`ted after the work is queued.
    """

    shape: tuple[int, ...]
    data_type: DataType
    device: GLDevice

    @abstractmethod
    def read(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> GCTensor:
        """The elements, with no padding. `shape` may add axes of length 1."""

    @abstractmethod
    def wrap(self, result: GCTensor) -> Any:
        """`result` as the caller's kind of tensor."""

    @abstractmethod
    def commit(self, target: GCTensor) -> None: ...

    def operand(self, layout: DataLayout) -> Operand:
        self._held = self.read(layout)
        return self._held.operand

    def writable(self, info: TensorInfo, layout: DataLayout) -> Operand:
        self._held = self.target(layout, len(info.shape))
        return DeviceTensor(self._held).writable(info, layout)

    def new_result(self, info: TensorInfo, layout: DataLayout) -> Container:
        return _Result(GCTensor(info.clone(), self.device), self)

    def finish(self) -> None:
        self.commit(self._held)

    def target(self, layout: DataLayout, rank: int) -> GCTensor:
        """Where to write a result that has this layout and so many axes."""
        return GCTensor(self._info(layout), self.device)

    def keep(self, layout: DataLayout) -> GCTensor:
        """`read`, for a tensor that outlasts the call."""
        return self.read(layout)

    def _info(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> TensorInfo:
        return copy.copy(_checked_info(shape or self.shape, self.data_type, layout))


class _Result(DeviceTensor):
    """A result on its way to becoming the kind of object that `source` is."""

    def __init__(self, tensor: GCTensor, source: Foreign) -> None:
        super().__init__(tensor)
        self._source = source

    def finish(self) -> Any:
        return self._source.wrap(self.tensor)


@lru_cache(1024)
def _checked_info(shape: tuple[int, ...], data_type: DataType, layout: DataLayout) -> TensorInfo:
    info = TensorInfo(shape, data_type, layout)
    check_tensor(info, "tensor")
    return info
