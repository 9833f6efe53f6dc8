"""Tables by a few numbers each, from which a backend writes them itself."""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.rule import Rule, build_part
from gcscale.core.store.table_batches import TableRequest, build_batches
from gcscale.core.tables import AxisTable, greatest, least
from gcscale.core.traced_rule import TracedRule
from gcscale.core.types import Array
from gcscale.support.cache import remembered

_LONGEST, _MOST_TAPS = 1 << 14, 64  # so that the shader's sums fit 32 bits, and its loops are short


class TableWriter(Enum):
    """What writes a formula's tables."""

    CPU = "the compiled rules"
    SAMPLES = "a GPU, from samples of `rule.kernel`"
    STEPS = "a GPU that has doubles, by the steps of the traced rules"


class Writing(NamedTuple):
    """How the tables of a pair of rules are written."""

    writer: TableWriter
    x: Rule
    y: Rule
    # For a GPU: the taps of a table that enlarges, and the most outputs that any input is weighed by.
    least_taps: int = 0
    open_outputs: int = 0
    traced: tuple[TracedRule, ...] = ()  # x and y, for `TableWriter.STEPS`


@remembered
def find_writing(x: Rule, y: Rule, writers: tuple[TableWriter, ...], has_edges: bool) -> Writing | None:
    """By the first of `writers` that can, if any.

    Samples serve one rule for both axes, whose weights are its kernel round each output's centre, left out
    beyond the input and divided by their sum. With a `spread`, the kernel is stretched where a table shrinks.
    """
    if TableWriter.CPU in writers:
        return Writing(TableWriter.CPU, x, y) if x.trace(has_edges) and y.trace(has_edges) else None
    if TableWriter.SAMPLES in writers and x.kernel and x.kernel.fades and x == y:
        diameter = round(2 * x.kernel.radius)
        return Writing(TableWriter.SAMPLES, x, y, diameter, diameter)
    if TableWriter.STEPS not in writers:
        return None
    across = x.trace(has_edges)
    down = across if x == y else y.trace(has_edges)
    if not (across and down and across.is_measurable and down.is_measurable):
        return None
    taps = max(int(each.measure(99.0, 100.0, 0.0, 99.0)[0]) for each in (across, down))
    is_uneven = bool(y.spread) and down.rounds_positions
    return Writing(TableWriter.STEPS, x, y, taps, taps + is_uneven, (across, down))


class TableFormula:
    """The first half of the tables are by the x rule, and the second by the y rule."""

    taps: Any = None  # each table's, for `TableWriter.STEPS`

    def __init__(self, writing: Writing, lengths: Array, cuts: Array | None, edges: Array | None) -> None:
        """
        Args:
            lengths: a column of `TableLengths` for each table.
            cuts: as in `TableRequest`, a row of shifts and one of the pixels inside. Only a GPU writes
                tables that are cut.
            edges: likewise, a row of lows and one of highs.
        """
        self.writing, self.lengths, self.cuts, self.edges = writing, lengths, cuts, edges
        # Which tables the writer cannot take; None if it can take all.
        self.unfit = self._find_unfit()

    def table(self, index: int) -> AxisTable:
        rule = self.writing.x if 2 * index < self.lengths.shape[1] else self.writing.y
        if self.cuts is None:
            return build_part(rule, tuple(self.lengths[:, index].tolist()))
        parts = self.lengths, self.cuts, self.edges
        rows = [row[index : index + 1] for each in parts if each is not None for row in each]
        return next(build_batches(rule, TableRequest(*rows)))[0].table

    def _find_unfit(self) -> Array | None:
        """Those too long for the CPU to write whole, or too long or too steep for a shader to write."""
        (extents, sizes), writing = self.lengths[:2], self.writing
        if writing.writer is TableWriter.CPU:
            return sizes > _LONGEST if greatest(sizes) > _LONGEST else None
        longest, steepest = greatest(self.lengths), _MOST_TAPS // writing.least_taps
        unfit: Any = self._measure() if writing.traced else False
        if longest > _LONGEST or longest > steepest * least(sizes):
            if self.edges is not None:
                extents = self.edges[1] - self.edges[0]
            unfit = unfit | (np.maximum(extents, sizes) > _LONGEST)
            if writing.x.spread:
                unfit |= extents > steepest * sizes
        return None if unfit is False or not np.count_nonzero(unfit) else unfit

    def _measure(self) -> Any:
        """Set `taps`, and find the tables for which the rules take a branch that their traces lack.

        Only one branch depends on a table's outputs, and it is for centres that lie outside the input.
        """
        (across, down), inputs = self.writing.traced, self.lengths[:2].astype(np.float64)
        if self.edges is not None:
            inputs = np.concatenate([inputs, self.edges])
        self.taps, branches = np.empty(inputs.shape[1], np.int64), np.empty(inputs.shape[1], bool)
        half = inputs.shape[1] // 2
        parts = [(across, np.s_[:])] if across is down else [(across, np.s_[:half]), (down, np.s_[half:])]
        for rule, part in parts:
            self.taps[part], branches[part] = rule.measure(*inputs[:, part])
        return branches
