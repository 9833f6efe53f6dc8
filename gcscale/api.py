"""`resize`: any kind of image or tensor in, the same kind out."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gcscale import containers, image_calls
from gcscale.calls import LAYOUT, run
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.layout import parse_layout
from gcscale.core.types import DataLayout, DataType, InterpolationPolicy
from gcscale.options import Options, check_real
from gcscale.runtime.operands import is_device_tensor

if TYPE_CHECKING:
    from gcscale.gles.interop.foreign import Foreign
    from gcscale.gpu.tensor import GCTensor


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
    if scale is not None:
        check_real("scale", scale)
    if box is not None:
        check_real("box", box)
    if type(border_value) is not int:
        check_real("border_value", border_value)
    if quantization is not None or out_quantization is not None:
        check_real("quantization", quantization)
        check_real("out_quantization", out_quantization)
    # In the order of Options, which costs too much to build on every call.
    options = (
        size, scale, filter, antialias, like, layout, sampling, border, border_value, box, alpha,
        quantization, out_quantization, backend,
    )  # fmt: skip
    if type(src) is np.ndarray:
        if src.dtype.kind != "V" and (out is None or type(out) is np.ndarray):
            return run(src, out, options)
    elif (out is None or type(out) is type(src)) and is_device_tensor(src):
        return run(src, out, options)
    elif containers.is_pillow_image(src):
        if out is not None:
            raise ArgumentError("out cannot be used with a Pillow image; drop it, or pass np.asarray(image)")
        src.load()
        return run(src, None, options, None, image_calls.plan)
    elif kind := containers.torchvision_kind(src):
        return _resize_torchvision(src, kind, Options._make(options), out)
    source = containers.unwrap(src)
    target = None if out is None else _unwrap_out(out, source)
    if out is None and type(source.data) is np.ndarray:
        return source.wrap(run(source.data, None, options, source.data_type))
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
    from gcscale.gles.interop.user_context import device_of
    from gcscale.gpu import tensor

    device, data_type = None if context is None else device_of(context), None
    if hasattr(array, "__dlpack__") or containers.is_gl_object(array):
        array, _, data_type = containers.unwrap(array, "array")
    if containers.is_foreign(array):
        array = array.keep(parse_layout(layout, array.shape))
    result = tensor.to_device(array, layout, device, data_type)
    if device not in (None, result.device):
        raise ArgumentError(f"{result!r} is in another context's memory; pass its .numpy()")
    return result


def _resize_torchvision(src: Any, kind: str, options: Options, out: Any) -> Any:
    """A `tv_tensors` class says what its numbers mean, and that height and width are the last two axes."""
    if kind not in ("Image", "Video", "Mask"):
        raise ArgumentTypeError(f"src is a tv_tensors.{kind}, which holds coordinates, not pixels")
    if kind == "Mask" and options.filter not in ("nearest", InterpolationPolicy.NEAREST_NEIGHBOR):
        options = options._replace(filter="nearest", antialias=None)  # labels cannot be averaged
    if options.layout is None and src.ndim in (3, 4):
        options = options._replace(layout="NCHW"[-src.ndim :])
    result = resize(src.as_subclass(sys.modules["torch"].Tensor), out=out, **options._asdict())
    return result.as_subclass(type(src)) if out is None else out


def _resize_foreign(src: "Foreign", out: Any, options: tuple[Any, ...]) -> Any:
    """A CUDA tensor or a moderngl object: read on its device, and given back in kind if there is no `out`."""
    layout = parse_layout(options[LAYOUT], src.shape)
    if layout is DataLayout.NCHW and (moved := src.channels_last()):
        moved_out = out.channels_last() if containers.is_foreign(out) else None
        if out is None or moved_out:
            src, out, layout = moved, moved_out, DataLayout.NHWC
            options = (*options[:LAYOUT], None, *options[LAYOUT + 1 :])
    with src.block():
        result = _resize_into(src.read(layout), out, options, None)
        if out is None:
            return src.wrap(result)
        src.done()
    return None


def _resize_into(src: Any, out: Any, options: tuple[Any, ...], data_type: DataType | None) -> Any:
    """`src` is a plain array or a GCTensor, and `out` may be foreign."""
    if not containers.is_foreign(out):
        return run(src, out, options, data_type)
    layout = src.info.data_layout if is_device_tensor(src) else parse_layout(options[LAYOUT], src.shape)
    return out.commit(run(src, out.target(layout, src.ndim), options, data_type))


def _unwrap_out(out: Any, source: containers.Unwrapped) -> Any:
    if containers.is_pillow_image(out):
        raise ArgumentTypeError("out is a Pillow image; pass an array or a tensor")
    target = containers.unwrap(out, "out")
    if target.data_type is not source.data_type and type(target.data) is np.ndarray:
        raise ArgumentTypeError(f"out has dtype {out.dtype}; give it the dtype of src")
    return target.data
