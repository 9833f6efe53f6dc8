"""`torch.nn.functional.interpolate` on the CPU."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import filters, tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.kernel_info import Request, Sampling, ScaleKernelInfo
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, Size
from gcscale.support.cache import remembered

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
    spatial_axes: int = 2

    @remembered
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
        return math.floor(size[0] * scale[0]), math.floor(size[1] * scale[1])

    def for_axes(self, count: int, part: slice) -> Convention:
        return replace(self, spatial_axes=count)

    def regime(self, info: ScaleKernelInfo, src_size: tuple[Any, Any], size: tuple[Any, Any]) -> Any:
        return tables.either(
            info.interpolation_policy is _NEAREST and size[0] + size[1] <= _SMALL_OUTPUT, 1, 0
        )

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        policy = info.interpolation_policy
        types = rules.FLOATS if policy is _AREA else (DataType.U8, *rules.FLOATS)
        data_type = rules.check_source(self, info, source, types)
        real: _Real = np.float64 if data_type is DataType.F64 else np.float32
        if policy is _AREA:
            pooled = Rule(_pooled, spread=1.0)
            return Recipe(pooled, pooled, rules.FLOAT)
        if policy is _NEAREST:
            channels_last = source.channels_last if self.channels_last is None else self.channels_last
            small = self.regime(info, (source.height, source.width), size)
            interleaved = channels_last and source.channels > 3
            small = {1: False, 2: small or interleaved, 3: interleaved}[self.spatial_axes]
            build, arithmetic = _small_nearest if small else _nearest, rules.COPY
        elif data_type is DataType.U8:
            build, arithmetic, real = _byte_table, rules.BYTE_PASSES, np.float64
        else:
            build, arithmetic = _float_table, rules.FLOAT
        spread = 2 * filters.FILTERS[policy].radius if info.antialias and policy is not _NEAREST else 0.0
        x, y = (
            Rule(build, (real, info.sampling, factor), spread, build is _byte_table)
            for factor in rules.factors(info)
        )
        return Recipe(x, y, arithmetic)


def _step(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> Any:
    """Rounded to `real`, and held in float64."""
    src_size, size = outputs.src_size, outputs.size
    if sampling.align_corners:
        src_size, size, factor = tables.either(size > 1, src_size - 1, 0), np.maximum(size - 1, 1), None
    return tables.cast(real(1 / factor) if factor else rules.ratio(src_size, size, real), np.float64)


def _positions(real: _Real, centred: bool, step: Any, index: Array) -> Array:
    """Rounded once, as torch's fused multiply-add does."""
    positions: Array = (index + 0.5) * step - 0.5 if centred else index * step
    return positions.astype(real, copy=False)


def _small_nearest(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> AxisTable:
    """This kernel is in float32, whatever `real` is."""
    step = _step(np.float32, sampling, factor, outputs)
    if factor and not sampling.centred:
        plain = (outputs.size == outputs.src_size) | (outputs.size == 2 * outputs.src_size)
        step = np.where(plain, outputs.src_size / outputs.size, step)
    return tables.picked(((outputs.index + sampling.shift) * step).astype(np.float32), outputs.src_size)


def _nearest(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> AxisTable:
    positions = _positions(real, sampling.centred, _step(real, sampling, factor, outputs), outputs.index)
    return tables.picked((positions + sampling.shift).astype(np.float32), outputs.src_size)


def _pooled(outputs: Outputs) -> AxisTable:
    """Adaptive average pooling: every pixel that a cell touches counts in full."""
    src_size, size = outputs.src_size, outputs.size
    cuts = outputs.index.astype(np.int64) * src_size
    taps = tables.overlaps(cuts // size, -(-(cuts + src_size) // size))
    return taps.normalized().table(src_size, BorderMode.REPLICATE)


def _antialiased(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> AxisTable:
    step, kernel = _step(real, sampling, factor, outputs), filters.FILTERS[sampling.interpolation_policy]
    centres = ((outputs.index + 0.5) * step).astype(real, copy=False).astype(np.float64, copy=False)
    return tables.excluding(centres, kernel, tables.widening(step), outputs.src_size)


def _taps(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> Taps:
    """Without antialiasing."""
    step = _step(real, sampling, factor, outputs)
    positions = _positions(real, not sampling.align_corners, step, outputs.index)
    if sampling.interpolation_policy is _LINEAR:
        return tables.linear(positions)
    return rules.interpolated(positions, _PLAIN_CUBIC)


def _copies(factor: float | None, outputs: Outputs) -> bool:
    """An axis that keeps its length is copied, even where its factor is not quite 1."""
    return outputs.unchanged if factor else outputs.known_unchanged


def _float_table(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> AxisTable:
    if _copies(factor, outputs) and (sampling.antialias or sampling.interpolation_policy is _LINEAR):
        return rules.identity(outputs)
    if sampling.antialias:
        return _antialiased(real, sampling, factor, outputs)
    return _taps(real, sampling, factor, outputs).table(outputs.src_size, sampling.border_mode)


def _byte_table(real: _Real, sampling: Sampling, factor: float | None, outputs: Outputs) -> AxisTable:
    """Weights get as many places as keep the axis's largest within int16."""
    if _copies(factor, outputs):
        return rules.byte_pass(rules.identity(outputs))
    if sampling.antialias:
        table = _antialiased(real, sampling, factor, outputs)
        peak = outputs.peak(table.weights)
    else:
        taps = _taps(real, sampling, factor, outputs)
        table = taps.table(outputs.src_size, sampling.border_mode)
        peak = outputs.peak(table.weights)
        if sampling.interpolation_policy is _CUBIC:
            # torch also sees the last pixel's weight before the taps beyond it are added in.
            on_last = (outputs.src_size - 1 == taps.positions.T).T
            peak = np.maximum(peak, outputs.peak(taps.weights * on_last))
    return rules.byte_pass(table, _places(peak))


def _places(peak: Any) -> Any:
    """The most binary places at which `peak` rounds to less than 2**15. Takes a number or an array."""
    many = isinstance(peak, tables.ARRAYS)  # NumPy takes ten times as long over one number as Python does
    fraction, exponent = np.frexp(peak) if many else math.frexp(peak)
    rounds_up = fraction * (1 << 15) + 0.5 >= 1 << 15
    places = tables.either(rounds_up, 14, 15) - exponent
    return np.minimum(places, rules.BYTE_PASS_BITS) if many else min(places, rules.BYTE_PASS_BITS)
