"""`resize`: any kind of image or tensor in, the same kind out."""

import os
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gcscale import containers
from gcscale.conventions import resolve
from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError, ArgumentTypeError, DeviceError
from gcscale.core.kernel_info import Convention
from gcscale.core.layout import parse_data_type, parse_layout
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, BorderMode, DataLayout, DataType, InterpolationPolicy
from gcscale.core.validation import check_box
from gcscale.options import Options, frozen, parse_filter, parse_quantization, parse_size
from gcscale.runtime import backends
from gcscale.runtime.backends import auto_setting
from gcscale.runtime.descriptor import ResizeDescriptor
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.operands import checked, is_device_tensor
from gcscale.runtime.workload import Workload

if TYPE_CHECKING:
    from gcscale.gles.interop.foreign import Foreign
    from gcscale.gles.tensor import GCTensor

Call = Callable[[Any, Any], Any]  # (src, out) to the result

_LAYOUT = Options._fields.index("layout")
_QUANTIZED = {data_type.plain: data_type for data_type in DataType if data_type.is_quantized}
_calls: BoundedCache[Hashable, Call] = BoundedCache(max_entries=256, max_bytes=64 << 20)
os.register_at_fork(after_in_child=_calls.clear)  # a child cannot use its parent's GL device


def resize(
    src: Any,
    size: Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    filter: str | InterpolationPolicy | None = "bilinear",
    antialias: bool | None = None,
    like: str | Convention | None = None,
    layout: str | DataLayout | None = None,
    sampling: str | None = None,
    border: str | None = None,
    border_value: float | Sequence[float] = 0,
    box: Sequence[float] | None = None,
    alpha: bool = False,
    quantization: tuple[float, int] | None = None,
    out_quantization: tuple[float, int] | None = None,
    out: Any = None,
    backend: str = "auto",
) -> Any:
    """Resize a NumPy array, GCTensor, Pillow image, DLPack tensor or moderngl texture to one of its kind.

    Args:
        size: (height, width). Give this or `scale`.
        scale: one factor, or a (height, width) pair.
        filter: nearest, bilinear, bicubic, lanczos, area, box or hamming.
        antialias: widen the filter when shrinking.
        like: give the numbers of armnn, acl, opencv, pillow, torch, tflite or onnx. Arguments left at
            None take that library's default. With no `like`: centred, antialiased, border excluded.
        layout: HW, HWC, CHW, NHWC or NCHW. Unset, a last axis of at most 4 is the channels.
        sampling: center, top_left or align_corners.
        border: exclude, replicate or constant.
        border_value: the constant, or one for each channel.
        box: the (left, top, right, bottom) of the source to resize; fractions are allowed.
        alpha: the last channel is straight alpha, so premultiply while filtering.
        quantization: the source's (scale, zero_point).
        out_quantization: the result's, if it differs.
        out: where to write the result, which is then returned.
        backend: auto, gles, cpu or reference.
    """
    # In the order of Options, which costs too much to build on every call.
    options = (
        size, scale, filter, antialias, like, layout, sampling, border, border_value, box, alpha,
        quantization, out_quantization, backend,
    )  # fmt: skip
    if type(src) is np.ndarray:
        if src.dtype.kind != "V" and (out is None or type(out) is np.ndarray):
            return _resize(src, out, options, None)
    elif type(out) is type(src) and is_device_tensor(src):
        return _resize(src, out, options, None)
    elif containers.is_pillow_image(src):
        return _resize_image(src, out, Options(*map(frozen, options)))
    source = containers.unwrap(src)
    target = None if out is None else _unwrap_out(out, source)
    if containers.is_foreign(source.data):
        result = _resize_foreign(source.data, target, options)
    else:
        result = _resize_into(source.data, target, options, source.data_type)
        result = source.wrap(result) if out is None else None
    return result if out is None else out


def to_device(array: Any, layout: str | DataLayout | None = None, *, context: Any = None) -> "GCTensor":
    """An array, tensor, texture or BufferView as a GCTensor. What is on a GPU stays on that GPU.

    Args:
        layout: as for `resize`.
        context: a moderngl context for host data to go to, in place of gcscale's own.
    """
    from gcscale.gles import tensor
    from gcscale.gles.interop.user_context import device_of

    device, data_type = None if context is None else device_of(context), None
    if hasattr(array, "__dlpack__") or containers.is_gl_object(array):
        array, _, data_type = containers.unwrap(array, "array")
    if containers.is_foreign(array):
        array = array.keep(parse_layout(layout, array.shape))
    result = tensor.to_device(array, layout, device, data_type)
    if device not in (None, result.device):
        raise ArgumentError(f"{result!r} is in another context's memory; pass its .numpy()")
    return result


def _resize_foreign(src: "Foreign", out: Any, options: tuple[Any, ...]) -> Any:
    """A CUDA tensor or a moderngl object: read on its device, and given back in kind if there is no `out`."""
    layout = parse_layout(options[_LAYOUT], src.shape)
    if layout is DataLayout.NCHW and (moved := src.channels_last()):
        moved_out = out.channels_last() if containers.is_foreign(out) else None
        if out is None or moved_out:
            src, out, layout = moved, moved_out, DataLayout.NHWC
            options = (*options[:_LAYOUT], None, *options[_LAYOUT + 1 :])
    with src.block():
        result = _resize_into(src.read(layout), out, options, None)
        if out is None:
            return src.wrap(result)
        src.done()
    return None


