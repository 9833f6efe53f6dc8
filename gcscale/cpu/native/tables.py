"""Weight tables into the forms that the routines read. NumPy would take ten times as long."""

import numpy as np

from gcscale.cpu.native.memory import compiled, float64s, int16s, int32s, int64s, spread_at
from gcscale.cpu.records import CACHE_LINE, LOW_BITS


@compiled
def survey(starts: int, outputs: int, taps: int, result: int) -> int:
    """The first input, the span, how many inputs are read (if starts ascend), and whether they do."""
    low = high = last = int32s(starts)[0]
    read, ascending = taps, 1
    for output in range(outputs):
        start = int32s(starts)[output]
        low, high = start if start < low else low, start if start > high else high
        read += abs(start - last) if abs(start - last) < taps else taps
        ascending, last = ascending if start >= last else 0, start
    found = int64s(result)
    found[0], found[1], found[2], found[3] = low, high + taps - low, read, ascending
    return 0


@compiled
def measure(weights: int, outputs: int, taps: int, result: int) -> int:
    """Over all outputs, the greatest: weight, sum of sizes, and distance of the sum from 1.

    Gives every bit that is set in the whole part of any weight.
    """
    peak = gain = error = 0.0
    bits = 0
    for output in range(outputs):
        row = float64s(weights + 8 * output * taps)
        total = size = top = 0.0
        for tap in range(taps):
            weight = abs(row[tap])
            total, size, top = total + row[tap], size + weight, weight if weight > top else top
            bits |= int(weight)
        peak, gain = top if top > peak else peak, size if size > gain else gain
        error = abs(total - 1) if abs(total - 1) > error else error
    found = float64s(result)
    found[0], found[1], found[2] = peak, gain, error
    return bits


@compiled
def pair_up(
    weights: int,
    outputs: int,
    taps: int,
    bits: int,
    limbs: int,
    starts: int,
    first: int,
    steps: int,
    result: int,
) -> int:
    """Weights times 2**bits as int16 (outputs, steps, limbs, 2), into zeroed memory.

    Running totals are rounded, not weights, so each output's sum is exact and flat stays flat.
    Given `starts`, an output that starts on an odd input of the span starts in mid-pair.
    """
    scale = (1 << 31 + bits) / 2147483648.0
    for output in range(outputs):
        row, pairs = float64s(weights + 8 * output * taps), int16s(result + 4 * output * steps * limbs)
        skipped = (int32s(starts)[output] - first) & 1 if starts else 0
        total, given = 0.0, 0
        for tap in range(taps):
            total += row[tap]
            weight = int(np.rint(total * scale)) - given
            given += weight
            place = tap + skipped
            if limbs == 1:
                pairs[place] = weight
            else:
                place += place & -2
                pairs[place], pairs[place + 2] = weight & (1 << LOW_BITS) - 1, weight >> LOW_BITS
    return 0


@compiled
def list_rows(starts: int, outputs: int, taps: int, rows: int, firsts: int) -> int:
    """From ascending starts: the rows that are read, and each output's first among them."""
    count = row = 0
    for output in range(outputs):
        start = int32s(starts)[output]
        row = start if start > row else row
        while row < start + taps:
            int32s(rows)[count] = row
            count, row = count + 1, row + 1
        int32s(firsts)[output] = count - taps
    return 0


@compiled
def list_segments(
    starts: int,
    outputs: int,
    first: int,
    steps: int,
    paired: int,
    length: int,
    blocks: int,
    offsets: int,
    line_bytes: int,
) -> int:
    """The blocks of `vector.columns`, `length` outputs each, and its starts. Gives the most inputs in any."""
    most = output = 0
    while output < outputs:
        count = length if output + length < outputs else outputs - output
        low = high = int32s(starts)[output]
        for other in range(output, output + count):
            start = int32s(starts)[other]
            low, high = start if start < low else low, start if start > high else high
        even = low - ((low - first) & 1)
        for other in range(output, output + count):
            int32s(offsets)[other] = (int32s(starts)[other] - even >> paired) * line_bytes
        block = int32s(blocks + 16 * (output // length))
        block[0], block[1], block[2], block[3] = even, high + (steps << paired) - even, output, count
        most = block[1] if block[1] > most else most
        output += count
    return most


@compiled
def spread(request: int) -> int:
    """The blocks of `vector.windows`, each with as many lanes as its window can feed. Gives their count."""
    it = spread_at(request)
    starts, channels, lanes, outputs = int32s(it.starts), it.channels, it.lanes, it.outputs
    first, pixel_units, channel_units = it.first, it.pixel_units, it.channel_units
    room, window_bytes = it.window_units - it.item_units - it.pair_units, it.window_units * it.unit_bytes
    lane_bytes, words, wide = (
        it.lane_units * it.unit_bytes,
        it.weight_count * it.weight_words,
        it.weight_words - 1,
    )
    # A lane's indices, as one number, are its place times `ones`, plus `offsets`.
    ones = offsets = 0
    for unit in range(it.lane_units):
        offset = (unit & it.item_units - 1) + (it.pair_units if 2 * unit >= it.lane_units else 0)
        ones, offsets = ones + (1 << 8 * it.unit_bytes * unit), offsets + (offset << 8 * it.unit_bytes * unit)
    all_weights = it.result + it.block_count * window_bytes + CACHE_LINE
    blocks = int32s(all_weights + it.block_count * words * lanes * 4)
    count = output = channel = 0
    while output < outputs:
        low = high = (starts[output] - first) * pixel_units + channel * channel_units
        used, ahead, turn = 0, output, channel
        while used < lanes and ahead < outputs:
            place = (starts[ahead] - first) * pixel_units + turn * channel_units
            if place - low > room or high - place > room:
                break
            low, high = place if place < low else low, place if place > high else high
            used += 1
            ahead, turn = (ahead, turn + 1) if turn + 1 < channels else (ahead + 1, 0)
        if it.result:
            low = low if low < it.last_window else it.last_window
            blocks[2 * count], blocks[2 * count + 1] = low * it.unit_bytes, output * channels + channel
            indices, weights = it.result + count * window_bytes, all_weights + count * words * lanes * 4
            for lane in range(used):
                place = (starts[output] - first) * pixel_units + channel * channel_units - low
                # Eight bytes are written. The excess is zero, and is overwritten or falls in a gap.
                int64s(indices + lane * lane_bytes)[0] = place * ones + offsets
                own, word = int32s(it.weights + 4 * output * words), 0
                while word < words:
                    int32s(weights)[(word >> wide) * (lanes << wide) + (lane << wide) + (word & wide)] = own[
                        word
                    ]
                    word += 1
                output, channel = (output, channel + 1) if channel + 1 < channels else (output + 1, 0)
        output, channel, count = ahead, turn, count + 1
    return count


EXPORTS = (survey, measure, pair_up, list_rows, list_segments, spread)
