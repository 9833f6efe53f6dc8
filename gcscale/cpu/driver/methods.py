"""For each method, an axis made ready for its routine: a `PackedTable`, which is kept with the axis.

Costs are processor cycles, fitted to timings of a thousand random shapes. They choose only among
methods that give the same result.
"""

from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.packing import list_lines, list_rows, list_segments, list_windows, pack_weights
from gcscale.cpu.driver.primitives import ceil_div, compiled, least, most, round_up, truncate
from gcscale.cpu.records.base import CACHE_LINE, Float32s, Int32s, Int64s
from gcscale.cpu.records.planner import (
    COLUMNS,
    COPIED,
    CORNERS,
    HALVES,
    MOST_UNROLLED,
    PERMUTED,
    RUNS,
    SINGLY,
    WIDE,
    WINDOWS,
    AxisRecord,
    PassPair,
    PassRecord,
    PermuteLayout,
)
from gcscale.cpu.records.rows import PackedTable
from gcscale.cpu.specs import MAX_SEGMENT, MAX_STATIC_CHANNELS, SUM_LINES, WIDE_SUMS, WINDOW_ROWS

_TABLE_BYTES = PackedTable.size_bytes
_PICKED_ROWS, _FLOATS = -1, -2  # keys; the second, less 1, for halved weights. Positive keys come from Python
_NEVER = 1e30
# More rows than this at once crowd each other out of the cache. Their sums are made in chunks.
MOST_TAPS = 32
_CHUNK_TAPS = 16
_MOST_LINES_BYTES = 1 << 21  # of transposed columns
_MOST_WINDOW_STEPS = 512  # each takes a vector of weights for each segment
_SEGMENT_BYTES = 20_000  # of transposed columns, to stay in the first-level cache
_SPARE_LINES = 32  # that the last turn of the transposing loop may write
_PICKED_BYTES_PER_CYCLE = 20
_PERMUTE_MOVES = 2.2  # a permute takes as long as this many plain moves


@compiled
def _find(axis: AxisRecord, key: int) -> PackedTable:
    """The table under `key`. If there is none, a new one, whose key is 0 until it is kept."""
    table = axis.packed
    while table:
        if table.key == key:
            return table
        table = table.following
    table = PackedTable(take(axis.heap, _TABLE_BYTES))
    table.outputs, table.starts, table.first, table.inputs = axis.outputs, axis.starts, axis.first, axis.span
    table.group = 1
    return table


@compiled
def _keep(axis: AxisRecord, key: int, table: PackedTable) -> PackedTable:
    """Only once it is whole, since memory may run out on the way."""
    table.following, table.key, axis.packed = axis.packed, key, table
    return table


@compiled
def down(axis: AxisRecord, record: PassRecord) -> PackedTable:
    """The vertical pass."""
    table = _find(axis, record.key)
    if table.key:
        return table
    list_rows(table, axis)
    pack_weights(table, record, axis, 1, 0, 1)
    table.routine, table.chunk = record.lines[table.steps if table.steps <= MOST_UNROLLED else 0], axis.taps
    if axis.taps > MOST_TAPS:
        table.routine, table.chunk = record.carried, _CHUNK_TAPS
    table.cycles = (table.steps * record.line_cycles + 0.55) / record.lanes
    return _keep(axis, record.key, table)


@compiled
def _lanes_fed(layout: PermuteLayout, room: int, ratio: float) -> float:
    """On average, by the windows of one vector. Each has `room` elements besides one step of one pixel."""
    channels, lanes = layout.channels, layout.lanes
    pixels = truncate((lanes - 1) / channels)  # from a window's first lane to its last
    furthest = truncate((room - lanes) / channels + pixels + 1)  # that their starts may lie apart
    full = least(most(furthest + 1 - ratio * pixels, 0), 1)  # the share of windows that feed every lane
    return least(lanes, most(room / ratio + 0.85 * channels, 1)) * (1 + (layout.windows - 1) * full)


