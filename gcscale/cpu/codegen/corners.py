"""Two or four taps each way, in float32, with both passes in registers. Only their pixels are loaded."""

from collections.abc import Callable

import numpy as np

from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import held_as
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.codegen.whole import RowMaker, WholeRow
from gcscale.cpu.specs import Sum


def _add_up(adder: Adder, lines: list[Value], weights: list[Value]) -> Value:
    sums = adder.start(1)
    for line, weight in zip(lines, weights, strict=True):
        sums = adder.step(sums, [line], [weight.pick([0] * line.lanes) if weight.lanes == 1 else weight])
    return sums[0]


def _each_row(
    function: RowMaker, taps: int, write: Callable[[WholeRow, list[Value], list[Value], list[Value]], None]
) -> Function:
    """`write` is given the addresses of the row's taps and of the next row's, and its weights."""
    for row in function.rows():
        rows, rows_ahead = (
            [top + function.part.src_row * at for at in range(taps)] for top in (row.src, row.ahead)
        )
        weights = function.down.weights + row.output * (4 * taps)
        write(row, rows, rows_ahead, [function.load(weights + 4 * at, np.float32, 1) for at in range(taps)])
    return function


def blended(first: Sum, second: Sum, channels: int, y_first: bool, taps: int, backwards: bool) -> Function:
    """From dense rows of a few channels, which may run `backwards`. Across, the starts are offsets in
    bytes, and the weights are a line of elements for each tap."""
    function = RowMaker()
    across, kind, padded = function.across, held_as(first.src), 1 << (channels - 1).bit_length()
    pixel_bytes = channels * kind.itemsize
    order, lowest = (range(taps)[::-1], (1 - taps) * pixel_bytes) if backwards else (range(taps), 0)

    def write(row: WholeRow, rows: list[Value], rows_ahead: list[Value], vertical: list[Value]) -> None:
        def body(pixel: Value, count: int) -> None:
            run, lanes = taps * (padded if count > 1 else channels), count * channels
            offsets = [function.index(across.starts, pixel + at) + lowest for at in range(count)]
            for offset in offsets[:: max(count // 2, 1)]:
                for start in rows_ahead:
                    function.prefetch(start + offset)
            one = Adder(function, first, across, count * run if y_first else lanes)
            other = Adder(function, second, across, lanes)
            lines = [
                one.operand(joined([function.load(it + at, kind, run) for at in offsets])) for it in rows
            ]
            lines = [line.intrinsic("arithmetic.fence") for line in lines]  # or LLVM shuffles each load apart
            places = [across.weights + (across.outputs * tap + pixel) * (4 * channels) for tap in range(taps)]
            weights = [function.load(place, np.float32, lanes) for place in places]

            def sideways(adder: Adder, line: Value) -> Value:
                lefts = [at * run + channel for at in range(count) for channel in range(channels)]
                return _add_up(
                    adder, [line.pick(at + tap * channels for at in lefts) for tap in order], weights
                )

            if y_first:
                total = sideways(other, _add_up(one, lines, vertical))
            else:
                total = _add_up(other, [sideways(one, line) for line in lines], vertical)
            function.store(row.dst + pixel * (channels * second.dst.size_bytes), other.finish([total]))

        # Vectors read a little beyond their pixels, so the last row of the array goes pixel by pixel.
        reach = 3 * pixel_bytes if backwards else (across.first + across.inputs + 2) * pixel_bytes
        end = rows[0].at_least(rows[-1]) + reach
        pixels = max(first.lanes // padded * 2 // taps, 1)
        sweep(function, across.outputs, pixels, body, safe=end.compare("<=", function.src_end))

    return _each_row(function, taps, write)


def blended_widely(first: Sum, second: Sum, y_first: bool) -> Function:
    """Two taps, for pixels whose channels fill a vector or more. They share each weight."""
    function = RowMaker()
    part, across, lanes, size = function.part, function.across, first.lanes, first.src.size_bytes
    one, other = (Adder(function, spec, across, lanes) for spec in (first, second))

    def write(row: WholeRow, rows: list[Value], rows_ahead: list[Value], vertical: list[Value]) -> None:
        for pixel in function.loop(across.outputs):
            left = function.index(across.starts, pixel)
            sideways = [
                function.load(across.weights + at * 4, np.float32, 1)
                for at in (pixel, pixel + across.outputs)
            ]
            inner, outer = (vertical, sideways) if y_first else (sideways, vertical)
            corners = [[top + left, top + left + part.src_pixel] for top in rows]
            for start in function.loop(part.channels, lanes):
                channel = start.at_most(part.channels - lanes)
                lines = [
                    [
                        one.operand(function.load(at + channel * size, held_as(first.src), lanes))
                        for at in line
                    ]
                    for line in (zip(*corners, strict=True) if y_first else corners)
                ]
                total = _add_up(other, [_add_up(one, line, inner) for line in lines], outer)
                place = row.dst + (pixel * part.channels + channel) * second.dst.size_bytes
                function.store(place, other.finish([total]))

    return _each_row(function, 2, write)
