"""The planner: from a job's items to its parts, one for each strip of content and for each margin."""

from gcscale.cpu.driver.axes import measured, piece
from gcscale.cpu.driver.choices import TILE_RUN_BYTES, corners_pay, count_strips, y_goes_first
from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.methods import across, corners, down, floats, halves, picked_columns, picked_rows
from gcscale.cpu.driver.primitives import (
    ceil_div,
    compiled,
    copy,
    least,
    most,
    round_up,
    square_root,
    truncate,
)
from gcscale.cpu.driver.rows import lay_out, patch_slot, pitch_of
from gcscale.cpu.records.base import CACHE_LINE, HEADER_BYTES, ArrayRecord, Int32s, Int64s
from gcscale.cpu.records.planner import (
    TRAITS_BITS,
    AxisRecord,
    ItemRecord,
    JobRecord,
    PassPair,
    PipelineRecord,
)
from gcscale.cpu.records.rows import MAX_GROUP, Part, Settling

_PART_BYTES, _SETTLING_BYTES = Part.size_bytes, Settling.size_bytes
_ROW_CYCLES = 12  # the driver's share of each row
_FILL_BYTES_PER_CYCLE = 24
_TRANSPOSED_BYTES_PER_CYCLE = 5
_WAKE_CYCLES = 11_000  # what each further thread costs the caller
_LEAST_UNIT_CYCLES = 10_000
# Python can be interrupted only between units. Writing to new pages can take far longer than any estimate.
_MOST_UNIT_CYCLES, _MOST_UNIT_BYTES = 4_000_000, 4 << 20
_UNITS = 12  # for each thread, so that they finish together
_ROUNDING = 2.0**-17  # the most that float32 moves a number under 256


@compiled
def _add_part(job: JobRecord, arrays: Part, slot: int, top: int, left: int, rows: int, columns: int) -> Part:
    if job.part_count == job.part_room:
        job.part_room = 2 * job.part_room + job.item_count
        job.parts = Part(
            copy(take(job.heap, job.part_room * _PART_BYTES), job.parts, job.part_count * _PART_BYTES)
        )
    part = Part(copy(job.parts[job.part_count], arrays, _PART_BYTES))
    job.part_count += 1
    part.dst = slot * part.dst_image + top * part.dst_row + left * part.dst_pixel
    part.top, part.left, part.rows, part.columns, part.group = top, left, rows, columns, 1
    return part


@compiled
def _add_fill(job: JobRecord, slot: int, top: int, bottom: int, left: int, right: int) -> None:
    if top < bottom and left < right:
        if job.fill.transposed:
            top, bottom, left, right = left, right, top, bottom
        for repeat in range(1 + job.repeats):
            part = _add_part(job, job.fill, slot, top, left, bottom - top, right - left)
            part.dst += repeat * job.repeat_bytes
            part.cycles = part.rows * (15 + part.columns * part.result_bytes / _FILL_BYTES_PER_CYCLE)


