"""A preprocessing job to measure, and its frames."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import gcscale
from gcscale.core.types import Array, Size

from .work import Work, noise, shrunk, times

PAD = 114
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Frames = Array | list[Array]


@dataclass(frozen=True)
class Job:
    """Bilinear, to NCHW float32. `kind` is "batch" (frames of one size), "crops" or "mixed"."""

    kind: str
    count: int
    frame_size: Size  # the largest, when mixed
    size: Size
    source: str = "rgb"
    fit: str = "stretch"
    antialias: bool = True
    like: str | None = None
    standardize: bool = True  # by ImageNet's mean and deviation, rather than only dividing by 255

    def __str__(self) -> str:
        what = {"batch": "x", "crops": "boxes of", "mixed": "sizes up to"}[self.kind]
        words = [
            f"{self.count} {what} {times(self.frame_size)} {self.source} to {times(self.size)}",
            self.fit,
        ]
        return " ".join(words + ["antialiased"] * self.antialias + [f"like {self.like}"] * bool(self.like))

    def smaller(self, factor: int) -> "Job":
        frame_size, size = shrunk(self.frame_size, factor), shrunk(self.size, factor)
        return replace(self, count=max(1, self.count // factor), frame_size=frame_size, size=size)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, 3, *self.size

    @property
    def mean(self) -> tuple[float, ...]:
        return MEAN if self.standardize else (0.0, 0.0, 0.0)

    @property
    def std(self) -> tuple[float, ...]:
        return STD if self.standardize else (1.0, 1.0, 1.0)

    @property
    def short_side(self) -> int | None:
        return max(self.size) * 8 // 7 if self.fit == "center_crop" else None

    @cached_property
    def scaled(self) -> Size:
        """What a frame is resized to, before it is padded or cropped."""
        height, width = self.frame_size
        if self.short_side:
            return tuple(int(self.short_side * side / min(height, width)) for side in (height, width))  # type: ignore[return-value]
        ratio = min(self.size[0] / height, self.size[1] / width)
        return (round(height * ratio), round(width * ratio)) if self.fit == "letterbox" else self.size

    @cached_property
    def offset(self) -> Size:
        """Where the resized frame's corner lies in the result."""
        top, left = ((side - length) / 2 for side, length in zip(self.size, self.scaled, strict=True))
        return (round(top), round(left)) if self.short_side else (int(top), int(left))

    @property
    def resize(self) -> Work:
        """The resizing step by itself."""
        src_size = self.frame_size if self.kind == "batch" else (1 << 20, 1 << 20)  # some will shrink
        return Work(self.count, src_size, self.scaled, antialias=self.antialias)

    def preprocess(self, backend: str) -> "gcscale.Preprocess":
        return gcscale.Preprocess(
            self.size,
            fit=self.fit,
            short_side=self.short_side,
            antialias=self.antialias,
            like=self.like,
            pad_value=PAD,
            source=self.source,
            mean=self.mean,
            std=self.std,
            backend=backend,
        )

    def frames(self) -> Frames:
        height, width = self.frame_size
        if self.kind == "mixed":
            sizes = np.random.default_rng(0).integers(
                (height // 4 + 1, width // 4 + 1), (height + 1, width + 1), (self.count, 2)
            )
            return [noise((rows, columns, 3)) for rows, columns in sizes.tolist()]
        count = 1 if self.kind == "crops" else self.count
        return noise(
            (count, height * 3 // 2, width, 1) if self.source == "nv12" else (count, height, width, 3)
        )

    def boxes(self) -> Callable[[], Any]:
        """Other boxes for each call, the same for every contender. Sides reach 3/8 of the frame's."""
        if self.kind != "crops":
            return lambda: None
        random, limit = np.random.default_rng(0), np.array(self.frame_size[::-1])
        sides = random.uniform(1 / 32, 3 / 8, (512, self.count, 2)) * min(self.frame_size) + 1
        corners = random.random(sides.shape) * (limit - sides)
        return itertools.cycle(np.concatenate([corners, corners + sides], -1).astype(np.float32)).__next__

    def moved_bytes(self, frames: Frames) -> int:
        read = sum(frame.nbytes for frame in frames)
        if self.short_side:
            read = read * self.size[0] * self.size[1] // (self.scaled[0] * self.scaled[1])
        elif self.kind == "batch" and not self.antialias:
            read = min(read, read * 2 * self.scaled[0] // self.frame_size[0])
        return int(read + 4 * np.prod(self.shape))
