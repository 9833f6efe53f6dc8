"""Tables by a few numbers each, from which a backend writes them itself."""

from typing import NamedTuple

import numpy as np

from gcscale.core.rule import Rule, build_part
from gcscale.core.store.table_batches import TableRequest, build_batches
from gcscale.core.tables import AxisTable, greatest, least
from gcscale.core.types import Array

_LONGEST, _MOST_TAPS = 1 << 14, 64  # so that the shader's sums fit 32 bits, and its loops are short


class TableFormula(NamedTuple):
    """The CPU runs the compiled rules.

    A GPU takes one rule for both axes. Its weights are `rule.kernel` round each output's centre, left out
    beyond the input and divided by their sum. With a `spread`, the kernel is stretched where a table shrinks.
    """

    rule: Rule
    y_rule: Rule  # that of the second half of the tables
    lengths: Array  # a column of `TableLengths` for each table
    # Only for a GPU, and as in `TableRequest`: a row of shifts and one of the pixels inside; of lows and of
    # highs.
    cuts: Array | None = None
    edges: Array | None = None

    @property
    def diameter(self) -> int:
        """The taps of the kernel at its own width."""
        assert self.rule.kernel is not None
        return round(2 * self.rule.kernel.radius)

    def table(self, index: int) -> AxisTable:
        rule = self.rule if 2 * index < self.lengths.shape[1] else self.y_rule
        if self.cuts is None:
            return build_part(rule, tuple(self.lengths[:, index].tolist()))
        rows = [row[index : index + 1] for each in self[2:] if each is not None for row in each]
        return next(build_batches(rule, TableRequest(*rows)))[0].table

    def find_unfit(self, on_gpu: bool) -> Array | None:
        """Which tables are too long or too steep for a shader to write, or too long for the CPU to write
        whole; None if none is."""
        extents, sizes = self.lengths[:2]
        if not on_gpu:
            return sizes > _LONGEST if greatest(sizes) > _LONGEST else None
        longest, steepest = greatest(self.lengths), _MOST_TAPS // self.diameter
        if longest <= _LONGEST and longest <= steepest * least(sizes):
            return None
        if self.edges is not None:
            extents = self.edges[1] - self.edges[0]
        unfit: Array = np.maximum(extents, sizes) > _LONGEST
        if self.rule.spread:
            unfit |= extents > steepest * sizes
        return unfit if np.count_nonzero(unfit) else None
