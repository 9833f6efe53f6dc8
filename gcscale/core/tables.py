"""Weight tables: the one form in which every convention reaches every backend.

Where a function here takes a length or a stretch, it also takes an array with one for each output, and
then builds a stack (`core/rule.py`). An output gets the same weights, to the bit, in any stack. Zero
weights may lie past the end of an input that has fewer pixels than the stack has taps. They also take
symbols (`core/symbols.py`) in place of those arrays.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gcscale.core.filters import Filter
from gcscale.core.symbols import Symbol
from gcscale.core.types import Array, BorderMode

# Kernels peak at 1. Below this, a value is rounding noise at one of the kernel's zeros (coordinates
# near 1e6 are off by 1e-10), and must be zero so that a NaN under it goes nowhere.
KERNEL_NOISE = 1e-9
ARRAYS = np.ndarray, Symbol


@dataclass(frozen=True, eq=False)
class AxisTable:
    """Output i is the sum of weights[i, t] * input[starts[i] + t], plus outside[i] * the border value.

    Every tap is in range: 0 <= starts[i] <= src_size - taps. A weight of zero contributes
    nothing, even on a NaN. Weights are float64, or int32 in fixed-point recipes.
    """

    src_size: int
    starts: Array  # int32 (outputs,)
    weights: Array  # (outputs, taps)
    outside: Array | None = None  # (outputs,), of the weights' dtype
    size: int = field(init=False, repr=False)  # outputs
    taps: int = field(init=False, repr=False)
    size_bytes: int = field(init=False, repr=False)
    # Where a backend keeps its own form of this table, under a key of its choice. Tables outlive forks and
    # devices, so only what is in host memory goes here.
    packed: dict[Any, Any] = field(init=False, repr=False)

    def __init__(self, src_size: int, starts: Array, weights: Array, outside: Array | None = None) -> None:
        size_bytes = starts.nbytes + weights.nbytes + (0 if outside is None else outside.nbytes)
        vars(self).update(
            src_size=src_size, starts=starts, weights=weights, outside=outside,
            size=weights.shape[0], taps=weights.shape[1], size_bytes=size_bytes, packed={},
        )  # fmt: skip

    @cached_property
    def ascending(self) -> bool:
        """Whether starts never step back. Only a mirrored crop makes them."""
        return not np.count_nonzero(self.starts[1:] < self.starts[:-1])

    @cached_property
    def span(self) -> tuple[int, int]:
        """Start and end of the inputs that are read."""
        return (least(self.starts), greatest(self.starts) + self.taps) if self.size else (0, self.taps)

    @cached_property
    def extents(self) -> tuple[Array, Array]:
        """For each output, the start and end of the inputs that it gives a weight."""
        used = self.weights != 0
        return self.starts + used.argmax(axis=1), self.starts + self.taps - used[:, ::-1].argmax(axis=1)

    @cached_property
    def unit(self) -> float:
        """What one output's weights sum to: about 1, or the fixed-point scale."""
        return float(self.weights[:1].sum() + (0 if self.outside is None else self.outside[:1].sum()))

    def part(self, start: int, end: int) -> "AxisTable":
        """The table of outputs `start` to `end`."""
        return self.select(slice(start, end))

    def select(self, outputs: slice | Array) -> "AxisTable":
        outside = None if self.outside is None else self.outside[outputs]
        if outside is not None and not outside.any():
            outside = None
        return AxisTable(self.src_size, self.starts[outputs], self.weights[outputs], outside)

    def mirrored(self) -> "AxisTable":
        """The table that makes the outputs in reverse order from the inputs in reverse order."""
        outside = None if self.outside is None else self.outside[::-1]
        starts = np.int32(self.src_size - self.taps) - self.starts[::-1]
        return AxisTable(self.src_size, starts, self.weights[::-1, ::-1], outside)

    def rebased(self) -> "AxisTable":
        """The same table over just the inputs in `span`."""
        start, end = self.span
        return replace(self, src_size=end - start, starts=self.starts - np.int32(start))


