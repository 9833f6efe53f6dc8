"""Plain copies on the CPU kernel's threads, which wake sooner than Python's can copy a frame."""

from contextlib import nullcontext
from functools import lru_cache

import numpy as np

from gcscale.core.plan import Plan
from gcscale.core.types import Array, DataType
from gcscale.cpu.jit.loader import NotCompiledError, without_compiling
from gcscale.cpu.job import CpuJob

_ROW_BYTES = 8 << 10  # what one long run of bytes is cut into
_Strides = tuple[int, ...]


def copy_rows(dst: Array, src: Array, *, may_compile: bool) -> bool:
    """Whether it made the copy. It needs contiguous rows of a useful length, and its machine code."""
    if dst.dtype != src.dtype:
        return False
    merged = np.nditer((dst, src), op_flags=[["writeonly"], ["readonly"]]).itviews
    if not 0 < merged[0].ndim <= 3 or any(each.strides[-1] != each.itemsize for each in merged):
        return False
    dst, src = (each.view(np.uint8) for each in merged)
    if dst.ndim == 1 or (dst.ndim == 2 and dst.shape[1] > 8 * _ROW_BYTES):
        whole = dst.shape[-1] - dst.shape[-1] % _ROW_BYTES
        dst[..., whole:] = src[..., whole:]
        dst, src = (each[..., :whole].reshape(*each.shape[:-1], -1, _ROW_BYTES) for each in (dst, src))
    if not 256 <= dst.shape[-1] <= 8 * _ROW_BYTES:
        return False
    as_images = (*(None,) * (3 - dst.ndim), ..., None)
    dst, src = dst[as_images], src[as_images]
    job = _find_job(dst.shape, dst.strides, src.strides, may_compile)
    if job is not None:
        job.run(src, dst)
    return job is not None


@lru_cache(maxsize=32)
def _find_job(shape: tuple[int, ...], dst: _Strides, src: _Strides, may_compile: bool) -> CpuJob | None:
    source, target = (
        np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, each) for each in (src, dst)
    )
    try:
        with nullcontext() if may_compile else without_compiling():
            return CpuJob(Plan.copying(shape[2], shape[1], DataType.U8), [source], target)
    except (NotCompiledError, ImportError):  # a Numba that does not suit this NumPy is no reason to fail
        return None
