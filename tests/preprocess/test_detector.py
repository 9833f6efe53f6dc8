"""Colour conversion, letterbox, normalisation and the tensor's type."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gcscale import Preprocess
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, PIXELS, STD, noise, normalized

CODES = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "bgr": cv2.COLOR_BGR2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
}


def camera_frame(rng, source, height, width, padding=0):
    if source in ("nv12", "nv21", "i420"):
        return noise(rng, height * 3 // 2, width + padding)[:, :width]
    return noise(rng, height, width + padding, 2 if source == "yuyv" else len(source))[:, :width]


def opencv_resize(pixels, size):
    return cv2.resize(pixels, size[::-1])


@pytest.mark.parametrize("source", CODES)
def test_letterbox_equals_the_opencv_chain(backend, rng, source):
    pre = Preprocess(
        (64, 80), fit="letterbox", like="opencv", source=source, mean=MEAN, std=STD, backend=backend
    )
    for height, width, padding in [(90, 162, 0), (142, 70, 7), (18, 22, 10), (64, 80, 1), (6, 300, 0)]:
        frame = camera_frame(rng, source, height, width, 0 if source == "i420" else padding)
        rgb = cv2.cvtColor(np.ascontiguousarray(frame), CODES[source])

        tensor, _ = pre(frame)

        assert tensor.dtype == np.float32
        assert_allclose(tensor, normalized(chains.letterboxed(opencv_resize, rgb, (64, 80)))[None], **FLOAT32)


def test_colour_is_converted_before_filtering(backend, rng):
    frames = noise(rng, 3, 135, 122)

    tensor, placements = Preprocess(
        (32, 32), fit="letterbox", source="nv12", mean=MEAN, std=STD, backend=backend
    )(frames)

    assert len(placements) == 3
    for image, frame in zip(tensor, frames, strict=True):
        rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
        assert_allclose(
            image, normalized(chains.letterboxed(chains.unrounded_resize, rgb, (32, 32))), **FILTERED
        )


@pytest.mark.parametrize(("matrix", "expected"), [("bt601", (254, 0, 0)), ("bt709", (255, 24, 0))])
def test_a_known_red(backend, matrix, expected):
    frame = np.array([[81, 81], [81, 81], [90, 240]], np.uint8)

    tensor, _ = Preprocess((2, 2), source="nv12", matrix=matrix, backend=backend, **PIXELS)(frame)

    assert_array_equal(tensor, np.broadcast_to(expected, (1, 2, 2, 3)))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_matrices_invert_the_standards(backend, rng, matrix, red, blue, full_range):
    frame = rng.integers(16, 236, (60, 64), np.uint8)
    luma = np.array([red, 1 - red - blue, blue])
    encode = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    yuv = np.dstack([frame[:40], frame[40:].reshape(20, 32, 2).repeat(2, 0).repeat(2, 1)])
    levels = (
        yuv - np.array([0, 128, 128])
        if full_range
        else (yuv - np.array([16, 128, 128])) * 255 / (219, 224, 224)
    )
    pre = Preprocess((40, 64), source="nv12", matrix=matrix, full_range=full_range, backend=backend, **PIXELS)

    # Half a level of rounding; OpenCV's three decimals for limited BT.601 add up to 0.2.
    slack = 0.2 if (matrix, full_range) == ("bt601", False) else 1e-3
    assert_allclose(
        pre(frame)[0][0], (levels @ np.linalg.inv(encode).T).clip(0, 255), rtol=0, atol=0.5 + slack
    )


@pytest.mark.parametrize(
    ("dtype", "quantization", "layout"),
    [("float16", None, "NCHW"), ("int8", (0.0187, -14), "NHWC"), ("uint8", (0.011, 120), "NCHW")],
)
def test_output_types(backend, rng, dtype, quantization, layout):
    frame, pad = noise(rng, 50, 91, 3), (10, 20, 250)
    options = {"dtype": dtype, "quantization": quantization, "layout": layout, "backend": backend}
    pre = Preprocess(
        (33, 35), fit="letterbox", like="opencv", order="bgr", pad_value=pad, mean=MEAN, std=STD, **options
    )
    values = normalized(chains.letterboxed(opencv_resize, frame[..., ::-1], (33, 35), pad))

    (image,), _ = pre(frame)

    assert image.dtype == dtype
    image = image if layout == "NCHW" else image.transpose(2, 0, 1)
    if quantization is None:
        assert_allclose(image, values, rtol=2**-11, atol=2e-6)  # half a step of float16
    else:
        codes = (values / quantization[0] + quantization[1]).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        assert_allclose(image, codes, rtol=0, atol=0.5001)  # rounded once, from float32


@pytest.mark.parametrize(("dtype", "peak"), [("uint16", 65535), ("float32", 1)])
def test_deep_frames(backend, rng, dtype, peak):
    frame = (rng.random((41, 67, 3)) * peak).astype(dtype)
    pre = Preprocess(
        (24, 24), fit="letterbox", pad_value=peak / 2, rescale=1 / peak, layout="NHWC", backend=backend
    )
    expected = chains.letterboxed(chains.unrounded_resize, frame, (24, 24), peak / 2) / peak

    assert_allclose(pre(frame)[0][0], expected, **FILTERED)
    assert_array_equal(pre(frame.astype(frame.dtype.newbyteorder()))[0], pre(frame)[0])


def test_gray_broadcasts_against_the_mean(backend, rng):
    frame = noise(rng, 40, 60)
    expected = chains.letterboxed(chains.pillow_resize, np.dstack([frame] * 3), (20, 20))
    options = {"fit": "letterbox", "like": "pillow", "source": "gray", "backend": backend}

    assert_allclose(Preprocess((20, 20), **options)(frame)[0][0], normalized(expected, 0, 1)[:1], **FLOAT32)
    assert_allclose(
        Preprocess((20, 20), mean=MEAN, std=STD, **options)(frame)[0][0], normalized(expected), **FLOAT32
    )
