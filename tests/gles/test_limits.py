"""Work that is too large for one dispatch. The reference shares the tables, and vouches for the cutting."""

from dataclasses import replace

import numpy as np
import pytest

import gcscale
from gcscale import DataLayout, DataType, GCScaleKernel, GCTensor, TensorInfo
from gcscale.core.view import View
from gcscale.gpu.plan.profile import shipped_profile
from gcscale.gpu.plan.schedule import SCRATCH_BYTES, instruction_budget
from tests.gles.limited import FLOOR, TINY, limited

# Software limits keep to the variants that serve any size, so few are compiled.
SMALL = replace(TINY, profile=shipped_profile("software"), persistent_mapping=True, texture_buffers=True)
FLOAT_ERROR = 255e-5  # 1e-5 of the range


def noise(rng, shape, dtype="uint8"):
    return rng.integers(50, 256, shape, np.uint8).astype(dtype)


def check(array, size, tolerance, **options):
    expected = gcscale.resize(array, size, backend="reference", **options)
    for src in (array, gcscale.to_device(array, options.get("layout"))):
        actual = np.asarray(gcscale.resize(src, size, backend="gles", **options))
        assert np.abs(actual.astype(float) - expected).max() <= tolerance, (type(src), array.shape, size)


def sides(rng, channels):
    """Two sizes, whose ratios range from none to hundreds."""
    while True:
        h, w, height, width = (int(rng.integers(1, rng.choice([4, 40, 400, 3000]))) for _ in range(4))
        if max(h * w, height * width) * channels > 8000 and max(h, height) * max(w, width) * channels < 1e5:
            return (h, w), (height, width)


# An integer may round the other way; fixed-point recipes are exact however they are cut.
@pytest.mark.parametrize(
    ("dtype", "layout", "channels", "tolerance", "options"),
    [
        ("float32", "HWC", 1, FLOAT_ERROR, {"filter": "bicubic", "border": "constant", "border_value": 9}),
        ("uint8", "HWC", 3, 1, {}),
        ("uint8", "HWC", 4, 0, {"like": "pillow", "filter": "lanczos", "alpha": True}),
        ("uint8", "HWC", 4, 0, {"like": "opencv"}),
        ("float32", "CHW", 4, FLOAT_ERROR, {"alpha": True}),
        ("float32", "CHW", 21, FLOAT_ERROR, {"like": "torch", "antialias": True}),
        ("float32", "HWC", 256, FLOAT_ERROR, {"filter": "area"}),
        ("int64", "HWC", 2, 0, {"filter": "nearest"}),
    ],
    ids=str,
)
def test_any_shape_fits_a_tiny_device(rng, dtype, layout, channels, tolerance, options):
    with limited(SMALL) as usage:
        for _ in range(5):
            before, after = sides(rng, channels)
            shape = (*before, channels) if layout == "HWC" else (channels, *before)
            check(noise(rng, shape, dtype), after, tolerance, layout=layout, **options)
    assert usage.dispatches > 10


@pytest.mark.parametrize("limits", [FLOOR, TINY], ids=["floor", "tiny"])
def test_a_device_with_no_extension(rng, limits):
    with limited(limits):
        check(noise(rng, (3, 151, 243, 3)), (101, 131), 1)


@pytest.mark.parametrize("source", ["nv12", "i420", "yuyv"])
def test_yuv_frames_over_the_block(rng, source):
    # Heights whose halves are odd, so that I420's second chroma plane starts in mid-row.
    frame = noise(rng, (190, 262, 2) if source == "yuyv" else (285, 262))
    options = {"size": (48, 64), "fit": "letterbox", "source": source, "like": "pillow", "rescale": 1}
    expected, _ = gcscale.Preprocess(**options, backend="reference")(frame)
    with limited(SMALL):
        pre = gcscale.Preprocess(**options, backend="gles")
        for src in (frame, gcscale.to_device(frame)):
            np.testing.assert_array_equal(pre(src)[0], expected)


def test_crops_and_mixed_sizes_over_the_block(rng):
    frames = [noise(rng, (*size, 3)) for size in ((20, 30), (120, 200), (31, 17), (9, 9))]
    corners = rng.uniform(-5, 100, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(8, 90, (40, 2))])
    options = {"size": (12, 16), "fit": "letterbox", "like": "pillow", "rescale": 1}
    reference = gcscale.Preprocess(**options, backend="reference")
    with limited(replace(SMALL, groups=40)):
        pre = gcscale.Preprocess(**options, backend="gles")
        for place in (np.asarray, gcscale.to_device):
            np.testing.assert_array_equal(pre([*map(place, frames)])[0], reference(frames)[0])
            crops, _ = pre(place(frames[1]), boxes=boxes)
            np.testing.assert_array_equal(crops, reference(frames[1], boxes=boxes)[0])


