"""`torch.nn.functional.interpolate`."""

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
    torch: Any = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(input, torch.Tensor)
    is_recorded = is_tensor and is_traced(torch, input)
    if is_recorded and (torch.jit.is_tracing() or torch.onnx.is_in_onnx_export()):
        # These files must run where there is no Python, so they get torch's own operator.
        arguments = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
        return torch.nn.functional.interpolate(input, *arguments)

    shape = getattr(input, "shape", None)
    if shape is None:
        raise ArgumentTypeError(f"input is a {type(input).__name__}; pass a tensor or an array")
    rank, filter = len(shape), _check_mode(shape, mode, align_corners, antialias)
    if size is not None and recompute_scale_factor:
        raise ArgumentError("recompute_scale_factor has no meaning with size; give scale_factor or drop it")
    if size is not None and type(size) is not tuple and not isinstance(size := frozen(size), tuple):
        size = (size,) * (rank - 2)
    size, scale = for_each_axis(size, scale_factor, rank - 2, "scale_factor")
    if recompute_scale_factor:
        size = tuple([_TORCH[False].scaled_size((1, n), (1, f))[1] for n, f in zip(shape[2:], scale)])  # noqa: B905
        scale = None
    sampling = "align_corners" if align_corners else "center" if mode == "nearest-exact" else None
    if not is_tensor:
        return resize(
            input, size, scale=scale, filter=filter, antialias=antialias, like="torch", sampling=sampling,
            layout="NCHW" if rank == 4 else None, axes=None if rank == 4 else _AXES[rank], backend=backend,
        )  # fmt: skip

    dtype = input.dtype
    if (dtype is torch.float16 or dtype is torch.bfloat16) and _is_autocast_to_float32(torch, input, mode):
        input = input.float()
    if rank == 3 or (rank == 5 and mode == "area"):  # these kernels have no channels-last form
        input, memory_format, is_dense = input.contiguous(), torch.contiguous_format, False
    else:
        channels_last = torch.channels_last if rank == 4 else torch.channels_last_3d
        is_dense = filter == "nearest" and input.is_contiguous(memory_format=channels_last)
        looks_so = _looks_channels_last(shape, input.stride())
        memory_format = channels_last if looks_so else torch.contiguous_format

    if (
        is_recorded
        or rank != 4
        or input.requires_grad
        or dtype is torch.float64
        or type(input) is not torch.Tensor
    ):
        from gcscale.axes import torch_operator  # it imports torch

        options = Options(
            size, scale, filter, antialias, "torch", None, sampling, None, 0, None, False, None, None, backend
        )
        result = torch_operator.apply(input, torch_operator.TensorResize(_AXES[rank], options, is_dense))
    else:
        result = resize(
            input, size, scale=scale, filter=filter, antialias=antialias, sampling=sampling, layout="NCHW",
            like=_TORCH[is_dense] if filter == "nearest" else "torch", backend=backend,
        )  # fmt: skip
    return result.contiguous(memory_format=memory_format)


def replace_interpolate(*, backend: str = "auto", always: bool = False) -> AbstractContextManager[Any]:
    """A block in which this thread's `F.interpolate` and `nn.Upsample` call `torch_interpolate`.

    A call that gcscale cannot make stays with torch. So does one that it would make slower, unless `always`.
    """
    from gcscale.compat.torch_mode import InterpolateMode  # it imports torch

    return InterpolateMode(torch_interpolate, backend, always)


def _check_mode(shape: Sequence[int], mode: str, align_corners: bool | None, antialias: bool) -> str:
    """Gives the filter."""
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
    return filter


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
