"""From sizes and boxes to plans."""

import threading
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.atlas import Sheet, TableAtlas
from gcscale.core.errors import ArgumentError
from gcscale.core.kernel_info import AxisRule, Source
from gcscale.core.plan import Arithmetic, Item, Plan, Precision, RaggedPlan, Stages
from gcscale.core.tables import AxisTable, Taps
from gcscale.core.types import Array, BorderMode, DataType
from gcscale.core.validation import MAX_SIDE
from gcscale.preprocess.geometry import Fit
from gcscale.preprocess.settings import Settings
from gcscale.preprocess.sources import SourceFormat

MAX_ATLAS_BYTES = 64 << 20
_TABLE_OVERHEAD_BYTES = 600
_RECENT_SLOTS = 8191  # a prime, so that lengths below it never share a slot

# A table's key packs its rule and the lengths before and after resizing.
_LENGTH_BITS = (2 * MAX_SIDE).bit_length()
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1


class Pieces(NamedTuple):
    """The rectangles to resize. Arrays have rows y and x, and a column for each piece or one for all."""

    frame_sizes: Array
    corners: Array
    lengths: Array
    scaled: Array
    offsets: Array


class _Rule(NamedTuple):
    """How one axis gets its tables."""

    build: AxisRule
    extent: int  # of the model's input
    packs: bool  # whether a weight may hold two, as `Arithmetic.product_shift` allows

    def visible(self, length: int, scaled: int, offset: int) -> AxisTable:
        """The table of the outputs that land in the model's input."""
        table = self.build(length, scaled)
        if scaled <= self.extent:
            return table
        part = table.part(-offset, self.extent - offset)
        return replace(part, starts=part.starts.copy(), weights=part.weights.copy())  # frees the rest

    def padded(self, table: AxisTable, shift: int, inside: int) -> AxisTable:
        """Move the taps by `shift`, and give those that then miss the `inside` pixels to the fill."""
        padded = Taps(table.starts + shift, table.weights).table(inside, BorderMode.CONSTANT)
        if padded.outside is None or not self.packs:
            return padded
        # On a row of fill, the sum of the two weights gives the same byte as they do apart.
        return replace(padded, outside=(padded.outside & 0xFFFF) + (padded.outside >> 16))


class _Recipe(NamedTuple):
    rules: tuple[_Rule, _Rule]  # y, x
    arithmetic: Arithmetic
    stages: Stages


def place(settings: Settings, frame_sizes: Array, boxes: tuple[Array, Array] | None = None) -> Pieces:
    corners, lengths = boxes or (np.zeros_like(frame_sizes), frame_sizes)
    geometry = settings.geometry
    scaled = geometry.scaled(lengths)
    if geometry.fit is Fit.CENTER_CROP and scaled.max(initial=0) > MAX_SIDE:
        index = int(scaled.max(axis=0).argmax())
        raise ArgumentError(
            f"{'box' if boxes else 'frame'} {index} would grow to {tuple(scaled[:, index].tolist())} before "
            f"it is cropped, past the limit of {MAX_SIDE:,} a side; crop it first"
        )
    return Pieces(frame_sizes, corners, lengths, scaled, geometry.offsets(scaled))


