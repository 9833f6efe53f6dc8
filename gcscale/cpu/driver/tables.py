"""An axis's weights and starts, laid out as the routines read them. Each gives 0 if memory runs out."""

import numpy as np

from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.memory import (
    axis_at,
    compiled,
    filter_at,
    float32s,
    float64s,
    int16s,
    int32s,
    int64s,
    least,
    most,
    spread_at,
    step_at,
)
from gcscale.cpu.planning import INT16_MAX
from gcscale.cpu.records import CACHE_LINE, LOW_BITS, MAX_GROUP


@compiled
def _settle(form_address: int, step_address: int, axis_address: int) -> int:
    """The form's bias and shift. Gives the bits that weights are scaled by."""
    form, step, axis = filter_at(form_address), step_at(step_address), axis_at(axis_address)
    form.bias, form.shift = step.bias, step.shift
    bits: int = step.bits
    if step.fitted:
        # Two passes with strong overshoot could otherwise overflow the second's 32 bits.
        bits -= step.shift > 0 and axis.gain > 1.5
        while axis.peak * (1 << bits) > INT16_MAX - 1:
            bits -= 1
        form.shift += bits
        form.bias = (step.bias << form.shift) + (0 if step.rounds else 1 << form.shift - 1)
    return bits


@compiled
def weigh(
    form_address: int, step_address: int, axis_address: int, group: int, even: int, repeats: int
) -> int:
    """The form's arithmetic, and its weights: (outputs / group, steps, group), in the order of its targets.

    With `even`, pairs of taps start on even inputs of the span. Each `outside` weight comes `repeats` times.
    """
    form, step, axis = filter_at(form_address), step_at(step_address), axis_at(axis_address)
    taps, limbs, size = axis.taps, step.limbs, step.weight_bytes
    scale = (1 << 31 + _settle(form_address, step_address, axis_address)) / 2147483648.0
    form.taps, form.channels, form.gain, form.fill = taps, step.channels, step.gain, step.fill
    form.steps = taps + even + 1 >> 1 if step.paired else taps
    form.weights = take(axis.memory, (axis.outputs + group) * form.steps * size)
    form.outside = take(axis.memory, 8 * (axis.outputs * repeats + MAX_GROUP)) if axis.outside else 0
    if not form.weights or (axis.outside and not form.outside):
        return 0
    for output in range(axis.outputs):
        source = int32s(form.targets)[output] if form.targets else output
        row, within = float64s(axis.weights + 8 * source * taps), output & group - 1
        first = form.weights + ((output - within) * form.steps + within) * size
        if step.paired:
            # Running totals are rounded, not weights, so each output's sum is exact and flat stays flat.
            skipped, total, given = int32s(axis.starts)[source] - axis.first & even, 0.0, 0
            for tap in range(taps):
                total += row[tap]
                weight = int(np.rint(total * scale)) - given
                given += weight
                halves = int16s(first + (tap + skipped >> 1) * group * size + 2 * (tap + skipped & 1))
                if limbs == 1:
                    halves[0] = weight
                else:
                    halves[0], halves[2] = weight & (1 << LOW_BITS) - 1, weight >> LOW_BITS
        else:
            for tap in range(taps):
                if size == 8:
                    float64s(first)[tap * group] = row[tap]
                elif step.real:
                    float32s(first)[tap * group] = row[tap]
                else:
                    int32s(first)[tap * group] = int(row[tap])
        for at in range(output * repeats, (output + 1) * repeats if axis.outside else 0):
            outside = float64s(axis.outside)[source] * scale
            if not step.real:
                int32s(form.outside)[at] = int(outside)
            elif size == 8:
                float64s(form.outside)[at] = outside
            else:
                float32s(form.outside)[at] = outside
    return form_address


@compiled
def list_rows(form_address: int, axis_address: int) -> int:
    """The rows that are read, and each output's first among them.

    The ring only moves down, so outputs whose starts do not ascend are put in the order of their rows.
    """
    form, axis = filter_at(form_address), axis_at(axis_address)
    starts, outputs, taps = int32s(axis.starts), axis.outputs, axis.taps
    form.starts = take(
        axis.memory, 4 * (outputs + axis.read if axis.ascending else 2 * (outputs + axis.span))
    )
    if not form.starts:
        return 0
    form.rows = form.starts + 4 * outputs
    if not axis.ascending:
        form.targets = form.rows + 4 * axis.span
        places, total = int32s(form.targets + 4 * (outputs - axis.first)), 0  # a counting sort
        for output in range(outputs):
            places[starts[output]] += 1
        for start in range(axis.first, axis.first + axis.span):
            places[start], total = total, total + places[start]
        for output in range(outputs):
            int32s(form.targets)[places[starts[output]]] = output
            places[starts[output]] += 1
    count = row = 0
    for output in range(outputs):
        start = starts[int32s(form.targets)[output] if form.targets else output]
        row = most(row, start)
        while row < start + taps:
            int32s(form.rows)[count] = row
            count, row = count + 1, row + 1
        int32s(form.starts)[output] = count - taps
    form.inputs = count
    return form_address


