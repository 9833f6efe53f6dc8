"""Quarter turns, as changes to a plan's tables and to its destination's strides.

A plan for the turned frame becomes one for the frame as it lies in memory, which writes a turned view of the
result. So the source is read as quickly as ever, and no kernel knows of turns.
"""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gcscale.core.operand import Operand
from gcscale.core.plan import COLUMN, Plan
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.types import Array, Size

# Pairs of item columns, x and then y.
_TABLES, _CORNERS, _OFFSETS = (
    [COLUMN.x_table, COLUMN.y_table],
    [COLUMN.src_left, COLUMN.src_top],
    [COLUMN.left, COLUMN.top],
)


class Orientation(NamedTuple):
    """A view of an image: its axes mirrored, and then exchanged."""

    mirrors_x: bool
    mirrors_y: bool
    transposes: bool

    def view(self, operand: Operand) -> Operand:
        batch, height, width, channels = operand.shape
        (image, row, pixel, channel), offset = operand.planes[0].strides, 0
        if self.mirrors_y:
            offset, row = (height - 1) * row, -row
        if self.mirrors_x:
            offset, pixel = offset + (width - 1) * pixel, -pixel
        if self.transposes:
            height, width, row, pixel = width, height, pixel, row
        return operand.restrided((batch, height, width, channels), (image, row, pixel, channel), offset)


# For each turn anticlockwise, in degrees: the view of the turned image that is the image as it was.
UNDOING = {
    90: Orientation(False, True, True),
    180: Orientation(True, True, False),
    270: Orientation(True, False, True),
}


def turn_size(size: Size, degrees: int) -> Size:
    return (size[1], size[0]) if degrees % 180 else size


def turn_coordinates(coordinates: Array, degrees: int, size: Size) -> Array:
    """Points (..., 2) or xyxy boxes (..., 4) of an image of `size`, once that is turned anticlockwise."""
    if not degrees:
        return coordinates
    turning, turned = UNDOING[-degrees % 360], np.empty_like(coordinates)
    for axis in (0, 1):
        values = coordinates[..., axis::2]
        place = 1 - axis if turning.transposes else axis
        turned[..., place::2] = size[1 - axis] - values[..., ::-1] if turning[axis] else values
    return turned


def turn_plan(plan: Plan, degrees: int, frame_sizes: Array, canvas: Size) -> list[tuple[Plan, Orientation]]:
    """From a plan for turned frames, plans for the frames as they are, each with its view of the result.

    `frame_sizes` is a row of the turned frames' widths and one of their heights, with one column if they are
    alike. Sums run in another order, which changes nothing in fixed point.
    """
    undoing, arithmetic = UNDOING[degrees], plan.arithmetic
    if undoing.transposes and arithmetic.ordered:
        arithmetic = replace(arithmetic, y_first=not arithmetic.y_first)
    if plan.uniform:
        assert not plan.flip
        x, y = plan.x, plan.y
        left = canvas[1] - plan.left - x.size if undoing.mirrors_x else plan.left
        top = canvas[0] - plan.top - y.size if undoing.mirrors_y else plan.top
        x, y = x.mirrored() if undoing.mirrors_x else x, y.mirrored() if undoing.mirrors_y else y
        if undoing.transposes:
            x, y, left, top = y, x, top, left
        return [(Plan.of(x, y, arithmetic, plan.stages, top, left), undoing)]

    mirrors = plan.tables.packed.get(_Mirrors) or plan.tables.packed.setdefault(_Mirrors, _Mirrors())
    index = mirrors.catch_up(plan.tables)
    # Kernels flip from left to right. Once the axes are exchanged, a flip is another view of the result.
    flipped = plan.items[:, COLUMN.flip] != 0 if undoing.transposes else np.zeros(len(plan.items), bool)
    turned = []
    for flips in sorted(set(flipped.tolist())):
        items, view = plan.items[flipped == flips], undoing._replace(mirrors_x=undoing.mirrors_x != flips)
        for axis in (0, 1):
            plain, mirrored, inputs, outputs = index[items[:, _TABLES[axis]]].T
            items[:, _TABLES[axis]] = mirrored if undoing[axis] else plain
            if undoing[axis]:
                lengths = frame_sizes[axis, items[:, COLUMN.frame] % frame_sizes.shape[1]]
                items[:, _CORNERS[axis]] = lengths - items[:, _CORNERS[axis]] - inputs
            if view[axis]:
                items[:, _OFFSETS[axis]] = canvas[1 - axis] - items[:, _OFFSETS[axis]] - outputs
        if undoing.transposes:
            items[:, COLUMN.flip] = 0
            for pair in (_TABLES, _CORNERS, _OFFSETS):
                items[:, pair] = items[:, pair[::-1]]
        turned.append((Plan(mirrors.store, items, arithmetic, plan.stages, plan.widens), view))
    return turned


class _Mirrors:
    """A store with each table of another, and its mirror image."""

    def __init__(self) -> None:
        self.store, self._lock = TableStore(), threading.Lock()
        # For each of the other's tables: its number here, its mirror's, its inputs and its outputs.
        self._index, self._batches = np.empty((0, 4), np.int64), 0

    def catch_up(self, original: TableStore) -> Array:
        with self._lock:
            for batch in original.batches[self._batches :]:
                self._index = np.concatenate([self._index, self._add(batch)])
                self._batches += 1
            return self._index

    def _add(self, batch: TableBatch) -> Array:
        """Gives its rows of the index. Mirroring a batch also reverses the order of its tables."""
        outputs, inputs, numbers = batch.outputs, batch.inputs, np.arange(len(batch))
        mirror = TableBatch(batch.table.mirrored(), outputs[-1] - outputs[::-1], inputs[-1] - inputs[::-1])
        plain, mirrored = self.store.add(TableBatch(batch.table, outputs, inputs)), self.store.add(mirror)
        return np.stack([plain + numbers, mirrored + numbers[::-1], np.diff(inputs), np.diff(outputs)], 1)
