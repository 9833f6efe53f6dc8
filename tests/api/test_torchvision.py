"""torchvision's tensor classes say what their numbers mean."""

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import gcscale
from gcscale.compat import torch_interpolate


@pytest.mark.current_release  # older ones take legacy nearest for every Mask
@pytest.mark.parametrize("shape", [(30, 41), (1, 30, 41), (5, 30, 4), (2, 3, 30, 41)], ids=str)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.int64], ids=str)
def test_a_mask_keeps_its_labels(rng, shape, dtype):
    mask = tv_tensors.Mask(torch.from_numpy(rng.integers(0, 8, shape) * 16).to(dtype))

    for like, interpolation in [(None, "nearest-exact"), ("torch", "nearest")]:
        result = gcscale.resize(mask, (17, 3), like=like, backend="reference")

        assert type(result) is tv_tensors.Mask
        assert torch.equal(result, v2.Resize((17, 3), v2.InterpolationMode(interpolation))(mask))


def test_an_image_is_channels_first():
    result = gcscale.resize(tv_tensors.Image(torch.ones(3, 9, 4)), (5, 2), backend="reference")

    assert (type(result), result.shape) == (tv_tensors.Image, (3, 5, 2))


def test_coordinates_are_not_resized_as_pixels():
    boxes = tv_tensors.BoundingBoxes(torch.ones(3, 4), format="XYXY", canvas_size=(9, 9))

    with pytest.raises(gcscale.ArgumentTypeError, match="BoundingBoxes"):
        gcscale.resize(boxes, (5, 2))


def test_the_stand_in_for_interpolate_filters_a_mask_as_torch_does():
    mask = tv_tensors.Mask(torch.tensor([[[[0.0, 8.0]]]]))

    result = torch_interpolate(mask, (1, 4), mode="bilinear", backend="reference")

    assert torch.equal(result, torch.nn.functional.interpolate(mask, (1, 4), mode="bilinear"))
