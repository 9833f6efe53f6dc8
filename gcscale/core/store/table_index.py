"""Finding the tables for hundreds of items in a store at once, and building those that are missing.

Most of a pipeline's tables go from a whole length to one size, such as the model's. These *usual* tables are
few and keep coming back, so an array finds them by their length, and they are built ahead of need. The
others (a letterbox's short sides, boxes that overhang or have fractions) are built as they are asked for.
"""

from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.rule import AxisRule, Rule
from gcscale.core.store.table_batches import TableRequest, build_batches, estimate_taps
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array

MAX_STORE_BYTES = 64 << 20
_TABLE_OVERHEAD_BYTES = 300
_LONGEST = 8192  # of the lengths that have usual tables
_AHEAD_WEIGHTS = 1 << 19  # that one call may build ahead of need: a few milliseconds' work
_AHEAD_RATIO = 1.25  # lengths within this ratio of a missing one are built with it
_MISSING = -1


class Scaling(NamedTuple):
    """An axis is resized to `size`, of which `kept` outputs from `first` are wanted. Integers, or arrays."""

    size: Any
    first: Any
    kept: Any


class TableIndex:
    """A store, and where each rule's tables lie in it. The caller keeps threads apart, and drops the index if
    a call on it is interrupted."""

    def __init__(self) -> None:
        self.store = TableStore()
        self._size_bytes = self._usual_bytes = 0
        self._rules: list[RuleTables] = []
        self._signatures: list[Any] = []

    def tables_of(self, rule: AxisRule, usual: Scaling, paired: bool = False) -> "RuleTables":
        """Both axes often have one rule, and then share its tables. `paired` is as in `build_batches`."""
        signature = _signature(rule), usual, paired
        if signature not in self._signatures:
            self._signatures.append(signature)
            self._rules.append(RuleTables(rule, usual, paired))
        return self._rules[self._signatures.index(signature)]

    def make_room(self) -> None:
        """Call it before a plan's first `find`. A full store is replaced, and plans in use keep the old one.

        The usual tables are carried over if they leave room.
        """
        if self._size_bytes <= MAX_STORE_BYTES and not self.store.is_full:
            return
        keeps_usual = self._usual_bytes < min(self._size_bytes, MAX_STORE_BYTES) * 5 // 8
        self.store, self._size_bytes, self._usual_bytes = TableStore(), 0, 0
        for tables in self._rules:
            tables.start_again(self, keeps_usual)

    @property
    def spare_bytes(self) -> int:
        """For tables that have not been asked for."""
        return MAX_STORE_BYTES // 2 - self._usual_bytes

    def add(self, batch: TableBatch, usual: bool) -> Array:
        """The indices of the batch's tables."""
        size_bytes = batch.table.size_bytes + len(batch) * _TABLE_OVERHEAD_BYTES
        self._size_bytes += size_bytes
        if usual:
            self._usual_bytes += size_bytes
        first = self.store.add(batch)
        return np.arange(first, first + len(batch))


