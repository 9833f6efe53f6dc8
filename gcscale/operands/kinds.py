"""Telling which kind of tensor a caller has passed, without importing any library to ask."""

import sys
from collections.abc import Callable, Hashable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError
from gcscale.core.types import Array, DataType
from gcscale.operands import device
from gcscale.operands.container import Container
from gcscale.operands.device import DeviceTensor, is_device_tensor
from gcscale.operands.host import HostArray, Wrap, plain_array, wrap_numpy

_HOST_DEVICES = (1, 3, 11)  # DLPack's CPU, and CUDA's and ROCm's pinned host memory
_CUDA_DEVICES = (2, 13)  # plain and managed
# Containers that need a driver, as a module and a class in it. It is imported when the first is met.
_GL_CONTAINERS = {
    "Texture": ("gcscale.gles.interop.gl_texture", "GLTexture"),
    "BufferView": ("gcscale.gles.interop.gl_buffer", "UserBuffer"),
}

# For each type of tensor that has one, a quick way to a signature with no container made. It is equal for
# tensors that one workload can serve, and None for a tensor that has to be opened after all.
SIGNATURES: dict[type, Callable[[Any], Hashable | None]] = {}
# Those that are only pixels: they have no gradients, no tracer sees them, and they name no format.
PLAIN_TYPES: set[type] = {np.ndarray}


def open_tensor(value: Any, role: str = "src") -> Container:
    """An array, tensor, texture or BufferView, with no copy. Pillow images go through `operands.pillow`."""
    if type(value) is np.ndarray and value.dtype.kind != "V":
        return HostArray(value)
    if isinstance(value, np.ndarray):
        return _open_array(plain_array(value), wrap_numpy)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _open_torch(torch, value, role)
    if is_device_tensor(value):
        SIGNATURES[type(value)] = device.signature_of
        PLAIN_TYPES.add(type(value))
        return DeviceTensor(value)
    if isinstance(value, Container):
        return value
    return _open_dlpack(value, role) if hasattr(value, "__dlpack__") else _open_gl(value, role)


def quick_signature(value: Any) -> Hashable | None:
    """What `SIGNATURES` gives. A plain NumPy array has one too."""
    if type(value) is np.ndarray:
        return None if value.dtype.kind == "V" else (value.shape, value.dtype, value.strides)
    find = SIGNATURES.get(type(value))
    return find and find(value)


def is_pillow_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, getattr(sys.modules["PIL.Image"], "Image", ()))


def torchvision_kind(value: object) -> str | None:
    """The name of its class in `torchvision.tv_tensors`, such as Mask."""
    module = sys.modules.get("torchvision.tv_tensors")
    if module is None or not isinstance(value, getattr(module, "TVTensor", ())):
        return None
    kinds = (each for each in type(value).__mro__ if each.__module__.startswith(module.__name__))
    kind = next(kinds).__name__
    return None if kind == "TVTensor" else kind


def is_gl_object(value: object) -> bool:
    return type(value).__module__ in ("moderngl", _GL_CONTAINERS["BufferView"][0])


def library_of(tensor: Any) -> Any:
    """The module whose `from_dlpack` makes tensors of this kind, or None."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        return torch
    if hasattr(tensor, "__array_namespace__"):
        library = tensor.__array_namespace__()
    else:
        library = sys.modules.get(type(tensor).__module__.partition(".")[0])
    return library if hasattr(library, "from_dlpack") else None


def _open_array(array: Array, wrap: Wrap) -> HostArray:
    if array.dtype.kind == "V" and _is_bfloat16(array):
        return HostArray(array.view(np.uint16), wrap, DataType.BF16)
    return HostArray(array, wrap)


def _open_torch(torch: Any, tensor: Any, role: str) -> Container:
    if tensor.requires_grad:
        if torch.is_grad_enabled():
            raise ArgumentError(
                f"{role} requires gradients, and this call has none; make it under torch.no_grad()"
            )
        tensor = tensor.detach()
    if torch._C._is_tracing() or _has_tangent(torch, tensor):
        raise ArgumentError(
            f"{role} is being traced by torch.jit or forward mode, which would take this call's result for "
            "a constant; make the call outside the traced function"
        )
    if not tensor.is_cpu:
        on_cuda = tensor.is_cuda and torch.version.hip is None
        is_negated = role != "out" and tensor.is_neg()
        return _open_on_device(tensor.resolve_neg() if is_negated else tensor, role, on_cuda)
    bfloat16 = tensor.dtype is torch.bfloat16
    try:
        array = (tensor.view(torch.uint16) if bfloat16 else tensor).numpy()
    except (RuntimeError, TypeError) as error:
        raise _unreadable(tensor, role, error) from error
    return HostArray(array, _wrap_torch, DataType.BF16 if bfloat16 else None)


def _has_tangent(torch: Any, tensor: Any) -> bool:
    forward_ad = torch.autograd.forward_ad
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def _wrap_torch(array: Array, data_type: DataType) -> Any:
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if data_type is DataType.BF16 else tensor


def _open_dlpack(tensor: Any, role: str) -> Container:
    try:
        device_type = tensor.__dlpack_device__()[0]
        if on_host := device_type in _HOST_DEVICES:
            # NumPy's DLPack import has no bfloat16, but JAX's own view of its memory does.
            array = np.asarray(tensor) if _is_bfloat16(tensor) else np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError, AttributeError) as error:
        raise _unreadable(tensor, role, error) from error
    if on_host:
        return _open_array(array, partial(_wrap_dlpack, library_of(tensor)))
    return _open_on_device(tensor, role, device_type in _CUDA_DEVICES)


def _wrap_dlpack(library: Any, array: Array, data_type: DataType) -> Any:
    """A library that imports no DLPack gets an array."""
    if library is None:
        return wrap_numpy(array, data_type)
    tensor = library.from_dlpack(array)
    return tensor.view(wrap_numpy(array, data_type).dtype) if data_type is DataType.BF16 else tensor


def _open_on_device(tensor: Any, role: str, on_cuda: bool) -> Container:
    if not on_cuda:
        place = getattr(tensor, "device", "a device")
        raise ArgumentTypeError(f"{role} is on {place}; copy it to the CPU, or use a GCTensor")
    try:
        container: Container = _cuda_tensors().open_cuda_tensor(tensor, library_of(tensor))
    except GCScaleError:
        raise
    except (BufferError, RuntimeError, TypeError) as error:
        raise _unreadable(tensor, role, error) from error
    return container


@cache
def _cuda_tensors() -> Any:
    return import_module("gcscale.cuda.tensors")  # it needs the `cuda` extra


def _open_gl(value: Any, role: str) -> Container:
    kind = type(value).__name__
    if is_pillow_image(value):
        raise ArgumentTypeError(f"{role} is a Pillow image; pass np.asarray(image)")
    if not is_gl_object(value):
        raise ArgumentTypeError(
            f"{role} is a {kind}; pass a NumPy array, GCTensor, Pillow image or DLPack tensor"
        )
    if kind not in _GL_CONTAINERS:
        raise ArgumentTypeError(
            f"{role} is a moderngl {kind}; pass a Texture, or gcscale.BufferView(buffer, shape, dtype)"
        )
    module, name = _GL_CONTAINERS[kind]
    container: Container = getattr(import_module(module), name)(value)
    return container


def _is_bfloat16(value: Any) -> bool:
    return getattr(getattr(getattr(value, "dtype", None), "type", None), "__name__", "") == "bfloat16"


def _unreadable(value: Any, role: str, error: Exception) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{role}, a {type(value).__name__}, cannot be read as an array ({error}); pass a plain dense tensor"
    )
