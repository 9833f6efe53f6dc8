"""The arguments of `Preprocess`, parsed once, and the load and store stages that they ask for."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gcscale.conventions.exact import Exact
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.kernel_info import ScaleKernelInfo
from gcscale.core.plan import Rounding, Stages, YuvMatrix
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType, QuantizationInfo
from gcscale.core.validation import MAX_SIDE, check_tensor
from gcscale.options import frozen, parse_choice, parse_size
from gcscale.preprocess.geometry import Fit, Geometry
from gcscale.preprocess.sources import SourceFormat

_GRAY = 114.0  # what YOLO pads with
_OUTPUT_TYPES = {name: DataType(name) for name in ("float32", "float16", "uint8", "int8", "uint16", "int16")}


@dataclass(frozen=True)
class Settings:
    """`pad`, `mean` and `std` hold one value, or three in the tensor's channel order."""

    geometry: Geometry
    convention: Convention
    info: ScaleKernelInfo
    source: SourceFormat
    yuv: YuvMatrix
    order: str
    pad: tuple[float, ...] | None
    rescale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    data_type: DataType
    quantization: QuantizationInfo | None
    layout: DataLayout
    backend: str

    def __post_init__(self) -> None:
        if not all(self.std):
            raise ArgumentError(f"std is {self.std}; it divides, so it cannot be zero")
        if self.source.loaded == "y" and self.pad and len(self.pad) > 1:
            raise ArgumentError(f"pad_value is {self.pad} but the source is gray; give one value")
        if (
            not (self.data_type.is_float or self.quantization)
            and self.rescale == 1 / 255
            and set(self.std) == {1}
        ):
            raise ArgumentError(
                f"dtype {self.data_type.value} would keep only 0 and 1 of pixels divided by 255; "
                "give quantization=(scale, zero_point), or rescale=1 for plain pixels"
            )
        check_tensor(self.output_info(1), "tensor")

    @property
    def channels(self) -> int:
        """Of the tensor. Gray broadcasts against `mean` and `std`."""
        return max(len(self.mean), len(self.std)) if self.source.loaded == "y" else 3

    def output_shape(self, count: int) -> tuple[int, ...]:
        size = self.geometry.size
        return (
            (count, self.channels, *size) if self.layout is DataLayout.NCHW else (count, *size, self.channels)
        )

    def output_info(self, count: int) -> TensorInfo:
        return TensorInfo(self.output_shape(count), self.data_type, self.layout, self.quantization)

    def check_padding(self, src_type: DataType) -> None:
        """Refuse to pad frames whose range is not known to be 0 to 255 with the default."""
        if self.pad is None and src_type.size_bytes > 1 and self.rescale != 1 / 255:
            raise ArgumentError(
                f"these {src_type.value} frames need padding, and the default of {_GRAY:.0f} is gray only in "
                f"8 bits; give pad_value in the frames' own units: {_GRAY:.0f} if white is 255, "
                f"{_GRAY / 255:.3f} if it is 1"
            )

    def stages(self, source: SourceFormat, src_type: DataType, rounding: Rounding) -> Stages:
        # A library's resize hands on pixels of the frame's own type.
        rounds = not src_type.is_float and not isinstance(self.convention, Exact)
        low, high = src_type.limits
        fill = self.pad or (_GRAY,)
        if not all(low <= value <= high for value in fill):
            raise ArgumentError(f"pad_value {fill} is not a {src_type.value} pixel; keep it in {low}..{high}")
        if len(fill) > 1:
            fill = tuple(
                fill[self.order.index(name)] if name in self.order else 0.0 for name in source.loaded
            )
        order = (0,) * self.channels if source.loaded == "y" else tuple(map(source.loaded.index, self.order))
        step = self.quantization.scale if self.quantization else 1.0
        mean, std = np.broadcast_arrays(self.mean, np.multiply(self.std, step))
        return Stages(
            src_type,
            self.data_type,
            source.pixel_format,
            self.yuv if source.is_yuv else None,
            fill=fill,
            round_to_source=rounds,
            channel_order=None if order == tuple(range(len(source.loaded))) else order,
            gain=tuple((self.rescale / std).tolist()),
            bias=tuple((0.0 - mean / std).tolist()),
            rounding=rounding,
            zero_point=self.quantization.offset if self.quantization else 0,
        )


def parse_geometry(size: Any, fit: Any, short_side: Any) -> Geometry:
    geometry = Geometry(
        parse_size(size), parse_choice("fit", fit, {each.value: each for each in Fit}), frozen(short_side)
    )
    if short_side is None:
        return geometry
    if geometry.fit is not Fit.CENTER_CROP:
        raise ArgumentError(f"short_side={short_side!r} means nothing to fit={fit!r}; use fit='center_crop'")
    if type(geometry.short_side) is not int or not 1 <= geometry.short_side <= MAX_SIDE:
        raise ArgumentError(f"short_side is {short_side!r}; give an integer from 1 to {MAX_SIDE:,}")
    return geometry


def parse_flag(name: str, value: Any) -> bool:
    return parse_choice(name, frozen(value), {"True": True, "False": False})


def parse_numbers(name: str, value: Any, most: int = 3) -> tuple[float, ...]:
    """One finite number, or `most` of them."""
    numbers = frozen(value)
    numbers = numbers if isinstance(numbers, tuple) else (numbers,)
    if len(numbers) not in (1, most) or not all(isinstance(n, Real) and math.isfinite(n) for n in numbers):
        form = "a finite number" + ", or one for each of the three channels" * (most > 1)
        raise ArgumentError(f"{name} is {value!r}; give {form}")
    return tuple(map(float, numbers))


def parse_output_type(dtype: Any) -> DataType:
    try:
        return _OUTPUT_TYPES[np.dtype(dtype).name]
    except (TypeError, KeyError):
        raise ArgumentTypeError(
            f"unsupported dtype {dtype!r}; use one of {', '.join(_OUTPUT_TYPES)}"
        ) from None
