"""Crops and mixed sizes: many resizes of different geometry in one dispatch."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tensor_info import Axes, PaddingSize, TensorInfo, as_nhwc
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.core.view import View
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch
from gcscale.gles.memory import Buffer, Staging
from gcscale.gpu import transfer
from gcscale.gpu.frame import Frame, Sources
from gcscale.gpu.host_tiles import HostTiles, Region
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import WHOLE, Task
from gcscale.gpu.ragged_kernel import Batch, RaggedKernel
from gcscale.gpu.ragged_tables import TooManyRowsError
from gcscale.gpu.tensor import GCTensor

_GROUP_BYTES = 256 << 20  # of frames, and of host results, gathered at once
_KERNELS = 16
_READS = 4  # of each source byte, roughly: crops overlap
_frame_of = attrgetter("frame")


@lru_cache(maxsize=4096)
def _staged_frame(shape: tuple[int, ...], element_bytes: int) -> Frame:
    return Frame(View.packed((1, *shape), element_bytes, False))


@lru_cache(maxsize=64)
def _first_image(
    shape: tuple[int, ...], data_type: DataType, layout: DataLayout, padding: PaddingSize
) -> View:
    return View.of(TensorInfo((1, *shape[1:]), data_type, layout, padding=padding))


class RaggedResizer:
    def __init__(self, device: Device) -> None:
        self.device, self.variant = device, ""
        self._kernels: dict[tuple[Any, ...], RaggedKernel] = {}
        self._limit_bytes = device.limits.storage_block_bytes - 4 * MARGIN_BYTES
        # A camera rig brings the same tensors, and so the same plans, again and again.
        self._sources: Sources | None = None
        self._batches: dict[tuple[Plan, Sources, View], Batch] = {}

    def run(self, plan: Plan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        """Frames are all (rows, columns, channels) arrays, or all such GCTensors; `dst` is a 4-D one."""
        if not len(plan.items):
            return
        sources, limit = self._describe(frames), self._limit_bytes
        room = min(limit, _GROUP_BYTES)
        if isinstance(dst, GCTensor):
            info = dst.info
            image, count = _first_image(info.shape, info.data_type, layout, info.padding), info.shape[0]
            most_slots = limit // image.strides.batch
        else:
            dst, count = as_nhwc(dst, layout), len(dst)
            image = View.packed((1, *dst.shape[1:]), dst.itemsize, layout is DataLayout.NCHW)
            most_slots = room // image.strides.batch
        if image.shape.height > self.device.limits.groups:  # it may take more than one dispatch
            most_slots = 0

        # Frames that have to be gathered must fit together, and all be read.
        in_place = sources.buffers[0] is not None and not self.device.limits.software
        fit = sources.largest_bytes <= limit if in_place else sources.size_bytes <= room
        if fit and count <= most_slots and (in_place or len(frames) <= len(plan.items)):
            too_long = self._together(plan, frames, sources, dst, image, range(count))
            if too_long is None:
                return
            alone = [plan.items[too_long]]
        else:
            alone, sizes = [], np.array([frame.size_bytes for frame in sources.frames])
            for items in _groups(plan.items, sizes, room, most_slots):
                used, places = np.unique(items[:, COLUMN.frame], return_inverse=True)
                too_long = np.ones(len(items), bool)
                if most_slots and sizes[used[0]] <= limit:
                    part, slots = plan.replace(items=items.copy()), items[:, COLUMN.slot]
                    part.items[:, COLUMN.frame] = places
                    own = [frames[at] for at in used], Sources([sources.frames[at] for at in used])
                    span = range(int(slots.min()), int(slots.max()) + 1)
                    too_long = self._together(part, *own, dst, image, span)
                if too_long is not None:
                    alone.append(items[too_long])
        for item in [item for items in alone for item in items.tolist()]:
            at = item[COLUMN.frame]
            self._alone(
                plan.replace(items=np.array([item])).single(0),
                frames[at],
                sources.frames[at].view,
                item[COLUMN.slot],
                dst,
                layout,
            )

    def _describe(self, frames: Sequence[Any]) -> Sources:
        if isinstance(frames[0], GCTensor):
            described = list(map(_frame_of, frames))
        else:
            described = [_staged_frame(frame.shape, frame.itemsize) for frame in frames]
        sources = self._sources
        if sources is None or sources.frames != described:
            sources = Sources(described)
            if any(buffer and buffer.memory.device is not self.device for buffer in sources.buffers):
                raise ArgumentError("the frames and the result are on different devices; put them all on one")
            self._sources = sources
        return sources

    def _together(
        self, plan: Plan, frames: Sequence[Any], sources: Sources, dst: Any, image: View, slots: range
    ) -> Array | None:
        """Run the items in one dispatch for each buffer, and say which are too long for that."""
        device, reads = self.device, sources.buffers[0]
        # A copy between buffers holds a GPU up for 20 µs; a dispatch with no barrier after it does not.
        if len(sources.buffers) > 1 and device.limits.software:
            reads = None
        if reads and isinstance(dst, GCTensor):
            batch = self._batch(plan, sources, image, slots)
            device.submit(batch, reads, dst.buffer)
            return batch.too_long

        with ExitStack() as held:
            stage = result = None
            starts: list[int] = []
            if reads is None:
                sources, starts = Sources.end_to_end([frame.view for frame in sources.frames])
            if not isinstance(frames[0], GCTensor):
                stage = held.enter_context(transfer.staging(device, sources.size_bytes))
                staged = zip(frames, starts, sources.frames, strict=True)
                transfer.copy_arrays(
                    [
                        (transfer.laid_over(stage, frame, at, it.view.strides[1:]), frame)
                        for frame, at, it in staged
                    ]
                )
            given, result_bytes = plan.items[:, COLUMN.slot], len(plan.items) * image.strides.batch
            if not isinstance(dst, GCTensor):
                plan, slots = plan.replace(items=plan.items.copy()), range(len(given))
                plan.items[:, COLUMN.slot] = slots
                result = held.enter_context(transfer.staging(device, result_bytes))
            with device, ExitStack() as buffers:
                batch = self._batch(plan, sources, image, slots)
                reads = reads or self._gather(frames, sources, starts, stage, buffers)
                if result is None:
                    batch.run(reads, dst.buffer)
                else:
                    batch.run(reads, buffers.enter_context(transfer.writable(device, result, result_bytes)))
            if result is not None:
                self._collect(result, image, given, dst)
            return batch.too_long

    def _batch(self, plan: Plan, sources: Sources, image: View, slots: range) -> Batch:
        key, rows = (plan, sources, image), 0
        batch = self._batches.get(key)
        while batch is None:
            try:
                batch = self._kernel(plan, sources, image, rows).prepare(
                    plan.tables, plan.items, sources, slots
                )
            except TooManyRowsError as error:
                rows = error.rows
        if len(self._batches) > _KERNELS:
            self._batches = {}
        self._batches[key] = batch
        return batch

    def _gather(
        self,
        frames: Sequence[Any],
        sources: Sources,
        starts: list[int],
        stage: Staging | None,
        buffers: ExitStack,
    ) -> Buffer:
        """One buffer that holds all the frames."""
        device, size_bytes = self.device, sources.size_bytes
        if stage is not None:
            return buffers.enter_context(transfer.readable(device, stage, size_bytes, _READS))
        gathered = device.memory.take(size_bytes)
        buffers.callback(gathered.release)
        for frame, at, it in zip(frames, starts, sources.frames, strict=True):
            device.memory.copy(frame.buffer, 0, gathered, at, it.size_bytes)
        return gathered

    def _collect(self, result: Staging, image: View, slots: Array, dst: Array) -> None:
        with self.device.passive:
            result.fetch(len(slots) * image.strides.batch)
        made = np.ndarray((len(slots), *image.shape[1:]), dst.dtype, result.array, 0, image.strides)
        if np.array_equal(slots, np.arange(len(dst))):
            transfer.copy_array(dst, made)
        else:
            transfer.copy_arrays([(dst[slot], each) for slot, each in zip(slots, made, strict=True)])

    def _kernel(self, plan: Plan, sources: Sources, image: View, rows: int) -> RaggedKernel:
        """With `rows`, a new one that keeps so many rows open."""
        frame, alignment, kernels = sources.frames[0].view, sources.alignment, self._kernels
        pixels = frame.shape.channels, frame.strides.width, frame.strides.channels
        # By identity, which is far quicker to hash: a kernel keeps both alive, and a planner reuses them.
        key = plan.tables, id(plan.arithmetic), id(plan.stages), alignment, pixels, image
        kernel = kernels.get(key)
        if kernel is None or rows:
            # One view stands for all the frames: it is as aligned as the least aligned of them.
            src = frame._replace(offset=alignment, strides=frame.strides._replace(batch=0, height=alignment))
            with self.device:
                kernel = RaggedKernel(self.device, plan, src, image, rows)
            kept = [each for each in kernels.items() if each[0][0] is plan.tables]
            self._kernels, self._batches = dict([*kept[-_KERNELS:], (key, kernel)]), {}
            self.variant = f"ragged {kernel.variant.name}"
        return kernel

    def _alone(self, plan: Plan, frame: Any, view: View, slot: int, dst: Any, layout: DataLayout) -> None:
        device, one = self.device, (slice(slot, slot + 1), WHOLE, WHOLE, WHOLE)
        target: View | Region
        if isinstance(dst, GCTensor):
            target, dst = dst.view(layout).cut(one), dst.buffer
        else:
            target = Region.whole(dst.shape, dst.itemsize, layout is DataLayout.NCHW).cut(one)
        task = Task.of(plan, view.shape.channels, Axes(*target.shape))
        if isinstance(frame, GCTensor) and isinstance(target, View):
            device.submit(Launch(device, Schedule(device.limits).add(task, view, target)), frame.buffer, dst)
        else:
            array = np.asarray(frame).reshape(view.shape)
            HostTiles(device, task, Region.whole(array.shape, array.itemsize, False), target).run(array, dst)


def _groups(items: Array, frame_bytes: Array, room_bytes: int, most_slots: int) -> Iterator[Array]:
    """Runs of items whose frames, and whose span of slots, each fit in one storage block."""
    slots, used = items[:, COLUMN.slot], np.unique(items[:, COLUMN.frame])
    frames_fit = len(used) == 1 or frame_bytes[used].sum() <= room_bytes
    if len(items) == 1 or (frames_fit and slots.max() - slots.min() < most_slots):
        yield items
    else:
        yield from _groups(items[: len(items) // 2], frame_bytes, room_bytes, most_slots)
        yield from _groups(items[len(items) // 2 :], frame_bytes, room_bytes, most_slots)
