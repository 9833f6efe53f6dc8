"""A planned resize, bound to one backend."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gcscale.conventions.planner import check_gpu_scale, check_scale
from gcscale.core.errors import Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.core.validation import status_of
from gcscale.runtime import bands
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.operands import check_writable, checked, is_clean
from gcscale.runtime.profiler import active as profiling
from gcscale.runtime.profiler import timed

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


def check_workload(
    backend: str, src: TensorInfo, dst: TensorInfo, options: ResizeDescriptor | ScaleKernelInfo
) -> ScaleKernelInfo:
    """Raise if the backend cannot do this. Needs no device and imports no backend."""
    if isinstance(options, ResizeDescriptor):
        options.check(src, dst)
        options = options.to_kernel_info()
    (check_gpu_scale if backend == "gles" else check_scale)(src, dst, options)
    return options


class Workload(ABC):
    """Subclasses set `backend` and `variant`, and implement `run`."""

    backend: ClassVar[str]
    variant: str = ""

    def __init__(self, src: TensorInfo, dst: TensorInfo, plan: Plan) -> None:
        self.src, self.dst, self.plan = src, dst, plan
        self._src_shape, self._src_dtype = src.shape, src.data_type.dtype

    @classmethod
    def validate(
        cls, src: TensorInfo, dst: TensorInfo, options: ResizeDescriptor | ScaleKernelInfo
    ) -> Status:
        """Whether this backend can do the resize and, if not, why. Needs no device."""
        return status_of(lambda: check_workload(cls.backend, src, dst, options))

    @abstractmethod
    def run(self, src: Any, dst: Any = None) -> Any:
        """Resize with no checks, safely from any thread; return `dst`, allocated in C order if None.

        Host arrays have the infos' shapes, native byte order, aligned elements and any strides.
        """

    def __call__(self, src: Any, dst: Any = None) -> Any:
        """`run`, where the profiler sees it."""
        return timed(self, self.run, src, dst) if profiling else self.run(src, dst)

    def execute(self, src: Any, out: Any = None) -> Any:
        """Resize a NumPy array or a GCTensor into `out`, or into a new one of the same kind."""
        if (
            out is None
            and type(src) is np.ndarray
            and src.dtype is self._src_dtype
            and src.shape == self._src_shape
            and src.flags.aligned
            and not profiling
        ):
            return self.run(src)
        given, src, dst = src, checked(src, self.src, "src"), None
        if out is not None:
            dst = checked(out, self.dst, "out")
            check_writable(dst, src)
        if type(src) is np.ndarray and (dst is None or type(dst) is np.ndarray):
            result = self._execute_on_host(src, dst)
        else:
            result = self._execute_with_device(src, dst)
        if out is not None:
            return out
        return result.view(given.dtype) if given.dtype.kind == "V" else result  # ml_dtypes' bfloat16

    def execute_async(self, src: Any, out: Any = None) -> "Future[Any]":
        """`execute` on another thread. Leave both tensors alone until the future is done."""
        return _executor().submit(self.execute, src, out)

    def _execute_on_host(self, src: Any, dst: Any) -> Any:
        if is_clean(src) and (dst is None or is_clean(dst)):
            return self(src, dst)
        if not bands.needs_bands(self.plan, src, dst):
            return bands.run_on_copies(self, src, dst)
        if dst is None:
            dst = np.empty(self.dst.shape, self.dst.data_type.dtype)
        bands.run_in_bands(type(self), self.src, self.dst, self.plan, src, dst)
        return dst

    def _execute_with_device(self, src: Any, dst: Any) -> Any:
        """At least one of the two is a GCTensor."""
        on_host = type(src) is np.ndarray
        if self.backend == "gles" and (not on_host or is_clean(src)):
            if type(dst) is not np.ndarray:
                return self(src, dst)
            result = self(src).numpy()
        else:
            result = self._execute_on_host(src if on_host else src.numpy(), None)
        if type(dst) is np.ndarray:
            dst[...] = result
            return dst
        if dst is None:
            dst = type(src)(self.dst.clone(), src.device)
        dst.write(result)
        return dst


class RaggedWorkload(ABC):
    """Runs ragged plans. Its owner keeps it, so it may cache its own form of an atlas's tables."""

    backend: ClassVar[str]
    variant: str = "ragged"

    @abstractmethod
    def run(self, plan: Plan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        """Write the images of the 4-D `dst` that the plan names. Frames are (rows, columns, channels)."""

    def __call__(self, plans: Sequence[Plan], frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        """`run` for each plan, where the profiler sees it."""
        if len(plans) > 1 and len(frames) == 1:
            frames = [self.held(frames[0], dst)]
        for plan in plans:
            if profiling:
                timed(self, self.run, plan, frames, dst, layout)
            else:
                self.run(plan, frames, dst, layout)

    def held(self, frame: Any, dst: Any) -> Any:
        """The form in which several plans should read one frame."""
        return frame


@cache
def _executor() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="gcscale-async")


os.register_at_fork(after_in_child=_executor.cache_clear)  # the parent's threads do not come along
