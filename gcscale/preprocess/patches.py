"""A tensor of patches, as vision transformers take it.

The kernels see it through a strided view, as a batch of small images: see `core/derived/patch_plan.py`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcscale.core.derived.patch_plan import PatchGrid
from gcscale.core.errors import ArgumentError
from gcscale.core.operand import Operand
from gcscale.core.tables import least
from gcscale.core.types import Array
from gcscale.preprocess.arguments import parse_count, parse_fields, parse_flag


@dataclass(frozen=True)
class Patches:
    grid: PatchGrid
    repeat: int  # how often each is stored, for a model that takes a still as frames of a video
    order: str  # of a patch's axes, the slowest first: channel, time, y and x
    count: int | None  # of each image's patches, with the padding; None to join all images' end to end
    flat: bool  # whether a patch is one axis of the tensor, or (channels * repeat, size, size)

    @property
    def size(self) -> int:
        return self.grid.size

    def grids(self, lengths: Array) -> Array:
        """The columns and rows of patches that pictures of these sizes have."""
        grids = self.grid.room(lengths)
        if self.count is not None and np.count_nonzero(grids[0] * grids[1] > self.count):
            index = int(grids.prod(axis=0).argmax())
            raise ArgumentError(
                f"image {index} has {grids[:, index].prod()} patches, over the count of {self.count}; "
                "scale it down, as the rule fill_patches does"
            )
        return grids

    def shape(self, grids: Array, channels: int) -> tuple[int, ...]:
        patch = (channels * self.repeat, self.size, self.size)
        batch = (int(grids[0] @ grids[1]),) if self.count is None else (grids.shape[1], self.count)
        return (*batch, math.prod(patch)) if self.flat else (*batch, *patch)

    def images(self, grids: Array) -> tuple[int, int, int]:
        """How many patches the tensor has, and their height and width."""
        return (
            int(grids[0] @ grids[1]) if self.count is None else grids.shape[1] * self.count,
            self.size,
            self.size,
        )

    def positions(self, columns: int, rows: int) -> Array:
        """The column and the row of each patch of a picture, in the order that they are stored."""
        return np.array(np.divmod(self.grid.slots(columns, rows).ravel().argsort(), columns)[::-1])

    def slots(self, lengths: Array, grids: Array) -> tuple[Array, Array | None, Array | None]:
        """Each picture's first slot; and, if there are any, the slots of patches that are all padding,
        and the spare slots."""
        counts, spare = grids[0] * grids[1], None
        if self.count is None:
            firsts = counts.cumsum() - counts
        else:
            firsts = np.arange(0, len(counts) * self.count, self.count)
            spare = (np.arange(self.count) >= counts[:, None]).ravel().nonzero()[0]
        if self.grid.step == self.size or least(lengths - grids * self.size) > -self.size:
            return firsts, None, spare
        padding, touched = list[Array](), -(-lengths // self.size)
        for index in sorted(set((touched != grids).nonzero()[1].tolist())):
            slots, (columns, rows) = (
                firsts[index] + self.grid.slots(*grids[:, index].tolist()),
                touched[:, index],
            )
            padding += slots[rows:].ravel(), slots[:rows, columns:].ravel()
        return firsts, np.concatenate(padding), spare

    def view(self, channels: int, tensor: Operand) -> Operand:
        """As a batch of small images, with a plane for each repeat. `tensor` was opened as channels-first."""
        (slots, rows, _, images), strides = tensor.shape, tensor.planes[0].strides
        times = range(self.repeat)
        if not self.flat:
            shape = (slots, self.size, self.size, channels)
            return tensor.restrided(
                shape, (*strides[:3], strides[3] * self.repeat), *[time * strides[3] for time in times]
            )
        if images > 1 and strides[3] != rows * strides[1]:
            raise ArgumentError(
                "out has gaps between its images, so it cannot take patches; pass a dense one"
            )
        lengths = {"c": channels, "t": self.repeat, "y": self.size, "x": self.size}
        steps, step = {}, strides[2]
        for axis in reversed(self.order):
            steps[axis], step = step, step * lengths[axis]
        shape = (images * rows, self.size, self.size, channels)
        return tensor.restrided(
            shape, (strides[1], steps["y"], steps["x"], steps["c"]), *[time * steps["t"] for time in times]
        )


def parse_patches(given: Any, multiple: int | None) -> Patches:
    defaults = {"merge": 1, "repeat": 1, "order": "ctyx", "count": None, "flat": True}
    fields = parse_fields("patches", given, "size", defaults)
    size, merge, repeat = (parse_count(f"patches' {key}", fields[key]) for key in ("size", "merge", "repeat"))
    count = None if fields["count"] is None else parse_count("patches' count", fields["count"])
    order, flat = fields["order"], parse_flag("patches' flat", fields["flat"])
    if not isinstance(order, str) or sorted(order) != sorted("ctyx"):
        raise ArgumentError(f"patches' order is {order!r}; give the letters c, t, y and x, the slowest first")
    if not flat and (order != "ctyx" or count is not None):
        raise ArgumentError("patches that are not flat have the order 'ctyx', and no count")
    return Patches(PatchGrid(size, merge, math.lcm(size * merge, multiple or 1)), repeat, order, count, flat)
