"""WALK_TEAM: which tasks it can run, and how its teams divide a row. See shaders/team.glsl."""

from typing import NamedTuple

import numpy as np

from gcscale.core.plan import Precision
from gcscale.core.tables import AxisTable, greatest
from gcscale.core.types import Array
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant


class Teams(NamedTuple):
    width: int  # output pixels of a row that one team makes
    size: int  # invocations in it
    in_group: int

    def outputs(self, access: Addressing) -> int:
        """Elements of each output row that a group makes."""
        return self.in_group * self.width * access.pixel_elements

    def groups(self, access: Addressing) -> tuple[int, int]:
        """Those that cover a row, and those that cover the images."""
        return -(-access.dst.shape.width // self.width), -(-access.images // self.in_group)


def suits_teams(task: Task, access: Addressing) -> bool:
    """Whether the task may filter down first, and its rows are just runs of elements."""
    free = task.arithmetic.precision is Precision.FLOAT and not task.arithmetic.ordered
    plain = task.fills is None and task.channels_are_independent
    dense = access.src.strides.width == access.pixel_elements * access.element_bytes
    return free and plain and dense and access.interleaved and task.x.ascending


def evenly(access: Addressing, x_taps: int, x_step: float, group: int, unit: int) -> Teams | None:
    """The teams for a table with even steps, if one output's taps fit a group."""
    count, width = access.pixel_elements, access.dst.shape.width
    room = unit * (group - 1) - (x_taps + 1) * count
    if room < 0:
        return None
    stretches = -(-width // (int(room / (x_step * count)) + 1))
    share = -(-width // stretches)
    pixels = max(min(int((share - 1) * x_step) + x_taps, round(width * x_step)), x_taps)
    size = -(-pixels * count // unit)
    return Teams(share, size, min(group // size, access.images))


def fitted(x: AxisTable, access: Addressing, variant: Variant, even: Teams) -> Teams:
    """The teams for the table itself. They make no more outputs than the `even` ones."""
    count, width = access.pixel_elements, even.width
    group, unit = variant.local_size_x, variant.columns * variant.channels
    while True:
        lefts = np.arange(0, x.size, width)
        ends = x.starts.take(lefts + (width - 1), mode="clip") + x.taps
        size = greatest((ends * count + (unit - 1)) // unit - x.starts[lefts] * count // unit)
        if size <= group:
            return Teams(width, size, min(group // size, even.in_group))
        width = max(width * group // size, 1)


def staged_vectors(open_rows: int, strip_rows: int, source_rows: int) -> int:
    """What a strip reads of a scattering table: a header for each output it walks, and each row's weights."""
    return strip_rows + open_rows - 1 + -(-open_rows // 4) * source_rows


def fitted_strip(firsts: Array, ends: Array, variant: Variant, strip_rows: int) -> int:
    """The longest strip, up to `strip_rows`, that the variant can stage wherever it starts; or else 0."""
    strip_rows = min(strip_rows, len(firsts))
    while strip_rows:
        source_rows = greatest(ends[strip_rows - 1 :] - firsts[: len(firsts) - strip_rows + 1])
        if staged_vectors(variant.y_taps, strip_rows, source_rows) <= variant.team_staged:
            break
        strip_rows -= 1
    return strip_rows
