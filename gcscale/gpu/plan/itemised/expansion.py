"""Having the device write the tables of a `TableFormula`: shaders/expand_tables.comp.

A letterbox gives nearly every box a table of its own. Building, packing and uploading 300 of them takes the
host many times as long as the resize takes a GPU. So a dispatch writes them just before the one that reads
them, into room that every call uses again.
"""

from functools import lru_cache

import numpy as np

from gcscale.core.rule import Rule
from gcscale.core.store.table_formula import TableFormula
from gcscale.core.tables import KERNEL_NOISE, greatest
from gcscale.core.traced_rule import TracedRule
from gcscale.core.types import Array
from gcscale.gpu.plan.cost import Cost
from gcscale.gpu.plan.dispatch import Dispatch, Range
from gcscale.gpu.plan.grid import Grid
from gcscale.gpu.plan.itemised.rule_source import write_functions
from gcscale.gpu.plan.records import PARAMS_BYTES, SAMPLES_A_PIXEL, Expansion
from gcscale.gpu.plan.variant import Variant, Walk

_GROUP = 64  # invocations
_MOST_TABLES = 1 << 15  # in a dispatch: every device allows so many groups along y
_COST = Cost(seconds=5e-6, instructions=0, iterations=0, registers=0, strip_rows=1)
_NO_PARAMS = bytes(PARAMS_BYTES)
AT = Expansion(*range(len(Expansion._fields)))  # where each field lies in a record
_BOX = Expansion._fields.index("box")  # the last field, of four words
ENTRY = slice(AT.position, AT.kept + 1)  # as an item has them for each axis


def sample_filter(rule: Rule) -> Array:
    """Vectors for the shader: the filter's diameter and whether it widens, and then, from its centre to its
    radius, each sample with the next. A line between those two is within 1e-6 of a cubic."""
    assert rule.kernel is not None
    count = round(rule.kernel.radius * SAMPLES_A_PIXEL) + 1
    weights = rule.kernel.weight(np.arange(count + 1) / SAMPLES_A_PIXEL)
    bits = np.where(np.abs(weights) > KERNEL_NOISE, weights, 0).astype(np.float32).view(np.int32)
    vectors = np.zeros((1 + count, 4), np.int32)
    vectors[0, :2] = round(2 * rule.kernel.radius), rule.spread > 0
    vectors[1:, 0], vectors[1:, 1] = bits[:-1], bits[1:]
    return vectors


def describe_expansions(
    formula: TableFormula, indices: Array, has_stored: bool, variant: Variant, samples: int
) -> tuple[Array, Array, int]:
    """For items' indices of tables, a row of x and a row of y: a row for each field of `Expansion`, with a
    column for each of those in turn and as yet no position; the vectors that each needs, at most; and the
    workgroups that any does.

    The columns for tables of the store write nothing.
    """
    fields, indices = _blank_records(indices.shape[1], samples).copy().T, ~indices.ravel()
    lengths = formula.lengths.take(indices, 1, mode="clip")
    fields[: AT.position] = lengths[:3]
    extents, size, kept, writing = lengths[0], lengths[1], lengths[3], formula.writing
    inside = rows = extents  # those that are read
    if formula.cuts is not None:
        shift, inside = formula.cuts.take(indices, 1, mode="clip")
        fields[AT.inside : AT.low + 1] = inside, shift, shift + extents, shift
        rows = inside
    if formula.edges is not None:
        extents = _describe_boxes(fields, formula.edges.take(indices, 1, mode="clip"), bool(writing.traced))
    if writing.traced:
        taps = formula.taps.take(indices, mode="clip")
    else:
        diameter = writing.least_taps
        taps = np.maximum(-(extents * -diameter // size), diameter) if writing.x.spread else diameter
    taps = np.minimum(taps, inside).astype(np.int64, copy=False)
    if formula.edges is not None:
        rows = np.minimum(extents.astype(np.int64) + taps + 2, inside)
    if has_stored:
        taps[indices < 0] = kept[indices < 0] = rows[indices < 0] = 0
    fields[AT.taps], fields[AT.kept] = taps, kept
    # A line has two words and a counted number of weights, or a vector and then the weights.
    vectors, invocations = kept * ((taps + (max(variant.x_taps, variant.y_taps) + 7)) >> 2), greatest(kept)
    if variant.walk is Walk.EITHER:  # scattering takes a line for each input
        vectors += rows * ((variant.y_taps + 3) // 4)
        invocations = max(invocations, greatest(rows))
    return fields, vectors, invocations // _GROUP + 1


def _describe_boxes(fields: Array, edges: Array, is_traced: bool) -> Array:
    """Add the edges of boxes that have fractions to the records. Gives the boxes' lengths."""
    extents: Array = edges[1] - edges[0]
    if is_traced:
        fields.T[:, _BOX:].view(np.float64)[...] = edges.T
    else:
        fractions, wholes = np.modf([edges[0], extents])
        fields[AT.low], fields[AT.extent] = fields[AT.low] + wholes[0], wholes[1]
        fields.view(np.float32)[_BOX : _BOX + 2] = fractions
    return extents


def dispatch_expansions(
    fields: Array, groups: int, traced: tuple[TracedRule, ...], variant: Variant, tables: Range
) -> list[Dispatch]:
    """The dispatches that write these into `tables`, for `variant` to read."""
    program, dispatches = _program_for(variant, traced), []
    for start in range(0, fields.shape[1], _MOST_TABLES):
        part = fields.T[start : start + _MOST_TABLES]
        grid = Grid(1, 1, 1, 1, 1, 0, 1, (groups, len(part), 1))
        dispatches.append(Dispatch(program, grid, tables, tables, _NO_PARAMS, tables, _COST, part.tobytes()))
    return dispatches


@lru_cache(16)
def _blank_records(count: int, samples: int) -> Array:
    records = np.zeros((2 * count, _BOX + 4), np.int32)
    records[count:, AT.down], records[:, AT.samples] = 1, samples
    return records


@lru_cache(64)
def _program_for(reader: Variant, traced: tuple[TracedRule, ...]) -> Variant:
    return Variant(
        math=reader.math,
        walk=reader.walk,
        x_taps=reader.x_taps,
        y_taps=reader.y_taps,
        product_shift=reader.product_shift,
        local_size_x=_GROUP,
        expands_tables=True,
        runs_rules=bool(traced),
        rule_functions=write_functions(*traced) if traced else "",
    )
