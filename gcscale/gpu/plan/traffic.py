"""How long a variant's bytes take to move.

A GPU's memory is quickest when reads come in long runs, and writes in order and in whole sectors.
"""

import math

from gcscale.core.view import SECTOR_BYTES
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.instructions import TableStats
from gcscale.gpu.plan.machine import overlapped
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.variant import Variant, Walk

_CACHED_BYTES = 16e6


def moved_bytes(access: Addressing, shape: TableStats) -> tuple[float, float]:
    """Those of the source that are read, in whole sectors, and those that are written."""
    outputs = access.images * access.columns * access.dst.shape.height
    column_bytes = min(access.channels * access.element_bytes, 1.5 * access.src.pixel_reach_bytes)
    across = min(shape.x_step * column_bytes, shape.x_taps * column_bytes + SECTOR_BYTES)
    read = outputs * shape.x_share * shape.y_share * min(shape.y_step, shape.y_taps) * across
    return read, outputs * access.dst_channels * access.dst_element_bytes


class Traffic:
    def __init__(self, variant: Variant, access: Addressing, shape: TableStats, machine: Profile) -> None:
        self._read, written = moved_bytes(access, shape)
        self._rate, self._disorder, self._tapered_spread = machine.costs.bytes_per_second, 0.0, 0.0
        self._written, self._colliding, self._passed_on, self._parted = written, 0.0, 0.0, 0.0
        if not machine.costs.wait_seconds:
            return
        row_bytes = access.dst.strides.height
        self._disorder = 1 + 62 / row_bytes
        # Each store of a piece sends all the sectors that it touches to the next cache, part filled.
        stores = variant.own_columns * access.piece_bytes / (variant.store_bytes or 0.5)
        merged = 2.6 if variant.store_bytes >= 4 or stores <= 3 else 0.96
        self._passed_on = written * (1.3 * stores / merged - 1) * (stores > merged)
        self._parted = written * (
            _parted(variant, access) + 0.033 * (stores - 1) * (variant.store_bytes >= 4)
        )
        run_bytes = max(variant.burst, 1) * access.src.strides.height
        turns = 0.56 / (1 + run_bytes / 690) * self._read / (self._read + 0.15 * written)
        self._written *= (1 + turns) * (1 + 78 / row_bytes * (variant.dst_skew > 0))
        self._tapered_spread = 0.22 + 0.064 * written / (self._read + written)
        # Writes that stream past a few reads collide with them, where rows are a power of two apart.
        if written > 8 * self._read > 8 * _CACHED_BYTES and row_bytes.bit_count() == 1:
            self._colliding = 0.16 * written * (variant.walk is Walk.RING)

    def seconds(self, strip: float, halo: float, strips: int, tapered: bool) -> float:
        """`halo` is the rows that a strip shares, in outputs' worth. Equal strips find more cached."""
        # The longer the strips, the further apart in time neighbours write their parts of a sector.
        moved = self._read + self._written + self._parted * (strip - 1) / (strip + 1.4)
        if tapered:
            moved, spread = moved + 0.6 * self._read * max(halo / strip - 0.12, 0), self._tapered_spread
        else:
            moved += 0.24 * self._read * halo / strip + self._colliding * (strips > 1)
            spread = 0.067 * math.log(1 + strip / 1.5) * (strips > 1)
        return overlapped(moved * (1 + spread * self._disorder), self._passed_on) / self._rate


def _parted(variant: Variant, access: Addressing) -> float:
    """For each byte written, those that move because two rows, or two subgroups, share a sector."""
    piece_bytes, row_bytes = variant.own_columns * access.piece_bytes, access.dst.strides.height
    odd_rows = row_bytes % SECTOR_BYTES > 0
    odd_seams = odd_rows or access.units(variant.own_columns) * piece_bytes % SECTOR_BYTES > 0
    return min(2.2 / piece_bytes * odd_seams + 91 / row_bytes * odd_rows, 2.3)
