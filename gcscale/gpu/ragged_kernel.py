"""The shader and the device-side tables that serve every ragged plan of one kind."""

import weakref
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gcscale.core.plan import COLUMN, Plan
from gcscale.core.table_store import TableStore
from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gles.device import Device
from gcscale.gles.launch import Pipeline
from gcscale.gles.memory import Buffer
from gcscale.gles.overlap import Overlap
from gcscale.gpu.frame import Sources
from gcscale.gpu.plan.addressing import find_addressing
from gcscale.gpu.plan.choice import ragged_variant
from gcscale.gpu.plan.cost import MAX_ITERATIONS, estimate, row_iterations
from gcscale.gpu.plan.grid import make_grid
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.packing import PARAMS_BYTES, Item, pack_fills, pack_params
from gcscale.gpu.plan.schedule import instruction_budget
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.task import Task
from gcscale.gpu.ragged_tables import TAPS, DeviceAtlas, open_rows

_PLANNED_DISPATCHES = 256
_USUAL_STRIP = 32  # rows: while the atlas's longest table allows these, no call looks for its own longest
_UPLOADS = 4


class _Planned(NamedTuple):
    most_items: int
    params: bytes  # padded to where the items may start
    groups: tuple[int, int, int]
    seconds: float
    dst_start: int
    dst_bytes: int


class _Uploads:
    """Buffers that are written in turn: rewriting the one that a dispatch is reading would stall the GPU."""

    def __init__(self, device: Device) -> None:
        self._device, self._buffers, self._last = device, deque[Buffer](), b""
        weakref.finalize(self, lambda buffers: list(map(device.drop, buffers)), self._buffers).atexit = False

    def write(self, data: bytes) -> Buffer:
        buffers = self._buffers
        if data is self._last:
            return buffers[-1]
        self._last = b""
        if len(buffers) == _UPLOADS and buffers[0].size_bytes >= len(data):
            buffers.rotate(-1)
            buffers[-1].handle.mglo.write(data, 0)  # no shader writes these, so no barrier is needed
        else:
            if len(buffers) == _UPLOADS:
                buffers.popleft().release()
            buffers.append(self._device.memory.take(2 * len(data)))
            buffers[-1].write(data)
        self._last = data
        return buffers[-1]


# Of a run: the number of its items, their mean taps, a bound on their loops, and its slots.
_Shape = tuple[int, int, int, range]
_Step = tuple[_Planned, bytes, Buffer | None]  # a dispatch, its parameters and items, and its source


class Batch:
    """Dispatches that are ready to run, and the items that were too long for them, if any."""

    __slots__ = ("_atlas", "_data", "_pipeline", "_steps", "_uploads", "seconds", "too_long")

    def __init__(self, kernel: "RaggedKernel", steps: list[_Step], too_long: Array | None) -> None:
        self._pipeline, self._atlas, self._uploads = kernel.pipeline, kernel.atlas, kernel.uploads
        self._steps, self.too_long = steps, too_long
        # All are uploaded at once: a write between two dispatches would keep them from overlapping.
        self._data = b"".join([step[1] for step in steps])
        self.seconds = sum([step[0].seconds for step in steps])

    def run(self, src: Buffer, dst: Buffer, overlap: Overlap | None = None) -> None:
        """`src` holds the frames that have no buffer of their own. Call it inside the device's block."""
        if not self._steps:
            return
        if overlap:
            overlap.end()
        device, pipeline, atlas = dst.memory.device, self._pipeline, self._atlas
        device.last_dispatch, limit = None, device.limits.storage_block_bytes
        constants = self._uploads.write(self._data).handle.mglo
        atlas.buffer.handle.mglo.bind_to_storage_buffer(3, MARGIN_BYTES, atlas.size_bytes)
        end = 0
        for (_, params, groups, seconds, dst_start, dst_bytes), data, source in self._steps:
            start, end = end, end + len(data)
            constants.bind_to_uniform_block(0, start, PARAMS_BYTES)
            constants.bind_to_storage_buffer(0, start + len(params), end - start - len(params))
            pipeline.bind_src(source or src, -MARGIN_BYTES, min((source or src).size_bytes, limit))
            pipeline.bind_dst(dst, dst_start, dst_bytes)
            pipeline.dispatch(groups, seconds, barrier=end == len(self._data))


