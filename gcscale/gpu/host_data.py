"""Running a kernel on operands that are not in its device's memory: host arrays, or the other driver's."""

from collections.abc import Sequence
from functools import partial

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.view import View
from gcscale.gpu import staging, transfer
from gcscale.gpu.device import Device
from gcscale.gpu.host_items import run_through_staging
from gcscale.gpu.host_run import Lap
from gcscale.gpu.host_tiles import HostPart, HostTiles
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.dispatch import Dispatch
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
        """A result on the host is ready on return; one on a device is queued."""
        is_plain = sources[0].device is None and dst.device in (None, device) and not device.memory.lent
        if is_plain and self._kernel.configuration[2].uniform:
            self._tiles_for(device, sources, dst).run(sources, dst, lap)
            return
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
            self._tiles_for(device, sources, dst).run(sources, dst, lap)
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
        HostData(kernel)._run(device, sources, dst, None)
        self._kernel.latest = kernel.latest

    def _tiles_for(self, device: Device, sources: Sequence[Operand], result: Operand) -> HostTiles:
        kernel, src, dst = self._kernel, sources[0].planes[0], result.planes[0]
        kernel.count_run()
        repeats = kernel.repeats_on(device)
        key = device, src.shape, src.strides, dst.view if result.device else dst.strides, repeats
        tiles = self._tiles.get(key)
        if tiles is None:
            source, target = HostPart.of(src), dst.view if result.device else HostPart.of(dst)
            task, plan = kernel.task_for(source.shape, target.shape), kernel.configuration[2]

            def load() -> tuple[HostTiles, list[Dispatch]]:
                new_schedule = partial(kernel.new_schedule, device.limits, repeats)
                made = HostTiles(device, new_schedule, task, source, target)
                return made, made.dispatches

            def passes(made: HostTiles) -> bool:
                return passes_trial(device, plan, sources, result, made.run)

            if len(self._tiles) >= _KEPT_TILINGS:
                self._tiles = {}
            tiles = self._tiles[key] = load_verified(device, target.shape, load, passes)
        kernel.latest = tiles
        return tiles
