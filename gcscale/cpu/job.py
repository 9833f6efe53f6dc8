"""A list of parts for the driver: how it is cut into units of work, and run."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gcscale.core.types import Array
from gcscale.cpu import jit, pool, records
from gcscale.cpu.ends import View
from gcscale.cpu.pipeline import Pipeline, Task
from gcscale.cpu.records import Arrays, Layout, Part, Record, Routines, address

_WAKE_CYCLES = 11_000  # what each further thread costs the caller
_LEAST_UNIT_CYCLES = 10_000
_UNITS = 12  # for each thread, so that they finish together
_FILL_BYTES_PER_CYCLE = 24
_NO_LAYOUT = tuple(Layout())


class Rectangle(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def _useful_threads(cycles: float) -> int:
    """Where the time, cycles / threads + threads * _WAKE_CYCLES, is least."""
    return int(math.sqrt(cycles / _WAKE_CYCLES + 0.25) + 0.5)


def arrays_of(pipeline: Pipeline, src: View, dst: View, by_plane: bool) -> Arrays:
    (images, _, _, channels), (_, height, width, _) = dst.shape, src.shape
    return Arrays(
        images,
        channels if by_plane else 1,
        src.end,
        src.strides[0],
        src.strides[3],
        src.strides[1],
        pipeline.src.pixel,
        pipeline.src.channel,
        height,
        width,
        dst.strides[0],
        dst.strides[3],
        dst.strides[1],
        pipeline.dst.pixel,
        pipeline.dst.channel,
    )


class Job:
    """Add parts, `seal`, then run any number of times. `owners` hold what the parts point to."""

    def __init__(self) -> None:
        self.variant, self.cycles = "fill", 0.0
        self.owners: list[object] = []
        self._tasks: list[tuple[Arrays, Task, tuple[int, ...]]] = []
        self._fill: tuple[Array, Routines] | None = None

    def add(
        self, arrays: Arrays, task: Task, area: Rectangle, dst: int = 0, src: tuple[int, int, int] = (0, 0, 0)
    ) -> None:
        """`dst` is an offset, and `src` an offset, a row and a column."""
        top, bottom, left, right = area
        dst += top * arrays.dst_row + left * arrays.dst_pixel
        self._tasks.append((arrays, task, (*src, dst, bottom - top, right - left)))
        self.owners.append(task.constants)
        self.cycles += task.cycles * arrays.images * arrays.planes

    def add_fill(
        self, pipeline: Pipeline, arrays: Arrays, whole: Rectangle, content: Rectangle, dst: int = 0
    ) -> None:
        """Fill what `content` leaves of `whole`, which is the same rectangle at every call."""
        for area in _margins(whole, content):
            line, routines = self._fill = self._fill or pipeline.fill_line(whole.right - whole.left)
            row_cycles = 15 + (area.right - area.left) * routines.result_bytes / _FILL_BYTES_PER_CYCLE
            task = Task(routines, row_cycles * (area.bottom - area.top), 1, 0, "fill")
            self.add(arrays, task, area, dst, (address(line), 0, 0))

    def seal(self) -> None:
        threads = _useful_threads(self.cycles)
        share = unit = self.cycles
        if threads > 1:
            share /= min(threads, pool.thread_limit())
            unit = max(_LEAST_UNIT_CYCLES, share / _UNITS)
        fields: list[int] = []
        for arrays, task, area in self._tasks:
            fields += arrays
            fields += task.routines
            fields += (*area, _band(task, area[-2], unit, share), *_NO_LAYOUT)
        parts, self._tasks = Record(fields), []
        self._record = Record((parts.address, len(fields) // len(Part._fields), 0, 0), parts)
        jit.native("threads", "lay_out", 1)(self._record.address)
        _, _, units, self._scratch_bytes = records.Job._make(self._record.fields)
        self._threads = max(1, min(units, threads))

    def run(self, src: int, dst: int) -> None:
        """Given the addresses of the arrays' first elements. Safe from many threads at once."""
        pool.run(self._record.address, src, dst, self._scratch_bytes, self._threads)


def _band(task: Task, rows: int, unit_cycles: float, share_cycles: float) -> int:
    """Rows in a unit: whole images, or whole groups of rows, but no more than one thread's share."""
    if unit_cycles >= task.cycles:
        return rows * int(unit_cycles / task.cycles)
    count = max(int(rows * unit_cycles / task.cycles) + 1, 2 * task.restart)
    count += -count % task.group
    share = rows * share_cycles / task.cycles
    return count if share >= 4 * count else math.ceil(share / math.ceil(share / count))


def _margins(whole: Rectangle, content: Rectangle) -> Iterator[Rectangle]:
    """What `content`, which lies in `whole` or is empty, leaves of it."""
    top, bottom, left, right = content
    if top >= bottom or left >= right:
        yield whole
        return
    if whole.top < top:
        yield Rectangle(whole.top, top, whole.left, whole.right)
    if whole.left < left:
        yield Rectangle(top, bottom, whole.left, left)
    if right < whole.right:
        yield Rectangle(top, bottom, right, whole.right)
    if bottom < whole.bottom:
        yield Rectangle(bottom, whole.bottom, whole.left, whole.right)
