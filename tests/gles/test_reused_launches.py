"""A call that takes the dispatches of an earlier one still resizes its own boxes of its own frame."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gcscale
from gcscale.gpu import transfer
from gcscale.gpu.device import get_device
from tests.gles.limited import watching
from tests.gles.test_expansion import boxes_of
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, FLOAT32, MEAN, STD, noise, normalized

SIZE, PAD = (24, 24), (3, 114, 255)


@pytest.fixture(params=["gles", pytest.param("cuda", marks=pytest.mark.cuda)])
def driver(request):
    return request.param


@pytest.mark.parametrize(("fit", "like"), [("stretch", None), ("letterbox", None), ("stretch", "pillow")])
def test_new_boxes_of_new_frames(rng, driver, fit, like):
    pre = gcscale.Preprocess(SIZE, fit=fit, like=like, pad_value=PAD, mean=MEAN, std=STD, backend=driver)
    resize, tolerance = (chains.pillow_resize, FLOAT32) if like else (chains.unrounded_resize, FILTERED)
    sides, loads, calls = boxes_of(rng, 34, 90), [], 24
    sides -= np.tile(sides[:, :2], 2)

    with watching(type(get_device(driver)), load=lambda *_: loads.append(1)):
        for call in range(calls):  # 33 boxes and 34 share a shape of dispatch
            frame, count = noise(rng, 200, 200, 3), 33 + call % 2
            boxes = rng.permutation(sides[:count]) + np.tile(rng.integers(0, 110, (count, 2)), 2)

            for image, box in zip(pre(frame, boxes)[0], boxes, strict=True):
                expected = chains.FITS[fit](resize, chains.cropped(frame, box, PAD), SIZE, PAD)
                assert_allclose(image, normalized(expected), **tolerance, err_msg=f"{call}: {box}")

    assert len(loads) < calls / 2


def test_boxes_that_take_two_plans_upload_their_frame_once(rng, driver):
    pre, frame = gcscale.Preprocess(SIZE, like="pillow", backend=driver), noise(rng, 200, 200, 3)
    boxes, uploads = [(0, 0, 30, 190), (0, 0, 190, 30)], []  # Pillow takes their passes in other orders

    with watching(transfer, upload_operand=lambda *_: uploads.append(1)):
        for _ in range(3):
            pre(frame, boxes)

    assert len(uploads) == 3