@dataclass(slots=True, eq=False)
class Taps:
    """A table before its border is dealt with: taps may lie outside the input."""

    first: Array  # integer (outputs,)
    # (outputs, taps). Each tap's weights usually lie together, so that NumPy's inner loops are the long ones.
    weights: Array

    @property
    def positions(self) -> Array:
        return _counting_from(self.first, self.weights.shape[1]).T

    def normalized(self) -> "Taps":
        """Each output's weights divided by their sum, where that is not zero."""
        total = _totals(self.weights.T)
        return Taps(self.first, (self.weights.T / (total + (total == 0))).T)

    def table(self, src_size: Any, border: BorderMode, valid: tuple[int, int] | None = None) -> AxisTable:
        """Fold the taps outside `valid` (by default the whole input) into the table, and drop idle ones.

        EXCLUDE renormalises the outputs that lose taps, so it takes float weights only. UNDEFINED
        replicates, so that no result depends on padding. The table may share these arrays.
        """
        if isinstance(self.first, Symbol):
            return self._symbolic_table(src_size, border, valid)
        longest, first, count = greatest(src_size), self.first, self.weights.shape[1]
        low, high = valid or (0, src_size)
        kind = np.float64 if self.weights.dtype.kind == "f" else np.int32
        if (
            len(first)
            and not isinstance(high, np.ndarray)
            and low <= least(first)
            and greatest(first) <= high - count
        ):
            starts, weights = first.astype(np.int32, copy=False), self.weights.astype(kind, "C", copy=False)
            return AxisTable(longest, *trim(starts, weights))
        kept = min(count, (high if valid else longest) - low)
        starts = np.maximum(np.minimum(first, high - kept), low)
        weights = self.weights[:, :kept].astype(kind, "C")
        outside = None
        (edge,) = ((first < low) | (first > high - count)).nonzero()
        if len(edge):
            positions = np.arange(count)[:, None] + first[edge]
            last = (high[edge] if isinstance(high, np.ndarray) else high) - 1
            clamped = np.minimum(np.maximum(positions, low), last)
            moved = self.weights[edge].T
            if border is BorderMode.EXCLUDE:
                moved = _renormalized(moved, np.where(positions == clamped, moved, 0))
            elif border is BorderMode.CONSTANT:
                inside = np.where(positions == clamped, moved, 0)
                if (lost := _totals(moved - inside)).any():
                    outside = np.zeros(len(starts), weights.dtype)
                    outside[edge] = lost
                moved = inside
            clamped += np.arange(0, len(edge) * kept, kept) - starts[edge]
            weights[edge] = np.bincount(clamped.ravel(), moved.ravel(), len(edge) * kept).reshape(-1, kept)
        return AxisTable(longest, *trim(starts.astype(np.int32), weights), outside)

    def _symbolic_table(self, src_size: Any, border: BorderMode, valid: tuple[int, int] | None) -> AxisTable:
        """The same sums in the same order, but for every output alike."""
        weights: Any = self.weights
        count, positions, last = weights.shape[1], self.positions, src_size - 1
        if valid or border is BorderMode.CONSTANT or count > last:
            raise TypeError("only NumPy builds this table")
        if border is BorderMode.EXCLUDE:
            weights = _renormalized(weights, weights * ((positions >= 0) & (positions <= last)))
        starts = np.maximum(np.minimum(self.first, src_size - count), 0)
        low, high = _totals(weights * (positions <= 0)), _totals(weights * (positions >= last))
        inputs, moved = _counting_from(starts, count), weights.shifted(starts - self.first)
        return AxisTable(src_size, starts, np.where(inputs == 0, low, np.where(inputs == last, high, moved)))


def _counting_from(first: Any, count: Any) -> Array:
    """The positions of each output's taps, as (taps, outputs)."""
    numbers = first.tap_numbers(count) if isinstance(first, Symbol) else np.arange(count, dtype=first.dtype)
    positions: Array = numbers[:, None] + first
    return positions


