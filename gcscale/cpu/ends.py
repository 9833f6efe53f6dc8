"""How the caller's arrays lie in memory, and the routines that read and write them."""

import functools
from typing import NamedTuple

from gcscale.core.plan import Stages
from gcscale.core.types import DataType
from gcscale.cpu import jit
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


class View(NamedTuple):
    """A (batch, height, width, channels) array without its address. Strides are in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int

    @property
    def is_planar(self) -> bool:
        return self.shape[3] > 1 and abs(self.strides[3]) > abs(self.strides[2])

    @property
    def end(self) -> int:
        """From the first element to just past the last byte."""
        end = self.item_bytes
        for count, stride in zip(self.shape, self.strides, strict=True):
            if stride > 0:
                end += (count - 1) * stride
        return end

    def pixels(self, by_plane: bool = False) -> Pixels:
        channels = 1 if by_plane else self.shape[3]
        # An axis of length 1 may have any stride.
        pixel = self.strides[2] if self.shape[2] > 1 else channels * self.item_bytes
        return Pixels(self.item_bytes, channels, pixel, self.strides[3] if channels > 1 else self.item_bytes)


def mixes_channels(stages: Stages) -> bool:
    """Whether channels differ or meet, so that they cannot be taken as separate images."""
    return stages.mixes_channels or len(stages.fill) > 1


def loader(stages: Stages, src: Pixels, loaded: DataType) -> int:
    """The load routine, or 0 where the first pass can read the rows as they are."""
    if stages.yuv is not None:
        return jit.routine("yuv.load_yuv", stages.pixel_format, stages.yuv, src.is_dense)
    if src.is_dense and not stages.alpha:
        return 0
    channels, steps = _layout(src, stages.alpha)
    return jit.routine("pixels.load", stages.src_type, loaded, channels, steps, stages.alpha)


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
def storer(finish: Finish, channels: int, dst: Pixels, per_channel: bool = False) -> int:
    """The store routine, or 0 where the second pass can write the rows as they are."""
    if finish.moves_only and finish.order is None and dst.is_dense:
        return 0
    separate = per_channel or finish.alpha or finish.order is not None
    static, steps = _layout(dst, separate)
    gapless = steps.pixel is not None and abs(steps.pixel) == (1 if steps.channel is None else dst.channels)
    if static and not (gapless and steps.channel in (None, 1, -1)):
        steps = Steps(None, None)
    return jit.routine("pixels.store", finish, channels if static else 0, steps)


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
