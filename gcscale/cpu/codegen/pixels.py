"""The load and store stages: one row between the caller's memory and a dense line of pixels.

Unlike the passes, these read nothing beyond the row: a last, partial vector steps back instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.codegen.function import Function
from gcscale.cpu.codegen.numbers import decode, encode, held_as, rounded
from gcscale.cpu.codegen.values import Value, joined
from gcscale.cpu.records.base import CACHE_LINE
from gcscale.cpu.records.rows import Part
from gcscale.cpu.specs import Finish, KnownStrides


class PixelRow:
    """Pixels in memory, read and written as one vector for each channel."""

    def __init__(
        self,
        function: Function,
        start: Value,
        kind: Any,
        channels: int,
        known: KnownStrides,
        strides: Sequence[Value] = (),
    ) -> None:
        self._function, self._start, self._kind, self._channels = function, start, np.dtype(kind), channels
        self._known = known
        self._pixel, self._channel = (
            strides[axis] if step is None else function.constant(step * self._kind.itemsize)
            for axis, step in enumerate(known)
        )

    def _places(self, pixel: Value, lanes: int) -> list[tuple[Value, list[list[int]]]]:
        """Stretches of memory, each with the positions in it of one or more channels' lanes."""
        start, (step, channel_step) = self._start + pixel * self._pixel, self._known
        if lanes == 1 or step is None:
            return [(start + self._channel * channel, [[0]]) for channel in range(self._channels)]
        if channel_step is None:
            groups = [(start + self._channel * channel, [0]) for channel in range(self._channels)]
        else:
            groups = [(start, [channel * channel_step for channel in range(self._channels)])]
        places = []
        for address, offsets in groups:
            low = min(offsets) + min(0, (lanes - 1) * step)
            positions = [[offset + lane * step - low for lane in range(lanes)] for offset in offsets]
            places.append((address + low * self._kind.itemsize, positions))
        return places

    def read(self, pixel: Value, lanes: int, ahead: Value | None = None) -> list[Value]:
        """The same pixels `ahead` bytes on are prefetched."""
        channels = []
        for address, positions in self._places(pixel, lanes):
            stretch = self._function.load(address, self._kind, max(map(max, positions)) + 1)
            for line in range(0, stretch.lanes * self._kind.itemsize, CACHE_LINE):
                if ahead is not None and lanes > 1:
                    self._function.prefetch(address + ahead + line)
            channels += [stretch.pick(order) for order in positions]
        return channels

    def write(self, pixel: Value, channels: Sequence[Value]) -> None:
        """With more than one lane, the row must have no gaps."""
        remaining = list(channels)
        for address, positions in self._places(pixel, channels[0].lanes):
            taken, remaining = remaining[: len(positions)], remaining[len(positions) :]
            self._function.store(address, joined(taken).pick(np.argsort(np.ravel(positions)).tolist()))


def dense(channels: int) -> KnownStrides:
    return KnownStrides(channels, 1)


def sweep(
    function: Function,
    count: Value,
    lanes: int,
    body: Callable[[Value, int], None],
    least: int = 1,
    safe: Value | None = None,
) -> None:
    """Call `body(first pixel, lanes)` over a row. If it is short, or not `safe`, go `least` at a time."""
    if lanes == least:
        for pixel in function.loop(count, least):
            body(pixel, least)
        return
    enough = count.compare(">=", lanes)
    with function.either(enough if safe is None else enough & safe) as (long, short):
        with long:
            for pixel in function.loop(count, lanes):
                body(pixel.at_most(count - lanes), lanes)
        with short:
            sweep(function, count, least, body, least)


class _Side(NamedTuple):
    """One side of a load or a store. Strides are in bytes, and `known` are what is known of them."""

    start: Value
    kind: np.dtype[Any]
    pixel: Value
    channel: Value
    known: KnownStrides
    channels: int  # 0 for any number


def _line(function: Function, start: Value, data_type: DataType, pixel: Value, channels: int) -> _Side:
    size = function.constant(data_type.size_bytes)
    return _Side(start, held_as(data_type), pixel, size, KnownStrides(channels or None, 1), channels)


