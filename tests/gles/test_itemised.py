"""Crops and lists of tensors, by the variants and the memory that a GPU gets."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale import DataType, GCKernelLibrary, GCTensor, Preprocess, TensorInfo
from gcscale.gles.device import get_device
from gcscale.gpu.plan.profile import shipped_profile
from tests.gles.limited import FLOOR, limited
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, MEAN, PIXELS, STD, noise, normalized
from tests.preprocess.test_crops import AWKWARD, PAD, SIZE, random_boxes

LARGE = replace(FLOOR, invocations=1024, sized_integers=True, profile=shipped_profile("nvidia"))


@pytest.fixture(params=[FLOOR, LARGE], ids=["small", "large"])
def gpu(request):
    with limited(request.param) as usage:
        yield usage


@pytest.mark.parametrize("fit", ["stretch", "letterbox"])
def test_boxes_that_grow_shrink_and_overhang_share_one_program(gpu, rng, fit):
    pre = Preprocess(SIZE, fit=fit, pad_value=PAD, mean=MEAN, std=STD, backend="gles")
    frame = noise(rng, 90, 120, 3)
    on_device = gcscale.to_device(frame)
    pre(on_device, [(0, 0, 20, 10)])[0].numpy()
    programs = set(GCKernelLibrary.get())
    pre(on_device, [(-1, 0, 20, 10)])[0].numpy()  # a stretch needs tables written only once a box overhangs
    assert {each.name for each in set(GCKernelLibrary.get()) - programs} <= {"expand_tables"}
    compilations = GCKernelLibrary.get().compilations

    for boxes in (AWKWARD, random_boxes(rng, 60)):
        dispatches = gpu.dispatches
        tensor = pre(on_device, boxes)[0].numpy()

        assert gpu.dispatches == dispatches + 2  # one writes the tables, and one resizes
        for image, box in zip(tensor, boxes, strict=True):
            expected = chains.FITS[fit](chains.unrounded_resize, chains.cropped(frame, box, PAD), SIZE, PAD)
            assert_allclose(image, normalized(expected), **FILTERED, err_msg=str(box))
    assert GCKernelLibrary.get().compilations == compilations


@pytest.mark.parametrize(("name", "flag"), [("bilinear", cv2.INTER_LINEAR), ("nearest", cv2.INTER_NEAREST)])
@pytest.mark.parametrize("source", ["nv12", "nv21", "i420"])
def test_boxes_of_a_yuv_frame_equal_opencv(gpu, rng, source, name, flag):
    frame, boxes = noise(rng, 135, 120), [*AWKWARD, (1, 3, 49, 51), *random_boxes(rng, 20)]
    rgb = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{source.upper()}"))
    pre = Preprocess(SIZE, filter=name, like="opencv", source=source, pad_value=PAD, backend="gles", **PIXELS)

    tensor, _ = pre(frame, boxes)

    expected = [cv2.resize(chains.cropped(rgb, box, PAD), SIZE, interpolation=flag) for box in boxes]
    assert_array_equal(tensor, expected)


@pytest.mark.parametrize(("first", "walk"), [((0, 0, 9, 9), "ring"), ((0, 0, 110, 85), "direct")])
@pytest.mark.parametrize("source", ["rgb", "nv12"])
def test_the_first_boxes_choose_the_walk_and_any_others_still_equal_opencv(gpu, rng, source, first, walk):
    frame = noise(rng, 90, 120, 3) if source == "rgb" else noise(rng, 135, 120)
    rgb = frame if source == "rgb" else cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    boxes = [*AWKWARD, (0, 0, 120, 90), *random_boxes(rng, 20)]
    pre = Preprocess(SIZE, like="opencv", source=source, pad_value=PAD, backend="gles", **PIXELS)
    pre(frame, [first])

    with gcscale.profile() as profile:
        tensor, _ = pre(frame, boxes)

    assert any(f"itemised {walk}" in record.variant for record in profile.records)
    assert_array_equal(tensor, [cv2.resize(chains.cropped(rgb, box, PAD), SIZE) for box in boxes])


def test_antialiased_boxes_of_a_yuv_frame_equal_opencv_then_pillow(gpu, rng):
    frame, boxes = noise(rng, 135, 120), [*AWKWARD, *random_boxes(rng, 20)]
    rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
    pre = Preprocess(SIZE, like="pillow", source="nv12", pad_value=PAD, mean=MEAN, std=STD, backend="gles")

    tensor, _ = pre(frame, boxes)

    expected = [normalized(chains.pillow_resize(chains.cropped(rgb, box, PAD), SIZE)) for box in boxes]
    assert_allclose(tensor, expected, **chains.FLOAT32)


def test_the_first_box_may_miss_the_frame(gpu, rng):
    pre = Preprocess(SIZE, pad_value=PAD, backend="gles", **PIXELS)

    tensor, _ = pre(noise(rng, 90, 120, 3), [(-99, -99, -9, -9)])

    assert (tensor == PAD).all()


def expected_batch(frames):
    return [normalized(chains.unrounded_resize(frame, SIZE)) for frame in frames]


def test_a_list_of_tensors_takes_one_dispatch_and_sees_what_they_hold_now(gpu, rng):
    pre = Preprocess(SIZE, mean=MEAN, std=STD)
    frames = [noise(rng, *size, 3) for size in rng.integers(1, 100, (40, 2))]
    tensors = list(map(gcscale.to_device, frames))
    assert_allclose(pre(tensors)[0].numpy(), expected_batch(frames), **FILTERED)
    assert gpu.dispatches == 1

    frames[3], frames[7] = (noise(rng, *frames[at].shape) for at in (3, 7))
    tensors[3].write(frames[3])
    assert_allclose(pre(tensors)[0].numpy()[3], expected_batch(frames)[3], **FILTERED)
    tensors[7] = gcscale.to_device(frames[7])
    assert_allclose(pre(tensors)[0].numpy(), expected_batch(frames), **FILTERED)

    tensors[0].close()
    with pytest.raises(gcscale.ArgumentError, match="closed"):
        pre(tensors)


def test_a_list_may_lie_in_several_buffers(rng):
    frames = [noise(rng, *size, 3) for size in [*rng.integers(20, 60, (24, 2)), (200, 150)]]

    with limited(replace(FLOOR, storage_block_bytes=1 << 20)) as usage:
        tensors = list(map(gcscale.to_device, frames))
        tensor = Preprocess(SIZE, mean=MEAN, std=STD)(tensors)[0].numpy()

    assert 2 < usage.dispatches == len({each.buffer.whole for each in tensors}) < 10
    assert_allclose(tensor, expected_batch(frames), **FILTERED)


def test_tensors_that_share_slabs_keep_their_own_bytes_and_give_all_back(rng):
    memory = get_device().memory
    with limited(replace(FLOOR, storage_block_bytes=4 << 20)):
        in_use, alive = memory.live_bytes - memory.idle_bytes, {}
        for step in range(400):
            size = int(rng.integers(1, 40_000))
            alive[step] = GCTensor(TensorInfo((1, size), DataType.U8))
            alive[step].write(np.full((1, size), step % 251, np.uint8))
            if len(alive) > 30:
                del alive[rng.choice(list(alive))]

        assert all((tensor.numpy() == step % 251).all() for step, tensor in alive.items())
        assert memory.live_bytes - memory.idle_bytes - in_use < 3 * 30 * 45_000  # holes are reused
        alive.clear()
        gcscale.synchronize()
        assert memory.live_bytes - memory.idle_bytes <= in_use
