"""CUDA memory for the peers, held by torch."""

from functools import cache
from types import SimpleNamespace
from typing import Any

from gcscale.core.types import Array

from .host_peers import library
from .timing import Call, seconds_a_call

DEVICE = "cuda"


def upload(array: Array) -> Any:
    return library("torch").from_numpy(array).to(DEVICE).contiguous()


def zeros(shape: tuple[int, ...], dtype: str = "uint8") -> Any:
    torch = library("torch")
    return torch.zeros(shape, dtype=getattr(torch, dtype), device=DEVICE)


def wait() -> None:
    library("torch").cuda.synchronize()


@cache
def copy_rate() -> float | None:
    """Bytes read plus bytes written a second, in a large copy. None without CUDA."""
    try:
        src, dst = zeros((1 << 27,), "float32"), zeros((1 << 27,), "float32")
    except (ImportError, RuntimeError, AssertionError):  # the last is from a CPU-only build of torch
        return None
    return float(2 * src.nbytes / seconds_a_call(Call(lambda: dst.copy_(src), wait=wait), 0.02))


def cv_tensor(tensor: Any, layout: str) -> Any:
    return library("cvcuda").as_tensor(_buffer(tensor), layout)


def cv_tensor_batch(tensors: list[Any]) -> Any:
    batch = library("cvcuda").TensorBatch(len(tensors))
    batch.pushback([cv_tensor(tensor, "HWC") for tensor in tensors])
    return batch


def cv_image_batch(tensors: list[Any]) -> Any:
    cvcuda = library("cvcuda")
    batch = cvcuda.ImageBatchVarShape(len(tensors))
    batch.pushback([cvcuda.as_image(_buffer(tensor), cvcuda.Format.RGB8) for tensor in tensors])
    return batch


def _buffer(tensor: Any) -> Any:
    """Stream -1 says that the data is ready; otherwise CV-CUDA synchronises the whole device."""
    wait()
    interface = {**tensor.__cuda_array_interface__, "version": 3, "stream": -1}
    return SimpleNamespace(owner=tensor, __cuda_array_interface__=interface)
