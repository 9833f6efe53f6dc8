"""A cache with a bound on its entries and on their bytes."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, Generic, TypeVar, cast

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])


def remembered(function: F) -> F:
    """Keep the last few results of a function of options, which a user may have made unhashable."""
    cached = lru_cache(128, typed=True)(function)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return cached(*arguments, **keywords)
        except TypeError:  # if it is the function's own, it comes again
            pass
        return function(*arguments, **keywords)

    return cast(F, call)


def hashed_once(kind: type[V]) -> type[V]:
    """For a frozen dataclass that is in the keys of hot caches, and is never pickled."""
    find_hash = kind.__hash__

    def remembered_hash(self: Any) -> int:
        try:
            return self._hash  # type: ignore[no-any-return]
        except AttributeError:
            object.__setattr__(self, "_hash", find_hash(self))
            return remembered_hash(self)

    kind.__hash__ = remembered_hash  # type: ignore[method-assign]
    return kind


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V
    size_bytes: int
    used: bool = False


class BoundedCache(Generic[K, V]):
    """Safe across threads and forks. Reading takes no lock.

    The oldest entry goes first, but one that has been read since it was last passed over gets a
    second chance. The newest entry always stays, however large.

    Keys hold callers' options before they are parsed, so one that cannot be hashed is no error: it is never
    found, and never kept.
    """

    def __init__(self, max_entries: int, max_bytes: float = float("inf")) -> None:
        self.max_entries, self.max_bytes = max_entries, max_bytes
        self.size_bytes = 0
        self._entries: OrderedDict[K, _Entry[V]] = OrderedDict()
        self._lock = threading.RLock()
        _caches.add(self)

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> list[V]:
        return [entry.value for entry in list(self._entries.values())]

    def get(self, key: K) -> V | None:
        try:
            entry = self._entries.get(key)
        except TypeError:
            return None
        if entry is None:
            return None
        entry.used = True
        return entry.value

    def put(self, key: K, value: V, size_bytes: int = 0) -> V:
        """Keep `value`, and return it; if the key is already there, return that value instead."""
        fresh = _Entry(value, size_bytes)
        with self._lock:
            try:
                entry = self._entries.setdefault(key, fresh)
            except TypeError:
                return value
            if entry is not fresh:
                return entry.value
            self.size_bytes += size_bytes
            evicted = self._make_room(fresh)
        del evicted  # outside the lock, since a value's finaliser may take another
        return value

    def get_or_create(self, key: K, create: Callable[[], V]) -> V:
        """Threads that miss together may each call `create`; all get the same value."""
        value = self.get(key)
        return self.put(key, create()) if value is None else value

    def clear(self) -> None:
        with self._lock:
            evicted, self._entries, self.size_bytes = self._entries, OrderedDict(), 0
        del evicted

    def _make_room(self, fresh: _Entry[V]) -> list[_Entry[V]]:
        entries, evicted = self._entries, []
        while len(entries) > 1 and (len(entries) > self.max_entries or self.size_bytes > self.max_bytes):
            key, entry = entries.popitem(last=False)
            if entry.used or entry is fresh:
                entry.used = False
                entries[key] = entry
            else:
                self.size_bytes -= entry.size_bytes
                evicted.append(entry)
        return evicted


_caches: "weakref.WeakSet[BoundedCache[Any, Any]]" = weakref.WeakSet()


def _recover_from_fork() -> None:
    """Another thread of the parent may have been half way through `put`."""
    for cache in _caches:
        cache._lock = threading.RLock()
        cache.size_bytes = sum(entry.size_bytes for entry in cache._entries.values())


os.register_at_fork(after_in_child=_recover_from_fork)
