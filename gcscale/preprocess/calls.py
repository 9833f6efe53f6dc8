"""The calls of one `Preprocess` in one process: planned, bound to a backend, and cached."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError
from gcscale.core.tensor_info import TensorInfo
from gcscale.core.types import DataLayout
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.preprocess.frames import Frames, picture_sizes
from gcscale.preprocess.geometry import whole_boxes
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Pieces, Planner, place
from gcscale.preprocess.ragged import allocate, run_ragged
from gcscale.preprocess.settings import Settings
from gcscale.runtime import backends
from gcscale.runtime.backends import auto_setting
from gcscale.runtime.operands import checked, is_device_tensor
from gcscale.runtime.workload import RaggedWorkload


class Call(NamedTuple):
    run: Callable[[Any, Any], Any]  # from `Frames.data` and `out` to the tensor
    placements: Placements
    backend: str


class Calls:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._calls: BoundedCache[Hashable, Call] = BoundedCache(max_entries=64, max_bytes=32 << 20)
        self._planners: dict[Hashable, Planner] = {}
        self._ragged_workloads: dict[str, RaggedWorkload] = {}

    def find(self, frames: Frames, boxes: Any, out: Any) -> Call:
        data = frames.data
        if boxes is not None or type(data) is list:
            return self._plan_ragged(frames, boxes, out)
        source = data.shape, frames.on_device and (data.info.padding, data.info.data_layout._name_)
        target = None if out is None or type(out) is np.ndarray else out.info.padding
        key = (source, frames.data_type, target, auto_setting())
        call = self._calls.get(key)
        if call is None:
            call = self._calls.put(key, *self._plan_uniform(frames, out))
        return call

    def _planner(self, frames: Frames) -> Planner:
        key = frames.source.name, frames.data_type
        if key not in self._planners:
            self._planners.setdefault(key, Planner(self._settings, frames.source, frames.data_type))
        return self._planners[key]

    def _output_info(self, count: int, out: Any) -> TensorInfo:
        info = self._settings.output_info(count)
        if math.prod(info.shape) * info.data_type.size_bytes > MAX_TENSOR_BYTES:
            check_tensor(info, "tensor")
        if is_device_tensor(out):
            info.padding = out.info.padding
        return info

    def _plan_uniform(self, frames: Frames, out: Any) -> tuple[Call, int]:
        """The call for a batch of one size, and the bytes that it holds."""
        settings, data = self._settings, frames.data
        pieces = place(settings, picture_sizes(frames))
        src = (
            data.info.clone()
            if frames.on_device
            else TensorInfo(data.shape, frames.data_type, DataLayout.NHWC)
        )
        count = check_tensor(src, "batch").batch
        dst, plan = self._output_info(count, out), self._planner(frames).uniform(pieces)
        if not count:
            return self._nothing(pieces), 0
        on_device = frames.on_device or is_device_tensor(out)
        backend = backends.select(settings.backend, backends.Work.of(src, dst, plan), on_device=on_device)
        execute = backends.workload_class(backend)(src, dst, plan).execute
        size_bytes = plan.x.weights.nbytes + plan.y.weights.nbytes
        return Call(execute, Placements(settings, pieces, count), backend), size_bytes

    def _plan_ragged(self, frames: Frames, boxes: Any, out: Any) -> Call:
        settings = self._settings
        if boxes is not None and frames.length != 1:
            raise ArgumentError(
                f"boxes are cut from one frame, but there are {frames.length}; call once for each"
            )
        pieces = place(settings, picture_sizes(frames), None if boxes is None else whole_boxes(boxes))
        count = pieces.lengths.shape[1]
        if not count:
            return self._nothing(pieces)
        dst = self._output_info(count, out)
        backend = backends.requested(settings.backend, on_device=frames.on_device or is_device_tensor(out))
        if backend == "auto":
            backend = backends.select(backend, _work(frames, pieces, dst))
        if backend not in self._ragged_workloads:
            self._ragged_workloads[backend] = backends.ragged_workload_class(backend)()
        plans = self._planner(frames).ragged(pieces, boxes is not None)
        run = partial(run_ragged, self._ragged_workloads[backend], plans, dst)
        return Call(run, Placements(settings, pieces, count), backend)

    def _nothing(self, pieces: Pieces) -> Call:
        info = self._settings.output_info(0)

        def run(data: Any, out: Any) -> Any:
            frame = data[0] if type(data) is list and data else data
            return allocate(info, frame) if out is None else checked(out, info, "out")

        return Call(run, Placements(self._settings, pieces, 0), "reference")


def _work(frames: Frames, pieces: Pieces, dst: TensorInfo) -> backends.Work:
    """Roughly: a bilinear filter touches each source pixel twice and each result four times."""
    results = math.prod(dst.shape)
    pixels = int(pieces.lengths[0] @ pieces.lengths[1])
    moved_bytes = sum(frame.nbytes for frame in frames.data) + results * dst.data_type.size_bytes
    return backends.Work(moved_bytes, 2 * pixels * len(frames.source.loaded) + 4 * results)