def cast(values: Any, kind: Any) -> Any:
    """A number or an array, in another type."""
    return values.astype(kind) if isinstance(values, ARRAYS) else kind(values)


def greatest(values: Any) -> Any:
    """Of an array, or of one number. For a short array this is three times as quick as `max`."""
    if isinstance(values, np.ndarray):
        return values.item(values.argmax())
    return values.greatest() if isinstance(values, Symbol) else values


def least(values: Any) -> Any:
    return values.item(values.argmin()) if isinstance(values, np.ndarray) else -greatest(-values)


def either(condition: Any, when_true: Any, when_false: Any) -> Any:
    """`np.where`, or for one condition a plain `if`, which is ten times as quick and makes no array."""
    if isinstance(condition, ARRAYS):
        return np.where(condition, when_true, when_false)
    return when_true if condition else when_false


def running_sums(by_tap: Array) -> Array:
    """Of (taps, outputs), down the taps. `cumsum` would start a loop for each output."""
    if by_tap.shape[1] < 100 * len(by_tap):
        return by_tap.cumsum(axis=0)
    sums = by_tap.copy()
    for tap in range(1, len(sums)):
        sums[tap] += sums[tap - 1]
    return sums


def _totals(by_tap: Any) -> Any:
    """The sums of (taps, outputs), a tap at a time, so that zeros at either end change no bit."""
    if isinstance(by_tap, Symbol):
        return by_tap.total()
    if by_tap.shape[1] == 1:  # NumPy would add these in pairs
        by_tap = by_tap.cumsum(axis=0)[-1:]
    return np.add.reduce(np.ascontiguousarray(by_tap))


def _renormalized(by_tap: Array, inside: Array) -> Array:
    """An output with no weight inside keeps them all, and so takes the nearest edge."""
    inside = np.where(inside.any(axis=0), inside, by_tap)
    total = _totals(inside)
    scaled: Array = inside / np.where((total != 0) & (inside != by_tap).any(axis=0), total, 1)
    return scaled


def trim(starts: Array, weights: Array) -> tuple[Array, Array]:
    """Narrow the table to the widest run of non-zero weights. Starts that ascend go on doing so."""
    count = weights.shape[1]
    if isinstance(starts, Symbol):  # what runs the compiled rule narrows its table
        return starts, weights
    if count == 1 or not len(starts) or weights.item(0, 0) * weights.item(0, -1):
        return starts, weights
    # Not `dot`: on many tables it would set BLAS's threads spinning on every core for a tenth of a second.
    if np.count_nonzero(weights[:, 0] * weights[:, -1]):
        return starts, weights
    used = weights != 0
    first = starts + used.argmax(axis=1)
    end = np.where(used.any(axis=1), starts + count - used[:, ::-1].argmax(axis=1), first)
    # A stack's starts fall back at each new table, and a mirror's at each output. Adding a large number at
    # every fall makes one ascending run, so that the running minimum below stays within each table.
    lift = np.zeros(len(starts), np.int64)
    lift[1:] = (starts[1:] < starts[:-1]).cumsum() << 32
    first = np.minimum.accumulate((first + lift)[::-1])[::-1] - lift
    taps = max(greatest(end - first), 1)
    shift = np.minimum(first - starts, count - taps)
    rows = np.arange(0, weights.size, count) + shift
    return (starts + shift).astype(starts.dtype), weights.take(rows[:, None] + np.arange(taps))


def inside(table: AxisTable) -> tuple[int, AxisTable]:
    """Leave the outputs at either end that are all border to the plan's fill."""
    if table.outside is None:
        return 0, table
    live = np.flatnonzero(table.weights.any(axis=1))
    start, end = (int(live[0]), int(live[-1]) + 1) if len(live) else (0, 0)
    return start, table.part(start, end)


def picks(indices: Array) -> Taps:
    """Nearest neighbour: output i copies input indices[i]."""
    return Taps(indices.astype(np.int64), np.ones((len(indices), 1)))


