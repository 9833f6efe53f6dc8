"""A table store, packed for one variant as it grows."""

from collections.abc import Callable

import numpy as np

from gcscale.core.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable, greatest
from gcscale.core.types import Array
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


class PackedTables:
    """The fills, and then the tables. A table may serve either axis, so it is packed for both.

    `append` is given the bytes, in order, and puts them on the device.
    """

    def __init__(
        self, variant: Variant, fills: Array, limit_bytes: int, append: Callable[[Array], None]
    ) -> None:
        self._variant, self._limit_bytes, self._append = variant, limit_bytes, append
        # For each axis and table: its position, taps and size.
        self.directory = np.zeros((2, 256, 3), np.int32)
        self.batches = self.most_taps = self._tables = 0
        self.ascending = True
        self.size_bytes = fills.nbytes
        append(fills)

    def catch_up(self, store: TableStore) -> None:
        """Pack the new batches. One thread at a time may, while others read what is there already."""
        batches, parts = store.batches[self.batches :], list[Array]()
        if not batches:
            return
        entries = np.concatenate([self._pack(batch, parts) for batch in batches], axis=1)
        end, directory = self._tables + entries.shape[1], self.directory
        if end > directory.shape[1]:
            directory = np.concatenate([directory, np.zeros((2, end, 3), np.int32)], axis=1)
        directory[:, self._tables : end] = entries
        size_bytes = self.size_bytes + sum(part.nbytes for part in parts)
        if parts:
            self._append(np.concatenate(parts))
        self.size_bytes, self.directory = size_bytes, directory
        self.most_taps = max(self.most_taps, greatest(entries[_X, :, _TAPS]))
        self.ascending = self.ascending and all(batch.table.ascending for batch in batches)
        self._tables, self.batches = end, self.batches + len(batches)

    def _pack(self, batch: TableBatch, parts: list[Array]) -> Array:
        """Add a batch's vectors to `parts`, and give its entries of the directory."""
        table, variant, firsts = batch.table, self._variant, batch.outputs[:-1]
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
