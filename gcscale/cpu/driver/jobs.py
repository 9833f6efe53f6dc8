"""The planner: from a job's items to its parts, one for each strip of content and for each margin."""

import math

from gcscale.cpu import planning, records
from gcscale.cpu.driver import choices, forms
from gcscale.cpu.driver.axes import TABLE_BYTES, axis_of, piece
from gcscale.cpu.driver.forms import FILTER_BYTES
from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.memory import (
    axis_at,
    compiled,
    copy,
    filter_at,
    float32s,
    flow_at,
    frame_at,
    item_at,
    job_at,
    least,
    most,
    part_at,
    route_at,
    size_of,
    table_at,
)
from gcscale.cpu.driver.rows import PART_BYTES, lay_out
from gcscale.cpu.planning import GRADE_BITS, NO_MEMORY
from gcscale.cpu.records import MEMORY_AT

_ITEM_BYTES, _FRAME_BYTES = size_of(planning.Item), size_of(planning.Frame)
_GAIN_AT = 8 * records.Filter._fields.index("gain")
_ROW_CYCLES = 12  # the driver's share of each row
_FILL_BYTES_PER_CYCLE = 24
_WAKE_CYCLES = 11_000  # what each further thread costs the caller
_LEAST_UNIT_CYCLES = 10_000
_UNITS = 12  # for each thread, so that they finish together
_ROUNDING = 2.0**-17  # the most that float32 moves a number under 256


@compiled
def _add_part(job_address: int, item_address: int, top: int, bottom: int, left: int, right: int) -> int:
    """With its arrays and area, but no routines yet."""
    job, item = job_at(job_address), item_at(item_address)
    if job.part_count == job.part_room:
        job.part_room = 2 * job.part_room + job.item_count
        parts = take(job_address + MEMORY_AT, job.part_room * PART_BYTES)
        if not parts:
            return 0
        copy(parts, job.parts, job.part_count * PART_BYTES)
        job.parts = parts
    address: int = job.parts + job.part_count * PART_BYTES
    job.part_count += 1
    part, frame = part_at(address), frame_at(job.frames + item.frame * _FRAME_BYTES)
    flow = flow_at(frame.pipeline)
    part.images, part.planes, part.src_height, part.src_width = (
        frame.images,
        job.planes,
        frame.height,
        frame.width,
    )
    part.src_end = (
        flow.item_bytes + (frame.images - 1) * most(frame.image, 0) + (frame.height - 1) * most(frame.row, 0)
    )
    part.src_end += (frame.width - 1) * most(frame.pixel, 0) + (frame.channels - 1) * most(frame.channel, 0)
    part.src_image, part.src_plane, part.src_row = frame.image, frame.channel, frame.row
    part.dst_image, part.dst_plane, part.dst_row = job.dst_image, job.dst_plane, job.dst_row
    part.src_pixel, part.src_channel = flow.src_pixel, flow.src_channel
    part.dst_pixel, part.dst_channel = flow.dst_pixel, flow.dst_channel
    part.src, part.src_top, part.src_left = frame.src, item.src_top, item.src_left
    part.dst = item.slot * job.dst_image + top * job.dst_row + left * flow.dst_pixel
    part.rows, part.columns, part.group = bottom - top, right - left, 1
    return address


@compiled
def _add_fill(job_address: int, item: int, top: int, bottom: int, left: int, right: int) -> int:
    if top >= bottom or left >= right:
        return job_address
    job, address = job_at(job_address), _add_part(job_address, item, top, bottom, left, right)
    if address:
        part = part_at(address)
        part.src, part.store, part.channels = job.fill_line, job.fill_store, job.fill_channels
        part.result_bytes = job.fill_bytes
        part.cycles = part.rows * (15 + part.columns * job.fill_bytes / _FILL_BYTES_PER_CYCLE)
    return address


@compiled
def _settling(x: int, y: int, memory: int) -> int:
    """The constants of `codegen.settle`."""
    across, down, address = forms.singles(x), forms.singles(y), take(memory, 2 * FILTER_BYTES)
    if not (across and down and address):
        return 0
    copy(address, across, FILTER_BYTES)
    copy(address + FILTER_BYTES, down, FILTER_BYTES)
    # Each sum rounds once, in the estimate and in the strict passes. A 22-bit weight is worth four
    # roundings, and all the products and conversions under twelve.
    float32s(address + _GAIN_AT)[0] = 0.5 - (2 * axis_at(x).taps + 5 * axis_at(y).taps + 12) * _ROUNDING
    return address


