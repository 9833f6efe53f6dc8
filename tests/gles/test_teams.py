"""WALK_TEAM against the NumPy definition, on rows long enough for several teams and short enough to share."""

import random
from functools import cache

import numpy as np
import pytest

from gcscale import DataLayout, DataType, PaddingSize
from gcscale.core.tables import AxisTable
from gcscale.core.view import View, aligned_padding
from gcscale.gles.device import get_device
from gcscale.gpu.plan.addressing import find_addressing
from gcscale.gpu.plan.choice import list_choices
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.teams import fit_strip
from tests.gles.forced import large_gpu, resize_job
from tests.gles.test_kernels import check, check_choice

SEEDS = range(36)
TYPES = (DataType.F32, DataType.U8, DataType.F16, DataType.S16, DataType.F32, DataType.BF16, DataType.S8)


def team_choices(task, access, limits):
    offered = [choice for choice in list_choices(task, access, limits) if choice.teams]
    return [choice for choice in offered if choice.variant.local_size_x <= get_device().limits.invocations]


def offered_for(each, limits):
    return team_choices(each.task, find_addressing(each.task, View.of(each.src), View.of(each.dst)), limits)


@cache
def drawn(seed):
    draw = random.Random(seed)
    limits = large_gpu() if seed % 2 else large_gpu(sized_integers=False)
    while True:
        layout, channels = draw.choice(list(DataLayout)), draw.choice([1, 2, 3, 4, 5, 21])
        batch, height, width = (
            draw.choice([1, 3, 7]),
            draw.randrange(20, 90),
            draw.choice([23, 90, 517, 1300]),
        )
        size = max(int(height / draw.uniform(1, 7)), 1), max(int(width / draw.uniform(1.2, 12)), 1)
        shape = batch, height, width, channels
        policy = draw.choice(["bilinear", "bicubic", "lanczos", "area"])
        each = resize_job(shape, size, TYPES[seed % len(TYPES)], layout, policy)
        for info in (each.src, each.dst):
            info.padding = draw.choice([aligned_padding(info), PaddingSize()])
        if np.prod(shape) < 500_000 and (offered := offered_for(each, limits)):
            choice = draw.choice(offered)
            if seed % 4 == 3:  # as on CUDA
                choice = choice._replace(variant=choice.variant._replace(unrolled=True, burst=4))
            rows = fit_strip(*choice.scatter[:2], choice.variant, draw.choice([1, 2, 3, 5]))
            return each, choice._replace(cost=choice.cost._replace(strip_rows=rows)), limits


@pytest.mark.parametrize("seed", SEEDS)
def test_teams_apply_their_plan(seed):
    check_choice(*drawn(seed), seed // 2)


def test_those_teams_take_every_form():
    jobs, choices, _ = zip(*map(drawn, SEEDS), strict=True)
    variants = [choice.variant for choice in choices]

    assert any(choice.teams.width < each.plan.x.size for each, choice in zip(jobs, choices, strict=True))
    assert any(choice.teams.in_group > 1 for choice in choices)
    assert {variant.columns for variant in variants} == {1, 2}
    assert {variant.team_taps > 0 for variant in variants} == {False, True}
    assert {variant.team_outputs > 1 for variant in variants} == {False, True}
    assert {variant.src_align < variant.load_bytes for variant in variants} == {False, True}
    assert {0, 4} <= {variant.store_bytes for variant in variants}


def test_uneven_steps_narrow_the_teams_and_shorten_the_strips():
    """The planner measures the step in the middle of a table. These are three times as steep at the end."""

    def uneven(outputs):
        starts = np.cumsum(np.where(np.arange(outputs) < 0.8 * outputs, 4, 12), dtype=np.int32)
        weights = np.random.default_rng(0).uniform(0.5, 1, (outputs, 12))
        return AxisTable(int(starts[-1]) + 12, starts, weights / weights.sum(axis=1, keepdims=True))

    x, y, limits = uneven(300), uneven(150), large_gpu()
    even = resize_job((1, y.src_size, x.src_size, 1), (150, 300), DataType.F32)
    each = even._replace(plan=even.plan.replace(x=x, y=y))
    access = find_addressing(each.task, View.of(each.src), View.of(each.dst))
    many = access._replace(dst=access.dst._replace(shape=access.dst.shape._replace(batch=4096)))
    choice = next(
        choice for choice in team_choices(each.task, many, limits) if choice.variant.team_staged <= 128
    )

    assert choice.teams.width * 12 <= 4 * choice.variant.local_size_x
    assert 1 < choice.cost.strip_rows * 13 <= 128
    check_choice(each, choice, limits, 1)


def test_a_task_that_is_cut_up_keeps_its_teams():
    each = resize_job((2, 120, 900, 3), (25, 140), DataType.F32)
    limits = large_gpu(storage_block_bytes=1 << 20, groups=3)

    schedule = Schedule(limits, lambda *arguments: team_choices(*arguments)[0])
    schedule.add(each.task, View.of(each.src), View.of(each.dst))

    assert len(schedule.dispatches) > 8
    check(each, schedule, 1)
