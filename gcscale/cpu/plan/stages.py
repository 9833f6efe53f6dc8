"""How the caller's arrays lie in memory, and the routines that read and write them."""

import functools
from typing import NamedTuple

from gcscale.core.derived.patch_plan import PatchPlan
from gcscale.core.plan import Plan, Stages
from gcscale.core.types import Array, DataType
from gcscale.cpu.jit import loader
from gcscale.cpu.specs import MAX_STATIC_CHANNELS, Finish, KnownStrides, Tie

_FAR = 8  # elements. Pixels further apart are moved one at a time
FAR_BYTES = 1 << 20  # stands for any stride between planes: routines read the true one from their part
_LARGEST_TILED_BYTES = 64  # a larger pixel fills cache lines by itself


class RowLayout(NamedTuple):
    """A row: its channels, and strides in bytes."""

    item_bytes: int
    channels: int
    pixel: int
    channel: int

    @property
    def is_dense(self) -> bool:
        return self.channel == self.item_bytes and self.pixel == self.channels * self.item_bytes


def row_layout(array: Array, by_plane: bool) -> RowLayout:
    """Of a (batch, height, width, channels) view. Sizes do not show in it, so a new size is no new layout."""
    (_, _, width, channels), (_, _, pixel, channel), size = array.shape, array.strides, array.itemsize
    if by_plane or channels == 1:
        channels, channel = 1, size
    # An axis of length 1 may have any stride.
    return RowLayout(
        size, channels, pixel if width > 1 else channels * size, channel if abs(channel) < 64 else FAR_BYTES
    )


def is_transposed(array: Array) -> bool:
    """Whether its rows lie nearer to each other than a row's pixels do."""
    _, row, pixel, _ = array.strides
    return 0 < abs(row) < abs(pixel) and array.shape[1] > 1 and array.shape[2] > 1


def tile_layout(dst: Array, row: RowLayout) -> RowLayout | None:
    """The rows of a tile that `codegen.tiles` can move into the destination, if any."""
    size, channels, adjacent = row.item_bytes, row.channels, min(map(abs, dst.strides[1:3]))
    if row.channel == size and adjacent == channels * size <= _LARGEST_TILED_BYTES:
        return RowLayout(size, channels, adjacent, size)
    if adjacent == size and channels <= MAX_STATIC_CHANNELS:
        return RowLayout(size, channels, size, FAR_BYTES)
    return None


def stores_patches(plan: Plan, dst: Array) -> bool:
    """Whether whole pictures can go through tiles into their patches, from sources that lie either way."""
    is_plain = isinstance(plan, PatchPlan) and min(dst.strides[1:3]) > 0 and dst.shape[1] > 1
    return is_plain and tile_layout(dst, row_layout(dst, False)) is not None


def is_planar(array: Array) -> bool:
    return array.shape[-1] > 1 and abs(array.strides[-1]) > abs(array.strides[-2])


def mixes_channels(stages: Stages) -> bool:
    """Whether channels differ or meet, so that they cannot be taken as separate images."""
    return stages.mixes_channels or len(stages.fill) > 1


def load_routine(stages: Stages, src: RowLayout, loaded: DataType) -> int:
    """The load routine, or 0 where the first pass can read the rows as they are."""
    if stages.yuv is not None:
        luma, chroma = src.pixel // src.item_bytes, src.channel // src.item_bytes
        steps = (luma, chroma, chroma) if luma else ()
        return loader.routine("yuv.load_yuv", stages.pixel_format, stages.yuv, loaded, steps)
    if src.is_dense and not stages.alpha:
        return 0
    channels, strides = _layout(src, stages.alpha)
    return loader.routine(
        "pixels.load", stages.src_type, loaded, channels, strides, stages.alpha, stages.background
    )


def finish_of(stages: Stages, result: DataType, channels: int, dst_channels: int) -> Finish:
    order = stages.channel_order if channels > 1 else (0,) * dst_channels
    rounds = stages.round_to_source and result.is_float
    return Finish(
        result,
        stages.dst_type,
        Tie(stages.rounding.value),
        stages.src_type if rounds else None,
        stages.premultiplies,
        None if order == tuple(range(channels)) else order,
        stages.affine or stages.zero_point != 0,
        stages.peak,
    )


@functools.lru_cache(256)
def store_routine(finish: Finish, channels: int, dst: RowLayout, per_channel: bool = False) -> int:
    """The store routine, or 0 where the second pass can write the rows as they are."""
    if finish.moves_only and finish.order is None and dst.is_dense:
        return 0
    separate = per_channel or finish.alpha or finish.order is not None
    static, strides = _layout(dst, separate)
    gapless = strides.pixel is not None and abs(strides.pixel) == (
        1 if strides.channel is None else dst.channels
    )
    if static and not (gapless and strides.channel in (None, 1, -1)):
        strides = KnownStrides(None, None)
    return loader.routine("pixels.store", finish, channels if static else 0, strides)


def _layout(row: RowLayout, separate: bool) -> tuple[int, KnownStrides]:
    """The channel count and strides to compile in. Unless channels are `separate`, as few as will do."""
    pixel, channel = row.pixel // row.item_bytes, row.channel // row.item_bytes
    if not separate and row.is_dense:
        return 0, KnownStrides(1, 1)
    if row.channels > MAX_STATIC_CHANNELS:
        return 0, KnownStrides(None, 1 if channel == 1 else None)
    if abs(pixel) > _FAR:
        return row.channels, KnownStrides(None, None)
    return row.channels, KnownStrides(pixel, channel if abs(channel) < MAX_STATIC_CHANNELS else None)


def move_routine(kind: DataType, channels: int, dst: RowLayout) -> int:
    """The store routine that puts a line of the destination's own type in place."""
    finish = Finish(kind, kind, order=None if channels == dst.channels else (0,) * dst.channels)
    return store_routine(finish, channels, dst)
