"""Plain copies on the CPU kernel's threads, which wake sooner than Python's can copy a frame."""

from contextlib import nullcontext
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gcscale.core.plan import Plan
from gcscale.core.types import Array, DataType
from gcscale.cpu.jit.loader import NotCompiledError, without_compiling
from gcscale.cpu.job import CpuJob

# Shorter rows are slow to copy one by one, and longer ones are too few to share among the threads.
_LEAST_ROW_BYTES, _MOST_ROW_BYTES = 256, 64 << 10
_Numbers = tuple[int, ...]


def copy_rows(dst: Array, src: Array, *, may_compile: bool) -> bool:
    """Whether it made the copy. It needs contiguous rows of a useful length, and its machine code."""
    job = dst.dtype == src.dtype and _find_job(dst.shape, dst.itemsize, dst.strides, src.strides, may_compile)
    if job:
        job.run(src, dst)
    return bool(job)


@lru_cache(maxsize=32)
def _find_job(
    shape: _Numbers, element_bytes: int, dst_strides: _Numbers, src_strides: _Numbers, may_compile: bool
) -> CpuJob | None:
    axes = [axis for axis in zip(shape, src_strides, dst_strides, strict=True) if axis[0] != 1]
    axes.sort(key=lambda axis: -abs(axis[2]))
    row_bytes = element_bytes
    while axes and axes[-1][1:] == (row_bytes, row_bytes) and (row_bytes < _LEAST_ROW_BYTES or len(axes) > 2):
        row_bytes *= axes.pop()[0]
    if len(axes) == 3 and axes[0][1:] == (axes[1][0] * axes[1][1], axes[1][0] * axes[1][2]):
        axes[:2] = [(axes[0][0] * axes[1][0], *axes[1][1:])]  # the planes of a batch follow each other evenly
    if not (0 < len(axes) <= 2 and _LEAST_ROW_BYTES <= row_bytes <= _MOST_ROW_BYTES):
        return None
    sizes, *strides = zip(*[(1, 0, 0), *axes][-2:], (row_bytes, 1, 1), (1, 1, 1), strict=True)
    source, target = (as_strided(np.empty(1, np.uint8), sizes, each) for each in strides)
    try:
        with nullcontext() if may_compile else without_compiling():
            job = CpuJob(Plan.copying(row_bytes, sizes[1], DataType.U8), [source], target)
    except (NotCompiledError, ImportError):  # a Numba that does not suit this NumPy is no reason to fail
        return None
    job.double_threads()  # staging is in no cache, and one core fetches it at a few GB/s
    return job
