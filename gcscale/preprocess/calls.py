"""The calls of one `Preprocess` in one process: planned, and bound to a backend."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.conventions.exact import Exact
from gcscale.conventions.stretch_planner import MOST_ITEMS
from gcscale.core.store.table_store import TableStore
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import Array, DataLayout, InterpolationPolicy
from gcscale.core.valid_region import picture_region
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.operands.container import Container
from gcscale.operands.kinds import open_tensor
from gcscale.preprocess.boxes import Selection, parse_selection
from gcscale.preprocess.geometry import Crops
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Planner
from gcscale.preprocess.reading.alpha import read_over_background
from gcscale.preprocess.reading.ambiguity import refuse_ambiguous
from gcscale.preprocess.reading.frames import Frames, picture_sizes, read_frames
from gcscale.preprocess.settings import Settings
from gcscale.preprocess.stages import TensorPart, check_padding, make_parts
from gcscale.runtime import backends, bind
from gcscale.runtime.layer import ResizeLayer
from gcscale.runtime.rotation import turn_workload
from gcscale.runtime.workload import Workload, open_destination
from gcscale.support.cache import BoundedCache

Result = tuple[Any, Placements]
_FEW_SIZES, _MANY_CALLS, _COUNTED_SIZES = 8, 16, 4096  # see `Calls.takes_items`
_BYTES_AN_ITEM = 256  # that a kept call holds, at most: its frame's shape, its sizes and its row


@dataclass(slots=True, eq=False)
class PlannedCall:
    parts: list[tuple[TensorPart, list[Workload]]]  # none if there are no images
    dst: TensorInfo
    placements: Placements

    @property
    def workload(self) -> Workload:
        """The first."""
        return self.parts[0][1][0]

    def __call__(self, frames: Frames, out: Container | None, like: Container | None = None) -> Result:
        """With no `out`, the result is of the kind of `like`, or of the frames."""
        sources, like = frames.operands, like or frames.containers[0]
        target, dst = open_destination(self.dst, self.dst.data_layout, sources, like, out)
        for part, workloads in self.parts:
            read = sources if part.src is None else list(map(part.src, sources))
            bind.guarded(bind.run, workloads, read, dst if part.dst is None else part.dst(dst))
        return target.finish(), self.placements

    def run(self, frames: Frames, target: Container | None, out: Any) -> Result:
        """`target` is the caller's `out`, opened."""
        tensor, placements = self(frames, target)
        return tensor if out is None else out, placements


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
        self.sightings: dict[Hashable, int] = {}  # of each shape of a frame or a batch, on a GPU
        self.sizes = 0  # how many such shapes there have been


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
        self.selections: BoundedCache[Hashable, Callable[..., Result | None]] = BoundedCache(max_entries=64)

    def run(self, frames: Any, out: Any, chosen: Any = None) -> Result:
        """`chosen` is the boxes, the frame indices and the flips, or None."""
        target = None if out is None else open_tensor(out, "out")
        given, call = self.plan(frames, target, chosen)
        return call.run(given, target, out)

    def read(self, frames: Any) -> Frames:
        settings = self.settings
        if settings.source.channels == 1 or settings.source.is_yuv:
            refuse_ambiguous(frames, settings.source, settings.info.interpolation_policy)
        if settings.background is not None:
            return read_over_background(frames, settings)
        return read_frames(frames, settings.source)

    def plan(self, frames: Any, out: Container | None, chosen: Any) -> tuple[Frames, PlannedCall]:
        given = self.read(frames)
        if chosen is None:
            find = self.find_list if self.takes_items(given, out) else self._find_batch
            return given, find(given, out)
        crops = self.settings.geometry.place(self._sizes(given), parse_selection(given.length, *chosen))
        return given, self.plan_items(given, crops, out)

    def _find_batch(self, frames: Frames, out: Container | None) -> PlannedCall:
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
            call = bind.keep(key, call, call.workload.plan)
        assert isinstance(call, PlannedCall)
        return call

    def is_uniform(self, frames: Frames) -> bool:
        """Whether whole frames like these take one uniform plan."""
        return not (frames.is_list or self.settings.geometry.precrop or self.format_of(frames).has_views)

    def takes_items(self, frames: Frames, out: Container | None) -> bool:
        """Whether this call on whole frames is to be planned as a list. So is a frame or a small batch on
        a GPU that comes among ever new sizes, until its own keeps coming: that takes a third of the time of a
        plan for its size."""
        if not self.is_uniform(frames):
            return True
        device = frames.containers[0].device or (out and out.device)
        backend = backends.select(self.settings.backend, device)
        if (
            backend not in backends.GPU_BACKENDS
            or not 0 < frames.length <= MOST_ITEMS
            or frames.source.is_yuv
        ):
            return False
        kept, shape = self.format_of(frames), frames.containers[0].shape
        if (count := kept.sightings.get(shape)) is None:
            kept.sizes += 1
            count = _MANY_CALLS if kept.sizes <= _FEW_SIZES else 0
            if len(kept.sightings) >= _COUNTED_SIZES:
                kept.sightings.clear()
        kept.sightings[shape] = count + 1
        return count < _MANY_CALLS and backends.is_hardware(backend, device)

    def plan_batch(self, frames: Frames, out: Container | None) -> PlannedCall:
        settings, kept, src = self.settings, self.format_of(frames), frames.describe()
        crops = settings.geometry.place(self._sizes(frames))
        if crops.padded:
            check_padding(settings, frames.data_type)
        count = check_tensor(src, "batch").batch
        dst = check_size(settings.output_info(count, crops.canvas))
        backend = backends.select(settings.backend, frames.containers[0].device or (out and out.device))
        plan = kept.planner.uniform(crops, backend)
        workload = bind.create_workload(plan, src, dst, frames.containers[0], out, settings.backend)
        workloads = self._turn([workload], frames)
        return PlannedCall([(kept.parts[0], workloads)], workload.dst, Placements(settings, crops, count))

    def plan_items(self, frames: Frames, crops: Crops, out: Container | None) -> PlannedCall:
        settings, kept, first = self.settings, self.format_of(frames), frames.containers[0]
        if settings.pad is None and crops.padded:
            check_padding(settings, frames.data_type)
        count = crops.lengths.shape[1]
        placements = Placements(settings, crops, count)
        patches = settings.patches
        grids: Any = None if patches is None else placements.grids
        if patches is None:
            dst = settings.output_info(count, crops.canvas)
        else:
            shape = patches.shape(grids, settings.channels)
            dst = TensorInfo(shape, settings.data_type, DataLayout.NCHW, settings.quantization)
        check_size(dst)
        if not count:
            return PlannedCall([], dst, placements)
        backend = backends.select(settings.backend, first.device or (out and out.device))
        parts: list[tuple[TensorPart, list[Workload]]] = []
        for part, plans in zip(kept.parts, kept.planner.plans(crops, grids, backend), strict=True):
            src, view = frames.describe(), dst
            if part.src is not None:
                src = TensorInfo(part.src(frames.operands[0]).shape, part.stages.src_type, DataLayout.NHWC)
            if part.dst is not None:
                images = (count, *crops.canvas) if patches is None else patches.images(grids)
                view = TensorInfo((*images, part.channels), part.stages.dst_type, DataLayout.NHWC)
            workloads = [ResizeLayer.workload_for(plan, src, view, backend) for plan in plans]
            parts.append((part, self._turn(workloads, frames) if settings.rotate else workloads))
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

    def format_of(self, frames: Frames) -> _FormatCache:
        key = frames.source, frames.data_type, frames.has_alpha
        return self._formats.get(key) or self._formats.setdefault(key, _FormatCache(self.settings, frames))

    def find_list(self, frames: Frames, out: Container | None) -> PlannedCall:
        """Also for a batch whose frames need an item each."""
        kept, first = self.format_of(frames), frames.containers[0]
        if kept.tables is not kept.planner.store:  # going back to old tables would have them packed again
            kept.tables = kept.planner.store
            kept.calls.clear()
        key = frames.shapes, frames.is_list or first.signature, first.device, out and out.signature
        call = kept.calls.get(key)
        if call is None:
            selection = Selection(None, np.arange(frames.length), None)
            crops = self.settings.geometry.place(self._sizes(frames), selection)
            call = self.plan_items(frames, crops, out)
            if (out or first).layout and self.is_uniform(frames):  # a GCTensor says where its pictures lie
                (left, top), (right, bottom) = (each[:, 0].tolist() for each in crops.visible())
                call.dst.valid_region = picture_region(call.dst, left, top, right - left, bottom - top)
            grids = call.placements.grids
            items = frames.length if grids is None else int(grids[0] @ grids[1])
            kept.calls.put(key, call, items * _BYTES_AN_ITEM)
        return call


def check_size(info: TensorInfo) -> TensorInfo:
    if math.prod(info.shape) * info.data_type.size_bytes > MAX_TENSOR_BYTES:
        check_tensor(info, "tensor")
    return info
