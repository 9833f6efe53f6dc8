"""Seeded shapes, noise and photographs, and the comparison with a library's result."""

import os
from functools import cache

import numpy as np

import gcscale

# Shapes per sweep; docs/conventions.md was measured with 1000. Sweeps check the tables, which the
# backends share, on the reference backend: the others compile a kernel for each new tap count.
SHAPES = int(os.environ.get("GCSCALE_TEST_SHAPES", "48"))

# Float32 agrees to this share of the range, which is 1 for all float data here.
FLOAT_TOLERANCE = 1e-5


def shapes(rng, count=SHAPES):
    """Pairs of sizes: tiny, long and thin either way, whole ratios, and ordinary."""

    def side(most):
        return int(np.exp(rng.uniform(0, np.log(most + 1))))

    for index in range(count):
        kind = index % 6
        if kind < 3:
            most = [(12, 12), (4000, 12), (12, 4000)][kind]
            before, after = ((side(most[0]), side(most[1])) for _ in range(2))
        elif kind == 3:
            after, ratios = (side(30), side(30)), rng.integers(1, 9, 2).tolist()
            before = (after[0] * ratios[0], after[1] * ratios[rng.integers(2)])
        else:
            before, after = (tuple(rng.integers(1, 130, 2).tolist()) for _ in range(2))
        if rng.random() < 0.1:
            after = (before[0], after[1]) if rng.random() < 0.5 else (after[0], before[1])
        yield before, after


def random_factors(rng):
    """A (y, x) pair, mostly of the round kind that people type."""
    y, x = rng.choice([1 / 2, 1 / 3, 1 / 4, 0.7, 0.75, 1.01, 1.5, 2, *rng.uniform(0.2, 2.5, 3)], 2).tolist()
    return (y, y) if rng.random() < 0.6 else (y, x)


def noise(rng, shape, dtype="uint8"):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@cache
def photograph(name="chelsea"):
    """One of those that scikit-image installs."""
    import skimage.data

    image = getattr(skimage.data, name)()
    image.flags.writeable = False
    return image


def assert_agree(cases, tolerance=0):
    """Each case is (our result, the library's, a description). `pytest -rP` shows the figures."""
    count = worst = differing = values = 0
    for actual, expected, case in cases:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case
        error = np.abs(actual.astype(np.float64) - expected)
        assert error.max() <= tolerance, f"{case}: {(error > tolerance).sum()} values, up to {error.max()}"
        count, worst = count + 1, max(worst, error.max())
        differing, values = differing + np.count_nonzero(error), values + error.size
    assert count
    print(f"{count} cases, largest error {worst:.2g}, {differing / values:.4%} of values differ")


def resized_row(values, width, dtype="uint8", **options):
    return gcscale.resize(np.array([values], dtype), (1, width), **options)[0].tolist()
