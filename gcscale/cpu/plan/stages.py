"""How the caller's arrays lie in memory, and the routines that read and write them."""

import functools
from typing import NamedTuple

from gcscale.core.plan import Stages
from gcscale.core.types import Array, DataType
from gcscale.cpu.jit import loader
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Finish, Steps, Tie

_FAR = 8  # elements. Pixels further apart are moved one at a time


class Pixels(NamedTuple):
    """A row: its channels, and strides in bytes."""

    item_bytes: int
    channels: int
    pixel: int
    channel: int

    @property
    def is_dense(self) -> bool:
        return self.channel == self.item_bytes and self.pixel == self.channels * self.item_bytes


def pixels_of(array: Array, by_plane: bool = False) -> Pixels:
    """Of an array whose last axes are the width and the channels."""
    shape, strides, size = array.shape, array.strides, array.itemsize
    channels = 1 if by_plane else shape[-1]
    # An axis of length 1 may have any stride.
    return Pixels(
        size,
        channels,
        strides[-2] if shape[-2] > 1 else channels * size,
        strides[-1] if channels > 1 else size,
    )


def is_planar(array: Array) -> bool:
    return array.shape[-1] > 1 and abs(array.strides[-1]) > abs(array.strides[-2])


def mixes_channels(stages: Stages) -> bool:
    """Whether channels differ or meet, so that they cannot be taken as separate images."""
    return stages.mixes_channels or len(stages.fill) > 1


def load_routine(stages: Stages, src: Pixels, loaded: DataType) -> int:
    """The load routine, or 0 where the first pass can read the rows as they are."""
    if stages.yuv is not None:
        return loader.routine("yuv.load_yuv", stages.pixel_format, stages.yuv, src.is_dense)
    if src.is_dense and not stages.alpha:
        return 0
    channels, steps = _layout(src, stages.alpha)
    return loader.routine("pixels.load", stages.src_type, loaded, channels, steps, stages.alpha)


def finish_of(stages: Stages, result: DataType, channels: int, dst_channels: int) -> Finish:
    order = stages.channel_order if channels > 1 else (0,) * dst_channels
    rounds = stages.round_to_source and result.is_float
    return Finish(
        result,
        stages.dst_type,
        Tie(stages.rounding.value),
        stages.src_type if rounds else None,
        stages.alpha,
        None if order == tuple(range(channels)) else order,
        stages.affine or stages.zero_point != 0,
    )


@functools.lru_cache(256)
def store_routine(finish: Finish, channels: int, dst: Pixels, per_channel: bool = False) -> int:
    """The store routine, or 0 where the second pass can write the rows as they are."""
    if finish.moves_only and finish.order is None and dst.is_dense:
        return 0
    separate = per_channel or finish.alpha or finish.order is not None
    static, steps = _layout(dst, separate)
    gapless = steps.pixel is not None and abs(steps.pixel) == (1 if steps.channel is None else dst.channels)
    if static and not (gapless and steps.channel in (None, 1, -1)):
        steps = Steps(None, None)
    return loader.routine("pixels.store", finish, channels if static else 0, steps)


def _layout(row: Pixels, separate: bool) -> tuple[int, Steps]:
    """The channel count and strides to compile in. Unless channels are `separate`, as few as will do."""
    pixel, channel = row.pixel // row.item_bytes, row.channel // row.item_bytes
    if not separate and row.is_dense:
        return 0, Steps(1, 1)
    if row.channels > MAX_STATIC_CHANNELS:
        return 0, Steps(None, 1 if channel == 1 else None)
    if abs(pixel) > _FAR:
        return row.channels, Steps(None, None)
    return row.channels, Steps(pixel, channel if abs(channel) < MAX_STATIC_CHANNELS else None)
