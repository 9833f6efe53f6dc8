"""One pass, with every routine that the planner may choose for it, so that a new size compiles nothing."""

import struct
from collections.abc import Callable, Iterable

import numpy as np

from gcscale.core.types import Array
from gcscale.cpu import target
from gcscale.cpu.jit import loader
from gcscale.cpu.plan.passes import Pass
from gcscale.cpu.plan.stages import Pixels
from gcscale.cpu.planning import MOST_UNROLLED, Picking, Spread, Step
from gcscale.cpu.records import Record, address
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Product, Sum

_FILL_REACH = 128  # the most elements that a routine loads at once
_LONGEST_RUN_BYTES = 16


def down(step: Pass, channels: int, border: Array | None) -> Record:
    """`border` is what `outside` weights multiply, for each channel."""
    spec, bordered = step.sum, border is not None
    routines = _listed(
        _unrollings(spec), lambda steps: loader.routine("lines.down", spec, steps, bordered, False)
    )
    each = 1.3 if spec.paired else 1.1 if spec.src.size_bytes < 4 else 1.75
    record, fill = _step(step, channels, border, routines, each)
    return Record.of(
        record._replace(carried=loader.routine("lines.down", spec, 0, bordered, True)), fill, routines
    )


def across(step: Pass, channels: int, border: Array | None) -> Record:
    spec, bordered = step.sum, border is not None
    # The vectors that take a pixel's channels, and their lanes. Narrow ones straddle fewer cache lines.
    vectors = 1 if channels <= spec.lanes else 2 if channels <= 2 * spec.lanes else 4
    lanes = min(spec.lanes, max(1 << (channels - 1).bit_length(), 1 if spec.src.size_bytes >= 4 else 4))
    wide = _listed(
        [spec.steps(2)], lambda steps: loader.routine("lines.wide", spec, steps, bordered, vectors, lanes)
    )
    record, fill = _step(step, channels, border, wide, 0.75 + 0.4 * spec.paired * spec.limbs)
    record = record._replace(
        vectors=vectors, pixel_cycles=0.4 if lanes > 8 else 1.2, line_bytes=channels * spec.line_bytes
    )
    gathered = Record([0] * (MOST_UNROLLED + 1))
    if spec.product in (Product.PAIR, Product.FLOAT) and channels <= MAX_STATIC_CHANNELS and not bordered:
        for steps in _unrollings(spec):
            if spec.run_bytes(channels, steps) <= _LONGEST_RUN_BYTES:
                gathered.fields[steps] = loader.routine("runs.gathered", spec, channels, steps)
    record = record._replace(gathered=gathered.address, pixel_bytes=channels * spec.src.size_bytes)
    owners = [fill, wide, gathered]
    room = spec.window.size_bytes // spec.src.size_bytes - channels * (1 + spec.paired)
    if target.HAS_PERMUTE and room >= 0:
        windowed = _listed(
            _unrollings(spec), lambda steps: loader.routine("windows.windowed", spec, steps, bordered)
        )
        spread = Record(_spread(spec, channels))
        owners += windowed, spread
        record = record._replace(windowed=windowed.address, spread=spread.address, window_room=room)
        if spec.paired and spec.src.size_bytes == 1 and room >= 2 * channels:
            shapes = (0, False), (0, True), (2, False)
            doubled = Record(
                loader.routine("windows.windowed", spec, steps, bordered, True, odd) for steps, odd in shapes
            )
            owners.append(doubled)
            record = record._replace(doubled=doubled.address)
    if channels <= MAX_STATIC_CHANNELS:
        columnar = loader.routine("columns.columnar", spec, channels, bordered)
        record = record._replace(columnar=columnar, together=spec.together(channels))
    return Record.of(record, owners)


def picking(src: Pixels) -> Record:
    """Nearest neighbour, bit for bit."""
    pixel_bytes, adjacent = src.channels * src.item_bytes, src.channel == src.item_bytes
    run = min(1 << pixel_bytes.bit_length() - 1, target.VECTOR_BYTES) if adjacent else src.item_bytes
    runs = -(-pixel_bytes // run)
    singly = loader.routine("windows.picked_singly", run, runs if runs <= 4 else 0, adjacent)

    size, channels, pixel, channel = _merged(src)
    window, unit = target.permute_shape(size)
    item = size // unit
    spread = Record(
        Spread(channels, pixel // unit, channel // unit, item, 0, item, unit, window // unit, window // size)
    )
    permuted = loader.routine("windows.picked", size) if target.HAS_PERMUTE else 0
    return Record(Picking(singly, runs, pixel_bytes, permuted, spread.address), spread)


def _merged(src: Pixels) -> Pixels:
    """The same row, with adjacent channels taken as one item of up to eight bytes."""
    count = min(src.channels & -src.channels, 8 // src.item_bytes)
    size = src.item_bytes * count
    if src.channel != src.item_bytes or src.pixel % size:
        return src
    return Pixels(size, src.channels // count, src.pixel, size)


def _unrollings(spec: Sum) -> tuple[int, ...]:
    """The counts of steps to compile in: those of bilinear and bicubic, where loops would dominate."""
    if spec.product is Product.STRICT:  # areas at modest ratios
        return (2, 3)
    return (1, 2) if spec.paired else (2,) if spec.product_shift else (2, 4)


def _listed(unrolled: Iterable[int], routine: Callable[[int], int]) -> Record:
    found = [routine(0)] * (MOST_UNROLLED + 1)
    for steps in unrolled:
        found[steps] = routine(steps)
    return Record(found)


def _step(
    step: Pass, channels: int, border: Array | None, lines: Record, cycles: float
) -> tuple[Step, object]:
    spec, fill = step.sum, None
    if border is not None:
        with np.errstate(all="ignore"):
            fill = np.resize(border.astype(spec.accumulator), channels + _FILL_REACH)
    record = Step(
        channels,
        spec.paired,
        spec.limbs,
        spec.lanes,
        spec.accumulator.kind == "f",
        spec.step_bytes,
        step.bits,
        step.bias,
        step.shift,
        struct.unpack("i", struct.pack("f", step.gain))[0],
        fitted=step.fitted,
        rounds=spec.tie is not None,
        fill=0 if fill is None else address(fill),
        lines=lines.address,
        line_cycles=cycles,
    )
    return record, fill


def _spread(spec: Sum, channels: int) -> Spread:
    window, unit, lanes = spec.window
    item = spec.src.size_bytes // unit
    return Spread(
        channels,
        pixel_units=channels * item,
        channel_units=item,
        item_units=item,
        pair_units=channels * item * spec.paired,
        lane_units=4 // unit if spec.fills_lanes else item,
        unit_bytes=unit,
        window_units=window // unit,
        lanes=lanes,
        step_words=spec.step_bytes // 4,
        weight_words=max(spec.accumulator.itemsize // 4, 1),
    )
