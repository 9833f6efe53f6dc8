"""How the shaders are to read a YUV source: what its planes' strides make of a variant and its parameters."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gcscale.core.pixel_formats import PixelFormat
from gcscale.core.view import View
from gcscale.gpu.plan.variant import Variant

_LONGEST_STEP_BYTES = 4  # between the samples of a run


class YuvLoads(NamedTuple):
    """The build options that a source decides, under their names in `Variant`."""

    chroma_x_shift: int
    chroma_y_shift: int
    sample_bits: int
    sample_low_bit: int
    luma_step: int
    chroma_step: int
    u_at: int
    v_at: int


class Components(NamedTuple):
    loads: YuvLoads | None  # None if samples lie too far apart to load as runs, and have to be copied first
    planes: tuple[int, ...]  # for each of Y, U and V: the plane that holds it
    offsets: tuple[int, ...]  # and the bytes from that plane's first element to its first run


def find_components(pixel_format: PixelFormat, planes: Sequence[View]) -> Components:
    return _find_components(pixel_format, tuple([each.strides[2:] for each in planes]))


def find_usual_loads(pixel_format: PixelFormat) -> YuvLoads:
    """Those of planes with dense rows. Variants are ranked with these, and then given a source's own."""
    size = pixel_format.data_type.size_bytes
    loads = _find_components(
        pixel_format, tuple([(count * size, size) for count in pixel_format.channels])
    ).loads
    assert loads is not None
    return loads


@lru_cache(maxsize=64)
def _find_components(pixel_format: PixelFormat, strides: tuple[tuple[int, ...], ...]) -> Components:
    planes = tuple(each.plane for each in pixel_format.components)
    offsets, steps = [], []
    for plane, column, step, channel in pixel_format.components:
        pixel_bytes, channel_bytes = strides[plane]
        offsets.append(column * pixel_bytes + channel * channel_bytes)
        steps.append(step * pixel_bytes)
    (y, u, v), u_at, v_at = offsets, 0, 0
    if planes[1] == planes[2] and abs(u - v) < steps[1]:  # one run holds both
        first = min(u, v)
        u_at, v_at, u, v = u - first, v - first, first, first
    loads = YuvLoads(
        pixel_format.x_shift,
        pixel_format.y_shift,
        pixel_format.bits,
        pixel_format.low_bit,
        steps[0],
        steps[1],
        u_at,
        v_at,
    )
    in_runs = steps[1] == steps[2] and all(0 < step <= _LONGEST_STEP_BYTES for step in steps)
    return Components(loads if in_runs else None, planes, (y, u, v))


def set_loads(variant: Variant, loads: YuvLoads, buffers: int) -> Variant:
    return variant._replace(**loads._asdict(), yuv=True, src_buffers=buffers)
