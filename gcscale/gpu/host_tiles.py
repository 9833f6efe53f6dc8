"""Resizing host arrays of any size, a tile at a time, in bounded device memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

import numpy as np

from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import Window
from gcscale.gpu import host_copy, transfer
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.memory import Buffer, Staging
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.schedule import SRC, Chroma, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.tiles import Excerpt, find_cut

Lap = Callable[[Literal["upload", "kernel", "download"]], None]
Planner = Callable[[Task, View, View, Chroma], tuple[Schedule, Launch]]


class HostPart(NamedTuple):
    """A window of a (batch, height, width, channels) array, and how staging is to hold it."""

    window: Window
    element_bytes: int
    planar: bool

    @classmethod
    def of(cls, array: Array) -> "HostPart":
        return cls(Window.over(array.shape), array.itemsize, transfer.is_planar(array))

    @property
    def shape(self) -> Axes:
        return self.window.shape

    def cut(self, window: Window) -> "HostPart":
        return HostPart(self.window.cut(window), self.element_bytes, self.planar)


class _Tile(NamedTuple):
    launch: Launch
    reads: float  # of each source byte
    pieces: list[tuple[tuple[slice, ...], View]]  # one of each source plane, and where staging holds it
    src_bytes: int
    dst_slices: tuple[slice, ...] | None  # None: the destination is on the device
    dst: View
    dst_bytes: int


class _Relay(NamedTuple):
    """Two tasks with a host array between them, where even one output reads too much for a tile."""

    first: "HostTiles"
    between: Axes
    dtype: np.dtype[np.generic]
    second: "HostTiles"


class HostTiles:
    """A task from a host array to a host array (`dst` is a HostPart) or to a device buffer (a View)."""

    def __init__(
        self, device: Device, load: Planner, task: Task, src: HostPart, dst: HostPart | View
    ) -> None:
        """`load` schedules and compiles a task between two views."""
        self._device, self._load = device, load
        self._tile_bytes = min(transfer.CHUNK_BYTES, device.limits.storage_block_bytes // 2)
        self._launches: dict[tuple[Task, View, View], tuple[Schedule, Launch]] = {}
        self._steps = list(self._plan(task, src, dst)) if all(dst.shape) else []
        names = (
            step.launch.variant if isinstance(step, _Tile) else step.first.variant for step in self._steps
        )
        self.dispatches: list[Dispatch] = [
            each for schedule, _ in self._launches.values() for each in schedule.dispatches
        ]
        for step in self._steps:
            if isinstance(step, _Relay):
                self.dispatches += step.first.dispatches + step.second.dispatches
        self.variant: str = " + ".join(dict.fromkeys(names))

    def run(self, src: Sequence[Array], dst: Array | Buffer, lap: Lap | None = None) -> None:
        """`src` is the source's planes. Each tile is queued before the one before it is collected, so copies
        overlap with the device."""
        device = self._device
        pending: tuple[_Tile, Staging] | None = None
        held: list[Staging] = []
        try:
            for step in self._steps:
                if isinstance(step, _Relay):
                    between = np.empty(step.between, step.dtype)
                    step.first.run(src, between, lap)
                    step.second.run([between], dst, lap)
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
        self, tile: _Tile, src: Sequence[Array], dst: Array | Buffer, held: list[Staging], lap: Lap | None
    ) -> Staging | None:
        device = self._device
        with device.passive:
            held.append(source := device.memory.take_staging(tile.src_bytes))
        parts = [(plane[slices], view) for plane, (slices, view) in zip(src, tile.pieces, strict=True)]
        host_copy.copy_arrays(
            device,
            [(transfer.laid_over(source, part, view.offset, view.strides), part) for part, view in parts],
        )
        result = None
        with device, ExitStack() as stack:
            reads = stack.enter_context(transfer.readable(device, source, tile.src_bytes, tile.reads))
            if isinstance(dst, np.ndarray):
                held.append(result := device.memory.take_staging(tile.dst_bytes, download=True))
                dst = stack.enter_context(transfer.writable(device, result, tile.dst_bytes))
            if lap:
                device.synchronize()
                lap("upload")
            device.submit(tile.launch, (dst, reads))
            if lap:
                device.synchronize()
                lap("kernel")
            held.remove(source)
            device.drop(source)
        return result

    def _collect(
        self, tile: _Tile, result: Staging, dst: Array | Buffer, held: list[Staging], lap: Lap | None
    ) -> None:
        assert tile.dst_slices is not None and isinstance(dst, np.ndarray)
        with self._device.passive:
            result.fetch(tile.dst_bytes)
        part = dst[tile.dst_slices]
        host_copy.copy_array(self._device, part, transfer.laid_over(result, part, 0, tile.dst.strides))
        held.remove(result)
        self._device.drop(result)
        if lap:
            lap("download")

    def _plan(self, task: Task, src: HostPart, dst: HostPart | View) -> Iterator[_Tile | _Relay]:
        src_shape, dst_shape, room = src.shape, dst.shape, self._tile_bytes
        excerpt = Excerpt.of(
            task.footprint(src_shape), task.stages.pixel_format, src.element_bytes, src.planar
        )
        written = math.prod(dst_shape) * dst.element_bytes if isinstance(dst, HostPart) else 0
        excess = (sum([math.prod(each.shape) for each in excerpt.views]) * src.element_bytes + written) / room
        if excess <= 1:
            yield self._tile(task, src, excerpt, dst)
        elif cut := find_cut(task, excerpt.shape, src.element_bytes, src.planar, dst_shape, room, excess):
            for window in Window.over(dst_shape).pieces(cut[0], math.ceil(cut[1])):
                part, given = task.cut(window, src_shape, dst_shape)
                yield from self._plan(part, src.cut(given), dst.cut(window))
        elif task.is_reducible:
            first, shape, second = task.reduced(src_shape)
            data_type = first.stages.dst_type
            between = HostPart(Window.over(shape), data_type.size_bytes, src.planar)
            there = HostTiles(self._device, self._load, first, src, between)
            yield _Relay(
                there, shape, data_type.dtype, HostTiles(self._device, self._load, second, between, dst)
            )
        else:  # one pixel, whose channels cannot be parted
            yield self._tile(task, src, excerpt, dst)

    def _tile(self, task: Task, src: HostPart, excerpt: Excerpt, dst: HostPart | View) -> _Tile:
        src_view, *chroma = excerpt.views
        dst_view = View.packed(dst.shape, dst.element_bytes, dst.planar) if isinstance(dst, HostPart) else dst
        key = task, src_view, dst_view
        if key not in self._launches:
            self._launches[key] = self._load(
                task.rebased(excerpt.windows[0]), src_view, dst_view, [(SRC, each) for each in chroma]
            )
        schedule, launch = self._launches[key]
        reads = max((each.cost.reads for each in schedule.dispatches if each.src.slot == SRC), default=1.0)
        window, pixel_format = src.window.cut(excerpt.windows[0]), task.stages.pixel_format
        windows = [window] if pixel_format is None else pixel_format.plane_windows(window)
        pieces = [(each.index, view) for each, view in zip(windows, excerpt.views, strict=True)]
        slices = dst.window.index if isinstance(dst, HostPart) else None
        return _Tile(launch, reads, pieces, excerpt.size_bytes, slices, dst_view, dst_view.end)
