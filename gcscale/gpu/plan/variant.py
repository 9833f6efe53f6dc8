"""The build options of the resize shaders. Each field is a macro, whose default the assembler supplies.

- A column is up to four neighbouring channels of one output pixel, and a unit is a few neighbouring columns.
- A strip is some neighbouring output rows. An invocation makes one unit of each row of a strip: it filters
  each source row across, and keeps its weights and its vertical sums in registers. How it goes down the
  strip is its walk. Across first is also the order in which Pillow, OpenCV and torch round.
- A run is neighbouring source pixels that are loaded together, as whole aligned vectors.
- A piece is the part of a unit that is contiguous in the destination.
"""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple


class Math(StrEnum):
    FLOAT = "MATH_FLOAT"
    # For 8-bit sources: Q22 integers across, and float down. Converting a byte costs more than its product.
    MIXED = "MATH_MIXED"
    # For unsigned sources: an integer's bits are read as a subnormal float, and the weights scale it back up.
    # That needs no conversion, and gives the same bits as FLOAT.
    SUBNORMAL = "MATH_SUBNORMAL"
    FIXED = "MATH_FIXED"
    STRICT = "MATH_STRICT"
    COPY = "MATH_COPY"


class Walk(StrEnum):
    DIRECT = "WALK_DIRECT"  # each output row filters its own source rows: for when few are shared
    RING = "WALK_RING"  # filtered rows are kept while outputs gather from them: for enlarging
    SCATTER = "WALK_SCATTER"  # a filtered row is added to every open output row: for shrinking
    Y_FIRST = "WALK_Y_FIRST"  # each output sums its taps downwards: for recipes that round after that
    EITHER = "WALK_EITHER"  # ring or scatter, as each item needs
    TEAM = "WALK_TEAM"  # scatter down first; then across, through workgroup memory: see teams.py

    @property
    def shares_rows(self) -> bool:
        """Whether a filtered source row serves several output rows."""
        return self not in (Walk.DIRECT, Walk.Y_FIRST)

    @property
    def scatters(self) -> bool:
        return self in (Walk.SCATTER, Walk.EITHER, Walk.TEAM)


