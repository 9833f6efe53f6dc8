"""One pass, with every routine that the planner may choose for it, so that a new size compiles nothing."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gcscale.core.types import Array
from gcscale.cpu import target
from gcscale.cpu.jit.loader import routine
from gcscale.cpu.plan.passes import PassArithmetic
from gcscale.cpu.plan.stages import FAR_BYTES, RowLayout
from gcscale.cpu.records.base import Struct, address
from gcscale.cpu.records.planner import MOST_UNROLLED, NearestRecord, PassRecord, PermuteLayout
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Product, Sum

_FILL_REACH = 128  # the most elements that a routine loads at once
_LONGEST_RUN_BYTES = 16
# Packed tables are found by these, not by addresses, since they may outlive the records they were made for.
new_key = itertools.count(64, 64).__next__


def link(record: Any, **parts: Struct | Array) -> Any:
    """Point fields of a record at arrays or at other records, which it then keeps alive."""
    record.owners = (getattr(record, "owners", None), parts)
    for name, part in parts.items():
        setattr(record, name, part.address if isinstance(part, Struct) else address(part))
    return record


def list_routines(counts: Iterable[int], find: Callable[[int], int], otherwise: int = 0) -> Array:
    """The routine for each count of steps up to `MOST_UNROLLED`."""
    found = np.full(MOST_UNROLLED + 1, otherwise, np.int64)
    for count in counts:
        found[count] = find(count)
    return found


def vertical_pass(arithmetic: PassArithmetic, channels: int, border: Array | None) -> Any:
    """`border` is what `outside` weights multiply, for each channel."""
    spec, bordered = arithmetic.sum, border is not None
    record = _describe(arithmetic, channels, border)
    record.line_cycles = 1.3 if spec.paired else 1.1 if spec.src.size_bytes < 4 else 1.75
    record.carried = routine("lines.down", spec, 0, bordered, True)
    lines = _with_loop(_unrollings(spec), lambda steps: routine("lines.down", spec, steps, bordered, False))
    return link(record, lines=lines)


def horizontal_pass(arithmetic: PassArithmetic, channels: int, border: Array | None) -> Any:
    spec, bordered = arithmetic.sum, border is not None
    record = _describe(arithmetic, channels, border)

    # The vectors that take a pixel's channels, and their lanes. Narrow ones straddle fewer cache lines.
    vectors = record.vectors = 1 if channels <= spec.lanes else 2 if channels <= 2 * spec.lanes else 4
    lanes = min(spec.lanes, max(1 << (channels - 1).bit_length(), 1 if spec.src.size_bytes >= 4 else 4))
    record.line_cycles, record.pixel_cycles = 0.75 + 0.4 * spec.paired * spec.limbs, 0.4 if lanes > 8 else 1.2
    wide = _with_loop(
        [spec.steps(2)], lambda steps: routine("lines.wide", spec, steps, bordered, vectors, lanes)
    )

    few = channels <= MAX_STATIC_CHANNELS
    gathers = few and spec.product in (Product.PAIR, Product.FLOAT) and not bordered
    short = [steps for steps in _unrollings(spec) if spec.run_bytes(channels, steps) <= _LONGEST_RUN_BYTES]
    gathered = list_routines(
        short if gathers else (), lambda steps: routine("runs.gathered", spec, channels, steps)
    )
    record.pixel_bytes = channels * spec.src.size_bytes

    room = record.window_room = spec.window.size_bytes // spec.src.size_bytes - channels * (1 + spec.paired)
    if target.HAS_PERMUTE and room >= 0:
        windowed = _with_loop(
            _unrollings(spec), lambda steps: routine("windows.windowed", spec, steps, bordered)
        )
        link(record, windowed=windowed, permute=_permute_layout(spec, channels))
        if spec.paired and spec.src.size_bytes == 1 and room >= 2 * channels:
            # Past two steps, narrow windows lose to `columns`.
            shapes = (0, 1, 2) if spec.window.size_bytes > 16 else (2,)
            doubled = list_routines(
                shapes, lambda at: routine("windows.windowed", spec, at & 2, bordered, True, at == 1)
            )
            link(record, doubled=doubled)

    record.vector_bytes, record.line_bytes = target.VECTOR_BYTES, channels * spec.line_bytes
    if few:
        record.columnar = routine("columns.columnar", spec, channels, bordered)
        record.together = spec.together(channels)
    return link(record, lines=wide, gathered=gathered)


def nearest_routines(src: RowLayout) -> Any:
    """Nearest neighbour, bit for bit."""
    pixel_bytes, adjacent = src.channels * src.item_bytes, src.channel == src.item_bytes
    run = min(1 << pixel_bytes.bit_length() - 1, target.VECTOR_BYTES) if adjacent else src.item_bytes
    runs = -(-pixel_bytes // run)
    record = NearestRecord.struct(moves=runs, pixel_bytes=pixel_bytes)
    record.singly = routine("windows.picked_singly", run, runs if runs <= 4 else 0, adjacent)
    record.copied = routine("windows.copied") if src.is_dense else 0

    size, channels, pixel, channel = _merge_channels(src)
    window, unit = target.permute_shape(size)
    if target.HAS_PERMUTE and channel != FAR_BYTES:
        record.permuted = routine("windows.picked", size)
    permute = PermuteLayout.struct(
        channels=channels,
        pixel_units=pixel // unit,
        channel_units=channel // unit,
        item_units=size // unit,
        lane_units=size // unit,
        unit_bytes=unit,
        window_units=window // unit,
        lanes=window // size,
        windows=1,
    )
    return link(record, permute=permute)


def _merge_channels(src: RowLayout) -> RowLayout:
    """The same row, with adjacent channels taken as one item of up to eight bytes."""
    count = min(src.channels & -src.channels, 8 // src.item_bytes)
    size = src.item_bytes * count
    if src.channel != src.item_bytes or src.pixel % size:
        return src
    return RowLayout(size, src.channels // count, src.pixel, size)


def _unrollings(spec: Sum) -> tuple[int, ...]:
    """The counts of steps to compile in: those of bilinear and bicubic, where loops would dominate."""
    if spec.product is Product.STRICT:  # areas at modest ratios
        return (2, 3)
    return (1, 2) if spec.paired else (2,) if spec.product_shift else (2, 4)


def _with_loop(unrolled: Iterable[int], find: Callable[[int], int]) -> Array:
    return list_routines(unrolled, find, otherwise=find(0))


def _describe(arithmetic: PassArithmetic, channels: int, border: Array | None) -> Any:
    spec = arithmetic.sum
    record = PassRecord.struct(
        key=new_key(),
        channels=channels,
        paired=spec.paired,
        limbs=spec.limbs,
        lanes=spec.lanes,
        is_float=spec.accumulator.kind == "f",
        weight_bytes=spec.step_bytes,
        bits=arithmetic.bits,
        bias=arithmetic.bias,
        shift=arithmetic.shift,
        gain=arithmetic.gain,
        fitted=arithmetic.fitted,
        rounds=spec.tie is not None,
    )
    if border is not None:
        with np.errstate(all="ignore"):
            line = border * 0.5 if spec.quartered else border  # the first pass has halved everything else
            link(record, fill=np.resize(line.astype(spec.accumulator), channels + _FILL_REACH))
    return record


def _permute_layout(spec: Sum, channels: int) -> Any:
    window, unit, lanes, windows = spec.window
    item = spec.src.size_bytes // unit
    return PermuteLayout.struct(
        channels=channels,
        pixel_units=channels * item,
        channel_units=item,
        item_units=item,
        pair_units=channels * item * spec.paired,
        lane_units=4 // unit if spec.fills_lanes else item,
        unit_bytes=unit,
        window_units=window // unit,
        lanes=lanes,
        windows=windows,
        step_bytes=spec.step_bytes,
        weight_bytes=spec.accumulator.itemsize,
    )
