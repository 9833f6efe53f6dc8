"""Where each picture was put, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np

from gcscale.core.derived.rotation import turn_coordinates, turn_size
from gcscale.core.errors import ArgumentError
from gcscale.core.types import Array, DataLayout, Size
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.restore import AxisPlacement, restore
from gcscale.preprocess.settings import Settings


@dataclass(frozen=True)
class Placement:
    """`box` of a frame was resized to `scaled`, mirrored if `flip`, and put at (`left`, `top`) of the model's
    input. All of that comes after `rotate`, so `box` is in the turned frame.

    Coordinates are continuous: pixel (0, 0) covers 0 to 1 on both axes, and its centre is (0.5, 0.5).
    """

    frame_size: Size
    box: tuple[float, float, float, float]  # left, top, right, bottom; it may overhang the frame
    scaled: Size
    left: int  # negative where the picture was cropped
    top: int
    size: Size  # of the model's input
    layout: DataLayout = field(default=DataLayout.NCHW, compare=False, repr=False)
    backend: str = field(default="auto", compare=False, repr=False)
    flip: bool = False
    rotate: int = 0

    def to_source(self, coordinates: Any, *, clip: bool = False, turned: bool = False) -> Array:
        """Points (..., 2) or xyxy boxes (..., 4) of the model's input, in the frame; within it if `clip`.

        With `turned`, they are in the frame as `rotate` leaves it, as a second call's `boxes` must be.
        """
        given = _as_coordinates(coordinates)
        points = self._mirrored(given).reshape(-1, 2)
        points = (points - (self.left, self.top)) * self._box_size / self.scaled[::-1] + self.box[:2]
        moved: Array = points.clip(0, self._turned_size[::-1]) if clip else points
        return turn_coordinates(moved.reshape(given.shape), 0 if turned else -self.rotate, self._turned_size)

    def to_model(self, coordinates: Any) -> Array:
        """Points or xyxy boxes of the frame, in the model's input."""
        given = turn_coordinates(_as_coordinates(coordinates), self.rotate, self.frame_size)
        points = (given.reshape(-1, 2) - self.box[:2]) * self.scaled[::-1] / self._box_size
        return self._mirrored((points + np.array((self.left, self.top))).reshape(given.shape))

    def restore(
        self,
        mask: Any,
        *,
        within: Any = None,
        layout: str | None = None,
        filter: str | None = None,
        fill: float = 0,
    ) -> Any:
        """A mask or logits over the model's input, at any resolution, as one over the frame.

        Args:
            within: a left, top, right, bottom of the frame, to get only the pixels that it touches. With
                (N, 4) boxes, the mask has a channel for each, and the result is a list.
            layout: HW, CHW, HWC, NCHW or NHWC. Unset, it follows from the shape of the model's input.
            filter: unset, floats are bilinear and everything else is nearest.
            fill: the value where the model did not see the frame.
        """
        left, top, right, bottom = self.box
        (height, width), size = self._turned_size, self.size
        y = AxisPlacement(height, top, bottom - top, self.scaled[0], self.top, size[0], False)
        x = AxisPlacement(width, left, right - left, self.scaled[1], self.left, size[1], self.flip)
        return restore(mask, y, x, within, layout, self.layout, filter, fill, self.backend, self.rotate)

    @property
    def _turned_size(self) -> Size:
        return turn_size(self.frame_size, self.rotate)

    @property
    def _box_size(self) -> tuple[float, float]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    def _mirrored(self, coordinates: Array) -> Array:
        """On the model's input, about the middle of the picture. A box's left and right change places."""
        if not self.flip:
            return coordinates
        mirrored = coordinates.copy()
        mirrored[..., ::2] = 2 * self.left + self.scaled[1] - coordinates[..., ::2][..., ::-1]
        return mirrored


class Placements(Sequence[Placement]):
    """One for each image of the tensor. Each is built when it is asked for."""

    def __init__(self, settings: Settings, crops: Crops, count: int) -> None:
        """The images of a batch may share one crop."""
        self._settings, self._crops, self._count = settings, crops, count

    @cached_property
    def crops(self) -> Crops:
        """With a column for each image."""
        if len(self._crops) == self._count and self._count != 1:
            return self._crops
        crops = self._crops.select(np.zeros(self._count, np.intp))
        if self._count != 1:
            crops.frames = np.arange(self._count)
        return crops

    @cached_property
    def grids(self) -> Array | None:
        """If the tensor holds patches: a row of how many each image has across, and one of how many down."""
        patches = self._settings.patches
        return None if patches is None else patches.grids(self._crops.visible()[1])

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Placement: ...
    @overload
    def __getitem__(self, index: slice) -> list[Placement]: ...
    def __getitem__(self, index: int | slice) -> Placement | list[Placement]:
        chosen = range(self._count)[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]

        def column(values: Array | None) -> Any:
            return (0, 0) if values is None else values[..., chosen % values.shape[-1]].tolist()

        settings, crops = self._settings, self._crops
        (x, y), (width, height), (left, top) = map(column, (crops.corners, crops.scaled, crops.offsets))
        low, high = ((0, 0), column(crops.lengths)) if crops.edges is None else column(crops.edges)
        size, flip = crops.canvas, crops.flips is not None and column(crops.flips)
        if flip:  # what shows of the picture stays where it is
            left = max(left, 0) + min(left + width, size[1]) - (left + width)
        if settings.patches is not None:
            columns, rows = column(self.grids)
            size = rows * settings.patches.size, columns * settings.patches.size
        frame_width, frame_height = column(crops.frame_sizes)
        box = (x + low[0], y + low[1], x + high[0], y + high[1])
        return Placement(
            turn_size((frame_height, frame_width), settings.rotate),
            box,
            (height, width),
            left,
            top,
            size,
            settings.layout,
            settings.backend,
            flip,
            settings.rotate,
        )

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))


def _as_coordinates(coordinates: Any) -> Array:
    array = np.asarray(coordinates, np.float64)
    if array.shape[-1:] not in ((2,), (4,), (0,)):
        raise ArgumentError(
            f"coordinates have shape {array.shape}; pass points (..., 2) or xyxy boxes (..., 4)"
        )
    return array
