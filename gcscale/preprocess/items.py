"""The items of a plan, for many crops at once: what each reads, by which tables, and where it lands."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.plan import COLUMN
from gcscale.core.rule import AxisRule, Rule
from gcscale.core.store.table_formula import TableFormula, TableWriter, Writing, find_writing
from gcscale.core.store.table_index import RuleTables, Scaling, TableIndex
from gcscale.core.tables import greatest
from gcscale.core.types import Array
from gcscale.preprocess.geometry import Crops

# Pairs of an item's columns, x and then y.
_TABLES, _CORNERS, _OFFSETS = (slice(x, x + 2) for x in (COLUMN.x_table, COLUMN.src_left, COLUMN.left))
_PLAIN_REACH = 6  # in pixels: more than any filter reads beside an output's centre unless it is widened


@dataclass(slots=True, eq=False)
class _Spans:
    """Stretches of one axis, or of both. The arrays have one shape.

    `lengths` pixels are resized to `scaled`, and outputs `first` to `end` of those are wanted.
    """

    lengths: Array
    scaled: Array
    first: Array
    end: Array
    # Of a box that overhangs, only `inside` pixels are in the frame, and it starts `shift` after the first.
    shift: Array | None
    inside: Array | None
    low: Array | None  # the edges of a box with fractions
    high: Array | None

    def __getitem__(self, index: Any) -> "_Spans":
        values = [getattr(self, name) for name in self.__slots__]
        return _Spans(*[None if each is None else each[index] for each in values])  # type: ignore[arg-type]


class Finder(NamedTuple):
    """Where tables are found."""

    table_index: TableIndex
    # The x and y rules and tables of some crops, and which crops those are: None for all.
    groups: list[tuple[tuple[AxisRule, AxisRule], tuple[RuleTables, RuleTables], Array | None]]
    exact_border: bool  # whether outputs that see only padding must be left to the plan's border
    narrows: bool  # whether they may be
    writers: tuple[TableWriter, ...]  # those that tables may be left to

    def find_writing(self, has_edges: bool) -> Writing | None:
        """None unless the tables of all crops can be described by one `TableFormula`."""
        (x, y), _, members = self.groups[0]
        if self.writers and members is None and isinstance(x, Rule) and isinstance(y, Rule):
            return find_writing(x, y, self.writers, has_edges)
        return None

    def tables(self, spans: _Spans) -> Array:
        """For spans with a row of x and a row of y. It may narrow them to the outputs that see the frame."""
        (rules, tables, members) = self.groups[0]
        if members is None and tables[0] is tables[1]:
            return self._find(spans, rules[0], tables[0])
        found = np.empty(spans.lengths.shape, np.int32)
        for axis in (0, 1):
            found[axis] = self._axis_tables(spans[axis], axis)
        return found

    def _axis_tables(self, spans: _Spans, axis: int) -> Array:
        found = np.empty(len(spans.lengths), np.int32)
        for rules, tables, members in self.groups:
            if members is None:
                return self._find(spans, rules[axis], tables[axis])
            own = spans[members]
            found[members] = self._find(own, rules[axis], tables[axis])
            spans.first[members], spans.end[members] = own.first, own.end
        return found

    def _find(self, spans: _Spans, rule: AxisRule, tables: RuleTables) -> Array:
        if spans.inside is None or not self.narrows:
            return self._look_up(spans, tables)
        if isinstance(rule, Rule) and greatest(spans.lengths - 2 * spans.inside) > 0:
            _narrow_by_reach(spans, rule.spread / 2)
        found = self._look_up(spans, tables)
        if not self.exact_border:
            return found
        overhangs = (spans.inside != spans.lengths) | (spans.shift != 0)
        for at in map(tuple, np.argwhere(overhangs)):
            live = np.flatnonzero(self.table_index.store.table(found[at]).weights.any(axis=1))
            first, end = (live[0], live[-1] + 1) if len(live) else (0, 0)
            spans.first[at], spans.end[at] = (
                spans.first[at] + first,
                min(spans.first[at] + end, spans.end[at]),
            )
        return self._look_up(spans, tables)

    def _look_up(self, spans: _Spans, tables: RuleTables) -> Array:
        """An empty span gets some table, which is not used."""
        first = np.minimum(spans.first, spans.scaled - 1)
        scaling = Scaling(spans.scaled, first, np.maximum(spans.end - first, 1))
        cut = None if spans.shift is None or spans.inside is None else (spans.shift, spans.inside)
        edges = None if spans.low is None or spans.high is None else (spans.low, spans.high)
        return tables.find(self.table_index, spans.lengths, scaling, cut, edges)


def item_columns(crops: Crops, finder: Finder) -> tuple[Array, TableFormula | None, Array | None]:
    """A row for each field of `Item`, with a column for each crop; the tables that are only described;
    and which crops have nothing to show, if any."""
    columns = _numbered(crops.lengths.shape[1]).copy()
    if crops.frames is not None:
        columns[COLUMN.frame] = crops.frames
    if crops.flips is not None:
        columns[COLUMN.flip] = crops.flips
    if crops.corners is not None:
        columns[_CORNERS] = crops.corners
    (_, (x_tables, y_tables), members) = finder.groups[0]
    if crops.offsets is None and crops.edges is None and not crops.overhang and members is None:
        # Whole lengths, stretched to the canvas: the tables are found by length alone.
        if x_tables is y_tables:
            columns[_TABLES] = x_tables.find(finder.table_index, crops.lengths)
        else:
            columns[COLUMN.x_table] = x_tables.find(finder.table_index, crops.lengths[0])
            columns[COLUMN.y_table] = y_tables.find(finder.table_index, crops.lengths[1])
        return columns, None, None
    spans, origins, formula = *_spans(crops, columns[_CORNERS]), None
    are_new = crops.offsets is not None or crops.edges is not None
    has_new_tables = are_new or TableWriter.CPU not in finder.writers
    if has_new_tables and (writing := finder.find_writing(crops.edges is not None)):
        formula = _describe(spans, writing, finder, columns[_TABLES])
    else:
        columns[_TABLES] = finder.tables(spans)
    columns[_OFFSETS] = spans.first + origins
    if crops.flips is not None:
        columns[COLUMN.left] = np.where(
            crops.flips, _mirrors(crops) - origins[0] - spans.end[0], columns[COLUMN.left]
        )
    if not crops.overhang:
        return columns, formula, None
    empty = spans.end <= spans.first
    return columns, formula, empty[0] | empty[1] if np.count_nonzero(empty) else None


def _describe(spans: _Spans, writing: Writing, finder: Finder, tables: Array) -> TableFormula:
    """The formula of all the spans. `tables` is set to name them in it, or in the store where they do not
    suit a formula."""
    lengths = np.array([spans.lengths, spans.scaled, spans.first, spans.end - spans.first])
    on_gpu, cuts, edges = writing.writer is not TableWriter.CPU, None, None
    if spans.low is not None:
        edges = np.array([spans.low, spans.high]).reshape(2, -1)
    if on_gpu and spans.inside is not None:
        cuts = np.array([spans.shift, spans.inside]).reshape(2, -1)
    elif edges is not None:
        cuts = np.array([0 * spans.lengths, spans.lengths]).reshape(2, -1)
    formula = TableFormula(writing, lengths.reshape(4, -1), cuts, edges)
    tables[...] = _formula_indices(tables.shape[1])
    unfit = formula.unfit
    if spans.inside is not None and (finder.exact_border or not on_gpu):
        cut = ((spans.inside != spans.lengths) | (spans.shift != 0)).ravel()
        unfit = cut if unfit is None else unfit | cut
    if unfit is not None:
        members = np.s_[:, unfit.reshape(2, -1).any(axis=0)]
        own = spans[members]
        tables[members] = finder.tables(own)
        spans.first[members], spans.end[members] = own.first, own.end
    return formula


def _mirrors(crops: Crops) -> Array:
    """For each crop, the sum of an x on the canvas and the x that a flip takes it to."""
    starts, ends = crops.visible()
    sums: Array = starts[0] + ends[0]
    return sums


def _spans(crops: Crops, corners: Array) -> tuple[_Spans, Array]:
    """Also where on the canvas each one's output 0 would lie. `corners` are moved into their frames."""
    lengths, (starts, ends) = crops.lengths, crops.visible()
    origins = starts if crops.offsets is None else crops.offsets
    shift = inside = None
    if crops.overhang:
        # Of a box, only the part in the frame is read: at least a pixel, if only with no weight.
        read = np.minimum(np.maximum(corners, 0), crops.frame_sizes - 1)
        inside = np.maximum(np.minimum(corners + lengths, crops.frame_sizes) - read, 1)
        shift, corners[...] = corners - read, read
    low, high = (None, None) if crops.edges is None else crops.edges
    scaled = ends if crops.offsets is None else crops.scaled
    return _Spans(lengths, scaled, starts - origins, ends - origins, shift, inside, low, high), origins


def _narrow_by_reach(spans: _Spans, radius: float) -> None:
    """Drop outputs that lie too far out to see the frame, so that a vast box needs no vast table."""
    assert spans.shift is not None and spans.inside is not None
    low = 0 if spans.low is None else spans.low
    step = (spans.lengths if spans.high is None else spans.high - low) / spans.scaled
    # One more output covers any sampling grid, and a fixed-point grid drifts by up to a 2,048th.
    reach = (radius + 1) * step + _PLAIN_REACH + spans.scaled / 2048
    first, end = (-spans.shift - low - reach) / step, (spans.inside - spans.shift - low + reach) / step
    spans.first[...] = np.clip(np.floor(first), spans.first, spans.end - 1)
    spans.end[...] = np.minimum(np.maximum(np.ceil(end), spans.first + 1), spans.end)


@lru_cache(8)
def _numbered(count: int) -> Array:
    """Items with only their slots."""
    columns = np.zeros((len(COLUMN), count), np.int32)
    columns[COLUMN.slot] = np.arange(count)
    return columns


@lru_cache(8)
def _formula_indices(count: int) -> Array:
    """A row for x and one for y."""
    return ~np.arange(2 * count, dtype=np.int32).reshape(2, count)
