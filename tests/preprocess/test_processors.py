"""`from_processor` beside the libraries themselves, on photographs that are not its probes."""

import json

import numpy as np
import pytest
import skimage.data
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from torchvision import transforms as v1
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2

import gcscale
from gcscale import Preprocess
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, STD

PHOTOS = [Image.fromarray(skimage.data.rocket()), Image.fromarray(skimage.data.chelsea()[:, 100:301])]
TENSORS = [v1.functional.pil_to_tensor(photo) for photo in PHOTOS]
SMALL = {"size": {"shortest_edge": 48, "longest_edge": 80}}


def assert_same_inputs(ours, theirs, **tolerance):
    assert set(ours) == set(theirs)
    for key, expected in theirs.items():
        if isinstance(expected, list):
            assert ours[key] == expected
        else:
            assert (ours[key].dtype, ours[key].shape) == (expected.dtype, expected.shape), key
            assert_allclose(ours[key], expected, err_msg=key, **tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CLIPImageProcessor", {}),
        ("ConvNextImageProcessorPil", {"size": {"shortest_edge": 56}}),
        ("DetrImageProcessor", SMALL),
        ("SamImageProcessor", {"size": {"longest_edge": 64}, "pad_size": {"height": 64, "width": 64}}),
        ("Qwen2VLImageProcessor", {"size": {"shortest_edge": 56**2, "longest_edge": 140**2}}),
        ("Siglip2ImageProcessor", {"max_num_patches": 30}),
    ],
)
def test_transformers_processors(name, options):
    processor = getattr(transformers, name)(**options)
    settings = json.loads(json.dumps(Preprocess.from_processor(processor).settings()))
    expected = processor(PHOTOS, return_tensors="pt")

    for frames in (PHOTOS, TENSORS):
        assert_same_inputs(Preprocess(**settings).model_inputs(frames), expected, **FLOAT32)


def test_each_library_rounds_its_crop_its_own_way():
    clip = Preprocess.from_processor(transformers.CLIPImageProcessor())
    compose = Preprocess.from_processor(v1.Compose([v1.Resize(224), v1.CenterCrop(224), v1.ToTensor()]))

    assert [pre(PHOTOS[0])[1][0].left for pre in (clip, compose)] == [-55, -56]  # of 427 by 640


@pytest.mark.current_release
def test_alpha_is_laid_over_white():
    processor, logo = transformers.BitImageProcessorPil(), skimage.data.logo()[:200, :300].copy()
    logo[..., 3] = np.arange(300) % 256
    expected = processor(Image.fromarray(logo), return_tensors="pt")

    pre = Preprocess.from_processor(processor)

    for frame in (Image.fromarray(logo), logo):
        assert_same_inputs(pre.model_inputs(frame), expected, **FLOAT32)


def test_a_preset_filters_images_and_tensors_as_it_does_itself():
    preset = ResNet50_Weights.IMAGENET1K_V2.transforms()
    pre = Preprocess.from_processor(preset)

    assert_allclose(pre(PHOTOS)[0], torch.stack([preset(photo) for photo in PHOTOS]), **FLOAT32)
    levels = (pre(TENSORS)[0] - torch.stack([preset(each) for each in TENSORS])).abs() * 255 * min(STD)
    assert levels.max() < 1.01 and (levels > 0.01).float().mean() < 1e-3  # float32 sums can tip a half


@pytest.mark.parametrize(
    ("steps", "frames"),
    [
        (
            [v2.ToImage(), v2.Resize(40, max_size=55), v2.CenterCrop(41), v2.ToDtype(torch.float32, True)],
            PHOTOS,
        ),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.Resize(30, antialias=False), v1.CenterCrop(36)], PHOTOS),
        (
            [v1.Lambda(lambda image: image.convert("RGB")), v1.CenterCrop(250), v1.Resize(32), v1.ToTensor()],
            PHOTOS,
        ),
        ([v2.Resize((30, 41)), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)], TENSORS),
        ([v1.Resize((30, 41)), v1.Normalize(MEAN, STD)], [each / 255 for each in TENSORS]),
    ],
)
def test_torchvision_compositions(steps, frames):
    transform = v2.Compose(steps)

    tensor, _ = Preprocess.from_processor(transform)(frames)

    assert_allclose(tensor, torch.stack([transform(frame) for frame in frames]), **FILTERED)


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_torchvision_is_not_torch(backend, name):
    mode, options = v1.InterpolationMode(name), {"filter": name, "layout": "CHW", "backend": backend}

    new, old, on_cuda = (
        gcscale.resize(TENSORS[1], (37, 50), like=like, **options)
        for like in ("torchvision", "torchvision-v1", "torchvision-cuda")
    )

    assert torch.equal(new, v2.Resize((37, 50), mode)(TENSORS[1]))
    errors = (old.int() - v1.Resize((37, 50), mode)(TENSORS[1])).abs()
    assert errors.max() <= 1 and errors.float().mean() < 1e-3  # float32 sums can tip a half
    errors = (on_cuda.int() - old).abs()
    assert errors.max() <= 1 and errors.float().mean() < 1e-2  # and so can coordinates


def test_keywords_override_what_was_proved():
    processor = transformers.ViTImageProcessor()
    pre = Preprocess.from_processor(processor, size=(30, 40), source="bgr", dtype=torch.float16)

    tensor, _ = pre(TENSORS[1].flip(0))

    expected = processor(PHOTOS[1], size={"height": 30, "width": 40}, return_tensors="pt")["pixel_values"]
    assert_allclose(tensor, expected.half(), atol=2**-11)


def test_floats_are_refused_where_only_bytes_were_proved():
    pre = Preprocess.from_processor(v1.Compose([v1.Resize(32), v1.ToTensor()]))

    with pytest.raises(gcscale.ArgumentTypeError, match=r"float32.*uint8"):
        pre(TENSORS[0] / 255)


class ShiftedCrop(transformers.CLIPImageProcessor):
    def center_crop(self, image, size, **_):
        return v2.functional.center_crop(image, [size.height, size.width])


class Brighter(transformers.CLIPImageProcessor):
    def rescale_and_normalize(self, *arguments):
        return super().rescale_and_normalize(*arguments) + 0.1


class Blurred(transformers.CLIPImageProcessor):
    def resize(self, image, *arguments, **options):
        return super().resize(v2.functional.gaussian_blur(image, [3, 3]), *arguments, **options)


class PaddedWithOnes(transformers.PI0ImageProcessor):
    def pad(self, images, **options):
        return super().pad(images, fill_value=1, **options)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (ShiftedCrop, "ShiftedCrop: the crop offset differs"),
        (Brighter, "normalisation"),
        (Blurred, "the resize"),
        (PaddedWithOnes, "the padding"),
        (transformers.LlavaNextImageProcessor, "LlavaNextImageProcessor.*tiles"),
        (lambda: transformers.Gemma3ImageProcessor(do_pan_and_scan=True), "do_pan_and_scan"),
        (lambda: v2.RandomResizedCrop(32), "RandomResizedCrop.*random"),
        (lambda: v2.Compose([v2.Resize(32), v2.GaussianBlur(3)]), "GaussianBlur"),
        (lambda: v1.Compose([v1.ToTensor(), v1.Lambda(lambda x: x[:, 1:])]), "output size"),
        (lambda: "facebook/dinov2-small", "str; pass a transformers image processor"),
    ],
)
def test_what_differs_is_refused_by_name(make, named):
    with pytest.raises(gcscale.GCScaleError, match=named):
        Preprocess.from_processor(make())
