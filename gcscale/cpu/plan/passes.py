"""Which arithmetic each pass uses: the cheapest that gives what the plan asks for."""

import math
from typing import NamedTuple

from gcscale.core.plan import Arithmetic, Descale, Precision, Stages
from gcscale.core.types import DataType
from gcscale.cpu.records import planner
from gcscale.cpu.records.planner import BYTE_TAPS, FLOAT_TAPS, INT16_MAX, SHORT_TAPS
from gcscale.cpu.specs import Product, Sum, Tie

BYTE_TYPES = (DataType.U8, DataType.S8)
_WIDE_FLOATS = (DataType.BF16, DataType.F32, DataType.F64)
# Between two fixed-point passes, 8-bit data has 7 more bits, and is centred to leave room for overshoot.
_MIDDLE_BITS = 7
_WIDE_BITS = 22


class TableTraits(NamedTuple):
    """What the choice depends on in one table. Tables of most sizes share their traits."""

    taps: float  # the first of the limits in `records.planner` that holds
    bordered: bool = False
    plain: bool = False  # no `outside`; and the sizes of float weights sum to under MAX_GAIN
    normal: bool = False  # float weights sum to 1
    gain: float = 0  # integer weights: a bound on the sum of an output's sizes
    spare_bits: float = math.inf  # integer weights fit 16 bits without this many low zero bits

    @staticmethod
    def of(code: int) -> "TableTraits":
        power, spare = (code >> shift & 0xFF for shift in (planner.GAIN_SHIFT, planner.SPARE_SHIFT))
        return TableTraits(
            (SHORT_TAPS, FLOAT_TAPS, BYTE_TAPS, math.inf)[code & 3],
            bool(code & planner.BORDERED),
            bool(code & planner.PLAIN),
            bool(code & planner.NORMAL),
            planner.GAIN_MARGIN * 2.0 ** (power - 1) if power else 0,
            spare - 1 if spare else math.inf,
        )


class PassArithmetic(NamedTuple):
    sum: Sum
    bias: int = 0
    shift: int = 0
    gain: float = 1.0
    bits: int = 0  # weights are multiplied by 2**bits
    # `bits` is only a limit, and the table decides. Then `shift` is added to the bits chosen, and
    # `bias` is in units of the result.
    fitted: bool = False


class PixelTypes(NamedTuple):
    """Of a pixel as the first pass reads it, and as the second leaves it."""

    loaded: DataType
    result: DataType


def types_of(arithmetic: Arithmetic, stages: Stages, work: DataType) -> PixelTypes:
    src = stages.src_type
    if arithmetic.precision in (Precision.COPY, Precision.FIXED):
        return PixelTypes(src, src)
    if stages.alpha:
        return PixelTypes(work, work)
    if stages.peak:  # the store stage saturates
        return PixelTypes(src, work)
    unchanged = stages.dst_type is src and not stages.affine and not stages.zero_point
    stored = unchanged and not stages.round_to_source if src.is_float else unchanged or stages.round_to_source
    return PixelTypes(
        src, src if stored and src.size_bytes <= work.size_bytes and src is not DataType.S32 else work
    )


