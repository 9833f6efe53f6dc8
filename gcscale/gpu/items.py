"""From a plan's items to a launch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.derived.patch_plan import PatchPlan
from gcscale.core.frame_list import FIELD, FrameList, FrameTable, find_frame_table, pack_row
from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tensor_info import Axes
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.memory import Buffer, Lease
from gcscale.gpu.packed_store import PackedStore, prepare_tables
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.itemised.frames import FrameGroup, YuvPlanes, sort_frames
from gcscale.gpu.plan.itemised.items import ItemRecords, ItemScheduler
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.trial import passes_trial
from gcscale.gpu.verification import is_verified, load_verified


class ItemLaunch(NamedTuple):
    launch: Launch
    buffers: list[Buffer]  # for the slots after the destination's
    leases: list[Lease]  # which keep the tables, should they grow meanwhile


class _Group(NamedTuple):
    """The items that read one group of frames."""

    store: PackedStore
    scheduler: ItemScheduler
    frames: FrameGroup
    records: ItemRecords


class PlacedFrames(NamedTuple):
    """The frames of a call. Equal ones lie in the same places."""

    table: FrameTable
    buffers: list[Buffer]
    yuv_planes: tuple[YuvPlanes, ...] = ()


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
) -> ItemLaunch:
    """A verified launch. Most calls have the dispatches of an earlier one, and only bring other items."""
    image, images, shifts = _describe_images(*[view for _, view in dst.planes])
    groups, alone = _group_items(device, plan, frames, image, images)
    key = None
    if len(groups) == 1 and not alone:
        store, scheduler, group, records = groups[0]
        source = group.buffer, group.start, group.size_bytes, group.loads, len(frames.buffers)
        key = scheduler, records.dispatch_key(), source, images, shifts
        if (known := store.launches.get(key)) is not None:
            lease = scheduler.tables.memory.lease
            launch = known.with_items(records.pack(len(shifts)))
            return ItemLaunch(launch, [*frames.buffers, lease.buffer], [lease])

    made, is_whole = _schedule(device, plan, sources, frames, dst, groups, alone)
    if not is_verified(device, dst.planes[0].shape, made.launch.schedule.dispatches):
        return _verify(device, plan, sources, frames, dst)
    if key and is_whole:
        items = records.pack(len(shifts))  # a copy is kept, since a launch that runs comes to hold memory
        store.launches.put(key, made.launch.with_items(items), 2 * sum(map(len, items)))
    return made


def _verify(
    device: Device, plan: Plan, sources: Sequence[Operand], frames: PlacedFrames, dst: Operand
) -> ItemLaunch:
    image, images, _ = _describe_images(*[view for _, view in dst.planes])

    def schedule(sources: Sequence[Operand], frames: PlacedFrames) -> ItemLaunch:
        groups, alone = _group_items(device, plan, frames, image, images)
        return _schedule(device, plan, sources, frames, dst, groups, alone)[0]

    def load() -> tuple[ItemLaunch, list[Dispatch]]:
        made = schedule(sources, frames)
        return made, made.launch.schedule.dispatches

    def run(noise: Sequence[Operand], _: Operand) -> None:
        made = schedule(noise, place_frames(noise, bool(frames.yuv_planes)))
        device.submit(made.launch, (dst.planes[0].buffer, *made.buffers))

    return load_verified(
        device, dst.planes[0].shape, load, lambda _: passes_trial(device, plan, sources, dst, run)
    )


def _group_items(
    device: Device,
    plan: Plan,
    frames: PlacedFrames,
    image: View,
    images: int,
    patches: PatchPlan | None = None,
) -> tuple[list[_Group], list[int]]:
    """The items that can share dispatches, and the indices of those that are too large to.

    With `patches`, the plan is its pictures, and there are no groups unless all can be stored so.
    """
    if isinstance(plan, PatchPlan):
        groups, alone = _group_items(device, plan.pictures, frames, image, images, plan)
        if groups:
            return groups, alone
    grid, largest = (None, None) if patches is None else (patches.grid, patches.largest)
    kinds, kind_of_frame = sort_frames(
        frames.table, device.limits, plan.stages.pixel_format, frames.yuv_planes
    )
    groups, alone = [], []
    for number, kind in enumerate(kinds):
        items, members = plan.items, None
        if kind_of_frame is not None:
            members = np.flatnonzero(kind_of_frame[items[:, COLUMN.frame]] == number)
            items = items[members]
        if not len(items):
            continue
        store, scheduler = prepare_tables(device, plan, kind.typical, image, grid)
        records, left = scheduler.make_records(plan, items, kind, largest)
        if grid is not None and (left is not None or not scheduler.stores_patches(images)):
            return [], []
        if records is not None:
            groups.append(_Group(store, scheduler, kind, records))
        if left is not None:
            alone += (np.flatnonzero(left) if members is None else members[left]).tolist()
    return groups, alone


def _schedule(
    device: Device,
    plan: Plan,
    sources: Sequence[Operand],
    frames: PlacedFrames,
    dst: Operand,
    groups: list[_Group],
    alone: list[int],
) -> tuple[ItemLaunch, bool]:
    """Also whether the dispatches of the last group each take all its items."""
    _, images, shifts = _describe_images(*[view for _, view in dst.planes])
    schedule, buffers, leases = Schedule(device.limits, independent=True), list(frames.buffers), []
    is_whole = False
    for _, scheduler, group, records in groups:
        slots = 1 + group.buffer, 1 + len(buffers)
        is_whole = scheduler.add(schedule, records, group, slots, images, shifts)
        leases.append(scheduler.tables.memory.lease)
        buffers.append(leases[-1].buffer)
    for index in alone:
        _schedule_alone(schedule, plan, index, sources, frames, dst)
    return ItemLaunch(device.load(schedule), buffers, leases), is_whole


@lru_cache(256)
def _describe_images(*planes: View) -> tuple[View, int, tuple[int, ...]]:
    """One image that stands for all of a destination's, in the least aligned plane; how many there are; and
    the bytes from that plane to each."""
    offset, (images, *sides), *others = min(planes, key=lambda view: math.gcd(16, view.offset))
    return View(offset, Axes(1, *sides), *others), images, tuple([view.offset - offset for view in planes])  # type: ignore[arg-type]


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
