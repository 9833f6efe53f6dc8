"""The torch function mode behind `replace_interpolate`: which calls are taken, and which stay with torch."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import interpolate
from torch.overrides import TorchFunctionMode

from gcscale.core.errors import ArgumentError, ArgumentTypeError, BackendUnavailableError
from gcscale.operands.recording import is_traced
from gcscale.runtime import backends


class _Microseconds(NamedTuple):
    forward: float
    both: float  # forward plus backward


# The least that a call of gcscale's takes, which is all Python; and what torch's kernels take for a million
# elements. From the `models-cuda` section of the benchmark, with torch 2.11 on the slowest of several
# H100 hosts.
_OWN_CALL = _Microseconds(25, 260)
_TORCH_KERNELS = {
    "nearest": _Microseconds(2.5, 5),
    "area": _Microseconds(4, 12),
    "antialias": _Microseconds(14, 115),
    "linear": _Microseconds(4, 20),
    "bicubic": _Microseconds(10, 70),
}
_TORCH_PLANE_MICROSECONDS = 0.3  # its planar kernels take one plane after another, however small
_MAX_GROWTH = 1000  # its backward pass slows as more outputs add to one input, up to about this many
_CPU_SLOWDOWN = 20  # of torch's kernels, against the cost of gcscale's Python
_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_HAS_CUDA = torch.version.hip is None and bool(find_spec("cuda") and find_spec("cuda.bindings"))


class InterpolateMode(TorchFunctionMode):
    def __init__(self, replacement: Callable[..., Any], backend: str, always: bool) -> None:
        super().__init__()
        self._replacement, self._backend, self._always = replacement, backends.check_name(backend), always
        self._runs_on_cpu = backend != "auto" or backends.has_numba()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is interpolate and self._takes(*args, **kwargs):
            try:
                return self._replacement(*args, **kwargs, backend=self._backend)
            except (ArgumentError, ArgumentTypeError, BackendUnavailableError):
                pass  # torch makes the call, or refuses it in its own words
        return func(*args, **kwargs)

    def _takes(
        self,
        input: Any,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: Any = None,
        recompute_scale_factor: Any = None,
        antialias: bool = False,
    ) -> bool:
        if type(input) not in (torch.Tensor, torch.nn.Parameter) or not isinstance(mode, str):
            return False
        on_cuda, trains = input.is_cuda, input.requires_grad and torch.is_grad_enabled()
        if on_cuda:
            can = _HAS_CUDA and input.dtype in _FLOATS and _picks_as_on_cpu(mode, scale_factor)
        else:
            can = self._runs_on_cpu and input.is_cpu and input.is_floating_point()
        if not can:
            return False
        repeatable = on_cuda and torch.are_deterministic_algorithms_enabled()
        if torch.compiler.is_dynamo_compiling():
            # An exported program should not need gcscale. To torch 2.11's compiler, `is_exporting` is always
            # true, so its flag is read. With no backward pass, the compiler does well by fusing torch's own.
            if torch.compiler._is_exporting_flag or not (trains or self._always):
                return False
        elif is_traced(torch, input) or ((mode == "area" or repeatable) and _has_saved_tensor_hooks()):
            return False
        if self._always or (trains and repeatable):
            return True
        kind = "antialias" if antialias else mode.removesuffix("-exact")
        kind = kind if kind in _TORCH_KERNELS else "linear"
        if kind == "nearest" and not (on_cuda or trains or input.is_contiguous()):
            return False  # torch copies whole pixels, as quickly as memory allows
        least = _OWN_CALL.both if trains else _OWN_CALL.forward
        return bool(_estimate_torch(input, size, scale_factor, kind, trains) >= least)


def _picks_as_on_cpu(mode: str, scale_factor: Any) -> bool:
    """Whether torch's CUDA kernel takes the pixels that its CPU kernels, and so gcscale, do."""
    if mode != "nearest":
        return mode != "nearest-exact"
    factors = scale_factor if isinstance(scale_factor, (tuple, list)) else (scale_factor,)
    return all(each is None or (isinstance(each, (int, float)) and each == int(each)) for each in factors)


def _has_saved_tensor_hooks() -> bool:
    """A checkpoint runs its function again during the backward pass, where this mode is off, and both runs
    must save the same tensors. gcscale saves none, but torch's area and deterministic kernels do."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def _estimate_torch(input: Any, size: Any, scale_factor: Any, kind: str, trains: bool) -> Any:
    """Microseconds in torch's kernels; 0 for arguments that are not plain numbers."""
    shape, given = input.shape, scale_factor if size is None else size
    values = given if isinstance(given, (tuple, list)) else (given,) * (len(shape) - 2)
    if len(shape) < 3 or not all(isinstance(each, (int, float, np.number)) for each in values):
        return 0
    before, planes = input.numel(), shape[0] * shape[1]
    after = math.prod(values) * (before if size is None else planes)
    rates = _TORCH_KERNELS[kind]
    each = rates.both if trains else rates.forward
    if not input.is_cuda:
        return _CPU_SLOWDOWN * each * max(before, after) / 1e6
    if kind not in ("linear", "bicubic"):
        return each * (after if kind == "nearest" else max(before, after)) / 1e6
    if trains and before:
        each += min(after / before, _MAX_GROWTH)
    is_planar = kind == "bicubic" or len(shape) == 3 or input.stride(1) != 1
    return each * after / 1e6 + (planes * _TORCH_PLANE_MICROSECONDS if is_planar else 0)
