"""The binder: from a plan and the caller's tensors to something that can be called again and again.

A *call* takes `(src, out)` and gives the result. It serves any tensors with the signatures of those that it
was bound to (`operands/kinds.py`). All calls that are kept are kept here, because they hold objects of a
device, and so must all go when the process forks or the device is lost.
"""

import os
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol

from gcscale.core.errors import DeviceError
from gcscale.core.layout import resized_shape, shape_in
from gcscale.core.operand import Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout, Size
from gcscale.core.valid_region import content_region
from gcscale.operands.container import Container
from gcscale.operands.kinds import open_tensor
from gcscale.operands.recording import is_recording, make_guard
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.workload import Call, Workload
from gcscale.support.cache import BoundedCache


class Holder(Protocol):
    """Something outside the cache that holds a `TableStore`, in which backends keep device memory."""

    def clear(self) -> None: ...


cache: BoundedCache[Hashable, Call] = BoundedCache(max_entries=256, max_bytes=64 << 20)
holders: "weakref.WeakSet[Holder]" = weakref.WeakSet()
# Some of those calls again, for `repeat`: each with its guard, by options, shape and whether `out` is None.
_guarded_calls: dict[Hashable, tuple[Callable[..., bool], Call]] = {}
_GUARDED_CALLS = 64


def clear() -> None:
    cache.clear()
    _guarded_calls.clear()
    for holder in list(holders):
        holder.clear()


os.register_at_fork(after_in_child=clear)


def call(
    key: Hashable, src: Any, out: Any, find: Callable[[Any, Any, Any], Call], options: Any = None
) -> Any:
    """Run the call that is kept under `key`. If there is none, `find(key, src, out)` gives one.

    With `options`, which are all of the key but the quick signatures, a kept call is offered to `repeat`.
    """
    try:
        found = cache.get(key)
    except TypeError:  # a list or an array among the caller's options
        found = None
    if (
        options is not None
        and found is not None
        and (guard := make_guard(src) if out is None else make_guard(src, out))
    ):
        if len(_guarded_calls) >= _GUARDED_CALLS:
            _guarded_calls.clear()
        _guarded_calls[options, src.shape, out is None] = guard, found
    try:
        return (found or find(key, src, out))(src, out)
    except DeviceError:
        clear()
        raise


def repeat(options: Any, src: Any, out: Any) -> Any:
    """`call`, for torch tensors like earlier ones that torch is not recording. Otherwise None.

    A small call on a GPU is bound by its Python, and most of that would go on the signatures.
    """
    torch = sys.modules.get("torch")
    if torch is None or type(src) is not torch.Tensor or is_recording(torch):
        return None
    try:
        guard, found = _guarded_calls[options, src.shape, out is None]
    except (KeyError, TypeError, RuntimeError):  # or a list among the options, or a tensor with no one shape
        return None
    try:
        return found(src, out) if (guard(src) if out is None else guard(src, out)) else None
    except DeviceError:
        clear()
        raise


def keep(key: Hashable, found: Call, plan: Plan | None = None) -> Call:
    """Keep a call, which holds the tables of a uniform `plan`."""
    return cache.put(key, found, 0 if plan is None else plan.x.size_bytes + plan.y.size_bytes)


def create_workload(
    plan: Plan, src: TensorInfo, dst: TensorInfo, source: Container, out: Container | None, backend: str
) -> Workload:
    """The workload that writes `out` or, if that is None, a new tensor of `source`'s kind.

    `dst` describes the result, and is not changed: `out` may lie otherwise in memory, or have padding.
    """
    device = source.device or (out.device if out is not None else None)
    if device is not None and plan.uniform and dst.all_valid:
        dst = dst.clone()
        dst.valid_region = content_region(dst, plan)
    if out is not None and out.padding != dst.padding:
        dst = dst.clone()
        dst.padding = out.padding
    return ResizeLayer.workload_for(plan, src, dst, backend, device)


def bind_plan(plan: Plan, src: Any, out: Any, layout: DataLayout, backend: str, size: Size) -> Call:
    """A call for a uniform plan that its maker vouches for, and whose result is of this size."""
    source, target = open_tensor(src), None if out is None else open_tensor(out, "out")
    before = source.describe(layout)
    if target is None:
        shape = resized_shape(before.shape, before.data_layout, size)
        after = TensorInfo(shape, plan.stages.dst_type, before.data_layout)
    else:
        after = target.describe(layout)
    workload = create_workload(plan, before, after, source, target, backend)
    return partial(guarded, workload.bind(source, target, layout, layout))


def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it, and forget every workload if the device is lost."""
    try:
        return function(*arguments)
    except DeviceError:
        clear()
        raise


def run(workloads: Sequence[Workload], sources: Sequence[Operand], dst: Operand) -> None:
    """Run workloads of one backend that each write some of the images of `dst`."""
    if len(workloads) > 1 and len(sources) == 1:
        sources = [workloads[0].stage(sources[0], dst)]
    for workload in workloads:
        workload(sources, dst)


def laid_out(info: TensorInfo, layout: DataLayout) -> TensorInfo:
    """The same tensor, with its memory in another layout."""
    if layout is info.data_layout:
        return info
    return TensorInfo(shape_in(layout, info), info.data_type, layout, info.quantization)