def test_host_arrays_stream_in_bounded_memory(rng):
    array = noise(rng, (1000, 1000, 3))
    with limited(replace(SMALL, storage_block_bytes=64 << 10, groups=65535)) as usage:
        for size in ((1, 1), (700, 900)):
            gcscale.resize(array, size, backend="gles")
    assert usage.largest_buffer_bytes <= 64 << 10


@pytest.mark.parametrize("shape", [(1, 200_000), (200_000, 1), (900, 900)], ids=str)
def test_long_sums_lose_nothing(rng, shape):
    """llvmpipe ends long loops silently, and one float32 sum of these would be off by far more."""
    array = (1000 + rng.random(shape)).astype(np.float32)
    for src in (array, gcscale.to_device(array)):
        mean = np.asarray(gcscale.resize(src, (1, 1), filter="area", backend="gles"))
        np.testing.assert_allclose(mean, array.mean(dtype=float), rtol=1e-5)


@pytest.mark.parametrize("size", [(1_000_000, 1), (1, 1_000_000)], ids=str)
def test_the_longest_side(size):
    pixels = np.arange(1000, dtype=np.float32).reshape([min(side, 1000) for side in size])
    result = gcscale.resize(pixels, size, filter="nearest", backend="gles")
    np.testing.assert_array_equal(result.ravel(), pixels.repeat(1000))


def test_more_images_than_groups(rng):
    batch = noise(rng, (70_001, 1, 1, 4))
    result = gcscale.resize(gcscale.to_device(batch), (1, 128), filter="nearest").numpy()
    assert np.array_equal(result, batch.repeat(128, axis=2))


def test_a_memory_map_over_2_gib(tmp_path, device):
    array = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(8, 70, 1_000_000))
    array[-1, -35:] = 7  # past 2 GiB
    with limited(device.limits) as usage:
        result = gcscale.resize(array, (2, 1000), filter="nearest", layout="CHW", backend="gles")
    assert array.nbytes > 2 << 30
    assert (result[-1, 1] == 7).all() and np.count_nonzero(result) == 1000
    assert usage.largest_buffer_bytes <= 64 << 20


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((1, 30_000, 30_000, 3), (224, 224)),
        ((1, 1_000_000, 3_000, 1), (1, 1)),
        ((1, 500, 1_000_000, 1), (500, 1)),
        ((1, 100, 100, 4), (30_000, 30_000)),
        ((1, 500, 500, 4_000), (30, 30)),
        ((50_000, 300, 300, 3), (224, 224)),
    ],
    ids=str,
)
def test_huge_tensors_are_scheduled_within_the_least_limits(shape, size):
    src = TensorInfo(shape, DataType.U8, DataLayout.NHWC)
    dst = TensorInfo((shape[0], *size, shape[3]), DataType.U8, DataLayout.NHWC)
    kernel = GCScaleKernel()
    policy, border = gcscale.InterpolationPolicy.BILINEAR, gcscale.BorderMode.REPLICATE
    kernel.configure(src, dst, gcscale.ScaleKernelInfo(policy, border, antialias=True))

    schedule = kernel.schedule(View.of(src), View.of(dst), FLOOR)

    assert max(schedule.scratch_bytes, default=0) <= SCRATCH_BYTES
    for dispatch in schedule.dispatches:
        assert max(dispatch.src.size, dispatch.dst.size, dispatch.tables.nbytes) <= FLOOR.storage_block_bytes
        assert max(dispatch.grid.groups) <= FLOOR.groups
        assert dispatch.variant.local_size_x <= FLOOR.invocations
        assert dispatch.cost.instructions <= instruction_budget(FLOOR)


@pytest.mark.parametrize("shape", [(1, 1_000_001), (200_000, 100_000)], ids=str)
def test_past_the_stated_limits_nothing_is_allocated(device, shape):
    with limited(device.limits) as usage:
        with pytest.raises(ValueError, match="the limit is"):
            GCTensor(TensorInfo(shape, DataType.U8)).allocate()
        with pytest.raises(ValueError, match="the limit is"):
            gcscale.resize(np.zeros((1, 1), np.uint8), shape, backend="gles")
    assert usage.largest_buffer_bytes == 0
