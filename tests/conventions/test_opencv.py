import cv2
import numpy as np
import pytest

import gcscale
from gcscale.compat import cv2_resize
from tests.conventions.samples import (
    FLOAT_TOLERANCE,
    assert_agree,
    noise,
    photograph,
    random_factors,
    resized_row,
    shapes,
)

INSTALLED = "opencv" if int(cv2.__version__.split(".")[0]) >= 5 else "opencv-4"
# like, filter, and the tolerance on bytes. OpenCV's own cubic and Lanczos differ by 1 between its code paths.
MODES = {
    "NEAREST": (INSTALLED, "nearest", 0),
    "NEAREST_EXACT": (f"{INSTALLED}-exact", "nearest", 0),
    "LINEAR": (INSTALLED, "bilinear", 0),
    "LINEAR_EXACT": (f"{INSTALLED}-exact", "bilinear", 0),
    "AREA": (INSTALLED, "area", 0),
    "CUBIC": (INSTALLED, "bicubic", 1),
    "LANCZOS4": (INSTALLED, "lanczos", 1),
}


def compared(pixels, size, mode, backend, scale=None):
    like, filter, _ = MODES[mode]
    fy, fx = scale or (0, 0)
    expected = cv2.resize(pixels, size and size[::-1], None, fx, fy, getattr(cv2, f"INTER_{mode}"))
    actual = gcscale.resize(
        pixels, size, scale=scale, like=like, filter=filter, layout="HWC", backend=backend
    )
    return actual, expected.reshape(*expected.shape[:2], -1), (pixels.shape, size, scale)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("mode", MODES)
def test_random_shapes_and_factors(rng, mode, dtype):
    def cases():
        for before, after in shapes(rng):
            pixels = noise(rng, (*before, rng.integers(1, 5 if mode == "AREA" else 6)), dtype)
            if rng.random() < 0.4 and min(before) > 2:
                yield compared(pixels, None, mode, "reference", random_factors(rng))
            else:
                yield compared(pixels, after, mode, "reference")

    # OpenCV sums 16-bit pixels in float32, and gives float64 pixels float32 weights.
    tolerance = MODES[mode][2] if dtype == "uint8" else FLOAT_TOLERANCE if "float" in dtype else 1
    assert_agree(cases(), 0 if "NEAREST" in mode else tolerance)


@pytest.mark.parametrize("mode", MODES)
def test_photograph(backend, mode):
    assert_agree([compared(photograph(), (224, 224), mode, backend)], MODES[mode][2])


@pytest.mark.parametrize("mode", ["LINEAR", "AREA"])
@pytest.mark.parametrize(
    ("before", "after"), [((19, 83), (64, 150)), ((1, 40), (9, 71)), ((19, 83), (64, 50))]
)
def test_growing_rows_truncate_both_edge_products(rng, backend, mode, before, after):
    assert_agree([compared(noise(rng, (*before, 3)), after, mode, backend)])


@pytest.mark.parametrize(("ratio", "cut"), [(2, 0), (2, 1), (3, 0), (4, 0), (4, 1), (5, 0), (6, 0), (7, 0)])
def test_whole_ratios_break_ties_as_opencv(rng, backend, ratio, cut):
    pixels = noise(rng, (40 * ratio - cut, 60 * ratio - cut, 3))
    assert_agree([compared(pixels, None, "AREA", backend, (1 / ratio, 1 / ratio))])


