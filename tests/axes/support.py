import torch

# Of the largest value. torch and gcscale round float32 coordinates alike, so only the sums differ. A half
# type adds half a unit in its last place.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 6e-4, torch.bfloat16: 4e-3}


def noise(*shape, dtype=torch.float32, device="cpu", seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return values.to(device, dtype)


def both_ways(function, tensor, upstream=None):
    """The result, and the gradient of `tensor` for an upstream gradient that any float type holds exactly."""
    tensor = tensor.detach().requires_grad_()
    result = function(tensor)
    if upstream is None:
        upstream = (noise(*result.shape, seed=1) * 16).round() / 16
    return result.detach(), torch.autograd.grad(result, tensor, upstream.to(result))[0]


def assert_close(actual, expected, note="", tolerance=None):
    """For tensors, or tuples of them."""
    if isinstance(actual, tuple):
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, note, tolerance)
        return
    assert actual.shape == expected.shape, note
    error = (actual.detach().cpu().double() - expected.detach().cpu().double()).abs().max().item()
    assert error <= (tolerance or TOLERANCE[actual.dtype]) * expected.abs().max().item(), note
