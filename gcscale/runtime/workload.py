"""A plan, bound to one backend."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gcscale.conventions.planner import check_gpu_scale, check_scale
from gcscale.core.errors import Status
from gcscale.core.frame_list import representatives
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType
from gcscale.core.validation import status_of
from gcscale.operands.container import Container
from gcscale.operands.host import (
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    HostArray,
    check_apart,
    is_clean,
    keep_bits,
    wrap_numpy,
)
from gcscale.operands.kinds import open_tensor
from gcscale.runtime import bands
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import timed

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Call = Callable[[Any, Any], Any]  # from `src` and `out` to the result
# From a call's `src` and its destination, to the operands that a workload is to be given.
Arrange = Callable[[Any, Operand], tuple[Operand, Operand]]


def check_workload(
    backend: str, src: TensorInfo, dst: TensorInfo, options: ResizeDescriptor | ScaleKernelInfo
) -> ScaleKernelInfo:
    """Raise if the backend cannot do this. Needs no device and imports no backend."""
    if isinstance(options, ResizeDescriptor):
        options.check(src, dst)
        options = options.to_kernel_info()
    (check_scale if backend in ("auto", "cpu", "reference") else check_gpu_scale)(src, dst, options)
    return options


class Workload(ABC):
    """Subclasses set `backend` and `variant`, and implement `run`.

    One for a plan with items is made for every call, so making it must be cheap: what is worth keeping goes
    in the plan's `tables.packed`. Its `src` describes the first frame.
    """

    backend: ClassVar[str]
    reads_devices: ClassVar[bool] = False  # whether `run` takes operands in a device's memory
    variant: str = ""

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        self.src, self.dst, self.plan = src, dst, plan

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, options: ResizeDescriptor | ScaleKernelInfo
    ) -> Status:
        """Whether this backend can do the resize and, if not, why. Needs no device."""
        return status_of(lambda: check_workload(cls.backend, src, dst, options))

    @abstractmethod
    def run(self, sources: Sequence[Operand], dst: Operand) -> None:
        """Resize with no checks, safely from any thread.

        A uniform plan has one source, the batch. An item's `frame` counts the images of the one source or,
        if there are several, the sources. Host planes are aligned and in native byte order, with any strides.
        """

    def stage(self, source: Operand, dst: Operand) -> Operand:
        """The form in which several workloads should read one source."""
        return source if self._can_use(source) else _copy_to_host(source)

    def __call__(self, sources: Sequence[Operand], dst: Operand) -> None:
        """`run` on any operands, where the profiler sees it. Those that it cannot use are copied."""
        if not (self._can_use(dst) and all(map(self._can_use, representatives(sources)))):
            self._run_on_copies(sources, dst)
        elif profiling:
            timed(self, self.run, sources, dst)
        else:
            self.run(sources, dst)

    def execute(self, src: Any, out: Any = None) -> Any:
        """Resize a NumPy array or a GCTensor into `out`, or into a new one of the same kind.

        A NumPy array of uint16 may stand for bfloat16, and its result is then one too.
        """
        return self.execute_in(self.src.data_layout, self.dst.data_layout, src, out)

    def execute_async(self, src: Any, out: Any = None) -> "Future[Any]":
        """`execute` on another thread. Leave both tensors alone until the future is done."""
        return _executor().submit(self.execute, src, out)

    def bind(
        self, source: Container, out: Container | None, src_layout: DataLayout, dst_layout: DataLayout
    ) -> Call:
        """`execute` for tensors with the signatures of these, whose axes are in the order of these layouts.

        The call is given each tensor as the caller's own object if that has a quick signature, and otherwise
        as its container. A subclass overrides this to skip whatever equal signatures make needless.
        """
        src_moves, dst_moves = src_layout is not self.src.data_layout, dst_layout is not self.dst.data_layout
        if type(source) is not HostArray or out is not None:
            is_plain = source.device is None and not (src_moves or dst_moves)
            return self.execute if is_plain else partial(self.execute_in, src_layout, dst_layout)
        execute, data_type = self.execute, self.dst.data_type.plain
        if not (src_moves or dst_moves or source.wrap is not wrap_numpy or data_type is DataType.BF16):
            return execute
        there = TO_CHANNELS_LAST[len(self.src.shape)] if src_moves else None
        back = TO_CHANNELS_FIRST[len(self.dst.shape)] if dst_moves else None

        def call(src: Any, out: None) -> Any:
            array, wrap = (src.array, src.wrap) if type(src) is HostArray else (src, wrap_numpy)
            result = execute(array.transpose(there) if there else array)
            return wrap(result.transpose(back) if back else result, data_type)

        return call

    def shortcut(
        self, general: Call, arrange: Arrange, src: Any, out: Container | None, dst_layout: DataLayout
    ) -> Call:
        """A quicker form of a call that runs this workload on views of its tensors, and on no copies.

        It serves what has the signatures of `out` and of `src`, which is a tensor or `Planes`.
        """
        return general

    def execute_in(self, src_layout: DataLayout, dst_layout: DataLayout, src: Any, out: Any) -> Any:
        source = _open(src, self.src, "src")
        source.check(self.src, src_layout, "src")
        sources = [source.operand(src_layout)]
        given = None if out is None else _open(out, self.dst, "out")
        target, dst = open_destination(self.dst, dst_layout, sources, source, given)
        self(sources, dst)
        result = target.finish()
        return result if out is None else out

    def _can_use(self, operand: Operand) -> bool:
        if operand.device is not None:
            return self.reads_devices
        planes = operand.planes
        return is_clean(planes[0]) if len(planes) == 1 else all(map(is_clean, planes))

    def _run_on_copies(self, sources: Sequence[Operand], dst: Operand) -> None:
        if not bands.needs_bands(self.plan, sources[0], dst):
            for target in [dst] if self.plan.uniform else dst.split():
                self._run_whole_on_copies(sources, target)
            return
        for part, src_band, dst_band in bands.cut_bands(self.plan, sources[0].planes[0], dst.planes[0]):
            workload = type(self)(
                bands.describe_band(src_band, self.src), bands.describe_band(dst_band, self.dst), part
            )
            workload._run_whole_on_copies(
                [Operand((src_band,), sources[0].data_type)], Operand((dst_band,), dst.data_type)
            )

    def _run_whole_on_copies(self, sources: Sequence[Operand], dst: Operand) -> None:
        sources = [source if self._can_use(source) else _copy_to_host(source) for source in sources]
        if self._can_use(dst):
            self(sources, dst)
            return
        if self.plan.uniform:
            copy = Operand(
                tuple(np.empty(plane.shape, dst.data_type.dtype) for plane in dst.planes), dst.data_type
            )
        else:  # images that no item names must stay as they are
            copy = _copy_to_host(dst)
        self(sources, copy)
        if dst.device is not None:
            _transfer().copy_from_host(copy, dst)
            return
        for plane, written in zip(dst.planes, copy.planes, strict=True):
            plane[...] = written


def open_destination(
    info: TensorInfo, layout: DataLayout, sources: Sequence[Operand], like: Container, out: Container | None
) -> tuple[Container, Operand]:
    """`out` if it can take the result that `info` describes or, if it is None, a new tensor like `like`."""
    if out is None:
        made = like.new_result(info, layout)
        return made, made.operand(layout)
    dst = out.writable(info, layout)
    check_apart(sources, dst)
    return out, dst


def _open(value: Any, info: TensorInfo, role: str) -> Container:
    if type(value) is not np.ndarray or value.dtype.kind == "V":
        return open_tensor(value, role)
    holds_bfloat16 = info.data_type is DataType.BF16 and value.dtype.newbyteorder("=") == np.uint16
    return HostArray(value, keep_bits, DataType.BF16 if holds_bfloat16 else None)


def _copy_to_host(operand: Operand) -> Operand:
    """With aligned elements in native byte order."""
    if operand.device is not None:
        copied: Operand = _transfer().copy_to_host(operand)
        return copied
    return Operand(
        tuple(plane.astype(operand.data_type.dtype) for plane in operand.planes), operand.data_type
    )


def _transfer() -> Any:
    """Loaded by whatever made the device operand, so that a call on the host need not import it."""
    return sys.modules["gcscale.gpu.transfer"]


@cache
def _executor() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="gcscale-async")


os.register_at_fork(after_in_child=_executor.cache_clear)  # the parent's threads do not come along
