"""The load stage of YUV frames: one row of Y, U and V to a line of RGB."""

from typing import Any

import numpy as np

from gcscale.core.pixel_formats import MATRIX_BITS, PixelFormat, YuvMatrix
from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.values import Value, declared, joined, llvm_type
from gcscale.cpu.records.base import CACHE_LINE
from gcscale.cpu.records.rows import Samples

_PACK = {16: "llvm.x86.sse2.packuswb.128", 32: "llvm.x86.avx2.packuswb", 64: "llvm.x86.avx512.packuswb.512"}


def load_yuv(
    pixel_format: PixelFormat, matrix: YuvMatrix, loaded: DataType, steps: tuple[int, ...]
) -> Function:
    """The image that it is given is the `Samples` of Y, U and V. Their `steps` are the elements from one
    sample to the next; if there are none, samples are read one at a time.

    Whole pairs of pixels are converted, so up to one pixel is written on either side of the line.
    """
    function = Function(7)
    _, image, row, following, first, count, dst = function.arguments
    kind, pixel_bytes = pixel_format.data_type.dtype, 3 * loaded.size_bytes
    planes: list[Any] = [function.record(Samples, image + Samples.size_bytes * index) for index in range(3)]
    x_shifts = (0, pixel_format.x_shift, pixel_format.x_shift)
    y_shifts = (0, pixel_format.y_shift, pixel_format.y_shift)
    rows, next_rows = (
        [plane.start + (line >> shift) * plane.row for plane, shift in zip(planes, y_shifts, strict=True)]
        for line in (row, following)
    )
    last, dst, first = first + count - 1, dst - (first & 1) * pixel_bytes, first & -2

    def sample(elements: Value) -> Value:
        return (elements.to(np.uint32) >> pixel_format.low_bit & (1 << pixel_format.bits) - 1).to(np.int32)

    def read_pair(index: int, column: Value) -> list[Value]:
        """A component's sample for each of two pixels, or the one that they share."""
        places = [column >> 1] if x_shifts[index] else [column, (column + 1).at_most(last)]
        return [sample(function.load(rows[index] + at * planes[index].pixel, kind, 1)) for at in places]

    def read_pairs(index: int, column: Value, pairs: int) -> list[Value]:
        """Likewise for several pairs. It reads up to the first sample of the pair after them."""
        step, each = steps[index], 2 >> x_shifts[index]
        offset, pair_bytes = (column >> x_shifts[index]) * (step * kind.itemsize), each * step * kind.itemsize
        for line in range(0, pairs * pair_bytes, CACHE_LINE):
            function.prefetch(next_rows[index] + offset + line)
        if pair_bytes in (1, 2, 4):  # shifts are cheaper than shuffles
            words = function.load(rows[index] + offset, f"u{pair_bytes}", pairs).to(np.uint32)
            return [sample(words >> 8 * at * step * kind.itemsize) for at in range(each)]
        elements = function.load(rows[index] + offset, kind, pairs * each * step)
        return [sample(elements.pick(range(at * step, elements.lanes, each * step))) for at in range(each)]

    def convert(column: Value, samples: list[list[Value]]) -> None:
        lumas, us, vs = samples
        terms = [_chroma_terms(u, v, matrix, pixel_format, loaded) for u, v in zip(us, vs, strict=True)]
        even, odd = (y.at_least(matrix.y_offset) * matrix.y for y in lumas)
        sums = [(even + terms[0][channel], odd + terms[-1][channel]) for channel in range(3)]
        pixels = _as_bytes(sums) if loaded is DataType.U8 else _as_words(sums)
        function.store(dst + (column - first) * pixel_bytes, pixels)

    # Vectors stop short of the last pair, which may be half a pair, and may end the caller's memory.
    pairs, last_pair = target.VECTOR_BYTES // 4, last & -2
    rest = first
    if steps:
        last_vector = last_pair - 2 * pairs
        wide = last_vector.compare(">=", first)
        with function.when(wide):
            for column in function.loop(last_pair, 2 * pairs, first):
                at = column.at_most(last_vector)
                convert(at, [read_pairs(index, at, pairs) for index in range(3)])
        rest = last_pair.where(wide, first)
    for column in function.loop(last + 1, 2, rest):
        convert(column, [read_pair(index, column) for index in range(3)])
    return function


def _chroma_terms(
    u: Value, v: Value, matrix: YuvMatrix, pixel_format: PixelFormat, loaded: DataType
) -> list[Value]:
    """For red, green and blue. Every constant term is gathered here, since two pixels may share these."""
    middle, half = 1 << pixel_format.bits - 1, 1 << MATRIX_BITS - 1 - 8 * (loaded.size_bytes - 1)
    base = half - matrix.y_offset * matrix.y
    return [
        v * matrix.r_v + (base - middle * matrix.r_v),
        u * matrix.g_u + v * matrix.g_v + (base - middle * (matrix.g_u + matrix.g_v)),
        u * matrix.b_u + (base - middle * matrix.b_u),
    ]


def _as_bytes(sums: list[tuple[Value, Value]]) -> Value:
    """Interleaved pixels, from each channel's sums for the even pixels and for the odd ones."""
    lanes = 2 * sums[0][0].lanes
    upper_halves = [half + side for half in range(1, lanes, 2) for side in (0, lanes)]
    red, green, blue = (
        even.view(np.int16).pick(upper_halves, odd.view(np.int16)) >> MATRIX_BITS - 16 for even, odd in sums
    )
    if not target.IS_X86 or 2 * lanes != target.VECTOR_BYTES:
        channels = joined([channel.clip(0, 255).view(np.uint8) for channel in (red, green, blue)])
        return channels.pick(2 * (channel * lanes + at) for at in range(lanes) for channel in range(3))
    # One instruction clips two channels, and leaves eight pixels of each in turn.
    red_green, blues = (
        Value(
            one.builder,
            declared(
                one.builder, _PACK[target.VECTOR_BYTES], llvm_type(np.uint8, 2 * lanes), [one.raw, other.raw]
            ),
            np.uint8,
        )
        for one, other in ((red, green), (blue, blue))
    )
    return red_green.pick(
        (at + at // 8 * 8 + start for at in range(lanes) for start in (0, 8, 2 * lanes)), blues
    )


def _as_words(sums: list[tuple[Value, Value]]) -> Value:
    """RGB pixels of 16 bits, eight of them fractional, from the sums of each channel."""
    lanes, channels = 2 * sums[0][0].lanes, []
    for both in sums:
        even, odd = (total.clip(0, 255 << MATRIX_BITS).to(np.uint32) for total in both)
        words = even >> MATRIX_BITS - 8 | odd << 24 - MATRIX_BITS & 0xFFFF0000
        channels.append(words.view(np.uint16))
    return joined(channels).pick(channel * lanes + at for at in range(lanes) for channel in range(3))
