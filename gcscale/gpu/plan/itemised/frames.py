"""The source images of a plan's items, sorted into the groups that one dispatch can read."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.frame_list import FIELD, FrameTable
from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.tables import greatest, least
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.plan.dispatch import bound_extent
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import find_guard, join_guards
from gcscale.gpu.plan.records import ChromaParams, ItemParams
from gcscale.gpu.plan.yuv import YuvLoads, find_components

_PAGE_BITS = 30  # see `ItemParams.src_page`
FRAME_COLUMNS = slice(ItemParams._fields.index("src_offset"), None)
_AT = ItemParams(*range(-FRAME_COLUMNS.start, len(ItemParams._fields) - FRAME_COLUMNS.start))
_ADDRESSES = [_AT.src_offset, _AT.src_first, _AT.src_end]
# For each of those fields, the one of a `FrameRow` that it starts as. The last three are then replaced.
_TAKEN_FROM = np.array(
    [FIELD.address, FIELD.row_stride, FIELD.channel_stride, FIELD.width, FIELD.height, 0, 0, 0]
)
_TRAITS = np.array(
    [FIELD.buffer, FIELD.channels, FIELD.pixel_stride, FIELD.channel_stride, FIELD.element_bytes]
)
# A YUV frame's fields go on with those of its U and of its V.
_CHROMA_AT = [
    ChromaParams(*range(start, start + len(ChromaParams._fields)))
    for start in (_AT.src_end + 1, _AT.src_end + 1 + len(ChromaParams._fields))
]


# A YUV source's planes, each with the bytes from the start of its whole buffer to the start of its view.
YuvPlanes = tuple[tuple[int, View], ...]


class FrameGroup(NamedTuple):
    """Images in one range of one buffer, with their pixels laid out alike."""

    buffer: int
    start: int  # of the range
    size_bytes: int  # 0 for an image that is too large to bind whole
    typical: View  # stands for all of them: it is as aligned as the least aligned
    guard: tuple[int, int]
    loads: YuvLoads | None = None


# What a dispatch's images share: their buffer, how their pixels are laid out, and how YUV is loaded.
_Kind = tuple[int, View, YuvLoads | None]


class SortedFrames(NamedTuple):
    groups: list[FrameGroup]
    group_of_frame: Array
    fields: Array  # a row for each of the items' `FRAME_COLUMNS`, and a column for each image


@lru_cache(maxsize=64)
def sort_frames(
    table: FrameTable, limits: Limits, pixel_format: PixelFormat | None, planes: tuple[YuvPlanes, ...]
) -> SortedFrames:
    """Images are numbered through the sources in turn. `planes` are those of YUV sources."""
    columns = table.columns.take(_TAKEN_FROM, 0)
    columns[_AT.src_page], (columns[_AT.src_first], columns[_AT.src_end]) = 0, table.extents
    loads, chroma = (None, None) if pixel_format is None else _describe_yuv(planes, pixel_format)
    kinds, kind_of_frame = _sort_by_kind(table, loads)
    fields = columns.T
    if len(fields) == 1:
        count, step = (table.columns.item(at) for at in (FIELD.images, FIELD.image_stride))
        fields, kind_of_frame = fields.repeat(count, 0), kind_of_frame.repeat(count)
        fields[:, _ADDRESSES] += step * np.arange(count)[:, None]
    if chroma is not None:
        fields[:, _AT.src_offset] += chroma[:, 0]
        fields = np.hstack([fields, chroma[:, 1:]])
        if not limits.addresses:  # one range holds all of a frame's planes
            fields[:, _AT.src_first] = fields[:, [_AT.src_first, *(at.first for at in _CHROMA_AT)]].min(
                axis=1
            )
            fields[:, _AT.src_end] = fields[:, [_AT.src_end, *(at.end for at in _CHROMA_AT)]].max(axis=1)

    groups, group_of_frame = list[FrameGroup](), np.empty(len(fields), np.intp)
    for kind, (buffer, pixels, own) in enumerate(kinds):
        for members in _bindable(fields, (kind_of_frame == kind).nonzero()[0], limits):
            chosen = slice(None) if len(members) == len(fields) else members
            group_of_frame[chosen] = len(groups)
            group, fields[chosen] = _bind(buffer, pixels, fields[chosen], limits)
            if pixel_format is not None:
                group, fields[chosen] = _bind_chroma(group, fields[chosen], own, pixel_format, limits)
            groups.append(group)
    return SortedFrames(groups, group_of_frame, fields.T.astype(np.int32, order="C"))


def _sort_by_kind(table: FrameTable, loads: list[YuvLoads | None] | None) -> tuple[list[_Kind], Array]:
    """The kinds among the sources, and the number of each one's."""
    traits = table.columns.take(_TRAITS, 0)
    _, channels, _, channel_strides, element_bytes = traits
    traits[0], traits[3] = table.buffers[1], (channel_strides != element_bytes) & (channels != 1)
    count = len(channels)
    if loads is None and not np.count_nonzero(traits != traits[:, :1]):
        return [_describe_kind(*traits[:, 0].tolist(), None)], np.zeros(count, np.intp)
    numbers: dict[tuple[Any, ...], int] = {}
    each = zip(*traits.tolist(), loads or [None] * count, strict=True)
    kind_of_source = np.array([numbers.setdefault(key, len(numbers)) for key in each])
    return [_describe_kind(*key) for key in numbers], kind_of_source


