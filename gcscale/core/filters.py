"""Interpolation kernels, as data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gcscale.core.types import Array, InterpolationPolicy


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


def lanczos(lobes: int) -> Filter:
    def weight(x: Array) -> Array:
        angle = np.maximum(np.abs(x), 1e-9) * (np.pi / lobes)
        sine = np.sin(angle)
        # The sines are most of the time to plan; the triple-angle formula spares one.
        multiple = sine * (3 - 4 * sine * sine) if lobes == 3 else np.sin(lobes * angle)
        weights: Array = (angle < np.pi) * multiple * sine / (lobes * angle * angle)
        return weights

    return Filter(float(lobes), weight, True)


def hamming(level: float = 0.54, swing: float = 0.46) -> Filter:
    def weight(x: Array) -> Array:
        return np.where(np.abs(x) < 1.0, np.sinc(x) * (level + swing * np.cos(np.pi * x)), 0.0)

    return Filter(1.0, weight, True)


TRIANGLE = Filter(1.0, lambda x: np.maximum(1.0 - np.abs(x), 0.0), True)
BOX = Filter(0.5, lambda x: ((x > -0.5) & (x <= 0.5)).astype(np.float64))

FILTERS = {
    InterpolationPolicy.BILINEAR: TRIANGLE,
    InterpolationPolicy.BICUBIC: cubic(-0.5),
    InterpolationPolicy.LANCZOS: lanczos(3),
    InterpolationPolicy.BOX: BOX,
    InterpolationPolicy.HAMMING: hamming(),
}
