"""What the planner chooses, mostly on devices that are only described."""

import dump_shaders
import numpy as np
import pytest

import gcscale
from gcscale import DataLayout, DataType, GCScaleKernel, InterpolationPolicy, TensorInfo
from gcscale.conventions import resolve
from gcscale.core.kernel_info import Request
from gcscale.core.view import View
from gcscale.gpu.plan.addressing import find_addressing
from gcscale.gpu.plan.choice import list_choices
from gcscale.gpu.plan.grid import make_grid
from gcscale.gpu.plan.variant import Walk
from gcscale.tools.seeded import DEVICES
from gcscale.tools.survey import covering, survey
from tests.gles.forced import large_gpu, resize_job
from tests.gles.test_kernels import check_choice


def dispatches(shape, size, policy="bilinear", device="nvidia", antialias=None, data_type=DataType.U8, **how):
    src = TensorInfo(shape, data_type, DataLayout.NHWC)
    dst = TensorInfo((shape[0], *size, shape[3]), data_type, DataLayout.NHWC)
    kernel = GCScaleKernel()
    kernel.configure(src, dst, resolve(None).kernel_info(Request(InterpolationPolicy(policy), antialias)))
    return kernel.schedule(View.of(src), View.of(dst), DEVICES[device], **how).dispatches


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("size", "antialias", "walk"),
    [((501, 797), True, Walk.SCATTER), ((401, 701), False, Walk.DIRECT), ((1501, 2503), True, Walk.RING)],
)
def test_the_walk_follows_from_how_rows_are_shared(device, size, antialias, walk):
    chosen = dispatches((4, 1001, 1503, 3), size, device=device, antialias=antialias)

    assert {each.variant.walk for each in chosen} == {walk}


@pytest.mark.parametrize("device", DEVICES)
def test_only_a_large_gpu_takes_wide_taps_in_teams(device):
    chosen = dispatches((8, 1001, 1503, 3), (150, 220), "bicubic", device, data_type=DataType.F32)

    assert any(each.variant.walk is Walk.TEAM for each in chosen) == (device == "nvidia")


@pytest.mark.parametrize("device", DEVICES)
def test_a_huge_ratio_takes_two_passes(device):
    first, *_, last = dispatches((1, 4000, 4000, 3), (10, 10), "lanczos", device)

    assert max(first.dst.slot, last.src.slot) < 0  # scratch


@pytest.mark.parametrize(("size", "channels"), [((1200, 1600), 1), ((200, 320), 3)])
def test_a_gpu_stores_whole_vectors_of_enlarged_rgb(size, channels):
    (each,) = dispatches((16, 600, 800, 3), size, "nearest")

    assert each.variant.channels == channels


@pytest.mark.parametrize("seed", range(20))
def test_a_phone_gets_what_es_3_1_guarantees(seed):
    rng = np.random.default_rng(seed)
    height, width, *size = rng.integers(50, 3000, 4).tolist()

    for each in dispatches((3, height, width, int(rng.integers(1, 5))), size, "bicubic", "minimum"):
        variant = each.variant
        assert variant.local_size_x <= 128
        assert not (variant.sized_integers or variant.src_texture)
        assert variant.store_bytes not in (1, 2)
        assert variant.columns * variant.x_taps <= 40  # weights, which stay in registers


@pytest.mark.parametrize("tapered", [False, True])
@pytest.mark.parametrize(("height", "strip_rows"), [(9, 3), (100, 7), (224, 32), (1081, 5), (5000, 180)])
def test_strips_leave_no_row_out(height, strip_rows, tapered):
    """The destination starts as NaN, so a row that no strip writes differs from the reference."""
    each, limits = resize_job((2, height * 3 // 2, 12, 1), (height, 8), DataType.F32), large_gpu()
    access = find_addressing(each.task, View.of(each.src), View.of(each.dst))
    *_, general = list_choices(each.task, access, limits)
    choice = general._replace(cost=general.cost._replace(strip_rows=strip_rows, tapered=tapered))

    assert (make_grid(access, choice.variant, choice.cost, limits).taper > 0) == tapered
    check_choice(each, choice, limits, 1)


@pytest.mark.parametrize("device", ["minimum", "v3d", "mali", "adreno"])
def test_a_small_gpu_takes_two_passes_where_one_would_spill(device):
    """Six open rows of RGBA are 24 sums, beside 15 weights and the pixels that they weigh."""
    first, last = dispatches((1, 1080, 1920, 4), (450, 800), "lanczos", device)

    assert first.dst.slot == last.src.slot < 0  # scratch


def test_a_covering_keeps_every_pair():
    variants = survey(20)

    def pairs(some):
        return {(i, v[i], j, v[j]) for v in some for i in range(len(v)) for j in range(i)}

    assert pairs(covering(variants, 2)) == pairs(variants)
    assert len(covering(variants, 2)) < len(variants)


def test_dump_shaders_writes_what_it_lists(tmp_path, capsys):
    dump_shaders.main(["list", "--all", "--jobs", "2"])
    name, _, *options = capsys.readouterr().out.splitlines()[0].split()

    assert dump_shaders.main(["write", name, "--jobs", "2", "-o", str(tmp_path)]) == 0

    lines = (tmp_path / f"{name}.comp").read_text().splitlines()
    assert lines[: len(options) + 1] == [
        "#version 310 es",
        *(f"#define {o.replace('=', ' ')}" for o in options),
    ]
    assert not any(line.startswith("#include") for line in lines)


def test_dump_shaders_explains_a_resize_with_no_egl(monkeypatch, capsys):
    monkeypatch.setenv("GCSCALE_EGL_LIBRARY", "missing")
    arguments = "--shape 12 21 --size 24 42 --dtype float16 --filter nearest --border undefined"

    assert dump_shaders.main(["explain", *arguments.split()]) == 0

    printed = capsys.readouterr().out
    assert "SCALE_NEAREST_8X" in printed
    assert "(0, 48, 8)" in printed  # Compute Library's window and padding for these shapes
    assert "padding (0, 6, 0, 0)" in printed


def test_photos_of_new_sizes_share_a_few_programs_on_llvmpipe():
    sides = np.random.default_rng(0).integers(375, 1400, (60, 2)).tolist()

    chosen = [
        dispatches((1, side, side + extra // 4, 3), (224, 224), device="llvmpipe", repeats=False)
        for side, extra in sides
    ]

    assert len({each.variant for found in chosen for each in found}) <= 8


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((375, 611, 3), "uint8", {"filter": "bicubic"}),
        ((375, 611, 3), "uint8", {"filter": "bicubic", "like": "pillow"}),
        ((380, 523, 1), "float32", {"border": "constant"}),
    ],
)
def test_a_photo_has_the_same_numbers_before_and_after_it_gets_its_own_program(rng, shape, dtype, options):
    """The first program has taps to spare, which must not let a NaN spread."""
    photo = rng.integers(0, 256, shape).astype(dtype)
    if dtype == "float32":
        photo[rng.integers(0, 380, 40), rng.integers(0, 523, 40)] = np.nan

    first, *_, last = [gcscale.resize(photo, (224, 224), backend="gles", **options) for _ in range(6)]

    np.testing.assert_array_equal(first, last)
    expected = gcscale.resize(photo, (224, 224), backend="reference", **options)
    # A float sum differs in its last bits, which can change how an integer rounds.
    tolerance = 0 if "like" in options else 1e-3 if dtype == "float32" else 1
    np.testing.assert_allclose(first.astype(float), expected, rtol=0, atol=tolerance)
