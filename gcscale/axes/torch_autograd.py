"""The way into torch: a resize by whichever means lets torch record it.

The operator costs more than a small resize, so an eager call goes round it, by an `autograd.Function` if it
needs a gradient.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from gcscale.axes.planner import is_channels_last
from gcscale.axes.torch_compute import TensorResize as TensorResize
from gcscale.axes.torch_compute import TorchCall
from gcscale.axes.torch_operator import call_operator
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.operands.recording import is_traced
from gcscale.options import Options

Tensor = torch.Tensor


def resize_tensor(src: Tensor, axes: tuple[int, ...], options: Options, out: Any) -> Tensor:
    """`resize` for any torch tensor. The options are as `TensorResize` has them."""
    if out is not None and not isinstance(out, Tensor):
        raise ArgumentTypeError(f"out is a {type(out).__name__}, which torch cannot follow; pass a tensor")
    result: Tensor = apply(src, TensorResize(axes, options, is_channels_last(src.shape, src.stride(), axes)))
    if out is None:
        return result
    if out.shape != result.shape:
        raise ArgumentError(f"out has shape {tuple(out.shape)}; it must be {tuple(result.shape)}")
    if out.dtype != result.dtype:
        raise ArgumentTypeError(f"out has dtype {out.dtype}; it must be {result.dtype}")
    return out.copy_(result)


def apply(tensor: Tensor, resize: TensorResize) -> Any:
    """By the cheapest way that leaves nothing out of what torch is recording."""
    if resize.options.alpha and tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentError("alpha=True has no gradient; premultiply with torch, and drop alpha")
    if not is_traced(torch, tensor):
        return EagerResize.find(tensor, resize)(tensor)
    if torch.compiler.is_dynamo_compiling():
        if isinstance(resize.options.like, Convention):  # a graph can only hold its name
            return torch.compiler.disable(apply)(tensor, resize)  # type: ignore[no-untyped-call]
    elif torch.onnx.is_in_onnx_export() or torch._C._is_tracing():
        raise ArgumentError(
            "resize cannot be traced by torch.jit or exported to ONNX; use torch.export, or call "
            "gcscale.compat.torch_interpolate, which becomes a Resize node"
        )
    elif torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return _Transformed.apply(tensor, resize)
    return call_operator(tensor, resize)


class EagerResize(TorchCall):
    """A call that autograd follows."""

    def __call__(self, tensor: Tensor) -> Any:
        if tensor.requires_grad and torch.is_grad_enabled():
            return _apply_eagerly(tensor, self)
        return self.compute(tensor)


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, call: EagerResize) -> Any:
        ctx.call = call
        return call.compute(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        call = ctx.call.gradient
        # `is_grads_batched` uses an older vmap, which only an operator gets through.
        if call.resize is not None and torch._C._functorch.is_legacy_batchedtensor(grad):
            return call_operator(grad, call.resize), None
        if call.resize is not None and is_traced(torch, grad):
            return apply(grad, call.resize), None
        return call(grad), None


# `Function.apply` only adds the handling of `torch.func`, and a few microseconds.
_apply_eagerly = super(torch.autograd.Function, _Eager).apply


class _Transformed(torch.autograd.Function):
    """For `torch.func` and forward mode, which an operator's own gradient does not serve."""

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], tensor: Tensor, resize: TensorResize) -> Any:
        return apply(tensor.movedim(in_dims[0], 0), resize.batched()), 0

    @staticmethod
    def forward(tensor: Tensor, resize: TensorResize) -> Any:
        return call_operator(tensor, resize)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, TensorResize], output: Tensor) -> None:
        tensor, resize = inputs
        ctx.gradient, ctx.shape = resize.gradient(tensor.shape), output.shape

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return apply(grad, ctx.gradient), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: Any) -> Any:
        if ctx.gradient.options.alpha:
            raise ArgumentError("alpha=True has no derivative; premultiply with torch, and drop alpha")
        return apply(tangent, ctx.gradient.gradient(ctx.shape))
