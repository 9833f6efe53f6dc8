"""From a table to an axis: no wider than it needs, and measured."""

from gcscale.cpu import planning
from gcscale.cpu.driver.heap import find, take
from gcscale.cpu.driver.memory import (
    axis_at,
    compiled,
    copy,
    float64s,
    int32s,
    int64s,
    least,
    most,
    size_of,
    table_at,
)
from gcscale.cpu.planning import BORDERED, EITHER, NORMAL, PACKED, PLAIN, REAL, UNMEASURED

TABLE_BYTES, _AXIS_BYTES = size_of(planning.Table), size_of(planning.Axis)
_LARGEST_WHOLE = 1 << 30


@compiled
def list_sheet(
    tables: int, count: int, outputs: int, inputs: int, starts: int, weights: int, outside: int, taps: int
) -> int:
    """Write a `Table` for each of a `TableBatch`'s."""
    for index in range(count):
        table, begin = table_at(tables + index * TABLE_BYTES), int64s(outputs)[index]
        table.starts, table.weights = starts + 4 * begin, weights + 8 * taps * begin
        table.outside = outside + 8 * begin if outside else 0
        table.outputs, table.taps = int64s(outputs)[index + 1] - begin, taps
        table.origin, table.axes = int64s(inputs)[index] if count > 1 else -1, 0
    return 0


@compiled
def _survey(address: int) -> int:
    axis = axis_at(address)
    starts, taps = int32s(axis.starts), axis.taps
    low = high = last = starts[0]
    read, ascending = taps, 1
    for output in range(axis.outputs):
        start = starts[output]
        low, high, read = least(low, start), most(high, start), read + least(abs(start - last), taps)
        ascending, last = ascending if start >= last else 0, start
    axis.first, axis.span, axis.read, axis.ascending = low, high + taps - low, read, ascending
    return 0


@compiled
def _narrow(address: int, origin: int) -> int:
    """What `TableBatch.cut` does, on a copy."""
    axis = axis_at(address)
    starts, count, firsts = int32s(axis.starts), axis.taps, take(axis.memory, 4 * axis.outputs)
    if not firsts:
        return 0
    taps, first, bordered = 1, 1 << 62, False
    for output in range(axis.outputs - 1, -1, -1):
        row, low, high = float64s(axis.weights + 8 * count * output), 0, count
        while high and row[high - 1] == 0:
            high -= 1
        while low < high and row[low] == 0:
            low += 1
        first = least(starts[output] + low, first) if axis.ascending else starts[output] + low
        int32s(firsts)[output], taps = first, most(taps, starts[output] + high - first)
        bordered |= axis.outside != 0 and float64s(axis.outside)[output] != 0
    weights = take(axis.memory, 8 * taps * axis.outputs)
    if not weights:
        return 0
    for output in range(axis.outputs):
        shift = least(int32s(firsts)[output] - starts[output], count - taps)
        int32s(firsts)[output] = starts[output] + shift - origin
        copy(weights + 8 * taps * output, axis.weights + 8 * (count * output + shift), 8 * taps)
    axis.starts, axis.weights, axis.taps, axis.outside = firsts, weights, taps, axis.outside * bordered
    _survey(address)
    return address


@compiled
def _measure(address: int, how: int) -> int:
    """The axis's peak and gain. Gives what they add to its grade."""
    axis, peak, gain, error, outside, bits = axis_at(address), 0.0, 0.0, 0.0, 0.0, 0
    whole = how != REAL and not (how == EITHER and axis.outside)
    for output in range(axis.outputs):
        row, total, size = float64s(axis.weights + 8 * output * axis.taps), 0.0, 0.0
        for tap in range(axis.taps):
            weight = row[tap]
            if whole:
                number = int(weight)
                whole = how != EITHER or (number == weight and abs(number) <= _LARGEST_WHOLE)
                weight = float((number & 0xFFFF) + (number >> 16)) if how == PACKED else weight
                bits |= int(weight)
            total, size, peak = total + weight, size + abs(weight), most(peak, abs(weight))
        gain, error = most(gain, size), most(error, abs(total - 1))
        if axis.outside:
            outside = most(outside, abs(float64s(axis.outside)[output]))
            bits |= int(float64s(axis.outside)[output])
    axis.peak, axis.gain = peak, gain + outside * whole
    if not whole:
        return PLAIN * (not axis.outside and 0 < gain < planning.MAX_GAIN) + NORMAL * (error < 2e-6)
    spare = power = 0
    while int(peak) >> 15 + spare:
        spare += 1
    while planning.GAIN_MARGIN * (1 << power) < axis.gain:
        power += 1
    spare = 0 if bits & (1 << spare) - 1 else spare + 1
    return PLAIN * (not axis.outside) + (power + 1 << planning.GAIN_SHIFT) + (spare << planning.SPARE_SHIFT)


@compiled
def axis_of(table_address: int, how: int, memory: int) -> int:
    table = table_at(table_address)
    address = find(table.axes, how)
    if address:
        return address
    address = take(memory, _AXIS_BYTES)
    if not address:
        return 0
    axis = axis_at(address)
    axis.following, axis.key, axis.memory = table.axes, how, memory
    axis.starts, axis.weights, axis.outside = table.starts, table.weights, table.outside
    axis.outputs, axis.taps = table.outputs, table.taps
    _survey(address)
    if table.origin >= 0 and not _narrow(address, table.origin):
        return 0
    taps, axis.peak, axis.gain = axis.taps, 1.0, 1.0
    axis.grade = (taps > planning.SHORT_TAPS) + (taps > planning.FLOAT_TAPS) + (taps > planning.BYTE_TAPS)
    axis.grade += BORDERED * (axis.outside != 0) + (0 if how == UNMEASURED else _measure(address, how))
    for tap in range(taps):
        axis.unit += float64s(axis.weights)[tap]
    axis.unit += float64s(axis.outside)[0] if axis.outside else 0
    table.axes = address
    return address


@compiled
def piece(whole: int, begin: int, end: int, memory: int) -> int:
    """Some of the outputs. They keep the whole's measurements, and so give the same results."""
    if end - begin == axis_at(whole).outputs:
        return whole
    address = take(memory, _AXIS_BYTES)
    if address:
        copy(address, whole, _AXIS_BYTES)
        axis = axis_at(address)
        axis.starts, axis.weights = axis.starts + 4 * begin, axis.weights + 8 * axis.taps * begin
        axis.outside += 8 * begin if axis.outside else 0
        axis.outputs, axis.memory, axis.forms = end - begin, memory, 0
        _survey(address)
    return address
