"""An axis's weights and starts, laid out as the routines read them."""

from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.primitives import ceil_div, compiled, inlined, least, most, round_even, truncate
from gcscale.cpu.records.base import Float32s, Float64s, Int16s, Int32s, Int64s
from gcscale.cpu.records.planner import INT16_MAX, AxisRecord, PassRecord, PermuteLayout
from gcscale.cpu.records.rows import LOW_BITS, MAX_GROUP, PackedTable


@compiled
def _fit_scale(table: PackedTable, record: PassRecord, axis: AxisRecord) -> float:
    """Set the table's bias and shift. Gives the power of two that its weights are multiplied by."""
    table.bias, table.shift, bits = record.bias, record.shift, record.bits
    if record.fitted:
        if record.shift > 0 and axis.gain > 1.5:  # strong overshoot could overflow the second pass's 32 bits
            bits -= 1
        while axis.peak * (1 << bits) > INT16_MAX - 1:
            bits -= 1
        table.shift += bits
        table.bias = (record.bias << table.shift) + (0 if record.rounds else 1 << table.shift - 1)
    return (1 << 31 + bits) / (1 << 31)


@inlined
def _put(array: int, index: int, value: float, is_float: int, size_bytes: int) -> None:
    if not is_float:
        Int32s(array)[index] = truncate(value)
    elif size_bytes == 8:
        Float64s(array)[index] = value
    else:
        Float32s(array)[index] = value


@compiled
def pack_weights(
    table: PackedTable, record: PassRecord, axis: AxisRecord, group: int, even: int, repeats: int
) -> None:
    """The table's arithmetic, and its weights: (outputs / group, steps, group), in the order of its targets.

    With `even`, pairs of taps start on even inputs of the span. Each `outside` weight comes `repeats` times.
    """
    taps, limbs, size, is_float = axis.taps, record.limbs, record.weight_bytes, record.is_float
    scale, steps = _fit_scale(table, record, axis), taps + even + 1 >> 1 if record.paired else taps
    table.taps, table.steps, table.channels = taps, steps, record.channels
    table.gain, table.fill = record.gain, record.fill
    table.weights = take(axis.heap, (axis.outputs + group) * steps * size)
    if axis.outside:
        table.outside = take(axis.heap, 8 * (axis.outputs * repeats + MAX_GROUP))
    for output in range(axis.outputs):
        source = table.targets[output] if table.targets else output
        row, within = Float64s(axis.weights + 8 * source * taps), output & group - 1
        first = table.weights + ((output - within) * steps + within) * size
        if record.paired:
            # Running totals are rounded, not weights, so each output's sum is exact and flat stays flat.
            skipped, total, given = axis.starts[source] - axis.first & even, 0.0, 0
            for tap in range(taps):
                total += row[tap]
                weight = round_even(total * scale) - given
                given += weight
                halves = Int16s(first + (tap + skipped >> 1) * group * size + 2 * (tap + skipped & 1))
                if limbs == 1:
                    halves[0] = weight
                else:
                    halves[0], halves[2] = weight & (1 << LOW_BITS) - 1, weight >> LOW_BITS
        else:
            for tap in range(taps):
                _put(first, tap * group, row[tap] * scale, is_float, size)
        if axis.outside:
            for at in range(output * repeats, (output + 1) * repeats):
                _put(table.outside, at, axis.outside[source] * scale, is_float, size)


@compiled
def list_rows(table: PackedTable, axis: AxisRecord) -> None:
    """The rows that are read, and each output's first among them.

    The ring only moves down, so outputs whose starts do not ascend are put in the order of their rows.
    """
    starts, outputs, taps = axis.starts, axis.outputs, axis.taps
    firsts = table.starts = Int32s(take(axis.heap, 4 * outputs))
    rows = table.rows = Int32s(take(axis.heap, 4 * least(axis.read, axis.span)))
    if not axis.ascending:
        # A counting sort. Equal starts come last first, so that a descending axis is exactly reversed.
        table.targets, total = take(axis.heap, 4 * outputs), 0
        ends = Int32s(take(axis.heap, 4 * axis.span) - 4 * axis.first)
        for output in range(outputs):
            ends[starts[output]] += 1
        for start in range(axis.first, axis.first + axis.span):
            ends[start] = total = total + ends[start]
        for output in range(outputs):
            ends[starts[output]] -= 1
            table.targets[ends[starts[output]]] = output
    count = row = 0
    for output in range(outputs):
        start = starts[table.targets[output] if table.targets else output]
        row = most(row, start)
        while row < start + taps:
            rows[count] = row
            count, row = count + 1, row + 1
        firsts[output] = count - taps
    table.inputs = count


