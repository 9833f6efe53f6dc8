"""Memory that is freed all at once."""

from typing import Any

from gcscale.cpu.driver.primitives import compiled, copy, exchange, external, most, require_memory, round_up
from gcscale.cpu.records.base import CACHE_LINE, Int64s
from gcscale.cpu.records.planner import Heap

calloc, malloc, free = map(external, ("calloc", "malloc", "free"))
_LATEST = Heap.struct.latest.offset
_LEAST_BLOCK_BYTES = 2048


@compiled
def take(heap: Heap, size_bytes: int) -> Any:
    """Zeros that start on a cache line, and have a few to spare at their end."""
    size_bytes = round_up(size_bytes + CACHE_LINE, CACHE_LINE)
    if heap.free_at + size_bytes > heap.free_end:
        room = most(size_bytes + CACHE_LINE, _LEAST_BLOCK_BYTES)
        block = calloc(room, 1)
        require_memory(block)
        Int64s(block)[0] = exchange(heap + _LATEST, block)
        heap.free_at, heap.free_end = block + CACHE_LINE & -CACHE_LINE, block + room
        heap.taken_bytes += room
    heap.free_at += size_bytes
    return heap.free_at - size_bytes


@compiled
def duplicate(heap: Heap, original: int, size_bytes: int) -> Any:
    return copy(take(heap, size_bytes), original, size_bytes)


@compiled
def release(heap: Heap) -> int:
    while heap.latest:
        block, heap.latest = heap.latest, Int64s(heap.latest)[0]
        free(block)
    return 0
