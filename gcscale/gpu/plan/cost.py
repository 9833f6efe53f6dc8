"""How long a variant takes, and the strips that suit it. teams.py does the same for WALK_TEAM.

Five things can bound a dispatch: instructions, the cache, memory, waiting for loads in turn, and starting
its groups. A wave is as many invocations as the device holds at once. A strip's halo is the source rows
that it shares with the strip above, which both filter.

Where memory is the bound, strips come out short and follow its order. Where arithmetic is, they come out
long, and taper: they get shorter towards the end of the dispatch, so that the cores finish together.
"""

import math
from typing import Any, NamedTuple

from gcscale.core.view import SECTOR_BYTES
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.factors import Factors
from gcscale.gpu.plan.instructions import SUBGROUP, count_output_row, count_source_row
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.variant import Variant, Walk

# llvmpipe silently ends an invocation's loops after 65,535 iterations in all.
MAX_ITERATIONS = 30_000
TAPER = 0.85  # the first of tapered strips is this much longer than the mean, and the last this much shorter

_LONGEST_STRIP, _LONGEST_SMALL_STRIP = 256, 8  # rows
_OVERLAP_NORM = 2.5  # bounds overlap imperfectly, so together they take this norm of their times
_BASE_REGISTERS, _FULL_OCCUPANCY_REGISTERS = 16, 32
_CACHED_BYTES = 16e6
_SCATTERED_STORE_LOSS = 5  # on an H100, where each lane's vector has a sector to itself


class Cost(NamedTuple):
    seconds: float
    instructions: float  # over all invocations
    iterations: float  # of all the loops of one invocation, were none unrolled
    registers: float
    strip_rows: int
    tapered: bool = False  # long strips first, through all the images; otherwise equal ones, in memory order
    reads: float = 1.0  # of each source row that is used


def estimate(variant: Variant, access: Addressing, stats: TableStats, profile: Profile) -> Cost:
    """The cost with the strips that the model finds quickest."""
    model = WalkModel(variant, access, stats, profile)
    strip = model.guess_strip()
    best = model.cost(strip, False)
    if profile.software:  # the order of the work means little to a CPU
        return best
    shorter = strip / 2  # which wins a near tie
    while (
        best.strip_rows > model.least_strip
        and (other := model.cost(shorter, False)).seconds <= 1.01 * best.seconds
    ):
        best, shorter = other, shorter / 2
    best = min(best, model.cost(min(2 * strip, model.longest_strip), False))
    tapers = (
        variant.walk.shares_rows and not variant.piece_rows and 2.5 < strip < access.dst.shape.height / 2.5
    )
    if variant.unrolled:  # the guess was fitted to GL, where a strip takes longer to start
        best = min(best, model.cost(max(0.6 * strip, 2), tapers and strip > 6))
        if not variant.burst:  # the model misses that long strips then take 12 to 24% longer on an H100
            return best
    return min(best, model.cost(strip, True)) if tapers else best


