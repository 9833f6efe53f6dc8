"""A GPU runs single images of ever new sizes as items, and they get the numbers that any other call gets."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from gcscale.calls import lookup
from gcscale.gpu.memory import BufferPool
from gcscale.gpu.plan.limits import Limits
from tests import oracle
from tests.gles.limited import limited, watching


@pytest.fixture(params=["gles", "host", pytest.param("cuda", marks=pytest.mark.cuda)])
def on_gpu(request, monkeypatch):
    """Runs a function on an array, on a GPU. Also says whether it ran as items."""
    monkeypatch.setenv("GCSCALE_BACKEND", "gles")

    def run(function, array):
        if request.param == "cuda":
            import torch

            tensor = torch.from_numpy(array).cuda()
        elif request.param == "host":
            tensor = array
        else:
            tensor = gcscale.to_device(array, "NHWC"[-array.ndim :])
        with gcscale.profile() as profile:
            result = function(tensor)
        values = result.cpu().numpy() if request.param == "cuda" else np.asarray(result)
        return values, profile.records[-1].variant.startswith("itemised")

    lookup._resizers.clear()  # they remember sizes, and each place's test brings the same ones
    with limited(Limits()):
        yield run


def shapes(rng, count):
    return [(20 + 7 * at, int(rng.integers(2, 120)), 3) for at in range(count)]


@pytest.mark.parametrize(
    ("options", "expect"),
    [
        (
            {"like": "pillow", "filter": "bicubic"},
            lambda a: Image.fromarray(a).resize((31, 18), Image.BICUBIC),
        ),
        (
            {"like": "pillow", "filter": "nearest"},
            lambda a: Image.fromarray(a).resize((31, 18), Image.NEAREST),
        ),
        ({"like": "opencv"}, lambda a: cv2.resize(a, (31, 18))),
    ],
    ids=["pillow", "nearest", "opencv"],
)
def test_resize_gives_the_librarys_bytes(rng, on_gpu, options, expect):
    as_items = []
    for shape in shapes(rng, 12):
        array = rng.integers(0, 256, shape, np.uint8)

        actual, itemised = on_gpu(lambda tensor: gcscale.resize(tensor, (18, 31), **options), array)

        assert_array_equal(actual, np.asarray(expect(array)))
        as_items.append(itemised)
    assert as_items[-1]


def test_a_size_that_comes_again_gets_its_own_plan_and_the_same_bits(rng, on_gpu):
    def resize(tensor):
        return gcscale.resize(tensor, (19, 30))

    for shape in shapes(rng, 7):
        batch = rng.random((2, *shape), np.float32)
        first, itemised = on_gpu(resize, batch)
    again, still_itemised = on_gpu(resize, batch)

    assert itemised and not still_itemised
    assert_array_equal(again, first)
    assert_allclose(first[1], oracle.resize(batch[1].astype(np.float64), (19, 30)), atol=1e-6)  # float32 sums


def test_a_letterbox_of_one_frame_agrees_with_the_oracle_until_its_size_is_settled(rng, on_gpu):
    pre = gcscale.Preprocess((24, 24), fit="letterbox", anchor="top_left", layout="NHWC")
    placer, as_items = gcscale.Preprocess(**pre.settings() | {"backend": "reference"}), []
    for shape in (sizes := shapes(rng, 10)) + sizes[-1:] * 17:
        frame = rng.integers(0, 256, shape, np.uint8)

        actual, itemised = on_gpu(lambda tensor: pre(tensor)[0], frame)

        height, width = placer(frame)[1][0].scaled
        expected = np.full((24, 24, 3), 114.0)
        expected[:height, :width] = oracle.resize(frame.astype(np.float64), (height, width))
        assert_allclose(actual[0], expected / 255, atol=1e-5)  # float32 weights and sums
        as_items.append(itemised)
    assert (as_items[0], as_items[9], as_items[-1]) == (False, True, False)


def test_lists_of_ever_new_sizes_reuse_their_staging(new_devices):
    pre, made = gcscale.Preprocess((4, 4), filter="nearest", backend="gles"), []

    def run(rows):
        frames = [np.full((rows, 300, 3), level, np.uint8) for level in (51, 255)]
        assert_allclose(pre(frames)[0].mean(axis=(1, 2, 3)), [0.2, 1], rtol=1e-6)

    for _ in range(2):
        run(600)
    with watching(BufferPool, _create=lambda _, kind, size_bytes: made.append(size_bytes)):
        for rows in range(320, 600, 35):
            run(rows)

    assert max(made, default=0) < 2 * 320 * 300 * 3


@pytest.mark.parametrize("count", [1, 3])
def test_a_letterbox_of_a_new_size_reports_its_picture(count):
    pre = gcscale.Preprocess((16, 16), fit="letterbox", layout="NHWC")
    with limited(Limits()):
        for rows in range(4, 16):
            tensor, _ = pre(gcscale.to_device(np.zeros((count, rows, 4 * rows, 3), np.uint8), "NHWC"))

            assert tensor.info.valid_region == gcscale.ValidRegion((0, 0, 6, 0), (3, 16, 4, count))
