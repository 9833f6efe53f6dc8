"""The part of a source that a task reads, laid out compactly, and where to cut when that is too large."""

from typing import NamedTuple

from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.core.view import View
from gcscale.core.window import BATCH, CHANNELS, COLUMNS, ROWS, Window
from gcscale.gpu.plan.task import Task

# Each tile has tables of its own, which beside a few very long rows would rival the pixels.
_WIDEST_TILE = 1 << 14


class Excerpt(NamedTuple):
    """A window of a source, as it is copied into one buffer. There is an entry for each plane."""

    windows: list[Window]  # of the source
    views: list[View]  # of the buffer

    @classmethod
    def of(
        cls,
        window: Window,
        pixel_format: PixelFormat | None,
        element_bytes: int,
        planar: bool,
        *,
        aligned: bool = True,
    ) -> "Excerpt":
        windows = [window] if pixel_format is None else pixel_format.plane_windows(window)
        views, start = [], 0
        for each in windows:
            view = View.packed(each.shape, element_bytes, planar and pixel_format is None, aligned=aligned)
            views.append(view._replace(offset=start))
            start += ceil_to_multiple(view.end, 16)
        return cls(windows, views)

    @property
    def shape(self) -> Axes:
        return self.views[0].shape

    @property
    def size_bytes(self) -> int:
        return self.views[-1].end


def find_cut(
    task: Task, read: Axes, element_bytes: int, planar: bool, dst: Axes, room_bytes: int, excess: float
) -> tuple[int, float] | None:
    """The axis and number of cuts for a tile `excess` times too large, whose excerpt has shape `read`.

    None if cuts would not help: there is one pixel left, or the task's sums need shortening first.
    """
    x, y = task.x, task.y
    if dst.batch > 1:
        return BATCH, excess
    # Where one output's taps take more than an eighth of a tile, tiles would mostly overlap.
    crowding = 8 * x.taps * y.taps * read.channels * element_bytes / room_bytes
    if task.channels_are_independent and dst.channels > 1:
        if planar:
            return CHANNELS, excess
        if dst.channels > 4 and (crowding > 1 or dst.height * dst.width == 1):
            return CHANNELS, min(excess, max(crowding, 2), dst.channels / 4)
    if crowding > 1 and task.is_reducible:
        return None
    narrows = dst.width > 1 and read.width > 4 * x.taps
    if narrows and read.width > 2 * _WIDEST_TILE:
        return COLUMNS, min(excess, read.width / _WIDEST_TILE)
    if dst.height > 1 and (read.height > 4 * y.taps or not narrows):
        return ROWS, excess
    return (COLUMNS, excess) if dst.width > 1 else None