@compiled
def _add_tile(job: JobRecord, part: Part, pipeline: PipelineRecord, y: AxisRecord) -> None:
    """Send the part's rows to a tile."""
    size = pipeline.tile_pixel_bytes
    part.dst -= part.top * part.dst_row + part.left * part.dst_pixel
    part.move_tile, part.tile_planes, part.targets = pipeline.move_tile, pipeline.tile_planes, Int32s(0)
    part.out_row, part.out_pixel, part.out_channel = part.dst_row, part.dst_pixel, part.dst_channel
    part.tile_rows = 1  # unless the rows that are made in turn lie side by side
    if y.descending or not part.down.targets:
        part.tile_rows, part.group = round_up(TILE_RUN_BYTES // size, MAX_GROUP), 2 * MAX_GROUP
        if job.patch_size:
            part.tile_rows = part.group = least(job.patch_size, part.tile_rows)
    part.dst_pixel, part.dst_row = size, pitch_of(part.columns * size)
    part.dst_channel = pipeline.item_bytes if part.tile_planes == 1 else part.tile_rows * part.dst_row
    part.cycles += part.rows * part.columns * part.tile_planes * size / _TRANSPOSED_BYTES_PER_CYCLE


@compiled
def _choose_routines(job: JobRecord, part: Part, pair: PassPair, x: AxisRecord, y: AxisRecord) -> None:
    """Give a part its routines and its cost."""
    part.store, part.constants, part.y_first = pair.store, pair.constants, pair.y_first
    part.channels, part.result_bytes = pair.channels, pair.result_bytes
    rows, row_cycles = part.rows, _ROW_CYCLES + part.columns * pair.store_cycles
    if pair.nearest or (job.halves and pair.halved):
        part.across = (
            picked_columns(x, pair, part.src_pixel) if pair.nearest else halves(x, pair, part.src_pixel)
        )
        part.down, part.store, part.result_bytes = picked_rows(y), pair.move, pair.moved_bytes
    elif corners_pay(pair, x, y, part.src_pixel):
        part.across, part.down = corners(x, pair, part.src_pixel), floats(y, pair.down.bits < 0)
    else:
        part.across, part.down = across(x, pair.across, rows if pair.y_first else y.read), down(y, pair.down)
        part.load, part.loaded_bytes, part.middle_bytes = pair.load, pair.loaded_bytes, pair.middle_bytes
    table, part.targets = part.across, part.down.targets
    job.method = table.method
    if not part.middle_bytes:
        part.load, part.cycles = table.routine, rows * (row_cycles + table.cycles)
        return
    row_cycles += (x.span if pair.y_first else part.columns) * pair.channels * part.down.cycles
    part.cycles = rows * row_cycles + y.read * (_ROW_CYCLES + x.span * pair.load_cycles)
    if not pair.y_first:
        part.cycles += y.read * table.cycles
        part.restart = truncate((y.taps + table.group) * rows / y.read)
        return
    part.cycles, part.group = part.cycles + rows * table.cycles, table.group
    if PipelineRecord(part.pipeline).estimates:
        settling = part.constants = Settling(take(job.heap, _SETTLING_BYTES))
        settling.across, settling.down = floats(x, 0), floats(y, 0)
        # Each sum rounds once, in the estimate and in the strict passes. A 22-bit weight is worth four
        # roundings, and all the products and conversions under twelve.
        settling.certain = 0.5 - (2 * x.taps + 5 * y.taps + 12) * _ROUNDING


@compiled
def _find_pair(job: JobRecord, pipeline: PipelineRecord, x: AxisRecord, y: AxisRecord) -> PassPair:
    """The passes for these tables, or 0. Either way, the job says which were looked for."""
    job.selector, job.unit = 0, 0.0
    if not pipeline.copies:
        y_first = y_goes_first(pipeline, x, y)
        job.selector = x.traits | y.traits << TRAITS_BITS | y_first << 2 * TRAITS_BITS
        if x.outside if y_first else y.outside:
            job.unit = y.unit if y_first else x.unit
    pair = pipeline.pairs
    while pair and (pair.selector != job.selector or pair.unit != job.unit):
        pair = pair.following
    return pair


@compiled
def _add_content(job: JobRecord, item: ItemRecord, top: int, bottom: int, left: int, right: int) -> int:
    """Add parts for a rectangle of an item's content. Gives whether the pipeline had the passes for it."""
    source, image = (job.sources[item.frame], 0) if job.source_count > 1 else (job.sources, item.frame)
    pipeline = PipelineRecord(source.pipeline)
    x = measured(job.axes[item.x_table], pipeline.x_measure, item.flip != 0)
    y = measured(job.axes[item.y_table], pipeline.y_measure, 0)
    pair = _find_pair(job, pipeline, x, y)
    if not pair:
        return False
    patch_columns = round_up(x.outputs, job.patch_step) // job.patch_size if job.patch_size else 0
    x = piece(x, left - item.left, right - item.left, job.heap)
    y = piece(y, top - item.top, bottom - item.top, job.heap)
    src_top, src_left = item.src_top, item.src_left
    if source.transposed:
        x, y, top, left, src_top, src_left = y, x, left, top, src_left, src_top
    width, begin = ceil_div(x.outputs, count_strips(pipeline, pair, x, y)), 0
    while begin < x.outputs:
        strip = piece(x, begin, least(begin + width, x.outputs), job.heap)
        part = _add_part(job, source, item.slot, top, left + begin, y.outputs, strip.outputs)
        part.src, part.src_top, part.src_left = part.src + image * part.src_image, src_top, src_left
        _choose_routines(job, part, pair, strip, y)
        if pipeline.move_tile:
            part.patch_columns = patch_columns
            _add_tile(job, part, pipeline, y)
        begin += width
    return True


@compiled
def _fill_patches(job: JobRecord, slot: int, height: int, width: int) -> None:
    """The rest of the patches in which a picture ends."""
    size = job.patch_size
    columns = round_up(width, job.patch_step) // size
    for row in range(ceil_div(height, size) if width % size else 0):
        _add_fill(job, slot + patch_slot(job, columns, row, width // size), 0, size, width % size, size)
    for column in range(ceil_div(width, size) if height % size else 0):
        _add_fill(job, slot + patch_slot(job, columns, height // size, column), height % size, size, 0, size)


@compiled
def _cut_into_units(job: JobRecord) -> None:
    """A unit is whole images, or whole groups of rows, but no more than one thread's share."""
    for index in range(job.part_count):
        part = job.parts[index]
        job.cycles += part.cycles * part.images * part.planes
    # Here the time, cycles / threads + threads * _WAKE_CYCLES, is least.
    threads = truncate(square_root(job.cycles / _WAKE_CYCLES + 0.25) + 0.5)
    share = job.cycles / least(threads, job.thread_limit)
    longest = least(_MOST_UNIT_CYCLES, job.cycles * _MOST_UNIT_BYTES / most(job.dst_end - job.dst_begin, 1))
    unit = most(_LEAST_UNIT_CYCLES, least(share / _UNITS, longest)) if threads > 1 else share
    for index in range(job.part_count):
        part = job.parts[index]
        if unit >= part.cycles:
            part.band = part.rows * truncate(unit / part.cycles)
        else:
            row_cycles = part.cycles / part.rows
            count = round_up(most(truncate(unit / row_cycles) + 1, 2 * part.restart), part.group)
            count, rows = least(count, truncate(2 * longest / row_cycles) + 1), share / row_cycles
            rows_each = most(truncate(rows + 0.999), 1)
            part.band = count if rows >= 4 * count else ceil_div(rows_each, ceil_div(rows_each, count))
        job.units += ceil_div(part.images * part.planes * part.rows, part.band)
        part.end_unit = job.units
        job.scratch_bytes = most(job.scratch_bytes, lay_out(part))
    job.threads = most(1, least(job.units, threads))


@compiled
def describe_alike(parts: Part, objects: Int64s, count: int, item_bytes: int) -> int:
    """From the first source's part, make those of the next that differ only in their size. `objects` are the
    sources' arrays, each (batch, height, width, channels). Gives how many then have parts."""
    first = ArrayRecord(objects[0] + HEADER_BYTES)
    for index in range(count):
        source = ArrayRecord(objects[index] + HEADER_BYTES)
        shape, strides = source.shape, source.strides
        row, pixel, channel = abs(strides[1]), abs(strides[2]), strides[3]
        planar = least(abs(channel), abs(first.strides[3])) >= pixel + CACHE_LINE
        alike = (shape[3] == first.shape[3]) & (strides[2] == first.strides[2])
        if (
            not alike
            & (planar | (channel == first.strides[3]) | (shape[3] == 1))
            & (row >= pixel)
            & (shape[2] > 1)
        ):
            return most(index, 1)
        part = Part(copy(parts[index], parts, _PART_BYTES)) if index else parts
        part.src = parts.src + source.data - first.data
        part.src_image, part.src_row, part.src_plane, part.src_channel = (
            strides[0],
            strides[1],
            channel,
            channel,
        )
        part.src_end = part.src + item_bytes
        for axis in range(4):
            part.src_end += most((shape[axis] - 1) * strides[axis], 0)
    return count


@compiled
def plan(job: JobRecord) -> int:
    """Gives whether the job is ready. If not, the pipeline of item `done` lacks the `PassPair` that the job
    now names, because only Python can compile one. Once it has that, another call goes on from there."""
    while job.done < job.item_count:
        item = job.items[job.done]
        top, bottom = most(item.top, job.top), least(item.top + job.axes[item.y_table].outputs, job.bottom)
        left, right = most(item.left, job.left), least(item.left + job.axes[item.x_table].outputs, job.right)
        if top >= bottom or left >= right:
            top = bottom = job.bottom
        elif not _add_content(job, item, top, bottom, left, right):
            return False
        if job.patch_size:
            _fill_patches(job, item.slot, bottom, right)
        else:
            _add_fill(job, item.slot, job.top, top, job.left, job.right)
            _add_fill(job, item.slot, top, bottom, job.left, left)
            _add_fill(job, item.slot, top, bottom, right, job.right)
            _add_fill(job, item.slot, bottom, job.bottom, job.left, job.right)
        job.done += 1
    _cut_into_units(job)
    return True
