"""One dispatch: its variant and grid, the bytes of each buffer that it binds, and its parameters."""

from typing import NamedTuple

from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.types import Array
from gcscale.core.view import View
from gcscale.core.window import Window
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.choice import Choice
from gcscale.gpu.plan.cost import Cost
from gcscale.gpu.plan.grid import Grid
from gcscale.gpu.plan.limits import MARGIN_BYTES, Limits
from gcscale.gpu.plan.packing import EVERYWHERE, NO_CHROMA, find_guard, join_guards, pack_params
from gcscale.gpu.plan.records import ChromaParams, ItemParams
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Variant
from gcscale.gpu.plan.yuv import find_components, set_loads

Tables = tuple[Array, ItemParams, int]  # as `pack_tables` gives them


class Range(NamedTuple):
    """The bytes of a buffer that a dispatch binds."""

    slot: int
    start: int
    size: int


class Dispatch(NamedTuple):
    variant: Variant
    grid: Grid
    src: Range
    dst: Range
    params: bytes
    tables: Array | Range  # its own, or those that the plan's items share
    cost: Cost
    items: bytes = b""  # an `ItemParams` for each image, if they differ
    chroma: tuple[Range, ...] = ()  # the source buffers after the first


class SlotView(NamedTuple):
    slot: int
    view: View
    extent: tuple[int, int]  # of the tensor that the view is part of
    pixel_format: PixelFormat | None = None
    chroma: "tuple[SlotView, ...]" = ()  # a YUV source's planes after this one

    @classmethod
    def whole(cls, slot: int, view: View) -> "SlotView":
        return cls(slot, view, view.extent)

    def cut(self, window: Window) -> "SlotView":
        chroma = self.chroma
        if self.pixel_format is not None:
            windows = self.pixel_format.plane_windows(window)[1:]
            chroma = tuple([plane.cut(part) for plane, part in zip(chroma, windows, strict=True)])
        return SlotView(self.slot, self.view.cut(window), self.extent, self.pixel_format, chroma)

    @property
    def planes(self) -> "list[SlotView]":
        return [SlotView(self.slot, self.view, self.extent), *self.chroma]


class Places(NamedTuple):
    """Where a dispatch's constants lie among those of its schedule."""

    params: int
    items: int
    tables: int


def bind_source(src: SlotView, limits: Limits) -> list[Range]:
    """What to bind for its planes. The last range holds any planes that have none of their own."""
    if not src.chroma:
        return [bound_range(src.slot, src.view, limits)]
    planes = src.planes
    if limits.addresses:  # loads are kept within each plane
        apart = len(planes) - 1
    else:
        assert planes[1].slot == planes[-1].slot, "GL has no storage buffer to spare for V"
        apart = 0 if src.slot == planes[1].slot else 1
    firsts, ends = zip(*[each.view.extent for each in planes[apart:]], strict=True)
    last = bound_extent(planes[-1].slot, min(firsts), max(ends), limits)
    return [*(bound_range(each.slot, each.view, limits) for each in planes[:apart]), last]


def make_dispatch(
    limits: Limits,
    task: Task,
    access: Addressing,
    choice: Choice,
    grid: Grid,
    packed: Tables,
    src: SlotView,
    ranges: list[Range],
    dst: Range,
) -> Dispatch:
    variant, view, guard, chroma = choice.variant, access.src, (0, 0), NO_CHROMA
    tables, item, last_table = packed
    if limits.addresses:
        variant = variant._replace(src_guard=True)
        guard = find_guard(view, ascending=task.y.ascending)
        if access.alpha_apart:  # every plane reads the last one
            guard = guard[0], EVERYWHERE
    place = _place_in(ranges[0], src, 0)
    if src.pixel_format is not None:
        planes = src.planes
        loads, numbers, offsets = find_components(src.pixel_format, [each.view for each in planes])
        assert loads is not None
        place, u, v = (
            _place_in(ranges[min(number, len(ranges) - 1)], planes[number], offset)
            for number, offset in zip(numbers, offsets, strict=True)
        )
        variant, chroma = set_loads(variant, loads, len(ranges)), (u, v)
        if limits.addresses:
            guards = [find_guard(each.view, ascending=task.y.ascending) for each in planes]
            guard = join_guards(guards, src.pixel_format)
    item = item._replace(
        src_offset=place.offset,
        src_row_stride=view.strides.height,
        src_channel_stride=view.strides.channels,
        src_first=place.first,
        src_end=place.end,
    )
    dst_offset = access.dst.offset - dst.start
    params = pack_params(
        task, access, grid, item, last_table=last_table, dst_offset=dst_offset, guard=guard, chroma=chroma
    )
    return Dispatch(variant, grid, ranges[0], dst, params, tables, choice.cost, chroma=tuple(ranges[1:]))


def _place_in(bound: Range, plane: SlotView, offset: int) -> ChromaParams:
    """Where the samples that start `offset` bytes into a plane lie, counting from the range that is bound."""
    view, (first, end) = plane.view, plane.extent
    return ChromaParams(
        offset=view.offset + offset - bound.start,
        row_stride=view.strides.height,
        image_stride=view.strides.batch,
        first=max(first - bound.start, 0),
        end=min(end - bound.start, bound.size),
    )


def bound_range(slot: int, view: View, limits: Limits) -> Range:
    """What to bind for a view: it, and a margin's worth on each side."""
    return bound_extent(slot, *view.extent, limits)


def bound_extent(slot: int, first: int, end: int, limits: Limits) -> Range:
    start = first - first % limits.bind_alignment_bytes - MARGIN_BYTES
    return Range(slot, start, (end + MARGIN_BYTES - start) & ~15)
