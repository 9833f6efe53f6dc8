"""Resizing host arrays of any size, a tile at a time, in bounded device memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Literal, NamedTuple

import numpy as np

from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.gles import transfer
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch
from gcscale.gles.memory import Buffer, Staging
from gcscale.gles.schedule import Schedule
from gcscale.gles.task import BATCH, CHANNELS, COLUMNS, ROWS, Task
from gcscale.gles.view import Slices, View

Lap = Callable[[Literal["upload", "kernel", "download"]], None]


class Region(NamedTuple):
    """Part of a (batch, height, width, channels) array, and how staging is to hold it."""

    ranges: tuple[range, ...]
    element_bytes: int
    planar: bool

    @classmethod
    def whole(cls, shape: tuple[int, ...], element_bytes: int, planar: bool) -> "Region":
        return cls(tuple(map(range, shape)), element_bytes, planar)

    @property
    def shape(self) -> Axes:
        return Axes(*map(len, self.ranges))

    @property
    def size_bytes(self) -> int:
        return math.prod(map(len, self.ranges)) * self.element_bytes

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple([slice(each.start, each.stop) for each in self.ranges])

    def cut(self, slices: Slices) -> "Region":
        return self._replace(
            ranges=tuple([each[part] for each, part in zip(self.ranges, slices, strict=True)])
        )


class _Tile(NamedTuple):
    launch: Launch
    src_slices: tuple[slice, ...]
    src: View
    src_bytes: int
    dst_slices: tuple[slice, ...] | None  # None: the destination is on the device
    dst: View
    dst_bytes: int


class _Relay(NamedTuple):
    """Two streams with a host array between them, where even one output reads too much for a tile."""

    first: "Stream"
    between: Axes
    dtype: np.dtype[np.generic]
    second: "Stream"


class Stream:
    """A task from a host array to a host array (`dst` is a Region) or to a device buffer (a View)."""

    def __init__(self, device: Device, task: Task, src: Region, dst: Region | View) -> None:
        self._device = device
        self._tile_bytes = min(transfer.CHUNK_BYTES, device.limits.storage_block_bytes // 2)
        self._launches: dict[tuple[Task, View, View], Launch] = {}
        self._steps = list(self._plan(task, src, dst)) if all(dst.shape) else []
        names = (
            step.launch.variant if isinstance(step, _Tile) else step.first.variant for step in self._steps
        )
        self.variant: str = " + ".join(dict.fromkeys(names))

    def run(self, src: Array, dst: Array | Buffer, lap: Lap | None = None) -> None:
        """Each tile is queued before the one before it is collected, so copies overlap with the device."""
        device = self._device
        pending: tuple[_Tile, Staging] | None = None
        held: list[Staging] = []
        try:
            for step in self._steps:
                if isinstance(step, _Relay):
                    between = np.empty(step.between, step.dtype)
                    step.first.run(src, between, lap)
                    step.second.run(between, dst, lap)
                    continue
                result = self._queue(step, src, dst, held, lap)
                if pending is not None:
                    self._collect(*pending, dst, held, lap)
                pending = None if result is None else (step, result)
            if pending is not None:
                self._collect(*pending, dst, held, lap)
        finally:
            for buffer in held:
                device.drop(buffer)

    def _queue(
        self, tile: _Tile, src: Array, dst: Array | Buffer, held: list[Staging], lap: Lap | None
    ) -> Staging | None:
        device, part = self._device, src[tile.src_slices]
        with device.passive:
            held.append(source := device.memory.take_staging(tile.src_bytes))
        transfer.copy_array(transfer.laid_over(source, part, 0, tile.src.strides), part)
        result = None
        with device, ExitStack() as stack:
            reads = stack.enter_context(transfer.readable(device, source, tile.src_bytes))
            if not isinstance(dst, Buffer):
                held.append(result := device.memory.take_staging(tile.dst_bytes))
                dst = stack.enter_context(transfer.writable(device, result, tile.dst_bytes))
            if lap:
                device.gl.finish()
                lap("upload")
            tile.launch.run(reads, dst)
            if lap:
                device.gl.finish()
                lap("kernel")
            held.remove(source)
            device.drop(source)
        return result

    def _collect(
        self, tile: _Tile, result: Staging, dst: Array | Buffer, held: list[Staging], lap: Lap | None
    ) -> None:
        assert tile.dst_slices is not None and not isinstance(dst, Buffer)
        with self._device.passive:
            result.fetch(tile.dst_bytes)
        part = dst[tile.dst_slices]
        transfer.copy_array(part, transfer.laid_over(result, part, 0, tile.dst.strides))
        held.remove(result)
        self._device.drop(result)
        if lap:
            lap("download")

    def _plan(self, task: Task, src: Region, dst: Region | View) -> Iterator[_Tile | _Relay]:
        read, shape = src.cut(task.footprint), dst.shape
        moved = read.size_bytes + (dst.size_bytes if isinstance(dst, Region) else 0)
        axis = self._axis_to_cut(task, read, shape) if moved > self._tile_bytes else None
        if axis is not None:
            for part, src_slices, dst_slices in task.pieces(axis, math.ceil(moved / self._tile_bytes), shape):
                yield from self._plan(part, src.cut(src_slices), dst.cut(dst_slices))
        elif moved > self._tile_bytes and self._reads_too_much(task, read):
            first, between, second = task.reduced(
                src.shape, max(self._tile_bytes // (16 * _pixel_bytes(read)), 1)
            )
            data_type = first.plan.stages.dst_type
            region = Region.whole(between, data_type.size_bytes, src.planar)
            streams = Stream(self._device, first, src, region), Stream(self._device, second, region, dst)
            yield _Relay(streams[0], between, data_type.dtype, streams[1])
        else:
            yield self._tile(task, read, dst)

    def _reads_too_much(self, task: Task, read: Region) -> bool:
        """Whether one output's taps fill so much of a tile that tiles would mostly overlap."""
        taps = task.plan.x.taps * task.plan.y.taps
        return taps > 4 and taps * _pixel_bytes(read) > self._tile_bytes // 8 and task.plan.stages.yuv is None

    def _axis_to_cut(self, task: Task, read: Region, dst: Axes) -> int | None:
        x, y = task.plan.x, task.plan.y
        if dst.batch > 1:
            return BATCH
        if (
            task.channels_are_independent
            and dst.channels > 1
            and (read.planar or dst.height * dst.width == 1)
        ):
            return CHANNELS
        if self._reads_too_much(task, read):
            return None
        if task.plan.stages.yuv is not None:  # every tile would carry the whole frame
            return (
                ROWS
                if dst.height > 1 and math.prod(dst) * 4 > self._device.limits.storage_block_bytes
                else None
            )
        if dst.height > 1 and (
            read.shape.height > 4 * y.taps or dst.width == 1 or read.shape.width <= 4 * x.taps
        ):
            return ROWS
        return COLUMNS if dst.width > 1 else None

    def _tile(self, task: Task, read: Region, dst: Region | View) -> _Tile:
        src_view = View.packed(read.shape, read.element_bytes, read.planar)
        dst_view = View.packed(dst.shape, dst.element_bytes, dst.planar) if isinstance(dst, Region) else dst
        key = task, src_view, dst_view
        if key not in self._launches:
            self._launches[key] = Launch(
                self._device, Schedule(self._device.limits).add(task.rebased(), src_view, dst_view)
            )
        slices = dst.slices if isinstance(dst, Region) else None
        return _Tile(self._launches[key], read.slices, src_view, src_view.end, slices, dst_view, dst_view.end)


def _pixel_bytes(region: Region) -> int:
    return region.element_bytes * region.shape.channels
