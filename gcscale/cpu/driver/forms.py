"""An axis made ready for one routine: a `Filter`, kept with the axis. Each gives 0 if memory runs out.

Costs are processor cycles, fitted to timings of a thousand random shapes. They choose only among
methods that give the same result.
"""

from gcscale.cpu import planning
from gcscale.cpu.driver.heap import find, take
from gcscale.cpu.driver.memory import (
    axis_at,
    compiled,
    filter_at,
    float32s,
    float64s,
    int32s,
    int64s,
    least,
    most,
    picking_at,
    route_at,
    size_of,
    spread_at,
    step_at,
)
from gcscale.cpu.driver.tables import list_lines, list_rows, list_segments, spread, weigh
from gcscale.cpu.planning import MOST_UNROLLED
from gcscale.cpu.records import CACHE_LINE, Filter
from gcscale.cpu.specs import MAX_SEGMENT, MAX_STATIC_CHANNELS, SUMS_BYTES, WIDE_SUMS, WINDOW_ROWS
from gcscale.cpu.target import VECTOR_BYTES

FILTER_BYTES = size_of(Filter)
_TABLE_AT = FILTER_BYTES + -FILTER_BYTES % CACHE_LINE
_ROWS, _SINGLES = 1, 2  # keys. The others are the addresses of what a form was made for
_NEVER = 1e30
# More rows than this at once crowd each other out of the cache. Their sums are made in chunks.
MOST_TAPS = 32
_CHUNK_TAPS = 16
_MOST_LINES_BYTES = 1 << 21  # of transposed columns
_MOST_WINDOW_STEPS = 512  # each takes a vector of weights for each block
_SEGMENT_BYTES = 20_000  # of transposed columns, to stay in the first-level cache
_PICKED_BYTES_PER_CYCLE = 20
_PERMUTE_MOVES = 2.2  # a permute takes as long as this many plain moves


@compiled
def _new(axis_address: int, key: int, table_bytes: int) -> int:
    axis = axis_at(axis_address)
    address = take(axis.memory, _TABLE_AT + table_bytes)
    if address:
        form = filter_at(address)
        form.following, form.key, axis.forms = axis.forms, key, address
        form.outputs, form.starts, form.first, form.inputs = axis.outputs, axis.starts, axis.first, axis.span
        form.group = 1
    return address


@compiled
def down(axis_address: int, step_address: int) -> int:
    """The vertical pass."""
    axis, step = axis_at(axis_address), step_at(step_address)
    address = find(axis.forms, step_address)
    if address:
        return address
    address = _new(axis_address, step_address, 0)
    if not (
        address and list_rows(address, axis_address) and weigh(address, step_address, axis_address, 1, 0, 1)
    ):
        return 0
    form = filter_at(address)
    form.routine, form.chunk = int64s(step.lines)[form.steps * (form.steps <= MOST_UNROLLED)], axis.taps
    if axis.taps > MOST_TAPS:
        form.routine, form.chunk = step.carried, _CHUNK_TAPS
    form.cycles = (form.steps * step.line_cycles + 0.55) / step.lanes
    return address


