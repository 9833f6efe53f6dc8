"""Quicker ways that stand in for the two passes, and must give what those would."""

from dataclasses import replace

import numpy as np
import pytest

from gcscale.core.plan import Arithmetic, Plan, Precision, Rounding
from gcscale.core.tables import AxisTable
from gcscale.core.types import DataType
from gcscale.cpu import target
from tests.cpu.plans import check, noise, plain, plan_of, run

U8, S8, F32 = DataType.U8, DataType.S8, DataType.F32


@pytest.mark.parametrize("recipe", ["float", "q22", "shifted"])
def test_single_whole_taps_are_copied_and_others_are_not(rng, recipe):
    plan = plan_of(recipe, (9, 80), (18, 200), plain(U8), policy="box")
    assert check(rng, plan, 3).startswith("nearest")
    dimmed = replace(plan.x, weights=(plan.x.weights / 2).astype(plan.x.weights.dtype))
    assert not check(rng, plan.replace(x=dimmed), 3).startswith("nearest")


@pytest.mark.parametrize(
    ("recipe", "name", "channels", "rounding"),
    [
        ("float", "U8", 3, "half_even"),
        ("float", "S8", 1, "half_away"),
        ("float", "U16", 2, "half_even"),
        ("float", "F32", 4, "half_even"),
        ("q11", "U8", 1, "half_even"),
    ],
)
def test_halving_in_one_go_equals_two_passes(rng, recipe, name, channels, rounding):
    stages = plain(DataType[name], rounding=Rounding(rounding))
    for size in [(5, 77), (2, 3)]:
        plan = plan_of(recipe, (2 * size[0], 2 * size[1]), size, stages, antialias=False)
        assert check(rng, plan.replace(x=plan.x.part(1, size[1])), channels) == "halves"
        src = noise(rng, (1, plan.y.src_size, plan.x.src_size, channels), stages.src_type)
        fused, apart = np.empty((2, 1, *size, channels), src.dtype)

        run(plan, src, fused)

        assert run(plan, src.repeat(2, 2)[:, :, ::2], apart) != "halves"
        np.testing.assert_array_equal(fused, apart)
        assert check(rng, plan, channels, src="flipped") == "halves"
        run(plan, src[:, :, ::-1].copy()[:, :, ::-1], fused)
        np.testing.assert_array_equal(fused, apart)


@pytest.mark.parametrize(("name", "channels"), [("F32", 1), ("F32", 4), ("U16", 1), ("F32", 3), ("F32", 21)])
def test_sparse_corners_in_one_go_equal_two_passes(rng, name, channels):
    stages = plain(DataType[name])
    for src_size, size in [((40, 700), (9, 37)), ((90, 50), (7, 35)), ((25, 90), (11, 3))]:
        plan = plan_of("float", src_size, size, stages, antialias=False, mirrored=size[1] == 35)
        src = noise(rng, (1, plan.y.src_size, plan.x.src_size, channels), stages.src_type)
        if stages.src_type.is_float:
            src[0, 0, 1] = src[0, 1, -2] = np.nan
        assert check(rng, plan, channels, batch=2, data=src) == "corners"
        fused, backwards, apart = np.empty((3, 1, *size, channels), src.dtype)

        run(plan, src, fused)

        assert run(plan, src[:, :, ::-1].copy()[:, :, ::-1], backwards) == "corners"
        assert run(plan, src.repeat(2, axis=2)[:, :, ::2], apart) != "corners"
        np.testing.assert_array_equal(fused, apart)
        np.testing.assert_array_equal(backwards, apart)


def test_four_by_four_corners(rng):
    plan = plan_of("float", (40, 90), (7, 19), plain(F32), policy="bicubic", antialias=False)
    assert check(rng, plan, 3) == "corners"
    plan = plan_of("float", (40, 900), (7, 19), plain(F32), policy="bicubic", antialias=False)
    assert check(rng, plan, 1) == "corners"


@pytest.mark.parametrize(("data_type", "channels", "policy"), [(F32, 1, "bilinear"), (U8, 3, "bicubic")])
def test_sparse_columns_of_rows_that_grow_are_gathered(rng, data_type, channels, policy):
    for width in (47, 48, 61):
        plan = plan_of("float", (9, 2000), (30, width), plain(data_type), policy=policy, antialias=False)
        variant = check(rng, plan.replace(x=plan.x.part(1, width)), channels, batch=2)
        assert variant.startswith("runs") or 8 * channels > target.VECTOR_BYTES  # no room for two pixels


def test_rows_go_first_where_an_exact_recipe_only_picks_columns(rng):
    plan = plan_of("q22", (90, 40), (11, 80), plain(U8), policy="box")
    assert check(rng, plan, 3).startswith("rows")
    dimmed = replace(plan.x, weights=plan.x.weights // 3)
    assert not check(rng, plan.replace(x=dimmed), 3).startswith("rows")


def test_corners_stop_at_the_last_pixel_and_skip_zero_weights(rng):
    x, y = (
        AxisTable(n, np.arange(1, n - 1, 3, np.int32), np.resize([[0.25, 0.75], [0, 1]], (n // 3, 2)))
        for n in (63, 9)
    )
    data = noise(rng, (1, 9, 63, 3), F32)
    data[0, 4], data[0, :, 4] = np.nan, np.inf
    for layout in ("dense", "padded", "flipped") * 4:
        assert check(rng, Plan.of(x, y, Arithmetic(), plain(F32)), 3, src=layout, data=data) == "corners"


@pytest.mark.parametrize("channels", [1, 3])
def test_estimated_strict_sums_settle_every_near_tie(rng, channels):
    for src_size, size in [((200, 430), (23, 90)), ((96, 120), (16, 20)), ((900, 35), (17, 14))]:
        plan = plan_of("strict", src_size, size, plain(U8))
        plan = plan.replace(arithmetic=Arithmetic(Precision.STRICT))
        # Stripes of two neighbouring levels average to a half, give or take float32's rounding.
        stripes = (np.arange(src_size[1]) % 2)[:, None] + rng.integers(0, 255, (2, 1, 1, channels))
        for data in (None, stripes):
            assert check(rng, plan, channels, batch=2, src="padded", data=data).startswith("rows:split")


def test_strict_sums_of_whole_weights(rng):
    x, y = (AxisTable(6 * n, np.arange(n, dtype=np.int32) * 6, np.ones((n, 6))) for n in (90, 20))
    plan = Plan.of(x, y, Arithmetic(Precision.STRICT, y_first=True, gain=1 / 36), plain(U8))
    assert "pair" in check(rng, plan, 3)


@pytest.mark.parametrize(("name", "channels", "width"), [("U8", 1, 67), ("U8", 3, 50), ("F32", 21, 5)])
def test_columns_that_lie_side_by_side_are_copied(rng, name, channels, width):
    plan = plan_of("copy", (9, width), (14, width), plain(DataType[name]))
    for dst in ("dense", "planar", "left"):
        assert check(rng, plan.replace(x=plan.x.part(3, width)), channels, dst=dst) == "nearest:rows"
    assert check(rng, plan.replace(flip=True), channels) != "nearest:rows"
