"""Having the device write the tables of batches that are only described: shaders/expand_tables.comp.

A letterbox gives nearly every box a table of its own. Building, packing and uploading 300 of them takes the
host many times as long as the resize takes a GPU. So a dispatch writes them just before the one that reads
them, into room that every call uses again.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gcscale.core.filters import Filter
from gcscale.core.store.table_store import TableFormula
from gcscale.core.tables import KERNEL_NOISE, greatest
from gcscale.core.types import Array
from gcscale.gpu.plan.cost import Cost
from gcscale.gpu.plan.dispatch import Dispatch, Range
from gcscale.gpu.plan.grid import Grid
from gcscale.gpu.plan.records import PARAMS_BYTES, SAMPLES_A_PIXEL, Expansion
from gcscale.gpu.plan.variant import Math, Variant, Walk

_GROUP = 64  # invocations
_MOST_TABLES = 1 << 15  # in a dispatch: every device allows so many groups along y
_COST = Cost(seconds=5e-6, instructions=0, iterations=0, registers=0, strip_rows=1)
_NO_PARAMS = bytes(PARAMS_BYTES)
_ACROSS, _DOWN, _SCATTER = range(3)
AT = Expansion(*range(len(Expansion._fields)))  # where each field lies in a record


def can_expand(formula: TableFormula, variant: Variant) -> bool:
    """Whether the variant has room for any table of this filter, however much it shrinks."""
    rows = 2 * formula.kernel.radius  # the taps of a filter at its own width, and the outputs open at once
    if variant.math not in (Math.FLOAT, Math.MIXED):
        return False
    if variant.walk is Walk.EITHER:
        return rows <= variant.y_taps
    return not (variant.x_taps or variant.y_taps) or (not formula.widens and rows <= variant.x_taps)


def describe_expansions(formulas: Sequence[TableFormula], variant: Variant) -> Array:
    """For formulas of one filter: an `Expansion` for each axis and table, as yet with no position."""
    kernel, widens, _ = formulas[0]
    lengths = np.concatenate([formula.lengths for formula in formulas], axis=1)
    src_size, size, _, kept, taps = lengths
    fields = np.zeros((len(AT), 2, len(taps)), np.int32)
    fields[: len(lengths)] = lengths[:, None]
    half_pixel = np.maximum(src_size, size) if widens else size
    fields[AT.pixel], fields[AT.reach] = 2 * half_pixel, round(2 * kernel.radius) * half_pixel
    fields[AT.form] = (_ACROSS,), (_DOWN,)
    fields[AT.vectors, 0] = _count_vectors(variant.x_taps, taps)
    fields[AT.vectors, 1] = _count_vectors(variant.y_taps, taps)
    fields[AT.length], fields[AT.invocations] = kept * fields[AT.vectors], kept
    if variant.walk is Walk.EITHER:
        vectors, scatters, down = -(-variant.y_taps // 4), taps > variant.y_taps, fields[:, 1]
        for field, value in (
            (AT.form, _SCATTER),
            (AT.vectors, vectors),
            (AT.length, kept + src_size * vectors),
            (AT.invocations, src_size),
        ):
            np.copyto(down[field], value, where=scatters)
    return fields.transpose(1, 2, 0)


def dispatch_expansions(expansions: Array, kernel: Filter, variant: Variant, tables: Range) -> list[Dispatch]:
    """The dispatches that write these into `tables`, for `variant` to read."""
    program, dispatches = _program_for(variant.math, variant.x_taps, variant.y_taps), []
    for start in range(0, len(expansions), _MOST_TABLES):
        part = expansions[start : start + _MOST_TABLES]
        # Rounded up, so that calls share a launch. A record of zeros writes nothing.
        across, count = (greatest(part[:, AT.invocations]) - 1) // _GROUP, -(-len(part) // 32) * 32
        grid = Grid(1, 1, 1, 1, 1, 0, 1, (1 << across.bit_length(), count, 1))
        records = part.tobytes().ljust(4 * len(AT) * count, b"\0")
        dispatches.append(
            Dispatch(program, grid, tables, tables, _NO_PARAMS, _sample(kernel), _COST, records)
        )
    return dispatches


def _count_vectors(counted: int, taps: Array) -> Array | int:
    """Of an output's line: two words and a counted number of weights, or a vector and then the weights."""
    return (counted + 5) // 4 if counted else (taps + 7) >> 2


@lru_cache(64)
def _program_for(math: Math, x_taps: int, y_taps: int) -> Variant:
    return Variant(math=math, x_taps=x_taps, y_taps=y_taps, local_size_x=_GROUP, expands_tables=True)


@lru_cache(16)
def _sample(kernel: Filter) -> Array:
    """From the centre to just past the radius. A line between two samples is within 1e-6 of a cubic."""
    count = round(kernel.radius * SAMPLES_A_PIXEL) + 4
    weights = kernel.weight(np.arange(count) / SAMPLES_A_PIXEL)
    return np.where(np.abs(weights) > KERNEL_NOISE, weights, 0).astype(np.float32)
