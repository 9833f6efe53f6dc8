"""Other detectors' letterboxes, padding, alpha, channels and types."""

import math

import cv2
import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from gcscale import Preprocess
from gcscale.core.rule import Outputs
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, PIXELS, STD, noise, normalized

OPENCV = {"like": "opencv", "backend": "reference", **PIXELS}
SIZES = [(427, 640), (720, 1280), (333, 97), (30, 41), (211, 211)]


def padded(pixels, size, top, left):
    bottom, right = size[0] - top - len(pixels), size[1] - left - pixels.shape[1]
    return cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(114,) * 3)


def test_a_corner_letterbox_cuts_its_sides_as_yolox_does(rng):
    pre = Preprocess((416, 416), fit="letterbox", anchor="top_left", **OPENCV)
    frames = [noise(rng, *size, 3) for size in SIZES]

    tensor, placements = pre(frames)

    assert (placements[0].scaled, placements[0].left, placements[0].top) == ((277, 416), 0, 0)
    for image, frame in zip(tensor, frames, strict=True):
        ratio = min(416 / side for side in frame.shape[:2])
        resized = cv2.resize(frame, [int(side * ratio) for side in frame.shape[1::-1]])
        assert_array_equal(image, padded(resized, (416, 416), 0, 0))


@pytest.mark.parametrize("enlarge", [True, False])
@pytest.mark.parametrize("size", SIZES)
def test_padding_to_a_stride_as_ultralytics_predicts(rng, size, enlarge):
    frame, ratio = noise(rng, *size, 3), min(640 / max(size), math.inf if enlarge else 1)
    height, width = (round(side * ratio) for side in size)
    rows, columns = (640 - height) % 32, (640 - width) % 32

    (image,), _ = Preprocess((640, 640), fit="letterbox", multiple=32, enlarge=enlarge, **OPENCV)(frame)

    assert size != (720, 1280) or image.shape == (384, 640, 3)
    resized = cv2.resize(frame, (width, height))
    assert_array_equal(image, padded(resized, (height + rows, width + columns), rows // 2, columns // 2))


@pytest.mark.parametrize("size", SIZES)
def test_rounding_up_as_ultralytics_validates(rng, size):
    frame, ratio = noise(rng, *size, 3), 640 / max(size)
    height, width = (min(math.ceil(side * ratio), 640) for side in size)
    shape = [math.ceil(side * ratio / 32 + 0.5) * 32 for side in size]
    within = {"rule": "within", "size": 640, "rounding": "ceil", "formula": "factor"}

    (image,), _ = Preprocess(shape, scaling=[within, {"rule": "at_most", "size": 640}], **OPENCV)(frame)

    top, left = round((shape[0] - height) / 2 - 0.1), round((shape[1] - width) / 2 - 0.1)
    assert_array_equal(image, padded(cv2.resize(frame, (width, height)), shape, top, left))


def test_a_list_is_padded_to_its_largest_with_a_mask(backend, rng):
    frames = [noise(rng, 20, 50, 3), noise(rng, 44, 30, 3)]
    options = {"scaling": [{"rule": "cover", "size": 10, "rounding": "floor"}], "anchor": "top_left"}
    inputs = {"x": "pixels", "mask": "pixel_mask", "sizes": "frame_sizes"}
    pre = Preprocess(
        None, multiple=4, pad_normalized=True, like="pillow", mean=MEAN, std=STD, inputs=inputs, **options,
        backend=backend,
    )  # fmt: skip
    expected, mask = np.zeros((2, 3, 16, 28)), np.zeros((2, 16, 28), np.int64)
    for index, size in enumerate([(10, 25), (14, 10)]):
        expected[index, :, : size[0], : size[1]] = normalized(chains.pillow_resize(frames[index], size))
        mask[index, : size[0], : size[1]] = 1

    made = pre.model_inputs(frames, return_tensors="np")

    assert_allclose(made["x"], expected, **FLOAT32)
    assert not (made["x"] * (1 - mask[:, None])).any()
    assert_array_equal(made["mask"], mask, strict=True)
    assert made["sizes"].tolist() == [[20, 50], [44, 30]]


@pytest.mark.parametrize("options", [{"pad_value": np.multiply(MEAN, 255)}, {"pad_normalized": True}])
def test_what_a_box_overhangs_is_the_unrounded_pad(backend, rng, options):
    frame, boxes = noise(rng, 30, 30, 3), [(-30, 0, 30, 30), (40, 40, 50, 50)]
    pre = Preprocess((12, 12), like="opencv", mean=MEAN, std=STD, backend=backend, **options)

    tensor, _ = pre(frame, boxes)

    assert_allclose(tensor[0, :, :, :6], 0, atol=1e-7)
    assert_allclose(tensor[0, :, :, 6:], normalized(cv2.resize(frame, (6, 12))), **FLOAT32)
    assert_allclose(tensor[1], 0, atol=1e-7)


@pytest.mark.parametrize("like", [None, "pillow", "torchvision"])
def test_a_vast_box_builds_weights_only_near_its_frame(rng, monkeypatch, like):
    outputs, stacked = [], Outputs.stacked

    def counted(*arguments):
        outputs.append(arguments[3].sum())
        return stacked(*arguments)

    monkeypatch.setattr(Outputs, "stacked", counted)
    frame = np.full((108, 192, 3), 255, np.uint8)

    (image,), _ = Preprocess((224, 224), like=like, backend="reference", **PIXELS)(
        frame, [(-1e4, -1e4, 1e4, 1e4)]
    )

    assert 0 < sum(outputs) < 40
    # The frame is 2.2 by 1.2 outputs, 141 levels above the pad. Each output is rounded.
    assert (image[..., 0] - 114.0).sum() == pytest.approx(141 * 108 * 192 * (224 / 2e4) ** 2, abs=5)


@pytest.mark.parametrize(
    "name", ["bilinear", "bicubic", pytest.param("lanczos", marks=pytest.mark.current_release)]
)
def test_far_overhangs_equal_torch_on_the_padded_crop(rng, name):
    frame, boxes = noise(rng, 30, 40, 3), [(-300, -90, 200, 420), (-3, 20, 600, 41), (-60, -60, 70, 70)]
    pre = Preprocess((24, 24), filter=name, like="torchvision", backend="reference", **PIXELS)

    for image, box in zip(pre(frame, boxes)[0], boxes, strict=True):
        crop = torch.from_numpy(chains.cropped(frame, box).copy()).permute(2, 0, 1)[None]
        expected = torch.nn.functional.interpolate(crop, (24, 24), mode=name, antialias=True)
        assert_array_equal(image, expected[0].permute(1, 2, 0))


@pytest.mark.parametrize(
    ("method", "antialias"), [("bilinear", True), ("bilinear", False), ("bicubic", True), ("lanczos3", True)]
)
def test_the_default_convention_is_jaxs(rng, method, antialias):
    frame = noise(rng, 50, 31, 3)
    pre = Preprocess(
        (17, 40), filter=method.rstrip("3"), antialias=antialias, layout="NHWC", backend="reference"
    )

    expected = jax.image.resize(frame.astype(np.float32), (17, 40, 3), method, antialias) / 255

    assert_allclose(pre(frame)[0][0], expected, **FILTERED)


def test_tensorflow_2s_grid(backend):
    """`tf.image.resize` casts to float32, and samples at pixel centres."""
    row = np.uint8([[0, 101, 200, 255]])
    options = {"source": "gray", "like": "tflite", "as_float": True, "rescale": 1, "backend": backend}

    assert Preprocess((1, 2), sampling="center", **options)(row)[0].ravel().tolist() == [50.5, 227.5]
    assert Preprocess((1, 2), **options)(row)[0].ravel().tolist() == [0, 200]


@pytest.mark.parametrize(
    ("like", "resize"), [("pillow", chains.pillow_resize), (None, chains.unrounded_resize)]
)
def test_alpha_is_laid_over_the_background(backend, rng, like, resize):
    frame, colour = noise(rng, 40, 61, 4), (255, 9, 130)
    image = Image.fromarray(frame)
    flat = np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, colour), image))[..., :3]
    options = {"fit": "letterbox", "like": like, "background": colour, "backend": backend}
    expected = normalized(chains.letterboxed(resize, flat, (24, 24)), 0, 1)

    for source, given in [("rgb", image), ("rgb", frame), ("bgra", [frame[..., [2, 1, 0, 3]]] * 2)]:
        assert_allclose(Preprocess((24, 24), source=source, **options)(given)[0][-1], expected, **FILTERED)


