"""How a source and the destination lie in memory, as the first fields of a `Part`."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gcscale.core import reference
from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.plan import Arithmetic, Plan, Stages
from gcscale.core.types import Array
from gcscale.cpu.plan.pipeline import RowPipeline, pipeline_for
from gcscale.cpu.plan.stages import (
    FAR_BYTES,
    RowLayout,
    is_planar,
    is_transposed,
    mixes_channels,
    move_routine,
    row_layout,
    stores_patches,
    tile_layout,
)
from gcscale.cpu.records.base import address
from gcscale.cpu.records.rows import Part


def extent(array: Array) -> tuple[int, int]:
    """Where its memory begins and ends, counted from its first element."""
    if array.flags.c_contiguous:
        return 0, array.nbytes
    begin, end = 0, array.itemsize
    for length, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            begin += (length - 1) * stride
        else:
            end += (length - 1) * stride
    return begin, end


def list_samples(planes: Sequence[Array], pixel_format: PixelFormat) -> Array:
    """A job's YUV source, whose planes may then lie anywhere: `Samples`, shaped (batch, 1, 3, 3)."""
    fields, image_strides = list[int](), []
    for at, column, step, channel in pixel_format.components:
        image, row, pixel, channel_bytes = planes[at].strides
        fields += address(planes[at]) + column * pixel + channel * channel_bytes, row, step * pixel
        image_strides.append(image)
    for _ in range(1, len(planes[0])):
        fields += fields[-9:]
        fields[-9::3] = map(operator.add, fields[-9::3], image_strides)
    return np.array(fields, np.int64).reshape(-1, 1, 3, 3)


def _sample_layout(samples: Array, element_bytes: int) -> RowLayout:
    """With luma's step as its `pixel`, and chroma's as its `channel`; or 0 for samples that are not near."""
    luma, u, v = samples[0, 0, :, 2].tolist()
    near = u == v and 0 < min(luma, u) <= max(luma, u) <= 4 * element_bytes
    return RowLayout(element_bytes, 3, luma if near else 0, u if near else 0)


def describe_source(plan: Plan, src: Array, dst: Array, offset: int = 0) -> tuple[Any, RowPipeline]:
    """For (batch, height, width, channels) views. `src` is `offset` bytes from the address at launch."""
    (_, height, width, channels), (batch, rows, columns, dst_channels) = src.shape, dst.shape
    arithmetic, stages, images = plan.arithmetic, plan.stages, batch if plan.uniform else 1
    dense = src.flags.c_contiguous and dst.flags.c_contiguous and min(height, width, rows, columns) > 1
    in_patches = stores_patches(plan, dst)
    if not dense or stages.yuv is not None or in_patches:
        return describe_strided(arithmetic, stages, src, dst, images, offset, in_patches)
    template, pipeline = _describe_dense(
        arithmetic, stages, (src.itemsize, channels), (dst.itemsize, dst_channels)
    )
    part = Part.struct.from_buffer_copy(template)
    part.src, part.src_end, part.images = offset, offset + src.nbytes, images
    part.src_image, part.src_row, _, _ = src.strides
    part.dst_image, part.dst_row, _, _ = dst.strides
    return part, pipeline


@functools.lru_cache(64)
def _describe_dense(
    arithmetic: Arithmetic, stages: Stages, *pixels: tuple[int, int]
) -> tuple[bytes, RowPipeline]:
    """Contiguous images of any size lie alike, but for the strides of rows and images.

    `pixels` is an element's bytes and the channels, for the source and for the destination.
    """
    src, dst = (np.empty((1, 2, 2, channels), f"u{item_bytes}") for item_bytes, channels in pixels)
    part, pipeline = describe_strided(arithmetic, stages, src, dst, 1, 0, False)
    return bytes(part), pipeline


def describe_strided(
    arithmetic: Arithmetic, stages: Stages, src: Array, dst: Array, images: int, offset: int, in_patches: bool
) -> tuple[Any, RowPipeline]:
    """Rows run along the source's memory. If the destination's then do not, or are `in_patches`, they
    go through a tile."""
    transposed = stages.yuv is None and is_transposed(src)
    if transposed:
        src, dst = src.swapaxes(1, 2), dst.swapaxes(1, 2)
    by_plane = is_planar(src) and is_planar(dst) and not mixes_channels(stages)
    src_rows, dst_rows = row_layout(src, by_plane), row_layout(dst, by_plane)
    part = _describe_destination(dst, dst_rows, by_plane, transposed, images)
    if stages.pixel_format is not None:
        src_rows = _sample_layout(src, stages.element_type.size_bytes)
    tile, mover = None, "tiles.transpose" if is_transposed(dst) else "tiles.copy" if in_patches else None
    if mover:
        tile, dst_rows = tile_layout(dst, dst_rows), dst_rows._replace(pixel=FAR_BYTES)
    pipeline = pipeline_for(arithmetic, stages, src_rows, tile or dst_rows, transposed, tile and mover)
    part.pipeline, part.src, part.src_end = pipeline.address, offset, offset + extent(src)[1]
    part.src_image, part.src_row, _, part.src_plane = src.strides
    part.src_pixel, part.src_channel = src_rows.pixel, part.src_plane
    return part, pipeline


def describe_fill(plan: Plan, dst: Array) -> Any:
    """A part that writes the plan's fill."""
    transposed = is_transposed(dst)
    if transposed:
        dst = dst.swapaxes(1, 2)
    by_plane = is_planar(dst) and not mixes_channels(plan.stages)
    rows = row_layout(dst, by_plane)
    part = _describe_destination(dst, rows, by_plane, transposed, len(dst) if plan.uniform else 1)
    pixel, part.store = _fill_pixel(plan.stages, rows)
    part.owners = line = pixel.repeat(dst.shape[2], 0)
    part.src, part.channels, part.result_bytes = address(line), rows.channels, pixel.nbytes
    return part


def _describe_destination(dst: Array, rows: RowLayout, by_plane: bool, transposed: bool, images: int) -> Any:
    part = Part.struct(transposed=transposed, images=images, planes=dst.shape[3] if by_plane else 1)
    part.dst_image, part.dst_row, _, part.dst_plane = dst.strides
    part.dst_pixel, part.dst_channel = rows.pixel, part.dst_plane
    return part


@functools.lru_cache(64)
def _fill_pixel(stages: Stages, rows: RowLayout) -> tuple[Array, int]:
    """The fill as it is stored, and the routine that stores a line of it."""
    pixel = np.broadcast_to(reference.stored_fill(stages), (1, rows.channels))
    return pixel, move_routine(stages.dst_type, rows.channels, rows)
