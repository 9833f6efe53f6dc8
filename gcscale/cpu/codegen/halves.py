"""The mean of two by two pixels, with both passes in registers: twice as quick as taking them apart."""

from functools import partial

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import decode, encode, held_as
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.values import Value
from gcscale.cpu.codegen.whole import RowMaker, WholeRow
from gcscale.cpu.records.base import CACHE_LINE
from gcscale.cpu.specs import Tie


def halved(data_type: DataType, channels: int, tie: Tie, y_first: bool, backwards: bool) -> Function:
    """From rows with no gaps, whose pixels may run `backwards` through memory."""
    function = RowMaker()
    record = function.across
    size, pixel_bytes = data_type.size_bytes, channels * data_type.size_bytes
    work = np.dtype(f"f{max(size, 4)}" if data_type.is_float else f"i{2 * size}")

    def add(one: Value, other: Value) -> Value:
        return other.intrinsic("fmuladd", 0.5, one * 0.5) if data_type.is_float else one + other

    def across(line: Value) -> Value:
        lefts = [lane for lane in range(line.lanes) if lane // channels % 2 == 0]
        if backwards:
            lefts.sort(key=lambda lane: -(lane // channels))
        return add(line.pick(lefts), line.pick(lane + channels for lane in lefts))

    def finish(total: Value) -> Value:
        if data_type.is_float:
            return encode(total, data_type, tie)
        if tie is Tie.EVEN:
            return (total + 1 + (total >> 2 & 1) >> 2).to(data_type.dtype)
        return ((total + 2 + (total >> 8 * work.itemsize - 1) if tie is Tie.AWAY else total + 2) >> 2).to(
            data_type.dtype
        )

    def body(row: WholeRow, pixel: Value, lanes: int) -> None:
        rows, rows_ahead = ([top, top + function.part.src_row] for top in (row.src, row.ahead))
        offset, count = (record.first + pixel * 2) * pixel_bytes, 2 * lanes * channels
        if backwards:
            offset = offset * -1 - (2 * lanes - 1) * pixel_bytes
        for line in range(0, count * size, CACHE_LINE):
            for start in rows_ahead:
                function.prefetch(start + offset + line)
        upper, lower = (
            decode(function.load(start + offset, held_as(data_type), count), data_type, work)
            for start in rows
        )
        total = across(add(upper, lower)) if y_first else add(across(upper), across(lower))
        function.store(row.dst + pixel * pixel_bytes, finish(total))

    pixels = target.VECTOR_BYTES // work.itemsize // (1 if channels % 2 else channels)
    for row in function.rows():
        sweep(function, record.outputs, pixels, partial(body, row))
    return function
