"""Where each picture lands in the model's input.

A rectangle of a frame is resized to its *scaled* size, and put at an *offset* on the *canvas*, which is one
image of the tensor. What lies off the canvas is cropped, and the rest of the canvas is padding. Arrays hold
a row of x and then a row of y, with a column for each image, or one column for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array, Size
from gcscale.core.validation import MAX_SIDE
from gcscale.options import parse_size
from gcscale.preprocess.arguments import parse_count, parse_flag, parse_name
from gcscale.preprocess.boxes import Selection, fractional_boxes, whole_boxes
from gcscale.preprocess.size_rules import SizeRule, apply_rules, parse_rules


@dataclass(slots=True, eq=False)
class Crops:
    """The rectangles to resize, and where they go. It says nothing of the rules that placed them."""

    canvas: Size
    frame_sizes: Array
    corners: Array | None  # None for whole frames
    lengths: Array  # always with a column for each image
    scaled: Array
    offsets: Array | None = None  # None if every picture just fills the canvas
    edges: Array | None = None  # the low and the high edges of the part of each rectangle that is resized
    frames: Array | None = None  # which frame each is in; None for the first
    flips: Array | None = None  # whether what shows of each is mirrored, in place
    overhang: bool = False  # whether any leaves its frame
    _visible: tuple[Array, Array] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return int(self.lengths.shape[1])

    def select(self, members: Array) -> "Crops":
        def some(values: Any) -> Any:
            return values if values is None or values.shape[-1] != len(self) else values[..., members]

        names = ("frame_sizes", "corners", "lengths", "scaled", "offsets", "edges", "frames", "flips")
        return replace(self, **{name: some(getattr(self, name)) for name in names})

    def visible(self) -> tuple[Array, Array]:
        """Where on the canvas each picture starts and ends."""
        if self._visible is None:
            extent = as_column(self.canvas)
            if self.offsets is None:
                self._visible = np.zeros(self.lengths.shape, np.int64), extent.repeat(len(self), 1)
            else:
                self._visible = np.maximum(self.offsets, 0), np.minimum(self.offsets + self.scaled, extent)
        return self._visible

    @property
    def padded(self) -> bool:
        if self.offsets is None or not len(self):
            return self.overhang
        return self.overhang or bool(greatest(as_column(self.canvas) - self.scaled) > 0)


@dataclass(frozen=True)
class Geometry:
    size: Size | None  # of the canvas; None to fit a call's largest picture
    scaling: tuple[SizeRule, ...] | None  # None to stretch to `size`
    precrop: tuple[SizeRule, ...]  # from a frame's size to that of its middle, which alone is used
    centred: bool
    multiple: int | None
    crops_to_even: bool  # whether half an odd crop is rounded to even, and not down
    pads_more_before: bool  # whether the odd pixel of padding goes above and to the left
    subpixel: bool

    def place(self, frame_sizes: Array, selection: Selection | None = None) -> Crops:
        """With no selection, an image for each column of `frame_sizes`."""
        boxes, frames, flips = selection or (None, None, None)
        if frames is not None and frame_sizes.shape[1] > 1:
            frame_sizes = frame_sizes.take(frames, 1)
        elif frames is not None and boxes is None:
            frame_sizes = frame_sizes.repeat(len(frames), axis=1)
        corners, lengths, edges = self._rectangles(frame_sizes, boxes)
        overhang = False
        if corners is not None and corners.size:
            overhang = least(corners) < 0 or _passes_an_edge(corners + lengths, frame_sizes)
        if self.scaling is None:
            assert self.size is not None
            return Crops(
                self.size,
                frame_sizes,
                corners,
                lengths,
                as_column(self.size),
                None,
                edges,
                frames,
                flips,
                overhang,
            )
        scaled = apply_rules(self.scaling, lengths if edges is None else edges[1] - edges[0])
        if scaled.size and greatest(scaled) > MAX_SIDE:
            index = int(scaled.max(axis=0).argmax())
            kind, size = "frame" if boxes is None else "box", tuple(scaled[::-1, index].tolist())
            raise ArgumentError(
                f"{kind} {index} would grow to {size} "
                f"before it is cropped, past the limit of {MAX_SIDE:,} a side; crop it first"
            )
        canvas = self._canvas(scaled)
        offsets = (
            self._centre(as_column(canvas) - scaled) if self.centred else np.zeros(scaled.shape, np.int64)
        )
        return Crops(canvas, frame_sizes, corners, lengths, scaled, offsets, edges, frames, flips, overhang)

    def _rectangles(
        self, frame_sizes: Array, boxes: Array | None
    ) -> tuple[Array | None, Array, Array | None]:
        if boxes is not None and self.subpixel:
            return fractional_boxes(boxes, frame_sizes)
        corners, lengths = (None, frame_sizes) if boxes is None else whole_boxes(boxes)
        if not self.precrop:
            return corners, lengths, None
        middles = apply_rules(self.precrop, lengths)
        return (0 if corners is None else corners) - self._centre(middles - lengths), middles, None

    def _canvas(self, scaled: Array) -> Size:
        if self.size is not None and (self.multiple is None or not scaled.size):
            return self.size
        multiple = self.multiple or 1
        width, height = [
            -(-side // multiple) * multiple for side in np.maximum.reduce(scaled, 1, initial=1).tolist()
        ]
        return (height, width) if self.size is None else (min(height, self.size[0]), min(width, self.size[1]))

    def _centre(self, spare: Array) -> Array:
        """Where a picture starts that leaves `spare` pixels of the canvas: negative where it is cropped."""
        padding: Array = (spare + self.pads_more_before) >> 1
        if not spare.size or least(spare) >= 0:
            return padding
        cropped = np.rint(-spare / 2).astype(np.int64) if self.crops_to_even else -spare >> 1
        return np.where(spare < 0, -cropped, padding)


def _passes_an_edge(ends: Array, frame_sizes: Array) -> bool:
    if frame_sizes.shape[1] > 1:
        return bool(greatest(ends - frame_sizes) > 0)
    return bool(greatest(ends[0]) > frame_sizes.item(0) or greatest(ends[1]) > frame_sizes.item(1))


@lru_cache(64)
def as_column(size: Size) -> Array:
    return np.array([[size[1]], [size[0]]], np.int64)


def parse_geometry(arguments: Mapping[str, Any]) -> Geometry:
    """From those arguments of `Preprocess` that bear on it. Any may be missing."""
    get = arguments.get
    size = None if get("size") is None else parse_size(arguments["size"])
    centred = parse_name("anchor", get("anchor", "center"), "center", "top_left") == "center"
    scaling = _scaling(arguments, size, centred)
    geometry = Geometry(
        size,
        None if scaling is None else parse_rules("scaling", scaling),
        parse_rules("precrop", get("precrop") or []),
        centred,
        None if get("multiple") is None else parse_count("multiple", arguments["multiple"]),
        parse_name("crop_rounding", get("crop_rounding", "half_even"), "half_even", "floor") == "half_even",
        parse_name("pad_rounding", get("pad_rounding", "floor"), "floor", "ceil") == "ceil",
        parse_flag("subpixel", get("subpixel", False)),
    )
    if geometry.subpixel and geometry.precrop:
        raise ArgumentError("precrop takes whole pixels, so it cannot go with subpixel=True; drop one")
    return geometry


def _scaling(arguments: Mapping[str, Any], size: Size | None, centred: bool) -> Any:
    """The size rules that `fit` stands for, unless they are given."""
    fit = parse_name("fit", arguments.get("fit", "stretch"), "stretch", "letterbox", "center_crop")
    scaling, short_side = arguments.get("scaling"), arguments.get("short_side")
    enlarge = parse_flag("enlarge", arguments.get("enlarge", True))
    for name, given, needs in (
        ("short_side", short_side is not None, "center_crop"),
        ("enlarge", not enlarge, "letterbox"),
        ("multiple", arguments.get("multiple") is not None and scaling is None, "letterbox"),
        ("anchor", not centred and scaling is None, "letterbox"),
    ):
        if given and fit != needs:
            raise ArgumentError(f"{name}={arguments[name]!r} means nothing to fit={fit!r}; use fit={needs!r}")
    if scaling is not None:
        if fit != "stretch":
            raise ArgumentError(f"fit={fit!r} and scaling both say what a picture is resized to; drop one")
        return scaling
    if size is None:
        raise ArgumentError("size is None; give (height, width), or scaling to size each picture by itself")
    if fit == "letterbox":
        # Ultralytics rounds the sides of a centred picture, and YOLOX cuts those of one in the corner.
        rounding = "half_even" if centred else "floor"
        return [
            {"rule": "within", "size": size, "rounding": rounding, "formula": "factor", "enlarge": enlarge}
        ]
    if fit == "center_crop":
        covered = size if short_side is None else parse_count("short_side", short_side)
        return [{"rule": "cover", "size": covered, "rounding": "floor"}]
    return None