def _convert(
    function: Function,
    src: _Side,
    dst: _Side,
    count: Value,
    channels: Value,
    lanes: int,
    change: Callable[[list[Value]], list[Value]],
    alpha: bool,
    ahead: Value | None = None,
) -> None:
    """Take `count` pixels from one side to the other. `change` is given a vector for each channel; or, for
    any number of channels, one vector of elements and, with `alpha`, one of their alphas."""

    def row(side: _Side, pixel: Value | int, channel: Value | int, known: KnownStrides) -> PixelRow:
        start = side.start + side.pixel * pixel + side.channel * channel
        return PixelRow(function, start, side.kind, side.channels or 1, known, (side.pixel, side.channel))

    def move(
        pixel: Value | int, channel: Value | int, known: KnownStrides, length: Value, kept: int = 0
    ) -> None:
        """Elements in a line: side by side, or one from each pixel."""
        source, place = row(src, pixel, channel, known), row(dst, pixel, channel, known)
        alphas = row(src, pixel, channels - 1, KnownStrides(0, 1) if known.pixel else known)

        def body(at: Value, lanes: int) -> None:
            values = source.read(at, lanes, ahead) + (alphas.read(at, lanes) if alpha else [])
            place.write(at, [change(values)[kept]])

        sweep(function, length, lanes if known.pixel else 1, body)

    if src.channels:
        source, place = row(src, 0, 0, src.known), row(dst, 0, 0, dst.known)
        lanes = 1 if None in (src.known.pixel, dst.known.pixel) else lanes
        sweep(function, count, lanes, lambda at, n: place.write(at, change(source.read(at, n, ahead))))
    elif src.known.pixel or dst.known.pixel:  # dense on both sides
        move(0, 0, dense(1), count * channels)
    elif src.known.channel and dst.known.channel:
        for pixel in function.loop(count):
            move(pixel, 0, dense(1), channels - int(alpha))
    else:
        for channel in function.loop(channels - int(alpha)):
            move(0, channel, KnownStrides(None, 1), count)
    if alpha and not src.channels:
        move(0, channels - 1, KnownStrides(None, 1), count, kept=1)


def _shuffle_pixels(function: Function, src: _Side, dst: Value, count: Value, ahead: Value) -> Value | None:
    """Gather a vector's worth of neighbouring pixels with each shuffle, where x86 would take many to part
    and join their channels. Gives how many pixels it moved, never the last; or None if it cannot."""
    (step, channel_step), size, channels = src.known, src.kind.itemsize, src.channels
    length = target.permute_shape(size)[0] // size
    if not (target.IS_X86 and step and channel_step in (1, -1) and 1 < channels <= abs(step) <= length):
        return None
    pixels = length // abs(step)
    places = [pixel * step + channel * channel_step for pixel in range(pixels) for channel in range(channels)]
    low = min(places) if step > 0 else max(places) + 1 - length  # any excess lies towards the next pixel
    order = [*(place - low for place in places), *range(len(places), length)]
    moved = (count - 2).at_least(0) / pixels * pixels
    with function.when(moved.compare(">", 0)):
        for pixel in function.loop(moved, pixels):
            address = src.start + pixel * (step * size) + low * size
            function.prefetch(address + ahead)
            function.store(
                dst + pixel * (channels * size), function.load(address, src.kind, length).pick(order)
            )
    return moved


def load(
    src_type: DataType,
    dst_type: DataType,
    channels: int,
    known: KnownStrides,
    alpha: bool,
    background: tuple[int, ...] | None = None,
) -> Function:
    """Gather `count` pixels of a row, and premultiply them or lay them over `background`. No `channels`
    means any number."""

    def change(values: list[Value]) -> list[Value]:
        if background is not None:
            return [each.to(dst_type.dtype) for each in _laid_over(values, background)]
        return premultiplied(values, src_type, dst_type) if alpha else values

    function = Function(7)
    address, image, row, following, first, count, dst = function.arguments
    part = function.record(Part, address)
    src = image + row * part.src_row + first * part.src_pixel
    source = _Side(src, held_as(src_type), part.src_pixel, part.src_channel, known, channels)
    ahead = (following - row) * part.src_row
    lanes = target.VECTOR_BYTES // max(dst_type.size_bytes, 1 if known.channel is None and not alpha else 2)
    if not alpha and (moved := _shuffle_pixels(function, source, dst, count, ahead)) is not None:
        source, dst = source._replace(start=src + moved * part.src_pixel), dst + moved * part.loaded_bytes
        count, lanes = count - moved, 1
    line = _line(function, dst, dst_type, part.loaded_bytes, channels)
    _convert(function, source, line, count, part.channels, lanes, change, alpha, ahead)
    return function


