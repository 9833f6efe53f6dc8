"""The gradient of `Preprocess`."""

import pytest
import torch
from torch.nn.functional import interpolate

import gcscale
from tests.axes.support import assert_close, both_ways, noise

NORMALIZED = {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.5, 2.0), "rescale": 1}
PATCHES = {"size": 2, "merge": 2, "repeat": 2, "order": "tyxc"}


def check_clip_loss(device, backend, dtype):
    pre = gcscale.Preprocess((8, 8), fit="center_crop", filter="bicubic", backend=backend, **NORMALIZED)
    mean, std = (torch.tensor(NORMALIZED[name])[:, None, None] for name in ("mean", "std"))

    def theirs(frames):
        return (interpolate(frames, (8, 12), mode="bicubic", antialias=True)[..., 2:10] - mean) / std

    frames = noise(2, 3, 20, 30, dtype=dtype)
    for _ in range(2):
        actual = both_ways(lambda x: pre(x)[0].mul_(1), frames.to(device))
        assert_close(actual, both_ways(theirs, frames.double()))
    assert_close(both_ways(lambda x: pre.model_inputs(x)["pixel_values"], frames.to(device)), actual)


def test_a_clip_loss_on_each_backend(backend):
    check_clip_loss("cpu", backend, torch.float32)


def test_bfloat16_frames(device):
    check_clip_loss(device, "auto", torch.bfloat16)


@pytest.mark.parametrize(
    ("shapes", "settings", "selection"),
    [
        ([(2, 9, 14, 3)], {"fit": "letterbox", "pad_value": 0.5, "source": "bgr", "layout": "NHWC"}, {}),
        ([(9, 14, 4)], {"source": "rgba", "rotate": 90}, {}),
        ([(2, 9, 14)], {"source": "gray", "like": "opencv"}, {}),
        ([(2, 6, 9, 14)], {"channels": 6, "mean": 0, "std": (1, 2, 3, 4, 5, 6)}, {}),
        ([(3, 9, 14), (12, 5, 3)], {"fit": "letterbox", "pad_value": 0, "rotate": 270}, {}),
        ([(2, 3, 9, 14)], {"fit": "letterbox", "pad_value": 0}, {"flip": [True, False]}),
        ([(3, 9, 14)], {"pad_value": 1}, {"boxes": [[-3, 1, 6, 8], [6, 0, 13, 12], [20, 20, 24, 24]]}),
        ([(3, 9, 14)], {"patches": PATCHES, "scaling": [], "anchor": "top_left", "pad_value": 0}, {}),
    ],
    ids=["letterbox", "turned", "gray", "bands", "list", "flip", "boxes", "patches"],
)
def test_the_gradient_is_the_transpose(device, shapes, settings, selection):
    """The call is affine, so its change along any direction is known from the forward pass alone."""
    backend = "reference" if device == "cpu" else "auto"
    pre = gcscale.Preprocess((8, 12), **NORMALIZED | settings, backend=backend)
    frames = [noise(*shape, device=device).requires_grad_() for shape in shapes]
    run = lambda listed: pre(listed if len(listed) > 1 else listed[0], **selection)[0]  # noqa: E731
    upstream = noise(*run(frames).shape, device=device, seed=1).requires_grad_()

    grads = torch.autograd.grad(run(frames), frames, upstream, create_graph=True)

    directions = [noise(*shape, device=device, seed=2) for shape in shapes]
    change = run(directions) - run([torch.zeros_like(each) for each in directions])
    slope = sum((grad * each).sum() for grad, each in zip(grads, directions, strict=True))
    assert slope.item() == pytest.approx((change * upstream).sum().item(), abs=1e-3)
    assert_close(torch.autograd.grad(slope, upstream)[0], change)


def test_what_has_no_gradient_raises():
    frame = torch.ones(9, 14, 3, requires_grad=True)
    pre = gcscale.Preprocess((4, 4), backend="reference")

    with pytest.raises(gcscale.ArgumentError, match="overlap"):
        pre(frame, [[0, 0, 5, 5], [4, 4, 9, 9]])
    with pytest.raises(gcscale.ArgumentError, match="drop out"):
        pre(frame, out=torch.empty(1, 3, 4, 4))
    with pytest.raises(gcscale.ArgumentTypeError, match="uint8 has no gradient"):
        gcscale.Preprocess((4, 4), dtype="uint8", rescale=1, backend="reference")(frame)
    with pytest.raises(gcscale.ArgumentError, match="requires gradients"):
        next(pre.stream([frame]))


def test_a_compiled_loss_has_the_same_gradient():
    pre = gcscale.Preprocess((4, 4), backend="reference")
    loss = lambda frames: pre(frames.sin())[0].square()  # noqa: E731

    actual = both_ways(torch.compile(loss, backend="aot_eager"), noise(1, 3, 9, 14))

    assert_close(actual, both_ways(loss, noise(1, 3, 9, 14)))
