"""A tensor's shape, type, padding and strides, with no memory attached.

`TensorInfo.shape` is in NumPy order. Regions, windows, coordinates, `dimensions` and
`strides_bytes` are in Compute Library order: fastest dimension first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from gcscale.core.errors import ArgumentError, ArgumentTypeError
from gcscale.core.types import Array, DataLayout, DataType, QuantizationInfo

MAX_DIMENSIONS = 6
_NHWC = DataLayout.NHWC  # an enumeration's members are slow to look up


class _Sides(NamedTuple):
    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0


class BorderSize(_Sides):
    """Elements on each side: top and bottom on dimension 1, left and right on dimension 0.

    As in Compute Library, one number is for every side, and two are (top and bottom, left and right).
    """

    __slots__ = ()

    def __new__(cls, *sides: int, **named: int) -> "BorderSize":
        if len(sides) in (1, 2) and not named:
            sides *= 4 // len(sides)
        return super().__new__(cls, *sides, **named)


PaddingSize = BorderSize
_NO_PADDING = PaddingSize()


@dataclass(frozen=True)
class ValidRegion:
    """The part of a tensor that holds the picture.

    A resize reads only this part, and puts its border round it, unless the rest is `filled`: written on
    purpose, as a letterbox's padding is, and so read like any other pixels.
    """

    anchor: tuple[int, ...]
    shape: tuple[int, ...]
    filled: bool = field(default=False, compare=False, repr=False)

    def __init__(self, anchor: Sequence[int], shape: Sequence[int], filled: bool = False) -> None:
        vars(self).update(anchor=tuple(anchor), shape=tuple(shape), filled=filled)

    def span(self, dimension: int) -> tuple[int, int]:
        """Start and end along one dimension."""
        start = self.anchor[dimension] if dimension < len(self.anchor) else 0
        return start, start + (self.shape[dimension] if dimension < len(self.shape) else 1)


class Axes(NamedTuple):
    """One number for each axis of an image batch, whatever its layout."""

    batch: int
    height: int
    width: int
    channels: int


# The Compute Library dimension that holds each axis.
DIMENSION_OF = {DataLayout.NCHW: Axes(3, 1, 0, 2), DataLayout.NHWC: Axes(3, 2, 1, 0)}


def ceil_to_multiple(value: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `value`."""
    if multiple < 1:
        raise ArgumentError(f"the multiple is {multiple}; it must be positive")
    return -(-value // multiple) * multiple


class TensorInfo:
    """Missing leading axes count as 1: an NCHW shape of rank 2 is (height, width)."""

    def __init__(
        self,
        shape: Sequence[int],
        data_type: DataType,
        data_layout: DataLayout = DataLayout.NCHW,
        quantization: QuantizationInfo | None = None,
        padding: Sequence[int] = _NO_PADDING,
        valid_region: ValidRegion | None = None,
        is_resizable: bool = True,
    ) -> None:
        if type(data_type) is not DataType or type(data_layout) is not DataLayout:
            raise ArgumentTypeError(
                f"got data_type {data_type!r} and data_layout {data_layout!r}; "
                "pass a member of DataType and one of DataLayout"
            )
        self.shape = shape = tuple(shape)
        if len(shape) > MAX_DIMENSIONS:
            raise ArgumentError(f"shape {shape} has over {MAX_DIMENSIONS} axes; merge the leading ones")
        self.data_type, self.data_layout, self.quantization = data_type, data_layout, quantization
        self.padding = padding if type(padding) is PaddingSize else PaddingSize(*padding)
        self.is_resizable = is_resizable  # padding may grow until memory is attached
        self._valid_region = valid_region  # None stands for all of it: most are never asked

    def __eq__(self, other: object) -> bool:
        return self._fields() == other._fields() if isinstance(other, TensorInfo) else NotImplemented

    def __repr__(self) -> str:
        return f"TensorInfo{self._fields()}"

    def _fields(self) -> tuple[object, ...]:
        return (
            self.shape,
            self.data_type,
            self.data_layout,
            self.quantization,
            self.padding,
            self.valid_region,
        )

    @property
    def valid_region(self) -> ValidRegion:
        if self._valid_region is None:
            self._valid_region = _whole(self.dimensions)
        return self._valid_region

    @valid_region.setter
    def valid_region(self, region: ValidRegion) -> None:
        self._valid_region = region

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The shape, fastest first, filled with ones to at least four entries."""
        return self.shape[::-1] + (1,) * (4 - len(self.shape))

    @property
    def all_valid(self) -> bool:
        """Whether every element may be read."""
        region = self._valid_region
        return region is None or region.filled or (region.shape == self.dimensions and not any(region.anchor))

    @property
    def rank(self) -> int:
        """Compute Library's count of dimensions: the slowest ones do not count while they are 1."""
        return max((index + 1 for index, size in enumerate(self.dimensions) if size != 1), default=1)

    @property
    def axes(self) -> Axes:
        shape = self.shape
        batch = 1 if len(shape) < 4 else math.prod(shape[:-3])
        first, second, third = shape[-3:] if len(shape) > 2 else (1, 1, 1, *shape)[-3:]
        sizes = (batch, first, second, third) if self.data_layout is _NHWC else (batch, second, third, first)
        return tuple.__new__(Axes, sizes)  # half the time of Axes(...)

    @property
    def strides_bytes(self) -> tuple[int, ...]:
        return self._strides_bytes()[: self.rank]

    @property
    def dimension_strides_bytes(self) -> tuple[int, ...]:
        """A stride for each of `dimensions`."""
        return self._strides_bytes()[:-1]

    @property
    def array_strides_bytes(self) -> tuple[int, ...]:
        """The strides in NumPy order, one for each entry of `shape`."""
        return self._strides_bytes()[: len(self.shape)][::-1]

    @property
    def offset_first_element_bytes(self) -> int:
        strides = self._strides_bytes()
        return self.padding.left * strides[0] + self.padding.top * strides[1]

    @property
    def total_size_bytes(self) -> int:
        return self._strides_bytes()[-1]

    def offset_element_bytes(self, coordinates: Sequence[int]) -> int:
        offsets = (at * stride for at, stride in zip(coordinates, self._strides_bytes(), strict=False))
        return self.offset_first_element_bytes + sum(offsets)

    def extend_padding(self, padding: PaddingSize) -> bool:
        """Grow each side to at least `padding`; say whether any grew."""
        if not self.is_resizable:
            raise ArgumentError(f"cannot add padding {padding} to an allocated tensor; configure it first")
        before, self.padding = self.padding, PaddingSize(*map(max, self.padding, padding))
        return self.padding != before

    def auto_padding(self) -> bool:
        """Ask for enough padding for any Compute Library kernel."""
        rows = 4 if self.rank > 1 else 0
        return self.extend_padding(PaddingSize(rows, 36, rows, 4))

    def clone(self) -> "TensorInfo":
        """The same description, with no memory attached."""
        return TensorInfo(
            self.shape, self.data_type, self.data_layout, self.quantization, self.padding, self._valid_region
        )

    def _strides_bytes(self) -> tuple[int, ...]:
        """A stride for each of `dimensions`, then the total size."""
        return _strides_bytes(self.dimensions, self.padding, self.data_type.size_bytes)


@lru_cache(maxsize=256)
def _whole(dimensions: tuple[int, ...]) -> ValidRegion:
    return ValidRegion((0,) * len(dimensions), dimensions)


@lru_cache(maxsize=256)
def _strides_bytes(dimensions: tuple[int, ...], padding: PaddingSize, element_bytes: int) -> tuple[int, ...]:
    top, right, bottom, left = padding
    first, second, *rest = dimensions
    strides = [element_bytes]
    for size in (left + first + right, top + second + bottom, *rest):
        strides.append(strides[-1] * size)
    return tuple(strides)


def as_nhwc(array: Array, layout: DataLayout) -> Array:
    """A (batch, height, width, channels) view of an array of rank 4 or less."""
    view = array[(None,) * (4 - array.ndim)]
    return view if layout is _NHWC else view.transpose(0, 2, 3, 1)
