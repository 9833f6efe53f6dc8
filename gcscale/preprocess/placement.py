"""Where each picture was put, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.types import Array, DataLayout, Size
from gcscale.preprocess.geometry import Pieces
from gcscale.preprocess.restore import Mapping, restore
from gcscale.preprocess.settings import Settings


@dataclass(frozen=True)
class Placement:
    """`box` of a frame was resized to `scaled` and put at (`left`, `top`) of the model's input.

    Coordinates are continuous: pixel (0, 0) covers 0 to 1 on both axes, and its centre is (0.5, 0.5).
    """

    frame_size: Size
    box: tuple[int, int, int, int]  # left, top, right, bottom; it may overhang the frame
    scaled: Size
    left: int  # negative where the picture was cropped
    top: int
    size: Size  # of the model's input
    layout: DataLayout = field(default=DataLayout.NCHW, compare=False, repr=False)
    backend: str = field(default="auto", compare=False, repr=False)

    def to_source(self, coordinates: Any, *, clip: bool = False) -> Array:
        """Points (..., 2) or xyxy boxes (..., 4) of the model's input, in the frame; within it if `clip`."""
        points, shape = _points(coordinates)
        points = (points - (self.left, self.top)) * self._box_size / self.scaled[::-1] + self.box[:2]
        moved: Array = points.clip(0, self.frame_size[::-1]) if clip else points
        return moved.reshape(shape)

    def to_model(self, coordinates: Any) -> Array:
        """Points or xyxy boxes of the frame, in the model's input."""
        points, shape = _points(coordinates)
        moved: Array = (points - self.box[:2]) * self.scaled[::-1] / self._box_size + np.array(
            (self.left, self.top)
        )
        return moved.reshape(shape)

    def restore(
        self, mask: Any, *, layout: str | None = None, filter: str | None = None, fill: float = 0
    ) -> Any:
        """A mask or logits over the model's input, at any resolution, as one over the frame.

        Args:
            layout: HW, CHW, HWC, NCHW or NHWC. Unset, it follows from the shape of the model's input.
            filter: unset, floats are bilinear and everything else is nearest.
            fill: the value where the model did not see the frame.
        """
        left, top, right, bottom = self.box
        y = Mapping(self.frame_size[0], top, bottom - top, self.scaled[0], self.top, self.size[0])
        x = Mapping(self.frame_size[1], left, right - left, self.scaled[1], self.left, self.size[1])
        return restore(mask, y, x, layout, self.layout, filter, fill, self.backend)

    @property
    def _box_size(self) -> tuple[int, int]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]


class Placements(Sequence[Placement]):
    """One for each image of the tensor. Each is built when it is asked for."""

    def __init__(self, settings: Settings, pieces: Pieces, count: int) -> None:
        self._settings, self._pieces, self._count = settings, pieces, count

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
        settings, pieces = self._settings, self._pieces
        at = chosen % pieces.lengths.shape[1]  # the frames of a batch share a column
        frame_width, frame_height = pieces.frame_sizes[:, at % pieces.frame_sizes.shape[1]].tolist()
        x, y = (0, 0) if pieces.corners is None else pieces.corners[:, at].tolist()
        width, height = pieces.lengths[:, at].tolist()
        scaled, (left, top) = settings.geometry.locate(pieces, at)
        box, model = (
            (x, y, x + width, y + height),
            (settings.geometry.size, settings.layout, settings.backend),
        )
        return Placement((frame_height, frame_width), box, (scaled[1], scaled[0]), left, top, *model)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Sequence) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))


def _points(coordinates: Any) -> tuple[Array, tuple[int, ...]]:
    array = np.asarray(coordinates, np.float64)
    if array.shape[-1:] not in ((2,), (4,), (0,)):
        raise ArgumentError(
            f"coordinates have shape {array.shape}; pass points (..., 2) or xyxy boxes (..., 4)"
        )
    return array.reshape(-1, 2), array.shape
