"""Every image processor of the installed transformers, timm's transforms, and public models."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import timm
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from transformers.image_processing_utils import BaseImageProcessor

import gcscale
from gcscale import Preprocess
from gcscale.preprocess.geometry import parse_geometry
from tests.preprocess.chains import FILTERED, FLOAT32
from tests.preprocess.test_processors import assert_same_inputs

pytestmark = pytest.mark.models
PHOTOS = [
    Image.fromarray(getattr(skimage.data, name)()) for name in ("rocket", "chelsea", "coffee", "retina")
]
PHOTOS.append(PHOTOS[2].crop((180, 0, 441, 400)))
REQUIRED = "CLIP Siglip Siglip2 Bit ConvNext Detr Sam Segformer DPT Qwen2VL"  # DINOv2 uses Bit's


def processors():
    """Each class that can be made with its defaults."""
    for path in sorted(Path(transformers.models.__path__[0]).glob("*/image_processing_*.py")):
        module = import_module(f"transformers.models.{path.parent.name}.{path.stem}")
        for kind in list(vars(module).values()):
            own = isinstance(kind, type) and kind.__module__ == module.__name__
            if own and issubclass(kind, BaseImageProcessor) and not kind.__name__.startswith("TimmWrapper"):
                yield kind()


@pytest.fixture(scope="module")
def walked():
    """The settings of each processor that is taken, and the error of each that is refused."""
    taken, refused = [], []
    for processor in processors():
        try:
            taken.append((processor, json.loads(json.dumps(Preprocess.from_processor(processor).settings()))))
        except gcscale.ArgumentError as error:
            refused.append((processor, str(error)))
    return taken, refused


def test_most_classes_are_taken_and_the_rest_refused_by_name(walked):
    taken, refused = walked
    names = {type(processor).__name__ for processor, _ in taken}

    assert len([name for name in names if not name.endswith("Pil")]) >= 90
    assert names >= {f"{model}ImageProcessor{end}" for model in REQUIRED.split() for end in ("", "Pil")}
    assert all(type(processor).__name__ in message for processor, message in refused)


def test_every_class_that_is_taken_agrees_on_photographs(walked):
    for processor, settings in walked[0]:
        pre, level = Preprocess(**settings), settings["rescale"] / np.min(settings["std"])
        # Two processors round sums that they make in another way, and can tip a half.
        tips = settings["like"] in ("torchvision-v1", "tflite")
        for photo in (PHOTOS[0], PHOTOS[-1]):
            expected = processor([photo], return_tensors="pt")
            expected = {"pixel_values": expected} if isinstance(expected, torch.Tensor) else expected
            assert_same_inputs(pre.model_inputs([photo]), expected, rtol=0, atol=(0.01 + tips) * level)


def test_size_rules_agree_on_hundreds_of_sizes(walked, monkeypatch, rng):
    class ResizedError(Exception):
        pass

    def stop(image, size, *_, **__):
        raise ResizedError(tuple(size))

    monkeypatch.setattr("torchvision.transforms.v2.functional.resize", stop)
    sizes = np.concatenate(
        [rng.integers(100, 4000, (100, 2)), rng.integers(33, 1400, (200, 2)), [[500, 500]]]
    )
    compared = 0
    for processor, settings in walked[0]:
        if getattr(processor, "backend", None) != "torchvision" or not settings["like"].startswith("torch"):
            continue
        geometry = parse_geometry(settings)
        for height, width in sizes.tolist():
            expected = (height, width)
            try:
                processor([torch.empty(3, height, width, dtype=torch.uint8, device="meta")])
            except ResizedError as error:
                (expected,) = error.args
            except ValueError:  # too narrow for this model
                continue
            scaled = geometry.place(np.array([[width], [height]])).scaled[::-1, 0]
            assert tuple(scaled) == expected or not all(expected), (type(processor), height, width)
            compared += 1
    assert compared > 80 * 290


@pytest.mark.parametrize("backend", ["pil", "torchvision"])
@pytest.mark.parametrize(
    ("name", "kind", "output"),
    [
        ("facebook/detr-resnet-50", "AutoModelForObjectDetection", "logits"),
        ("facebook/dinov2-small", "AutoModel", "pooler_output"),
        ("microsoft/resnet-50", "AutoModelForImageClassification", "logits"),
    ],
)
def test_public_models_give_equal_outputs(name, kind, output, backend):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)
    model = getattr(transformers, kind).from_pretrained(name).eval()
    pre = Preprocess.from_processor(processor)

    assert_same_inputs(pre.model_inputs(PHOTOS), processor(PHOTOS, return_tensors="pt"), **FLOAT32)
    with torch.no_grad():
        ours, theirs = (
            model(**pre.model_inputs(PHOTOS[:2])),
            model(**processor(PHOTOS[:2], return_tensors="pt")),
        )
    # The inputs differ in the last bit of float32, and a deep network multiplies that. The outputs reach 10.
    assert_allclose(ours[output], theirs[output], rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"crop_mode": "center", "interpolation": "bicubic"},
        {"crop_mode": "center", "input_size": (3, 40, 56)},
        {"crop_mode": "squash", "crop_border_pixels": 3},
        {"crop_mode": "border", "crop_pct": 0.95},
    ],
    ids=str,
)
def test_timms_crop_modes(options):
    transform = timm.data.create_transform(**{"input_size": 56, **options})

    tensor, _ = Preprocess.from_processor(transform)(PHOTOS)

    assert_allclose(tensor, torch.stack([transform(photo) for photo in PHOTOS]), **FLOAT32)


def test_a_timm_model_gives_equal_outputs():
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = torch.stack([transform(photo) for photo in PHOTOS])

    for processor in (transform, transformers.AutoImageProcessor.from_pretrained("timm/resnet18.a1_in1k")):
        tensor = Preprocess.from_processor(processor).model_inputs(PHOTOS)["pixel_values"]

        assert_allclose(tensor, expected, **FLOAT32)
        with torch.no_grad():
            assert_allclose(model(tensor), model(expected), **FILTERED)
