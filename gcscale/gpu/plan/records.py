"""The records that the host writes and the shaders read, described once.

The assembler declares each class's fields to the shaders as a macro, such as `PARAMS_FIELDS`. Every field
is one 32-bit word or a whole number of four-word vectors, and vectors come first, so std140, std430 and
C++ all lay a record out as it is listed here.

Offsets are bytes from the start of the bound range. Positions in the tables count vectors.
"""

import struct
from functools import lru_cache
from typing import Any, NamedTuple

Vector = tuple[float, float, float, float]
Words = tuple[int, int, int, int]


class ItemParams(NamedTuple):
    """One image's geometry. The first fields are those of the same name in `core.plan.Item`."""

    slot: int = 0
    src_left: int = 0
    src_top: int = 0
    left: int = 0
    top: int = 0
    flip: int = 0
    # Each axis: where its table is, its taps, and the size of the content.
    x_table: int = 0
    x_taps: int = 0
    width: int = 0
    y_table: int = 0
    y_taps: int = 0
    height: int = 0
    # The frame.
    src_offset: int = 0
    src_row_stride: int = 0
    src_channel_stride: int = 0
    src_width: int = 0
    src_height: int = 0
    src_page: int = 0  # where buffers have addresses: the gibibytes to add to these offsets
    src_first: int = 0  # the first byte of the source's memory, and the one after its last
    src_end: int = 0


SAMPLES_A_PIXEL = 1024  # of a filter, for shaders/expand_tables.comp


class Expansion(NamedTuple):
    """A table for shaders/expand_tables.comp to write: `extent` inputs are resized to `size` outputs, of
    which `kept` from `first` are wanted. Inputs count from the first that can be read."""

    extent: int
    size: int
    first: int
    position: int
    taps: int
    kept: int
    down: int  # whether it is a vertical table
    samples: int  # the position of its filter, if that is sampled
    # The rest are zero for all of an input that can all be read.
    inside: int  # so many inputs can be read. Any others are border
    line_first: int  # the filter leaves out what lies beyond these
    line_end: int
    low: int  # where `extent` starts
    # Where a box has fractions. For a sampled filter, as floats: those of `low` and of `extent`. For a rule,
    # as doubles: the box's two edges within `extent`.
    box: Words


class ChromaParams(NamedTuple):
    """Where a YUV frame's U or V lies; its `ItemParams` say where Y does. Among items, U's and V's follow
    each of those."""

    offset: int = 0
    row_stride: int = 0
    image_stride: int = 0
    page: int = 0  # this and the next two: as in `ItemParams`
    first: int = 0
    end: int = 0
    spare: int = 0
    other_spare: int = 0


class Divisor(NamedTuple):
    """Below 2**31, n // value is (2 * n * multiplier) >> (32 + shift)."""

    value: int
    multiplier: int
    shift: int
    spare: int = 0


class Params(NamedTuple):
    """What every invocation of a dispatch is told."""

    item: ItemParams  # unless each image has its own
    u: ChromaParams
    v: ChromaParams
    units: Divisor  # in a row
    sections: Divisor  # in an image
    columns_per_pixel: Divisor
    planes: Divisor
    team_size: Divisor
    team_elements: Divisor
    gain: Vector
    bias: Vector
    # The grid.
    images_per_layer: int
    images: int
    strip_rows: int
    taper: int
    section_bits: int
    section_rows: int
    teams: int
    team_width: int
    team_images: int
    # The two tensors.
    src_image_stride: int
    src_pixel_stride: int
    last_channel: int
    guard_rows: (
        int  # so many rows of so many images, at each end of the source, lie near the end of its memory
    )
    guard_images: int
    dst_offset: int
    dst_image_stride: int
    dst_row_stride: int
    dst_pixel_stride: int
    dst_channel_stride: int
    dst_columns: int  # with the padding that may be overwritten
    dst_rows: int
    last_table: int  # the fills, or a team's mirrored table
    # The arithmetic and the stages.
    first_shift: int
    first_bias: int
    second_shift: int
    second_bias: int
    sum_gain: float
    lowest: int  # what narrowing saturates to
    highest: int
    zero_point: int
    background: int  # a byte for each colour, the first lowest
    yuv_offset: int
    yuv_y: int
    yuv_r_v: int
    yuv_g_u: int
    yuv_g_v: int
    yuv_b_u: int
    zero: int = 0  # which no compiler can see to be zero

    def pack(self) -> bytes:
        """A stride that no offset is made from may pass 32 bits, so integers keep their low ones."""
        fields: tuple[Any, ...] = self
        words = [word for part in fields[:_VECTOR_FIELDS] for word in part]
        words += fields[_VECTOR_FIELDS:]
        coded = zip(words, _CODES, strict=True)
        return _PARAMS.pack(*[word & 0xFFFFFFFF if code == "I" else word for word, code in coded])


RECORDS = {
    "ITEM_FIELDS": ItemParams,
    "CHROMA_FIELDS": ChromaParams,
    "DIVISOR_FIELDS": Divisor,
    "PARAMS_FIELDS": Params,
    "EXPANSION_FIELDS": Expansion,
}
_SHADER_TYPES: dict[Any, str] = {
    int: "int",
    float: "float",
    Vector: "vec4",
    Words: "ivec4",
    ItemParams: "Item",
    ChromaParams: "Chroma",
    Divisor: "Divisor",
}


def declare_fields(record: Any) -> str:
    """The body of the record's struct, in GLSL."""
    return " ".join(f"{_SHADER_TYPES[kind]} {name};" for name, kind in record.__annotations__.items())


@lru_cache(maxsize=1024)
def make_divisor(value: int) -> Divisor:
    shift = (value - 1).bit_length()
    return Divisor(value, -(-(1 << 31 + shift) // value), shift)


def _struct_codes(kind: Any) -> str:
    """A letter for each word."""
    codes: dict[Any, str] = {int: "I", float: "f", Vector: "ffff"}
    return codes.get(kind) or "".join(map(_struct_codes, kind.__annotations__.values()))


_CODES = _struct_codes(Params)
_VECTOR_FIELDS = sum(kind not in (int, float) for kind in Params.__annotations__.values())
_PARAMS = struct.Struct(f"<{_CODES}{-len(_CODES) % 4 * 4}x")
PARAMS_BYTES = _PARAMS.size
