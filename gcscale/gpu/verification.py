"""Each program must give right results once before it gives any to the user.

Drivers miscompile shaders, and report nothing. So the first work that uses a program is first run on noise
(`gpu/trial.py`). A variant that fails is rejected, and the work is planned again with a plainer one.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from gcscale.core.errors import DeviceError
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.view import View
from gcscale.core.window import Window
from gcscale.gpu.assembler import assemble, kernel_file
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.schedule import SRC, Chroma, Schedule
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.trial import passes_trial
from gcscale.support import disk_cache

T = TypeVar("T")
_CACHE, _PASSED, _FAILED = "verdicts", b"passed", b"failed"
_MANY_OUTPUTS = 16  # along each side of an image


class ProgramUse(NamedTuple):
    """What a verdict is about. A pass on slight work does not vouch for the parts that it never reached."""

    variant: Variant
    many_outputs: bool
    walks_rows: bool  # an invocation makes several rows, and carries state between them


class Verdicts:
    """What is known of one device's programs. On disk it is kept by driver and shader text."""

    def __init__(self) -> None:
        self.passed: set[ProgramUse] = set()

    def reject(self, device: Any, variants: Iterable[Variant]) -> None:
        """Have the planner avoid these wherever it has a plainer one."""
        with device.passive:
            device.limits = replace(device.limits, rejected=device.limits.rejected | frozenset(variants))


def is_verified(device: Any, shape: Sequence[int], dispatches: Sequence[Dispatch]) -> bool:
    """Whether these, for a result of this shape, can run with no trial."""
    return device.verdicts is None or _uses_of(shape, dispatches) <= device.verdicts.passed


def _uses_of(shape: Sequence[int], dispatches: Sequence[Dispatch]) -> set[ProgramUse]:
    many = min(shape[1:3]) >= _MANY_OUTPUTS
    return {ProgramUse(each.variant, many, each.grid.strip_rows > 1) for each in dispatches}


def load_verified(
    device: Any,
    shape: Sequence[int],
    load: Callable[[], tuple[T, Sequence[Dispatch]]],
    passes: Callable[[T], bool],
) -> T:
    """Work whose programs have all been seen to be right, unless the device needs no such proof.

    Args:
        shape: the result's (batch, height, width, channels).
        load: plans and compiles the work for the device's present limits, and lists its dispatches.
        passes: runs that work on noise, and compares it with the reference.
    """
    verdicts: Verdicts | None = device.verdicts
    failed: set[ProgramUse] = set()
    last_tried = None
    while True:
        work, dispatches = load()
        if verdicts is None:
            return work
        uses = _uses_of(shape, dispatches)
        if uses <= verdicts.passed and not failed:
            return work
        if uses == last_tried:  # there is nothing plainer
            raise DeviceError(
                f"{device.info.renderer} ({device.info.version}) gives wrong results, even with the plainest "
                "shader for this resize; update its driver, or use backend='cpu'"
            )
        stored = {use: disk_cache.read(_CACHE, _disk_key(device, use)) for use in uses - verdicts.passed}
        unproven = {use for use, verdict in stored.items() if verdict != _PASSED}
        known_bad = {use.variant for use in unproven if stored[use] == _FAILED} - device.limits.rejected
        if known_bad:
            verdicts.reject(device, known_bad)
        elif unproven and not passes(work):
            verdicts.reject(device, [use.variant for use in unproven])
            failed, last_tried = failed | unproven, uses
        else:
            # Only now are failures stored: a device that computes nothing says nothing about a shader.
            for use in failed | unproven:
                disk_cache.write(_CACHE, _disk_key(device, use), _PASSED if use in uses else _FAILED)
            verdicts.passed |= uses
            return work


def load_uniform(
    device: Any,
    plan: Plan,
    src: View,
    dst: View,
    schedule: Callable[[], Schedule],
    window: Window | None = None,
    chroma: Chroma = (),
) -> Any:
    """A verified launch of a uniform plan between two views, which writes at least `window`."""

    def load() -> tuple[Any, list[Dispatch]]:
        made = schedule()
        return device.load(made), made.dispatches

    def passes(launch: Any) -> bool:
        def run(sources: list[Operand], result: Operand) -> None:
            buffers = dict.fromkeys([plane.buffer for plane in sources[0].planes])
            device.submit(launch, (result.planes[0].buffer, *buffers))

        # Slots stand in for the buffers, since a trial only asks which planes share one.
        planes = tuple(map(DevicePlane._make, [(SRC, src), *chroma]))
        source = Operand(planes, plan.stages.element_type, device)
        result = Operand((DevicePlane(None, dst),), plan.stages.dst_type, device)
        return passes_trial(device, plan, [source], result, run, window)

    return load_verified(device, (window or dst).shape, load, passes)


def _disk_key(device: Any, use: ProgramUse) -> str:
    variant, info = use.variant, device.info
    source = assemble(kernel_file(variant.kernel_name), variant.options, device.limits.es_shaders)
    return f"{info.renderer}\n{info.version}\n{use.many_outputs} {use.walks_rows}\n{source.text}"
