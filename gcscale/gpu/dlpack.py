"""DLPack capsules that describe device memory."""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.errors import ArgumentTypeError, GCScaleError
from gcscale.core.types import DataType

CPU, CUDA = 1, 2
_BFLOAT = 4
_KINDS = {0: "int", 1: "uint", 2: "float", _BFLOAT: "bfloat", 5: "complex"}
_TYPES = {each.value: each for each in DataType if not each.is_quantized}
_IS_COPIED = 2  # among the flags of a versioned capsule

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ExportError(GCScaleError, BufferError):
    """A tensor cannot be exported in the way that was asked."""


class Strided(NamedTuple):
    """Elements in the memory of a CUDA device."""

    address: int
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]
    data_type: DataType
    ordinal: int


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def data_type_named(name: str) -> DataType:
    if name not in _TYPES:
        raise ArgumentTypeError(f"unsupported dtype {name}; convert to one of {', '.join(_TYPES)}")
    return _TYPES[name]


def dense_strides(shape: Sequence[int], element_bytes: int) -> tuple[int, ...]:
    strides = [element_bytes]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1])


def describe(capsule: Any) -> Strided:
    """The capsule is not consumed: it keeps the memory alive until it is dropped."""
    tensor = _contents(capsule)
    name = "bool" if tensor.code == 6 else f"{_KINDS.get(tensor.code, 'with bits: ')}{tensor.bits}"
    data_type = data_type_named(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
    shape, size = tuple(tensor.shape[: tensor.ndim]), data_type.size_bytes
    strides = (
        tuple([step * size for step in tensor.strides[: tensor.ndim]])
        if tensor.strides
        else dense_strides(shape, size)
    )
    return Strided(tensor.data + tensor.byte_offset, shape, strides, data_type, tensor.device_id)


def export(memory: Strided, owner: object, max_version: tuple[int, int] | None = None) -> Any:
    """A capsule that keeps `owner` alive.

    NumPy builds it, over an array that is never read: a deleter written in Python would not be safe
    while an exception is in flight or the interpreter exits.
    """
    interface = {
        "version": 3,
        "data": (memory.address, False),
        "shape": memory.shape,
        "strides": memory.strides_bytes,
        "typestr": memory.data_type.dtype.str,
    }
    array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    return export_array(array, memory.data_type, max_version, (CUDA, memory.ordinal))


def export_array(
    array: Any, data_type: DataType, max_version: tuple[int, int] | None, device: tuple[int, int] = (CPU, 0)
) -> Any:
    versioned = max_version is not None and not np.__version__.startswith("2.0.")
    capsule = array.__dlpack__(max_version=max_version) if versioned else array.__dlpack__()
    tensor = _contents(capsule)
    tensor.device_type, tensor.device_id = device
    if data_type is DataType.BF16:
        tensor.code = _BFLOAT
    return capsule


def flag_as_copy(capsule: Any) -> Any:
    """Tell the consumer that the memory is its own. Only a versioned capsule has room for that."""
    if (versioned := _versioned(capsule)) is not None:
        versioned.flags |= _IS_COPIED
    return capsule


def _versioned(capsule: Any) -> _VersionedTensor | None:
    name = _capsule_name(capsule)
    if name != b"dltensor_versioned":
        return None
    return _VersionedTensor.from_address(_capsule_pointer(capsule, name))


def _contents(capsule: Any) -> Any:
    if (versioned := _versioned(capsule)) is not None:
        return versioned.tensor
    return _Tensor.from_address(_capsule_pointer(capsule, _capsule_name(capsule)))
