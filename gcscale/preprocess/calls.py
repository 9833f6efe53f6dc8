"""The calls of one `Preprocess` in one process: planned, and bound to a backend."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError
from gcscale.core.table_store import TableStore
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.operands.container import Container
from gcscale.preprocess.frames import Frames, check_type, picture_sizes
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Planner
from gcscale.preprocess.settings import Settings
from gcscale.runtime import bind
from gcscale.runtime.workload import Workload

_BYTES_A_FRAME = 256  # that a kept call on a list holds: its shape, its sizes and its item


@dataclass(slots=True, eq=False)
class PlannedCall:
    workloads: list[Workload]  # none if there are no images
    dst: TensorInfo
    placements: Placements

    def __call__(self, frames: Frames, out: Container | None) -> tuple[Any, Placements]:
        tensor = bind.deliver(self.workloads, self.dst, frames.operands, frames.containers[0], out)
        return tensor, self.placements


class _Format:
    """What is kept for frames of one format and type."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        # Calls on lists, by the frames' shapes, which a rig of cameras repeats. All use `tables`.
        self.lists: BoundedCache[Hashable, PlannedCall] = BoundedCache(max_entries=64, max_bytes=8 << 20)
        self.tables: TableStore | None = None


class Calls:
    """Calls on batches are in the binder's cache. The tables of crops and lists, which may be large, are
    here, so that they go when the `Preprocess` does."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.token = object()  # stands for the settings in the binder's keys
        self.clear()
        bind.holders.add(self)

    def clear(self) -> None:
        self._formats: dict[Hashable, _Format] = {}

    def find(self, frames: Frames, boxes: Any, out: Container | None) -> PlannedCall:
        if boxes is not None:
            if frames.length != 1:
                raise ArgumentError(
                    f"boxes are cut from one frame, but there are {frames.length}; call once for each"
                )
            return self._plan_items(self._format(frames), frames, boxes, out)
        if frames.is_list:
            return self._find_list(frames, out)
        key = self.token, frames.source, frames.containers[0].signature, out and out.signature
        call = bind.cache.get(key)
        if call is None:
            call = self.plan_batch(frames, out)
            call = bind.keep(key, call, call.workloads[0].plan)
        assert isinstance(call, PlannedCall)
        return call

    def plan_batch(self, frames: Frames, out: Container | None) -> PlannedCall:
        """For whole frames of one size."""
        settings, planner, src = self._settings, self._format(frames).planner, frames.describe()
        pieces = settings.geometry.place(picture_sizes(frames))
        count = check_tensor(src, "batch").batch
        workload = bind.create_workload(
            planner.uniform(pieces),
            src,
            self._output_info(count),
            frames.containers[0],
            out,
            settings.backend,
        )
        return PlannedCall([workload], workload.dst, Placements(settings, pieces, count))

    def _format(self, frames: Frames) -> _Format:
        key = frames.source, frames.containers[0].data_type
        found = self._formats.get(key)
        if found is None:
            check_type(*key)
            found = self._formats.setdefault(key, _Format(Planner(self._settings, *key)))
        return found

    def _find_list(self, frames: Frames, out: Container | None) -> PlannedCall:
        kept = self._format(frames)
        if kept.tables is not kept.planner.atlas:  # going back to old tables would have them packed again
            kept.tables = kept.planner.atlas
            kept.lists.clear()
        key = frames.shapes, frames.containers[0].device, out and out.signature
        call = kept.lists.get(key)
        if call is None:
            call = self._plan_items(kept, frames, None, out)
            kept.lists.put(key, call, len(frames.shapes) * _BYTES_A_FRAME)
        return call

    def _plan_items(self, kept: _Format, frames: Frames, boxes: Any, out: Container | None) -> PlannedCall:
        settings = self._settings
        pieces = settings.geometry.place(picture_sizes(frames), boxes)
        count = pieces.lengths.shape[1]
        dst, workloads = self._output_info(count), []
        if count:
            src = frames.describe()
            workloads = [
                bind.create_workload(plan, src, dst, frames.containers[0], out, settings.backend)
                for plan in kept.planner.ragged(pieces)
            ]
        return PlannedCall(workloads, dst, Placements(settings, pieces, count))

    def _output_info(self, count: int) -> TensorInfo:
        info = self._settings.output_info(count)
        if math.prod(info.shape) * info.data_type.size_bytes > MAX_TENSOR_BYTES:
            check_tensor(info, "tensor")
        return info
