"""Weight tables: the one form in which every convention reaches every backend."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gcscale.core.filters import Filter
from gcscale.core.types import Array, BorderMode

# Kernels peak at 1. Below this, a value is rounding noise at one of the kernel's zeros (coordinates
# near 1e6 are off by 1e-10), and must be zero so that a NaN under it goes nowhere.
KERNEL_NOISE = 1e-9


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

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def taps(self) -> int:
        return int(self.weights.shape[1])

    @cached_property
    def ascending(self) -> bool:
        """Whether starts never step back. Only a mirrored crop makes them."""
        return _ascending(self.starts)

    @cached_property
    def span(self) -> tuple[int, int]:
        """Start and end of the inputs that are read."""
        return (int(self.starts.min()), int(self.starts.max()) + self.taps) if self.size else (0, self.taps)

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
        outside = None if self.outside is None else self.outside[start:end]
        if outside is not None and not outside.any():
            outside = None
        return AxisTable(self.src_size, self.starts[start:end], self.weights[start:end], outside)

    def rebased(self) -> "AxisTable":
        """The same table over just the inputs in `span`."""
        start, end = self.span
        return replace(self, src_size=end - start, starts=self.starts - np.int32(start))


@dataclass(frozen=True, eq=False)
class Taps:
    """A table before its border is dealt with: taps may lie outside the input."""

    first: Array  # integer (outputs,)
    weights: Array  # (outputs, taps)

    @property
    def positions(self) -> Array:
        return np.add.outer(self.first, np.arange(self.weights.shape[1]))

    def normalized(self) -> "Taps":
        """Each output's weights divided by their sum, where that is not zero."""
        total = np.einsum("it->i", self.weights)
        total[total == 0] = 1
        return Taps(self.first, self.weights / total[:, None])

    def table(self, src_size: int, border: BorderMode, valid: tuple[int, int] | None = None) -> AxisTable:
        """Fold the taps outside `valid` (by default the whole input) into the table, and drop idle ones.

        EXCLUDE renormalises the outputs that lose taps, so it takes float weights only. UNDEFINED
        replicates, so that no result depends on padding.
        """
        low, high = valid or (0, src_size)
        count = self.weights.shape[1]
        kept = min(count, high - low)
        starts = np.minimum(np.maximum(self.first, low), high - kept)
        weights = self.weights[:, :kept].astype(np.float64 if self.weights.dtype.kind == "f" else np.int32)
        outside = None
        edge = np.flatnonzero(starts != self.first) if kept == count else np.arange(len(starts))
        if len(edge):
            positions = self.first[edge, None] + np.arange(count)
            clamped = np.minimum(np.maximum(positions, low), high - 1)
            moved = self.weights[edge]
            if border in (BorderMode.EXCLUDE, BorderMode.CONSTANT):
                inside = moved * (positions == clamped)
                if border is BorderMode.EXCLUDE:
                    # An output with no weight inside takes the nearest edge.
                    stranded = ~inside.any(axis=1, keepdims=True)
                    inside = Taps(edge, np.where(stranded, moved, inside)).normalized().weights
                elif (lost := (moved - inside).sum(axis=1)).any():
                    outside = np.zeros(len(starts), weights.dtype)
                    outside[edge] = lost
                moved = inside
            slots = clamped + (np.arange(len(edge)) * kept - starts[edge])[:, None]
            weights[edge] = np.bincount(slots.ravel(), moved.ravel(), len(edge) * kept).reshape(-1, kept)
        starts, weights = trim(starts, weights)
        return AxisTable(src_size, starts.astype(np.int32), weights, outside)


def _ascending(starts: Array) -> bool:
    return bool((starts[1:] >= starts[:-1]).all())


def trim(starts: Array, weights: Array) -> tuple[Array, Array]:
    """Narrow the table to the widest run of non-zero weights, keeping ascending starts ascending."""
    count = weights.shape[1]
    if count == 1 or not len(starts) or (weights[:, 0] * weights[:, -1].astype(np.float64)).any():
        return starts, weights
    used = weights != 0
    first = starts + used.argmax(axis=1)
    end = np.where(used.any(axis=1), starts + count - used[:, ::-1].argmax(axis=1), first)
    if _ascending(starts):
        first = np.minimum.accumulate(first[::-1])[::-1]
    taps = max(int((end - first).max()), 1)
    shift = np.minimum(first - starts, count - taps)
    rows = np.arange(0, weights.size, count) + shift
    return starts + shift, weights.ravel()[np.add.outer(rows, np.arange(taps))]


def picks(indices: Array) -> Taps:
    """Nearest neighbour: output i copies input indices[i]."""
    return Taps(indices.astype(np.int64), np.ones((len(indices), 1)))


def identity(size: int, dtype: type = np.float64) -> AxisTable:
    return AxisTable(size, np.arange(size, dtype=np.int32), np.ones((size, 1), dtype))


def linear(positions: Array) -> Taps:
    """Two taps round each position (pixel k is at k), in the positions' own precision."""
    first = np.floor(positions)
    fraction = positions - first
    return Taps(first.astype(np.int64), np.stack([1 - fraction, fraction], axis=1))


def windowed(
    centres: Array, kernel: Filter, stretch: float = 1.0, within: tuple[int, int] | None = None
) -> Taps:
    """`kernel`, widened by `stretch`, round each centre (pixel k is at k + 0.5). Not normalised.

    With `within`, the taps outside that start and end are left out.
    """
    support = kernel.radius * stretch
    begins, ends = np.floor(centres - support + 0.5), np.floor(centres + support + 0.5)
    first, count = begins, max((ends - begins).max(), 1)
    if within is not None:
        count = min(count, within[1] - within[0])
        first = np.minimum(np.maximum(begins, within[0]), within[1] - count)
    # Taps run down the first axis, so that NumPy's inner loops are the long ones.
    positions = np.add.outer(np.arange(count), first)
    weights = kernel.weight((positions - centres + 0.5) * (1.0 / stretch))
    weights *= (positions >= begins) & (positions < ends) & (np.abs(weights) > KERNEL_NOISE)
    return Taps(first.astype(np.int64), np.ascontiguousarray(weights.T))


def excluding(centres: Array, kernel: Filter, stretch: float, src_size: int) -> AxisTable:
    """The table of `windowed` with an excluded border, built with no taps to fold."""
    taps = windowed(centres, kernel, stretch, (0, src_size))
    total = np.einsum("it->i", taps.weights)
    if not total.all():
        return windowed(centres, kernel, stretch).normalized().table(src_size, BorderMode.EXCLUDE)
    starts, weights = trim(taps.first, taps.weights / total[:, None])
    return AxisTable(src_size, starts.astype(np.int32), weights)


def overlaps(starts: Array, ends: Array) -> Taps:
    """How much of each pixel [k, k + 1) lies in [starts[i], ends[i]). Not normalised."""
    first = np.floor(starts)
    cells = np.add.outer(first, np.arange(max((np.ceil(ends) - first).max(), 1)))
    weights = np.minimum(cells + 1, ends[:, None]) - np.maximum(cells, starts[:, None])
    weights *= weights > KERNEL_NOISE * np.minimum(ends - starts, 1)[:, None]
    return Taps(first.astype(np.int64), weights)
