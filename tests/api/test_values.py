"""Hand-worked results, and values that resizers get wrong."""

import numpy as np
import pytest

import gcscale
from tests import oracle

FILTERS = ("bilinear", "bicubic", "lanczos", "area", "box", "hamming")
THIRD = 100 / 3


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ([0, 100], {"sampling": "top_left"}, [0, 50, 100, 100]),
        ([0, 100], {}, [0, 25, 75, 100]),
        ([0, 100], {"sampling": "align_corners"}, [0, THIRD, 2 * THIRD, 100]),
        ([0, 10, 20, 30], {"antialias": False}, [5, 25]),
        ([0, 30, 60], {"filter": "area"}, [10, 50]),
        ([0, 255, 0, 255], {"filter": "nearest"}, [255, 255]),
        ([0, 100], {"like": "armnn"}, [0, 50, 100, 100]),
        ([0, 100], {"like": "acl"}, [0, 25, 75, 100]),
        ([0, 30, 60], {"like": "acl", "filter": "area"}, [10, 50]),
        ([0, 30], {"like": "acl", "filter": "area"}, [0, 30, 30]),  # nearest, when nothing shrinks
    ],
    ids=str,
)
def test_one_row(backend, row, options, expected):
    actual = gcscale.resize(np.float32([row]), (1, len(expected)), backend=backend, **options)

    np.testing.assert_allclose(actual[0], expected, rtol=1e-6)


def test_acl_area_is_a_true_mean_of_each_channel_when_one_axis_grows(backend, rng):
    image = oracle.noise(rng, (11, 4, 3), "uint8")

    actual = gcscale.resize(image, (4, 9), like="acl", filter="area", border="constant", backend=backend)

    oracle.assert_close(actual, oracle.resize(image, (4, 9), filter="area"))


@pytest.mark.parametrize(("like", "picked"), [(None, 7), ("acl", 6), ("armnn", 6)])
def test_arm_nearest_follows_float32(like, picked):
    ramp = np.arange(14, dtype=np.float32)[None]

    actual = gcscale.resize(
        ramp, (1, 23), filter="nearest", sampling="center", like=like, backend="reference"
    )

    assert actual[0, 11] == picked


@pytest.mark.parametrize(("layout", "shape"), [("NCHW", (1, 3, 2, 2)), ("NHWC", (1, 2, 2, 3))])
def test_a_constant_border_is_the_same_in_both_layouts(backend, layout, shape):
    actual = gcscale.resize(
        np.ones(shape, np.float32),
        (4, 4),
        layout=layout,
        sampling="top_left",
        border="constant",
        backend=backend,
    )

    planes = actual[0] if layout == "NCHW" else np.moveaxis(actual[0], 2, 0)
    np.testing.assert_array_equal(planes, [np.outer([1, 1, 1, 0.5], [1, 1, 1, 0.5])] * 3)


@pytest.mark.parametrize(("alpha", "expected"), [(False, [200, 100, 50, 0]), (True, [0, 0, 0, 0])])
def test_a_fourth_channel_is_alpha_only_on_request(backend, alpha, expected):
    image = np.uint8([[[200, 100, 50, 0]] * 2])

    assert gcscale.resize(image, (1, 1), alpha=alpha, backend=backend).tolist() == [[expected]]


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("value", [np.uint8(255), np.uint16(65535)], ids=["uint8", "uint16"])
def test_flat_stays_flat(backend, filter, value):
    actual = gcscale.resize(np.full((522, 522), value), (512, 512), filter=filter, backend=backend)

    assert np.unique(actual).tolist() == [value]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_overshoot_saturates(backend, dtype):
    limits = np.iinfo(dtype)
    edge = np.repeat([[limits.min] * 5 + [limits.max] * 5], 4, axis=0).astype(dtype)
    exact = oracle.resize(edge[..., None], (5, 33), filter="lanczos")[..., 0]
    assert exact.min() < limits.min - 10 and exact.max() > limits.max + 10

    oracle.assert_close(gcscale.resize(edge, (5, 33), filter="lanczos", backend=backend), exact)


@pytest.mark.parametrize("filter", ["bilinear", "lanczos"])
@pytest.mark.parametrize("size", [(23, 31), (130, 170), (2, 1)])
def test_the_lowest_float32_stays_finite(backend, filter, size):
    lowest = np.finfo(np.float32).min  # a common no-data value
    plane = np.full((60, 80), lowest)

    result = gcscale.resize(plane, size, filter=filter, backend=backend)

    np.testing.assert_allclose(result, np.full(size, lowest), rtol=2e-6)  # float32 sums of up to 80 taps


