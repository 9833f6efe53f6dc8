"""The `cpu` backend."""

from collections.abc import Sequence
from typing import Any

from numpy import empty, ndarray

from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.cpu.job import Job
from gcscale.cpu.kernel import Kernel
from gcscale.cpu.ragged import RaggedKernel
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.workload import Workload


class NeonResizeWorkload(Workload):
    """`variant` names the passes of the latest run, since they depend on the arrays' strides too."""

    backend = "cpu"

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self._kernel = Kernel(plan, src.data_layout, dst.data_layout)
        self._planes = Kernel(plan, DataLayout.NHWC, DataLayout.NHWC)
        self._src_shape, self._src_dtype = src.shape, src.data_type.dtype
        self._dst_shape, self._dst_dtype = dst.shape, dst.data_type.dtype
        self._latest: Job | None = None

    @property
    def variant(self) -> str:  # type: ignore[override]
        return "vector" if self._latest is None else self._latest.variant

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        plan = self.plan
        if plan.uniform:
            self._latest = self._planes.run(sources[0].planes[0], dst.planes[0])
        else:
            frames = [image for source in sources for image in source.planes[0]]
            plan.tables.packed.setdefault("cpu", RaggedKernel()).run(plan, frames, dst.planes[0])

    def execute(self, src: Any, out: Any = None) -> Any:
        """Everyday arrays are checked by the job itself, which is ten times quicker."""
        if type(src) is ndarray and (out is None or type(out) is ndarray) and not profiling:
            dst = empty(self._dst_shape, self._dst_dtype) if out is None else out
            if (job := self._latest) is not None and job.run_if_alike(src, dst):
                return dst
            fits = (src.shape, dst.shape) == (self._src_shape, self._dst_shape) and dst.flags.c_contiguous
            if fits and src.dtype is self._src_dtype and dst.dtype is self._dst_dtype and src.flags.aligned:
                self._latest = job = self._kernel.job(src, dst)
                if job.run_if_alike(src, dst):
                    return dst
        return super().execute(src, out)
