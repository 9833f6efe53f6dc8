"""Runs a plan on byte-swapped or unaligned arrays, which may be far larger than memory, a band at a time."""

from collections.abc import Iterator

from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tables import identity
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout
from gcscale.operands.host import is_clean

BAND_BYTES = 32 << 20


def needs_bands(plan: Plan, src: Operand, dst: Operand) -> bool:
    """Whether clean copies of the operands would be large, and the plan can be cut."""
    if not plan.uniform or plan.stages.yuv is not None or src.device is not None or dst.device is not None:
        return False
    return sum(array.nbytes for array in (*src.planes, *dst.planes) if not is_clean(array)) > BAND_BYTES


def cut_bands(plan: Plan, src: Array, dst: Array) -> Iterator[tuple[Plan, Array, Array]]:
    """A few images, or a few rows of one: a plan, and the parts of the two planes that it joins."""
    images = max(1, BAND_BYTES // (src[0].nbytes + dst[0].nbytes))
    for rows, src_rows, part in _cut_rows(plan, src[0, 0].nbytes, dst[0, 0].nbytes, dst.shape[1]):
        for first in range(0, len(src), images):
            yield part, src[first : first + images, src_rows], dst[first : first + images, rows]


def describe_band(plane: Array, whole: TensorInfo) -> TensorInfo:
    batch, height, width, channels = plane.shape
    shape = plane.shape if whole.data_layout is DataLayout.NHWC else (batch, channels, height, width)
    return TensorInfo(shape, whole.data_type, whole.data_layout, whole.quantization)


def _cut_rows(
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
