"""Mapping points, boxes and masks back to the frame."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import Preprocess
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED


def placement_of(frame_size, size, box=None, backend="reference", **options):
    return Preprocess(size, backend=backend, **options)(np.zeros((*frame_size, 3), np.uint8), box)[1][0]


def nearest(labels, size):
    rows, columns = ((2 * np.arange(m) + 1) * n // (2 * m) for n, m in zip(labels.shape, size, strict=True))
    return labels[rows[:, None], columns]


def test_the_integers_that_placed_the_content_map_it_back():
    placement = placement_of((101, 333), (64, 64), fit="letterbox")  # 19.4 rows become 19, from row 22

    assert (placement.scaled, placement.top, placement.left) == ((19, 64), 22, 0)
    assert_array_equal(placement.to_source([0, 22, 64, 41]), [0, 0, 333, 101])
    assert_array_equal(placement.to_source([[[32, 31.5]]]), [[[166.5, 50.5]]])
    assert_array_equal(placement.to_source([[-3, 0, 70, 64]], clip=True), [[0, 0, 333, 101]])
    assert_array_equal(placement.to_model([(333, 101), (0, 0)]), [(64, 41), (0, 22)])
    assert placement.to_source(np.zeros((0, 4))).shape == (0, 4)


@pytest.mark.parametrize("fit", chains.FITS)
@pytest.mark.parametrize("box", [None, [(20.3, -10, 131, 77.8)]])
def test_to_source_agrees_with_the_pixels(fit, box):
    rows, columns = np.mgrid[:97, :151] + 0.5
    frame = np.dstack([columns, rows, rows]).astype(np.float32)  # each pixel holds its own centre
    pre = Preprocess(
        (40, 40), fit=fit, antialias=False, rescale=1, pad_value=0, layout="NHWC", backend="reference"
    )

    (image,), (placement,) = pre(frame, box)

    centres = np.dstack(np.mgrid[12:28, 12:28][::-1]) + 0.5
    assert_allclose(placement.to_source(centres), image[12:28, 12:28, :2], rtol=1e-6)
    assert_allclose(placement.to_model(placement.to_source(centres)), centres, rtol=1e-12)


@pytest.mark.parametrize("channels_last", [False, True])
def test_logits_are_unpadded_then_resized(backend, rng, channels_last):
    placement = placement_of((50, 111), (32, 40), backend=backend, fit="letterbox")  # rows 7 to 25
    logits = np.full((32, 40, 21), np.nan, np.float32)
    logits[7:25] = rng.random((18, 40, 21))
    expected = chains.unrounded_resize(logits[7:25], (50, 111))
    if not channels_last:
        logits, expected = logits.transpose(2, 0, 1)[None].copy(), expected.transpose(2, 0, 1)[None]

    assert_allclose(placement.restore(logits), expected, **FILTERED)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_labels_come_back_unchanged(backend, rng, dtype):
    placement = placement_of((50, 111), (32, 40), backend=backend, fit="letterbox")
    labels = rng.integers(0, 2 if dtype == "bool" else 2**62, (32, 40)).astype(dtype)

    restored = placement.restore(labels)

    assert restored.dtype == dtype
    assert_array_equal(restored, nearest(labels[7:25], (50, 111)))


def test_a_mask_of_lower_resolution(backend, rng):
    placement = placement_of((60, 120), (64, 64), backend=backend, fit="letterbox")  # rows 16 to 48
    logits = rng.random((16, 16, 1), np.float32)

    restored = placement.restore(logits[..., 0])

    assert_allclose(restored, chains.unrounded_resize(logits[4:12], (60, 120))[..., 0], **FILTERED)


def test_what_a_centre_crop_did_not_see_is_filled(backend, rng):
    placement = placement_of((50, 75), (16, 16), backend=backend, fit="center_crop", short_side=20)
    labels, uncropped = rng.integers(0, 9, (16, 16)), np.full((20, 30), -1)
    uncropped[2:18, 7:23] = labels

    assert_array_equal(placement.restore(labels, fill=-1), nearest(uncropped, (50, 75)))


def test_a_crop_is_put_back_in_its_box(backend, rng):
    labels, expected = rng.integers(1, 9, (16, 16)), np.zeros((50, 60), np.int64)
    expected[:25, 35:] = nearest(labels, (30, 37))[5:, :25]

    assert_array_equal(
        placement_of((50, 60), (16, 16), [(35, -5, 72, 25)], backend).restore(labels), expected
    )
    assert not placement_of((50, 60), (16, 16), [(70, 0, 90, 25)], backend).restore(labels).any()


def test_bad_masks_and_points_are_refused():
    placement = placement_of((50, 60), (16, 16))

    with pytest.raises(gcscale.ArgumentError, match="layout"):
        placement.restore(np.zeros((2, 16, 50), np.float32))
    with pytest.raises(gcscale.ArgumentError, match="-1"):
        placement.restore(np.zeros((16, 16), np.uint8), fill=-1)
    with pytest.raises(gcscale.ArgumentError, match=r"\(5, 3\)"):
        placement.to_source(np.zeros((5, 3)))


def test_placements_are_a_sequence():
    boxes = [(0, 0, side, side) for side in (1, 2, 3)]

    _, placements = Preprocess((4, 4), backend="reference")(np.zeros((9, 9, 3), np.uint8), boxes)

    assert [each.box for each in placements] == boxes
    assert placements[1:] == [placements[1], placements[-1]]
    with pytest.raises(IndexError):
        placements[3]


@pytest.mark.parametrize(
    ("shape", "restored"),
    [((0, 8, 8), (0, 9, 12)), ((1, 0, 16, 16), (1, 0, 9, 12)), ((5, 11, 3), (9, 12, 3))],
    ids=["no objects", "a batch of none", "out of proportion"],
)
def test_unusual_masks_are_restored(shape, restored):
    assert placement_of((9, 12), (16, 16)).restore(np.ones(shape, np.float32)).shape == restored


def test_float64_logits_are_restored_after_any_backend(backend):
    actual = placement_of((9, 12), (16, 16), backend=backend).restore(np.full((16, 16), 0.1))

    assert_allclose(actual, np.full((9, 12), 0.1), rtol=1e-12)  # beyond float32


def test_a_bad_fill_is_named():
    with pytest.raises(gcscale.GCScaleError, match="fill -1 is not a uint8"):
        placement_of((9, 12), (16, 16)).restore(np.zeros((16, 16), np.uint8), fill=-1)
