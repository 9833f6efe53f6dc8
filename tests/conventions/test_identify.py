import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate

import gcscale
from tests.conventions.samples import FLOAT_TOLERANCE, noise, photograph


def identify(src, result, **options):
    return gcscale.identify(src, result, **options, backend="reference")


def best(src, result):
    """The first match, once it is seen to reproduce the result."""
    match = identify(src, result)[0]
    assert match.exact
    np.testing.assert_array_equal(gcscale.resize(src, **match.arguments, backend="reference"), result)
    return match.like, match.filter


@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        (cv2.INTER_LINEAR, ("opencv", "bilinear")),
        (cv2.INTER_LINEAR_EXACT, ("opencv-exact", "bilinear")),
        (cv2.INTER_AREA, ("opencv", "area")),
    ],
)
def test_opencv(interpolation, expected):
    assert best(photograph(), cv2.resize(photograph(), (224, 160), interpolation=interpolation)) == expected


def test_a_scale_factor_is_recovered():
    result = cv2.resize(photograph(), None, fx=0.3, fy=0.3)

    assert identify(photograph(), result)[0].arguments == {
        "scale": 0.3,
        "like": "opencv",
        "filter": "bilinear",
    }


def test_pillow_images_with_alpha(rng):
    image = Image.fromarray(noise(rng, (30, 60, 4)))

    assert best(image, image.resize((21, 25), Image.Resampling.LANCZOS)) == ("pillow", "lanczos")


def test_planar_float_tensors_from_bytes(rng):
    tensor = torch.from_numpy(noise(rng, (2, 3, 20, 30)))
    result = interpolate(tensor.float(), (33, 17), mode="bicubic", align_corners=True)

    matches = [match for match in identify(tensor, result) if match.max_error < 255 * FLOAT_TOLERANCE]

    expected = {
        "size": (33, 17),
        "like": "torch",
        "filter": "bicubic",
        "sampling": "align_corners",
        "layout": "NCHW",
    }
    assert expected in [match.arguments for match in matches]
    assert {(match.filter, match.arguments["sampling"]) for match in matches} == {
        ("bicubic", "align_corners")
    }


def test_a_flaw_between_the_samples_is_seen():
    result = cv2.resize(photograph(), (400, 280))
    result[101, 203, 1] ^= 16

    matches = identify(photograph(), result)

    assert (matches[0].like, matches[0].exact, matches[0].max_error) == ("opencv", False, 16)
    assert matches[0].differing == 1 / result.size
    assert [match.mean_error for match in matches] == sorted(match.mean_error for match in matches)


def test_holes_match_holes(rng):
    depth = noise(rng, (20, 30), "float32")
    depth[7, 9] = np.nan

    match = identify(depth, cv2.resize(depth, (47, 31), interpolation=cv2.INTER_NEAREST))[0]

    assert (match.filter, match.exact) == ("nearest", True)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros((4, 4, 2), "uint8"), "height and width"),
        (np.zeros((4, 4, 3), "uint16"), "dtype"),
        ("b.png", "str"),
    ],
)
def test_a_pair_that_is_no_resize_is_refused(result, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        identify(np.zeros((8, 8, 3), "uint8"), result)
