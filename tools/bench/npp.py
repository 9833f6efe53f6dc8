"""NVIDIA Performance Primitives' batched resize, through ctypes."""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from . import cuda
from .host_peers import library
from .timing import Call
from .work import Work

_MODES = {"nearest": 1, "bilinear": 2, "bicubic": 4, "area": 8}
_TYPES = {"uint8": "8u", "float32": "32f"}


def _ints(*names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.c_int) for name in names]


class _Size(ctypes.Structure):
    _fields_ = _ints("width", "height")


class _Rect(ctypes.Structure):
    _fields_ = _ints("x", "y", "width", "height")


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        *_ints("device", "processors", "threads_a_processor", "threads_a_block"),
        ("shared_bytes", ctypes.c_size_t),
        *_ints("major", "minor", "flags", "reserved"),
    )


@cache
def _library() -> ctypes.CDLL:
    folders = [folder for root in sys.path for folder in Path(root).glob("nvidia/*/lib")]
    for folder in [*folders, *Path("/usr/local").glob("cuda*/lib64"), *Path("/usr/lib").glob("*-linux-gnu")]:
        for path in folder.glob("libnppig.so*"):
            ctypes.CDLL(str(path.with_name(path.name.replace("nppig", "nppc"))), ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(str(path))
    raise ImportError("no libnppig was found")


def resize(work: Work, src: Any) -> Call | None:
    channels = 1 if work.planar else work.channels
    if work.widened or work.filter not in _MODES or work.dtype not in _TYPES or channels not in (1, 3, 4):
        return None
    function = getattr(_library(), f"nppiResizeBatch_{_TYPES[work.dtype]}_C{channels}R_Ctx")
    dst = cuda.zeros(work.shape(work.size), work.dtype)
    count = work.batch * work.channels // channels
    # An entry is a pointer and a row stride for each side; the strides' padding makes them 64 bits wide.
    entries = np.empty((count, 2, 2), np.int64)
    for side, (tensor, size) in enumerate(((src, work.src_size), (dst, work.size))):
        row_bytes = size[1] * channels * tensor.element_size()
        entries[:, side, 0] = tensor.data_ptr() + np.arange(count) * size[0] * row_bytes
        entries[:, side, 1] = row_bytes
    table = cuda.upload(entries)
    gpu = library("torch").cuda.get_device_properties(0)
    limits = (gpu.multi_processor_count, gpu.max_threads_per_multi_processor, 1024, 48 << 10)
    context = _StreamContext(None, 0, *limits, gpu.major, gpu.minor, 0, 0)
    shapes = [part for h, w in (work.src_size, work.size) for part in (_Size(w, h), _Rect(0, 0, w, h))]

    def run() -> None:
        status = function(*shapes, _MODES[work.filter], ctypes.c_void_p(table.data_ptr()), count, context)
        if status < 0:
            raise RuntimeError(f"NPP status {status}")

    return Call(run, lambda _: work.last(dst[-1:].cpu()), cuda.wait)
