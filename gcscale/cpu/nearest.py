"""Nearest neighbour: the routine and record that pick one row's pixels, bit for bit."""

import numpy as np

from gcscale.cpu import horizontal, jit, target
from gcscale.cpu.axis import Axis, Form
from gcscale.cpu.ends import Pixels
from gcscale.cpu.records import CACHE_LINE, Filter, Record, Spread, address

_BYTES_PER_CYCLE = 20
_PERMUTE_MOVES = 2.2  # a permute takes as long as this many plain moves


def rows(axis: Axis) -> Form:
    return Form(Record(Filter(rows=address(axis.starts)), axis.starts), 0, 1, "rows")


def prepare(src: Pixels) -> None:
    """Compile both routines that `columns` may choose."""
    jit.prepare("windows.picked_singly", *_runs(src))
    if target.HAS_PERMUTE:
        jit.prepare("windows.picked", _merged(src).item_bytes)


def columns(axis: Axis, src: Pixels) -> Form:
    pixel_bytes, runs = src.channels * src.item_bytes, _runs(src)
    read_bytes = min(axis.span * max(abs(src.pixel), pixel_bytes), axis.size * (pixel_bytes + CACHE_LINE))
    cycles = (read_bytes + axis.size * pixel_bytes) / _BYTES_PER_CYCLE
    moves = axis.size * -(-pixel_bytes // runs[0])
    if record := _permuted(axis, _merged(src), moves):
        return Form(record, cycles, 1, "nearest:windows")
    routine, offsets = jit.routine("windows.picked_singly", *runs), axis.starts * np.int64(src.pixel)
    record = Record(Filter(outputs=axis.size, routine=routine, starts=address(offsets)), offsets)
    return Form(record, max(cycles, 3 * moves), 1, "nearest:pixels")


def _runs(src: Pixels) -> tuple[int, int, bool]:
    """The spec of `picked_singly`."""
    pixel_bytes, adjacent = src.channels * src.item_bytes, src.channel == src.item_bytes
    run = min(1 << pixel_bytes.bit_length() - 1, target.VECTOR_BYTES) if adjacent else src.item_bytes
    runs = -(-pixel_bytes // run)
    return run, runs if runs <= 4 else 0, adjacent


def _merged(src: Pixels) -> Pixels:
    """The same row, with adjacent channels taken as one item of up to eight bytes."""
    count = min(src.channels & -src.channels, 8 // src.item_bytes)
    size = src.item_bytes * count
    if src.channel != src.item_bytes or src.pixel % size:
        return src
    return Pixels(size, src.channels // count, src.pixel, size)


def _permuted(axis: Axis, src: Pixels, moves: int) -> Record | None:
    """The record for permutes, where they can be used and would beat so many plain `moves`."""
    size, channels, _, channel = src
    window, unit = target.permute_shape(size)
    # Windows stay between the first and the last byte that is read, wherever the strides put those.
    along, within = (axis.span - 1) * src.pixel, (channels - 1) * channel
    low, extent = axis.first * src.pixel + min(along, 0) + min(within, 0), abs(along) + abs(within) + size
    permutes = max(abs(along), axis.size * channels * size) / window
    near = _PERMUTE_MOVES * permutes <= moves and abs(within) < window // 2
    if not (target.HAS_PERMUTE and near and window <= extent and abs(low) + extent < 1 << 31):
        return None
    request = Spread(
        address(axis.starts),
        axis.size,
        0,
        channels,
        pixel_units=src.pixel // unit,
        channel_units=channel // unit,
        item_units=size // unit,
        pair_units=0,
        lane_units=size // unit,
        unit_bytes=unit,
        window_units=window // unit,
        lanes=window // size,
        last_window=(low + extent - window) // unit,
    )
    memory, _, blocks, count, indices = horizontal.spread(request)
    routine = jit.routine("windows.picked", size)
    record = Filter(
        outputs=axis.size,
        channels=channels,
        routine=routine,
        blocks=blocks,
        block_count=count,
        indices=indices,
    )
    return Record(record, memory)
