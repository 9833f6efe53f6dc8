"""Routines that make whole output rows straight from the source, with no passes."""

from collections.abc import Iterator
from typing import NamedTuple

from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.values import Value
from gcscale.cpu.records.rows import PackedTable, Part


class WholeRow(NamedTuple):
    output: Value
    src: Value  # the address of its first source row
    ahead: Value  # likewise for the next output, to prefetch
    dst: Value


class RowMaker(Function):
    """It makes the outputs from `begin` to `end`, the first of them at `dst`."""

    def __init__(self) -> None:
        super().__init__(6)
        self.src_end = self.arguments[-1]
        self.part = self.record(Part, self.arguments[0])
        self.across = self.record(PackedTable, self.part.across)
        self.down = self.record(PackedTable, self.part.down)

    def rows(self) -> Iterator[WholeRow]:
        (_, image, begin, end, dst, _), part, down = self.arguments, self.part, self.down
        image, last = image + part.src_top * part.src_row, down.outputs - 1
        for output in self.loop(end, start=begin):
            src, ahead = (
                image + self.index(down.rows, at) * part.src_row
                for at in (output, (output + 1).at_most(last))
            )
            yield WholeRow(output, src, ahead, dst + (output - begin) * part.dst_row)
