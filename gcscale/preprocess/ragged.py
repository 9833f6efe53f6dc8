"""Running ragged plans, wherever the frames and the tensor lie."""

from typing import Any

import numpy as np

from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.preprocess.frames import interleaved
from gcscale.runtime.operands import check_writable, checked, is_clean, is_device_tensor
from gcscale.runtime.workload import RaggedWorkload


def allocate(info: TensorInfo, beside: Any) -> Any:
    """A tensor on the device that `beside` is on, or an array."""
    if not is_device_tensor(beside):
        return np.empty(info.shape, info.data_type.dtype)
    return beside.new_result(info).allocate()


def run_ragged(workload: RaggedWorkload, plans: list[Plan], info: TensorInfo, data: Any, out: Any) -> Any:
    frames = data if type(data) is list else [data[0] if type(data) is np.ndarray else data]
    on_device = type(frames[0]) is not np.ndarray
    if out is None:
        out = allocate(info, frames[0])
    else:
        out = checked(out, info, "out")
        # A GCTensor that holds several images is none of the single frames.
        for frame in frames if type(out) is np.ndarray else frames[:1]:
            check_writable(out, frame)
    to_host = type(out) is np.ndarray
    direct = is_clean(out) if to_host else workload.backend == "gles"
    if on_device and (to_host or not direct):
        frames = [as_nhwc(tensor.numpy(), tensor.info.data_layout)[0] for tensor in frames]
    elif on_device and frames is not data:  # those of a list were interleaved when it was read
        frames = [interleaved(data)]
    dst = out if direct else allocate(info, None)
    workload(plans, frames, dst, info.data_layout)
    if not direct and to_host:
        out[...] = dst
    elif not direct:
        out.write(dst)
    return out
