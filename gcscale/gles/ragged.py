"""Crops and mixed sizes: many resizes of different geometry in one dispatch."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.atlas import TableAtlas
from gcscale.core.plan import Item as Column
from gcscale.core.plan import Plan, RaggedPlan
from gcscale.core.tensor_info import Axes, PaddingSize, TensorInfo, as_nhwc, ceil_to_multiple
from gcscale.core.types import Array, DataLayout, DataType
from gcscale.gles import transfer
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch
from gcscale.gles.memory import MARGIN_BYTES, Buffer, Staging
from gcscale.gles.ragged_kernel import Frames, RaggedKernel
from gcscale.gles.schedule import Schedule
from gcscale.gles.streaming import Region, Stream
from gcscale.gles.task import WHOLE, Task
from gcscale.gles.tensor import GCTensor
from gcscale.gles.view import View

_GROUP_BYTES = 256 << 20  # of frames, and of host results, gathered at once
_KERNELS = 16
_READS = 4  # of each source byte, roughly: crops overlap


class _Frame(NamedTuple):
    view: View
    size_bytes: int  # in whole vectors
    alignment: int
    geometry: tuple[int, int, int]  # row stride, width, and the height of a planar YUV picture


@lru_cache(maxsize=4096)
def _describe(view: View) -> _Frame:
    geometry = view.strides.height, view.shape.width, view.shape.height * 2 // 3
    return _Frame(
        view, ceil_to_multiple(view.end, 16), math.gcd(16, view.offset, view.strides.height), geometry
    )


@lru_cache(maxsize=4096)
def _describe_staged(shape: tuple[int, ...], element_bytes: int) -> _Frame:
    return _describe(View.packed((1, *shape), element_bytes, False))


@lru_cache(maxsize=64)
def _first_image(
    shape: tuple[int, ...], data_type: DataType, layout: DataLayout, padding: PaddingSize
) -> View:
    return View.of(TensorInfo((1, *shape), data_type, layout, padding=padding))


class RaggedResizer:
    def __init__(self, device: Device) -> None:
        self.device, self.variant = device, ""
        self._atlas: TableAtlas | None = None
        self._kernels: dict[tuple[Any, ...], RaggedKernel] = {}
        self._limit_bytes = device.limits.storage_block_bytes - 4 * MARGIN_BYTES

    def run(self, plan: RaggedPlan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        """Frames are all (rows, columns, channels) arrays, or all such GCTensors; `dst` is a 4-D one."""
        if not len(plan.items):
            return
        if isinstance(frames[0], GCTensor):
            described = [_describe(frame.frame_view) for frame in frames]
        else:
            described = [_describe_staged(frame.shape, frame.itemsize) for frame in frames]
        limit = self._limit_bytes
        room = min(limit, _GROUP_BYTES)
        if isinstance(dst, GCTensor):
            image = _first_image(dst.shape[1:], dst.info.data_type, layout, dst.info.padding)
            most_slots = limit // image.strides.batch
        else:
            dst = as_nhwc(dst, layout)
            image = View.packed((1, *dst.shape[1:]), dst.itemsize, layout is DataLayout.NCHW)
            most_slots = room // image.strides.batch
        if image.shape.height > self.device.limits.groups:  # it may take more than one dispatch
            most_slots = 0

        sizes, count = [frame.size_bytes for frame in described], dst.shape[0]
        if len(frames) <= len(plan.items) and sum(sizes) <= room and count <= most_slots:
            alone = [self._together(plan, frames, described, dst, image, range(count))]
        else:
            alone = []
            for items in _groups(plan.items, np.array(sizes), room, most_slots):
                used, places = np.unique(items[:, Column.FRAME], return_inverse=True)
                too_long: Array | None = np.ones(len(items), bool)
                if most_slots and sizes[used[0]] <= limit:
                    part, slots = replace(plan, items=items.copy()), items[:, Column.SLOT]
                    part.items[:, Column.FRAME] = places
                    sources = [frames[at] for at in used], [described[at] for at in used]
                    left = self._together(
                        part, *sources, dst, image, range(int(slots.min()), int(slots.max()) + 1)
                    )
                    too_long = None if left is None else np.isin(slots, left[:, Column.SLOT])
                alone.append(None if too_long is None else items[too_long])
        for item in [item for items in alone if items is not None for item in items.tolist()]:
            at = item[Column.FRAME]
            self._alone(plan.single(item), frames[at], described[at].view, item[Column.SLOT], dst, layout)

    def _together(
        self,
        plan: RaggedPlan,
        frames: Sequence[Any],
        described: list[_Frame],
        dst: Any,
        image: View,
        slots: range,
    ) -> Array | None:
        """Run the items in one dispatch, and return those that are too long for it."""
        device, items = self.device, plan.items
        *starts, end = accumulate([frame.size_bytes for frame in described], initial=0)
        # A copy between buffers holds a GPU up for 20 µs; a dispatch with no barrier after it does not.
        apart = isinstance(frames[0], GCTensor) and (len(frames) == 1 or not device.limits.software)
        places = zip(described, [0] * len(frames) if apart else starts, strict=True)
        fields = [field for frame, at in places for field in (at + frame.view.offset, *frame.geometry)]
        geometry = struct.pack(f"<{len(fields)}i", *fields)
        alignment = min([frame.alignment for frame in described])

        def dispatch(items: Array, slots: range, reads: Buffer | None, writes: Buffer) -> Array | None:
            each = zip(frames, described, strict=True)
            buffers = [(reads, end)] if reads else [(frame.buffer, it.size_bytes) for frame, it in each]
            kernel = self._kernel(plan, described[0].view, alignment, image)
            too_long = kernel.run(plan.atlas, items, Frames(buffers, geometry), writes, slots)
            return None if too_long is None else plan.items[too_long]

        if apart and isinstance(dst, GCTensor):
            with device:
                return dispatch(items, slots, None, dst.buffer)

        with ExitStack() as held:
            stage = result = None
            if not isinstance(frames[0], GCTensor):
                stage = held.enter_context(transfer.staging(device, end))
                staged = zip(frames, starts, described, strict=True)
                transfer.copy_arrays(
                    [
                        (transfer.laid_over(stage, frame, at, it.view.strides[1:]), frame)
                        for frame, at, it in staged
                    ]
                )
            result_bytes = len(items) * image.strides.batch
            if not isinstance(dst, GCTensor):
                items, slots = items.copy(), range(len(items))
                items[:, Column.SLOT] = slots
                result = held.enter_context(transfer.staging(device, result_bytes))
            with device, ExitStack() as buffers:
                reads = None if apart else self._gather(frames, described, starts, end, stage, buffers)
                if result is None:
                    return dispatch(items, slots, reads, dst.buffer)
                left = dispatch(
                    items,
                    slots,
                    reads,
                    buffers.enter_context(transfer.writable(device, result, result_bytes)),
                )
            self._collect(result, image, plan.items[:, Column.SLOT], dst)
            return left

    def _gather(
        self,
        frames: Sequence[Any],
        described: list[_Frame],
        starts: list[int],
        size_bytes: int,
        stage: Staging | None,
        buffers: ExitStack,
    ) -> Buffer:
        """One buffer that holds all the frames."""
        device = self.device
        if stage is not None:
            return buffers.enter_context(transfer.readable(device, stage, size_bytes, _READS))
        gathered = device.memory.take(size_bytes)
        buffers.callback(gathered.release)
        for frame, at, it in zip(frames, starts, described, strict=True):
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

    def _kernel(self, plan: RaggedPlan, frame: View, alignment: int, image: View) -> RaggedKernel:
        if plan.atlas is not self._atlas or len(self._kernels) > _KERNELS:
            self._atlas, self._kernels = plan.atlas, {}
        # By identity, which is far quicker to hash: a kernel keeps both alive, and a planner reuses them.
        key = id(plan.arithmetic), id(plan.stages), alignment, frame.shape.channels, frame.strides[2:], image
        kernel = self._kernels.get(key)
        if kernel is None:
            # One view stands for all the frames: it is as aligned as the least aligned of them.
            src = frame._replace(offset=alignment, strides=frame.strides._replace(batch=0, height=alignment))
            kernel = self._kernels[key] = RaggedKernel(self.device, plan, src, image)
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
            Stream(device, task, Region.whole(array.shape, array.itemsize, False), target).run(array, dst)


def _groups(items: Array, frame_bytes: Array, room_bytes: int, most_slots: int) -> Iterator[Array]:
    """Runs of items whose frames, and whose span of slots, each fit in one storage block."""
    slots, used = items[:, Column.SLOT], np.unique(items[:, Column.FRAME])
    frames_fit = len(used) == 1 or frame_bytes[used].sum() <= room_bytes
    if len(items) == 1 or (frames_fit and slots.max() - slots.min() < most_slots):
        yield items
    else:
        yield from _groups(items[: len(items) // 2], frame_bytes, room_bytes, most_slots)
        yield from _groups(items[len(items) // 2 :], frame_bytes, room_bytes, most_slots)
