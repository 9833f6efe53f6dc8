"""The source images of a plan's items, sorted into the groups that one dispatch can read."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gcscale.core.tables import greatest, least
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import find_guard
from gcscale.gpu.plan.records import ItemParams
from gcscale.gpu.plan.schedule import bound_extent

_PAGE_BITS = 30  # see `ItemParams.src_page`
FRAME_COLUMNS = slice(ItemParams._fields.index("src_offset"), None)
_AT = ItemParams(*range(-FRAME_COLUMNS.start, len(ItemParams._fields) - FRAME_COLUMNS.start))
_ADDRESSES = [_AT.src_offset, _AT.src_first, _AT.src_end]


class Placed(NamedTuple):
    """A batch of images, whose view counts from `origin` bytes into one of the call's buffers."""

    buffer: int
    origin: int
    view: View


class FrameGroup(NamedTuple):
    """Images in one range of one buffer, with their pixels laid out alike."""

    buffer: int
    start: int  # of the range
    size_bytes: int  # 0 for an image that is too large to bind whole
    typical: View  # stands for all of them: it is as aligned as the least aligned
    guard: tuple[int, int]


class SortedFrames(NamedTuple):
    groups: list[FrameGroup]
    group_of_frame: Array
    fields: Array  # for each image, the `FRAME_COLUMNS` of its items


@lru_cache(maxsize=16)
def sort_frames(sources: tuple[Placed, ...], limits: Limits, yuv: bool) -> SortedFrames:
    """Images are numbered through the sources in turn."""
    described = [_describe(view, yuv) for _, _, view in sources]
    fields = np.array([each for each, _ in described], np.int64)
    origins = np.array([each.origin for each in sources])
    kinds: dict[tuple[int, View], int] = {}
    kind_of_frame = np.array(
        [
            kinds.setdefault((each.buffer, pixels), len(kinds))
            for each, (_, pixels) in zip(sources, described, strict=True)
        ]
    )
    if len(sources) == 1:
        view = sources[0].view
        origins = origins + view.strides.batch * np.arange(view.shape.batch)
        fields, kind_of_frame = fields.repeat(len(origins), 0), kind_of_frame.repeat(len(origins))
    fields[:, _ADDRESSES] += origins[:, None]

    groups, group_of_frame = list[FrameGroup](), np.empty(len(fields), np.intp)
    for (buffer, pixels), kind in kinds.items():
        for members in _bindable(fields, np.flatnonzero(kind_of_frame == kind), limits):
            group_of_frame[members] = len(groups)
            group, fields[members] = _bind(buffer, pixels, fields[members], limits, yuv)
            groups.append(group)
    return SortedFrames(groups, group_of_frame, fields.astype(np.int32))


@lru_cache(maxsize=4096)
def _describe(view: View, yuv: bool) -> tuple[tuple[int, ...], View]:
    """The fields of a batch's first image, and a view that keeps only how its pixels are laid out."""
    (_, height, width, channels), strides = view.shape, view.strides
    first, end = view._replace(shape=Axes(1, height, width, channels)).extent
    record = ItemParams(
        src_offset=view.offset,
        src_row_stride=strides.height,
        src_channel_stride=strides.channels,
        src_width=width,
        src_height=height * 2 // 3 if yuv and channels == 1 else height,
        src_first=first,
        src_end=end,
    )
    # Any stride that is not an element's says that channels are apart; each item has the true one.
    steps = Axes(0, 0, strides.width, 32 if view.planar else view.element_bytes)
    return tuple(record)[FRAME_COLUMNS], View(0, Axes(1, 1, 1, channels), steps, view.element_bytes)


def _bindable(fields: Array, members: Array, limits: Limits) -> list[Array]:
    """`members` in sets that each fit one binding. An image that fits none is a set by itself."""
    firsts, ends = fields[members, _AT.src_first], fields[members, _AT.src_end]
    if len(members) == 1 or _reach_bytes(firsts, ends, limits) <= _room_bytes(limits):
        return [members]
    lower, upper = np.array_split(members[firsts.argsort()], 2)
    return _bindable(fields, lower, limits) + _bindable(fields, upper, limits)


def _reach_bytes(firsts: Array, ends: Array, limits: Limits) -> int:
    return int(greatest(ends - firsts) if limits.addresses else greatest(ends) - least(firsts))


def _room_bytes(limits: Limits) -> int:
    return (1 << _PAGE_BITS if limits.addresses else limits.storage_block_bytes) - 4 * MARGIN_BYTES


def _bind(buffer: int, pixels: View, fields: Array, limits: Limits, yuv: bool) -> tuple[FrameGroup, Array]:
    """The group of these images, and their fields with addresses that count from its range."""
    firsts, ends, row_strides = (fields[:, at] for at in (_AT.src_first, _AT.src_end, _AT.src_row_stride))
    _, start, size_bytes = bound_extent(buffer, least(firsts), greatest(ends), limits)
    if _reach_bytes(firsts, ends, limits) > _room_bytes(limits):
        size_bytes = 0
    steps = [_AT.src_offset, _AT.src_row_stride, *([_AT.src_channel_stride] if pixels.planar else [])]
    # Loads start on pixels, so a greater alignment than theirs would only make another variant.
    alignment = math.gcd(
        16, 2 if yuv else pixels.strides.width, int(np.gcd.reduce(fields[:, steps], axis=None))
    )
    typical = pixels._replace(offset=alignment, strides=pixels.strides._replace(height=alignment))

    fields[:, _ADDRESSES] -= start
    guard = 0, 0
    if limits.addresses:
        fields[:, _AT.src_page] = (firsts - MARGIN_BYTES) >> _PAGE_BITS
        fields[:, _ADDRESSES] -= fields[:, [_AT.src_page]] << _PAGE_BITS
        narrowest = pixels._replace(strides=pixels.strides._replace(height=least(row_strides)))
        in_order = least(row_strides - fields[:, _AT.src_width] * pixels.strides.width) >= 0
        if pixels.planar:
            in_order &= (
                least(fields[:, _AT.src_channel_stride] - fields[:, _AT.src_height] * row_strides) >= 0
            )
        guard = find_guard(narrowest, ascending=in_order, subsampled=yuv, ragged=True)
    return FrameGroup(buffer, start, size_bytes, typical, guard), fields
