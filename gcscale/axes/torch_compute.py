"""Resizing a torch tensor's memory, with nothing recorded. The operator and autograd are built on this.

The gradient of a resize is a resize with transposed tables, and the gradient of that is the first one with no
border value, so every derivative is this same call.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import torch

from gcscale.axes.chain import bind_chain, bind_images
from gcscale.axes.planner import channel_axis, make_float_separable
from gcscale.core.derived.separable import Separable, with_lengths
from gcscale.core.plan import Precision
from gcscale.core.types import DataType
from gcscale.operands import kinds
from gcscale.operands.container import Container
from gcscale.options import Options
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call

Tensor = torch.Tensor

_ALIGNMENT_BYTES = 16  # a GPU's launch is planned for the source's address modulo this
_KEPT_CALLS = 8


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

    def batched(self) -> "TensorResize":
        """For vmap: the same call on a tensor with one more axis first."""
        return self._replace(axes=tuple([axis + 1 for axis in self.axes]))


class TorchCall:
    """For tensors of one shape, type and device, and any strides."""

    def __init__(self, separable: Separable, backend: str, resize: TensorResize | None = None) -> None:
        """`resize` says the same to the operator, for a backward pass that is traced."""
        self.separable, self.backend, self.resize = separable, backend, resize
        self._calls: dict[Hashable, Call] = {}
        self._needs_host = (
            separable.stages.src_type is DataType.F64 and separable.arithmetic.precision is not Precision.COPY
        )

    @classmethod
    def find(cls, tensor: Tensor, resize: TensorResize) -> Self:
        key: Any = cls, tensor.shape, tensor.dtype, tensor.device, resize
        found: Any = bind.cache.get(key)
        if found is None:
            source = kinds.open_tensor(tensor.detach())  # which refuses what cannot be read
            separable = plan_tensor(source.shape, source.data_type, resize)
            found = cls(separable, resize.options.backend, resize).keep(key)
        return found  # type: ignore[no-any-return]

    def keep(self, key: Hashable) -> Self:
        """In the binder's cache, where it is counted with its gradient."""
        kept: Any = self
        bind.cache.put(key, kept, 2 * self.separable.size_bytes)
        return self

    @cached_property
    def gradient(self) -> Self:
        resize = self.resize and self.resize.gradient(self.separable.shape)
        return type(self)(self.separable.gradient(), self.backend, resize)

    def compute(self, tensor: Tensor) -> Any:
        strides = tensor.stride()
        # A sum's gradient repeats one element, and kernels are quick on dense rows.
        if 0 in strides and any(
            size > 1 for size, step in zip(tensor.shape, strides, strict=True) if not step
        ):
            channels_last = self.resize is not None and self.resize.channels_last
            strides = dense_strides(tensor.shape, self.separable.axes, channels_last)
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


def plan_tensor(shape: Sequence[int], data_type: DataType, resize: TensorResize) -> Separable:
    axes, options, channels_last, src_size = resize
    shape = with_lengths(shape, axes, src_size) if src_size else tuple(shape)
    options = options._replace(backend="reference")  # which refuses no dtype
    separable = make_float_separable(shape, data_type, axes, options, channels_last)
    return separable.gradient() if src_size else separable


def dense_strides(shape: Sequence[int], axes: Sequence[int], channels_last: bool) -> tuple[int, ...]:
    order, channel = list(range(len(shape))), channel_axis(len(shape), axes)
    if channels_last and channel is not None:
        order.append(order.pop(channel))
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)
