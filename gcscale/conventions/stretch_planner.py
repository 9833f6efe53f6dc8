"""Plans for a GPU that take whole images of ever new sizes to one size.

Choosing a variant and packing tables for one size takes far longer than a GPU takes over the pixels. As
items, all sizes share one variant, and their tables are found by length among those that are already on
the device.
"""

import threading

import numpy as np

from gcscale.conventions.planner import PlanParts
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.store.table_index import Scaling, TableIndex
from gcscale.core.types import Size

MOST_ITEMS = 64  # a larger batch of a new size repays a plan of its own


class StretchPlanner:
    """For one recipe. Safe across threads."""

    def __init__(self, parts: PlanParts, size: Size, widens: bool) -> None:
        """`widens` is as in `Plan`."""
        self._parts, self._size, self._widens = parts, size, widens
        self.clear()

    def clear(self) -> None:
        (recipe, arithmetic, _), (height, width), index = self._parts, self._size, TableIndex()
        x, y = (
            index.tables_of(rule, Scaling(side, 0, side), arithmetic.product_shift > 0)
            for rule, side in ((recipe.x, width), (recipe.y, height))
        )
        self._tables = index, x, y, threading.Lock()

    def plan(self, images: int, src_size: Size) -> Plan:
        (index, x, y, lock), (_, arithmetic, stages) = self._tables, self._parts
        items, lengths = np.zeros((images, len(COLUMN)), np.int32), np.array(src_size)
        if images > 1:
            items[:, COLUMN.frame] = items[:, COLUMN.slot] = range(images)
        with lock:
            try:
                index.make_room()
                items[:, COLUMN.x_table] = x.find(index, lengths[1:])
                items[:, COLUMN.y_table] = y.find(index, lengths[:1])
                return Plan(index.store, items, arithmetic, stages, self._widens)
            except BaseException:  # after Ctrl-C, the index and the store may not agree
                self.clear()
                raise
