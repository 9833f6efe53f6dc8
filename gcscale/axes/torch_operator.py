"""Resizes that torch can differentiate, batch, compile and export. Importing this registers the operator.

The operator costs more than a small resize, so an eager call goes round it, by an `autograd.Function` if
it needs a gradient. The gradient of a resize is a resize with transposed tables, and the gradient of that
is the first one with no border value, so every derivative is this same call.
"""

from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from gcscale.axes.chain import bind_chain, bind_images
from gcscale.axes.planner import channel_axis, is_channels_last, make_float_separable
from gcscale.conventions import resolve
from gcscale.core.convention import Convention
from gcscale.core.derived.separable import Separable, with_lengths
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.plan import Precision
from gcscale.core.types import DataType
from gcscale.gpu.dlpack import data_type_named
from gcscale.operands import kinds
from gcscale.operands.container import Container
from gcscale.operands.recording import is_traced
from gcscale.options import Options
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call

Tensor = torch.Tensor

_ALIGNMENT_BYTES = 16  # a GPU's launch is planned for the source's address modulo this
_KEPT_CALLS = 8

# Conventions that were given as objects, by the text that stands for them in the operator's arguments.
_unnamed: dict[str, Convention] = {}


class TensorResize(NamedTuple):
    axes: tuple[int, ...]
    options: Options  # frozen, with no layout, and with a size or a scale for each axis
    channels_last: bool  # whether the source was, on which torch's choice of nearest pixels depends
    src_size: tuple[int, ...] | None = None  # if set, this is the gradient for a source of these lengths

    def gradient(self, shape: Sequence[int]) -> "TensorResize":
        """The call that gives the gradient of this one, whose input has `shape`."""
        axes, options, channels_last, src_size = self
        if src_size is None:
            return TensorResize(axes, options, channels_last, tuple([shape[axis] for axis in axes]))
        return TensorResize(axes, options._replace(border_value=0), channels_last)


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
        return find_eager_resize(tensor, resize)(tensor)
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
    return _call_operator(tensor, resize)


def find_eager_resize(tensor: Tensor, resize: TensorResize) -> "EagerResize":
    """For an eager call on this tensor."""

    def find() -> EagerResize:
        source = kinds.open_tensor(tensor.detach())  # which refuses what cannot be read
        return EagerResize(_plan(source.shape, source.data_type, resize), resize.options.backend, resize)

    key = tensor.shape, tensor.dtype, tensor.device, resize
    try:
        found: Any = bind.cache.get(key)
    except TypeError:  # an option that cannot be hashed, which planning will name
        return find()
    return found or find().keep(key)


class EagerResize:
    """A differentiable eager call, for tensors of one shape, type and device, and any strides."""

    def __init__(self, separable: Separable, backend: str, resize: TensorResize | None = None) -> None:
        """`resize` says the same to the operator, for a backward pass that is traced."""
        self.separable, self.backend, self.resize = separable, backend, resize
        self._calls: dict[Hashable, Call] = {}
        self._needs_host = (
            separable.stages.src_type is DataType.F64 and separable.arithmetic.precision is not Precision.COPY
        )

    def __call__(self, tensor: Tensor) -> Any:
        if tensor.requires_grad and torch.is_grad_enabled():
            return _apply_eagerly(tensor, self)
        return self.compute(tensor)

    def keep(self, key: Hashable) -> "EagerResize":
        """In the binder's cache, where it is counted with its gradient."""
        kept: Any = self
        bind.cache.put(key, kept, 2 * self.separable.size_bytes)
        return self

    @cached_property
    def gradient(self) -> "EagerResize":
        resize = self.resize and self.resize.gradient(self.separable.shape)
        return EagerResize(self.separable.gradient(), self.backend, resize)

    def compute(self, tensor: Tensor) -> Any:
        """With no gradient."""
        strides = tensor.stride()
        # A sum's gradient repeats one element, and kernels are quick on dense rows.
        if 0 in strides and any(
            size > 1 for size, step in zip(tensor.shape, strides, strict=True) if not step
        ):
            channels_last = self.resize is not None and self.resize.channels_last
            strides = _dense_strides(tensor.shape, self.separable.axes, channels_last)
            tensor = tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)
        src: Any = tensor
        if tensor.is_neg():
            return self.compute(tensor.resolve_neg())
        if not tensor.is_cuda:
            key, src = (strides, 0), kinds.open_tensor(tensor)
        elif self._needs_host:  # shaders cannot filter float64
            return self.compute(tensor.cpu()).to(tensor.device)
        else:
            key = strides, tensor.data_ptr() % _ALIGNMENT_BYTES
            if type(tensor) is not Tensor:
                src = kinds.open_tensor(tensor)
        return (self._calls.get(key) or self._bind(key, kinds.open_tensor(src)))(src, None)

    def _bind(self, key: Hashable, source: Container) -> Call:
        backend = backends.requested(self.backend, source.device)
        if self._needs_host and backend != "reference":
            backend = "cpu" if backends.has_numba() else "reference"
        found = bind_images(self.separable, source, backend)
        if found is None:
            found = partial(_run_detached, bind_chain(self.separable, source, None, backend))
        self._calls = {key: found} if len(self._calls) >= _KEPT_CALLS else {**self._calls, key: found}
        return found


