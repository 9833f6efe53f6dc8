"""Tables as the planner reads them. They are kept in `packed`, along with all that it makes of them."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from ctypes import addressof
from functools import cache, partial
from typing import Any

import numpy as np

from gcscale.core.plan import COLUMN, Plan
from gcscale.core.rule import AxisRule, DeferredTable, Rule, TableLengths, build_part
from gcscale.core.store.table_store import TableBatch, TableStore
from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.cpu.jit import loader
from gcscale.cpu.records.base import address
from gcscale.cpu.records.planner import AxisRecord, Heap
from gcscale.support.cache import remembered

# Each pipeline packs a table its own way. Past these sizes, all of that is dropped and made again.
_MOST_STORE_BYTES, _MOST_SHARED_AXES = 32 << 20, 1 << 14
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


def axis_record(table: AxisTable, item_bytes: int) -> Any:
    """`item_bytes` is as in `compiled_rule`."""
    record, most_bytes = table.packed.get("cpu"), _MOST_TABLE_BYTES + _MOST_TABLE_GROWTH * table.size_bytes
    if record is not None and record.owners[0].record.taken_bytes <= most_bytes:
        return record
    heap, source = OwnedHeap(), table.source if type(table) is DeferredTable and item_bytes < 8 else None
    if source and (written := compiled_rule(source[0], item_bytes).expand(heap.address, *source[1])):
        record = AxisRecord.struct.from_address(written)
        record.owners = (heap,)
    else:
        starts, weights, outside = _plain_arrays(table)
        record = AxisRecord.struct(starts=address(starts), weights=address(weights), heap=heap.address)
        record.outputs, record.taps = weights.shape
        if outside is not None:
            record.outside = address(outside)
        record.owners = heap, starts, weights, outside
    table.packed["cpu"] = record
    return record


class _SharedAxes(OwnedHeap):
    """A data set has few distinct lengths, however many sizes they make. When this is full it is replaced."""

    def __init__(self) -> None:
        super().__init__()
        # 0 for lengths that have come only once: new memory costs as much as writing a table again.
        self.addresses: dict[Hashable, int] = {}


_shared_axes = cache(_SharedAxes)


class CompiledRule:
    """A rule's tables, as the planner reads them. NumPy builds those that compiled code cannot."""

    def __init__(self, rule: AxisRule, compiles: bool, has_edges: bool) -> None:
        self._rule = rule
        # From a heap and `TableLengths` to the address of an `AxisRecord`, or to 0.
        self.expand: Callable[..., int] = lambda *_: 0
        self._traced = traced = rule.trace(has_edges) if compiles and isinstance(rule, Rule) else None
        if traced:
            self._constants, self._driver = array("d", traced.constants), loader.driver_function("expand")
            arguments = traced.steps, traced.starts, traced.weights, traced.taps, traced.guard
            self._routine = loader.routine("tables.written", *arguments)
            self.expand = partial(self._driver, self._routine, self._constants.buffer_info()[0])

    def expand_box(self, heap: OwnedHeap, lengths: TableLengths, edges: Sequence[float]) -> int:
        """`expand`, for a rule that was compiled with edges."""
        if self._traced is None:
            return 0
        constants, (low, high) = self._constants[:], self._traced.edges  # a copy for each thread
        constants[low], constants[high] = edges
        return int(self._driver(self._routine, constants.buffer_info()[0], heap.address, *lengths))

    def find(self, lengths: TableLengths, heap: OwnedHeap, lasts: bool, owners: list[object]) -> int:
        """The address of an `AxisRecord`, which lives in `heap` or in what is added to `owners`. It is 0 for
        a table with a border value. What `lasts` shares no tables, since it would keep them all alive."""
        shared, key = _shared_axes(), (self, lengths)
        axis = None if lasts else shared.addresses.get(key)
        if axis is None:
            axis = self.expand(heap.address, *lengths)
            shared.addresses.setdefault(key, 0)
        else:
            owners.append(shared)
            if axis:
                return axis
            axis = shared.addresses[key] = self.expand(shared.address, *lengths)
        if len(shared.addresses) > _MOST_SHARED_AXES or shared.record.taken_bytes > _MOST_STORE_BYTES:
            _shared_axes.cache_clear()
        if axis:
            return axis
        owners.append(record := axis_record(build_part(self._rule, lengths), 8))
        return 0 if record.outside else addressof(record)


@remembered
def _compiled_rules(rule: AxisRule, compiles: bool, has_edges: bool) -> CompiledRule:
    return CompiledRule(rule, compiles, has_edges)


def compiled_rule(rule: AxisRule, item_bytes: int, has_edges: bool = False) -> CompiledRule:
    """Not compiled for float64 pixels, which would show that its sines' last bits differ from NumPy's."""
    return _compiled_rules(rule, item_bytes < 8, has_edges)


def list_axes(plan: Plan, heap: OwnedHeap, item_bytes: int, owners: list[object]) -> int:
    """The address of a list of `AxisRecord`s, which the plan's items index: from either side of its start."""
    records, formula = store_records(plan.tables), plan.formula
    owners.append(records)
    if formula is None:
        return address(records.addresses)
    lengths, axes = list(zip(*formula.lengths.tolist(), strict=True)), [0] * formula.lengths.shape[1]
    edges = None if formula.edges is None else formula.edges.T.tolist()
    for rule, column in ((formula.writing.x, COLUMN.x_table), (formula.writing.y, COLUMN.y_table)):
        compiled = compiled_rule(rule, item_bytes, edges is not None)
        for name in plan.items[:, column].tolist():
            if name < 0 and edges is None:
                axes[name] = compiled.find(lengths[~name], heap, False, owners)
            elif name < 0 and edges is not None:
                axes[name] = compiled.expand_box(heap, lengths[~name], edges[~name])
                if not axes[name]:
                    owners.append(record := axis_record(formula.table(~name), 8))
                    axes[name] = addressof(record)
    owners.append(listed := np.concatenate([axes, records.addresses]))
    return address(listed) + listed.itemsize * len(axes)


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
