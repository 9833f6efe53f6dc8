from concurrent.futures import ThreadPoolExecutor

from gcscale.support.cache import BoundedCache, remembered


def test_the_oldest_unread_entry_goes_first():
    cache = BoundedCache(2)
    cache.put("read", 1)
    cache.put("unread", 2)
    cache.get("read")

    cache.put("new", 3)

    assert (cache.get("read"), cache.get("new"), cache.get("unread")) == (1, 3, None)


def test_bytes_are_bounded_but_the_newest_entry_stays():
    cache = BoundedCache(10, max_bytes=100)
    for key in range(5):
        cache.put(key, "small", 40)
    assert (len(cache), cache.size_bytes) == (2, 80)

    cache.put("huge", "value", 500)

    assert (len(cache), cache.get("huge")) == (1, "value")


def test_a_second_put_returns_the_first_value():
    cache = BoundedCache(2)

    assert [cache.put("key", "first", 8), cache.put("key", "second", 8)] == ["first", "first"]
    assert cache.size_bytes == 8


def test_a_key_that_cannot_be_hashed_is_neither_found_nor_kept():
    cache = BoundedCache(2)

    assert (cache.put(("size", [2, 2]), "value", 8), cache.get(("size", [2, 2]))) == ("value", None)
    assert (len(cache), cache.size_bytes) == (0, 0)


def test_clear_drops_everything():
    cache = BoundedCache(4)
    cache.put(1, "value", 8)

    cache.clear()

    assert (len(cache), cache.size_bytes, cache.get(1)) == (0, 0, None)


def test_threads_get_their_own_keys_values():
    cache = BoundedCache(8)
    keys = [index % 13 for index in range(2000)]

    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda key: cache.get_or_create(key, lambda: -key), keys))

    assert values == [-key for key in keys]
    assert len(cache) == 8


def test_unhashable_arguments_are_not_remembered():
    calls = []
    total = remembered(lambda values: calls.append(values) or sum(values))

    assert [total(values) for values in ((1, 2), (1, 2), [3], [3])] == [3, 3, 3, 3]
    assert calls == [(1, 2), [3], [3]]
