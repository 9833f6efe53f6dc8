"""The calls of one `Preprocess` in one process: planned, bound to a backend, and cached."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.cache import BoundedCache
from gcscale.core.errors import ArgumentError, GCScaleError
from gcscale.core.plan import RaggedPlan
from gcscale.core.tensor_info import TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout
from gcscale.core.validation import MAX_TENSOR_BYTES, check_tensor
from gcscale.preprocess.frames import Frames, batch_shape, picture_size
from gcscale.preprocess.geometry import whole_boxes
from gcscale.preprocess.placement import Placements
from gcscale.preprocess.planner import Pieces, Planner, place
from gcscale.preprocess.settings import Settings
from gcscale.runtime import backends
from gcscale.runtime.backends import auto_setting
from gcscale.runtime.operands import check_writable, checked, is_clean, is_device_tensor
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
        source = _identity(data.info) if frames.on_device else (data.shape, _is_planar(data))
        target = None if out is None or type(out) is np.ndarray else out.info.padding
        key = (source, frames.data_type._name_, target, auto_setting())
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
        pieces = place(settings, np.array(picture_size(data, frames))[:, None])
        planar = not frames.on_device and not frames.source.is_yuv and _is_planar(data)
        if frames.on_device:
            src = data.info.clone()
        elif planar:
            src = TensorInfo(_channels_first(data).shape, frames.data_type, DataLayout.NCHW)
        else:
            src = TensorInfo(data.shape, frames.data_type, DataLayout.NHWC)
        count = check_tensor(src, "batch").batch
        dst, plan = self._output_info(count, out), self._planner(frames).uniform(pieces)
        if not count:
            return self._nothing(pieces, frames.on_device), 0
        on_device = frames.on_device or is_device_tensor(out)
        backend = backends.select(settings.backend, backends.Work.of(src, dst, plan), on_device=on_device)
        execute = backends.workload_class(backend)(src, dst, plan).execute
        run = (lambda batch, into: execute(_channels_first(batch), into)) if planar else execute
        return Call(
            run, Placements(settings, pieces, count), backend
        ), plan.x.weights.nbytes + plan.y.weights.nbytes

    def _plan_ragged(self, frames: Frames, boxes: Any, out: Any) -> Call:
        settings = self._settings
        batches = frames.data if type(frames.data) is list else [frames.data]
        if boxes is not None and (count := sum(batch_shape(batch)[0] for batch in batches)) != 1:
            raise ArgumentError(
                f"boxes are cut from one frame, but there are {count}; call once for each frame"
            )
        frame_sizes = _frame_sizes(batches, frames)
        pieces = place(settings, frame_sizes, None if boxes is None else whole_boxes(boxes))
        count = pieces.lengths.shape[1]
        if not count:
            return self._nothing(pieces, frames.on_device)
        dst = self._output_info(count, out)
        backend = backends.requested(settings.backend, on_device=frames.on_device or is_device_tensor(out))
        if backend == "auto":
            backend = backends.select(backend, _work(batches, pieces, dst))
        if backend not in self._ragged_workloads:
            self._ragged_workloads[backend] = backends.ragged_workload_class(backend)()
        plans = self._planner(frames).ragged(pieces, boxes is not None)
        run = partial(_run_ragged, self._ragged_workloads[backend], plans, dst)
        return Call(run, Placements(settings, pieces, count), backend)

    def _nothing(self, pieces: Pieces, on_device: bool) -> Call:
        info = self._settings.output_info(0)

        def run(_: Any, out: Any) -> Any:
            return _allocate(info, on_device) if out is None else checked(out, info, "out")

        return Call(run, Placements(self._settings, pieces, 0), "reference")


def _identity(info: TensorInfo) -> Hashable:
    return info.shape, info.data_layout._name_, info.padding


def _is_planar(batch: Array) -> bool:
    """Whether a channels-last view lies channels-first in memory."""
    strides = batch.strides
    return strides[3] > abs(strides[2])


def _channels_first(batch: Array) -> Array:
    return batch.transpose(0, 3, 1, 2)


def _frame_sizes(batches: list[Any], frames: Frames) -> Array:
    sizes = []
    for index, batch in enumerate(batches):
        try:
            sizes.append(picture_size(batch, frames))
        except GCScaleError as error:
            raise type(error)(f"frame {index}: {error}") from None
        if batch_shape(batch)[0] != 1:
            raise ArgumentError(f"entry {index} of the list is a batch; pass a list of single frames")
    return np.array(sizes, np.int64).reshape(-1, 2).T


def _work(batches: list[Array], pieces: Pieces, dst: TensorInfo) -> backends.Work:
    """Roughly: a bilinear filter touches each source pixel twice and each result four times."""
    results = math.prod(dst.shape)
    pixels = int(pieces.lengths[0] @ pieces.lengths[1])
    moved_bytes = sum(batch.nbytes for batch in batches) + results * dst.data_type.size_bytes
    return backends.Work(moved_bytes, 2 * pixels * batches[0].shape[3] + 4 * results)


def _allocate(info: TensorInfo, on_device: bool) -> Any:
    if not on_device:
        return np.empty(info.shape, info.data_type.dtype)
    from gcscale.gles.tensor import GCTensor

    tensor = GCTensor(info.clone())
    tensor.allocate()
    return tensor


def _run_ragged(
    workload: RaggedWorkload, plans: list[RaggedPlan], info: TensorInfo, data: Any, out: Any
) -> Any:
    batches = data if type(data) is list else [data]
    on_device = type(batches[0]) is not np.ndarray
    if out is None:
        out = _allocate(info, on_device)
    else:
        out = checked(out, info, "out")
        for batch in batches:
            check_writable(out, batch)
    to_host = type(out) is np.ndarray
    direct = is_clean(out) if to_host else workload.backend == "gles"
    if not on_device:
        batches = [batch[0] for batch in batches]
    elif to_host or not direct:
        batches = [as_nhwc(tensor.numpy(), tensor.info.data_layout)[0] for tensor in batches]
    dst = out if direct else _allocate(info, False)
    for plan in plans:
        workload(plan, batches, dst, info.data_layout)
    if not direct and to_host:
        out[...] = dst
    elif not direct:
        out.write(dst)
    return out
