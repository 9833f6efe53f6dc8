"""The GPU workloads. They take ClResizeWorkload's place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.plan import Plan, RaggedPlan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.gles.device import get_device
from gcscale.gles.ragged import RaggedResizer
from gcscale.gles.scale_kernel import GCScaleKernel
from gcscale.gles.tensor import GCTensor, aligned
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import stopwatch
from gcscale.runtime.workload import RaggedWorkload, Workload


class GlesResizeWorkload(Workload):
    """It opens the device on its first run, and follows its tensors to theirs."""

    backend = "gles"

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self.kernel = GCScaleKernel()
        self.kernel.configure_plan(src, dst, plan)
        self._result: TensorInfo | None = None

    def run(self, src: Any, dst: Any = None) -> Any:
        kernel = self.kernel
        if isinstance(src, GCTensor):
            if dst is None:
                self._result = self._result or aligned(self.dst)
                dst = GCTensor(self._result.clone(), src.device)
            kernel.run(src, dst)
            if profiling:
                src.device.synchronize()
        else:
            if dst is None:
                dst = np.empty(self.dst.shape, self.dst.data_type.dtype)
            watch = stopwatch()
            kernel.run_from_host(
                dst.device if isinstance(dst, GCTensor) else get_device(), src, dst, watch and watch.lap
            )
        self.variant = kernel.variant
        return dst


class GlesRaggedWorkload(RaggedWorkload):
    backend = "gles"

    def __init__(self) -> None:
        self._resizer: RaggedResizer | None = None

    def run(self, plan: RaggedPlan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        device, resizer = dst.device if isinstance(dst, GCTensor) else get_device(), self._resizer
        if resizer is None or resizer.device is not device:
            resizer = self._resizer = RaggedResizer(device)
        resizer.run(plan, frames, dst, layout)
        if profiling:
            device.synchronize()
        self.variant = resizer.variant
