"""Finding the tables for hundreds of lengths in an atlas at once, and building those that are missing."""

from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.convention import AxisRule
from gcscale.core.rule import Rule
from gcscale.core.table_batches import TableRequest, build_batches, estimate_taps
from gcscale.core.table_store import TableBatch, TableStore
from gcscale.core.tables import greatest, least
from gcscale.core.types import Array
from gcscale.preprocess.geometry import centred

MAX_ATLAS_BYTES = 64 << 20
_TABLE_OVERHEAD_BYTES = 300
_LONGEST = 8192  # of the lengths that are looked up directly
_BAND_WEIGHTS = 1 << 19  # that one call may build ahead of need: a few milliseconds' work
_BAND_REACH = 1.25  # a band runs from a missing length over this, to that length times this


class Use(NamedTuple):
    """How an axis uses its rule."""

    rule: AxisRule
    extent: int  # of the model's input
    usual: int  # what the fit resizes this axis to, always or half of the time
    packs: bool  # whether a weight may hold two, as `Arithmetic.product_shift` allows


class Shelves:
    """An atlas, and a shelf for each use of a rule. The caller keeps threads apart."""

    def __init__(self) -> None:
        self.atlas, self.size_bytes = TableStore(), 0
        self._usual_bytes = 0
        self._shelves: list[Shelf] = []
        self._signatures: list[Any] = []

    def shelf(self, use: Use) -> "Shelf":
        """Both axes and several regimes often have one rule, and then share its tables."""
        signature = (_signature(use.rule), *use[1:])
        if signature not in self._signatures:
            self._signatures.append(signature)
            self._shelves.append(Shelf(use))
        return self._shelves[self._signatures.index(signature)]

    @property
    def full(self) -> bool:
        return self.size_bytes > MAX_ATLAS_BYTES

    @property
    def spare_bytes(self) -> int:
        """For tables that have not been asked for."""
        return MAX_ATLAS_BYTES // 2 - self._usual_bytes

    def add(self, sheet: TableBatch, usual: bool) -> Array:
        """The indices of the sheet's tables."""
        size_bytes = sheet.table.size_bytes + len(sheet) * _TABLE_OVERHEAD_BYTES
        self.size_bytes += size_bytes
        self._usual_bytes += size_bytes * usual
        first = self.atlas.add(sheet)
        return np.arange(first, first + len(sheet))

    def restart(self) -> None:
        """Start a new atlas, with the usual tables if they leave room. Running calls keep the old one."""
        keeps = self._usual_bytes < MAX_ATLAS_BYTES * 5 // 8
        self.atlas, self.size_bytes, self._usual_bytes = TableStore(), 0, 0
        for shelf in self._shelves:
            shelf.restart(self, keeps)


class Shelf:
    """The tables of one use. Those from a whole length to the usual one are few, and keep coming back."""

    def __init__(self, use: Use) -> None:
        self._use = use
        self._clear()

    def find(
        self, shelves: Shelves, lengths: Array, scaled: Array | None, cut: tuple[Array, Array] | None
    ) -> Array:
        """Indices into the atlas. The arrays have one shape.

        Args:
            scaled: None if all are the usual.
            cut: `TableRequest.shift` and `TableRequest.inside`; None if no box overhangs.
        """
        tables = self._by_length.take(lengths, mode="clip")
        if scaled is not None:
            tables[scaled != self._use.usual] = -1
        if cut is not None:
            tables[(cut[0] | (cut[1] - lengths)).astype(bool)] = -1
        if least(tables) >= 0:
            return tables
        missing = tables < 0
        lengths = lengths[missing]
        sizes = repeat(self._use.usual) if scaled is None else scaled[missing].tolist()
        shifts, insides = (
            (repeat(0), lengths.tolist()) if cut is None else (each[missing].tolist() for each in cut)
        )
        keys = list(zip(lengths.tolist(), sizes, shifts, insides, strict=False))
        if new := set(keys).difference(self._others):
            self._build(shelves, new)
        tables[missing] = list(map(self._others.__getitem__, keys))
        return tables

    def restart(self, shelves: Shelves, keeps: bool) -> None:
        kept = self._usual if keeps else []
        self._clear()
        for sheet, lengths in kept:
            self._add_usual(shelves, sheet, lengths)

    def _clear(self) -> None:
        self._by_length = np.full(1, -1, np.int32)  # its last entry, which longer lengths get, stays -1
        self._usual: list[tuple[TableBatch, Array]] = []
        self._others: dict[tuple[int, int, int, int], int] = {}  # by length, size, shift and inside

    def _build(self, shelves: Shelves, keys: set[tuple[int, int, int, int]]) -> None:
        """Leave each key's table in `_others`."""
        rule, _, size, packs = self._use
        usual = [key for key in keys if key[1] == size and not key[2] and key[0] == key[3] <= _LONGEST]
        if others := list(keys.difference(usual)):
            for sheet, members in build_batches(
                rule, self._wanted(*map(np.array, zip(*others, strict=True))), packs
            ):
                found = zip(
                    map(others.__getitem__, members.tolist()), shelves.add(sheet, False).tolist(), strict=True
                )
                self._others.update(found)
        if usual:
            asked = np.array(sorted([key[0] for key in usual]))
            # A pipeline that sees the same sizes again and again misses only once.
            lengths = (
                self._band(rule, asked, shelves.spare_bytes)
                if self._usual and isinstance(rule, Rule)
                else asked
            )
            wanted = self._wanted(lengths, np.full_like(lengths, size), np.zeros_like(lengths), lengths)
            for sheet, members in build_batches(rule, wanted, packs):
                self._add_usual(shelves, sheet, lengths[members])
            self._others.update([(key, self._by_length.item(key[0])) for key in usual])

    def _wanted(self, lengths: Array, sizes: Array, shifts: Array, insides: Array) -> TableRequest:
        """Only the outputs that land in the model's input."""
        extent = self._use.extent
        firsts = np.maximum(-centred(extent - sizes), 0) if greatest(sizes) > extent else np.zeros_like(sizes)
        return TableRequest(lengths, sizes, firsts, np.minimum(sizes, extent), shifts, insides)

    def _band(self, rule: Rule, asked: Array, spare_bytes: int) -> Array:
        """The sorted `asked`, and missing lengths near them: the shortest first, as they cost the least."""
        near = np.arange(int(asked[0] / _BAND_REACH) or 1, min(int(asked[-1] * _BAND_REACH), _LONGEST) + 1)
        nearest = asked.take(asked.searchsorted(near / _BAND_REACH), mode="clip")
        near = near[(nearest <= near * _BAND_REACH) & (self._by_length.take(near, mode="clip") < 0)]
        weights = self._use.usual * estimate_taps(rule, near, self._use.usual).cumsum()
        return np.union1d(asked, near[weights <= min(_BAND_WEIGHTS, spare_bytes // 8)])

    def _add_usual(self, shelves: Shelves, sheet: TableBatch, lengths: Array) -> None:
        if (more := greatest(lengths) + 2 - len(self._by_length)) > 0:
            self._by_length = np.concatenate([self._by_length, np.full(more, -1, np.int32)])
        self._by_length[lengths] = shelves.add(sheet, True)
        self._usual.append((sheet, lengths))


def _signature(value: Any) -> Any:
    """Equal for partial functions that do the same, which themselves compare by identity."""
    if isinstance(value, partial):
        return _signature(value.func), tuple(map(_signature, value.args)), value.keywords
    return type(value), value  # a weight of 1 makes a table of integers, and 1.0 one of floats
