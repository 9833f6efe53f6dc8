"""Running ragged plans, wherever the frames and the tensor lie."""

import os
from functools import lru_cache
from typing import Any

import numpy as np

from gcscale.core.plan import Arithmetic, Plan, RaggedPlan, Stages
from gcscale.core.tables import identity
from gcscale.core.tensor_info import PaddingSize, TensorInfo, as_nhwc
from gcscale.core.types import DataLayout, DataType
from gcscale.runtime import backends
from gcscale.runtime.operands import check_writable, checked, is_clean, is_device_tensor
from gcscale.runtime.workload import RaggedWorkload, Workload


def allocate(info: TensorInfo, beside: Any) -> Any:
    """A tensor on the device that `beside` is on, or an array."""
    if not is_device_tensor(beside):
        return np.empty(info.shape, info.data_type.dtype)
    return type(beside)(info.clone(), beside.device).allocate()


def run_ragged(
    workload: RaggedWorkload, plans: list[RaggedPlan], info: TensorInfo, data: Any, out: Any
) -> Any:
    frames = data if type(data) is list else [data[0] if type(data) is np.ndarray else data]
    on_device = type(frames[0]) is not np.ndarray
    if out is None:
        out = allocate(info, frames[0])
    else:
        out = checked(out, info, "out")
        for frame in frames:
            check_writable(out, frame)
    to_host = type(out) is np.ndarray
    direct = is_clean(out) if to_host else workload.backend == "gles"
    if on_device and (to_host or not direct):
        frames = [as_nhwc(tensor.numpy(), tensor.info.data_layout)[0] for tensor in frames]
    elif on_device:
        frames = list(map(_interleaved, frames))
    dst = out if direct else allocate(info, None)
    for plan in plans:
        workload(plan, frames, dst, info.data_layout)
    if not direct and to_host:
        out[...] = dst
    elif not direct:
        out.write(dst)
    return out


def _interleaved(tensor: Any) -> Any:
    """A ragged workload takes its frames channels last."""
    info = tensor.info
    if info.data_layout is DataLayout.NHWC or len(info.shape) == 2:
        return tensor
    return _interleaver(info.shape, info.data_type.plain, info.padding)(tensor)


@lru_cache(64)
def _interleaver(shape: tuple[int, ...], data_type: DataType, padding: PaddingSize) -> Workload:
    channels, rows, columns = shape[-3:]
    src = TensorInfo(shape, data_type, padding=padding)
    dst = TensorInfo((rows, columns, channels), data_type, DataLayout.NHWC)
    plan = Plan(identity(columns), identity(rows), Arithmetic(), Stages(data_type, data_type))
    return backends.workload_class("gles")(src, dst, plan)


os.register_at_fork(after_in_child=_interleaver.cache_clear)
