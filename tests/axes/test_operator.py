"""The torch operator, under each of torch's ways to record and transform a model."""

import io
import warnings
from functools import partial

import numpy as np
import onnx
import pytest
import torch
from torch.nn.functional import interpolate

import gcscale
from gcscale.axes.torch_operator import operator
from gcscale.compat import torch_interpolate
from tests.axes.support import assert_close, both_ways, noise


class Decoder(torch.nn.Module):
    def __init__(self, resize):
        super().__init__()
        self.resize = resize

    def forward(self, x):
        grown = self.resize(x, scale_factor=1.5, mode="bicubic").sin()
        volume = self.resize(x[None], scale_factor=(1, 2, 2), mode="trilinear")[0]
        return self.resize(grown, volume.shape[-2:], mode="bilinear", antialias=True) + volume


def shrink(x, size=None):
    """gcscale's own bilinear is torch's, antialiased."""
    return gcscale.resize(x, size, scale=None if size else 0.5, layout="NCHW")


def torchs_shrink(x):
    return interpolate(x, [(side + 1) // 2 for side in x.shape[2:]], mode="bilinear", antialias=True)


@pytest.mark.parametrize(
    ("shape", "axes", "size", "scale", "src_size"),
    [
        ((2, 3, 4, 5), [2, 3], None, [2.0, 1.5], None),
        ((2, 4, 3, 5, 6), [2, 3, 4], [3, 5, 6], None, [2, 7, 4]),
    ],
    ids=["resize", "gradient"],
)
def test_opcheck(device, shape, axes, size, scale, src_size):
    tensor = noise(*shape, device=device).movedim(1, -1).contiguous().movedim(-1, 1).requires_grad_()
    options = ("bilinear", None, None, None, None, [0.0], None, False, None, None, "auto", True)

    results = torch.library.opcheck(operator, (tensor, axes, size, scale, *options, src_size))

    assert set(results.values()) == {"SUCCESS"}


def test_one_graph_serves_changing_sizes(device):
    graphs = []

    def counted(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    ours, theirs = Decoder(torch_interpolate), Decoder(interpolate)
    compiled = torch.compile(lambda x: shrink(ours(x)), fullgraph=True, dynamic=True, backend=counted)

    for shape in ((2, 3, 9, 11), (2, 3, 12, 7), (4, 3, 5, 16)):
        tensor = noise(*shape)
        expected = both_ways(lambda x: torchs_shrink(theirs(x)), tensor)
        assert_close(both_ways(compiled, tensor.to(device)), expected, shape)
    assert len(graphs) == 1
    assert "gcscale.resize" in graphs[0].code


@pytest.mark.cuda
def test_inductor_with_cuda_graphs():
    compiled = torch.compile(Decoder(torch_interpolate), fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        tensor = noise(2, 8, 9, 11, seed=seed).contiguous(memory_format=torch.channels_last)
        assert_close(both_ways(compiled, tensor.cuda()), both_ways(Decoder(interpolate), tensor), seed)


@pytest.mark.cuda
def test_a_training_step_is_captured_in_a_cuda_graph():
    tensor, stream = torch.zeros(2, 8, 9, 11, device="cuda", requires_grad=True), torch.cuda.Stream()
    step = lambda model, x: torch.autograd.grad(model(x).square().sum(), x)[0]  # noqa: E731
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(Decoder(torch_interpolate), tensor)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        grad = step(Decoder(torch_interpolate), tensor)

    values = noise(*tensor.shape)
    tensor.detach().copy_(values)
    graph.replay()

    assert_close(grad, step(Decoder(interpolate), values.requires_grad_()))


def test_export_keeps_sizes_open_and_is_saved():
    open_sides = {"x": {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}}
    program = torch.export.export(
        Decoder(torch_interpolate), (noise(2, 3, 9, 11),), dynamic_shapes=open_sides
    )
    torch.export.save(program, file := io.BytesIO())
    file.seek(0)

    loaded = torch.export.load(file).module()

    assert "gcscale.resize" in loaded.code
    assert_close(loaded(noise(2, 3, 14, 6)), Decoder(interpolate)(noise(2, 3, 14, 6)))


def test_tracing_gives_the_right_answer_or_an_error():
    with warnings.catch_warnings(action="ignore"):  # torch.jit is deprecated
        traced = torch.jit.trace(Decoder(torch_interpolate), noise(2, 3, 9, 11))
        for call in (shrink, lambda x: gcscale.Preprocess((4, 4))(x)[0]):
            with pytest.raises(gcscale.ArgumentError, match=r"torch\.jit"):
                torch.jit.trace(call, noise(2, 3, 8, 3))

    other = noise(1, 3, 6, 7, seed=2)
    assert_close(traced(other), Decoder(interpolate)(other))


def test_onnx_export_gives_a_resize_node():
    class Grow(torch.nn.Module):
        def forward(self, x):
            return torch_interpolate(x, scale_factor=2, mode="bilinear")

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Grow(), (noise(1, 2, 3, 4),), file := io.BytesIO(), dynamo=False)

    assert "Resize" in [node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node]


def test_function_transforms(device):
    ours, theirs = (partial(each, size=(7, 4), mode="bicubic") for each in (torch_interpolate, interpolate))
    batch = noise(1, 2, 3, 5, 6)
    transforms = [
        lambda f, x: torch.vmap(f, in_dims=2, out_dims=1)(x),
        lambda f, x: torch.vmap(torch.func.grad(lambda y: f(y).square().sum()), in_dims=2)(x),
        lambda f, x: torch.func.jvp(f, (x[0],), (x[0].cos(),))[1],
        lambda f, x: torch.func.hessian(lambda y: f(y).square().sum())(x[:, :1, 0]),
        lambda f, x: both_ways(torch.vmap(f, in_dims=2), x),
    ]
    for index, transform in enumerate(transforms):
        assert_close(transform(ours, batch.to(device)), transform(theirs, batch), index)


def test_meta_tensors():
    tensor = torch.empty(2, 4, 5, 6, device="meta").contiguous(memory_format=torch.channels_last)

    result, grad = both_ways(partial(torch_interpolate, scale_factor=1.5), tensor)

    assert (result.is_meta, result.shape, grad.shape) == (True, (2, 4, 7, 9), tensor.shape)
    assert result.is_contiguous(memory_format=torch.channels_last)
    with pytest.raises(gcscale.ArgumentError, match="unknown filter"):
        gcscale.resize(tensor, (2, 2), layout="NCHW", filter="sinc")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_autocast_gives_the_types_that_torch_does(device, dtype):
    for rank, mode in [(3, "linear"), (4, "nearest"), (4, "area"), (5, "area")]:
        tensor = noise(1, 2, *[4] * (rank - 2), dtype=dtype, device=device)
        backend = "reference" if device == "cpu" else "auto"
        with torch.autocast(device, torch.bfloat16):
            result, grad = both_ways(partial(torch_interpolate, size=2, mode=mode, backend=backend), tensor)
            expected = interpolate(tensor, 2, mode=mode)
        assert (result.dtype, grad.dtype) == (expected.dtype, dtype), (rank, mode)


def test_arrays_of_each_rank_and_labels(device):
    volume = noise(1, 2, 4, 5, 6)

    actual = torch_interpolate(volume.numpy(), scale_factor=1.5, mode="trilinear")

    assert_close(torch.from_numpy(actual), interpolate(volume, scale_factor=1.5, mode="trilinear"))
    ids = np.arange(2**63, 2**63 + 8, dtype=np.uint64).reshape(1, 1, 2, 2, 2)
    grown = torch_interpolate(torch.from_numpy(ids).to(device), (2, 2, 4))
    np.testing.assert_array_equal(grown.cpu().numpy(), ids.repeat(2, 4))
