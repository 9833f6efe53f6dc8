"""From sizes and boxes to plans."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.convention import AxisRule, Recipe, Source
from gcscale.core.plan import COLUMN, Arithmetic, Plan, Precision, Stages
from gcscale.core.table_index import RuleTables, Scaling, TableIndex
from gcscale.core.table_store import TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array, DataType, InterpolationPolicy
from gcscale.preprocess.geometry import Pieces, centred
from gcscale.preprocess.settings import Settings
from gcscale.preprocess.sources import SourceFormat

_MAX_REGIMES = 1024
_AREA, _NEAREST = InterpolationPolicy.AREA, InterpolationPolicy.NEAREST_NEIGHBOR
# Pairs of `Item` columns, x and then y.
_TABLES, _CORNERS, _OFFSETS = (slice(x, x + 2) for x in (COLUMN.x_table, COLUMN.src_left, COLUMN.left))


class _Regime(NamedTuple):
    tables: tuple[RuleTables, RuleTables]  # x, y
    dispatch: int  # an index into `Planner._dispatches`


class Planner:
    """Plans for frames of one format and type. Safe across threads."""

    def __init__(self, settings: Settings, source: SourceFormat, src_type: DataType) -> None:
        self._settings, self._source, self._src_type = settings, source, src_type
        self._common = settings.convention.common_recipe(settings.info, self._described(1, 1))
        self._stages = cache(partial(settings.stages, source, src_type))
        policy = settings.info.interpolation_policy
        self._widens = policy is _AREA or (settings.info.antialias and policy is not _NEAREST)
        self._lock = threading.Lock()
        self._forget()

    @property
    def atlas(self) -> TableStore:
        return self._index.store

    def uniform(self, pieces: Pieces) -> Plan:
        """The plan for whole frames of one size."""
        geometry, lengths = self._settings.geometry, pieces.lengths[:, 0].tolist()
        scaled, (left, top) = geometry.locate(pieces, 0)
        if left > 0 or top > 0 or scaled[0] < geometry.size[1] or scaled[1] < geometry.size[0]:
            self._settings.check_padding(self._src_type)
        recipe = self._recipe(lengths, scaled)
        x = _visible(recipe.x, lengths[0], scaled[0], left, geometry.size[1])
        y = _visible(recipe.y, lengths[1], scaled[1], top, geometry.size[0])
        return Plan.of(x, y, *self._dispatch(recipe), max(top, 0), max(left, 0))

    def ragged(self, pieces: Pieces) -> list[Plan]:
        """A plan for each kind of arithmetic among the pieces, of which there is at least one."""
        extent = self._settings.geometry.extent
        if pieces.overhang or (pieces.scaled is not None and (pieces.scaled < extent).any()):
            self._settings.check_padding(self._src_type)
        with self._lock:
            try:
                return self._ragged(pieces)
            except BaseException:  # after Ctrl-C, the tables and the store may not agree
                self._forget()
                raise

    def _ragged(self, pieces: Pieces) -> list[Plan]:
        if len(self._regimes) > _MAX_REGIMES:
            self._forget()
        self._index.make_room()
        atlas, dispatches, items = self._index.store, self._dispatches, self._blank(pieces)
        numbers = 0 if self._common else self._regime_numbers(pieces)
        if not isinstance(numbers, np.ndarray):
            regime = self._regimes.get(numbers) or self._add_regime(numbers, pieces, 0)
            self._fill(items.T, pieces, regime.tables)
            return [Plan(atlas, items, *dispatches[regime.dispatch][0])]
        regimes = {
            number: self._regimes.get(number)
            or self._add_regime(number, pieces, (numbers == number).argmax())
            for number in set(numbers.tolist())
        }
        for tables, members in _grouped(numbers, {at: each.tables for at, each in regimes.items()}):
            if members is None:
                self._fill(items.T, pieces, tables)
            else:
                items[members] = self._fill(items[members].T, pieces.select(members), tables).T
        return [
            Plan(
                atlas,
                items if members is None else items.compress(members, 0),
                *dispatches[at][0],
            )
            for at, members in _grouped(numbers, {at: each.dispatch for at, each in regimes.items()})
        ]

    def _forget(self) -> None:
        self._index = TableIndex()
        self._blanks = np.zeros((2, 0, len(COLUMN)), np.int32)
        self._regimes: dict[int, _Regime] = {}
        # Each with its `_first_sum`. Backends know the arithmetic and the stages by their identity.
        self._dispatches: list[tuple[tuple[Arithmetic, Stages, bool], int]] = []

    def _blank(self, pieces: Pieces) -> Array:
        """Items with only their frames and slots."""
        count = pieces.lengths.shape[1]
        if count > self._blanks.shape[1]:
            self._blanks = np.zeros((2, count, len(COLUMN)), np.int32)  # for boxes, and for frames
            self._blanks[:, :, COLUMN.slot] = self._blanks[1, :, COLUMN.frame] = np.arange(count)
        items: Array = self._blanks[int(pieces.corners is None), :count].copy()
        return items

    def _fill(self, columns: Array, pieces: Pieces, tables: tuple[RuleTables, RuleTables]) -> Array:
        """Write the rest of each item."""
        corners, lengths, scaled, cut = pieces.corners, pieces.lengths, pieces.scaled, None
        if corners is not None:
            if pieces.overhang:
                # Of a box, only the part in the frame is read: at least a pixel, if only with no weight.
                starts = np.minimum(np.maximum(corners, 0), pieces.frame_sizes - 1)
                inside = np.maximum(np.minimum(corners + lengths, pieces.frame_sizes) - starts, 1)
                corners, cut = starts, (corners - starts, inside)
            columns[_CORNERS] = corners
        if scaled is not None:
            columns[_OFFSETS] = np.maximum(self._settings.geometry.extent - scaled, 0) >> 1
        scaling = None if scaled is None else _scaling(scaled, self._settings.geometry.extent)
        if tables[0] is tables[1]:
            columns[_TABLES] = tables[0].find(self._index, lengths, scaling, cut)
            return columns
        for axis in (0, 1):
            own = scaling and Scaling(*[each[axis] for each in scaling]), cut and (cut[0][axis], cut[1][axis])
            columns[COLUMN.x_table + axis] = tables[axis].find(self._index, lengths[axis], *own)
        return columns

    def _regime_numbers(self, pieces: Pieces) -> Any:
        settings, lengths, scaled = self._settings, pieces.lengths, pieces.scaled
        size = settings.geometry.size if scaled is None else (scaled[1], scaled[0])
        return settings.convention.regime(settings.info, (lengths[1], lengths[0]), size)

    def _add_regime(self, number: int, pieces: Pieces, member: Any) -> _Regime:
        geometry = self._settings.geometry
        lengths, scaled = pieces.lengths[:, member].tolist(), geometry.locate(pieces, member)[0]
        recipe = self._common or self._recipe(lengths, scaled)
        dispatch = (*self._dispatch(recipe), self._widens), _first_sum(recipe, lengths, scaled)
        packs = recipe.arithmetic.product_shift > 0
        if dispatch not in self._dispatches:
            self._dispatches.append(dispatch)
        x, y = (
            self._index.tables_of(rule, _scaling(geometry.short_side or extent, extent), packs)
            for rule, extent in zip((recipe.x, recipe.y), geometry.size[::-1], strict=True)
        )
        return self._regimes.setdefault(number, _Regime((x, y), self._dispatches.index(dispatch)))

    def _described(self, width: int, height: int) -> Source:
        # The chain of library calls drops alpha before it resizes.
        return Source(height, width, min(len(self._source.loaded), 3), self._src_type, True)

    def _recipe(self, lengths: Sequence[int], scaled: Sequence[int]) -> Recipe:
        settings = self._settings
        return settings.convention.recipe(settings.info, self._described(*lengths), (scaled[1], scaled[0]))

    def _dispatch(self, recipe: Recipe) -> tuple[Arithmetic, Stages]:
        # A copy would allow no stages.
        arithmetic = Arithmetic() if recipe.arithmetic.precision is Precision.COPY else recipe.arithmetic
        return arithmetic, self._stages(recipe.rounding)


def _scaling(scaled: Any, extent: Any) -> Scaling:
    """Only the outputs that land in the model's input."""
    return Scaling(scaled, np.maximum(-centred(extent - scaled), 0), np.minimum(scaled, extent))


def _first_sum(recipe: Recipe, lengths: Sequence[int], scaled: Sequence[int]) -> int:
    """What the first pass's weights sum to, where only a gain scales them. A dispatch's items must agree
    on it, because they share the second pass's border."""
    if recipe.arithmetic.gain == 1:
        return 1
    axis = int(recipe.arithmetic.y_first)
    return round((recipe.x, recipe.y)[axis](lengths[axis], scaled[axis]).unit)


def _visible(rule: AxisRule, length: int, scaled: int, offset: int, extent: int) -> AxisTable:
    """The table of the outputs that land in the model's input."""
    table = rule(length, scaled)
    if scaled <= extent:
        return table
    part = table.part(-offset, extent - offset)
    return replace(part, starts=part.starts.copy(), weights=part.weights.copy())  # frees the rest


def _grouped(numbers: Array, values: dict[int, Any]) -> list[tuple[Any, Array | None]]:
    """Each distinct value, and which of `numbers` have it: None for all."""
    distinct = set(values.values())
    if len(distinct) == 1:
        return [(distinct.pop(), None)]
    members: dict[Any, Array] = {}
    for number, value in values.items():
        members[value] = members[value] | (numbers == number) if value in members else numbers == number
    return list(members.items())
