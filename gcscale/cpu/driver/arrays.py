"""Running a job on NumPy arrays, given by their `id`s, and telling whether others are laid out like them."""

from gcscale.cpu.driver.heap import take
from gcscale.cpu.driver.memory import compiled, int32s, int64s, job_at, least, most
from gcscale.cpu.driver.threads import launch
from gcscale.cpu.planning import NO_MEMORY, UNLIKE
from gcscale.cpu.records import HEADER_BYTES, MEMORY_AT

# Where an array's fields lie, and its flags, in NumPy's C interface.
_DATA, _AXES, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (HEADER_BYTES + 8 * at for at in (0, 1, 2, 3, 5, 6))
_ALIGNED, _WRITABLE = 0x100, 0x400
# A note of a layout: the dtype, the count of axes, how far the elements reach down and up, and then the
# length and stride of each axis.
_NOTE_BYTES = 8 * (4 + 2 * 4)
_LARGEST_ITEM_BYTES = 8


@compiled
def _write_note(array: int, address: int) -> int:
    note, shape, strides = (
        int64s(address),
        int64s(int64s(array + _SHAPE)[0]),
        int64s(int64s(array + _STRIDES)[0]),
    )
    note[0], note[1], note[3] = int64s(array + _DTYPE)[0], int32s(array + _AXES)[0], _LARGEST_ITEM_BYTES
    for axis in range(note[1]):
        note[4 + 2 * axis], note[5 + 2 * axis], reach = (
            shape[axis],
            strides[axis],
            (shape[axis] - 1) * strides[axis],
        )
        note[2], note[3] = note[2] + least(reach, 0), note[3] + most(reach, 0)
    return 0


@compiled
def _is_as_noted(array: int, address: int, flags: int) -> int:
    note, shape, strides = (
        int64s(address),
        int64s(int64s(array + _SHAPE)[0]),
        int64s(int64s(array + _STRIDES)[0]),
    )
    if note[0] != int64s(array + _DTYPE)[0] or note[1] != int32s(array + _AXES)[0]:
        return 0
    for axis in range(note[1]):
        if note[4 + 2 * axis] != shape[axis] or note[5 + 2 * axis] != strides[axis]:
            return 0
    return int(int32s(array + _FLAGS)[0] & flags == flags)


@compiled
def note(job_address: int, src: int, dst: int) -> int:
    """Note how two arrays of up to four axes lie. Their dtypes must outlive the job. Gives 0 or NO_MEMORY."""
    notes = job_at(job_address).arrays = take(job_address + MEMORY_AT, 2 * _NOTE_BYTES)
    return _write_note(src, notes) + _write_note(dst, notes + _NOTE_BYTES) if notes else NO_MEMORY


@compiled
def run(job: int, src: int, dst: int, pool: int, threads: int, checked: int) -> int:
    """Gives a status. Unless they are `checked`, the arrays must be as noted and apart, or it is UNLIKE."""
    source, target, notes = int64s(src + _DATA)[0], int64s(dst + _DATA)[0], job_at(job).arrays
    if not checked:
        if not (
            _is_as_noted(src, notes, _ALIGNED)
            and _is_as_noted(dst, notes + _NOTE_BYTES, _ALIGNED | _WRITABLE)
        ):
            return UNLIKE
        one, other = int64s(notes), int64s(notes + _NOTE_BYTES)
        if source + one[2] < target + other[3] and target + other[2] < source + one[3]:
            return UNLIKE
    return launch(job, source, target, pool, threads)
