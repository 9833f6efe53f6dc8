"""The calls of one `Preprocess` in one process: planned, bound to a backend, and cached."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError
from gcscale.core.table_store import TableStore
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.preprocess.frames import Frames, check_type, picture_sizes
from gcscale.preprocess.geometry import Pieces
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Planner
from gcscale.preprocess.ragged import allocate, run_ragged
from gcscale.preprocess.settings import Settings
from gcscale.runtime import backends
from gcscale.runtime.backends import auto_setting
from gcscale.runtime.operands import checked, is_device_tensor
from gcscale.runtime.workload import RaggedWorkload

_BYTES_A_FRAME = 256  # that a cached call on a list holds: its shape, its sizes and its item


@dataclass(slots=True, eq=False)
class Call:
    run: Callable[[Any, Any], Any]  # from `Frames.data` and `out` to the tensor
    placements: Placements
    backend: str


class _Format:
    """What is kept for frames of one format and type."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.workloads: dict[str, RaggedWorkload] = {}  # each keeps its own form of the planner's atlas
        # Calls on lists, by the frames' shapes, which a rig of cameras repeats. All use `atlas`.
        self.lists: BoundedCache[Hashable, Call] = BoundedCache(max_entries=64, max_bytes=8 << 20)
        self.atlas: TableStore | None = None


class Calls:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calls: BoundedCache[Hashable, Call] = BoundedCache(max_entries=64, max_bytes=32 << 20)
        self._formats: dict[Hashable, _Format] = {}
        self._output_info = lru_cache(512)(partial(_output_info, settings))

    def find(self, frames: Frames, boxes: Any, out: Any) -> Call:
        data, out_on_device = frames.data, out is not None and type(out) is not np.ndarray
        if boxes is not None:
            if frames.length != 1:
                raise ArgumentError(
                    f"boxes are cut from one frame, but there are {frames.length}; call once for each"
                )
            return self._plan_ragged(self._format(frames), frames, boxes, out_on_device)
        if type(data) is list:
            return self._find_list(frames, out_on_device)
        source = (
            (data.info.shape, data.info.padding, data.info.data_layout) if frames.on_device else data.shape
        )
        key = (source, frames.source, frames.data_type, out_on_device and out.info.padding, auto_setting())
        return self._calls.get(key) or self._calls.put(key, *self._plan_uniform(frames, out))

    def _format(self, frames: Frames) -> _Format:
        key = frames.source, frames.data_type
        found = self._formats.get(key)
        if found is None:
            check_type(*key)
            found = self._formats.setdefault(key, _Format(Planner(self._settings, *key)))
        return found

    def _find_list(self, frames: Frames, out_on_device: bool) -> Call:
        kept = self._format(frames)
        if kept.atlas is not kept.planner.atlas:  # going back to an old one would have it packed again
            kept.atlas = kept.planner.atlas
            kept.lists.clear()
        key = frames.shapes, frames.on_device, out_on_device, auto_setting()
        call = kept.lists.get(key)
        if call is None:
            call = self._plan_ragged(kept, frames, None, out_on_device)
            kept.lists.put(key, call, len(frames.shapes) * _BYTES_A_FRAME)
        return call

    def _plan_uniform(self, frames: Frames, out: Any) -> tuple[Call, int]:
        """The call for a batch of one size, and the bytes that it holds."""
        settings, data, planner = self._settings, frames.data, self._format(frames).planner
        pieces = settings.geometry.place(picture_sizes(frames))
        src = (
            data.info.clone()
            if frames.on_device
            else TensorInfo(data.shape, frames.data_type, DataLayout.NHWC)
        )
        count = check_tensor(src, "batch").batch
        dst, plan = self._output_info(count).clone(), planner.uniform(pieces)
        if not count:
            return self._nothing(pieces), 0
        if is_device_tensor(out):
            dst.padding = out.info.padding
        on_device = frames.on_device or is_device_tensor(out)
        backend = backends.requested(settings.backend, on_device=on_device)
        if backend == "auto":
            backend = backends.quickest(backends.Work.of(src, dst, plan))
        execute = backends.workload_class(backend)(src, dst, plan).execute
        return Call(
            execute, Placements(settings, pieces, count), backend
        ), plan.x.size_bytes + plan.y.size_bytes

    def _plan_ragged(self, kept: _Format, frames: Frames, boxes: Any, out_on_device: bool) -> Call:
        settings = self._settings
        pieces = settings.geometry.place(picture_sizes(frames), boxes)
        count = pieces.lengths.shape[1]
        if not count:
            return self._nothing(pieces)
        dst = self._output_info(count)
        backend = backends.requested(settings.backend, on_device=frames.on_device or out_on_device)
        if backend == "auto":
            backend = backends.quickest(_work(frames, pieces, dst))
        workload = kept.workloads.get(backend)
        if workload is None:
            workload = kept.workloads[backend] = backends.ragged_workload_class(backend)()
        run = partial(run_ragged, workload, kept.planner.ragged(pieces), dst)
        return Call(run, Placements(settings, pieces, count), backend)

    def _nothing(self, pieces: Pieces) -> Call:
        info = self._settings.output_info(0)

        def run(data: Any, out: Any) -> Any:
            frame = data[0] if type(data) is list and data else data
            return allocate(info, frame) if out is None else checked(out, info, "out")

        return Call(run, Placements(self._settings, pieces, 0), "reference")


def _output_info(settings: Settings, count: int) -> TensorInfo:
    info = settings.output_info(count)
    if math.prod(info.shape) * info.data_type.size_bytes > MAX_TENSOR_BYTES:
        check_tensor(info, "tensor")
    return info


def _work(frames: Frames, pieces: Pieces, dst: TensorInfo) -> backends.Work:
    """Roughly: a bilinear filter touches each source pixel twice and each result four times."""
    results = math.prod(dst.shape)
    pixels = int(pieces.lengths[0] @ pieces.lengths[1])
    moved_bytes = sum(frame.nbytes for frame in frames.data) + results * dst.data_type.size_bytes
    return backends.Work(moved_bytes, 2 * pixels * len(frames.source.loaded) + 4 * results)
