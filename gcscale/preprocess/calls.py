"""The calls of one `Preprocess` in one process: planned, and bound to a backend."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.conventions.exact import Exact
from gcscale.core.store.table_store import TableStore
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, InterpolationPolicy
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.operands.container import Container
from gcscale.operands.host import HostArray, check_apart
from gcscale.operands.kinds import open_tensor
from gcscale.preprocess.boxes import Selection, parse_selection
from gcscale.preprocess.frames import Frames, picture_sizes
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Planner
from gcscale.preprocess.settings import Settings
from gcscale.preprocess.stages import TensorPart, check_padding, make_parts
from gcscale.runtime import bind
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.rotation import turn_workload
from gcscale.runtime.workload import Workload, open_destination
from gcscale.support.cache import BoundedCache

_BYTES_AN_ITEM = 256  # that a kept call holds, at most: its frame's shape, its sizes and its row


@dataclass(slots=True, eq=False)
class PlannedCall:
    parts: list[tuple[TensorPart, list[Workload]]]  # none if there are no images
    dst: TensorInfo
    placements: Placements

    def __call__(
        self, frames: Frames, out: Container | None, like: Container | None = None
    ) -> tuple[Any, Placements]:
        """With no `out`, the result is of the kind of `like`, or of the frames."""
        sources, like = frames.operands, like or frames.containers[0]
        target, dst = open_destination(self.dst, self.dst.data_layout, sources, like, out)
        for part, workloads in self.parts:
            read = sources if part.src is None else list(map(part.src, sources))
            bind.guarded(bind.run, workloads, read, dst if part.dst is None else part.dst(dst))
        return target.finish(), self.placements


class _FormatCache:
    """What is kept for frames of one format and type."""

    def __init__(self, settings: Settings, frames: Frames) -> None:
        source = frames.source
        self.parts = make_parts(settings, source, frames.data_type, frames.has_alpha)
        # A chain of library calls would drop alpha before it resized.
        self.planner = Planner(settings, self.parts, 1 if source.loaded == "y" else settings.channels)
        self.has_views = any(part.src or part.dst for part in self.parts)
        # Calls on whole frames, by their shapes, which a rig of cameras repeats. All use `tables`.
        self.calls: BoundedCache[Hashable, PlannedCall] = BoundedCache(max_entries=64, max_bytes=8 << 20)
        self.tables: TableStore | None = None


class SelectionCall:
    """Boxes, indices or flips of one tensor on a GPU, bound to the signatures of that tensor and of `out`.

    There the Python of a call takes as long as its pixels do, so nothing is read or checked that equal
    signatures have settled. It knows the results that `learn` has been shown.
    """

    def __init__(self, settings: Settings, planner: Planner, frames: Frames, sizes: Array) -> None:
        assert frames.layout is not None
        self._settings, self._planner, self._sizes = settings, planner, sizes
        self._layout, self._count, self._data_type = frames.layout, frames.length, frames.data_type
        self._known: BoundedCache[Hashable, tuple[TensorInfo, TensorInfo, str]] = BoundedCache(
            max_entries=512
        )

    def learn(self, call: PlannedCall) -> None:
        workload, crops = call.parts[0][1][0], call.placements.crops
        self._known.put((len(crops), crops.canvas), (workload.src, workload.dst, workload.backend))

    def run(self, frames: Any, out: Any, chosen: Any) -> tuple[Any, Placements] | None:
        """None, with nothing done, for a result that it does not know."""
        settings = self._settings
        crops = settings.geometry.place(self._sizes, parse_selection(self._count, *chosen))
        count = crops.lengths.shape[1]
        known = self._known.get((count, crops.canvas))
        if known is None:
            return None
        if settings.pad is None and crops.padded:
            check_padding(settings, self._data_type)
        (src, info, backend), source = known, open_tensor(frames, "the frame")
        target = source.new_result(info, info.data_layout) if out is None else open_tensor(out, "out")
        sources, dst = [source.operand(self._layout)], target.operand(info.data_layout)
        if out is not None:
            check_apart(sources, dst)
        for plan in self._planner.plans(crops)[0]:
            ResizeLayer.workload_for(plan, src, info, backend)(sources, dst)
        return target.finish(), Placements(settings, crops, count)


class Calls:
    """Plain calls on batches are in the binder's cache. The tables of crops and lists, which may be large,
    are here, so that they go when the `Preprocess` does."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.token = object()  # stands for the settings in the binder's keys
        self.clear()
        bind.holders.add(self)

    def clear(self) -> None:
        self._formats: dict[Hashable, _FormatCache] = {}
        self.selections: BoundedCache[Hashable, SelectionCall] = BoundedCache(max_entries=64)

    def find(self, frames: Frames, selection: Selection | None, out: Container | None) -> PlannedCall:
        if selection is not None:
            return self.plan_items(frames, self.settings.geometry.place(self._sizes(frames), selection), out)
        if not self.is_uniform(frames):
            return self._find_whole_frames(frames, out)
        key = (
            self.token,
            frames.source,
            frames.has_alpha,
            frames.shapes,
            frames.containers[0].signature,
            out and out.signature,
        )
        call = bind.cache.get(key)
        if call is None:
            call = self.plan_batch(frames, out)
            call = bind.keep(key, call, call.parts[0][1][0].plan)
        assert isinstance(call, PlannedCall)
        return call

    def keep_selection(self, key: Hashable, frames: Frames, out: Container | None, call: PlannedCall) -> None:
        """Remember a call that has succeeded, if later ones like it can take a `SelectionCall`."""
        settings, kept, device = self.settings, self.format_of(frames), frames.containers[0].device
        if device is None or not call.parts or (out is not None and out.device is not device):
            return
        as_given = frames.layout is not None and not (frames.is_copy or frames.source.is_yuv)
        if (
            as_given
            and settings.background is None
            and not (kept.has_views or settings.patches or settings.rotate)
        ):
            sizes = self._sizes(frames)
            bound = self.selections.get_or_create(
                key, lambda: SelectionCall(settings, kept.planner, frames, sizes)
            )
            bound.learn(call)

    def is_uniform(self, frames: Frames) -> bool:
        """Whether whole frames like these take one uniform plan."""
        return not (frames.is_list or self.settings.geometry.precrop or self.format_of(frames).has_views)

    def plan_batch(self, frames: Frames, out: Container | None) -> PlannedCall:
        settings, kept, src = self.settings, self.format_of(frames), frames.describe()
        crops = settings.geometry.place(self._sizes(frames))
        if crops.padded:
            check_padding(settings, frames.data_type)
        count = check_tensor(src, "batch").batch
        dst = _checked(settings.output_info(count, crops.canvas))
        plan = kept.planner.uniform(crops)
        workload = bind.create_workload(plan, src, dst, frames.containers[0], out, settings.backend)
        workloads = self._turn([workload], frames)
        return PlannedCall([(kept.parts[0], workloads)], workload.dst, Placements(settings, crops, count))

    def plan_items(self, frames: Frames, crops: Crops, out: Container | None) -> PlannedCall:
        settings, kept, first = self.settings, self.format_of(frames), frames.containers[0]
        if settings.pad is None and crops.padded:
            check_padding(settings, frames.data_type)
        placements = Placements(settings, crops, len(crops))
        grids = None if settings.patches is None else placements.grids
        if settings.patches is None or grids is None:
            dst = _checked(settings.output_info(len(crops), crops.canvas))
        else:
            shape = settings.patches.shape(grids, settings.channels)
            dst = _checked(TensorInfo(shape, settings.data_type, DataLayout.NCHW, settings.quantization))
        if not len(crops):
            return PlannedCall([], dst, placements)
        # A view has no layout or padding of the tensor's own, so only its device is told to the workload.
        on_device = out if out is not None and out.device is not None else first
        tensors = (on_device, None) if kept.has_views else (first, out)
        parts: list[tuple[TensorPart, list[Workload]]] = []
        infos = frames.describe(), dst
        for part, plans in zip(kept.parts, kept.planner.plans(crops, grids), strict=True):
            # Parts that read the same channels differ only in where they are stored.
            if kept.has_views and (part.src or not parts):
                infos = self._describe_views(frames, part, dst)
            workloads = [bind.create_workload(plan, *infos, *tensors, settings.backend) for plan in plans]
            parts.append((part, self._turn(workloads, frames)))
        return PlannedCall(parts, dst, placements)

    def _sizes(self, frames: Frames) -> Array:
        return picture_sizes(frames, self.settings.rotate)

    def _turn(self, upright: list[Workload], frames: Frames) -> list[Workload]:
        """Everything is planned as if the frames had been turned already."""
        settings = self.settings
        if not settings.rotate:
            return upright
        sums = settings.info.interpolation_policy is not InterpolationPolicy.NEAREST_NEIGHBOR
        to_the_bit, sizes = sums and not isinstance(settings.convention, Exact), self._sizes(frames)
        return [each for one in upright for each in turn_workload(one, settings.rotate, sizes, to_the_bit)]

    def _describe_views(
        self, frames: Frames, part: TensorPart, dst: TensorInfo
    ) -> tuple[TensorInfo, TensorInfo]:
        """The first frame and the tensor, as a part sees them."""
        src = frames.describe()
        if part.src is not None:
            src = TensorInfo(part.src(frames.operands[0]).shape, part.stages.src_type, DataLayout.NHWC)
        # An array that holds one element stands in for the tensor, which is not yet made.
        stand_in = HostArray(np.ndarray(dst.shape, dst.data_type.dtype, bytes(8), 0, (0,) * len(dst.shape)))
        assert part.dst is not None
        shape = part.dst(stand_in.operand(dst.data_layout)).shape
        return src, TensorInfo(shape, part.stages.dst_type, DataLayout.NHWC)

    def format_of(self, frames: Frames) -> _FormatCache:
        key = frames.source, frames.data_type, frames.has_alpha
        return self._formats.get(key) or self._formats.setdefault(key, _FormatCache(self.settings, frames))

    def _find_whole_frames(self, frames: Frames, out: Container | None) -> PlannedCall:
        kept, first = self.format_of(frames), frames.containers[0]
        if kept.tables is not kept.planner.store:  # going back to old tables would have them packed again
            kept.tables = kept.planner.store
            kept.calls.clear()
        key = frames.shapes, frames.is_list or first.signature, first.device, out and out.signature
        call = kept.calls.get(key)
        if call is None:
            selection = Selection(None, np.arange(frames.length), None)
            call = self.plan_items(frames, self.settings.geometry.place(self._sizes(frames), selection), out)
            grids = call.placements.grids
            items = frames.length if grids is None else int(grids[0] @ grids[1])
            kept.calls.put(key, call, items * _BYTES_AN_ITEM)
        return call


def _checked(info: TensorInfo) -> TensorInfo:
    if math.prod(info.shape) * info.data_type.size_bytes > MAX_TENSOR_BYTES:
        check_tensor(info, "tensor")
    return info
