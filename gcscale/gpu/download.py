"""A result on its way to the host, in steps that a pipeline can take at different times."""

from collections.abc import Callable

import numpy as np

from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array
from gcscale.gpu import host_copy, transfer
from gcscale.gpu.device import get_device
from gcscale.gpu.memory import Staging
from gcscale.gpu.tensor import GCTensor


class Download:
    """Creating one queues the work and the copy to staging, and waits for neither."""

    _stage: Staging | None = None

    def __init__(self, info: TensorInfo, write: Callable[[GCTensor], object]) -> None:
        self._info, tensor = info, GCTensor(info.clone())
        self._device = device = tensor.device
        self._array: Array = np.empty(
            info.shape, info.data_type.dtype
        )  # a worker's heap would shrink each time
        write(tensor)
        with device:
            self._stage = stage = device.memory.take_staging(info.total_size_bytes, download=True)
            device.memory.copy(tensor.buffer, 0, stage, 0, info.total_size_bytes)
            stage.mark_busy()

    @staticmethod
    def fits(info: TensorInfo) -> bool:
        """A larger result is better moved in tiles, which overlap by themselves."""
        return (
            0
            < info.total_size_bytes
            <= min(transfer.CHUNK_BYTES, get_device().limits.storage_block_bytes // 2)
        )

    def wait(self) -> None:
        assert self._stage is not None
        with self._device.passive:
            self._stage.fetch(self._info.total_size_bytes)

    def copy(self) -> Array:
        """Call it after `wait`. It gives no GL command, so any thread may."""
        assert self._stage is not None
        array = self._array
        host_copy.copy_array(self._device, array, transfer.laid_over(self._stage, array, 0, array.strides))
        return array

    def __del__(self) -> None:
        if self._stage is not None:
            self._device.drop(self._stage)
