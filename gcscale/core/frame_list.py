"""Many frames on a device, as one table of numbers, so that a call does no Python work for each."""

import struct
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, overload

import numpy as np

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array


class FrameRow(NamedTuple):
    """Where a batch of images lies. The strides are in bytes."""

    buffer: int  # equal for those that lie in the same `whole` buffer
    address: int  # of its first element, in that buffer
    images: int
    height: int
    width: int
    channels: int
    image_stride: int
    row_stride: int
    pixel_stride: int
    channel_stride: int
    element_bytes: int


FIELD = FrameRow(*range(len(FrameRow._fields)))  # where each field lies in a row
_pack_row = struct.Struct(f"{len(FIELD)}q").pack


def pack_row(plane: DevicePlane, *, alone: bool = False) -> bytes:
    """A plane that is `alone` counts from its own buffer, and so has the same row wherever that lies."""
    buffer, view = plane
    place = (
        (0, view.offset) if alone else (id(buffer.whole), buffer.origin - buffer.whole.origin + view.offset)
    )
    return _pack_row(*place, *view.shape, *view.strides, view.element_bytes)


class FrameTable:
    """`columns` has a row for each field of `FrameRow`, and a column for each source."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.shapes = self.columns[FIELD.height : FIELD.channels + 1]

    @cached_property
    def shapes_key(self) -> bytes:
        return self.shapes.tobytes()

    @cached_property
    def buffers(self) -> tuple[list[int], Array]:
        """The first source in each buffer, and for each source the number of its buffer."""
        names = self.columns[FIELD.buffer]
        if least(names) == greatest(names):
            return [0], np.zeros(len(names), np.int64)
        _, firsts, numbers = np.unique(names, return_index=True, return_inverse=True)
        return firsts.tolist(), numbers

    @cached_property
    def extents(self) -> tuple[Array, Array]:
        """The first byte of each source's first image, and the one after its last."""
        columns = self.columns
        reaches = (self.shapes - 1) * columns[FIELD.row_stride : FIELD.channel_stride + 1]
        firsts, lengths = columns[FIELD.address], columns[FIELD.element_bytes]
        if least(reaches) < 0:
            firsts, reaches = firsts + np.add.reduce(np.minimum(reaches, 0)), np.abs(reaches)
        return firsts, firsts + lengths + np.add.reduce(reaches)


@lru_cache(64)
def find_frame_table(rows: bytes) -> FrameTable:
    """From packed rows. A rig of cameras brings the same tensors again and again, and gets the same table."""
    return FrameTable(np.frombuffer(rows, np.int64).reshape(-1, len(FIELD)).T.copy())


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
    firsts, ends = table.extents
    near: list[int] = (
        ((table.columns[FIELD.buffer] == buffer) & (firsts < end) & (ends > first)).nonzero()[0].tolist()
    )
    return near


def representatives(sources: Sequence[Operand]) -> Sequence[Operand]:
    """Enough of the sources to tell where they all live."""
    return (sources.first,) if type(sources) is FrameList else sources
