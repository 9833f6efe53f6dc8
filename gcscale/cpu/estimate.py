"""Strict sums of bytes that shrink steeply, in the other order.

With the horizontal pass first, every source pixel has to become a float. With the vertical pass first,
in integers, few do. That gives an estimate, whose error has a bound: about one output in a thousand
lies within it of a half, and only those are worked out strictly. So the bytes are the same.
"""

from gcscale.core.plan import Arithmetic, Precision, Stages
from gcscale.core.types import DataType
from gcscale.cpu import passes
from gcscale.cpu.axis import Axis, float_bits
from gcscale.cpu.passes import Grade, Pass
from gcscale.cpu.records import Filter, Record, address

_LEAST_RATIO = 4  # of rows, for it to pay
_MOST_GAIN = 1.001  # so that no sum reaches 256
_ROUNDING = 2.0**-17  # the most that float32 moves a number under 256


def applies(arithmetic: Arithmetic, stages: Stages) -> bool:
    return arithmetic == Arithmetic(Precision.STRICT) and stages.src_type is stages.dst_type is DataType.U8


def can_take(x: Grade, y: Grade) -> bool:
    """Tables of whole weights are not estimated, and have no float gain."""
    return all(grade.plain and not grade.gain and grade.taps <= passes.SHORT_TAPS for grade in (x, y))


def suits(x: Axis, y: Axis) -> bool:
    steep = y.ascending and y.read >= _LEAST_RATIO * y.size
    return bool(steep) and max(x.gain, y.gain) <= _MOST_GAIN and can_take(x.grade, y.grade)


def choose(x: Grade, y: Grade) -> tuple[Pass, Pass]:
    """Weights of 22 bits down, then float32 across."""
    return passes.choose(Arithmetic(), Stages(DataType.U8, DataType.F32), y, x, True)


def constants(x: Axis, y: Axis) -> Record:
    """What `vector.settle` reads. Its addresses are good for as long as the axes live."""
    # Each sum rounds once, in the estimate and in the strict passes. A 22-bit weight is worth four
    # roundings, and all the products and conversions under twelve.
    error = (2 * x.taps + 5 * y.taps + 12) * _ROUNDING
    across, down = (
        Filter(address(it.singles), taps=it.taps, gain=float_bits(0.5 - error), starts=address(it.starts))
        for it in (x, y)
    )
    return Record((*across, *down))