class Variant(NamedTuple):
    """What changes the shape of the code. Sizes, strides and coefficients are uniforms instead."""

    src_type: str = "TYPE_U8"
    dst_type: str = "TYPE_U8"
    math: Math = Math.FLOAT
    walk: Walk = Walk.DIRECT
    channels: int = 1  # in a column
    columns: int = 1  # in an invocation's unit
    extra_columns: int = 0  # the last of those, which are the next unit's first: see `dst_skew`
    x_taps: int = 0  # 0: read the count at run time, and the weights for each row anew
    y_taps: int = 0  # likewise; for SCATTER, the outputs open at once
    x_chunk: int = 4  # taps loaded at once where `x_taps` is 0
    x_held: bool = False  # with `x_taps` of 0: the first four weights stay in registers, and the rest loop
    x_identity: bool = False  # no horizontal table: a unit is one contiguous run
    x_shared: bool = False  # a unit's columns read one run, and `x_taps` includes the zeros that this takes
    x_step: int = 0  # sixteenths of a pixel from one column's taps to the next in that run
    src_spread: bool = False  # a column's taps are not contiguous
    src_planar: bool = False  # nor are its channels
    src_align: int = 1  # every run starts on a multiple of this many bytes
    load_bytes: int = 4
    src_texture: bool = False  # read the source as a buffer texture
    src_guard: bool = False  # the source has no margins, so loads near its ends are checked
    yuv: bool = False
    chroma_x_shift: int = 0  # this and the next three: see PixelFormat
    chroma_y_shift: int = 0
    sample_bits: int = 8
    sample_low_bit: int = 0
    luma_step: int = 1  # bytes from a sample to the next
    chroma_step: int = 1
    u_at: int = 0  # if these two differ, U and V interleave, and these are their bytes within a step
    v_at: int = 0
    src_buffers: int = 1  # 2: chroma has a buffer of its own; 3: so has V
    burst: int = 0  # rows that are loaded at once, before they are needed
    prefetch: bool = False  # and the cache is asked for the rows after those
    unrolled: bool = False  # a walk that shares rows has code for each row of a burst
    store_bytes: int = 0  # 0: rows are unaligned, so partial words are written by atomics
    dst_skew: int = 0  # or rows start up to this many bytes before a word, and pieces are shifted onto words
    dst_tail: bool = False  # the last unit would pass the row and its padding: see `steps_back`
    # In a transposed destination, a piece is this many rows of a column. Negative if they run backwards.
    piece_rows: int = 0
    dst_planar: bool = False
    dst_channels: int = 0  # 0: as `channels`
    dst_order: str = "0, 1, 2, 3"  # the loaded channel behind each stored one
    sized_integers: bool = False  # this and the next two: see Limits
    exact_half_packing: bool = False
    barrier_orders_memory: bool = False
    itemised: bool = False  # each image has its own tables and place
    # With `itemised`: each image is a picture, stored as patches. These are the fields of a `PatchGrid`.
    patch_size: int = 0
    patch_merge: int = 0
    patch_step: int = 0
    border: bool = False
    reloads_fills: bool = False  # read the border's values where they are used, to save registers
    premultiply: bool = False
    composite: bool = False  # lay each pixel over the background
    unpremultiply: bool = False
    alpha_apart: bool = False  # a column is one channel, and loads the alpha beside it
    narrow_between: bool = False
    narrow_after: bool = False
    product_shift: int = 0
    affine: bool = False
    round_away: bool = False
    local_size_x: int = 128
    team_channels: int = 0  # the elements of a pixel; `channels` is then those of an invocation's unit
    team_outputs: int = 0  # the elements of each output row that an invocation makes
    team_taps: int = 0  # across; 0: read the count at run time, and the weights for each row anew
    team_staged: int = 0  # vectors of workgroup memory for the strip's part of the vertical table
    resident_groups: int = 0  # those that a core should hold at once, which limits their registers
    doubles: bool = False  # SCALE_NEAREST_8X
    expands_tables: bool = False  # it resizes nothing, but writes tables for these taps: see expansion.py
    runs_rules: bool = False  # by running the next, and not from a filter's samples
    rule_functions: str = ""  # see rule_source.py

    @property
    def own_columns(self) -> int:
        """From one unit to the next."""
        return self.columns - self.extra_columns

    @property
    def run_pixels(self) -> int:
        """In the run that a unit's columns share."""
        return (self.columns - 1) * self.x_step // 16 + self.x_taps

    @property
    def steps_back(self) -> bool:
        """Whether the last unit ends with the row, and repeats some columns. Atomics cut it short instead."""
        return self.dst_tail and self.store_bytes > 0

    @property
    def shuffles(self) -> bool:
        """Whether the next lane completes a shifted piece. One lane in 32 is then there only for that."""
        return self.dst_skew > 0 and not self.extra_columns

    @property
    def by_pixel(self) -> bool:
        """Whether each tap is loaded by itself."""
        return self.src_spread or self.alpha_apart

    @property
    def kernel_name(self) -> str:
        if self.expands_tables:
            return "expand_tables"
        return "scale_nearest_neighbour" if self.math is Math.COPY else "scale"

    @property
    def options(self) -> frozenset[str]:
        """The `#define` lines."""
        return _options(self)

    @property
    def name(self) -> str:
        """A short description, for the profiler."""
        return _name(self)


@lru_cache(maxsize=1024)
def _name(variant: Variant) -> str:
    if variant.math is Math.COPY:
        return _nearest_name(variant)
    across = variant.team_taps if variant.walk is Walk.TEAM else variant.x_taps
    taps = "x".join(str(count or "n") for count in (across, variant.y_taps))
    unit = "1 column" if variant.own_columns == 1 else f"{variant.own_columns} columns"
    if variant.x_shared:
        unit += " sharing a run"
    if variant.walk is Walk.TEAM:
        unit = f"groups of {variant.local_size_x}"
    return f"{variant.walk.name.lower()}, {variant.math.name.lower()}, {taps} taps, {unit}"


def _nearest_name(variant: Variant) -> str:
    return "SCALE_NEAREST_8X" if variant.doubles else "SCALE_NEAREST_GENERIC"


@lru_cache(maxsize=1024)
def _options(variant: Variant) -> frozenset[str]:
    values = {
        name: value for name, value in variant._asdict().items() if value != Variant._field_defaults[name]
    }
    values.pop("doubles", None)
    if variant.math is Math.COPY:  # the nearest shader fixes these itself
        fixed = ("math", "y_taps") if variant.x_shared else ("math", "x_taps", "y_taps")
        values = {name: value for name, value in values.items() if name not in fixed}
        values[_nearest_name(variant)] = ""
        if variant.src_type == "TYPE_U16":
            del values["src_type"], values["dst_type"]
            values["DATA_TYPE_FP16"] = ""
    lines = (
        f"#define {name.upper()} {int(value) if value is True else value}" for name, value in values.items()
    )
    return frozenset(line.rstrip() for line in lines)
