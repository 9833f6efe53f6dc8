"""Repeated calls skip planning, and never at the price of a stale answer."""

import numpy as np
import pytest

import gcscale
from gcscale import api

RAMP = np.arange(64, dtype=np.float32).reshape(8, 8)


def resize(src=RAMP, *size, **options):
    return gcscale.resize(src, *size, backend="reference", **options)


def test_a_repeated_call_plans_nothing_however_its_size_is_spelt(monkeypatch):
    expected = resize(RAMP, (3, 5), box=(0, 0, 4, 4))
    monkeypatch.delattr(api, "_plan_call")

    for size in ((3, 5), [3, 5], np.array([3, 5]), (np.int32(3), np.uint8(5))):
        np.testing.assert_array_equal(resize(RAMP, size, box=[0, 0, 4, 4]), expected)


@pytest.mark.parametrize("size", [(True, True), (1.0, 1.0)], ids=str)
def test_a_size_that_merely_equals_a_cached_one_is_refused(size):
    resize(RAMP, (1, 1))

    with pytest.raises(gcscale.GCScaleError, match="two integers"):
        resize(RAMP, size)


def test_a_box_changed_in_place_is_read_again():
    torch = pytest.importorskip("torch")
    box = torch.tensor([0, 0, 1, 1])  # hashable by identity, unlike a list
    assert resize(RAMP, (1, 1), filter="area", box=box).item() == 0

    box += 1

    assert resize(RAMP, (1, 1), filter="area", box=box).item() == 9


def test_the_cache_is_bounded_in_count_and_bytes():
    for width in range(1, api._calls.max_entries + 20):
        resize(RAMP, (1, width), filter="nearest")
    assert len(api._calls) == api._calls.max_entries

    for width in range(1_000_000, 999_993, -1):  # 12 MB of tables each
        resize(np.empty((0, 1, 1, 1), np.uint8), (1, width), filter="nearest")

    assert 0 < api._calls.size_bytes <= api._calls.max_bytes
    api._calls.clear()


def test_a_device_error_drops_the_cached_workloads(monkeypatch):
    def fail(*_):
        raise gcscale.DeviceError("context lost")

    resize(RAMP, (2, 2))
    monkeypatch.setattr(gcscale.RefResizeWorkload, "run", fail)

    with pytest.raises(gcscale.DeviceError):
        resize(RAMP, (2, 2))

    assert len(api._calls) == 0
