"""Resizing host arrays of any size, a tile at a time, in bounded device memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.operand import Operand
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array, DataType
from gcscale.core.view import View
from gcscale.core.window import Window
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.host_run import Lap, collect, queue_run
from gcscale.gpu.plan.dispatch import Dispatch
from gcscale.gpu.plan.schedule import SRC, Schedule
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.tiles import Excerpt, find_cut
from gcscale.gpu.transfer import CHUNK_BYTES, is_planar


class HostPart(NamedTuple):
    """A window of a (batch, height, width, channels) array, and how staging is to hold it."""

    window: Window
    shape: Axes
    element_bytes: int
    planar: bool

    @classmethod
    def of(cls, array: Array) -> "HostPart":
        return cls(Window.over(array.shape), Axes(*array.shape), array.itemsize, is_planar(array))

    def cut(self, window: Window) -> "HostPart":
        return HostPart(self.window.cut(window), window.shape, self.element_bytes, self.planar)


class _Tile(NamedTuple):
    launch: Launch
    reads: float  # of each source byte
    pieces: list[tuple[tuple[slice, ...], View]]  # one of each source plane, and where staging holds it
    dst_slices: tuple[slice, ...]
    dst: View
    dst_bytes: int  # 0: the destination is on the device


class _Relay(NamedTuple):
    """Two tasks with a host array between them, where even one output reads too much for a tile."""

    first: "HostTiles"
    between: Axes
    data_type: DataType
    second: "HostTiles"


class HostTiles:
    """A task from a host array to a host array (`dst` is a HostPart) or to a device buffer (a View)."""

    def __init__(
        self,
        device: Device,
        new_schedule: Callable[[], Schedule],
        task: Task,
        src: HostPart,
        dst: HostPart | View,
    ) -> None:
        self._device, self._new_schedule = device, new_schedule
        self._launches: dict[tuple[Task, View, View], tuple[Launch, float]] = {}
        self.dispatches: list[Dispatch] = []
        self._steps = list(self._plan(task, src, dst)) if all(dst.shape) else []

    @property
    def variant(self) -> str:
        parts = [each.launch.schedule if isinstance(each, _Tile) else each.first for each in self._steps]
        return " + ".join(dict.fromkeys([each.variant for each in parts]))

    def run(self, sources: Sequence[Operand], dst: Operand, lap: Lap | None = None) -> None:
        """Each tile is queued before the one before it is collected, so copies overlap with the device."""
        device, planes, target, pending = self._device, sources[0].planes, dst.planes[0], None

        def submit(reads: Any, writes: Any) -> None:
            device.submit(step.launch, (writes or target.buffer, reads))  # type: ignore[union-attr]

        for step in self._steps:
            if isinstance(step, _Relay):
                between = Operand((np.empty(step.between, step.data_type.dtype),), step.data_type)
                step.first.run(sources, between, lap)
                step.second.run([between], dst, lap)
                continue
            pieces = [
                (plane[slices], view) for plane, (slices, view) in zip(planes, step.pieces, strict=True)
            ]
            result = queue_run(device, pieces, step.reads, step.dst_bytes, submit, lap)
            if pending:
                collect(device, *pending, lap)
            pending = result and (result, step.dst_bytes, [(target[step.dst_slices], step.dst)])
        if pending:
            collect(device, *pending, lap)

    def _plan(self, task: Task, src: HostPart, dst: HostPart | View) -> Iterator[_Tile | _Relay]:
        room, size = min(CHUNK_BYTES, self._device.limits.storage_block_bytes // 2), src.element_bytes
        excerpt = Excerpt.of(task.footprint(src.shape), task.stages.pixel_format, size, src.planar)
        written = math.prod(dst.shape) * dst.element_bytes if isinstance(dst, HostPart) else 0
        excess = (sum([math.prod(each.shape) for each in excerpt.views]) * size + written) / room
        if excess <= 1:
            yield self._tile(task, src, excerpt, dst)
        elif cut := find_cut(task, excerpt.shape, size, src.planar, dst.shape, room, excess):
            for window in Window.over(dst.shape).pieces(cut[0], math.ceil(cut[1])):
                part, given = task.cut(window, src.shape, dst.shape)
                yield from self._plan(part, src.cut(given), dst.cut(window))
        elif task.is_reducible:
            first, shape, second = task.reduced(src.shape)
            data_type = first.stages.dst_type
            between = HostPart(Window.over(shape), shape, data_type.size_bytes, src.planar)
            there = HostTiles(self._device, self._new_schedule, first, src, between)
            back = HostTiles(self._device, self._new_schedule, second, between, dst)
            self.dispatches += there.dispatches + back.dispatches
            yield _Relay(there, shape, data_type, back)
        else:  # one pixel, whose channels cannot be parted
            yield self._tile(task, src, excerpt, dst)

    def _tile(self, task: Task, src: HostPart, excerpt: Excerpt, dst: HostPart | View) -> _Tile:
        src_view, *chroma = excerpt.views
        dst_view = View.packed(dst.shape, dst.element_bytes, dst.planar) if isinstance(dst, HostPart) else dst
        loaded = self._launches.get(key := (task, src_view, dst_view))
        if loaded is None:
            schedule, planes = self._new_schedule(), [(SRC, each) for each in chroma]
            schedule.add(task.rebased(excerpt.windows[0]), src_view, dst_view, chroma=planes)
            reads = max(
                [each.cost.reads for each in schedule.dispatches if each.src.slot == SRC], default=1.0
            )
            loaded = self._launches[key] = self._device.load(schedule), reads
            self.dispatches += schedule.dispatches
        window, pixel_format = src.window.cut(excerpt.windows[0]), task.stages.pixel_format
        windows = [window] if pixel_format is None else pixel_format.plane_windows(window)
        pieces = [(each.index, view) for each, view in zip(windows, excerpt.views, strict=True)]
        if isinstance(dst, HostPart):
            return _Tile(*loaded, pieces, dst.window.index, dst_view, dst_view.end)
        return _Tile(*loaded, pieces, (), dst_view, 0)
