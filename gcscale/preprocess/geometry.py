"""Where a picture lands in the model's input. Arrays hold a row of x, then a row of y, a column an item."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, cast

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array, Size
from gcscale.core.validation import MAX_SIDE

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))  # each holds every whole coordinate


class Fit(Enum):
    STRETCH = "stretch"
    LETTERBOX = "letterbox"
    CENTER_CROP = "center_crop"


@dataclass(slots=True, eq=False)
class Pieces:
    """The rectangles to resize. `frame_sizes` may have one column for all."""

    frame_sizes: Array
    corners: Array | None  # None if they are whole frames
    lengths: Array
    scaled: Array | None  # None if they are stretched to the model's input
    overhang: bool = False  # whether any leaves its frame

    def select(self, members: Array) -> "Pieces":
        frame_sizes, corners, scaled = self.frame_sizes, self.corners, self.scaled
        return Pieces(
            frame_sizes[:, members] if corners is None else frame_sizes,
            None if corners is None else corners[:, members],
            self.lengths[:, members],
            None if scaled is None else scaled[:, members],
            self.overhang,
        )


@dataclass(frozen=True)
class Geometry:
    size: Size
    fit: Fit
    short_side: int | None = None

    @cached_property
    def extent(self) -> Array:
        return np.array(self.size[::-1], np.int64)[:, None]

    @cached_property
    def stretches(self) -> bool:
        return self.fit is Fit.STRETCH

    def place(self, frame_sizes: Array, boxes: Any = None) -> Pieces:
        """Whole frames, or the boxes of one."""
        corners, lengths, overhang = (
            (None, frame_sizes, False) if boxes is None else _whole_boxes(boxes, frame_sizes)
        )
        if self.stretches:
            return Pieces(frame_sizes, corners, lengths, None, overhang)
        scaled = self._scaled(lengths)
        if self.fit is Fit.CENTER_CROP and scaled.size and greatest(scaled) > MAX_SIDE:
            index = int(scaled.max(axis=0).argmax())
            kind, size = "frame" if boxes is None else "box", tuple(scaled[::-1, index].tolist())
            raise ArgumentError(
                f"{kind} {index} would grow to {size} before it is cropped, "
                f"past the limit of {MAX_SIDE:,} a side; crop it first"
            )
        return Pieces(frame_sizes, corners, lengths, scaled, overhang)

    def locate(self, pieces: Pieces, index: int) -> tuple[list[int], list[int]]:
        """One piece's width and height once resized, and its left and top in the model's input."""
        scaled = self.size[::-1] if pieces.scaled is None else pieces.scaled[:, index].tolist()
        return list(scaled), [centred(self.size[1] - scaled[0]), centred(self.size[0] - scaled[1])]

    def _scaled(self, lengths: Array) -> Array:
        """The sizes that pictures are resized to, before any padding or cropping."""
        if self.fit is Fit.LETTERBOX:
            ratios = self.extent / lengths
            scaled = np.maximum(np.rint(lengths * np.minimum(ratios[0], ratios[1])), 1.0).astype(np.int64)
        elif self.short_side is None:  # just cover the input
            scaled = np.maximum(self.extent, self.extent[::-1] * lengths // lengths[::-1])
        else:  # torchvision rounds the long side down
            scaled = self.short_side * lengths // np.minimum(lengths[0], lengths[1])
        return cast(Array, scaled)


def centred(spare: Any) -> Any:
    """Where a picture starts that leaves `spare` pixels of the input: negative where it is cropped."""
    offset = spare >> 1
    return offset + ((spare < 0) & spare & offset)  # torchvision pads by floor, but crops by round()


def _whole_boxes(boxes: Any, frame_size: Array) -> tuple[Array, Array, bool]:
    """The corners and sizes of xyxy boxes, and whether any overhangs.

    They are rounded as by Pillow's `crop`, and are at least a pixel.
    """
    given = boxes if type(boxes) is np.ndarray and boxes.dtype in _FLOATS else _as_floats(boxes)
    if given.shape[1:] != (4,):
        if given.shape not in ((0,), (4,)):
            raise ArgumentError(
                f"boxes have shape {given.shape}; pass (N, 4) rows of left, top, right, bottom"
            )
        given = given.reshape(-1, 4)
    if not len(given):
        return np.zeros((2, 0), np.int64), np.zeros((2, 0), np.int64), False
    lowest, highest = least(given), greatest(given)  # either finds a NaN
    if not -MAX_SIDE <= lowest <= highest <= MAX_SIDE:
        _refuse(given, ~np.isfinite(given), "is not finite; drop it")
        _refuse(given, np.abs(given) > MAX_SIDE, f"reaches past ±{MAX_SIDE:,} pixels; clip or drop it")
    whole = np.rint(given).T.astype(np.int64, order="C")
    corners = whole[:2]
    lengths = whole[2:] - corners
    if least(lengths) < 1:
        _refuse(given, given[:, 2:] < given[:, :2], "is inverted; give left, top, right, bottom")
        # A sliver becomes the pixel that holds its middle.
        middles = np.floor(np.add(given[:, :2], given[:, 2:], dtype=np.float64) / 2).T.astype(np.int64)
        corners, lengths = np.where(lengths, corners, middles), np.maximum(lengths, 1)
        return corners, lengths, least(corners) < 0 or greatest(corners + lengths - frame_size) > 0
    overhang = lowest < -0.5 or greatest(whole[3]) > frame_size.item(1)
    width = frame_size.item(0)
    return corners, lengths, overhang or (highest > width and greatest(whole[2]) > width)


def _as_floats(boxes: Any) -> Array:
    try:
        return np.asarray(boxes, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"boxes must be numbers in host memory, shaped (N, 4): {error}") from error


def _refuse(boxes: Array, faults: Array, reason: str) -> None:
    if faults.any():
        index = int(faults.any(axis=1).argmax())
        raise ArgumentError(f"box {index}, {tuple(boxes[index].tolist())}, {reason}")