@compiled
def list_segments(table: PackedTable, record: PassRecord, axis: AxisRecord, length: int) -> int:
    """The segments of `codegen.columns`, `length` outputs each, and its starts. Gives their most inputs."""
    starts, longest, table.segment_count = axis.starts, 0, ceil_div(axis.outputs, length)
    table.segments = take(axis.heap, 16 * table.segment_count)
    table.starts = take(axis.heap, 4 * (axis.outputs + record.together))
    for index in range(table.segment_count):
        begin, end = index * length, least((index + 1) * length, axis.outputs)
        low = high = starts[begin]
        for output in range(begin, end):
            low, high = least(low, starts[output]), most(high, starts[output])
        even = low - (low - axis.first & 1)
        for output in range(begin, end):
            table.starts[output] = (starts[output] - even >> record.paired) * record.line_bytes
        segment, inputs = Int32s(table.segments + 16 * index), high + (table.steps << record.paired) - even
        segment[0], segment[1] = even, inputs
        segment[2], segment[3] = begin, end - begin
        longest = most(longest, inputs)
    return longest


@compiled
def list_lines(
    table: PackedTable, axis: AxisRecord, words: Int32s, steps: int, channels: int, pixel_bytes: int
) -> None:
    """From 32-bit weights, output by output: a line of elements for each step, and starts in bytes."""
    outputs = axis.outputs
    lines = table.weights = Int32s(take(axis.heap, 4 * (outputs * steps * channels + MAX_GROUP)))
    table.starts = take(axis.heap, 4 * (outputs + MAX_GROUP))
    for output in range(outputs + MAX_GROUP):  # a vector may reach past the last
        table.starts[output] = axis.starts[least(output, outputs - 1)] * pixel_bytes
    for output in range(outputs):
        for step in range(steps):
            for channel in range(channels):
                lines[(step * outputs + output) * channels + channel] = words[output * steps + step]


@compiled
def _find_windows(
    segments: Int32s, layout: PermuteLayout, places: Int32s, elements: int, last_window: int, margin: int
) -> int:
    """List where each window starts, and its first element. Gives the count of windows."""
    lanes, others, unit_bytes = layout.lanes, layout.windows - 1, layout.unit_bytes
    room = layout.window_units - layout.item_units - layout.pair_units - margin
    count = begin = 0
    while begin < elements:
        low = high = places[begin]
        end, limit = begin + 1, least(begin + lanes, elements)
        while end < limit and most(high, places[end]) - least(low, places[end]) <= room:
            low, high, end = least(low, places[end]), most(high, places[end]), end + 1
        segments[2 * count], segments[2 * count + 1] = least(low, last_window) * unit_bytes, begin
        count += 1
        while (end - begin < lanes or end == elements) and count & others:  # the vector's others feed nothing
            segments[2 * count + 1], count = end, count + 1
        begin = end
    segments[2 * count + 1] = elements
    return count


@compiled
def list_windows(
    table: PackedTable, layout: PermuteLayout, axis: AxisRecord, last_window: int, margin: int
) -> None:
    """The segments of `codegen.windows`, each with as many lanes as its window can feed, and the table's
    weights lane by lane. No window starts after `last_window`, and each has `margin` units to spare."""
    channels, lanes, windows, unit_bytes = layout.channels, layout.lanes, layout.windows, layout.unit_bytes
    elements, channel_units = axis.outputs * channels, layout.channel_units
    places = place_of = Int32s(take(axis.heap, 4 * elements))
    for output in range(axis.outputs):
        place = (axis.starts[output] - table.first) * layout.pixel_units
        for channel in range(channels):
            place_of[channel] = place + channel * channel_units
        place_of = Int32s(place_of + 4 * channels)
    # A window that is not full holds the end of a pixel, which bounds their count.
    segments = table.segments = Int32s(
        take(axis.heap, 8 * (elements // lanes + (axis.outputs + 1) * windows))
    )
    count = _find_windows(segments, layout, places, elements, last_window, margin)

    # A lane's indices, as one number, are its place times `ones`, plus `offsets`.
    ones = offsets = 0
    for unit in range(layout.lane_units):
        offset = (unit & layout.item_units - 1) + (layout.pair_units if 2 * unit >= layout.lane_units else 0)
        ones, offsets = ones + (1 << 8 * unit_bytes * unit), offsets + (offset << 8 * unit_bytes * unit)
    own, own_bytes, size = table.weights, table.steps * layout.step_bytes, layout.weight_bytes
    window_bytes, lane_bytes = layout.window_units * unit_bytes, layout.lane_units * unit_bytes
    table.segment_count, table.indices = count // windows, take(axis.heap, count * window_bytes)
    table.weights, pitch, left = take(axis.heap, count * own_bytes * lanes), lanes * windows * size, channels
    for window in range(count):
        index = table.indices + window * window_bytes
        weights = table.weights + ((window & -windows) * own_bytes + (window & windows - 1) * size) * lanes
        first = offsets - (segments[2 * window] >> (unit_bytes >> 1)) * ones
        for element in range(segments[2 * window + 1], segments[2 * window + 3]):
            # Eight bytes are written. The excess is zero, and is overwritten or falls in a gap.
            Int64s(index)[0] = places[element] * ones + first
            given, weight = own, weights
            while given < own + own_bytes:
                Int32s(weight)[0] = Int32s(given)[0]
                if size == 8:
                    Int32s(weight)[1] = Int32s(given)[1]
                given, weight = given + size, weight + pitch
            index, weights, left = index + lane_bytes, weights + size, left - 1
            if not left:
                own, left = own + own_bytes, channels
