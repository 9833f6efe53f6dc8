"""Each way that a shader can apply a plan, against the NumPy definition of that plan.

Small images get one plain variant from the planner, so these tests force the others on it, with
strips short enough to meet in the middle of the image. They also run on softpipe and on ANGLE.
"""

import random
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

import gcscale
from gcscale.core import reference
from gcscale.core.operand import Operand
from gcscale.core.plan import Precision
from gcscale.core.tensor_info import as_nhwc
from gcscale.core.types import DataType
from gcscale.core.view import View
from gcscale.gles.device import get_device
from gcscale.gpu.plan.choice import addressing_for, general_variant, list_choices
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.profile import shipped_profile
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.variant import Math, Variant, Walk
from gcscale.gpu.tensor import GCTensor
from gcscale.tools.seeded import job
from tests.gles.limited import FLOOR, limited

SEEDS = range(150)


def limits_for(seed):
    """This device as it is, as a large GPU, or with nothing beyond ES 3.1."""
    own = get_device().limits
    large = replace(own, profile=shipped_profile("nvidia"), invocations=max(own.invocations, 128))
    return (own, large, replace(large, profile=FLOOR.profile, invocations=128, sized_integers=False))[
        seed % 3
    ]


@cache
def choice_for(seed):
    each, limits, draw = job(seed), limits_for(seed), random.Random(seed)
    task = each.task
    access = addressing_for(task, each.views()[0], View.of(each.dst), limits)
    offered = list(islice((each for each in list_choices(task, access, limits) if not each.teams), 30))
    choice = offered[0] if offered[0].variant.doubles else draw.choice(offered)
    if seed % 7 == 0 and not choice.variant.doubles:
        choice = choice._replace(variant=general_variant(task, access, limits, count_taps=False), runs=None)
    if seed % 4 > 1 and choice.variant.walk.shares_rows:  # as on CUDA
        choice = choice._replace(variant=choice.variant._replace(unrolled=True))
    rows = 2 if choice.variant.doubles else draw.choice([1, 3, 5])
    return choice._replace(
        cost=choice.cost._replace(strip_rows=rows, tapered=rows > 2 and seed % 2, iterations=0)
    )


def as_numbers(array, data_type):
    return (array.astype(np.uint32) << 16).view(np.float32) if data_type is DataType.BF16 else array


def noise(info, rng, *, holes):
    data_type = info.data_type
    if not data_type.is_float:
        return rng.integers(*data_type.limits, info.shape, data_type.dtype, endpoint=True)
    values = rng.uniform(20, 100, info.shape).astype(np.float32)
    if holes:
        values.reshape(-1)[rng.integers(values.size, size=2)] = np.nan
    if data_type is DataType.BF16:
        return (values.view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(data_type.dtype)


def poisoned(info):
    """A tensor whose padding, and whose elements until they are written, are NaN or all ones."""
    tensor = GCTensor(info.clone())
    with tensor.device:
        tensor.buffer.write(b"\xff" * tensor.buffer.size_bytes, -MARGIN_BYTES)
    return tensor


def upload(info, array):
    tensor = poisoned(info)
    padded = np.full(info.total_size_bytes, 0xFF, np.uint8)
    np.ndarray(array.shape, array.dtype, padded, info.offset_first_element_bytes, info.array_strides_bytes)[
        ...
    ] = array
    whole = GCTensor(gcscale.TensorInfo((padded.size, 1, 1), DataType.U8))
    whole.write(padded[:, None, None])
    with tensor.device:
        tensor.device.memory.copy(whole.buffer, 0, tensor.buffer, 0, padded.size)
    return tensor


def assert_agrees(actual, expected, plan):
    stages, exact = plan.stages, plan.arithmetic.precision is not Precision.FLOAT
    actual, expected = (as_numbers(each, stages.dst_type) for each in (actual, expected))
    if exact and not stages.affine:
        np.testing.assert_array_equal(actual, expected)
        return
    # The definition sums in float64. Float32 can fall on the other side of a tie: one step of the
    # result, at each rounding. Dividing by a small filtered alpha magnifies float32's own error.
    twice = not exact and (stages.round_to_source or plan.arithmetic.narrow_between)
    step = max(stages.gain) * twice + (not stages.dst_type.is_float)
    relative = {DataType.F16: 2**-10, DataType.BF16: 2**-7}.get(stages.dst_type, 1e-5)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=relative, atol=step + 1e-4)
    if step:
        assert np.mean(np.abs(actual - expected) > 0.1) < 0.03


def defined_result(each, source):
    expected = np.empty(each.dst.shape, each.dst.data_type.dtype)
    src, *chroma = each.split(Operand((as_nhwc(source, each.src.data_layout),), each.src.data_type)).planes
    reference.run_plan(each.plan, src, as_nhwc(expected, each.dst.data_layout), chroma)
    return expected


def check(each, schedule, seed):
    source = noise(each.src, np.random.default_rng(seed), holes=seed % 2)
    expected = defined_result(each, source)
    src, dst = upload(each.src, source), poisoned(each.dst)

    src.device.submit(src.device.load(schedule), (dst.buffer, src.buffer))

    assert_agrees(dst.numpy(), expected, each.plan)


