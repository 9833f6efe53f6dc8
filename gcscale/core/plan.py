"""What a backend executes: two weight tables, how to round, and the load and store stages.

For each output pixel, a backend does exactly this (`core/reference.py` is the definition):

1. load: read source pixels, convert YUV to RGB, premultiply alpha or lay it over a background;
2. filter: one pass per axis, as `Arithmetic` says;
3. store: round to the source type if asked, undo the premultiplication, put `fill` outside the
   content, pick channels, apply gain and bias, encode, mirror.
"""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.pixel_formats import PixelFormat, YuvMatrix
from gcscale.core.store.table_formula import TableFormula
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable, identity
from gcscale.core.types import Array, DataType
from gcscale.support.cache import hashed_once


class Precision(Enum):
    __hash__ = object.__hash__  # as for DataType

    COPY = "copy"  # one tap, moved bit for bit; no `outside` weights, and no stage but `fill`
    FLOAT = "float"  # float32 (float64 for float64) in any order; 8-bit data may use fixed point instead
    STRICT = "strict"  # float32 weights; each product and each sum is rounded, taps in ascending order
    FIXED = "fixed"  # int32 weights and sums, on 8-bit sources


@dataclass(frozen=True)
class Descale:
    """How a fixed-point pass ends: (sum + bias) >> shift."""

    shift: int = 0
    bias: int = 0

    @staticmethod
    def rounding(shift: int) -> "Descale":
        return Descale(shift, 1 << shift >> 1)


@hashed_once
@dataclass(frozen=True)
class Arithmetic:
    """How the two passes round. Their order binds a backend only if `ordered`."""

    precision: Precision = Precision.FLOAT
    y_first: bool = False
    # The first pass is stored in the source's type: clamped, and for FLOAT rounded half up.
    narrow_between: bool = False
    first: Descale = Descale()
    second: Descale = Descale()
    # FIXED: each product of the second pass is shifted right before it is summed. Products cannot be
    # merged then, so a weight's low and high 16 bits are two weights on the same input.
    product_shift: int = 0
    gain: float = 1.0  # STRICT: a float32 factor on the final sum

    @property
    def ordered(self) -> bool:
        rounds = self.narrow_between or self.first.shift > 0 or self.product_shift > 0
        return rounds or self.precision is Precision.STRICT


class Rounding(Enum):
    __hash__ = object.__hash__

    HALF_EVEN = "half_even"
    HALF_AWAY = "half_away"


@hashed_once
@dataclass(frozen=True)
class Stages:
    """Everything round the filter. Types are plain, never quantised."""

    src_type: DataType
    dst_type: DataType
    # Both or neither. YUV is loaded as RGB in `src_type`: uint8, or uint16 in which white is 255 * 256.
    pixel_format: PixelFormat | None = None
    yuv: YuvMatrix | None = None
    # The last channel is straight alpha. FIXED does it in 8 bits as Pillow does; FLOAT filters
    # colour * alpha and divides by the filtered alpha, giving 0 where that is not positive.
    alpha: bool = False
    # With `alpha`, on four channels of uint8: each colour is laid over this one and rounded, and stays so.
    background: tuple[int, ...] | None = None
    # The source value under `outside` weights and outside the content: one, or one per loaded channel.
    fill: tuple[float, ...] = (0.0,)
    # What is encoded outside the content, if not `fill` with gain and bias: one, or one per stored channel.
    border: tuple[float, ...] | None = None
    round_to_source: bool = False  # round and saturate to the source's type first, as a separate call would
    channel_order: tuple[int, ...] | None = None  # the loaded channel behind each stored one (4 at most)
    gain: tuple[float, ...] = (1.0,)  # one, or one per stored channel (4 at most)
    bias: tuple[float, ...] = (0.0,)
    rounding: Rounding = Rounding.HALF_EVEN  # an integer is saturate(round(value) + zero_point)
    zero_point: int = 0
    peak: int | None = None  # where `round_to_source` saturates, for samples with fewer bits than their type

    @property
    def mixes_channels(self) -> bool:
        """Whether channels meet or are treated differently, apart from their fill."""
        varies = self.channel_order is not None or len(self.gain) > 1 or len(self.bias) > 1
        return varies or self.alpha or self.yuv is not None

    @property
    def premultiplies(self) -> bool:
        return self.alpha and self.background is None

    @property
    def element_type(self) -> DataType:
        """Of the source's memory."""
        return self.src_type if self.pixel_format is None else self.pixel_format.data_type

    @property
    def source_limits(self) -> tuple[float, float]:
        low, high = self.src_type.limits
        return low, self.peak or high

    @property
    def affine(self) -> bool:
        return any(gain != 1 for gain in self.gain) or any(self.bias)