def choose(
    arithmetic: Arithmetic, stages: Stages, first: TableTraits, second: TableTraits, y_first: bool
) -> tuple[PassArithmetic, PassArithmetic]:
    if arithmetic.precision is Precision.FIXED:
        return _fixed(arithmetic, stages.src_type, first, second, y_first)
    src, taps = stages.src_type, max(first.taps, second.taps)
    product, work = Product.FLOAT, DataType.F32
    if arithmetic.precision is Precision.STRICT:
        product = Product.STRICT
    elif src in (DataType.F64, DataType.S32) or taps > (BYTE_TAPS if src in BYTE_TYPES else FLOAT_TAPS):
        product, work = Product.DOUBLE, DataType.F64
    loaded, result = types_of(arithmetic, stages, work)
    tie = None if result.is_float else Tie(stages.rounding.value)
    gain = arithmetic.gain if product is Product.STRICT else 1.0
    last = PassArithmetic(Sum(work, product, result, tie, scaled=gain != 1), gain=gain)

    if arithmetic.narrow_between:
        middle = work if src.is_float else src
        return PassArithmetic(Sum(loaded, product, middle, Tie.UP)), last._replace(
            sum=last.sum._replace(src=middle)
        )
    whole = first.spare_bits == second.spare_bits == 0 and loaded in BYTE_TYPES
    if product is Product.STRICT and whole and 255 * first.gain <= INT16_MAX and second.gain <= 512:
        # Float32 would hold these sums exactly, so integers give the same.
        leave = Sum(DataType.S16, Product.PAIR, result, tie, scaled=True)
        return PassArithmetic(Sum(src, Product.PAIR, DataType.S16)), PassArithmetic(leave, gain=gain)
    if arithmetic.precision is Precision.FLOAT and src in _WIDE_FLOATS:
        # Near the type's limits, a partial sum could overflow where the result does not.
        leave = last.sum._replace(quartered=True)
        return PassArithmetic(Sum(loaded, product, work), bits=-1), PassArithmetic(leave, bits=-1)
    if product is not Product.FLOAT or loaded not in BYTE_TYPES or not first.plain:
        return PassArithmetic(Sum(loaded, product, work)), last
    if result is src and second.plain and taps <= SHORT_TAPS and (tie is Tie.EVEN or src is DataType.U8):
        # Weights that do not sum to 1 would not carry the centre through. Without it, one bit fewer fits.
        centre = 128 if src is DataType.U8 and second.normal else 0
        extra = _MIDDLE_BITS - (src is DataType.U8 and not second.normal)
        enter = Sum(src, Product.PAIR, DataType.S16)
        leave = Sum(DataType.S16, Product.PAIR, src, Tie.EVEN if tie is Tie.EVEN else None)
        return (
            PassArithmetic(enter, -centre << extra, -extra, bits=_WIDE_BITS, fitted=True),
            PassArithmetic(leave, centre, extra, bits=15, fitted=True),
        )
    return PassArithmetic(
        Sum(src, Product.SPLIT, work, scaled=True), gain=2.0**-_WIDE_BITS, bits=_WIDE_BITS
    ), last


def _fixed(
    arithmetic: Arithmetic, src: DataType, first: TableTraits, second: TableTraits, y_first: bool
) -> tuple[PassArithmetic, PassArithmetic]:
    largest = max(map(abs, src.limits))
    between = _bound(largest * first.gain, arithmetic.first)
    middle = src if arithmetic.narrow_between else DataType.S16 if between <= INT16_MAX else DataType.S32
    one = _integer(src, middle, first, arithmetic.first, between <= INT16_MAX or middle is DataType.S32)

    end, shift = arithmetic.second, arithmetic.product_shift
    total = (largest if arithmetic.narrow_between else between) * second.gain
    if not shift:
        return one, _integer(
            middle, src, second, end, middle is not DataType.S32 and _bound(total, end) <= INT16_MAX
        )
    fits = second.gain <= INT16_MAX and (total / 2**shift) + abs(end.bias) <= INT16_MAX // 2
    high = shift == 16 and middle is DataType.S16 and fits and second.plain and not y_first
    return one, PassArithmetic(
        Sum(middle, Product.HIGH if high else Product.INT, src, product_shift=shift), end.bias, end.shift
    )


def _bound(total: float, descale: Descale) -> float:
    return (total + abs(descale.bias)) / 2.0**descale.shift + 1


def _integer(
    src: DataType, dst: DataType, traits: TableTraits, descale: Descale, paired: bool
) -> PassArithmetic:
    if paired and traits.spare_bits <= descale.shift:
        spare = int(traits.spare_bits)
        return PassArithmetic(
            Sum(src, Product.PAIR, dst), descale.bias >> spare, descale.shift - spare, bits=-spare
        )
    return PassArithmetic(
        Sum(src, Product.SPLIT if paired else Product.INT, dst), descale.bias, descale.shift
    )