def picked(
    coordinates: Array,
    src_size: Any,
    border: BorderMode = BorderMode.REPLICATE,
    valid: tuple[int, int] | None = None,
) -> AxisTable:
    """Each output copies the input nearest its coordinate (pixel k covers k to k + 1)."""
    starts = np.minimum(np.maximum(coordinates, 0), src_size - 1).astype(np.int32)
    if valid is not None:
        return picks(starts).table(src_size, border, valid)
    return AxisTable(greatest(src_size), starts, np.ones_like(starts, dtype=np.float64)[:, None])


def identity(size: int, dtype: type = np.float64) -> AxisTable:
    return AxisTable(size, np.arange(size, dtype=np.int32), np.ones((size, 1), dtype))


def pairs(first: Array, near: Array, far: Array) -> Taps:
    """Two taps, on `first` and on the input after it."""
    both = (
        np.where(first.tap_numbers(2) == 0, near, far) if isinstance(first, Symbol) else np.array((near, far))
    )
    return Taps(first.astype(np.int64), both.T)


def linear(positions: Array) -> Taps:
    """Two taps round each position (pixel k is at k), in the positions' own precision."""
    first = np.floor(positions)
    fraction = positions - first
    return pairs(first, 1 - fraction, fraction)


def widening(step: Any) -> Any:
    """How far antialiasing stretches a kernel, for outputs that lie `step` source pixels apart."""
    return either(step > 1, step, 1.0)


def windowed(centres: Array, kernel: Filter, stretch: Any = 1.0) -> Taps:
    """`kernel`, widened by `stretch`, round each centre (pixel k is at k + 0.5). Not normalised."""
    first, by_tap = _window(centres, kernel, stretch, None)
    return Taps(first.astype(np.int64), by_tap.T)


def excluding(centres: Array, kernel: Filter, stretch: Any, src_size: Any) -> AxisTable:
    """The table of `windowed` with an excluded border, built with no taps to fold."""
    first, by_tap = _window(centres, kernel, stretch, src_size)
    total = _totals(by_tap)
    if (total <= 0).any():
        return windowed(centres, kernel, stretch).normalized().table(src_size, BorderMode.EXCLUDE)
    weights = np.divide(by_tap, total, out=np.empty_like(by_tap, order="F")).T
    return AxisTable(greatest(src_size), *trim(first.astype(np.int32), weights))


def _window(centres: Array, kernel: Filter, stretch: Any, src_size: Any) -> tuple[Array, Array]:
    """The first taps, and the weights as (taps, outputs). With `src_size`, only those inside the input."""
    support = kernel.radius * stretch
    if kernel.fades:  # then it does not matter which way a tap at the very edge falls
        begins, count = np.floor(centres - (support - 0.5)), math.ceil(2 * greatest(support))
    else:
        begins, ends = np.floor(centres - support + 0.5), np.floor(centres + support + 0.5)
        count = max(math.ceil(greatest(ends - begins)), 1)
    first = begins
    if src_size is not None:
        count = min(count, greatest(src_size))
        first = np.maximum(np.minimum(begins, src_size - 1.0 * count), 0.0)
    positions = _counting_from(first, count)
    distances = positions - centres
    distances += 0.5
    distances *= 1.0 / stretch
    weights = kernel.weight(distances)
    idle = np.abs(weights) <= KERNEL_NOISE
    if not kernel.fades:
        idle |= (positions < begins) | (positions >= ends)
    if src_size is not None and least(src_size) < count:
        idle |= positions >= src_size
    np.putmask(weights, idle, 0.0)
    return first, weights


def overlaps(starts: Array, ends: Array, noise: float | None = None) -> Taps:
    """How much of each pixel [k, k + 1) lies in [starts[i], ends[i]), if over `noise`. Not normalised."""
    first = np.floor(starts)
    cells = _counting_from(first, max(greatest(np.ceil(ends) - first), 1))
    weights = np.minimum(cells + 1, ends) - np.maximum(cells, starts)
    np.putmask(weights, weights <= (noise or KERNEL_NOISE * np.minimum(ends - starts, 1)), 0.0)
    return Taps(first.astype(np.int64), weights.T)
