"""A plan's items where the frames or the result are on the host: as many at once as staging holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache

import numpy as np

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu import host_copy, transfer
from gcscale.gpu.device import Device
from gcscale.gpu.memory import Staging
from gcscale.gpu.plan.limits import MARGIN_BYTES

_GROUP_BYTES = 256 << 20  # of frames, and of results, that are staged at once
_READS = 4  # of each source byte, roughly: crops overlap

Run = Callable[[Plan, Sequence[Operand], Operand], None]


def run_through_staging(
    device: Device, plan: Plan, sources: Sequence[Operand], dst: Operand, run: Run
) -> None:
    """`run` is given items on device operands; or, for an item too large to stage whole, a uniform plan
    between two single images."""
    frames = (
        sources
        if len(sources) > 1
        else [image_of(sources[0], at) for at in range(sources[0].planes[0].shape[0])]
    )
    room = min(device.limits.storage_block_bytes - 4 * MARGIN_BYTES, _GROUP_BYTES)
    frame_bytes = np.array([_staged_bytes(frame) for frame in frames])
    result_bytes = _staged_bytes(dst)
    for members in _groups(np.arange(len(plan.items)), plan.items, frame_bytes, result_bytes, room):
        items = plan.items[members]
        frame, slot = items.item(0, COLUMN.frame), items.item(0, COLUMN.slot)
        if max(frame_bytes[frame], result_bytes) > room:
            run(plan.single(members.item(0)), [frames[frame]], image_of(dst, slot))
            continue
        used = frames
        if len(frames) > 1:
            numbers, items[:, COLUMN.frame] = np.unique(items[:, COLUMN.frame], return_inverse=True)
            used = [frames[number] for number in numbers]
        _run_group(device, plan.replace(items=items), used, dst, run)


def image_of(operand: Operand, index: int) -> Operand:
    if operand.device is None:
        planes = [plane[index : index + 1] for plane in operand.planes]
    else:
        planes = [
            DevicePlane(buffer, view.cut(Window.over(view.shape).narrowed(BATCH, index, index + 1)))
            for buffer, view in operand.planes
        ]
    return Operand(tuple(planes), operand.data_type, operand.device)


def _run_group(device: Device, plan: Plan, frames: Sequence[Operand], dst: Operand, run: Run) -> None:
    """The plan's items are this call's own, and are changed."""
    with ExitStack() as held:
        places, size_bytes = list[list[View]](), 0  # where staging holds each plane of each frame
        for frame in frames:
            places.append([])
            for plane in () if frame.device else frame.planes:
                view = _staged_view(plane, 1)
                places[-1].append(view._replace(offset=size_bytes))
                size_bytes += ceil_to_multiple(view.strides.batch, 16)
        if size_bytes:
            stage = held.enter_context(transfer.staging(device, size_bytes))
            host_copy.copy_arrays(
                device,
                [
                    (transfer.laid_over(stage, plane, view.offset, view.strides), plane)
                    for frame, views in zip(frames, places, strict=True)
                    for plane, view in zip(frame.planes, views, strict=False)
                ],
            )
        slots, target = plan.items[:, COLUMN.slot].copy(), dst
        if dst.device is None:
            made = _staged_view(dst.planes[0], len(slots))
            result = held.enter_context(transfer.staging(device, made.end, download=True))
            plan.items[:, COLUMN.slot] = range(len(slots))

        with device, ExitStack() as buffers:
            if size_bytes:
                reads = buffers.enter_context(transfer.readable(device, stage, size_bytes, _READS))
                frames = [
                    Operand(tuple([DevicePlane(reads, view) for view in views]), frame.data_type, device)
                    if views
                    else frame
                    for frame, views in zip(frames, places, strict=True)
                ]
            if dst.device is None:
                writes = buffers.enter_context(transfer.writable(device, result, made.end))
                target = Operand((DevicePlane(writes, made),), dst.data_type, device)
            run(plan, frames, target)
        if dst.device is None:
            _collect(device, result, made, slots, dst.planes[0])


def _collect(device: Device, result: Staging, view: View, slots: Array, dst: Array) -> None:
    with device.passive:
        result.fetch(view.end)
    made = np.ndarray(view.shape, dst.dtype, result.array, 0, view.strides)
    if np.array_equal(slots, np.arange(len(dst))):
        host_copy.copy_array(device, dst, made)
    else:
        host_copy.copy_arrays(device, [(dst[slot], each) for slot, each in zip(slots, made, strict=True)])


def _staged_view(array: Array, images: int) -> View:
    return _packed((images, *array.shape[1:]), array.itemsize, transfer.is_planar(array))


_packed = lru_cache(4096)(View.packed)


def _staged_bytes(operand: Operand) -> int:
    """What one of its images takes in staging."""
    planes = () if operand.device else operand.planes
    return sum([ceil_to_multiple(_staged_view(plane, 1).strides.batch, 16) for plane in planes])


def _groups(
    members: Array, items: Array, frame_bytes: Array, result_bytes: int, room: int
) -> Iterator[Array]:
    """Runs of items whose frames fit in `room`, as do their results; or else single items."""
    used = frame_bytes[np.unique(items[members, COLUMN.frame])] if len(frame_bytes) > 1 else frame_bytes
    if len(members) == 1 or max(used.sum(), len(members) * result_bytes) <= room:
        yield members
        return
    for half in np.array_split(members, 2):
        yield from _groups(half, items, frame_bytes, result_bytes, room)
