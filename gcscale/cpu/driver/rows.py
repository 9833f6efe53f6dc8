"""Taking a part's rows through load, the two passes and store, in a thread's scratch memory.

Rows wait for the vertical pass in a ring: loaded rows if that pass comes first, horizontally
filtered ones if not. The horizontal pass takes a group of rows, gathered in a buffer. Short rows go through
each routine in batches, since a call costs more than such a row, and so does reading what was just written.
"""

from gcscale.cpu.driver.primitives import call, compiled, copy, inlined, least, most, round_up, truncate
from gcscale.cpu.records.base import CACHE_LINE, Int64s
from gcscale.cpu.records.planner import JobRecord
from gcscale.cpu.records.rows import MAX_GROUP, SLACK_BYTES, PackedTable, Part

_SHORT_ROW_BYTES = 384  # the processor prefetches these well enough
_BATCH_BYTES = 8192  # of rows that wait for the rest of their batch
_MOST_REACH = 64
_APART_BYTES = 8192  # between threads, or one prefetches what the next is writing
_RING_BYTES = 1 << 22  # past this, rows are made again rather than kept
# A thread's scratch memory starts with the ring's state, then lists of row addresses.
_PRODUCED, _SLOT = 0, 1
_SOURCES = CACHE_LINE
_RESULTS = _SOURCES + 8 * MAX_GROUP
_AHEAD = _RESULTS + 8 * MAX_GROUP  # a count first
_RING_LIST = _AHEAD + 8 * MAX_GROUP + CACHE_LINE


@inlined
def pitch_of(size_bytes: int) -> int:
    """Room for a line, and a margin. An odd count of cache lines keeps lines out of each other's sets."""
    return (size_bytes & -CACHE_LINE) + 2 * CACHE_LINE | CACHE_LINE


@compiled
def lay_out(part: Part) -> int:
    """Place the part's buffers in scratch memory. Gives how much of that a thread needs."""
    result, part.result_at = pitch_of(part.columns * part.result_bytes), _RING_LIST
    end = _RING_LIST + result
    if part.middle_bytes:
        across, down = part.across, part.down
        width = across.inputs if part.y_first else part.columns
        loaded, middle = pitch_of(across.inputs * part.loaded_bytes), pitch_of(width * part.middle_bytes)
        ring, gathered = (loaded, middle) if part.y_first else (middle, loaded)
        chunked, part.batch = down.chunk < down.taps, 1
        if not (chunked or part.targets or (part.y_first and loaded > _SHORT_ROW_BYTES)):
            part.batch = most(1, least(truncate(_BATCH_BYTES / most(middle, result)), MAX_GROUP))
            part.reach = least(truncate(_BATCH_BYTES / ring), _MOST_REACH)
        part.gathered_rows = round_up(part.batch, across.group) if part.y_first else part.batch
        part.ring_rows = part.reach + (down.taps if down.taps * ring < _RING_BYTES else down.chunk)
        part.ring_rows += 0 if part.y_first else across.group - 1
        part.ring_at = _RING_LIST + pitch_of(8 * down.inputs)
        part.gathered_at = part.ring_at + part.ring_rows * ring
        part.result_at = part.gathered_at + (part.gathered_rows if part.y_first else across.group) * gathered
        part.carry_at = part.result_at + part.gathered_rows * result
        part.lines_at = part.carry_at + pitch_of((8 * width * part.channels if chunked else 0) + SLACK_BYTES)
        end = part.lines_at + across.lines_bytes
    part.tile_at = round_up(end + SLACK_BYTES, CACHE_LINE)
    return pitch_of(part.tile_at + part.tile_planes * part.tile_rows * part.dst_row + _APART_BYTES)


@inlined
def _fetch(part: Part, src: int, src_end: int, index: int, spare: int) -> int:
    """The address of a row as the first pass reads it: in the caller's array if it can be, or `spare`."""
    across, down = part.across, part.down
    row, column = part.src_top + down.rows[index], part.src_left + across.first
    if part.load:
        following = part.src_top + down.rows[least(index + 1, down.inputs - 1)]
        call(part.load, part, src, row, following, column, across.inputs, spare)
        return spare
    start, size = src + row * part.src_row + column * part.loaded_bytes, across.inputs * part.loaded_bytes
    return start if start + size + SLACK_BYTES <= src_end else copy(spare, start, size)