@pytest.mark.parametrize("channels", [2, 4, 13])
def test_any_number_of_channels(backend, rng, channels):
    frames = [rng.integers(0, 4096, (*size, channels), np.uint16) for size in [(30, 47), (25, 12)]]
    mean, std, pad = rng.random(channels), rng.random(channels) + 0.5, rng.integers(0, 4096, channels)
    options = {"rescale": 1 / 4096, "mean": mean, "std": std, "pad_value": pad, "backend": backend}
    pre = Preprocess((16, 16), fit="letterbox", anchor="top_left", channels=channels, **options)
    expected = np.broadcast_to(pad, (2, 16, 16, channels)).astype(float)
    expected[0, :10] = chains.unrounded_resize(frames[0], (10, 16))
    expected[1, :, :7] = chains.unrounded_resize(frames[1], (16, 7))
    expected = ((expected / 4096 - mean) / std).transpose(0, 3, 1, 2)

    assert_allclose(pre(frames)[0], expected, **FILTERED)
    assert_allclose(pre(frames[0].transpose(2, 0, 1).copy())[0], expected[:1], **FILTERED)
    assert_allclose(pre(gcscale.to_device(frames[0], "HWC"))[0].numpy(), expected[:1], **FILTERED)


def test_bfloat16_and_torchs_dtypes(backend, rng):
    frame = noise(rng, 8, 8, 3)
    expected = torch.from_numpy(frame / 255).permute(2, 0, 1)[None]

    for dtype in (torch.bfloat16, torch.float16):
        pre = Preprocess((8, 8), dtype=dtype, backend=backend)
        assert torch.equal(pre(torch.from_numpy(frame))[0], expected.to(dtype))
        assert torch.equal(pre.model_inputs(Image.fromarray(frame))["pixel_values"], expected.to(dtype))
    assert Preprocess((8, 8), dtype="bfloat16", backend=backend)(frame)[0].dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"size": None}, "scaling"),
        ({"multiple": 32}, "multiple.*letterbox"),
        ({"fit": "center_crop", "enlarge": False}, "enlarge.*letterbox"),
        ({"fit": "letterbox", "anchor": "left"}, "left.*top_left"),
        ({"fit": "letterbox", "scaling": []}, "fit.*scaling"),
        ({"scaling": {"rule": "within"}}, "list"),
        ({"scaling": [{"rule": "inside"}]}, "inside.*within"),
        ({"scaling": [{"rule": "within"}]}, r"scaling\[0\].*size"),
        ({"scaling": [{"rule": "within", "size": 8, "round": "up"}]}, "round.*rounding"),
        ({"scaling": [{"rule": "multiple", "of": 0}]}, "of in scaling"),
        ({"subpixel": True, "like": "opencv"}, "box"),
        ({"channels": 5, "mean": MEAN}, "5 channels"),
        ({"background": 256}, "background"),
        ({"dtype": "int64"}, "labels"),
        ({"scaling": [], "patches": {"size": 4}}, "top_left"),
        ({"inputs": {"grid": "grid_thw"}}, "grid_thw"),
    ],
    ids=str,
)
def test_bad_options_are_named(options, named):
    with pytest.raises(gcscale.GCScaleError, match=named):
        Preprocess(**{"size": (8, 8), **options})
