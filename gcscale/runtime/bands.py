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
    y, images = plan.y, max(1, BAND_BYTES // (src[0].nbytes + dst[0].nbytes))
    step = max(1, int(BAND_BYTES / (src[0, 0].nbytes * y.src_size / max(y.size, 1) + dst[0, 0].nbytes)))
    for start in range(0, dst.shape[1], step):
        first, last = (min(max(row - plan.top, 0), y.size) for row in (start, start + step))
        if first < last:
            table = y.part(first, last)
            part, rows = plan.replace(y=table.rebased(), top=plan.top + first - start), slice(*table.span)
        else:  # these rows are all fill
            part, rows = plan.replace(y=identity(1, y.weights.dtype.type).part(0, 0), top=0), slice(0, 1)
        for at in range(0, len(src), images):
            yield part, src[at : at + images, rows], dst[at : at + images, start : start + step]


def describe_band(plane: Array, whole: TensorInfo) -> TensorInfo:
    batch, height, width, channels = plane.shape
    shape = plane.shape if whole.data_layout is DataLayout.NHWC else (batch, channels, height, width)
    return TensorInfo(shape, whole.data_type, whole.data_layout, whole.quantization)
