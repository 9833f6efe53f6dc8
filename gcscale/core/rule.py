"""Rules that are written once, and build either one table or hundreds in a pass."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.core.filters import Filter
from gcscale.core.symbols import PER_OUTPUT, Symbol, Trace
from gcscale.core.tables import AxisTable, greatest
from gcscale.core.traced_rule import TracedRule
from gcscale.core.types import Array
from gcscale.support.cache import BoundedCache, remembered

AxisRule = Callable[[int, int], AxisTable]  # (inputs, outputs) to a table. A `Rule` builds many at once

# A data set has few distinct lengths, however many sizes they make. Backends' packed forms come on top.
_recent: BoundedCache[Hashable, AxisTable] = BoundedCache(max_entries=4096, max_bytes=32 << 20)
_LARGEST_KEPT_BYTES = 4 << 20

TableLengths = tuple[int, int, int, int]  # inputs, outputs, and the first and the count of those kept


@dataclass(slots=True, eq=False)
class Outputs:
    """The outputs to find weights for: those of one table, or of several tables end to end.

    For one table the lengths are integers. For several they are arrays with an entry for each output,
    and the result is a stack: one table in which each output counts inputs from the start of its own.
    """

    index: Array  # float64: each one's place in its own table
    src_size: Any
    size: Any
    unchanged: bool  # whether the lengths are equal. Tables where they are have a stack to themselves
    counts: Array | None = None  # of each table's outputs, in a stack
    # Where each one's box starts and ends, in a stack of boxes. They replace those in the rule's options.
    edges: tuple[Array, Array] | None = None

    @staticmethod
    def of(src_size: int, size: int) -> "Outputs":
        return Outputs(np.arange(size, dtype=np.float64), src_size, size, src_size == size)

    @staticmethod
    def stacked(
        src_sizes: Array, sizes: Array, firsts: Any, counts: Array, edges: tuple[Array, Array] | None = None
    ) -> "Outputs":
        """`counts` outputs of each table, from its `firsts`."""
        ends = counts.cumsum()
        index = np.arange(ends[-1], dtype=np.float64)
        index -= (ends - counts - firsts).astype(np.float64).repeat(counts)
        unchanged = bool(src_sizes[0] == sizes[0])
        if edges is not None:
            edges = edges[0].repeat(counts), edges[1].repeat(counts)
        return Outputs(index, src_sizes.repeat(counts), sizes.repeat(counts), unchanged, counts, edges)

    @staticmethod
    def traced(trace: Trace, has_edges: bool) -> "Outputs":
        index: Any = trace.add("index", (), np.float64, PER_OUTPUT)
        src_size = trace.add("src_size", (), np.int64)
        edges: Any = tuple(trace.add(name, (), np.float64) for name in ("low", "high")) if has_edges else None
        return Outputs(index, src_size, trace.size, src_size == trace.size, None, edges)

    @property
    def known_unchanged(self) -> bool:
        """`unchanged`, for a branch that only saves time. A trace then serves equal lengths too."""
        return self.unchanged is True

    def peak(self, values: Array) -> Any:
        """The greatest of each table's values, which have a row for each output."""
        if self.counts is None:
            return greatest(values)
        starts = (self.counts.cumsum() - self.counts) * values.shape[1]
        return np.maximum.reduceat(values.ravel(), starts).repeat(self.counts)

    def running_sum(self, first: Any, step: Any) -> Any:
        """For each table, `first` and then `step` more again and again, with the rounding that gathers."""
        if isinstance(step, Symbol):
            return step.running_sum(first)
        if self.counts is None:
            steps = np.full(self.size, step)
            steps[0] = first
            return steps.cumsum()
        starts, longest = self.counts.cumsum() - self.counts, self.counts.max()
        steps = step[starts, None].repeat(longest, axis=1)
        steps[:, 0] = first[starts]
        return steps.cumsum(axis=1)[np.arange(longest) < self.counts[:, None]]


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Rule:
    """An `AxisRule` that can build a stack. Equal rules share their tables, which nobody may change."""

    build: Callable[..., AxisTable]  # from the options, and then an `Outputs`
    options: tuple[Any, ...] = ()  # hashable
    # About how many taps a shrinking table has for each input per output; 0 if the number is fixed.
    spread: float = 0.0
    whole: bool = False  # whether an output's weights depend on the others, so that none can be left out
    # A kernel, if the tables of whole lengths are just its `TableFormula`, which widens if there is a spread.
    kernel: Filter | None = None

    def __call__(self, src_size: int, size: int) -> AxisTable:
        """One side of a new size is often one that has been seen."""
        key = self.build, self.options, src_size, size
        table = _recent.get(key)
        if table is None:
            table = self.build(*self.options, Outputs.of(src_size, size))
            if table.size_bytes < _LARGEST_KEPT_BYTES:
                _recent.put(key, table, table.size_bytes)
        return table

    def deferred(self, lengths: TableLengths) -> AxisTable:
        """Only for a rule that can be traced, whose tables have no border value."""
        table = _recent.get(key := (self.build, self.options, lengths))
        if table is None:
            table = DeferredTable.of(self, lengths)
            if table.size_bytes < _LARGEST_KEPT_BYTES:
                _recent.put(key, table, 4 * table.size_bytes)  # with what the CPU kernel makes of it
        return table

    @remembered
    def trace(self, has_edges: bool = False) -> TracedRule | None:
        """None if only NumPy can run the rule. `has_edges` says whether each table has a box of its own."""
        trace = Trace()
        try:
            table = self.build(*self.options, Outputs.traced(trace, has_edges))
            starts, weights, taps = (
                trace.symbol(each, float).at for each in (table.starts, table.weights, table.taps)
            )
        except Exception:  # a fault of the rule's own comes again when it builds a table
            return None
        if table.outside is not None:
            return None
        steps, constants = tuple(trace.steps), tuple(trace.constants)
        return TracedRule(steps, constants, starts, weights, taps, trace.guard.at, trace.table_guard.at)


def build_part(rule: AxisRule, lengths: TableLengths) -> AxisTable:
    src_size, size, first, kept = lengths
    table = rule(src_size, size)
    if kept == size:
        return table
    part = table.part(first, first + kept)
    return AxisTable(src_size, part.starts.copy(), part.weights.copy(), part.outside)  # frees the rest


class DeferredTable(AxisTable):
    """Its arrays are built when they are first read. The CPU kernel has the compiled rule write its own."""

    source: tuple[Rule, TableLengths] | None = None  # a copy from `dataclasses.replace` has none

    @classmethod
    def of(cls, rule: Rule, lengths: TableLengths) -> "DeferredTable":
        table, (src_size, size, _, kept) = cls.__new__(cls), lengths
        size_bytes = 8 * kept * (int(rule.spread * max(src_size / size, 1)) + 3)  # about
        vars(table).update(
            source=(rule, lengths), src_size=src_size, size=kept, size_bytes=size_bytes, packed={}
        )
        return table

    def __getattr__(self, name: str) -> Any:
        if self.source is None or name not in ("starts", "weights", "taps"):
            raise AttributeError(name)
        built = build_part(*self.source)
        vars(self).update(starts=built.starts, weights=built.weights, taps=built.taps)
        return vars(self)[name]
