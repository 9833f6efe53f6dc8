"""Repeated calls skip planning, and never at the price of a stale answer."""

import itertools
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pytest

import gcscale
from gcscale.calls import lookup
from gcscale.conventions.exact import Exact
from gcscale.conventions.pillow import Pillow
from gcscale.core import tables
from gcscale.core.convention import Recipe
from gcscale.core.plan import Arithmetic
from gcscale.core.rule import Rule
from gcscale.runtime import bind

RAMP = np.arange(64, dtype=np.float32).reshape(8, 8)


def resize(src=RAMP, *size, **options):
    return gcscale.resize(src, *size, backend="reference", **options)


def test_a_repeated_call_plans_nothing_however_its_size_is_spelt(monkeypatch):
    expected = resize(RAMP, (3, 5), box=(0, 0, 4, 4))
    monkeypatch.setattr(gcscale.ResizeLayer, "workload_for", None)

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
    for width in range(1, bind.cache.max_entries + 20):
        resize(RAMP, (1, width), filter="nearest")
    assert len(bind.cache) == bind.cache.max_entries

    for width in range(1_000_000, 999_993, -1):  # 12 MB of tables each
        resize(np.empty((0, 1, 1, 1), np.uint8), (1, width), filter="nearest")

    assert 0 < bind.cache.size_bytes <= bind.cache.max_bytes
    bind.cache.clear()


def test_a_device_error_drops_the_cached_workloads(monkeypatch):
    def fail(*_):
        raise gcscale.DeviceError("context lost")

    resize(RAMP, (2, 2))
    monkeypatch.setattr(gcscale.RefResizeWorkload, "run", fail)

    with pytest.raises(gcscale.DeviceError):
        resize(RAMP, (2, 2))

    assert len(bind.cache) == 0


def test_arrays_unlike_the_latest_ones_are_checked_again(rng):
    memory = rng.integers(0, 256, (40, 16), np.uint8)
    src, out = memory[:16], np.empty((8, 8), np.uint8)

    def pick(src, out):
        return gcscale.resize(src, (8, 8), filter="nearest", out=out, backend="cpu")

    frozen = out.copy()
    frozen.flags.writeable = False
    overlapping = memory.ravel()[255:319].reshape(8, 8)
    for wrong in (frozen, overlapping, out.view(np.int8), out[:7], out[..., None]):
        pick(src, out)
        with pytest.raises(gcscale.GCScaleError, match="out"):
            pick(src, wrong)
    for other, place in [(src[::-1], out), (src.T, out), (src, out.T), (src, memory[16:20].reshape(8, 8))]:
        pick(src, out)
        np.testing.assert_array_equal(pick(other, place), other[1::2, 1::2])


@pytest.mark.parametrize("one", [1 + 0j, Decimal(1), np.complex64(1)], ids=repr)
@pytest.mark.parametrize(
    "options",
    [
        lambda one: {"scale": one},
        lambda one: {"scale": (one, 2)},
        lambda one: {"size": (2, 2), "box": [0, 0, one, 4]},
        lambda one: {"size": (2, 2), "border": "constant", "border_value": one},
        lambda one: {"size": (2, 2), "quantization": (one, 0)},
    ],
)
def test_a_number_that_merely_equals_a_cached_one_is_refused(options, one):
    resize(RAMP.astype(np.uint8), **options(1))

    with pytest.raises(gcscale.GCScaleError, match="integers or floats"):
        resize(RAMP.astype(np.uint8), **options(one))


@pytest.mark.parametrize(
    ("shape", "size", "options", "words"),
    [
        ((0, 8), (2, 2), {}, "positive"),
        ((8, 8), (0, 2), {}, "positive"),
        ((8, 8), (2, 1_000_001), {}, "limit"),
        ((1_000_001, 1), (2, 2), {}, "limit"),
        ((8, 8), (900_000, 900_000), {}, "GiB"),
        ((3, 8), (2, 2), {"box": (0, 0, 4, 4)}, "leaves the image"),
    ],
)
def test_a_new_size_is_checked_though_its_options_are_known(shape, size, options, words):
    resize(RAMP, (2, 3), **options)

    with pytest.raises(gcscale.GCScaleError, match=words):
        resize(np.broadcast_to(np.float32(0), shape), size, **options)


def test_a_length_that_has_been_seen_builds_no_table_in_a_new_size():
    built = []

    def build(outputs):
        built.append(outputs.src_size)
        return tables.picked(outputs.index, outputs.src_size)

    @dataclass(frozen=True)
    class Counted(Exact):
        def recipe(self, info, source, size):
            return Recipe(Rule(build), Rule(build), Arithmetic())

    for height, width in itertools.product(range(2, 8), repeat=2):
        resize(RAMP[:height, :width], (2, 2), like=Counted())

    assert sorted(built) == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "options",
    [
        {"like": "opencv"},
        {"like": "opencv", "filter": "area"},
        {"like": "opencv", "filter": "bicubic"},
        {"like": "pillow"},
        {"like": "torch", "filter": "nearest"},
        {"like": "acl", "filter": "area"},
        {"like": Pillow(magic_kernel=2013), "box": (0, 0, 3, 3)},
    ],
    ids=str,
)
def test_a_size_gives_the_same_pixels_whichever_sizes_came_before(options, rng):
    image = rng.integers(0, 256, (24, 24, 3), np.uint8)
    cases = list(itertools.product([(3, 3), (12, 24), (24, 12), (24, 24)], [(3, 3), (12, 12), (7, 130)]))

    def run(height, width, size):
        return resize(image[:height, :width], size, **options)

    in_turn = [run(*shape, size) for shape, size in cases]

    for (shape, size), result in zip(cases, in_turn, strict=True):
        bind.cache.clear()
        lookup._resizers.clear()
        np.testing.assert_array_equal(result, run(*shape, size))
