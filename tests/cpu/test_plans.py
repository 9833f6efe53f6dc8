"""The kernel against the reference, on hand-built plans and on arrays that border unreadable pages."""

from dataclasses import replace

import numpy as np
import pytest

from gcscale.core import reference
from gcscale.core.pixel_formats import PIXEL_FORMATS, yuv_matrix
from gcscale.core.plan import Arithmetic, Plan, Precision, Rounding, Stages
from gcscale.core.tables import AxisTable
from gcscale.core.types import DataType
from gcscale.core.window import Window
from gcscale.cpu.jit import loader
from tests.cpu.plans import LAYOUTS, RECIPES, check, noise, plain, plan_of, run

U8, S8, F32 = DataType.U8, DataType.S8, DataType.F32
# Enlarging, modest and steep shrinking, mixed, and rows shorter than a vector.
SIZES = [
    ((9, 37), (21, 131)),
    ((61, 211), (26, 89)),
    ((150, 670), (17, 35)),
    ((5, 300), (33, 7)),
    ((3, 2), (1, 5)),
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_arithmetic(rng, recipe):
    for src_size, size in SIZES:
        check(rng, plan_of(recipe, src_size, size, plain(U8)), 3, batch=2)


@pytest.mark.parametrize("name", ["S8", "U16", "S16", "F16", "BF16", "F32", "F64"])
def test_every_filtered_type(rng, name):
    for src_size, size in SIZES[:3]:
        check(rng, plan_of("float", src_size, size, plain(DataType[name]), policy="lanczos"), 1)


@pytest.mark.parametrize("name", ["BOOL", "F16", "S32", "S64"])
def test_nearest_moves_bits(rng, name):
    for channels in (1, 3, 21):
        for src_size, size in SIZES:
            check(rng, plan_of("copy", src_size, size, plain(DataType[name])), channels)


def test_nearest_keeps_nan_payloads(rng):
    src = rng.integers(0x7F800001, 0x7FFFFFFF, (1, 4, 40, 1), np.uint32)
    dst = np.empty((1, 8, 80, 1), np.float32)

    run(plan_of("copy", (4, 40), (8, 80), plain(F32)), src.view(np.float32), dst)

    np.testing.assert_array_equal(dst.view(np.uint32), src.repeat(2, 1).repeat(2, 2))


@pytest.mark.parametrize("data_type", [U8, F32])
@pytest.mark.parametrize("channels", [1, 2, 4, 7, 21, 256])
def test_any_channel_count(rng, data_type, channels):
    for src_size, size in [((5, 19), (7, 40)), ((40, 260), (17, 21))]:
        check(rng, plan_of("float", src_size, size, plain(data_type)), channels)


@pytest.mark.parametrize("recipe", ["copy", "float"])
@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_any_strides(rng, recipe, layout):
    for channels in (3, 6):
        for src_size, size in (SIZES[1], SIZES[4]):
            plan = plan_of(recipe, src_size, size, plain(U8))
            for src, dst in [(layout, "dense"), ("dense", layout), (layout, layout)]:
                check(rng, plan, channels, batch=2, src=src, dst=dst)


@pytest.mark.parametrize("recipe", ["copy", "float", "q22"])
def test_every_tail_length_stays_inside_the_arrays(rng, recipe):
    for width in range(1, 70):
        check(rng, plan_of(recipe, (3, width), (2, 71 - width), plain(U8)), 3)


@pytest.mark.parametrize("recipe", ["float", "strict", "q22", "shifted"])
def test_border_weights_and_fill_round_the_content(rng, recipe):
    stages = plain(U8, fill=(10, 200, 77))
    for src_size, size in SIZES[:3]:
        plan = plan_of(recipe, src_size, size, stages, border="constant").replace(top=2, left=5)
        check(rng, plan, 3, dst_shape=(size[0] + 3, size[1] + 9, 3))


def test_empty_content_is_all_fill(rng):
    plan = plan_of("float", (4, 4), (4, 4), plain(U8, fill=(9,)))
    assert check(rng, plan.replace(x=plan.x.part(0, 0)), 3, dst_shape=(4, 6, 3)) == "fill"


@pytest.mark.parametrize("recipe", ["copy", "q22", "q22-y"])
def test_tables_in_any_order(rng, recipe):
    for src_size, size in SIZES[:3]:
        plan = plan_of(recipe, src_size, size, plain(U8), mirrored=True)
        check(rng, plan, 3)
        x, y = (_shuffled(rng, table) for table in (plan.x, plan.y))
        check(rng, plan.replace(x=x, y=y), 3)


def _shuffled(rng, table):
    order = rng.permutation(table.size)
    return AxisTable(table.src_size, table.starts[order], table.weights[order])


def test_both_halves_of_a_packed_weight_count(rng):
    plan = plan_of("shifted", (9, 90), (20, 70), plain(U8))
    weights = plan.y.weights.copy()
    weights[:3] = [700 | 1348 << 16, 0]
    check(rng, plan.replace(y=replace(plan.y, weights=weights)), 3)


@pytest.mark.parametrize(("recipe", "data_type"), [("q22", U8), ("float", U8), ("float", F32)])
def test_alpha(rng, recipe, data_type):
    for channels in (2, 4):
        data = noise(rng, (1, 30, 90, channels), data_type)
        data[:, :9, :40, -1] = 0
        check(rng, plan_of(recipe, (30, 90), (19, 50), plain(data_type, alpha=True)), channels, data=data)


@pytest.mark.parametrize(("recipe", "data_type", "layout"), [("q22", U8, "planar"), ("float", F32, "dense")])
def test_no_code_depends_on_a_large_channel_count(rng, recipe, data_type, layout):
    compiled = []
    for channels in (131, 5003):
        stages = plain(data_type, alpha=True, fill=tuple(rng.integers(1, 64, channels).tolist()))
        plan = plan_of(recipe, (5, 4), (3, 7), stages, border="constant").replace(left=1)
        check(rng, plan, channels, src=layout, dst=layout, dst_shape=(3, 8, channels))
        compiled.append(loader.routine.cache_info().currsize)
    assert compiled[0] == compiled[1]


def test_8_bit_alpha_is_exact_for_every_colour_and_opacity(rng):
    data = np.stack(np.mgrid[:256, :256], axis=-1)
    check(rng, plan_of("q22", (256, 256), (256, 256), plain(U8, alpha=True)), 2, data=data)


@pytest.mark.parametrize("name", ["nv21", "i420", "uyvy", "nv24", "p010"])
def test_yuv_from_any_column(rng, name):
    pixel_format = PIXEL_FORMATS[name]
    stages = plain(U8, pixel_format=pixel_format, yuv=yuv_matrix("bt709", False, pixel_format.bits))
    whole = plan_of("q22", (15, 151), (15, 151), stages)
    for left, right in [(0, 151), (1, 150), (33, 100), (148, 151)]:
        plan = whole.replace(x=whole.x.part(left, right), y=whole.y.part(3, 15))
        for layout in ("dense", "padded", "flipped"):
            check(rng, plan, 3, src=layout)


@pytest.mark.parametrize("dst", ["dense", "planar"])
@pytest.mark.parametrize(
    "stages",
    [
        Stages(U8, F32, channel_order=(2, 1, 0), gain=(0.01, 0.02, 0.03), bias=(-1, -2, 3), fill=(114,)),
        Stages(U8, DataType.F16, gain=(1 / 255,), round_to_source=True),
        Stages(
            U8, S8, channel_order=(0, 0), gain=(1.5,), bias=(-90,), zero_point=-7, rounding=Rounding.HALF_AWAY
        ),
    ],
)
def test_store_stages(rng, stages, dst):
    for src_size, size in (SIZES[1], SIZES[4]):
        plan = plan_of("float", src_size, size, stages).replace(top=1)
        channels = len(stages.channel_order or "rgb")
        check(rng, plan, 3, dst=dst, dst_shape=(size[0] + 2, size[1] + 1, channels))


@pytest.mark.parametrize(("channels", "size"), [(1, (40, 290)), (1, (17, 11)), (24, (8, 30))])
def test_zero_weights_never_touch_nan_or_inf(rng, channels, size):
    data = noise(rng, (1, 80, 300, channels), F32)
    data[0, 40, 150], data[0, 3, 299], data[0, 79, 0] = np.nan, np.inf, -np.inf
    plan = plan_of("float", (80, 300), size, plain(F32))
    x, y = (replace(it, weights=it.weights * (rng.random(it.weights.shape) < 0.7)) for it in (plan.x, plan.y))
    check(rng, plan.replace(x=x, y=y), channels, data=data)


@pytest.mark.parametrize("data_type", [U8, F32])
@pytest.mark.parametrize("shape", [(200_000, 1), (1, 200_000)])
def test_a_mean_of_200_000(rng, data_type, shape):
    x, y = (AxisTable(n, np.zeros(1, np.int32), np.full((1, n), 1 / n)) for n in shape[::-1])
    src, dst = noise(rng, (1, *shape, 1), data_type), np.empty((1, 1, 1, 1), np.float32)

    run(Plan.of(x, y, Arithmetic(), Stages(data_type, F32)), src, dst)

    assert dst.item() == pytest.approx(src.mean(dtype=np.float64), rel=2e-7)  # float32's last place


def test_many_taps_keep_their_order_across_chunks(rng):
    for recipe in ("strict", "strict-y", "q22", "q22-y"):
        check(rng, plan_of(recipe, (700, 40), (5, 30), plain(U8), policy="lanczos"), 3)


@pytest.mark.parametrize("recipe", ["copy", "float", "q22", "q22-y"])
@pytest.mark.parametrize("layout", ["dense", "reversed"])
def test_short_rows_go_in_batches(rng, recipe, layout):
    for src_size, size in [((301, 9), (70, 5)), ((37, 7), (211, 6)), ((900, 5), (41, 23))]:
        check(rng, plan_of(recipe, src_size, size, plain(U8)), 3, batch=2, src=layout, dst=layout)


def test_wide_rows_go_in_strips(rng):
    check(rng, plan_of("float", (9, 60_000), (4, 25_001), plain(F32)), 1)


@pytest.mark.parametrize("policy", ["bilinear", "lanczos"])
@pytest.mark.parametrize("size", [(480, 640), (120, 160), (101, 77), (9, 11)])
def test_8_bit_results_are_nearly_always_the_rounded_truth(rng, policy, size):
    plan = plan_of("float", (240, 320), size, plain(U8), policy=policy)
    src, actual = noise(rng, (1, 240, 320, 3), U8), np.empty((1, *size, 3), np.uint8)
    truth = np.empty(actual.shape)
    reference.run_plan(plan.replace(stages=Stages(U8, DataType.F64)), src, truth)

    run(plan, src, actual)

    # Seven bits between the passes and 15-bit weights leave an error of about a hundredth of a level.
    assert np.abs(actual - truth.clip(0, 255)).max() < 0.53
    wrong = actual - np.rint(truth).clip(0, 255)
    assert np.count_nonzero(wrong) <= 0.005 * wrong.size + 3
    assert abs(wrong.sum()) <= 0.001 * wrong.size + 3


@pytest.mark.parametrize("level", [0, 1, 127, 254, 255])
def test_flat_stays_flat(level):
    for src_size, size in SIZES:
        dst = np.empty((1, *size, 3), np.uint8)
        run(
            plan_of("float", src_size, size, plain(U8), policy="lanczos"),
            np.full((1, *src_size, 3), level, np.uint8),
            dst,
        )
        assert (dst == level).all()


def test_results_do_not_depend_on_the_window(rng):
    plan = plan_of("float", (200, 310), (90, 170), plain(U8), policy="lanczos").replace(top=4, left=3)
    src = noise(rng, (1, 200, 310, 3), U8)
    whole, pieces = np.zeros((2, 1, 99, 180, 3), np.uint8)
    run(plan, src, whole)

    for top, bottom in [(0, 2), (2, 50), (50, 99)]:
        for left, right in [(0, 7), (7, 175), (175, 180)]:
            run(plan, src, pieces, Window.of(range(1), range(top, bottom), range(left, right), range(3)))

    np.testing.assert_array_equal(pieces, whole)


@pytest.mark.parametrize("recipe", ["copy", "float"])
def test_rows_more_than_4_gib_apart(rng, recipe):
    memory = np.zeros((3, 1 << 31), np.uint8)  # only the pages that are touched are real
    src, dst = memory[None, :, :200, None], memory[None, :, -100:, None]
    src[...] = noise(rng, src.shape, U8)
    plan = plan_of(recipe, (3, 200), (3, 100), plain(U8), antialias=False)
    expected = np.empty(dst.shape, np.uint8)
    reference.run_plan(plan, src, expected)

    run(plan, src, dst)

    np.testing.assert_array_equal(dst, expected)


def test_every_float16_survives_and_overflow_is_infinite():
    src = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(1, 256, 256, 1)
    for gain in (1.0, 1.37):
        plan = plan_of("float", (256, 256), (256, 256), plain(DataType.F16))
        plan = plan.replace(arithmetic=Arithmetic(Precision.STRICT, gain=gain))
        actual = np.empty_like(src)

        run(plan, src, actual)

        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(
                actual, (src.astype(np.float32) * np.float32(gain)).astype(np.float16)
            )


@pytest.mark.parametrize("factor", [0.3, 0.999, 1.25])
def test_weights_that_do_not_sum_to_one(rng, factor):
    for src_size, size in SIZES[:3]:
        plan = plan_of("float", src_size, size, plain(U8), policy="lanczos")
        x, y = (replace(table, weights=table.weights * factor) for table in (plan.x, plan.y))
        stripes = 255 * rng.integers(0, 2, (1, *src_size, 3))  # the strongest overshoot
        check(rng, plan.replace(x=x, y=y), 3, data=stripes)


def test_strict_float32_sums_of_float64(rng):
    check(rng, plan_of("strict", *SIZES[2], plain(DataType.F64)), 1)
