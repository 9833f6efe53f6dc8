"""Launching a plan's items: the tables that they share on a device, and the schedule of one call."""

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.derived.patch_plan import PatchGrid, PatchPlan
from gcscale.core.frame_list import FrameList, FrameTable, find_frame_table, pack_row
from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.memory import Buffer, Lease
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.itemised.frames import YuvPlanes, sort_frames
from gcscale.gpu.plan.itemised.item_tables import PackedTables, TooManyRowsError, packing_of
from gcscale.gpu.plan.itemised.items import ItemScheduler, SharedWork, TableNeeds
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.trial import passes_trial
from gcscale.gpu.verification import is_verified, load_verified
from gcscale.support.cache import BoundedCache

_KEPT_FORMS = 16  # of one table store
_FIRST_TABLE_BYTES = 1 << 20


class ItemSchedule(NamedTuple):
    schedule: Schedule
    buffers: list[Buffer]  # for the slots after the destination's
    leases: list[Lease]  # which keep the tables, should they grow meanwhile


class PlacedFrames(NamedTuple):
    """The frames of a call. Equal ones lie in the same places."""

    table: FrameTable
    buffers: list[Buffer]
    yuv_planes: tuple[YuvPlanes, ...] = ()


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


def place_frames(sources: Sequence[Operand], is_yuv: bool) -> PlacedFrames:
    """The planes of each frame must lie in one `whole` buffer."""
    first = sources[0].planes
    if type(sources) is FrameList:
        table = sources.table
    elif len(sources) == 1 and not is_yuv:
        return PlacedFrames(find_frame_table(pack_row(first[0], alone=True)), [first[0].buffer])
    else:
        table = find_frame_table(b"".join([pack_row(each.planes[0]) for each in sources]))
    buffers = [sources[at].planes[0].buffer.whole for at in table.buffers[0]]
    if not is_yuv:
        return PlacedFrames(table, buffers)
    planes = [tuple([(at.origin - at.whole.origin, view) for at, view in each.planes]) for each in sources]
    return PlacedFrames(table, buffers, tuple(planes))


def launch_items(
    device: Device, plan: Plan, sources: Sequence[Operand], frames: PlacedFrames, dst: Operand
) -> tuple[Launch, ItemSchedule]:
    """A verified launch."""
    buffer, view = dst.planes[0]
    items = schedule_items(device, plan, sources, frames, view)
    if is_verified(device, view.shape, items.schedule.dispatches):
        return device.load(items.schedule), items
    planned = [items]

    def load() -> tuple[ItemSchedule, list[Dispatch]]:
        made = planned.pop() if planned else schedule_items(device, plan, sources, frames, view)
        return made, made.schedule.dispatches

    def run(noise: Sequence[Operand], _: Operand) -> None:
        made = schedule_items(device, plan, noise, place_frames(noise, bool(frames.yuv_planes)), view)
        device.submit(device.load(made.schedule), (buffer, *made.buffers))

    items = load_verified(device, view.shape, load, lambda _: passes_trial(device, plan, sources, dst, run))
    return device.load(items.schedule), items


def schedule_items(
    device: Device, plan: Plan, sources: Sequence[Operand], frames: PlacedFrames, dst: View
) -> ItemSchedule:
    """One dispatch for each group of frames, and then each item that is too large to share one."""
    made = None
    if isinstance(plan, PatchPlan):
        made = _schedule(device, plan.pictures, sources, frames, dst, plan)
    made = made or _schedule(device, plan, sources, frames, dst, None)
    assert made is not None
    return made


