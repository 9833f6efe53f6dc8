"""Horizontal passes for modest ratios: load a window of the row, and permute it into place.

A segment is one vector of output elements. The table lists where its window starts, and where it is
stored. A window may hold the taps of only some lanes; the next segment then overwrites the rest. Where
permutes reach only 16 bytes, a wider vector is several windows side by side.
"""

from functools import partial

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.instructions import permute
from gcscale.cpu.codegen.numbers import held_as
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.codegen.whole import RowMaker, WholeRow
from gcscale.cpu.records.base import CACHE_LINE
from gcscale.cpu.records.rows import PackedTable
from gcscale.cpu.specs import WINDOW_ROWS, Sum


def _permute_widens(spec: Sum) -> bool:
    """Whether the permute can put a zero above each byte."""
    return spec.paired and spec.src is DataType.U8 and spec.window.size_bytes == 16


def _operand(spec: Sum, adder: Adder, window: Value, lanes: int) -> Value:
    if not spec.fills_lanes:
        return adder.operand(window.view(held_as(spec.src)).pick(range(lanes)))
    if not spec.paired:
        whole = window.view(np.uint32 if spec.src.dtype.kind == "u" else np.int32)
        return (whole >> 32 - 8 * spec.src.size_bytes).to(spec.accumulator)
    if spec.src.size_bytes == 2 or _permute_widens(spec):
        return window
    # Both bytes of each 16 bits hold the tap.
    return window.view(np.int16) & 0xFF if spec.src is DataType.U8 else window.view(np.int16) >> 8


