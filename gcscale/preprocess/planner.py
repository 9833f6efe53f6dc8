"""From crops to plans. Nothing here knows the rules that placed them."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.convention import Recipe, Source
from gcscale.core.derived.patch_plan import PatchPlan
from gcscale.core.plan import COLUMN, Arithmetic, Plan, Precision, Stages
from gcscale.core.rule import AxisRule, Rule, build_part
from gcscale.core.store.table_formula import TableWriter
from gcscale.core.store.table_index import RuleTables, Scaling, TableIndex
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable, greatest, least
from gcscale.core.types import Array, DataType
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.items import Finder, item_columns
from gcscale.preprocess.settings import Settings
from gcscale.preprocess.stages import TensorPart, blank_stages

_MAX_REGIMES = 1024
_WRITERS: dict[str | None, tuple[TableWriter, ...]] = {
    "cpu": (TableWriter.CPU,),
    "gles": (TableWriter.SAMPLES,),
    "cuda": (TableWriter.SAMPLES, TableWriter.STEPS),
}
_NO_SCALING = Scaling(0, 0, 0)


class _Regime(NamedTuple):
    """What the crops share whose sizes give one recipe (see `Convention.regime`)."""

    rules: tuple[AxisRule, AxisRule]  # x, y
    tables: tuple[RuleTables, RuleTables]
    dispatch: int  # an index into `Planner._dispatches`


class _Shared(NamedTuple):
    """What the items of one plan must share."""

    arithmetic: Arithmetic
    stages: tuple[Stages, ...]  # for each part
    first_sum: int


class Planner:
    """Plans for frames of one format and type. Safe across threads."""

    def __init__(self, settings: Settings, parts: list[TensorPart], channels: int) -> None:
        """`channels` is how many the frames have when the library that is imitated resizes them."""
        self._settings, self._parts, self._channels = settings, parts, channels
        stages = parts[0].stages
        self._src_type = DataType.F32 if settings.as_float else stages.src_type
        self._common = settings.convention.common_recipe(settings.info, self._source(1, 1))
        self._stages = cache(
            lambda rounding: tuple(replace(part.stages, rounding=rounding) for part in parts)
        )
        self._blank_stages = cache(blank_stages)
        self._widens = settings.info.widens
        # Whether the padding is stored as another value than the filter would make of it.
        self._exact_border = stages.border is not None or (
            stages.round_to_source and any(value % 1 for part in parts for value in part.stages.fill)
        )
        self._usual = _usual_scalings(settings)
        self._lock, self._has_planned = threading.Lock(), False
        self._forget()

    @property
    def store(self) -> TableStore:
        return self._index.store

    def uniform(self, crops: Crops, backend: str | None = None) -> Plan:
        """The plan for whole frames of one size, in one part."""
        lengths, scaled = crops.lengths[:, 0].tolist(), crops.scaled[:, 0].tolist()
        left, top = (0, 0) if crops.offsets is None else crops.offsets[:, 0].tolist()
        recipe = self._recipe(lengths, scaled)
        # Compiling the rules pays from the second size on.
        defers, self._has_planned = self._has_planned and backend == "cpu", True
        x = _visible(recipe.x, lengths[0], scaled[0], left, crops.canvas[1], defers)
        y = _visible(recipe.y, lengths[1], scaled[1], top, crops.canvas[0], defers)
        return Plan.of(x, y, _arithmetic(recipe), self._stages(recipe.rounding)[0], max(top, 0), max(left, 0))

    def plans(self, crops: Crops, grids: Array | None = None, backend: str | None = None) -> list[list[Plan]]:
        """For each part, a plan for each kind of arithmetic among the crops, of which there is at least one.

        `grids` are the columns and rows of each crop's patches, if the tensor holds patches.
        """
        with self._lock:
            try:
                return self._plans(crops, grids, backend)
            except BaseException:  # after Ctrl-C, the index and the store may not agree
                self._forget()
                raise

    def _plans(self, crops: Crops, grids: Array | None, backend: str | None) -> list[list[Plan]]:
        if len(self._regimes) > _MAX_REGIMES:
            self._forget()
        self._index.make_room()
        groups, dispatches = self._group(crops)
        patches, writers = self._settings.patches, () if self._settings.rotate else _WRITERS.get(backend, ())
        if self._parts[0].stages.src_type is DataType.S8:  # a GPU may sum it in integers, unlike the rules
            writers = writers[:1]
        finder = Finder(self._index, groups, self._exact_border, patches is None, writers)
        columns, formula, empty = item_columns(crops, finder)
        plans: list[list[Plan]] = [[] for _ in self._parts]
        if patches is not None and grids is not None:
            columns[COLUMN.slot], padding, spare = patches.slots(crops.visible()[1], grids)
            self._add_blanks(plans, padding, zero=False)
            self._add_blanks(plans, spare, zero=True)
        if empty is not None:
            self._add_blanks(plans, columns[COLUMN.slot, empty], zero=False)
            dispatches = {key: ~empty if some is None else some & ~empty for key, some in dispatches.items()}
        for index, members in dispatches.items():
            items = (columns if members is None else columns.compress(members, 1)).T
            arithmetic, stages, _ = self._dispatches[index]
            for part, each in zip(plans, stages, strict=True) if len(items) else ():
                plan = Plan(self._index.store, items, arithmetic, each, self._widens, formula)
                part.insert(0, plan if patches is None else PatchPlan(plan, patches.grid, crops.canvas))
        return plans

    def _add_blanks(self, plans: list[list[Plan]], slots: Array | None, zero: bool) -> None:
        """Images with nothing in them. An item is never empty, so each has a pixel of no weight."""
        if slots is None or not len(slots):
            return
        items = np.zeros((len(slots), len(COLUMN)), np.int32)
        items[:, COLUMN.slot] = slots
        for own, part in zip(plans, self._parts, strict=True):
            own.append(Plan(self._blank_store, items, _FLOAT, self._blank_stages(part.stages, zero), False))

    def _forget(self) -> None:
        self._index = TableIndex()
        self._regimes: dict[int, _Regime] = {}
        self._dispatches: list[_Shared] = []  # backends know the arithmetic and the stages by their identity
        self._blank_store = TableStore()
        self._blank_store.add(TableBatch.of(AxisTable(1, np.zeros(1, np.int32), np.zeros((1, 1)))))

    def _group(self, crops: Crops) -> tuple[list[Any], dict[int, Array | None]]:
        """The rules and tables that crops use, and their dispatches, each with which crops do: None for
        all."""
        settings, lengths, scaled = self._settings, crops.lengths, crops.scaled
        numbers = 0
        if not self._common:
            size = crops.canvas if crops.offsets is None else (scaled[1], scaled[0])
            numbers = settings.convention.regime(settings.info, (lengths[1], lengths[0]), size)
        groups: dict[Any, Any] = {}
        dispatches: dict[int, Any] = {}
        for number, members in _sort_by(numbers):
            regime = self._regimes.get(number)
            if regime is None:
                regime = self._add_regime(number, crops, 0 if members is None else int(members.argmax()))
            if members is None:
                return [(regime.rules, regime.tables, None)], {regime.dispatch: None}
            groups.setdefault(regime.tables, (regime.rules, []))[1].append(members)
            dispatches.setdefault(regime.dispatch, []).append(members)
        return (
            [(rules, tables, _join(masks, len(groups))) for tables, (rules, masks) in groups.items()],
            {index: _join(masks, len(dispatches)) for index, masks in dispatches.items()},
        )

    def _add_regime(self, number: int, crops: Crops, member: int) -> _Regime:
        lengths = crops.lengths[:, member].tolist()
        scaled = np.broadcast_to(crops.scaled, crops.lengths.shape)[:, member].tolist()
        recipe = self._common or self._recipe(lengths, scaled)
        dispatch = _Shared(
            _arithmetic(recipe), self._stages(recipe.rounding), _first_sum(recipe, lengths, scaled)
        )
        if dispatch not in self._dispatches:
            self._dispatches.append(dispatch)
        paired = recipe.arithmetic.product_shift > 0
        x, y = (
            self._index.tables_of(rule, usual, paired)
            for rule, usual in zip((recipe.x, recipe.y), self._usual, strict=True)
        )
        regime = _Regime((recipe.x, recipe.y), (x, y), self._dispatches.index(dispatch))
        return self._regimes.setdefault(number, regime)

    def _source(self, width: int, height: int) -> Source:
        return Source(height, width, self._channels, self._src_type, True)

    def _recipe(self, lengths: Sequence[int], scaled: Sequence[int]) -> Recipe:
        settings = self._settings
        return settings.convention.recipe(settings.info, self._source(*lengths), (scaled[1], scaled[0]))


_FLOAT = Arithmetic()


def _arithmetic(recipe: Recipe) -> Arithmetic:
    """A copy would allow no stages."""
    return _FLOAT if recipe.arithmetic.precision is Precision.COPY else recipe.arithmetic


def _usual_scalings(settings: Settings) -> list[Scaling]:
    """For x and for y, what square frames of any size are resized to and what shows of them, if that is one
    thing. One side of most other frames has the same."""
    crops = settings.geometry.place(np.array([[2000, 3001], [2000, 3001]]))
    scaled, (starts, ends) = np.broadcast_to(crops.scaled, (2, 2)), crops.visible()
    firsts = starts if crops.offsets is None else starts - crops.offsets
    if (scaled[:, 0] != scaled[:, 1]).any():
        return [_NO_SCALING] * 2
    return [Scaling(*axis) for axis in np.stack([scaled, firsts, ends - starts], 1)[..., 0].tolist()]


def _sort_by(numbers: Any) -> list[tuple[int, Array | None]]:
    """Each of the crops' numbers, which may be flags or one for all, with which crops have it: None for
    all."""
    if not isinstance(numbers, np.ndarray):
        return [(numbers, None)]
    if numbers.dtype.kind == "b":
        count = np.count_nonzero(numbers)
        return [(0, ~numbers), (1, numbers)] if 0 < count < len(numbers) else [(int(count > 0), None)]
    if (low := least(numbers)) == greatest(numbers):
        return [(low, None)]
    return [(number, numbers == number) for number in set(numbers.tolist())]


def _join(masks: list[Array], groups: int) -> Array | None:
    """Which crops are in any of them; None if they make the only one of the groups."""
    return None if groups == 1 else reduce(np.logical_or, masks)


def _first_sum(recipe: Recipe, lengths: Sequence[int], scaled: Sequence[int]) -> int:
    """What the first pass's weights sum to, where only a gain scales them. A dispatch's items must agree
    on it, because they share the second pass's border."""
    if recipe.arithmetic.gain == 1:
        return 1
    axis = int(recipe.arithmetic.y_first)
    return round((recipe.x, recipe.y)[axis](lengths[axis], scaled[axis]).unit)


def _visible(rule: AxisRule, length: int, scaled: int, offset: int, extent: int, defers: bool) -> AxisTable:
    """The table of the outputs that land on the canvas."""
    lengths = (length, scaled, 0, scaled) if scaled <= extent else (length, scaled, -offset, extent)
    return (
        rule.deferred(lengths)
        if defers and isinstance(rule, Rule) and rule.trace()
        else build_part(rule, lengths)
    )
