"""A schedule, compiled: running it binds and dispatches, and decides nothing."""

from collections.abc import Sequence
from typing import Any

from gcscale.gles import functions as gl
from gcscale.gles.binding_points import LARGE_BYTES
from gcscale.gles.memory import BRIEF_BYTES, GLBuffer
from gcscale.gpu.library import GCKernelLibrary
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.dispatch import Range
from gcscale.gpu.plan.records import PARAMS_BYTES
from gcscale.gpu.plan.schedule import SRC, Schedule, replace_items
from gcscale.gpu.plan.variant import Variant


class GLPipeline:
    """A variant's program, and how to bind the two tensors and dispatch it."""

    def __init__(self, device: Any, variant: Variant) -> None:
        self._device = device
        self.kernel = GCKernelLibrary.get(device).kernel_for(variant)
        # A software driver computes inside the dispatch call, and moderngl holds the GIL through it.
        self._brief_seconds = 100e-6 if device.info.software else 2e-3
        self._texel = gl.UNSIGNED_FORMATS[variant.load_bytes] if variant.src_texture else 0

    def bind_src(self, src: GLBuffer, start: int, size_bytes: int, second: bool = False) -> None:
        """The bindings are those of shaders/load.glsl."""
        if self._texel:
            self._device.binding_points.bind_buffer_texture(
                self._texel, src.handle.glo, src.origin + start, size_bytes, int(second)
            )
        else:
            src.handle.bind_to_storage_buffer(0 if second else 1, src.origin + start, size_bytes)

    def bind_dst(self, dst: GLBuffer, start: int, size_bytes: int) -> None:
        dst.handle.bind_to_storage_buffer(2, dst.origin + start, size_bytes)

    def dispatch(self, groups: tuple[int, int, int], seconds: float, *, barrier: bool = True) -> None:
        """Without `barrier`, the next dispatch must touch nothing that this one writes."""
        device, program = self._device, self.kernel.program
        device.timeline.dirty = True
        if seconds < self._brief_seconds:
            program.run(*groups)
        else:
            device.gl.use_program(program.glo)
            device.gl.dispatch(*groups)
            device.gl.flush()  # a watchdog times whole submissions
        if barrier:
            device.barrier()


class GLLaunch:
    """Its constants are uploaded when it runs, so making one gives no command. A launch of items mostly runs
    once, and only a second run earns its constants a buffer."""

    _uploaded: Lease | None = None

    def __init__(self, device: Any, schedule: Schedule) -> None:
        dispatches = schedule.dispatches
        self.device, self.schedule = device, schedule
        self._constants, self._places = schedule.lay_out()
        self._steps, self.seconds, largest_bytes = list[Any](), 0.0, 0
        for each, at in zip(dispatches, self._places, strict=True):
            self._steps.append((GLPipeline(device, each.variant), each, at))
            self.seconds += each.cost.seconds
            largest_bytes = max(largest_bytes, each.src.size, each.dst.size)
        # Another thread may drop these tensors, and it cannot make this thread's context let go of them.
        self._unbinds = largest_bytes >= LARGE_BYTES // 2 and "Mesa" in device.info.version
        # Only a lone dispatch between two tensors may overlap with other calls, or keep its bindings.
        self._is_simple = len(dispatches) == 1 and dispatches[0].src.slot == SRC and not dispatches[0].items
        self._is_brief = bool(dispatches and dispatches[0].items) and len(self._constants) <= BRIEF_BYTES

    def with_items(self, items: Sequence[bytes]) -> "GLLaunch":
        other = object.__new__(GLLaunch)
        other.__dict__ = self.__dict__.copy()
        other._constants, other._uploaded = replace_items(self._constants, self._places, items), None
        return other

    def run(self, buffers: Sequence[GLBuffer]) -> None:
        """Call it with the device locked. A barrier costs a GPU as much as a small resize does, so a lone
        dispatch gives none, and leaves its buffers in `device.unordered`."""
        device, unordered = self.device, self.device.unordered
        if self._unbinds:
            device.binding_points.may_hold_large = True
        if self._is_brief:
            self._is_brief, constants = False, device.memory.upload_briefly(self._constants)
        else:
            self._uploaded = self._uploaded or Lease(device.memory.upload_constants(self._constants))
            constants = self._uploaded.buffer
        if not self._is_simple or (len(buffers) > 2 and not self._steps[0][1].chroma):
            if unordered:
                device.barrier()
            self._run_steps(constants, buffers, last_barrier=True)
            return
        if buffers[0] in unordered or (unordered and any(map(unordered.get, buffers))):
            device.barrier()
        for buffer in buffers:
            unordered[buffer] = buffer is buffers[0]
        if device.last_dispatch == (self, buffers):  # binding again would flush the device's constant caches
            pipeline, dispatch, _ = self._steps[0]
            pipeline.dispatch(dispatch.grid.groups, dispatch.cost.seconds, barrier=False)
        else:
            self._run_steps(constants, buffers, last_barrier=False)
            device.last_dispatch = self, buffers

    def _run_steps(self, constants: GLBuffer, buffers: Sequence[GLBuffer], *, last_barrier: bool) -> None:
        device, schedule, handle, origin = self.device, self.schedule, constants.handle, constants.origin
        device.last_dispatch, scratch = None, []
        try:
            for size_bytes in schedule.scratch_bytes:
                scratch.append(device.memory.take(size_bytes))
            slots = [*buffers, *reversed(scratch)]
            for step in self._steps:
                pipeline, (_, grid, src, dst, _, tables, cost, items, chroma), at = step
                handle.bind_to_uniform_block(0, origin + at.params, PARAMS_BYTES)
                if items:
                    handle.bind_to_storage_buffer(0, origin + at.items, len(items))
                if isinstance(tables, Range):
                    shared = slots[tables.slot]
                    shared.handle.bind_to_storage_buffer(3, shared.origin + tables.start, tables.size)
                else:
                    handle.bind_to_storage_buffer(3, origin + at.tables, tables.nbytes)
                pipeline.bind_src(slots[src.slot], src.start, src.size)
                for second in chroma:
                    pipeline.bind_src(slots[second.slot], second.start, second.size, second=True)
                pipeline.bind_dst(slots[dst.slot], dst.start, dst.size)
                barrier = last_barrier if step is self._steps[-1] else not schedule.independent
                pipeline.dispatch(grid.groups, cost.seconds, barrier=barrier)
        finally:
            for buffer in scratch:
                buffer.release()