class Item(NamedTuple):
    """One row of `Plan.items`: one resize. Every backend derives its layout from these fields."""

    frame: int = 0  # which source image
    slot: int = 0  # which image of the destination batch
    x_table: int = 0  # see `Plan.table`
    y_table: int = 0
    src_left: int = 0  # added to the table's starts; every tap then lies in the frame
    src_top: int = 0
    left: int = 0  # where the content lies in the destination
    top: int = 0
    flip: int = 0  # if not zero, the content is mirrored left to right, in place, as it is stored


COLUMN = Item(*range(len(Item._fields)))  # where each field lies in a row: `items[:, COLUMN.slot]`


class Plan:
    """Resizes into one batch. Each item's content, as large as its two tables, lies within its
    destination image, and the rest of that image is `stages.fill`.

    A *uniform* plan has one item, which serves every image of the batch and whose content may be empty.
    Only such a plan has `x`, `y`, `top`, `left` and `flip`. Any other has an item for each image that it
    writes: crops of a frame, or frames of mixed sizes.

    A plan never changes, so a backend may keep what it makes of one that it is handed again.
    """

    x: AxisTable
    y: AxisTable
    top: int
    left: int
    flip: bool
    uniform = False
    widens = True
    formula: TableFormula | None = None

    def __init__(
        self,
        tables: TableStore,
        items: Array,
        arithmetic: Arithmetic,
        stages: Stages,
        widens: bool = True,
        formula: TableFormula | None = None,
    ) -> None:
        """`widens` is a hint: whether tables that shrink more have more taps. A `formula` stands for
        tables that have not been built."""
        self.tables, self.items, self.formula = tables, items, formula
        self.arithmetic, self.stages, self.widens = arithmetic, stages, widens

    @classmethod
    def of(
        cls,
        x: AxisTable,
        y: AxisTable,
        arithmetic: Arithmetic,
        stages: Stages,
        top: int = 0,
        left: int = 0,
        flip: bool = False,
    ) -> "Plan":
        """A uniform plan. Every new size makes one, so `tables` and `items` wait until they are asked for."""
        plan = cls.__new__(cls)
        plan.x, plan.y, plan.top, plan.left, plan.flip = x, y, top, left, flip
        plan.arithmetic, plan.stages, plan.uniform = arithmetic, stages, True
        return plan

    @classmethod
    def copying(cls, width: int, height: int, data_type: DataType) -> "Plan":
        """Moves every element bit for bit: only the layout can change."""
        return cls.of(
            identity(width), identity(height), Arithmetic(Precision.COPY), Stages(data_type, data_type)
        )

    @cached_property
    def tables(self) -> TableStore:
        store = TableStore()
        store.add(TableBatch.of(self.x))
        store.add(TableBatch.of(self.y))
        return store

    @cached_property
    def items(self) -> Array:
        """int32, with a row for each `Item`."""
        return np.array([Item(x_table=0, y_table=1, left=self.left, top=self.top, flip=self.flip)], np.int32)

    def replace(self, **changes: Any) -> "Plan":
        """A copy in which some arguments of `of` or, unless it is uniform, of the constructor differ."""
        shared = {"arithmetic": self.arithmetic, "stages": self.stages}
        if self.uniform:
            place = {"top": self.top, "left": self.left, "flip": self.flip}
            return Plan.of(**{"x": self.x, "y": self.y, **place, **shared, **changes})
        tables = {"tables": self.tables, "formula": self.formula, "widens": self.widens}
        return Plan(**{"items": self.items, **tables, **shared, **changes})

    def table(self, index: int) -> AxisTable:
        """The one that an item names: in `tables` or, as ~k, the k-th of `formula`."""
        return self.formula.table(~index) if self.formula and index < 0 else self.tables.table(index)

    def single(self, index: int) -> "Plan":
        """One item as a uniform plan, on that item's whole frame."""
        if self.uniform:
            return self
        item = Item(*self.items[index].tolist())
        x = _shifted(self.table(item.x_table), item.src_left)
        y = _shifted(self.table(item.y_table), item.src_top)
        return Plan.of(x, y, self.arithmetic, self.stages, item.top, item.left, bool(item.flip))


def _shifted(table: AxisTable, shift: int) -> AxisTable:
    return replace(table, src_size=table.src_size + shift, starts=table.starts + shift)
