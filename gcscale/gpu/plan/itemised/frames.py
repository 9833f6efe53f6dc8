"""The source images of a plan's items, sorted into the groups that one dispatch can read."""

import math
from functools import lru_cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gcscale.core.frame_list import FIELD, FrameTable
from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.tables import least
from gcscale.core.tensor_info import Axes
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.gpu.plan.dispatch import bound_extent
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import EVERYWHERE, join_guards
from gcscale.gpu.plan.records import ChromaParams, ItemParams
from gcscale.gpu.plan.yuv import YuvLoads, find_components

_PAGE_BITS = 30  # see `ItemParams.src_page`
FRAME_COLUMNS = slice(ItemParams._fields.index("src_offset"), None)
_AT = ItemParams(*range(-FRAME_COLUMNS.start, len(ItemParams._fields) - FRAME_COLUMNS.start))
# For each of those fields, the one of a `FrameRow` that it starts as. The page is then replaced.
_TAKEN_FROM = np.array(
    [
        FIELD.address,
        FIELD.row_stride,
        FIELD.channel_stride,
        FIELD.width,
        FIELD.height,
        FIELD.first,
        FIELD.first,
        FIELD.end,
    ]
)
_ADDRESSES = [FIELD.address, FIELD.first, FIELD.end]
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
    fields: Array  # a row for each of the items' `FRAME_COLUMNS`, and a column for every image of the call
    loads: YuvLoads | None = None


@lru_cache(maxsize=64)
def sort_frames(
    table: FrameTable, limits: Limits, pixel_format: PixelFormat | None, planes: tuple[YuvPlanes, ...]
) -> tuple[list[FrameGroup], Array | None]:
    """The groups and, if there are several, which each image is in. Images are numbered through the
    sources in turn. `planes` are those of YUV sources."""
    buffers, chroma = table.buffers, None
    loads: list[YuvLoads | None] = [None]
    if table.highest.images > 1:
        table = _by_image(table)
    if pixel_format is not None:
        loads, chroma = _describe_yuv(planes, pixel_format)
        if not limits.addresses:
            table = _with_chroma(table, chroma)

    def bind(part: FrameTable, members: Any, first: int) -> FrameGroup:
        group = _bind(part, buffers.index(part.lowest.buffer), limits)
        if pixel_format is not None and chroma is not None:
            group = _bind_chroma(group, chroma[:, members], loads[first], pixel_format, limits)
        return group

    if len(set(loads)) == 1 and _is_one_kind(table) and _fits(table, limits):
        return [bind(table, slice(None), 0)], None
    count = table.columns.shape[1]
    fields = np.empty((len(_TAKEN_FROM) + (0 if chroma is None else len(chroma) - 1), count), np.int32)
    groups, group_of_frame = list[FrameGroup](), np.empty(count, np.intp)
    for kind in _sort_by_kind(table, loads):
        for members, part in _bindable(table, kind, limits):
            group = bind(part, members, members[0] if chroma is not None else 0)
            group_of_frame[members], fields[:, members] = len(groups), group.fields
            groups.append(group._replace(fields=fields))
    return groups, group_of_frame


def _by_image(table: FrameTable) -> FrameTable:
    """The images of its one source."""
    columns = table.columns.repeat(table.highest.images, 1)
    columns[_ADDRESSES] += table.highest.image_stride * np.arange(table.highest.images)
    return FrameTable(columns)


def _with_chroma(table: FrameTable, chroma: Array) -> FrameTable:
    """With each frame's memory reaching over all its planes, which one range must hold."""
    columns, (_, *planes) = table.columns.copy(), chroma
    for at in _CHROMA_AT:
        columns[FIELD.first] = np.minimum(columns[FIELD.first], planes[at.first - len(_TAKEN_FROM)])
        columns[FIELD.end] = np.maximum(columns[FIELD.end], planes[at.end - len(_TAKEN_FROM)])
    return FrameTable(columns)


def _is_one_kind(table: FrameTable) -> bool:
    """Whether the images share their buffer, and how their pixels are laid out."""
    low, high = table.lowest, table.highest
    alike = (
        low.buffer == high.buffer and low.channels == high.channels and low.pixel_stride == high.pixel_stride
    )
    packed = low.channel_stride <= low.element_bytes <= high.channel_stride
    return alike and (not packed or low.channel_stride == high.channel_stride)


def _sort_by_kind(table: FrameTable, loads: list[YuvLoads | None]) -> list[Array]:
    """The members of each kind. The images of one kind are also loaded alike."""
    columns, kinds = table.columns, dict[Any, list[int]]()
    traits = columns[[FIELD.buffer, FIELD.channels, FIELD.pixel_stride]].tolist()
    packed = (columns[FIELD.channel_stride] == columns[FIELD.element_bytes]).tolist()
    for index, kind in enumerate(zip(*traits, packed, cycle(loads))):
        kinds.setdefault(kind, []).append(index)
    return list(map(np.array, kinds.values()))


