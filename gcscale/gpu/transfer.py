"""Moving data to and from a device: host arrays through staging, and buffers of the other driver.

Copies into and out of staging take neither the device's lock nor the GIL, so they overlap with
other threads' work and with the device's.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from operator import attrgetter

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.operand import DevicePlane, Operand
from gcscale.core.plan import Plan
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.device import Device
from gcscale.gpu.host_copy import copy_array
from gcscale.gpu.memory import Buffer, Lease, Staging
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.verification import load_uniform

CHUNK_BYTES = 32 << 20
_HELD_BYTES = 256 << 20  # of a frame that is uploaded whole, for several plans to read
# A shader reads staging across the bus, unless it would fetch much of it twice: then it is copied first.
_MOST_READS, _MOST_REREAD_BYTES = 1.45, 3 << 20


@contextmanager
def staging(device: Device, size_bytes: int, *, download: bool = False) -> Iterator[Staging]:
    with device.passive:
        buffer = device.memory.take_staging(size_bytes, download=download)
    try:
        yield buffer
    finally:
        device.drop(buffer)


def is_planar(array: Array) -> bool:
    """Whether staging should hold a (batch, height, width, channels) view one channel after another."""
    return array.shape[3] > 1 and abs(array.strides[3]) > max(abs(array.strides[2]), array.itemsize)


def laid_over(buffer: Staging, like: Array, offset: int, strides: Sequence[int]) -> Array:
    """Staging memory as an array of the shape and type of `like`."""
    return np.ndarray(like.shape, like.dtype.newbyteorder("="), buffer.array, offset, strides)


@contextmanager
def readable(device: Device, buffer: Staging, size_bytes: int, reads: float) -> Iterator[Buffer]:
    """What a shader that reads each byte `reads` times should be given for `buffer`. Lock the device
    first."""
    buffer.flush(size_bytes)
    if device.limits.software or reads <= _MOST_READS or (reads - 1) * size_bytes <= _MOST_REREAD_BYTES:
        try:
            yield buffer
        finally:
            buffer.mark_busy()
        return
    near = device.memory.take(size_bytes)
    try:
        device.memory.copy(buffer, 0, near, 0, size_bytes)
        buffer.mark_busy()
        yield near
    finally:
        near.release()


@contextmanager
def writable(device: Device, buffer: Staging, size_bytes: int) -> Iterator[Buffer]:
    """What a shader should write to fill `buffer`. Lock the device first."""
    # Unaligned rows are written by atomics, which are slow or missing across a bus.
    direct = device.limits.software or device.limits.sized_integers
    near = buffer if direct else device.memory.take(size_bytes)
    try:
        yield near
        if not direct:
            device.memory.copy(near, 0, buffer, 0, size_bytes)
    finally:
        buffer.mark_busy(written=direct)
        if not direct:
            near.release()


def upload(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    """Queue a copy of `array` into `buffer`. Padding between its elements is overwritten."""
    for part, at, size_bytes in _chunks(array, offset, strides):
        with staging(device, size_bytes) as stage:
            copy_array(device, laid_over(stage, part, 0, strides), part)
            with device:
                stage.flush(size_bytes)
                device.memory.copy(stage, 0, buffer, at, size_bytes)
                stage.mark_busy()


def download(device: Device, array: Array, buffer: Buffer, offset: int, strides: Sequence[int]) -> None:
    for part, at, size_bytes in _chunks(array, offset, strides):
        with staging(device, size_bytes, download=True) as stage:
            with device:
                device.memory.copy(buffer, at, stage, 0, size_bytes)
                stage.mark_busy()
                stage.fetch(size_bytes)
            copy_array(device, part, laid_over(stage, part, 0, strides))


def _chunks(array: Array, offset: int, strides: Sequence[int]) -> Iterator[tuple[Array, int, int]]:
    """Parts of `array`, with the offset and length of each in the buffer."""
    if not array.size:
        return
    size_bytes = array.itemsize + sum(
        (size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)
    )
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
        _exchanger(owner, device).exchange(buffer, first, leases[-1].buffer, 0, end - first)
        planes.append(DevicePlane(leases[-1].buffer, view._replace(offset=view.offset - first)))
    return Operand(tuple(planes), operand.data_type, device, leases)


def return_borrowed(borrowed: Operand, operand: Operand) -> None:
    """Copy what was written into the result of `borrow` to the operand that it stands for."""
    if borrowed is operand:
        return
    for (own, _), (buffer, view) in zip(borrowed.planes, operand.planes, strict=True):
        first, end = view.extent
        _exchanger(borrowed.device, operand.device).exchange(own, 0, buffer, first, end - first)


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
        *starts, size_bytes = accumulate(
            [ceil_to_multiple(end - start, 16) for start, end in extents], initial=0
        )
        leases.append(Lease(device.take(size_bytes)))
        buffer, shifts = (
            leases[-1].buffer,
            [at - start for at, (start, _) in zip(starts, extents, strict=True)],
        )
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
            task = Task.copying(view.shape, view.element_bytes)
            launch = load_uniform(
                device, plan, source.view, view, partial(_schedule_copy, device, task, source.view, view)
            )
            device.submit(launch, (buffer, source.buffer))


def _schedule_copy(device: Device, task: Task, src: View, dst: View) -> Schedule:
    return Schedule(device.limits).add(task, src, dst)


def copy_to_host(operand: Operand) -> Operand:
    arrays = []
    for buffer, view in operand.planes:
        arrays.append(np.empty(view.shape, operand.data_type.dtype))
        forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides)
        download(
            operand.device, arrays[-1][forwards], buffer, view.extent[0], [abs(each) for each in view.strides]
        )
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


def _exchanger(one: Device, other: Device) -> Device:
    return one if one.backend == "gles" else other
