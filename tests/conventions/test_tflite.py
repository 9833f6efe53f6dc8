import pytest

import gcscale
from tests.conventions.litert import litert_resize
from tests.conventions.samples import FLOAT_TOLERANCE, assert_agree, noise, photograph, shapes

SAMPLINGS = ("top_left", "center", "align_corners")


def compared(pixels, size, filter, sampling, backend, like="tflite"):
    actual = gcscale.resize(
        pixels, size, like=like, filter=filter, sampling=sampling, layout="HWC", backend=backend
    )
    expected = litert_resize(pixels, size, filter, sampling, builtin=like != "tflite")
    return actual, expected, (pixels.shape, size, sampling)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float32"])
@pytest.mark.parametrize(
    ("like", "filter"), [("tflite", "nearest"), ("tflite", "bilinear"), ("tflite-builtin", "bilinear")]
)
def test_random_shapes(rng, like, filter, dtype):
    stepped = filter == "bilinear" and (dtype == "int16" or (like, dtype) == ("tflite-builtin", "int8"))
    cases = (
        compared(noise(rng, (*before, rng.integers(1, 6)), dtype), after, filter, sampling, "reference", like)
        for before, after in shapes(rng)
        for sampling in [str(rng.choice(SAMPLINGS))]
        # The drifting grid of the signed kernel can leave the image, and LiteRT then reads beyond it.
        if not stepped or all(m <= min(8 * n, 1000) for n, m in zip(before, after, strict=True))
    )
    # The built-in uint8 kernel truncates a float32 sum to which it has added a half.
    tolerance = FLOAT_TOLERANCE if dtype == "float32" else int((like, dtype) == ("tflite-builtin", "uint8"))
    assert_agree(cases, 0 if filter == "nearest" else tolerance)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_photograph(backend, dtype):
    pixels = photograph().astype(dtype)
    assert_agree(compared(pixels, (224, 224), "bilinear", sampling, backend) for sampling in SAMPLINGS)


def test_float_on_each_backend(rng, backend):
    pixels = noise(rng, (9, 3001, 3), "float32")
    assert_agree([compared(pixels, (14, 2500), "bilinear", "center", backend)], FLOAT_TOLERANCE)


def test_both_flags_are_off_by_default(rng):
    assert_agree([compared(noise(rng, (9, 8, 3)), (14, 5), "bilinear", None, "reference")])
