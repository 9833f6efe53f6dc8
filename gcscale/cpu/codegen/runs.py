"""The horizontal pass for a few taps far apart: load each output's short run of pixels, and join them.

The starts are offsets in bytes, and the weights are a line of elements for each step.
"""

import numpy as np

from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import held_as
from gcscale.cpu.codegen.sums import Adder
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.records.rows import PackedTable
from gcscale.cpu.specs import WINDOW_ROWS, Sum


def gathered(spec: Sum, channels: int, steps: int) -> Function:
    """`WINDOW_ROWS` rows, one after the other."""
    function = Function(5)
    address, srcs, dsts, _, ahead = function.arguments
    record = function.record(PackedTable, address)
    lanes, size, taps = spec.lanes, spec.src.size_bytes, 1 + spec.paired
    adder, pixels, elements = (
        Adder(function, spec, record, lanes),
        lanes // channels,
        record.outputs * channels,
    )
    run_bytes = spec.run_bytes(channels, steps)
    unit = np.dtype(f"u{min(run_bytes, 8)}")
    lefts = [min(lane // channels, pixels - 1) * run_bytes // size + lane % channels for lane in range(lanes)]

    def operand(line: Value, step: int) -> Value:
        picked = line.pick(left + (step * taps + tap) * channels for left in lefts for tap in range(taps))
        return picked.to(np.int16) if spec.paired else adder.operand(picked)

    for row in function.loop(8 * WINDOW_ROWS, 8):
        src, src_ahead = (
            function.load(it + row) - record.first * (channels * size) for it in (srcs, ahead + 8)
        )
        dst = function.load(dsts + row)
        for pixel in function.loop(record.outputs, pixels):
            offsets, at = (
                [function.index(record.starts, pixel + each) for each in range(pixels)],
                pixel * channels,
            )
            function.prefetch(src_ahead + offsets[0])
            runs = [function.load(src + offset, unit, run_bytes // unit.itemsize) for offset in offsets]
            # Unfenced, LLVM shuffles each load apart.
            line = joined(runs).view(np.float32).intrinsic("arithmetic.fence").view(held_as(spec.src))
            sums = adder.start(1)
            for step in range(steps):
                weights = function.load(record.weights + (elements * step + at) * 4, spec.accumulator, lanes)
                sums = adder.step(sums, [operand(line, step)], [weights])
            function.store_rows(
                [dst + at * spec.dst.size_bytes], adder.finish(adder.totals(sums)), elements - at
            )
    return function
