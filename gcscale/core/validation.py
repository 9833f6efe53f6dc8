"""Whether a resize can be done, decided from descriptions alone."""

import math
from collections.abc import Callable

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError, GCScaleError, Status, check_kind
from gcscale.core.kernel_info import Box, ScaleKernelInfo
from gcscale.core.tensor_info import Axes, TensorInfo
from gcscale.core.types import BorderMode, DataType, InterpolationPolicy, QuantizationInfo, SamplingPolicy

MAX_SIDE = 1_000_000
MAX_TENSOR_BYTES = 16 << 30

_MAX_GAIN = 1e30
_MOVED_ONLY = (DataType.BOOL, DataType.U32, DataType.S32, DataType.U64, DataType.S64)
_VALID = Status()


def status_of(check: Callable[[], object]) -> Status:
    """The verdict of a check that raises."""
    try:
        check()
    except GCScaleError as error:
        return Status(error)
    return _VALID


def check_descriptions(src: TensorInfo, dst: TensorInfo, info: ScaleKernelInfo) -> None:
    """Refuse tensors and options that no convention could resize."""
    check_kind("src", src, TensorInfo)
    check_kind("dst", dst, TensorInfo)
    check_kind("info", info, ScaleKernelInfo)
    if src is dst:
        raise ArgumentError("the source and destination are the same tensor; resize into another one")
    if src.data_type is not dst.data_type:
        raise ArgumentTypeError(
            f"the destination is {dst.data_type.value}; make it {src.data_type.value} like the source"
        )
    if src.data_layout is not dst.data_layout:
        raise ArgumentError(
            f"the destination's layout is {dst.data_layout.value}; "
            f"make it {src.data_layout.value} like the source"
        )
    before, after = check_tensor(src, "source"), check_tensor(dst, "destination")
    if before.channels != after.channels or before.batch != after.batch:
        raise ArgumentError(
            f"shapes {src.shape} and {dst.shape} ({src.data_layout.value}) differ in batch or channels; "
            "only the height and width may change"
        )
    if src.quantization and dst.quantization and src.quantization.scale > dst.quantization.scale * _MAX_GAIN:
        raise ArgumentError(
            f"quantization scales {src.quantization.scale} and {dst.quantization.scale} overflow float32; "
            f"keep them within a factor of {_MAX_GAIN}"
        )
    if (
        info.convention
        and not info.convention.requantizes
        and dst.quantization not in (None, src.quantization)
    ):
        raise ArgumentError(
            f"like={info.convention.name!r} cannot requantise to {dst.quantization}; "
            "drop out_quantization, or use like='armnn' or none"
        )
    _check_options(info, src.data_type, before.channels)
    if info.box is not None:
        check_box(info.box, before.height, before.width)


def filters_float64(src: TensorInfo, info: ScaleKernelInfo) -> bool:
    return (
        src.data_type is DataType.F64
        and info.interpolation_policy is not InterpolationPolicy.NEAREST_NEIGHBOR
    )


def check_tensor(tensor: TensorInfo, role: str) -> Axes:
    """Refuse a tensor that is empty, past the limits or badly quantised. An empty batch is fine."""
    axes = tensor.axes
    batch, height, width, channels = axes
    if height < 1 or width < 1 or channels < 1 or min((0, *tensor.shape)) < 0:
        raise ArgumentError(
            f"the {role} has shape {tensor.shape}; height, width and channels must be positive"
        )
    if height > MAX_SIDE or width > MAX_SIDE:
        side = max(height, width)
        raise ArgumentError(f"the {role} has a side of {side:,}; the limit is {MAX_SIDE:,}, so split it")
    if (size_bytes := batch * height * width * channels * tensor.data_type.size_bytes) > MAX_TENSOR_BYTES:
        raise ArgumentError(
            f"the {role} of shape {tensor.shape} takes {size_bytes / 2**30:,.1f} GiB; "
            f"the limit is {MAX_TENSOR_BYTES >> 30} GiB, so split it"
        )
    for dimension, size in enumerate(() if tensor.all_valid else tensor.dimensions[:3]):
        start, end = tensor.valid_region.span(dimension)
        if not 0 <= start < end <= size:
            raise ArgumentError(
                f"the {role}'s {tensor.valid_region} is empty or leaves its shape {tensor.shape}; "
                "give the region fastest dimension first"
            )
    _check_quantization(tensor, role)
    return axes