@compiled
def across(axis_address: int, step_address: int, rows: int) -> int:
    """The horizontal pass, by the cheapest of four methods.

    `rows` is how many an image has, since a group of rows costs the same when part empty.
    """
    rows = 48 if rows > 40 else rows + -rows % 4 if rows > 2 else rows  # 48 is whole groups of any size
    axis, step = axis_at(axis_address), step_at(step_address)
    address = find(axis.forms, step_address + rows)
    if address:
        return address
    outputs, taps, channels, lanes = axis.outputs, axis.taps, step.channels, step.lanes
    ratio, steps = most((axis.span - taps) / most(outputs - 1, 1), 1e-3), taps + step.paired >> step.paired

    group, vectors = WIDE_SUMS // step.vectors, -(-channels // (step.vectors * lanes)) * step.vectors
    by_pixels = (
        outputs * vectors * (steps * step.line_cycles + step.pixel_cycles) * (1 + -rows % group / rows)
    )

    by_windows = by_columns = by_runs = _NEVER
    unrolled = steps * (steps <= MOST_UNROLLED)
    if int64s(step.gathered)[unrolled] and not (axis.first + axis.span) * step.pixel_bytes >> 31:
        pixels = lanes // channels
        by_runs = -(-outputs // pixels) * (0.8 * pixels + steps + 1.5) * (1 + -rows % WINDOW_ROWS / rows)
    margin = 0  # elements that a window must spare, to feed two steps
    if step.windowed and steps <= _MOST_WINDOW_STEPS:
        for doubled in range(2 if step.doubled and steps > 1 else 1):
            room = step.window_room - 2 * channels * doubled
            used = least(spread_at(step.spread).lanes, most(room / ratio + 0.85 * channels, 1))
            each = steps * (1.05 + 0.2 * step.limbs) + 2.1 - 0.7 * (steps >> 1) * doubled
            cycles = (outputs * channels / used + 0.5) * each * (1 + -rows % WINDOW_ROWS / rows)
            if cycles < by_windows:
                by_windows, margin = cycles, 2 * channels * doubled

    # A segment is whole squares of outputs, and enough of them that few inputs are transposed twice.
    segment = most(
        16, least(int(_SEGMENT_BYTES * (1 + step.paired) / (ratio * step.line_bytes)) & -16, MAX_SEGMENT)
    )
    reach = least(segment, outputs) * ratio + taps
    if step.columnar and reach * step.line_bytes < _MOST_LINES_BYTES:
        packed = step.paired or step.line_bytes < channels * VECTOR_BYTES
        turning = -(-outputs // segment) * (reach * channels + lanes) * (1.1 if packed else 2.4)
        adding = outputs * (steps + 0.5 * step.paired) * (0.25 * step.limbs * channels + 0.7)
        by_columns = (turning + adding + (outputs * channels + 8) * 4.6) / lanes * (1 + -rows % lanes / rows)

    cycles = least(least(by_columns, by_runs), least(by_windows, by_pixels))
    columns, windows = by_columns == cycles, by_columns > by_windows == cycles
    address, together = _new(axis_address, step_address + rows, 0), step.together if columns else 1
    if not (
        address
        and weigh(address, step_address, axis_address, together, int(columns), channels if windows else 1)
    ):
        return 0
    form = filter_at(address)
    form.cycles = cycles
    if columns:
        longest = list_segments(address, step_address, axis_address, segment)
        form.method, form.routine, form.group = planning.COLUMNS, step.columnar, lanes
        form.lines_bytes = SUMS_BYTES + longest * step.line_bytes + 2 * lanes * VECTOR_BYTES
        return address if longest else 0
    if windows:
        form.method, form.routine, form.group = planning.WINDOWS, int64s(step.windowed)[unrolled], WINDOW_ROWS
        if margin:
            form.routine = int64s(step.doubled)[2 if steps == 2 else steps & 1]
        return spread(address, step.spread, axis_address, 1 << 62, margin)
    if by_runs == cycles:
        form.method, form.routine, form.group = planning.RUNS, int64s(step.gathered)[steps], WINDOW_ROWS
        return list_lines(address, axis_address, form.weights, steps, channels, step.pixel_bytes)
    form.method, form.routine, form.group = planning.WIDE, int64s(step.lines)[unrolled], group
    return address


@compiled
def singles(axis_address: int) -> int:
    """The plain table in float32, for `codegen.corners` and `codegen.settle`."""
    axis = axis_at(axis_address)
    address = find(axis.forms, _SINGLES)
    if address:
        return address
    address = _new(axis_address, _SINGLES, 4 * axis.outputs * axis.taps)
    if address:
        form = filter_at(address)
        form.weights, form.taps, form.rows = address + _TABLE_AT, axis.taps, axis.starts
        form.inputs = axis.outputs  # no row repeats the one before
        for at in range(axis.outputs * axis.taps):
            float32s(form.weights)[at] = float64s(axis.weights)[at]
    return address


@compiled
def corners(axis_address: int, route_address: int, pixel_bytes: int) -> int:
    """Across, for `codegen.corners`: offsets in bytes, and a line of weights for each tap."""
    axis, route = axis_at(axis_address), route_at(route_address)
    address = find(axis.forms, route_address)
    if address:
        return address
    table, address = singles(axis_address), _new(axis_address, route_address, 0)
    if not (table and address):
        return 0
    form, outputs, taps = filter_at(address), axis.outputs, axis.taps
    form.method, form.routine = planning.CORNERS, int64s(route.corners)[taps]
    read_bytes = least(axis.span * pixel_bytes, outputs * (CACHE_LINE + taps * pixel_bytes))
    form.cycles = taps * (0.75 * outputs + read_bytes / 32)
    channels = route.channels if route.channels <= MAX_STATIC_CHANNELS else 1
    return list_lines(address, axis_address, filter_at(table).weights, taps, channels, pixel_bytes)


@compiled
def halves(axis_address: int, route_address: int, pixel_bytes: int) -> int:
    address = _new(axis_address, 0, 0)
    if address:
        form = filter_at(address)
        form.method, form.routine = planning.HALVES, route_at(route_address).halved
        form.cycles = form.outputs * pixel_bytes / 5
    return address


@compiled
def rows(axis_address: int) -> int:
    """Down, where one routine makes each row from the source row at its start."""
    address = find(axis_at(axis_address).forms, _ROWS) or _new(axis_address, _ROWS, 0)
    if address:
        filter_at(address).rows, filter_at(address).inputs = (
            axis_at(axis_address).starts,
            axis_at(axis_address).read,
        )
    return address


@compiled
def picks(axis_address: int, picking_address: int, pixel: int) -> int:
    """Across, for nearest neighbour on pixels that lie `pixel` bytes apart: by permutes, where they pay."""
    axis, picking = axis_at(axis_address), picking_at(picking_address)
    address = find(axis.forms, picking_address)
    if address:
        return address
    it, outputs, size = spread_at(picking.spread), axis.outputs, picking.pixel_bytes
    window, moves = it.window_units * it.unit_bytes, outputs * picking.moves
    # Windows stay between the first and the last byte that is read, wherever the strides put those.
    along, within = (axis.span - 1) * pixel, (it.channels - 1) * it.channel_units * it.unit_bytes
    low = axis.first * pixel + least(along, 0) + least(within, 0)
    extent = abs(along) + abs(within) + it.item_units * it.unit_bytes
    near = _PERMUTE_MOVES * most(abs(along), outputs * size) <= moves * window and abs(within) < window // 2
    permutes = picking.permuted != 0 and near and window <= extent and abs(low) + extent < 1 << 31

    address = _new(axis_address, picking_address, 0 if permutes else 8 * outputs)
    if not address:
        return 0
    form, read_bytes = (
        filter_at(address),
        least(axis.span * most(abs(pixel), size), outputs * (size + CACHE_LINE)),
    )
    form.cycles = (read_bytes + outputs * size) / _PICKED_BYTES_PER_CYCLE
    if permutes:
        form.method, form.routine, form.channels, form.first = (
            planning.PERMUTED,
            picking.permuted,
            it.channels,
            0,
        )
        return spread(address, picking.spread, axis_address, (low + extent - window) // it.unit_bytes, 0)
    form.method, form.routine, form.starts = planning.SINGLY, picking.singly, address + _TABLE_AT
    form.cycles = most(form.cycles, 3 * moves)
    for output in range(outputs):
        int64s(form.starts)[output] = int32s(axis.starts)[output] * pixel
    return address