class Planner:
    """Plans for frames of one format and type. Safe across threads."""

    def __init__(self, settings: Settings, source: SourceFormat, src_type: DataType) -> None:
        self._settings, self._source, self._src_type = settings, source, src_type
        self._lock = threading.Lock()
        self._start_atlas()

    def uniform(self, pieces: Pieces) -> Plan:
        """The plan for whole frames of one size."""
        lengths, scaled, offsets = (part[:, 0].tolist() for part in pieces[2:])
        recipe = self._make_recipe(lengths, scaled)
        y, x = map(_Rule.visible, recipe.rules, lengths, scaled, offsets)
        return Plan(x, y, recipe.arithmetic, recipe.stages, max(offsets[0], 0), max(offsets[1], 0))

    def ragged(self, pieces: Pieces, one_frame: bool) -> list[RaggedPlan]:
        """A plan for each kind of arithmetic among the pieces, of which there is at least one."""
        frame_sizes, corners, lengths, scaled, offsets = pieces
        overhanging = (corners < 0) | (corners + lengths > frame_sizes)
        with self._lock:
            if self._atlas_bytes > MAX_ATLAS_BYTES:
                self._start_atlas()
            atlas, recipes, group_of_recipe = self._atlas, self._recipes, self._groups
            recipe_of = self._find_recipes(lengths, scaled)
            keys = (lengths << _LENGTH_BITS) + scaled + self._rule_keys.take(recipe_of, axis=1).reshape(2, -1)
            slots = keys % _RECENT_SLOTS
            tables = self._recent_tables.take(slots)
            missing = (self._recent_keys.take(slots) != keys) | overhanging
            if missing.any():
                # Of a box, only the part in the frame is read: at least a pixel, if only with no weight.
                starts = np.minimum(np.maximum(corners, 0), frame_sizes - 1)
                inside = np.maximum(np.minimum(corners + lengths, frame_sizes) - starts, 1)
                wanted = (part[missing].tolist() for part in (keys, offsets, corners - starts, inside))
                tables[missing] = list(map(self._find_table, *wanted))
                corners, found = starts, missing & ~overhanging
                # Where two keys share a slot NumPy keeps the last, in both arrays.
                self._recent_keys[slots[found]], self._recent_tables[slots[found]] = (
                    keys[found],
                    tables[found],
                )

        count = keys.shape[1]
        items = np.empty((count, Item.COLUMNS), np.int32)
        columns = items.T
        columns[Item.SLOT] = np.arange(count)
        columns[Item.FRAME] = 0 if one_frame else columns[Item.SLOT]
        columns[Item.Y_TABLE], columns[Item.X_TABLE] = tables
        columns[Item.SRC_TOP], columns[Item.SRC_LEFT] = corners
        columns[Item.TOP], columns[Item.LEFT] = np.maximum(offsets, 0)
        if isinstance(recipe_of, int):
            return [RaggedPlan(atlas, items, recipes[recipe_of].arithmetic, recipes[recipe_of].stages)]
        groups = np.array(group_of_recipe)[recipe_of]
        return [
            RaggedPlan(atlas, items[groups == group], recipes[group].arithmetic, recipes[group].stages)
            for group in np.flatnonzero(np.bincount(groups)).tolist()
        ]

    def _start_atlas(self) -> None:
        """Calls that are still running keep the old one alive."""
        self._atlas, self._atlas_bytes = TableAtlas(), 0
        self._index: dict[int | tuple[int, int, int], int] = {}
        # The index again, in a form that hundreds of keys can be looked up in at once.
        self._recent_keys, self._recent_tables = np.full(_RECENT_SLOTS, -1), np.zeros(_RECENT_SLOTS, np.int32)
        self._recipes: list[_Recipe] = []
        self._recipe_of_regime: dict[int, int] = {}
        self._groups: list[int] = []  # for each recipe, the first that can share a dispatch with it
        self._group_of: dict[tuple[Arithmetic, Stages], int] = {}
        self._rules: list[_Rule] = []
        self._signatures: list[Any] = []
        self._rule_keys: Array = np.zeros((2, 0), np.int64)  # a column for each recipe

    def _find_recipes(self, lengths: Array, scaled: Array) -> "int | Array":
        """Each piece's index into `_recipes`, or one for all."""
        settings = self._settings
        regimes = settings.convention.regime(settings.info, (lengths[0], lengths[1]), (scaled[0], scaled[1]))
        if not np.ndim(regimes):
            return self._find_recipe(int(regimes), lengths[:, 0], scaled[:, 0])
        recipe_of = np.empty(len(regimes), np.int64)
        for regime in set(regimes.tolist()):
            members = regimes == regime
            first = members.argmax()
            recipe_of[members] = self._find_recipe(regime, lengths[:, first], scaled[:, first])
        return recipe_of

    def _find_recipe(self, regime: int, lengths: Array, scaled: Array) -> int:
        if regime not in self._recipe_of_regime:
            recipe, index = self._make_recipe(lengths.tolist(), scaled.tolist()), len(self._recipes)
            shared = (recipe.arithmetic, recipe.stages)
            self._groups.append(self._group_of.setdefault(shared, index))
            self._rule_keys = np.column_stack([self._rule_keys, list(map(self._rule_key, recipe.rules))])
            self._recipes.append(recipe)
            self._recipe_of_regime[regime] = index
        return self._recipe_of_regime[regime]

    def _rule_key(self, rule: _Rule) -> int:
        """Both axes and several regimes often have one rule, and then share its tables."""
        signature = (_signature(rule.build), *rule[1:])
        if signature not in self._signatures:
            self._signatures.append(signature)
            self._rules.append(rule)
        return self._signatures.index(signature) << 2 * _LENGTH_BITS

    def _make_recipe(self, lengths: list[int], scaled: list[int]) -> _Recipe:
        settings = self._settings
        # The chain of library calls drops alpha before it resizes.
        source = Source(lengths[0], lengths[1], min(len(self._source.loaded), 3), self._src_type, True)
        recipe = settings.convention.recipe(settings.info, source, (scaled[0], scaled[1]))
        # A copy would allow no stages.
        arithmetic = Arithmetic() if recipe.arithmetic.precision is Precision.COPY else recipe.arithmetic
        (height, width), packs = settings.geometry.size, arithmetic.product_shift > 0
        rules = _Rule(recipe.y, height, packs), _Rule(recipe.x, width, packs)
        return _Recipe(rules, arithmetic, settings.stages(self._source, self._src_type, recipe.rounding))

    def _find_table(self, key: int, offset: int, shift: int, inside: int) -> int:
        """There are `inside` pixels of the frame to read; the box starts `shift` after the first."""
        length, scaled = key >> _LENGTH_BITS & _LENGTH_MASK, key & _LENGTH_MASK
        overhangs = shift != 0 or inside != length
        name = (key, shift, inside) if overhangs else key
        if name not in self._index:
            rule, whole = self._rules[key >> 2 * _LENGTH_BITS], self._index.get(key)
            table = rule.visible(length, scaled, offset) if whole is None else self._atlas.table(whole)
            if overhangs:
                table = rule.padded(table, shift, inside)
            self._index[name] = self._atlas.add(Sheet.of(table))
            self._atlas_bytes += table.weights.nbytes + table.starts.nbytes + _TABLE_OVERHEAD_BYTES
        return self._index[name]


def _signature(value: Any) -> Any:
    """Equal for partial functions that do the same, which themselves compare by identity."""
    if isinstance(value, partial):
        return _signature(value.func), tuple(map(_signature, value.args)), value.keywords
    return value
