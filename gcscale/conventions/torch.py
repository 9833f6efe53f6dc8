"""`torch.nn.functional.interpolate` on the CPU."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import filters, tables
from gcscale.core.kernel_info import Convention, Recipe, Request, ScaleKernelInfo, Source
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, SamplingPolicy, Size

_NEAREST, _LINEAR = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BILINEAR
_AREA, _CUBIC, _LANCZOS = InterpolationPolicy.AREA, InterpolationPolicy.BICUBIC, InterpolationPolicy.LANCZOS
_PLAIN_CUBIC = filters.cubic(-0.75)  # the antialiased one is Pillow's

_SMALL_OUTPUT = 128  # up to this height plus width, nearest runs in a kernel that rounds differently

_Real = type[np.float32] | type[np.float64]


@dataclass(frozen=True)
class Torch(Convention):
    """`exact` picks nearest-exact. `channels_last` says whether the tensor was dense in that
    memory format, where the array's layout does not tell."""

    name = "torch"
    default_filter = InterpolationPolicy.NEAREST_NEIGHBOR
    exact: bool = False
    channels_last: bool | None = None

    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        policy = request.policy
        antialias = {_NEAREST: (False,), _LANCZOS: (True,)}.get(policy, (False, True))
        sampling: tuple[str, ...] = (rules.CENTER,)
        if policy in (_LINEAR, _CUBIC):
            sampling = (rules.CENTER, rules.CORNERS)
        elif policy is _NEAREST and not self.exact:
            sampling = (rules.TOP_LEFT, rules.CENTER)
        return rules.choose(
            self,
            request,
            filters=(_NEAREST, _LINEAR, _CUBIC, _LANCZOS, _AREA),
            antialias=(False,) if policy is _AREA else antialias,
            sampling=sampling,
            border=(BorderMode.EXCLUDE if request.antialias or policy is _LANCZOS else BorderMode.REPLICATE,),
        )

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        return int(size[0] * scale[0]), int(size[1] * scale[1])

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        return 1 * (size[0] + size[1] <= _SMALL_OUTPUT) if info.interpolation_policy is _NEAREST else 0

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        policy = info.interpolation_policy
        types = rules.FLOATS if policy is _AREA else (DataType.U8, *rules.FLOATS)
        data_type = rules.check_source(self, info, source, types)
        real: _Real = np.float64 if data_type is DataType.F64 else np.float32
        if policy is _AREA:
            return Recipe(_pooled, _pooled, rules.FLOAT)
        if policy is _NEAREST:
            channels_last = source.channels_last if self.channels_last is None else self.channels_last
            small = self.regime(info, (source.height, source.width), size)
            small = small or (channels_last and source.channels > 3)
            rule = _small_nearest if small else partial(_nearest, real)
            arithmetic = rules.COPY
        elif data_type is DataType.U8:
            rule, arithmetic = _byte_table, rules.BYTE_PASSES
        else:
            rule, arithmetic = partial(_float_table, real), rules.FLOAT
        x, y = (partial(rule, info, factor) for factor in rules.factors(info))
        return Recipe(x, y, arithmetic)


def _step(real: _Real, info: ScaleKernelInfo, factor: float | None, src_size: int, size: int) -> float:
    if info.align_corners:
        return float(real(src_size - 1) / real(size - 1)) if size > 1 else 0.0
    return float(real(1 / factor) if factor else real(src_size) / real(size))


def _positions(real: _Real, centred: bool, step: float, size: int) -> Array:
    """Rounded once, as torch's fused multiply-add does."""
    index = np.arange(size)
    return ((index + 0.5) * step - 0.5 if centred else index * step).astype(real)


def _small_nearest(info: ScaleKernelInfo, factor: float | None, src_size: int, size: int) -> AxisTable:
    centred = info.sampling_policy is SamplingPolicy.CENTER
    if not centred and size in (src_size, 2 * src_size):
        factor = None
    step = _step(np.float32, info, factor, src_size, size)
    return rules.picked(((np.arange(size) + 0.5 * centred) * step).astype(np.float32), src_size)


def _nearest(real: _Real, info: ScaleKernelInfo, factor: float | None, src_size: int, size: int) -> AxisTable:
    centred = info.sampling_policy is SamplingPolicy.CENTER
    positions = _positions(real, centred, _step(real, info, factor, src_size, size), size)
    return rules.picked((positions + 0.5 * centred).astype(np.float32), src_size)


def _pooled(src_size: int, size: int) -> AxisTable:
    """Adaptive average pooling: every pixel that a cell touches counts in full."""
    cuts = np.arange(size + 1) * src_size
    taps = tables.overlaps(cuts[:-1] // size, -(-cuts[1:] // size))
    return taps.normalized().table(src_size, BorderMode.REPLICATE)


def _taps(real: _Real, info: ScaleKernelInfo, factor: float | None, src_size: int, size: int) -> Taps:
    step = _step(real, info, factor, src_size, size)
    if info.antialias:
        centres = ((np.arange(size) + 0.5) * step).astype(real).astype(np.float64)
        return tables.windowed(
            centres, filters.FILTERS[info.interpolation_policy], max(step, 1.0)
        ).normalized()
    positions = _positions(real, not info.align_corners, step, size)
    if info.interpolation_policy is _LINEAR:
        return tables.linear(positions)
    return rules.interpolated(positions, _PLAIN_CUBIC)


def _float_table(
    real: _Real, info: ScaleKernelInfo, factor: float | None, src_size: int, size: int
) -> AxisTable:
    if size == src_size and (info.antialias or info.interpolation_policy is _LINEAR):
        return tables.identity(size)
    return _taps(real, info, factor, src_size, size).table(src_size, info.border_mode)


def _byte_table(info: ScaleKernelInfo, factor: float | None, src_size: int, size: int) -> AxisTable:
    """Weights get as many places as keep the axis's largest within int16."""
    if size == src_size:
        return rules.byte_pass(tables.identity(size))
    taps = _taps(np.float64, info, factor, src_size, size)
    table = taps.table(src_size, info.border_mode)
    peak = float(table.weights.max())
    if info.interpolation_policy is _CUBIC and not info.antialias:
        # torch also sees the last pixel's weight before the taps beyond it are added in.
        peak = float(taps.weights.max(initial=peak, where=taps.positions == src_size - 1))
    bits = rules.BYTE_PASS_BITS
    while int(0.5 + peak * (1 << bits)) >= 1 << 15:
        bits -= 1
    return rules.byte_pass(table, bits)