@compiled
def across(axis: AxisRecord, record: PassRecord, rows: int) -> PackedTable:
    """The horizontal pass, by the cheapest of four methods.

    `rows` is how many an image has, since a group of rows costs the same when part empty.
    """
    rows = 48 if rows > 40 else round_up(rows, 4) if rows > 2 else rows  # 48 is whole groups of any size
    table = _find(axis, record.key + rows)
    if table.key:
        return table
    outputs, taps, channels, lanes = axis.outputs, axis.taps, record.channels, record.lanes
    ratio, steps = (
        most((axis.span - taps) / most(outputs - 1, 1), 1e-3),
        taps + record.paired >> record.paired,
    )
    unrolled, padding = steps if steps <= MOST_UNROLLED else 0, round_up(rows, WINDOW_ROWS) / rows

    group, vectors = ceil_div(WIDE_SUMS, record.vectors), round_up(ceil_div(channels, lanes), record.vectors)
    by_pixels = outputs * vectors * (steps * record.line_cycles + record.pixel_cycles)
    by_pixels *= round_up(rows, group) / rows

    by_windows = by_columns = by_runs = _NEVER
    if record.gathered[unrolled] and not (axis.first + axis.span) * record.pixel_bytes >> 31:
        pixels = truncate(lanes / channels)
        by_runs = ceil_div(outputs, pixels) * (0.8 * pixels + steps + 1.5) * padding

    margin = 0  # elements that a window must spare, to feed two steps
    shape = 2 if steps == 2 else steps & 1
    if record.windowed and steps <= _MOST_WINDOW_STEPS:
        for doubled in range(2 if record.doubled and steps > 1 and record.doubled[shape] else 1):
            room = record.window_room - 2 * channels * doubled
            layout, used = record.permute, _lanes_fed(record.permute, room, ratio)
            each = steps * (1.05 + 0.2 * record.limbs) + 2.1 - 0.7 * (steps >> 1) * doubled
            each += 0.3 * (layout.windows - 1) * (steps - (steps >> 1) * doubled + 2 * (steps > 2))
            cycles = (outputs * channels / used + 0.5) * each * padding
            if cycles < by_windows:
                by_windows, margin = cycles, 2 * channels * doubled

    # A segment is whole squares of outputs, and enough of them that few inputs are transposed twice.
    segment = truncate(_SEGMENT_BYTES * (1 + record.paired) / (ratio * record.line_bytes))
    segment = most(16, least(segment & -16, MAX_SEGMENT))
    reach = least(segment, outputs) * ratio + taps
    if record.columnar and reach * record.line_bytes < _MOST_LINES_BYTES:
        in_bytes = record.pixel_bytes == channels
        each = 2.4 if not (record.paired or record.line_bytes < channels * record.vector_bytes) else 1.1
        turning = ceil_div(outputs, segment) * (reach * channels + lanes) * (each - 0.3 * in_bytes)
        adding = outputs * (steps + 0.5 * record.paired) * (0.25 * record.limbs * channels + 0.7)
        storing = (outputs * channels + 8) * (2.5 if in_bytes else 4.0 if record.paired else 4.6)
        by_columns = (turning + adding + storing) / lanes * round_up(rows, lanes) / rows

    cycles = table.cycles = least(least(by_columns, by_runs), least(by_windows, by_pixels))
    if cycles == by_columns:
        table.method, table.routine, table.group = COLUMNS, record.columnar, lanes
        pack_weights(table, record, axis, record.together, 1, 1)
        longest = list_segments(table, record, axis, segment)
        table.lines_bytes = (SUM_LINES + _SPARE_LINES) * record.vector_bytes + longest * record.line_bytes
    elif cycles == by_windows:
        table.method, table.routine, table.group = WINDOWS, record.windowed[unrolled], WINDOW_ROWS
        if margin:
            table.routine = record.doubled[shape]
        pack_weights(table, record, axis, 1, 0, channels)
        list_windows(table, record.permute, axis, 1 << 62, margin)
    else:
        table.method, table.routine, table.group = WIDE, record.lines[unrolled], group
        pack_weights(table, record, axis, 1, 0, 1)
        if cycles == by_runs:
            table.method, table.routine, table.group = RUNS, record.gathered[steps], WINDOW_ROWS
            list_lines(table, axis, Int32s(table.weights), steps, channels, record.pixel_bytes)
    return _keep(axis, record.key + rows, table)


