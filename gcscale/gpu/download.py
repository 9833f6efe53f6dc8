"""A result on its way to the host, in steps that a pipeline can take at different times."""

from collections.abc import Callable

import numpy as np

from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array
from gcscale.gpu import host_copy, transfer
from gcscale.gpu.device import get_device
from gcscale.gpu.tensor import GCTensor


class Download:
    """Creating one queues the work and the copy to staging, and waits for neither."""

    def __init__(self, info: TensorInfo, write: Callable[[GCTensor], object]) -> None:
        tensor = GCTensor(info.clone())
        self._device = tensor.device
        self._array: Array = np.empty(
            info.shape, tensor.dtype
        )  # here, or a worker's heap would shrink each time
        write(tensor)
        self._stage = transfer.queue_download(self._device, tensor.buffer, 0, self._array.nbytes)

    @staticmethod
    def fits(info: TensorInfo) -> bool:
        """A larger result is better moved in tiles, which overlap by themselves."""
        most_bytes = min(transfer.CHUNK_BYTES, get_device().limits.storage_block_bytes // 2)
        return 0 < info.total_size_bytes <= most_bytes

    def wait(self) -> None:
        with self._device.passive:
            self._stage.buffer.fetch(self._array.nbytes)

    def copy(self) -> Array:
        """Call it after `wait`. It gives no GL command, so any thread may."""
        array = self._array
        host_copy.copy_arrays(
            self._device, [(array, transfer.laid_over(self._stage, array, 0, array.strides))]
        )
        return array
