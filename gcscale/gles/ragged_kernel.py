"""The shader and the device-side tables that serve every ragged plan of one kind."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.atlas import TableAtlas
from gcscale.core.plan import Item as Column
from gcscale.core.plan import RaggedPlan
from gcscale.core.tables import AxisTable
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.gles.access import find_access
from gcscale.gles.cost import MAX_ITERATIONS, Geometry, estimate, machine_of, row_iterations
from gcscale.gles.device import Device
from gcscale.gles.launch import Pipeline
from gcscale.gles.memory import MARGIN_BYTES, Buffer
from gcscale.gles.packing import (
    PARAMS_BYTES,
    Item,
    find_scatter,
    pack_fills,
    pack_params,
    pack_scatter,
    pack_x,
    pack_y,
)
from gcscale.gles.schedule import instruction_budget
from gcscale.gles.task import Task
from gcscale.gles.tuning import fits_mixed, make_grid, plainest, with_open_rows
from gcscale.gles.variant import Math, Variant, Walk
from gcscale.gles.view import View

_UNFIT_TAPS = 1 << 15  # recorded for a table that the shader cannot take, so that its items run alone
_TAPS = 2  # the column of the directory that holds them
_PLANNED_DISPATCHES = 256


class Frames(NamedTuple):
    """The sources of a run: one buffer that holds them all, or a buffer for each."""

    buffers: list[tuple[Buffer, int]]  # with the bytes in use, in whole vectors
    geometry: bytes  # four int32 for each: its offset in its buffer, row stride, width and height


class _Planned(NamedTuple):
    most_items: int
    params: bytes
    groups: tuple[int, int, int]
    seconds: float


def _open_rows(table: AxisTable, enough: int = 0) -> int:
    """The rows that a walk down this table holds at once, by the better of ring and scatter."""
    if not table.ascending:
        return _UNFIT_TAPS
    return table.taps if table.taps <= enough else min(table.taps, find_scatter(table).open_outputs)


class _Tables:
    """An atlas in a device buffer, after the fills. A table may serve either axis, so it is there twice."""

    def __init__(self, device: Device, variant: Variant, fills: Array) -> None:
        self._device, self._variant = device, variant
        self.directory = np.zeros((0, 4), np.int32)  # place across, place down, taps, size
        self.size_bytes = 0
        self._owned = [device.memory.take(min(1 << 20, device.limits.storage_block_bytes))]
        weakref.finalize(self, lambda owned: device.drop(owned[0]), self._owned).atexit = False
        self._append(fills)

    @property
    def buffer(self) -> Buffer:
        return self._owned[0]

    def catch_up(self, atlas: TableAtlas) -> int:
        """Pack the new tables; or none, if one keeps too many rows open, and say how many."""
        packed: list[Array] = []
        entries, end, variant = [], self.size_bytes // 16, self._variant
        for table in map(atlas.table, range(len(self.directory), sum(map(len, atlas.sheets)))):
            if variant.walk is Walk.EITHER and (rows := _open_rows(table, variant.y_taps)) > variant.y_taps:
                return rows
            if variant.math is Math.MIXED and not fits_mixed(table):
                entries.append((0, 0, _UNFIT_TAPS, table.size))
                continue
            scatters = variant.walk is Walk.EITHER and table.taps > variant.y_taps
            across = pack_x(table, variant)
            down = pack_scatter(table, variant, find_scatter(table)) if scatters else pack_y(table, variant)
            if 16 * (end + len(across) + len(down)) > self._device.limits.storage_block_bytes:
                entries.append((0, 0, _UNFIT_TAPS, table.size))
                continue
            entries.append((end, end + len(across), table.taps, table.size))
            packed += across, down
            end += len(across) + len(down)
        if packed:
            self._append(np.concatenate(packed))
        self.directory = np.concatenate([self.directory, np.array(entries, np.int32)])
        return 0

    def _append(self, vectors: Array) -> None:
        end, old = self.size_bytes + vectors.nbytes, self.buffer
        if end > old.size_bytes - 2 * MARGIN_BYTES:
            self._owned[0] = self._device.memory.take(2 * end)
            self._device.memory.copy(old, 0, self.buffer, 0, self.size_bytes)
            old.release()
        self.buffer.write(vectors.data, offset=MARGIN_BYTES + self.size_bytes)
        self.size_bytes = end


class RaggedKernel:
    """For one arithmetic, set of stages, alignment and shape of result. Use it in the device's block."""

    def __init__(self, device: Device, plan: RaggedPlan, src: View, dst: View) -> None:
        self._device = device
        self._task = Task.of(plan.single(plan.items[0].tolist()), src.shape.channels, dst.shape, border=True)
        # Two images, so that the stride between them counts towards the alignment.
        self._access = find_access(self._task, src, dst._replace(shape=dst.shape._replace(batch=2)))
        self._items_at = ceil_to_multiple(PARAMS_BYTES, device.limits.bind_alignment_bytes)
        self._build(max(map(_open_rows, [sheet.table for sheet in plan.atlas.sheets[:16]])))

    def _build(self, open_rows: int) -> None:
        device, task, access = self._device, self._task, self._access
        plain = plainest(task, access, device.limits, counted=False, ragged=True)
        self.variant = with_open_rows(plain, open_rows, device.limits)
        self._pipeline = Pipeline(device, self.variant)
        self._first_image: Any = self._pipeline.kernel.program["first_image"]
        self._tables = _Tables(device, self.variant, pack_fills(task, access, self.variant))
        self._planned: dict[tuple[int, ...], _Planned] = {}

    def run(self, atlas: TableAtlas, items: Array, frames: Frames, dst: Buffer, slots: range) -> Array | None:
        """Dispatch the items, and say which were too long for it, if any."""
        while sum(map(len, atlas.sheets)) > len(self._tables.directory):
            if rows := self._tables.catch_up(atlas):
                self._build(rows)
        entries = self._tables.directory.take(items[:, Column.X_TABLE : Column.Y_TABLE + 1], axis=0)
        taps, too_long = entries[..., _TAPS], None
        most = int(taps.max())
        iterations = row_iterations(self.variant, most) * most
        if iterations > MAX_ITERATIONS:
            each = row_iterations(self.variant, taps[:, 0].astype(np.int64)) * taps[:, 1]
            too_long = each > MAX_ITERATIONS
            items, entries, taps = items[~too_long], entries[~too_long], taps[~too_long]
            iterations = int(each[~too_long].max(initial=1))
        if len(items):
            image = self._access.dst
            start = image.offset + slots.start * image.strides.batch
            start -= start % self._device.limits.bind_alignment_bytes + MARGIN_BYTES
            end = image.end + (slots.stop - 2) * image.strides.batch + MARGIN_BYTES
            self._pipeline.bind_dst(dst, start, (end - start) & ~15)
            shape = -(-int(taps.sum()) // taps.size), 1 << iterations.bit_length(), image.offset - start
            self._dispatch(items, entries, frames, shape)
        return too_long

    def _dispatch(self, items: Array, entries: Array, frames: Frames, shape: tuple[int, int, int]) -> None:
        apart = len(frames.buffers) > 1
        key = len(items), apart, *shape
        most, params, groups, seconds = self._planned.get(key) or self._plan(key)
        if len(items) > most:
            for first in range(0, len(items), most):
                self._dispatch(items[first : first + most], entries[first : first + most], frames, shape)
            return
        data = b"".join((params, items.tobytes(), entries.tobytes(), frames.geometry))
        pipeline, tables, constants = self._pipeline, self._tables, self._device.memory.take(len(data))
        try:
            constants.write(data)
            constants.handle.bind_to_uniform_block(0, offset=0, size=PARAMS_BYTES)
            constants.handle.bind_to_storage_buffer(0, offset=self._items_at, size=len(data) - self._items_at)
            tables.buffer.handle.bind_to_storage_buffer(3, offset=MARGIN_BYTES, size=tables.size_bytes)
            sources = items[:, Column.FRAME].tolist() if apart else [0]
            for index, source in enumerate(sources):
                buffer, size_bytes = frames.buffers[source]
                pipeline.bind_src(buffer, -MARGIN_BYTES, size_bytes + 2 * MARGIN_BYTES)
                self._first_image.write(index.to_bytes(4, "little"))
                pipeline.dispatch(groups, seconds, barrier=index == len(sources) - 1)
        finally:
            constants.release()

    def _plan(self, key: tuple[int, ...]) -> _Planned:
        count, apart, taps, iterations, dst_offset = key
        limits, dst = self._device.limits, self._access.dst
        access = self._access._replace(dst=dst._replace(shape=dst.shape._replace(batch=count)))
        step = taps / max(self.variant.y_taps, 2)
        cost = estimate(self.variant, access, Geometry(taps, step, taps, step), machine_of(limits))
        strip_rows = max(min(cost.strip_rows, MAX_ITERATIONS // iterations), 1)
        each = access._replace(dst=dst._replace(shape=dst.shape._replace(batch=1))) if apart else access
        grid = make_grid(each, self.variant, strip_rows, limits)._replace(images=count)
        # An item is 64 bytes, and the frames take the other half of the block.
        most = min(instruction_budget(limits) * count // cost.instructions, limits.storage_block_bytes // 128)
        params = pack_params(
            self._task, access, grid, Item(src_offset=MARGIN_BYTES, dst_offset=dst_offset), 0
        )
        if len(self._planned) >= _PLANNED_DISPATCHES:
            self._planned.clear()
        padded = params.ljust(self._items_at, b"\0")
        self._planned[key] = _Planned(
            max(min(int(most), limits.groups), 1), padded, grid.groups, cost.seconds
        )
        return self._planned[key]
