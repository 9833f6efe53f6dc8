"""OpenCV's `cv2.resize`, as the opencv-python wheels for x86-64 compute it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcscale.conventions import opencv_area, rules
from gcscale.conventions.opencv_area import step_of
from gcscale.core import filters, tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.kernel_info import Request, ScaleKernelInfo
from gcscale.core.plan import Arithmetic, Descale, Precision
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size
from gcscale.support.cache import remembered

_NEAREST, _LINEAR = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR
_AREA, _CUBIC = InterpolationPolicy.AREA, InterpolationPolicy.BICUBIC
_KERNELS = {_CUBIC: filters.cubic(-0.75), InterpolationPolicy.LANCZOS: filters.lanczos(4)}
_TYPES = (DataType.U8, DataType.U16, DataType.S16, DataType.F32, DataType.F64)

# The wheels hand these calls to Intel IPP, which keeps coordinates in double precision.
_IPP_TYPES = {_LINEAR: _TYPES[1:], _CUBIC: _TYPES[:-1]}
_IPP_LEAST_SIDE = {_LINEAR: 2, _CUBIC: 4}

_BITS = 11
# NumPy takes an array with no axes twice as quickly as a number.
_HALF, _ONE, _WEIGHT_SCALE = np.array(0.5), np.array(1, np.float32), np.array(1 << _BITS, np.float32)
_LINEAR_BYTES = Arithmetic(Precision.FIXED, first=Descale(4), second=Descale.rounding(2), product_shift=16)
_EXACT_BYTES = Arithmetic(Precision.FIXED, second=Descale.rounding(16))

_Build = Callable[..., AxisTable]
_Place = Callable[[float | None, Outputs], Array]  # from a factor to each output's position

# Regimes other than 0. _THIN is too small for IPP. From _MEAN upwards they are those of `opencv_area`.
_UNCHANGED, _THIN, _MEAN = range(1, 4)


@dataclass(frozen=True)
class OpenCV(Convention):
    """`exact` picks INTER_NEAREST_EXACT and INTER_LINEAR_EXACT. Release 5 changed only the former."""

    name = "opencv"
    exact: bool = False
    release: int = 5

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        plain_nearest = request.policy is _NEAREST and not self.exact
        return rules.choose(
            self,
            request,
            filters=(_NEAREST, _LINEAR, _AREA, *_KERNELS),
            antialias=(False, True) if request.policy is _AREA else (False,),
            sampling=(rules.TOP_LEFT, rules.CENTER) if plain_nearest else (rules.CENTER,),
            border=(BorderMode.REPLICATE,),
        )

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        return round(size[0] * scale[0]), round(size[1] * scale[1])

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        policy = info.interpolation_policy
        least: Any = _IPP_LEAST_SIDE.get(policy, 0)
        if policy is _CUBIC and info.scale:
            # Factors that the sizes do not bear out go to IPP's affine warp, which needs only two pixels.
            misses = [abs(size[axis] / src_size[axis] / info.scale[axis] - 1) > 1e-10 for axis in (0, 1)]
            least = tables.either(misses[0] | misses[1], 2, least)
        regime = _THIN * ((src_size[0] < least) | (src_size[1] < least))
        if policy in (_AREA, _LINEAR):
            factor_x, factor_y = rules.factors(info)
            steps = step_of(factor_y, src_size[0], size[0]), step_of(factor_x, src_size[1], size[1])
            mean = (steps[0] >= 1) & (steps[1] >= 1) if policy is _AREA else (steps[0] == 2) & (steps[1] == 2)
            if tables.greatest(mean):
                regime = tables.either(mean, _MEAN + opencv_area.regime(steps, src_size, size), regime)
        if info.scale is None:
            return regime
        # OpenCV copies whenever the size stays, whatever the factors.
        unchanged = (src_size[0] == size[0]) & (src_size[1] == size[1])
        return tables.either(unchanged, _UNCHANGED, regime)

    def common_recipe(self, info: ScaleKernelInfo, source: Source) -> Recipe | None:
        """Linear bytes never go to IPP, and where they are halved their weights give the 2 by 2 mean."""
        linear_bytes = info.interpolation_policy is _LINEAR and source.data_type.plain is DataType.U8
        if linear_bytes and info.scale is None and source.channels in (1, 3, 4):
            return self.recipe(info, replace(source, height=3, width=3), (2, 2))
        return None

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        policy = info.interpolation_policy
        exact = self.exact and policy is _LINEAR and not source.data_type.is_float
        data_type = rules.check_source(self, info, source, (*_TYPES, DataType.S8) if exact else _TYPES)
        regime = self.regime(info, (source.height, source.width), size)
        factor_x, factor_y = rules.factors(info)

        def both(rule: _Build, arithmetic: Arithmetic, *options: Any) -> Recipe:
            return Recipe(Rule(rule, (*options, factor_x)), Rule(rule, (*options, factor_y)), arithmetic)

        if regime == _UNCHANGED:
            return rules.UNCHANGED
        if policy is _NEAREST:
            if info.sampling_policy is SamplingPolicy.TOP_LEFT:
                return both(_nearest, rules.COPY)
            centred = Rule(_centred_nearest, whole=True) if self.release >= 5 else Rule(_fixed_point_nearest)
            return Recipe(centred, centred, rules.COPY)
        if regime >= _MEAN and not (exact and source.channels == 2):
            steps = step_of(factor_y, source.height, size[0]), step_of(factor_x, source.width, size[1])
            return opencv_area.recipe(steps, source, size, factor_x, factor_y)
        in_bytes = data_type is DataType.U8
        if exact:
            return both(_linear_exact, _EXACT_BYTES if in_bytes else rules.FLOAT, in_bytes)

        ipp = regime != _THIN and source.channels in (1, 3, 4) and data_type in _IPP_TYPES.get(policy, ())
        place = _area_positions if policy is _AREA else _double_positions if ipp else _single_positions
        if policy in _KERNELS:
            return both(_windowed, rules.FLOAT, _KERNELS[policy], in_bytes and not ipp, place)
        if not in_bytes:
            return both(_linear, rules.FLOAT, place)
        return Recipe(
            Rule(_linear_columns, (place, factor_x)), Rule(_linear_rows, (place, factor_y)), _LINEAR_BYTES
        )


def _nearest(factor: float | None, outputs: Outputs) -> AxisTable:
    return tables.picked(outputs.index * step_of(factor, outputs.src_size, outputs.size), outputs.src_size)


def _centred_nearest(outputs: Outputs) -> AxisTable:
    return tables.picked(rules.running_centres(0, outputs.src_size / outputs.size, outputs), outputs.src_size)


def _fixed_point_nearest(outputs: Outputs) -> AxisTable:
    src_size, size = outputs.src_size, outputs.size
    step = ((src_size << 16) + size // 2) // size
    return tables.picked((outputs.index.astype(np.int64) * step + step // 2 - src_size % 2) >> 16, src_size)


def _double_positions(factor: float | None, outputs: Outputs) -> Array:
    positions: Array = outputs.index + _HALF
    positions *= step_of(factor, outputs.src_size, outputs.size)
    positions -= _HALF
    return positions


def _single_positions(factor: float | None, outputs: Outputs) -> Array:
    return _double_positions(factor, outputs).astype(np.float32)


def _area_positions(factor: float | None, outputs: Outputs) -> Array:
    """INTER_AREA where an axis grows: blend only the outputs that straddle two inputs."""
    index, src_size, size = outputs.index, outputs.src_size, outputs.size
    first = np.floor(index * step_of(factor, src_size, size))
    over = np.maximum(((index + 1) - (first + 1) * (factor or size / src_size)).astype(np.float32), 0)
    positions: Array = first + (over - np.floor(over))
    return positions


def _linear(place: _Place, factor: float | None, outputs: Outputs) -> AxisTable:
    return tables.linear(place(factor, outputs)).table(outputs.src_size, BorderMode.REPLICATE)


def _byte_taps(positions: Array, far_shift: Any = 0) -> Taps:
    first = np.floor(positions)
    fraction = (positions - first).astype(np.float32, copy=False)
    near, far = (np.rint(each * _WEIGHT_SCALE).astype(np.int32) for each in (_ONE - fraction, fraction))
    return tables.pairs(first, near, far << far_shift)


def _linear_columns(place: _Place, factor: float | None, outputs: Outputs) -> AxisTable:
    positions = place(factor, outputs)
    inside = np.minimum(np.maximum(positions, 0), outputs.src_size - 1).astype(positions.dtype, copy=False)
    return _byte_taps(inside).table(outputs.src_size, BorderMode.REPLICATE)


def _linear_rows(place: _Place, factor: float | None, outputs: Outputs) -> AxisTable:
    """Past an edge both weights fall on one row, and each product is truncated: pack them side by side."""
    positions = place(factor, outputs)
    past = (positions < 0) | (positions >= outputs.src_size - 1)
    return _byte_taps(positions, past * np.int32(16)).table(outputs.src_size, BorderMode.REPLICATE)


def _linear_exact(in_bytes: bool, factor: float | None, outputs: Outputs) -> AxisTable:
    bits = 8 if in_bytes else 16
    taps = rules.two_taps(_double_positions(factor, outputs), bits)
    table = taps.table(outputs.src_size, BorderMode.REPLICATE)
    return table if in_bytes else rules.as_float(table, bits)


def _windowed(
    kernel: filters.Filter, rounded: bool, place: _Place, factor: float | None, outputs: Outputs
) -> AxisTable:
    taps = rules.interpolated(place(factor, outputs), kernel).normalized()
    if rounded:
        taps = Taps(taps.first, np.rint(taps.weights * (1 << _BITS)) / (1 << _BITS))
    return taps.table(outputs.src_size, BorderMode.REPLICATE)
