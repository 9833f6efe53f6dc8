"""A plan whose images are the patches of a few pictures.

Each patch is an item, with tables for just its own rows and columns, so every backend can run the plan. But
there are thousands. The kernels instead resize the whole pictures, and send each pixel to its patch as it is
stored. They ask for the items only where the tensor lies in an unusual way.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import COLUMN, Item, Plan
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array


class PatchGrid(NamedTuple):
    """How the patches of a picture follow each other."""

    size: int  # of a patch's side
    merge: int  # a square of this many by this many is listed at a time, and squares go along rows
    step: int  # a picture has room up to a multiple of this many pixels, which is whole squares

    def room(self, lengths: Array) -> Array:
        """The patches that there is room for along sides of these lengths."""
        counts: Array = -(-lengths // self.step) * (self.step // self.size)
        return counts

    def slots(self, columns: int, rows: int) -> Array:
        """For a picture with so many columns and rows of patches: where each lies, counted from the first."""
        return _slots(columns, rows, self.merge)


class PatchPlan(Plan):
    """It writes the patches that the pictures touch, and `stages.fill` in the rest of those.

    Each item of `pictures` has its content in the corner, and the slot of its first patch.
    """

    def __init__(self, pictures: Plan, grid: PatchGrid, largest: tuple[int, int]) -> None:
        """No picture is taller or wider than `largest`."""
        self.pictures, self.grid, self.largest = pictures, grid, largest
        self.arithmetic, self.stages, self.widens = pictures.arithmetic, pictures.stages, pictures.widens

    @cached_property
    def tables(self) -> TableStore:
        return self._cut[0]

    @cached_property
    def items(self) -> Array:
        return self._cut[1]

    @cached_property
    def _cut(self) -> tuple[TableStore, Array]:
        store, parts, grid = TableStore(), [], self.grid
        for picture in map(Item._make, self.pictures.items.tolist()):
            x, y = map(self.pictures.table, (picture.x_table, picture.y_table))
            x_tables, lefts = _add_strips(store, x, grid.size, bool(picture.flip))
            y_tables, tops = _add_strips(store, y, grid.size, False)
            slots = grid.slots(*grid.room(np.array([x.size, y.size])).tolist())
            items = np.zeros((len(tops), len(lefts), len(COLUMN)), np.int32)
            items[..., COLUMN.frame], items[..., COLUMN.flip] = picture.frame, picture.flip
            items[..., COLUMN.slot] = picture.slot + slots[: len(tops), : len(lefts)]
            items[..., COLUMN.x_table], items[..., COLUMN.src_left] = x_tables, picture.src_left + lefts
            items[..., COLUMN.y_table] = y_tables[:, None]
            items[..., COLUMN.src_top] = picture.src_top + tops[:, None]
            parts.append(items.reshape(-1, len(COLUMN)))
        return store, np.concatenate(parts)


def _add_strips(store: TableStore, table: AxisTable, size: int, flip: bool) -> tuple[Array, Array]:
    """Add a table for each `size` outputs, counted from the far end if they are to be mirrored.

    Gives their indices, and the first input that each reads, in the order that they are stored in.
    """
    bounds = np.append(np.arange(0, table.size, size), table.size)
    if flip:
        bounds = table.size - bounds[::-1]
    firsts = np.minimum.reduceat(table.starts, bounds[:-1])
    lengths = np.maximum.reduceat(table.starts, bounds[:-1]) + table.taps - firsts
    inputs = np.append(0, lengths.cumsum())
    starts = table.starts + (inputs[:-1] - firsts).astype(np.int32).repeat(np.diff(bounds))
    strips = AxisTable(inputs.item(-1), starts, table.weights, table.outside)
    indices = store.add(TableBatch(strips, bounds, inputs)) + np.arange(len(firsts))
    return (indices[::-1], firsts[::-1]) if flip else (indices, firsts)


@lru_cache(256)
def _slots(columns: int, rows: int, merge: int) -> Array:
    squares = np.arange(rows * columns, dtype=np.int32).reshape(rows // merge, columns // merge, merge, merge)
    return squares.transpose(0, 2, 1, 3).reshape(rows, columns)
