"""Tables that outlive one call, kept in batches so that hundreds are built and packed at once."""

from bisect import bisect_right
from typing import Any

import numpy as np

from gcscale.core.tables import AxisTable, trim
from gcscale.core.types import Array


class TableBatch:
    """Tables end to end, as one table in which each has its own stretch of the inputs.

    They share the widest one's number of taps, and no tap leaves its own stretch.
    """

    def __init__(self, table: AxisTable, outputs: Array, inputs: Array) -> None:
        """`outputs` is where each one's outputs start, and then where the last one's end. So is `inputs`."""
        self.table, self.outputs, self.inputs = table, outputs, inputs

    @staticmethod
    def of(table: AxisTable) -> "TableBatch":
        return TableBatch(table, np.array([0, table.size]), np.array([0, table.src_size]))

    def __len__(self) -> int:
        return len(self.outputs) - 1

    def cut(self, index: int) -> AxisTable:
        """One table by itself, no wider than it needs."""
        if len(self) == 1:
            return self.table
        part = self.table.part(*self.outputs[index : index + 2].tolist())
        start, end = self.inputs[index : index + 2].tolist()
        starts, weights = trim(part.starts - start, part.weights)
        return AxisTable(end - start, starts, weights, part.outside)


class TableStore:
    """The tables that a plan's items name by index. It only grows; a full one is replaced.

    A backend keeps its own form of the tables in `packed`, under a key of its choice, and there adds
    the batches that it has not yet seen. So that form lasts as long as the store, and no longer.
    """

    def __init__(self) -> None:
        self.batches: list[TableBatch] = []
        self.packed: dict[Any, Any] = {}
        self.is_full = False  # set by a backend whose form of the tables has little room left
        self._firsts = [0]

    def add(self, batch: TableBatch) -> int:
        """The index of the batch's first table. The others follow it."""
        self.batches.append(batch)
        self._firsts.append(self._firsts[-1] + len(batch))
        return self._firsts[-2]

    def table(self, index: int) -> AxisTable:
        at = bisect_right(self._firsts, index) - 1
        return self.batches[at].cut(index - self._firsts[at])
