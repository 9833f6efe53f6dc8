"""The tables that plans' items share, on a device, with what has been scheduled for them."""

from collections.abc import Hashable
from functools import partial
from typing import Any

from gcscale.core.derived.patch_plan import PatchGrid
from gcscale.core.plan import COLUMN, Plan, Precision
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.device import Device, Launch
from gcscale.gpu.memory import Lease
from gcscale.gpu.plan.itemised.item_tables import PackedTables, TooManyRowsError, packing_of
from gcscale.gpu.plan.itemised.items import ItemPrograms, ItemScheduler, TableNeeds
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.variant import Variant
from gcscale.support.cache import BoundedCache

_KEPT_FORMS = 16  # of one table store
_KEPT_SCHEDULERS = 256
_FIRST_TABLE_BYTES = 1 << 20


class _TableBuffer:
    """Packed tables on a device. Use it with the device locked."""

    def __init__(self, device: Device) -> None:
        self._device, self._memory, self._used_bytes = device, device.memory, 0
        self.lease = Lease(device.memory.take(min(_FIRST_TABLE_BYTES, device.limits.storage_block_bytes)))

    def locked(self) -> Device:
        return self._device

    def append(self, vectors: Array) -> None:
        self.reserve(vectors.nbytes)
        self.lease.buffer.write(vectors.data, self._used_bytes - vectors.nbytes)

    def reserve(self, size_bytes: int) -> None:
        end, old = self._used_bytes + size_bytes, self.lease
        if end > old.buffer.size_bytes - 2 * MARGIN_BYTES:
            # Powers of two, so that the next store finds these in the pool.
            grown = Lease(self._memory.take(1 << end.bit_length()))
            self._memory.copy(old.buffer, 0, grown.buffer, 0, self._used_bytes)
            self.lease = grown
        self._used_bytes = end


class PackedStore:
    """A store on one device, for plans of one arithmetic and one set of stages.

    Frames and results that lie in other ways need other variants, but mostly share the packed tables.
    """

    def __init__(self, plan: Plan) -> None:
        self._start_with(TableNeeds.of(plan))

    def _start_with(self, needs: TableNeeds) -> None:
        self._needs = needs
        self.schedulers: dict[Hashable, ItemScheduler] = {}
        self.launches: BoundedCache[Hashable, Launch] = BoundedCache(max_entries=512, max_bytes=2 << 20)
        self._tables: BoundedCache[Hashable, PackedTables] = BoundedCache(max_entries=4)
        self._programs: BoundedCache[Hashable, ItemPrograms] = BoundedCache(max_entries=64)

    def prepare(
        self, device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
    ) -> ItemScheduler:
        """Call it with the device locked."""
        # A copy moves the widest elements that the destination's strides allow.
        pixels = (
            dst if plan.arithmetic.precision is Precision.COPY else (dst.shape[3], dst.strides[2], dst.planar)
        )
        while True:
            scheduler = self.schedulers.get((src, dst, grid))
            if scheduler is None:
                programs = self._programs.get((src, pixels, grid))
                if programs is None:
                    find_tables = partial(_find_tables, self._tables, device)
                    programs = ItemPrograms(self._needs, src, dst, device.limits, find_tables, grid)
                    self._programs.put((src, pixels, grid), programs)
                if len(self.schedulers) >= _KEPT_SCHEDULERS:
                    self.schedulers = {}
                scheduler = self.schedulers[src, dst, grid] = ItemScheduler(programs, dst)
            try:
                scheduler.tables.catch_up(plan.tables, plan.formula)
                return scheduler
            except TooManyRowsError as error:
                self._start_with(self._needs._replace(rows=error.rows))


def _find_tables(
    known: BoundedCache[Hashable, PackedTables], device: Device, variant: Variant, fills: Array
) -> PackedTables:
    return known.get_or_create(
        (packing_of(variant), fills.tobytes()),
        lambda: PackedTables(variant, fills, device.limits.storage_block_bytes, _TableBuffer(device)),
    )


def prepare_tables(
    device: Device, plan: Plan, src: View, dst: View, grid: PatchGrid | None
) -> tuple[PackedStore, ItemScheduler]:
    """The plan's store, all packed and uploaded, and the scheduler for this kind of call."""
    store = plan.tables
    key = device, device.limits, plan.arithmetic, plan.stages, plan.arithmetic.gain == 1 or _first_sum(plan)
    packed: Any = store.packed.get(key)
    scheduler: ItemScheduler | None = packed and packed.schedulers.get((src, dst, grid))
    if scheduler is None or not scheduler.tables.holds(store, plan.formula):
        with device:
            packed = store.packed.pop(key, None) or PackedStore(plan)  # left out if packing is interrupted
            scheduler = packed.prepare(device, plan, src, dst, grid)
            for old in list(store.packed)[:-_KEPT_FORMS]:
                store.packed.pop(old, None)
            store.packed[key] = packed
    assert scheduler is not None
    if scheduler.tables.size_bytes > device.limits.storage_block_bytes // 2:
        store.is_full = True
    return packed, scheduler


def _first_sum(plan: Plan) -> int:
    """What the first pass's weights sum to, where a gain scales them: the second pass's border follows
    from it."""
    column = COLUMN.y_table if plan.arithmetic.y_first else COLUMN.x_table
    return round(plan.table(plan.items.item(0, column)).unit)