@lru_cache(maxsize=256)
def _describe_kind(
    buffer: int, channels: int, pixel_stride: int, planar: int, element_bytes: int, loads: YuvLoads | None
) -> _Kind:
    # Any stride that is not an element's says that channels are apart; each item has the true one.
    steps = Axes(0, 0, pixel_stride, 32 if planar else element_bytes)
    return buffer, View(0, Axes(1, 1, 1, channels), steps, element_bytes), loads


def _describe_yuv(
    sources: tuple[YuvPlanes, ...], pixel_format: PixelFormat
) -> tuple[list[YuvLoads | None], Array]:
    """How each source is loaded; and for each image, where Y lies in its plane, then U's and V's fields."""
    all_loads, rows = [], []
    for planes in sources:
        loads, numbers, offsets = find_components(pixel_format, [view for _, view in planes])
        all_loads.append(loads)
        for image in range(planes[0][1].shape.batch):
            row = [offsets[0]]
            for number, offset in zip(numbers[1:], offsets[1:], strict=True):
                origin, view = planes[number]
                origin += image * view.strides.batch
                first, end = view._replace(shape=view.shape._replace(batch=1)).extent
                start = origin + view.offset + offset
                row += ChromaParams(start, view.strides.height, first=origin + first, end=origin + end)
            rows.append(row)
    return all_loads, np.array(rows, np.int64)


def _bindable(fields: Array, members: Array, limits: Limits) -> list[Array]:
    """`members` in sets that each fit one binding. An image that fits none is a set by itself."""
    firsts, ends = fields[:, _AT.src_first][members], fields[:, _AT.src_end][members]
    if len(members) == 1 or _reach_bytes(firsts, ends, limits) <= _room_bytes(limits):
        return [members]
    lower, upper = np.array_split(members[firsts.argsort()], 2)
    return _bindable(fields, lower, limits) + _bindable(fields, upper, limits)


def _reach_bytes(firsts: Array, ends: Array, limits: Limits) -> int:
    return int(greatest(ends - firsts) if limits.addresses else greatest(ends) - least(firsts))


def _room_bytes(limits: Limits) -> int:
    return (1 << _PAGE_BITS if limits.addresses else limits.storage_block_bytes) - 4 * MARGIN_BYTES


def _bind(buffer: int, pixels: View, fields: Array, limits: Limits) -> tuple[FrameGroup, Array]:
    """The group of these images, and their fields with addresses that count from its range."""
    firsts, ends, row_strides = (fields[:, at] for at in (_AT.src_first, _AT.src_end, _AT.src_row_stride))
    # Where each item has a whole address, the range is the same for any frames, and so is the launch.
    start, size_bytes = 0, _room_bytes(limits)
    if not limits.addresses:
        _, start, size_bytes = bound_extent(buffer, least(firsts), greatest(ends), limits)
    if _reach_bytes(firsts, ends, limits) > _room_bytes(limits):
        size_bytes = 0
    steps = fields[:, : (_AT.src_channel_stride if pixels.planar else _AT.src_row_stride) + 1]
    # Loads start on pixels, so a greater alignment than theirs would only make another variant.
    alignment = math.gcd(16, pixels.strides.width, int(np.bitwise_or.reduce(steps, None)))
    typical = pixels._replace(offset=alignment, strides=pixels.strides._replace(height=alignment))

    guard = 0, 0
    origins: Any = start
    if limits.addresses:
        fields[:, _AT.src_page] = pages = (firsts - MARGIN_BYTES) >> _PAGE_BITS
        origins = pages << _PAGE_BITS
        narrowest = pixels._replace(strides=pixels.strides._replace(height=least(row_strides)))
        in_order = least(row_strides - fields[:, _AT.src_width] * pixels.strides.width) >= 0
        if pixels.planar:
            in_order &= (
                least(fields[:, _AT.src_channel_stride] - fields[:, _AT.src_height] * row_strides) >= 0
            )
        guard = find_guard(narrowest, ascending=in_order, ragged=True)
    for addresses in (fields[:, _AT.src_offset], firsts, ends):
        addresses -= origins
    return FrameGroup(buffer, start, size_bytes, typical, guard), fields


def _bind_chroma(
    group: FrameGroup, fields: Array, loads: YuvLoads | None, pixel_format: PixelFormat, limits: Limits
) -> tuple[FrameGroup, Array]:
    """What `_bind` gave, completed for YUV frames."""
    if loads is None:
        return group._replace(size_bytes=0), fields
    guards = [group.guard]
    for at in _CHROMA_AT:
        addresses = [at.offset, at.first, at.end]
        fields[:, addresses] -= group.start
        if limits.addresses:
            has_own_buffer = len(pixel_format.planes) > 1
            fields[:, at.page] = (
                (fields[:, at.first] - MARGIN_BYTES) >> _PAGE_BITS
                if has_own_buffer
                else fields[:, _AT.src_page]
            )
            fields[:, addresses] -= fields[:, [at.page]] << _PAGE_BITS
            row_strides, row_bytes = (
                fields[:, at.row_stride],
                (fields[:, _AT.src_width] >> loads.chroma_x_shift) * loads.chroma_step,
            )
            narrowest = group.typical._replace(strides=Axes(0, least(row_strides), 1, 1))
            guards.append(find_guard(narrowest, ascending=least(row_strides - row_bytes) >= 0, ragged=True))
    return group._replace(guard=join_guards(guards, pixel_format), loads=loads), fields
