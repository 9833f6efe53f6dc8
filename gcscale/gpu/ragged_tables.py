"""An atlas in a device buffer, as the ragged shaders read it."""

import weakref

import numpy as np

from gcscale.core.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.gles.device import Device
from gcscale.gles.memory import Buffer
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.packing import find_scatter, fits_mixed, pack_scatter, pack_x, pack_y
from gcscale.gpu.plan.variant import Math, Variant, Walk

UNFIT_TAPS = 1 << 15  # recorded for a table that the shader cannot take, so that its items run alone
TAPS = 2  # the column of the directory that holds them


class TooManyRowsError(Exception):
    """A table keeps more rows open than the variant has registers for."""

    def __init__(self, rows: int) -> None:
        self.rows = rows


def open_rows(table: AxisTable) -> int:
    """The rows that a walk down this table holds at once, by the better of ring and scatter."""
    return min(table.taps, find_scatter(table).open_outputs) if table.ascending else UNFIT_TAPS


class DeviceAtlas:
    """The fills come first. A table may serve either axis, so it is there twice. Use it in a block."""

    def __init__(self, device: Device, variant: Variant, fills: Array) -> None:
        self._device, self._variant = device, variant
        self.directory = np.zeros((256, 4), np.int32)  # for each table: place across, place down, taps, size
        self.sheets = self.most_taps = self.size_bytes = self._tables = 0
        self._owned = [device.memory.take(min(1 << 20, device.limits.storage_block_bytes))]
        weakref.finalize(self, lambda owned: device.drop(owned[0]), self._owned).atexit = False
        self._append([fills])

    @property
    def buffer(self) -> Buffer:
        return self._owned[0]

    def catch_up(self, atlas: TableStore) -> None:
        """Pack and upload the new sheets."""
        sheets, parts = atlas.batches[self.sheets :], list[Array]()
        if not sheets:  # another thread has
            return
        entries = np.concatenate([self._place(sheet, parts) for sheet in sheets])
        self._append(parts)
        end = self._tables + len(entries)
        if end > len(self.directory):
            self.directory = np.resize(self.directory, (2 * end, 4))
        self.directory[self._tables : end] = entries
        self.most_taps = max(self.most_taps, int(entries[:, TAPS].max()))
        self._tables, self.sheets = end, self.sheets + len(sheets)

    def _place(self, sheet: TableBatch, parts: list[Array]) -> Array:
        """Add a sheet's vectors to `parts`, and give its entries of the directory."""
        table, variant, firsts = sheet.table, self._variant, sheet.outputs[:-1]
        either, rows = variant.walk is Walk.EITHER, 0
        scatter = find_scatter(table) if either and table.taps > variant.y_taps else None
        if (variant.walk.shares_rows and not table.ascending) or (
            scatter and scatter.open_outputs > variant.y_taps
        ):
            rows = open_rows(table)
        elif table.taps > variant.x_taps > 0:
            rows = table.taps
        overflows = variant.math is Math.MIXED and not fits_mixed(table)
        if (rows or overflows) and len(sheet) > 1:
            return np.concatenate(
                [self._place(TableBatch.of(sheet.cut(at)), parts) for at in range(len(sheet))]
            )
        if rows:
            raise TooManyRowsError(rows)
        entries = np.zeros((len(sheet), 4), np.int32)
        entries[:, TAPS], entries[:, 3] = UNFIT_TAPS, sheet.outputs[1:] - firsts
        if overflows:
            return entries
        origins = np.repeat(sheet.inputs[:-1].astype(np.int32), entries[:, 3])
        across = pack_x(table, variant, origins)
        down = pack_scatter(table, variant, scatter, origins) if scatter else pack_y(table, variant, origins)
        at = self.size_bytes // 16 + sum(map(len, parts))
        if 16 * (at + len(across) + len(down)) <= self._device.limits.storage_block_bytes:
            entries[:, 0] = at + firsts * (len(across) // table.size if variant.x_taps else 1)
            entries[:, 1] = at + len(across) + firsts * (1 if scatter else len(down) // table.size)
            entries[:, TAPS] = table.taps
            parts += across, down
        return entries

    def _append(self, parts: list[Array]) -> None:
        end, old = self.size_bytes + sum(part.nbytes for part in parts), self.buffer
        if end > old.size_bytes - 2 * MARGIN_BYTES:
            # Powers of two, so that the next atlas finds these in the pool.
            self._owned[0] = self._device.memory.take(1 << end.bit_length())
            self._device.memory.copy(old, 0, self.buffer, 0, self.size_bytes)
            old.release()
        if parts:
            self.buffer.write(np.concatenate(parts).data, offset=MARGIN_BYTES + self.size_bytes)
        self.size_bytes = end
