"""The part of a tensor that a kernel runs over. Dimensions are fastest first.

Inside the kernels, every tensor is seen as (batch, height, width, channels), so there a window's
dimensions are channels, columns, rows and images.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gcscale.core.errors import ArgumentError
from gcscale.core.tensor_info import (
    DIMENSION_OF,
    MAX_DIMENSIONS,
    Axes,
    BorderSize,
    TensorInfo,
    ValidRegion,
    ceil_to_multiple,
)
from gcscale.core.types import DataLayout

BATCH, ROWS, COLUMNS, CHANNELS = range(4)  # the axes of such a view, in NumPy's order
_NO_BORDER = BorderSize()


class Steps(NamedTuple):
    """How many elements one iteration covers on dimensions 0, 1 and 2."""

    x: int = 1
    y: int = 1
    z: int = 1


class Dimension(NamedTuple):
    start: int = 0
    end: int = 1
    step: int = 1

    @property
    def iterations(self) -> int:
        return len(range(*self))


_SINGLE = range(1)


class Window:
    """A (start, end, step) for each dimension; those not given are (0, 1, 1).

    Only Compute Library's `set`, `shift` and `slide_window_slice` change one. The kernels never do.
    """

    __slots__ = ("_ranges",)

    def __init__(self, dimensions: Iterable[Sequence[int]] = ()) -> None:
        given = [Dimension(*dimension) for dimension in dimensions]
        if len(given) > MAX_DIMENSIONS or any(dimension.step < 1 for dimension in given):
            raise ArgumentError(f"window {given} needs positive steps on at most {MAX_DIMENSIONS} dimensions")
        self._ranges = (*[range(*each) for each in given], *[_SINGLE] * (MAX_DIMENSIONS - len(given)))

    @classmethod
    def of(cls, images: range, rows: range, columns: range, channels: range) -> "Window":
        """A part of a (batch, height, width, channels) view."""
        window = object.__new__(cls)
        window._ranges = (channels, columns, rows, images, _SINGLE, _SINGLE)
        return window

    @classmethod
    def over(cls, shape: Sequence[int]) -> "Window":
        """All of a (batch, height, width, channels) view."""
        return cls.of(*map(range, shape))

    @property
    def ranges(self) -> tuple[range, ...]:
        """Its images, rows, columns and channels."""
        return self._ranges[3::-1]

    @property
    def shape(self) -> Axes:
        return Axes(*map(len, self._ranges[3::-1]))

    @property
    def index(self) -> tuple[slice, ...]:
        """What selects it from a NumPy array."""
        return tuple([slice(each.start, each.stop) for each in self._ranges[3::-1]])

    def narrowed(self, axis: int, start: int, end: int) -> "Window":
        """The same window with another range on one axis."""
        ranges = list(self._ranges[3::-1])
        ranges[axis] = range(start, end)
        return Window.of(*ranges)

    def cut(self, part: "Window") -> "Window":
        """`part`, which counts from this window's corner, counted as this window is."""
        return Window.of(*[own[each] for own, each in zip(self.ranges, part.index, strict=True)])

    def nhwc_parts(self, tensor: TensorInfo) -> Iterator["Window"]:
        """A window in a tensor's own dimensions, as windows over its (batch, height, width, channels) view.

        Each is a run of 3D slices that follow each other. Steps that pass the tensor's edge are cut off.
        """
        sizes = tensor.dimensions
        image = [
            range(self[at].start, min(self[at].end, sizes[at])) for at in DIMENSION_OF[tensor.data_layout]
        ]
        runs: list[range] = []
        for part in self.slices_3d() if all(image) else ():
            index = sum(part[at].start * math.prod(sizes[3:at]) for at in range(3, len(sizes)))
            first = runs.pop().start if runs and runs[-1].stop == index else index
            runs.append(range(first, index + 1))
        return (Window.of(images, *image[1:]) for images in runs)

    def __getitem__(self, dimension: int) -> Dimension:
        each = self._ranges[dimension]
        return Dimension(each.start, each.stop, each.step)

    def __iter__(self) -> Iterator[Dimension]:
        return map(self.__getitem__, range(MAX_DIMENSIONS))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Window) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash(self._ranges)

    def __repr__(self) -> str:
        return f"Window({[tuple(dimension) for dimension in self]})"

    @property
    def x(self) -> Dimension:
        return self[0]

    @property
    def y(self) -> Dimension:
        return self[1]

    @property
    def z(self) -> Dimension:
        return self[2]

    @property
    def is_empty(self) -> bool:
        return any(dimension.end <= dimension.start for dimension in self)

    def copy(self) -> "Window":
        return Window(self)

    def set(self, dimension: int, extent: Sequence[int]) -> None:
        dimensions: list[Sequence[int]] = list(self)
        dimensions[dimension] = extent
        self._ranges = Window(dimensions)._ranges

    def shift(self, dimension: int, amount: int) -> None:
        start, end, step = self[dimension]
        self.set(dimension, (start + amount, end + amount, step))

    def num_iterations(self, dimension: int) -> int:
        return self[dimension].iterations

    def split_window(self, dimension: int, index: int, count: int) -> "Window":
        """Part `index` of `count` nearly equal ones, cut between iterations."""
        start, end, step = self[dimension]
        cuts = (start + self.num_iterations(dimension) * at // count * step for at in (index, index + 1))
        part = self.copy()
        part.set(dimension, (*(min(cut, end) for cut in cuts), step))
        return part

    def check_subwindow(self, part: "Window") -> None:
        """Raise unless `part` lies in this window and on its steps."""
        for index, (whole, (start, end, step)) in enumerate(zip(self, part, strict=True)):
            on_steps = step == whole.step and (start - whole.start) % step == 0
            if not (on_steps and whole.start <= start <= end <= whole.end):
                raise ArgumentError(
                    f"dimension {index} of the window is {(start, end, step)}; "
                    f"keep it inside {tuple(whole)} and on its steps"
                )

    def first_slice_window(self, rank: int) -> "Window":
        """The dimensions below `rank` whole, and the first index of each higher one."""
        dimensions = list(self)
        return Window([*dimensions[:rank], *((at, at + 1, 1) for at, _, _ in dimensions[rank:])])

    def slide_window_slice(self, part: "Window", rank: int) -> bool:
        """Move `part` on to the next slice, lowest dimension first. False if it was the last."""
        for dimension in range(rank, MAX_DIMENSIONS):
            if part[dimension].start + 1 < self[dimension].end:
                part.shift(dimension, 1)
                for lower in range(rank, dimension):
                    part.shift(lower, self[lower].start - part[lower].start)
                return True
        return False

    def slices(self, rank: int) -> Iterator["Window"]:
        part, more = self.first_slice_window(rank), not self.is_empty
        while more:
            yield part.copy()
            more = self.slide_window_slice(part, rank)

    def slices_3d(self, images: int = 1) -> Iterator["Window"]:
        """One index of the higher dimensions at a time, or on dimension 3 up to `images` of them."""
        if images == 1:
            yield from self.slices(3)
            return
        for part in self.slices(4):
            for start in range(part[3].start, part[3].end, images):
                yield Window([*list(part)[:3], (start, min(start + images, part[3].end)), *list(part)[4:]])

    def pieces(self, axis: int, count: int) -> Iterator["Window"]:
        """About `count` equal parts, and at least two. Columns part on whole vectors where they can."""
        whole = self.ranges[axis]
        step = -(-len(whole) // max(count, 2))
        if axis == BATCH:
            return self.slices_3d(step)
        if axis == COLUMNS and len(whole) > 32:
            step = ceil_to_multiple(step, 16)
        return (self.narrowed(axis, start, min(start + step, whole.stop)) for start in whole[::step])


def calculate_max_window(
    region: ValidRegion | TensorInfo,
    steps: Sequence[int] = (),
    skip_border: bool = False,
    border: Sequence[int] = _NO_BORDER,
) -> Window:
    """The window over `region`, with dimensions 0 and 1 rounded up to whole steps."""
    if isinstance(region, TensorInfo):
        region = region.valid_region
    top, right, bottom, left = border if skip_border else _NO_BORDER
    step = Steps(*steps)
    dimensions = []
    for index, (before, after) in enumerate([(left, right), (top, bottom)]):
        start, end = region.span(index)
        start += before
        length = ceil_to_multiple(max(0, end - after - start), step[index])
        dimensions.append((start, start + length, step[index]))
    dimensions += [(*region.span(at), step.z if at == 2 else 1) for at in range(2, len(region.shape))]
    return Window(dimensions)


def output_window(dst: TensorInfo, pixel_step: int, mixes_channels: bool) -> Window:
    """All of a scale kernel's output. A pixel's channels are one step where they lie together, or mix."""
    at, steps = DIMENSION_OF[dst.data_layout], [1, 1, 1]
    steps[at.width] = pixel_step
    if dst.data_layout is DataLayout.NHWC or mixes_channels:
        steps[at.channels] = dst.axes.channels
    return calculate_max_window(ValidRegion((0,) * len(dst.dimensions), dst.dimensions), steps)
