"""Weight tables into the forms that the routines read. NumPy would take ten times as long."""

import numpy as np

from gcscale.cpu.native.memory import compiled, float64s, int16s, int32s, int64s, spread_at, uint8s
from gcscale.cpu.records import LOW_BITS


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
    """Over all outputs: the greatest weight, sum of sizes, and departure from the first one's sum."""
    peak = gain = spread = unit = 0.0
    for output in range(outputs):
        row = float64s(weights + 8 * output * taps)
        total = size = top = 0.0
        for tap in range(taps):
            weight = abs(row[tap])
            total, size, top = total + row[tap], size + weight, weight if weight > top else top
        unit = unit if output else total
        peak, gain = top if top > peak else peak, size if size > gain else gain
        spread = abs(total - unit) if abs(total - unit) > spread else spread
    found = float64s(result)
    found[0], found[1], found[2], found[3] = peak, gain, unit, spread
    return 0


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
def list_segments(starts: int, outputs: int, first: int, reach: int, length: int, blocks: int) -> int:
    """The blocks of `vector.columns`, `length` outputs each. Gives the most inputs in any."""
    most = output = 0
    while output < outputs:
        count = length if output + length < outputs else outputs - output
        low = high = int32s(starts)[output]
        for other in range(output, output + count):
            start = int32s(starts)[other]
            low, high = start if start < low else low, start if start > high else high
        even = low - ((low - first) & 1)
        block = int32s(blocks + 16 * (output // length))
        block[0], block[1], block[2], block[3] = even, high + reach - even, output, count
        most = block[1] if block[1] > most else most
        output += count
    return most


@compiled
def spread(request: int) -> int:
    """The blocks of `vector.windows`, each with as many lanes as its window can feed. Gives their count."""
    it = spread_at(request)
    starts, channels, lanes, words = int32s(it.starts), it.channels, it.lanes, it.weight_words
    first, pixel_units, channel_units, outputs = it.first, it.pixel_units, it.channel_units, it.outputs
    item_units, pair_units, lane_units, unit_bytes = (
        it.item_units,
        it.pair_units,
        it.lane_units,
        it.unit_bytes,
    )
    room, count, weight_count = it.window_units - item_units - pair_units, 0, it.weight_count
    output = channel = 0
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
        if it.blocks:
            low = low if low < it.last_window else it.last_window
            block, indices = (
                int32s(it.blocks + 8 * count),
                uint8s(it.indices + count * it.window_units * unit_bytes),
            )
            block[0], block[1] = low * unit_bytes, output * channels + channel
            spread_out = int32s(it.lane_weights + 4 * count * weight_count * lanes * words)
            for lane in range(used):
                place = (starts[output] - first) * pixel_units + channel * channel_units - low
                for unit in range(lane_units):
                    index = place + (unit & item_units - 1) + (pair_units if 2 * unit >= lane_units else 0)
                    indices[(lane * lane_units + unit) * unit_bytes] = index
                own = int32s(it.weights + 4 * output * weight_count * words)
                for weight in range(weight_count):
                    spread_out[(weight * lanes + lane) * words] = own[weight * words]
                    spread_out[(weight * lanes + lane + 1) * words - 1] = own[(weight + 1) * words - 1]
                output, channel = (output, channel + 1) if channel + 1 < channels else (output + 1, 0)
        output, channel, count = ahead, turn, count + 1
    return count


EXPORTS = (survey, measure, pair_up, list_rows, list_segments, spread)
