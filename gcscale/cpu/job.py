"""A plan as a list of parts for the driver, for arrays of given strides."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.plan import Plan
from gcscale.core.types import Array
from gcscale.cpu import ends, jit, pool, records
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import View
from gcscale.cpu.pipeline import Choice, Pipeline, Work, pipeline_for
from gcscale.cpu.records import Part, address

_THREAD_CYCLES = 40_000  # with less than this each, another thread does not pay
_UNIT_CYCLES = 30_000
_UNITS = 12  # for each thread, so that they finish together
_TILE_BYTES = 600_000  # rows in flight stay in the second-level cache
_FILL_BYTES_PER_CYCLE = 24


class Rectangle(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


class Job:
    """Parts that are ready to run. It keeps `owners`, which hold whatever the parts point to."""

    def __init__(
        self, parts: Sequence[Sequence[int]] | Array, cycles: float, owners: Any, variant: str = ""
    ) -> None:
        self._owners, self.variant, self.cycles = owners, variant, cycles
        self._parts = np.array(parts, np.int64)
        self._record = np.array(records.Job(address(self._parts), len(parts)), np.int64)
        self._address = address(self._record)
        jit.native("threads", "lay_out", 1)(self._address)
        record = records.Job(*self._record.tolist())
        self._scratch_bytes = record.scratch_bytes
        self._threads = max(1, min(record.units, int(cycles // _THREAD_CYCLES)))

    def run(self, src: int, dst: int) -> None:
        """Given the addresses of the arrays' first elements. Safe from many threads at once."""
        pool.run(self._address, src, dst, self._scratch_bytes, self._threads)


def unit_cycles(cycles: float) -> float:
    """How large to make the units of a job."""
    return (
        cycles if cycles < 2 * _THREAD_CYCLES else max(_UNIT_CYCLES, cycles / (_UNITS * pool.thread_limit()))
    )


