"""Other libraries' CUDA tensors, read and written where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gcscale
from tests.gles.support import run_script

pytestmark = pytest.mark.cuda

SIZE = (20, 33)
VIEWS = {
    "dense": lambda x: x,
    "cropped": lambda x: x[:, 3:-2, 5:-1],
    "stepped": lambda x: x[::2, ::2, ::3],
    "transposed": lambda x: x.swapaxes(1, 2),
    "two channels": lambda x: x[..., 1:],
    "one column": lambda x: x[:, :, 7:8],
    "one row": lambda x: x[:, 7:8],
}


def by_pillow(batch, size=SIZE):
    """Pillow filters each channel alike, so one at a time serves for any number."""
    planes = [
        [
            np.asarray(Image.fromarray(np.ascontiguousarray(plane)).resize(size[::-1], Image.BICUBIC))
            for plane in image
        ]
        for image in batch.transpose(0, 3, 1, 2)
    ]
    return np.array(planes).transpose(0, 2, 3, 1)


def resize(src, size=SIZE, **options):
    return gcscale.resize(src, size, filter="bicubic", like="pillow", **options)


@pytest.mark.parametrize("view", VIEWS)
def test_a_torch_tensor_of_any_strides(torch, batch, view, no_host):
    src = VIEWS[view](torch.from_numpy(batch).cuda())

    for _ in range(3):  # each takes a shorter way than the last
        result = resize(src)
        assert result.is_cuda
        assert_array_equal(result.cpu(), by_pillow(VIEWS[view](batch)))


@pytest.mark.parametrize("offset", [1, 2, 4, 8, 15])
def test_the_same_shape_at_another_alignment(torch, batch, offset):
    memory = torch.zeros(batch.size + 16, dtype=torch.uint8, device="cuda")
    for start in (0, offset, 0, offset):
        src = memory[start : start + batch.size].view(batch.shape).copy_(torch.from_numpy(batch))
        assert_array_equal(resize(src).cpu(), by_pillow(batch))


def test_a_broadcast_source(torch, batch):
    src = torch.from_numpy(batch[:1, :, :, :1]).cuda().expand(2, -1, -1, 3)

    assert_array_equal(resize(src).cpu(), by_pillow(np.broadcast_to(batch[:1, :, :, :1], src.shape)))


@pytest.mark.parametrize("view", [*VIEWS.values(), lambda x: x[::-1, ::-1], lambda x: x[:, :, ::-1, ::-1]])
def test_a_cupy_array_of_any_strides(batch, view, no_host):
    import cupy

    with cupy.cuda.Stream() as stream:
        result = resize(view(cupy.asarray(batch)))
        stream.synchronize()

    assert isinstance(result.data.mem, cupy.cuda.memory.PooledMemory)
    assert_array_equal(result.get(), by_pillow(view(batch)))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
def test_a_jax_array_comes_back_as_one(batch, dtype, no_host):
    import jax.numpy as jnp

    src = jnp.asarray(batch).astype(dtype)
    first, second = (gcscale.resize(each, scale=2, filter="nearest") for each in (src, 255 - src))

    assert (type(first), first.dtype, first.device) == (type(src), src.dtype, src.device)
    assert_array_equal(np.asarray(first).astype("uint8"), batch.repeat(2, 1).repeat(2, 2))
    assert_array_equal(np.asarray(second).astype("uint8"), 255 - batch.repeat(2, 1).repeat(2, 2))
    with pytest.raises(gcscale.ArgumentError, match="read-only"):
        gcscale.resize(src, scale=2, out=first)


def test_a_library_with_only_dlpack_gets_a_gctensor(torch, batch):
    class Bare:
        tensor = torch.from_numpy(batch).cuda()
        __dlpack__, __dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    assert_array_equal(resize(Bare()).numpy(), by_pillow(batch))


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64"]
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_nearest_keeps_every_dtype_into_either_layout(torch, batch, dtype, channels_last):
    src = torch.from_numpy(batch).cuda().permute(0, 3, 1, 2).to(getattr(torch, dtype))
    src = src if channels_last else src.contiguous()
    expected = src.repeat_interleave(2, 2).repeat_interleave(2, 3)

    result = gcscale.resize(src, scale=2, filter="nearest", layout="NCHW")

    assert result.is_contiguous(memory_format=torch.channels_last) == channels_last
    assert torch.equal(result, expected)
    for form in (torch.channels_last, torch.contiguous_format):
        out = torch.zeros_like(expected, memory_format=form)
        assert torch.equal(gcscale.resize(src, scale=2, filter="nearest", layout="NCHW", out=out), expected)


@pytest.mark.parametrize("channels", [3, 21])
@pytest.mark.parametrize("form", ["channels_last", "contiguous_format"])
def test_interpolate_matches_torch(torch, channels, form, no_host):
    src = torch.rand(2, channels + 1, 37, 29, device="cuda").contiguous(memory_format=getattr(torch, form))[
        :, 1:
    ]

    result = gcscale.compat.torch_interpolate(src, (50, 17), mode="bicubic")

    # Both sum 16 float32 products of values up to 1, in different orders.
    torch.testing.assert_close(
        result, torch.nn.functional.interpolate(src, (50, 17), mode="bicubic"), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("from_host", [False, True])
@pytest.mark.parametrize("part", [np.s_[1:4, 2:22, 3:36], np.s_[:3, :40:2, 1:67:2], np.s_[2:5, 1:21, :33]])
def test_out_is_written_and_nothing_round_it(torch, batch, from_host, part):
    whole, expected = (
        torch.full((5, 41, 67, 3), 7, dtype=torch.uint8, device="cuda"),
        np.full((5, 41, 67, 3), 7),
    )
    expected[part] = by_pillow(batch)
    src, out = batch if from_host else torch.from_numpy(batch).cuda(), whole[part]

    for _ in range(3):
        assert resize(src, out=out) is out

    assert_array_equal(whole.cpu(), expected)


@pytest.mark.parametrize("backend", ["gles", "cpu", "reference"])
def test_another_backend_takes_cuda_tensors_too(torch, batch, backend):
    src = torch.from_numpy(batch).cuda()[:, 1:, 2:]

    assert_array_equal(resize(src, backend=backend).cpu(), by_pillow(batch[:, 1:, 2:]))


def test_halves_of_one_tensor_may_be_source_and_result(torch, batch):
    both = torch.from_numpy(batch).cuda()

    for _ in range(3):
        resize(both[:, :, :30], (45, 31), out=both[:, :, 30:])

    assert_array_equal(both[:, :, 30:].cpu(), by_pillow(batch[:, :, :30], (45, 31)))


def test_bad_tensors_are_refused(torch, batch):
    src = torch.from_numpy(batch).cuda()
    for _ in range(3):
        resize(src, (45, 61), out=torch.empty_like(src))

    with pytest.raises(gcscale.ArgumentError, match="overlaps src"):
        resize(src, (45, 61), out=src)
    with pytest.raises(gcscale.ArgumentError, match="elements overlap"):
        resize(src, out=src.new_empty(1, *SIZE, 3).expand(3, -1, -1, -1))
    with pytest.raises(gcscale.ArgumentTypeError, match="complex"):
        resize(src.to(torch.complex64))
    with pytest.raises(gcscale.ArgumentTypeError, match="dense"):
        resize(src.float().to_sparse())
    assert resize(src[:0]).shape == (0, *SIZE, 3)


@pytest.mark.parametrize("planar", [False, True])
def test_a_list_from_anywhere_in_memory_takes_one_launch(torch, rng, planar, no_host):
    frames = [rng.integers(0, 256, (*size, 3), np.uint8) for size in rng.integers(5, 200, (12, 2))]
    tensors, spacers = [], []
    for frame in frames:
        tensors.append(torch.from_numpy(frame.transpose(2, 0, 1).copy() if planar else frame).cuda())
        if len(tensors) % 4 == 0:  # so that 32-bit offsets cannot reach from one to the next
            spacers.append(torch.empty(3 << 29, dtype=torch.uint8, device="cuda"))
            tensors[-1] = spacers[-1][-frame.size :].view(tensors[-1].shape).copy_(tensors[-1])
    pre = gcscale.Preprocess(SIZE, like="pillow", filter="bicubic", rescale=1, dtype="uint8", layout="NHWC")

    assert_array_equal(pre(tensors)[0].cpu(), [by_pillow(frame[None])[0] for frame in frames])


def test_boxes_and_masks_stay_on_the_gpu(torch, batch, no_host):
    pre, frame = gcscale.Preprocess((32, 32), fit="letterbox"), batch[0]
    boxes = [(0, 0, 61, 45), (-5, 30, 20, 50), (58, 40, 61, 45)]
    expected = gcscale.Preprocess((32, 32), fit="letterbox", backend="reference")(frame, boxes)[0]

    tensor, placements = pre(torch.from_numpy(frame).cuda(), boxes)

    assert_allclose(tensor.cpu(), expected, atol=2e-6)  # float32 sums of values up to 1
    assert_allclose(placements[0].restore(tensor[0]).cpu(), placements[0].restore(expected[0]), atol=4e-6)


def test_tensors_past_32_bits(torch):
    src = torch.zeros(1, 70_000, 70_000, 1, dtype=torch.uint8, device="cuda")
    src[0, -10_000:, -10_000:] = 200

    result = gcscale.resize(src, (7_000, 7_000), filter="area")

    assert (result[0, -1_000:, -1_000:] == 200).all() and result.sum(dtype=torch.int64) == 200 * 1_000**2


def test_a_gctensor_shares_its_memory_from_its_first_export(torch, batch):
    tensor = resize(gcscale.to_device(batch))

    exported, copied = torch.from_dlpack(tensor), torch.from_dlpack(tensor, copy=True)
    assert exported.is_cuda and exported.is_contiguous()
    assert_array_equal(exported.cpu(), by_pillow(batch))
    exported += 1
    assert_array_equal(tensor.numpy(), by_pillow(batch) + 1)
    resize(gcscale.to_device(batch[::-1]), out=tensor)
    tensor.close()
    assert_array_equal(exported.cpu(), by_pillow(batch[::-1]))
    assert_array_equal(copied.cpu(), by_pillow(batch))


def test_a_configured_scale_survives_the_export_of_its_tensors(torch, batch):
    src, scale = gcscale.to_device(batch), gcscale.GCScale()
    dst = gcscale.GCTensor(gcscale.TensorInfo((3, 90, 122, 3), gcscale.DataType.U8, gcscale.DataLayout.NHWC))
    scale.configure(
        src,
        dst,
        gcscale.ScaleKernelInfo(gcscale.InterpolationPolicy.NEAREST_NEIGHBOR, gcscale.BorderMode.REPLICATE),
    )
    scale.run()

    result = torch.from_dlpack(dst)
    torch.from_dlpack(src).fill_(9)
    scale.run()

    assert (result == 9).all()


def test_a_cuda_tensor_becomes_a_gctensor_and_fills_one(torch, batch):
    kept, on_gl = gcscale.to_device(torch.from_numpy(batch).cuda()), gcscale.to_device(by_pillow(batch) * 0)

    assert_array_equal(resize(kept).numpy(), by_pillow(batch))
    assert_array_equal(resize(torch.from_numpy(batch).cuda(), out=on_gl).numpy(), by_pillow(batch))


def test_it_opens_no_egl_and_compiles_each_kernel_once(tmp_path):
    script = """
        import torch
        from gcscale.cuda import compiler
        if os.environ["WARM"]:
            compiler._compile = None
        assert (gcscale.resize(torch.ones(9, 9, device="cuda").byte(), (4, 4)) == 1).all()
        assert "moderngl" not in sys.modules and "libEGL" not in Path("/proc/self/maps").read_text()
    """
    for warm in ("", "yes"):
        run_script(script, XDG_CACHE_HOME=str(tmp_path), WARM=warm)


def test_a_forked_child_is_told_to_spawn():
    run_script("""
        gcscale.resize(picture(), (4, 4), backend="cuda")
        if os.fork() == 0:
            try:
                gcscale.resize(picture(), (4, 4), backend="cuda")
            except gcscale.BackendUnavailableError as error:
                os._exit("spawn" not in str(error))
            os._exit(2)
        assert os.wait()[1] == 0
    """)


def test_running_out_of_memory_names_the_remedy_and_leaves_the_device_usable(batch):
    from gcscale.gpu.device import get_device

    with pytest.raises(gcscale.DeviceError, match="smaller batches"):
        get_device("cuda").take(1 << 42)

    assert_array_equal(resize(batch, backend="cuda"), by_pillow(batch))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("size", [(224, 224), (500, 701), (1300, 1501)])
def test_a_size_that_repeats_gets_its_own_kernel_and_the_same_numbers(torch, dtype, size):
    src = (255 * torch.rand(1011, 1207, 3, device="cuda")).to(getattr(torch, dtype))

    first, *later = [gcscale.resize(src, size, filter="bicubic") for _ in range(4)]

    assert all(torch.equal(first, each) for each in later)


def test_new_sizes_share_a_few_kernels(torch, rng):
    from gcscale.gpu.device import get_device

    library = gcscale.GCKernelLibrary.get(get_device("cuda"))
    before = library.compilations
    for height, width in rng.integers(300, 2000, (100, 2)).tolist():
        gcscale.resize(torch.zeros(height, width, 3, dtype=torch.uint8, device="cuda"), (224, 224))

    assert library.compilations - before <= 10


def warmed(src, **options):
    for _ in range(5):
        gcscale.resize(src, scale=2, filter="nearest", **options)
    return lambda other, **more: gcscale.resize(other, scale=2, filter="nearest", **options | more)


def twice(tensor):
    return tensor.repeat_interleave(2, 0).repeat_interleave(2, 1)


def test_a_repeated_call_tells_other_tensors_of_its_shape_apart(torch):
    memory = torch.rand(2 * 24 * 24 * 3 + 8, device="cuda")
    src, out = memory[: 24 * 24 * 3].view(24, 24, 3), torch.zeros(48, 49, 3, device="cuda")
    shifted = [memory[start : start + src.numel()].view_as(src) for start in range(1, 6)]
    others = [src.transpose(0, 1), src.half(), src._neg_view(), src.cpu(), *shifted]
    for options in ({}, {"out": out[:, :48]}):
        for other in others[: 1 if options else None] + shifted:
            call = warmed(src, **options)
            for _ in range(3):
                assert torch.equal(call(other), twice(other))
    assert torch.equal(call(src, out=out[:, 1:]), twice(src))


def test_a_repeated_call_still_refuses_what_the_first_would(torch):
    out = torch.zeros(48, 48, 3, device="cuda")
    call = warmed(torch.rand(24, 24, 3, device="cuda"), out=out)

    with pytest.raises(gcscale.ArgumentError, match="overlap"):
        call(out.view(-1)[: 24 * 24 * 3].view(24, 24, 3))
    with pytest.raises(gcscale.ArgumentError, match="shape"):
        call(torch.rand(24, 24, 3, device="cuda"), out=out[:47])


def test_a_repeated_call_is_still_seen_by_torchs_transforms(torch):
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    src, other = torch.rand(2, 24, 24, 3, device="cuda").unbind()
    call = warmed(src)

    leaf = src.clone().requires_grad_()
    call(leaf).sum().backward()
    assert (leaf.grad == 4).all()
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(call(forward_ad.make_dual(src, other))).tangent
    assert torch.equal(tangent, twice(other))
    assert torch.equal(torch.vmap(call)(other[None])[0], twice(other))
    assert torch.equal(make_fx(lambda each: call(each))(src)(other), twice(other))
    assert torch.equal(torch.compile(call, backend="eager", fullgraph=True)(other), twice(other))
