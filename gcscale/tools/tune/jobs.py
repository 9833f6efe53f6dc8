"""The resizes that are timed, and the ways of running each that are worth timing. Needs no device."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from gcscale.conventions import resolve
from gcscale.conventions.planner import check_gpu_scale, make_plan
from gcscale.core.errors import GCScaleError
from gcscale.core.kernel_info import Request
from gcscale.core.types import DataLayout, DataType, InterpolationPolicy
from gcscale.core.view import View, aligned_padding
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.choice import Choice, addressing_for, list_choices
from gcscale.gpu.plan.cost import MAX_ITERATIONS, WalkModel
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.table_stats import measure_tables
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.teams import fit_strip
from gcscale.gpu.plan.variant import Variant
from gcscale.tools.seeded import SeededJob, laid_out

_TYPES = [DataType.U8] * 5 + [DataType.F32] * 3 + [DataType.F16, DataType.U16]
_FILTERS = ["bilinear"] * 4 + ["bicubic"] * 3 + ["lanczos", "area", "nearest"]
_LIKES = [None] * 6 + ["pillow", "opencv", "torch"]
_SIDES = (128, 224, 256, 480, 512, 640, 720, 1024, 1080, 1280, 1920)
_FRAMES = ((480, 640), (720, 1280), (1080, 1920), (1080, 1920), (2160, 3840))
_SHORTEST_CALL_SECONDS = 8e-6  # Python queues no faster, so quicker jobs would time Python
_JOB_CALLS = 5, 80  # a job takes from this many times a call's own cost, up to this many
_BEST_VARIANTS, _RIVAL_VARIANTS = 3, 4  # timed for each job: the model's best, and others of other kinds


class TuningJob(NamedTuple):
    seed: int
    task: Task
    src: View
    dst: View
    access: Addressing

    def schedule(self, choice: Choice, limits: Limits) -> Schedule | None:
        """The job as one dispatch of `choice`, if it can be that."""
        choices = iter([choice._replace(wasteful=False)])
        try:
            return Schedule(limits, lambda *_: next(choices)).add(self.task, self.src, self.dst)
        except StopIteration:  # the task was cut, and `choice` does not suit the parts
            return None

    def choose_best(self, limits: Limits) -> Choice:
        return next(list_choices(self.task, self.access, limits))

    def list_trials(self, limits: Limits) -> Iterator[Choice]:
        """Several variants, each with the strips that the model prefers and with some others."""
        draw = random.Random(self.seed)
        for choice in _pick_variants(list(list_choices(self.task, self.access, limits)), draw):
            rows = choice.cost.strip_rows
            shorter = self._change_strips(choice, max(rows // draw.choice([2, 4]), 1), False, limits)
            longer = self._change_strips(choice, rows * draw.choice([2, 4]), draw.random() < 0.5, limits)
            yield choice
            if choice.cost.tapered and (equal := self._change_strips(choice, rows, False, limits)):
                yield equal
            yield from (each for each in (shorter, longer) if each and each.cost.strip_rows != rows)

    def _change_strips(self, choice: Choice, rows: int, tapered: bool, limits: Limits) -> Choice | None:
        variant, height = choice.variant, self.dst.shape.height
        if choice.teams and choice.scatter:
            rows = fit_strip(choice.scatter.firsts, choice.scatter.ends, variant, rows)
            return choice._replace(cost=choice.cost._replace(strip_rows=rows))
        tapered = tapered and variant.walk.shares_rows and 2 < rows < height / 3 and not limits.software
        model = WalkModel(variant, self.access, measure_tables(self.task, self.access), limits.profile)
        cost = model.cost(rows, tapered)
        return choice._replace(cost=cost) if cost.iterations <= MAX_ITERATIONS else None


def _pick_variants(choices: list[Choice], draw: random.Random) -> list[Choice]:
    """Compiling takes far longer than timing, so these are few: the best, the best of the other kinds of
    variant, which the model may have misjudged as a whole, and one by chance."""

    def kind_of(variant: Variant) -> object:
        return (
            variant.walk,
            variant.burst == 1,
            variant.x_shared,
            variant.resident_groups,
            variant.dst_skew > 0,
        )

    picked = choices[:_BEST_VARIANTS]
    for choice in choices:
        is_new = kind_of(choice.variant) not in [kind_of(each.variant) for each in picked]
        # Teams come in many kinds, which must leave room for a walk.
        crowds = choice.teams and len([each for each in picked if each.teams]) > _BEST_VARIANTS
        if is_new and not crowds and len(picked) < _BEST_VARIANTS + _RIVAL_VARIANTS:
            picked.append(choice)
    picked.append(draw.choice(choices[:20]))
    return list({each.variant: each for each in picked}.values())


def draw_job(seed: int, limits: Limits, most_bytes: int) -> TuningJob | None:
    """An everyday resize that is one dispatch, and long enough to time. Some seeds give none."""
    draw, call_seconds = random.Random(seed), limits.profile.factors.call_seconds
    unit_seconds = max(call_seconds, _SHORTEST_CALL_SECONDS)
    wanted_seconds = unit_seconds * _draw_between(draw, *_JOB_CALLS)
    try:
        one = _draw_resize(seed, 1, limits)
        image_seconds = one.choose_best(limits).cost.seconds - call_seconds
        # One image leaves a large GPU partly idle, so the batch is found in two steps.
        batch = max(round(wanted_seconds / image_seconds), 1)
        batch_seconds = _draw_resize(seed, batch, limits).choose_best(limits).cost.seconds - call_seconds
        job = _draw_resize(seed, max(round(batch * wanted_seconds / batch_seconds), 1), limits)
    except GCScaleError:  # a convention lacks what was drawn
        return None
    best = job.choose_best(limits)
    too_large = max(job.src.end, job.dst.end) > most_bytes or image_seconds > unit_seconds * _JOB_CALLS[1]
    if too_large or best.variant.doubles:  # which has no model, because it has no rival
        return None
    return job if len(Schedule(limits).add(job.task, job.src, job.dst).dispatches) == 1 else None


def _draw_resize(seed: int, batch: int, limits: Limits) -> TuningJob:
    draw = random.Random(f"resize {seed}")
    height, width = (draw.choice([draw.choice(_SIDES), int(_draw_between(draw, 40, 3000))]) for _ in "hw")
    down = _draw_between(draw, 1 / 10, 1) if draw.random() < 0.75 else _draw_between(draw, 1, 4)
    across = down * draw.choice([1, _draw_between(draw, 0.5, 2)])
    data_type, channels = draw.choice(_TYPES), draw.choice([1, 3, 3, 3, 4])
    layout = draw.choice([DataLayout.NHWC, DataLayout.NHWC, DataLayout.NCHW])
    if draw.random() < 0.3:  # the commonest work of all
        (height, width), data_type, channels, layout = draw.choice(_FRAMES), DataType.U8, 3, DataLayout.NHWC
    src = laid_out((batch, height, width, channels), data_type, layout)
    dst = laid_out((batch, round(height * down), round(width * across), channels), data_type, layout)
    if draw.random() < 0.5:  # as the library lays tensors out; other libraries' have no padding
        src.padding, dst.padding = aligned_padding(src), aligned_padding(dst)
    like, policy = draw.choice(_LIKES), InterpolationPolicy(draw.choice(_FILTERS))
    antialias = False if like is None and draw.random() < 0.3 else None
    info = resolve(like).kernel_info(Request(policy, antialias))
    check_gpu_scale(src, dst, info)
    task, reads, writes = SeededJob(make_plan(src, dst, info), src, dst).task.flattened(
        View.of(src), View.of(dst)
    )
    return TuningJob(seed, task, reads, writes, addressing_for(task, reads, writes, limits))


def _draw_between(draw: random.Random, least: float, most: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(least * (most / least) ** draw.random())
