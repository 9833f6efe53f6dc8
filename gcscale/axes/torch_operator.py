"""The operator `gcscale::resize`, which torch can compile, export and batch. Importing this registers it."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import torch

from gcscale.axes.planner import is_channels_last
from gcscale.axes.torch_compute import TensorResize, TorchCall, dense_strides, plan_tensor
from gcscale.conventions import resolve
from gcscale.core.convention import Convention
from gcscale.core.derived.separable import with_lengths
from gcscale.core.errors import ArgumentError
from gcscale.gpu.dlpack import data_type_named
from gcscale.options import Options

Tensor = torch.Tensor

# Conventions that were given as objects, by the text that stands for them in the operator's arguments.
_unnamed: dict[str, Convention] = {}


def call_operator(tensor: Tensor, resize: TensorResize) -> Any:
    given = resize.options
    like = given.like
    if isinstance(like, Convention):
        _unnamed[repr(like)], like = like, repr(like)
    filter, sampling, border = [
        each.value if isinstance(each, Enum) else each
        for each in (given.filter, given.sampling, given.border)
    ]
    border_value = given.border_value if isinstance(given.border_value, tuple) else (given.border_value,)
    return torch.ops.gcscale.resize.default(
        tensor, resize.axes, given.size, given.scale, filter, given.antialias, like, sampling, border,
        border_value, given.box, given.alpha, given.quantization, given.out_quantization, given.backend,
        resize.channels_last, resize.src_size,
    )  # fmt: skip


def _from_arguments(arguments: Sequence[Any]) -> TensorResize:
    """Those of the operator, after the tensor."""
    values: list[Any] = [tuple(each) if isinstance(each, list) else each for each in arguments]
    axes, size, scale, filter, antialias, like, *others, channels_last, src_size = values
    options = Options(size, scale, filter, antialias, _unnamed.get(like, like), None, *others)
    return TensorResize(axes, options, channels_last, src_size)


def _run_operator(tensor: Tensor, *arguments: Any) -> Tensor:
    """A compiler must know the strides in advance: channels-last if the input is, and else contiguous."""
    resize = _from_arguments(arguments)
    result: Tensor = TorchCall.find(tensor, resize).compute(tensor.detach())
    shape, channels_last = result.shape, is_channels_last(tensor.shape, tensor.stride(), resize.axes)
    strides = dense_strides(shape, resize.axes, channels_last)
    if result.stride() == strides:
        return result
    if all(
        size == 1 or own == wanted for size, own, wanted in zip(shape, result.stride(), strides, strict=True)
    ):
        return result.as_strided(shape, strides).detach()
    return result.new_empty_strided(shape, strides).copy_(result)


_SCHEMA = (
    "(Tensor input, int[] axes, SymInt[]? size, float[]? scale, str? filter, bool? antialias, str? like, "
    "str? sampling, str? border, float[] border_value, float[]? box, bool alpha, float[]? quantization, "
    "float[]? out_quantization, str backend, bool channels_last, SymInt[]? src_size) -> Tensor"
)
operator = torch.library.custom_op("gcscale::resize", _run_operator, mutates_args=(), schema=_SCHEMA)


@operator.register_fake
def _describe_result(tensor: Tensor, *arguments: Any) -> Tensor:
    resize = _from_arguments(arguments)
    axes, options, _, src_size = resize
    lengths = src_size or options.size
    if all(type(each) is int for each in (*tensor.shape, *(src_size or ()), *(options.size or ()))):
        data_type = data_type_named(str(tensor.dtype).removeprefix("torch."))
        shape = plan_tensor(tensor.shape, data_type, resize).result_shape
    else:
        shape = with_lengths(tensor.shape, axes, lengths or _scaled_lengths(tensor.shape, resize))
    channels_last = is_channels_last(tensor.shape, tensor.stride(), axes)
    return tensor.new_empty_strided(shape, dense_strides(shape, axes, channels_last))


def _scaled_lengths(shape: Sequence[int], resize: TensorResize) -> Sequence[int]:
    """Of symbolic lengths. Whole factors stay in integers, which a compiler can reason about."""
    options = resize.options
    convention, box = resolve(options.like), options.box
    if box is not None:
        return convention.scaled_size((box[3] - box[1], box[2] - box[0]), options.scale)
    return [
        shape[axis] * int(factor)
        if factor.is_integer()
        else convention.scaled_size((1, shape[axis]), (1, factor))[1]
        for axis, factor in zip(resize.axes, options.scale, strict=True)
    ]


def _keep_gradient(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.gradient, ctx.count = _from_arguments(inputs[1:]).gradient(inputs[0].shape), len(inputs)


def _run_gradient(ctx: Any, grad: Tensor) -> Any:
    if ctx.gradient.options.alpha:
        raise ArgumentError("alpha=True has no gradient; premultiply with torch, and drop alpha")
    return call_operator(grad, ctx.gradient), *[None] * (ctx.count - 1)


def _run_batch(info: Any, in_dims: Sequence[Any], tensor: Tensor, *arguments: Any) -> tuple[Tensor, int]:
    return call_operator(tensor.movedim(in_dims[0], 0), _from_arguments(arguments).batched()), 0


operator.register_autograd(_run_gradient, setup_context=_keep_gradient)
operator.register_vmap(_run_batch)
