"""The driver: it takes a part's rows through load, the two passes and store, in scratch memory.

Rows wait for the vertical pass in a ring: loaded rows if that pass comes first, horizontally
filtered ones if not. The horizontal pass takes a group of rows, gathered in a block. Short rows go through
each routine in batches, since a call costs more than such a row, and so does reading what was just written.
"""

from gcscale.cpu.driver.memory import (
    call,
    compiled,
    copy,
    filter_at,
    int32s,
    int64s,
    job_at,
    least,
    most,
    part_at,
)
from gcscale.cpu.records import CACHE_LINE, MAX_GROUP, SLACK_BYTES, Part

PART_BYTES = 8 * len(Part._fields)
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


@compiled
def _pitch(size_bytes: int) -> int:
    """Room for a line, and a margin. An odd count of cache lines keeps lines out of each other's sets."""
    return (size_bytes // CACHE_LINE + 2 | 1) * CACHE_LINE


@compiled
def lay_out(job_address: int) -> int:
    """Number the units of work, and place each part's buffers in scratch memory."""
    job = job_at(job_address)
    for index in range(job.part_count):
        part = part_at(job.parts + index * PART_BYTES)
        job.units += (part.images * part.planes * part.rows + part.band - 1) // part.band
        part.end_unit = job.units
        part.result_at = _RING_LIST
        end = _RING_LIST + _pitch(part.columns * part.result_bytes)
        if part.middle_bytes:
            across, down = filter_at(part.across), filter_at(part.down)
            loaded = _pitch(across.inputs * part.loaded_bytes)
            width = across.inputs if part.y_first else part.columns
            middle = _pitch(width * part.middle_bytes)
            ring, block = (loaded, middle) if part.y_first else (middle, loaded)
            result = _pitch(part.columns * part.result_bytes)
            single = down.chunk < down.taps or down.targets or (part.y_first and loaded > _SHORT_ROW_BYTES)
            part.batch = 1 if single else most(1, least(_BATCH_BYTES // most(middle, result), MAX_GROUP))
            part.reach = 0 if single else least(_BATCH_BYTES // ring, _MOST_REACH)
            part.block_rows = part.batch + -part.batch % across.group if part.y_first else part.batch
            part.ring_rows = part.reach + (down.taps if down.taps * ring < _RING_BYTES else down.chunk)
            part.ring_rows += 0 if part.y_first else across.group - 1
            part.ring_at = _RING_LIST + _pitch(8 * down.inputs)
            part.block_at = part.ring_at + part.ring_rows * ring
            part.result_at = part.block_at + (part.block_rows if part.y_first else across.group) * block
            part.carry_at = part.result_at + part.block_rows * result
            part.lines_at = part.carry_at + _pitch(
                8 * width * part.channels * (down.chunk < down.taps) + SLACK_BYTES
            )
            end = part.lines_at + across.lines_bytes
        if end + SLACK_BYTES > job.scratch_bytes:
            job.scratch_bytes = end + SLACK_BYTES
    job.scratch_bytes = _pitch(job.scratch_bytes + _APART_BYTES)
    return 0


@compiled
def _fetch(part_address: int, src: int, src_end: int, index: int, spare: int) -> int:
    """The address of a row as the first pass reads it: in the caller's array if it can be, or `spare`."""
    part = part_at(part_address)
    across, down = filter_at(part.across), filter_at(part.down)
    row, column = part.src_top + int32s(down.rows)[index], part.src_left + across.first
    if part.load:
        following = part.src_top + int32s(down.rows)[index + (index + 1 < down.inputs)]
        call(part.load, (part_address, src, row, following, column, across.inputs, spare))
        return spare
    start: int = src + row * part.src_row + column * part.loaded_bytes
    size = across.inputs * part.loaded_bytes
    if start + size + SLACK_BYTES <= src_end:
        return start
    copy(spare, start, size)
    return spare


@compiled
def _look_ahead(part_address: int, src: int, begin: int, end: int, scratch: int) -> int:
    """List the rows from `begin` to `end`, for the first pass to prefetch as it works."""
    part, ahead = part_at(part_address), int64s(scratch + _AHEAD)
    down, count = filter_at(part.down), 0
    src += part.src_top * part.src_row + (part.src_left + filter_at(part.across).first) * part.src_pixel
    while begin + count < end and begin + count < down.inputs and count < MAX_GROUP:
        ahead[1 + count] = src + int32s(down.rows)[begin + count] * part.src_row
        count += 1
    ahead[0] = count
    return 0


@compiled
def _across(address: int, count: int, scratch: int, lines: int) -> int:
    """Filter the `count` listed rows. A short group is made up with repeats of its last row."""
    across, sources, results = filter_at(address), int64s(scratch + _SOURCES), int64s(scratch + _RESULTS)
    while count & across.group - 1:
        sources[count], results[count] = sources[count - 1], results[count - 1]
        count += 1
    at = scratch
    while at < scratch + 8 * count:
        call(across.routine, (address, at + _SOURCES, at + _RESULTS, lines, scratch + _AHEAD))
        at += 8 * across.group
    return 0


@compiled
def _target(part_address: int, dst: int, output: int) -> int:
    part = part_at(part_address)
    targets = filter_at(part.down).targets
    return int(dst + (int32s(targets)[output] if targets else output) * part.dst_row)


@compiled
def filter_rows(
    part_address: int, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int, resume: int
) -> int:
    """Outputs `begin` to `end` of one image. With `resume`, the ring is as the rows before left it."""
    part = part_at(part_address)
    across, down, y_first = filter_at(part.across), filter_at(part.down), part.y_first
    state, ring, starts = int64s(scratch), int64s(scratch + _RING_LIST), int32s(down.starts)
    sources, results = int64s(scratch + _SOURCES), int64s(scratch + _RESULTS)
    width = across.inputs if y_first else part.columns
    loaded_pitch, middle_pitch = _pitch(across.inputs * part.loaded_bytes), _pitch(width * part.middle_bytes)
    result_pitch, block = _pitch(part.columns * part.result_bytes), scratch + part.block_at
    produced, slot = (state[_PRODUCED], state[_SLOT]) if resume else (0, 0)
    output, waiting, prefetches = begin, 0, not part.load and loaded_pitch > _SHORT_ROW_BYTES
    for row in range(MAX_GROUP + 1):  # prefetching a wild address is harmless, but slow
        int64s(scratch + _AHEAD)[row] = scratch if row else 0
    while output < end:
        first, batch, room = (
            starts[output],
            1,
            least(least(part.batch, part.block_rows - waiting), end - output),
        )
        while batch < room and starts[output + batch] <= first + part.reach:
            batch += 1
        if first > produced or first < produced - part.ring_rows:
            produced = first
        if y_first:
            line, pitch = block + waiting * middle_pitch, middle_pitch
        elif part.store:
            line, pitch = scratch + part.result_at, result_pitch
        else:
            line, pitch = _target(part_address, dst, output), part.dst_row
        tap = 0
        while tap < down.taps:
            needed = starts[output + batch - 1] + least(tap + down.chunk, down.taps)
            while produced < needed:
                count, stop = 0, needed if y_first else least(produced + across.group, down.inputs)
                while produced < stop:
                    slot = slot + 1 if slot + 1 < part.ring_rows else 0
                    if y_first:
                        spare = scratch + part.ring_at + slot * loaded_pitch
                        ring[produced] = _fetch(part_address, src, src_end, produced, spare)
                    else:
                        sources[count] = _fetch(
                            part_address, src, src_end, produced, block + count * loaded_pitch
                        )
                        results[count] = ring[produced] = scratch + part.ring_at + slot * middle_pitch
                    count += 1
                    produced += 1
                if not y_first:
                    if prefetches:
                        _look_ahead(part_address, src, produced, produced + across.group, scratch)
                        int64s(scratch + _AHEAD)[0] = 0  # they are not for the vertical pass
                    _across(part.across, count, scratch, scratch + part.lines_at)
            if prefetches and y_first:
                following = (
                    starts[output + 1]
                    if needed == first + down.taps and output + 1 < down.outputs
                    else needed
                )
                _look_ahead(part_address, src, produced, following + down.chunk, scratch)
            rows, elements, carry = scratch + _RING_LIST, width * part.channels, scratch + part.carry_at
            call(
                down.routine,
                (part.down, output, batch, rows, line, pitch, elements, tap, carry, scratch + _AHEAD),
            )
            tap += down.chunk
        output, waiting = output + batch, waiting + batch
        if y_first:
            if waiting < part.block_rows and output < end:
                continue
            for row in range(waiting):
                sources[row], results[row] = (
                    block + row * middle_pitch,
                    scratch + part.result_at + row * result_pitch,
                )
                if not part.store:
                    results[row] = _target(part_address, dst, output - waiting + row)
            _across(part.across, waiting, scratch, scratch + part.lines_at)
        for row in range(waiting if part.store else 0):
            result, number = scratch + part.result_at + row * result_pitch, output - waiting + row
            call(
                part.store,
                (part_address, result, _target(part_address, dst, number), part.columns, src, number),
            )
        waiting = 0
    state[_PRODUCED], state[_SLOT] = produced, slot
    return 0


@compiled
def move_rows(part_address: int, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int) -> int:
    """Rows `begin` to `end` of one image, where one routine makes them, or they are the fill."""
    part, down = part_at(part_address), filter_at(part_at(part_address).down)
    line, loaded, size = part.src, -1, part.columns * part.result_bytes
    image, repeats = src + part.src_left * part.src_pixel, part.down and down.inputs < down.outputs
    if part.down and not part.store and not (repeats and size > _SHORT_ROW_BYTES):
        call(part.load, (part_address, image, begin, end, dst + begin * part.dst_row, src_end))
        return 0
    for output in range(begin, end):
        target = dst + output * part.dst_row
        if part.down and not (repeats and int32s(down.rows)[output] == loaded):
            line, loaded = scratch + part.result_at if part.store else target, int32s(down.rows)[output]
            call(part.load, (part_address, image, output, output + 1, line, src_end))
        if part.store:
            call(part.store, (part_address, line, target, part.columns))
        elif line != target:
            copy(target, line, size)
    return 0


@compiled
def run_unit(job_address: int, unit: int, src: int, dst: int, scratch: int, previous: int) -> int:
    """One unit of work. `previous` is the last that this thread did."""
    job = job_at(job_address)
    low, high = 0, job.part_count - 1
    while low < high:
        middle = (low + high) >> 1
        if unit < part_at(job.parts + middle * PART_BYTES).end_unit:
            high = middle
        else:
            low = middle + 1
    address = job.parts + low * PART_BYTES
    part = part_at(address)
    start = (unit - (part_at(address - PART_BYTES).end_unit if low else 0)) * part.band
    number, row, left = start // part.rows, start % part.rows, part.band
    while left and number < part.images * part.planes:
        image, plane = number // part.planes, number % part.planes
        source = src + part.src + image * part.src_image + plane * part.src_plane
        target = dst + part.dst + image * part.dst_image + plane * part.dst_plane
        end = row + left if row + left < part.rows else part.rows
        src_end = src + part.src + part.src_end
        if part.ring_rows:
            resume = 1 if row and unit == previous + 1 else 0
            filter_rows(address, source, src_end, target, row, end, scratch, resume)
        else:
            move_rows(address, source, src_end, target, row, end, scratch)
        number, row, left = number + 1, 0, left - (end - row)
    return 0
