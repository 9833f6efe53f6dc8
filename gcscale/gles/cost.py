"""How long a variant takes, and the strip that suits it.

The figures count instructions as the drivers compile them. They only have to rank variants, so
three kinds of machine stand for all devices.
"""

import math
import os
from typing import Any, NamedTuple

from gcscale.gles.access import Access
from gcscale.gles.limits import Limits
from gcscale.gles.variant import Math, Variant, Walk

# llvmpipe silently ends an invocation's loops after 65,535 iterations in all.
MAX_ITERATIONS = 30_000


class Machine(NamedTuple):
    instructions_per_second: float  # summed over lanes
    bytes_per_second: float
    lanes: int  # invocations resident at once, with up to 32 registers each
    registers: int  # the most that an invocation should use
    call_seconds: float
    wait_seconds: float  # for one load, when nothing else is ready to run
    vector_cost: float  # instructions for a load or store, and for each of its words
    word_cost: float
    line_cost: float  # instructions' worth of cache time for each 128-byte line that 32 lanes touch
    atomic_cost: float


_LARGE_GPU = Machine(26e12, 2.8e12, 270_000, 128, 4e-6, 0.4e-6, 3.0, 0.5, 3.5, 10)
_SMALL_GPU = Machine(0.2e12, 20e9, 4096, 56, 30e-6, 0.5e-6, 3.0, 0.5, 4.5, 60)
_CORES = os.cpu_count() or 1
_SOFTWARE = Machine(0.045e12 * _CORES, 40e9, 512 * _CORES, 128, 20e-6, 0.0, 22.0, 5.0, 0.0, 80)


def machine_of(limits: Limits) -> Machine:
    return _SOFTWARE if limits.software else _LARGE_GPU if limits.invocations >= 1024 else _SMALL_GPU


class Geometry(NamedTuple):
    """What the cost depends on in a task's two tables."""

    x_taps: int
    x_step: float  # source pixels from one output to the next
    y_taps: int
    y_step: float


class Cost(NamedTuple):
    seconds: float
    instructions: float  # over all invocations
    iterations: float  # of all the loops of one invocation, were none unrolled
    registers: float
    strip_rows: int
    reads: float = 1.0  # of each source row that is used


def memory_seconds(access: Access, shape: Geometry, machine: Machine) -> float:
    """The time to read the rows that are used, and to write the result."""
    rows = min(shape.y_step, shape.y_taps)
    read = rows * min(shape.x_step, shape.x_taps + 32) * access.channels * access.element_bytes
    written = access.dst_channels * access.dst_element_bytes
    return (
        access.images * access.columns * access.dst.shape.height * (read + written) / machine.bytes_per_second
    )


def row_iterations(variant: Variant, x_taps: Any) -> Any:
    """Loop iterations for one source row, for a tap count or an array of them."""
    return variant.columns * (3 * x_taps + 20)