@pytest.mark.parametrize("mode", ["AREA", "LINEAR", "LINEAR_EXACT"])
def test_every_cut_of_the_last_cell(rng, mode):
    assert_agree(
        compared(
            noise(rng, (8 * ratio + rows, 8 * ratio + columns, channels)), None, mode, "reference", scale
        )
        for ratio in (range(2, 9) if mode == "AREA" else [2])
        for scale in [(1 / ratio, 1 / ratio)]
        for rows in range(-ratio // 2, 2)
        for columns in range(-ratio // 2, 2)
        for channels in ((1, 2, 5) if ratio == 2 else [3])
    )


def test_a_cell_too_large_for_float32(backend):
    flat = np.full((1, 400_000), 101, "uint8")

    assert cv2_resize(flat, (1, 1), interpolation=cv2.INTER_AREA, backend=backend).tolist() == [[101]]


def test_float_on_each_backend(rng, backend):
    pixels = noise(rng, (9, 3001, 3), "float32")
    assert_agree([compared(pixels, (14, 2500), "LINEAR", backend)], FLOAT_TOLERANCE)


@pytest.mark.parametrize("mode", ["LINEAR", "AREA"])
def test_more_channels_than_opencv_takes(rng, mode):
    pixels, code = noise(rng, (13, 11, 600)), getattr(cv2, f"INTER_{mode}")
    planes = [cv2.resize(pixels[..., each], (7, 5), interpolation=code) for each in range(600)]

    actual = cv2_resize(pixels, (7, 5), interpolation=code, backend="reference")

    np.testing.assert_array_equal(actual, np.dstack(planes))


def test_the_releases_differ_in_centred_nearest():
    """The values are from OpenCV 4.10.0 and 5.1.0."""
    options = {"filter": "nearest", "backend": "reference"}
    assert resized_row(range(4), 3, like="opencv-4-exact", **options) == [0, 1, 3]
    assert resized_row(range(4), 3, like="opencv-exact", **options) == [0, 2, 3]
    assert resized_row(range(4), 3, like="opencv", sampling="center", **options) == [0, 2, 3]


@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 1), (9, 8, 3)], ids=str)
@pytest.mark.parametrize(
    "arguments",
    [
        ((5, 4),),
        ([5, 4], None, 3, 3, 3),
        (np.array([1, 1]),),
        (None, None, 0.5, 2),
        ((0, 0), None, 1.5, 1.5, 5),
    ],
    ids=str,
)
def test_cv2_resize_has_the_signature(rng, shape, arguments):
    pixels = noise(rng, shape)
    assert_agree([(cv2_resize(pixels, *arguments, backend="reference"), cv2.resize(pixels, *arguments), "")])


def test_dst_is_used_if_it_fits(rng):
    pixels = noise(rng, (9, 8, 3))
    expected, fitting, other = cv2.resize(pixels, (5, 4)), np.zeros((4, 5, 3), "uint8"), np.zeros((4, 5, 3))

    assert cv2_resize(pixels, (5, 4), fitting, backend="reference") is fitting
    np.testing.assert_array_equal(fitting, expected)
    np.testing.assert_array_equal(cv2_resize(pixels, (5, 4), other, backend="reference"), expected)
    assert not other.any()
    np.testing.assert_array_equal(cv2_resize(pixels, (5, 4), pixels[:4, :5], backend="reference"), expected)


def test_a_device_tensor_stays_on_the_device():
    result = cv2_resize(gcscale.to_device(photograph()), (224, 224))

    np.testing.assert_array_equal(result.numpy(), cv2.resize(photograph(), (224, 224)))


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_wide_labels_keep_their_bits(rng, dtype):
    labels = noise(rng, (4, 6), dtype)
    assert_agree(
        [(cv2_resize(labels, (3, 2), interpolation=0, backend="reference"), labels[::2, ::2], dtype)]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"interpolation": 7}, "interpolation 7"),
        ({"dsize": None}, "fx"),
        ({"dsize": (4.0, 4.0)}, "dsize"),
        ({"dsize": None, "fx": 0.01, "fy": 1}, "leaves nothing"),
        ({"dst": 3}, "keyword"),
        ({"src": np.zeros((2, 8, 8, 3), "uint8")}, "batch"),
        ({"src": np.zeros((8, 8), "float16")}, "float16"),
    ],
)
def test_cv2_resize_refuses(arguments, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        cv2_resize(**{"src": np.zeros((8, 8), "uint8"), "dsize": (4, 4)} | arguments)
