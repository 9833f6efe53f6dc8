"""Boxes of one frame, and frames of mixed sizes."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import Preprocess
from gcscale.conventions import NAMES
from gcscale.core.store import table_index
from gcscale.preprocess import items
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, PIXELS, STD, noise, normalized

SIZE, PAD = (24, 24), (3, 114, 255)
# Whole; over each edge, a corner and all sides; outside on each side; halves, which round to even; unchanged.
AWKWARD = [
    (0, 0, 120, 90),
    (-9, 10, 30, 50),
    (100, 10, 140, 50),
    (10, -4, 20, 5),
    (10, 85, 20, 95),
    (110, 80, 133, 101),
    (-200, -150, 400, 300),
    (-50, 10, -20, 40),
    (120, 10, 150, 40),
    (10, 500, 40, 600),
    (-30, -30, 0, 0),
    (0.5, 1.5, 30.5, 41.5),
    (7, 9, 31, 33),
    (5, 5, 6, 6),
]


def random_boxes(rng, count):
    corners = rng.uniform(-5, 85, (count, 2))
    return np.hstack([corners, corners + rng.uniform(2, 70, (count, 2))])


@pytest.mark.parametrize("fit", chains.FITS)
@pytest.mark.parametrize(("like", "tolerance"), [(None, FILTERED), ("pillow", FLOAT32)])
def test_boxes_equal_crop_then_resize(backend, rng, fit, like, tolerance):
    resize = chains.pillow_resize if like else chains.unrounded_resize
    pre = Preprocess(SIZE, fit=fit, like=like, pad_value=PAD, mean=MEAN, std=STD, backend=backend)
    for boxes in (AWKWARD, random_boxes(rng, 30), AWKWARD[::-1]):
        frame = noise(rng, 90, 120, 3)

        tensor, placements = pre(frame, boxes=boxes)

        for image, placement, box in zip(tensor, placements, boxes, strict=True):
            expected = chains.FITS[fit](resize, chains.cropped(frame, box, PAD), SIZE, PAD)
            assert_allclose(image, normalized(expected), **tolerance, err_msg=str(box))
            assert placement.box == tuple(round(float(edge)) for edge in box)


@pytest.mark.parametrize(("name", "flag"), [("bilinear", cv2.INTER_LINEAR), ("nearest", cv2.INTER_NEAREST)])
def test_boxes_of_a_yuv_frame_equal_opencv(backend, rng, name, flag):
    pre = Preprocess(
        SIZE, filter=name, like="opencv", source="nv12", pad_value=PAD, backend=backend, **PIXELS
    )
    for as_planes in (False, False, True, True):  # a second call like the first takes a shorter way
        frame, boxes = noise(rng, 135, 128)[:, :120], [*AWKWARD, (1, 3, 49, 51), *random_boxes(rng, 20)]
        rgb = cv2.cvtColor(frame.copy(), cv2.COLOR_YUV2RGB_NV12)
        planes = gcscale.Planes(frame[:90], frame[90:].reshape(45, 60, 2))

        tensor, _ = pre(planes if as_planes else frame, boxes)

        assert_array_equal(
            tensor, [cv2.resize(chains.cropped(rgb, box, PAD), SIZE, interpolation=flag) for box in boxes]
        )


@pytest.mark.parametrize("like", NAMES)
def test_every_convention_plans_boxes_as_it_plans_single_images(rng, like):
    """Boxes share recipes by regime and tables by rule. Whole ratios and unchanged sides have their own."""
    frame = noise(rng, 90, 120, 3)
    whole_ratios = [
        (left, 0, left + 12 * x, 12 * y) for left in (5, -12) for x in (1, 2, 3) for y in (1, 2, 5)
    ]
    boxes = [*AWKWARD[:8], *whole_ratios, *random_boxes(rng, 5)]
    tried = 0
    for name in ("nearest", "bilinear", "bicubic", "area"):
        options = {"filter": name, "like": like, "backend": "reference"}
        try:
            expected = [gcscale.resize(chains.cropped(frame, box), (12, 12), **options) for box in boxes]
        except gcscale.GCScaleError:  # the library has no such filter for bytes
            continue
        tried += 1

        tensor, _ = Preprocess((12, 12), **options, **PIXELS)(frame, boxes)

        errors = np.abs(tensor - np.array(expected, int)).max(axis=(1, 2, 3))
        overhangs = np.array([min(box) < 0 or box[2] > 120 or box[3] > 90 for box in boxes])
        # Float recipes add the padding's share in another order, which can tip a half.
        assert (errors <= overhangs).all(), name
    assert tried >= 2


@pytest.mark.parametrize("fit", chains.FITS)
def test_mixed_sizes(backend, rng, fit):
    frames = [noise(rng, *size, 3) for size in [(90, 120), (1, 1), (301, 17), (24, 24), (5, 77), (90, 120)]]
    frames[0] = frames[0][::-1, ::-1]

    tensor, placements = Preprocess(SIZE, fit=fit, like="pillow", mean=MEAN, std=STD, backend=backend)(frames)

    assert [each.frame_size for each in placements] == [frame.shape[:2] for frame in frames]
    expected = [normalized(chains.FITS[fit](chains.pillow_resize, frame, SIZE)) for frame in frames]
    assert_allclose(tensor, expected, **FLOAT32)


def test_runs_do_not_grow_with_the_boxes(backend, rng):
    pre = Preprocess(SIZE, like="pillow", mean=MEAN, std=STD, backend=backend)

    with gcscale.profile() as profile:
        pre(noise(rng, 90, 120, 3), random_boxes(rng, 300))

    assert len(profile.records) == 2  # one for each of Pillow's pass orders


def test_a_full_table_store_is_replaced(backend, rng, monkeypatch):
    monkeypatch.setattr(table_index, "MAX_STORE_BYTES", 30_000)
    monkeypatch.setattr(items, "find_writing", lambda *_: None)  # or CUDA would write the tables itself
    stores = []
    monkeypatch.setattr(
        table_index, "TableStore", lambda made=table_index.TableStore: stores.append(made()) or stores[-1]
    )
    pre, frame = Preprocess(SIZE, like="pillow", mean=MEAN, std=STD, backend=backend), noise(rng, 90, 120, 3)

    for _ in range(8):
        boxes = random_boxes(rng, 10)
        expected = [normalized(chains.pillow_resize(chains.cropped(frame, box), SIZE)) for box in boxes]
        assert_allclose(pre(frame, boxes)[0], expected, **FLOAT32)

    assert 2 < len(stores) < 8


def test_nothing_gives_an_empty_batch(backend, rng):
    pre, frame = Preprocess(SIZE, fit="center_crop", dtype="float16", backend=backend), noise(rng, 9, 9, 3)

    for tensor, placements in (pre(frame, []), pre(frame, np.zeros((0, 4))), pre([]), pre(frame[None][:0])):
        assert (tensor.shape, tensor.dtype, len(placements)) == ((0, 3, *SIZE), np.float16, 0)


def test_a_sliver_is_the_pixel_under_it(rng):
    frame = noise(rng, 9, 9, 3)

    tensor, placements = Preprocess((2, 2), backend="reference", **PIXELS)(frame, [(8.6, 3, 8.9, 3)])

    assert placements[0].box == (8, 3, 9, 4)
    assert (tensor == frame[3, 8]).all()


def test_a_huge_box_is_nearly_all_padding(rng):
    tensor, _ = Preprocess((4, 4), backend="reference", **PIXELS)(
        noise(rng, 9, 9, 3), [(-1e5, -1e5, 1e5, 1e5)]
    )

    assert (tensor == 114).all()


@pytest.mark.parametrize(
    ("box", "reason"),
    [
        ((5, 0, 4.9, 9), "inverted"),
        ((0, 5, 9, 1), "inverted"),
        ((0, np.nan, 5, 5), "not finite"),
        ((0, 0, np.inf, 5), "not finite"),
        ((0, 0, 1e30, 5), "reaches past"),
    ],
)
def test_a_bad_box_is_named_before_anything_is_written(rng, box, reason):
    out = np.zeros((3, 3, *SIZE), np.float32)

    with pytest.raises(gcscale.ArgumentError, match=f"box 2.*{reason}"):
        Preprocess(SIZE)(noise(rng, 9, 9, 3), [(0, 0, 5, 5), (1, 1, 4, 4), box], out=out)

    assert not out.any()
