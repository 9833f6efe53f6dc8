"""How a task's shader addresses memory and which stages it has: all of a variant that is no choice."""

import math
from typing import NamedTuple

from gcscale.core.plan import Precision, Rounding
from gcscale.core.types import DataType
from gcscale.core.view import SECTOR_BYTES, View
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.task import Task
from gcscale.gpu.plan.variant import Math, Variant
from gcscale.gpu.plan.yuv import find_usual_loads, set_loads

PIECE_ROWS = 4
_LEAST_PREFETCHED_ROW_BYTES = 100
_COPIED_AS = {1: "TYPE_U8", 2: "TYPE_U16", 4: "TYPE_U32"}
_MATH = {
    Precision.COPY: Math.COPY,
    Precision.FLOAT: Math.FLOAT,
    Precision.STRICT: Math.STRICT,
    Precision.FIXED: Math.FIXED,
}


class Addressing(NamedTuple):
    """The two views as a shader walks them: as images of rows of columns."""

    src: View
    dst: View
    planes: int  # images of the dispatch to each image of the batch
    channels: int  # in a column
    columns_per_pixel: int
    element_bytes: int  # of the source. A copy moves the widest elements that it can
    dst_element_bytes: int
    dst_channels: int
    dst_planar: bool
    alpha_apart: bool
    piece_rows: int = 0  # as in `Variant`

    @property
    def images(self) -> int:
        return self.dst.shape.batch * self.planes

    @property
    def columns(self) -> int:
        return self.dst.shape.width * self.columns_per_pixel

    @property
    def writable_columns(self) -> int:
        """With the padding that a store may overwrite."""
        return (self.dst.shape.width + self.dst.spare_columns) * self.columns_per_pixel

    def units(self, columns: int) -> int:
        """Those of `columns` that cover a row, and any padding that completes its last sector."""
        dst = self.dst
        spare = -dst.shape.width % (SECTOR_BYTES // math.gcd(SECTOR_BYTES, dst.strides.width))
        if spare > dst.spare_columns or dst.strides.height % SECTOR_BYTES:
            spare = 0
        return -(-(dst.shape.width + spare) * self.columns_per_pixel // columns)

    @property
    def dst_alignment(self) -> int:
        """Of the start of every row, in every plane. With `piece_rows`, of every piece."""
        if self.piece_rows:
            dst, (_, row, pixel, channel) = self.dst, self.dst.strides
            first = dst.offset + min((PIECE_ROWS - 1) * row, 0)
            image = self.image_stride(dst) if self.images > 1 else 0
            return math.gcd(16, first, PIECE_ROWS * row, pixel, image, channel if self.dst_planar else 0)
        return self.alignment(self.dst, self.dst.strides.channels if self.dst_planar else 0)

    @property
    def pixel_elements(self) -> int:
        return self.channels * self.columns_per_pixel

    @property
    def spread(self) -> bool:
        return self.src.strides.width != self.channels * self.element_bytes or self.src_planar

    @property
    def src_planar(self) -> bool:
        return self.src.planar and self.planes == 1

    @property
    def piece_bytes(self) -> int:
        """The contiguous bytes that one column stores."""
        return self.dst_element_bytes * (1 if self.dst_planar else self.dst_channels)

    @property
    def dst_contiguous(self) -> bool:
        return self.dst.strides.width == self.columns_per_pixel * self.piece_bytes

    @property
    def interleaved(self) -> bool:
        """Whether a row of the destination is one run of elements, and each source pixel is one too."""
        return self.dst_contiguous and not (self.src_planar or self.dst_planar)

    def by_element(self) -> "Addressing":
        """The same views, with each channel a column of its own."""
        return self._replace(channels=1, dst_channels=1, columns_per_pixel=self.pixel_elements)

    def by_piece_rows(self) -> "Addressing":
        """Where a column's rows are neighbours in memory, the same views with several stored at once. A
        GPU takes about as long to store one element of a sector as a whole vector."""
        dst = self.dst
        transposed = abs(dst.strides.height) == self.piece_bytes < abs(dst.strides.width)
        if not transposed or dst.shape.height % PIECE_ROWS or self.columns_per_pixel > 1:
            return self
        stacked = self._replace(piece_rows=PIECE_ROWS if dst.strides.height > 0 else -PIECE_ROWS)
        return stacked if stacked.dst_alignment >= 4 else self

    def image_stride(self, view: View) -> int:
        return view.strides.channels if self.planes > 1 else view.strides.batch

    def alignment(self, view: View, *more: int) -> int:
        """The power of two, up to 16, that divides the start of every row."""
        image = self.image_stride(view) if self.images > 1 else 0
        return math.gcd(16, view.offset, image, view.strides.height, *more)


def by_plane(task: Task, src: View, dst: View) -> bool:
    """Whether each channel is an image of its own."""
    if src.shape.channels > 4 or src.element_bytes > 4:
        return src.planar or dst.planar
    return src.planar and task.channels_are_independent


def planes_are_even(task: Task, src: View, dst: View) -> bool:
    """Whether one stride leads from each plane to the next, through the whole batch."""
    even = all(view.strides.batch == view.shape.channels * view.strides.channels for view in (src, dst))
    return even or dst.shape.batch == 1 or not by_plane(task, src, dst)


def find_addressing(task: Task, src: View, dst: View) -> Addressing:
    stages = task.stages
    planes = src.shape.channels if by_plane(task, src, dst) else 1
    count = 3 if stages.yuv else src.shape.channels // planes
    element, dst_element = src.element_bytes, dst.element_bytes
    dst_planar = dst.planar and planes == 1
    if task.arithmetic.precision is Precision.COPY and not dst_planar and not (src.planar and planes == 1):
        steps = (*src.strides[:3], src.offset, *dst.strides[:3], dst.offset)
        plane_steps = (src.strides.channels, dst.strides.channels) if planes > 1 else ()
        element = dst_element = math.gcd(4, count * element, *steps, *plane_steps)
        count = count * src.element_bytes // element
    apart = stages.alpha and src.shape.channels > 4
    channels = (
        1 if apart else count if count <= 4 else next(size for size in (4, 3, 2, 1) if count % size == 0)
    )
    dst_channels = len(stages.channel_order) if stages.channel_order else channels
    return Addressing(
        src, dst, planes, channels, count // channels, element, dst_element, dst_channels, dst_planar, apart
    )


def stage_options(task: Task, access: Addressing) -> Variant:
    """The variant with its types and stages set, and every option that is a choice at its default."""
    arithmetic, stages = task.arithmetic, task.stages
    copies, fixed = arithmetic.precision is Precision.COPY, arithmetic.precision is Precision.FIXED
    order = stages.channel_order or ()
    rounds_twice = stages.round_to_source and not task.pixel_type.is_float
    variant = Variant(
        src_type=_COPIED_AS[access.element_bytes] if copies else _type_name(stages.src_type),
        dst_type=_COPIED_AS[access.element_bytes] if copies else _type_name(stages.dst_type),
        math=_MATH[arithmetic.precision],
        channels=access.channels,
        src_spread=access.spread and not stages.yuv,
        src_planar=access.src_planar and not stages.yuv,
        piece_rows=access.piece_rows,
        dst_planar=access.dst_planar,
        dst_channels=0 if access.dst_channels == access.channels else access.dst_channels,
        dst_order=", ".join(map(str, (*order, *range(len(order), 4)))),
        border=task.fills is not None,
        premultiply=stages.premultiplies and task.loads,
        composite=stages.background is not None and task.loads,
        unpremultiply=stages.premultiplies and task.stores,
        alpha_apart=access.alpha_apart,
        narrow_between=arithmetic.narrow_between,
        narrow_after=task.stores and not copies and (fixed or rounds_twice),
        product_shift=arithmetic.product_shift,
        affine=stages.affine or stages.zero_point != 0,
        round_away=stages.rounding is Rounding.HALF_AWAY
        and (rounds_twice or not stages.dst_type.is_float)
        and not copies
        and (stages.affine or not fixed),
    )
    return set_loads(variant, find_usual_loads(stages.pixel_format), 1) if stages.pixel_format else variant


def store_options(access: Addressing, columns: int, limits: Limits) -> tuple[int, bool]:
    """STORE_BYTES and DST_TAIL for units of `columns`."""
    dst, piece = access.dst, columns * access.piece_bytes
    tail = access.units(columns) * columns > access.writable_columns
    if access.piece_rows:
        return access.dst_alignment, tail
    width = math.gcd(
        access.dst_alignment,
        piece,
        0 if access.dst_contiguous else dst.strides.width,
        access.writable_columns * access.piece_bytes if tail else 0,
    )
    plain = (width >= 4 or limits.sized_integers) and columns <= access.writable_columns
    return width if plain else 0, tail


def prefetch_pays(variant: Variant, access: Addressing, limits: Limits) -> bool:
    """Where rows are much shorter than a line of the cache, each line would be asked for many times."""
    one_run = not (variant.yuv or variant.src_planar)
    return limits.prefetches and one_run and abs(access.src.strides.height) >= _LEAST_PREFETCHED_ROW_BYTES


def _type_name(data_type: DataType) -> str:
    return f"TYPE_{data_type.name}"
