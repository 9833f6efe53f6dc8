"""Passes whose taps are whole lines under one weight: rows, or pixels with many channels."""

from typing import NamedTuple

from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.records.base import CACHE_LINE
from gcscale.cpu.records.rows import PackedTable
from gcscale.cpu.specs import WIDE_SUMS, Sum

# Processors do not foresee loads that take turns among many rows. Asking halves the time of 12 taps.
_PREFETCH_BYTES = 256
_STORE_PREFETCH_BYTES = 4096  # a tenth quicker where the result goes to main memory
_Step = tuple[list[Value], list[Value]]  # the addresses of its rows, and its weights


class _OutputRow(NamedTuple):
    output: Value
    sources: Value  # lists the address of each tap's row
    weights: Value
    dst: Value
    hoisted: list[_Step]  # the steps that are unrolled


def _seeds(
    function: Function, spec: Sum, adder: Adder, outside: Value, fill: Value, count: int
) -> list[Value]:
    fills = function.load(fill, spec.accumulator, count * outside.lanes).pick(adder.order(count))
    return adder.seeded([outside] * count, fills.split(count))


def _taps(spec: Sum, step: Value, taps: Value) -> tuple[Value, Value]:
    """The taps of a step. An odd one out is paired with itself, under a weight of zero."""
    return (step * 2, (step * 2 + 1).at_most(taps - 1)) if spec.paired else (step, step)


def down(spec: Sum, steps: int, bordered: bool, carried: bool) -> Function:
    """A batch of rows of the vertical pass, `pitch` apart. `ring` lists the address of each row that is read.

    Nonzero `steps` are unrolled. A `carried` routine takes `chunk` taps from `tap` on, and keeps
    its sums at `carry` between calls. `ahead` is a count and a list of rows to prefetch meanwhile.
    """
    function = Function(10)
    address, first, batch, ring, dst, pitch, elements, tap, carry, ahead = function.arguments
    record = function.record(PackedTable, address)
    adder, size = Adder(function, spec, record, spec.lanes, from_lines=True), spec.accumulator.itemsize
    taps, turns, rows_ahead, skipped = record.taps, record.steps, function.load(ahead), function.constant(0)
    if carried:
        taps, ring, skipped = (taps - tap).at_most(record.chunk), ring + tap * 8, tap >> int(spec.paired)
        turns = (taps + 1) >> 1 if spec.paired else taps

    def fetch(row: _OutputRow, step: Value) -> _Step:
        lines = [function.load(row.sources + at * 8) for at in _taps(spec, step, taps)]
        return lines, adder.weights(row.weights + step * spec.step_bytes)

    def add_up(row: _OutputRow, start: Value, sums: list[Value]) -> list[Value]:
        offset, count = start * spec.src.size_bytes, len(sums) // spec.limbs
        cache_lines = range(0, count * spec.lanes * spec.src.size_bytes, CACHE_LINE)

        def add(sums: list[Value], lines: list[Value], weight: list[Value]) -> list[Value]:
            return adder.step(sums, adder.lines(lines[0] + offset, lines[1] + offset, count), weight)

        def turn(step: Value, sums: list[Value]) -> list[Value]:
            lines, weight = fetch(row, step)
            for line in lines[: 1 + spec.paired]:
                for at in cache_lines:
                    function.prefetch(line + offset + (at + _PREFETCH_BYTES))
            return add(sums, lines, weight)

        with function.when(rows_ahead.compare(">", 0)):
            for index in function.loop(rows_ahead):
                for at in cache_lines:
                    function.prefetch(function.load(ahead + 8 + index * 8) + offset + at)
        for step in row.hoisted:
            sums = add(sums, *step)
        return adder.totals(sums if steps else function.fold(turns, sums, turn))

    def finish(row: _OutputRow, start: Value, totals: list[Value]) -> None:
        result = adder.finish(totals, adder.order(len(totals)))
        place = row.dst + start * spec.dst.size_bytes
        if spec.dst.size_bytes <= spec.src.size_bytes:  # wider results only go to scratch memory
            for at in range(0, result.lanes * spec.dst.size_bytes, CACHE_LINE):
                function.prefetch(place + (at + _STORE_PREFETCH_BYTES))
        function.store_rows([place], result, elements - start)

    def write(row: _OutputRow, start: Value, count: int) -> None:
        if not (carried or target.HAS_MASKS):  # stepping back is quicker than a partial store
            start = start.at_most(last_starts[count])
        sums = adder.start(count)
        if bordered:
            fill = record.fill + start % record.channels * size
            sums = _seeds(function, spec, adder, adder.scalar(record.outside, row.output), fill, count)
        if not carried:
            finish(row, start, add_up(row, start, sums))
            return
        kept = function.load(carry + start * size, spec.accumulator, count * spec.lanes).split(count)
        for vector, old in enumerate(kept):
            sums[vector * spec.limbs] = sums[vector * spec.limbs].where(tap.compare("==", 0), old)
        totals = add_up(row, start, sums)
        with function.either((tap + taps).compare("<", record.taps)) as (more, last):
            with more:
                function.store(carry + start * size, joined(totals))
            with last:
                finish(row, start, totals)

    # What is left of a row after `whole` elements fits one vector.
    vectors = 8 if spec.src.size_bytes == spec.limbs == 1 and target.VECTOR_BYTES <= 32 else 4
    stride = vectors * spec.lanes
    last_starts = {count: (elements - count * spec.lanes).at_least(0) for count in (1, vectors)}
    whole = elements if carried else (elements + (stride - spec.lanes - 1)) & -stride
    for at in function.loop(batch):
        output = first + at
        weights = record.weights + (output * record.steps + skipped) * spec.step_bytes
        row = _OutputRow(
            output, ring + function.index(record.starts, output) * 8, weights, dst + at * pitch, []
        )
        row.hoisted.extend(fetch(row, function.constant(step)) for step in range(steps))
        with function.when(whole.compare(">", 0)):
            for start in function.loop(whole, stride):
                write(row, start, vectors)
        if not carried:
            with function.when(whole.compare("<", elements)):
                write(row, whole, 1)
    return function


