"""OpenCV's `cv2.resize`, as the opencv-python wheels for x86-64 compute it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gcscale.conventions import opencv_area, rules
from gcscale.core import filters, tables
from gcscale.core.kernel_info import Convention, Recipe, Request, ScaleKernelInfo, Source
from gcscale.core.plan import Arithmetic, Descale, Precision
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size

_NEAREST, _LINEAR = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR
_AREA, _CUBIC = InterpolationPolicy.AREA, InterpolationPolicy.BICUBIC
_KERNELS = {_CUBIC: filters.cubic(-0.75), InterpolationPolicy.LANCZOS: filters.lanczos(4)}
_TYPES = (DataType.U8, DataType.U16, DataType.S16, DataType.F32, DataType.F64)

# The wheels hand these calls to Intel IPP, which keeps coordinates in double precision.
_IPP_TYPES = {_LINEAR: _TYPES[1:], _CUBIC: _TYPES[:-1]}
_IPP_LEAST_SIDE = {_LINEAR: 2, _CUBIC: 4}

_BITS = 11
_LINEAR_BYTES = Arithmetic(Precision.FIXED, first=Descale(4), second=Descale.rounding(2), product_shift=16)
_EXACT_BYTES = Arithmetic(Precision.FIXED, second=Descale.rounding(16))

_Place = Callable[[float | None, int, int], Array]  # (factor, inputs, outputs) to each output's position

# Regimes other than 0. _THIN is too small for IPP. From _MEAN upwards they are those of `opencv_area`.
_UNCHANGED, _THIN, _MEAN = range(1, 4)


@dataclass(frozen=True)
class OpenCV(Convention):
    """`exact` picks INTER_NEAREST_EXACT and INTER_LINEAR_EXACT. Release 5 changed only the former."""

    name = "opencv"
    exact: bool = False
    release: int = 5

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
            least = least - 2 * (misses[0] | misses[1])
        regime = _THIN * ((src_size[0] < least) | (src_size[1] < least))
        if policy in (_AREA, _LINEAR):
            factor_x, factor_y = rules.factors(info)
            steps = _step(factor_y, src_size[0], size[0]), _step(factor_x, src_size[1], size[1])
            mean = (steps[0] >= 1) & (steps[1] >= 1) if policy is _AREA else (steps[0] == 2) & (steps[1] == 2)
            regime = regime + mean * (_MEAN + opencv_area.regime(steps, src_size, size) - regime)
        if info.scale is None:
            return regime
        # OpenCV copies whenever the size stays, whatever the factors.
        unchanged = (src_size[0] == size[0]) & (src_size[1] == size[1])
        return regime + unchanged * (_UNCHANGED - regime)

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        policy = info.interpolation_policy
        exact = self.exact and policy is _LINEAR and not source.data_type.is_float
        data_type = rules.check_source(self, info, source, (*_TYPES, DataType.S8) if exact else _TYPES)
        regime = self.regime(info, (source.height, source.width), size)
        factor_x, factor_y = rules.factors(info)

        def both(rule: Callable[..., AxisTable], arithmetic: Arithmetic, *options: Any) -> Recipe:
            return Recipe(partial(rule, *options, factor_x), partial(rule, *options, factor_y), arithmetic)

        if regime == _UNCHANGED:
            return rules.UNCHANGED
        if policy is _NEAREST:
            if info.sampling_policy is SamplingPolicy.TOP_LEFT:
                return both(_nearest, rules.COPY)
            centred = _centred_nearest if self.release >= 5 else _fixed_point_nearest
            return Recipe(centred, centred, rules.COPY)
        if regime >= _MEAN and not (exact and source.channels == 2):
            steps = _step(factor_y, source.height, size[0]), _step(factor_x, source.width, size[1])
            return opencv_area.recipe(steps, source, size, partial(_step, factor_x), partial(_step, factor_y))
        in_bytes = data_type is DataType.U8
        if exact:
            return both(_linear_exact, _EXACT_BYTES if in_bytes else rules.FLOAT, in_bytes)

        ipp = regime != _THIN and source.channels in (1, 3, 4) and data_type in _IPP_TYPES.get(policy, ())
        if policy in _KERNELS:
            return both(_windowed, rules.FLOAT, _KERNELS[policy], ipp, in_bytes and not ipp)
        place = _area_positions if policy is _AREA else partial(_positions, ipp)
        if not in_bytes:
            return both(_linear, rules.FLOAT, place)
        return Recipe(
            partial(_linear_columns, place, factor_x), partial(_linear_rows, place, factor_y), _LINEAR_BYTES
        )


def _step(factor: float | None, src_size: Any, size: Any) -> Any:
    """Source pixels per output pixel. The two roundings matter."""
    return 1 / (factor or size / src_size)


def _nearest(factor: float | None, src_size: int, size: int) -> AxisTable:
    return rules.picked(np.arange(size) * _step(factor, src_size, size), src_size)


def _centred_nearest(src_size: int, size: int) -> AxisTable:
    return rules.picked(rules.running_centres(0, src_size / size, size), src_size)


def _fixed_point_nearest(src_size: int, size: int) -> AxisTable:
    step = ((src_size << 16) + size // 2) // size
    return rules.picked((np.arange(size) * step + step // 2 - src_size % 2) >> 16, src_size)


def _positions(double: bool, factor: float | None, src_size: int, size: int) -> Array:
    positions: Array = (np.arange(size) + 0.5) * _step(factor, src_size, size) - 0.5
    return positions if double else positions.astype(np.float32)


def _area_positions(factor: float | None, src_size: int, size: int) -> Array:
    """INTER_AREA where an axis grows: blend only the outputs that straddle two inputs."""
    index = np.arange(size)
    first = np.floor(index * _step(factor, src_size, size))
    over = np.maximum(((index + 1) - (first + 1) * (factor or size / src_size)).astype(np.float32), 0)
    positions: Array = first + (over - np.floor(over))
    return positions


def _linear(place: _Place, factor: float | None, src_size: int, size: int) -> AxisTable:
    return tables.linear(place(factor, src_size, size)).table(src_size, BorderMode.REPLICATE)


def _byte_taps(positions: Array) -> Taps:
    first = np.floor(positions)
    fraction = (positions - first).astype(np.float32)
    weights = np.rint(np.stack([1 - fraction, fraction], axis=1) * (1 << _BITS))
    return Taps(first.astype(np.int64), weights.astype(np.int32))


def _linear_columns(place: _Place, factor: float | None, src_size: int, size: int) -> AxisTable:
    positions = np.minimum(np.maximum(place(factor, src_size, size), 0), src_size - 1)
    return _byte_taps(positions).table(src_size, BorderMode.REPLICATE)


def _linear_rows(place: _Place, factor: float | None, src_size: int, size: int) -> AxisTable:
    """Past an edge both weights fall on one row, and each product is truncated: pack them side by side."""
    taps = _byte_taps(place(factor, src_size, size))
    taps.weights[(taps.first < 0) | (taps.first >= src_size - 1), 1] <<= 16
    return taps.table(src_size, BorderMode.REPLICATE)


def _linear_exact(in_bytes: bool, factor: float | None, src_size: int, size: int) -> AxisTable:
    bits = 8 if in_bytes else 16
    table = rules.two_taps(_positions(True, factor, src_size, size), bits).table(
        src_size, BorderMode.REPLICATE
    )
    return table if in_bytes else rules.as_float(table, bits)


def _windowed(
    kernel: filters.Filter, double: bool, rounded: bool, factor: float | None, src_size: int, size: int
) -> AxisTable:
    taps = rules.interpolated(_positions(double, factor, src_size, size), kernel).normalized()
    if rounded:
        taps = replace(taps, weights=np.rint(taps.weights * (1 << _BITS)) / (1 << _BITS))
    return taps.table(src_size, BorderMode.REPLICATE)
