"""How long a variant takes, and the strips that suit it.

Four things can bound a dispatch: instructions, the cache, memory, and waiting for loads in turn.
They overlap imperfectly, so the time is a norm of them rather than the largest.
"""

import math
from typing import Any, NamedTuple

from gcscale.gles.access import Access
from gcscale.gles.instructions import Geometry, output_row, source_row
from gcscale.gles.machine import Machine
from gcscale.gles.variant import Variant, Walk

# llvmpipe silently ends an invocation's loops after 65,535 iterations in all.
MAX_ITERATIONS = 30_000
TAPER = 0.85  # the first of tapered strips is this much longer than the mean, and the last this much shorter
_NORM = 2.5
_CACHED_BYTES = 16e6


class Cost(NamedTuple):
    seconds: float
    instructions: float  # over all invocations
    iterations: float  # of all the loops of one invocation, were none unrolled
    registers: float
    strip_rows: int
    tapered: bool = False  # long strips first, through all the images; otherwise equal ones, in memory order
    reads: float = 1.0  # of each source row that is used


def moved_bytes(access: Access, shape: Geometry) -> tuple[float, float]:
    """Those of the source that are read, in whole sectors, and those that are written."""
    outputs = access.images * access.columns * access.dst.shape.height
    column_bytes = min(access.channels * access.element_bytes, 1.5 * access.src.pixel_reach_bytes)
    across = min(shape.x_step * column_bytes, shape.x_taps * column_bytes + 32)
    read = outputs * shape.x_share * shape.y_share * min(shape.y_step, shape.y_taps) * across
    return read, outputs * access.dst_channels * access.dst_element_bytes


def least_seconds(access: Access, shape: Geometry, machine: Machine) -> float:
    return machine.call_seconds + sum(moved_bytes(access, shape)) / machine.bytes_per_second


def row_iterations(variant: Variant, x_taps: Any) -> Any:
    """Loop iterations for one source row, for a tap count or an array of them."""
    return variant.columns * (3 * x_taps + 20) + variant.burst


def _walk_iterations(variant: Variant, shape: Geometry, sums: int) -> int:
    """`row_iterations`, and those that add the row to `sums` open outputs."""
    return int(row_iterations(variant, shape.x_taps) + (sums + 1) * variant.columns)


def estimate(variant: Variant, access: Access, shape: Geometry, machine: Machine) -> Cost:
    """With the strips that the model finds quickest."""
    model = _Model(variant, access, shape, machine)
    strip = model.balanced_strip()
    best = model.cost(strip, False)
    if not machine.wait_seconds:  # the order of the work means little to a CPU
        return best
    shorter = strip / 2  # which wins a near tie
    while best.strip_rows > 1 and (other := model.cost(shorter, False)).seconds <= 1.01 * best.seconds:
        best, shorter = other, shorter / 2
    best = min(best, model.cost(min(2 * strip, model.longest), False))
    tapers = model.walks and 2.5 < strip < access.dst.shape.height / 2.5
    return min(best, model.cost(strip, True)) if tapers else best


def glance(variant: Variant, shape: Geometry, operations: float, machine: Machine) -> Cost:
    """For a direct walk on a CPU that is too small to repay an `estimate`: strips of one row."""
    iterations = _walk_iterations(variant, shape, 1) * shape.y_taps
    instructions = 100 * operations
    return Cost(
        machine.call_seconds + instructions / machine.instructions_per_second, instructions, iterations, 0, 1
    )


def _norm(*times: float) -> float:
    return float(sum([time**_NORM for time in times]) ** (1 / _NORM))