def check_choice(each, choice, limits, seed):
    choice = choice._replace(cost=choice.cost._replace(instructions=0))  # or the task might be cut up
    schedule = each.add_to(Schedule(limits, lambda *_: choice))
    assert [dispatch.variant for dispatch in schedule.dispatches] == [choice.variant]
    check(each, schedule, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_variant_applies_its_plan(seed):
    check_choice(job(seed), choice_for(seed), limits_for(seed), seed)


def test_those_variants_reach_every_option():
    variants = [choice_for(seed).variant for seed in SEEDS]
    used = {name: {getattr(variant, name) for variant in variants} for name in Variant._fields}

    assert used["walk"] == set(Walk) - {Walk.EITHER, Walk.TEAM}
    assert used["math"] == set(Math) - {Math.SUBNORMAL}  # GL need not keep subnormals
    assert {0, 4, 8, 16} <= used["store_bytes"]
    assert used["load_bytes"] == {4, 8, 16}
    # Itemised runs, teams, skew and identity passes have their own tests; the others depend on the device.
    elsewhere = {
        "patch_size",
        "patch_merge",
        "patch_step",
        "itemised",
        "x_held",
        "x_identity",
        "src_texture",
        "sized_integers",
        "local_size_x",
    }
    elsewhere |= {
        "runs_rules",
        "rule_functions",
        "exact_half_packing",
        "barrier_orders_memory",
        "resident_groups",
        "src_guard",
        "prefetch",
        "src_buffers",
        "piece_rows",
    }
    elsewhere |= {"dst_skew", "extra_columns", *(name for name in used if name.startswith("team_"))}
    elsewhere |= {"expands_tables", "composite"}  # only Preprocess asks for these
    assert [name for name, values in used.items() if len(values) < 2 and name not in elsewhere] == []


@pytest.mark.parametrize("border", [None, "constant"])
@pytest.mark.parametrize("channels", [3, 6])
@pytest.mark.parametrize(
    ("dtype", "policy"), [("uint8", "nearest"), ("float16", "nearest"), ("float32", "bicubic")]
)
def test_three_channels_enlarged_on_a_gpu(rng, dtype, policy, channels, border):
    """Each channel is then a column of its own."""
    array = rng.uniform(20, 100, (2, 170, 190, channels)).astype(dtype)
    options = {"size": (400, 451), "filter": policy, "layout": "NHWC", "border": border}
    options["border_value"] = tuple(range(channels)) if border else 0
    expected = gcscale.resize(array, **options, backend="reference")

    with limited(FLOOR):
        actual = gcscale.resize(array, **options, backend="gles")

    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def two_pass_seeds():
    plans = ((seed, job(seed).plan) for seed in range(1000, 2000))
    return islice((seed for seed, plan in plans if min(plan.x.taps, plan.y.taps) > 2), 12)


@pytest.mark.parametrize("seed", list(two_pass_seeds()))
def test_two_passes_through_scratch_give_the_same(seed):
    each = job(seed)

    def too_long_to_fuse(task, access, limits):
        best = next(list_choices(task, access, limits))
        return best._replace(cost=best.cost._replace(iterations=0 if task.is_one_pass else 1e9))

    schedule = each.add_to(Schedule(limits_for(seed), too_long_to_fuse))

    assert len(schedule.dispatches) == 2
    check(each, schedule, seed)


@pytest.mark.parametrize("value", [65519.0, 65520.0, -1e9, np.inf, np.nan])
def test_float16_overflows_as_numpy_does(value):
    frame = np.zeros((2, 4, 3), np.float32)
    frame[:, 1] = value
    pre = gcscale.Preprocess((2, 4), rescale=1, dtype="float16", layout="NHWC", backend="gles")

    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(pre(frame)[0][0], frame.astype(np.float16))


def test_float16_rounds_as_numpy_does():
    """Every finite float16, every tie between two of them, and the float32 on either side of each."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = halves + np.diff(halves, append=np.float32(65536)) / 2
    values = np.stack(
        [halves[1:], *(np.nextafter(ties, toward)[1:] for toward in (0 * ties, ties, 2 * ties))]
    )
    frame = np.concatenate([values, -values])[..., None]
    pre = gcscale.Preprocess(
        frame.shape[:2], source="gray", rescale=1, dtype="float16", layout="NHWC", backend="gles"
    )

    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(pre(frame)[0][0], frame.astype(np.float16))


@pytest.mark.parametrize("like_a_gpu", [False, True])
@pytest.mark.parametrize(
    ("like", "filter"),
    [(None, "lanczos"), ("pillow", "bilinear"), ("opencv", "bilinear"), ("opencv", "area")],
)
def test_crops_that_shrink_and_grow_agree_with_the_definition(rng, like_a_gpu, like, filter):
    frame = rng.integers(0, 256, (90, 120, 3), np.uint8)
    boxes = [
        (3, 3, 4, 4),
        (0, 0, 120, 90),
        (5, 7, 20, 80),
        (100, 60, 130, 99),
        (9, 80, 99, 90),
        (1, 2, 20, 19),
    ]
    options = {"like": like, "filter": filter, "fit": "letterbox"}
    expected = gcscale.Preprocess((27, 19), backend="reference", **options)(frame, boxes)[0]
    own = get_device().limits

    with limited(
        replace(own, profile=shipped_profile("nvidia"), texture_buffers=False) if like_a_gpu else own
    ):
        pre = gcscale.Preprocess((27, 19), backend="gles", **options)
        pre(frame, boxes[:1])  # tables of one tap, which say nothing of the rows that later ones keep open
        actual = pre(frame, boxes)[0]

    np.testing.assert_allclose(actual, expected, atol=2e-6)  # float32 sums of values up to 1