def _check_quantization(tensor: TensorInfo, role: str) -> None:
    data_type, quantization = tensor.data_type, tensor.quantization
    if quantization is None:
        if data_type.is_quantized:
            raise ArgumentError(f"the {role} is {data_type.name} with no scale; give it a QuantizationInfo")
        return
    check_kind(f"the {role}'s quantization", quantization, QuantizationInfo)
    if data_type.plain not in (DataType.U8, DataType.S8, DataType.S16):
        raise ArgumentTypeError(f"quantization needs uint8, int8 or int16 codes, not {data_type.value}")
    if not 0 < quantization.scale < math.inf:
        raise ArgumentError(f"the {role}'s quantization scale is {quantization.scale}; it must be positive")
    if data_type.plain is DataType.S16 and quantization.offset:
        raise ArgumentError(
            f"the {role}'s quantization has zero point {quantization.offset}; int16 is symmetric, so use 0"
        )
    low, high = data_type.limits
    if not low <= quantization.offset <= high:
        raise ArgumentError(
            f"the {role}'s quantization has zero point {quantization.offset}; keep it within {low}..{high}"
        )


def _check_options(info: ScaleKernelInfo, data_type: DataType, channels: int) -> None:
    for value, kind in (
        (info.interpolation_policy, InterpolationPolicy),
        (info.border_mode, BorderMode),
        (info.sampling_policy, SamplingPolicy),
    ):
        if not isinstance(value, kind):
            raise ArgumentTypeError(f"{value!r} is not a {kind.__name__}; pass one of its members")
    if data_type in _MOVED_ONLY and info.interpolation_policy is not InterpolationPolicy.NEAREST_NEIGHBOR:
        raise ArgumentTypeError(
            f"dtype {data_type.value} cannot be filtered with {info.interpolation_policy.value}; "
            "use filter='nearest', or convert it to a float"
        )
    if info.align_corners and info.sampling_policy is not SamplingPolicy.TOP_LEFT:
        raise ArgumentError("align_corners excludes CENTER sampling; use SamplingPolicy.TOP_LEFT with it")
    if info.alpha and channels < 2:
        raise ArgumentError("alpha=True needs colour and alpha, but there is 1 channel; check the layout")
    if info.alpha and data_type.is_quantized:
        raise ArgumentError("alpha=True cannot be combined with quantization; drop one of them")
    check_border_value("border_value", info, data_type, channels)


def check_box(box: Box, height: int, width: int) -> None:
    left, top, right, bottom = box
    if not (0 <= left < right <= width and 0 <= top < bottom <= height):
        raise ArgumentError(
            f"box {box} is empty or leaves the image; give (left, top, right, bottom) "
            f"within (0, 0, {width}, {height})"
        )


def check_border_value(name: str, info: ScaleKernelInfo, data_type: DataType, channels: int) -> None:
    given = info.constant_border_value
    values = given if isinstance(given, tuple) else (given,)
    if len(values) not in (1, channels):
        raise ArgumentError(
            f"{name} {given} has {len(values)} values; give one, or one for each of {channels} channels"
        )
    if info.border_mode is not BorderMode.CONSTANT:
        return
    if data_type.is_float:
        most = float(np.finfo(np.float32 if data_type is DataType.BF16 else data_type.dtype).max)
        if any(most < abs(value) < math.inf for value in values):
            raise ArgumentError(f"{name} {given} overflows {data_type.value}; keep it within ±{most:g}")
        return
    low, high = data_type.limits
    if not all(low <= value <= high and value == int(value) for value in values):
        raise ArgumentError(
            f"{name} {given} is not a {data_type.plain.value}; give a whole number in {low}..{high}"
        )
