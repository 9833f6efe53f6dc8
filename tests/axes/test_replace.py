"""`replace_interpolate`, on models that know nothing of gcscale."""

from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, interpolate
from torch.utils.checkpoint import checkpoint

import gcscale
from gcscale.compat import replace_interpolate
from tests.axes.support import assert_close, both_ways, noise


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.head = nn.Conv2d(3, 8, 4, stride=4), nn.Conv2d(16, 5, 1)
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), nn.ReLU(inplace=True))

    def forward(self, images):
        features = self.up(self.down(images))
        context = interpolate(features.mean((2, 3), keepdim=True), features.shape[2:], mode="bilinear")
        return interpolate(self.head(torch.cat([features, context], 1)), images.shape[2:], mode="bilinear")


def train(device, block):
    torch.manual_seed(0)
    model, images = Segmenter().to(device), noise(2, 3, 24, 20, device=device)
    labels, losses = images[:, :2].argmax(1), []
    for _ in range(4):
        with block, torch.backends.cudnn.flags(enabled=False):  # whose TF32 would hide small differences
            losses.append(cross_entropy(model(images), labels))
            grads = torch.autograd.grad(losses[-1], list(model.parameters()))
        for parameter, grad in zip(model.parameters(), grads, strict=True):
            parameter.detach().sub_(grad)
    return torch.stack(losses), *model.parameters()


def test_a_model_trains_alike_both_ways(device):
    with gcscale.profile() as profile:
        actual = train(device, replace_interpolate(always=True))

    assert len(profile.records) == 4 * 3 * 2  # steps, resizes, and forward and backward
    assert actual[0][-1] < actual[0][0]
    assert_close(actual, train(device, nullcontext()))


def is_taken(tensor, *arguments, always=False, **options):
    with gcscale.profile() as profile, replace_interpolate(always=always):
        interpolate(tensor, *arguments, **options)
    return bool(profile.records)


def test_what_stays_with_torch(device):
    small = noise(1, 2, 4, 4, device=device)

    assert is_taken(noise(1, 128, 64, 64, device=device), scale_factor=2, mode="bilinear")
    assert not is_taken(small, 8, mode="bilinear")
    assert is_taken(small, 8, mode="bilinear", always=True)
    assert is_taken(small.double(), 8, always=True) == (device == "cpu")
    assert not is_taken(small.to("meta"), 8, always=True)
    with pytest.raises(NotImplementedError, match="trilinear mode needs 5D input"):
        is_taken(small, 8, mode="trilinear", always=True)
    with gcscale.profile() as profile:
        interpolate(small, 800)
    assert not profile.records


@pytest.mark.parametrize("mode", ["bilinear", "area"])
def test_a_checkpoint_that_is_recomputed_outside_the_block(device, mode):
    def layer(x):
        return interpolate(x.sin(), 9, mode=mode).square()

    def replaced(x):
        with replace_interpolate(always=True):
            return checkpoint(layer, x, use_reentrant=False)

    tensor = noise(1, 2, 5, 6, device=device)
    assert_close(both_ways(replaced, tensor), both_ways(layer, tensor))


@pytest.mark.cuda
def test_torchs_cuda_kernel_picks_the_pixels_that_are_taken_from_it(rng):
    for before, after in rng.integers(1, 400, (40, 2)).tolist():
        ramp = torch.arange(float(before), device="cuda").expand(1, 1, 2, before)
        with replace_interpolate(always=True):
            actual = interpolate(ramp, (2, after))
        assert torch.equal(actual, interpolate(ramp, (2, after))), (before, after)


def test_a_compiled_model(device):
    model, tensor = nn.Upsample(scale_factor=2, mode="bilinear"), noise(1, 2, 5, 6, device=device)
    compiled = torch.compile(lambda x: model(x).sin(), fullgraph=True, backend="aot_eager")

    with gcscale.profile() as profile, replace_interpolate(always=True):
        actual = both_ways(compiled, tensor)

    assert len(profile.records) == 2
    assert_close(actual, both_ways(lambda x: model(x).sin(), tensor))
