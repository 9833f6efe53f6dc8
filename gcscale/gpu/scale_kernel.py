"""GCScaleKernel: validate, configure, run."""

import copy
import math
from collections.abc import Iterator

from gcscale.conventions.planner import check_gpu_scale, make_plan
from gcscale.core.access import (
    AccessWindow,
    AccessWindowHorizontal,
    AccessWindowStatic,
    update_window_and_padding,
)
from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError, Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import (
    DIMENSION_OF,
    BorderSize,
    TensorInfo,
    as_nhwc,
    ceil_to_multiple,
)
from gcscale.core.types import Array, BorderMode, DataLayout, DataType, InterpolationPolicy
from gcscale.core.valid_region import result_region
from gcscale.core.validation import status_of
from gcscale.core.view import Slices, View, aligned_padding
from gcscale.core.window import Window, output_window
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch
from gcscale.gpu.host_tiles import HostTiles, Lap, Region
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.tensor import GCTensor

STEP, STEP_8X = 4, 8  # output pixels of a row in one iteration of a window

# On a CPU, small sizes share a few slow programs. One that comes back more often than this gets its own.
_PLAIN_RUNS = 4


class GCScaleKernel:
    """One resize. It runs on the tensors that it was configured with, or on any others like them."""

    def __init__(self) -> None:
        self.variant = ""
        self._launches: BoundedCache[object, Launch] = BoundedCache(max_entries=16)
        self._streams: BoundedCache[object, HostTiles] = BoundedCache(max_entries=4)
        self._configured: tuple[TensorInfo, TensorInfo, Task] | None = None
        self._host_runs = 0
        self._window: Window | None = None
        self._tensors: tuple[GCTensor, GCTensor] | None = None

    @staticmethod
    def validate(src: TensorInfo | GCTensor, dst: TensorInfo | GCTensor, info: ScaleKernelInfo) -> Status:
        """Needs no device."""
        return status_of(lambda: check_gpu_scale(_info_of(src), _info_of(dst), info))

    @staticmethod
    def border_size() -> BorderSize:
        return BorderSize(1, 1, 1, 1)

    @property
    def window(self) -> Window:
        """All of the output, in whole steps."""
        if self._window is None:
            _, dst, task = self._configuration
            self._window = output_window(dst, STEP, task.stages.mixes_channels)
        return self._window.copy()

    def configure(
        self, src: TensorInfo | GCTensor, dst: TensorInfo | GCTensor, info: ScaleKernelInfo
    ) -> None:
        """Set the window and the output's valid region, and pad the tensors that have no memory yet.

        Padding only speeds the shaders up: an allocated tensor without it still gets its whole output.
        """
        tensors = (src, dst) if isinstance(src, GCTensor) and isinstance(dst, GCTensor) else None
        src, dst = _info_of(src), _info_of(dst)
        check_gpu_scale(src, dst, info)
        plan = make_plan(src, dst, info)
        self.configure_plan(src, dst, plan)
        self._tensors = tensors
        step, accesses = _accesses(src, dst, info)
        self._window = output_window(dst, step, info.alpha)
        update_window_and_padding(self._window, *(access for access in accesses if access.info.is_resizable))
        dst.valid_region = result_region(src, dst, info, plan)

    def configure_plan(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        """Configure from a finished plan, leaving the descriptions as they are."""
        self._configured = src, dst, Task.of(plan, src.axes.channels, dst.axes)
        self._window = self._tensors = None
        self._launches.clear()
        self._streams.clear()

    def schedule(self, src: View, dst: View, limits: Limits, window: Window | None = None) -> Schedule:
        """The dispatches for a window (by default, all of it) on a device with these limits."""
        schedule, task = Schedule(limits), self._configuration[2]
        if window is None:
            return schedule.add(task, src, dst)
        self.window.check_subwindow(window)
        for spans in _slices(window, self._configuration[1]):
            part, reads, writes = task, src, dst
            for axis, span in enumerate(spans):
                part, src_slices, dst_slices = part.cut(axis, span.start, span.stop, writes.shape)
                reads, writes = reads.cut(src_slices), writes.cut(dst_slices)
            schedule.add(part, reads, writes)
        return schedule

    def prepare(self, src: GCTensor, dst: GCTensor, window: Window | None = None) -> Launch:
        """Compile and upload what `run` needs for tensors with these paddings."""
        device = src.device
        if dst.device is not device or src is dst:
            raise _refusal(src, dst)
        key = device, _identity(src.info), _identity(dst.info), window and tuple(window)
        launch = self._launches.get(key)
        if launch is None:
            src_info, dst_info, _ = self._configuration
            schedule = self.schedule(_view(src, src_info), _view(dst, dst_info), device.limits, window)
            launch = self._launches.put(key, Launch(device, schedule))
            self.variant = launch.variant
        return launch

    def run(
        self, src: GCTensor | Window | None = None, dst: GCTensor | None = None, window: Window | None = None
    ) -> None:
        """Queue the work that writes the part of `dst` that `window` covers: by default, all of it.

        `run(window)` and `run()` use the tensors that `configure` was given.
        """
        if dst is None and (src is None or isinstance(src, Window)):
            if self._tensors is None:
                raise ArgumentError("the kernel has no tensors; pass GCTensors to configure, or to run")
            window, (src, dst) = src or window, self._tensors
        if not (isinstance(src, GCTensor) and isinstance(dst, GCTensor)):
            kinds = f"{type(src).__name__} and a {type(dst).__name__}"
            raise ArgumentTypeError(f"src and dst are a {kinds}; pass two GCTensors")
        submit(self.prepare(src, dst, window), src, dst)

    def run_from_host(
        self, device: Device, src: Array, dst: Array | GCTensor, lap: Lap | None = None
    ) -> None:
        """Stream a host array through the device, into a host array or a GCTensor."""
        src_info, dst_info, task = self._configuration
        self._host_runs += 1
        repeats = self._host_runs > _PLAIN_RUNS and device.limits.software
        key = device, _identity(dst.info) if isinstance(dst, GCTensor) else None, repeats
        stream = self._streams.get(key)
        if stream is None:
            target = _view(dst, dst_info) if isinstance(dst, GCTensor) else _region(dst_info)
            stream = self._streams.put(
                key, HostTiles(device, task, _region(src_info), target, repeats=repeats)
            )
            self.variant = stream.variant
        target_memory = dst.buffer if isinstance(dst, GCTensor) else as_nhwc(dst, dst_info.data_layout)
        stream.run(as_nhwc(src, src_info.data_layout), target_memory, lap)

    @property
    def _configuration(self) -> tuple[TensorInfo, TensorInfo, Task]:
        if self._configured is None:
            raise ArgumentError("the kernel is not configured; call configure first")
        return self._configured


def submit(launch: Launch, src: GCTensor, dst: GCTensor) -> None:
    """Queue a launch, and order it with any other API that shares the tensors."""
    launch.device.submit(launch, src.buffer, dst.buffer)
    if dst.after_use:
        dst.after_use()
    if src.after_use and src.after_use != dst.after_use:
        src.after_use()


def _info_of(tensor: TensorInfo | GCTensor) -> TensorInfo:
    return tensor.info if isinstance(tensor, GCTensor) else tensor


def _identity(info: TensorInfo) -> tuple[object, ...]:
    return info.shape, info.padding, info.data_type


def _refusal(src: GCTensor, dst: GCTensor) -> GCScaleError:
    if src is dst:
        return ArgumentError("the source and destination are the same tensor; resize into another one")
    return copy.copy(src.device.failure or dst.device.failure) or ArgumentError(
        "src and dst are on different devices; upload both to the same"
    )


def _view(tensor: GCTensor, info: TensorInfo) -> View:
    view = tensor.view(info.data_layout)
    if view.shape != info.axes and tensor.ndim == 2:
        view = tensor.view(DataLayout.NCHW)
    if view.shape != info.axes or tensor.dtype != info.data_type.dtype:
        raise ArgumentError(
            f"{tensor!r} is not the {info.shape} {info.data_type.value} tensor that was configured"
        )
    return view


def _region(info: TensorInfo) -> Region:
    return Region.whole(info.axes, info.data_type.size_bytes, info.data_layout is DataLayout.NCHW)


def _accesses(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> tuple[int, list[AccessWindow]]:
    """The window's step, and what the shader would like to touch in each tensor."""
    nearest = info.interpolation_policy is InterpolationPolicy.NEAREST_NEIGHBOR
    if not (nearest and src.data_type is DataType.F16 and src.data_layout is DataLayout.NCHW):
        return STEP, [_whole_vectors(src), _whole_vectors(dst)]
    # Compute Library's own two variants keep its steps and alignment.
    border = int(info.border_mode is not BorderMode.UNDEFINED)
    doubles = not border and all(abs(src.axes[axis] / dst.axes[axis] - 0.5) < 1e-6 for axis in (1, 2))
    step, alignment = (STEP_8X, 4) if doubles else (STEP, 2)
    (left, right), (top, bottom) = src.valid_region.span(0), src.valid_region.span(1)
    right = ceil_to_multiple(right + 2 * border, alignment) - border
    reads = AccessWindowStatic(src, left - border, top - border, right, bottom + border)
    return step, [reads, AccessWindowHorizontal(dst, 0, step)]


def _whole_vectors(info: TensorInfo) -> AccessWindow:
    padding = aligned_padding(info)
    return AccessWindowStatic(
        info, 0, 0, info.dimensions[0] + padding.right, info.dimensions[1] + padding.bottom
    )


def _slices(window: Window, dst: TensorInfo) -> Iterator[Slices]:
    """The window's 3D slices as parts of the output. Those that follow each other share dispatches."""
    at, sizes = DIMENSION_OF[dst.data_layout], dst.dimensions
    height, width, channels = (slice(window[d].start, min(window[d].end, sizes[d])) for d in at[1:])
    if min(part.stop - part.start for part in (height, width, channels)) <= 0:
        return
    first = end = 0
    for part in window.slices_3d():
        image = sum(part[d].start * math.prod(sizes[3:d]) for d in range(3, len(sizes)))
        if image != end:
            if end > first:
                yield slice(first, end), height, width, channels
            first = image
        end = image + 1
    if end > first:
        yield slice(first, end), height, width, channels
