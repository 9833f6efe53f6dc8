"""Launching a plan's items: the tables that they share on a device, and the schedule of one call."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.derived.patch_plan import PatchGrid, PatchPlan
from gcscale.core.frame_list import FIELD, FrameList, FrameTable, find_frame_table, pack_row
from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan, Precision
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.memory import Buffer, Lease
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.itemised.frames import YuvPlanes, sort_frames
from gcscale.gpu.plan.itemised.item_tables import PackedTables, TooManyRowsError, packing_of
from gcscale.gpu.plan.itemised.items import ItemPrograms, ItemScheduler, TableNeeds
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.trial import passes_trial
from gcscale.gpu.verification import is_verified, load_verified
from gcscale.support.cache import BoundedCache

_KEPT_FORMS = 16  # of one table store
_KEPT_SCHEDULERS = 256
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
    buffers = [sources[at].planes[0].buffer.whole for at in table.first_in_buffers]
    if not is_yuv:
        return PlacedFrames(table, buffers)
    planes = [tuple([(at.origin - at.whole.origin, view) for at, view in each.planes]) for each in sources]
    return PlacedFrames(table, buffers, tuple(planes))


def launch_items(
    device: Device, plan: Plan, sources: Sequence[Operand], frames: PlacedFrames, dst: Operand
) -> tuple[Launch, ItemSchedule]:
    """A verified launch."""
    buffer, view = dst.planes[0]
    items = schedule_items(device, plan, sources, frames, dst)
    if is_verified(device, view.shape, items.schedule.dispatches):
        return device.load(items.schedule), items
    planned = [items]

    def load() -> tuple[ItemSchedule, list[Dispatch]]:
        made = planned.pop() if planned else schedule_items(device, plan, sources, frames, dst)
        return made, made.schedule.dispatches

    def run(noise: Sequence[Operand], _: Operand) -> None:
        made = schedule_items(device, plan, noise, place_frames(noise, bool(frames.yuv_planes)), dst)
        device.submit(device.load(made.schedule), (buffer, *made.buffers))

    items = load_verified(device, view.shape, load, lambda _: passes_trial(device, plan, sources, dst, run))
    return device.load(items.schedule), items


def schedule_items(
    device: Device, plan: Plan, sources: Sequence[Operand], frames: PlacedFrames, dst: Operand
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
    dst: Operand,
    patches: PatchPlan | None,
) -> ItemSchedule | None:
    """With `patches`, the plan is its pictures, and the result is None unless all can be stored so."""
    grid, largest = (None, None) if patches is None else (patches.grid, patches.largest)
    limits, (image, images, shifts) = device.limits, _describe_images(*[view for _, view in dst.planes])
    groups, group_of_frame = sort_frames(frames.table, limits, plan.stages.pixel_format, frames.yuv_planes)
    schedule, buffers, leases = Schedule(limits, independent=True), list(frames.buffers), []
    alone: list[int] = []
    for number, group in enumerate(groups):
        items, members = plan.items, None
        if group_of_frame is not None:
            members = np.flatnonzero(group_of_frame[items[:, COLUMN.frame]] == number)
            items = items[members]
        if not len(items):
            continue
        scheduler = _prepare_tables(device, plan, group.typical, image, grid)
        if grid is not None and not scheduler.stores_patches(images):
            return None
        slots = 1 + group.buffer, 1 + len(buffers)
        left = scheduler.add(schedule, plan, items, group, slots, images, shifts, largest)
        tables: Any = scheduler.tables.memory
        leases.append(tables.lease)  # taken last, so that it holds all that the dispatches name
        buffers.append(leases[-1].buffer)
        if left is not None:
            alone += (np.flatnonzero(left) if members is None else members[left]).tolist()

    if alone and grid is not None:
        return None
    for index in alone:
        _schedule_alone(schedule, plan, index, sources, frames, dst)
    return ItemSchedule(schedule, buffers, leases)


@lru_cache(256)
def _describe_images(*planes: View) -> tuple[View, int, list[int]]:
    """One image that stands for all of a destination's, in the least aligned plane; how many there are; and
    the bytes from that plane to each."""
    offset, (images, *sides), *others = min(planes, key=lambda view: math.gcd(16, view.offset))
    return View(offset, Axes(1, *sides), *others), images, [view.offset - offset for view in planes]  # type: ignore[arg-type]


def _schedule_alone(
    schedule: Schedule, plan: Plan, index: int, sources: Sequence[Operand], frames: PlacedFrames, dst: Operand
) -> None:
    """One item, as a uniform plan."""
    frame, slot = (plan.items.item(index, column) for column in (COLUMN.frame, COLUMN.slot))
    source, image = (0, frame) if len(sources) == 1 else (frame, 0)
    at = frames.table.buffers.index(frames.table.columns.item(FIELD.buffer, source))
    src, *others = (
        _image_of(view._replace(offset=buffer.origin - frames.buffers[at].origin + view.offset), image)
        for buffer, view in sources[source].planes
    )
    task = Task.of(plan.single(index), src.shape.channels, dst.planes[0].shape)
    for _, view in dst.planes:
        schedule.add(
            task, src, _image_of(view, slot), slot=1 + at, chroma=[(1 + at, each) for each in others]
        )


def _image_of(view: View, index: int) -> View:
    return view.cut(Window.over(view.shape).narrowed(BATCH, index, index + 1))


class _PackedStore:
    """A store on one device, for plans of one arithmetic and one set of stages.

    Frames and results that lie in other ways need other variants, but mostly share the packed tables.
    """

    def __init__(self, plan: Plan) -> None:
        self._start_with(TableNeeds.of(plan))

    def _start_with(self, needs: TableNeeds) -> None:
        self._needs = needs
        self.schedulers: dict[Hashable, ItemScheduler] = {}
        self._tables: BoundedCache[Hashable, PackedTables] = BoundedCache(max_entries=4)
        self._programs: BoundedCache[Hashable, ItemPrograms] = BoundedCache(max_entries=64)

    def prepare(
        self, device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
    ) -> ItemScheduler:
        """Call it with the device locked."""
        # A copy moves the widest elements that the destination's strides allow.
        pixels = (
            dst if plan.arithmetic.precision is Precision.COPY else (dst.shape[3], dst.strides[2], dst.planar)
        )
        while True:
            scheduler = self.schedulers.get((src, dst, grid))
            if scheduler is None:
                programs = self._programs.get((src, pixels, grid))
                if programs is None:
                    find_tables = partial(_find_tables, self._tables, device)
                    programs = ItemPrograms(self._needs, src, dst, device.limits, find_tables, grid)
                    self._programs.put((src, pixels, grid), programs)
                if len(self.schedulers) >= _KEPT_SCHEDULERS:
                    self.schedulers = {}
                scheduler = self.schedulers[src, dst, grid] = ItemScheduler(programs, dst)
            try:
                scheduler.tables.catch_up(plan.tables, plan.formula)
                return scheduler
            except TooManyRowsError as error:
                self._start_with(self._needs._replace(rows=error.rows))


def _find_tables(
    known: BoundedCache[Hashable, PackedTables], device: Device, variant: Variant, fills: Array
) -> PackedTables:
    return known.get_or_create(
        (packing_of(variant), fills.tobytes()),
        lambda: PackedTables(variant, fills, device.limits.storage_block_bytes, _TableBuffer(device)),
    )


def _prepare_tables(
    device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
) -> ItemScheduler:
    """The scheduler for this kind of call, with all of the plan's store packed and uploaded."""
    store = plan.tables
    key = device, device.limits, plan.arithmetic, plan.stages, plan.arithmetic.gain == 1 or _first_sum(plan)
    packed = store.packed.get(key)
    scheduler: ItemScheduler | None = packed and packed.schedulers.get((src, dst, grid))
    if scheduler is None or not scheduler.tables.holds(store, plan.formula):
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
    column = COLUMN.y_table if plan.arithmetic.y_first else COLUMN.x_table
    return round(plan.table(plan.items.item(0, column)).unit)
