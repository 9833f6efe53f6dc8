"""How a dispatch's invocations cover the destination. shaders/params.glsl finds its strip from this."""

import math
from typing import NamedTuple

from gcscale.core.tensor_info import ceil_to_multiple
from gcscale.gpu.plan.addressing import Addressing
from gcscale.gpu.plan.cost import TAPER, Cost
from gcscale.gpu.plan.limits import Limits
from gcscale.gpu.plan.teams import Teams
from gcscale.gpu.plan.variant import Variant

# What lanes store side by side in a transposed destination. More would scatter their loads over more rows.
_JOINT_STORE_BYTES, _MOST_SECTION_BITS = 64, 3


class Grid(NamedTuple):
    units: int  # in a row
    sections: int  # in an image
    images_per_layer: int
    images: int
    strip_rows: int
    taper: int  # strip k of a section starts at its row k * strip_rows - k * k * taper / 256
    section_rows: int
    groups: tuple[int, int, int]  # through a layer's sections; the strips of a section; layers
    teams: Teams | None = None  # if so, units and images count whole groups' shares
    section_bits: int = 0  # neighbouring lanes take one unit of two to this power of sections


def make_grid(
    access: Addressing, variant: Variant, cost: Cost, limits: Limits, teams: Teams | None = None
) -> Grid:
    if teams:
        units, images = teams.groups(access)
        return _grid(units, 1, images, access.dst.shape.height, cost, limits)._replace(teams=teams)
    if variant.piece_rows:
        return _transposed_grid(access, variant, cost, limits)
    local = variant.local_size_x - variant.local_size_x // 32 * variant.shuffles
    return _grid(
        access.units(variant.own_columns), local, access.images, access.dst.shape.height, cost, limits
    )


def _transposed_grid(access: Addressing, variant: Variant, cost: Cost, limits: Limits) -> Grid:
    """Strips are whole pieces. Where each is just one, neighbouring lanes fill whole sectors together."""
    rows, local, units = abs(variant.piece_rows), variant.local_size_x, access.units(variant.columns)
    cost = cost._replace(strip_rows=ceil_to_multiple(cost.strip_rows, rows), tapered=False)
    grid = _grid(units, local, access.images, access.dst.shape.height, cost, limits)
    bits = min(
        (max(_JOINT_STORE_BYTES // (rows * access.piece_bytes), 1) - 1).bit_length(), _MOST_SECTION_BITS
    )
    groups = -(-units * ceil_to_multiple(grid.sections * grid.images_per_layer, 1 << bits) // local)
    if grid.section_rows > rows or groups > limits.groups:
        return grid
    return grid._replace(groups=(groups, *grid.groups[1:]), section_bits=bits)


def _grid(units: int, local: int, images: int, height: int, cost: Cost, limits: Limits) -> Grid:
    room = max(limits.groups * local // units, 1)
    strips = -(-height // cost.strip_rows)
    if cost.tapered and min(strips, cost.strip_rows) > 2 and images <= room:
        # Every image's longest strip is started before any image's shortest.
        longest = math.ceil((1 + TAPER) * height / strips)
        taper = 256 * (longest * strips - height) // strips**2
        return Grid(
            units, 1, images, images, longest, taper, height, (-(-units * images // local), strips, 1)
        )
    # A section is one strip, unless the groups along x would not hold a whole image.
    per_section = -(-strips // room)
    sections = -(-strips // per_section)
    layers = -(-images // (room // sections))
    per_layer = -(-images // layers)
    groups = -(-units * sections * per_layer // local), per_section, layers
    return Grid(units, sections, per_layer, images, cost.strip_rows, 0, per_section * cost.strip_rows, groups)
