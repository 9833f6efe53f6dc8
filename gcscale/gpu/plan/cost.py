"""How long a variant takes, and the strips that suit it.

Five things can bound a dispatch: instructions, the cache, memory, waiting for loads in turn, and
starting its groups.
"""

import math
from typing import Any, NamedTuple

from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.instructions import TableStats, output_row, source_row, store_lines
from gcscale.gpu.plan.machine import overlapped
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.traffic import Traffic, moved_bytes
from gcscale.gpu.plan.variant import Variant

# llvmpipe silently ends an invocation's loops after 65,535 iterations in all.
MAX_ITERATIONS = 30_000
_GLANCED_ROWS = 8
TAPER = 0.85  # the first of tapered strips is this much longer than the mean, and the last this much shorter


class Cost(NamedTuple):
    seconds: float
    instructions: float  # over all invocations
    iterations: float  # of all the loops of one invocation, were none unrolled
    registers: float
    strip_rows: int
    tapered: bool = False  # long strips first, through all the images; otherwise equal ones, in memory order
    reads: float = 1.0  # of each source row that is used


def least_seconds(access: Addressing, shape: TableStats, machine: Profile) -> float:
    return machine.costs.call_seconds + sum(moved_bytes(access, shape)) / machine.costs.bytes_per_second


def row_iterations(variant: Variant, x_taps: Any) -> Any:
    """Loop iterations for one source row, for a tap count or an array of them."""
    return variant.columns * (3 * x_taps + 20) + variant.burst


def _walk_iterations(variant: Variant, shape: TableStats, sums: int) -> int:
    """`row_iterations`, and those that add the row to `sums` open outputs."""
    return int(row_iterations(variant, shape.x_taps) + (sums + 1) * variant.columns)


def estimate(variant: Variant, access: Addressing, shape: TableStats, machine: Profile) -> Cost:
    """With the strips that the model finds quickest."""
    model = _Model(variant, access, shape, machine)
    strip = model.balanced_strip()
    best = model.cost(strip, False)
    if not machine.costs.wait_seconds:  # the order of the work means little to a CPU
        return best
    shorter = strip / 2  # which wins a near tie
    while best.strip_rows > 1 and (other := model.cost(shorter, False)).seconds <= 1.01 * best.seconds:
        best, shorter = other, shorter / 2
    best = min(best, model.cost(min(2 * strip, model.longest), False))
    tapers = model.walks and 2.5 < strip < access.dst.shape.height / 2.5
    return min(best, model.cost(strip, True)) if tapers else best


def glance(
    variant: Variant, access: Addressing, shape: TableStats, operations: float, machine: Profile
) -> Cost:
    """For a direct walk on a CPU that is too small to repay an `estimate`."""
    iterations, instructions = _walk_iterations(variant, shape, 1) * shape.y_taps, 100 * operations
    filling = access.images * access.columns * access.dst.shape.height // (variant.columns * machine.lanes)
    rows = max(min(filling // 2, _GLANCED_ROWS, MAX_ITERATIONS // iterations), 1)
    seconds = machine.costs.call_seconds + instructions / machine.costs.instructions_per_second
    return Cost(seconds, instructions, iterations * rows, 0, rows)


class _Model:
    def __init__(self, variant: Variant, access: Addressing, shape: TableStats, machine: Profile) -> None:
        self.walks = variant.walk.shares_rows
        scatters = variant.walk.scatters
        across, lanes = access.units(variant.own_columns), variant.columns * variant.channels
        sums = variant.y_taps if self.walks else 1
        self._variant, self._shape, self._machine = variant, shape, machine
        self._height, self._units = access.dst.shape.height, access.images * across
        # Source rows for each output row, and those that a strip shares with the one above.
        self._rows = shape.y_step if self.walks else shape.y_taps
        self._halo = max(shape.y_taps - self._rows, 0.0)
        self._source = source = source_row(variant, access, shape, machine)
        table_vectors = scatters * ((sums + 3) // 4) + (not variant.y_taps)
        self._row = source.instructions + sums * lanes + table_vectors * machine.costs.access_cost
        tables = (source.weights / 4 + 1) * machine.costs.access_cost
        # A ragged invocation waits for its item, then for its tables.
        self._opening = 18 + 2.6 * source.weights + tables + 250 * variant.ragged
        self._output = output_row(variant, access, shape, machine, across)
        self._store_lines = store_lines(variant, access, across)
        self._waits = source.waits + scatters
        # Lanes in different strips leave a walk's inner loop at different times.
        self._diverging = 1 + 0.11 * self.walks * min(32 / across, 1)
        self._registers = 16 + source.weights + source.words + (sums + 1) * lanes
        self._resident = machine.lanes * (min(1.0, 32 / self._registers) if machine.costs.wait_seconds else 1)
        self._traffic = Traffic(variant, access, shape, machine)
        self._loops = _walk_iterations(variant, shape, sums)
        self.longest = min((MAX_ITERATIONS / self._loops - shape.y_taps) / (self._rows + 1), 256)

    def balanced_strip(self) -> float:
        """Longer strips repeat less; shorter ones leave less of the device idle at the end."""
        halo, filling = self._halo, self._units * self._height / self._resident
        opening = 50 + self._opening + 8 * self._variant.columns + halo * self._row
        repeated = opening / (self._rows * self._row + self._output)
        strip = min(math.sqrt((4.8 if halo else 0.5) * repeated * filling), self.longest)
        return min(strip, filling / 1.7) if halo else strip  # tapering needs the device filled about twice

    def cost(self, strip_rows: float, tapered: bool) -> Cost:
        shape, machine, source, rows = self._shape, self._machine, self._source, self._rows
        strips = -(-self._height // max(1, round(strip_rows)))
        strip, invocations = self._height / strips, self._units * strips
        walked, waves = (strip * rows + self._halo) * shape.y_share, invocations / self._resident
        filtering = walked * shape.x_share * self._row * (1 if tapered else self._diverging)
        unused = max(self._variant.burst - walked, 0)  # rows that a short strip loads all the same
        each = self._opening + filtering + 0.6 * unused * source.instructions + strip * self._output
        evicted = 1 + 0.009 * walked * (not self._variant.x_taps)  # long lines of weights are read again
        lines = (walked + unused) * shape.x_share * source.lines * evicted + strip * self._store_lines
        cache = source.weights + lines * machine.costs.line_cost
        ending = 0.075 / max(waves, 1) ** 2 if tapered else 0.54 / max(waves, 1)  # cores run out unevenly
        busy = invocations * (1 + ending) / machine.costs.instructions_per_second
        used_rows = min(shape.y_step, shape.y_taps)
        moving = self._traffic.seconds(strip, self._halo / used_rows, strips, tapered) * (1 + 0.65 * ending)
        # An output's unrolled loads wait together.
        in_turn = strip * 0.89 if self._variant.y_taps and not self.walks else walked
        waits = 0.71 + 0.47 * strip + math.hypot(in_turn * self._waits, each / 80)
        waiting = waits * machine.costs.wait_seconds * max(1 + TAPER * tapered, waves)
        starting = 5.1 * machine.costs.wait_seconds * invocations / machine.lanes
        longest = -(-self._height // strips)
        return Cost(
            machine.costs.call_seconds + overlapped(busy * each, busy * cache, moving, waiting, starting),
            invocations * each,
            self._loops * (shape.y_taps + (longest - 1) * (rows + 1)),
            self._registers,
            longest,
            tapered,
            (rows + self._halo / longest) / used_rows,
        )
