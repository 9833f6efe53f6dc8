"""The variants that the planner offers, found by running it."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import combinations

from gcscale.core.view import View
from gcscale.gpu.plan.addressing import find_addressing
from gcscale.gpu.plan.choice import addressing_for, general_variant, itemised_variant, list_choices
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant
from gcscale.tools.seeded import DEVICES, SeededJob, job


def survey(jobs: int, devices: Iterable[Limits] = DEVICES.values()) -> list[Variant]:
    """Every variant that is weighed for some of `jobs` seeded resizes on some of these devices."""
    found = (variant for seed in range(jobs) for variant in _variants(job(seed), devices))
    return list(dict.fromkeys(found))


def identifier(variant: Variant) -> str:
    """A short name that depends on the options alone."""
    return hashlib.sha256("\n".join(sorted(variant.options)).encode()).hexdigest()[:10]


def covering(variants: Iterable[Variant], strength: int) -> list[Variant]:
    """Few variants that show each value (strength 1), or pair of values (2), that any of them shows."""
    seen: set[tuple[tuple[int, object], ...]] = set()
    kept = []
    for variant in variants:
        count = len(seen)
        seen.update(combinations(enumerate(variant), strength))
        if len(seen) > count:
            kept.append(variant)
    return kept


def _variants(each: SeededJob, devices: Iterable[Limits]) -> Iterator[Variant]:
    task, src, dst = each.task, each.views()[0], View.of(each.dst)
    for limits in devices:
        access, rows = find_addressing(task, src, dst), task.y.taps
        for widens, enlarges in ((False, False), (False, True), (True, False)):
            yield itemised_variant(task, access, rows, limits, widens=widens, enlarges=enlarges)
        yield from _offered(task, src, dst, limits)
        if task.x.taps * task.y.taps > 1:
            first, shape, second = task.reduced(src.shape)
            between = View.packed(shape, first.stages.dst_type.size_bytes, src.planar)
            yield from _offered(first, src, between, limits)
            yield from _offered(second, between, dst, limits)


def _offered(task: Task, src: View, dst: View, limits: Limits) -> Iterator[Variant]:
    access = addressing_for(task, src, dst, limits)
    yield general_variant(task, access, limits, count_taps=False)
    yield from (choice.variant for choice in list_choices(task, access, limits))
