"""From the arguments of `resize` to a workload, and the cache that makes a repeated call one look-up."""

import os
from collections.abc import Callable, Hashable
from typing import Any

from numpy import ndarray

from gcscale.conventions import resolve
from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError, DeviceError
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.options import Options, frozen, parse_quantization, parse_size
from gcscale.runtime import backends
from gcscale.runtime.backends import auto_setting
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.operands import checked, is_device_tensor
from gcscale.runtime.workload import Workload

Call = Callable[[Any, Any], Any]  # (src, out) to the result
Planner = Callable[[Any, Any, Options, DataType | None], tuple[Call, Workload | None]]

LAYOUT = Options._fields.index("layout")
_QUANTIZED = {data_type.plain: data_type for data_type in DataType if data_type.is_quantized}
cache: BoundedCache[Hashable, Call] = BoundedCache(max_entries=256, max_bytes=64 << 20)
os.register_at_fork(after_in_child=cache.clear)  # a child cannot use its parent's GL device


def run(
    src: Any,
    out: Any,
    options: tuple[Any, ...],
    data_type: DataType | None = None,
    planner: Planner | None = None,
) -> Any:
    """`src` and `out` are plain arrays or GCTensors. A Pillow image comes with its own `planner`."""
    if type(src) is ndarray:
        source: Hashable = (src.shape, src.dtype, options[LAYOUT] is None or src.strides, data_type)
    else:
        source = _identity(src.info) if planner is None else (src.mode, src.size)
    target = None if out is None or type(out) is ndarray else _identity(out.info)
    size = options[0]
    call = None
    # (2.0, 2.0) and (True, 1) equal sizes that may be cached, but are refused.
    if size is None or (type(size) is tuple and len(size) == 2 and type(size[0]) is int is type(size[1])):
        try:  # noqa: SIM105 - contextlib.suppress would add a third to this path
            call = cache.get((source, target, options, auto_setting()))
        except TypeError:  # a list or an array among the options
            pass
    if call is None:
        call = _find_call(src, out, options, data_type, (source, target), planner or plan_call)
    try:
        return call(src, out)
    except DeviceError:
        cache.clear()  # the workloads may hold objects of a lost context
        raise


def _identity(info: TensorInfo) -> Hashable:
    region = info.valid_region  # by its fields, because a dataclass is hashed in Python
    return (
        info.shape,
        info.data_type,
        info.data_layout,
        info.padding,
        info.quantization,
        region.anchor,
        region.shape,
    )


def _find_call(
    src: Any,
    out: Any,
    given: tuple[Any, ...],
    data_type: DataType | None,
    tensors: tuple[Hashable, Hashable],
    planner: Planner,
) -> Call:
    """Only frozen options are stored, so no key changes when a caller's list or tensor does."""
    options = Options._make(map(frozen, given))
    if options.size is not None:
        parse_size(options.size)
    key = (*tensors, tuple(options), auto_setting())
    try:
        call = cache.get(key)
    except TypeError:  # an unhashable option, which planning will name
        return planner(src, out, options, data_type)[0]
    if call is not None:
        return call
    call, workload = planner(src, out, options, data_type)
    return cache.put(
        key, call, 0 if workload is None else workload.plan.x.size_bytes + workload.plan.y.size_bytes
    )


def plan_call(src: Any, out: Any, options: Options, data_type: DataType | None) -> tuple[Call, Workload]:
    on_device = is_device_tensor(src) or is_device_tensor(out)
    if type(src) is ndarray:
        layout = parse_layout(options.layout, src.shape)
        info = TensorInfo(src.shape, data_type or parse_data_type(src.dtype), layout)
        if layout is DataLayout.NCHW and not on_device and _is_channels_last(src):
            return _plan_channels_last(info, options)
    else:
        info = src.info.clone()
        if options.layout is not None and parse_layout(options.layout, info.shape) is not info.data_layout:
            raise ArgumentError(
                f"layout is {options.layout!r} but the GCTensor is {info.data_layout.value}; "
                "give the layout to to_device"
            )
    target = out.info if is_device_tensor(out) else None
    workload = _create_workload(info, target, options, on_device)
    return workload.execute, workload


def _is_channels_last(array: Array) -> bool:
    """Whether a (..., channels, height, width) view has each pixel's channels side by side."""
    if array.ndim < 3 or array.shape[-3] == 1 or array.flags.c_contiguous:
        return False
    channel, row, column = map(abs, array.strides[-3:])
    return channel == array.itemsize and channel < min(row, column)


def _plan_channels_last(info: TensorInfo, options: Options) -> tuple[Call, Workload]:
    """Run as NHWC, where the memory lies. The result is channels-last in memory too."""
    there, back = ((1, 2, 0), (2, 0, 1)) if len(info.shape) == 3 else ((0, 2, 3, 1), (0, 3, 1, 2))
    moved = TensorInfo(tuple(info.shape[axis] for axis in there), info.data_type, DataLayout.NHWC)
    workload = _create_workload(moved, None, options, False)
    declared = TensorInfo(tuple(workload.dst.shape[axis] for axis in back), info.data_type)

    def call(src: Array, out: Array | None) -> Any:
        if out is None:
            return workload.execute(src.transpose(there)).transpose(back)
        workload.execute(src.transpose(there), checked(out, declared, "out").transpose(there))
        return out

    return call, workload


def _create_workload(src: TensorInfo, out: TensorInfo | None, options: Options, on_device: bool) -> Workload:
    """Descriptor, layer, workload. `out` describes a GCTensor that is to take the result."""
    convention, axes = resolve(options.like), src.axes
    request = options.request(convention)
    height, width = options.output_size(request, convention, axes.height, axes.width)
    src.quantization = parse_quantization("quantization", options.quantization) or src.quantization
    if src.quantization is not None:
        src.data_type = _QUANTIZED.get(src.data_type, src.data_type)
    layer = ResizeLayer(
        ResizeDescriptor(
            width, height, data_layout=src.data_layout, kernel_info=convention.kernel_info(request)
        )
    )
    dst = layer.output_info(src)
    quantization = parse_quantization("out_quantization", options.out_quantization)
    if out is not None:
        dst.padding, quantization = out.padding, quantization or out.quantization
    if quantization is not None:
        if src.quantization is None:
            raise ArgumentError(
                "out_quantization needs the source's too; pass quantization=(scale, zero_point)"
            )
        dst.quantization = quantization
    return layer.create_workload(src, dst, backends.requested(options.backend, on_device=on_device))
