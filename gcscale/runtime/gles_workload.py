"""The GPU workloads. They take ClResizeWorkload's place."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.layout import parse_data_type
from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.gles.device import Device, get_device
from gcscale.gles.interop import staging
from gcscale.gles.launch import Launch
from gcscale.gpu import transfer
from gcscale.gpu.ragged import RaggedResizer
from gcscale.gpu.scale_kernel import GCScaleKernel, submit
from gcscale.gpu.tensor import GCTensor, aligned, to_device
from gcscale.runtime import backends
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import stopwatch
from gcscale.runtime.workload import Workload

_HELD_BYTES = 256 << 20
_kind = attrgetter("info.shape", "info.data_type", "info.data_layout", "info.padding", "_device")
_before_use, _after_use = attrgetter("before_use"), attrgetter("after_use")


@lru_cache(maxsize=32)
def _row_copier(shape: tuple[int, ...]) -> Workload:
    info = TensorInfo(shape, DataType.U8)
    plan = Plan.copying(shape[2], shape[1], DataType.U8)
    return backends.workload_class("cpu")(info, info.clone(), plan)


def _copy_rows(dst: Array, src: Array) -> None:
    _row_copier(dst.shape).execute(src, dst)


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
    reads_devices = True

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self.kernel = GCScaleKernel()
        if plan.uniform:
            self.kernel.configure_plan(src, dst, plan)
        self._last: tuple[object, Launch] | None = None

    def execute(self, src: Any, out: Any = None) -> Any:
        """Device tensors like the last call's are not checked again: that costs as much as the resize."""
        if type(src) is not GCTensor or profiling or not (out is None or type(out) is GCTensor):
            return super().execute(src, out)
        if out is None:
            out = src.new_result(self.dst, self._padded_dst)
        last, kinds = self._last, (_kind(src), _kind(out))
        if last and last[0] == kinds and src is not out and out.before_use is None:
            out.info.valid_region = self.dst.valid_region
            submit(last[1], src, out)
            return out
        super().execute(src, out)
        self._last = (_kind(src), _kind(out)), self.kernel.prepare(src, out)
        return out

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        target = dst.owner
        if target is None:
            target = _in_layout(dst.planes[0], self.dst.data_layout)
        on_host = dst.device is None
        if sources[0].device is not None and on_host:
            made = GCTensor(aligned(self.dst), sources[0].device)
            if not self.plan.uniform:
                made.write(target)
            self.run(sources, made.operand)
            target[...] = made.numpy()
        elif self.plan.uniform:
            plane, src = sources[0].planes[0], sources[0].owner
            if src is None:
                src = _in_layout(plane, self.src.data_layout)
            elif src.shape != self.src.shape:
                src = GCTensor.over(self.src.clone(), plane.buffer, src)
            self._run(src, target)
        else:
            frames = [
                each.planes[0][0] if each.owner is None else _interleaved(each.owner) for each in sources
            ]
            runner = self.plan.tables.packed.setdefault("gles", _Items())
            runner.run(self.plan, frames, target, self.dst.data_layout)
            self.variant = runner.variant

    def stage(self, source: Operand, dst: Operand) -> Operand:
        """Uploaded once, unless it is so large that it has to go in parts."""
        device, frame = dst.device or get_device(), source.planes[0]
        if source.device is not None or frame.nbytes > min(
            device.limits.storage_block_bytes // 2, _HELD_BYTES
        ):
            return source
        _share_cpu_threads(device.info.software)
        return to_device(frame, DataLayout.NHWC, device).operand

    def _run(self, src: Any, dst: Any) -> Any:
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
            device = _device_of(dst)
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
                self._run(tensor, GCTensor(self._padded_dst.clone(), device)).numpy(
                    dst[(0,) * (4 - len(self.dst.shape))]
                )
            elif tensor is not None:
                self._run(tensor, dst)
        return tensor is not None


class _Items:
    variant = ""

    def __init__(self) -> None:
        self._resizer: RaggedResizer | None = None

    def run(self, plan: Plan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        device, resizer = _device_of(dst), self._resizer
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


def _in_layout(plane: Array, layout: DataLayout) -> Array:
    return plane if layout is DataLayout.NHWC else plane.transpose(0, 3, 1, 2)


def _interleaved(tensor: GCTensor) -> GCTensor:
    """A tensor with each pixel's channels side by side, as the shaders read the frames of items."""
    info = tensor.info
    if info.data_layout is DataLayout.NHWC or len(info.shape) == 2:
        return tensor
    *batch, channels, rows, columns = info.shape
    dst = TensorInfo((*batch, rows, columns, channels), info.data_type, DataLayout.NHWC)
    result: GCTensor = GlesResizeWorkload(
        info, dst, Plan.copying(columns, rows, info.data_type.plain)
    ).execute(tensor)
    return result


def _device_of(dst: Any) -> Device:
    return dst.device if isinstance(dst, GCTensor) else get_device()


def _run_on_tensors(
    resizer: RaggedResizer, plan: Plan, frames: Sequence[GCTensor], dst: Any, layout: DataLayout
) -> None:
    if isinstance(dst, GCTensor) and dst.before_use is not None:
        _refuse_overlap(frames, dst)
    _take_steps(map(_before_use, frames))
    resizer.run(plan, frames, dst, layout)
    _take_steps(map(_after_use, frames))


def _run_staged(
    resizer: RaggedResizer, plan: Plan, frames: Sequence[Array], dst: Any, layout: DataLayout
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


def _take_steps(steps: Iterable[Callable[[], None] | None]) -> None:
    for step in set(filter(None, steps)):
        step()
