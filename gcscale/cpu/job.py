"""Work for the Numba planner and driver, and the memory that they make of it."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcscale.core.tables import AxisTable
from gcscale.core.types import Array
from gcscale.cpu import pool, records
from gcscale.cpu.jit import loader
from gcscale.cpu.plan.pipeline import Pipeline
from gcscale.cpu.planning import NO_MEMORY
from gcscale.cpu.records import MEMORY_AT, Record

_KEY, _UNIT, _METHOD, _THREADS = map(
    records.Job._fields.index, ("route_key", "route_unit", "method", "threads")
)
_UNSET = (0,) * len(records.Job._fields)


class Rectangle(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


def arrays_of(table: AxisTable) -> tuple[Array, Array, Array | None]:
    """Its starts, weights and `outside`, in the types that the planner reads."""
    outside = None if table.outside is None else np.ascontiguousarray(table.outside, np.float64)
    return (
        np.ascontiguousarray(table.starts, np.int32),
        np.ascontiguousarray(table.weights, np.float64),
        outside,
    )


class Owner:
    """Frees a `records.Memory` when it goes."""

    def __init__(self, record: Record, memory_at: int = 0) -> None:
        self._release, self.record, self._memory = (
            loader.native("release"),
            record,
            record.address + memory_at,
        )

    def __del__(self) -> None:
        if hasattr(self, "_memory"):  # compiling may have been interrupted
            self._release(self._memory)


class Job(Owner):
    """Planned when it is made. It may then run any number of times, from many threads at once."""

    def __init__(self, request: tuple[int, ...], pipelines: Sequence[Pipeline], *owners: object) -> None:
        """`request` is the first fields of a `records.Job`, and there is a pipeline for each frame."""
        super().__init__(Record(request + _UNSET[len(request) :], *owners), MEMORY_AT)
        self._pipelines, self._address, fields = pipelines, self.record.address, self.record.fields
        self._run, plan = loader.native("run"), loader.native("plan")
        while status := _checked(plan(self._address)):
            pipelines[status - 1].add_route(fields[_KEY], struct.unpack_from("d", fields, 8 * _UNIT)[0])
        self._threads = fields[_THREADS]

    @property
    def variant(self) -> str:
        return self._pipelines[0].variant(self.record.fields[_KEY], self.record.fields[_METHOD])

    def note(self, src: Array, dst: Array) -> None:
        """How the arrays that it was made for lie, for `run_if_alike`."""
        self._dtypes = src.dtype, dst.dtype  # the note holds their addresses
        _checked(loader.native("note")(self._address, id(src), id(dst)))

    def run(self, src: Array, dst: Array) -> None:
        threads = self._threads if self._threads == 1 else pool.ready(self._threads)
        _checked(self._run(self._address, id(src), id(dst), pool.ADDRESS, threads, 1))

    def run_if_alike(self, src: Array, dst: Array) -> bool:
        """Run only on arrays of the noted shapes, strides and dtypes that are aligned, apart and writable."""
        threads = self._threads if self._threads == 1 else pool.ready(self._threads)
        return not self._run(self._address, id(src), id(dst), pool.ADDRESS, threads, 0)


def _checked(status: int) -> int:
    if status == NO_MEMORY:
        raise MemoryError("no memory for the tables or the rows of a resize")
    return status
