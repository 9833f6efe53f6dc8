import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import gcscale
from gcscale.compat import torch_interpolate
from tests.conventions.samples import FLOAT_TOLERANCE, assert_agree, noise, photograph, random_factors, shapes

MODES = {
    "nearest": {"mode": "nearest"},
    "nearest-exact": {"mode": "nearest-exact"},
    "bilinear": {"mode": "bilinear"},
    "bicubic": {"mode": "bicubic"},
    "bilinear-antialias": {"mode": "bilinear", "antialias": True},
    "bicubic-antialias": {"mode": "bicubic", "antialias": True},
    "lanczos": {"mode": "lanczos", "antialias": True},
    "area": {"mode": "area"},
}


def modes(*names):
    return [pytest.param(name, marks=[pytest.mark.current_release] * (name == "lanczos")) for name in names]


def compared(tensor, backend, **options):
    actual, expected = torch_interpolate(tensor, **options, backend=backend), interpolate(tensor, **options)
    for memory_format in (torch.contiguous_format, torch.channels_last):
        assert actual.is_contiguous(memory_format=memory_format) == expected.is_contiguous(
            memory_format=memory_format
        )
    return actual, expected, (tensor.shape, tensor.stride(), options)


def tensor_of(pixels, channels_last=True):
    tensor = torch.from_numpy(pixels[None].copy()).permute(0, 3, 1, 2)
    return tensor if channels_last else tensor.contiguous()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("mode", modes(*MODES))
def test_random_shapes_and_factors(rng, mode, dtype):
    if (mode, dtype) == ("area", "uint8"):
        with pytest.raises(gcscale.ArgumentTypeError, match="uint8"):
            torch_interpolate(torch.zeros(1, 1, 4, 4, dtype=torch.uint8), 2, mode="area")
        return

    def cases():
        for before, after in shapes(rng):
            options = dict(MODES[mode])
            if mode.startswith("bi") and rng.random() < 0.3:
                options["align_corners"] = True
            if rng.random() < 0.4 and min(before) > 9:
                options |= {"scale_factor": random_factors(rng), "recompute_scale_factor": rng.random() < 0.3}
            else:
                options["size"] = (after[0], max(after[1], 2))  # torch is wrong at width 1; see below
            tensor = tensor_of(noise(rng, (*before, rng.integers(1, 6)), dtype), rng.random() < 0.5)
            yield compared(tensor, "reference", **options)

    tolerance = {"uint8": 0, "float32": FLOAT_TOLERANCE, "float64": 1e-9}[dtype]
    assert_agree(cases(), 0 if "nearest" in mode else tolerance)


@pytest.mark.parametrize("mode", modes(*list(MODES)[1:-1]))
def test_photograph(backend, mode):
    assert_agree([compared(tensor_of(photograph()), backend, size=(224, 224), **MODES[mode])])


@pytest.mark.parametrize("mode", ["bilinear", "area"])
def test_float_planes_on_each_backend(rng, backend, mode):
    tensor = torch.from_numpy(noise(rng, (2, 5, 19, 23), "float32"))
    assert_agree([compared(tensor, backend, scale_factor=1.7, mode=mode)], FLOAT_TOLERANCE)


def test_byte_weights_get_the_places_that_torch_gives_them(rng):
    """Near a ratio of 1 the largest cubic weight is on the edge between 14 and 15 places."""
    assert_agree(
        compared(tensor_of(noise(rng, (8, width + 1, 3))), "reference", size=(8, width), mode="bicubic")
        for width in range(100, 400, 4)
    )


def test_the_two_nearest_kernels(rng):
    """A factor of 1.01 keeps the height: the kernel for small or channels-last tensors then copies."""
    tensor = tensor_of(noise(rng, (60, 200, 4)))
    tensors = [tensor, tensor.contiguous(), tensor[:, :3], tensor[..., :150], tensor[..., :50].contiguous()]
    assert_agree(compared(each, "reference", scale_factor=1.01) for each in tensors)


def test_views_give_torchs_memory_format(rng):
    last = torch.from_numpy(noise(rng, (2, 9, 8, 3), "float32")).permute(0, 3, 1, 2)
    views = [
        last,
        last[0][None],
        last[:, :1],
        last[..., 1:, 2:],
        last.transpose(2, 3),
        last[:1].expand(3, -1, -1, -1),
    ]
    assert_agree((compared(view, "reference", size=5, mode="bilinear") for view in views), FLOAT_TOLERANCE)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision(rng, dtype):
    tensor = tensor_of(noise(rng, (19, 23, 3), "float32")).to(dtype)

    actual = torch_interpolate(tensor, [30, 11], mode="bilinear", backend="reference")

    assert actual.dtype is dtype
    # Half a unit in the last place, for values below 1.
    expected = interpolate(tensor.float(), (30, 11), mode="bilinear")
    assert_agree([(actual.float(), expected, dtype)], torch.finfo(dtype).eps / 4 + FLOAT_TOLERANCE)


def test_like_torch_has_torchs_defaults():
    pixels = photograph()
    for like, filter, mode in [
        ("torch", "bilinear", "bilinear"),
        ("torch", "nearest", "nearest"),
        ("torch-exact", "nearest", "nearest-exact"),
    ]:
        actual = gcscale.resize(pixels, scale=0.37, like=like, filter=filter, backend="reference")
        expected = interpolate(tensor_of(pixels), scale_factor=0.37, mode=mode)[0].permute(1, 2, 0)
        np.testing.assert_array_equal(actual, expected)


def test_width_one_is_right_where_torch_is_not():
    rows = torch.arange(4.0)[:, None].expand(1, 1, 4, 4)

    actual = torch_interpolate(rows, (2, 1), mode="bilinear", antialias=True, backend="reference")

    np.testing.assert_allclose(actual.flatten(), [5 / 7, 16 / 7], atol=FLOAT_TOLERANCE)


def test_an_empty_batch():
    assert torch_interpolate(torch.zeros(0, 3, 8, 8), 4, backend="reference").shape == (0, 3, 4, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": torch.zeros(8, 8)}, "3-D"),
        ({"input": torch.zeros(1, 1, 8), "mode": "linear", "antialias": True}, "4-D"),
        ({"mode": "trilinear"}, "trilinear"),
        ({"align_corners": False}, "align_corners"),
        ({"antialias": True}, "antialias"),
        ({"mode": "area", "antialias": True}, "antialias"),
        ({"mode": "lanczos"}, "antialias"),
        ({"scale_factor": 2}, "exactly one"),
        ({"size": None}, "exactly one"),
        ({"size": (4, 4, 4)}, "size"),
        ({"size": None, "scale_factor": -1}, "scale_factor"),
        ({"recompute_scale_factor": True}, "recompute_scale_factor"),
    ],
)
def test_torch_interpolate_refuses(arguments, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        torch_interpolate(**{"input": torch.zeros(1, 1, 8, 8), "size": 4} | arguments)
