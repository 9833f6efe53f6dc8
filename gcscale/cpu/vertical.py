"""The vertical pass of a table: its cost, and its record."""

import numpy as np

from gcscale.cpu import jit
from gcscale.cpu.axis import Axis
from gcscale.cpu.passes import Pass
from gcscale.cpu.records import Packed, address
from gcscale.cpu.vector import lines
from gcscale.cpu.vector.sums import Product, Sum

# Processors prefetch only so many rows at once. Past `_MOST_TAPS`, sums are made in chunks.
_MOST_TAPS, _CHUNK_TAPS = 32, 16


def cycles(axis: Axis, spec: Sum) -> float:
    """For one element of one output row."""
    step = (0.3 + 0.5 * spec.limbs) if spec.paired else 0.5 if spec.src.size_bytes < 4 else 0.9
    step += 0.4 * (spec.product is Product.INT)
    return (spec.steps(axis.taps) * step + 0.5 + 0.25 * spec.dst.size_bytes) / spec.lanes


def pack(axis: Axis, step: Pass, channels: int, fill: tuple[float, ...]) -> Packed:
    key = ("down", step, channels, fill)
    if key not in axis.forms:
        axis.forms[key] = _pack(axis, step, channels, fill)
    return axis.forms[key]


def _pack(axis: Axis, step: Pass, channels: int, fill: tuple[float, ...]) -> Packed:
    targets = None
    if not axis.ascending:  # the ring only moves down, so outputs are made in the order of their rows
        targets = np.argsort(axis.starts, kind="stable").astype(np.int32)
        axis = axis.reordered(targets)
    fields = axis.fields(step, channels, fill)
    rows, firsts = np.empty(axis.read, np.int32), np.empty(axis.size, np.int32)
    jit.native("tables", "list_rows", 5)(
        address(axis.starts), axis.size, axis.taps, address(rows), address(firsts)
    )
    carried = axis.taps > _MOST_TAPS
    routine = jit.routine(lines.down, step.sum, unrolled(step.sum, axis.taps), "outside" in fields, carried)
    chunk = _CHUNK_TAPS if carried else axis.taps
    return Packed(
        routine=routine, inputs=axis.read, starts=firsts, rows=rows, targets=targets, chunk=chunk, **fields
    )


def unrolled(spec: Sum, taps: int) -> int:
    """The steps to compile in: those of bilinear and bicubic enlarging, where loops would dominate."""
    steps = spec.steps(taps)
    return steps if steps in (spec.steps(2), spec.steps(4)) else 0
