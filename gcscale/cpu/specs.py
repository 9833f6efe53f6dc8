"""What shapes the routines of `codegen`. With these, their code is found on disk without importing LLVM."""

from enum import Enum, IntEnum
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target

MAX_STATIC_CHANNELS = 4  # with more, routines loop over the channels, and `columns` is not used
WINDOW_ROWS = 4  # they share each load of indices and weights
WIDE_SUMS = 4  # that `wide` keeps running: vectors of channels, times rows
MAX_SEGMENT = 64  # outputs that `columns` makes from one transposed stretch
SUM_LINES = (MAX_SEGMENT + 4) * MAX_STATIC_CHANNELS  # vectors that hold their sums
_RUNNING_SUMS = (
    15 if target.VECTOR_BYTES == 64 else 8 if target.IS_ARM else 12
)  # hides the latency, and fits the registers


class Tie(Enum):
    """Where a half goes. The first two have the values of `core.plan.Rounding`."""

    EVEN = "half_even"
    AWAY = "half_away"
    UP = "half_up"


class PermuteShape(NamedTuple):
    size_bytes: int
    unit_bytes: int
    lanes: int  # that one window feeds
    windows: int  # in a vector


class Product(IntEnum):
    PAIR = 0  # two 16-bit taps at once into 32 bits: pmaddwd, or smlal
    SPLIT = 1  # the same twice, for the high and the low bits of wider weights
    INT = 2  # 32 bits
    HIGH = 3  # a product shift of 16, in 16 bits, for each half of a weight; vertical only
    FLOAT = 4
    STRICT = 5  # float32, never fused
    DOUBLE = 6  # never fused either, so that halves fall as in Pillow's mode I


_ACCUMULATORS = [np.dtype(name) for name in ("i4", "i4", "i4", "i2", "f4", "f4", "f8")]


class Sum(NamedTuple):
    """What shapes the code of a pass. Unless the product is INT, an integer sum that ends in 8 or 16
    bits must fit 16 bits before it is clamped."""

    src: DataType
    product: Product
    dst: DataType
    tie: Tie | None = None  # integer sums: EVEN if not simply shifted. Float sums: round to a whole number
    scaled: bool = False  # multiply by the filter's gain; an integer sum then ends as a float one
    product_shift: int = 0
    quartered: bool = False  # a float sum is a quarter of the result, so that it cannot overflow on the way

    @property
    def paired(self) -> bool:
        return self.product <= Product.SPLIT

    @property
    def finite(self) -> bool:
        """Whether the data began as integers. Then a zero weight needs no care, nor the sign of a zero."""
        return not (self.src.is_float and self.dst.is_float)

    @property
    def limbs(self) -> int:
        """Weights in one step."""
        return 2 if self.product in (Product.SPLIT, Product.HIGH) else 1

    @property
    def accumulator(self) -> np.dtype[Any]:
        return _ACCUMULATORS[self.product]

    @property
    def lanes(self) -> int:
        return target.VECTOR_BYTES // self.accumulator.itemsize

    @property
    def step_bytes(self) -> int:
        return self.limbs * self.accumulator.itemsize

    def steps(self, taps: int) -> int:
        return (taps + 1) // 2 if self.paired else taps

    @property
    def window(self) -> PermuteShape:
        """For `codegen.windows`."""
        size, unit = target.permute_shape(self.src.size_bytes)
        lanes = size // max(self.accumulator.itemsize, self.src.size_bytes)
        return PermuteShape(size, unit, lanes, target.VECTOR_BYTES // size if self.fills_lanes else 1)

    @property
    def fills_lanes(self) -> bool:
        """Whether the permute repeats small integers across 32-bit lanes, so that a shift widens them."""
        return self.src.size_bytes < 4 and not self.src.is_float and self.accumulator.itemsize == 4

    @property
    def stays_narrow(self) -> bool:
        """Whether columns are kept as bytes. Strict sums are of areas, which use each input about once."""
        return self.product is Product.STRICT and self.src.size_bytes == 1

    @property
    def line_bytes(self) -> int:
        """Of one step of one channel, once transposed."""
        return self.lanes if self.stays_narrow else target.VECTOR_BYTES

    def run_bytes(self, channels: int, steps: int) -> int:
        """What `codegen.runs` loads for each output."""
        return 1 << (steps * (1 + self.paired) * channels * self.src.size_bytes - 1).bit_length()

    def together(self, channels: int) -> int:
        """Outputs that `codegen.columns` sums side by side. It divides every segment but the last."""
        return 1 << max(_RUNNING_SUMS // (channels * self.limbs), 1).bit_length() - 1


class KnownStrides(NamedTuple):
    """Strides in elements, where they are small enough to compile in; otherwise None."""

    pixel: int | None
    channel: int | None


class Finish(NamedTuple):
    """What the store stage does to the second pass's result, in this order."""

    src: DataType
    dst: DataType
    tie: Tie = Tie.EVEN
    round_to: DataType | None = None
    alpha: bool = False
    order: tuple[int, ...] | None = None
    affine: bool = False  # apply the part's constants
    peak: int | None = None  # where `round_to` saturates, if not at its own limit

    @property
    def moves_only(self) -> bool:
        return self.src is self.dst and not (self.round_to or self.alpha or self.affine)
