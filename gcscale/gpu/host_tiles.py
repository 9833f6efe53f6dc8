"""Resizing host arrays of any size, a tile at a time, in bounded device memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import Slices, View
from gcscale.gles.device import Device
from gcscale.gles.launch import Launch
from gcscale.gles.memory import Buffer, Staging
from gcscale.gpu import transfer
from gcscale.gpu.plan.choice import choose
from gcscale.gpu.plan.schedule import Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.tiles import Excerpt, find_cut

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
    pieces: list[tuple[tuple[slice, ...], int]]  # of the source array, and where staging holds each
    src: View
    src_bytes: int
    dst_slices: tuple[slice, ...] | None  # None: the destination is on the device
    dst: View
    dst_bytes: int


class _Relay(NamedTuple):
    """Two streams with a host array between them, where even one output reads too much for a tile."""

    first: "HostTiles"
    between: Axes
    dtype: np.dtype[np.generic]
    second: "HostTiles"


class HostTiles:
    """A task from a host array to a host array (`dst` is a Region) or to a device buffer (a View)."""

    def __init__(
        self, device: Device, task: Task, src: Region, dst: Region | View, *, repeats: bool = False
    ) -> None:
        self._device, self._choose = device, partial(choose, repeats=repeats)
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
        device = self._device
        with device.passive:
            held.append(source := device.memory.take_staging(tile.src_bytes))
        for slices, offset in tile.pieces:
            part = src[slices]
            transfer.copy_array(transfer.laid_over(source, part, offset, tile.src.strides), part)
        result = None
        with device, ExitStack() as stack:
            reads = stack.enter_context(transfer.readable(device, source, tile.src_bytes, tile.launch.reads))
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
        excerpt, room = Excerpt.of(task, src.shape), self._tile_bytes
        written = dst.size_bytes if isinstance(dst, Region) else 0
        excess = (math.prod(excerpt.shape) * src.element_bytes + written) / room
        if excess <= 1:
            yield self._tile(task, src, excerpt, dst)
        elif cut := find_cut(task, excerpt.shape, src.element_bytes, src.planar, dst.shape, room, excess):
            for part, src_slices, dst_slices in task.pieces(cut[0], math.ceil(cut[1]), dst.shape):
                yield from self._plan(part, src.cut(src_slices), dst.cut(dst_slices))
        elif task.is_reducible:
            first, between, second = task.reduced(src.shape)
            data_type = first.stages.dst_type
            region = Region.whole(between, data_type.size_bytes, src.planar)
            streams = (
                HostTiles(self._device, first, src, region),
                HostTiles(self._device, second, region, dst),
            )
            yield _Relay(streams[0], between, data_type.dtype, streams[1])
        else:  # one pixel, whose channels cannot be parted
            yield self._tile(task, src, excerpt, dst)

    def _tile(self, task: Task, src: Region, excerpt: Excerpt, dst: Region | View) -> _Tile:
        src_view = View.packed(excerpt.shape, src.element_bytes, src.planar)
        dst_view = View.packed(dst.shape, dst.element_bytes, dst.planar) if isinstance(dst, Region) else dst
        key = task, src_view, dst_view
        if key not in self._launches:
            schedule = Schedule(self._device.limits, self._choose).add(
                excerpt.rebase(task), src_view, dst_view
            )
            self._launches[key] = Launch(self._device, schedule)
        if excerpt.shape == src.shape:
            pieces = [(src.slices, 0)]
        else:
            pieces = [(src.cut(there).slices, src_view.cut(here).offset) for there, here in excerpt.pieces]
        slices = dst.slices if isinstance(dst, Region) else None
        return _Tile(self._launches[key], pieces, src_view, src_view.end, slices, dst_view, dst_view.end)
