"""The load and store stages: one row between the caller's memory and a dense line of pixels.

Unlike the passes, these read nothing beyond the row: a last, partial vector steps back instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.types import DataType
from gcscale.cpu import target
from gcscale.cpu.records import CACHE_LINE, Part
from gcscale.cpu.vector.function import Function
from gcscale.cpu.vector.numbers import Tie, decode, encode, held_as, rounded
from gcscale.cpu.vector.values import Value, joined

MAX_STATIC_CHANNELS = 4  # with more, and no alpha, the routines treat each element alike


class Steps(NamedTuple):
    """Strides in elements, where they are small enough to compile in; otherwise None."""

    pixel: int | None
    channel: int | None


class Row:
    """Pixels in memory, read and written as one vector for each channel."""

    def __init__(
        self,
        function: Function,
        start: Value,
        kind: Any,
        channels: int,
        steps: Steps,
        strides: Sequence[Value] = (),
    ) -> None:
        self._function, self._start, self._kind, self._channels = function, start, np.dtype(kind), channels
        self._steps = steps
        self._pixel, self._channel = (
            strides[axis] if step is None else function.constant(step * self._kind.itemsize)
            for axis, step in enumerate(steps)
        )

    def _places(self, pixel: Value, lanes: int) -> list[tuple[Value, list[list[int]]]]:
        """Stretches of memory, each with the positions in it of one or more channels' lanes."""
        start, (step, channel_step) = self._start + pixel * self._pixel, self._steps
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


def dense(channels: int) -> Steps:
    return Steps(channels, 1)


def sweep(
    function: Function, count: Value, lanes: int, body: Callable[[Value, int], None], least: int = 1
) -> None:
    """Call `body(first pixel, lanes)` over a row. Rows shorter than a vector go `least` at a time."""
    if lanes == least:
        for pixel in function.loop(count, least):
            body(pixel, least)
        return
    with function.either(count.compare(">=", lanes)) as (long, short):
        with long:
            for pixel in function.loop(count, lanes):
                body(pixel.at_most(count - lanes), lanes)
        with short:
            sweep(function, count, least, body, least)


def _convert(
    function: Function,
    part: Any,
    count: Value,
    channels: int,
    steps: Steps,
    lanes: int,
    rows: Callable[[Value, Value, int, Steps, Steps], Callable[[Value, int], None]],
) -> None:
    """Sweep a row. `rows(first pixel, first channel, channels, outer steps, inner steps)` makes the body."""
    zero = function.constant(0)
    if channels:
        sweep(
            function,
            count,
            1 if steps.pixel is None else lanes,
            rows(zero, zero, channels, steps, dense(channels)),
        )
    elif steps.pixel is not None:  # dense on both sides
        sweep(function, count * part.channels, lanes, rows(zero, zero, 1, dense(1), dense(1)))
    elif steps.channel is not None:
        for pixel in function.loop(count):
            sweep(function, part.channels, lanes, rows(pixel, zero, 1, dense(1), dense(1)))
    else:
        for channel in function.loop(part.channels):
            sweep(function, count, 1, rows(zero, channel, 1, steps, Steps(None, 1)))


def load(src_type: DataType, dst_type: DataType, channels: int, steps: Steps, alpha: bool) -> Function:
    """Gather `count` pixels of a row, and premultiply. No `channels` means any number."""
    function = Function(7)
    address, image, row, following, first, count, dst = function.arguments
    part: Any = function.record(Part, address)
    src = image + row * part.src_row + first * part.src_pixel

    def rows(
        pixel: Value, channel: Value, static: int, outer: Steps, inner: Steps
    ) -> Callable[[Value, int], None]:
        strides = (part.src_pixel, part.src_channel)
        source = Row(
            function,
            src + pixel * part.src_pixel + channel * part.src_channel,
            held_as(src_type),
            static,
            outer,
            strides,
        )
        line = Row(
            function,
            dst + pixel * part.loaded_bytes + channel * dst_type.size_bytes,
            held_as(dst_type),
            static,
            inner,
            [part.loaded_bytes],
        )

        def body(pixel: Value, lanes: int) -> None:
            values = source.read(pixel, lanes, (following - row) * part.src_row)
            line.write(pixel, premultiplied(values, src_type, dst_type) if alpha else values)

        return body

    _convert(function, part, count, channels, steps, target.VECTOR_BYTES // max(dst_type.size_bytes, 2), rows)
    return function


def premultiplied(values: list[Value], src_type: DataType, dst_type: DataType) -> list[Value]:
    if dst_type.is_float:
        *colours, alpha = (decode(value, src_type, dst_type.dtype) for value in values)
        return [*(colour * alpha for colour in colours), alpha]
    # (n + (n >> 8)) >> 8 with n = product + 128 is (product + 127) // 255.
    products = [colour.to(np.uint16) * values[-1].to(np.uint16) + 128 for colour in values[:-1]]
    return [*(((product + (product >> 8)) >> 8).to(np.uint8) for product in products), values[-1]]


class Finish(NamedTuple):
    """What the store stage does to the second pass's result, in this order."""

    src: DataType
    dst: DataType
    tie: Tie = Tie.EVEN
    round_to: DataType | None = None
    alpha: bool = False
    order: tuple[int, ...] | None = None
    affine: bool = False  # apply the part's constants

    @property
    def moves_only(self) -> bool:
        return self.src is self.dst and not (self.round_to or self.alpha or self.affine)


def _unpremultiplied(values: list[Value], whole: bool) -> list[Value]:
    *colours, alpha = values
    if not whole:
        return [*(alpha.like(0).where(alpha.compare("<=", 0), colour / alpha) for colour in colours), alpha]
    # A quotient that is not whole is at least 1/255 short of the next number: far more than the error.
    factor = (alpha.like(255) / alpha).where(alpha.compare("!=", 0), 1)
    return [*((colour * factor + 0.001).intrinsic("floor").at_most(255) for colour in colours), alpha]


def store(finish: Finish, channels: int, steps: Steps) -> Function:
    """Finish `count` pixels and put them in a row of the destination. No `channels` means any number."""
    function = Function(4)
    address, src, dst, count = function.arguments
    part: Any = function.record(Part, address)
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
                values = [value.clip(*finish.round_to.limits) for value in values]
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

    def rows(
        pixel: Value, channel: Value, static: int, outer: Steps, inner: Steps
    ) -> Callable[[Value, int], None]:
        line = Row(
            function,
            src + pixel * part.result_bytes + channel * finish.src.size_bytes,
            held_as(finish.src),
            static,
            inner,
            [part.result_bytes],
        )
        stored, strides = len(finish.order or range(static)), (part.dst_pixel, part.dst_channel)
        place = Row(
            function,
            dst + pixel * part.dst_pixel + channel * part.dst_channel,
            held_as(finish.dst),
            stored,
            outer,
            strides,
        )
        return lambda pixel, lanes: place.write(pixel, finished(line.read(pixel, lanes)))

    lanes = target.VECTOR_BYTES // (max(finish.src.size_bytes, 2) if finish.moves_only else 4)
    _convert(function, part, count, channels, steps, lanes, rows)
    return function
