"""What one invocation of a variant does for each row, counted as the drivers compile it.

variant.py defines the words, and factors.py the units.
"""

from typing import NamedTuple

from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.factors import Factors
from gcscale.gpu.plan.table_stats import TableStats
from gcscale.gpu.plan.variant import Math, Variant, Walk

SUBGROUP = 32  # lanes that run together
SMALL_INTEGERS = ("TYPE_U8", "TYPE_S8", "TYPE_U16", "TYPE_S16")
_LONG_RUN_WORDS = 40
_PIXELS_IN_FLIGHT = 4  # of those that are loaded one by one


class SourceRow(NamedTuple):
    """The cost of loading one source row of a unit, and filtering it across."""

    instructions: float
    lines: float
    waits: float  # for memory, one after another
    weights: int  # held in registers
    words: int  # of loaded pixels, also held in registers


class OutputRowCost(NamedTuple):
    """The cost of finishing one output row of a unit, and storing it."""

    instructions: float
    lines: float


def count_source_row(variant: Variant, access: Addressing, stats: TableStats, factors: Factors) -> SourceRow:
    columns, load_bytes, by_pixel = variant.columns, variant.load_bytes, variant.by_pixel
    taps = variant.x_taps or variant.x_chunk
    if by_pixel:
        runs, pixels = columns * taps, 1
    elif variant.x_identity:
        runs, pixels = 1, columns
    elif variant.x_shared:
        runs, pixels = 1, variant.run_pixels
    else:
        runs, pixels = columns, taps

    if variant.yuv:  # subsampled chroma is as many bytes of a row as luma is
        pixel_bytes, planes = access.src.strides.width, 2 if variant.chroma_x_shift else 3
    else:
        pixel_bytes, planes = variant.channels * access.element_bytes, 1
    if variant.src_planar:
        planes = variant.channels
    vectors = (pixels * pixel_bytes + 2 * load_bytes - variant.src_align - 1) // load_bytes * planes
    words = vectors * load_bytes // 4
    run = (
        factors.run_instructions
        + vectors * factors.load_instructions
        + words * (factors.word_instructions + _count_aligning(variant, words, factors))
        + pixels * _count_decoding(variant, access, factors)
    )

    picks_pixels = variant.math is Math.COPY and not variant.x_shared
    weights = 0 if variant.x_identity or picks_pixels else columns * taps
    instructions = runs * run + weights * _count_weighing(variant, access, factors)
    lane_bytes = _measure_lane_spacing(variant, access, stats, pixel_bytes, factors)
    lines = runs * vectors * min(lane_bytes / 4 + load_bytes / 8, factors.most_lines)
    waits = 1.0
    if not variant.x_taps:  # a loop over chunks of taps, which reads their weights again for every row
        chunks, reloads = -(-stats.x_taps // variant.x_chunk), weights / 4
        instructions += reloads * (factors.access_instructions + factors.reload_instructions)
        lines += reloads * min(factors.reload_lines * columns, SUBGROUP)
        instructions, lines, waits = chunks * instructions, chunks * lines, factors.chunk_waits * chunks

    instructions += factors.row_instructions
    held, rows_held = words * (runs if variant.x_taps and not by_pixel else min(runs, _PIXELS_IN_FLIGHT)), 1
    if variant.burst > 1:
        rows_held, waits = variant.burst, waits / variant.burst
        queueing = factors.burst_instructions + factors.burst_word_instructions * held * (rows_held - 1)
        instructions = instructions * factors.burst_row_ratio + queueing
    elif variant.burst:
        rows_held, waits = 2, waits / factors.row_ahead_wait_ratio
        instructions = instructions * factors.row_ahead_row_ratio + factors.row_ahead_word_instructions * held
    if variant.prefetch:
        instructions += factors.prefetch_instructions
        waits *= factors.prefetch_wait_ratio if variant.burst else factors.prefetch_alone_wait_ratio
    if not (by_pixel or variant.math is Math.COPY):
        waits *= runs
    return SourceRow(instructions, lines, waits, weights, held * rows_held)


def _count_aligning(variant: Variant, words: int, factors: Factors) -> float:
    """Instructions that move one of a run's `words` into place: `align_words` in shaders/load.glsl."""
    align, count = variant.src_align, 0.0
    if variant.load_bytes > 8 >= align:
        count += factors.select_instructions
    if variant.load_bytes > 4 >= align:
        count += factors.select_instructions
    if words > _LONG_RUN_WORDS:
        count *= factors.long_select_ratio
    if align < 4:
        count += factors.wide_shift_instructions if variant.sized_integers else factors.shift_instructions
    return count


def _count_decoding(variant: Variant, access: Addressing, factors: Factors) -> float:
    """Instructions that make a loaded pixel ready to be filtered."""
    steps = 1 if access.element_bytes < 4 else 0  # an element is taken out of its word
    if variant.src_type in SMALL_INTEGERS and variant.math in (Math.FLOAT, Math.STRICT):
        steps += 1
    if variant.premultiply or variant.composite:
        steps += 1
    return variant.channels * steps + (factors.yuv_instructions if variant.yuv else 0)


def _count_weighing(variant: Variant, access: Addressing, factors: Factors) -> float:
    """Instructions that apply one weight to a pixel."""
    count: float = variant.channels
    if variant.math is Math.STRICT:
        count *= factors.strict_product_instructions
    elif variant.math is Math.COPY:
        count *= factors.copy_product_instructions
    elif variant.math is Math.FIXED:
        count *= factors.fixed_product_instructions
    return count + factors.zero_test_instructions if access.element_bytes == 4 else count


def _measure_lane_spacing(
    variant: Variant, access: Addressing, stats: TableStats, pixel_bytes: int, factors: Factors
) -> float:
    """Bytes from one lane's load to the next one's, on average over the ends of pixels and of rows."""
    step_bytes = stats.x_step * abs(access.src.strides.width)
    if access.columns_per_pixel > 1:
        spread = factors.channel_spread_ratio * min(step_bytes, factors.channel_spread_bytes)
        step_bytes = max(pixel_bytes, spread / access.columns_per_pixel)
    return variant.columns * step_bytes + factors.row_end_bytes / access.units(variant.own_columns)


def count_output_row(
    variant: Variant, access: Addressing, stats: TableStats, factors: Factors, units: int
) -> OutputRowCost:
    """`units` is the number in a row. In a narrow image, the lanes of a subgroup are in many rows."""
    piece_bytes, access_cost = variant.own_columns * access.piece_bytes, factors.access_instructions
    stores = piece_bytes / (variant.store_bytes or 1)
    cache_turns = stores + 1
    if variant.dst_skew:
        cache_turns += factors.skew_stores
        ends = factors.skew_end_instructions + piece_bytes
        if not variant.sized_integers:
            ends += 4 * factors.atomic_instructions
        words = piece_bytes / 4 * (access_cost + factors.skew_word_instructions)
        # The whole subgroup waits for the lanes that are at a row's ends.
        piece = factors.skew_instructions + words + ends * min(SUBGROUP / units, 1)
    elif variant.store_bytes:
        piece = stores * access_cost
        if variant.store_bytes < 4:  # each store touches all the sectors that the piece does
            piece += stores * piece_bytes * factors.line_instructions * factors.narrow_store_lines
    else:
        piece = 2 * (piece_bytes // 4 + 2) * factors.atomic_instructions

    elements = variant.columns * variant.channels
    if variant.walk.scatters:
        filtering = variant.y_taps * elements + access_cost
    else:
        filtering = (variant.y_taps + 5) // 4 * access_cost
        if variant.walk is Walk.RING:
            filtering += stats.y_taps * elements
    encoding = variant.columns * access.dst_channels if access.dst_element_bytes < 4 else 0
    packing = (
        factors.encode_byte_instructions
        if access.dst_element_bytes == 1
        else factors.encode_half_instructions
    )
    pieces = access.dst_channels if access.dst_planar else 1
    return OutputRowCost(
        factors.output_instructions + filtering + encoding * packing + pieces * piece,
        cache_turns * factors.row_end_lines / units,
    )
