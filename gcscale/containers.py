"""Other libraries' tensors and images, seen as arrays, and results handed back in kind."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError
from gcscale.core.types import Array, DataType
from gcscale.runtime.operands import is_device_tensor, plain_array

if TYPE_CHECKING:
    from gcscale.gles.interop.foreign import Foreign

_HOST_DEVICES = (1, 3, 11)  # DLPack's CPU, and CUDA's and ROCm's pinned host memory
_CUDA_DEVICES = (2, 13)  # plain and managed


class Unwrapped(NamedTuple):
    data: Any  # a plain NumPy array over the caller's memory, a GCTensor, or a Foreign
    # Turns a result into the caller's kind of tensor. If `data` holds bfloat16, so does a uint16 result.
    wrap: Callable[[Any], Any]
    data_type: DataType | None = None  # BF16 where `data` holds its bits as uint16


def unwrap(value: Any, role: str = "src") -> Unwrapped:
    """An array, tensor, texture or BufferView, with no copy. Pillow images go through `pillow_images`."""
    if isinstance(value, np.ndarray):
        return _unwrap_array(plain_array(value), _unchanged)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return _unwrap_torch(torch, value, role)
    if is_device_tensor(value):
        return Unwrapped(value, _unchanged)
    if not hasattr(value, "__dlpack__"):
        return _unwrap_gl(value, role)
    try:
        device_type = value.__dlpack_device__()[0]
        if on_host := device_type in _HOST_DEVICES:
            # NumPy's DLPack import has no bfloat16, but JAX's own view of its memory does.
            array = np.asarray(value) if _is_bfloat16(value) else np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, AttributeError) as error:
        raise _unreadable(value, role, error) from error
    return (
        _unwrap_array(array, partial(_like, value))
        if on_host
        else _unwrap_device(value, role, device_type in _CUDA_DEVICES)
    )


def is_pillow_image(value: object) -> bool:
    """Without importing Pillow."""
    return "PIL.Image" in sys.modules and isinstance(value, getattr(sys.modules["PIL.Image"], "Image", ()))


def torchvision_kind(value: object) -> str | None:
    """The name of its class in `torchvision.tv_tensors`, such as Mask, without importing torchvision."""
    module = sys.modules.get("torchvision.tv_tensors")
    if module is None or not isinstance(value, getattr(module, "TVTensor", ())):
        return None
    kinds = (each for each in type(value).__mro__ if each.__module__.startswith(module.__name__))
    kind = next(kinds).__name__
    return None if kind == "TVTensor" else kind


def is_foreign(data: object) -> "TypeGuard[Foreign]":
    """Whether unwrapped data is device memory of CUDA's or of a user's context. It imports no GL."""
    return isinstance(data, getattr(sys.modules.get("gcscale.gles.interop.foreign"), "Foreign", ()))


def is_gl_object(value: object) -> bool:
    return type(value).__module__ in ("moderngl", "gcscale.gles.interop.gl_buffer")


def _unwrap_device(tensor: Any, role: str, on_cuda: bool) -> Unwrapped:
    if not on_cuda:
        device = getattr(tensor, "device", "a device")
        raise ArgumentTypeError(f"{role} is on {device}; copy it to the CPU, or use a GCTensor")
    from gcscale.gles.interop.cuda_tensor import CudaTensor

    try:
        return _unwrapped(CudaTensor(tensor, _library_of(tensor)))
    except GCScaleError:
        raise
    except (BufferError, RuntimeError, TypeError) as error:
        raise _unreadable(tensor, role, error) from error


def _unwrap_gl(value: Any, role: str) -> Unwrapped:
    kind = type(value).__name__
    if is_pillow_image(value):
        raise ArgumentTypeError(f"{role} is a Pillow image; pass np.asarray(image)")
    if not is_gl_object(value):
        raise ArgumentTypeError(
            f"{role} is a {kind}; pass a NumPy array, GCTensor, Pillow image or DLPack tensor"
        )
    from gcscale.gles.interop.gl_buffer import GLBuffer
    from gcscale.gles.interop.gl_texture import GLTexture

    if kind not in ("Texture", "BufferView"):
        raise ArgumentTypeError(
            f"{role} is a moderngl {kind}; pass a Texture, or gcscale.BufferView(buffer, shape, dtype)"
        )
    return _unwrapped(GLTexture(value) if kind == "Texture" else GLBuffer(value))


def _unwrapped(foreign: "Foreign") -> Unwrapped:
    return Unwrapped(foreign, foreign.wrap, DataType.BF16 if foreign.data_type is DataType.BF16 else None)


def _unwrap_array(array: Array, wrap: Callable[[Array], Any]) -> Unwrapped:
    if array.dtype.kind != "V" or not _is_bfloat16(array):
        return Unwrapped(array, wrap)
    return Unwrapped(
        array.view(np.uint16),
        lambda result: wrap(result.view(array.dtype) if result.dtype == np.uint16 else result),
        DataType.BF16,
    )


def _unwrap_torch(torch: Any, tensor: Any, role: str) -> Unwrapped:
    if tensor.requires_grad:
        if torch.is_grad_enabled():
            raise ArgumentError(f"{role} requires gradients, which gcscale lacks; pass {role}.detach()")
        tensor = tensor.detach()
    if not tensor.is_cpu:
        on_cuda = tensor.is_cuda and torch.version.hip is None
        return _unwrap_device(tensor.resolve_neg() if role != "out" else tensor, role, on_cuda)
    bfloat16 = tensor.dtype is torch.bfloat16
    try:
        array = (tensor.view(torch.uint16) if bfloat16 else tensor).numpy()
    except (RuntimeError, TypeError) as error:
        raise _unreadable(tensor, role, error) from error
    if not bfloat16:
        return Unwrapped(array, torch.from_numpy)

    def wrap(result: Array) -> Any:
        wrapped = torch.from_numpy(result)
        return wrapped.view(torch.bfloat16) if result.dtype == np.uint16 else wrapped

    return Unwrapped(array, wrap, DataType.BF16)


def _like(original: Any, result: Array) -> Any:
    """`result` in the library that `original` came from; an array if that library imports no DLPack."""
    library = _library_of(original)
    if library is None:
        return result
    if _is_bfloat16(result):
        return library.from_dlpack(result.view(np.uint16)).view(original.dtype)
    return library.from_dlpack(result)


def _library_of(tensor: Any) -> Any:
    """The module whose `from_dlpack` makes tensors of this kind, or None."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        return torch
    if hasattr(tensor, "__array_namespace__"):
        library = tensor.__array_namespace__()
    else:
        library = sys.modules.get(type(tensor).__module__.partition(".")[0])
    return library if hasattr(library, "from_dlpack") else None


def _is_bfloat16(value: Any) -> bool:
    return getattr(getattr(getattr(value, "dtype", None), "type", None), "__name__", "") == "bfloat16"


def _unreadable(value: Any, role: str, error: Exception) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{role}, a {type(value).__name__}, cannot be read as an array ({error}); pass a plain dense tensor"
    )


def _unchanged(result: Any) -> Any:
    return result
