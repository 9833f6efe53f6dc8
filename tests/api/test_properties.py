"""The default resize against the per-pixel oracle and Pillow, over drawn shapes and options."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

import gcscale
from tests import oracle

FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "area", "box", "hamming")
DTYPES = ("uint8", "int8", "uint16", "int16", "float16", "float32")
# Every new dtype, channel count and tap count may compile a kernel, so the compiled backends draw
# fewer examples. The tables, which all backends share, get the many.
EXAMPLES = {"reference": 300, "cpu": 20, "gles": 20, "cuda": 20}

seeds = st.integers(0, 2**32 - 1)


def sizes(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@st.composite
def boxes(draw, height, width):
    """Edges on eighths of a pixel, which floats hold exactly."""
    (left, right), (top, bottom) = (
        sorted(draw(st.sets(st.integers(0, 8 * side), min_size=2, max_size=2))) for side in (width, height)
    )
    return left / 8, top / 8, right / 8, bottom / 8


def in_layout(batch, layout):
    """An NHWC array in another layout, with memory to match."""
    moved = batch.transpose(0, 3, 1, 2) if layout.endswith("HW") else batch
    return np.ascontiguousarray(moved[(0,) * (4 - len(layout))])


def has_box_ties(image, size, options):
    """A centre exactly on a box's edge goes where rounding sends it, as in Pillow, which checks those."""
    box = np.array(options["box"] or (0, 0, image.shape[2], image.shape[1]))
    nudged = (oracle.resize(image, size, **{**options, "box": tuple(box + by)}) for by in (-1e-7, 1e-7))
    return not np.array_equal(*nudged)


def test_matches_the_oracle(backend):
    @settings(max_examples=EXAMPLES[backend])
    @given(st.data(), seeds, sizes(24), sizes(14))
    def check(data, seed, src_size, size):
        rng = np.random.default_rng(seed)
        layout = str(rng.choice(["HW", "HWC", "CHW", "NHWC", "NCHW"]))
        batch, channels = (
            rng.integers(1, 4) if "N" in layout else 1,
            rng.integers(1, 6) if "C" in layout else 1,
        )
        dtype = rng.choice(DTYPES if backend in ("gles", "cuda") else (*DTYPES, "float64"))
        image = oracle.noise(rng, (batch, *src_size, channels), dtype)
        options = {
            "filter": str(rng.choice(FILTERS)),
            "antialias": bool(rng.integers(2)),
            "sampling": str(rng.choice(["center", "top_left", "align_corners"])),
            "border": str(rng.choice(["exclude", "replicate", "constant"])),
            "border_value": oracle.noise(rng, rng.choice([1, channels]), dtype).tolist(),
            "box": data.draw(st.none() | boxes(*src_size)),
        }
        assume(options["filter"] != "box" or not has_box_ties(image, size, options))

        actual = gcscale.resize(in_layout(image, layout), size, layout=layout, backend=backend, **options)

        assert actual.dtype == image.dtype
        oracle.assert_close(actual, in_layout(oracle.resize(image, size, **options), layout))

    check()


@pytest.mark.parametrize(("dtype", "channels", "layout"), [("uint8", 4, "HWC"), ("float32", 2, "CHW")])
def test_alpha_matches_the_oracle(backend, dtype, channels, layout):
    @settings(max_examples=EXAMPLES[backend] // 6)
    @given(seeds, sizes(16), sizes(12), st.sampled_from(["exclude", "constant"]))
    def check(seed, src_size, size, border):
        rng = np.random.default_rng(seed)
        image = oracle.noise(rng, (1, *src_size, channels), dtype)
        image[..., -1] *= rng.random(src_size) < 0.7  # some pixels are fully transparent
        options = {
            "alpha": True,
            "border": border,
            "border_value": oracle.noise(rng, channels, dtype).tolist(),
        }

        actual = gcscale.resize(in_layout(image, layout), size, layout=layout, backend=backend, **options)

        oracle.assert_close(actual, in_layout(oracle.resize(image, size, **options), layout))

    check()


@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "lanczos", "box", "hamming"])
def test_float32_matches_pillow(backend, filter):
    @settings(max_examples=EXAMPLES[backend] // 6)
    @given(st.data(), seeds, sizes(200), sizes(200))
    def check(data, seed, src_size, size):
        image = oracle.noise(np.random.default_rng(seed), src_size, "float32")
        box = data.draw(st.none() | boxes(*src_size))
        expected = Image.fromarray(image).resize(size[::-1], Image.Resampling[filter.upper()], box)

        actual = gcscale.resize(image, size, filter=filter, box=box, backend=backend)

        oracle.assert_close(actual, np.asarray(expected))

    check()


@settings(max_examples=100)
@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_nearest_picks_by_exact_arithmetic(inputs, outputs):
    picked = gcscale.resize(np.arange(inputs)[None], (1, outputs), filter="nearest", backend="reference")

    np.testing.assert_array_equal(picked[0], (2 * np.arange(outputs) + 1) * inputs // (2 * outputs))
