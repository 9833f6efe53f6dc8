"""TensorFlow Lite's RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR, as LiteRT's interpreter runs them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gcscale.conventions import rules
from gcscale.core import tables
from gcscale.core.kernel_info import AxisRule, Convention, Recipe, Request, ScaleKernelInfo, Source
from gcscale.core.plan import Arithmetic, Descale, Precision, Rounding
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size

_NEAREST = InterpolationPolicy.NEAREST_NEIGHBOR
_BYTES = (DataType.U8, DataType.S8)
_TYPES = (*_BYTES, DataType.S16, DataType.F32)
_XNNPACK_BITS, _BUILTIN_BITS = 11, 10
_XNNPACK_BYTES = Arithmetic(Precision.FIXED, second=Descale.rounding(2 * _XNNPACK_BITS))


@dataclass(frozen=True)
class TFLite(Convention):
    """The interpreter gives bilinear to its XNNPACK delegate by default; `builtin` is the interpreter
    without it. `sampling` stands for the two flags, which are both off unless a model sets one."""

    name = "tflite"
    builtin: bool = False

    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        return rules.choose(
            self,
            request,
            filters=(_NEAREST, InterpolationPolicy.BILINEAR),
            antialias=(False,),
            sampling=(rules.TOP_LEFT, rules.CENTER, rules.CORNERS),
            border=(BorderMode.REPLICATE,),
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        data_type = rules.check_source(self, info, source, _TYPES)
        rule: AxisRule
        arithmetic, rounding = rules.FLOAT, Rounding.HALF_AWAY
        if info.interpolation_policy is _NEAREST:
            plain = info.sampling_policy is SamplingPolicy.TOP_LEFT and not info.align_corners
            rule = _byte_nearest if plain and data_type in _BYTES else partial(_nearest, info)
            arithmetic = rules.COPY
        elif data_type is DataType.S16 or (self.builtin and data_type is DataType.S8):
            rule = partial(_stepped, info)
        elif self.builtin or data_type is DataType.F32:
            rule = partial(_linear, info, self.builtin)
        else:
            rule, arithmetic = partial(_byte_linear, info), _XNNPACK_BYTES
        return Recipe(rule, rule, arithmetic, rounding if arithmetic is rules.FLOAT else Rounding.HALF_EVEN)


def _ratio(info: ScaleKernelInfo, src_size: int, size: int) -> tuple[int, int]:
    return (src_size - 1, size - 1) if info.align_corners and size > 1 else (src_size, size)


def _grid(info: ScaleKernelInfo, src_size: int, size: int) -> tuple[Array, np.float32, np.float32]:
    """Output indices, the step, and the half pixel if there is one, all in float32."""
    length, count = _ratio(info, src_size, size)
    half = np.float32(0.5 * (info.sampling_policy is SamplingPolicy.CENTER))
    return np.arange(size, dtype=np.float32), np.float32(length) / np.float32(count), half


def _nearest(info: ScaleKernelInfo, src_size: int, size: int) -> AxisTable:
    index, step, half = _grid(info, src_size, size)
    return rules.picked(((index + half) * step).astype(np.float64) + 0.5 * info.align_corners, src_size)


def _byte_nearest(src_size: int, size: int) -> AxisTable:
    return rules.picked(np.arange(size) * ((src_size << 16) // size + 1) >> 16, src_size)


def _positions(info: ScaleKernelInfo, builtin: bool, src_size: int, size: int) -> Array:
    index, step, half = _grid(info, src_size, size)
    positions: Array = (index + half) * step - half if builtin else index * step + (half * step - half)
    return positions


def _linear(info: ScaleKernelInfo, builtin: bool, src_size: int, size: int) -> AxisTable:
    return tables.linear(_positions(info, builtin, src_size, size)).table(src_size, BorderMode.REPLICATE)


def _byte_linear(info: ScaleKernelInfo, src_size: int, size: int) -> AxisTable:
    taps = rules.two_taps(_positions(info, False, src_size, size), _XNNPACK_BITS)
    return taps.table(src_size, BorderMode.REPLICATE)


def _stepped(info: ScaleKernelInfo, src_size: int, size: int) -> AxisTable:
    """The built-in kernel for signed types rounds its step to 10 places, so its grid drifts."""
    length, count = _ratio(info, src_size, size)
    one = 1 << _BUILTIN_BITS
    step = (one * length + count // 2) // count
    offset = step // 2 - one // 2 if info.sampling_policy is SamplingPolicy.CENTER else 0
    return tables.linear((np.arange(size) * step + offset) / one).table(src_size, BorderMode.REPLICATE)
