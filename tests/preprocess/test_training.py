"""Boxes from many frames, flips, fractions, and labels that follow their images."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torchvision.transforms.v2 import functional

import gcscale
from gcscale import Preprocess
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, PIXELS, STD, noise

SIZE = (24, 24)
BOXES = [(3, 4, 50, 31), (0, 0, 9, 33), (10, 2, 30, 40), (-200, 5, 21, 30)]
FRAMES, FLIPS = [1, 0, 1, 0], [True, False, True, True]


def test_random_resized_crops_of_a_batch_are_one_dispatch(backend, rng):
    frames = [torch.from_numpy(noise(rng, 3, *size)) for size in [(40, 33), (45, 60)]]
    pre = Preprocess(SIZE, like="torchvision", mean=MEAN, std=STD, backend=backend)

    with gcscale.profile() as profile:
        tensor, _ = pre(
            frames, torch.tensor(BOXES[:3]), frame_indices=torch.tensor(FRAMES[:3]), flip=FLIPS[:3]
        )

    assert len(profile.records) == 1
    for image, (left, top, right, bottom), index, flip in zip(tensor, BOXES, FRAMES, FLIPS, strict=False):
        crop = functional.resized_crop(frames[index], top, left, bottom - top, right - left, SIZE)
        assert_allclose(
            image, functional.normalize((crop.flip(-1) if flip else crop) / 255, MEAN, STD), **FLOAT32
        )


@pytest.mark.parametrize("fit", chains.FITS)
def test_a_flip_mirrors_the_picture_where_it_lies(backend, rng, fit):
    batch, pre = noise(rng, 2, 45, 60, 3), Preprocess(SIZE, fit=fit, like="pillow", backend=backend, **PIXELS)

    tensor, placements = pre(batch, BOXES, frame_indices=FRAMES, flip=FLIPS)

    for image, placement, box, index, flip in zip(tensor, placements, BOXES, FRAMES, FLIPS, strict=True):
        expected = chains.FITS[fit](chains.pillow_resize, chains.cropped(batch[index], box), SIZE).copy()
        shown = slice(max(placement.left, 0), placement.left + placement.scaled[1])
        expected[:, shown] = expected[:, shown][:, :: -1 if flip else 1]
        assert_array_equal(image, expected)
    assert_array_equal(pre(batch, flip=[False, True])[0], [pre(batch[0])[0][0], pre(batch[1])[0][0, :, ::-1]])


def test_fractional_boxes_equal_pillows(backend, rng):
    frames = [noise(rng, 40, 33, 3), noise(rng, 45, 60, 3)]
    boxes = [(3.25, 4.5, 50.7, 31.1), (0, 0.5, 9.5, 33), (10.1, 2, 10.6, 2.25)]
    pre = Preprocess(SIZE, subpixel=True, filter="bicubic", like="pillow", backend=backend, **PIXELS)

    tensor, placements = pre(frames, boxes, frame_indices=FRAMES[:3])

    expected = [
        Image.fromarray(frames[at]).resize(SIZE, box=box) for box, at in zip(boxes, FRAMES, strict=False)
    ]
    assert_array_equal(tensor, expected)
    assert [each.box for each in placements] == boxes


def test_a_fractional_box_that_overhangs_reads_the_padded_frame(backend, rng):
    frame = noise(rng, 30, 30, 3)
    pre = Preprocess(SIZE, subpixel=True, layout="NHWC", rescale=1, backend=backend)

    (image,), _ = pre(frame, [(-40.5, 2.25, 20.5, 33.75)])

    planes = chains.cropped(frame, (-41, 0, 30, 34)).astype(np.float32).transpose(2, 0, 1)
    expected = [Image.fromarray(plane).resize(SIZE, 2, (0.5, 2.25, 61.5, 33.75)) for plane in planes]
    assert_allclose(image / 255, np.dstack(expected) / 255, **FILTERED)


GEOMETRIES = [
    {},
    {"fit": "letterbox", "anchor": "top_left"},
    {"fit": "letterbox", "multiple": 8, "subpixel": True},
    {"fit": "center_crop", "short_side": 45, "crop_rounding": "floor"},
    {"precrop": [{"rule": "square", "side": "short", "fraction": 0.8}]},
]


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("options", GEOMETRIES, ids=str)
def test_placements_agree_with_the_pixels(options, flip):
    rows, columns = np.mgrid[:97, :151] + 0.5
    frame = np.dstack([columns, rows, rows]).astype(np.float32)  # each pixel holds its own centre
    pre = Preprocess(
        (40, 40), antialias=False, rescale=1, pad_value=0, layout="NHWC", backend="reference", **options
    )

    (image,), (placement,) = pre(frame, [(20.3, 5, 131, 77.8)], flip=[flip])

    centres = np.dstack(np.mgrid[8:20, 8:20][::-1]) + 0.5
    assert_allclose(placement.to_source(centres), image[8:20, 8:20, :2], rtol=1e-6)
    box = placement.to_source([8, 9, 20, 21])
    assert box[0] < box[2]
    assert_allclose(placement.to_model(box), [8, 9, 20, 21], rtol=1e-12)
    # Within a pixel of the picture's edges, the model's input holds no more of the ramp.
    left, top, right, bottom = np.rint(box).astype(int)
    assert_allclose(
        placement.restore(image)[top:bottom, left:right], frame[top:bottom, left:right], rtol=1e-5
    )


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "bool"])
def test_labels_go_where_their_images_went(backend, rng, dtype):
    frames = [noise(rng, 40, 33, 3), noise(rng, 45, 60, 3)]
    ids = rng.integers(0, 2 if dtype == "bool" else 2**62, 256).astype(dtype)
    ids[114] = fill = {"uint8": 255, "bool": 0}.get(dtype, -100)
    options = {"fit": "letterbox", "backend": backend}
    selection = {"boxes": [*BOXES[:3], (70, 0, 90, 9)], "frame_indices": FRAMES, "flip": FLIPS}
    pre = Preprocess(SIZE, **options)

    placed = pre.place_masks([ids[frame[..., 0]] for frame in frames], pre(frames, **selection)[1], fill=fill)

    picked, _ = Preprocess(SIZE, filter="nearest", **options, **PIXELS)(frames, **selection)
    assert_array_equal(placed, ids[picked[..., 0]], strict=True)


def test_labels_of_a_batch_and_of_palette_images(backend, rng):
    pre, labels = Preprocess((5, 7), like="pillow", backend=backend), noise(rng, 2, 12, 9)
    images = [Image.fromarray(each).convert("P") for each in labels]
    for image in images:
        image.putpalette(noise(rng, 768).tobytes())
    expected = [image.resize((7, 5)) for image in images]
    _, placements = pre(noise(rng, 2, 12, 9, 3))

    assert_array_equal(pre.place_masks(images, placements), expected)
    assert torch.equal(
        pre.place_masks(torch.from_numpy(labels).long(), placements), torch.tensor(np.int64(expected))
    )


def test_byte_labels_can_be_widened(backend):
    options = {"source": "gray", "filter": "nearest", "rescale": 1, "backend": backend}
    pre = Preprocess((2, 2), fit="letterbox", pad_value=-100, dtype=torch.int64, **options)

    assert pre(np.uint8([[7, 255]]))[0].tolist() == [[[[7, 255], [-100, -100]]]]


@pytest.mark.parametrize("flip", [False, True])
def test_masks_are_restored_within_their_boxes(backend, rng, flip):
    pre = Preprocess((64, 64), fit="letterbox", backend=backend)
    (placement,) = pre(np.zeros((60, 120, 3), np.uint8), flip=[flip])[1]  # rows 16 to 48
    masks = rng.random((3, 16, 16), np.float32)
    whole = chains.unrounded_resize(masks[:, 4:12, :: -1 if flip else 1].transpose(1, 2, 0), (60, 120))

    parts = placement.restore(masks, within=[(10.5, 3, 40, 22.1), (100, 50, 130, 70), (5, 5, 5, 9)])

    for part, expected in zip(
        parts, [whole[3:23, 10:40, 0], whole[50:, 100:, 1], whole[5:9, :0, 2]], strict=True
    ):
        assert_allclose(part, expected, **FILTERED, strict=True)
    assert_allclose(
        placement.restore(masks, within=(0, 7, 9, 20)), whole[7:20, :9].transpose(2, 0, 1), **FILTERED
    )
    assert placement.restore(masks[:0], within=np.zeros((0, 4))) == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"boxes": BOXES}, "frame_indices"),
        ({"boxes": BOXES, "frame_indices": [0, 1]}, "4 boxes but 2 frame_indices"),
        ({"boxes": BOXES, "frame_indices": [0, 1, 2, 0]}, r"frame_indices\[2\] is 2"),
        ({"frame_indices": [0, -1]}, r"frame_indices\[1\] is -1"),
        ({"frame_indices": [0.0, 1.0]}, "frame_indices is float"),
        ({"flip": FLIPS}, r"flip has shape \(4,\).*2 images"),
        ({"flip": [0, 0.5]}, r"flip\[1\]"),
    ],
)
def test_a_bad_selection_is_named(rng, arguments, named):
    with pytest.raises(gcscale.ArgumentError, match=named):
        Preprocess(SIZE, backend="reference")(noise(rng, 2, 9, 9, 3), **arguments)


def test_a_mask_must_have_its_frames_size(rng):
    pre = Preprocess(SIZE, backend="reference")
    _, placements = pre([noise(rng, 9, 9, 3), noise(rng, 7, 8, 3)])

    with pytest.raises(gcscale.ArgumentError, match="mask 1 is 8 by 7, but its frame was 7 by 8"):
        pre.place_masks([noise(rng, 9, 9), noise(rng, 8, 7)], placements)
    with pytest.raises(gcscale.ArgumentError, match="1 masks"):
        pre.place_masks(noise(rng, 9, 9), placements)