class RuleTables:
    """The tables of one rule."""

    def __init__(self, rule: AxisRule, usual: Scaling, paired: bool) -> None:
        self._rule, self._usual, self._paired = rule, usual, paired
        self._clear()

    def find(
        self,
        index: TableIndex,
        lengths: Array,
        scaling: Scaling | None = None,
        cut: tuple[Array, Array] | None = None,
        edges: tuple[Array, Array] | None = None,
    ) -> Array:
        """Indices into `index.store`, in the shape of `lengths`, to which the other arrays broadcast.

        Args:
            scaling: None if all are the usual.
            cut: the `shift` and `inside` of a `TableRequest`; None if no box overhangs.
            edges: its `low` and `high`; None to resize whole lengths.
        """
        if scaling is None and cut is None and edges is None:
            tables = self._by_length.take(lengths, mode="clip")
            if least(tables) != _MISSING:
                return tables
        usual = self._are_usual(lengths, scaling, cut, edges)
        tables, others = np.empty(lengths.shape, np.int32), ~usual
        if usual_count := np.count_nonzero(usual):
            tables[usual] = self._find_usual(index, lengths[usual])
        if usual_count < usual.size:
            fields = lengths, *(scaling or self._usual), *(cut or (0, lengths)), *(edges or ())
            rows = np.empty((*lengths.shape, len(fields)), np.int32 if edges is None else np.float64)
            for column, field in enumerate(fields):
                rows[..., column] = field
            tables[others] = self._find_others(
                index, rows.reshape(-1, len(fields)).compress(others.ravel(), 0)
            )
        return tables

    def start_again(self, index: TableIndex, keeps_usual: bool) -> None:
        """In the index's new store."""
        kept = self._usual_batches if keeps_usual else []
        self._clear()
        for batch, lengths in kept:
            self._add_usual(index, batch, lengths)

    def _clear(self) -> None:
        self._by_length = np.full(1, _MISSING, np.int32)  # longer lengths get the last entry, never filled
        self._usual_batches: list[tuple[TableBatch, Array]] = []
        # The other tables are numbered as they come, by the fields of their requests.
        self._numbers: dict[bytes, int] = {}
        self._by_number = np.empty(0, np.int32)

    def _are_usual(self, lengths: Array, scaling: Scaling | None, cut: Any, edges: Any) -> Array:
        usual: Array = lengths <= (_LONGEST if edges is None else 0)
        if scaling is not None:
            for asked, expected in zip(scaling, self._usual, strict=True):
                usual &= asked == expected
        if cut is not None:
            usual &= (cut[0] == 0) & (cut[1] == lengths)
        return usual

    def _find_usual(self, index: TableIndex, lengths: Array) -> Array:
        tables = self._by_length.take(lengths, mode="clip")
        if least(tables) != _MISSING:
            return tables
        missing = np.unique(lengths[tables == _MISSING])
        # A pipeline that sees the same sizes again and again misses only once, and builds nothing more.
        if self._usual_batches and isinstance(self._rule, Rule):
            missing = self._with_neighbours(self._rule, missing, index.spare_bytes)
        size, first, kept, shift = (np.full_like(missing, value) for value in (*self._usual, 0))
        request = TableRequest(missing, size, first, kept, shift, missing)
        for batch, members in build_batches(self._rule, request, self._paired):
            self._add_usual(index, batch, missing[members])
        return self._by_length.take(lengths)

    def _find_others(self, index: TableIndex, rows: Array) -> Array:
        keys, known = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist(), len(self._numbers)
        # One pass, in C: a new key gets the count of those before it.
        numbered = map(self._numbers.setdefault, keys, map(len, repeat(self._numbers)))
        numbers = np.fromiter(numbered, np.intp, len(keys))
        if (count := len(self._numbers)) > known:
            if count > len(self._by_number):
                self._by_number = np.resize(self._by_number, 2 * count)
            # The greatest number so far reaches each new one at the row that brought it.
            fields = rows.take(np.maximum.accumulate(numbers).searchsorted(np.arange(known, count)), 0).T
            request = TableRequest(*fields[:6].astype(np.int64, order="C"), *fields[6:])
            for batch, members in build_batches(self._rule, request, self._paired):
                self._by_number[known:][members] = index.add(batch, usual=False)
        return self._by_number.take(numbers)

    def _with_neighbours(self, rule: Rule, asked: Array, spare_bytes: int) -> Array:
        """The sorted `asked`, and missing lengths near them: the shortest first, as they cost the least."""
        near = np.arange(int(asked[0] / _AHEAD_RATIO) or 1, min(int(asked[-1] * _AHEAD_RATIO), _LONGEST) + 1)
        nearest = asked.take(asked.searchsorted(near / _AHEAD_RATIO), mode="clip")
        near = near[(nearest <= near * _AHEAD_RATIO) & (self._by_length.take(near, mode="clip") == _MISSING)]
        weights = self._usual.kept * estimate_taps(rule, near, self._usual.size).cumsum()
        return np.union1d(asked, near[weights <= min(_AHEAD_WEIGHTS, spare_bytes // 8)])

    def _add_usual(self, index: TableIndex, batch: TableBatch, lengths: Array) -> None:
        if (more := greatest(lengths) + 2 - len(self._by_length)) > 0:
            self._by_length = np.concatenate([self._by_length, np.full(more, _MISSING, np.int32)])
        self._by_length[lengths] = index.add(batch, usual=True)
        self._usual_batches.append((batch, lengths))


def _signature(value: Any) -> Any:
    """Equal for partial functions that do the same, which themselves compare by identity."""
    if isinstance(value, partial):
        return _signature(value.func), tuple(map(_signature, value.args)), value.keywords
    return type(value), value  # a weight of 1 makes a table of integers, and 1.0 one of floats
