"""The store stage of an estimate: round it, and work out the strict sum wherever it is near a half.

Strict sums have the horizontal pass first, so every source pixel has to become a float. With the vertical
pass first, in integers, few do. That gives an estimate, whose error has a bound: about one output in a
thousand lies within it of a half, and only those are worked out strictly. So the bytes are the same.
"""

import numpy as np

from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import encode, held_as
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value
from gcscale.cpu.records.rows import PackedTable, Part, Settling
from gcscale.cpu.specs import Sum, Tie


def settled(first: Sum, second: Sum) -> Function:
    """Row `output` of a dense image. The part's constants are a `Settling`."""
    function = Function(6)
    address, line, dst, count, image, output = function.arguments
    part = function.record(Part, address)
    settling = function.record(Settling, part.constants)
    across, down = (function.record(PackedTable, table) for table in (settling.across, settling.down))
    elements, safe = count * part.channels, settling.certain.to(np.float32)
    image += (part.src_top + function.index(down.starts, output)) * part.src_row
    one, other = Adder(function, first, across, 1), Adder(function, second, down, 1)

    def doubtful(values: Value) -> Value:
        return (values - values.intrinsic("rint")).intrinsic("fabs").compare(">", safe).any()

    def strict(element: Value) -> Value:
        pixel = element / part.channels
        column = part.src_left + function.index(across.starts, pixel)
        corner = image + column * part.channels + element % part.channels

        def add_row(row: Value, sums: list[Value]) -> list[Value]:
            start = corner + row * part.src_row

            def add(tap: Value, sums: list[Value]) -> list[Value]:
                value = one.operand(function.load(start + tap * part.channels, held_as(first.src), 1))
                return one.step(sums, [value], [one.scalar(across.weights, pixel * across.taps + tap)])

            total = function.fold(across.taps, one.start(1), add)
            return other.step(sums, total, [other.scalar(down.weights, output * down.taps + row)])

        return other.finish(function.fold(down.taps, other.start(1), add_row))

    for start in function.loop(elements, second.lanes):
        values = function.load(line + start * 4, np.float32, second.lanes)
        function.store_rows([dst + start], encode(values, second.dst, Tie.EVEN), elements - start)
        with function.when(doubtful(values)):
            for element in function.loop((start + second.lanes).at_most(elements), start=start):
                with function.when(doubtful(function.load(line + element * 4, np.float32, 1))):
                    function.store(dst + element, strict(element))
    return function
