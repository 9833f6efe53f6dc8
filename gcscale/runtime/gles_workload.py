"""The GPU workloads. They take ClResizeWorkload's place."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.layout import parse_data_type
from gcscale.core.plan import Arithmetic, Plan, Precision, RaggedPlan, Stages
from gcscale.core.tables import identity
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.gles import transfer
from gcscale.gles.device import Device, get_device
from gcscale.gles.interop import staging
from gcscale.gles.launch import Launch
from gcscale.gles.ragged import RaggedResizer
from gcscale.gles.scale_kernel import GCScaleKernel, submit
from gcscale.gles.tensor import GCTensor, aligned
from gcscale.runtime import backends
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import stopwatch
from gcscale.runtime.workload import RaggedWorkload, Workload


@lru_cache(maxsize=32)
def _row_copier(shape: tuple[int, ...]) -> Workload:
    info = TensorInfo(shape, DataType.U8)
    plan = Plan(
        identity(shape[2]), identity(shape[1]), Arithmetic(Precision.COPY), Stages(DataType.U8, DataType.U8)
    )
    return backends.workload_class("cpu")(info, info.clone(), plan)


def _copy_rows(dst: Array, src: Array) -> None:
    _row_copier(dst.shape).run(src, dst)


@cache
def _share_cpu_threads(software: bool) -> None:
    """Waking Python threads takes longer than copying a frame does; the CPU kernel's own are quicker."""
    if not software and backends.has_numba():
        with suppress(ImportError):  # a Numba that does not suit this NumPy is no reason to fail on the GPU
            _copy_rows(*np.zeros((2, 1, 2, 256), np.uint8))
            transfer.copy_rows = _copy_rows


class GlesResizeWorkload(Workload):
    """It opens the device on its first run, and follows its tensors to theirs."""

    backend = "gles"

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self.kernel = GCScaleKernel()
        self.kernel.configure_plan(src, dst, plan)
        self._last: tuple[Callable[[], object], Callable[[], object], object, Launch] | None = None

    def execute(self, src: Any, out: Any = None) -> Any:
        """A loop over the same two device tensors is checked once: the checks cost as much as the resize."""
        if type(out) is not GCTensor or type(src) is not GCTensor or profiling:
            return super().execute(src, out)
        last = self._last
        if last and last[0]() is src and last[1]() is out and last[2] == (src.info.padding, out.info.padding):
            submit(last[3], src, out)
            return out
        super().execute(src, out)
        paddings = src.info.padding, out.info.padding
        self._last = weakref.ref(src), weakref.ref(out), paddings, self.kernel.prepare(src, out)
        return out

    def run(self, src: Any, dst: Any = None) -> Any:
        kernel = self.kernel
        if isinstance(src, GCTensor):
            if dst is None:
                dst = src.new_result(self.dst, self._padded_dst)
            elif dst.before_use is not None:
                _refuse_overlap([src], dst)
            kernel.run(src, dst)
            if profiling:
                src.device.synchronize()
        else:
            if dst is None:
                dst = np.empty(self.dst.shape, self.dst.data_type.dtype)
            device = dst.device if isinstance(dst, GCTensor) else get_device()
            _share_cpu_threads(device.info.software)
            if not (staging.lent and self._run_staged(device, src, dst)):
                watch = stopwatch()
                kernel.run_from_host(device, src, dst, watch.lap if watch else None)
                if isinstance(dst, GCTensor) and dst.after_use:
                    dst.after_use()
        self.variant = kernel.variant
        return dst

    @cached_property
    def _padded_dst(self) -> TensorInfo:
        return aligned(self.dst)

    def _run_staged(self, device: Device, src: Array, dst: Any) -> bool:
        """Whether `src` lay in a user's staging array, and so has been resized with no copy on the host."""
        on_host = not isinstance(dst, GCTensor)
        if on_host and dst.nbytes > device.limits.storage_block_bytes // 2:  # it has to go in tiles
            return False
        with staging.Reading(device) as reading:
            tensor = reading.tensor(src, self.src.data_type, self.src.data_layout)
            if tensor is not None and on_host:
                self.run(tensor, GCTensor(self._padded_dst.clone(), device)).numpy(dst)
            elif tensor is not None:
                self.run(tensor, dst)
        return tensor is not None


class GlesRaggedWorkload(RaggedWorkload):
    backend = "gles"

    def __init__(self) -> None:
        self._resizer: RaggedResizer | None = None

    def run(self, plan: RaggedPlan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        device, resizer = dst.device if isinstance(dst, GCTensor) else get_device(), self._resizer
        if resizer is None or resizer.device is not device:
            resizer = self._resizer = RaggedResizer(device)
            _share_cpu_threads(device.info.software)
        if isinstance(frames[0], GCTensor):
            _run_on_tensors(resizer, plan, frames, dst, layout)
        elif not (staging.lent and _run_staged(resizer, plan, frames, dst, layout)):
            resizer.run(plan, frames, dst, layout)
        if isinstance(dst, GCTensor) and dst.after_use:
            dst.after_use()
        if profiling:
            device.synchronize()
        self.variant = resizer.variant


def _run_on_tensors(
    resizer: RaggedResizer, plan: RaggedPlan, frames: Sequence[GCTensor], dst: Any, layout: DataLayout
) -> None:
    if any(frame.device is not resizer.device for frame in frames):
        raise ArgumentError("the frames and the result are on different devices; put them all on one")
    if isinstance(dst, GCTensor) and dst.before_use is not None:
        _refuse_overlap(frames, dst)
    resizer.run(plan, frames, dst, layout)
    _after_use(frames)


def _run_staged(
    resizer: RaggedResizer, plan: RaggedPlan, frames: Sequence[Array], dst: Any, layout: DataLayout
) -> bool:
    """Whether all the frames lay in users' staging arrays, and so have been resized."""
    with staging.Reading(resizer.device) as reading:
        tensors = []
        for frame in frames:
            tensor = reading.tensor(frame, parse_data_type(frame.dtype), DataLayout.NHWC)
            if tensor is None:
                return False
            tensors.append(tensor)
        resizer.run(plan, tensors, dst, layout)
    return True


def _refuse_overlap(sources: Sequence[GCTensor], dst: GCTensor) -> None:
    """Tensors that came from another library may be two names for one buffer."""
    if any(source.unordered_buffer is dst.unordered_buffer for source in sources):
        raise ArgumentError("out overlaps src; pass a tensor with its own memory")


def _after_use(tensors: Sequence[GCTensor]) -> None:
    for step in {tensor.after_use for tensor in tensors if tensor.after_use}:
        step()