def _schedule(
    device: Device,
    plan: Plan,
    sources: Sequence[Operand],
    frames: PlacedFrames,
    dst: View,
    patches: PatchPlan | None,
) -> ItemSchedule | None:
    """With `patches`, the plan is its pictures, and the result is None unless all can be stored so."""
    grid, largest = (None, None) if patches is None else (patches.grid, patches.largest)
    limits, pixel_format = device.limits, plan.stages.pixel_format
    groups, group_of_frame, fields = sort_frames(frames.table, limits, pixel_format, frames.yuv_planes)
    schedule, buffers, leases = Schedule(limits, independent=True), list(frames.buffers), []
    alone: list[int] = []
    for number, group in enumerate(groups):
        items, members = plan.items, None
        if len(groups) > 1:
            members = np.flatnonzero(group_of_frame[items[:, COLUMN.frame]] == number)
            items = items[members]
        if not len(items):
            continue
        scheduler = _prepare_tables(device, plan, group.typical, _first_image(dst), grid)
        if grid is not None and not scheduler.stores_patches(dst.shape.batch):
            return None
        tables: Any = scheduler.tables.memory
        slots = 1 + group.buffer, 1 + len(buffers)
        left = scheduler.add(schedule, items, fields, group, slots, dst.shape.batch, largest)
        leases.append(tables.lease)  # taken last, so that it holds all that the dispatches name
        buffers.append(leases[-1].buffer)
        if left is not None:
            alone += (np.flatnonzero(left) if members is None else members[left]).tolist()

    if alone and grid is not None:
        return None
    for index in alone:
        frame, slot = (plan.items.item(index, column) for column in (COLUMN.frame, COLUMN.slot))
        source, image = (0, frame) if len(sources) == 1 else (frame, 0)
        at = frames.table.buffers[1].item(source)
        src, *others = (
            _image_of(view._replace(offset=buffer.origin - buffers[at].origin + view.offset), image)
            for buffer, view in sources[source].planes
        )
        task = Task.of(plan.single(index), src.shape.channels, dst.shape)
        schedule.add(task, src, _image_of(dst, slot), slot=1 + at, chroma=[(1 + at, each) for each in others])
    return ItemSchedule(schedule, buffers, leases)


@lru_cache(256)
def _first_image(view: View) -> View:
    return view._replace(shape=view.shape._replace(batch=1))


def _image_of(view: View, index: int) -> View:
    return view.cut(Window.over(view.shape).narrowed(BATCH, index, index + 1))


class _PackedStore:
    """A store on one device, for plans of one arithmetic and one set of stages.

    Frames and results that lie in other ways need other schedulers, but mostly share the packed tables.
    """

    def __init__(self, plan: Plan) -> None:
        self.needs = TableNeeds.of(plan)
        self.schedulers: BoundedCache[Hashable, ItemScheduler] = BoundedCache(max_entries=64)
        self._tables: BoundedCache[Hashable, PackedTables] = BoundedCache(max_entries=4)
        self._shared: BoundedCache[Hashable, SharedWork] = BoundedCache(max_entries=64)

    def prepare(
        self, device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
    ) -> ItemScheduler:
        """Call it with the device locked."""

        def find_tables(variant: Variant, fills: Array) -> PackedTables:
            limit_bytes = device.limits.storage_block_bytes
            return self._tables.get_or_create(
                (packing_of(variant), fills.tobytes()),
                lambda: PackedTables(variant, fills, limit_bytes, _TableBuffer(device)),
            )

        while True:
            scheduler = self.schedulers.get((src, dst, grid))
            if scheduler is None:
                shared = self._shared.get_or_create(
                    (src, dst.shape.channels), partial(SharedWork, self.needs, src, dst)
                )
                scheduler = ItemScheduler(
                    plan, shared, self.needs, src, dst, device.limits, find_tables, grid
                )
                self.schedulers.put((src, dst, grid), scheduler)
            try:
                scheduler.tables.catch_up(plan.tables)
                return scheduler
            except TooManyRowsError as error:
                self.needs = self.needs._replace(rows=error.rows)
                self.schedulers.clear()
                self._tables.clear()


def _prepare_tables(
    device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
) -> ItemScheduler:
    """The scheduler for this kind of call, with all of the plan's store packed and uploaded."""
    store = plan.tables
    key = device, device.limits, plan.arithmetic, plan.stages, _first_sum(plan)
    packed = store.packed.get(key)
    scheduler: ItemScheduler | None = packed and packed.schedulers.get((src, dst, grid))
    if scheduler is not None and scheduler.tables.batches == len(store.batches):
        return scheduler
    with device:
        packed = store.packed.pop(key, None) or _PackedStore(plan)  # left out if packing is interrupted
        scheduler = packed.prepare(device, plan, src, dst, grid)
        for old in list(store.packed)[:-_KEPT_FORMS]:
            store.packed.pop(old, None)
        store.packed[key] = packed
    assert scheduler is not None
    if scheduler.tables.size_bytes > device.limits.storage_block_bytes // 2:
        store.is_full = True
    return scheduler


def _first_sum(plan: Plan) -> int:
    """What the first pass's weights sum to, where a gain scales them: the second pass's border follows
    from it."""
    if plan.arithmetic.gain == 1:
        return 1
    column = COLUMN.y_table if plan.arithmetic.y_first else COLUMN.x_table
    return round(plan.tables.table(plan.items.item(0, column)).unit)
