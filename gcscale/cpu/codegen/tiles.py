"""Moving a tile of finished rows into a destination where they are columns."""

import numpy as np

from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.values import Value, transposed
from gcscale.cpu.records.base import CACHE_LINE

_MOST_SIDE = 16  # a larger square would not fit the registers
_SQUARES_AHEAD = 1  # of the destination's lines, to prefetch


def transpose(pixel_bytes: int) -> Function:
    """Pixel `column` of the tile's `row` goes to `dst + column * dst_pitch + row * pixel_bytes`.

    Squares of pixels are transposed in registers, each pixel padded to a power of two. Lines of the
    destination are finished one square's worth at a time, so that each is written in one run.
    """
    function = Function(6)
    tile, pitch, dst, dst_pitch, rows, columns = function.arguments
    padded = 1 << (pixel_bytes - 1).bit_length()
    side = min(target.VECTOR_BYTES // padded, _MOST_SIDE) if padded <= 8 else 1

    def move_square(column: Value, row: Value, side: int) -> None:
        src, place = tile + row * pitch + column * pixel_bytes, dst + column * dst_pitch + row * pixel_bytes
        lines = [function.load(src + pitch * at, np.uint8, side * pixel_bytes) for at in range(side)]
        if side > 1:
            lines = [_resize_pixels(line, pixel_bytes, padded).view(f"u{padded}") for line in lines]
            lines = [_resize_pixels(line.view(np.uint8), padded, pixel_bytes) for line in transposed(lines)]
        for at, line in enumerate(lines):
            for offset in range(0, line.lanes, CACHE_LINE):
                function.prefetch(place + dst_pitch * (at + max(side, 4) * _SQUARES_AHEAD) + offset)
            function.store(place + dst_pitch * at, line)

    def move_lines(column: Value, side: int) -> None:
        for row in function.loop(rows, side):
            move_square(column, row.at_most(rows - side), side)

    sweep(function, columns, side, move_lines, safe=rows.compare(">=", side))
    return function


def _resize_pixels(line: Value, before: int, after: int) -> Value:
    """The same pixels, `after` bytes apart."""
    if before == after:
        return line
    pixels = range(line.lanes // before)
    return line.pick(pixel * before + min(byte, before - 1) for pixel in pixels for byte in range(after))
