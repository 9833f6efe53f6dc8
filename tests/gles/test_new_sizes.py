"""A GPU runs single images of ever new sizes as items, and they get the numbers that any other call gets."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from gcscale.calls import lookup
from gcscale.gpu.plan.limits import Limits
from tests import oracle
from tests.gles.limited import limited


@pytest.fixture(params=["gles", pytest.param("cuda", marks=pytest.mark.cuda)])
def on_gpu(request):
    """Runs a function on an array that has been moved to a GPU. Also says whether it ran as items."""

    def run(function, array):
        if request.param == "cuda":
            import torch

            tensor = torch.from_numpy(array).cuda()
        else:
            tensor = gcscale.to_device(array, "NHWC"[-array.ndim :])
        with gcscale.profile() as profile:
            result = function(tensor)
        values = result.numpy() if request.param == "gles" else result.cpu().numpy()
        return values, profile.records[-1].variant.startswith("itemised")

    lookup._resizers.clear()  # they remember sizes, and each driver's test brings the same ones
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
    as_items = []
    for shape in (sizes := shapes(rng, 10)) + sizes[-1:] * 17:
        frame = rng.integers(0, 256, shape, np.uint8)

        actual, itemised = on_gpu(lambda tensor: pre(tensor)[0], frame)

        height, width = pre(frame)[1][0].scaled
        expected = np.full((24, 24, 3), 114.0)
        expected[:height, :width] = oracle.resize(frame.astype(np.float64), (height, width))
        assert_allclose(actual[0], expected / 255, atol=1e-5)  # float32 weights and sums
        as_items.append(itemised)
    assert (as_items[0], as_items[9], as_items[-1]) == (False, True, False)
