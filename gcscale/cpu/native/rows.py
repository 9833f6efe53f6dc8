"""The driver: it takes a part's rows through load, the two passes and store, in scratch memory.

Rows wait for the vertical pass in a ring: loaded rows if that pass comes first, horizontally
filtered ones if not. The horizontal pass takes a group of rows, gathered in a block.
"""

from gcscale.cpu.native.memory import call, compiled, copy, filter_at, int32s, int64s, job_at, part_at
from gcscale.cpu.records import CACHE_LINE, MAX_GROUP, SLACK_BYTES, Part

PART_BYTES = 8 * len(Part._fields)
_SHORT_ROW_BYTES = 384  # the processor prefetches these well enough
_RING_BYTES = 1 << 22  # past this, rows are made again rather than kept
# A thread's scratch memory starts with the ring's state, then lists of row addresses.
_PRODUCED, _SLOT = 0, 1
_SOURCES = CACHE_LINE
_RESULTS = _SOURCES + 8 * MAX_GROUP
_TARGETS = _RESULTS + 8 * MAX_GROUP
_AHEAD = _TARGETS + 8 * MAX_GROUP  # a count first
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
            part.ring_rows = down.taps if down.taps * ring < _RING_BYTES else down.chunk
            part.ring_rows += 0 if part.y_first else across.group - 1
            part.ring_at = _RING_LIST + _pitch(8 * down.inputs)
            part.block_at = part.ring_at + part.ring_rows * ring
            part.result_at = part.block_at + across.group * block
            part.carry_at = part.result_at + across.group * _pitch(part.columns * part.result_bytes)
            part.lines_at = part.carry_at + _pitch(
                8 * width * part.channels * (down.chunk < down.taps) + SLACK_BYTES
            )
            end = part.lines_at + across.lines_bytes
        if end + SLACK_BYTES > job.scratch_bytes:
            job.scratch_bytes = end + SLACK_BYTES
    job.scratch_bytes = _pitch(job.scratch_bytes)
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
    while count < across.group:
        sources[count], results[count] = sources[count - 1], results[count - 1]
        count += 1
    call(across.routine, (address, scratch + _SOURCES, scratch + _RESULTS, lines, scratch + _AHEAD))
    return 0


@compiled
def filter_rows(
    part_address: int, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int, resume: int
) -> int:
    """Outputs `begin` to `end` of one image. With `resume`, the ring is as the rows before left it."""
    part = part_at(part_address)
    across, down = filter_at(part.across), filter_at(part.down)
    state, ring = int64s(scratch), int64s(scratch + _RING_LIST)
    sources, results, targets = (
        int64s(scratch + _SOURCES),
        int64s(scratch + _RESULTS),
        int64s(scratch + _TARGETS),
    )
    width = across.inputs if part.y_first else part.columns
    loaded_pitch, middle_pitch = _pitch(across.inputs * part.loaded_bytes), _pitch(width * part.middle_bytes)
    result_pitch = _pitch(part.columns * part.result_bytes)
    produced, slot = (state[_PRODUCED], state[_SLOT]) if resume else (0, 0)
    waiting, prefetches = 0, not part.load and loaded_pitch > _SHORT_ROW_BYTES
    for row in range(MAX_GROUP + 1):  # prefetching a wild address is harmless, but slow
        int64s(scratch + _AHEAD)[row] = scratch if row else 0
    for output in range(begin, end):
        first = int32s(down.starts)[output]
        if first > produced or first < produced - part.ring_rows:
            produced = first
        targets[waiting] = dst + (int32s(down.targets)[output] if down.targets else output) * part.dst_row
        result = scratch + part.result_at + waiting * result_pitch if part.store else targets[waiting]
        line = scratch + part.block_at + waiting * middle_pitch if part.y_first else result
        tap = 0
        while tap < down.taps:
            needed = first + (tap + down.chunk if tap + down.chunk < down.taps else down.taps)
            while produced < needed:
                count = 0
                while count < (1 if part.y_first else across.group) and produced < down.inputs:
                    slot = slot + 1 if slot + 1 < part.ring_rows else 0
                    if part.y_first:
                        spare = scratch + part.ring_at + slot * loaded_pitch
                        ring[produced] = _fetch(part_address, src, src_end, produced, spare)
                    else:
                        spare = scratch + part.block_at + count * loaded_pitch
                        sources[count] = _fetch(part_address, src, src_end, produced, spare)
                        results[count] = ring[produced] = scratch + part.ring_at + slot * middle_pitch
                    count += 1
                    produced += 1
                if not part.y_first:
                    if prefetches:
                        _look_ahead(part_address, src, produced, produced + across.group, scratch)
                        int64s(scratch + _AHEAD)[0] = 0  # they are not for the vertical pass
                    _across(part.across, count, scratch, scratch + part.lines_at)
            if prefetches and part.y_first:
                following = needed
                if needed == first + down.taps and output + 1 < down.outputs:
                    following = int32s(down.starts)[output + 1]
                _look_ahead(part_address, src, produced, following + down.chunk, scratch)
            rows = scratch + _RING_LIST + 8 * first
            call(
                down.routine,
                (
                    part.down,
                    output,
                    rows,
                    line,
                    width * part.channels,
                    tap,
                    scratch + part.carry_at,
                    scratch + _AHEAD,
                ),
            )
            tap += down.chunk
        if part.y_first:
            sources[waiting], results[waiting] = line, result
            if waiting + 1 < across.group and output + 1 < end:
                waiting += 1
                continue
            _across(part.across, waiting + 1, scratch, scratch + part.lines_at)
        if part.store:
            for row in range(waiting + 1):
                result, number = scratch + part.result_at + row * result_pitch, output - waiting + row
                call(part.store, (part_address, result, targets[row], part.columns, src, number))
        waiting = 0
    state[_PRODUCED], state[_SLOT] = produced, slot
    return 0


@compiled
def move_rows(part_address: int, src: int, src_end: int, dst: int, begin: int, end: int, scratch: int) -> int:
    """Rows `begin` to `end` of one image, where one routine makes each row, or they are the fill."""
    part = part_at(part_address)
    line, loaded = part.src, -1
    for output in range(begin, end):
        target = dst + output * part.dst_row
        row = part.src_top + int32s(filter_at(part.down).rows)[output] if part.down else -1
        if row != loaded or (part.down and filter_at(part.down).weights):
            line, loaded = scratch + part.result_at if part.store else target, row
            following = part.src_top + int32s(filter_at(part.down).rows)[output + (output + 1 < end)]
            image = src + part.src_left * part.src_pixel
            call(part.load, (part_address, image, row, following, line, output, src_end))
        if part.store:
            call(part.store, (part_address, line, target, part.columns))
        elif line != target:
            copy(target, line, part.columns * part.result_bytes)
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