def _describe_yuv(
    sources: tuple[YuvPlanes, ...], pixel_format: PixelFormat
) -> tuple[list[YuvLoads | None], Array]:
    """For each image, how it is loaded; and a column: where Y lies in its plane, then U's and V's fields."""
    all_loads, rows = [], []
    for planes in sources:
        loads, numbers, offsets = find_components(pixel_format, [view for _, view in planes])
        for image in range(planes[0][1].shape.batch):
            all_loads.append(loads)
            row = [offsets[0]]
            for number, offset in zip(numbers[1:], offsets[1:], strict=True):
                origin, view = planes[number]
                origin += image * view.strides.batch
                first, end = view._replace(shape=view.shape._replace(batch=1)).extent
                start = origin + view.offset + offset
                row += ChromaParams(start, view.strides.height, first=origin + first, end=origin + end)
            rows.append(row)
    return all_loads, np.array(rows, np.int64).T


def _bindable(table: FrameTable, members: Array, limits: Limits) -> list[tuple[Array, FrameTable]]:
    """`members` in sets that each fit one binding. An image that fits none is a set by itself."""
    part = FrameTable(table.columns[:, members])
    if len(members) == 1 or _fits(part, limits):
        return [(members, part)]
    lower, upper = np.array_split(members[part.columns[FIELD.first].argsort()], 2)
    return _bindable(table, lower, limits) + _bindable(table, upper, limits)


def _fits(table: FrameTable, limits: Limits) -> bool:
    reach_bytes = table.highest.size_bytes if limits.addresses else table.highest.end - table.lowest.first
    return reach_bytes <= _room_bytes(limits)


def _room_bytes(limits: Limits) -> int:
    return (1 << _PAGE_BITS if limits.addresses else limits.storage_block_bytes) - 4 * MARGIN_BYTES


def _bind(table: FrameTable, buffer: int, limits: Limits) -> FrameGroup:
    """The group of these images. The addresses in its fields count from its range."""
    low, fields = table.lowest, table.columns.take(_TAKEN_FROM, 0)
    planar = (
        low.channels > 1 and (low.channel_stride, table.highest.channel_stride) != (low.element_bytes,) * 2
    )
    steps = fields[: (_AT.src_channel_stride if planar else _AT.src_row_stride) + 1]
    # Loads start on pixels, so a greater alignment than theirs would only make another variant.
    alignment = math.gcd(
        16, low.pixel_stride, 1 if low.pixel_stride & 1 else int(np.bitwise_or.reduce(steps, None))
    )
    typical = _typical_view(alignment, low.channels, low.pixel_stride, planar, low.element_bytes)
    origins: Any
    if limits.addresses:  # each item has a whole address, so the range is the same for any frames
        start, size_bytes, pages = 0, _room_bytes(limits), fields[_AT.src_page]
        pages -= MARGIN_BYTES
        pages >>= _PAGE_BITS
        origins = pages << _PAGE_BITS
        guard = _guard_rows(
            low.row_stride, low.row_gap >= 0 and (not planar or low.plane_gap >= 0) and low.pixel_stride > 0
        )
    else:
        _, start, size_bytes = bound_extent(buffer, low.first, table.highest.end, limits)
        origins, fields[_AT.src_page], guard = start, 0, (0, 0)
    fields[_AT.src_offset] -= origins
    fields[_AT.src_first :] -= origins
    return FrameGroup(
        buffer, start, size_bytes if _fits(table, limits) else 0, typical, guard, fields.astype(np.int32)
    )


@lru_cache(maxsize=256)
def _typical_view(alignment: int, channels: int, pixel_stride: int, planar: bool, element_bytes: int) -> View:
    # Any stride that is not an element's says that channels are apart; each item has the true one.
    steps = Axes(0, alignment, pixel_stride, 32 if planar else element_bytes)
    return View(alignment, Axes(1, 1, 1, channels), steps, element_bytes)


def _guard_rows(row_stride: int, in_order: bool) -> tuple[int, int]:
    """As `find_guard`, for frames that each have ends of their own. The stride is the least of them."""
    return MARGIN_BYTES // row_stride + 2 if in_order and row_stride > 0 else EVERYWHERE, EVERYWHERE


def _bind_chroma(
    group: FrameGroup, chroma: Array, loads: YuvLoads | None, pixel_format: PixelFormat, limits: Limits
) -> FrameGroup:
    """What `_bind` gave, completed for YUV frames."""
    fields, guards = np.vstack([group.fields, chroma[1:]]), [group.guard]
    fields[_AT.src_offset] += chroma[0]
    if loads is None:
        return group._replace(size_bytes=0, fields=fields)
    for at in _CHROMA_AT:
        addresses = [at.offset, at.first, at.end]
        fields[addresses] -= group.start
        if limits.addresses:
            has_own_buffer = len(pixel_format.planes) > 1
            pages = (
                (fields[at.first] - MARGIN_BYTES) >> _PAGE_BITS if has_own_buffer else fields[_AT.src_page]
            )
            fields[at.page] = pages
            fields[addresses] -= pages << _PAGE_BITS
            row_bytes = (fields[_AT.src_width] >> loads.chroma_x_shift) * loads.chroma_step
            guards.append(
                _guard_rows(least(fields[at.row_stride]), least(fields[at.row_stride] - row_bytes) >= 0)
            )
    return group._replace(guard=join_guards(guards, pixel_format), loads=loads, fields=fields)
