"""Many frames on a device, as one table of numbers, so that a call does no Python work for each."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, overload

import numpy as np

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.tables import least
from gcscale.core.types import Array


class FrameRow(NamedTuple):
    """Where a batch of images lies. The strides are in bytes."""

    buffer: int  # equal for those that lie in the same `whole` buffer
    address: int  # of its first element, in that buffer
    images: int
    image_stride: int
    height: int
    width: int
    channels: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    element_bytes: int
    # `measure_frames` fills in the rest.
    first: int = 0  # the first byte of its first image
    end: int = 0  # the byte after that image's last
    size_bytes: int = 0  # from the one to the other
    row_gap: int = 0  # from the end of a row to the start of the next; negative unless they follow each other
    plane_gap: int = 0  # likewise for channels, if each is a plane


FIELD = FrameRow(*range(len(FrameRow._fields)))  # where each field lies in a row
SHAPE, STRIDES = slice(FIELD.height, FIELD.channels + 1), slice(FIELD.row_stride, FIELD.channel_stride + 1)
_pack_row = struct.Struct(f"{FIELD.first}q{8 * (len(FIELD) - FIELD.first)}x").pack


def pack_row(plane: DevicePlane, *, alone: bool = False) -> bytes:
    """A plane that is `alone` counts from its own buffer, and so has the same row wherever that lies."""
    buffer, (offset, shape, strides, element_bytes, _) = plane
    place = (0, offset) if alone else (id(buffer.whole), buffer.origin - buffer.whole.origin + offset)
    return _pack_row(*place, shape[0], strides[0], *shape[1:], *strides[1:], element_bytes)


class FrameTable:
    """`columns` has a row for each field of `FrameRow`, and a column for each source.

    NumPy takes microseconds for the least operation, so most questions about a list are answered from
    `lowest` and `highest`, which hold each field's extremes.
    """

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.lowest = FrameRow(*np.minimum.reduce(columns, 1).tolist())
        self.highest = FrameRow(*np.maximum.reduce(columns, 1).tolist())
        self.shapes_key = columns[SHAPE].tobytes()
        self.buffers, self.first_in_buffers = [self.lowest.buffer], [0]  # and the first source in each
        if self.lowest.buffer != self.highest.buffer:
            found = np.unique(columns[FIELD.buffer], return_index=True)
            self.buffers, self.first_in_buffers = found[0].tolist(), found[1].tolist()


def measure_frames(columns: Array) -> FrameTable:
    """From columns whose last fields are yet to be filled in."""
    strides, first = columns[STRIDES], columns[FIELD.first]
    spans = columns[SHAPE] * strides
    np.subtract(strides[::2], spans[1::-1], columns[FIELD.row_gap :])
    spans -= strides
    first[...] = columns[FIELD.address]
    if least(spans) < 0:
        first += np.add.reduce(np.minimum(spans, 0))
        spans = np.abs(spans)
    size_bytes = np.add(np.add.reduce(spans), columns[FIELD.element_bytes], columns[FIELD.size_bytes])
    np.add(first, size_bytes, columns[FIELD.end])
    return FrameTable(columns)


@lru_cache(64)
def find_frame_table(rows: bytes) -> FrameTable:
    """From packed rows. A rig of cameras brings the same tensors again and again, and gets the same table."""
    return measure_frames(np.frombuffer(rows, np.int64).reshape(-1, len(FIELD)).T.copy())


class FrameList(Sequence[Operand]):
    """Single images of one type on one device, each of one plane. `operand_at` makes the few that are asked
    for."""

    def __init__(self, table: FrameTable, operand_at: Callable[[int], Operand]) -> None:
        self.table, self._operand_at, self.first = table, operand_at, operand_at(0)

    def __len__(self) -> int:
        return int(self.table.columns.shape[1])

    @overload
    def __getitem__(self, index: int) -> Operand: ...
    @overload
    def __getitem__(self, index: slice) -> list[Operand]: ...
    def __getitem__(self, index: Any) -> Any:
        if index == 0:
            return self.first
        chosen = range(len(self))[index]
        return list(map(self._operand_at, chosen)) if isinstance(chosen, range) else self._operand_at(chosen)

    def near(self, plane: DevicePlane) -> list[Operand]:
        """Those whose memory may overlap the plane's."""
        buffer, view = plane
        origin, (first, end) = buffer.origin - buffer.whole.origin, view.extent
        return [self[at] for at in _find_near(self.table, id(buffer.whole), origin + first, origin + end)]


@lru_cache(64)
def _find_near(table: FrameTable, buffer: int, first: int, end: int) -> list[int]:
    columns = table.columns
    meets = (columns[FIELD.first] < end) & (columns[FIELD.end] > first)
    return [at for at in meets.nonzero()[0].tolist() if columns.item(FIELD.buffer, at) == buffer]


def representatives(sources: Sequence[Operand]) -> Sequence[Operand]:
    """Enough of the sources to tell where they all live."""
    return (sources.first,) if type(sources) is FrameList else sources