def windowed(spec: Sum, steps: int, bordered: bool, doubled: bool = False, odd: bool = False) -> Function:
    """`WINDOW_ROWS` rows. One set of indices serves every tap, since the window moves with the tap.

    Nonzero `steps` are unrolled. If `doubled`, one window of paired bytes feeds two steps, of which there
    are at least two and an `odd` or even count, and the segments leave room for two more pixels.
    """
    function = Function(5)
    address, srcs, dsts, _, ahead = function.arguments
    record = function.record(PackedTable, address)
    window, unit, lanes, count = spec.window
    lanes *= count
    adder, kind = Adder(function, spec, record, lanes), spec.accumulator
    src_rows, dst_rows = (
        [function.load(rows + 8 * row) for row in range(WINDOW_ROWS)] for rows in (srcs, dsts)
    )
    step_bytes = record.channels * (spec.src.size_bytes * (2 if spec.paired else 1))
    elements, limb_bytes = record.outputs * record.channels, lanes * kind.itemsize
    total, turns = steps or record.steps, 64 // target.VECTOR_BYTES

    def write_segment(segment: Value) -> None:
        offsets = [function.index(record.segments, (segment * count + each) * 2) for each in range(count)]
        at = function.index(record.segments, segment * (2 * count) + 1)
        for row in range(0, WINDOW_ROWS, turns):  # rows take turns, where a cache line lasts that long
            function.prefetch(function.load(ahead + (segment & turns - 1) * 8 + (8 + 8 * row)) + offsets[0])

        indices = function.load(
            record.indices + segment * (window * count), f"u{unit}", window * count // unit
        )
        if _permute_widens(spec):
            indices = (indices.view(np.uint16) | 0x8000).view(np.uint8)
        elif doubled:  # the upper byte of each 16 bits takes the next step's tap
            indices = (indices.view(np.uint16) + (record.channels << 9).to(np.uint16)).view(np.uint8)

        def gather(row: Value, shift: Value) -> list[Value]:
            """The operand of this step and, if `doubled`, of the next."""
            loaded = joined(
                [function.load(row + (each + shift), indices.dtype, window // unit) for each in offsets]
            )
            found = permute(loaded, indices, window)
            if not doubled:
                return [_operand(spec, adder, found, lanes)]
            if _permute_widens(spec):
                return [found, permute(loaded, indices + step_bytes.to(np.uint8), window)]
            words = found.view(np.uint16 if spec.src is DataType.U8 else np.int16)
            return [(words << 8) >> 8, words >> 8]

        def add(step: Value, sums: list[Value], turns: int = 1) -> list[Value]:
            shift = step * step_bytes
            found = [gather(row, shift) for row in src_rows]
            for turn in range(turns):
                weights = record.weights + (segment * total + step + turn) * (spec.limbs * limb_bytes)
                limbs = [
                    function.load(weights + limb * limb_bytes, kind, lanes) for limb in range(spec.limbs)
                ]
                sums = adder.step(sums, [operands[turn] for operands in found], limbs)
            return sums

        sums = adder.start(WINDOW_ROWS)
        if bordered:  # here `outside` has an entry for each element
            outside = function.load(record.outside + at * kind.itemsize, kind, lanes)
            fill = function.load(record.fill + at % record.channels * kind.itemsize, kind, lanes)
            sums = adder.seeded([outside], [fill]) * WINDOW_ROWS
        if doubled:
            sums = function.fold(total >> 1, sums, lambda turn, sums: add(turn * 2, sums, 2))
            sums = add(record.steps - 1, sums) if odd else sums
        else:
            sums = function.fold(total, sums, add)
        result = adder.finish(adder.totals(sums))
        function.store_rows([row + at * spec.dst.size_bytes for row in dst_rows], result, elements - at)

    for segment in function.loop(record.segment_count):
        write_segment(segment)
    return function


def picked(item_bytes: int) -> Function:
    """Nearest neighbour. Its windows lie wholly within the row."""
    function = RowMaker()
    record, (window, unit) = function.across, target.permute_shape(item_bytes)
    items = record.outputs * record.channels
    for row in function.rows():
        for segment in function.loop(record.segment_count):
            offset, at = (function.index(record.segments, segment * 2 + field) for field in (0, 1))
            function.prefetch(row.ahead + offset)
            indices = function.load(record.indices + segment * window, f"u{unit}", window // unit)
            found = permute(function.load(row.src + offset, indices.dtype, indices.lanes), indices, window)
            function.store_rows([row.dst + at * item_bytes], found.view(f"u{item_bytes}"), items - at)
    return function


def copied() -> Function:
    """Nearest neighbour, where the picked pixels lie side by side for a cache line or more."""
    function = RowMaker()
    first, size = (
        count * function.part.result_bytes for count in (function.across.first, function.across.outputs)
    )
    for row in function.rows():
        for start in function.loop(size, CACHE_LINE):
            at = start.at_most(size - CACHE_LINE)
            function.prefetch(row.ahead + first + at)
            function.store(row.dst + at, function.load(row.src + first + at, np.uint8, CACHE_LINE))
    return function


def picked_singly(run_bytes: int, runs: int, adjacent: bool) -> Function:
    """Nearest neighbour without permutes, `run_bytes` at a time: channel by channel, or, where channels are
    `adjacent`, in runs of which the last overlaps the one before. Nonzero `runs` are unrolled.
    Here the starts are int64 offsets in bytes."""
    function = RowMaker()
    part, record = function.part, function.across
    size = function.constant(run_bytes) if runs == 1 else part.result_bytes
    last, count = size - run_bytes, (size + (run_bytes - 1)) / run_bytes

    def move(row: WholeRow, first: Value, pixels: int) -> None:
        for index, output in enumerate(first + at for at in range(pixels)):
            offset, place = function.load(record.starts + output * 8), row.dst + output * size
            if not index:
                function.prefetch(row.ahead + offset)
            for turn in map(function.constant, range(runs)) if runs else function.loop(count):
                at = turn * run_bytes if runs == 1 else (turn * run_bytes).at_most(last)
                source = row.src + offset + (at if adjacent else turn * part.src_channel)
                function.store(place + at, function.load(source, np.uint8, run_bytes))

    for row in function.rows():
        sweep(function, record.outputs, 4 if runs else 1, partial(move, row))
    return function