class _Model:
    def __init__(self, variant: Variant, access: Access, shape: Geometry, machine: Machine) -> None:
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
        self._row = source.instructions + sums * lanes + table_vectors * machine.access_cost
        # A ragged invocation waits for its item, then for its tables.
        self._opening = 20 + source.weights + 250 * variant.ragged
        self._output = output_row(variant, access, shape, machine, across)
        self._waits = source.waits + scatters
        # Lanes in different strips leave a walk's inner loop at different times.
        self._diverging = 1 + 0.15 * self.walks * min(32 / across, 1)
        self._registers = 16 + source.weights + source.words + (sums + 1) * lanes
        self._resident = machine.lanes * min(1.0, 32 / self._registers)
        self._memory = _Memory(variant, access, shape, machine)
        self._loops = _walk_iterations(variant, shape, sums)
        self.longest = min((MAX_ITERATIONS / self._loops - shape.y_taps) / (self._rows + 1), 256)

    def balanced_strip(self) -> float:
        """Longer strips repeat less; shorter ones leave less of the device idle at the end."""
        halo, filling = self._halo, self._units * self._height / self._resident
        opening = 50 + self._opening + 8 * self._variant.columns + self._source.weights + halo * self._row
        repeated = opening / (self._rows * self._row + self._output)
        strip = min(math.sqrt((4.8 if halo else 0.5) * repeated * filling), self.longest)
        return min(strip, filling / 1.7) if halo else strip  # tapering needs the device filled about twice

    def cost(self, strip_rows: float, tapered: bool) -> Cost:
        shape, machine, source, rows = self._shape, self._machine, self._source, self._rows
        strips = -(-self._height // max(1, round(strip_rows)))
        strip, invocations = self._height / strips, self._units * strips
        walked, waves = (strip * rows + self._halo) * shape.y_share, invocations / self._resident
        filtering = walked * shape.x_share * self._row * (1 if tapered else self._diverging)
        each = self._opening + filtering + strip * self._output
        cache = source.weights + walked * shape.x_share * source.lines * machine.line_cost
        ending = 0.075 / max(waves, 1) ** 2 if tapered else 0.43 / max(waves, 1)  # cores run out unevenly
        busy = invocations * (1 + ending) / machine.instructions_per_second
        used_rows = min(shape.y_step, shape.y_taps)
        moving = self._memory.seconds(strip, self._halo / used_rows, strips, tapered) * (1 + 0.5 * ending)
        # An output's unrolled loads wait together.
        in_turn = strip * min(rows, 1.5) if self._variant.y_taps and not self.walks else walked
        waits = 2.3 + 0.65 * strip + math.hypot(in_turn * self._waits, each / 70)
        waiting = waits * machine.wait_seconds * max(1 + TAPER * tapered, waves)
        longest = -(-self._height // strips)
        return Cost(
            machine.call_seconds + _norm(busy * each, busy * cache, moving, waiting),
            invocations * each,
            self._loops * (shape.y_taps + (longest - 1) * (rows + 1)),
            self._registers,
            longest,
            tapered,
            (rows + self._halo / longest) / used_rows,
        )


class _Memory:
    """A GPU's memory is quickest when reads come in long runs, and writes in order and in whole sectors."""

    def __init__(self, variant: Variant, access: Access, shape: Geometry, machine: Machine) -> None:
        self._read, written = moved_bytes(access, shape)
        self._rate, self._disorder, self._tapered_spread = machine.bytes_per_second, 0.0, 0.0
        self._written, self._colliding, self._passed_on = written, 0.0, 0.0
        if not machine.wait_seconds:
            return
        self._disorder = 1 + 54 / access.dst.strides.height
        # Each store of a piece sends all the sectors that it touches to the next cache, part filled.
        stores = variant.own_columns * access.piece_bytes / (variant.store_bytes or 0.5)
        merged = 2.7 if variant.store_bytes >= 4 else 1.5 if stores <= 3 else 1.1
        self._passed_on = written * (1.35 * stores / merged - 1) * (stores > merged)
        run_bytes = max(variant.burst, 1) * access.src.strides.height
        turns = 1.1 / (1 + run_bytes / 1700) * self._read / (self._read + 0.43 * written)
        self._written *= 1 + turns
        self._tapered_spread = 0.24 + 0.18 * written / (self._read + written)
        # Writes that stream past a few reads collide with them, where rows are a power of two apart.
        if written > 8 * self._read > 8 * _CACHED_BYTES and access.dst.strides.height.bit_count() == 1:
            self._colliding = 0.3 * written * (variant.walk is Walk.RING)

    def seconds(self, strip: float, halo: float, strips: int, tapered: bool) -> float:
        """`halo` is the rows that a strip shares, in outputs' worth. Equal strips find more cached."""
        moved = self._read + self._written
        if tapered:
            moved, spread = moved + 0.6 * self._read * max(halo / strip - 0.22, 0), self._tapered_spread
        else:
            moved += 0.19 * self._read * halo / strip + self._colliding * (strips > 1)
            spread = 0.083 * math.log(1 + strip / 0.72) * (strips > 1)
        return _norm(moved * (1 + spread * self._disorder), self._passed_on) / self._rate
