"""Memory that is freed all at once, and lists in it. Whatever allocates gives 0 if there is no more."""

from gcscale.cpu.driver.memory import compiled, external, int64s, memory_at
from gcscale.cpu.records import CACHE_LINE

calloc, malloc, free = map(external, ("calloc", "malloc", "free"))


@compiled
def take(memory: int, size_bytes: int) -> int:
    """Zeros that start on a cache line, and have a few to spare at their end."""
    block: int = calloc((size_bytes + 2 * CACHE_LINE, 1))
    if not block:
        return 0
    owner = memory_at(memory)
    int64s(block)[0], owner.latest = owner.latest, block
    owner.size_bytes += size_bytes + 2 * CACHE_LINE
    return block + CACHE_LINE & -CACHE_LINE


@compiled
def release(memory: int) -> int:
    owner = memory_at(memory)
    while owner.latest:
        block, owner.latest = owner.latest, int64s(owner.latest)[0]
        free((block,))
    return 0


@compiled
def find(first: int, key: int) -> int:
    """In a list of records that start with `following` and `key`."""
    while first and int64s(first)[1] != key:
        first = int64s(first)[0]
    return first
