"""TensorFlow Lite's RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR, as LiteRT's interpreter runs them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.kernel_info import Request, Sampling, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Descale, Precision, Rounding
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, Size
from gcscale.support.cache import remembered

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

    @remembered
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
        sampling = info.sampling
        arithmetic, rounding = rules.FLOAT, Rounding.HALF_AWAY
        if info.interpolation_policy is _NEAREST:
            plain = not (sampling.centred or sampling.align_corners)
            rule = Rule(_byte_nearest) if plain and data_type in _BYTES else Rule(_nearest, (sampling,))
            arithmetic = rules.COPY
        elif data_type is DataType.S16 or (self.builtin and data_type is DataType.S8):
            rule = Rule(_stepped, (sampling,))
        elif self.builtin or data_type is DataType.F32:
            rule = Rule(_linear, (sampling, self.builtin))
        else:
            rule, arithmetic = Rule(_byte_linear, (sampling,)), _XNNPACK_BYTES
        return Recipe(rule, rule, arithmetic, rounding if arithmetic is rules.FLOAT else Rounding.HALF_EVEN)


def _grid(sampling: Sampling, outputs: Outputs) -> tuple[Array, Any, np.float32]:
    """Output indices, the step, and the half pixel if there is one, all in float32."""
    length, count = sampling.ratio(outputs.src_size, outputs.size)
    half = np.float32(sampling.shift)
    return outputs.index.astype(np.float32), rules.ratio(length, count), half


def _nearest(sampling: Sampling, outputs: Outputs) -> AxisTable:
    index, step, half = _grid(sampling, outputs)
    coordinates = ((index + half) * step).astype(np.float64)
    if sampling.align_corners:
        coordinates += 0.5
    return tables.picked(coordinates, outputs.src_size)


def _byte_nearest(outputs: Outputs) -> AxisTable:
    step = (outputs.src_size << 16) // outputs.size + 1
    return tables.picked(outputs.index.astype(np.int64) * step >> 16, outputs.src_size)


def _positions(sampling: Sampling, builtin: bool, outputs: Outputs) -> Array:
    index, step, half = _grid(sampling, outputs)
    positions: Array = (index + half) * step - half if builtin else index * step + (half * step - half)
    return positions


def _linear(sampling: Sampling, builtin: bool, outputs: Outputs) -> AxisTable:
    return tables.linear(_positions(sampling, builtin, outputs)).table(outputs.src_size, BorderMode.REPLICATE)


def _byte_linear(sampling: Sampling, outputs: Outputs) -> AxisTable:
    taps = rules.two_taps(_positions(sampling, False, outputs), _XNNPACK_BITS)
    return taps.table(outputs.src_size, BorderMode.REPLICATE)


def _stepped(sampling: Sampling, outputs: Outputs) -> AxisTable:
    """The built-in kernel for signed types rounds its step to 10 places, so its grid drifts."""
    length, count = sampling.ratio(outputs.src_size, outputs.size)
    one = 1 << _BUILTIN_BITS
    step = (one * length + count // 2) // count
    offset = step // 2 - one // 2 if sampling.centred else 0
    return tables.linear((outputs.index * step + offset) / one).table(outputs.src_size, BorderMode.REPLICATE)
