"""`rotate` gives what turning the frame first gives, and placements undo it."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import ArgumentError, Planes, Preprocess
from gcscale.gles.device import get_device
from tests.gles.forced import large_gpu
from tests.gles.limited import limited
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, MEAN, STD, noise
from tests.video.frames import PIXELS, noise_yuv, stacked
from tests.video.test_formats import decoded

TURNS = [90, 180, 270]


def turned(image, degrees):
    return np.ascontiguousarray(np.rot90(image, degrees // 90))


def opencv_resize(pixels, size):
    return cv2.resize(pixels, size[::-1])


@pytest.mark.parametrize(
    ("like", "degrees"), [("opencv", 90), ("opencv", 180), ("opencv", 270), ("pillow", 90)]
)
def test_a_phones_frame_equals_the_chain(place, rng, like, degrees):
    resize = opencv_resize if like == "opencv" else chains.pillow_resize
    frame = stacked("nv21", *noise_yuv(rng, "nv21", 46, 74))
    rgb = turned(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV21), degrees)
    pre = Preprocess(
        (32, 36), fit="letterbox", source="nv21", rotate=degrees, like=like, backend=place.backend, **PIXELS
    )

    for _ in range(7 if degrees == 270 else 1):  # a repeated call takes another path
        assert_array_equal(place.get(pre(place.put(frame))[0])[0], chains.letterboxed(resize, rgb, (32, 36)))


@pytest.mark.parametrize("degrees", TURNS)
def test_odd_planes_into_a_normalized_tensor(place, rng, degrees):
    yuv = noise_yuv(rng, "i420", 91, 53)
    options = {"matrix": "bt709", "mean": MEAN, "std": STD, "backend": place.backend}
    expected = chains.center_cropped(chains.unrounded_resize, turned(decoded("i420", yuv), degrees), (24, 24))

    tensor, _ = Preprocess((24, 24), fit="center_crop", rotate=degrees, **options)(
        Planes(*map(place.put, yuv))
    )

    assert_allclose(place.get(tensor)[0], chains.normalized(expected), **FILTERED)


@pytest.mark.parametrize("degrees", TURNS)
def test_float_sums_keep_their_order(place, rng, degrees):
    """OpenCV's area filter rounds after every tap."""
    frame = stacked("nv12", *noise_yuv(rng, "nv12", 120, 170))
    rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    expected = cv2.resize(turned(rgb, degrees), (50, 72), interpolation=cv2.INTER_AREA)
    options = {"filter": "area", "like": "opencv", "rotate": degrees, "backend": place.backend, **PIXELS}

    for source, given in (("nv12", frame), ("rgb", rgb)):
        tensor, _ = Preprocess((72, 50), source=source, **options)(place.put(given))

        assert_array_equal(place.get(tensor)[0], expected)


@pytest.mark.parametrize("degrees", TURNS)
def test_boxes_lists_and_flips(place, rng, degrees):
    frames = [noise(rng, 50, 70, 3), noise(rng, 61, 43, 3)]
    boxes = [(3, 5, 40, 31), (10, 2, 23, 41), (-6, 20, 30, 90), (1, 1, 5, 4)]
    which, flips = [0, 1, 1, 0], [False, True, False, True]
    options = {"fit": "letterbox", "like": "pillow", "backend": place.backend, **PIXELS}

    tensor, _ = Preprocess((17, 22), rotate=degrees, **options)(
        list(map(place.put, frames)), boxes, frame_indices=which, flip=flips
    )

    for image, box, index, flip in zip(place.get(tensor), boxes, which, flips, strict=True):

        def resize(pixels, size, flip=flip):
            return chains.pillow_resize(pixels, size)[:, :: -1 if flip else 1]

        crop = chains.cropped(turned(frames[index], degrees), box)
        assert_array_equal(image, chains.letterboxed(resize, crop, (17, 22)))