def premultiplied(values: list[Value], src_type: DataType, dst_type: DataType) -> list[Value]:
    if dst_type.is_float:
        *colours, alpha = (decode(value, src_type, dst_type.dtype) for value in values)
        return [*(colour * alpha for colour in colours), alpha]
    return _laid_over(values, (0,) * (len(values) - 1))


def _laid_over(values: list[Value], background: tuple[int, ...]) -> list[Value]:
    """8-bit colours blended with `background` by their alpha, which is the last of `values`."""
    *colours, alpha = (value.to(np.uint16) for value in values)
    # (n + (n >> 8)) >> 8 with n = product + 128 is (product + 127) // 255.
    products = [
        colour * alpha + (alpha.like(255) - alpha) * under + 128
        for colour, under in zip(colours, background, strict=True)
    ]
    return [*(((product + (product >> 8)) >> 8).to(np.uint8) for product in products), values[-1]]


def _unpremultiplied(values: list[Value], whole: bool) -> list[Value]:
    *colours, alpha = values
    if not whole:
        return [*(alpha.like(0).where(alpha.compare("<=", 0), colour / alpha) for colour in colours), alpha]
    # A quotient that is not whole is at least 1/255 short of the next number: far more than the error.
    factor = (alpha.like(255) / alpha).where(alpha.compare("!=", 0), 1)
    return [*((colour * factor + 0.001).intrinsic("floor").at_most(255) for colour in colours), alpha]


def store(finish: Finish, channels: int, known: KnownStrides) -> Function:
    """Finish `count` pixels and put them in a row of the destination. No `channels` means any number."""
    function = Function(4)
    address, src, dst, count = function.arguments
    part = function.record(Part, address)
    # Where the result is rounded again, float32 would send some halves the wrong way.
    exact = finish.src is DataType.F64 or (finish.affine and not finish.dst.is_float)
    work = np.dtype(np.float64 if exact or finish.dst in (DataType.F64, DataType.S32) else np.float32)
    constants = [
        function.load(part.constants + 8 * at, np.float64).to(work) for at in range(9 * finish.affine)
    ]

    def finished(values: list[Value]) -> list[Value]:
        if not finish.moves_only:
            values = [decode(value, finish.src, work) for value in values]
        if finish.round_to:
            values = [rounded(value, finish.tie) for value in values]
            if not finish.round_to.is_float:
                low, high = finish.round_to.limits
                values = [value.clip(low, finish.peak or high) for value in values]
        if finish.alpha:
            values = _unpremultiplied(values, not finish.src.is_float)
        values = [values[channel] for channel in finish.order or range(len(values))]
        if finish.moves_only:
            return values
        if not finish.affine:
            return [encode(value, finish.dst, finish.tie) for value in values]
        terms = [(value, constants[min(at, 3)], constants[4 + min(at, 3)]) for at, value in enumerate(values)]
        values = [
            it * gain + bias if exact else it.intrinsic("fmuladd", gain, bias) for it, gain, bias in terms
        ]
        return [encode(value, finish.dst, finish.tie, constants[8]) for value in values]

    stored = len(finish.order or range(channels))
    _convert(
        function,
        _line(function, src, finish.src, part.result_bytes, channels),
        _Side(dst, held_as(finish.dst), part.dst_pixel, part.dst_channel, known, stored),
        count,
        part.channels,
        target.VECTOR_BYTES // (max(finish.src.size_bytes, 2) if finish.moves_only else 4),
        finished,
        finish.alpha,
    )
    return function
