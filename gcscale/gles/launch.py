"""A schedule, compiled and uploaded: running it binds and dispatches, and decides nothing."""

import weakref
from typing import Any

import numpy as np

from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.gles import functions as gl
from gcscale.gles.device import Device
from gcscale.gles.memory import Buffer
from gcscale.gles.overlap import Overlap
from gcscale.gpu.library import GCKernel, GCKernelLibrary
from gcscale.gpu.plan.packing import PARAMS_BYTES
from gcscale.gpu.plan.schedule import SRC, Dispatch, Schedule
from gcscale.gpu.plan.variant import Variant


class Pipeline:
    """A variant's program, and how to bind the two tensors and dispatch it."""

    def __init__(self, device: Device, variant: Variant) -> None:
        self._device = device
        self.kernel: GCKernel = GCKernelLibrary.get(device).create_kernel(
            variant.kernel_name, variant.options
        )
        # A software driver computes inside the dispatch call, and moderngl holds the GIL through it.
        self._brief_seconds = 100e-6 if device.limits.software else 2e-3
        self._texel = gl.UNSIGNED_FORMATS[variant.load_bytes] if variant.src_texture else 0

    def bind_src(self, src: Buffer, start: int, size_bytes: int) -> None:
        if self._texel:
            self._device.bind_buffer_texture(self._texel, src.handle.glo, src.origin + start, size_bytes)
        else:
            src.handle.mglo.bind_to_storage_buffer(1, src.origin + start, size_bytes)

    def bind_dst(self, dst: Buffer, start: int, size_bytes: int) -> None:
        dst.handle.mglo.bind_to_storage_buffer(2, dst.origin + start, size_bytes)

    def dispatch(self, groups: tuple[int, int, int], seconds: float, *, barrier: bool = True) -> None:
        """Without `barrier`, the next dispatch must touch nothing that this one writes."""
        device, program = self._device, self.kernel.program
        device.timeline.dirty = True
        if seconds < self._brief_seconds:
            program.mglo.run(*groups)
        else:
            device.gl.use_program(program.glo)
            device.gl.dispatch(*groups)
            device.gl.flush()  # a watchdog times whole submissions
        if barrier:
            device.barrier()


class Launch:
    def __init__(self, device: Device, schedule: Schedule) -> None:
        self.device, self.variant = device, schedule.variant
        self.seconds = sum(each.cost.seconds for each in schedule.dispatches)
        self.reads = max(
            (each.cost.reads for each in schedule.dispatches if each.src.slot == SRC), default=1.0
        )
        self._scratch_bytes = schedule.scratch_bytes
        constants, places = _lay_out(schedule.dispatches, device.limits.bind_alignment_bytes)
        with device:
            self._steps = [
                (Pipeline(device, each.variant), each.src, each.dst, each.grid.groups, each.cost.seconds, *at)
                for each, at in zip(schedule.dispatches, places, strict=True)
            ]
            self._constants = device.memory.take(constants.nbytes)
            weakref.finalize(self, device.drop, self._constants).atexit = False
            self._constants.write(constants.data)

    def run(self, src: Buffer, dst: Buffer, overlap: Overlap | None = None) -> None:
        """Call it inside the device's block."""
        device, bindings, barrier = self.device, (self._constants, src, dst), True
        if overlap and len(self._steps) == 1:
            overlap.admit(src, dst)
            barrier = False
        elif overlap:
            overlap.end()
        if device.last_dispatch == bindings:  # binding again would flush the device's constant caches
            pipeline, _, _, groups, seconds, *_ = self._steps[0]
            pipeline.dispatch(groups, seconds, barrier=barrier)
            return
        device.last_dispatch = None
        buffers, constants = [src, dst], self._constants.handle.mglo
        try:
            for size_bytes in self._scratch_bytes:
                buffers.append(self.device.memory.take(size_bytes))
            for pipeline, reads, writes, groups, seconds, params_at, tables_at, tables_bytes in self._steps:
                constants.bind_to_uniform_block(0, params_at, PARAMS_BYTES)
                constants.bind_to_storage_buffer(3, tables_at, tables_bytes)
                pipeline.bind_src(buffers[reads.slot], reads.start, reads.size)
                pipeline.bind_dst(buffers[writes.slot], writes.start, writes.size)
                pipeline.dispatch(groups, seconds, barrier=barrier)
            if len(self._steps) == 1:
                device.last_dispatch = bindings
        finally:
            for scratch in buffers[2:]:
                scratch.release()


def _lay_out(dispatches: list[Dispatch], alignment: int) -> tuple[Any, list[tuple[int, int, int]]]:
    """One buffer's worth of parameters and tables, and where each dispatch finds its own."""
    stride = ceil_to_multiple(PARAMS_BYTES, alignment)
    end, tables_at = stride * len(dispatches), {}
    for each in dispatches:
        if id(each.tables) not in tables_at:
            tables_at[id(each.tables)] = end
            end += ceil_to_multiple(each.tables.nbytes, alignment)
    constants, places = np.empty(max(end, 16), np.uint8), []
    memory = constants.data
    for index, each in enumerate(dispatches):
        at, size = tables_at[id(each.tables)], each.tables.nbytes
        memory[index * stride : index * stride + PARAMS_BYTES] = each.params
        memory[at : at + size] = each.tables.data.cast("B")
        places.append((index * stride, at, size))
    return constants, places