@compiled
def _equip(job_address: int, address: int, flow_address: int, route_address: int, x: int, y: int) -> int:
    """Give a part its routines and its cost."""
    job, part, flow, route = (
        job_at(job_address),
        part_at(address),
        flow_at(flow_address),
        route_at(route_address),
    )
    part.store, part.constants, part.y_first = route.store, route.constants, route.y_first
    part.channels, part.result_bytes = route.channels, route.result_bytes
    rows, read, span, passes = part.rows, axis_at(y).read, axis_at(x).span, False
    if flow.copies or job.halves:
        across = (
            forms.picks(x, route.across, part.src_pixel)
            if flow.copies
            else forms.halves(x, route_address, part.src_pixel)
        )
        part.across, part.down, part.store, part.result_bytes = (
            across,
            forms.rows(y),
            route.move,
            route.moved_bytes,
        )
    elif choices.by_corners(route_address, x, y, part.src_pixel):
        part.across, part.down = forms.corners(x, route_address, part.src_pixel), forms.singles(y)
    else:
        part.across, part.down = (
            forms.across(x, route.across, rows if route.y_first else read),
            forms.down(y, route.down),
        )
        part.load, part.loaded_bytes, part.middle_bytes, passes = (
            route.load,
            route.loaded_bytes,
            route.middle_bytes,
            True,
        )
        if flow.estimates and route.y_first:
            part.constants = _settling(x, y, job_address + MEMORY_AT)
    if not (part.across and part.down and part.constants):
        return 0
    form, row_cycles = filter_at(part.across), _ROW_CYCLES + part.columns * route.store_cycles
    job.method = form.method
    if not passes:
        part.load, part.cycles = form.routine, rows * (row_cycles + form.cycles)
        return address
    row_cycles += (span if route.y_first else part.columns) * route.channels * filter_at(part.down).cycles
    part.cycles = rows * row_cycles + read * (_ROW_CYCLES + span * route.load_cycles)
    if route.y_first:
        part.cycles, part.group = part.cycles + rows * form.cycles, form.group
    else:
        part.cycles, part.restart = (
            part.cycles + read * form.cycles,
            (axis_at(y).taps + form.group) * rows // read,
        )
    return address


@compiled
def _find_route(job_address: int, flow_address: int, x_address: int, y_address: int) -> int:
    """Or 0, with what it would be found by in the job."""
    job, flow, x, y = job_at(job_address), flow_at(flow_address), axis_at(x_address), axis_at(y_address)
    job.route_key, job.route_unit = 0, 0.0
    if not flow.copies:
        y_first = choices.rows_first(flow_address, x_address, y_address)
        job.route_key = x.grade | y.grade << GRADE_BITS | y_first << 2 * GRADE_BITS
        if x.outside if y_first else y.outside:
            job.route_unit = y.unit if y_first else x.unit
    route: int = flow.routes
    while route and (route_at(route).key != job.route_key or route_at(route).unit != job.route_unit):
        route = route_at(route).following
    return route


@compiled
def _add_item(job_address: int, item_address: int) -> int:
    """Gives a status, as `plan` does."""
    job, item, memory = job_at(job_address), item_at(item_address), job_address + MEMORY_AT
    x, y = job.tables + item.x_table * TABLE_BYTES, job.tables + item.y_table * TABLE_BYTES
    top, bottom = most(item.top, job.top), least(item.top + table_at(y).outputs, job.bottom)
    left, right = most(item.left, job.left), least(item.left + table_at(x).outputs, job.right)
    if top >= bottom or left >= right:
        top = bottom = job.bottom
    else:
        flow = frame_at(job.frames + item.frame * _FRAME_BYTES).pipeline
        x = axis_of(x, flow_at(flow).x_measure, job.table_memory or memory)
        y = axis_of(y, flow_at(flow).y_measure, job.table_memory or memory)
        if not (x and y):
            return NO_MEMORY
        route = _find_route(job_address, flow, x, y)
        if not route:
            return int(item.frame + 1)
        x, y = (
            piece(x, left - item.left, right - item.left, memory),
            piece(y, top - item.top, bottom - item.top, memory),
        )
        if not (x and y):
            return NO_MEMORY
        strips = 1 if flow_at(flow).copies or job.halves else choices.strips(route, x, y)
        for index in range(strips):
            begin, end = (right - left) * index // strips, (right - left) * (index + 1) // strips
            strip = piece(x, begin, end, memory)
            part = _add_part(job_address, item_address, top, bottom, left + begin, left + end)
            if not (strip and part and _equip(job_address, part, flow, route, strip, y)):
                return NO_MEMORY
    margins = (
        (job.top, top, job.left, job.right),
        (top, bottom, job.left, left),
        (top, bottom, right, job.right),
        (bottom, job.bottom, job.left, job.right),
    )
    for margin in margins:
        if not _add_fill(job_address, item_address, margin[0], margin[1], margin[2], margin[3]):
            return NO_MEMORY
    return 0


@compiled
def _cut_into_units(job_address: int) -> int:
    """A unit is whole images, or whole groups of rows, but no more than one thread's share."""
    job = job_at(job_address)
    for index in range(job.part_count):
        part = part_at(job.parts + index * PART_BYTES)
        job.cycles += part.cycles * part.images * part.planes
    # Here the time, cycles / threads + threads * _WAKE_CYCLES, is least.
    threads = int(math.sqrt(job.cycles / _WAKE_CYCLES + 0.25) + 0.5)
    share = job.cycles / least(threads, job.thread_limit)
    unit = most(_LEAST_UNIT_CYCLES, share / _UNITS) if threads > 1 else share
    for index in range(job.part_count):
        part = part_at(job.parts + index * PART_BYTES)
        if unit >= part.cycles:
            part.band = part.rows * int(unit / part.cycles)
            continue
        count, rows = (
            most(int(part.rows * unit / part.cycles) + 1, 2 * part.restart),
            part.rows * share / part.cycles,
        )
        count += -count % part.group
        part.band = count if rows >= 4 * count else math.ceil(rows / math.ceil(rows / count))
    lay_out(job_address)
    job.threads = most(1, least(job.units, threads))
    return 0


@compiled
def plan(job_address: int) -> int:
    """Gives 0, NO_MEMORY, or one more than the number of a frame whose pipeline lacks the route that the job
    then names. Once it has that, another call goes on from there."""
    job = job_at(job_address)
    while job.done < job.item_count:
        status = _add_item(job_address, job.items + job.done * _ITEM_BYTES)
        if status:
            return status
        job.done += 1
    return _cut_into_units(job_address)
