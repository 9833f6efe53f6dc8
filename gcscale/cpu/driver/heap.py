"""Memory that is freed all at once."""

from typing import Any

from gcscale.cpu.driver.primitives import compiled, copy, exchange, external, require_memory
from gcscale.cpu.records.base import CACHE_LINE, Int64s
from gcscale.cpu.records.planner import Heap

calloc, malloc, free = map(external, ("calloc", "malloc", "free"))
_LATEST = Heap.struct.latest.offset


@compiled
def take(heap: Heap, size_bytes: int) -> Any:
    """Zeros that start on a cache line, and have a few to spare at their end."""
    block = calloc(size_bytes + 2 * CACHE_LINE, 1)
    require_memory(block)
    Int64s(block)[0] = exchange(heap + _LATEST, block)
    heap.taken_bytes += size_bytes + 2 * CACHE_LINE
    return block + CACHE_LINE & -CACHE_LINE


@compiled
def duplicate(heap: Heap, original: int, size_bytes: int) -> Any:
    return copy(take(heap, size_bytes), original, size_bytes)


@compiled
def release(heap: Heap) -> int:
    while heap.latest:
        block, heap.latest = heap.latest, Int64s(heap.latest)[0]
        free(block)
    return 0
