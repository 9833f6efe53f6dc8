"""The horizontal pass for many taps: transpose a group of rows, so that each lane is one row.

A column is then one vector, and every lane does useful work at any ratio. The row is taken in
segments whose columns stay in the first-level cache. The table lists each segment's
first input, its count of inputs, its first output and its count of outputs. The starts are offsets into
the segment's columns, and outputs that are summed together have their weights side by side.
"""

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import held_as
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value, joined, transposed, transposed_chunks
from gcscale.cpu.records.rows import PackedTable
from gcscale.cpu.specs import SUM_LINES, Sum

_LINE = target.VECTOR_BYTES
# Lanes of each row that are paired in one go. AVX2 shuffles bytes cheaply only within 16 of them.
_PAIRED_LANES = 16 if _LINE == 64 else 4


def _taps_in_lane(spec: Sum) -> int:
    return 4 // spec.src.size_bytes if spec.paired or spec.stays_narrow else 1


def _turn(
    function: Function, spec: Sum, adder: Adder, channels: int, rows: list[Value], lines: Value
) -> None:
    """Transpose one square at `rows` into `lines`, where a lane holds one tap or a pair of them."""
    lanes, kind, taps = spec.lanes, held_as(spec.src), _taps_in_lane(spec)
    if spec.stays_narrow:
        by_column = [row * taps + at for at in range(taps) for row in range(lanes)]
        for line, words in enumerate(transposed([function.load(row, np.int32, lanes) for row in rows])):
            function.store(lines + line * _LINE, words.view(kind).pick(by_column))
        return
    if not spec.paired:
        for line, column in enumerate(
            transposed([adder.operand(function.load(row, kind, lanes)) for row in rows])
        ):
            function.store(lines + line * _LINE, column)
        return
    # Bytes go in the order that lets a mask and a shift part them into two pairs.
    within = (0, 2, 1, 3) if taps == 4 else (0, 1)
    used = _PAIRED_LANES // channels * channels
    order = [
        (lane // channels * taps + tap) * channels + lane % channels for lane in range(used) for tap in within
    ]
    length = _PAIRED_LANES * taps
    order += range(len(order), length)
    order = [start + at for start in range(0, lanes * taps, length) for at in order]
    loaded = [function.load(row, kind, length) for row in rows]
    paired = [joined(loaded[at::_PAIRED_LANES]).pick(order).view(np.int32) for at in range(_PAIRED_LANES)]
    columns = transposed(paired) if lanes == _PAIRED_LANES else transposed_chunks(paired)
    for lane, column in enumerate(columns[:used]):
        words = column.view(np.uint16 if spec.src is DataType.U8 else np.int16)
        pairs = [(words << 8) >> 8, words >> 8] if taps == 4 else [words]
        for index, pair in enumerate(pairs):
            line = (lane // channels * len(pairs) + index) * channels + lane % channels
            function.store(lines + line * _LINE, pair)


def columnar(spec: Sum, channels: int, bordered: bool) -> Function:
    """`spec.lanes` rows. Pairs start on even inputs of the span, and the weights allow for that."""
    function = Function(5)
    address, srcs, dsts, scratch, ahead = function.arguments
    record = function.record(PackedTable, address)
    lanes, size = spec.lanes, spec.src.size_bytes
    adder, lines = Adder(function, spec, record, lanes), scratch + SUM_LINES * _LINE
    group, halve, pitch = spec.together(channels), int(spec.paired), spec.line_bytes
    prefetches = function.load(ahead).compare(">", 0)
    # Results are narrowed before they are transposed, so that one lane takes several of a row's.
    packed = spec.accumulator.itemsize // spec.dst.size_bytes
    order = [row * packed + element for element in range(packed) for row in range(lanes)]
    narrows_at_once = group * channels % packed == 0

    def transpose_inputs(first: Value, count: Value) -> None:
        advance = (_PAIRED_LANES // channels * channels if spec.paired else lanes) * _taps_in_lane(spec)
        squares = 64 // (4 * _PAIRED_LANES) if spec.paired else 1  # about a cache line of each row
        for element in function.loop(count * channels, advance * squares):
            offset = (first * channels + element) * size
            rows = [function.load(srcs + 8 * row) + offset for row in range(lanes)]
            with function.when(prefetches):
                for row in range(lanes):
                    function.prefetch(function.load(ahead + 8 + 8 * row) + offset)
            for at in range(0, advance * squares, advance):
                place = lines + (element >> halve) * pitch + (at >> halve) * pitch
                _turn(function, spec, adder, channels, [row + at * size for row in rows], place)

    def operand(line: Value) -> Value:
        if spec.stays_narrow:
            return adder.operand(function.load(line, held_as(spec.src), lanes))
        return function.load(line, spec.accumulator, lanes)

    def add_up(output: Value) -> list[Value]:
        outputs = [output + at for at in range(group)]
        starts = [lines + function.index(record.starts, at) for at in outputs]
        weights, each = record.weights + output * record.steps * spec.step_bytes, channels * spec.limbs

        def add(step: Value, sums: list[Value]) -> list[Value]:
            result = []
            for at, start in enumerate(starts):
                pixel = start + step * (channels * pitch)
                operands = [operand(pixel + line * pitch) for line in range(channels)]
                limbs = adder.weights(weights + (step * group + at) * spec.step_bytes)
                result += adder.step(sums[at * each : (at + 1) * each], operands, limbs)
            return result

        sums = adder.start(group * channels)
        if bordered:
            outside = [
                adder.scalar(record.outside, at.at_most(record.outputs - 1))
                for at in outputs
                for _ in range(channels)
            ]
            fills = [adder.scalar(record.fill, function.constant(channel)) for channel in range(channels)]
            sums = adder.seeded(outside, fills * group)
        return adder.totals(function.fold(record.steps, sums, add))

    def narrow(element: Value, totals: list[Value]) -> None:
        for at in range(0, len(totals), packed):
            function.store(
                scratch + (element + at) * (_LINE // packed), adder.finish(totals[at : at + packed], order)
            )

    def filter_outputs(output: Value, count: Value) -> None:
        for done in function.loop(count, group):
            totals = add_up(output + done)
            if narrows_at_once:
                narrow(done * channels, totals)
            else:
                function.store(scratch + done * (channels * _LINE), joined(totals))
        for element in () if narrows_at_once else function.loop(count * channels, packed):
            narrow(
                element,
                function.load(scratch + element * _LINE, spec.accumulator, packed * lanes).split(packed),
            )

    def transpose_outputs(output: Value, count: Value) -> None:
        for element in function.loop(count * channels, packed * lanes):
            square, at = scratch + element * (_LINE // packed), output * channels + element
            rows = transposed(
                [function.load(square + line * _LINE, spec.accumulator, lanes) for line in range(lanes)]
            )
            places = [function.load(dsts + 8 * row) + at * spec.dst.size_bytes for row in range(lanes)]
            results = [row.view(held_as(spec.dst)) for row in rows]
            function.store_rows(places, results, record.outputs * channels - at)

    for segment in function.loop(record.segment_count):
        first, inputs, output, outputs = (
            function.index(record.segments, segment * 4 + field) for field in range(4)
        )
        transpose_inputs(first - record.first, inputs)
        filter_outputs(output, outputs)
        transpose_outputs(output, outputs)
    return function
