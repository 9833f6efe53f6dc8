"""Building many tables of one rule as a few batches. `core/rule.py` says what a stack is."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.rule import AxisRule, Outputs, Rule
from gcscale.core.store.table_store import TableBatch
from gcscale.core.tables import AxisTable, Taps, least
from gcscale.core.types import Array, BorderMode

# Tables share a batch if their taps lie between the same two of these, so padding adds a quarter at most.
_TAP_CLASSES = np.array([4, 8, 12, *(16 * 1.25 ** np.arange(64)).astype(np.int64)])
_BATCH_WEIGHTS = 1 << 16  # so that the work on a batch stays in the processor's cache
_STEEP = 16  # inputs for each output


class TableRequest(NamedTuple):
    """Arrays with an entry for each table."""

    src_size: Array
    size: Array
    first: Array  # only `kept` outputs from this one are built
    kept: Array
    # Only `inside` pixels can be read, and the input starts `shift` after the first. The rest is border.
    shift: Array
    inside: Array
    # Where a box starts and ends in the input, with fractions. Only for the rules of conventions with boxes.
    low: Array | None = None
    high: Array | None = None

    @property
    def extent(self) -> Array:
        """The length that is resized to `size`."""
        return self.src_size if self.low is None or self.high is None else self.high - self.low

    def select(self, members: Array) -> "TableRequest":
        return TableRequest(*[part[members] for part in self if part is not None])


def build_batches(
    rule: AxisRule, request: TableRequest, paired: bool = False
) -> Iterator[tuple[TableBatch, Array]]:
    """Batches, each with the places of its tables in `request`.

    `paired` says that a weight's low and high 16 bits are two weights (see `Arithmetic.product_shift`).
    """
    if isinstance(rule, Rule):
        taps, rows = (
            estimate_taps(rule, request.extent, request.size),
            request.size if rule.whole else request.kept,
        )
    elif request.low is not None:
        raise ArgumentError("this convention's rules cannot take boxes with fractions; round the boxes")
    else:
        each = zip(*[part.tolist() for part in request[:4]], strict=True)
        tables = [rule(src_size, size).part(first, first + count) for src_size, size, first, count in each]
        taps, rows = np.array([table.taps for table in tables]), request.kept
    for members in _groups(request, taps, rows):
        part = request if len(taps) == 1 else request.select(members)
        stack = _stacked(rule, part) if isinstance(rule, Rule) else _joined([tables[at] for at in members])
        if not isinstance(rule, Rule) or np.count_nonzero(part.shift | (part.inside - part.src_size)):
            stack = _refolded(stack, part.shift.repeat(part.kept), part.inside.repeat(part.kept))
        if paired and stack.outside is not None:
            # On a row of fill, the sum of the two weights gives the same byte as they do apart.
            stack = replace(stack, outside=(stack.outside & 0xFFFF) + (stack.outside >> 16))
        yield from _as_batches(stack, part.kept, part.inside, members)


def estimate_taps(rule: Rule, src_sizes: Array, sizes: Any) -> Array:
    taps: Array = np.maximum(np.ceil(rule.spread * src_sizes / sizes), max(rule.spread, 2))
    return taps


def _groups(request: TableRequest, taps: Array, rows: Array) -> list[Array]:
    """Which tables to build together. Enlarging ones stay apart, since a GPU walks them another way."""
    if len(taps) == 1:
        return [np.zeros(1, np.intp)]
    src_size, size = request[:2]
    classes = (_TAP_CLASSES.searchsorted(taps) + 1) * (request.extent > size)
    classes[src_size == size] = -1
    order = np.lexsort((rows, taps, classes))
    # The inputs count too, which keeps a batch's starts within int32.
    weights = (rows * taps + (src_size >> 4))[order].cumsum()
    batches = classes[order] + weights // _BATCH_WEIGHTS
    (cuts,) = (batches[1:] != batches[:-1]).nonzero()
    return [order[start + 1 : end + 1] for start, end in pairwise([-1, *cuts.tolist(), len(order)])]


def _stacked(rule: Rule, request: TableRequest) -> AxisTable:
    src_size, size, first, count = request[:4]
    edges = None if request.low is None or request.high is None else (request.low, request.high)
    if not (rule.whole and np.count_nonzero(size - count)):
        return rule.build(*rule.options, Outputs.stacked(src_size, size, first, count, edges))
    if rule.spread and edges is None and least(src_size - _STEEP * size) >= 0:
        return _stacked_with_ends(rule, request)
    outputs = Outputs.stacked(src_size, size, 0, size, edges)
    kept = (outputs.index >= first.repeat(size)) & (outputs.index < (first + count).repeat(size))
    return rule.build(*rule.options, outputs).select(kept)


def _stacked_with_ends(rule: Rule, request: TableRequest) -> AxisTable:
    """A widened filter's outputs depend on the others only through the greatest weight of all. In a steep
    shrink that belongs to the first or the last output, which lose taps, so the rest need not be built."""
    src_size, size, first, count = request[:4]
    outputs, bounds = Outputs.stacked(src_size, size, first - 1, count + 2), _bounds(count + 2)
    outputs.index[bounds[:-1]], outputs.index[bounds[1:] - 1] = 0, size - 1
    kept = np.ones(len(outputs.index), bool)
    kept[bounds[:-1]] = kept[bounds[1:] - 1] = False
    return rule.build(*rule.options, outputs).select(kept)


def _joined(tables: list[AxisTable]) -> AxisTable:
    """A stack, though the zeros that widen a narrow table may pass the end of its input."""
    starts = np.concatenate([table.starts for table in tables])
    weights = np.zeros((len(starts), max(table.taps for table in tables)), tables[0].weights.dtype)
    outside, end = np.zeros(len(starts), weights.dtype), 0
    for table in tables:
        start, end = end, end + table.size
        weights[start:end, : table.taps] = table.weights
        if table.outside is not None:
            outside[start:end] = table.outside
    return AxisTable(
        max(table.src_size for table in tables), starts, weights, outside if outside.any() else None
    )


def _refolded(table: AxisTable, shift: Any, inside: Any) -> AxisTable:
    """Move the taps by `shift`, and give those that then miss the `inside` pixels to the border."""
    moved = Taps(table.starts + shift, table.weights).table(inside, BorderMode.CONSTANT)
    if table.outside is None:
        return moved
    return replace(moved, outside=table.outside if moved.outside is None else table.outside + moved.outside)


def _as_batches(
    stack: AxisTable, counts: Array, lengths: Array, members: Array
) -> Iterator[tuple[TableBatch, Array]]:
    """Tables whose inputs are too short for the stack's taps go into a narrower batch for each length."""
    outputs = _bounds(counts)
    room = lengths - np.maximum.reduceat(stack.starts, outputs[:-1])
    if least(room) >= stack.taps:
        inputs = _bounds(lengths)
        yield TableBatch(_end_to_end(stack, counts, inputs), outputs, inputs), members
        return
    groups = np.where(room < stack.taps, lengths, 0)
    for length in set(groups.tolist()):
        chosen = groups == length
        part = stack.select(chosen.repeat(counts).nonzero()[0])
        part = _refolded(part, 0, length) if length else part
        yield from _as_batches(part, counts[chosen], lengths[chosen], members[chosen])


def _end_to_end(stack: AxisTable, counts: Array, inputs: Array) -> AxisTable:
    """The stack, with each table reading its own stretch of the inputs."""
    starts = stack.starts + inputs[:-1].astype(np.int32).repeat(counts)
    return AxisTable(inputs.item(-1), starts, stack.weights, stack.outside)


def _bounds(lengths: Array) -> Array:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=bounds[1:])
    return bounds
