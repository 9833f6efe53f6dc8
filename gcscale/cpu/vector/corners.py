"""Two or four taps each way, in float32, with both passes in registers. Only their pixels are loaded."""

from typing import Any

import numpy as np

from gcscale.cpu.records import Filter, Part
from gcscale.cpu.specs import Sum
from gcscale.cpu.vector.function import Function
from gcscale.cpu.vector.numbers import held_as
from gcscale.cpu.vector.pixels import sweep
from gcscale.cpu.vector.sums import Adder
from gcscale.cpu.vector.values import Value, joined


def blended(first: Sum, second: Sum, channels: int, y_first: bool, taps: int) -> Function:
    """One output row, from dense rows `row` onwards.

    Across, the starts are offsets in bytes, and the weights are a line of elements for each tap.
    """
    function = Function(7)
    address, image, row, following, dst, output, src_end = function.arguments
    part: Any = function.record(Part, address)
    across: Any = function.record(Filter, part.across)
    down: Any = function.record(Filter, part.down)
    kind, padded = held_as(first.src), 1 << (channels - 1).bit_length()
    rows, rows_ahead = ([image + (top + at) * part.src_row for at in range(taps)] for top in (row, following))
    vertical = [function.load(down.weights + (output * taps + at) * 4, np.float32, 1) for at in range(taps)]

    def add_up(adder: Adder, lines: list[Value], weights: list[Value]) -> Value:
        sums = adder.start(1)
        for line, weight in zip(lines, weights, strict=True):
            sums = adder.step(sums, [line], [weight])
        return sums[0]

    def body(pixel: Value, count: int) -> None:
        run, lanes = taps * (padded if count > 1 else channels), count * channels
        offsets = [function.index(across.starts, pixel + at) for at in range(count)]
        for offset in offsets[:: max(count // 2, 1)]:
            for start in rows_ahead:
                function.prefetch(start + offset)
        one, other = (
            Adder(function, first, across, count * run if y_first else lanes),
            Adder(function, second, across, lanes),
        )
        lines = [one.operand(joined([function.load(it + at, kind, run) for at in offsets])) for it in rows]
        lines = [line.intrinsic("arithmetic.fence") for line in lines]  # or LLVM shuffles each load apart
        places = [across.weights + (across.outputs * tap + pixel) * (4 * channels) for tap in range(taps)]
        weights = [function.load(place, np.float32, lanes) for place in places]

        def sideways(adder: Adder, line: Value) -> Value:
            lefts = [at * run + channel for at in range(count) for channel in range(channels)]
            return add_up(
                adder, [line.pick(at + tap * channels for at in lefts) for tap in range(taps)], weights
            )

        def downwards(adder: Adder, lines: list[Value]) -> Value:
            return add_up(adder, lines, [weight.pick([0] * lines[0].lanes) for weight in vertical])

        if y_first:
            total = sideways(other, downwards(one, lines))
        else:
            total = downwards(other, [sideways(one, line) for line in lines])
        function.store(dst + pixel * (channels * second.dst.size_bytes), other.finish([total]))

    # Vectors read a little beyond their pixels, so the last row of the array goes pixel by pixel.
    end = rows[0].at_least(rows[-1]) + (across.first + across.inputs + 2) * (channels * kind.itemsize)
    sweep(
        function,
        across.outputs,
        max(first.lanes // padded * 2 // taps, 1),
        body,
        safe=end.compare("<=", src_end),
    )
    return function