@compiled
def list_segments(form_address: int, step_address: int, axis_address: int, length: int) -> int:
    """The blocks of `codegen.columns`, `length` outputs each, and its starts. Gives their most inputs."""
    form, step, axis = filter_at(form_address), step_at(step_address), axis_at(axis_address)
    starts, form.block_count = int32s(axis.starts), (axis.outputs + length - 1) // length
    form.blocks = take(axis.memory, 16 * form.block_count + 4 * (axis.outputs + step.together))
    if not form.blocks:
        return 0
    form.starts, longest = form.blocks + 16 * form.block_count, 0
    for index in range(form.block_count):
        begin, end = index * length, least((index + 1) * length, axis.outputs)
        low = high = starts[begin]
        for output in range(begin, end):
            low, high = least(low, starts[output]), most(high, starts[output])
        even = low - (low - axis.first & 1)
        for output in range(begin, end):
            int32s(form.starts)[output] = (starts[output] - even >> step.paired) * step.line_bytes
        block = int32s(form.blocks + 16 * index)
        block[0], block[1], block[2], block[3] = (
            even,
            high + (form.steps << step.paired) - even,
            begin,
            end - begin,
        )
        longest = most(longest, block[1])
    return longest


@compiled
def list_lines(
    form_address: int, axis_address: int, table: int, steps: int, channels: int, pixel_bytes: int
) -> int:
    """From a table of 32-bit words: a line of elements for each step, and the starts as offsets in bytes."""
    form, axis, outputs = filter_at(form_address), axis_at(axis_address), axis_at(axis_address).outputs
    form.weights = take(axis.memory, 4 * (outputs * (steps * channels + 1) + MAX_GROUP))
    if not form.weights:
        return 0
    form.starts = form.weights + 4 * outputs * steps * channels
    for output in range(outputs + MAX_GROUP):  # a vector may reach past the last
        int32s(form.starts)[output] = int32s(axis.starts)[least(output, outputs - 1)] * pixel_bytes
    for output in range(outputs):
        for step in range(steps):
            for channel in range(channels):
                int32s(form.weights)[(step * outputs + output) * channels + channel] = int32s(table)[
                    output * steps + step
                ]
    return form_address


@compiled
def _spread(
    form_address: int, request: int, axis_address: int, table: int, last_window: int, margin: int
) -> int:
    """Gives the count of blocks, and writes them if the form has memory for them."""
    form, it, axis = filter_at(form_address), spread_at(request), axis_at(axis_address)
    starts, channels, lanes, outputs = int32s(axis.starts), it.channels, it.lanes, axis.outputs
    first, pixel_units, channel_units = form.first, it.pixel_units, it.channel_units
    room, window_bytes = (
        it.window_units - it.item_units - it.pair_units - margin,
        it.window_units * it.unit_bytes,
    )
    lane_bytes, words, wide = it.lane_units * it.unit_bytes, form.steps * it.step_words, it.weight_words - 1
    # A lane's indices, as one number, are its place times `ones`, plus `offsets`.
    ones = offsets = 0
    for unit in range(it.lane_units):
        offset = (unit & it.item_units - 1) + (it.pair_units if 2 * unit >= it.lane_units else 0)
        ones, offsets = ones + (1 << 8 * it.unit_bytes * unit), offsets + (offset << 8 * it.unit_bytes * unit)
    count = output = channel = 0
    while output < outputs:
        low = high = (starts[output] - first) * pixel_units + channel * channel_units
        used, ahead, turn = 0, output, channel
        while used < lanes and ahead < outputs:
            place = (starts[ahead] - first) * pixel_units + turn * channel_units
            if place - low > room or high - place > room:
                break
            low, high, used = least(low, place), most(high, place), used + 1
            ahead, turn = (ahead, turn + 1) if turn + 1 < channels else (ahead + 1, 0)
        if form.indices:
            low, block = least(low, last_window), int32s(form.blocks + 8 * count)
            block[0], block[1] = low * it.unit_bytes, output * channels + channel
            indices, weights = (
                form.indices + count * window_bytes,
                int32s(form.weights + count * words * lanes * 4),
            )
            for lane in range(used):
                place = (starts[output] - first) * pixel_units + channel * channel_units - low
                # Eight bytes are written. The excess is zero, and is overwritten or falls in a gap.
                int64s(indices + lane * lane_bytes)[0] = place * ones + offsets
                own, word = int32s(table + 4 * output * words), 0
                while word < words:
                    weights[(word >> wide) * (lanes << wide) + (lane << wide) + (word & wide)] = own[word]
                    word += 1
                output, channel = (output, channel + 1) if channel + 1 < channels else (output + 1, 0)
        output, channel, count = ahead, turn, count + 1
    return count


@compiled
def spread(form_address: int, request: int, axis_address: int, last_window: int, margin: int) -> int:
    """The blocks of `codegen.windows`, each with as many lanes as its window can feed, and the form's
    weights lane by lane. No window starts after `last_window`, and each has `margin` units to spare."""
    form, it, table = filter_at(form_address), spread_at(request), filter_at(form_address).weights
    count = form.block_count = _spread(form_address, request, axis_address, table, last_window, margin)
    index_bytes = count * it.window_units * it.unit_bytes + CACHE_LINE
    weight_bytes = count * form.steps * it.step_words * it.lanes * 4
    form.indices = take(axis_at(axis_address).memory, index_bytes + weight_bytes + 8 * count)
    if not form.indices:
        return 0
    form.weights, form.blocks = form.indices + index_bytes, form.indices + index_bytes + weight_bytes
    _spread(form_address, request, axis_address, table, last_window, margin)
    return form_address
