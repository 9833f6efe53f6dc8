"""CUDA tensors. Expected values are the reference backend's, on a host copy of the same data."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale.gpu import transfer
from tests.gles.support import run_script

pytestmark = pytest.mark.cuda
SIZE = (19, 23)
SLOW_CYCLES = 50_000_000  # long enough that work which does not wait for it runs first


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def cupy():
    import cupy

    return cupy


@pytest.fixture(scope="module")
def jnp():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax.numpy

    return jax.numpy


@pytest.fixture
def bridge():
    from gcscale.gles.interop.cuda_bridge import bridge_to

    return bridge_to(0)


@pytest.fixture
def no_host(monkeypatch):
    for name in ("upload", "download"):
        monkeypatch.setattr(transfer, name, None)


@pytest.fixture
def batch(rng):
    return rng.integers(0, 256, (2, 37, 53, 3), np.uint8)


def nearest(src, size=SIZE, **options):
    return gcscale.resize(src, size, filter="nearest", **options)


def expected(array, size=SIZE, **options):
    return nearest(array, size, backend="reference", **options)


class Bare:
    """Speaks DLPack and nothing else."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


VIEWS = {
    "dense": lambda x: x,
    "crop": lambda x: x[:, 3:30, 5:41],
    "steps": lambda x: x[:, ::2, ::3, :2],
    "second": lambda x: x[1],
    "plane": lambda x: x[0, :, :, 1],
    "transposed": lambda x: x.swapaxes(1, 2),
}
FLIPS = {"flipped": lambda x: x[:, ::-1, ::-1], "bgr": lambda x: x[..., ::-1]}


@pytest.mark.parametrize("view", VIEWS)
def test_a_torch_tensor_of_any_strides_stays_on_the_gpu(torch, batch, view, no_host):
    result = nearest(VIEWS[view](torch.from_numpy(batch).cuda()))

    assert result.is_cuda and result.is_contiguous()
    assert_array_equal(result.cpu().numpy(), expected(VIEWS[view](batch)))


@pytest.mark.parametrize("view", VIEWS | FLIPS)
def test_cupy_and_bare_dlpack_take_any_strides(cupy, batch, view, no_host):
    cut = (VIEWS | FLIPS)[view]
    src = cut(cupy.asarray(batch))

    assert_array_equal(nearest(src).get(), expected(cut(batch)))
    assert_array_equal(cupy.from_dlpack(nearest(Bare(src))).get(), expected(cut(batch)))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16"])
def test_a_jax_array_comes_back_as_one(jnp, batch, dtype, no_host):
    src = jnp.asarray(batch).astype(dtype)

    result = nearest(nearest(src, (40, 41)))

    assert type(result) is type(src) and result.devices() == src.devices() and result.dtype == src.dtype
    assert_array_equal(np.asarray(result.astype("uint8")), expected(expected(batch, (40, 41))))
    with pytest.raises(gcscale.ArgumentError, match="read-only"):
        nearest(src, out=result)


@pytest.mark.parametrize("dtype", ["bool", "int16", "int64", "float16", "bfloat16", "float64"])
def test_the_dtype_is_kept(torch, batch, dtype):
    src = torch.from_numpy(batch % 3).to(getattr(torch, dtype))

    result = nearest(src.cuda())

    assert result.dtype == src.dtype and torch.equal(result.cpu(), expected(src))


