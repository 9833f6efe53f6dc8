"""The workloads of the two GPU drivers. They take ClResizeWorkload's place."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from gcscale.core.frame_list import representatives
from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout
from gcscale.gpu import transfer
from gcscale.gpu.device import Device, get_device
from gcscale.gpu.host_data import HostData
from gcscale.gpu.scale_kernel import GCScaleKernel
from gcscale.gpu.tensor import GCTensor
from gcscale.operands.container import Container
from gcscale.operands.device import DeviceTensor
from gcscale.operands.kinds import open_tensor, quick_signature
from gcscale.operands.planes import Planes, tensors_of
from gcscale.operands.recording import has_recorded_frame
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import stopwatch
from gcscale.runtime.workload import Arrange, Call, Workload
from gcscale.support.cache import BoundedCache

_KEPT_LAUNCHES = 16


class GpuWorkload(Workload):
    """It runs on the device that holds its operands. For host data it opens its driver's default one."""

    reads_devices = True

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        super().__init__(src, dst, plan)
        self.kernel = GCScaleKernel()
        self.kernel.configure_plan(src, dst, plan)

    @property
    def variant(self) -> str:  # type: ignore[override]
        return self.kernel.variant

    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        device, watch = self._device_for(sources, dst), stopwatch()
        if dst.device is device and len(representatives(sources)) == 1 and sources[0].device is device:
            self.kernel.run_operands(device, sources, dst)
        else:
            for target in [dst] if self.plan.uniform else dst.split():
                self._host_data.run(device, sources, target, watch.lap if watch else None)
        if watch:
            device.synchronize()

    def execute(self, src: Any, out: Any = None) -> Any:
        """Device tensors like those of an earlier call go straight to their launch."""
        key = (None if type(src) is np.ndarray else quick_signature(src)), quick_signature(out)
        if key[0] is None or (out is not None and key[1] is None) or has_recorded_frame(src):
            return super().execute(src, out)
        if call := self._calls.get(key):
            return call(src, out)
        result = super().execute(src, out)
        source, target = open_tensor(src), None if out is None else open_tensor(out, "out")
        self._calls.put(key, self.bind(source, target, self.src.data_layout, self.dst.data_layout))
        return result

    @cached_property
    def _calls(self) -> BoundedCache[Hashable, Call]:
        return BoundedCache(max_entries=_KEPT_LAUNCHES)

    @cached_property
    def _host_data(self) -> HostData:
        return HostData(self.kernel)

    def stage(self, source: Operand, dst: Operand) -> Operand:
        """A host frame is uploaded once, unless it is so large that it has to go in parts."""
        if source.device is not None:
            return source
        source = super().stage(source, dst)
        return transfer.upload_if_small(self._device_for([source], dst), source)

    def bind(
        self, source: Container, out: Container | None, src_layout: DataLayout, dst_layout: DataLayout
    ) -> Call:
        """Tensors like those of the first call are not checked again: that costs as much as a small
        resize."""
        general = super().bind(source, out, src_layout, dst_layout)

        def arrange(src: Any, dst: Operand) -> tuple[Operand, Operand]:
            return open_tensor(src).operand(src_layout), dst

        return self.shortcut(general, arrange, source, out, dst_layout)

    def shortcut(
        self, general: Call, arrange: Arrange, src: Any, out: Container | None, dst_layout: DataLayout
    ) -> Call:
        source, *others = map(open_tensor, tensors_of(src))
        device, prepare = source.device, partial(_prepare, self.kernel, arrange)
        if type(src) is np.ndarray and src.flags.c_contiguous and out is not None and out.device is not None:
            return self._upload_call(general, arrange, src, out.operand(dst_layout), dst_layout)
        if device is None or device.backend != self.backend:
            return general
        tensors = [source, *others, *([] if out is None else [out])]
        if any(each.device is not device for each in tensors):
            return general
        is_planes = isinstance(src, Planes)
        if all(type(each) is DeviceTensor for each in tensors):
            return (_TensorPlanesCall if is_planes else _TensorCall)(general, prepare, self.dst)
        return source.shortcut(
            general, prepare, others if is_planes else None, out, self.dst, dst_layout, profiling
        )

    def _upload_call(
        self, general: Call, arrange: Arrange, src: Array, dst: Operand, layout: DataLayout
    ) -> Call:
        """For host frames, such as NV12's, whose planes lie at the same places in every such array."""
        source, arranged = arrange(src, dst)
        if arranged is not dst:
            return general
        places = [(each.shape, each.ctypes.data - src.ctypes.data, each.strides) for each in source.planes]
        data_type, dtype = source.data_type, source.planes[0].dtype

        def call(src: Array, out: Any) -> Any:
            planes = [np.ndarray(shape, dtype, src, offset, strides) for shape, offset, strides in places]
            self([Operand(tuple(planes), data_type)], open_tensor(out, "out").writable(self.dst, layout))
            return out

        return call

    def _device_for(self, sources: Sequence[Operand], dst: Operand) -> Device:
        first, *others = representatives(sources)
        if not others and (first.device is None or first.device is dst.device):
            is_own = dst.device is not None and dst.device.backend == self.backend
            return dst.device if is_own else get_device(self.backend)
        devices = {each.device for each in (dst, first, *others)}
        own = {each for each in devices if each and each.backend == self.backend}
        if not own:
            return get_device(self.backend)
        device: Device = dst.device if dst.device in own else own.copy().pop()
        if len(own) > 1 and self.backend == "cuda":  # on several streams, which only waiting can order
            return device.cuda_twin() or device
        return device


