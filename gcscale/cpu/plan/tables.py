"""Tables as the planner reads them. They are kept in `packed`, along with all that it makes of them."""

from ctypes import addressof
from typing import Any

import numpy as np

from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.cpu.jit import loader
from gcscale.cpu.records.base import address
from gcscale.cpu.records.planner import AxisRecord, Heap

# Each pipeline packs a table its own way. Past these sizes, all of that is dropped and made again.
_MOST_STORE_BYTES = 32 << 20
_MOST_TABLE_BYTES, _MOST_TABLE_GROWTH = 64 << 10, 8  # a fixed part, and times the table's own size
_AXIS = np.dtype(AxisRecord.struct)


class OwnedHeap:
    """A `Heap` that is freed when this goes."""

    def __init__(self) -> None:
        self.record, self._release = Heap.struct(), loader.driver_function("release")
        self.address: int = addressof(self.record)

    def __del__(self) -> None:
        if hasattr(self, "address"):  # compiling may have been interrupted
            self._release(self.address)


def _plain_arrays(table: AxisTable) -> tuple[Array, Array, Array | None]:
    outside = None if table.outside is None else np.ascontiguousarray(table.outside, np.float64)
    return (
        np.ascontiguousarray(table.starts, np.int32),
        np.ascontiguousarray(table.weights, np.float64),
        outside,
    )


def axis_record(table: AxisTable) -> Any:
    record = table.packed.get("cpu")
    if (
        record is None
        or record.owners[0].record.taken_bytes > _MOST_TABLE_BYTES + _MOST_TABLE_GROWTH * table.size_bytes
    ):
        heap, (starts, weights, outside) = OwnedHeap(), _plain_arrays(table)
        record = AxisRecord.struct(starts=address(starts), weights=address(weights), heap=heap.address)
        record.outputs, record.taps = weights.shape
        if outside is not None:
            record.outside = address(outside)
        record.owners = heap, starts, weights, outside
        table.packed["cpu"] = record
    return record


class StoreRecords:
    """An `AxisRecord` for each table of a store's first batches. It never changes, so threads share it."""

    def __init__(self, heap: OwnedHeap, addresses: Array, owners: tuple[object, ...]) -> None:
        self.heap, self.addresses, self.owners = heap, addresses, owners  # an owner for each batch

    def extended(self, batch: TableBatch) -> "StoreRecords":
        starts, weights, outside = _plain_arrays(batch.table)
        records, firsts, taps = (
            np.zeros(len(batch), _AXIS),
            batch.outputs[:-1].astype(np.int64),
            batch.table.taps,
        )
        records["starts"], records["weights"] = (
            address(starts) + 4 * firsts,
            address(weights) + 8 * taps * firsts,
        )
        if outside is not None:
            records["outside"] = address(outside) + 8 * firsts
        records["outputs"], records["taps"], records["heap"] = (
            batch.outputs[1:] - firsts,
            taps,
            self.heap.address,
        )
        records["shares_batch"], records["origin"] = len(batch) > 1, batch.inputs[:-1]
        added = np.arange(address(records), address(records) + records.nbytes, records.itemsize)
        owners = (*self.owners, (records, starts, weights, outside))
        return StoreRecords(self.heap, np.concatenate([self.addresses, added]), owners)


def store_records(store: TableStore) -> StoreRecords:
    """Python's share of this grows with the new batches, not with the tables."""
    records: StoreRecords | None = store.packed.get("cpu")
    if records is None or records.heap.record.taken_bytes > _MOST_STORE_BYTES:
        records = StoreRecords(OwnedHeap(), np.empty(0, np.int64), ())
    for batch in store.batches[len(records.owners) :]:
        records = records.extended(batch)
    store.packed["cpu"] = records
    return records