def band(rows: int, cycles: float, unit: float, choice: Choice, taps: int) -> int:
    """Rows in a unit, where `rows` of them take `cycles`: whole images, or whole groups of rows."""
    if unit >= cycles:
        return rows * int(unit / cycles)
    count, group = int(rows * unit / cycles) + 1, choice.method.group
    if choice.route is not None and not choice.route.y_first:
        # A unit that does not follow on from the last must fill the ring anew.
        return max(count, min(2 * (taps + group), (rows + 1) // 2))
    return count + -count % group


def margins(whole: Rectangle, content: Rectangle) -> Iterator[Rectangle]:
    """What `content`, which lies in `whole` or is empty, leaves of it."""
    top, bottom, left, right = content
    if top >= bottom or left >= right:
        yield whole
    elif content != whole:
        around = [(whole.top, top, *whole[2:]), (bottom, whole.bottom, *whole[2:])]
        around += [(top, bottom, whole.left, left), (top, bottom, right, whole.right)]
        yield from (Rectangle(*it) for it in around if it[0] < it[1] and it[2] < it[3])


def placed(pipeline: Pipeline, src: View, dst: View, by_plane: bool) -> dict[str, int]:
    """The fields of a part that follow from the arrays."""
    return {
        "images": dst.shape[0],
        "planes": dst.shape[3] if by_plane else 1,
        "src_end": src.end,
        "src_image": src.strides[0],
        "src_plane": src.strides[3],
        "src_row": src.strides[1],
        "src_pixel": pipeline.src.pixel,
        "src_channel": pipeline.src.channel,
        "src_height": src.shape[1],
        "src_width": src.shape[2],
        "dst_image": dst.strides[0],
        "dst_plane": dst.strides[3],
        "dst_row": dst.strides[1],
        "dst_pixel": pipeline.dst.pixel,
        "dst_channel": pipeline.dst.channel,
        "constants": pipeline.constants,
    }


def _tiles(x: Axis, y: Axis, choice: Choice) -> int:
    """How many strips of columns to make, so that each one's rows in flight stay in cache."""
    if (route := choice.route) is None:
        return 1
    taps, group = min(y.taps, 32), choice.method.group
    if route.y_first:
        size = x.span * (taps * route.loaded_bytes + group * route.middle_bytes)
    else:
        size = x.size * (taps + group) * route.middle_bytes + x.span * group * route.loaded_bytes * bool(
            route.load
        )
    return max(1, min(-(-size // _TILE_BYTES), x.size // 16, x.span // (2 * x.taps)))


def plan_job(plan: Plan, src: View, dst: View, window: Rectangle | None = None) -> Job:
    """The job that writes `window` of each image, by default all. Results do not depend on the window."""
    by_plane = src.is_planar and dst.is_planar and not ends.mixes_channels(plan.stages)
    pipeline = pipeline_for(plan.arithmetic, plan.stages, src.pixels(by_plane), dst.pixels(by_plane))
    common = placed(pipeline, src, dst, by_plane)
    count = common["images"] * common["planes"]
    window = window or Rectangle(0, dst.shape[1], 0, dst.shape[2])
    if not count or window.top >= window.bottom or window.left >= window.right:
        return Job([], 0, None, "empty")
    parts: list[Part] = []
    owners: list[object] = [pipeline]

    def add(area: Rectangle, work: Work, **fields: int) -> None:
        size = {"rows": area.bottom - area.top, "columns": area.right - area.left}
        offset = area.top * dst.strides[1] + area.left * dst.strides[2]
        parts.append(Part(dst=offset, **size, **fields, **common, **work._asdict()))

    top, left = max(plan.top, window.top), max(plan.left, window.left)
    content = Rectangle(
        top, min(plan.top + plan.y.size, window.bottom), left, min(plan.left + plan.x.size, window.right)
    )
    cycles, variant = 0.0, "fill"
    if top < content.bottom and left < content.right:
        x, y = pipeline.axis(plan.x, vertical=False), pipeline.axis(plan.y, vertical=True)
        choice, rows, columns = pipeline.choose(x, y), content.bottom - top, content.right - left
        each = choice.cycles * rows * columns / (x.size * y.size)
        x, y = (
            x.part(left - plan.left, content.right - plan.left),
            y.part(top - plan.top, content.bottom - plan.top),
        )
        cycles, tiles, variant = each * count, _tiles(x, y, choice), describe(choice)
        rows_in_unit = band(rows, each / tiles, unit_cycles(cycles), choice, y.taps * y.size // y.read)
        for tile in range(tiles):
            start, end = columns * tile // tiles, columns * (tile + 1) // tiles
            strip = x.part(start, end)
            owners += strip, y
            area = content._replace(left=left + start, right=left + end)
            add(area, pipeline.work(strip, y, choice), band=rows_in_unit, channels=pipeline.channels)
    if areas := list(margins(window, content)):
        line, work = pipeline.fill_line(dst.shape[2])
        owners.append(line)
        for area in areas:
            row_cycles = fill_cycles(area, work)
            cycles += row_cycles * (area.bottom - area.top) * count
            rows_in_unit = int(_UNIT_CYCLES / row_cycles) + 1
            add(area, work, band=rows_in_unit, channels=pipeline.dst.channels, src=address(line))
    return Job(parts, cycles, owners, variant)


def fill_cycles(area: Rectangle, work: Work) -> float:
    """For one row."""
    return 20 + (area.right - area.left) * work.result_bytes / _FILL_BYTES_PER_CYCLE


def describe(choice: Choice) -> str:
    """The name of a variant: each pass in turn, with its arithmetic."""
    if (route := choice.route) is None:
        return choice.method.name
    across = f"{choice.method.name}:{route.across.sum.product.name.lower()}"
    down = f"rows:{route.down.sum.product.name.lower()}"
    return f"{down} {across}" if route.y_first else f"{across} {down}"
