"""Short side, centre crop and normalisation, against torchvision."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torchvision import transforms

from gcscale import Preprocess
from tests.preprocess.chains import FLOAT32, MEAN, PIXELS, STD, noise

# Odd and even margins, which torchvision rounds to even; both orientations; growing; unchanged.
SIZES = [(75, 100), (100, 75), (64, 67), (64, 69), (69, 64), (21, 13), (64, 64), (333, 97)]


@pytest.mark.parametrize(("size", "short_side"), [((56, 56), 64), ((48, 48), None), ((71, 50), 64)])
def test_equals_torchvision_on_pillow_images(backend, rng, size, short_side):
    steps = [transforms.Resize(short_side or size[0]), transforms.CenterCrop(size), transforms.ToTensor()]
    chain = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])
    pre = Preprocess(
        size,
        fit="center_crop",
        short_side=short_side,
        like="pillow",
        pad_value=0,
        mean=MEAN,
        std=STD,
        backend=backend,
    )
    images = [Image.fromarray(noise(rng, *each, 3)) for each in SIZES]
    expected = np.stack([chain(image) for image in images])

    assert_allclose(np.concatenate([pre(image)[0] for image in images]), expected, **FLOAT32)
    assert_allclose(pre(images)[0], expected, **FLOAT32)


def test_equals_torchvision_on_uint8_tensors(backend, rng):
    from torchvision.transforms import v2

    frame = torch.from_numpy(noise(rng, 3, 101, 150))
    pre = Preprocess(
        (56, 56), fit="center_crop", short_side=64, like="torch", antialias=True, backend=backend
    )

    tensor, _ = pre(frame)

    assert isinstance(tensor, torch.Tensor)
    assert_allclose(tensor[0], v2.CenterCrop(56)(v2.Resize(64)(frame)) / 255, **FLOAT32)


def test_pixels_that_are_cropped_away_are_not_read(backend):
    frame = np.full((40, 200, 3), np.nan, np.float32)
    frame[:, 70:130] = 255

    tensor, _ = Preprocess((20, 20), fit="center_crop", layout="NHWC", backend=backend)(frame)

    assert_allclose(tensor, 1, **FLOAT32)


def test_with_no_short_side_the_frame_just_covers_the_input(rng):
    pre = Preprocess((20, 40), fit="center_crop", backend="reference")

    _, placements = pre([noise(rng, 100, 100, 3), noise(rng, 10, 100, 3)])

    assert [(each.scaled, each.top, each.left) for each in placements] == [
        ((40, 40), -10, 0),
        ((20, 200), 0, -80),
    ]


@pytest.mark.parametrize("mode", ["L", "P", "1", "LA", "RGBA", "CMYK"])
def test_pillow_images_are_converted_to_rgb(rng, mode):
    image = Image.fromarray(noise(rng, 30, 40, 4)).convert("RGB" if mode == "CMYK" else "RGBA").convert(mode)
    pre = Preprocess((11, 13), like="pillow", backend="reference", **PIXELS)
    expected = np.asarray(
        (image.convert("RGBA") if mode == "P" else image).convert("RGB").resize((13, 11), 2)
    )

    assert_array_equal(pre(image)[0][0], expected)
    assert_array_equal(pre([noise(rng, 5, 5, 3), image])[0][1], expected)
