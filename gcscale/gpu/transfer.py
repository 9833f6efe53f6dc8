"""Copying data to and from a device: host arrays through staging, and buffers of the other driver."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.device import Device
from gcscale.gpu.host_copy import copy_arrays
from gcscale.gpu.memory import Buffer, Lease
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.verification import load_uniform

CHUNK_BYTES = 32 << 20
_HELD_BYTES = 256 << 20  # of a frame that is uploaded whole, for several plans to read


def take_staging(device: Device, size_bytes: int, *, download: bool = False) -> Lease:
    with device.passive:
        return Lease(device.memory.take_staging(size_bytes, download=download))


def is_planar(array: Array) -> bool:
    """Whether staging should hold a (batch, height, width, channels) view one channel after another."""
    return array.shape[3] > 1 and abs(array.strides[3]) > max(abs(array.strides[2]), array.itemsize)


def laid_over(stage: Lease, like: Array, offset: int, strides: Sequence[int]) -> Array:
    """Staging memory as an array of the shape and type of `like`."""
    return np.ndarray(like.shape, like.dtype.newbyteorder("="), stage.buffer.array, offset, strides)


def upload(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    """Queue a copy of `array` into `buffer`. Padding between its elements is overwritten."""
    for part, at, size_bytes in _chunks(array, offset, strides):
        stage = take_staging(device, size_bytes)
        copy_arrays(device, [(laid_over(stage, part, 0, strides), part)])
        with device:
            stage.buffer.flush(size_bytes)
            device.memory.copy(stage.buffer, 0, buffer, at, size_bytes)
            stage.buffer.mark_busy()
            del stage  # now, so that the next chunk can have it


def download(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    for part, at, size_bytes in _chunks(array, offset, strides):
        with device:
            stage = queue_download(device, buffer, at, size_bytes)
            stage.buffer.fetch(size_bytes)
        copy_arrays(device, [(part, laid_over(stage, part, 0, strides))])
        del stage


def queue_download(device: Device, buffer: Buffer, offset: int, size_bytes: int) -> Lease:
    """Staging that will hold these bytes, once it is told to `fetch`."""
    with device:
        stage = take_staging(device, size_bytes, download=True)
        device.memory.copy(buffer, offset, stage.buffer, 0, size_bytes)
        stage.buffer.mark_busy()
    return stage


def _chunks(array: Array, offset: int, strides: Sequence[int]) -> Iterator[tuple[Array, int, int]]:
    """Parts of `array`, with the offset and length of each in the buffer."""
    if not array.size:
        return
    reach = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
    size_bytes = array.itemsize + sum(reach)
    if size_bytes <= CHUNK_BYTES:
        yield array, offset, size_bytes
        return
    axis = max((at for at, size in enumerate(array.shape) if size > 1), key=strides.__getitem__)
    step = max(1, CHUNK_BYTES // strides[axis])
    for start in range(0, array.shape[axis], step):
        part = array[(slice(None),) * axis + (slice(start, start + step),)]
        yield from _chunks(part, offset + start * strides[axis], strides)


def borrow(device: Device, operand: Operand) -> Operand:
    """The operand, or a copy that `device` can use if it is the other driver's."""
    owner = operand.device
    if owner is None or owner.gpu == device.gpu:
        return operand
    if owner.backend == device.backend or owner.failure or device.failure:
        raise copy.copy(owner.failure or device.failure) or ArgumentError(
            "the source and the result are on different devices; put both on the same"
        )
    planes, leases = [], []
    for buffer, view in operand.planes:
        first, end = view.extent
        leases.append(Lease(device.take(end - first)))
        _exchange(owner, device).copy(buffer, first, leases[-1].buffer, 0, end - first)
        planes.append(DevicePlane(leases[-1].buffer, view._replace(offset=view.offset - first)))
    return Operand(tuple(planes), operand.data_type, device, leases)


def return_borrowed(borrowed: Operand, operand: Operand) -> None:
    """Copy what was written into the result of `borrow` to the operand that it stands for."""
    if borrowed is operand:
        return
    for (own, _), (buffer, view) in zip(borrowed.planes, operand.planes, strict=True):
        first, end = view.extent
        _exchange(borrowed.device, operand.device).copy(own, 0, buffer, first, end - first)


