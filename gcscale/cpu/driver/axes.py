"""From a table as Python gives it to one that is measured, no wider than it needs, and perhaps mirrored."""

from gcscale.cpu.driver.heap import duplicate, take
from gcscale.cpu.driver.primitives import call, compiled, copy, least, most, truncate
from gcscale.cpu.records.base import Float64s, Int32s
from gcscale.cpu.records.planner import (
    BORDERED,
    BYTE_TAPS,
    EITHER,
    FLOAT_TAPS,
    GAIN_MARGIN,
    GAIN_SHIFT,
    MAX_GAIN,
    NORMAL,
    PACKED,
    PLAIN,
    REAL,
    SHORT_TAPS,
    SPARE_SHIFT,
    UNMEASURED,
    AxisRecord,
    Heap,
)
from gcscale.cpu.records.rows import MAX_GROUP, PackedTable

_AXIS_BYTES = AxisRecord.size_bytes
_LARGEST_WHOLE = 1 << 30


@compiled
def _survey(axis: AxisRecord) -> None:
    """Find which inputs are read."""
    starts, taps = axis.starts, axis.taps
    low = high = last = starts[0]
    read, rises, falls = taps, False, False
    for output in range(axis.outputs):
        start = starts[output]
        low, high, read = least(low, start), most(high, start), read + least(abs(start - last), taps)
        rises, falls, last = rises | (start > last), falls | (start < last), start
    axis.first, axis.span, axis.read = low, high + taps - low, read
    axis.ascending, axis.descending = not falls, not rises


@compiled
def _narrow(axis: AxisRecord) -> None:
    """Drop the zero weights that `tables.trim` would."""
    starts, count, firsts = axis.starts, axis.taps, Int32s(take(axis.heap, 4 * axis.outputs))
    taps, first, bordered = 1, 1 << 62, False
    for output in range(axis.outputs - 1, -1, -1):
        row, low, high = Float64s(axis.weights + 8 * count * output), 0, count
        while high and row[high - 1] == 0:
            high -= 1
        while low < high and row[low] == 0:
            low += 1
        if high - low == count and not axis.origin | axis.outside:
            return
        first = least(starts[output] + low, first) if axis.ascending else starts[output] + low
        firsts[output], taps = first, most(taps, starts[output] + high - first)
        if axis.outside and axis.outside[output] != 0:
            bordered = True
    weights = take(axis.heap, 8 * taps * axis.outputs)
    for output in range(axis.outputs):
        shift = least(firsts[output] - starts[output], count - taps)
        firsts[output] = starts[output] + shift - axis.origin
        copy(weights + 8 * taps * output, axis.weights + 8 * (count * output + shift), 8 * taps)
    axis.starts, axis.weights, axis.taps = firsts, weights, taps
    if not bordered:
        axis.outside = Float64s(0)
    _survey(axis)


@compiled
def _measure(axis: AxisRecord, how: int) -> int:
    """Find the peak and the gain. Gives what they add to the traits."""
    peak, gain, error, outside, bits, taps = 0.0, 0.0, 0.0, 0.0, 0, axis.taps
    whole = how != REAL and not (how == EITHER and axis.outside != 0)
    for output in range(axis.outputs):
        row, total, size = Float64s(axis.weights + 8 * output * taps), 0.0, 0.0
        for tap in range(taps):
            weight = row[tap]
            if whole:
                number = truncate(weight)
                whole = how != EITHER or (number == weight and abs(number) <= _LARGEST_WHOLE)
                if how == PACKED:
                    number = (number & 0xFFFF) + (number >> 16)
                    weight = number
                bits |= number
            total, size, peak = total + weight, size + abs(weight), most(peak, abs(weight))
        gain, error = most(gain, size), most(error, abs(total - 1))
        if axis.outside:
            outside = most(outside, abs(axis.outside[output]))
            bits |= truncate(axis.outside[output])
    axis.peak, axis.gain = peak, gain + outside if whole else gain
    plain = 0 if axis.outside else PLAIN
    if not whole:
        return (plain if 0 < gain < MAX_GAIN else 0) + (NORMAL if error < 2e-6 else 0)
    spare = power = 0
    while truncate(peak) >> 15 + spare:
        spare += 1
    while GAIN_MARGIN * (1 << power) < axis.gain:
        power += 1
    spare = 0 if bits & (1 << spare) - 1 else spare + 1
    return plain + (power + 1 << GAIN_SHIFT) + (spare << SPARE_SHIFT)


@compiled
def _reverse(heap: Heap, values: int, count: int, size_bytes: int) -> int:
    """A copy of `count` rows, last first."""
    result: int = take(heap, count * size_bytes)
    for row in range(count):
        copy(result + row * size_bytes, values + (count - 1 - row) * size_bytes, size_bytes)
    return result


@compiled
def measured(given: AxisRecord, how: int, mirrored: int) -> AxisRecord:
    """A mirrored axis has its outputs in reverse order. Each keeps its own taps, and so its exact value."""
    axis, key = given.following, 2 * how + mirrored
    while axis:
        if axis.key == key:
            return axis
        axis = axis.following
    heap = given.heap
    axis = AxisRecord(duplicate(heap, given, _AXIS_BYTES))
    if not axis.span:
        _survey(axis)
    if axis.shares_batch:
        _narrow(axis)
    taps, outputs, axis.key, axis.peak, axis.gain = axis.taps, axis.outputs, key, 1.0, 1.0
    axis.traits = (taps > SHORT_TAPS) + (taps > FLOAT_TAPS) + (taps > BYTE_TAPS)
    if how != UNMEASURED:
        axis.traits += _measure(axis, how)
    for tap in range(taps):
        axis.unit += axis.weights[tap]
    if axis.outside:
        axis.traits += BORDERED
        axis.unit += axis.outside[0]
    if mirrored:
        axis.starts = Int32s(_reverse(heap, axis.starts, outputs, 4))
        axis.weights = Float64s(_reverse(heap, axis.weights, outputs, 8 * taps))
        if axis.outside:
            axis.outside = Float64s(_reverse(heap, axis.outside, outputs, 8))
        _survey(axis)
    given.following = axis
    return axis


@compiled
def piece(whole: AxisRecord, begin: int, end: int, heap: Heap) -> AxisRecord:
    """Some of the outputs. They keep the whole's measurements, and so give the same results."""
    if end - begin == whole.outputs:
        return whole
    axis = AxisRecord(duplicate(heap, whole, _AXIS_BYTES))
    axis.starts = Int32s(whole.starts + 4 * begin)
    axis.weights = Float64s(whole.weights + 8 * whole.taps * begin)
    if whole.outside:
        axis.outside = Float64s(whole.outside + 8 * begin)
    axis.outputs, axis.heap, axis.packed = end - begin, heap, PackedTable(0)
    _survey(axis)
    return axis


@compiled
def expand(routine: int, constants: int, heap: Heap, src_size: int, size: int, first: int, kept: int) -> int:
    """`kept` outputs of the axis that a routine of `codegen.tables` writes; or 0 if it cannot."""
    axis = AxisRecord(take(heap, _AXIS_BYTES))
    axis.outputs, axis.heap = size, heap
    call(routine, axis, constants, src_size)
    axis.weights = take(heap, 8 * axis.taps * (size + MAX_GROUP))
    axis.starts = take(heap, 4 * (size + MAX_GROUP))
    call(routine, axis, constants, src_size)
    if axis.taps > 1:
        _survey(axis)
        _narrow(axis)
    return piece(axis, first, first + kept, heap) if axis.taps else 0