def _resize_into(src: Any, out: Any, options: tuple[Any, ...], data_type: DataType | None) -> Any:
    """`src` is a plain array or a GCTensor, and `out` may be foreign."""
    if not containers.is_foreign(out):
        return _resize(src, out, options, data_type)
    layout = src.info.data_layout if is_device_tensor(src) else parse_layout(options[_LAYOUT], src.shape)
    return out.commit(_resize(src, out.target(layout, src.ndim), options, data_type))


def _resize(src: Any, out: Any, options: tuple[Any, ...], data_type: DataType | None) -> Any:
    """The cached path. `src` and `out` are plain arrays or GCTensors."""
    if type(src) is np.ndarray:
        source: Hashable = (src.shape, src.dtype, options[_LAYOUT] is None or src.strides, data_type)
    else:
        source = _identity(src.info)
    target = None if out is None or type(out) is np.ndarray else _identity(out.info)
    size = options[0]
    call = None
    # (2.0, 2.0) and (True, 1) equal sizes that may be cached, but are refused.
    if size is None or (type(size) is tuple and len(size) == 2 and type(size[0]) is int is type(size[1])):
        try:  # noqa: SIM105 - contextlib.suppress would add a third to this path
            call = _calls.get((source, target, options, auto_setting()))
        except TypeError:  # a list or an array among the options
            pass
    if call is None:
        call = _find_call(src, out, Options(*map(frozen, options)), data_type, (source, target))
    try:
        return call(src, out)
    except DeviceError:
        _calls.clear()  # the workloads may hold objects of a lost context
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
    src: Any, out: Any, options: Options, data_type: DataType | None, tensors: tuple[Hashable, Hashable]
) -> Call:
    """Only frozen options are stored, so no key changes when a caller's list or tensor does."""
    if options.size is not None:
        parse_size(options.size)
    key = (*tensors, tuple(options), auto_setting())
    try:
        call = _calls.get(key)
    except TypeError:  # an unhashable option, which planning will name
        return _plan_call(src, out, options, data_type)[0]
    if call is not None:
        return call
    call, workload = _plan_call(src, out, options, data_type)
    tables = workload.plan.x, workload.plan.y
    return _calls.put(key, call, sum(table.weights.nbytes + table.starts.nbytes for table in tables))


def _plan_call(src: Any, out: Any, options: Options, data_type: DataType | None) -> tuple[Call, Workload]:
    on_device = is_device_tensor(src) or is_device_tensor(out)
    if type(src) is np.ndarray:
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


def _unwrap_out(out: Any, source: containers.Unwrapped) -> Any:
    if containers.is_pillow_image(out):
        raise ArgumentTypeError("out is a Pillow image; pass an array or a tensor")
    target = containers.unwrap(out, "out")
    if target.data_type is not source.data_type and type(target.data) is np.ndarray:
        raise ArgumentTypeError(f"out has dtype {out.dtype}; give it the dtype of src")
    return target.data


def _resize_image(image: Any, out: Any, options: Options) -> Any:
    from gcscale import pillow_images

    mode, convention = image.mode, resolve(options.like)
    if out is not None:
        raise ArgumentError("out cannot be used with a Pillow image; drop it, or pass np.asarray(image)")
    if options.layout not in (None, "HW", "HWC"):
        raise ArgumentError(f"layout is {options.layout!r} but a Pillow image is HW or HWC; drop layout")
    if options.alpha and mode not in (*pillow_images.ALPHA_MODES, "PA"):
        raise ArgumentError(f"alpha=True but mode {mode} has no straight alpha; drop alpha")
    filters = parse_filter(options.filter, convention) is not InterpolationPolicy.NEAREST_NEIGHBOR
    if filters and mode in pillow_images.INDEXED_MODES:
        filters, options = False, options._replace(filter="nearest", antialias=None)
    options = options._replace(layout=None, alpha=filters and mode in pillow_images.ALPHA_MODES)
    like = convention.name
    knows_images = like.startswith(("gcscale", "pillow"))
    if options.alpha and not knows_images:
        raise ArgumentError(
            f"like={like!r} cannot premultiply the alpha of mode {mode}; "
            "pass np.asarray(image) to filter it as one more channel"
        )
    # A constant has one value a band, and other libraries' rules may depend on the number of channels.
    constant = options.border in ("constant", BorderMode.CONSTANT) or options.border_value
    pixels = pillow_images.to_array(image, padded=knows_images and not constant)
    if filters and mode == "I":
        return pillow_images.from_array(_filter_int32(pixels, options, convention), image)
    return pillow_images.from_array(_resize(pixels, None, options, None), image)


def _filter_int32(pixels: Array, options: Options, convention: Convention) -> Array:
    """In float64, which holds every int32. Pillow rounds after each pass, halves away from zero."""
    from gcscale.conventions.pillow import Pillow

    if backends.requested(options.backend) == "gles":
        raise ArgumentTypeError(
            "the gles backend cannot filter mode I; convert the image to F or I;16, or use another backend"
        )
    values, limits = pixels.astype(np.float64), DataType.S32.limits
    if not isinstance(convention, Pillow):
        result: Array = np.clip(np.rint(_resize(values, None, options, None)), *limits)
        return result
    (height, width), request = pixels.shape, options.request(convention)
    if request.box is not None:
        check_box(request.box, height, width)
    final_size = options.output_size(request, convention, height, width)
    for size, box in convention.passes((height, width), final_size, request.box):
        values = _resize(values, None, options._replace(size=size, scale=None, box=box), None)
        values = np.clip(np.trunc(values + np.copysign(0.5, values)), *limits)
    return values
