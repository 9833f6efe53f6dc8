"""Moving a tile of finished rows into a destination where they are columns, or patches."""

import numpy as np

from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.values import Value, joined, transposed

_MOST_SIDE = 16  # a larger square would not fit the registers
_LINES_AHEAD = 4  # of the destination, to prefetch


def copy(pixel_bytes: int) -> Function:
    """Pixel `column` of the tile's `row` goes to `dst + row * dst_pitch + column * pixel_bytes`."""
    function = Function(7)
    tile, pitch, dst, dst_pitch, _, rows, columns = function.arguments
    size = columns * pixel_bytes

    def move_rows(run: int) -> None:
        """In the longest runs that fit. A row's last overlaps the one before."""
        with function.either(size.compare(">=", run)) as (fits, too_long):
            with fits:
                for row in function.loop(rows):
                    for start in function.loop(size, run):
                        at = start.at_most(size - run)
                        values = function.load(tile + row * pitch + at, np.uint8, run)
                        function.store(dst + row * dst_pitch + at, values)
            with too_long:
                if run > 1:
                    move_rows(run // 2)

    move_rows(target.VECTOR_BYTES)
    return function


def transpose(pixel_bytes: int) -> Function:
    """Pixel `column` of the tile's `row` goes to `dst + column * dst_pitch + row * pixel_bytes`.

    Squares of pixels are transposed in registers, each pixel padded to a power of two. Lines of the
    destination are finished one square's worth at a time, so that each is written in one run.
    """
    function = Function(7)
    tile, pitch, dst, _, dst_pitch, rows, columns = function.arguments
    padded = 1 << (pixel_bytes - 1).bit_length()
    side = min(target.VECTOR_BYTES // padded, _MOST_SIDE) if padded <= 8 else 1
    shuffled = (
        side if padded == pixel_bytes else max(target.permute_shape(1)[0] // padded, 1)
    )  # pixels at once

    def move_square(column: Value, row: Value, side: int, spills: bool) -> None:
        """If it `spills`, it stores whole vectors, whose ends the next square overwrites."""
        src, place = tile + row * pitch + column * pixel_bytes, dst + column * dst_pitch + row * pixel_bytes
        count = min(side, shuffled)
        starts = range(0, side * pixel_bytes, count * pixel_bytes)
        pieces = [
            [function.load(src + pitch * at + start, np.uint8, count * padded) for start in starts]
            for at in range(side)
        ]
        lines = list(map(joined, pieces))
        if side > 1:
            lines = [_respace(line, count, pixel_bytes, padded).view(f"u{padded}") for line in lines]
            lines = [_respace(line.view(np.uint8), count, padded, pixel_bytes) for line in transposed(lines)]
        for at, line in enumerate(lines):
            function.prefetch(place + dst_pitch * (at + max(side, _LINES_AHEAD)))
            for start, piece in zip(starts, line.split(len(starts)), strict=True):
                exact = not spills and start == starts[-1]
                function.store(
                    place + dst_pitch * at + start, piece.pick(range(count * pixel_bytes)) if exact else piece
                )

    def move_lines(column: Value, side: int) -> None:
        last = rows - side
        with function.when(last.compare(">", side)):
            for row in function.loop(last - side, side):
                move_square(column, row, side, spills=True)
        for row in function.loop(rows, side, start=(last - 1).at_least(0) & -side):
            move_square(column, row.at_most(last), side, spills=False)

    sweep(function, columns, side, move_lines, safe=rows.compare(">=", side))
    return function


def _respace(line: Value, count: int, before: int, after: int) -> Value:
    """In each piece of the line, the same `count` pixels `after` bytes apart."""
    length = count * max(before, after)
    order = [pixel * before + min(byte, before - 1) for pixel in range(count) for byte in range(after)]
    order += range(len(order), length)
    return line.pick(start + at for start in range(0, line.lanes, length) for at in order)