def gather_planes(operand: Operand, first: int = 0) -> Operand:
    """The operand, with its planes from `first` on seen as parts of one buffer. They are copied into a new
    one unless they lie in one `whole` already."""
    kept, planes, device = operand.planes[:first], operand.planes[first:], operand.device
    buffer, leases = min([plane.buffer for plane in planes], key=attrgetter("origin")), [operand.leases]
    if all(plane.buffer is buffer for plane in planes):
        return operand
    if all(plane.buffer.whole is buffer.whole for plane in planes):
        shifts = [plane.buffer.origin - buffer.origin for plane in planes]
    else:
        extents = [plane.view.extent for plane in planes]
        lengths = [ceil_to_multiple(end - start, 16) for start, end in extents]
        *starts, size_bytes = accumulate(lengths, initial=0)
        leases.append(Lease(device.take(size_bytes)))
        buffer = leases[-1].buffer
        shifts = [at - start for at, (start, _) in zip(starts, extents, strict=True)]
        with device:
            for plane, at, (start, end) in zip(planes, starts, extents, strict=True):
                device.memory.copy(plane.buffer, start, buffer, at, end - start)
    moved = [
        DevicePlane(buffer, view._replace(offset=view.offset + shift))
        for (_, view), shift in zip(planes, shifts, strict=True)
    ]
    return Operand((*kept, *moved), operand.data_type, device, leases)


def copy_operand(src: Operand, dst: Operand, device: Device | None = None) -> None:
    """Between device operands of one shape and type, with any strides. It runs on `device`, or else
    `dst`'s."""
    device = device or dst.device
    src = borrow(device, src)
    for source, (buffer, view) in zip(src.planes, dst.planes, strict=True):
        if all(view.shape):
            plan = Plan.copying(view.shape.width, view.shape.height, src.data_type)
            schedule = partial(_schedule_copy, device, source.view, view)
            device.submit(load_uniform(device, plan, source.view, view, schedule), (buffer, source.buffer))


def _schedule_copy(device: Device, src: View, dst: View) -> Schedule:
    return Schedule(device.limits).add(Task.copying(dst.shape, dst.element_bytes), src, dst)


def copy_to_host(operand: Operand) -> Operand:
    arrays = []
    for buffer, view in operand.planes:
        arrays.append(np.empty(view.shape, operand.data_type.dtype))
        forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides)
        download(operand.device, arrays[-1][forwards], buffer, view.extent[0], list(map(abs, view.strides)))
    return Operand(tuple(arrays), operand.data_type)


def copy_from_host(src: Operand, dst: Operand) -> None:
    """By way of a buffer of its own, so that what lies between `dst`'s elements is left alone."""
    if all(dst.shape):
        copy_operand(upload_operand(dst.device, src, [plane.view.planar for plane in dst.planes]), dst)


def upload_if_small(device: Device, operand: Operand) -> Operand:
    limit_bytes = min(device.limits.storage_block_bytes // 2, _HELD_BYTES)
    if operand.device is not None or sum(plane.nbytes for plane in operand.planes) > limit_bytes:
        return operand
    return upload_operand(device, operand, [is_planar(plane) for plane in operand.planes])


def upload_operand(device: Device, operand: Operand, planar: Sequence[bool]) -> Operand:
    planes, leases = [], []
    for array, is_apart in zip(operand.planes, planar, strict=True):
        view = View.packed(array.shape, array.itemsize, is_apart)
        leases.append(Lease(device.take(view.end)))
        upload(device, array, leases[-1].buffer, 0, view.strides)
        planes.append(DevicePlane(leases[-1].buffer, view))
    return Operand(tuple(planes), operand.data_type, device, leases)


def _exchange(one: Any, other: Any) -> Any:
    """What copies between a GL device's buffers and a CUDA device's, either way, and waits for that."""
    return (one if one.backend == "gles" else other).cuda_exchange
