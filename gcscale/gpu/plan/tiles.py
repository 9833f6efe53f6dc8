"""The part of a source that a task reads, laid out compactly, and where to cut when that is too large."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import PixelFormat
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import Axes, ceil_to_multiple
from gcscale.core.window import BATCH, CHANNELS, COLUMNS, ROWS, Window
from gcscale.gpu.plan.task import Task

# Each tile has tables of its own, which beside a few very long rows would rival the pixels.
_WIDEST_TILE = 1 << 14


class Excerpt(NamedTuple):
    """A source of its own, with only the pixels that a task reads."""

    shape: Axes
    pieces: list[tuple[Window, Window]]  # each as it lies in the source, and in the excerpt
    top: int
    left: int

    @classmethod
    def of(cls, task: Task, src: Axes) -> "Excerpt":
        (top, bottom), (left, right) = task.y.span, task.x.span
        pixel_format = task.stages.pixel_format
        subsampled = pixel_format not in (PixelFormat.PLAIN, PixelFormat.YUYV)
        if pixel_format is not PixelFormat.PLAIN:  # pixels share their chroma in pairs
            left, right = left & ~1, ceil_to_multiple(right, 2)
        if subsampled:
            top, bottom = top & ~1, ceil_to_multiple(bottom, 2)
        height, width = bottom - top, right - left
        shape = Axes(src.batch, height * 3 // 2 if subsampled else height, width, src.channels)
        if shape == src:
            return cls(shape, [(Window.over(src), Window.over(src))], 0, 0)

        def box(top: int, left: int, height: int, width: int) -> Window:
            rows, columns = range(top, top + height), range(left, left + width)
            return Window.of(range(src.batch), rows, columns, range(src.channels))

        pieces = [(box(top, left, height, width), box(0, 0, height, width))]
        chroma = src.height * 2 // 3  # its first row
        if pixel_format is PixelFormat.I420:
            # An array row holds two lines of chroma, so every other line makes a rectangle.
            for plane in (0, 1):
                for line in range(min(2, height // 2)):
                    row, half = divmod((plane * chroma + top) // 2 + line, 2)
                    own_row, own_half = divmod(plane * height // 2 + line, 2)
                    size = len(range(line, height // 2, 2)), width // 2
                    there = box(chroma + row, (half * src.width + left) // 2, *size)
                    pieces.append((there, box(height + own_row, own_half * width // 2, *size)))
        elif subsampled:
            size = height // 2, width
            pieces.append((box(chroma + top // 2, left, *size), box(height, 0, *size)))
        return cls(shape, pieces, top, left)

    def rebase(self, task: Task) -> Task:
        """The task that this is the excerpt of, reading the excerpt instead."""
        if not (self.top or self.left):
            return task
        return replace(task, x=_moved(task.x, self.left), y=_moved(task.y, self.top))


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


def _moved(table: AxisTable, first: int) -> AxisTable:
    return replace(table, src_size=table.src_size - first, starts=table.starts - np.int32(first))
