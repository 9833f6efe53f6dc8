"""What one invocation of a variant does for each row, counted as the drivers compile it."""

from typing import NamedTuple

from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.profile import Profile
from gcscale.gpu.plan.variant import Math, Variant, Walk

_YUV_PIXEL = 17  # instructions that convert one
_PRODUCT = {Math.STRICT: 3, Math.COPY: 0.75}  # instructions, where they are not one
SMALL_INTEGERS = ("TYPE_U8", "TYPE_S8", "TYPE_U16", "TYPE_S16")


class TableStats(NamedTuple):
    """What the cost depends on in a task's two tables."""

    x_taps: int
    x_step: float  # source pixels from one output to the next
    y_taps: int
    y_step: float
    x_share: float = 1.0  # of the destination's width that is content
    y_share: float = 1.0


class SourceRow(NamedTuple):
    instructions: float
    lines: float  # the cache's turns at the loads of 32 lanes
    waits: float  # for memory, one after another
    weights: int  # held in registers
    words: int  # of fetched pixels, likewise


def source_row(variant: Variant, access: Addressing, shape: TableStats, machine: Profile) -> SourceRow:
    """Loading one source row of a unit, and filtering it across."""
    columns, channels, load = variant.columns, variant.channels, variant.load_bytes
    yuv = variant.format != "FORMAT_PLAIN"
    pixel_bytes = 1 if yuv else channels * access.element_bytes
    chunks = 1 if variant.x_taps else -(-shape.x_taps // variant.x_chunk)
    taps, planes = variant.x_taps or variant.x_chunk, channels if variant.src_planar else 1 + yuv
    if variant.by_pixel:
        runs, pixels = columns * taps, 1
    elif variant.x_identity or variant.x_shared:
        runs, pixels = 1, columns if variant.x_identity else variant.run_pixels
    else:
        runs, pixels = columns, taps
    vectors = (pixels * pixel_bytes + 2 * load - variant.src_align - 1) // load * planes
    words = vectors * load // 4
    shifts = 1.4 * ((load > 4 >= variant.src_align) + (load > 8 >= variant.src_align))
    shifts *= 3 if words > 40 else 1  # so long a run of selections compiles badly
    shifts += (variant.src_align < 4) * (0.5 if variant.sized_integers else 1.5)
    converts = variant.src_type in SMALL_INTEGERS and variant.math in (Math.FLOAT, Math.STRICT)
    decode = channels * ((access.element_bytes < 4) + converts + variant.premultiply) + _YUV_PIXEL * yuv
    run = (
        6 + vectors * machine.costs.vector_cost + words * (machine.costs.word_cost + shifts) + pixels * decode
    )

    picks = variant.math is Math.COPY and not variant.x_shared
    weights = 0 if variant.x_identity or picks else columns * taps
    products = weights * (channels * _PRODUCT.get(variant.math, 1) + (access.element_bytes == 4) / 4)
    reloads = 0 if variant.x_taps else weights / 4
    held = words * (runs if variant.x_taps and not variant.by_pixel else min(runs, 4))
    rows_held = variant.burst or 1 + variant.prefetch
    instructions = chunks * (runs * run + products + reloads * (machine.costs.access_cost + 12))
    ahead = 11 if variant.prefetch else 1  # the filtering hides most of the wait
    lines = min(_apart(variant, access, shape, pixel_bytes) / 4 + load / 8, 87)
    waits = (1 if variant.x_taps else 2.5 * chunks) / (variant.burst or ahead)
    return SourceRow(
        4 + instructions + 2 * (variant.burst > 0) + 1.4 * held * (rows_held - 1),
        chunks * (runs * vectors * lines + reloads * min(3 * columns, 32)),
        waits * (1 if variant.by_pixel or variant.math is Math.COPY else runs),
        weights,
        held * rows_held,
    )


def _apart(variant: Variant, access: Addressing, shape: TableStats, pixel_bytes: int) -> float:
    """Bytes from one lane's load to the next one's, on average over the ends of pixels and of rows."""
    step_bytes = shape.x_step * access.src.strides.width
    if access.columns_per_pixel > 1:
        step_bytes = max(pixel_bytes, 0.98 * min(step_bytes, 310) / access.columns_per_pixel)
    return variant.columns * step_bytes + 23 / access.units(variant.own_columns)


def store_lines(variant: Variant, access: Addressing, units: int) -> float:
    """The cache's extra turns at one output row of 32 lanes, which in a narrow image are in many rows."""
    stores = variant.own_columns * access.piece_bytes / (variant.store_bytes or 1)
    return (stores + 1 + 1.8 * (variant.dst_skew > 0)) * 23 / units


def output_row(
    variant: Variant, access: Addressing, shape: TableStats, machine: Profile, units: int
) -> float:
    """Finishing one output row of a unit, and storing it."""
    lanes, size = variant.columns * variant.channels, variant.own_columns * access.piece_bytes
    if variant.dst_skew:  # the lanes beside a row's ends wait for those
        ends = 13 + size + (0 if variant.sized_integers else 4 * machine.costs.atomic_cost)
        piece = 17 + size / 4 * (machine.costs.access_cost + 2) + ends * min(32 / units, 1)
    elif variant.store_bytes:
        stores = size / variant.store_bytes
        piece = stores * machine.costs.access_cost
        if variant.store_bytes < 4:  # each touches all the sectors that the piece does
            piece += stores * size * machine.costs.line_cost * 0.42
    else:
        piece = 2 * (size // 4 + 2) * machine.costs.atomic_cost
    if variant.walk.scatters:
        down = variant.y_taps * lanes + machine.costs.access_cost
    else:
        table_vectors = (variant.y_taps + 5) // 4
        down = (variant.walk is Walk.RING) * shape.y_taps * lanes + table_vectors * machine.costs.access_cost
    encode = variant.columns * access.dst_channels * (access.dst_element_bytes < 4)
    return 10 + down + encode + (access.dst_channels if access.dst_planar else 1) * piece
