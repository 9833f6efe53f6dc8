"""The torch function mode behind `replace_interpolate`: which calls are taken, and which stay with torch."""

import math
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from numbers import Real
from typing import Any

import torch
from torch.nn.functional import interpolate
from torch.overrides import TorchFunctionMode

from gcscale.core.errors import ArgumentError, ArgumentTypeError, BackendUnavailableError
from gcscale.operands.recording import is_traced
from gcscale.runtime import backends

# The elements in the input or the result, whichever has more, from which gcscale's kernels make up for its
# Python. By whether the tensor is on CUDA, and whether there will be a backward pass.
_LEAST_ELEMENTS = {
    (False, False): 1 << 16,
    (False, True): 1 << 15,
    (True, False): 1 << 22,
    (True, True): 1 << 21,
}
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
        *_: Any,
        **__: Any,
    ) -> bool:
        if type(input) not in (torch.Tensor, torch.nn.Parameter):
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
            if torch.compiler.is_exporting() or not (trains or self._always):  # it fuses torch's forward pass
                return False
        elif is_traced(torch, input) or ((mode == "area" or repeatable) and _has_saved_tensor_hooks()):
            return False
        if self._always or (trains and repeatable):
            return True
        return _count_elements(input.shape, size, scale_factor) >= _LEAST_ELEMENTS[on_cuda, trains]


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


def _count_elements(shape: Sequence[int], size: Any, scale_factor: Any) -> float:
    """0 for arguments that are not plain numbers."""
    given = scale_factor if size is None else size
    values = given if isinstance(given, (tuple, list)) else (given,) * (len(shape) - 2)
    if not all(isinstance(each, (Real, torch.SymInt)) for each in values):
        return 0
    before = math.prod(shape)
    return max(before, math.prod(values) * (before if size is None else math.prod(shape[:2])))
