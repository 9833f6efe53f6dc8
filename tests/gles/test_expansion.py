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


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("subpixel", [False, True])
@pytest.mark.parametrize("driver", ["gles", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_boxes_that_overhang_or_have_fractions_agree_with_the_oracle(rng, driver, subpixel, dtype):
    frame, margin = rng.integers(0, 256, (60, 70, 3)).astype(dtype), 100
    corners = rng.uniform(-40, 75, (16, 2))  # some boxes miss the frame
    boxes = np.hstack([corners, corners + rng.uniform(1, 90, (16, 2))])
    boxes = boxes if subpixel else np.rint(boxes)
    pre = Preprocess(
        (24, 20), filter="bicubic", subpixel=subpixel, pad_value=9, layout="NHWC", backend=driver
    )

    tensor, _ = pre(frame, boxes)

    padded = np.pad(frame.astype(np.float64), [(margin, margin)] * 2 + [(0, 0)], constant_values=9)
    for image, box in zip(tensor, boxes, strict=True):
        low, high = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        if subpixel:  # the filter may read the whole frame too
            low, high = np.minimum(low, 0), np.maximum(high, (70, 60))
        part = padded[margin + low[1] : margin + high[1], margin + low[0] : margin + high[0]]
        expected = oracle.resize(part, (24, 20), filter="bicubic", box=tuple(box - np.tile(low, 2)))
        np.testing.assert_allclose(image, expected / 255, atol=1e-5)  # float32 weights and sums


def test_a_nan_reaches_only_the_outputs_that_weigh_it():
    frame = np.ones((90, 90, 3), np.float32)
    frame[31, 40] = np.nan
    boxes = [(0, 0, 90, 45), (10, 10, 55, 70), (30, 25, 50, 35)]

    def spoiled(backend):
        pre = gcscale.Preprocess((30, 30), fit="letterbox", filter="bicubic", backend=backend)
        return np.isnan(pre(frame, boxes)[0])

    assert spoiled("gles").any()
    np.testing.assert_array_equal(spoiled("gles"), spoiled("reference"))