@compiled
def floats(axis: AxisRecord, halved: int) -> PackedTable:
    """The plain table in float32, for `codegen.corners` and `codegen.settle`."""
    table = _find(axis, _FLOATS - halved)
    if table.key:
        return table
    count, scale = axis.outputs * axis.taps, 0.5 if halved else 1.0
    weights = table.weights = Float32s(take(axis.heap, 4 * count))
    for at in range(count):
        weights[at] = axis.weights[at] * scale
    table.taps, table.rows, table.inputs = axis.taps, axis.starts, axis.outputs  # no row repeats another
    return _keep(axis, _FLOATS - halved, table)


@compiled
def corners(axis: AxisRecord, pair: PassPair, pixel_bytes: int) -> PackedTable:
    """Across, for `codegen.corners`: offsets in bytes, and a line of weights for each tap."""
    table = _find(axis, pair.key)
    if table.key:
        return table
    outputs, taps, weights = axis.outputs, axis.taps, Int32s(floats(axis, pair.across.bits < 0).weights)
    table.method, table.routine = CORNERS, pair.corners[taps]
    read_bytes = least(axis.span * abs(pixel_bytes), outputs * (CACHE_LINE + taps * abs(pixel_bytes)))
    table.cycles = taps * (0.75 * outputs + read_bytes / 32)
    channels = pair.channels if pair.channels <= MAX_STATIC_CHANNELS else 1
    list_lines(table, axis, weights, taps, channels, pixel_bytes)
    return _keep(axis, pair.key, table)


@compiled
def halves(axis: AxisRecord, pair: PassPair, pixel_bytes: int) -> PackedTable:
    table = _find(axis, pair.key + 1)
    if table.key:
        return table
    table.method, table.routine, table.cycles = HALVES, pair.halved, table.outputs * abs(pixel_bytes) / 5
    return _keep(axis, pair.key + 1, table)


@compiled
def picked_rows(axis: AxisRecord) -> PackedTable:
    """Down, where one routine makes each row from the source row at its start."""
    table = _find(axis, _PICKED_ROWS)
    if table.key:
        return table
    table.rows, table.inputs = axis.starts, axis.read
    return _keep(axis, _PICKED_ROWS, table)


@compiled
def picked_columns(axis: AxisRecord, pair: PassPair, pixel: int) -> PackedTable:
    """Across, for nearest neighbour on pixels that lie `pixel` bytes apart: by permutes, where they pay."""
    table = _find(axis, pair.key)
    if table.key:
        return table
    nearest, outputs = pair.nearest, axis.outputs
    layout, size, moves = nearest.permute, nearest.pixel_bytes, outputs * nearest.moves
    read_bytes = least(axis.span * most(abs(pixel), size), outputs * (size + CACHE_LINE))
    table.cycles = (read_bytes + outputs * size) / _PICKED_BYTES_PER_CYCLE
    # Windows stay between the first and the last byte that is read, wherever the strides put those.
    window = layout.window_units * layout.unit_bytes
    along, within = (axis.span - 1) * pixel, (layout.channels - 1) * layout.channel_units * layout.unit_bytes
    low = axis.first * pixel + least(along, 0) + least(within, 0)
    extent = abs(along) + abs(within) + layout.item_units * layout.unit_bytes
    near = _PERMUTE_MOVES * most(abs(along), outputs * size) <= moves * window and 2 * abs(within) < window
    if (
        nearest.copied
        and axis.ascending
        and axis.span == axis.read == outputs
        and outputs * size >= CACHE_LINE
    ):
        table.method, table.routine = COPIED, nearest.copied
    elif nearest.permuted and near and window <= extent and abs(low) + extent < 1 << 31:
        table.method, table.routine = PERMUTED, nearest.permuted
        table.channels, table.first = layout.channels, 0
        list_windows(table, layout, axis, (low + extent - window) // layout.unit_bytes, 0)
    else:
        table.method, table.routine, table.cycles = SINGLY, nearest.singly, most(table.cycles, 3 * moves)
        table.starts = take(axis.heap, 8 * outputs)
        for output in range(outputs):
            Int64s(table.starts)[output] = axis.starts[output] * pixel
    return _keep(axis, pair.key, table)
