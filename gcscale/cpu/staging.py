"""Enlarging a transposed view. It costs less to transpose the source, into a copy, than the result."""

from collections.abc import Callable

import numpy as np

from gcscale.core.plan import Plan
from gcscale.core.types import Array
from gcscale.cpu.job import CpuJob
from gcscale.cpu.plan.stages import is_planar, is_transposed

_LEAST_GROWTH = 2  # in bytes


def staging_pays(plan: Plan, src: Array, dst: Array) -> bool:
    grows = dst.nbytes >= _LEAST_GROWTH * src.nbytes
    return grows and plan.stages.yuv is None and is_transposed(src) and not is_transposed(dst)


class StagedJob:
    """A `CpuJob` for a uniform plan, after one that makes the copy."""

    def __init__(self, plan: Plan, src: Array, dst: Array) -> None:
        batch, height, width, channels = src.shape
        self._size, self._dtype = src.size, src.dtype
        copy: Array = np.empty(src.shape, src.dtype)
        if is_planar(src.swapaxes(1, 2)):
            copy = copy.reshape(batch, channels, height, width).transpose(0, 2, 3, 1)
        self._first = CpuJob(Plan.copying(width, height, plan.stages.src_type), [src], copy)
        self._second = CpuJob(plan, [copy], dst)
        self.variant = self._second.variant

    def run(self, src: Array, dst: Array) -> None:
        copy = np.empty(self._size, self._dtype)
        self._first.run(src, copy)
        self._second.run(copy, dst)

    def checked_run(self) -> Callable[[Array, Array], int]:
        first, second = self._first.checked_run(), self._second.checked_run()

        def run(src: Array, dst: Array) -> int:
            copy = np.empty(self._size, self._dtype)
            return not np.may_share_memory(src, dst) and first(src, copy) and second(copy, dst)

        return run
