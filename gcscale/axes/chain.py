"""Runs a `Separable` on a caller's tensor, through the binder."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gcscale.axes.planner import LAYOUTS, is_channels_last, make_separable
from gcscale.core.derived.separable import Link, Separable
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_layout
from gcscale.core.operand import Operand
from gcscale.core.types import Array, DataLayout
from gcscale.core.validation import MAX_TENSOR_BYTES
from gcscale.operands import kinds
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray, check_apart, check_writable, keep_bits
from gcscale.options import Options
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call

PART_BYTES = 64 << 20  # of a host tensor and its result at a time


def resize_axes(src: Any, axes: tuple[int, ...], options: Options, out: Any) -> Any:
    """`resize` with `axes`, for anything but a torch tensor."""
    source, target = kinds.open_tensor(src), None if out is None else kinds.open_tensor(out, "out")
    if type(source) is not HostArray and (source.layout is not None or not hasattr(src, "reshape")):
        raise ArgumentTypeError(f"a {type(src).__name__} can only be resized over its height and width")
    if target is not None and not (type(source) is type(target) is HostArray or type(src) is type(out)):
        raise ArgumentTypeError(f"out is a {type(out).__name__}; with axes, pass a tensor of src's kind")

    def find(key: Any, source: Container, target: Container | None) -> Call:
        backend = backends.requested(options.backend, source.device)
        steps = [abs(stride) // source.data_type.size_bytes for stride in source.strides or ()]
        channels_last = is_channels_last(source.shape, steps, axes)
        planned = options._replace(backend=backend)
        separable = make_separable(source.shape, source.data_type, axes, planned, channels_last)
        return bind.cache.put(key, bind_chain(separable, source, target, backend), separable.size_bytes)

    result = bind.call((source.signature, target and target.signature, axes, options), source, target, find)
    return result if out is None else out


def bind_images(separable: Separable, source: Container, backend: str) -> Call | None:
    """A call with no `out` that needs no views, if the axes are the height and width of a layout."""
    name = LAYOUTS.get((len(separable.shape), *separable.axes))
    if name is None or not all(separable.shape):
        return None
    y, x = separable.tables
    if y.size == x.size == 1 and source.device is None:  # the CPU kernel would take it for channels-last
        return None
    layout = parse_layout(name, separable.shape)
    _check_size(separable)
    return bind.bind_plan(separable.plan(), source, None, layout, backend, (y.size, x.size))


def bind_chain(separable: Separable, source: Container, target: Container | None, backend: str) -> Call:
    """A call that takes containers like these. On a device it also takes the library's own tensor."""
    if target is None:
        _check_size(separable)
    elif target.shape != separable.result_shape:
        raise ArgumentError(f"out has shape {target.shape}; it must be {separable.result_shape}")
    elif target.data_type is not source.data_type:
        raise ArgumentTypeError(
            f"out has dtype {target.data_type.value}; it must be {source.data_type.value}"
        )
    chain = BoundChain(separable, separable.order(source.strides or ()), backend)
    return partial(_run_on_host if type(source) is HostArray else _run_on_device, chain)


class BoundChain:
    """The links of a `Separable`. Each is bound when it first runs, since only then is there a source."""

    def __init__(self, separable: Separable, order: tuple[int, ...], backend: str) -> None:
        self.separable, self.order, self.backend = separable, order, backend
        self.back = tuple(np.argsort(order).tolist())
        self.ordered_shape = tuple(separable.result_shape[axis] for axis in order)  # of the result
        self._is_in_order = order == tuple(sorted(order))
        self._links: list[Link] = []
        self._calls: dict[int, Call] = {}

    def run(self, tensor: Any, out: Array | None = None) -> Any:
        """`out` is a host array with its axes in `order`, and then nothing is returned."""
        links = self._links = self._links or self.separable.links(self.order)
        tensor = tensor if self._is_in_order else _permuted(tensor, self.order)
        for index, (plan, src_shape, dst_shape) in enumerate(links):
            src, dst = tensor.reshape(src_shape), None
            if type(src) is np.ndarray:
                src = HostArray(src, keep_bits, plan.stages.src_type)
            if out is not None and index == len(links) - 1:
                view = out.reshape(dst_shape)  # a copy, if the strides of `out` do not allow a view
                dst = HostArray(view, keep_bits, plan.stages.dst_type)
            if index not in self._calls:
                size = dst_shape[1], dst_shape[2]
                self._calls[index] = bind.bind_plan(plan, src, dst, DataLayout.NHWC, self.backend, size)
            tensor = self._calls[index](src, dst)
        if out is None:
            tensor = tensor.reshape(self.ordered_shape)
            return tensor if self._is_in_order else _permuted(tensor, self.back)
        if not np.may_share_memory(view, out):
            out[...] = view.reshape(out.shape)
        return None


def _run_on_host(chain: BoundChain, source: HostArray, target: HostArray | None) -> Any:
    """A part at a time, so that a memory map is never read or copied whole."""
    separable, order, src = chain.separable, chain.order, source.array
    data_type = separable.stages.dst_type
    if target is None:
        dst = np.empty(chain.ordered_shape, data_type.dtype).transpose(chain.back)
    else:
        check_writable(dst := target.array)
        check_apart([Operand((src,), source.data_type)], Operand((dst,), data_type))
    for part, reads, writes in separable.parts(order, PART_BYTES) if dst.size else ():
        runner = chain if part is separable else BoundChain(part, order, chain.backend)
        runner.run(src[reads], dst[writes].transpose(order))
    return source.wrap(dst, data_type) if target is None else None


def _run_on_device(chain: BoundChain, source: Any, target: Any) -> Any:
    tensor = source.tensor if isinstance(source, Container) else source  # type: ignore[attr-defined]
    if 0 in chain.separable.shape:
        return getattr(tensor, "new_empty", tensor.reshape)(chain.separable.result_shape)
    result = chain.run(tensor)
    if target is not None:
        target.tensor[...] = result
    return result


def _permuted(tensor: Any, order: Sequence[int]) -> Any:
    return tensor.permute(order) if hasattr(tensor, "permute") else tensor.transpose(order)


def _check_size(separable: Separable) -> None:
    shape = separable.result_shape
    if math.prod(shape) * separable.stages.dst_type.size_bytes > MAX_TENSOR_BYTES:
        raise ArgumentError(
            f"a result of shape {shape} is past the limit of {MAX_TENSOR_BYTES >> 30} GiB; split it, "
            "or pass a memory map as out"
        )
