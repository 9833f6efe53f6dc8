"""Device memory that another API owns, as an operand."""

import copy
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType
from gcscale.core.validation import check_tensor
from gcscale.gles.device import Device
from gcscale.gpu.tensor import GCTensor


class Foreign(ABC):
    """It lasts for one call.

    A source is `read`; after the work is queued, it either `wrap`s the result or is `done`.
    A destination gives a `target`, which is `commit`ted after the work is queued.
    """

    shape: tuple[int, ...]
    data_type: DataType
    device: Device

    @abstractmethod
    def read(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> GCTensor:
        """The elements, with no padding. `shape` may add axes of length 1."""

    @abstractmethod
    def wrap(self, result: GCTensor) -> Any:
        """`result` as the caller's kind of tensor."""

    @abstractmethod
    def commit(self, target: GCTensor) -> None: ...

    def block(self) -> AbstractContextManager[Any]:
        """Steps inside one block share the cost of making contexts current."""
        return self.device.passive

    def target(self, layout: DataLayout, rank: int) -> GCTensor:
        """Where to write a result that has this layout and so many axes."""
        return GCTensor(self._info(layout), self.device)

    def keep(self, layout: DataLayout) -> GCTensor:
        """`read`, for a tensor that outlasts the call."""
        return self.read(layout)

    def done(self) -> None:  # noqa: B027 - only memory that is read in place needs it
        """The owner may write again, once the work queued so far has read it."""

    def channels_last(self) -> "Foreign | None":
        """If this is a channels-first view of channels-last memory, that memory. Results are viewed alike."""
        return None

    def _info(self, layout: DataLayout, shape: tuple[int, ...] | None = None) -> TensorInfo:
        return copy.copy(_checked_info(shape or self.shape, self.data_type, layout))


@lru_cache(1024)
def _checked_info(shape: tuple[int, ...], data_type: DataType, layout: DataLayout) -> TensorInfo:
    info = TensorInfo(shape, data_type, layout)
    check_tensor(info, "tensor")
    return info
