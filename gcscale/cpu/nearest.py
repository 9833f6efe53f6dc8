"""Nearest neighbour: the routine and record that pick one row's pixels, bit for bit."""

from gcscale.cpu import horizontal, jit, target
from gcscale.cpu.axis import Axis
from gcscale.cpu.ends import Pixels
from gcscale.cpu.records import Packed, Spread, address
from gcscale.cpu.vector import windows


def pack_rows(axis: Axis) -> Packed:
    if "rows" not in axis.forms:
        axis.forms["rows"] = Packed(rows=axis.starts)
    return axis.forms["rows"]


def pack_columns(axis: Axis, src: Pixels) -> tuple[int, Packed]:
    """The load routine, and its record."""
    size, channels = src.item_bytes, src.channels
    if src.channel == size:  # adjacent channels move as one item, if a permute can take that
        whole = min(channels & -channels, 8 // size)
        size, channels = size * whole, channels // whole
        size, channels = (size, channels) if src.pixel % size == 0 else (src.item_bytes, src.channels)
    channel = size if src.channel == src.item_bytes else src.channel
    window, unit = target.permute_shape(size)
    # Windows stay between the first and the last byte that is read, wherever the strides put those.
    reaches = ((axis.span - 1) * src.pixel, (channels - 1) * channel)
    low = axis.first * src.pixel + sum(min(reach, 0) for reach in reaches)
    extent = sum(map(abs, reaches)) + size
    near = abs(src.pixel) * axis.span <= window * axis.size and abs(reaches[1]) < window // 2
    key = ("columns", src)
    if target.HAS_PERMUTE and near and window <= extent and abs(low) + extent < 1 << 31:
        if key not in axis.forms:
            item = size // unit
            request = Spread(
                address(axis.starts),
                axis.size,
                0,
                channels,
                pixel_units=src.pixel // unit,
                channel_units=channel // unit,
                item_units=item,
                pair_units=0,
                lane_units=item,
                unit_bytes=unit,
                window_units=window // unit,
                lanes=window // size,
                last_window=(low + extent - window) // unit,
            )
            axis.forms[key] = Packed(outputs=axis.size, channels=channels, **horizontal.spread(request))
        return jit.routine(windows.picked, size), axis.forms[key]
    if key not in axis.forms:
        axis.forms[key] = Packed(outputs=axis.size, starts=axis.starts)
    adjacent = src.channel == src.item_bytes
    run = (
        min(1 << (src.channels * src.item_bytes).bit_length() - 1, target.VECTOR_BYTES) if adjacent else size
    )
    return jit.routine(windows.picked_singly, run, adjacent), axis.forms[key]
