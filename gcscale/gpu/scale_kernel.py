"""GCScaleKernel: validate, configure, run."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from gcscale.conventions.planner import check_gpu_scale, make_plan
from gcscale.core.access import (
    AccessWindow,
    AccessWindowHorizontal,
    AccessWindowStatic,
    update_window_and_padding,
)
from gcscale.core.errors import ArgumentError, ArgumentTypeError, Status
from gcscale.core.frame_list import representatives
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import (
    Axes,
    BorderSize,
    TensorInfo,
    ceil_to_multiple,
)
from gcscale.core.types import BorderMode, DataLayout, DataType, InterpolationPolicy
from gcscale.core.valid_region import result_region
from gcscale.core.validation import status_of
from gcscale.core.view import View, aligned_padding
from gcscale.core.window import Window, output_window
from gcscale.gpu import staging, transfer
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.host_items import run_through_staging
from gcscale.gpu.host_tiles import HostPart, HostTiles, Lap
from gcscale.gpu.items import ItemSchedule, launch_items, place_frames
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.choice import choose
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.schedule import SRC, Chroma, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.tensor import GCTensor
from gcscale.gpu.trial import passes_trial
from gcscale.gpu.verification import load_uniform, load_verified

STEP, STEP_8X = 4, 8  # output pixels of a row in one iteration of a window

_KEPT_LAUNCHES = 16
V = TypeVar("V")


class GCScaleKernel:
    """One plan, on any driver. It runs on the tensors that it was configured with, or on any others like
    them."""

    def __init__(self) -> None:
        self.variant = ""  # of the latest run
        self._configured: tuple[TensorInfo, TensorInfo, Plan] | None = None
        self._forget()

    def _forget(self) -> None:
        self._task: Task | None = None
        self._window: Window | None = None
        self._last_run: tuple[object, object, Any] = None, None, None  # two operands, and their launch
        self._tensors: tuple[GCTensor, GCTensor] | None = None
        self._runs = 0
        self._launches: dict[object, Launch] = {}
        self._tiles: dict[object, HostTiles] = {}
        # A rig of cameras brings the same tensors again and again.
        self._last_items: tuple[object, Launch, ItemSchedule] | None = None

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
            _, dst, plan = self._configuration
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
        schedule, task = (
            Schedule(limits, partial(choose, repeats=repeats)),
            self._task_for(src.shape, dst.shape),
        )
        if window is None:
            return schedule.add(task, src, dst, chroma=chroma)
        self.window.check_subwindow(window)
        for part in window.nhwc_parts(self._configuration[1]):
            schedule.add(task, src, dst, part, chroma=chroma)
        return schedule

    def repeats_on(self, device: Device) -> bool:
        """Whether it has run often enough to repay programs of its own."""
        return self._runs > device.general_runs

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
            _, dst_info, plan = self._configuration
            part = window and next(window.nhwc_parts(dst_info), None)
            launch = load_uniform(
                device,
                plan,
                src,
                dst,
                lambda: self.schedule(src, dst, device.limits, window, chroma=chroma, repeats=repeats),
                part,
                chroma,
            )
            self._launches = _with_entry(self._launches, key, launch)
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
        source, target, launch = self._last_run
        if launch is not None and window is None and src.operand is source and dst.operand is target:
            launch.device.submit(launch, (dst.buffer, src.buffer))
            return
        if src is dst:
            raise ArgumentError("the source and destination are the same tensor; resize into another one")
        (src_info, dst_info, plan), device = self._configuration, src.device
        source, target = _operand(src, src_info), _operand(dst, dst_info)
        self.run_operands(device, [source], target, window=window)
        if window is None and plan.uniform and dst.device is device and self.repeats_on(device):
            launch = self.prepare(device, source.planes[0].view, target.planes[0].view)
            self._last_run = src.operand, dst.operand, launch

    def run_operands(
        self,
        device: Device,
        sources: Sequence[Operand],
        dst: Operand,
        lap: Lap | None = None,
        window: Window | None = None,
    ) -> None:
        """Run on `device`, wherever the operands are. A result on the host is ready on return; one on a
        device is queued. `lap` is told when each phase of a host array's journey ends.
        """
        if dst.device is device and len(representatives(sources)) == 1 and sources[0].device is device:
            self._run_on_device(device, sources, dst, window)
            return
        target = transfer.borrow(device, dst)
        sources = [each if each.device is device else transfer.borrow(device, each) for each in sources]
        if device.memory.lent:
            with staging.reading(device, sources) as staged:
                self._run_with_host(device, staged, target, lap, window)
        else:
            self._run_with_host(device, sources, target, lap, window)
        if target is not dst:
            transfer.return_borrowed(target, dst)

    def _run_on_device(
        self, device: Device, sources: Sequence[Operand], dst: Operand, window: Window | None
    ) -> None:
        (buffer, view), plan = dst.planes[0], self._configuration[2]
        if plan.uniform:
            self._runs += 1
            self._submit(device, sources[0], dst.planes[0], window)
            return
        if is_yuv := plan.stages.pixel_format is not None:  # items take the storage buffer that chroma would
            sources = [transfer.gather_planes(each) for each in sources]
        frames = place_frames(sources, is_yuv)
        key, last = (device, frames, view), self._last_items
        if last is None or last[0] != key:
            last = self._last_items = key, *launch_items(device, plan, sources, frames, dst)
        _, launch, items = last
        self.variant = launch.variant
        device.submit(launch, (buffer, *items.buffers))

    def _submit(self, device: Device, source: Operand, dst: DevicePlane, window: Window | None) -> None:
        """Queue a uniform plan."""
        # GL has one storage buffer for U and V. Those that they came from are listed, to order their use.
        read = (
            source if len(source.planes) < 3 or device.limits.addresses else transfer.gather_planes(source, 1)
        )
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

    def _run_with_host(
        self, device: Device, sources: Sequence[Operand], dst: Operand, lap: Lap | None, window: Window | None
    ) -> None:
        if dst.device is not None and all([each.device is not None for each in sources]):
            self._run_on_device(device, sources, dst, window)
        elif not self._configuration[2].uniform:
            run_through_staging(device, self._configuration[2], sources, dst, partial(self._run_part, device))
        elif sources[0].device is None:
            _run_tiles(self._tiles_for(device, sources, dst), sources, dst, lap)
        else:
            array = dst.planes[0]
            view = View.packed(array.shape, array.itemsize, transfer.is_planar(array))
            lease = Lease(device.take(view.end))
            self._runs += 1
            self._submit(device, sources[0], DevicePlane(lease.buffer, view), None)
            transfer.download(device, array, lease.buffer, 0, view.strides)

    def _run_part(self, device: Device, plan: Plan, sources: Sequence[Operand], dst: Operand) -> None:
        """Run some of the plan's items, as a plan of their own."""
        kernel = GCScaleKernel()
        kernel.configure_plan(*self._configuration[:2], plan)
        kernel.run_operands(device, sources, dst)
        self.variant = kernel.variant

    def _tiles_for(self, device: Device, sources: Sequence[Operand], result: Operand) -> HostTiles:
        src, dst = sources[0].planes[0], result.planes[0]
        self._runs += 1
        repeats = self.repeats_on(device)
        key = (
            device,
            src.shape,
            src.strides,
            dst.view if isinstance(dst, DevicePlane) else dst.strides,
            repeats,
        )
        tiles = self._tiles.get(key)
        if tiles is None:

            def load(task: Task, src: View, dst: View, chroma: Chroma) -> tuple[Schedule, Launch]:
                schedule = Schedule(device.limits, partial(choose, repeats=repeats)).add(
                    task, src, dst, chroma=chroma
                )
                return schedule, device.load(schedule)

            source, target = HostPart.of(src), dst.view if isinstance(dst, DevicePlane) else HostPart.of(dst)

            def load_tiles() -> tuple[HostTiles, list[Dispatch]]:
                made = HostTiles(device, load, self._task_for(source.shape, target.shape), source, target)
                return made, made.dispatches

            def passes(made: HostTiles) -> bool:
                return passes_trial(
                    device, self._configuration[2], sources, result, partial(_run_tiles, made)
                )

            tiles = load_verified(device, target.shape, load_tiles, passes)
            self._tiles = _with_entry(self._tiles, key, tiles)
        self.variant = tiles.variant
        return tiles

    def _task_for(self, src: Axes, dst: Axes) -> Task:
        if self._task is None:
            self._task = Task.of(self._configuration[2], src.channels, dst)
        return self._task

    @property
    def _configuration(self) -> tuple[TensorInfo, TensorInfo, Plan]:
        if self._configured is None:
            raise ArgumentError("the kernel is not configured; call configure first")
        return self._configured


def _run_tiles(tiles: HostTiles, sources: Sequence[Operand], dst: Operand, lap: Lap | None = None) -> None:
    target = dst.planes[0]
    tiles.run(sources[0].planes, target if dst.device is None else target.buffer, lap)


def _with_entry(entries: dict[object, V], key: object, value: V) -> dict[object, V]:
    """A new dictionary with the newest entries, so that other threads may go on reading the old one."""
    return dict([*list(entries.items())[1 - _KEPT_LAUNCHES :], (key, value)])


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
    padding = aligned_padding(info)
    return AccessWindowStatic(
        info, 0, 0, info.dimensions[0] + padding.right, info.dimensions[1] + padding.bottom
    )
