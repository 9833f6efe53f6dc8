"""Interpolation kernels, as data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gcscale.core.types import Array, InterpolationPolicy

_TINY = 1e-100  # keeps a sinc from dividing by zero, and changes no other distance


@dataclass(frozen=True, eq=False)
class Filter:
    """A kernel that is zero beyond `radius` source pixels."""

    radius: float
    weight: Callable[[Array], Array]
    fades: bool = False  # whether it comes down to zero at `radius`, with no step


@lru_cache(16)  # rules with the same filter share their tables
def cubic(a: float) -> Filter:
    """Keys' cubic, whose slope at distance 1 is `a`."""

    def weight(x: Array) -> Array:
        x = np.minimum(np.abs(x), 2.0)
        return np.where(x < 1.0, ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0, (((x - 5) * x + 8) * x - 4) * a)

    return Filter(2.0, weight, True)


def _sine_and_cosine(half_angle: Array) -> tuple[Array, Array]:
    """Of twice the angle. Sines are most of the time to plan, and NumPy vectorises only the tangent."""
    tangent = np.tan(half_angle)
    scale = 2 / (1 + tangent * tangent)
    return tangent * scale, scale - 1


def lanczos(lobes: int) -> Filter:
    def weight(x: Array) -> Array:
        half = (np.abs(x) + _TINY) * (np.pi / 2 / lobes)
        sine, cosine = _sine_and_cosine(half)
        # sin(k a) / sin(a), by Chebyshev's recurrence up to k = lobes.
        twice = 2 * cosine
        before: Array | float
        before, ratio = (1.0, twice) if lobes > 1 else (0.0, 1.0)
        for _ in range(lobes - 2):
            before, ratio = ratio, twice * ratio - before
        sinc = sine / half
        return np.where(half < np.pi / 2, sinc * sinc * ratio * (1 / (4 * lobes)), 0.0)

    return Filter(float(lobes), weight, True)


def hamming(level: float = 0.54, swing: float = 0.46) -> Filter:
    def weight(x: Array) -> Array:
        half = (np.abs(x) + _TINY) * (np.pi / 2)
        sine, cosine = _sine_and_cosine(half)
        return np.where(half < np.pi / 2, sine / half * (level / 2 + swing / 2 * cosine), 0.0)

    return Filter(1.0, weight, True)


def _triangle(x: Array) -> Array:
    weights: Array = np.abs(x)
    np.subtract(1.0, weights, out=weights)
    return np.maximum(weights, 0.0, out=weights)


TRIANGLE = Filter(1.0, _triangle, True)
BOX = Filter(0.5, lambda x: ((x > -0.5) & (x <= 0.5)).astype(np.float64))

FILTERS = {
    InterpolationPolicy.BILINEAR: TRIANGLE,
    InterpolationPolicy.BICUBIC: cubic(-0.5),
    InterpolationPolicy.LANCZOS: lanczos(3),
    InterpolationPolicy.BOX: BOX,
    InterpolationPolicy.HAMMING: hamming(),
}
