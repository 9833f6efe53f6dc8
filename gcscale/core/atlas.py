"""Tables that outlive one call, kept in sheets so that hundreds are built and packed at once."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from gcscale.core.tables import AxisTable, trim
from gcscale.core.types import Array


@dataclass(frozen=True, eq=False)
class Sheet:
    """Tables end to end, as one table in which each has its own stretch of the inputs.

    They share the widest one's number of taps, and no tap leaves its own stretch.
    """

    table: AxisTable
    outputs: Array  # where each one's outputs start, and then where the last one's end
    inputs: Array  # likewise

    @staticmethod
    def of(table: AxisTable) -> "Sheet":
        return Sheet(table, np.array([0, table.size]), np.array([0, table.src_size]))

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


class TableAtlas:
    """It only grows, so a backend may keep its own form of each sheet for as long as it is handed the
    same atlas; the planner starts a new atlas when this one is large."""

    def __init__(self) -> None:
        self.sheets: list[Sheet] = []
        self._firsts = [0]

    def add(self, sheet: Sheet) -> int:
        """The index of the sheet's first table. The others follow it."""
        self.sheets.append(sheet)
        self._firsts.append(self._firsts[-1] + len(sheet))
        return self._firsts[-2]

    def table(self, index: int) -> AxisTable:
        at = bisect_right(self._firsts, index) - 1
        return self.sheets[at].cut(index - self._firsts[at])
