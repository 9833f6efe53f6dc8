"""`gcscale warm`: compile the CPU kernel's code for everyday calls, so that later processes only load it."""

import argparse
import itertools
import time
from contextlib import suppress
from typing import Any

import numpy as np

import gcscale
from gcscale.core.errors import ArgumentError
from gcscale.support import disk_cache
from gcscale.tools.everyday import EVERYDAY_JOBS

_DTYPES = ("uint8", "int8", "uint16", "int16", "float16", "float32", "float64")
_LIKES = ("none", "pillow", "opencv", "torch", "onnx", "tflite", "acl", "armnn")
_FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "area")
# Code depends on sizes only where a recipe does: on whether each axis grows, shrinks, or shrinks wholly.
_SRC_SIZE, _SIZES = (120, 168), ((53, 71), (60, 84), (20, 28), (11, 13), (131, 200), (131, 71), (53, 200))


def add_options(parser: argparse.ArgumentParser) -> None:
    def add(name: str, default: list[Any], **details: Any) -> None:
        parser.add_argument(name, nargs="+", default=default, help="default: %(default)s", **details)

    add("--dtype", ["uint8", "float32"], choices=_DTYPES)
    add("--channels", [1, 3], type=int, choices=range(1, 5))
    add("--like", list(_LIKES[:4]), choices=_LIKES)
    parser.add_argument("--no-preprocess", action="store_true", help="leave out Preprocess's everyday jobs")


def run(args: argparse.Namespace) -> int:
    folder, start = disk_cache.writable_folder("cpu"), time.monotonic()
    if folder is None:
        raise ArgumentError("there is no folder to keep the code in; set NUMBA_CACHE_DIR to a writable one")
    likes = [None if like == "none" else like for like in args.like]
    for dtype, channels, like in itertools.product(args.dtype, args.channels, likes):
        image = np.zeros((*_SRC_SIZE, channels), dtype)
        for size, filter, antialias in itertools.product(_SIZES, _FILTERS, (True, False)):
            options: Any = {"filter": filter, "antialias": antialias, "like": like}
            with suppress(ArgumentError, gcscale.ArgumentTypeError):  # this library has no such resize
                gcscale.resize(image, size, layout="HWC", backend="cpu", **options)
    from gcscale.cpu.copying import copy_rows  # only now is it known that the extra is installed

    copy_rows(*np.zeros((2, 4, 1 << 14), np.uint8), may_compile=True)  # for uploads to a GPU
    if not args.no_preprocess:
        _warm_preprocess(likes)
    print(f"compiled into {folder} in {time.monotonic() - start:.0f} s")
    return 0


def _warm_preprocess(likes: list[str | None]) -> None:
    frame = np.zeros((*_SRC_SIZE, 3), np.uint8)
    means = (0.0,), (0.4, 0.5, 0.6)  # one for all channels is other code than one for each
    for like, source, mean, size in itertools.product(likes, ("rgb", "bgr"), means, _SIZES):
        gcscale.Preprocess(size, fit="letterbox", source=source, like=like, mean=mean, backend="cpu")(frame)
    for job in EVERYDAY_JOBS.values():
        job("cpu")
