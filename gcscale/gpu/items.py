"""Launching a plan's items: the tables that they share on a device, and the schedule of one call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.device import Device
from gcscale.gpu.memory import Buffer, Lease
from gcscale.gpu.plan.frames import Placed, sort_frames
from gcscale.gpu.plan.item_tables import TooManyRowsError
from gcscale.gpu.plan.items import ItemScheduler
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task

_KEPT_FORMS = 16  # of one table store
_FIRST_TABLE_BYTES = 1 << 20


class ItemSchedule(NamedTuple):
    schedule: Schedule
    buffers: list[Buffer]  # for the slots after the destination's
    leases: list[Lease]  # which keep the tables, should they grow meanwhile


class _TableBuffer:
    """Packed tables on a device. Use it with the device locked."""

    def __init__(self, device: Device) -> None:
        self._device, self._memory, self._used_bytes = device, device.memory, 0
        self.lease = Lease(device.memory.take(min(_FIRST_TABLE_BYTES, device.limits.storage_block_bytes)))

    def locked(self) -> Device:
        return self._device

    def append(self, vectors: Array) -> None:
        self.reserve(vectors.nbytes)
        self.lease.buffer.write(vectors.data, self._used_bytes - vectors.nbytes)

    def reserve(self, size_bytes: int) -> None:
        end, old = self._used_bytes + size_bytes, self.lease
        if end > old.buffer.size_bytes - 2 * MARGIN_BYTES:
            # Powers of two, so that the next store finds these in the pool.
            grown = Lease(self._memory.take(1 << end.bit_length()))
            self._memory.copy(old.buffer, 0, grown.buffer, 0, self._used_bytes)
            self.lease = grown
        self._used_bytes = end


def schedule_items(device: Device, plan: Plan, sources: Sequence[Operand], dst: View) -> ItemSchedule:
    """One dispatch for each group of frames, and then each item that is too large to share one.

    The planes of each frame must lie in one `whole` buffer.
    """
    places: dict[Buffer, int] = {}
    placed = [
        Placed(places.setdefault(whole := buffer.whole, len(places)), buffer.origin - whole.origin, view)
        for buffer, view in [each.planes[0] for each in sources]
    ]
    pixel_format = plan.stages.pixel_format
    if pixel_format is not None:
        placed = [
            first._replace(
                chroma=tuple([(at.origin - at.whole.origin, view) for at, view in each.planes[1:]])
            )
            for first, each in zip(placed, sources, strict=True)
        ]
    groups, group_of_frame, fields = sort_frames(tuple(placed), device.limits, pixel_format)
    schedule, buffers, leases = Schedule(device.limits, independent=True), list(places), []
    image, alone = dst._replace(shape=dst.shape._replace(batch=1)), list[int]()
    for number, group in enumerate(groups):
        members = (
            None
            if len(groups) == 1
            else np.flatnonzero(group_of_frame[plan.items[:, COLUMN.frame]] == number)
        )
        items = plan.items if members is None else plan.items[members]
        if not len(items):
            continue
        scheduler, tables = _prepare_tables(device, plan, group.typical, image)
        slots = 1 + group.buffer, 1 + len(buffers)
        left = scheduler.add(schedule, items, fields, group, slots, dst.shape.batch)
        leases.append(tables.lease)  # taken last, so that it holds all that the dispatches name
        buffers.append(leases[-1].buffer)
        if left is not None:
            alone += (np.flatnonzero(left) if members is None else members[left]).tolist()

    for index in alone:
        frame, slot = (plan.items.item(index, column) for column in (COLUMN.frame, COLUMN.slot))
        buffer, origin, view, chroma = placed[0 if len(placed) == 1 else frame]
        src, *others = (
            _image_of(plane._replace(offset=start + plane.offset), frame if len(placed) == 1 else 0)
            for start, plane in ((origin, view), *chroma)
        )
        task = Task.of(plan.single(index), src.shape.channels, dst.shape)
        schedule.add(
            task, src, _image_of(dst, slot), slot=1 + buffer, chroma=[(1 + buffer, each) for each in others]
        )
    return ItemSchedule(schedule, buffers, leases)


def _image_of(view: View, index: int) -> View:
    return view.cut(Window.over(view.shape).narrowed(BATCH, index, index + 1))


def _prepare_tables(device: Device, plan: Plan, src: View, dst: View) -> tuple[ItemScheduler, _TableBuffer]:
    """The scheduler for this kind of call, with all of the plan's store packed and uploaded."""
    store, arithmetic = plan.tables, plan.arithmetic
    key = device, device.limits, arithmetic, plan.stages, _first_sum(plan), src, dst
    found = store.packed.get(key)
    if found is not None and found[0].tables.batches == len(store.batches):
        return found  # type: ignore[no-any-return]
    with device:
        found, rows = store.packed.pop(key, None), 0  # left out if packing is interrupted
        while True:
            if found is None:
                tables = _TableBuffer(device)
                found = ItemScheduler(plan, src, dst, device.limits, tables, rows), tables
            try:
                found[0].tables.catch_up(store)
                break
            except TooManyRowsError as error:
                found, rows = None, error.rows
        for old in list(store.packed)[:-_KEPT_FORMS]:
            store.packed.pop(old, None)
        store.packed[key] = found
    return found


def _first_sum(plan: Plan) -> int:
    """What the first pass's weights sum to, where a gain scales them: the second pass's border follows
    from it."""
    if plan.arithmetic.gain == 1:
        return 1
    column = COLUMN.y_table if plan.arithmetic.y_first else COLUMN.x_table
    return round(plan.tables.table(plan.items.item(0, column)).unit)
