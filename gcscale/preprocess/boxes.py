"""The arguments of one call that say what each image is made from: boxes, frame indices and flips.

Arrays of corners and sizes hold a row of x and then a row of y, with a column for each image.
"""

from typing import Any, NamedTuple

import numpy as np

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array
from gcscale.core.validation import MAX_SIDE

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))  # each holds every whole coordinate


class Selection(NamedTuple):
    """One of each for every image that is made."""

    boxes: Array | None  # rows of left, top, right, bottom; None for whole frames
    frames: Array | None  # None if all boxes are in the one frame
    flips: Array | None  # None if none is flipped


def parse_selection(frame_count: int, boxes: Any, frame_indices: Any, flip: Any) -> Selection:
    boxes = None if boxes is None else parse_boxes(boxes)
    if frame_indices is not None:
        frames = _parse_indices(frame_indices, frame_count)
        if boxes is not None and len(boxes) != len(frames):
            raise ArgumentError(
                f"there are {len(boxes)} boxes but {len(frames)} frame_indices; give one for each box"
            )
    elif boxes is None:
        frames = np.arange(frame_count)
    elif frame_count == 1:
        return Selection(boxes, None, None if flip is None else _parse_flips(flip, len(boxes)))
    else:
        raise ArgumentError(
            f"boxes are cut from one frame, but there are {frame_count}; "
            "say which frame each is in with frame_indices"
        )
    return Selection(boxes, frames, None if flip is None else _parse_flips(flip, len(frames)))


def whole_boxes(boxes: Array) -> tuple[Array, Array]:
    """Corners and sizes. Edges are rounded as by Pillow's `crop`, and a box is at least a pixel."""
    whole = np.rint(boxes).T.astype(np.int64, order="C")
    corners = whole[:2]
    lengths = whole[2:] - corners
    if not len(boxes) or least(lengths) > 0:
        return corners, lengths
    _refuse_inverted(boxes)
    # A sliver becomes the pixel that holds its middle.
    middles = np.floor(np.add(boxes[:, :2], boxes[:, 2:], dtype=np.float64) / 2).T.astype(np.int64)
    return np.where(lengths, corners, middles), np.maximum(lengths, 1)


def fractional_boxes(boxes: Array, frame_sizes: Array) -> tuple[Array, Array, Array]:
    """The corners and sizes of what the filter may read, and the low and high edges of each box in that.

    It may read the whole frame, and as much padding round the frame as the box needs.
    """
    _refuse_inverted(boxes)
    _refuse(boxes, boxes[:, 2:] == boxes[:, :2], "is empty; drop it")
    edges = boxes.T.astype(np.float64, order="C").reshape(2, 2, -1)
    corners = np.minimum(np.floor(edges[0]), 0).astype(np.int64)
    ends = np.maximum(np.ceil(edges[1]), frame_sizes).astype(np.int64)
    return corners, ends - corners, edges - corners


def parse_boxes(boxes: Any) -> Array:
    given = (
        boxes if type(boxes) is np.ndarray and boxes.dtype in _FLOATS else _as_array("boxes", boxes, float)
    )
    if given.shape[1:] != (4,):
        if given.shape not in ((0,), (4,)):
            raise ArgumentError(
                f"boxes have shape {given.shape}; pass (N, 4) rows of left, top, right, bottom"
            )
        given = given.reshape(-1, 4)
    if len(given) and not -MAX_SIDE <= least(given) <= greatest(given) <= MAX_SIDE:  # either finds a NaN
        _refuse(given, ~np.isfinite(given), "is not finite; drop it")
        _refuse(given, np.abs(given) > MAX_SIDE, f"reaches past ±{MAX_SIDE:,} pixels; clip or drop it")
    return given


def _parse_indices(frame_indices: Any, frame_count: int) -> Array:
    given = _as_array("frame_indices", frame_indices, None)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ArgumentError(
            f"frame_indices is {given.dtype} of shape {given.shape}; give one integer for each image"
        )
    if given.size and not 0 <= least(given) <= greatest(given) < frame_count:
        index = int(((given < 0) | (given >= frame_count)).argmax())
        raise ArgumentError(f"frame_indices[{index}] is {given[index]}, but there are {frame_count} frames")
    return given.astype(np.int64)


def _parse_flips(flip: Any, count: int) -> Array | None:
    given = _as_array("flip", flip, None)
    if given.shape not in ((), (count,)):
        raise ArgumentError(f"flip has shape {given.shape}; give a flag for each of the {count} images")
    flags = np.broadcast_to(given, count).astype(bool)
    if given.dtype.kind != "b" and not np.all(flags == given):
        index = int(np.argmin(flags == given))
        raise ArgumentError(f"flip[{index}] is {given.ravel()[index]}; give True or False")
    return flags if flags.any() else None


def _as_array(name: str, value: Any, dtype: Any) -> Array:
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"{name} must be numbers in host memory: {error}") from error


def _refuse_inverted(boxes: Array) -> None:
    _refuse(boxes, boxes[:, 2:] < boxes[:, :2], "is inverted; give left, top, right, bottom")


def _refuse(boxes: Array, faults: Array, reason: str) -> None:
    if faults.any():
        index = int(faults.any(axis=1).argmax())
        raise ArgumentError(f"box {index}, {tuple(boxes[index].tolist())}, {reason}")
