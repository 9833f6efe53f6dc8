"""Models' processors on CUDA tensors, beside the processors themselves on the same tensors."""

import numpy as np
import pytest

from gcscale import Preprocess

pytestmark = pytest.mark.cuda
SIZES = [(427, 640), (333, 211), (90, 77)]


@pytest.mark.parametrize("model", ["CLIP", "Detr", "Sam", "Siglip2", "Qwen2VL"])
def test_inputs_stay_on_the_device_and_agree(torch, rng, model):
    import transformers

    processor = getattr(transformers, f"{model}ImageProcessor")()
    photos = [torch.from_numpy(rng.integers(0, 256, (3, *size), "uint8")) for size in SIZES]
    on_gpu = [photo.cuda() for photo in photos]
    level = 1 / 255 / min(processor.image_std)

    ours = Preprocess.from_processor(processor).model_inputs(on_gpu)
    pinned = Preprocess.from_processor(processor, like="torchvision").model_inputs(on_gpu)

    theirs, on_cpu = (processor(each, return_tensors="pt") for each in (on_gpu, photos))
    assert set(ours) == set(theirs)
    for key, value in ours.items():
        assert value.is_cuda and (value.dtype, value.shape) == (theirs[key].dtype, theirs[key].shape)
        errors = (value.cpu() - theirs[key].cpu()).abs()
        # Both round float32 sums to bytes, and noise has many near a half.
        assert errors.max() <= 1.01 * level and (errors > 0.01 * level).float().mean() < 0.02
        np.testing.assert_allclose(pinned[key].cpu(), on_cpu[key], rtol=0, atol=2e-6)


def test_labels_follow_their_images(torch, rng):
    pre = Preprocess((24, 24), fit="letterbox")
    labels = [torch.from_numpy(rng.integers(-(2**62), 2**62, size)) for size in SIZES]
    _, placements = pre([np.zeros((*size, 3), np.uint8) for size in SIZES], flip=[True, False, True])

    placed = pre.place_masks([each.cuda() for each in labels], placements, fill=-100)

    assert placed.is_cuda and torch.equal(placed.cpu(), pre.place_masks(labels, placements, fill=-100))
