"""Where gcscale's operands lie. A place is a host backend's name, "device" for GCTensors on `gles`, or
"cuda" for torch's CUDA tensors."""

from typing import Any

import numpy as np

import gcscale
from gcscale.core.types import Array, DataLayout

from . import cuda

ON_GPU = ("device", "cuda")


def backend_of(place: str) -> str:
    return "gles" if place == "device" else place


def put(array: Array, place: str, layout: DataLayout | None = None) -> Any:
    if place == "device":
        return gcscale.to_device(array, layout)
    return cuda.upload(array) if place == "cuda" else array


def unpadded(info: gcscale.TensorInfo, place: str) -> Any:
    """A tensor to write into."""
    if place == "device":
        return gcscale.GCTensor(info).allocate()
    return put(np.zeros(info.shape, info.data_type.dtype), place)


def fetch(tensor: Any) -> Array:
    return np.asarray(tensor.cpu() if hasattr(tensor, "cpu") else tensor)
