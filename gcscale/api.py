"""`resize`: any kind of image or tensor in, the same kind out."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from gcscale.axes.chain import resize_axes
from gcscale.axes.planner import for_each_axis, parse_axes
from gcscale.calls.images import resize_image
from gcscale.calls.lookup import find_call
from gcscale.calls.planes import resize_planes
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_layout
from gcscale.core.types import DataLayout, InterpolationPolicy
from gcscale.operands import kinds, pyav
from gcscale.operands.device import is_device_tensor
from gcscale.operands.host import HostArray
from gcscale.operands.planes import Planes
from gcscale.operands.recording import needs_operator
from gcscale.options import Options, check_real, frozen, parse_size
from gcscale.runtime.bind import call, repeat

if TYPE_CHECKING:
    from gcscale.gpu.tensor import GCTensor


def resize(
    src: Any,
    size: int | Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    filter: str | InterpolationPolicy | None = "bilinear",
    antialias: bool | None = None,
    like: str | Convention | None = None,
    layout: str | DataLayout | None = None,
    axes: int | Sequence[int] | None = None,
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
        axes: in place of `layout`, one to three axes to resize, of a tensor of any rank. `size` and
            `scale` then have a number for each.
        sampling: center, top_left or align_corners.
        border: exclude, replicate or constant.
        border_value: the constant, or one for each channel.
        box: the (left, top, right, bottom) of the source to resize; fractions are allowed.
        alpha: the last channel is straight alpha, so premultiply while filtering.
        quantization: the source's (scale, zero_point).
        out_quantization: the result's, if it differs.
        out: where to write the result, which is then returned.
        backend: auto, gles, cuda, cpu or reference.
    """
    if scale is not None:
        check_real("scale", scale)
    if box is not None:
        check_real("box", box)
    if type(border_value) is not int:
        check_real("border_value", border_value)
    if quantization is not None or out_quantization is not None:
        check_real("quantization", quantization)
        check_real("out_quantization", out_quantization)
    if type(size) is not tuple and isinstance(size, (list, tuple)):
        size = tuple(size)
    # In the order of Options, which costs too much to build on every call.
    options = (
        size, scale, filter, antialias, like, layout, sampling, border, border_value, box, alpha,
        quantization, out_quantization, backend,
    )  # fmt: skip
    if axes is not None:
        return _resize_axes(src, axes, Options._make(options), out)
    # (2.0, 2.0) and (True, 1) equal sizes that may be in a cache, but are refused.
    is_parsed = size is None or (
        type(size) is tuple and len(size) == 2 and type(size[0]) is int is type(size[1])
    )
    is_torch = type(src) is not ndarray and isinstance(src, getattr(sys.modules.get("torch"), "Tensor", ()))
    if is_torch:
        if is_parsed and (result := repeat(options, src, out)) is not None:
            return result
        if needs_operator(src, like, out):
            return _resize_axes(src, None, Options._make(options), out)
    if not is_parsed:
        options = (parse_size(size), *options[1:])
    if type(src) is ndarray and (dtype := src.dtype).kind != "V":
        if out is None:
            return call(((src.shape, dtype, src.strides), None, options), src, None, find_call)
        if type(out) is ndarray and out.dtype is dtype:
            key = (src.shape, dtype, src.strides), (out.shape, dtype, out.strides), options
            return call(key, src, out, find_call)
    src_key = None if type(src) is Planes else kinds.quick_signature(src)
    out_key = None if out is None else kinds.quick_signature(out)
    if src_key is not None and (out is None or out_key is not None):
        return call(
            (src_key, out_key, options), src, out, find_call, options if is_torch and is_parsed else None
        )
    return _resize_opened(src, out, options)


