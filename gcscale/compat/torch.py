"""`torch.nn.functional.interpolate`."""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from gcscale.api import resize
from gcscale.axes.planner import for_each_axis
from gcscale.compat.arguments import look_up
from gcscale.conventions.torch import Torch
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.operands.recording import is_traced
from gcscale.options import Options, frozen
from gcscale.runtime import bind

# Each mode's filter, and the ranks that it takes.
_MODES = {
    "nearest": ("nearest", (3, 4, 5)),
    "nearest-exact": ("nearest", (3, 4, 5)),
    "area": ("area", (3, 4, 5)),
    "linear": ("bilinear", (3,)),
    "bilinear": ("bilinear", (4,)),
    "trilinear": ("bilinear", (5,)),
    "bicubic": ("bicubic", (4,)),
    "lanczos": ("lanczos", (4,)),
}
_KNOWN = ", ".join(_MODES)
_AXES = {3: (2,), 4: (2, 3), 5: (2, 3, 4)}
_TORCH = {channels_last: Torch(channels_last=channels_last) for channels_last in (False, True)}


def torch_interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    backend: str = "auto",
) -> Any:
    """`interpolate` on a 3-D to 5-D tensor or array, or a 4-D GCTensor. A tensor's result has gradients.

    The numbers are those of torch's CPU kernels, and a tensor's result has the memory format torch gives.
    """
    if type(size) is list:
        size = tuple(size)
    arguments = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    torch: Any = sys.modules.get("torch")
    if torch is None or not isinstance(input, torch.Tensor):
        if not hasattr(input, "shape"):
            raise ArgumentTypeError(f"input is a {type(input).__name__}; pass a tensor or an array")
        rank, options = len(input.shape), _parse(input.shape, *arguments, backend)
        return _resize(input, options, "torch", None if rank == 4 else _AXES[rank])

    traced = is_traced(torch, input)
    if traced and (torch.jit.is_tracing() or torch.onnx.is_in_onnx_export()):
        # These files must run where there is no Python, so they get torch's own operator.
        return torch.nn.functional.interpolate(input, *arguments)
    dtype, shape = input.dtype, input.shape
    if (dtype is torch.float16 or dtype is torch.bfloat16) and _is_autocast_to_float32(torch, input, mode):
        input, dtype = input.float(), torch.float32
    rank = len(shape)
    if rank == 3 or (rank == 5 and mode == "area"):  # torch has no channels-last kernel for these
        input = input.contiguous()

    # A data loader's images each have a new size, which `resize` plans more quickly. A model's repeat.
    in_model = input.is_cuda or input.requires_grad or rank != 4 or dtype is torch.float64
    key = None
    if in_model and not traced and _are_plain(size, scale_factor):
        key = shape, input.stride(), dtype, input.get_device(), arguments, backend
        found: Any = bind.cache.get(key)
        if found is not None:
            return found(input)

    options = _parse(shape, *arguments, backend)
    channels_last = torch.channels_last if rank == 4 else torch.channels_last_3d
    is_dense = rank > 3 and options.filter == "nearest" and input.is_contiguous(memory_format=channels_last)
    looks_so = rank > 3 and _looks_channels_last(shape, input.stride())
    memory_format = channels_last if looks_so else torch.contiguous_format
    if not (in_model or traced or type(input) is not torch.Tensor):
        like = _TORCH[is_dense] if options.filter == "nearest" else "torch"
        if input.is_cpu and (dtype is torch.uint8 or dtype is torch.float32) and not input.is_neg():
            array = _resize(input.numpy(), options, like, None)  # which `resize` need not open
            return torch.from_numpy(array).contiguous(memory_format=memory_format)
        return _resize(input, options, like, None).contiguous(memory_format=memory_format)

    from gcscale.axes import torch_autograd  # it imports torch

    described = torch_autograd.TensorResize(_AXES[rank], options, is_dense)
    if key is None:
        return torch_autograd.apply(input, described).contiguous(memory_format=memory_format)
    call = torch_autograd.EagerResize.find(input, described)
    result = call(input)
    if result.is_contiguous(memory_format=memory_format):  # then so is every result with this key
        call.keep(key)
    return result.contiguous(memory_format=memory_format)


def replace_interpolate(*, backend: str = "auto", always: bool = False) -> AbstractContextManager[Any]:
    """A context in which this thread's `F.interpolate` and `nn.Upsample` call `torch_interpolate`.

    A call that gcscale cannot make stays with torch. So does one that it would make slower, unless `always`.
    """
    from gcscale.compat.torch_mode import InterpolateMode  # it imports torch

    return InterpolateMode(torch_interpolate, backend, always)


def _resize(input: Any, options: Options, like: Any, axes: tuple[int, ...] | None) -> Any:
    return resize(
        input, options.size, scale=options.scale, filter=options.filter, antialias=options.antialias,
        like=like, sampling=options.sampling, layout=None if axes else "NCHW", axes=axes,
        backend=options.backend,
    )  # fmt: skip


def _are_plain(size: Any, scale_factor: Any) -> bool:
    """Whether whatever equals them means the same. (2.0, 2.0) equals a size, but is refused."""
    given, kinds = (scale_factor, (float, int)) if size is None else (size, (int,))
    for each in given if isinstance(given, tuple) else (given,):  # noqa: SIM110 - a generator is slower
        if type(each) not in kinds:
            return False
    return True


def _parse(
    shape: Sequence[int],
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
    backend: str,
) -> Options:
    filter, ranks = look_up("mode", mode, _MODES, _KNOWN)
    if len(shape) not in ranks:
        wanted = " or ".join(f"{rank}-D" for rank in ranks)
        raise ArgumentError(f"input has shape {tuple(shape)}, but mode={mode!r} takes {wanted} input")
    if align_corners is not None and filter in ("nearest", "area"):
        raise ArgumentError(f"align_corners has no meaning for mode={mode!r}; leave it None")
    if filter == "lanczos" and not antialias:
        raise ArgumentError("mode='lanczos' needs antialias=True, as it does in torch")
    if antialias and len(shape) != 4:
        raise ArgumentError("antialias needs 4-D input, as it does in torch; use resize with axes")
    if size is not None and recompute_scale_factor:
        raise ArgumentError("recompute_scale_factor has no meaning with size; give scale_factor or drop it")
    count = len(shape) - 2
    if size is not None and type(size) is not tuple and not isinstance(size := frozen(size), tuple):
        size = (size,) * count
    size, scale = for_each_axis(size, scale_factor, count, "scale_factor")
    if recompute_scale_factor:
        size, scale = tuple([math.floor(shape[2 + axis] * scale[axis]) for axis in range(count)]), None
    sampling = "align_corners" if align_corners else "center" if mode == "nearest-exact" else None
    return Options(
        size, scale, filter, antialias, "torch", None, sampling, None, 0, None, False, None, None, backend
    )


def _is_autocast_to_float32(torch: Any, input: Any, mode: str) -> bool:
    """torch's lists: upsampling on CUDA, and 3-D pooling on the CPU."""
    if input.is_cuda:
        return mode not in ("area", "lanczos") and torch.is_autocast_enabled("cuda")
    return mode == "area" and input.ndim == 5 and input.is_cpu and torch.is_autocast_enabled("cpu")


def _looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """torch's test for a result's memory format: the axes nest as channels, width, height, depth, batch."""
    reach = 0
    for axis in (1, 3, 2, 0) if len(shape) == 4 else (1, 4, 3, 2, 0):
        if strides[axis] < reach or (axis == 0 and reach == strides[1]):
            return False
        reach = strides[axis] * max(shape[axis], 1)
    return strides[1] != 0
