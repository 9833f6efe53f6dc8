"""Other GPU resizers, on data that is already in CUDA memory."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gcscale.core.types import Array

from . import cuda, npp
from .host_peers import as_nchw, interpolator, last_of_nchw, library
from .timing import Call, Options, Peers
from .work import Work

_INTERP = {"bilinear": "LINEAR", "bicubic": "CUBIC"}
_OPERATOR_FILTERS = {
    "resize": ("nearest", "bilinear", "bicubic", "area"),
    "hq_resize": ("nearest", "bilinear", "bicubic", "lanczos"),
    "pillowresize": ("bilinear", "bicubic", "lanczos", "box", "hamming"),
    "tvresize": ("nearest", "bilinear", "bicubic"),
}


def cvcuda_operators(work: Work) -> list[str]:
    """The operators that do this job."""
    suits = {"resize": not work.widened, "pillowresize": work.suits_antialiasing}
    return [
        name for name, kinds in _OPERATOR_FILTERS.items() if work.filter in kinds and suits.get(name, True)
    ]


def cvcuda_resize(operator: str, work: Work, dst: Any, src: Any) -> Callable[..., Any]:
    """A call of that operator, on tensors or on batches."""
    cvcuda = library("cvcuda")
    interp = getattr(cvcuda.Interp, _INTERP.get(work.filter, work.filter.upper()))
    call = partial(getattr(cvcuda, f"{operator}_into"), dst, src)
    if operator == "hq_resize":
        return partial(call, antialias=work.widened, interpolation=interp)
    if operator == "tvresize":
        return partial(call, interp, work.widened)
    if operator == "pillowresize" and isinstance(src, cvcuda.Tensor):
        # The format only sizes its scratch memory.
        if work.dtype == "uint8":
            return partial(call, cvcuda.Format.RGBA8 if work.channels > 3 else cvcuda.Format.RGB8, interp)
        return partial(call, cvcuda.Format.RGBAf32 if work.channels > 3 else cvcuda.Format.RGBf32, interp)
    return partial(call, interp)


def device_peers(work: Work, src: Array, options: Options) -> Peers:
    if cuda.copy_rate() is None:
        return {}
    tensor = cache(lambda: cuda.upload(src))
    peers = {f"CV-CUDA {name}": partial(_cvcuda, name, work, tensor) for name in cvcuda_operators(work)}
    peers["torch"] = partial(_torch, work, tensor, False)
    if options.compile:
        peers["torch.compile"] = partial(_torch, work, tensor, True)
    return {**peers, "NPP": lambda: npp.resize(work, tensor())}


def _cvcuda(operator: str, work: Work, tensor: Callable[[], Any]) -> Call | None:
    src, dst = tensor(), cuda.zeros(work.shape(work.size), work.dtype)
    views = [dst, src]
    if work.planar:  # every operator takes planes as a batch of one-channel images
        views = [view.view(-1, *view.shape[2:], 1) for view in views]
    run = cvcuda_resize(operator, work, *(cuda.cv_tensor(view, "NHWC") for view in views))
    return Call(run, lambda _: work.last(dst[-1:].cpu()), cuda.wait)


def _torch(work: Work, tensor: Callable[[], Any], compiled: bool) -> Call | None:
    native = ("float32", "float16", *["uint8"] * (work.filter == "nearest"))
    resize = None if work.filter == "lanczos" else interpolator(work, native)
    if resize is None:
        return None
    if compiled:
        torch = library("torch")
        torch.compiler.reset()  # past a few shapes it would quietly stop compiling
        resize = torch.compile(resize, dynamic=False)
    return Call(partial(resize, as_nchw(work, tensor())), last_of_nchw, cuda.wait)
