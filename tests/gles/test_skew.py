"""Whole-word stores into 8- and 16-bit rows that do not start on a word, against the NumPy definition."""

import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gcscale import BorderMode, DataLayout, DataType
from gcscale.core.view import View
from gcscale.core.window import COLUMNS, Window
from gcscale.gpu.plan.addressing import find_addressing
from gcscale.gpu.plan.choice import list_choices
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.variant import Walk
from tests.gles.forced import large_gpu, resize_job
from tests.gles.test_kernels import check_choice, noise, poisoned, upload

SEEDS = range(48)
TYPES = (DataType.U8, DataType.F16, DataType.U8, DataType.S16, DataType.S8)


def gpu(seed):
    """This device with all that it has, with no shuffles, or with nothing beyond ES 3.1."""
    plainer = large_gpu(shuffles=False)
    return (large_gpu(), plainer, replace(plainer, sized_integers=False))[seed % 3]


def skewed_choices(task, access, limits):
    return [choice for choice in list_choices(task, access, limits) if choice.variant.dst_skew]


@cache
def drawn(seed):
    draw = random.Random(seed)
    while True:
        layout, channels = draw.choice(list(DataLayout)), draw.choice([1, 2, 3, 3, 5, 9])
        batch, height, width = draw.choice([1, 3]), draw.randrange(5, 20), draw.choice([9, 40, 170, 600])
        size = [max(round(side * draw.uniform(0.3, 2.5)), 1) for side in (height, width)]
        if seed % 8 == 7:  # no pass across
            width = size[1] = width + 1
        policy = draw.choice(["nearest", "bilinear", "bicubic"])
        border = BorderMode.CONSTANT if seed % 4 == 2 else None
        each = resize_job((batch, height, width, channels), size, draw.choice(TYPES), layout, policy, border)
        task, src, dst = each.task.flattened(View.of(each.src), View.of(each.dst))
        access = find_addressing(task, src, dst)
        if offered := skewed_choices(task, access, gpu(seed)):
            choice = draw.choice(offered)
            cost = choice.cost._replace(strip_rows=draw.choice([1, 3, 5]), tapered=seed % 2)
            return each, choice._replace(cost=cost), access


@pytest.mark.parametrize("seed", SEEDS)
def test_shifted_pieces_apply_their_plan(seed):
    each, choice, _ = drawn(seed)

    check_choice(each, choice, gpu(seed), seed)


def test_those_pieces_take_every_form():
    _, choices, accesses = zip(*map(drawn, SEEDS), strict=True)
    variants = [choice.variant for choice in choices]

    assert {variant.dst_skew for variant in variants} == {2, 3}
    assert {variant.extra_columns for variant in variants} == {1, 2, 3} | ({0} if gpu(0).shuffles else set())
    assert {variant.walk for variant in variants} == {Walk.DIRECT, Walk.RING, Walk.SCATTER}
    for option in ("x_shared", "x_identity", "border", "src_spread"):
        assert {getattr(variant, option) for variant in variants} == {False, True}
    assert any(access.columns > 64 * v.columns for access, v in zip(accesses, variants, strict=True))


@pytest.mark.parametrize("device", range(3))
@pytest.mark.parametrize(("start", "end"), [(5, end) for end in range(70, 82)] + [(6, 70), (6, 71)])
def test_the_ends_of_a_window_leave_their_neighbours_alone(rng, device, start, end):
    each = resize_job((2, 3, 45, 1), (6, 90), DataType.U8, DataLayout.NCHW, "nearest")
    source = noise(each.src, rng, holes=False)
    src, dst = upload(each.src, source), poisoned(each.dst)
    writes = Window.over(each.dst.axes).narrowed(COLUMNS, start, end)
    task, reads = each.task.cut(writes, each.src.axes, each.dst.axes)
    expected = np.full(each.dst.shape, 255, np.uint8)
    expected[..., start:end] = source.repeat(2, 2).repeat(2, 3)[..., start:end]

    def twelve_columns(*arguments):
        return next(choice for choice in skewed_choices(*arguments) if choice.variant.own_columns == 12)

    schedule = Schedule(gpu(device), twelve_columns)
    schedule.add(task, View.of(each.src).cut(reads), View.of(each.dst).cut(writes))
    src.device.submit(src.device.load(schedule), (dst.buffer, src.buffer))

    np.testing.assert_array_equal(dst.numpy(), expected)
