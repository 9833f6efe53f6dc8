"""A schedule, compiled: running it fills in pointers and launches, and decides nothing."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from typing import Any

from gcscale.core.types import Array
from gcscale.cuda.api import check, cu
from gcscale.cuda.compiler import BINDINGS
from gcscale.cuda.memory import Address
from gcscale.gpu.library import GCKernelLibrary
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.dispatch import Dispatch, Places, Range, replace_items
from gcscale.gpu.plan.schedule import SRC, Schedule

# A kernel's one argument is `Arguments` in shaders/prelude.cuh: a pointer for each binding, then the
# parameters.
_POINTERS = struct.Struct(f"{BINDINGS}Q")
_ITEMS, _SRC, _DST, _TABLES, _CHROMA = range(5)
_set_src_and_dst = struct.Struct("2Q").pack_into
_set_pointer = struct.Struct("Q").pack_into
_launch_kernel, _current_context = cu.cuLaunchKernelEx, cu.cuCtxGetCurrent

_EARLY_START = cu.CUlaunchAttribute()  # shaders/prelude.cuh then waits for the kernel ahead
_EARLY_START.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY_START.value.programmaticStreamSerializationAllowed = 1


class _KernelCall:
    """One dispatch. The driver copies the argument as it launches, so a lock need only last that long."""

    def __init__(self, device: Any, dispatch: Dispatch) -> None:
        variant = dispatch.variant
        self.function = (
            GCKernelLibrary.get(device).create_kernel(variant.kernel_name, variant.options).program.handle
        )
        self.config = config = cu.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = dispatch.grid.groups
        config.blockDimX, config.blockDimY, config.blockDimZ = variant.local_size_x, 1, 1
        config.hStream = device.stream
        if device.starts_early:
            config.attrs, config.numAttrs = [_EARLY_START], 1
        self.src_start, self.dst_start = dispatch.src.start, dispatch.dst.start
        self.chroma = [
            (8 * at, each.slot - SRC, each.start) for at, each in enumerate(dispatch.chroma, _CHROMA)
        ]
        self.argument = ctypes.create_string_buffer(bytes(_POINTERS.size) + dispatch.params)
        self._arguments = ctypes.c_void_p(ctypes.addressof(self.argument))
        self.address = ctypes.addressof(self._arguments)


class CudaLaunch:
    """Its constants are uploaded when it first runs."""

    variant: str
    _constants: Array
    _places: list[Places]
    _calls: list[_KernelCall]
    _lock: threading.Lock
    _uploaded: Lease | None = None
    _only_call: _KernelCall | None = None  # once it has run, and so has all its pointers

    def __init__(self, device: Any, schedule: Schedule, like: "CudaLaunch | None" = None) -> None:
        self.device, self._schedule, self._context = device, schedule, device.context.address
        if like is None:
            self.variant, (self._constants, self._places) = schedule.variant, schedule.lay_out()
            self._calls = [_KernelCall(device, each) for each in schedule.dispatches]
            self._lock = threading.Lock()
        else:
            self.variant, self._places, self._calls, self._lock = (
                like.variant,
                like._places,
                like._calls,
                like._lock,
            )
            self._constants = replace_items(like._constants, like._places, schedule.dispatches)

    def run(self, buffers: Sequence[Any]) -> None:
        """Call it with the device locked."""
        memory, scratch = self.device.memory, []
        if self._uploaded is None:
            lease = Lease(memory.take(self._constants.nbytes))
            memory.upload(lease.buffer, 0, self._constants)
            self._uploaded = lease
        constants = self._uploaded.buffer.origin
        try:
            for size_bytes in self._schedule.scratch_bytes:
                scratch.append(memory.take_scratch(size_bytes))
            origins = [buffer.origin for buffer in (*buffers, *reversed(scratch))]
            for call, dispatch, at in zip(self._calls, self._schedule.dispatches, self._places, strict=True):
                src, dst, tables, pointers = dispatch.src, dispatch.dst, dispatch.tables, [0] * BINDINGS
                pointers[_ITEMS] = constants + at.items
                pointers[_SRC], pointers[_DST] = origins[src.slot] + src.start, origins[dst.slot] + dst.start
                pointers[_TABLES] = origins[tables.slot] if type(tables) is Range else constants + at.tables
                for binding, plane in enumerate(dispatch.chroma, _CHROMA):
                    pointers[binding] = origins[plane.slot] + plane.start
                with self._lock:
                    _POINTERS.pack_into(call.argument, 0, *pointers)
                    check(_launch_kernel(call.config, call.function, call.address, 0))
        finally:
            for buffer in scratch:
                buffer.release()
        if len(self._calls) == 1:
            self._only_call = self._calls[0]

    def rerun(self, src: int, dst: int, others: Sequence[int] = ()) -> None:
        """Run it again, given the source's and the destination's origins, and those of any further slots.

        Where it is one kernel and the context is current, that takes only the launch itself.
        """
        call = self._only_call
        if call is None or int(_current_context()[1]) != self._context:
            self.device.submit(self, [Address(each) for each in (dst, src, *others)])
            return
        with self._lock:
            _set_src_and_dst(call.argument, 8 * _SRC, src + call.src_start, dst + call.dst_start)
            for place, number, start in call.chroma:
                _set_pointer(call.argument, place, (others[number - 1] if number else src) + start)
            status = _launch_kernel(call.config, call.function, call.address, 0)
        if status[0]:
            check(status)
