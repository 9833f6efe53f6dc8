"""Tensors of patches, against cutting up Pillow's result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gcscale
from gcscale import Preprocess
from gcscale.core.derived.patch_plan import PatchPlan
from tests.preprocess import chains
from tests.preprocess.chains import FLOAT32, MEAN, STD, noise, normalized

SCALING = [{"rule": "within", "size": 24}]
SCALED = [(10, 24), (24, 13)]  # neither is whole patches


def cut(frame, size, flip, merge=1, repeat=1, order="ctyx", **_):
    resized = chains.pillow_resize(frame, size)[:, :: -1 if flip else 1]
    rows, columns = (-(-side // (4 * merge)) for side in size)
    image = normalized(chains.cropped(resized, (0, 0, 4 * merge * columns, 4 * merge * rows)))
    squares = image.reshape(3, 1, rows, merge, 4, columns, merge, 4).repeat(repeat, axis=1)
    return np.einsum(f"ctRryKkx->RKrk{order}", squares).reshape(-1, 48 * repeat)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {"merge": 2, "repeat": 2},
        {"order": "yxct", "count": 30},
        {"order": "yxct", "repeat": 2},
        {"flat": False},
    ],
    ids=str,
)
def test_patches_are_stored_in_their_order(backend, rng, layout, on_device):
    frames, flips = [noise(rng, 21, 50, 3), noise(rng, 60, 33, 3)], [False, True]
    options = {"anchor": "top_left", "like": "pillow", "mean": MEAN, "std": STD, "backend": backend}
    pre = Preprocess(None, scaling=SCALING, patches={"size": 4, **layout}, **options)
    expected = [cut(*each, **layout) for each in zip(frames, SCALED, flips, strict=True)]

    tensor, placements = pre(list(map(gcscale.to_device, frames)) if on_device else frames, flip=flips)

    if "count" in layout:
        expected = np.stack([np.pad(each, ((0, 30 - len(each)), (0, 0))) for each in expected])
    else:
        expected = np.concatenate(expected).reshape(
            (-1, 3, 4, 4) if "flat" in layout else (-1, expected[0].shape[1])
        )
    assert_allclose(np.asarray(tensor), expected, **FLOAT32)
    assert placements[0].size == ((16, 24) if "merge" in layout else (12, 24))


def test_a_gpu_stores_whole_pictures_as_patches(rng, monkeypatch):
    """Thousands of items, one for each patch, would take the host longer than the GPU takes."""
    frames, layout = [noise(rng, 21, 50, 3), noise(rng, 60, 33, 3)], {"merge": 2, "repeat": 2}
    options = {"anchor": "top_left", "like": "pillow", "mean": MEAN, "std": STD, "dtype": "float16"}
    pre = Preprocess(None, scaling=SCALING, patches={"size": 4, **layout}, **options)
    pre(list(map(gcscale.to_device, frames)))  # a trial of the shader does ask for them
    monkeypatch.delattr(PatchPlan, "_cut")

    tensor, _ = pre(list(map(gcscale.to_device, frames[::-1])))

    expected = [cut(frame, size, False, **layout) for frame, size in zip(frames, SCALED, strict=True)]
    assert_allclose(tensor.numpy(), np.concatenate(expected[::-1]), rtol=2**-11, atol=2e-6)


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ({"size": 14, "merge": 2, "repeat": 2}, "float32"),
        ({"size": 16, "order": "yxct"}, "float32"),
        ({"size": 70, "order": "tcxy"}, "float16"),  # taller than a tile, and transposed
        ({"size": 9, "merge": 3, "order": "tyxc"}, "uint8"),
    ],
    ids=str,
)
def test_the_cpu_stores_whole_pictures_as_patches(rng, monkeypatch, layout, dtype):
    """From frames that lie each way, one of them wide enough to be made in strips."""
    wide, turned = noise(rng, 20, 2500, 3), noise(rng, 150, 100, 3).swapaxes(0, 1)
    frames = [wide, turned, turned[::-1], noise(rng, 3, 95, 130).transpose(1, 2, 0)]
    options = {"anchor": "top_left", "like": "pillow", "patches": layout, "dtype": dtype, "rescale": 1}
    options["scaling"] = [{"rule": "pixel_range", "least": 1, "most": 9000, "multiple": 1}]
    flips = [True, True, False, False]
    expected, _ = Preprocess(None, backend="reference", **options)(frames, flip=flips)
    monkeypatch.delattr(PatchPlan, "_cut")

    tensor, _ = Preprocess(None, backend="cpu", **options)(frames, flip=flips)

    assert_allclose(tensor, expected, rtol=2**-11 if dtype == "float16" else 0, atol=2e-6)


def test_too_many_patches_are_refused(rng):
    pre = Preprocess(None, scaling=[], anchor="top_left", patches={"size": 4, "count": 5})

    with pytest.raises(gcscale.ArgumentError, match="image 1 has 6 patches"):
        pre([noise(rng, 8, 8, 3), noise(rng, 8, 9, 3)])
