"""Inputs with two readings are refused by name, and pads are in the frames' own units."""

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torchvision import tv_tensors

import gcscale
from gcscale import Preprocess
from tests.preprocess.chains import MEAN, PIXELS, STD, noise


@pytest.mark.parametrize(
    ("source", "chroma"),
    [("i420", [(54, 96)] * 2), ("nv12", [(54, 192)]), ("nv21", [(54, 96, 2)]), ("nv12", [(54, 96)] * 2)],
)
@pytest.mark.parametrize("kind", [tuple, list])
def test_planes_are_not_taken_for_frames(rng, source, chroma, kind):
    planes = kind(noise(rng, *shape) for shape in [(108, 192), *chroma])

    with pytest.raises(gcscale.ArgumentError, match=r"Planes\(y, u.*frame\[None\]"):
        Preprocess((8, 8), source=source)(planes)


def test_frames_with_the_shapes_of_planes_can_be_passed(rng):
    frames = [noise(rng, *shape) for shape in [(108, 192), (54, 96), (54, 96)]]
    pre = Preprocess((8, 8), source="i420", like="opencv", backend="reference", **PIXELS)

    tensor, _ = pre([frame[None] for frame in frames])

    expected = [cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420), (8, 8)) for frame in frames]
    assert_array_equal(tensor, expected)


@pytest.mark.parametrize(
    "given", [np.asarray, torch.from_numpy, lambda v: [v, v], lambda v: v[None], lambda v: v[..., None]]
)
def test_padded_i420_is_refused(rng, given):
    view = noise(rng, 36, 512)[:, :456]

    with pytest.raises(gcscale.ArgumentError, match=r"Planes.from_buffer.*\(24, 456\).*512, 256.*OpenCV"):
        Preprocess((8, 8), source="i420")(given(view))


def test_a_palette_mask_is_not_read_as_colours():
    labels = np.uint8([[0, 1, 2, 3]])
    mask = Image.fromarray(labels).convert("P")
    pre = Preprocess((1, 4), source="gray", filter="nearest", backend="reference", **PIXELS)
    assert pre(mask)[0].ravel().tolist() == [0, 1, 2, 3]  # with a gray ramp, the readings agree

    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])

    for frames in (mask, [labels, mask]):
        with pytest.raises(gcscale.ArgumentError, match=r"indices.*np.asarray.*convert\('L'\)"):
            pre(frames)


def test_a_torchvision_mask_is_not_blended():
    mask = tv_tensors.Mask(torch.zeros(4, 4, dtype=torch.uint8))

    with pytest.raises(gcscale.ArgumentError, match=r"labels.*nearest"):
        Preprocess((2, 2), source="gray")(mask)


@pytest.mark.parametrize(("dtype", "rescale"), [("float32", 1), ("float16", 1), ("uint16", 1 / 65535)])
def test_the_default_pad_is_for_8_bits_only(dtype, rescale):
    wide, square = np.zeros((4, 8, 3), dtype), np.zeros((8, 8, 3), dtype)
    pre = Preprocess((4, 4), fit="letterbox", rescale=rescale, backend="reference")

    assert not pre(square)[0].any()
    for arguments in ([wide], [[square, wide]], [square, [(-2, 0, 6, 8)]]):
        with pytest.raises(gcscale.ArgumentError, match="pad_value"):
            pre(*arguments)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_the_default_pad_serves_frames_that_are_divided_by_255(dtype):
    tensor, _ = Preprocess((4, 4), fit="letterbox", backend="reference")(np.zeros((4, 8, 3), dtype))

    assert_allclose(tensor[0, :, 0], 114 / 255)


@pytest.mark.parametrize("like", ["opencv", "pillow"])
def test_a_pad_of_the_mean_is_zero(backend, rng, like):
    pad, frame = np.multiply(MEAN, 255), noise(rng, 20, 40, 3)
    pre = Preprocess((24, 24), fit="letterbox", like=like, pad_value=pad, mean=MEAN, std=STD, backend=backend)

    for tensor, _ in (pre(frame), pre([frame, frame[:10]])):
        assert_allclose(tensor[:, :, :6], 0, atol=1e-7)  # float64 rounding only
