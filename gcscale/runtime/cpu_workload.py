"""The `cpu` backend."""

from collections.abc import Sequence

import numpy as np

from gcscale.core.plan import Plan, RaggedPlan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.cpu.kernel import Kernel
from gcscale.cpu.ragged import RaggedKernel
from gcscale.runtime.workload import RaggedWorkload, Workload


class NeonResizeWorkload(Workload):
    """`variant` names the passes of the latest run, since they depend on the arrays' strides too."""

    backend = "cpu"
    variant = "vector"

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self._kernel = Kernel(plan, src.data_layout, dst.data_layout)
        self._dst_shape, self._dst_dtype = dst.shape, dst.data_type.dtype

    def run(self, src: Array, dst: Array | None = None) -> Array:
        if dst is None:
            dst = np.empty(self._dst_shape, self._dst_dtype)
        self.variant = self._kernel.run(src, dst).variant
        return dst


class NeonRaggedWorkload(RaggedWorkload):
    backend = "cpu"

    def __init__(self) -> None:
        self._kernel = RaggedKernel()

    def run(self, plan: RaggedPlan, frames: Sequence[Array], dst: Array, layout: DataLayout) -> None:
        self._kernel.run(plan, frames, as_nhwc(dst, layout))
