"""From a user's `layout` and an array's shape and dtype to the terms of a TensorInfo."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, DataType, Size

_LAYOUTS = {
    "HW": DataLayout.NCHW,
    "HWC": DataLayout.NHWC,
    "CHW": DataLayout.NCHW,
    "NHWC": DataLayout.NHWC,
    "NCHW": DataLayout.NCHW,
}
_MAX_GUESSED_CHANNELS = 4
_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_DATA_TYPES = {
    dtype: data_type
    for data_type in DataType
    if not data_type.is_quantized and data_type is not DataType.BF16
    for dtype in (data_type.dtype, data_type.dtype.newbyteorder())
}


def parse_layout(layout: str | DataLayout | None, shape: Sequence[int]) -> DataLayout:
    """The layout of an array of this shape. HW is NCHW with one plane."""
    if type(layout) is str and layout in _LAYOUTS and len(layout) == len(shape):
        return _LAYOUTS[layout]
    shape = tuple(shape)
    if not 2 <= len(shape) <= 4:
        raise ArgumentError(
            f"shape {shape} has {len(shape)} axes; reshape it to a layout among {', '.join(_LAYOUTS)}"
        )
    if layout is None:
        if len(shape) == 2:
            return DataLayout.NCHW
        if shape[-1] <= _MAX_GUESSED_CHANNELS:
            return DataLayout.NHWC
        raise ArgumentError(f"shape {shape} is ambiguous; pass {_fitting(shape)}")
    if isinstance(layout, DataLayout):
        return layout if len(shape) > 2 else DataLayout.NCHW
    if not isinstance(layout, str) or layout.upper() not in _LAYOUTS:
        raise ArgumentError(f"unknown layout {layout!r}; use one of {', '.join(_LAYOUTS)}")
    if len(layout) != len(shape):
        raise ArgumentError(f"layout {layout!r} does not fit shape {shape}; pass {_fitting(shape)}")
    return _LAYOUTS[layout.upper()]


def _fitting(shape: Sequence[int]) -> str:
    return " or ".join(f"layout={name!r}" for name in _LAYOUTS if len(name) == len(shape))


def parse_data_type(dtype: np.dtype[Any]) -> DataType:
    """The plain type that a dtype of either byte order holds."""
    data_type = _DATA_TYPES.get(dtype)
    if data_type is None:
        names = ", ".join(dict.fromkeys(known.value for known in _DATA_TYPES.values()))
        raise ArgumentTypeError(f"unsupported dtype {dtype}; convert to one of {names}")
    return data_type


def shape_in(layout: DataLayout, info: TensorInfo) -> tuple[int, ...]:
    """The shape of a view of the tensor whose axes are in `layout`'s order."""
    shape = info.shape
    if layout is info.data_layout or len(shape) < 3:
        return shape
    if layout is DataLayout.NHWC:
        return (*shape[:-3], *shape[-2:], shape[-3])
    return (*shape[:-3], shape[-1], *shape[-3:-1])


def resized_shape(shape: Sequence[int], layout: DataLayout, size: Size) -> tuple[int, ...]:
    """`shape` with its height and width replaced."""
    return (*shape[:-3], *size, shape[-1]) if layout is _NHWC else (*shape[:-2], *size)
