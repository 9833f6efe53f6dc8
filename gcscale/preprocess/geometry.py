"""Where a picture lands in the model's input. Arrays hold a row of y, then a row of x, a column an item."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import Array, Size
from gcscale.core.validation import MAX_SIDE


class Fit(Enum):
    STRETCH = "stretch"
    LETTERBOX = "letterbox"
    CENTER_CROP = "center_crop"


@dataclass(frozen=True)
class Geometry:
    size: Size
    fit: Fit
    short_side: int | None = None

    @cached_property
    def extent(self) -> Array:
        return np.array(self.size, np.int64)[:, None]

    def scaled(self, lengths: Array) -> Array:
        """The sizes that pictures are resized to, before any padding or cropping."""
        scaled: Array
        if self.fit is Fit.STRETCH:
            scaled = self.extent.repeat(lengths.shape[1], axis=1)
        elif self.fit is Fit.LETTERBOX:
            ratios = self.extent / lengths
            scaled = np.maximum(np.rint(lengths * np.minimum(ratios[0], ratios[1])), 1).astype(np.int64)
        elif self.short_side is None:  # just cover the input
            scaled = np.maximum(self.extent, self.extent[::-1] * lengths // lengths[::-1])
        else:  # torchvision rounds the long side down
            scaled = self.short_side * lengths // np.minimum(lengths[0], lengths[1])
        return scaled

    def offsets(self, scaled: Array) -> Array:
        """Where the resized pictures' corners lie in the input: negative where they are cropped."""
        spare = self.extent - scaled
        offsets: Array = spare >> 1
        if self.fit is Fit.CENTER_CROP:  # torchvision pads by floor, but crops by round(): halves to even
            offsets += (spare < 0) & spare & offsets
        return offsets


def whole_boxes(boxes: Any) -> tuple[Array, Array]:
    """The corners and sizes of xyxy boxes, rounded as Pillow's `crop` does, and at least a pixel."""
    try:
        given = np.asarray(boxes, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"boxes must be numbers in host memory, shaped (N, 4): {error}") from error
    if given.shape in ((0,), (4,)):
        given = given.reshape(-1, 4)
    if given.ndim != 2 or given.shape[1] != 4:
        raise ArgumentError(f"boxes have shape {given.shape}; pass (N, 4) rows of left, top, right, bottom")
    edges = given.T.take((1, 0, 3, 2), axis=0)
    if given.size and not np.abs(edges).max() <= MAX_SIDE:
        _refuse(given, ~np.isfinite(edges), "is not finite; drop it")
        _refuse(given, np.abs(edges) > MAX_SIDE, f"reaches past ±{MAX_SIDE:,} pixels; clip or drop it")
    _refuse(given, edges[2:] < edges[:2], "is inverted; give left, top, right, bottom")
    whole = np.rint(edges).astype(np.int64)
    corners, lengths = whole[:2], whole[2:] - whole[:2]
    if not lengths.all():  # a sliver becomes the pixel that holds its middle
        middles = np.floor((edges[:2] + edges[2:]) / 2).astype(np.int64)
        corners, lengths = np.where(lengths, corners, middles), np.maximum(lengths, 1)
    return corners, lengths


def _refuse(boxes: Array, faults: Array, reason: str) -> None:
    if faults.any():
        index = int(faults.any(axis=0).argmax())
        raise ArgumentError(f"box {index}, {tuple(boxes[index].tolist())}, {reason}")
