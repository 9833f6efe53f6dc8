"""The kinds of frame and of `out`, and bad arguments."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from gcscale import Preprocess
from tests.preprocess import chains
from tests.preprocess.chains import FILTERED, MEAN, STD, noise, normalized

SIZE, BOXES = (24, 24), [(3, 4, 50, 31), (-5, 20, 30, 45)]


@pytest.fixture
def pre(backend):
    return Preprocess(SIZE, fit="letterbox", mean=MEAN, std=STD, backend=backend)


def cases(rng):
    """Frames, boxes and the tensor, for a batch, for crops and for mixed sizes."""
    batch, small = noise(rng, 2, 40, 61, 3), noise(rng, 13, 9, 3)
    for frames, boxes, pictures in [
        (batch, None, batch),
        (batch[0], BOXES, [chains.cropped(batch[0], box) for box in BOXES]),
        ([batch[1], small], None, [batch[1], small]),
    ]:
        yield (
            frames,
            boxes,
            [normalized(chains.letterboxed(chains.unrounded_resize, one, SIZE)) for one in pictures],
        )


def converted(frames, convert):
    return list(map(convert, frames)) if isinstance(frames, list) else convert(frames)


def planar_on_device(frames):
    return gcscale.to_device(np.moveaxis(frames, -1, -3), "NCHW"[-frames.ndim :])


def test_device_tensors_stay_on_the_device(pre, rng):
    for frames, boxes, expected in cases(rng):
        for convert in (gcscale.to_device, planar_on_device):
            tensor, _ = pre(converted(frames, convert), boxes)

            assert isinstance(tensor, gcscale.GCTensor)
            assert_allclose(tensor.numpy(), expected, **FILTERED)


@pytest.mark.parametrize("frames_on_device", [False, True])
def test_out(pre, rng, frames_on_device):
    for frames, boxes, expected in cases(rng):
        frames = converted(frames, gcscale.to_device) if frames_on_device else frames
        whole = np.zeros((2, 3, 24, 30), np.float32)
        view, on_device = whole[..., 3:27], gcscale.to_device(np.zeros((2, 3, *SIZE), np.float32), "NCHW")

        assert pre(frames, boxes, out=view)[0] is view
        assert pre(frames, boxes, out=on_device)[0] is on_device
        assert_allclose(view, expected, **FILTERED)
        assert_allclose(on_device.numpy(), expected, **FILTERED)
        assert not whole[..., :3].any() and not whole[..., 27:].any()


def test_torch_tensors_in_either_layout(pre, rng):
    for frames, boxes, expected in cases(rng):
        for convert in (torch.from_numpy, lambda frame: torch.from_numpy(frame).movedim(-1, -3).contiguous()):
            tensor, _ = pre(converted(frames, convert), boxes and torch.tensor(boxes))

            assert isinstance(tensor, torch.Tensor)
            assert_allclose(tensor, expected, **FILTERED)


def test_a_yuv_device_tensor(rng):
    pre, frame = (
        Preprocess(SIZE, fit="letterbox", source="nv12", mean=MEAN, std=STD, backend="gles"),
        noise(rng, 60, 62),
    )

    assert_array_equal(pre(gcscale.to_device(frame))[0].numpy(), pre(frame)[0])
    assert_array_equal(pre(gcscale.to_device(frame), BOXES)[0].numpy(), pre(frame, BOXES)[0])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"size": (0, 5)}, "size"),
        ({"size": (10**6, 10**6)}, "limit"),
        ({"fit": "pad"}, "pad.*letterbox"),
        ({"short_side": 30}, "center_crop"),
        ({"fit": "center_crop", "short_side": 0}, "short_side"),
        ({"source": "yuv"}, "yuv.*nv12"),
        ({"matrix": "rec709"}, "rec709.*bt709"),
        ({"order": "gbr"}, "gbr"),
        ({"mean": (1, 2)}, "mean"),
        ({"std": (1, 0, 1)}, "std"),
        ({"rescale": float("nan")}, "rescale"),
        ({"dtype": "float64"}, "float64"),
        ({"dtype": "uint8"}, "quantization.*rescale=1"),
        ({"quantization": (0.1, 0)}, "float32"),
        ({"dtype": "int8", "quantization": (0.1, 200)}, "200"),
        ({"layout": "HWC"}, "HWC"),
        ({"like": "opencv", "antialias": True}, "antialias"),
        ({"backend": "metal"}, "metal"),
    ],
    ids=str,
)
def test_bad_options_are_named(options, named):
    with pytest.raises(gcscale.GCScaleError, match=named):
        Preprocess(**{"size": SIZE, **options})


RGB = np.zeros((8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("options", "arguments", "named"),
    [
        ({}, {"frames": RGB[..., 0]}, r"\(8, 8\).*rgb"),
        ({}, {"frames": RGB[:0]}, "0 by 8"),
        ({}, {"frames": RGB.astype(np.int64)}, "int64"),
        ({}, {"frames": "photo.jpg"}, "str"),
        ({}, {"frames": Image.new("I;16", (8, 8))}, "I;16"),
        ({}, {"frames": [RGB, RGB.astype(np.float32)]}, "frame 1"),
        ({}, {"frames": [RGB, RGB[:0]]}, "frame 1"),
        ({}, {"frames": [RGB, RGB], "boxes": BOXES}, "one frame"),
        ({}, {"frames": RGB, "boxes": np.zeros((2, 5))}, r"\(2, 5\)"),
        ({}, {"frames": RGB, "out": np.zeros((3, 24, 24), np.float32)}, "shape"),
        ({}, {"frames": RGB, "boxes": BOXES, "out": np.zeros((2, 3, 24, 24))}, "float64"),
        ({"source": "gray"}, {"frames": RGB}, "colour"),
        ({"source": "nv12"}, {"frames": RGB[..., 0]}, "3/2"),
        ({"source": "nv12"}, {"frames": np.zeros((6, 5), np.uint8)}, "even"),
        ({"source": "nv12"}, {"frames": np.zeros((6, 4), np.uint16)}, "uint16"),
        ({"pad_value": 300}, {"frames": RGB}, "300"),
        ({"fit": "center_crop"}, {"frames": np.zeros((1, 10**5, 3), np.uint8)}, "limit"),
    ],
)
def test_bad_calls_are_named(options, arguments, named):
    with pytest.raises(gcscale.GCScaleError, match=named):
        Preprocess(SIZE, backend="reference", **options)(**arguments)


def test_a_channels_first_device_batch_is_read_where_it_lies(rng):
    pre = Preprocess(SIZE, fit="letterbox", source="bgr", mean=MEAN, std=STD, pad_value=(1, 90, 200))
    batch = noise(rng, 2, 3, 40, 3)  # the same shape in both layouts
    for layout, pictures in (("NHWC", batch), ("NCHW", batch.transpose(0, 2, 3, 1))):
        frames = gcscale.to_device(batch, layout)

        with gcscale.profile() as profile:
            tensor, _ = pre(frames)

        assert len(profile.records) == 1
        assert_allclose(tensor.numpy(), pre(pictures)[0], **FILTERED)


def test_an_rgb_image_stays_opaque_beside_arrays_with_alpha():
    merged = Image.merge("RGB", [Image.new("L", (8, 8), level) for level in (10, 20, 30)])  # it pads with 0
    pre = gcscale.Preprocess((2, 2), background=255, rescale=1, backend="reference")

    tensor, _ = pre([merged, np.zeros((8, 8, 4), np.uint8)])

    assert tensor[:, :, 0, 0].tolist() == [[10, 20, 30], [255, 255, 255]]
