"""Copies between GL's memory and CUDA's on one NVIDIA GPU. Importing this module needs the `cuda` extra.

The GPU runs GL and CUDA in turn, and changing over takes longer than a small resize. So only a GCTensor's
first export, and calls that mix the two kinds of memory, come this way.
"""

from typing import Any

from gcscale.core.errors import BackendUnavailableError
from gcscale.cuda.api import check, cu, start_driver
from gcscale.cuda.device import gpu_streams
from gcscale.cuda.memory import Address
from gcscale.gles.memory import GLBuffer
from gcscale.gpu.plan.limits import MARGIN_BYTES

_CHUNK_BYTES = 32 << 20


class CudaExchange:
    """Data passes through one GL buffer, which CUDA maps: registering each tensor's own would cost more."""

    def __init__(self, device: Any) -> None:
        start_driver()
        with device:
            status, count, ordinals = cu.cuGLGetDevices(1, cu.CUGLDeviceList.CU_GL_DEVICE_LIST_ALL)
            if status or not count:
                raise BackendUnavailableError(
                    f"{device.info.renderer} cannot share memory with any CUDA device; "
                    "check CUDA_VISIBLE_DEVICES and GCSCALE_DEVICE, or copy with .numpy()"
                )
            self._device, self.twin = device, gpu_streams(int(ordinals[0])).shared
            self._passage = device.memory.take(_CHUNK_BYTES)
            with self.twin.context.current():
                self._resource = check(cu.cuGraphicsGLRegisterBuffer(self._passage.handle.glo, 0))

    def copy(self, src: Any, src_offset: int, dst: Any, dst_offset: int, size_bytes: int) -> None:
        with self._device, self.twin:
            for done in range(0, size_bytes, _CHUNK_BYTES):
                count = min(_CHUNK_BYTES, size_bytes - done)
                if isinstance(src, GLBuffer):
                    self._device.memory.copy(src, src_offset + done, self._passage, 0, count)
                    self._copy_mapped(None, Address(dst.origin + dst_offset + done), count)
                else:
                    self._copy_mapped(Address(src.origin + src_offset + done), None, count)
                    self._device.memory.copy(self._passage, 0, dst, dst_offset + done, count)

    def _copy_mapped(self, src: Address | None, dst: Address | None, size_bytes: int) -> None:
        """None stands for the GL buffer. Mapping it, and unmapping it, order the two APIs' work."""
        check(cu.cuGraphicsMapResources(1, self._resource, self.twin.stream))
        try:
            passage = Address(int(cu.cuGraphicsResourceGetMappedPointer(self._resource)[1]) + MARGIN_BYTES)
            self.twin.memory.copy(src or passage, 0, dst or passage, 0, size_bytes)
        finally:
            check(cu.cuGraphicsUnmapResources(1, self._resource, self.twin.stream))
