"""A schedule, compiled: running it fills in pointers and launches, and decides nothing."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

from gcscale.cuda.api import check, cu
from gcscale.cuda.compiler import BINDINGS
from gcscale.cuda.memory import Address
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.dispatch import Dispatch, Places, Range
from gcscale.gpu.plan.records import PARAMS_BYTES
from gcscale.gpu.plan.schedule import SRC, Schedule, replace_items

# A kernel's one argument is `Arguments` in shaders/prelude.cuh: a pointer for each binding, then the
# parameters. The bindings are the items, the source, the destination, the tables, and two of chroma.
_ARGUMENTS = struct.Struct(f"{BINDINGS}Q{PARAMS_BYTES}s")
_SRC, _DST, _CHROMA = 1, 2, 4
_launch_kernel, _current_context = cu.cuLaunchKernelEx, cu.cuCtxGetCurrent

_EARLY_START = cu.CUlaunchAttribute()  # shaders/prelude.cuh then waits for the kernel ahead
_EARLY_START.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY_START.value.programmaticStreamSerializationAllowed = 1


class KernelCall:
    """What the driver is handed for one kernel on one stream. It copies all of it as it launches."""

    def __init__(self, stream: int, starts_early: bool) -> None:
        self.config = config = cu.CUlaunchConfig()
        config.hStream, config.blockDimY, config.blockDimZ = stream, 1, 1
        if starts_early:
            config.attrs, config.numAttrs = [_EARLY_START], 1
        self.argument = ctypes.create_string_buffer(_ARGUMENTS.size)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self.argument))
        self.address = ctypes.addressof(self._arguments)

    def fill(self, dispatch: Dispatch, constants: int, at: Places, origins: Sequence[int]) -> None:
        """`constants` and `origins` are the addresses of the schedule's constants and of each slot."""
        config, src, dst, tables, chroma = self.config, dispatch.src, dispatch.dst, dispatch.tables, [0, 0]
        config.gridDimX, config.gridDimY, config.gridDimZ = dispatch.grid.groups
        config.blockDimX = dispatch.variant.local_size_x
        for index, plane in enumerate(dispatch.chroma):
            chroma[index] = origins[plane.slot] + plane.start
        _ARGUMENTS.pack_into(
            self.argument,
            0,
            constants + at.items,
            origins[src.slot] + src.start,
            origins[dst.slot] + dst.start,
            origins[tables.slot] if type(tables) is Range else constants + at.tables,
            *chroma,
            dispatch.params,
        )


class CudaLaunch:
    """Most are for new boxes or a new size, and run once. Only a second run earns its constants a buffer."""

    _uploaded: Lease | None = None
    _has_run = False

    def __init__(self, device: Any, schedule: Schedule) -> None:
        self.device, self.schedule = device, schedule
        self._constants, self._places = schedule.lay_out(with_params=False)
        kernel_for = device.library.kernel_for
        self._functions = [kernel_for(each.variant).program.handle for each in schedule.dispatches]

    def with_items(self, items: Sequence[bytes]) -> "CudaLaunch":
        other = object.__new__(CudaLaunch)
        other.device, other.schedule = self.device, self.schedule
        other._constants, other._places = replace_items(self._constants, self._places, items), self._places
        other._functions = self._functions
        return other

    def run(self, buffers: Sequence[Any]) -> None:
        """Call it with the device locked."""
        memory, call, schedule, scratch = self.device.memory, self.device.kernel_call, self.schedule, []
        constants = (not self._has_run and memory.upload_briefly(self._constants)) or self._keep_constants()
        self._has_run = True
        try:
            for size_bytes in schedule.scratch_bytes:
                scratch.append(memory.take_scratch(size_bytes))
            origins = [buffer.origin for buffer in (*buffers, *reversed(scratch))]
            for function, dispatch, at in zip(
                self._functions, schedule.dispatches, self._places, strict=True
            ):
                call.fill(dispatch, constants, at, origins)
                check(_launch_kernel(call.config, function, call.address, 0))
        finally:
            for buffer in scratch:
                buffer.release()

    def bind(self) -> Callable[..., None]:
        """A function that runs it, given the source's and the destination's origins, and a list of any more.

        Where it is one kernel and the context is current, that takes only the launch itself.
        """
        device = self.device

        def submit(src: int, dst: int, others: Sequence[int] = ()) -> None:
            device.submit(self, [Address(each) for each in (dst, src, *others)])

        if len(self._functions) != 1:
            return submit
        (dispatch,), (function,) = self.schedule.dispatches, self._functions
        call = KernelCall(device.stream, device.starts_early)
        lock, context = threading.Lock(), device.context.address
        with device:  # the origins only stand in: each launch sets those pointers
            call.fill(dispatch, self._keep_constants(), self._places[0], [1 << 32] * BINDINGS)
        config, pointers = call.config, memoryview(call.argument).cast("B")[: 8 * BINDINGS].cast("Q")
        src_start, dst_start = dispatch.src.start, dispatch.dst.start
        chroma = [(at, each.slot - SRC, each.start) for at, each in enumerate(dispatch.chroma, _CHROMA)]

        def launch(src: int, dst: int, others: Sequence[int] = ()) -> None:
            if int(_current_context()[1]) != context:
                return submit(src, dst, others)
            with lock:
                pointers[_SRC], pointers[_DST] = src + src_start, dst + dst_start
                for at, number, start in chroma:
                    pointers[at] = (others[number - 1] if number else src) + start
                status = _launch_kernel(config, function, call.address, 0)
            if status[0]:
                check(status)

        return launch

    def _keep_constants(self) -> int:
        """Their address."""
        if self._uploaded is None:
            lease = Lease(self.device.memory.take(len(self._constants)))
            lease.buffer.write(self._constants)
            self._uploaded = lease
        return int(self._uploaded.buffer.origin)
