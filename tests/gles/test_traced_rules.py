"""A GPU with doubles writes other libraries' tables by the steps of their rules, and gives their numbers.

Only CUDA does that for users. Desktop GL has doubles too, so the same shaders are run there.
"""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from gcscale import GCKernelLibrary, Preprocess
from gcscale.conventions import resolve
from gcscale.core.convention import Source
from gcscale.core.kernel_info import Request
from gcscale.core.store.table_formula import TableWriter, find_writing
from gcscale.cuda.compiler import compile_kernel
from gcscale.gles.interop.user_context import device_of
from gcscale.gpu.plan.itemised.expansion import _program_for
from gcscale.gpu.plan.variant import Math, Variant, Walk
from gcscale.preprocess import planner
from tests.gles import user_gl

SIZE, FRAME = (24, 40), (150, 170, 3)


@pytest.fixture(
    params=[pytest.param("gles", marks=pytest.mark.mesa), pytest.param("cuda", marks=pytest.mark.cuda)]
)
def crop_on_gpu(request, monkeypatch):
    """Runs a `Preprocess` on a GPU, and checks that the rules' steps ran there."""

    def run(options, frame, boxes):
        pre = Preprocess(SIZE, layout="NHWC", rescale=1, backend=request.param, **options)
        if request.param == "cuda":
            tensor, placements = pre(frame, boxes)
        else:
            on_device, placements = pre(gcscale.to_device(frame, "HWC", context=context), boxes)
            tensor = on_device.numpy()
        assert any(variant.runs_rules for variant in loaded)
        return tensor, placements

    loaded, kernel_for = [], GCKernelLibrary.kernel_for
    monkeypatch.setattr(
        GCKernelLibrary, "kernel_for", lambda self, each: loaded.append(each) or kernel_for(self, each)
    )
    if request.param == "cuda":
        yield run
        return
    monkeypatch.setitem(planner._WRITERS, "gles", planner._WRITERS["cuda"])
    with user_gl.opened("desktop") as context:
        device = device_of(context)
        profile = replace(device.limits.profile, quick_integer_products=False)
        device.limits, device.verdicts = replace(device.limits, es_shaders=False, profile=profile), None
        yield run


def boxes_inside(rng, count=40):
    """With some that keep their size, and some too short for any filter's taps."""
    lengths = np.vstack([rng.integers(3, 150, (count, 2)), rng.integers(1, 9, (4, 2)), (40, 24), (40, 9)])
    corners = rng.integers(0, 150 - lengths + 1)
    return np.hstack([corners, corners + lengths])


def by_pillow(kind):
    return lambda crop, size: np.asarray(Image.fromarray(crop).resize(size[::-1], kind))


def by_opencv(kind):
    return lambda crop, size: cv2.resize(crop, size[::-1], interpolation=kind)


def by_torch(mode, antialias):
    def resize(crop, size):
        tensor = torch.from_numpy(crop.copy()).permute(2, 0, 1)[None]
        result = torch.nn.functional.interpolate(tensor, size, mode=mode, antialias=antialias)
        return result[0].permute(1, 2, 0).numpy()

    return resize


@pytest.mark.parametrize(
    ("options", "dtype", "library"),
    [
        ({"like": "pillow"}, "uint8", by_pillow(Image.BILINEAR)),
        ({"like": "pillow", "filter": "bicubic", "fit": "center_crop"}, "uint8", by_pillow(Image.BICUBIC)),
        ({"like": "pillow", "filter": "lanczos"}, "uint8", by_pillow(Image.LANCZOS)),
        ({"like": "pillow", "filter": "nearest"}, "uint8", by_pillow(Image.NEAREST)),
        ({"like": "opencv"}, "uint8", by_opencv(cv2.INTER_LINEAR)),
        ({"like": "torch", "antialias": True}, "uint8", by_torch("bilinear", True)),
        ({"like": "torch", "filter": "bicubic"}, "uint8", by_torch("bicubic", False)),
        ({"like": "torch", "antialias": True, "fit": "center_crop"}, "float32", by_torch("bilinear", True)),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else None,
)
def test_boxes_get_the_librarys_numbers(rng, crop_on_gpu, options, dtype, library):
    frame, boxes = rng.integers(0, 256, FRAME).astype(dtype), boxes_inside(rng)

    tensor, placements = crop_on_gpu({"fit": "letterbox", "pad_value": 0, **options}, frame, boxes)

    for image, (left, top, right, bottom), place in zip(tensor, boxes, placements, strict=True):
        whole = library(frame[top:bottom, left:right], place.scaled)
        expected = whole[max(-place.top, 0) :, max(-place.left, 0) :][:24, :40]
        actual = image[max(place.top, 0) :, max(place.left, 0) :][: len(expected), : expected.shape[1]]
        assert_allclose(actual, expected, rtol=0, atol=0 if dtype == "uint8" else 1e-3)  # float32 sums to 255


@pytest.mark.parametrize(
    ("options", "library"),
    [({"like": "pillow"}, by_pillow(Image.BILINEAR)), ({"like": "opencv"}, by_opencv(cv2.INTER_LINEAR))],
    ids=["pillow", "opencv"],
)
def test_boxes_that_overhang_get_the_bytes_of_a_padded_frame(rng, crop_on_gpu, options, library):
    frame, corners = rng.integers(0, 256, FRAME, np.uint8), rng.integers(-90, 180, (40, 2))
    boxes = np.hstack([corners, corners + rng.integers(3, 120, (40, 2))])

    tensor, _ = crop_on_gpu({"pad_value": 9, **options}, frame, boxes)

    padded = np.pad(frame, [(200, 200), (200, 200), (0, 0)], constant_values=9)
    for image, (left, top, right, bottom) in zip(tensor, boxes + 200, strict=True):
        assert_array_equal(image, library(padded[top:bottom, left:right], SIZE))


def test_boxes_with_fractions_get_pillows_bytes(rng, crop_on_gpu):
    frame, corners = rng.integers(0, 256, FRAME, np.uint8), rng.uniform(0, 60, (40, 2))
    boxes = np.vstack([np.hstack([corners, corners + rng.uniform(0.5, 90, (40, 2))]), (0, 0, 170, 150)])

    tensor, _ = crop_on_gpu({"like": "pillow", "filter": "bicubic", "subpixel": True}, frame, boxes)

    for image, box in zip(tensor, boxes, strict=True):
        assert_array_equal(image, Image.fromarray(frame).resize(SIZE[::-1], Image.BICUBIC, tuple(box)))


@pytest.mark.parametrize(
    ("like", "filter"), [("pillow", "lanczos"), ("opencv", "bilinear"), ("torch", "bicubic")]
)
def test_nvrtc_compiles_the_steps(like, filter):
    convention = resolve(like)
    info = convention.kernel_info(Request(gcscale.InterpolationPolicy(filter)))
    recipe = convention.recipe(info, Source(333, 517, 3, gcscale.DataType.U8, True), SIZE)
    writing = find_writing(recipe.x, recipe.y, (TableWriter.STEPS,), False)
    variant = _program_for(Variant(math=Math.FIXED, walk=Walk.EITHER, y_taps=6), writing.traced)

    assert compile_kernel("expand_tables.comp", variant.options, 90).startswith(b"\x7fELF")
