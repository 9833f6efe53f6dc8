"""ONNX's Resize operator, version 19."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gcscale.conventions import rules
from gcscale.core import filters, tables
from gcscale.core.convention import Convention, Recipe, Source
from gcscale.core.kernel_info import Request, Sampling, ScaleKernelInfo
from gcscale.core.rule import Outputs, Rule
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, BorderMode, DataType, InterpolationPolicy, Size
from gcscale.support.cache import remembered

_NEAREST, _CUBIC = InterpolationPolicy.NEAREST_NEIGHBOR, InterpolationPolicy.BICUBIC
_TYPES = (DataType.U8, DataType.S8, DataType.U16, DataType.S16, *rules.FLOATS)

CROP = "tf_crop_and_resize"
TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", CROP)
NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_TIE_WIDTH = 1e-6  # ONNX Runtime takes a coordinate this near a half for a tie


@dataclass(frozen=True)
class Axis:
    """What the operator's inputs say about one axis."""

    scale: float | None = None  # None: the output's length over the input's
    roi: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class Onnx(Convention):
    """Coordinates are float32, as in ONNX Runtime; `reference` makes them float64, as in onnx.reference.

    `border="exclude"` is exclude_outside, and the border value is extrapolation_value. The other fields
    are attributes that `resize` has no word for; `transform` overrides its `sampling`.
    """

    name = "onnx"
    default_filter = _NEAREST
    reference: bool = False
    transform: str | None = None
    nearest_mode: str = NEAREST_MODES[0]
    cubic_coeff_a: float = -0.75
    axes: tuple[Axis, ...] | None = None  # one for each that is resized

    @remembered
    def kernel_info(self, request: Request) -> ScaleKernelInfo:
        return rules.choose(
            self,
            request,
            filters=(_NEAREST, InterpolationPolicy.BILINEAR, _CUBIC),
            antialias=(False,) if request.policy is _NEAREST else (False, True),
            sampling=(rules.CENTER, rules.TOP_LEFT, rules.CORNERS),
            border=(BorderMode.REPLICATE, BorderMode.EXCLUDE),
        )

    def scaled_size(self, size: Size, scale: tuple[float, float]) -> Size:
        return self.scaled_length(size[0], scale[0]), self.scaled_length(size[1], scale[1])

    def for_axes(self, count: int, part: slice) -> Convention:
        return replace(self, axes=self.axes and (Axis(), *self.axes[part])[-2:])

    def scaled_length(self, length: int, scale: float) -> int:
        return int(self.real(np.float32(scale)) * self.real(length))

    @property
    def real(self) -> type[np.float32] | type[np.float64]:
        return np.float64 if self.reference else np.float32

    def recipe(self, info: ScaleKernelInfo, source: Source, size: Size) -> Recipe:
        data_type = rules.check_source(self, info, source, _TYPES)
        axes = self.axes or [Axis(float(np.float32(factor))) for factor in info.scale or ()] or [Axis()] * 2
        sampling = info.sampling
        spread = (4.0 if info.interpolation_policy is _CUBIC else 2.0) if info.antialias else 0.0
        both = [Rule(Onnx._table, (self, sampling, axis), spread) for axis in axes]
        arithmetic = rules.COPY if info.interpolation_policy is _NEAREST else rules.FLOAT
        in_bytes = arithmetic is rules.FLOAT and data_type is DataType.U8 and not self.reference
        if in_bytes and info.antialias and self._fits_int32(sampling):
            both, arithmetic = list(map(rules.in_bytes, both)), rules.BYTE_PASSES
        y, x = both
        if self.transform == CROP:  # its tables cannot be stacked, and `partial` hides that these are rules
            return Recipe(partial(x), partial(y), arithmetic)
        return Recipe(x, y, arithmetic)

    def _fits_int32(self, sampling: Sampling) -> bool:
        """A steep cubic, or one renormalised well past the last pixel, has weights too large for bytes."""
        overhangs = sampling.border_mode is BorderMode.EXCLUDE and self._transform(sampling) == "asymmetric"
        return sampling.interpolation_policy is not _CUBIC or (
            -1 <= self.cubic_coeff_a <= 0 and not overhangs
        )

    def _transform(self, sampling: Sampling) -> str:
        plain = "half_pixel" if sampling.centred else "asymmetric"
        return self.transform or ("align_corners" if sampling.align_corners else plain)

    def _table(self, sampling: Sampling, axis: Axis, outputs: Outputs) -> AxisTable:
        src_size, size = outputs.src_size, outputs.size
        scale = self.real(axis.scale) if axis.scale else rules.ratio(size, src_size, self.real)
        if outputs.unchanged and np.all(scale == 1) and axis.roi == (0, 1):
            return rules.identity(outputs)
        positions = self._positions(sampling, axis.roi, scale, outputs)
        outside = (positions < 0) | (positions > src_size - 1) if self.transform == CROP else None
        if outside is not None:
            positions[outside] = 0
        table = self._sampled(sampling, positions, scale, src_size)
        if outside is None or not outside.any():
            return table
        # Outputs beyond the edges are all border. They start where their neighbours do, to keep the order.
        inside = np.flatnonzero(~outside)
        starts = (
            table.starts[np.clip(np.arange(size), inside[0], inside[-1])] if len(inside) else table.starts
        )
        return AxisTable(
            src_size, starts, np.where(outside[:, None], 0.0, table.weights), outside.astype(np.float64)
        )

    def _sampled(self, sampling: Sampling, positions: Array, scale: Any, src_size: Any) -> AxisTable:
        policy = sampling.interpolation_policy
        if policy is _NEAREST:
            return tables.picked(self._rounded(positions), src_size)
        kernel = filters.cubic(self.cubic_coeff_a) if policy is _CUBIC else filters.TRIANGLE
        if sampling.antialias:
            stretch = tables.widening(1 / scale.astype(np.float64))
            taps = tables.windowed((positions + 0.5).astype(np.float64), kernel, stretch).normalized()
        else:
            taps = rules.interpolated(positions, kernel) if policy is _CUBIC else tables.linear(positions)
        return taps.table(src_size, sampling.border_mode)

    def _rounded(self, positions: Array) -> Array:
        if self.nearest_mode == "floor":
            return np.floor(positions)
        if self.nearest_mode == "ceil":  # the reference counts from a padding pixel, which rounds once more
            return np.ceil((positions + 1) - 1 if self.reference else positions)
        reach = 0.5 if self.reference else 0.5 + _TIE_WIDTH
        wide = positions.astype(np.float64)
        return np.ceil(wide - reach) if self.nearest_mode == "round_prefer_floor" else np.floor(wide + reach)

    def _positions(self, sampling: Sampling, roi: tuple[float, float], scale: Any, outputs: Outputs) -> Array:
        """Where each output lies in the input, in the order of operations that the runtimes use."""
        real, src_size, size = self.real, outputs.src_size, outputs.size
        index: Array = outputs.index.astype(real)
        transform = self._transform(sampling)
        positions: Array
        if transform == "asymmetric":
            positions = index / scale
        elif transform == "align_corners":
            positions = index * tables.cast(src_size - 1, real) / tables.cast(np.maximum(size - 1, 1), real)
        elif transform == CROP:
            narrow, last = np.array(roi, np.float32), src_size - 1
            start, end = roi if self.reference and narrow.tolist() != list(roi) else narrow
            if size == 1:
                return np.array([0.5 * float(start + end) * last], real)
            positions = start * last + index * (end - start) * last / (size - 1)
        elif transform == "half_pixel_symmetric":
            offset = real(src_size / 2) * (1 - real(size) / (scale * real(src_size)))
            positions = (np.float64(offset) + (outputs.index + 0.5) / np.float64(scale) - 0.5).astype(real)
        else:
            positions = (index + 0.5) / scale - 0.5
            if transform == "pytorch_half_pixel":
                positions = np.where(size == 1, index, positions)
        return positions
