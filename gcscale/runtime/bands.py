"""Runs a plan on byte-swapped or unaligned arrays, which may be far larger than memory."""

from collections.abc import Callable, Iterator

import numpy as np

from gcscale.core.plan import PixelFormat, Plan
from gcscale.core.tables import identity
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.runtime.operands import is_clean

BAND_BYTES = 32 << 20

Run = Callable[[Array, Array | None], Array]


def run_on_copies(run: Run, src: Array, dst: Array | None) -> Array:
    """`run`, with a clean copy in place of each array that needs one."""
    if not is_clean(src):
        src = src.astype(src.dtype.newbyteorder("="))
    if dst is None or is_clean(dst):
        return run(src, dst)
    dst[...] = run(src, None)
    return dst


def needs_bands(plan: Plan, src: Array, dst: Array | None) -> bool:
    copied = sum(array.nbytes for array in (src, dst) if array is not None and not is_clean(array))
    return copied > BAND_BYTES and plan.stages.pixel_format is PixelFormat.PLAIN


def run_in_bands(
    create: Callable[[TensorInfo, TensorInfo, Plan], Run],
    src_info: TensorInfo,
    dst_info: TensorInfo,
    plan: Plan,
    src: Array,
    dst: Array,
) -> None:
    """Copy and resize a few images, or a few rows of one, at a time."""
    src, dst = as_nhwc(src, src_info.data_layout), as_nhwc(dst, dst_info.data_layout)
    images = max(1, BAND_BYTES // (src[0].nbytes + dst[0].nbytes))
    for rows, src_rows, part in _bands(plan, src[0, 0].nbytes, dst[0, 0].nbytes, dst.shape[1]):
        for first in range(0, len(src), images):
            source, before = _described(src[first : first + images, src_rows], src_info)
            target, after = _described(dst[first : first + images, rows], dst_info)
            run_on_copies(create(before, after, part), source, target)


def _bands(
    plan: Plan, src_row_bytes: int, dst_row_bytes: int, height: int
) -> Iterator[tuple[slice, slice, Plan]]:
    """Rows of the destination, the source rows that they read, and the plan between the two."""
    y = plan.y
    step = max(1, int(BAND_BYTES / (src_row_bytes * y.src_size / max(y.size, 1) + dst_row_bytes)))
    for start in range(0, height, step):
        end = min(start + step, height)
        first, last = (min(max(row - plan.top, 0), y.size) for row in (start, end))
        if first < last:
            part = y.part(first, last)
            top = plan.top + first - start
            yield slice(start, end), slice(*part.span), plan.replace(y=part.rebased(), top=top)
        else:
            nothing = identity(1, y.weights.dtype.type).part(0, 0)
            yield slice(start, end), slice(0, 1), plan.replace(y=nothing, top=0)


def _described(view: Array, like: TensorInfo) -> tuple[Array, TensorInfo]:
    if like.data_layout is DataLayout.NCHW:
        view = np.moveaxis(view, 3, 1)
    return view, TensorInfo(view.shape, like.data_type, like.data_layout, like.quantization)
