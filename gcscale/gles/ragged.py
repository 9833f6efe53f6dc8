"""Crops and mixed sizes: many resizes of different geometry in one dispatch."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from gcscale.core.plan import Arithmetic, Plan, RaggedPlan, Stages, TableAtlas
from gcscale.core.plan import Item as Column
from gcscale.core.tensor_info import Axes, as_nhwc, ceil_to_multiple
from gcscale.core.types import Array, DataLayout
from gcscale.gles import transfer
from gcscale.gles.access import find_access
from gcscale.gles.cost import MAX_ITERATIONS, Geometry, estimate, machine_of, row_iterations
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch, Pipeline, is_brief
from gcscale.gles.memory import MARGIN_BYTES, Buffer
from gcscale.gles.packing import PARAMS_BYTES, Item, pack_fills, pack_params, pack_x, pack_y
from gcscale.gles.schedule import DST, SRC, Schedule, bound_range, instruction_budget
from gcscale.gles.streaming import Region, Stream
from gcscale.gles.task import WHOLE, Task
from gcscale.gles.tensor import GCTensor
from gcscale.gles.tuning import fits_mixed, make_grid, plainest
from gcscale.gles.variant import Math, Variant
from gcscale.gles.view import View

_GROUP_BYTES = 256 << 20  # of host frames, and of host results, on the device at once
_UNFIT_TAPS = 1 << 15  # recorded for a table that the shared kernel cannot take, so that its item runs alone
# The columns of a plan's items that are also fields of the shader's.
_COPIED = {"src_left": Column.SRC_LEFT, "src_top": Column.SRC_TOP, "left": Column.LEFT, "top": Column.TOP}
_COPIED_FIELDS, _COPIED_COLUMNS = [Item._fields.index(name) for name in _COPIED], list(_COPIED.values())


class _Tables:
    """An atlas's tables in a device buffer, after the fills. Each is packed when first used."""

    def __init__(self, device: Device, variant: Variant, fills: Array) -> None:
        self._device, self._variant = device, variant
        self._places = np.zeros((2, 0, 3), np.int32)  # for each axis and table: position, taps, size
        self._owned = [device.memory.take(min(1 << 20, device.limits.storage_block_bytes))]
        weakref.finalize(self, lambda owned: device.drop(owned[0]), self._owned).atexit = False
        self.size_bytes = 0
        self._append(fills)

    @property
    def buffer(self) -> Buffer:
        return self._owned[0]

    def find(self, atlas: TableAtlas, axis: int, indices: Array) -> Array:
        if self._places.shape[1] < len(atlas.tables):
            self._places = np.pad(self._places, ((0, 0), (0, len(atlas.tables) + 64), (0, 0)))
        places = self._places[axis]
        found: Array = places.take(indices, axis=0)
        if found[:, 1].all():
            return found
        packed, end = [], self.size_bytes // 16
        for index in np.unique(indices[found[:, 1] == 0]).tolist():
            table = atlas.tables[index]
            vectors = (pack_y if axis else pack_x)(table, self._variant)
            overflows = self._variant.math is Math.MIXED and not axis and not fits_mixed(table)
            if overflows or 16 * (end + len(vectors)) > self._device.limits.storage_block_bytes:
                places[index] = 0, _UNFIT_TAPS, table.size
                continue
            places[index] = end, table.taps, table.size
            packed.append(vectors)
            end += len(vectors)
        if packed:
            self._append(np.concatenate(packed))
        return places.take(indices, axis=0)

    def _append(self, vectors: Array) -> None:
        end, old = self.size_bytes + vectors.nbytes, self.buffer
        if end > old.size_bytes - 2 * MARGIN_BYTES:
            self._owned[0] = self._device.memory.take(2 * end)
            self._device.memory.copy(old, 0, self.buffer, 0, self.size_bytes)
            old.release()
        self.buffer.handle.write(np.ascontiguousarray(vectors).data, offset=MARGIN_BYTES + self.size_bytes)
        self.size_bytes = end


class _Kernel:
    """What one arithmetic, set of stages and shape of result need, whatever the items."""

    def __init__(self, device: Device, plan: RaggedPlan, src: View, dst: View) -> None:
        first = plan.single(plan.items[0].tolist())
        self.task = Task.of(first, src.shape.channels, dst.shape, border=True)
        self.access = find_access(self.task, src, dst)
        self.variant = plainest(self.task, self.access, device.limits, counted=False, ragged=True)
        self.pipeline = Pipeline(device, self.variant)
        self.tables = _Tables(device, self.variant, pack_fills(self.task, self.access, self.variant))