@pytest.mark.parametrize("memory_format", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("columns", [slice(None), slice(3, 40)], ids=["whole", "cropped"])
def test_interpolate_matches_torch(torch, memory_format, columns, no_host):
    src = torch.rand(2, 5, 37, 53).contiguous(memory_format=getattr(torch, memory_format))
    options = {"size": SIZE, "mode": "bilinear", "antialias": True}

    result = gcscale.compat.torch_interpolate(src.cuda()[..., columns], **options)

    wanted = torch.nn.functional.interpolate(src[..., columns], **options)
    assert result.is_cuda and result.stride() == wanted.stride()
    assert_allclose(result.cpu(), wanted, atol=1e-5)  # the stated float32 agreement


@pytest.mark.parametrize("src_on_gpu", [False, True])
@pytest.mark.parametrize("kind", ["torch", "bare", "ours"])
@pytest.mark.parametrize("part", [np.s_[:2], np.s_[1:3], np.s_[::2]], ids=str)
def test_out_is_written_and_nothing_round_it(torch, batch, src_on_gpu, kind, part):
    whole = torch.full((4, *SIZE, 3), 7, dtype=torch.uint8, device="cuda")
    whole = nearest(whole) if kind == "ours" else whole
    out = Bare(whole[part]) if kind == "bare" else whole[part]

    assert nearest(torch.from_numpy(batch).cuda() if src_on_gpu else batch, out=out) is out

    wanted = np.full(whole.shape, 7, np.uint8)
    wanted[part] = expected(batch)
    assert_array_equal(whole.cpu().numpy(), wanted)


def test_our_own_memory_is_not_copied(torch, batch, bridge, monkeypatch):
    from gcscale.gles.interop.cuda_tensor import CudaTensor

    src, out = nearest(torch.from_numpy(batch).cuda(), (40, 41)), nearest(torch.from_numpy(batch).cuda())
    monkeypatch.setattr(CudaTensor, "_copy", None)
    monkeypatch.setattr(bridge.device.memory, "copy", None)

    nearest(src, out=out)

    assert torch.from_dlpack(gcscale.to_device(src)).data_ptr() == src.data_ptr()
    assert torch.equal(nearest(src), out)
    assert_array_equal(out.cpu().numpy(), expected(expected(batch, (40, 41))))


def test_a_gctensor_exports_its_own_memory(torch, jnp, batch):
    tensor = gcscale.to_device(batch)

    view, copy = torch.from_dlpack(tensor), torch.from_dlpack(tensor.__dlpack__(copy=True))
    assert_array_equal(np.asarray(jnp.from_dlpack(gcscale.to_device(batch))), batch)
    assert_array_equal(np.from_dlpack(tensor, device="cpu"), batch)
    torch.cuda._sleep(SLOW_CYCLES)
    view.bitwise_not_()
    assert_array_equal(tensor.numpy(), ~batch)
    nearest(batch[::-1], batch.shape[1:3], out=tensor)
    tensor.close()
    others = [nearest(copy // 2, batch.shape[1:3]) for _ in range(4)]

    assert_array_equal(view.cpu().numpy(), batch[::-1])
    assert_array_equal(copy.cpu().numpy(), batch)
    assert view.data_ptr() not in [other.data_ptr() for other in others]


def test_a_configured_scale_survives_the_export_of_its_tensors(torch, batch):
    src, dst = gcscale.to_device(batch), gcscale.to_device(np.zeros((2, 74, 106, 3), np.uint8))
    scale = gcscale.GCScale()
    scale.configure(
        src,
        dst,
        gcscale.ScaleKernelInfo(gcscale.InterpolationPolicy.NEAREST_NEIGHBOR, gcscale.BorderMode.REPLICATE),
    )
    scale.run()

    torch.from_dlpack(src).bitwise_not_()
    view = torch.from_dlpack(dst)
    scale.run()

    assert_array_equal(view.cpu().numpy(), ~batch.repeat(2, 1).repeat(2, 2))


@pytest.mark.parametrize("side_stream", [False, True])
def test_work_is_ordered_with_the_stream(torch, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        src, seen = torch.zeros(8, 1080, 1920, 3, dtype=torch.uint8, device="cuda"), []
        for value in range(1, 6):
            torch.cuda._sleep(SLOW_CYCLES)
            src.fill_(value)
            larger = nearest(src, (2160, 3840))
            smaller = nearest(larger, (1080, 1920))
            larger.zero_()
            seen.append(torch.stack(smaller.aminmax()))

        assert torch.stack(seen).tolist() == [[value, value] for value in range(1, 6)]


def test_a_dropped_result_is_not_reused_under_another_stream(torch):
    src, side = torch.ones(64, 64, 3, dtype=torch.uint8, device="cuda"), torch.cuda.Stream()
    result = nearest(src, (64, 64))
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        late = result.clone()

    del result
    kept = [nearest(src * 0, (64, 64)) for _ in range(8)]
    torch.cuda.synchronize()

    assert late.min() == 1 and not torch.stack(kept).any()


def test_threads_with_their_own_streams(torch):
    def work(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            src = torch.full((200, 300, 3), value, dtype=torch.uint8, device="cuda")
            return torch.stack([nearest(src + step) - step for step in range(20)]).unique().tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(12))) == [[value] for value in range(12)]


def test_preprocess_takes_and_gives_cuda_tensors(torch, batch, no_host):
    pre, reference = (gcscale.Preprocess(SIZE, fit="letterbox", backend=b) for b in ("auto", "reference"))
    frames, boxes = torch.from_numpy(batch).cuda(), [[1, 2, 30, 20], [9, 9, 60, 30]]
    planar, out = frames.permute(0, 3, 1, 2), torch.empty(2, 3, *SIZE, device="cuda")
    cases = [
        *((pre(given), reference(batch)) for given in (frames, planar, planar.contiguous())),
        (pre(frames[0], boxes), reference(batch[0], boxes)),
        (pre([frames[0], frames[1, :20]]), reference([batch[0], batch[1, :20]])),
        (pre(batch, out=out), reference(batch)),
        (pre(batch[1], boxes, out=out.clone()), reference(batch[1], boxes)),
        (pre(frames[:0]), reference(batch[:0])),
        (next(pre.stream([frames])), reference(batch)),
    ]

    for (tensor, placements), (wanted, _) in cases:
        assert tensor.is_cuda and tensor.is_contiguous() and len(placements) == len(wanted)
        assert_allclose(tensor.cpu(), wanted, atol=1e-5)  # the stated float32 agreement
    placement = cases[0][0][1][0]
    assert_allclose(placement.restore(out[0]).cpu(), placement.restore(out[0].cpu()), atol=1e-5)


def test_memory_is_pooled_and_given_back(torch, bridge):
    def settle():
        gc.collect()
        with bridge.block():
            pass
        with bridge.block():
            bridge.device.memory.trim(0)
        return bridge.arena.size_bytes, len(bridge.buffers), len(os.listdir("/proc/self/fd"))

    src = torch.zeros(300, 300, 3, dtype=torch.uint8, device="cuda")
    before = settle()
    for _ in range(100):
        nearest(src, (1000, 1000))
    assert len(bridge.buffers) - before[1] <= 6
    kept = [nearest(src) for _ in range(300)]
    assert bridge.arena.size_bytes - before[0] < 32 << 20  # and not a 2 MiB allocation each
    gcscale.to_device(src).__dlpack__()  # a capsule that nobody takes

    del kept
    assert settle() == before


def test_every_new_buffer_is_really_shared(torch):
    """The driver leaves some buffers without memory, so it takes many, of many sizes, to meet one."""
    sources = [
        torch.full((1 + index % 97 * 9, 60 * (1 + index // 150 * 8)), index % 250 + 1, device="cuda").byte()
        for index in range(600)
    ]
    tensors = [gcscale.to_device(source) for source in sources]

    def read_all():
        return [nearest(tensor, (2, 2)).numpy().max() for tensor in tensors]

    with ThreadPoolExecutor(1) as other:  # it has another GL context
        assert read_all() == other.submit(read_all).result() == [index % 250 + 1 for index in range(600)]


def test_bad_tensors_are_refused(torch, batch):
    src = torch.from_numpy(batch).cuda()
    ours = nearest(src)
    cases = {
        "gradients": lambda: nearest(src.float().requires_grad_()),
        "complex64": lambda: nearest(src.to(torch.complex64)),
        "dense": lambda: nearest(src[0, ..., 0].float().to_sparse()),
        "shape": lambda: nearest(src, out=src.clone()),
        "dtype": lambda: nearest(src, out=ours.float()),
        "broadcast": lambda: nearest(src, out=ours[:1].expand_as(ours)),
        "overlaps": lambda: nearest(ours, out=ours[:]),
    }
    for words, call in cases.items():
        with pytest.raises(gcscale.GCScaleError, match=words):
            call()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(gcscale.ArgumentError, match="graph"):
        nearest(src + 1)

    assert_array_equal(nearest(src).cpu().numpy(), expected(batch))


def test_large_tensors_come_from_cuda_and_go_back(torch, rng):
    device, array = gcscale.gles.device.get_device(), rng.integers(0, 256, (6000, 6000, 4), np.uint8)

    def free_bytes():
        with device:
            pass  # which takes back the dropped tensors
        with device:
            device.memory.trim(0)
        gcscale.resize(gcscale.to_device(array[:4, :4]), (2, 2)).numpy()  # which unbinds them
        return torch.cuda.mem_get_info()[0]

    torch.zeros(1, device="cuda")
    free, descriptors = [free_bytes()], len(os.listdir("/proc/self/fd"))
    for _ in range(30):
        device.memory.short_lived.clear()
        tensor = gcscale.to_device(array)
        assert tensor.buffer._imported
        assert_array_equal(nearest(tensor, (3000, 3000)).numpy(), array[1::2, 1::2])
        tensor.close()
        free.append(free_bytes())

    # A leak would show in every round; other processes, in some. The driver frees slabs two at a time.
    assert np.median(np.subtract(free[:-2], free[2:])) < array.nbytes / 4
    assert len(os.listdir("/proc/self/fd")) < descriptors + 10
    assert not gcscale.to_device(array).buffer._imported  # that size does not last


def test_a_large_tensor_does_not_start_cuda():
    run_script("""
        from cuda.bindings import driver
        assert driver.cuDeviceGetCount()[0] == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
        tensor = gcscale.to_device(np.ones((4000, 4000, 4), np.uint8))
        assert not tensor.buffer._imported and tensor.numpy().all()
        assert driver.cuDeviceGetCount()[0] == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED
    """)


@pytest.mark.parametrize("images", [9, 17])  # 2.25 and 4.25 GiB
def test_tensors_past_32_bits(torch, images):
    batch = torch.arange(images, dtype=torch.uint8, device="cuda").view(-1, 1, 1, 1).repeat(1, 8192, 8192, 4)
    expected = np.broadcast_to(np.arange(images).reshape(-1, 1, 1, 1), (images, *SIZE, 4))

    assert_array_equal(nearest(batch).cpu().numpy(), expected)
    assert_array_equal(nearest(gcscale.to_device(batch.cpu().numpy())).numpy(), expected)
