"""gcscale's default resize, one output pixel at a time, from the definitions.

It imports nothing from gcscale. Coordinates are exact fractions, and the two axes are summed together.
"""

import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)


def _sinc(x):
    if x == 0:
        return 1.0
    return 0.0 if x.denominator == 1 else math.sin(math.pi * x) / (math.pi * x)


def _cubic(x):
    x = abs(x)
    return (3 * x**3 - 5 * x**2 + 2) / 2 if x < 1 else (-(x**3) + 5 * x**2 - 8 * x + 4) / 2


KERNELS = {  # the radius, and the value within (-radius, radius]
    "box": (HALF, lambda x: 1),
    "bilinear": (1, lambda x: 1 - abs(x)),
    "hamming": (1, lambda x: _sinc(x) * (0.54 + 0.46 * math.cos(math.pi * x))),
    "bicubic": (2, _cubic),
    "lanczos": (3, lambda x: _sinc(x) * _sinc(x / 3)),
}


def taps(index, outputs, low, high, filter, antialias, sampling):
    """{source pixel: weight} for one output along one axis. Pixel k covers [k, k + 1)."""
    step = (high - low) / outputs
    if sampling == "align_corners" and outputs > 1:
        step = max(high - low - 1, Fraction(0)) / (outputs - 1)
    centre = low + (index + HALF) * step if sampling == "center" else low + HALF + index * step

    if filter == "nearest":
        return {math.floor(centre - HALF if sampling == "top_left" else centre): 1.0}
    if filter == "area":
        width = step or Fraction(1)
        start = centre - width / 2 if sampling == "align_corners" else low + index * step
        cells = range(math.floor(start), math.ceil(start + width))
        found = {cell: min(cell + 1, start + width) - max(cell, start) for cell in cells}
    else:
        radius, kernel = KERNELS[filter]
        stretch = max(step, 1) if antialias else 1
        cells = range(math.floor(centre - radius * stretch) - 1, math.ceil(centre + radius * stretch) + 1)
        distances = {cell: (cell + HALF - centre) / stretch for cell in cells}
        found = {cell: kernel(x) for cell, x in distances.items() if -radius < x <= radius}
    total = sum(found.values())
    return {cell: float(weight / total) for cell, weight in found.items() if weight}


def _bordered(found, inputs, border):
    """Indices and weights. Index -1 stands for the constant."""
    inside = {cell: weight for cell, weight in found.items() if 0 <= cell < inputs}
    if border == "exclude" and inside:
        return list(inside), np.array(list(inside.values())) / sum(inside.values())
    if border == "constant":
        return [cell if cell in inside else -1 for cell in found], np.array(list(found.values()))
    return [min(max(cell, 0), inputs - 1) for cell in found], np.array(list(found.values()))


def resize(
    image,
    size,
    *,
    filter="bilinear",
    antialias=True,
    sampling="center",
    border="exclude",
    border_value=0,
    box=None,
    alpha=False,
):
    """(..., height, width, channels) in; float64 out, not rounded."""
    *leading, height, width, channels = image.shape
    left, top, right, bottom = map(Fraction, box or (0, 0, width, height))
    border = "replicate" if filter == "nearest" else border  # a pick is always a real pixel
    rows, columns = (
        [
            _bordered(taps(index, outputs, low, high, filter, antialias, sampling), inputs, border)
            for index in range(outputs)
        ]
        for inputs, outputs, low, high in ((height, size[0], top, bottom), (width, size[1], left, right))
    )
    values = np.empty((*leading, height + 1, width + 1, channels))
    values[...] = border_value
    values[..., :-1, :-1, :] = image
    premultiplied = alpha and filter != "nearest"
    result = np.empty((*leading, *size, channels))
    with np.errstate(all="ignore"):
        if premultiplied:
            values[..., :-1] *= values[..., -1:]
        for y, (ys, y_weights) in enumerate(rows):
            for x, (xs, x_weights) in enumerate(columns):
                patch = values[..., ys, :, :][..., xs, :]
                result[..., y, x, :] = (patch * np.outer(y_weights, x_weights)[..., None]).sum(axis=(-3, -2))
        if premultiplied:
            result[..., :-1] = np.where(result[..., -1:] > 0, result[..., :-1] / result[..., -1:], 0)
    return result


def noise(rng, shape, dtype):
    """Over the whole range of an integer type; in [0, 1) for a float."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.random(shape).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_close(actual, exact):
    """`actual` is `exact`, the resize of `noise`, as nearly as its dtype promises.

    Integers: within one level. Float32: 1e-5 of the range. Float16: that, and half a unit in the last
    place, which is 2**-11 below 2. Float64: 1e-9, the weight below which a tap is dropped as noise.
    """
    assert actual.shape == exact.shape
    if actual.dtype.kind == "f":
        tolerance = {2: 2**-11 + 1e-5, 4: 1e-5, 8: 1e-9}[actual.itemsize]
    else:
        tolerance, exact = 1, np.clip(exact, np.iinfo(actual.dtype).min, np.iinfo(actual.dtype).max)
    np.testing.assert_allclose(actual.astype(np.float64), exact, rtol=0, atol=tolerance)