class GlesResizeWorkload(GpuWorkload):
    backend = "gles"


class CudaResizeWorkload(GpuWorkload):
    backend = "cuda"


def _prepare(kernel: GCScaleKernel, arrange: Arrange, src: Any, dst: Operand) -> Any:
    """The launch from a call's `src`. None while the size is new, and its launch will yet change."""
    if not kernel.repeats_on(dst.device):
        return None
    source, dst = arrange(src, dst)
    if not dst.device.limits.addresses and len(source.planes) == 3:
        source = transfer.gather_planes(source, 1)
    return kernel.prepare_planes(dst.device, source, dst.planes[0].view)[0]


class _TensorCall:
    """A call from one GCTensor to another."""

    def __init__(self, general: Call, prepare: Callable[[Any, Operand], Any], dst: TensorInfo) -> None:
        self._general, self._prepare, self._valid_region = general, prepare, dst.valid_region
        self._launches: dict[int, Any] = {}  # by V's distance from U

    def __call__(self, src: Any, out: Any) -> Any:
        source = src if type(src) is GCTensor else src.tensor
        target = out if out is None or type(out) is GCTensor else out.tensor
        launch = self._launches.get(0)
        if launch is None or profiling or source is target:
            return self._run_first(source, target, 0)
        if target is None:
            target = GCTensor.of_checked(*self._result)
        target.info.valid_region = self._valid_region
        launch.device.submit(launch, (target.buffer, source.buffer))
        return target

    def _run_first(self, src: Any, out: GCTensor | None, apart: int) -> GCTensor:
        result: GCTensor = self._general(src, out)
        self._result = result.info.clone(), result.device, result.info.total_size_bytes
        if len(self._launches) >= _KEPT_LAUNCHES:
            self._launches.clear()
        self._launches[apart] = self._prepare(src, result.operand)
        return result


class _TensorPlanesCall(_TensorCall):
    """A call from `Planes` of GCTensors to a GCTensor."""

    def __call__(self, planes: Any, out: Any) -> Any:
        buffers, apart = [each.buffer for each in planes.tensors], 0
        if len(set(buffers)) < len(buffers) or out in planes.tensors:
            return self._general(planes, out)
        if len(buffers) == 3 and not planes.tensors[0].device.limits.addresses:  # U and V share a binding
            luma, u, v = buffers
            if u.whole is not v.whole:
                return self._general(planes, out)
            apart = v.origin - u.origin
            buffers = [luma, u, v] if apart > 0 else [luma, v, u]
        launch = self._launches.get(apart)
        if launch is None or profiling:
            return self._run_first(planes, out, apart)
        out = out or GCTensor.of_checked(*self._result)
        out.info.valid_region = self._valid_region
        launch.device.submit(launch, (out.buffer, *buffers))
        return out
