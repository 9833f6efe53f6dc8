"""A table store, packed for one variant as it grows."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from gcscale.core.store.table_formula import TableFormula, Writing
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable, greatest
from gcscale.core.types import Array
from gcscale.gpu.plan.itemised.expansion import sample_filter
from gcscale.gpu.plan.packing import find_scatter, fits_mixed, pack_scatter, pack_x, pack_y
from gcscale.gpu.plan.variant import Math, Variant, Walk

UNFIT_TAPS = 1 << 15  # recorded for a table that the variant cannot take, so that its items run alone
_X, _Y = range(2)
_POSITION, _TAPS, _SIZE = range(3)  # as they follow each other in `ItemParams`


class TooManyRowsError(Exception):
    """A table keeps more rows open than the variant has registers for."""

    def __init__(self, rows: int) -> None:
        self.rows = rows


def open_rows(table: AxisTable) -> int:
    """The rows that a walk down this table holds at once, by the better of ring and scatter."""
    return min(table.taps, find_scatter(table).open_outputs) if table.ascending else UNFIT_TAPS


def packing_of(variant: Variant) -> tuple[object, ...]:
    """Equal for variants that read the same packed tables."""
    return variant.math, variant.walk, variant.x_taps, variant.y_taps, variant.x_chunk


class TableMemory(Protocol):
    """A device's buffer, which grows."""

    # Growing replaces it. Read `PackedTables.size_bytes` first, and this buffer is then at least that large.
    lease: Any

    def locked(self) -> AbstractContextManager[Any]: ...

    def append(self, vectors: Array) -> None: ...

    def reserve(self, size_bytes: int) -> None:
        """Append room for a shader to write."""


class PackedTables:
    """The fills, and then the tables. A table may serve either axis, so it is packed for both.

    The tables of a plan's formula are not here. They get `find_room`, which every call uses again.
    """

    def __init__(self, variant: Variant, fills: Array, limit_bytes: int, memory: TableMemory) -> None:
        self._variant, self._limit_bytes, self.memory = variant, limit_bytes, memory
        # For each axis: a row of the tables' positions, one of their taps and one of their sizes.
        self.directory = np.zeros((2, 3, 256), np.int32)
        self.batches = self.most_taps = self._tables = 0
        self.ascending = True
        self.size_bytes = fills.nbytes
        self.samples = 0  # the position of the filter of the plans' formulas, once one has come
        self._writings: tuple[Writing, ...] = ()  # of the latest formulas, which suit the variant
        self._room = range(0)  # the vectors that expansions are written to
        memory.append(fills)

    def holds(self, store: TableStore, formula: TableFormula | None) -> bool:
        return self.batches == len(store.batches) and (formula is None or formula.writing in self._writings)

    def catch_up(self, store: TableStore, formula: TableFormula | None) -> None:
        """Pack the new batches. One thread at a time may, while others read what is there already."""
        if formula is not None and (writing := formula.writing) not in self._writings:
            if writing.open_outputs > self._variant.y_taps > 0:
                raise TooManyRowsError(writing.open_outputs)
            if not (writing.traced or self.samples):
                self.samples = self._append([sample_filter(writing.x)])
            self._writings = (writing, *self._writings[:3])
        batches, parts = store.batches[self.batches :], list[Array]()
        if not batches:
            return
        entries = np.concatenate([self._pack(batch, parts) for batch in batches], axis=1)
        if parts:
            self._append(parts)
        self.directory = _extended(self.directory, self._tables, entries.transpose(0, 2, 1))
        self.most_taps = max(self.most_taps, greatest(entries[_X, :, _TAPS]))
        self._tables, self.batches = self._tables + entries.shape[1], self.batches + len(batches)

    def find_room(self, vectors: int) -> int | None:
        """The position of so many that a shader may write, or None if the buffer cannot be that large."""
        room = self._room
        if vectors <= len(room):
            return room.start
        with self.memory.locked():  # the old room stays set aside: a launch that is kept may write it again
            start = self.size_bytes // 16
            spare = self._limit_bytes // 16 - start
            if vectors > spare:
                return None
            room = range(start, start + min(2 * vectors, spare))
            self.memory.reserve(16 * len(room))
            self.size_bytes, self._room = 16 * room.stop, room
        return start

    def _append(self, parts: list[Array]) -> int:
        """Gives their position."""
        vectors, position = np.concatenate(parts), self.size_bytes // 16
        self.memory.append(vectors)
        self.size_bytes += vectors.nbytes
        return position

    def _pack(self, batch: TableBatch, parts: list[Array]) -> Array:
        """Add a batch's vectors to `parts`, and give its entries of the directory."""
        table, variant, firsts = batch.table, self._variant, batch.outputs[:-1]
        self.ascending = self.ascending and table.ascending
        scatter = find_scatter(table) if variant.walk is Walk.EITHER and table.taps > variant.y_taps else None
        unwalkable = variant.walk.shares_rows and not table.ascending
        rows = 0
        if unwalkable or (scatter and scatter.open_outputs > variant.y_taps):
            rows = open_rows(table)
        elif table.taps > variant.x_taps > 0:
            rows = table.taps
        overflows = variant.math is Math.MIXED and not fits_mixed(table)
        if (rows or overflows) and len(batch) > 1:  # its tables may each be narrower than it is
            singles = (TableBatch.of(batch.cut(index)) for index in range(len(batch)))
            return np.concatenate([self._pack(single, parts) for single in singles], axis=1)
        if rows:
            raise TooManyRowsError(rows)

        entries = np.zeros((2, len(batch), 3), np.int32)
        entries[..., _TAPS], entries[..., _SIZE] = UNFIT_TAPS, batch.outputs[1:] - firsts
        if overflows:
            return entries
        origins = np.repeat(batch.inputs[:-1].astype(np.int32), entries[_X, :, _SIZE])
        across = pack_x(table, variant, origins)
        down = pack_scatter(table, variant, scatter, origins) if scatter else pack_y(table, variant, origins)
        at = self.size_bytes // 16 + sum(map(len, parts))
        if 16 * (at + len(across) + len(down)) <= self._limit_bytes:
            entries[_X, :, _POSITION] = at + firsts * (len(across) // table.size if variant.x_taps else 1)
            entries[_Y, :, _POSITION] = (
                at + len(across) + firsts * (1 if scatter else len(down) // table.size)
            )
            entries[..., _TAPS] = table.taps
            parts += across, down
        return entries


def _extended(array: Array, used: int, more: Array) -> Array:
    """With `more` after the first `used` entries along the last axis: the same array, if it has room."""
    end = used + more.shape[-1]
    if end > array.shape[-1]:
        old, array = array, np.zeros((*array.shape[:-1], 2 * end), array.dtype)
        array[..., :used] = old[..., :used]
    array[..., used:end] = more
    return array