class RaggedKernel:
    """For one arithmetic, set of stages, alignment and shape of result. Create it in the device's block."""

    def __init__(self, device: Device, plan: Plan, src: View, dst: View, rows: int = 0) -> None:
        """It takes tables that keep `rows` rows open, or as many as the plan's seem to."""
        self._device, self.uploads = device, _Uploads(device)
        first = plan.single(0)
        task = self._task = Task.of(first, src.shape.channels, dst.shape, border=True)
        # Two images, so that the stride between them counts towards the alignment.
        access = self._access = find_addressing(task, src, dst._replace(shape=dst.shape._replace(batch=2)))
        if plan.widens:
            rows = max(rows, open_rows(first.x), open_rows(first.y))
        else:
            rows = max(rows, *[sheet.table.taps for sheet in plan.tables.batches])
        # The first items stand for those to come.
        enlarges = sum([sheet.table.size - sheet.table.src_size for sheet in plan.tables.batches]) > 0
        self.variant = ragged_variant(
            task, access, rows, device.limits, widens=plan.widens, enlarges=enlarges
        )
        self.pipeline = Pipeline(device, self.variant)
        self.atlas = DeviceAtlas(device, self.variant, pack_fills(task, access, self.variant))
        self._planned: dict[tuple[object, ...], _Planned] = {}

    def prepare(self, atlas: TableStore, items: Array, sources: Sources, slots: range) -> Batch:
        """Any thread may. It needs the device only for new tables, which may raise TooManyRowsError."""
        if len(atlas.batches) > self.atlas.sheets:
            with self._device:
                self.atlas.catch_up(atlas)
        items = items[:, : COLUMN.flip]
        entries = self.atlas.directory.take(items[:, COLUMN.x_table : COLUMN.y_table + 1], axis=0)
        most, too_long = self.atlas.most_taps, None
        iterations = row_iterations(self.variant, most) * most
        if iterations * _USUAL_STRIP > MAX_ITERATIONS:
            each = row_iterations(self.variant, entries[:, 0, TAPS].astype(np.int64)) * entries[:, 1, TAPS]
            fits = each <= MAX_ITERATIONS
            iterations = int(each.max(initial=1, where=fits))
            if not fits.all():
                items, entries, too_long = items[fits], entries[fits], ~fits
        steps: list[_Step] = []
        if len(items):
            taps = -(-int(np.add.reduce(entries.ravel()[TAPS::4])) // (2 * len(items)))
            shape = len(items), taps, 1 << iterations.bit_length(), slots
            planned = self._planned.get((len(items), shape)) or self._plan(len(items), shape)
            if sources.buffer_of_frame is None and len(items) <= planned.most_items:
                data = b"".join((planned.params, items.tobytes(), entries.tobytes(), sources.records))
                steps.append((planned, data, sources.buffers[0]))
            else:
                steps += self._parted(items, entries, sources, shape, planned.most_items)
        return Batch(self, steps, too_long)

    def _parted(
        self, items: Array, entries: Array, sources: Sources, shape: _Shape, most: int
    ) -> Iterator[_Step]:
        """A dispatch for each buffer's items, or several. Each is told of its own frames alone."""
        frames = items[:, COLUMN.frame]
        records = np.frombuffer(sources.records, "V16").take(frames)
        places = (
            [0] * len(items) if sources.buffer_of_frame is None else sources.buffer_of_frame[frames].tolist()
        )
        members: dict[int, list[int]] = {}
        for index, place in enumerate(places):
            members.setdefault(place, []).append(index)
        for place, indices in members.items():
            for first in range(0, len(indices), most):
                own = indices[first : first + most]
                planned, named = (
                    self._planned.get((len(own), shape)) or self._plan(len(own), shape),
                    items[own],
                )
                named[:, COLUMN.frame] = range(len(own))
                data = b"".join(
                    (planned.params, named.tobytes(), entries[own].tobytes(), records[own].tobytes())
                )
                yield planned, data + bytes(-len(data) % len(planned.params)), sources.buffers[place]

    def _plan(self, count: int, shape: _Shape) -> _Planned:
        """For `count` of a run's items. The run's dispatches overlap, so its strips suit them all."""
        total, taps, iterations, slots = shape
        limits, image = self._device.limits, self._access.dst
        run, access = (
            self._access._replace(dst=image._replace(shape=image.shape._replace(batch=batch)))
            for batch in (total, count)
        )
        step = taps / max(self.variant.y_taps, 2)
        cost = estimate(self.variant, run, TableStats(taps, step, taps, step), limits.profile)
        # Where items shrink much, some have several times the mean's work, and would finish late.
        strip_rows = -(-cost.strip_rows * 2 // 3) if taps > 4 else cost.strip_rows
        strip_rows = max(min(strip_rows, MAX_ITERATIONS // iterations), 1)
        strips = cost._replace(strip_rows=strip_rows, tapered=self.variant.walk.shares_rows)
        grid = make_grid(access, self.variant, strips, limits)
        # An item is 64 bytes, and the frames take part of the other half of the block.
        most = min(instruction_budget(limits) * total // cost.instructions, limits.storage_block_bytes // 128)
        start = image.offset + slots.start * image.strides.batch
        start -= start % limits.bind_alignment_bytes + MARGIN_BYTES
        end = image.end + (slots.stop - 2) * image.strides.batch + MARGIN_BYTES
        params = pack_params(self._task, access, grid, Item(dst_offset=image.offset - start), 0)
        if len(self._planned) >= _PLANNED_DISPATCHES:
            self._planned.clear()
        planned = self._planned[count, shape] = _Planned(
            max(min(int(most), limits.groups), 1),
            params.ljust(ceil_to_multiple(PARAMS_BYTES, limits.bind_alignment_bytes), b"\0"),
            grid.groups,
            cost.seconds * count / total,
            start,
            (end - start) & ~15,
        )
        return planned
