"""A resize to measure: its data, gcscale's call, and the check of the result."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

import gcscale
from gcscale.conventions import resolve
from gcscale.conventions.planner import make_plan
from gcscale.core.kernel_info import Request, ScaleKernelInfo
from gcscale.core.plan import Plan, Precision
from gcscale.core.reference import run_plan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout, DataType, InterpolationPolicy, Size

from .timing import Call, mismatch, waiter

_CHECKED_ROWS = 6


@cache
def _noise_block(dtype: str) -> Array:
    random, length = np.random.default_rng(0), 1_000_003  # prime, so that rows and images all differ
    if np.dtype(dtype).kind == "f":
        return random.random(length, np.float32).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, length, np.dtype(dtype), endpoint=True)


def noise(shape: tuple[int, ...], dtype: str = "uint8") -> Array:
    block, count = _noise_block(dtype), math.prod(shape)
    return np.tile(block[:count], -(-count // len(block)))[:count].reshape(shape)


def times(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def shrunk(size: Size, factor: int) -> Size:
    """A smaller size with even sides."""
    return size if factor == 1 else (max(2, size[0] // factor & ~1), max(2, size[1] // factor & ~1))


@dataclass(frozen=True)
class Work:
    batch: int
    src_size: Size
    size: Size
    filter: str = "bilinear"
    antialias: bool = True
    channels: int = 3
    dtype: str = "uint8"
    layout: DataLayout = DataLayout.NHWC
    like: str | None = None
    strided: bool = False  # the source is a window of a larger array

    def __str__(self) -> str:
        words = [f"{self.batch} x {times(self.src_size)}x{self.channels} {self.dtype}"]
        words += ["NCHW"] * self.planar + ["view"] * self.strided + [f"to {times(self.size)}", self.filter]
        return " ".join(words + ["antialiased"] * self.widened + [f"like {self.like}"] * bool(self.like))

    @property
    def planar(self) -> bool:
        return self.layout is DataLayout.NCHW

    @property
    def shrinks(self) -> bool:
        return self.size[0] < self.src_size[0] or self.size[1] < self.src_size[1]

    @property
    def widened(self) -> bool:
        """Whether a peer has to stretch its filter to do this job."""
        return self.antialias and self.shrinks and self.filter not in ("nearest", "area")

    @property
    def suits_antialiasing(self) -> bool:
        """Whether a peer that always antialiases does this job."""
        return self.filter != "area" and (self.widened or not self.shrinks or self.filter == "nearest")

    @property
    def span(self) -> float:
        return 1.0 if np.dtype(self.dtype).kind == "f" else float(256 ** np.dtype(self.dtype).itemsize)

    def smaller(self, factor: int) -> "Work":
        src_size, size = shrunk(self.src_size, factor), shrunk(self.size, factor)
        return replace(self, batch=max(1, self.batch // factor), src_size=src_size, size=size)

    def shape(self, size: Size) -> tuple[int, ...]:
        return (self.batch, self.channels, *size) if self.planar else (self.batch, *size, self.channels)

    def info(self, size: Size) -> TensorInfo:
        return TensorInfo(self.shape(size), DataType(self.dtype), self.layout)

    def source(self) -> Array:
        if not self.strided:
            return noise(self.shape(self.src_size), self.dtype)
        whole = noise(self.shape((self.src_size[0] + 2, self.src_size[1] + 5)), self.dtype)
        return whole[..., 1:-1, 3:-2] if self.planar else whole[:, 1:-1, 3:-2]

    def destination(self) -> Array:
        return np.zeros(self.shape(self.size), self.dtype)

    def last(self, batch: Any) -> Array:
        return as_nhwc(np.asarray(batch[-1:]), self.layout)[0]  # type: ignore[no-any-return]

    @cached_property
    def kernel_info(self) -> ScaleKernelInfo:
        return resolve(self.like).kernel_info(Request(InterpolationPolicy(self.filter), self._antialias))

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.info(self.src_size), self.info(self.size), self.kernel_info)

    @property
    def _antialias(self) -> bool | None:
        if self.filter in ("nearest", "area") or self.like == "pillow":
            return None
        return self.widened if self.like else self.antialias

    @property
    def moved_bytes(self) -> int:
        """The source rows that carry weight, and the result."""
        y = self.plan.y
        rows = len(np.unique(np.add.outer(y.starts, np.arange(y.taps))[y.weights != 0]))
        pixels = rows * self.src_size[1] + math.prod(self.size)
        return self.batch * pixels * self.channels * np.dtype(self.dtype).itemsize

    def resize(self, src: Any, out: Any, backend: str) -> Call:
        size, kind, antialias, like, layout = (
            self.size,
            self.filter,
            self._antialias,
            self.like,
            self.layout.value,
        )
        return Call(
            lambda: gcscale.resize(
                src,
                size,
                filter=kind,
                antialias=antialias,
                like=like,
                layout=layout,
                out=out,
                backend=backend,
            ),
            wait=waiter(out),
        )

    def check(self, src: Array, result: Array) -> str:
        """Compare the first and the last few rows of the batch with the reference. Empty if they agree."""
        src, result, plan = as_nhwc(src, self.layout), as_nhwc(result, self.layout), self.plan
        count = min(_CHECKED_ROWS, self.size[0])
        # Integer recipes are exact. A float32 sum may round another way: by a level, or an ulp of float16.
        exact = plan.arithmetic.precision in (Precision.COPY, Precision.FIXED)
        tolerance = 0 if exact else {"float32": 1e-5, "float16": 1e-3}.get(self.dtype, 1)
        for image, top in ((0, 0), (self.batch - 1, self.size[0] - count)):
            actual = result[image : image + 1, top : top + count]
            expected = np.empty_like(actual)
            run_plan(plan.replace(y=plan.y.part(top, top + count)), src[image : image + 1], expected)
            if fault := mismatch(actual, expected, tolerance):
                return fault
        return ""