def wide(spec: Sum, steps: int, bordered: bool, count: int, lanes: int) -> Function:
    """The horizontal pass pixel by pixel, `count` vectors of `lanes` channels at a time.

    With `count` under 4, those must be all of a pixel's channels.
    """
    function = Function(5)
    address, srcs, dsts, _, ahead = function.arguments
    record = function.record(PackedTable, address)
    adder, rows, size = (
        Adder(function, spec, record, lanes, from_lines=True),
        range(WIDE_SUMS // count),
        spec.src.size_bytes,
    )
    src_rows, dst_rows, rows_ahead = (
        [function.load(it + 8 * row) for row in rows] for it in (srcs, dsts, ahead + 8)
    )
    pixel_bytes, elements = record.channels * size, record.outputs * record.channels
    order = [row * count * lanes + element for row in rows for element in adder.order(count)]

    def write(output: Value, channel: Value) -> None:
        first = (function.index(record.starts, output) - record.first) * pixel_bytes + channel * size
        weights = record.weights + output * (steps or record.steps) * spec.step_bytes

        def add(step: Value, sums: list[Value]) -> list[Value]:
            one, other = (first + tap * pixel_bytes for tap in _taps(spec, step, record.taps))
            operands = [operand for row in src_rows for operand in adder.lines(row + one, row + other, count)]
            return adder.step(sums, operands, adder.weights(weights + step * spec.step_bytes))

        for row in rows_ahead:
            for line in range(0, count * lanes * size, CACHE_LINE):
                function.prefetch(row + first + line)
        sums = adder.start(count)
        if bordered:
            fill = record.fill + channel * spec.accumulator.itemsize
            sums = _seeds(function, spec, adder, adder.scalar(record.outside, output), fill, count)
        totals = adder.totals(function.fold(steps or record.steps, sums * len(rows), add))
        # Lanes past the last channel land on the next pixel, which is written afterwards.
        at = output * record.channels + channel
        separate = spec.dst.size_bytes == spec.accumulator.itemsize and count == 1
        result = [adder.finish([total]) for total in totals] if separate else adder.finish(totals, order)
        function.store_rows([row + at * spec.dst.size_bytes for row in dst_rows], result, elements - at)

    for output in function.loop(record.outputs):
        for channel in function.loop(record.channels, 4 * lanes) if count == 4 else [function.constant(0)]:
            write(output, channel)
    return function
