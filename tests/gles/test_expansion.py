"""Tables that the device writes from their descriptions give the pixels of those that the host builds."""

import numpy as np
import pytest

import gcscale
from gcscale import GCKernelLibrary, Preprocess
from gcscale.gpu.device import get_device
from tests import oracle


def boxes_of(rng, count, longest):
    lengths = rng.integers(3, longest, (count, 2))
    corners = rng.integers(0, 200 - lengths + 1)
    return np.hstack([corners, corners + lengths])


@pytest.mark.parametrize(
    ("fit", "filter", "antialias", "dtype"),
    [
        ("letterbox", "bilinear", True, "uint8"),
        ("letterbox", "bilinear", False, "float32"),
        ("letterbox", "lanczos", True, "float32"),
        ("center_crop", "bicubic", True, "uint8"),
    ],
)
@pytest.mark.parametrize("driver", ["gles", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_boxes_agree_with_the_oracle(rng, driver, fit, filter, antialias, dtype):
    frame = rng.integers(0, 256, (200, 200, 3)).astype(dtype)
    pre = Preprocess((24, 40), fit=fit, filter=filter, antialias=antialias, layout="NHWC", backend=driver)

    for longest in (60, 200):  # the second call adds to the first one's tables
        boxes = np.vstack([boxes_of(rng, 20, longest), (5, 5, 45, 25)])  # the last keeps its size
        tensor, placements = pre(frame, boxes)

        for image, (left, top, right, bottom), place in zip(tensor, boxes, placements, strict=True):
            crop = frame[top:bottom, left:right].astype(np.float64)
            whole = oracle.resize(crop, place.scaled, filter=filter, antialias=antialias) / 255
            expected = whole[max(-place.top, 0) :, max(-place.left, 0) :][:24, :40]
            actual = image[max(place.top, 0) :, max(place.left, 0) :][: len(expected), : expected.shape[1]]
            np.testing.assert_allclose(actual, expected, atol=1e-5)  # float32 weights and sums
    assert "expand_tables" in [kernel.name for kernel in GCKernelLibrary.get(get_device(driver))]


def test_a_nan_reaches_only_the_outputs_that_weigh_it():
    frame = np.ones((90, 90, 3), np.float32)
    frame[31, 40] = np.nan
    boxes = [(0, 0, 90, 45), (10, 10, 55, 70), (30, 25, 50, 35)]

    def spoiled(backend):
        pre = gcscale.Preprocess((30, 30), fit="letterbox", filter="bicubic", backend=backend)
        return np.isnan(pre(frame, boxes)[0])

    assert spoiled("gles").any()
    np.testing.assert_array_equal(spoiled("gles"), spoiled("reference"))
