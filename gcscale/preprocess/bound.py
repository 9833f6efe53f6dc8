"""Calls that are bound to the signatures of a tensor and of `out`.

A small call's Python takes as long as its pixels do, so these read and check nothing that equal signatures
have settled.
"""

from collections.abc import Hashable
from typing import Any

from gcscale.core.operand import Operand
from gcscale.operands.container import Container
from gcscale.operands.host import check_apart
from gcscale.operands.kinds import open_tensor, quick_signature
from gcscale.operands.planes import Planes
from gcscale.preprocess.boxes import parse_selection
from gcscale.preprocess.calls import Calls, PlannedCall, Result, check_size
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.reading.frames import Frames, picture_sizes, read_frames
from gcscale.preprocess.stages import check_padding
from gcscale.runtime import bind
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.workload import Call


def bind_batch(calls: Calls, key: Hashable, frames: Any, out: Any) -> Call:
    """For whole frames. The binder keeps it under `key`, unless it is for this one use."""
    given, target, settings = (
        calls.read(frames),
        None if out is None else open_tensor(out, "out"),
        calls.settings,
    )
    if given.is_copy:
        return calls.run
    if calls.takes_items(given, target):
        return lambda _, out: calls.find_list(given, target).run(given, target, out)
    planned = calls.plan_batch(given, target)
    workload, placements = planned.workload, planned.placements
    if given.layout is not None and not (given.source.is_yuv or settings.rotate):
        execute = workload.bind(given.containers[0], target, given.layout, settings.layout)
    else:
        source = settings.source if isinstance(frames, Planes) else given.source

        def general(src: Any, out: Any) -> Any:
            tensor, _ = planned(read_frames(src, source), None if out is None else open_tensor(out, "out"))
            return tensor if out is None else out

        def arrange(src: Any, dst: Operand) -> tuple[Operand, Operand]:
            return read_frames(src, source).operands[0], dst

        execute = workload.shortcut(general, arrange, frames, target, settings.layout)
    return bind.keep(key, lambda src, out: (execute(src, out), placements), workload.plan)


def run_selection(calls: Calls, key: tuple[Hashable, Hashable], frames: Any, out: Any, chosen: Any) -> Result:
    """For boxes, frame indices or flips. `key` is the two signatures."""
    bound = calls.selections.get(key)
    result: Result | None = bound and bind.guarded(bound, frames, out, chosen)
    if result:
        return result
    target = None if out is None else open_tensor(out, "out")
    given, call = calls.plan(frames, target, chosen)
    result, settings = call.run(given, target, out), calls.settings
    as_given = (given.layout is not None or given.source.is_yuv) and not (given.is_copy or settings.rotate)
    # A GCTensor's signature changes if its valid region has to be set.
    is_alike = out is None or quick_signature(out) == key[1]
    if call.parts and as_given and is_alike and not calls.format_of(given).has_views:
        calls.selections.put(key, _SelectionCall(calls, given, target, call))
    return result


class _SelectionCall:
    def __init__(self, calls: Calls, frames: Frames, out: Container | None, call: PlannedCall) -> None:
        """`call` has succeeded on these tensors."""
        self._settings, self._planner, self._sizes = (
            calls.settings,
            calls.format_of(frames).planner,
            picture_sizes(frames, 0),
        )
        # The container of a tensor that has a quick signature is made from that tensor alone.
        self._open: Any = type(frames.containers[0])
        self._open_out: Any = out and type(out)
        self._layout: Any = frames.layout
        self._is_yuv = frames.source.is_yuv
        self._length, self._src, self._dst, self._backend = (
            frames.length,
            call.workload.src,
            call.dst,
            call.workload.backend,
        )
        self._extent = len(call.placements), call.placements.crops.canvas

    def __call__(self, frames: Any, out: Any, chosen: Any) -> Result | None:
        """None, with nothing done, if there are no images or `out` has the wrong shape for them."""
        settings, info, backend = self._settings, self._dst, self._backend
        crops = settings.geometry.place(self._sizes, parse_selection(self._length, *chosen))
        count = crops.lengths.shape[1]
        if (count, crops.canvas) != self._extent:
            if out is not None or not count:
                return None
            info = check_size(settings.output_info(count, crops.canvas))
        if settings.pad is None and crops.padded:
            check_padding(settings, self._src.data_type.plain)
        layout = info.data_layout
        if self._is_yuv:
            given = read_frames(frames, settings.source)
            source, sources = given.containers[0], given.operands
        else:
            source = self._open(frames)
            sources = [source.operand(self._layout)]
        if self._open_out is None:
            target = source.new_result(info, layout)
            dst = target.operand(layout)
        else:
            target = self._open_out(out)
            dst = target.operand(layout) if target.device else target.writable(info, layout)
            check_apart(sources, dst)
        plans = self._planner.plans(crops, None, backend)[0]
        bind.run([ResizeLayer.workload_for(plan, self._src, info, backend) for plan in plans], sources, dst)
        return target.finish() if out is None else out, Placements(settings, crops, count)