def _resize_opened(src: Any, out: Any, options: tuple[Any, ...]) -> Any:
    """For tensors whose signatures come from their kinds."""
    if kinds.is_pillow_image(src):
        if out is not None:
            raise ArgumentError("out cannot be used with a Pillow image; drop it, or pass np.asarray(image)")
        return resize_image(src, options)
    if isinstance(src, Planes) or pyav.is_video_frame(src):
        planes = src if isinstance(src, Planes) else pyav.read_video_frame(src)
        return resize_planes(planes, Options._make(options), out)
    if kind := kinds.torchvision_kind(src):
        return _resize_torchvision(src, kind, Options._make(options), out)
    source = kinds.open_tensor(src)
    target = None if out is None else kinds.open_tensor(out, "out")
    # Opening the first tensor of a kind teaches `quick_signature` that kind.
    src_key, out_key = kinds.quick_signature(src), kinds.quick_signature(out)
    if src_key is not None and (out is None or out_key is not None):
        return call((src_key, out_key, options), src, out, find_call)
    if target is None:
        return call((source.signature, None, options), source, None, find_call)
    call((source.signature, target.signature, options), source, target, find_call)
    return out


def _resize_axes(src: Any, axes: Any, options: Options, out: Any) -> Any:
    """For a call with `axes`, or on a tensor that needs the torch operator."""
    if kind := kinds.torchvision_kind(src):
        return _resize_torchvision(src, kind, options, out, axes)
    if not hasattr(src, "shape"):
        raise ArgumentTypeError(f"src is a {type(src).__name__}; with axes, pass an array or a tensor")
    rank = len(src.shape)
    if axes is None:
        last = rank - (2 if parse_layout(options.layout, src.shape) is DataLayout.NHWC else 1)
        axes = last - 1, last
    elif options.layout is None:
        axes = parse_axes(axes, rank)
    else:
        raise ArgumentError(f"got axes={axes} and layout={options.layout!r}; give only one of them")
    size, scale = for_each_axis(options.size, options.scale, len(axes))
    options = Options(*[frozen(each) for each in options])._replace(size=size, scale=scale, layout=None)
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(src, torch.Tensor):
        return resize_axes(src, axes, options, out)
    from gcscale.axes.torch_autograd import resize_tensor  # it imports torch

    return resize_tensor(src, axes, options, out)


def to_device(array: Any, layout: str | DataLayout | None = None, *, context: Any = None) -> "GCTensor":
    """An array, tensor, texture or BufferView as a GCTensor. What is on a GPU stays on that GPU.

    Args:
        layout: as for `resize`.
        context: a moderngl context for host data to go to, in place of gcscale's own.
    """
    # Imported here, because they load the driver.
    from gcscale.gles.interop.user_context import device_of
    from gcscale.gpu import tensor as tensors

    device = None if context is None else device_of(context)
    if is_device_tensor(array) or not (hasattr(array, "__dlpack__") or kinds.is_gl_object(array)):
        result: GCTensor = tensors.to_device(array, layout, device)
    elif isinstance(source := kinds.open_tensor(array, "array"), HostArray):
        result = tensors.to_device(source.array, layout, device, source.data_type)
    else:
        result = source.keep(parse_layout(layout, source.shape))
    if device not in (None, result.device):
        raise ArgumentError(f"{result!r} is in another context's memory; pass its .numpy()")
    return result


def _resize_torchvision(src: Any, kind: str, options: Options, out: Any, axes: Any = None) -> Any:
    """A `tv_tensors` class says what its numbers mean, and that height and width are the last two axes."""
    if kind not in ("Image", "Video", "Mask"):
        raise ArgumentTypeError(f"src is a tv_tensors.{kind}, which holds coordinates, not pixels")
    if kind == "Mask" and options.filter not in ("nearest", InterpolationPolicy.NEAREST_NEIGHBOR):
        options = options._replace(filter="nearest", antialias=None)  # labels cannot be averaged
    if options.layout is None and axes is None and src.ndim in (3, 4):
        options = options._replace(layout="NCHW"[-src.ndim :])
    result = resize(src.as_subclass(sys.modules["torch"].Tensor), axes=axes, out=out, **options._asdict())
    return result.as_subclass(type(src)) if out is None else out