def estimate_roughly(
    variant: Variant, access: Addressing, stats: TableStats, operations: float, profile: Profile
) -> Cost:
    """For a direct walk on a CPU that is too small to repay the time that `estimate` takes."""
    iterations, instructions = _count_iterations(variant, stats, 1) * stats.y_taps, 100 * operations
    waves = (
        access.images * access.columns * access.dst.shape.height / (variant.columns * profile.factors.lanes)
    )
    rows = max(min(int(waves / 2), _LONGEST_SMALL_STRIP, MAX_ITERATIONS // iterations), 1)
    seconds = profile.factors.call_seconds + instructions / profile.factors.instructions_per_second
    return Cost(seconds, instructions, iterations * rows, 0, rows)


def least_seconds(access: Addressing, stats: TableStats, profile: Profile) -> float:
    """The time of a dispatch that only moves the task's bytes."""
    factors = profile.factors
    return factors.call_seconds + sum(count_bytes(access, stats)) / factors.bytes_per_second


def count_bytes(access: Addressing, stats: TableStats) -> tuple[float, float]:
    """Those of the source that are read, in whole sectors, and those that are written."""
    outputs = access.images * access.columns * access.dst.shape.height
    column_bytes = min(access.channels * access.element_bytes, 1.5 * access.src.pixel_reach_bytes)
    across = min(stats.x_step * column_bytes, stats.x_taps * column_bytes + SECTOR_BYTES)
    read = outputs * stats.x_share * stats.y_share * min(stats.y_step, stats.y_taps) * across
    return read, outputs * access.dst_channels * access.dst_element_bytes


def row_iterations(variant: Variant, x_taps: Any) -> Any:
    """Loop iterations for one source row, for a tap count or an array of them."""
    return variant.columns * (3 * x_taps + 20) + variant.burst


def _count_iterations(variant: Variant, stats: TableStats, sums: int) -> int:
    """`row_iterations`, and those that add the row to `sums` open outputs."""
    return int(row_iterations(variant, stats.x_taps) + (sums + 1) * variant.columns)


def _overlap(*times: float) -> float:
    return float(sum([time**_OVERLAP_NORM for time in times]) ** (1 / _OVERLAP_NORM))


class WalkModel:
    """A variant's cost on one task, as a function of its strips."""

    def __init__(self, variant: Variant, access: Addressing, stats: TableStats, profile: Profile) -> None:
        factors, shares_rows = profile.factors, variant.walk.shares_rows
        self._variant, self._stats, self._profile = variant, stats, profile
        row_units, elements = access.units(variant.own_columns), variant.columns * variant.channels
        self._height, self._units = access.dst.shape.height, access.images * row_units
        self._source = source = count_source_row(variant, access, stats, factors)
        self._output = count_output_row(variant, access, stats, factors, row_units)

        # Source rows that are filtered for each output row, and the sums that each is added to.
        self._rows: float = stats.y_step if shares_rows else stats.y_taps
        sums = variant.y_taps if shares_rows else 1
        self._halo = max(stats.y_taps - self._rows, 0.0)
        self._row_waits, table_vectors = source.waits, 0 if variant.y_taps else 1
        if variant.walk.scatters:  # each source row has weights of its own to wait for
            self._row_waits += factors.scatter_waits
            table_vectors += (sums + 3) // 4
        self._row = source.instructions + sums * elements + table_vectors * factors.access_instructions
        self._opening = (
            factors.opening_instructions
            + factors.opening_weight_instructions * source.weights
            + (source.weights / 4 + 1) * factors.access_instructions
            + (factors.itemised_opening_instructions if variant.itemised else 0)
        )
        self._divergence = 1 + factors.divergence_loss * min(SUBGROUP / row_units, 1) if shares_rows else 1
        self._rows_wait_together = variant.y_taps > 0 and not shares_rows

        self.least_strip = abs(variant.piece_rows) or 1  # strips are whole pieces
        held = (self.least_strip - 1) * variant.columns * access.dst_channels
        arrays = source.weights + source.words + (sums + 1) * elements + held
        self._registers, allocated = _BASE_REGISTERS + arrays, factors.base_registers + arrays
        self._wave = factors.lanes
        if not profile.software:
            self._wave *= min(1.0, _FULL_OCCUPANCY_REGISTERS / allocated)
        self._traffic = _Traffic(variant, access, stats, profile, allocated)
        self._iterations = _count_iterations(variant, stats, sums)
        most_rows = (MAX_ITERATIONS / self._iterations - stats.y_taps) / (self._rows + 1)
        self.longest_strip = min(most_rows, _LONGEST_STRIP)

    def guess_strip(self) -> float:
        """Where `estimate` starts its search, so the plain numbers here need only be roughly right.

        Longer strips repeat less work, and shorter ones leave less of the device idle at the end. The sum
        of the two losses is least at a square root.
        """
        halo, waves = self._halo, self._units * self._height / self._wave  # with strips of one row
        opening = 50 + self._opening + 8 * self._variant.columns + halo * self._row
        repeated = opening / (self._rows * self._row + self._output.instructions)
        if not halo:
            return min(math.sqrt(0.5 * repeated * waves), self.longest_strip)
        # Tapering needs the device filled about twice.
        return min(math.sqrt(4.8 * repeated * waves), self.longest_strip, waves / 1.7)

    def cost(self, strip_rows: float, tapered: bool) -> Cost:
        """The cost with strips of about this length: those that divide the height most evenly."""
        stats, factors, source, output = self._stats, self._profile.factors, self._source, self._output
        least = self.least_strip
        strips = -(-self._height // (least * max(1, round(strip_rows / least))))
        strip, invocations = self._height / strips, self._units * strips
        walked, waves = (strip * self._rows + self._halo) * stats.y_share, invocations / self._wave
        unused = max(self._variant.burst - walked, 0)  # rows that a short strip loads all the same

        filtering = walked * stats.x_share * self._row * (1 if tapered else self._divergence)
        wasted = factors.unused_burst_ratio * unused * source.instructions
        instructions = self._opening + filtering + wasted + strip * output.instructions
        lines = (walked + unused) * stats.x_share * source.lines
        if not self._variant.x_taps:
            lines *= 1 + factors.eviction_loss * walked
        cache = source.weights + (lines + strip * output.lines) * factors.line_instructions
        if tapered:
            tail = factors.tapered_tail_loss / max(waves, 1) ** 2
        else:
            tail = factors.equal_tail_loss / max(waves, 1)
        pace = invocations * (1 + tail) / factors.instructions_per_second  # for an instruction in each

        used_rows = min(stats.y_step, stats.y_taps)
        moving = self._traffic.seconds(strip, self._halo / used_rows, strips, tapered)
        moving *= 1 + factors.tail_traffic_ratio * tail
        in_turn = strip * factors.unrolled_rows_waits if self._rows_wait_together else walked
        waits = factors.opening_waits + factors.output_waits * strip
        waits += math.hypot(in_turn * self._row_waits, instructions / factors.wait_instructions)
        waiting = waits * factors.wait_seconds * max(1 + TAPER if tapered else 1, waves)
        starting = factors.starting_waits * factors.wait_seconds * invocations / factors.lanes

        longest = least * -(-self._height // (least * strips))
        return Cost(
            factors.call_seconds + _overlap(pace * instructions, pace * cache, moving, waiting, starting),
            invocations * instructions,
            self._iterations * (stats.y_taps + (longest - 1) * (self._rows + 1)),
            self._registers,
            longest,
            tapered,
            (self._rows + self._halo / longest) / used_rows,
        )


class _Traffic:
    """How long a variant's bytes take to move.

    A GPU's memory is quickest when reads come in long runs, and writes in order and in whole sectors: to
    write part of a sector, it has to read the rest. On an H100, a shader that only writes 160 MB takes 55 µs
    in rows of 3,104 bytes, and 70 in rows of 3,100. Subgroups that overlap to own whole sectors are slower.
    """

    def __init__(
        self, variant: Variant, access: Addressing, stats: TableStats, profile: Profile, registers: float
    ) -> None:
        self._factors = factors = profile.factors
        self._read, self._written = read, written = count_bytes(access, stats)
        self._piece_rows = abs(variant.piece_rows)
        self._disorder = self._tapered_disorder = self._colliding = self._unmerged = self._shared = 0.0
        if profile.software:
            return
        self._read *= 1 + factors.sparse_read_loss * (registers / 128) ** 2
        row_bytes = _measure_row_bytes(access)
        self._disorder = 1 + factors.disorder_row_bytes / row_bytes
        if not variant.walk.shares_rows:
            self._disorder *= factors.direct_disorder_ratio
        writing = factors.tapered_write_disorder_loss * written / (read + written)
        self._tapered_disorder = factors.tapered_disorder_loss + writing

        # Each store of a piece sends all the sectors that it touches to the next cache, part filled.
        # Atomics count as two stores for each byte.
        stores = variant.own_columns * access.piece_bytes / (variant.store_bytes or 0.5)
        whole_words = variant.store_bytes >= 4
        merged = factors.merged_stores if whole_words or stores <= 3 else factors.merged_narrow_stores
        if stores > merged:
            self._unmerged = written * max(factors.unmerged_ratio * stores / merged - 1, 0.0)
        splitting = factors.split_store_loss * max(stores - 1, 0) if whole_words else 0
        self._shared = written * (_count_shared_sectors(variant, access, factors) + splitting)

        run_bytes = max(variant.burst, 1) * abs(access.src.strides.height)
        turning = factors.turnaround_loss / (1 + run_bytes / factors.turnaround_run_bytes)
        self._written *= 1 + turning * read / (read + factors.turnaround_write_ratio * written)
        if variant.dst_skew:
            self._written *= 1 + factors.skew_row_bytes / row_bytes
        if (
            variant.walk is Walk.RING
            and written > 8 * read > 8 * _CACHED_BYTES
            and row_bytes.bit_count() == 1
        ):
            self._colliding = factors.collision_loss * written

    def seconds(self, strip: float, halo: float, strips: int, tapered: bool) -> float:
        """`strip` and `halo` both count output rows."""
        factors = self._factors
        # The longer the strips, the further apart in time neighbours write their parts of a sector.
        moved = self._read + self._written + self._shared * (strip - 1) / (strip + factors.shared_sector_rows)
        if self._piece_rows and strip > self._piece_rows:  # see `_transposed_grid`
            moved += _SCATTERED_STORE_LOSS * self._written
        if tapered:
            reread = max(halo / strip - factors.tapered_cached_ratio, 0)
            moved += factors.tapered_reread_ratio * self._read * reread
            moved *= 1 + self._tapered_disorder * self._disorder
        else:
            moved += factors.equal_reread_ratio * self._read * halo / strip
            if strips > 1:
                disorder = factors.equal_disorder_loss * math.log(1 + strip / factors.equal_disorder_rows)
                moved = (moved + self._colliding) * (1 + disorder * self._disorder)
        return (_overlap(moved, self._unmerged) if self._unmerged else moved) / factors.bytes_per_second


def _measure_row_bytes(access: Addressing) -> int:
    """From one of the destination's rows, as it lies in memory, to the next."""
    return abs(access.dst.strides.width if access.piece_rows else access.dst.strides.height)


def _count_shared_sectors(variant: Variant, access: Addressing, factors: Factors) -> float:
    """For each byte written, those that move because two rows, or two subgroups, share a sector."""
    piece_bytes, row_bytes = variant.own_columns * access.piece_bytes, _measure_row_bytes(access)
    if row_bytes % SECTOR_BYTES:
        loss = factors.shared_seam_bytes / piece_bytes + factors.shared_row_bytes / row_bytes
    elif access.units(variant.own_columns) * piece_bytes % SECTOR_BYTES:
        loss = factors.shared_seam_bytes / piece_bytes
    else:
        return 0.0
    return min(loss, factors.most_shared_loss)
