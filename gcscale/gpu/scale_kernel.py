"""GCScaleKernel: validate, configure, and run on a device's own memory."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from gcscale.conventions.planner import check_gpu_scale, make_plan
from gcscale.core.access import (
    AccessWindow,
    AccessWindowHorizontal,
    AccessWindowStatic,
    update_window_and_padding,
)
from gcscale.core.errors import ArgumentError, ArgumentTypeError, Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import Axes, BorderSize, TensorInfo, ceil_to_multiple
from gcscale.core.types import BorderMode, DataLayout, DataType, InterpolationPolicy
from gcscale.core.valid_region import result_region
from gcscale.core.validation import status_of
from gcscale.core.view import View, aligned_padding
from gcscale.core.window import Window, output_window
from gcscale.gpu import transfer
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.items import ItemLaunch, launch_items, place_frames
from gcscale.gpu.plan.choice import choose
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.schedule import SRC, Chroma, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.tensor import GCTensor
from gcscale.gpu.verification import load_uniform

STEP, STEP_8X = 4, 8  # output pixels of a row in one iteration of a window

_KEPT_LAUNCHES = 16
# What a run counts for if a new size has come since the last. A data set's sizes recur by chance, and
# choosing and compiling a program for each would take far longer than it saves.
_SCATTERED_RUN = 1 / 16


class GCScaleKernel:
    """One plan, on any driver. It runs on the tensors that it was configured with, or on any others like
    them."""

    _sizes_met = 0  # by all kernels

    def __init__(self) -> None:
        self.latest: Any = None  # the schedule or the tiles of the latest run
        self._configured: tuple[TensorInfo, TensorInfo, Plan] | None = None
        self._forget()

    def _forget(self) -> None:
        self._task: Task | None = None
        self._window: Window | None = None
        self._last_run: tuple[object, object, Any] = None, None, None  # two operands, and their launch
        self._tensors: tuple[GCTensor, GCTensor] | None = None
        self._runs, self._sizes_at_last_run = 0.0, 0
        self._launches: dict[object, Launch] = {}
        # A rig of cameras brings the same tensors again and again.
        self._last_items: tuple[object, ItemLaunch] | None = None

    @staticmethod
    def validate(src: TensorInfo | GCTensor, dst: TensorInfo | GCTensor, info: ScaleKernelInfo) -> Status:
        """Needs no device."""
        return status_of(lambda: check_gpu_scale(_info_of(src), _info_of(dst), info))

    @staticmethod
    def border_size() -> BorderSize:
        return BorderSize(1, 1, 1, 1)

    @property
    def variant(self) -> str:
        return "" if self.latest is None else str(self.latest.variant)

    @property
    def window(self) -> Window:
        """All of the output, in whole steps."""
        if self._window is None:
            _, dst, plan = self.configuration
            self._window = output_window(dst, STEP, plan.stages.mixes_channels)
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
        if self._configured is not None:
            self._forget()
        self._configured = src, dst, plan

    def schedule(
        self,
        src: View,
        dst: View,
        limits: Limits,
        window: Window | None = None,
        *,
        chroma: Chroma = (),
        repeats: bool = True,
    ) -> Schedule:
        """A uniform plan's dispatches for a window (by default, all of it) on a device with these limits."""
        schedule, task = self.new_schedule(limits, repeats), self.task_for(src.shape, dst.shape)
        if window is None:
            return schedule.add(task, src, dst, chroma=chroma)
        self.window.check_subwindow(window)
        for part in window.nhwc_parts(self.configuration[1]):
            schedule.add(task, src, dst, part, chroma=chroma)
        return schedule

    @staticmethod
    def new_schedule(limits: Limits, repeats: bool) -> Schedule:
        return Schedule(limits, partial(choose, repeats=repeats))

    def count_run(self) -> None:
        is_steady = not self._runs or self._sizes_at_last_run == self._sizes_met
        if not self._runs:
            GCScaleKernel._sizes_met += 1
        self._runs += 1 if is_steady else _SCATTERED_RUN
        self._sizes_at_last_run = self._sizes_met

    def repeats_on(self, device: Device) -> bool:
        """Whether it has run often enough to repay programs of its own."""
        return self._runs >= device.general_runs + 1

    def prepare(
        self,
        device: Device,
        src: View,
        dst: View,
        window: Window | None = None,
        *,
        chroma: Chroma = (),
        repeats: bool = True,
    ) -> Launch:
        """Compile what a uniform plan needs between two views. Its buffers are the destination's, then
        the source's."""
        key = device, src, dst, window and tuple(window), repeats, *chroma
        launch = self._launches.get(key)
        if launch is None:
            _, dst_info, plan = self.configuration
            part = window and next(window.nhwc_parts(dst_info), None)

            def schedule() -> Schedule:
                return self.schedule(src, dst, device.limits, window, chroma=chroma, repeats=repeats)

            launch = load_uniform(device, plan, src, dst, schedule, part, chroma)
            if len(self._launches) >= _KEPT_LAUNCHES:
                self._launches = {}
            self._launches[key] = launch
        self.latest = launch.schedule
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
        source, target, launch = self._last_run
        if launch is not None and window is None and src.operand is source and dst.operand is target:
            launch.device.submit(launch, (dst.buffer, src.buffer))
            return
        if src is dst:
            raise ArgumentError("the source and destination are the same tensor; resize into another one")
        (src_info, dst_info, plan), device = self.configuration, src.device
        source, target = _operand(src, src_info), _operand(dst, dst_info)
        borrowed = transfer.borrow(device, target)
        self.run_operands(device, [source], borrowed, window)
        transfer.return_borrowed(borrowed, target)
        if window is None and plan.uniform and dst.device is device and self.repeats_on(device):
            launch = self.prepare(device, source.planes[0].view, target.planes[0].view)
            self._last_run = src.operand, dst.operand, launch

    def run_operands(
        self, device: Device, sources: Sequence[Operand], dst: Operand, window: Window | None = None
    ) -> None:
        """Queue the work, on operands whose buffers `device` can use. `gpu/host_data.py` takes any others."""
        (buffer, view), plan = dst.planes[0], self.configuration[2]
        if plan.uniform:
            self.count_run()
            self._submit(device, sources[0], dst.planes[0], window)
            return
        if is_yuv := plan.stages.pixel_format is not None:  # items take the storage buffer that chroma would
            sources = [transfer.gather_planes(each) for each in sources]
        frames = place_frames(sources, is_yuv)
        key, last = (device, frames, view, dst.planes[-1].view.offset), self._last_items
        if last is None or last[0] != key:
            last = self._last_items = key, launch_items(device, plan, sources, frames, dst)
        launch, buffers, _ = last[1]
        self.latest = launch.schedule
        device.submit(launch, (buffer, *buffers))

    def _submit(self, device: Device, source: Operand, dst: DevicePlane, window: Window | None) -> None:
        """Queue a uniform plan."""
        # GL has one storage buffer for U and V. Those that they came from are listed, to order their use.
        is_bindable = len(source.planes) < 3 or device.limits.addresses
        read = source if is_bindable else transfer.gather_planes(source, 1)
        launch, buffers = self.prepare_planes(device, read, dst.view, window)
        if read is not source:
            buffers += [plane.buffer for plane in source.planes[1:] if plane.buffer not in buffers]
        device.submit(launch, (dst.buffer, *buffers))

    def prepare_planes(
        self, device: Device, source: Operand, dst: View, window: Window | None = None
    ) -> tuple[Launch, list[Any]]:
        """`prepare`, and the source's buffers in the order of their slots."""
        (first, src), *others = source.planes
        buffers, chroma = [first], []
        for buffer, view in others:
            if buffer not in buffers:
                buffers.append(buffer)
            chroma.append((SRC + buffers.index(buffer), view))
        return self.prepare(device, src, dst, window, chroma=chroma, repeats=self.repeats_on(device)), buffers

    def task_for(self, src: Axes, dst: Axes) -> Task:
        """A uniform plan, as the shaders see it."""
        if self._task is None:
            self._task = Task.of(self.configuration[2], src.channels, dst)
        return self._task

    @property
    def configuration(self) -> tuple[TensorInfo, TensorInfo, Plan]:
        if self._configured is None:
            raise ArgumentError("the kernel is not configured; call configure first")
        return self._configured


def _info_of(tensor: TensorInfo | GCTensor) -> TensorInfo:
    return tensor.info if isinstance(tensor, GCTensor) else tensor


def _operand(tensor: GCTensor, info: TensorInfo) -> Operand:
    """The tensor, with its axes read as those of the description that was configured."""
    view = tensor.view(info.data_layout)
    if view.shape != info.axes and tensor.ndim == 2:
        view = tensor.view(DataLayout.NCHW)
    if view.shape != info.axes or tensor.dtype != info.data_type.dtype:
        raise ArgumentError(
            f"{tensor!r} is not the {info.shape} {info.data_type.value} tensor that was configured"
        )
    return Operand((DevicePlane(tensor.buffer, view),), info.data_type.plain, tensor.device)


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
    padding, (width, height, *_) = aligned_padding(info), info.dimensions
    return AccessWindowStatic(info, 0, 0, width + padding.right, height + padding.bottom)