@inlined
def _look_ahead(part: Part, src: int, begin: int, end: int, ahead: Int64s) -> None:
    """List the rows from `begin` to `end`, for the first pass to prefetch as it works."""
    count = ahead[0] = most(least(least(end, part.down.inputs) - begin, MAX_GROUP), 0)
    src += part.src_top * part.src_row + (part.src_left + part.across.first) * part.src_pixel
    rows, pitch = part.down.rows, part.src_row
    for row in range(count):
        ahead[1 + row] = src + rows[begin + row] * pitch


@inlined
def _filter_across(across: PackedTable, count: int, scratch: int, lines: int) -> None:
    """Filter the `count` listed rows. A short group is made up with repeats of its last row."""
    sources, results = Int64s(scratch + _SOURCES), Int64s(scratch + _RESULTS)
    while count & across.group - 1:
        sources[count], results[count] = sources[count - 1], results[count - 1]
        count += 1
    at = 0
    while at < 8 * count:
        call(across.routine, across, sources + at, results + at, lines, scratch + _AHEAD)
        at += 8 * across.group


@inlined
def _target(part: Part, dst: int, output: int) -> int:
    return dst + (part.targets[output] if part.targets else output) * part.dst_row


@compiled
def _filter_rows(
    part: Part, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int, resume: int
) -> None:
    """Outputs `begin` to `end` of one image. With `resume`, the ring is as the rows before left it."""
    across, down, y_first = part.across, part.down, part.y_first
    state, ring, starts = Int64s(scratch), Int64s(scratch + _RING_LIST), down.starts
    sources, results, ahead = Int64s(scratch + _SOURCES), Int64s(scratch + _RESULTS), Int64s(scratch + _AHEAD)
    width = across.inputs if y_first else part.columns
    loaded_pitch, middle_pitch = (
        pitch_of(across.inputs * part.loaded_bytes),
        pitch_of(width * part.middle_bytes),
    )
    result_pitch, gathered = pitch_of(part.columns * part.result_bytes), scratch + part.gathered_at
    result, carry, lines = scratch + part.result_at, scratch + part.carry_at, scratch + part.lines_at
    produced, slot = (state[_PRODUCED], state[_SLOT]) if resume else (0, 0)
    output, waiting, prefetches = begin, 0, part.load == 0 and loaded_pitch > _SHORT_ROW_BYTES
    for row in range(MAX_GROUP + 1):  # prefetching a wild address is harmless, but slow
        ahead[row] = scratch if row else 0
    while output < end:
        first, batch, room = (
            starts[output],
            1,
            least(least(part.batch, part.gathered_rows - waiting), end - output),
        )
        while batch < room and starts[output + batch] <= first + part.reach:
            batch += 1
        if first > produced or first < produced - part.ring_rows:
            produced = first
        if y_first:
            line, pitch = gathered + waiting * middle_pitch, middle_pitch
        elif part.store:
            line, pitch = result, result_pitch
        else:
            line, pitch = _target(part, dst, output), part.dst_row
        tap = 0
        while tap < down.taps:
            needed = starts[output + batch - 1] + least(tap + down.chunk, down.taps)
            while produced < needed:
                count, stop = 0, needed if y_first else least(produced + across.group, down.inputs)
                while produced < stop:
                    slot = slot + 1 if slot + 1 < part.ring_rows else 0
                    if y_first:
                        spare = scratch + part.ring_at + slot * loaded_pitch
                        ring[produced] = _fetch(part, src, src_end, produced, spare)
                    else:
                        sources[count] = _fetch(part, src, src_end, produced, gathered + count * loaded_pitch)
                        results[count] = ring[produced] = scratch + part.ring_at + slot * middle_pitch
                    count += 1
                    produced += 1
                if not y_first:
                    if prefetches:
                        _look_ahead(part, src, produced, produced + across.group, ahead)
                    _filter_across(across, count, scratch, lines)
                    ahead[0] = 0  # each pass prefetches only if it is the first
            if prefetches and y_first:
                is_last = needed == first + down.taps and output + 1 < down.outputs
                _look_ahead(
                    part, src, produced, (starts[output + 1] if is_last else needed) + down.chunk, ahead
                )
            call(
                down.routine, down, output, batch, ring, line, pitch, width * part.channels, tap, carry, ahead
            )
            tap += down.chunk
        output, waiting = output + batch, waiting + batch
        if y_first:
            if waiting < part.gathered_rows and output < end:
                continue
            for row in range(waiting):
                sources[row], results[row] = gathered + row * middle_pitch, result + row * result_pitch
                if not part.store:
                    results[row] = _target(part, dst, output - waiting + row)
            ahead[0] = 0
            _filter_across(across, waiting, scratch, lines)
        for row in range(waiting if part.store else 0):
            number = output - waiting + row
            call(
                part.store,
                part,
                result + row * result_pitch,
                _target(part, dst, number),
                part.columns,
                src,
                number,
            )
        waiting = 0
    state[_PRODUCED], state[_SLOT] = produced, slot


