"""Sharing a job's units among the caller and the pool's workers.

Each thread has a run of units, so that its ring of rows carries on from one to the next, and takes
from the others' runs when it is through. The caller never waits for a worker that has not begun.
"""

from gcscale.cpu.driver.heap import free, malloc
from gcscale.cpu.driver.primitives import (
    call,
    ceil_div,
    compare_and_swap,
    compiled,
    exchange,
    external,
    fetch_add,
    peek,
    require_memory,
)
from gcscale.cpu.driver.rows import run_unit
from gcscale.cpu.records.base import CACHE_LINE, ArrayData, Int64s
from gcscale.cpu.records.planner import JobRecord
from gcscale.cpu.records.rows import KEPT_SCRATCHES, Worker, WorkerPool

_IDLE, _ASLEEP, _INVITED, _WORKING = range(4)
_STATE, _NEXT_UNIT = Worker.struct.state.offset, Worker.struct.next_unit.offset
_TAKEN = WorkerPool.struct.taken.offset
# Times that an idle worker yields before it sleeps: a fraction of a millisecond. Waking it takes
# about 50 microseconds, as long as a whole call on a video frame.
_PATIENCE = 500
_KEPT_SCRATCH_BYTES = 64 << 20
_BRIEF_CYCLES = 5000  # such a job keeps the GIL, since getting it back from a busy thread takes milliseconds
_release_gil, _acquire_gil = external("PyEval_SaveThread"), external("PyEval_RestoreThread")


@compiled
def _work(pool: WorkerPool, number: int) -> None:
    job = JobRecord(pool.job)
    scratch, previous = pool.scratch + number * job.scratch_bytes, -2
    for turn in range(number, number + pool.threads):
        worker = pool.workers[turn if turn < pool.threads else turn - pool.threads]
        unit = fetch_add(worker + _NEXT_UNIT, 1)
        while unit < worker.end_unit:
            run_unit(job, unit, pool.src, pool.dst, scratch, unit == previous + 1)
            previous, unit = unit, fetch_add(worker + _NEXT_UNIT, 1)


@compiled
def serve(worker: Worker) -> int:
    """A worker's whole life."""
    pool, state, waited = WorkerPool(worker.pool), worker + _STATE, 0
    worker.thread = call(pool.identify)
    while pool.workers:
        waited += 1
        if pool.locate:
            worker.processor = call(pool.locate) & 0xFFFFFFFF
        if peek(state) == _INVITED and compare_and_swap(state, _INVITED, _WORKING):
            _work(pool, worker.number)
            exchange(state, _IDLE)
            waited = 0
        elif waited < _PATIENCE:
            call(pool.pause)
        elif compare_and_swap(state, _IDLE, _ASLEEP):
            call(pool.acquire, worker.lock, 1)
            waited = 0
    return 0


@compiled
def _share(pool: WorkerPool, begin: int, end: int) -> None:
    """Do the pool's job with its workers."""
    for number in range(pool.threads):
        pool.workers[number].next_unit = begin + ceil_div((end - begin) * number, pool.threads)
        pool.workers[number].end_unit = begin + ceil_div((end - begin) * (number + 1), pool.threads)
    for number in range(1, pool.threads):
        if exchange(pool.workers[number] + _STATE, _INVITED) == _ASLEEP:
            call(pool.release, pool.workers[number].lock)
    _work(pool, 0)
    for number in range(1, pool.threads):
        state = pool.workers[number] + _STATE
        compare_and_swap(state, _INVITED, _IDLE)
        while peek(state) == _WORKING:
            call(pool.pause)


@compiled
def _take_scratch(pool: WorkerPool, size_bytes: int) -> Int64s:
    """A block of memory that starts with its size: an idle one, if it is large enough."""
    block = 0
    for slot in range(KEPT_SCRATCHES):
        if peek(pool.scratches + 8 * slot):
            block = exchange(pool.scratches + 8 * slot, 0)
            break
    if not block or Int64s(block)[0] < size_bytes:
        free(block)
        block = malloc(size_bytes + 2 * CACHE_LINE)
        require_memory(block)
        Int64s(block)[0] = size_bytes
    return Int64s(block)


@compiled
def run(job: JobRecord, src: ArrayData, dst: ArrayData, threads: int, begin: int, end: int) -> int:
    """Do units `begin` to `end`. A caller that finds the pool taken works alone: the cores are busy."""
    pool = WorkerPool(job.pool)
    block = _take_scratch(pool, job.scratch_bytes * threads)
    scratch, state = block + CACHE_LINE & -CACHE_LINE, _release_gil() if job.cycles > _BRIEF_CYCLES else 0
    if threads > 1 and compare_and_swap(pool + _TAKEN, 0, 1):
        pool.job, pool.src, pool.dst, pool.scratch, pool.threads = job, src, dst, scratch, threads
        _share(pool, begin, end)
        exchange(pool + _TAKEN, 0)
    else:
        for unit in range(begin, end):
            run_unit(job, unit, src, dst, scratch, unit > begin)
    if state:
        _acquire_gil(state)
    for slot in range(KEPT_SCRATCHES if block[0] <= _KEPT_SCRATCH_BYTES else 0):
        if compare_and_swap(pool.scratches + 8 * slot, 0, block):
            return True
    free(block)
    return True


@compiled
def run_checked(job: JobRecord, threads: int, end: int, src: ArrayData, dst: ArrayData) -> int:
    """`run` from unit 0, unless an array is misaligned or the two may overlap. Gives whether it ran."""
    if src & job.src_item_bytes - 1 or dst & job.dst_item_bytes - 1:
        return False
    if src + job.src_begin < dst + job.dst_end and dst + job.dst_begin < src + job.src_end:
        return False
    return run(job, src, dst, threads, 0, end)
