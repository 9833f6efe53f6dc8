"""Sharing a job's units among the caller and the pool's workers.

Each thread has a run of units, so that its ring of rows carries on from one to the next, and takes
from the others' runs when it is through. The caller never waits for a worker that has not begun.
"""

from gcscale.cpu.driver.heap import free, malloc
from gcscale.cpu.driver.memory import (
    call,
    compiled,
    exchange,
    external,
    fetch_add,
    int64s,
    job_at,
    peek,
    pool_at,
    replace,
    seat_at,
)
from gcscale.cpu.driver.rows import run_unit
from gcscale.cpu.planning import NO_MEMORY
from gcscale.cpu.records import CACHE_LINE, KEPT_SCRATCHES, Pool, Seat

_IDLE, _ASLEEP, _INVITED, _WORKING = range(4)  # a seat's state, which is its first field
_NEXT_UNIT = 8 * Seat._fields.index("next_unit")
_TAKEN = 8 * Pool._fields.index("taken")
# Times that an idle worker yields before it sleeps: a fraction of a millisecond. Waking it takes
# about 50 microseconds, as long as a whole call on a video frame.
_PATIENCE = 500
_KEPT_SCRATCH_BYTES = 64 << 20
_BRIEF_CYCLES = 5000  # such a job keeps the GIL, since getting it back from a busy thread takes milliseconds
_release_gil, _acquire_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")


@compiled
def _work(pool_address: int, number: int) -> int:
    pool = pool_at(pool_address)
    scratch, previous = pool.scratch + number * job_at(pool.job).scratch_bytes, -2
    for turn in range(pool.threads):
        seat = pool.seats + (number + turn) % pool.threads * CACHE_LINE
        unit = fetch_add(seat + _NEXT_UNIT, 1)
        while unit < seat_at(seat).end_unit:
            run_unit(pool.job, unit, pool.src, pool.dst, scratch, previous)
            previous, unit = unit, fetch_add(seat + _NEXT_UNIT, 1)
    return 0


@compiled
def serve(seat_address: int) -> int:
    """A worker's whole life."""
    seat = seat_at(seat_address)
    pool = pool_at(seat.pool)
    seat.thread, waited = call(pool.identify, (0,)), 0
    while pool.seats:
        waited += 1
        if pool.locate:
            seat.processor = call(pool.locate, (0,)) & 0xFFFFFFFF
        if peek(seat_address) == _INVITED and replace(seat_address, _INVITED, _WORKING):
            _work(seat.pool, seat.number)
            exchange(seat_address, _IDLE)
            waited = 0
        elif waited < _PATIENCE:
            call(pool.pause, (0,))
        elif replace(seat_address, _IDLE, _ASLEEP):
            call(pool.acquire, (seat.lock, 1))
            waited = 0
    return 0


@compiled
def _share(job: int, src: int, dst: int, scratch: int, pool_address: int, threads: int) -> int:
    """A caller that finds the pool taken works alone: the other cores are busy anyway."""
    units = job_at(job).units
    if threads == 1 or not replace(pool_address + _TAKEN, 0, 1):
        for unit in range(units):
            run_unit(job, unit, src, dst, scratch, unit - 1)
        return 0
    pool = pool_at(pool_address)
    pool.job, pool.src, pool.dst, pool.scratch, pool.threads = job, src, dst, scratch, threads
    for number in range(threads):
        seat = seat_at(pool.seats + number * CACHE_LINE)
        seat.next_unit, seat.end_unit = units * number // threads, units * (number + 1) // threads
    for number in range(1, threads):
        address = pool.seats + number * CACHE_LINE
        if exchange(address, _INVITED) == _ASLEEP:
            call(pool.release, (seat_at(address).lock,))
    _work(pool_address, 0)
    for number in range(1, threads):
        address = pool.seats + number * CACHE_LINE
        replace(address, _INVITED, _IDLE)
        while peek(address) == _WORKING:
            call(pool.pause, (0,))
    exchange(pool_address + _TAKEN, 0)
    return 0


@compiled
def launch(job: int, src: int, dst: int, pool_address: int, threads: int) -> int:
    """Run a job on the arrays at two addresses. Gives 0 or NO_MEMORY.

    Scratch memory starts with its size.
    """
    idle, size, block = pool_at(pool_address).scratches, job_at(job).scratch_bytes * threads, 0
    for slot in range(KEPT_SCRATCHES):
        if not block and peek(idle + 8 * slot):
            block = exchange(idle + 8 * slot, 0)
    if not block or int64s(block)[0] < size:
        free((block,))
        block = malloc((size + 2 * CACHE_LINE,))
        if not block:
            return NO_MEMORY
        int64s(block)[0] = size
    state = _release_gil(()) if job_at(job).cycles > _BRIEF_CYCLES else 0
    _share(job, src, dst, block + CACHE_LINE & -CACHE_LINE, pool_address, threads)
    if state:
        _acquire_gil((state,))
    for slot in range(KEPT_SCRATCHES if int64s(block)[0] <= _KEPT_SCRATCH_BYTES else 0):
        if replace(idle + 8 * slot, 0, block):
            return 0
    free((block,))
    return 0