def test_float16_overflow_is_infinite(backend):
    edge = np.float16([[0, 0, 0, 65504, 65504, 65504]])
    exact = oracle.resize(edge[..., None], (1, 24), filter="bicubic")[..., 0]

    actual = gcscale.resize(edge, (1, 24), filter="bicubic", backend=backend)

    assert np.isposinf(actual).any() and not np.isnan(actual).any()
    np.testing.assert_array_equal(np.isposinf(actual), exact >= 65520)  # half way to the next power of two


# Halving without antialiasing averages four pixels, so a quarter of the results are ties.
@pytest.mark.parametrize(("size", "antialias"), [((200, 200), False), ((277, 190), True), ((800, 800), True)])
def test_rounding_is_unbiased(backend, rng, size, antialias):
    image = oracle.noise(rng, (400, 400, 3), "uint8")
    exact = gcscale.resize(image.astype(np.float64), size, antialias=antialias, backend="reference")

    error = gcscale.resize(image, size, antialias=antialias, backend=backend) - exact

    # Over 120,000 samples the mean's own noise is 0.001; rounding ties up would give 0.03 to 0.125.
    assert abs(error.mean()) < 0.02


@pytest.mark.parametrize("hole", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("filter", "size"),
    [
        ("bilinear", (15, 15)),
        ("bilinear", (6, 7)),
        ("bicubic", (45, 15)),
        ("lanczos", (15, 45)),
        ("area", (5, 6)),
    ],
    ids=str,
)
def test_a_hole_reaches_only_outputs_that_weigh_it(backend, rng, hole, filter, size):
    depth = oracle.noise(rng, (15, 15, 1), "float32")
    depth[7, 8] = depth[0, 14] = hole
    exact = oracle.resize(depth, size, filter=filter)

    actual = gcscale.resize(depth, size, filter=filter, backend=backend)

    assert 0 < np.isfinite(exact).mean() < 1
    oracle.assert_close(actual, exact)


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float16", "float32", "float64"])
def test_nearest_moves_every_bit(backend, rng, dtype):
    bits = f"u{np.dtype(dtype).itemsize}"  # as floats, these include NaN payloads and subnormals
    labels = oracle.noise(rng, (40, 50, 3), dtype if dtype == "bool" else bits).view(dtype)

    actual = gcscale.resize(labels, (80, 10), filter="nearest", backend=backend)

    assert actual.dtype == dtype
    np.testing.assert_array_equal(actual.view(bits), labels.view(bits).repeat(2, axis=0)[:, 2::5])


@pytest.mark.parametrize("like", [None, "acl", "armnn"])
def test_nearest_requantises(backend, like):
    actual = gcscale.resize(
        np.uint8([[10, 20, 255]]),
        (1, 3),
        filter="nearest",
        like=like,
        quantization=(1, 0),
        out_quantization=(2, 200),
        backend=backend,
    )

    assert actual.tolist() == [[205, 210, 255]]


def test_arm_rounds_ties_away_from_the_zero_point(backend):
    codes = np.int8([[8, 9, 10, 11, 12]])

    actual = gcscale.resize(codes, (1, 10), like="armnn", quantization=(0.5, 10), backend=backend)

    assert actual.tolist() == [[8, 8, 9, 9, 10, 11, 11, 12, 12, 12]]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"scale": 0.5}, (5, 8)),
        ({"scale": (2, 0.2)}, (20, 3)),
        ({"scale": 0.001}, (1, 1)),
        ({"scale": 2, "box": (1, 2, 4, 4)}, (4, 6)),
    ],
    ids=str,
)
def test_scale_gives_the_nearest_size(options, size):
    assert gcscale.resize(np.zeros((10, 15)), backend="reference", **options).shape == size


@pytest.mark.parametrize(
    ("like", "filter"),
    [
        (None, "bilinear"),
        ("pillow", "bicubic"),
        ("opencv", "bilinear"),
        ("torch", "nearest"),
        ("onnx", "nearest"),
    ],
)
def test_no_filter_means_the_librarys_default(rng, like, filter):
    src, options = oracle.noise(rng, (9, 14), "uint8"), {"like": like, "backend": "reference"}

    actual = gcscale.resize(src, (5, 6), filter=None, **options)

    np.testing.assert_array_equal(actual, gcscale.resize(src, (5, 6), filter=filter, **options))


@pytest.mark.parametrize("like", ["armnn", "acl"])
def test_arm_nearest_moves_labels(backend, like):
    labels = np.int64([[2**40 + 1, -3]])

    actual = gcscale.resize(labels, (1, 4), filter="nearest", like=like, backend=backend)

    np.testing.assert_array_equal(actual, labels.repeat(2, 1))
