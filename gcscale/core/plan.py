"""What a backend executes: two weight tables, how to round, and the load and store stages.

For each output pixel, a backend does exactly this (`core/reference.py` is the definition):

1. load: read source pixels, convert YUV to 8-bit RGB, premultiply alpha;
2. filter: one pass per axis, as `Arithmetic` says;
3. store: round to the source type if asked, undo the premultiplication, put `fill` outside the
   content, pick channels, apply gain and bias, encode.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from gcscale.core.atlas import TableAtlas
from gcscale.core.tables import AxisTable, identity
from gcscale.core.types import Array, DataType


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


class PixelFormat(Enum):
    """How the source array holds pixels. Chroma is repeated, not interpolated."""

    __hash__ = object.__hash__

    PLAIN = "plain"  # (batch, height, width, channels)
    NV12 = "nv12"  # (batch, height * 3/2, width, 1): Y rows, then rows of U, V pairs
    NV21 = "nv21"  # likewise, V first
    I420 = "i420"  # (batch, height * 3/2, width, 1): Y, U, V; an array row holds two chroma rows
    YUYV = "yuyv"  # (batch, height, width, 2): Y and, in turn, U and V


class YuvMatrix(NamedTuple):
    """Q20 factors. A channel is clip((y * max(Y - y_offset, 0) + its chroma terms + 2**19) >> 20),
    where the chroma terms multiply U - 128 and V - 128."""

    y_offset: int
    y: int
    r_v: int
    g_u: int
    g_v: int
    b_u: int


class Rounding(Enum):
    __hash__ = object.__hash__

    HALF_EVEN = "half_even"
    HALF_AWAY = "half_away"


@dataclass(frozen=True)
class Stages:
    """Everything round the filter. Types are plain, never quantised."""

    src_type: DataType
    dst_type: DataType
    pixel_format: PixelFormat = PixelFormat.PLAIN
    yuv: YuvMatrix | None = None
    # The last channel is straight alpha. FIXED does it in 8 bits as Pillow does; FLOAT filters
    # colour * alpha and divides by the filtered alpha, giving 0 where that is not positive.
    alpha: bool = False
    # The source value under `outside` weights and outside the content: one, or one per loaded channel.
    fill: tuple[float, ...] = (0.0,)
    round_to_source: bool = False  # round and saturate to the source's type first, as a separate call would
    channel_order: tuple[int, ...] | None = None  # the loaded channel behind each stored one (4 at most)
    gain: tuple[float, ...] = (1.0,)  # one, or one per stored channel (4 at most)
    bias: tuple[float, ...] = (0.0,)
    rounding: Rounding = Rounding.HALF_EVEN  # an integer is saturate(round(value) + zero_point)
    zero_point: int = 0

    @property
    def mixes_channels(self) -> bool:
        """Whether channels meet or are treated differently, apart from their fill."""
        varies = self.channel_order is not None or len(self.gain) > 1 or len(self.bias) > 1
        return varies or self.alpha or self.yuv is not None

    @property
    def affine(self) -> bool:
        return any(gain != 1 for gain in self.gain) or any(self.bias)


@dataclass(frozen=True, eq=False)
class Plan:
    """One resize, applied to every image of a batch.

    The content, `y.size` by `x.size` pixels at (`top`, `left`), lies within the destination and may
    be empty. The rest of the destination is `stages.fill`.
    """

    x: AxisTable
    y: AxisTable
    arithmetic: Arithmetic
    stages: Stages
    top: int = 0
    left: int = 0

    @classmethod
    def copying(cls, width: int, height: int, data_type: DataType) -> "Plan":
        """Moves every element bit for bit: only the layout can change."""
        return cls(
            identity(width), identity(height), Arithmetic(Precision.COPY), Stages(data_type, data_type)
        )


class Item:
    """The columns of `RaggedPlan.items`."""

    FRAME = 0  # which source frame
    SLOT = 1  # which image of the destination batch
    X_TABLE = 2  # an index into the atlas
    Y_TABLE = 3
    SRC_LEFT = 4  # added to the table's starts; every tap then lies in the frame
    SRC_TOP = 5
    LEFT = 6  # where the content lies in the destination; it is never empty
    TOP = 7
    COLUMNS = 8


@dataclass(slots=True, weakref_slot=True, eq=False)
class RaggedPlan:
    """Many resizes of different geometry into one batch: crops of a frame, or frames of mixed sizes.

    Nothing in it ever changes, so a backend may keep what it makes of a plan that it is handed again.
    """

    atlas: TableAtlas
    items: Array  # int32 (count, Item.COLUMNS)
    arithmetic: Arithmetic
    stages: Stages
    widens: bool = True  # a hint: whether tables that shrink more have more taps

    def single(self, item: list[int]) -> Plan:
        """One row of `items` as a plan of its own, on that item's whole frame."""
        x, y = (
            replace(table, src_size=table.src_size + shift, starts=table.starts + shift)
            for table, shift in (
                (self.atlas.table(item[Item.X_TABLE]), item[Item.SRC_LEFT]),
                (self.atlas.table(item[Item.Y_TABLE]), item[Item.SRC_TOP]),
            )
        )
        return Plan(x, y, self.arithmetic, self.stages, item[Item.TOP], item[Item.LEFT])