def _run_detached(call: Call, src: Any, out: None) -> Any:
    """A view that is made inside an autograd.Function could not be changed in place, as by a ReLU."""
    return call(src, out).detach()


def _plan(shape: Sequence[int], data_type: DataType, resize: TensorResize) -> Separable:
    axes, options, channels_last, src_size = resize
    shape = with_lengths(shape, axes, src_size) if src_size else tuple(shape)
    options = options._replace(backend="reference")  # which refuses no dtype
    separable = make_float_separable(shape, data_type, axes, options, channels_last)
    return separable.gradient() if src_size else separable


def _dense_strides(shape: Sequence[int], axes: Sequence[int], channels_last: bool) -> tuple[int, ...]:
    order, channel = list(range(len(shape))), channel_axis(len(shape), axes)
    if channels_last and channel is not None:
        order.append(order.pop(channel))
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _run_batch(
    run: Callable[..., Tensor], tensor: Tensor, batch_axis: int, resize: TensorResize
) -> tuple[Tensor, int]:
    """For vmap. Gives the result, and its batch axis."""
    shifted = resize._replace(axes=tuple([axis + 1 for axis in resize.axes]))
    return run(tensor.movedim(batch_axis, 0), shifted), 0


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
            return _call_operator(grad, call.resize), None
        if call.resize is not None and is_traced(torch, grad):
            return apply(grad, call.resize), None
        return call(grad), None


# `Function.apply` only adds the handling of `torch.func`, and a few microseconds.
_apply_eagerly = super(torch.autograd.Function, _Eager).apply


class _Transformed(torch.autograd.Function):
    """For `torch.func` and forward mode, which an operator's own gradient does not serve."""

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], tensor: Tensor, resize: TensorResize) -> Any:
        return _run_batch(apply, tensor, in_dims[0], resize)

    @staticmethod
    def forward(tensor: Tensor, resize: TensorResize) -> Any:
        return _call_operator(tensor, resize)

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


def _call_operator(tensor: Tensor, resize: TensorResize) -> Any:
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
    result: Tensor = find_eager_resize(tensor, resize).compute(tensor.detach())
    shape, channels_last = result.shape, is_channels_last(tensor.shape, tensor.stride(), resize.axes)
    strides = _dense_strides(shape, resize.axes, channels_last)
    if result.stride() == strides:
        return result
    if all(
        size == 1 or step == wanted
        for size, step, wanted in zip(shape, result.stride(), strides, strict=True)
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
        shape = _plan(
            tensor.shape, data_type_named(str(tensor.dtype).removeprefix("torch.")), resize
        ).result_shape
    else:
        shape = with_lengths(tensor.shape, axes, lengths or _scaled_lengths(tensor.shape, resize))
    channels_last = is_channels_last(tensor.shape, tensor.stride(), axes)
    return tensor.new_empty_strided(shape, _dense_strides(shape, axes, channels_last))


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
    return _call_operator(grad, ctx.gradient), *[None] * (ctx.count - 1)


operator.register_autograd(_run_gradient, setup_context=_keep_gradient)
operator.register_vmap(
    lambda info, in_dims, tensor, *others: _run_batch(
        _call_operator, tensor, in_dims[0], _from_arguments(others)
    )
)
