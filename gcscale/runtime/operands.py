"""Checks on the arrays and device tensors that a workload is handed."""

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataType

if TYPE_CHECKING:
    from gcscale.gpu.tensor import GCTensor

# Deciding overlap exactly can take exponential time; past this much work, assume the worst.
_OVERLAP_WORK = 100_000


def is_device_tensor(value: object) -> "TypeGuard[GCTensor]":
    """Whether `value` is a GCTensor, without importing the GL layer."""
    return isinstance(value, getattr(sys.modules.get("gcscale.gpu.tensor"), "GCTensor", ()))


def is_clean(array: Array) -> bool:
    """Whether a kernel can use the array where it lies."""
    return array.flags.aligned and array.dtype.isnative


def checked(value: Any, info: TensorInfo, role: str) -> Any:
    """`value` as a plain array or a GCTensor, if it is what `info` describes."""
    if isinstance(value, np.ndarray):
        value = plain_array(value)
        if info.data_type is DataType.BF16 and value.dtype.name == "bfloat16":
            value = value.view(np.uint16)
        dtype = value.dtype if value.dtype.isnative else value.dtype.newbyteorder()
        matches = dtype == info.data_type.dtype
    elif is_device_tensor(value):
        matches = value.info.data_type.plain is info.data_type.plain
        if value.info.data_layout is not info.data_layout:
            raise ArgumentError(
                f"{role} has layout {value.info.data_layout.value}; it must be {info.data_layout.value}"
            )
    else:
        raise ArgumentTypeError(f"{role} is a {type(value).__name__}; pass a NumPy array or a GCTensor")
    if value.shape != info.shape:
        raise ArgumentError(f"{role} has shape {value.shape}; it must be {info.shape}")
    if not matches:
        raise ArgumentTypeError(f"{role} has dtype {value.dtype}; it must be {info.data_type.plain.value}")
    return value


def plain_array(array: Array) -> Array:
    """A view of a subclass, such as a memory map, as an ndarray."""
    if type(array) is np.ndarray:
        return array
    if hasattr(array, "mask") and hasattr(array, "filled"):
        raise ArgumentTypeError("a masked array would lose its mask; pass array.filled(value)")
    return np.asarray(array)


def check_writable(out: Any, src: Any) -> None:
    """Refuse an `out` that cannot take the result."""
    if out is src or (type(out) is np.ndarray is type(src) and _overlap(out, src)):
        raise ArgumentError("out overlaps src; pass an array with its own memory")
    if type(out) is not np.ndarray:
        return
    flags = out.flags
    if not flags.writeable:
        raise ArgumentError("out is read-only; pass a writable array")
    if not flags.c_contiguous and _repeats_elements(out):
        raise ArgumentError(f"out has strides {out.strides}, so its elements overlap; pass a copy of it")


def _overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, _OVERLAP_WORK))  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def _repeats_elements(array: Array) -> bool:
    """Two elements that coincide first differ on some axis; slide them to index 0 and 1 or more on it."""
    for axis in range(array.ndim - 1):
        rest = array[(0,) * axis]
        if _overlap(rest[:1], rest[1:]):
            return True
    return array.shape[-1] > 1 and abs(array.strides[-1]) < array.itemsize