def estimate(variant: Variant, access: Access, shape: Geometry, machine: Machine) -> Cost:
    columns, lanes = variant.columns, variant.columns * variant.channels
    row, row_lines, waits, held = _source_row(variant, access, shape, machine)
    store, store_lines = _output_row(variant, access, machine)
    table = machine.vector_cost + 4 * machine.word_cost

    rows, halo, sums = float(shape.y_taps), 0.0, 1
    if variant.walk not in (Walk.DIRECT, Walk.Y_FIRST):
        rows, halo, sums = shape.y_step, max(shape.y_taps - shape.y_step, 0.0), variant.y_taps
    if variant.walk is Walk.SCATTER or variant.walk is Walk.EITHER:
        row += sums * lanes + table * ((sums + 3) // 4)
        store += sums * lanes + table
    else:
        row += (sums - 1) * lanes + (0 if variant.y_taps else table + 3)
        store += shape.y_taps * lanes + table * ((variant.y_taps + 5) // 4)
    registers = 16 + held + (sums + 1) * lanes

    each = max(rows * row + store, (rows * row_lines + store_lines) * machine.line_cost)
    opening = 70 + columns * 8 + table * columns * (variant.x_taps + 2) / 4 + halo * row
    units = access.images * -(-access.columns // columns)
    height = access.dst.shape.height
    resident = machine.lanes * min(1.0, 32 / registers)
    # Longer strips repeat less; shorter ones leave less of the device idle at the end.
    strip = math.sqrt((6.0 if halo else 0.5) * opening / each * units * height / resident)
    if halo:  # tapered strips pay only if the device is filled about twice
        strip = min(strip, units * height / resident / 1.8)
    per_row = row_iterations(variant, shape.x_taps) + (sums + 1) * columns
    longest = (MAX_ITERATIONS / per_row - shape.y_taps) / (rows + 1)
    moving = memory_seconds(access, shape, machine)
    written = units * height * columns * access.dst_channels * access.dst_element_bytes
    stores = columns * access.piece_bytes / (variant.store_bytes or 0.5)
    if machine.line_cost and stores > 1:
        # Each store of a piece sends all the sectors that it touches to the next cache, part filled.
        merged = 2.2 if variant.store_bytes >= 4 and not variant.dst_tail else 1.5 if columns == 1 else 1.1
        moving = max(moving, stores * written / machine.bytes_per_second / merged)
    if machine.line_cost and shape.y_step < 1 and (stores > 1 or access.dst.strides.height % 128):
        longest = min(longest, 16 + 4 * halo)  # neighbours that share lines must not drift apart
    strips = -(-height // max(1, round(min(strip, longest, 256))))
    strip_rows = -(-height // strips)

    instructions = units * (height * each + strips * opening)
    busy = instructions / machine.instructions_per_second
    in_turn = min(rows, 1.5) if variant.y_taps and not halo else rows  # unrolled loads wait together
    chain = (3 + (strip_rows * in_turn + halo) * waits + strip_rows) * machine.wait_seconds
    waiting = chain * max(1.0, units * strips / resident)
    seconds = machine.call_seconds + (busy**3 + moving**3 + waiting**3) ** (1 / 3)
    iterations = per_row * (shape.y_taps + (strip_rows - 1) * (rows + 1))
    reads = (rows + halo / strip_rows) / min(shape.y_step, shape.y_taps)
    return Cost(seconds, instructions, iterations, registers, strip_rows, reads)


def _source_row(
    variant: Variant, access: Access, shape: Geometry, machine: Machine
) -> tuple[float, float, float, float]:
    """For one unit: instructions, cache lines, loads waited for in turn, and registers held."""
    columns, channels, load = variant.columns, variant.channels, variant.load_bytes
    pixel_bytes = channels * access.element_bytes
    chunks = 1 if variant.x_taps else -(-shape.x_taps // variant.x_chunk)
    taps = variant.x_taps or variant.x_chunk
    if variant.by_pixel:
        runs, pixels = (
            columns
            * taps
            * (3 if variant.format != "FORMAT_PLAIN" else channels if variant.src_planar else 1),
            1,
        )
    elif variant.x_identity or variant.x_shared:
        runs, pixels = 1, columns if variant.x_identity else (columns - 1) * variant.x_step // 4 + taps
    else:
        runs, pixels = columns, taps
    vectors = (pixels * pixel_bytes + 2 * load - variant.src_align - 1) // load
    words = vectors * load // 4
    shifts = sum(load > size >= variant.src_align for size in (4, 8)) * 1.5
    shifts += (variant.src_align < 4) * (1 if variant.sized_integers else 2)
    converts = variant.src_type in ("TYPE_U8", "TYPE_S8", "TYPE_U16", "TYPE_S16") and variant.math in (
        Math.FLOAT,
        Math.STRICT,
    )
    decode = pixels * channels * ((access.element_bytes < 4) + 1.5 * converts + variant.premultiply)
    products = (
        0
        if variant.x_identity or variant.math is Math.COPY
        else columns * taps * (channels + (access.element_bytes == 4))
    )
    weights = 0 if variant.x_taps else columns * taps / 4 * (machine.vector_cost + 4 * machine.word_cost + 4)
    fetch = vectors * machine.vector_cost + words * (machine.word_cost + shifts) + 4
    instructions = 8 + chunks * (
        runs * (fetch + decode) + products * (3 if variant.math is Math.STRICT else 1) + weights
    )

    apart = columns * (
        pixel_bytes if access.columns_per_pixel > 1 else shape.x_step * access.src.strides.width
    )
    lines = chunks * runs * vectors * min(max(apart, load) / 4, 32)
    held = (0 if variant.x_identity else columns * taps) + min(runs, 2) * words * (1 + variant.prefetch)
    return instructions + columns * channels, lines, chunks * (0.6 if variant.prefetch else 1.0), held


def _output_row(variant: Variant, access: Access, machine: Machine) -> tuple[float, float]:
    """For one unit: the instructions and cache lines that encode and store it."""
    pieces = access.dst_channels if access.dst_planar else 1
    size = variant.columns * access.piece_bytes
    encode = variant.columns * access.dst_channels * (1 if access.dst_element_bytes == 4 else 4)
    if variant.store_bytes:
        stores = size / variant.store_bytes
        cost = stores * machine.vector_cost + size / 4 * machine.word_cost * (1 + 2 * variant.dst_tail)
    else:
        stores = 2 * (size // 4 + 2)
        cost = stores * machine.atomic_cost
    # A store that fills part of a line still carries all of it to the next cache.
    return 8 + encode + pieces * cost, 2 * pieces * stores * max(size / 4, 1)