class RaggedResizer:
    def __init__(self, device: Device) -> None:
        self.device, self.variant = device, ""
        self._atlas: TableAtlas | None = None
        self._kernels: dict[tuple[Arithmetic, Stages, int, int, Any], _Kernel] = {}

    def run(self, plan: RaggedPlan, frames: Sequence[Any], dst: Any, layout: DataLayout) -> None:
        """Frames are (rows, columns, channels) arrays or GCTensors; `dst` is a 4-D one."""
        limit = self.device.limits.storage_block_bytes - 1024
        on_device = isinstance(dst, GCTensor)
        target = dst.view(layout) if on_device else as_nhwc(dst, layout)
        image = (
            target
            if on_device
            else View.packed((1, *target.shape[1:]), dst.itemsize, layout is DataLayout.NCHW)
        )
        views = [_frame_view(frame) for frame in frames]
        sizes = np.array([ceil_to_multiple(view.end, 16) for view in views])
        room = min(limit, _GROUP_BYTES)
        for items in _groups(plan.items, sizes, room, (limit if on_device else room) // image.strides.batch):
            fits = image.strides.batch <= limit and sizes[items[0, Column.FRAME]] <= limit
            alone = (
                self._together(replace(plan, items=items), frames, views, dst, target, image)
                if fits
                else items
            )
            for item in alone.tolist():
                self._alone(
                    plan.single(item), frames[item[Column.FRAME]], item[Column.SLOT], dst, target, layout
                )

    def _together(
        self, plan: RaggedPlan, frames: Sequence[Any], views: list[View], dst: Any, target: Any, image: View
    ) -> Array:
        """Run the items in one dispatch, and return those that are too long for it."""
        device, items = self.device, plan.items
        used = [0] if len(frames) == 1 else np.unique(items[:, Column.FRAME]).tolist()
        places, end = np.zeros((len(frames), 4), np.int64), 0
        for index in used:
            view = views[index]
            places[index] = (
                end + view.offset,
                view.strides.height,
                view.shape.width,
                view.shape.height * 2 // 3,
            )
            end += ceil_to_multiple(view.end, 16)
        # One view stands for all the frames: it is as aligned as the least aligned of them.
        common = int(np.gcd.reduce(places[:, :2], axis=None, initial=16))
        sample = views[used[0]]
        src = sample._replace(offset=common, strides=sample.strides._replace(batch=0, height=common))

        with ExitStack() as held:
            hosted = [index for index in used if not isinstance(frames[index], GCTensor)]
            stage = held.enter_context(transfer.staging(device, end)) if hosted else None
            if stage is not None:
                sources = [
                    (frames[index], int(places[index, 0]), views[index].strides[1:]) for index in hosted
                ]
                transfer.copy_arrays([(transfer.laid_over(stage, *source), source[0]) for source in sources])
            slots, result = items[:, Column.SLOT], None
            if isinstance(dst, GCTensor):
                first = int(slots.min())
                part, slots = (
                    image.cut((slice(first, int(slots.max()) + 1), WHOLE, WHOLE, WHOLE)),
                    slots - first,
                )
            else:
                part, slots = (
                    image._replace(shape=image.shape._replace(batch=len(items))),
                    np.arange(len(items)),
                )
                result = held.enter_context(transfer.staging(device, part.end))

            with device, ExitStack() as buffers:
                if stage is not None:
                    reads = buffers.enter_context(transfer.readable(device, stage, end))
                elif len(used) == 1:
                    reads = frames[used[0]].buffer
                else:
                    buffers.callback((reads := device.memory.take(end)).release)
                for index in used:
                    if isinstance(frames[index], GCTensor) and frames[index].buffer is not reads:
                        at = int(places[index, 0]) - views[index].offset
                        device.memory.copy(frames[index].buffer, 0, reads, at, views[index].end)
                writes = (
                    buffers.enter_context(transfer.writable(device, result, part.end))
                    if result
                    else dst.buffer
                )
                alone = self._dispatch(plan, places, slots, reads, src, end, writes, part)
            if result is not None:
                with device.passive:
                    result.fetch(part.end)
                made = np.ndarray(part.shape, dst.dtype, result.array, 0, part.strides)
                transfer.copy_arrays(
                    list(zip((target[slot] for slot in items[:, Column.SLOT]), made, strict=True))
                )
        return alone

    def _dispatch(
        self,
        plan: RaggedPlan,
        places: Array,
        slots: Array,
        reads: Buffer,
        src: View,
        src_bytes: int,
        writes: Buffer,
        dst: View,
    ) -> Array:
        device, items, limits = self.device, plan.items, self.device.limits
        kernel = self._kernel(plan, src, dst)
        x = kernel.tables.find(plan.atlas, 0, items[:, Column.X_TABLE])
        y = kernel.tables.find(plan.atlas, 1, items[:, Column.Y_TABLE])
        src_range = bound_range(SRC, View(0, Axes(1, 1, 1, src_bytes), Axes(0, 0, 0, 1), 1), limits)
        dst_range = bound_range(DST, dst, limits)

        packed = np.zeros((len(items), len(Item._fields)), np.int32)
        packed[:, :4] = (places[0] if len(places) == 1 else places[items[:, Column.FRAME]]) - (
            src_range.start,
            0,
            0,
            0,
        )
        packed[:, 4:6], packed[:, 6:8], packed[:, 10], packed[:, 11] = x[:, :2], y[:, :2], x[:, 2], y[:, 2]
        packed[:, _COPIED_FIELDS] = items[:, _COPIED_COLUMNS]
        packed[:, Item._fields.index("dst_offset")] = slots * dst.strides.batch + (
            dst.offset - dst_range.start
        )

        alone = items[:0]
        iterations = row_iterations(kernel.variant, x[:, 1].astype(np.int64)) * y[:, 1]
        if iterations.max() > MAX_ITERATIONS:
            fit = iterations <= MAX_ITERATIONS
            packed, x, y, iterations, alone = packed[fit], x[fit], y[fit], iterations[fit], items[~fit]
        if not len(packed):
            return alone
        x_taps, y_taps = (-(-int(axis[:, 1].sum()) // len(axis)) for axis in (x, y))
        access = kernel.access._replace(dst=dst._replace(shape=dst.shape._replace(batch=len(packed))))
        cost = estimate(
            kernel.variant, access, Geometry(x_taps, x_taps / 2, y_taps, y_taps / 2), machine_of(limits)
        )
        strip_rows = max(1, min(cost.strip_rows, MAX_ITERATIONS // (2 * int(iterations.max()))))
        instructions = cost.instructions / len(packed)
        step = max(1, min(int(instruction_budget(limits) / instructions), limits.groups))
        for first in range(0, len(packed), step):
            part = packed[first : first + step]
            access = access._replace(dst=dst._replace(shape=dst.shape._replace(batch=len(part))))
            grid = make_grid(access, kernel.variant, strip_rows, limits)
            at = ceil_to_multiple(PARAMS_BYTES, limits.bind_alignment_bytes)
            constants = device.memory.take(at + part.nbytes)
            try:
                constants.handle.write(
                    pack_params(kernel.task, access, grid, Item(), 0).ljust(at, b"\0") + part.tobytes()
                )
                constants.handle.bind_to_uniform_block(0, offset=0, size=PARAMS_BYTES)
                constants.handle.bind_to_storage_buffer(0, offset=at, size=part.nbytes)
                kernel.tables.buffer.handle.bind_to_storage_buffer(
                    3, offset=MARGIN_BYTES, size=kernel.tables.size_bytes
                )
                brief = is_brief(device, instructions * len(part))
                kernel.pipeline.bind(reads, src_range, writes, dst_range)
                kernel.pipeline.dispatch(grid.groups, brief)
            finally:
                constants.release()
        return alone

    def _kernel(self, plan: RaggedPlan, src: View, dst: View) -> _Kernel:
        if plan.atlas is not self._atlas or len(self._kernels) > 16:
            self._atlas, self._kernels = plan.atlas, {}
        key = (
            plan.arithmetic,
            plan.stages,
            src.offset,
            src.shape.channels,
            (dst.offset % 16, dst.shape[1:], dst.strides),
        )
        kernel = self._kernels.get(key)
        if kernel is None:
            # Two images, so that the stride between them counts towards the alignment.
            kernel = self._kernels[key] = _Kernel(
                self.device, plan, src, dst._replace(shape=dst.shape._replace(batch=2))
            )
        self.variant = f"ragged {kernel.variant.name}"
        return kernel

    def _alone(self, plan: Plan, frame: Any, slot: int, dst: Any, target: Any, layout: DataLayout) -> None:
        device, one = self.device, (slice(slot, slot + 1), WHOLE, WHOLE, WHOLE)
        task = Task.of(plan, _frame_view(frame).shape.channels, Axes(1, *target.shape[1:]))
        if isinstance(frame, GCTensor) and isinstance(dst, GCTensor):
            launch = Launch(device, Schedule(device.limits).add(task, _frame_view(frame), target.cut(one)))
            device.submit(launch, frame.buffer, dst.buffer)
            return
        array = (
            np.asarray(frame).reshape(_frame_view(frame).shape)
            if isinstance(frame, GCTensor)
            else frame[None]
        )
        src = Region.whole(array.shape, array.itemsize, False)
        if isinstance(dst, GCTensor):
            Stream(device, task, src, target.cut(one)).run(array, dst.buffer)
        else:
            Stream(
                device,
                task,
                src,
                Region.whole(target.shape, dst.itemsize, layout is DataLayout.NCHW).cut(one),
            ).run(array, target)


def _frame_view(frame: Any) -> View:
    if isinstance(frame, GCTensor):
        return frame.frame_view
    return View.packed((1, *frame.shape), frame.itemsize, False)


def _groups(items: Array, frame_bytes: Array, room_bytes: int, room_slots: int) -> Iterator[Array]:
    """Runs of items whose frames, and whose span of slots, each fit in one storage block."""
    if not len(items):
        return
    slots = items[:, Column.SLOT]
    needed = (
        frame_bytes.sum()
        if frame_bytes.sum() <= room_bytes
        else frame_bytes[np.unique(items[:, Column.FRAME])].sum()
    )
    one_frame = len(frame_bytes) == 1 or items[:, Column.FRAME].min() == items[:, Column.FRAME].max()
    if len(items) == 1 or ((needed <= room_bytes or one_frame) and slots.max() - slots.min() < room_slots):
        yield items
    else:
        yield from _groups(items[: len(items) // 2], frame_bytes, room_bytes, room_slots)
        yield from _groups(items[len(items) // 2 :], frame_bytes, room_bytes, room_slots)
