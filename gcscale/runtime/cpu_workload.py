"""The `cpu` backend."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numpy import empty, may_share_memory, ndarray

from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.cpu.kernel import NEScaleKernel
from gcscale.cpu.records.base import address
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray, is_clean, wrap_numpy
from gcscale.operands.planes import tensors_of
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.workload import Arrange, Call, Workload

_KEPT_JOBS = 32
_Job = Callable[[Array, Array], int]  # see `CpuJob.checked_run`


class NeonResizeWorkload(Workload):
    backend = "cpu"

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self._kernel = NEScaleKernel()
        self._kernel.configure_plan(src, dst, plan)
        self._dst_shape, self._dst_dtype = dst.shape, dst.data_type.dtype
        self._jobs: dict[Hashable, _Job] = {}

    @property
    def variant(self) -> str:  # type: ignore[override]
        return self._kernel.variant

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        self._kernel.run_operands(sources, dst)

    def execute(self, src: Any, out: Any = None) -> Any:
        """Everyday arrays go straight to their job."""
        if type(src) is ndarray and (out is None or type(out) is ndarray) and not profiling:
            dst = empty(self._dst_shape, self._dst_dtype) if out is None else out
            key = src.shape, src.strides, src.dtype, out is None or (out.shape, out.strides, out.dtype)
            job = self._jobs.get(key)
            if job is None and (job := self._find_job(src, dst)):
                self._jobs = {key: job} if len(self._jobs) >= _KEPT_JOBS else {**self._jobs, key: job}
            if job and (out is None or out.flags.writeable) and job(src, dst):
                return dst
        return super().execute(src, out)

    def bind(
        self, source: Container, out: Container | None, src_layout: DataLayout, dst_layout: DataLayout
    ) -> Call:
        """Equal signatures mean one job, so there is nothing to look up."""
        general = super().bind(source, out, src_layout, dst_layout)
        if general != self.execute:
            return general
        shape, dtype, job = self._dst_shape, self._dst_dtype, None

        def call(src: Any, out: Any) -> Any:
            nonlocal job
            if type(src) is ndarray and not profiling:
                if out is None:
                    dst = empty(shape, dtype)
                elif type(out) is ndarray and out.flags.writeable:
                    dst = out
                else:
                    return general(src, out)
                job = job or self._find_job(src, dst)
                if job and job(src, dst):
                    return dst
            return general(src, out)

        return call

    def shortcut(
        self, general: Call, arrange: Arrange, src: Any, out: Container | None, dst_layout: DataLayout
    ) -> Call:
        """Views of NumPy arrays lie at the same distances from their starts in every call."""
        shape, dtype, arrays = self._dst_shape, self._dst_dtype, tensors_of(src)
        target = HostArray(empty(shape, dtype)) if out is None else out
        plain = all(type(each) is ndarray for each in arrays)
        if not (plain and isinstance(target, HostArray) and target.wrap is wrap_numpy):
            return general
        written = target.array
        fits = (written.shape, written.dtype, target.data_type) == (shape, dtype, self.dst.data_type.plain)
        if not (fits and written.flags.c_contiguous and all(each.dtype.isnative for each in arrays)):
            return general
        source, view = arrange(src, target.operand(dst_layout))
        if not all(map(is_clean, source.planes)):
            return general
        run, element_bytes = (
            self._kernel.bind_views(source, view, arrays, written),
            source.data_type.size_bytes,
        )
        skews = [address(each) % element_bytes for each in arrays]

        def call(src: Any, out: Any) -> Any:
            arrays = (src,) if type(src) is ndarray else src.tensors
            if profiling or not (out is None or out.flags.behaved):
                return general(src, out)
            starts = list(map(address, arrays))
            for array, start, skew in zip(arrays, starts, skews, strict=True):
                if start % element_bytes != skew or (out is not None and may_share_memory(array, out)):
                    return general(src, out)
            result = empty(shape, dtype) if out is None else out
            run(arrays[0], starts, result)
            return result

        return call

    def _find_job(self, src: Array, dst: Array) -> _Job | None:
        """None for arrays that need the general path, which copies them or says what is wrong."""
        fits = src.shape == self.src.shape and dst.shape == self._dst_shape and dst.flags.c_contiguous
        if (
            fits
            and src.dtype == self.src.data_type.dtype
            and dst.dtype == self._dst_dtype
            and src.flags.aligned
        ):
            views = as_nhwc(src, self.src.data_layout), as_nhwc(dst, self.dst.data_layout)
            return self._kernel.job(*views).checked_run()
        return None
