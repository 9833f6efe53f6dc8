"""Results and gradients, against torch's own and against the transpose of the forward pass."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.nn.functional import interpolate

import gcscale
from gcscale.compat import onnx_resize, torch_interpolate
from gcscale.conventions import NAMES
from tests.axes.support import assert_close, both_ways, noise

LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}
CHANNELS_LAST = {3: torch.contiguous_format, 4: torch.channels_last, 5: torch.channels_last_3d}
MODES = [(rank, mode) for rank in LINEAR for mode in ("nearest", "nearest-exact", "area", LINEAR[rank])]


def transposed_forward(function, tensor):
    """`both_ways`, with the gradient from the dense matrix of an affine function. It takes a batch of one."""
    units = torch.eye(tensor.numel(), dtype=tensor.dtype).reshape(-1, *tensor.shape[1:])
    matrix = (function(units) - function(torch.zeros_like(tensor))).flatten(1).double()
    result = function(tensor)
    return result, both_ways(lambda x: (x.flatten() @ matrix).view_as(result), tensor.double())[1]


@pytest.mark.parametrize(("rank", "mode"), [*MODES, (4, "bicubic")])
def test_seeded_shapes_against_torch_in_float64(rng, device, rank, mode):
    for _ in range(8):
        longest = {3: 300, 4: 40, 5: 12}[rank]
        shape = (rng.integers(1, 3), rng.choice([1, 3, 5]), *rng.integers(3, longest, rank - 2))
        options = {"mode": mode, "antialias": mode.startswith("bi") and bool(rng.random() < 0.5)}
        if "nearest" not in mode and mode != "area":
            options["align_corners"] = bool(rng.random() < 0.3)
        if rng.random() < 0.4:
            options["scale_factor"] = tuple(rng.uniform(0.7, 2.5, rank - 2).tolist())
            options["recompute_scale_factor"] = bool(rng.random() < 0.3)
        else:
            options["size"] = tuple(rng.integers(2, longest, rank - 2).tolist())
        tensor = noise(*shape, dtype=torch.float64)
        if rng.random() < 0.5:
            tensor = tensor.contiguous(memory_format=CHANNELS_LAST[rank])
        theirs = partial(interpolate, **options)

        actual = both_ways(partial(torch_interpolate, **options, backend="reference"), tensor.to(device))

        expected = both_ways(theirs, tensor)
        if "nearest" in mode:  # torch's backward pass does not always pick the pixels that its forward did
            ids = torch.arange(tensor.numel(), dtype=torch.float64).view(shape)
            picks = theirs(torch.empty_like(tensor).copy_(ids)).long()
            expected = expected[0], both_ways(lambda x: x.flatten()[picks], tensor)[1]  # noqa: B023
        assert_close(actual, expected, (shape, options))
        assert actual[0].stride() == expected[0].stride() or 1 in actual[0].shape, (shape, options)


SHAPES = [
    ((2, 5, 9, 11), (31, 24), "bilinear", False),
    ((2, 8, 9, 11), (18, 22), "bilinear", True),
    ((2, 3, 50, 61), (9, 13), "bicubic", False),  # most of the gradient is zero
    ((2, 8, 1, 1), (33, 33), "bilinear", False),  # one long sum
    ((2, 8, 5, 6), (10, 12), "nearest", True),
    ((3, 4, 50), (171,), "linear", False),
    ((1, 2, 5, 6, 7), (11, 13, 12), "trilinear", False),
    ((1, 4, 9, 6, 7), (4, 13, 12), "trilinear", True),
]


def check_against_torch(case, dtype, device, backend):
    shape, size, mode, channels_last = case
    tensor = noise(*shape, dtype=dtype)
    if channels_last:
        tensor = tensor.contiguous(memory_format=CHANNELS_LAST[len(shape)])
    ours = partial(torch_interpolate, size=size, mode=mode, backend=backend)

    actual = both_ways(ours, tensor.to(device))

    assert actual[0].dtype == actual[1].dtype == dtype
    assert_close(actual, both_ways(partial(interpolate, size=size, mode=mode), tensor.double()), case)
    again = both_ways(ours, tensor.to(device))
    assert torch.equal(again[0], actual[0])
    assert torch.equal(again[1], actual[1])


@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_each_backend(backend, case):
    check_against_torch(case, torch.float32, "cpu", backend)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_each_type_is_summed_in_float32_or_better(backend, dtype):
    check_against_torch(SHAPES[6] if dtype is torch.bfloat16 else SHAPES[3], dtype, "cpu", backend)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_cuda_tensors(dtype):
    large = [
        ((2, 256, 1, 1), (64, 64), "bilinear", True),
        ((1, 1, 2, 1100, 1000), (3, 1100, 1000), "area", False),
    ]
    for case in SHAPES + large if dtype in (torch.float32, torch.bfloat16) else SHAPES[5:7]:
        check_against_torch(case, dtype, "cuda", "auto")


def test_a_sum_of_thousands_of_taps(backend):
    tensor = torch.ones(2, 1, 1, dtype=torch.bfloat16, requires_grad=True)

    torch_interpolate(tensor, 4096, mode="linear", backend=backend).sum().backward()

    assert tensor.grad.flatten().tolist() == [4096, 4096]


OPTIONS = [
    *({"filter": name} for name in ("nearest", "bicubic", "lanczos", "area", "box", "hamming")),
    {"antialias": False, "sampling": "align_corners"},
    {"filter": "bicubic", "border": "replicate", "sampling": "top_left"},
    {"filter": "lanczos", "border": "constant", "border_value": (3, -2)},
    {"filter": "bicubic", "box": (5.5, 1, 7, 3.25)},
    *({"like": name} for name in NAMES),
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_gradient_is_the_transpose_of_every_resize(options):
    for dtype, size in ((torch.float64, (4, 17)), (torch.bfloat16, (11, 3))):
        resize = partial(gcscale.resize, size=size, backend="reference", **options)
        tensor = noise(1, 7, 12, 2, dtype=dtype)
        # Arrays take another path, and with some libraries must be float32.
        wide = torch.float32 if "like" in options else torch.float64
        on_arrays = lambda x: torch.from_numpy(resize(x.numpy()))  # noqa: B023, E731

        expected = transposed_forward(on_arrays, tensor.to(wide))

        tolerance = 1e-6 if (dtype, wide) == (torch.float64, torch.float32) else None
        assert_close(both_ways(resize, tensor), expected, dtype, tolerance)


@pytest.mark.parametrize("roi", [[-0.4, 1.3, 1.2, 0.1], [1.5, 0, 2, 1]], ids=["mirrored", "outside"])
def test_crops_that_reach_outside(backend, roi):
    node = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize", "axes": [2, 3]}
    crop = partial(onnx_resize, roi=roi, sizes=[9, 14], extrapolation_value=2.0, **node)
    tensor = noise(1, 2, 6, 7)

    expected = transposed_forward(partial(crop, backend="reference"), tensor)

    assert_close(both_ways(partial(crop, backend=backend), tensor), expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 4), {"size": (5, 3), "layout": "CHW", "border": "constant", "border_value": 4}),
        ((3, 2, 2, 3), {"size": (2, 3, 2), "axes": (3, 0, 1), "filter": "bicubic"}),
        ((5,), {"scale": 1.7, "axes": 0, "filter": "nearest"}),
    ],
    ids=str,
)
def test_gradcheck(device, shape, options):
    resize = partial(gcscale.resize, **options, backend="reference")
    tensor = noise(*shape, dtype=torch.float64, device=device).requires_grad_()

    assert gradcheck(resize, tensor, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(lambda x: resize(x) ** 2, tensor, check_fwd_over_rev=True, fast_mode=True)


def test_deterministic_algorithms_allow_it(device):
    tensor = noise(1, 2, 5, 5)
    expected = both_ways(partial(interpolate, size=9, mode="bicubic"), tensor)
    torch.use_deterministic_algorithms(True)
    try:
        actual = both_ways(partial(torch_interpolate, size=9, mode="bicubic"), tensor.to(device))
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(actual, expected)


@pytest.mark.parametrize("shape", [(2, 2, 3), (2, 2, 3, 3), (2, 2, 3, 3, 3)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_result_can_be_changed_in_place(device, shape, dtype):
    tensor = torch.ones(shape, dtype=dtype, device=device, requires_grad=True)
    backend = "reference" if device == "cpu" else "auto"

    torch_interpolate(tensor, scale_factor=2, backend=backend).relu_().sum().backward()

    assert (tensor.grad == 2 ** (len(shape) - 2)).all()


def test_an_empty_batch(device):
    for shape in ((0, 2, 3, 3), (0, 2, 3, 3, 3)):
        result, grad = both_ways(partial(torch_interpolate, size=5), torch.zeros(shape, device=device))
        assert (result.shape, grad.shape) == ((0, 2, *[5] * (len(shape) - 2)), shape)


def test_nothing_detaches_silently():
    tensor, out = torch.ones(4, 4, 4, requires_grad=True), torch.zeros(2, 2, 4)

    gcscale.resize(tensor, (2, 2), filter="area", out=out, backend="reference").sum().backward()

    assert (tensor.grad == 0.25).all()
    with pytest.raises(gcscale.ArgumentError, match="alpha=True has no gradient"):
        gcscale.resize(tensor, (2, 2), alpha=True)
    with pytest.raises(gcscale.ArgumentTypeError, match="pass a tensor"):
        gcscale.resize(tensor, (2, 2), out=out.detach().numpy())
    with pytest.raises(gcscale.ArgumentTypeError, match="quantization"):
        gcscale.resize(tensor, (2, 2), quantization=(0.5, 0))
    with pytest.raises(gcscale.ArgumentError, match="requires gradients") as refusal:
        gcscale.to_device(tensor)
    assert "detach" not in str(refusal.value)
