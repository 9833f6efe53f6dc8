"""The conventions of Arm NN and Compute Library: float32 coordinates, no antialiasing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.kernel_info import Request, Sampling, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Precision, Rounding
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size
from gcscale.support.cache import remembered

_NEAREST, _BILINEAR, _AREA = (
    InterpolationPolicy.NEAREST_NEIGHBOR,
    InterpolationPolicy.BILINEAR,
    InterpolationPolicy.AREA,
)
# Plain 8- and 16-bit integers count as codes of scale 1.
_ACL_TYPES = tuple(DataType[name] for name in ("U8", "S8", "S16", "F16", "F32", "QASYMM8", "QASYMM8_SIGNED"))
_ARMNN_TYPES = (*_ACL_TYPES, DataType.BF16, DataType.QSYMM16)


@dataclass(frozen=True)
class ACL(Convention):
    """NEScale. Integers are rounded, not truncated, and AREA is a true mean."""

    name = "acl"
    requantizes = True

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        _check_request(
            self, request, (_NEAREST, _BILINEAR, _AREA), (BorderMode.REPLICATE, BorderMode.CONSTANT)
        )
        return request.completed(
            self, antialias=False, sampling=SamplingPolicy.CENTER, border=BorderMode.REPLICATE
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        _check_type(self, info, source.data_type, _ACL_TYPES)
        return acl_recipe(info, source, size)

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        return tables.either(_averages(info, src_size, size), 1, 0)


@dataclass(frozen=True)
class ArmNN(Convention):
    """The Resize layer on the reference backend."""

    name = "armnn"
    requantizes = True
    default_filter = _NEAREST

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        _check_request(self, request, (_NEAREST, _BILINEAR), (BorderMode.REPLICATE,))
        return request.completed(
            self, antialias=False, sampling=SamplingPolicy.TOP_LEFT, border=BorderMode.REPLICATE
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        _check_type(self, info, source.data_type, _ARMNN_TYPES)
        recipe = acl_recipe(info, source, size)
        return Recipe(recipe.x, recipe.y, recipe.arithmetic, Rounding.HALF_AWAY)


def acl_defines(info: ScaleKernelInfo, data_type: DataType) -> bool:
    """Whether Compute Library says what these options give."""
    return (
        info.interpolation_policy in (_NEAREST, _BILINEAR, _AREA)
        and not (info.antialias or info.box or info.border_mode is BorderMode.EXCLUDE)
        and (data_type is not DataType.F64 or info.interpolation_policy is _NEAREST)
    )


def acl_recipe(info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
    """Compute Library's sampling, for any type."""
    if _averages(info, (source.height, source.width), size):
        rule = _area
    else:
        rule = _bilinear if info.interpolation_policy is _BILINEAR else _nearest
    sampling, spread = info.sampling, 1.0 if rule is _area else 0.0
    return Recipe(
        Rule(rule, (sampling, source.valid_x), spread),
        Rule(rule, (sampling, source.valid_y), spread),
        Arithmetic(Precision.COPY if rule is _nearest else Precision.FLOAT),
        Rounding.HALF_AWAY if source.data_type.is_quantized else Rounding.HALF_EVEN,
    )


def _positions(sampling: Sampling, outputs: Outputs) -> Array:
    """Where each output samples, in float32: pixel k covers [k, k + 1) for nearest, and is at k otherwise.

    The ratio is rounded before it is multiplied, which decides some picks: 14 to 23, centred, gives
    output 11 pixel 6 where exact arithmetic gives 7.
    """
    length, count = sampling.ratio(outputs.src_size, outputs.size)
    shift = np.float32(sampling.shift)
    positions: Array = (outputs.index.astype(np.float32) + shift) * rules.ratio(length, count)
    return positions - shift if sampling.interpolation_policy is _BILINEAR else positions


def _averages(info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
    """AREA is nearest unless an axis shrinks. Takes sizes or arrays of them."""
    return info.interpolation_policy is _AREA and (src_size[0] > size[0]) | (src_size[1] > size[1])


def _nearest(sampling: Sampling, valid: tuple[int, int] | None, outputs: Outputs) -> AxisTable:
    positions = _positions(sampling, outputs).astype(np.float64)
    coordinates = positions + 0.5 if sampling.align_corners else positions
    return tables.picked(coordinates, outputs.src_size, sampling.border_mode, valid)


def _bilinear(sampling: Sampling, valid: tuple[int, int] | None, outputs: Outputs) -> AxisTable:
    positions = _positions(sampling, outputs).astype(np.float64)
    return tables.linear(positions).table(outputs.src_size, sampling.border_mode, valid)


def _area(sampling: Sampling, valid: tuple[int, int] | None, outputs: Outputs) -> AxisTable:
    length, count = sampling.ratio(outputs.src_size, outputs.size)
    length = tables.either(length == 0, 1, length)
    taps = tables.overlaps(outputs.index * length / count, (outputs.index + 1) * length / count)
    return taps.normalized().table(outputs.src_size, BorderMode.EXCLUDE, valid)


def _check_request(
    convention: Convention,
    request: Request,
    policies: tuple[InterpolationPolicy, ...],
    borders: tuple[BorderMode, ...],
) -> None:
    like = f"like={convention.name!r}"
    if request.policy not in policies:
        names = ", ".join(policy.value for policy in policies)
        raise ArgumentError(f"{like} has no filter {request.policy.value!r}; use one of {names}")
    if request.border is not None and request.border not in borders:
        names = " or ".join(border.value for border in borders)
        raise ArgumentError(f"{like} has no border {request.border.value!r}; use {names}")
    for name in ("antialias", "box", "alpha"):
        if getattr(request, name):
            raise ArgumentError(f"{like} has no {name}; drop {name} or like")


def _check_type(
    convention: Convention, info: ScaleKernelInfo, data_type: DataType, known: tuple[DataType, ...]
) -> None:
    """Nearest moves any type."""
    if data_type not in known and info.interpolation_policy is not _NEAREST:
        names = ", ".join(each.value for each in known)
        raise ArgumentTypeError(
            f"like={convention.name!r} has no dtype {data_type.value}; use one of {names}"
        )
