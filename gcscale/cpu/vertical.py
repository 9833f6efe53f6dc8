"""The vertical pass of a table: its routine, its record and its cost."""

import numpy as np

from gcscale.cpu import jit
from gcscale.cpu.axis import Axis, Border, Form
from gcscale.cpu.passes import Pass
from gcscale.cpu.records import Filter, Record, address
from gcscale.cpu.specs import Product, Sum

# More rows than this at once crowd each other out of the cache. Their sums are made in chunks.
MOST_TAPS = 32
_CHUNK_TAPS = 16


def form(axis: Axis, step: Pass, channels: int, border: Border) -> Form:
    targets, spec = None, step.sum
    if not axis.ascending:  # the ring only moves down, so outputs are made in the order of their rows
        targets = np.argsort(axis.starts, kind="stable").astype(np.int32)
        axis = axis.reordered(targets)
    weights, carried = axis.weights(step, channels, border), axis.taps > MOST_TAPS
    lists = np.empty(axis.size + axis.read, np.int32)
    firsts = address(lists)
    rows = firsts + 4 * axis.size
    jit.native("tables", "list_rows", 5)(address(axis.starts), axis.size, axis.taps, rows, firsts)
    record = Filter(
        *weights.fields(),
        jit.routine("lines.down", spec, unrolled(spec, axis.taps), weights.outside is not None, carried),
        firsts,
        axis.read,
        rows=rows,
        targets=0 if targets is None else address(targets),
        chunk=_CHUNK_TAPS if carried else axis.taps,
    )
    each = 1.3 if spec.paired else 1.1 if spec.src.size_bytes < 4 else 1.75
    return Form(
        Record(record, weights, lists, targets), (weights.steps * each + 0.55) / spec.lanes, 1, "rows"
    )


def prepare(spec: Sum, bordered: bool) -> None:
    """Compile every routine that `form` may choose."""
    for steps in (0, *unrollings(spec)):
        jit.prepare("lines.down", spec, steps, bordered, False)
    jit.prepare("lines.down", spec, 0, bordered, True)


def unrollings(spec: Sum) -> tuple[int, ...]:
    """The counts of steps to compile in: those of bilinear and bicubic, where loops would dominate."""
    if spec.product is Product.STRICT:  # areas at modest ratios
        return (2, 3)
    return (1, 2) if spec.paired else (2,) if spec.product_shift else (2, 4)


def unrolled(spec: Sum, taps: int) -> int:
    steps = spec.steps(taps)
    return steps if steps in unrollings(spec) else 0
