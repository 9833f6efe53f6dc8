"""Whether torch is recording what is done to a tensor. Reading its memory directly would then go unseen.

Each question here is one that torch's own Python asks, and takes a few tens of nanoseconds.
"""

import sys
from collections.abc import Callable
from typing import Any


def is_recording(torch: Any) -> bool:
    """By a compiler, a tracer, forward mode or a transform such as vmap."""
    if torch.compiler.is_dynamo_compiling():
        return True
    internal = torch._C
    return (  # type: ignore[no-any-return]
        internal._len_torch_dispatch_stack() > 0
        or internal._are_functorch_transforms_active()
        or internal._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_traced(torch: Any, tensor: Any) -> bool:
    """Whether torch is recording, or the tensor has no memory to read."""
    kind = type(tensor)
    return bool(
        is_recording(torch)
        or tensor.is_meta
        or (kind is not torch.Tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__)
    )


def has_recorded_frame(frames: Any) -> bool:
    """Whether a tensor, or one in a list of tensors, is traced or needs a gradient."""
    torch = sys.modules.get("torch")
    listed = frames if isinstance(frames, (list, tuple)) else (frames,)
    if torch is None or not listed or not isinstance(listed[0], torch.Tensor):
        return False
    if torch.is_grad_enabled():
        for frame in listed:
            if getattr(frame, "requires_grad", False):
                return True
    return is_traced(torch, listed[0])


def needs_operator(value: Any, like: Any, out: Any) -> bool:
    """Whether it is a torch tensor that is traced or needs a gradient, or of a float type that the GPU or
    the library in `like` may lack."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return False
    if (value.requires_grad and torch.is_grad_enabled()) or is_traced(torch, value):
        return True
    dtype = value.dtype
    if dtype is torch.float64:
        return out is None or (value.is_cuda and isinstance(out, torch.Tensor))
    return out is None and like is not None and like != "torch" and dtype in (torch.float16, torch.bfloat16)


def make_guard(*tensors: Any) -> Callable[..., bool] | None:
    """For plain torch tensors: a test that as many others are each of their kind.

    It is the one that torch.compile uses. In a fifth of the time of two signatures, it compares type, shape,
    strides, dtype, device and `requires_grad`, and the keys that mark a sparse or a negated tensor.
    """
    torch = sys.modules.get("torch")
    if torch is None or set(map(type, tensors)) != {torch.Tensor}:
        return None
    try:
        guards = torch._C._dynamo.guards.TensorGuards
        check: Callable[..., bool] = guards(
            *tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
        ).check
    except (AttributeError, TypeError):  # it is not a public class, and signatures do as well
        return None
    return check
