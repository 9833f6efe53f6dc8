"""From tensor descriptions and options to a plan."""

from gcscale.conventions.arm import acl_defines, acl_recipe
from gcscale.conventions.exact import Exact
from gcscale.core.convention import Recipe, Source
from gcscale.core.errors import ArgumentTypeError, Status
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Plan, Precision, Rounding, Stages
from gcscale.core.tables import inside
from gcscale.core.tensor_info import DIMENSION_OF, TensorInfo
from gcscale.core.types import DataLayout, DataType, QuantizationInfo, Size
from gcscale.core.validation import check_descriptions, filters_float64, status_of
from gcscale.support.cache import remembered

PlanParts = tuple[Recipe, Arithmetic, Stages]  # all of a plan but its tables


def validate_scale(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> Status:
    return status_of(lambda: check_scale(src, dst, info))


def check_scale(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> None:
    """Raise what `validate_scale` reports."""
    check_descriptions(src, dst, info)
    make_recipe(src, (dst.axes.height, dst.axes.width), info)  # a convention refuses what its library lacks


def check_gpu_scale(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> None:
    """`check_scale`, and what shaders cannot do."""
    check_scale(src, dst, info)
    if filters_float64(src, info):
        raise ArgumentTypeError(
            "a GPU backend cannot filter float64; convert to float32, or use backend='cpu' or 'reference'"
        )


def make_plan(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> Plan:
    """The plan for a configuration that has passed validation."""
    return apply_recipe(*choose_recipe(src, dst, info), src.axes[1:3], dst.axes[1:3])


def apply_recipe(recipe: Recipe, arithmetic: Arithmetic, stages: Stages, src_size: Size, size: Size) -> Plan:
    left, x = inside(recipe.x(src_size[1], size[1]))
    top, y = inside(recipe.y(src_size[0], size[0]))
    return Plan.of(x, y, arithmetic, stages, top, left)


def choose_recipe(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> PlanParts:
    return _complete(make_recipe(src, dst.axes[1:3], info), src, dst, info)


def common_recipe(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> PlanParts | None:
    """`choose_recipe` for all sizes at once, if the convention has such a recipe."""
    recipe = None if info.convention is None else info.convention.common_recipe(info, _source(src))
    return None if recipe is None else _complete(recipe, src, dst, info)


def _complete(recipe: Recipe, src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> PlanParts:
    arithmetic, copies = recipe.arithmetic, recipe.arithmetic.precision is Precision.COPY
    types = src.data_type.plain, dst.data_type.plain
    codes = src.quantization, dst.quantization or src.quantization
    stages = _stages(types, *codes, info.constant_border_value, info.alpha, copies, recipe.rounding)
    if copies and (stages.affine or stages.zero_point):
        arithmetic = Arithmetic()
    return recipe, arithmetic, stages


def make_recipe(src: TensorInfo, size: Size, info: ScaleKernelInfo) -> Recipe:
    """With no convention: Compute Library's numbers where it defines them, and gcscale's own elsewhere."""
    source = _source(src)
    if info.convention is not None:
        return info.convention.recipe(info, source, size)
    return (acl_recipe if acl_defines(info, source.data_type) else Exact().recipe)(info, source, size)


def _source(src: TensorInfo) -> Source:
    _, height, width, channels = src.axes
    source = Source(height, width, channels, src.data_type, src.data_layout is DataLayout.NHWC)
    if not src.all_valid:
        at = DIMENSION_OF[src.data_layout]
        rows, columns = src.valid_region.span(at.height), src.valid_region.span(at.width)
        source.valid_y = None if rows == (0, height) else rows
        source.valid_x = None if columns == (0, width) else columns
    return source


@remembered
def _stages(
    types: tuple[DataType, DataType],
    before: QuantizationInfo | None,
    after: QuantizationInfo | None,
    fill: float | tuple[float, ...],
    alpha: bool,
    copies: bool,
    rounding: Rounding,
) -> Stages:
    gain, bias, zero_point = 1.0, 0.0, 0
    # Rounding away from zero is measured from the zero point, so there the offset matters even unchanged.
    if before and after and (before != after or (rounding is Rounding.HALF_AWAY and not copies)):
        gain = before.scale / after.scale
        bias, zero_point = -before.offset * gain, after.offset
    return Stages(
        *types,
        alpha=alpha and not copies,
        fill=fill if isinstance(fill, tuple) else (fill,),
        gain=(gain,),
        bias=(bias,),
        rounding=rounding,
        zero_point=zero_point,
    )
