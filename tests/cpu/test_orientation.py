"""Flipped items, and arrays that lie transposed or rotated: the same values as from plain arrays."""

import numpy as np
import pytest

import gcscale
from gcscale.core.plan import Item, Plan, Stages
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.types import DataType
from tests.cpu.plans import RECIPES, check, laid_out, noise, plain, plan_of, run, table

U8, F32 = DataType.U8, DataType.F32
SIZES = [((40, 37), (101, 131)), ((161, 211), (26, 89)), ((3, 2), (1, 5))]
NORMALISED = Stages(U8, F32, channel_order=(2, 1, 0), gain=(0.01, 0.02, 0.03), bias=(-1, -2, 3), fill=(114,))


def result(plan, data, shape, src="dense", dst="dense"):
    source, actual = (
        laid_out(data.shape, data.dtype, src)[0],
        laid_out(shape, plan.stages.dst_type.dtype, dst)[0],
    )
    source[...] = data
    run(plan, source, actual)
    return actual


@pytest.mark.parametrize(
    ("recipe", "stages", "channels"),
    [
        ("float", plain(U8), 3),
        ("float", NORMALISED, 3),
        ("float", plain(F32), 1),
        ("float", plain(F32), 21),
        ("copy", plain(U8, fill=(1, 2, 3)), 3),
        ("copy", plain(U8), 1),
        ("q22", plain(U8), 3),
        ("shifted", plain(U8), 3),
    ],
)
def test_no_orientation_changes_a_bit(rng, recipe, stages, channels):
    for src_size, (height, width) in SIZES:
        plan = plan_of(recipe, src_size, (height, width), stages).replace(top=1, left=2)
        data, shape = (
            noise(rng, (2, *src_size, channels), stages.src_type),
            (2, height + 3, width + 2, channels),
        )
        expected = result(plan, data, shape)
        flipped = expected.copy()
        flipped[:, :, 2:] = expected[:, :, :1:-1]
        for src, dst in [
            ("dense", "dense"),
            ("transposed", "dense"),
            ("left", "dense"),
            ("right", "planar"),
            ("dense", "left"),
            ("dense", "right"),
            ("dense", "fortran"),
            ("fortran", "fortran"),
        ]:
            np.testing.assert_array_equal(result(plan, data, shape, src, dst), expected, f"{src} {dst}")
            np.testing.assert_array_equal(result(plan.replace(flip=True), data, shape, src, dst), flipped)


@pytest.mark.parametrize("axes", [(0, 2, 1, 3), (0, 3, 2, 1)], ids=["interleaved", "planar"])
def test_a_turned_view_enlarges_as_its_copy_does(rng, axes):
    view = noise(rng, (2, 21, 30, 3), F32).transpose(axes).copy().transpose(axes)[:, :, ::-1]
    expected = gcscale.resize(view.copy(), (50, 70), layout="NHWC", backend="cpu")
    for _ in range(2):  # the second call is bound to its job
        np.testing.assert_array_equal(gcscale.resize(view, (50, 70), layout="NHWC", backend="cpu"), expected)


@pytest.mark.parametrize(("name", "channels"), [("U8", 2), ("U8", 4), ("U16", 3), ("F32", 3), ("F64", 1)])
def test_tiles_of_every_pixel_size(rng, name, channels):
    check(rng, plan_of("copy", (150, 20), (300, 37), plain(DataType[name])), channels, dst="left")


def test_a_tile_takes_rows_in_any_order(rng):
    plan = plan_of("float", (40, 37), (101, 50), plain(U8))
    for order in (rng.permutation(101), np.arange(101)[::-1]):
        check(rng, plan.replace(y=plan.y.select(order)), 3, dst="transposed")


@pytest.mark.parametrize("src", ["dense", "left"])
def test_items_that_share_a_table_flip_by_themselves(rng, src):
    store = TableStore()
    x, y = (store.add(TableBatch.of(table("float", inputs, 20, border="constant"))) for inputs in (50, 31))
    items = np.int32([Item(1, slot, x, y, 7, 3, left=1, flip=slot) for slot in range(2)])
    plan = Plan(store, items, RECIPES["float"][0], plain(U8, fill=(9,)))
    data = noise(rng, (2, 40, 60, 3), U8)

    straight, flipped = result(plan, data, (2, 20, 24, 3), src)

    np.testing.assert_array_equal(straight, result(plan.single(0), data[1:], (1, 20, 24, 3))[0])
    np.testing.assert_array_equal(flipped[:, 1:21], straight[:, 20:0:-1])
    assert (flipped[:, [0, 21, 22, 23]] == 9).all()
