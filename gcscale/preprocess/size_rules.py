"""Rules that turn a picture's size into another. A model's geometry is a short list of them.

A rule takes and gives float64 `sides`: a row of widths and a row of heights, with a column for each
picture. Libraries differ by a pixel where their floating-point steps differ, so the rules take the
same steps in the same order.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gcscale.core.errors import ArgumentError
from gcscale.core.tables import greatest
from gcscale.core.types import Array
from gcscale.options import frozen, parse_choice, parse_size
from gcscale.preprocess.arguments import parse_count, parse_flag, parse_positive

SizeRule = Callable[[Array], Array]
_Round = Callable[[Array], Array]

ROUNDINGS: dict[str, _Round] = {
    "half_even": np.rint,
    "half_up": lambda values: np.floor(values + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
    "none": np.asarray,  # for a later rule to round
}


def _by_factor_pinned(sides: Array, side: Array, target: Array) -> Array:
    return np.where(sides == side, target, sides * (target / side))


def _by_aspect(sides: Array, side: Array, target: Array) -> Array:
    aspect = sides[0] / sides[1]
    return np.where(sides == side, target, np.array([target * aspect, target / aspect]))


# Ways to scale both `sides` so that one of them, `side`, becomes `target`. They differ only in the last bit.
_Formula = Callable[[Array, Array, Array], Array]
_FORMULAS: dict[str, _Formula] = {
    "exact": lambda sides, side, target: sides * target / side,
    "factor": lambda sides, side, target: sides * (target / side),
    "divisor": lambda sides, side, target: sides / (side / target),
    "share": lambda sides, side, target: target * (sides / side),
    "pinned": _by_factor_pinned,
    "aspect": _by_aspect,
}


def _fixed(sides: Array, *, size: Array) -> Array:
    return size.repeat(sides.shape[1], axis=1)


def _proportional(
    width_decides: Callable[[Array, Array], Array],
    sides: Array,
    *,
    size: Array,
    rounding: _Round = np.rint,
    formula: _Formula = _FORMULAS["exact"],
    enlarge: bool = True,
    shrink: bool = True,
) -> Array:
    """Keep the proportions, and bring one side to that of `size`."""
    factors = size / sides
    by_width = width_decides(factors[0], factors[1])
    side, target = np.where(by_width, sides[0], sides[1]), size.item(0)
    if target != size.item(1):
        target = np.where(by_width, size[0], size[1])
    scaled = rounding(formula(sides, side, target))
    if not enlarge:
        scaled = np.where(target >= side, sides, scaled)
    if not shrink:
        scaled = np.where(target <= side, sides, scaled)
    return scaled


def _nearer_to_one(first: Array, second: Array) -> Array:
    nearer: Array = np.abs(1 - first) < np.abs(1 - second)
    return nearer


def _capped(sides: Array, *, short: int, long: int, keep_portrait: bool = True) -> Array:
    """The short side becomes `short`, unless the long one would then pass `long`.

    A picture whose short side is already right is left alone, though a portrait one only if asked.
    """
    least, most = np.minimum(sides[0], sides[1]), np.maximum(sides[0], sides[1])
    unrounded = np.where(most / least * short > long, long * least / most, short)
    new_short = np.rint(unrounded)
    scaled, kept = np.where(sides == least, new_short, np.floor(unrounded * most / least)), least == new_short
    if not np.count_nonzero(kept):
        return scaled
    return np.where(kept & (keep_portrait | (sides[0] >= sides[1])), sides, scaled)


def _multiple(sides: Array, *, of: int, rounding: _Round = np.rint) -> Array:
    return rounding(sides / of) * of


def _at_least(sides: Array, *, size: Array) -> Array:
    larger: Array = np.maximum(sides, size)
    return larger


def _at_most(sides: Array, *, size: Array) -> Array:
    smaller: Array = np.minimum(sides, size)
    return smaller


def _pixel_range(sides: Array, *, least: float, most: float, multiple: int) -> Array:
    """The nearest multiples; or, if their area is out of range, those that scaling brings just into it."""
    area, rounded = sides[0] * sides[1], _multiple(sides, of=multiple)
    rounded_area = rounded[0] * rounded[1]
    if not np.count_nonzero((rounded_area < least) | (rounded_area > most)):
        return rounded
    shrunk = np.maximum(np.floor(sides / np.sqrt(area / most) / multiple), 1) * multiple
    grown = np.ceil(sides * np.sqrt(least / area) / multiple) * multiple
    return np.where(rounded_area > most, shrunk, np.where(rounded_area < least, grown, rounded))


def _area(sides: Array, *, pixels: float) -> Array:
    """Keep the proportions, and cover this many pixels. It is not rounded."""
    scaled: Array = np.sqrt(pixels / (sides[0] * sides[1])) * sides
    return scaled


def _fill_patches(sides: Array, *, patch: int, count: int) -> Array:
    """The largest scale, up to 100, at which the sides, rounded up to patches, hold `count` at most."""
    low, high = np.full(sides.shape[1], 1e-6), np.full(sides.shape[1], 100.0)
    for _ in range(24):  # halvings that leave less than 1e-5
        middle = (low + high) / 2
        grid = np.ceil(sides * middle / patch)
        fits = grid[0] * grid[1] <= count
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    return _multiple(sides * low, of=patch, rounding=np.ceil)


def _limit_patches(sides: Array, *, patch: int, count: int, long: int) -> Array:
    """Shrink to about `count` whole patches, with no side over `long`."""
    grid = np.maximum(sides // patch, 1)
    factor = np.minimum(np.sqrt(count / (grid[0] * grid[1])), long / sides.max(axis=0))
    scaled: Array = np.floor(sides * np.minimum(factor, 1))
    return scaled


def _patch_range(sides: Array, *, patch: int, least: float, most: float, multiple: int) -> Array:
    """Whole patches, scaled to number from `least` to `most`. Each side then goes to a multiple of
    `multiple` patches: up, if there is room."""
    grid = np.rint(sides / patch + 0.5)
    grid = np.floor(np.minimum(np.sqrt(most / grid.prod(axis=0)), 1) * grid)
    if most > least:
        grid = np.ceil(np.maximum(np.sqrt(least / grid.prod(axis=0)), 1) * grid)
    for axis in (1, 0):
        up, down = (_multiple(grid[axis], of=multiple, rounding=each) for each in (np.ceil, np.floor))
        grid[axis] = np.where(up * grid[1 - axis] <= most, up, np.maximum(down, multiple))
    scaled: Array = grid * patch
    return scaled


def _square(sides: Array, *, side: Callable[..., Array], fraction: float = 1.0) -> Array:
    return np.floor(fraction * side(sides, axis=0, keepdims=True)).repeat(2, axis=0)


def _trim(sides: Array, *, border: int) -> Array:
    return sides - 2 * border


def _aspect_limit(sides: Array, *, most: float) -> Array:
    ratios = np.maximum(sides[0], sides[1]) / np.minimum(sides[0], sides[1])
    if greatest(ratios) > most:
        raise ArgumentError(
            f"picture {ratios.argmax()} is {ratios.max():.0f} times as long as it is wide, and the model "
            f"takes at most {most:.0f}; crop it"
        )
    return sides


_RULES: dict[str, Callable[..., Array]] = {
    "fixed": _fixed,
    "within": partial(_proportional, np.less),
    "cover": partial(_proportional, np.greater),
    "closest": partial(_proportional, _nearer_to_one),
    "capped": _capped,
    "multiple": _multiple,
    "at_least": _at_least,
    "at_most": _at_most,
    "pixel_range": _pixel_range,
    "area": _area,
    "fill_patches": _fill_patches,
    "limit_patches": _limit_patches,
    "patch_range": _patch_range,
    "square": _square,
    "trim": _trim,
    "aspect_limit": _aspect_limit,
}


def _parse_sides(name: str, value: Any) -> Array:
    height, width = parse_size((value, value) if type(value) is int else value)
    return np.array([[width], [height]], np.float64)


_PARAMETERS: dict[str, Callable[[str, Any], Any]] = {
    "size": _parse_sides,
    "rounding": partial(parse_choice, choices=ROUNDINGS),
    "formula": partial(parse_choice, choices=_FORMULAS),
    "side": partial(parse_choice, choices={"short": np.min, "long": np.max}),
    **dict.fromkeys(("enlarge", "shrink", "keep_portrait"), parse_flag),
    **dict.fromkeys(("short", "long", "of", "multiple", "patch", "count", "border"), parse_count),
    **dict.fromkeys(("least", "most", "pixels", "fraction"), parse_positive),
}


def parse_rules(name: str, given: Any) -> tuple[SizeRule, ...]:
    """From a list of mappings, such as `{"rule": "within", "size": 640}`."""
    if not isinstance(given, (list, tuple)) or not all(isinstance(each, Mapping) for each in given):
        raise ArgumentError(f"{name} is {given!r}; give a list such as [{{'rule': 'within', 'size': 640}}]")
    return tuple(_parse_rule(f"{name}[{index}]", dict(each)) for index, each in enumerate(given))


def _parse_rule(name: str, parameters: dict[str, Any]) -> SizeRule:
    rule = parse_choice(f"rule in {name}", parameters.pop("rule", None), _RULES)
    signature = inspect.signature(rule)
    try:
        signature.bind(None, **parameters)
    except TypeError as error:
        raise ArgumentError(f"{name} {error}; it takes {', '.join([*signature.parameters][1:])}") from None
    parsed = {key: _PARAMETERS[key](f"{key} in {name}", frozen(value)) for key, value in parameters.items()}
    return partial(rule, **parsed)


def apply_rules(rules: tuple[SizeRule, ...], sides: Array) -> Array:
    """Whole sides, each at least a pixel."""
    if sides.size:
        sides = sides.astype(np.float64)
        for rule in rules:
            sides = np.maximum(rule(sides), 1.0)
    return np.rint(sides).astype(np.int64)
