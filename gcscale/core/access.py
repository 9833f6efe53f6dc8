"""Which elements a kernel touches, and the padding that this needs."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass

from gcscale.core.tensor_info import MAX_DIMENSIONS, PaddingSize, TensorInfo
from gcscale.core.window import Window


@dataclass(frozen=True)
class AccessWindow(ABC):
    info: TensorInfo

    @abstractmethod
    def needed_padding(self, window: Window) -> PaddingSize:
        """The padding that running over `window` reaches into."""

    @abstractmethod
    def shrink(self, window: Window) -> None:
        """Cut `window` down to what the tensor's present padding allows."""

    def fits(self, window: Window) -> bool:
        return all(map(operator.le, self.needed_padding(window), self.info.padding))


@dataclass(frozen=True)
class AccessWindowStatic(AccessWindow):
    """A fixed rectangle, whatever the window."""

    start_x: int
    start_y: int
    end_x: int
    end_y: int

    def needed_padding(self, window: Window) -> PaddingSize:
        width, height = self.info.dimensions[:2]
        sides = (-self.start_y, self.end_x - width, self.end_y - height, -self.start_x)
        return PaddingSize(*(max(side, 0) for side in sides))

    def shrink(self, window: Window) -> None:
        for dimension in range(MAX_DIMENSIONS):
            window.set(dimension, (0, 0, 1))


@dataclass(frozen=True)
class AccessWindowHorizontal(AccessWindow):
    """`width` elements of a row, from `x` past each iteration's position."""

    x: int
    width: int

    def needed_padding(self, window: Window) -> PaddingSize:
        positions = range(*window.x)
        if not positions:
            return PaddingSize()
        right = positions[-1] + self.x + self.width - self.info.dimensions[0]
        return PaddingSize(right=max(right, 0), left=max(-positions[0] - self.x, 0))

    def shrink(self, window: Window) -> None:
        start, end, step = window.x
        least = -self.info.padding.left - self.x
        most = self.info.dimensions[0] + self.info.padding.right - self.x - self.width
        start += len(range(start, least, step)) * step
        window.set(0, (start, start + len(range(start, min(end, most + 1), step)) * step, step))


def update_window_and_padding(window: Window, *accesses: AccessWindow) -> bool:
    """Grow the padding of tensors with no memory yet; shrink `window` for the others if it must.

    Returns whether the window shrank.
    """
    changed = False
    for access in accesses:
        if not access.info.is_resizable and not access.fits(window):
            access.shrink(window)
            changed = True
    for access in accesses:
        if access.info.is_resizable:
            access.info.extend_padding(access.needed_padding(window))
    return changed
