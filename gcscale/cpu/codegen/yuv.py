"""The load stage of camera frames: one row of YUV to 8-bit RGB."""

import numpy as np

from gcscale.core.plan import PixelFormat, YuvMatrix
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.pixels import sweep
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.records.rows import Part


def load_yuv(pixel_format: PixelFormat, matrix: YuvMatrix, packed: bool) -> Function:
    """Whole pairs of pixels are converted, so up to one pixel is written on either side of the line.
    Rows that are not `packed` go pair by pair."""
    function = Function(7)
    address, image, row, following, first, count, dst = function.arguments
    part = function.record(Part, address)
    odd, height = first & 1, part.src_height * 2 / 3
    first, count, dst = first - odd, (count + odd + 1) & -2, dst - odd * 3

    def plane_rows(row: Value) -> list[Value]:
        """Where a row's luma lies, then its chroma."""
        rows = [image + row * part.src_row]
        if pixel_format is PixelFormat.I420:
            for line in (row >> 1, (row >> 1) + (height >> 1)):
                half = (line & 1) * (part.src_width >> 1) * part.src_pixel
                rows.append(image + (height + (line >> 1)) * part.src_row + half)
        elif pixel_format is not PixelFormat.YUYV:
            rows.append(image + (height + (row >> 1)) * part.src_row)
        return rows

    (luma, *chroma), ahead = plane_rows(row), plane_rows(following)

    def single(start: Value, column: Value) -> Value:
        return function.load(start + column * part.src_pixel, np.uint8, 1).to(np.int32)

    def samples(start: Value, column: Value, pairs: int, each: int) -> list[Value]:
        """The `each` bytes that every pair has in a plane, as 32-bit lanes."""
        if pairs == 1:
            return [single(start, column + at) for at in range(each)]
        words = function.load(start + column, f"u{each}", pairs).to(np.uint32)
        return [(words >> 8 * at & 0xFF).to(np.int32) for at in range(each)]

    def planes(column: Value, pairs: int) -> list[Value]:
        """Even Y, odd Y, U and V."""
        if pixel_format is PixelFormat.YUYV:
            if pairs == 1:
                return samples(luma, column, 1, 2) + samples(luma + part.src_channel, column, 1, 2)
            even, u, other, v = samples(luma, column * 2, pairs, 4)
            return [even, other, u, v]
        if pixel_format is PixelFormat.I420:
            colour = [samples(plane, column >> 1, pairs, 1)[0] for plane in chroma]
        else:
            colour = samples(chroma[0], column, pairs, 2)[:: 1 if pixel_format is PixelFormat.NV12 else -1]
        return samples(luma, column, pairs, 2) + colour

    def body(pixel: Value, lanes: int) -> None:
        pairs = lanes // 2
        even, other, u, v = planes(first + pixel, pairs)
        for plane, start in enumerate(ahead if pairs > 1 else ()):
            halved = int(plane > 0 and pixel_format is PixelFormat.I420)
            function.prefetch(start + ((first + pixel) * part.src_pixel >> halved))
        # All the constant terms are gathered with the chroma, which two pixels share.
        base = (1 << 19) - matrix.y_offset * matrix.y
        terms = [
            v * matrix.r_v + (base - 128 * matrix.r_v),
            u * matrix.g_u + v * matrix.g_v + (base - 128 * (matrix.g_u + matrix.g_v)),
            u * matrix.b_u + (base - 128 * matrix.b_u),
        ]
        lumas = [y.at_least(matrix.y_offset) * matrix.y for y in (even, other)]
        upper_halves = [2 * pair + 1 + side for pair in range(pairs) for side in (0, lanes)]
        channels = []
        for term in terms:
            one, two = ((y + term).view(np.int16) for y in lumas)
            channels.append((one.pick(upper_halves, two) >> 4).clip(0, 255).view(np.uint8))
        order = [2 * (channel * lanes + lane) for lane in range(lanes) for channel in range(3)]
        function.store(dst + pixel * 3, joined(channels).pick(order))

    sweep(function, count, target.VECTOR_BYTES // 2 if packed else 2, body, least=2)
    return function
