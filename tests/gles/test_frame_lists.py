"""Lists of device tensors and changing boxes, on the paths that reuse what the last call made."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gcscale
from gcscale import Preprocess
from gcscale.gpu.plan.limits import Limits
from tests.gles.limited import limited
from tests.preprocess import chains
from tests.preprocess.chains import PIXELS, noise

SIZE = (9, 12)
SMALL = Limits(storage_block_bytes=1 << 20)


@pytest.fixture(params=["GCTensor", pytest.param("torch", marks=pytest.mark.cuda)])
def upload(request):
    if request.param == "GCTensor":
        return lambda array, layout="HWC": gcscale.to_device(array, layout)
    import torch

    return lambda array, layout=None: torch.from_numpy(np.ascontiguousarray(array)).cuda()


def downloaded(tensor):
    return tensor.numpy() if isinstance(tensor, gcscale.GCTensor) else tensor.cpu().numpy()


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_other_tensors_of_the_same_shapes_give_their_own_pixels(rng, upload, layout):
    pre, shapes = Preprocess(SIZE, like="pillow", **PIXELS), [(20, 31), (7, 5), (40, 9), (33, 33)]

    for order in (shapes, shapes, shapes[::-1], [(1, 8), *shapes]):
        frames = [noise(rng, *shape, 3) for shape in order]
        tensors = [upload(each if layout == "HWC" else each.transpose(2, 0, 1), layout) for each in frames]
        for _ in range(2):
            assert_array_equal(downloaded(pre(tensors)[0]), [chains.pillow_resize(f, SIZE) for f in frames])


def test_any_number_of_boxes_writes_just_their_images(rng, upload):
    pre, frame = Preprocess(SIZE, like="pillow-10", **PIXELS), noise(rng, 60, 60, 3)
    tensor = upload(frame)

    for count in (33, 36, 35, 33, 1):  # the first four share a launch
        corners = rng.integers(0, 30, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(5, 9, (count, 2))])
        expected = [chains.pillow_resize(chains.cropped(frame, box), SIZE) for box in boxes]
        assert_array_equal(downloaded(pre(tensor, boxes)[0]), expected)


def test_boxes_on_tensors_like_the_last_ones_are_still_checked_and_placed(rng, upload):
    pre, out = (
        Preprocess(SIZE, fit="letterbox", like="pillow", **PIXELS),
        upload(noise(rng, 1, *SIZE, 3), "NHWC"),
    )

    for box in [(0, 0, 30, 10), (5, 5, 9, 25), (-4, 3, 20, 44)]:
        frame = noise(rng, 40, 40, 3)
        tensor, (placement,) = pre(upload(frame), [box], out=out)

        assert tensor is out and placement.box == box
        assert_array_equal(
            downloaded(out)[0], chains.letterboxed(chains.pillow_resize, chains.cropped(frame, box), SIZE)
        )
    with pytest.raises(gcscale.GCScaleError, match="out has shape"):
        pre(upload(frame), [box, box], out=out)


def test_a_list_with_an_odd_one_out_is_refused(rng):
    pre, good = Preprocess(SIZE), gcscale.to_device(noise(rng, 8, 8, 3))
    closed = gcscale.to_device(noise(rng, 8, 8, 3))
    pre([good, closed])
    closed.close()

    for other, words in [
        (closed, "closed"),
        (gcscale.to_device(noise(rng, 8, 8, 3).astype(np.float32)), "frame 1 is float32"),
        (gcscale.to_device(noise(rng, 8, 8, 4)), "frame 1"),
    ]:
        with pytest.raises(gcscale.GCScaleError, match=words):
            pre([good, other])


@pytest.mark.cuda
def test_out_may_not_overlap_any_frame_of_a_list():
    import torch

    out = torch.zeros(2, *SIZE, 3, dtype=torch.uint8, device="cuda")

    with pytest.raises(gcscale.GCScaleError, match="overlaps"):
        Preprocess(SIZE, **PIXELS)([torch.zeros_like(out[0]), out[1]], out=out)


def test_tables_that_outgrow_a_binding_are_replaced_and_boxes_still_share_a_dispatch(rng):
    frame = noise(rng, 200, 200, 3)
    with limited(SMALL) as gpu:
        pre, tensor = (
            Preprocess((24, 24), fit="letterbox", like="pillow-10", **PIXELS),
            gcscale.to_device(frame),
        )
        counts = []
        for _ in range(60):
            boxes, before = np.hstack([np.zeros((20, 2)), rng.integers(8, 200, (20, 2))]), gpu.dispatches
            pre(tensor, boxes)[0].numpy()
            counts.append(gpu.dispatches - before)

    assert np.median(counts[30:]) == 1
