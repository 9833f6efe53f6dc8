"""A GCTensor's side of the DLPack protocol: its own memory on an NVIDIA GPU, a host copy elsewhere."""

from typing import Any

from gcscale.gles.interop import dlpack
from gcscale.gles.interop.dlpack import CPU, CUDA, ExportError
from gcscale.gpu.tensor import GCTensor


def device_of(tensor: GCTensor) -> tuple[int, int]:
    if "NVIDIA" not in tensor.device.info.version:
        return CPU, 0
    from gcscale.gles.interop.cuda_bridge import bridge_of

    return CUDA, bridge_of(tensor.device).ordinal


def capsule_of(
    tensor: GCTensor,
    max_version: tuple[int, int] | None,
    wanted: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    device = (CPU, 0) if wanted is not None and wanted[0] == CPU else device_of(tensor)
    if wanted is not None and tuple(wanted) != device:
        raise ExportError(
            f"the tensor is on DLPack device {device}, not {wanted}; move it after importing it"
        )
    if device[0] == CPU:
        if copy is False:
            raise ExportError("a GCTensor is in device memory, so reading it copies; drop copy=False")
        return dlpack.flag_as_copy(dlpack.export_array(tensor.numpy(), tensor.info.data_type, max_version))
    from gcscale.gles.interop.cuda_bridge import bridge_of

    bridge = bridge_of(tensor.device)
    if copy:
        original, tensor = tensor, GCTensor(tensor.info.clone(), tensor.device)
        with tensor.device:
            tensor.device.memory.copy(original.buffer, 0, tensor.buffer, 0, tensor.info.total_size_bytes)
        return dlpack.flag_as_copy(bridge.export(tensor, max_version))
    return bridge.export(tensor, max_version)
