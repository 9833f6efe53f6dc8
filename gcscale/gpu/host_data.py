"""Running a kernel on operands that are not in its device's memory: host arrays, or the other driver's."""

from collections.abc import Sequence
from functools import partial

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.view import View
from gcscale.gpu import staging, transfer
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.host_items import run_through_staging
from gcscale.gpu.host_tiles import HostPart, HostTiles, Lap
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.schedule import Chroma, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.scale_kernel import GCScaleKernel
from gcscale.gpu.trial import passes_trial
from gcscale.gpu.verification import load_verified

_KEPT_TILINGS = 16


class HostData:
    """Brings operands to one configured kernel, and its results back."""

    def __init__(self, kernel: GCScaleKernel) -> None:
        self._kernel = kernel
        self._tiles: dict[object, HostTiles] = {}

    def run(self, device: Device, sources: Sequence[Operand], dst: Operand, lap: Lap | None = None) -> None:
        """A result on the host is ready on return; one on a device is queued. `lap` is told when each phase
        of a host array's journey ends."""
        target = transfer.borrow(device, dst)
        sources = [each if each.device is device else transfer.borrow(device, each) for each in sources]
        if device.memory.lent:
            with staging.reading(device, sources) as staged:
                self._run(device, staged, target, lap)
        else:
            self._run(device, sources, target, lap)
        transfer.return_borrowed(target, dst)

    def _run(self, device: Device, sources: Sequence[Operand], dst: Operand, lap: Lap | None) -> None:
        kernel, plan = self._kernel, self._kernel.configuration[2]
        if dst.device is not None and all([each.device is not None for each in sources]):
            kernel.run_operands(device, sources, dst)
        elif not plan.uniform:
            run_through_staging(device, plan, sources, dst, partial(self._run_part, device))
        elif sources[0].device is None:
            _run_tiles(self._tiles_for(device, sources, dst), sources, dst, lap)
        else:
            array = dst.planes[0]
            view = View.packed(array.shape, array.itemsize, transfer.is_planar(array))
            lease = Lease(device.take(view.end))
            kernel.run_operands(device, sources, Operand((DevicePlane(lease.buffer, view),), dst.data_type))
            transfer.download(device, array, lease.buffer, 0, view.strides)

    def _run_part(self, device: Device, plan: Plan, sources: Sequence[Operand], dst: Operand) -> None:
        """Run some of the plan's items, as a plan of their own."""
        kernel = GCScaleKernel()
        kernel.configure_plan(*self._kernel.configuration[:2], plan)
        HostData(kernel).run(device, sources, dst)
        self._kernel.variant = kernel.variant

    def _tiles_for(self, device: Device, sources: Sequence[Operand], result: Operand) -> HostTiles:
        kernel, src, dst = self._kernel, sources[0].planes[0], result.planes[0]
        kernel.runs += 1
        repeats, on_device = kernel.repeats_on(device), isinstance(dst, DevicePlane)
        key = device, src.shape, src.strides, dst.view if on_device else dst.strides, repeats
        tiles = self._tiles.get(key)
        if tiles is None:

            def load(task: Task, src: View, dst: View, chroma: Chroma) -> tuple[Schedule, Launch]:
                schedule = kernel.new_schedule(device.limits, repeats).add(task, src, dst, chroma=chroma)
                return schedule, device.load(schedule)

            source, target = HostPart.of(src), dst.view if on_device else HostPart.of(dst)

            def load_tiles() -> tuple[HostTiles, list[Dispatch]]:
                made = HostTiles(device, load, kernel.task_for(source.shape, target.shape), source, target)
                return made, made.dispatches

            def passes(made: HostTiles) -> bool:
                plan = kernel.configuration[2]
                return passes_trial(device, plan, sources, result, partial(_run_tiles, made))

            tiles = load_verified(device, target.shape, load_tiles, passes)
            if len(self._tiles) >= _KEPT_TILINGS:
                self._tiles = {}
            self._tiles[key] = tiles
        kernel.variant = tiles.variant
        return tiles


def _run_tiles(tiles: HostTiles, sources: Sequence[Operand], dst: Operand, lap: Lap | None = None) -> None:
    target = dst.planes[0]
    tiles.run(sources[0].planes, target if dst.device is None else target.buffer, lap)
