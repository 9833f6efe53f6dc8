"""Which outputs of a resize depend only on defined input."""

import math
from collections.abc import Sequence

import numpy as np

from gcscale.core.filters import FILTERS
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import DIMENSION_OF, TensorInfo, ValidRegion
from gcscale.core.types import BorderMode, InterpolationPolicy, SamplingPolicy


def result_region(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo, plan: Plan) -> ValidRegion:
    """The valid region of a resize's result: the plan's content, less what depends on undefined input."""
    undefined = info.border_mode is BorderMode.UNDEFINED
    content = content_region(dst, plan)
    if src.all_valid and not undefined:
        return content
    if src.valid_region.filled:
        src = TensorInfo(src.shape, src.data_type, src.data_layout)
    defined = calculate_valid_region_scale(
        src, dst, info.interpolation_policy, info.sampling_policy, undefined
    )
    anchor, shape = list(defined.anchor), list(defined.shape)
    for dimension in range(len(shape)):
        starts, ends = zip(defined.span(dimension), content.span(dimension), strict=True)
        anchor[dimension], shape[dimension] = max(starts), max(min(ends) - max(starts), 0)
    return ValidRegion(anchor, shape)


def content_region(dst: TensorInfo, plan: Plan) -> ValidRegion:
    """Where a uniform plan puts the picture. It writes its fill everywhere else."""
    return picture_region(dst, plan.left, plan.top, plan.x.size, plan.y.size)


def picture_region(dst: TensorInfo, left: int, top: int, width: int, height: int) -> ValidRegion:
    """That rectangle of every image, with fill round it."""
    shape, at = list(dst.dimensions), DIMENSION_OF[dst.data_layout]
    anchor = [0] * len(shape)
    filled = (shape[at.width], shape[at.height]) != (width, height)
    anchor[at.width], shape[at.width] = left, width
    anchor[at.height], shape[at.height] = top, height
    return ValidRegion(anchor, shape, filled)


def calculate_valid_region_scale(
    src: TensorInfo,
    dst: TensorInfo | Sequence[int],
    policy: InterpolationPolicy,
    sampling: SamplingPolicy,
    border_undefined: bool,
) -> ValidRegion:
    """The output's valid region. `dst` is its info, or its shape in NumPy order."""
    if not isinstance(dst, TensorInfo):
        dst = TensorInfo(tuple(dst), src.data_type, src.data_layout)
    shape = list(dst.dimensions)
    anchor = [0] * len(shape)
    at = DIMENSION_OF[src.data_layout]
    for dimension in (at.width, at.height):
        span, src_size, size = src.valid_region.span(dimension), src.dimensions[dimension], shape[dimension]
        if span != (0, src_size) or border_undefined:
            ratio = np.float32(size) / np.float32(src_size)
            start, end = _scaled_span(span, ratio, policy, sampling, border_undefined)
            anchor[dimension] = min(max(start, 0), size)
            shape[dimension] = max(min(end, size) - anchor[dimension], 0)
    return ValidRegion(tuple(anchor), tuple(shape))


def _scaled_span(
    span: tuple[int, int],
    ratio: np.float32,
    policy: InterpolationPolicy,
    sampling: SamplingPolicy,
    border_undefined: bool,
) -> tuple[int, int]:
    """In float32, as Compute Library does it."""
    start, end = np.float32(span[0]), np.float32(span[1])
    if not border_undefined or policy is InterpolationPolicy.AREA:
        return int(start * ratio), math.ceil(end * ratio)
    shift = np.float32(0.5 if sampling is SamplingPolicy.CENTER else 0)
    if policy in (InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BOX):
        return math.ceil(start * ratio - shift), math.ceil(end * ratio - shift)
    radius = np.float32(FILTERS[policy].radius)
    first, last = start + (radius - 1), end - radius
    return math.ceil((first + shift) * ratio - shift), math.floor((last + shift) * ratio - shift + 1)
