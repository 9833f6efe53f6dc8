"""Finds or makes the call for a tensor and options that the binder has not seen."""

from collections.abc import Hashable
from typing import Any

from numpy import ndarray

from gcscale.calls.new_sizes import LEAST_SIDE, NewSizes
from gcscale.calls.resizer import Resizer
from gcscale.core.errors import ArgumentError
from gcscale.core.layout import parse_layout
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import DataLayout
from gcscale.operands.host import HostArray
from gcscale.operands.kinds import open_tensor
from gcscale.options import Options, frozen
from gcscale.runtime import backends, bind
from gcscale.runtime.workload import Call
from gcscale.support.cache import BoundedCache

# The signatures of `src` and `out`, and the fields of `Options`.
Key = tuple[Hashable, Hashable, tuple[Any, ...]]

_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up
_LAYOUT = Options._fields.index("layout")
_resizers: BoundedCache[Hashable, Resizer] = BoundedCache(max_entries=64)


def find_call(key: Key, src: Any, out: Any) -> Call:
    """The call for arguments that the binder's cache did not have as they were given."""
    array, given = src.array if type(src) is HostArray else src, key[2]
    if type(array) is not ndarray:
        return _bind(key, src, out, None)
    view = as_nhwc(array, parse_layout(given[_LAYOUT], array.shape))
    _, row, pixel, channel = view.strides
    if not (0 < abs(pixel) <= abs(row) and array.flags.aligned):
        return _bind(key, src, out, None)
    # All that the CPU kernel's code depends on. The distance between planes changes with the size.
    near = abs(channel) < abs(pixel) + LEAST_SIDE**2 - 1
    kind = array.dtype, array is src or src.data_type, array.ndim, view.shape[3], pixel, near and (channel,)
    found: Any = bind.cache.get((kind, given[1:]))
    if found is None:
        return _bind(key, src, out, kind if array.dtype.isnative else None)
    return found.find(key, given[0], array, view, out) or _bind(key, src, out, None)


def _bind(key: Key, src: Any, out: Any, array_kind: Hashable) -> Call:
    source, target = open_tensor(src), None if out is None else open_tensor(out, "out")
    src_key, out_key, given = key
    if source.layout is None:
        layout = parse_layout(given[_LAYOUT], source.shape)
    else:
        layout = _own_layout(source.layout, source.shape, given[_LAYOUT])
    info = source.describe(layout)
    out_info = None if target is None or target.layout is None else target.describe(layout)
    shape, data_layout = info.shape, info.data_layout
    channels = shape[-1] if data_layout is _NHWC else shape[-3] if len(shape) > 2 else 1
    kind = info.data_type, data_layout, channels, info.quantization, out_info and out_info.quantization
    resizer = _resizers.get((kind, given[1:]))
    if resizer is None:
        # Only frozen options are kept, so that no key changes when a caller's list or tensor does.
        options = Options._make(map(frozen, given))
        if found := bind.cache.get(key := (src_key, out_key, tuple(options))):
            return found
        resizer = _resizers.get_or_create((kind, options[1:]), lambda: Resizer(options, info, out_info))
    call, plan = resizer.bind(given[0], info, layout, source, target)
    if plan.uniform:
        bind.keep(key, call, plan)
    on_cpu = array_kind and (target is None or target.device is None) and backends.select(given[-1]) == "cpu"
    if on_cpu and not resizer.info.box:
        new_sizes: Any = NewSizes(resizer, layout, data_layout)
        bind.cache.put((array_kind, key[2][1:]), new_sizes)
    return call


def _own_layout(layout: DataLayout, shape: tuple[int, ...], given: Any) -> DataLayout:
    if given is not None and parse_layout(given, shape) is not layout:
        raise ArgumentError(
            f"layout is {given!r} but the GCTensor is {layout.value}; give the layout to to_device"
        )
    return layout