@pytest.mark.parametrize("degrees", TURNS)
@pytest.mark.parametrize("flip", [False, True])
def test_a_placement_leads_back_to_the_frame_as_it_was(degrees, flip):
    frame = np.zeros((40, 60), np.uint8)
    frame[8:14, 10:30] = 1
    options = {"source": "gray", "filter": "nearest", "pad_value": 0, "backend": "reference", **PIXELS}
    pre = Preprocess((120, 120), fit="letterbox", rotate=degrees, **options)
    (image,), placements = pre(frame, flip=[flip])
    rows, columns = image[..., 0].nonzero()
    found, (placement,) = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], placements

    assert placement.frame_size == (40, 60)
    assert_array_equal(placement.to_source(found), [10, 8, 30, 14])
    assert_array_equal(placement.to_model([10, 8, 30, 14]), found)
    assert_array_equal(placement.to_source(placement.to_model([[3, 7]])), [[3, 7]])
    assert_array_equal(placement.to_source([-9, -9, 200, 200], clip=True), [0, 0, 60, 40])
    assert_array_equal(placement.restore(image[..., 0]), frame)
    assert_array_equal(placement.restore(image[..., 0], within=(5, 6, 20, 30)), frame[6:30, 5:20])
    assert_array_equal(pre.place_masks(frame, placements)[0], image[..., 0])
    crops = Preprocess((4, 4), rotate=degrees, **options)
    assert crops(frame, [placement.to_source(found, turned=True)])[0].all()


@pytest.mark.parametrize(
    ("degrees", "dtype", "layout", "size"),
    [
        (90, "float32", "NCHW", (45, 40)),
        (270, "float16", "NCHW", (200, 24)),
        (270, "uint8", "NHWC", (61, 44)),
    ],
)
def test_a_gpu_stores_several_rows_at_once(rng, degrees, dtype, layout, size):
    frames = noise(rng, 2, 75, 203, 3)
    options = {"fit": "letterbox", "like": "opencv", "rescale": 1, "dtype": dtype, "layout": layout}
    expected = np.stack([chains.letterboxed(opencv_resize, turned(each, degrees), size) for each in frames])
    with limited(large_gpu()):
        out = gcscale.to_device(np.zeros((2, 3, *size) if layout == "NCHW" else (2, *size, 3), dtype), layout)
        Preprocess(size, rotate=degrees, backend="gles", **options)(gcscale.to_device(frames), out=out)

        assert any("PIECE_ROWS" in " ".join(each.options) for each in get_device().library)
        assert_array_equal(out.numpy(), expected.transpose(0, 3, 1, 2) if layout == "NCHW" else expected)


def test_a_mask_is_restored_where_it_lies(place, rng):
    logits = rng.random((16, 16, 2), np.float32)
    options = {"fit": "letterbox", "layout": "NHWC", "backend": place.backend}
    (placement,) = Preprocess((32, 32), rotate=90, **options)(noise(rng, 21, 45, 3))[1]
    (upright,) = Preprocess((32, 32), **options)(noise(rng, 45, 21, 3))[1]

    restored = place.get(placement.restore(place.put(logits)))

    assert_allclose(turned(restored, 90), upright.restore(logits), rtol=0, atol=1e-6)


def test_patches_are_cut_from_the_turned_picture(rng):
    frame = noise(rng, 30, 50, 3)
    options = {
        "fit": "letterbox",
        "anchor": "top_left",
        "patches": {"size": 4},
        "like": "pillow",
        "backend": "reference",
    }

    tensor, _ = Preprocess((12, 8), rotate=270, **options)(frame)

    assert_array_equal(tensor, Preprocess((12, 8), **options)(turned(frame, 270))[0])


@pytest.mark.parametrize("degrees", [45, -90, 360, 90.0, True, "90"])
def test_other_angles_are_refused(degrees):
    with pytest.raises(ArgumentError, match="0, 90, 180 or 270"):
        Preprocess((4, 4), rotate=degrees)
