"""Between stored types and the floats that sums are made in."""

import numpy as np
from numpy.typing import DTypeLike

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.values import Value, ValueLike
from gcscale.cpu.specs import Tie


def held_as(data_type: DataType) -> np.dtype[np.generic]:
    """The type of the lanes that hold stored values: float16 and bool travel as their bits."""
    return (
        np.dtype(f"u{data_type.size_bytes}")
        if data_type in (DataType.F16, DataType.BOOL)
        else data_type.dtype
    )


def decode(stored: Value, data_type: DataType, dtype: DTypeLike) -> Value:
    if data_type is DataType.BF16:
        stored = (stored.to(np.uint32) << 16).view(np.float32)
    elif data_type is DataType.F16:
        stored = stored.view(np.float16) if target.HAS_FLOAT16 else _widen_half(stored)
    return stored.to(dtype)


def rounded(value: Value, tie: Tie) -> Value:
    if tie is Tie.EVEN:
        return value.intrinsic("rint")
    # Adding a whole half would carry the float just below 0.5 up to 1.
    half = value.like(0.5 - 2.0 ** -(np.finfo(value.dtype.name).nmant + 2))
    if tie is Tie.AWAY:
        return (value + half.intrinsic("copysign", value)).intrinsic("trunc")
    return (value + half.where(value.compare(">", 0), 0.5)).intrinsic("floor")


def encode(value: Value, data_type: DataType, tie: Tie, zero_point: ValueLike = 0) -> Value:
    """Floats as `data_type` stores them. Integers saturate."""
    if data_type is DataType.BF16:
        bits = value.to(np.float32).view(np.uint32)
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return nearest.where(value.compare("==", value), 0x7FC0).to(np.uint16)
    if data_type is DataType.F16:
        single = value.to(np.float32)
        return single.to(np.float16).view(np.uint16) if target.HAS_FLOAT16 else _narrow_half(single)
    if data_type.is_float:
        return value.to(data_type.dtype)
    if tie is not Tie.EVEN or isinstance(zero_point, Value):
        value = rounded(value, tie)
    if isinstance(zero_point, Value):
        value = value + zero_point
    # At this size a float's last place is 1: the sum rounds to even, and its low bits are the integer.
    shifted = value.clip(*data_type.limits) + 1.5 * 2.0 ** np.finfo(value.dtype.name).nmant
    return shifted.view(f"i{value.dtype.itemsize}").to(data_type.dtype)


def _widen_half(stored: Value) -> Value:
    bits = stored.to(np.uint32)
    size = bits & 0x7FFF
    normal = (size << 13) + (112 << 23)
    special = (normal | 0x7F800000).where(size.compare(">=", 0x7C00), normal)
    tiny = (size.to(np.float32) * 2.0**-24).view(np.uint32)
    return (tiny.where(size.compare("<", 0x400), special) | (bits & 0x8000) << 16).view(np.float32)


def _narrow_half(value: Value) -> Value:
    bits = value.view(np.uint32)
    size = bits & 0x7FFFFFFF
    normal = ((size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13).at_most(0x7C00)
    tiny = (size.view(np.float32) + 0.5).view(np.uint32) - 0x3F000000  # the last place of 0.5 is 2**-24
    finite = tiny.where(size.compare("<", 113 << 23), normal)
    return (finite.where(size.compare("<=", 0x7F800000), 0x7E00) | bits >> 16 & 0x8000).to(np.uint16)
