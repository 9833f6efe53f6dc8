"""A plan's items where the frames or the result are on the host: as many at once as staging holds."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import BATCH, Window
from gcscale.gpu.device import Device
from gcscale.gpu.host_run import collect, queue_run
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.transfer import is_planar

_GROUP_BYTES = 256 << 20  # of frames, and of results, that are staged at once
_READS = 4  # of each source byte, roughly: crops overlap

Run = Callable[[Plan, Sequence[Operand], Operand], None]


class _Staged(NamedTuple):
    """How one of an operand's images would lie in staging."""

    operand: Operand
    views: list[View]  # of its planes, each from offset 0; none if it is on a device
    size_bytes: int


def run_through_staging(
    device: Device, plan: Plan, sources: Sequence[Operand], dst: Operand, run: Run
) -> None:
    """`run` is given items on device operands; or, for an item too large to stage whole, a uniform plan
    between two single images."""
    frames, count = sources, sources[0].shape[0]
    if len(sources) == 1 and count > 1:
        frames = [_image_of(sources[0], at) for at in range(count)]
    room = min(device.limits.storage_block_bytes - 4 * MARGIN_BYTES, _GROUP_BYTES)
    staged, result_bytes = list(map(_stage, frames)), _stage(dst, True).size_bytes
    frame_bytes = [each.size_bytes for each in staged]
    # Two groups' staging and a copy on the device must stay in the pool: allocating takes longer than a call.
    group_bytes = min(room, max(device.memory.idle_limit_bytes // 4, *frame_bytes))
    are_all_read = len(set(plan.items[:, COLUMN.frame].tolist())) == len(frames)
    if are_all_read and not result_bytes and sum(frame_bytes) <= group_bytes:
        _run_group(device, plan, staged, dst, run)
        return
    item_frames = plan.items[:, COLUMN.frame]

    def cut_groups(members: Array) -> Iterator[Array]:
        """Runs of items whose frames and results fit; or else single items."""
        used_bytes = sum([frame_bytes[frame] for frame in set(item_frames[members].tolist())])
        if len(members) == 1 or (used_bytes <= group_bytes and len(members) * result_bytes <= room):
            yield members
        else:
            for half in np.array_split(members, 2):
                yield from cut_groups(half)

    for members in cut_groups(np.argsort(item_frames, kind="stable")):
        items = plan.items[members]
        frame, slot = items.item(0, COLUMN.frame), items.item(0, COLUMN.slot)
        if max(frame_bytes[frame], result_bytes) > room:
            run(plan.single(members.item(0)), [frames[frame]], _image_of(dst, slot))
            continue
        numbers, items[:, COLUMN.frame] = np.unique(items[:, COLUMN.frame], return_inverse=True)
        _run_group(
            device, plan.replace(items=items), [staged[number] for number in numbers.tolist()], dst, run
        )


def _image_of(operand: Operand, index: int) -> Operand:
    if operand.device is None:
        planes = [plane[index : index + 1] for plane in operand.planes]
    else:
        planes = [
            DevicePlane(buffer, view.cut(Window.over(view.shape).narrowed(BATCH, index, index + 1)))
            for buffer, view in operand.planes
        ]
    return Operand(tuple(planes), operand.data_type, operand.device)


def _run_group(device: Device, plan: Plan, frames: Sequence[_Staged], dst: Operand, run: Run) -> None:
    """If `dst` is on the host, the plan's items are changed."""
    pieces, size_bytes, result_bytes = list[tuple[Array, View]](), 0, 0
    for frame, views, _ in frames:
        for plane, view in zip(frame.planes, views, strict=False):
            pieces.append((plane, View(size_bytes, *view[1:])))
            size_bytes += ceil_to_multiple(view.strides.batch, 16)
    if dst.device is None:
        slots = plan.items[:, COLUMN.slot].tolist()
        plan.items[:, COLUMN.slot], made = range(len(slots)), _staged_view(dst.planes[0], len(slots), True)
        result_bytes = made.end

    def submit(src: Any, written: Any) -> None:
        planes = iter([DevicePlane(src, view) for _, view in pieces])
        staged = [
            each
            if each.device
            else Operand(tuple([next(planes) for _ in each.planes]), each.data_type, device)
            for each, _, _ in frames
        ]
        run(plan, staged, Operand((DevicePlane(written, made),), dst.data_type, device) if written else dst)

    if result := queue_run(device, pieces, _READS, result_bytes, submit):
        array, step = dst.planes[0], made.strides.batch
        pieces = [(array, made)]
        if slots != list(range(len(array))):
            pieces = [(array[to : to + 1], made._replace(offset=at * step)) for at, to in enumerate(slots)]
        collect(device, result, result_bytes, pieces)


def _stage(operand: Operand, aligned: bool = False) -> _Staged:
    views = [] if operand.device else [_staged_view(plane, 1, aligned) for plane in operand.planes]
    return _Staged(operand, views, sum([ceil_to_multiple(view.strides.batch, 16) for view in views]))


def _staged_view(array: Array, images: int, aligned: bool) -> View:
    """Items' loads start on any pixel, so only their stores gain from padding that aligns the rows."""
    return _pack((images, *array.shape[1:]), array.itemsize, is_planar(array), aligned=aligned)


_pack = lru_cache(4096)(View.packed)
