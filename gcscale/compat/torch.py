"""`torch.nn.functional.interpolate`."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from gcscale.api import resize
from gcscale.compat.arguments import look_up
from gcscale.conventions.torch import Torch
from gcscale.core.convention import Convention
from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.options import frozen

_FILTERS = {name: name for name in ("nearest", "bilinear", "bicubic", "lanczos", "area")}
_FILTERS["nearest-exact"] = "nearest"
_KNOWN = ", ".join(_FILTERS)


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
    """`interpolate` on a (batch, channels, height, width) tensor, array or GCTensor, without gradients.

    The numbers are those of torch's CPU kernels, and a tensor's result has the memory format torch gives.
    """
    shape = getattr(input, "shape", None)
    if shape is None:
        raise ArgumentTypeError(f"input is a {type(input).__name__}; pass a tensor or an array")
    if len(shape) != 4:
        raise ArgumentError(
            f"input has shape {tuple(shape)}; only 4-D (batch, channels, height, width) is supported"
        )
    filter = look_up("mode", mode, _FILTERS, _KNOWN)
    if align_corners is not None and filter in ("nearest", "area"):
        raise ArgumentError(f"align_corners has no meaning for mode={mode!r}; leave it None")
    if filter == "lanczos" and not antialias:
        raise ArgumentError("mode='lanczos' needs antialias=True, as it does in torch")
    if (size is None) == (scale_factor is None):
        raise ArgumentError(f"got size={size} and scale_factor={scale_factor}; give exactly one of them")
    if size is not None and recompute_scale_factor:
        raise ArgumentError("recompute_scale_factor has no meaning with size; give scale_factor or drop it")

    if size is not None:
        size = size if type(size) is tuple else _pair(size)
    else:
        scale_factor = _factors(scale_factor)
        if recompute_scale_factor:
            size, scale_factor = Torch().scaled_size(shape[2:], scale_factor), None

    torch: Any = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(input, torch.Tensor)
    if is_tensor and type(input) is not torch.Tensor:
        input = input.as_subclass(torch.Tensor)  # torch filters a torchvision Mask like any other tensor
    like: str | Convention = "torch"
    if is_tensor and filter == "nearest" and shape[1] > 3:
        like = Torch(channels_last=input.is_contiguous(memory_format=torch.channels_last))
    sampling = "align_corners" if align_corners else "center" if mode == "nearest-exact" else None
    result = resize(
        input, size, scale=scale_factor, filter=filter, antialias=antialias, like=like, layout="NCHW",
        sampling=sampling, backend=backend,
    )  # fmt: skip
    if not is_tensor:
        return result
    if _looks_channels_last(shape, input.stride()):
        return result.contiguous(memory_format=torch.channels_last)
    return result.contiguous()


def _pair(value: Any) -> Any:
    value = frozen(value)
    return value if isinstance(value, tuple) else (value, value)


def _factors(value: Any) -> tuple[float, float]:
    pair = _pair(value)
    if len(pair) != 2 or not all(isinstance(each, (int, float)) and 0 < each < math.inf for each in pair):
        raise ArgumentError(f"scale_factor is {value!r}; give one positive number, or two")
    return pair[0], pair[1]


def _looks_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """torch's test for a result's memory format: the axes nest as channels, width, height, batch."""
    reach = 0
    for axis in (1, 3, 2, 0):
        if strides[axis] < reach or (axis == 0 and reach == strides[1]):
            return False
        reach = strides[axis] * max(shape[axis], 1)
    return strides[1] != 0