@compiled
def _move_rows(part: Part, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int) -> None:
    """Rows `begin` to `end` of one image, where one routine makes them, or they are the fill."""
    down, line, loaded, size = part.down, part.src, -1, part.columns * part.result_bytes
    image, repeats = src + part.src_left * part.src_pixel, down != 0 and down.inputs < down.outputs
    if down and not part.store and not (repeats and size > _SHORT_ROW_BYTES):
        call(part.load, part, image, begin, end, dst + begin * part.dst_row, src_end)
        return
    for output in range(begin, end):
        target = dst + output * part.dst_row
        if down and not (repeats and down.rows[output] == loaded):
            line, loaded = scratch + part.result_at if part.store else target, down.rows[output]
            call(part.load, part, image, output, output + 1, line, src_end)
        if part.store:
            call(part.store, part, line, target, part.columns)
        elif line != target:
            copy(target, line, size)


@compiled
def patch_slot(job: JobRecord, columns: int, row: int, column: int) -> int:
    """As `PatchGrid.slots`, for a picture with room for so many `columns` of patches."""
    merge = job.patch_merge
    down, across = row % merge, column % merge
    return (row - down) * columns + (column - across + down) * merge + across


@compiled
def _flush_tile(job: JobRecord, part: Part, tile: int, dst: int, begin: int, end: int) -> None:
    """Move outputs `begin` to `end` from the tile into place, patch by patch if the job has patches."""
    targets, pitch, size = part.down.targets, part.dst_row, job.patch_size or 1 << 62
    first, last = (targets[begin], targets[end - 1]) if targets else (begin, end - 1)
    if (last - first) * part.out_row < 0:  # start with the row that lies lowest
        first, tile, pitch = last, tile + (end - begin - 1) * pitch, -pitch
    row, column, stop = part.top + first, part.left, part.left + part.columns
    while column < stop:
        count = least(size - column % size, stop - column)
        place = dst + row % size * part.out_row + column % size * part.out_pixel
        if job.patch_size:
            down, across = (column, row) if part.transposed else (row, column)
            place += patch_slot(job, part.patch_columns, down // size, across // size) * part.dst_image
        for plane in range(part.tile_planes):
            lines = tile + plane * part.dst_channel
            for repeat in range(1 + job.repeats):
                target = place + plane * part.out_channel + repeat * job.repeat_bytes
                call(part.move_tile, lines, pitch, target, part.out_row, part.out_pixel, end - begin, count)
        tile, column = tile + count * part.dst_pixel, column + count


@compiled
def run_unit(job: JobRecord, unit: int, src: int, dst: int, scratch: int, resume: int) -> None:
    """One unit of work. `resume` says that this thread has just done the one before."""
    low, high = 0, job.part_count - 1
    while low < high:
        middle = (low + high) >> 1
        if unit < job.parts[middle].end_unit:
            high = middle
        else:
            low = middle + 1
    part = job.parts[low]
    at, src_end = (unit - (part[-1].end_unit if low else 0)) * part.band, src + part.src_end
    stop, tile = least(at + part.band, part.images * part.planes * part.rows), scratch + part.tile_at
    while at < stop:  # through the rows of all the planes of all the images
        number = at // part.rows
        image, begin = number // part.planes, at - number * part.rows
        plane, end = number - image * part.planes, least(begin + stop - at, part.rows)
        source = src + part.src + image * part.src_image + plane * part.src_plane
        target = rows = dst + part.dst + image * part.dst_image + plane * part.dst_plane
        if part.move_tile:
            end, rows = least(end, begin + part.tile_rows), tile - begin * part.dst_row
            if job.patch_size:  # a tile ends where its patches do
                targets, size = part.down.targets, job.patch_size
                end = least(end, begin + (targets[begin] % size + 1 if targets else size - begin % size))
        if part.middle_bytes:
            _filter_rows(part, source, src_end, rows, begin, end, scratch, resume if begin else 0)
        else:
            _move_rows(part, source, src_end, rows, begin, end, scratch)
        if part.move_tile:
            _flush_tile(job, part, tile, target, begin, end)
        at, resume = at + end - begin, 1
