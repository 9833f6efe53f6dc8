import numpy as np
import pytest

from gcscale import (
    ArgumentTypeError,
    BorderMode,
    DataLayout,
    DataType,
    GCScale,
    GCScaleKernel,
    GCTensor,
    InterpolationPolicy,
    SamplingPolicy,
    ScaleKernelInfo,
    TensorInfo,
    ValidRegion,
    Window,
)
from gcscale.gpu import transfer
from tests import golden, oracle

NEAREST = ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, BorderMode.REPLICATE)
BILINEAR = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE)
CONFIGURATIONS = [case for case in golden.cases("geometry") if case["kind"] == "gc_configure"]


def filled(tensor, array=None):
    """Every byte is 0xFF, a NaN in any float type, except where `array` goes."""
    info = tensor.info
    memory = np.full(info.total_size_bytes, 0xFF, np.uint8)
    if array is not None:
        np.ndarray(info.shape, array.dtype, memory, *tensor._placement)[...] = array
    transfer.upload(tensor.device, memory, tensor.buffer, 0, (1,))
    return tensor


def nearest(array, size, offset=0.5, axes=(-2, -1)):
    """Compute Library's rule, in its float32."""
    for axis, outputs in zip(axes, size, strict=True):
        ratio = np.float32(array.shape[axis]) / np.float32(outputs)
        array = array.take(((np.arange(outputs, dtype=np.float32) + offset) * ratio).astype(int), axis)
    return array


def bilinear(array, size):
    return np.moveaxis(
        oracle.resize(np.moveaxis(array, -3, -1), size, antialias=False, border="replicate"), -1, -3
    )


@pytest.mark.parametrize("case", CONFIGURATIONS, ids=lambda case: case["id"])
def test_compute_librarys_configurations(rng, case):
    given, result = case["params"], case["result"]
    src, dst = (
        GCTensor(TensorInfo(given[f"{side}_shape"][::-1], DataType.F16, padding=given[f"{side}_padding"]))
        for side in ("input", "output")
    )
    if given["allocated"]:
        src.allocate(), dst.allocate()
    border, sampling = BorderMode[given["border_mode"]], SamplingPolicy[given["sampling"]]
    scale = GCScale()

    scale.configure(src, dst, ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, border, 0, sampling))

    assert scale.kernel.window.x.step == given["step"]
    for tensor, side in ((src, "input"), (dst, "output")):
        assert list(tensor.info.padding) == result[side]["padding"]
        assert tensor.info.total_size_bytes == result[side]["total_size"]
    if not result["window_changed"]:  # there, upstream drops output; we write all of it
        assert scale.kernel.window == Window(result["window"])
        assert dst.info.valid_region == ValidRegion(**result["valid_region"])
    array = rng.random(src.shape).astype(np.float16)
    filled(src, array), filled(dst)
    scale.run()
    expected = nearest(array, dst.shape[2:], 0.5 if sampling is SamplingPolicy.CENTER else 0)
    np.testing.assert_array_equal(dst.numpy(), expected)


@pytest.mark.parametrize(("size", "variant"), [((14, 42), "8X"), ((14, 43), "GENERIC")])
def test_both_fp16_nearest_variants(rng, size, variant):
    src, dst = (GCTensor(TensorInfo((2, 3, *each), DataType.F16)) for each in ((7, 21), size))
    scale, bits = GCScale(), rng.integers(0, 1 << 16, src.shape, np.uint16)  # NaNs and subnormals too
    scale.configure(src, dst, ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, BorderMode.UNDEFINED))
    src.write(bits.view(np.float16))
    scale.run()
    assert scale.kernel.variant == f"SCALE_NEAREST_{variant}"
    np.testing.assert_array_equal(dst.numpy().view(np.uint16), nearest(bits, size))


def sub_window(rng, window):
    cuts = (sorted(rng.choice(each.iterations + 1, 2, replace=False)) for each in window)
    return Window(
        (at + int(first) * step, min(at + int(last) * step, end), step)
        for (at, end, step), (first, last) in zip(window, cuts, strict=True)
    )


@pytest.mark.parametrize(
    ("before", "after", "data_type", "layout"),
    [
        ((3, 2, 7, 21), (3, 2, 14, 42), DataType.F16, DataLayout.NCHW),
        ((2, 3, 2, 3, 9, 10), (2, 3, 2, 3, 5, 23), DataType.U8, DataLayout.NCHW),
        ((2, 3, 9, 10, 3), (2, 3, 5, 23, 3), DataType.U8, DataLayout.NHWC),
    ],
    ids=["8x", "rank 6", "rank 5"],
)
def test_a_sub_window_writes_its_part_and_nothing_else(rng, before, after, data_type, layout):
    src, dst = (GCTensor(TensorInfo(shape, data_type, layout)) for shape in (before, after))
    kernel, array = GCScaleKernel(), rng.integers(1, 200, before).astype(data_type.dtype)
    kernel.configure(src, dst, ScaleKernelInfo(InterpolationPolicy.NEAREST_NEIGHBOR, BorderMode.UNDEFINED))
    src.write(array)
    axes = (-2, -1) if layout is DataLayout.NCHW else (-3, -2)
    whole = nearest(array, [after[axis] for axis in axes], axes=axes)
    for window in [kernel.window, *(sub_window(rng, kernel.window) for _ in range(25))]:
        expected = np.zeros_like(whole)
        dst.write(expected)
        kernel.run(src, dst, window)
        part = tuple(slice(start, end) for start, end, _ in window)[: len(after)][::-1]
        expected[part] = whole[part]
        np.testing.assert_array_equal(dst.numpy(), expected, str(window))


def test_nan_in_the_padding_reaches_nothing(rng):
    array = rng.random((2, 9, 13), np.float32)
    for size in ((9, 13), (20, 31), (5, 6)):
        src = filled(GCTensor(TensorInfo(array.shape, DataType.F32, padding=(1, 2, 3, 1))), array)
        dst, scale = filled(GCTensor(TensorInfo((2, *size), DataType.F32, padding=(2, 1, 0, 3)))), GCScale()
        scale.configure(src, dst, BILINEAR)
        scale.run()
        np.testing.assert_allclose(dst.numpy(), bilinear(array, size), atol=1e-5)  # float32 coordinates


def test_a_later_configure_may_grow_an_earlier_kernels_padding(rng):
    first, middle, last = (
        GCTensor(TensorInfo((3, *size), DataType.F16)) for size in ((5, 9), (11, 13), (4, 30))
    )
    up, down = GCScale(), GCScale()
    up.configure(first, middle, NEAREST)
    padding = middle.info.padding
    down.configure(middle, last, NEAREST)
    assert middle.info.padding != padding
    for _ in range(2):
        first.write(array := rng.random(first.shape).astype(np.float16))
        up.run()
        down.run()
        np.testing.assert_array_equal(last.numpy(), nearest(nearest(array, (11, 13)), (4, 30)))


def test_run_refuses_what_was_not_configured():
    src, dst, kernel = *(GCTensor(TensorInfo((8, 8), DataType.F16)) for _ in range(2)), GCScaleKernel()
    with pytest.raises(ValueError, match="not configured"):
        kernel.run(src, dst)
    kernel.configure(src, dst, NEAREST)
    kernel.run(src, dst)
    for shape, data_type in (((8, 9), DataType.F16), ((8, 8), DataType.U16), ((8, 8), DataType.U8)):
        with pytest.raises(ValueError, match="that was configured"):
            kernel.run(src, GCTensor(TensorInfo(shape, data_type, padding=dst.info.padding)))
    with pytest.raises(ValueError, match="the same tensor"):
        kernel.run(src, src)
    with pytest.raises(ValueError, match="on its steps"):
        kernel.run(src, dst, Window([(1, 5, 4), (0, 8, 1)]))


def test_validate_gives_the_reason():
    src, dst = (TensorInfo((2, side, side), DataType.F64) for side in (4, 8))
    assert GCScale.validate(src, dst, NEAREST)
    assert "float64" in GCScale.validate(src, dst, BILINEAR).reason
    assert "channels" in GCScale.validate(src, TensorInfo((3, 8, 8), DataType.F64), NEAREST).reason


def test_a_kernel_runs_a_window_on_the_tensors_it_was_configured_with(rng):
    array, kernel = oracle.noise(rng, (3, 5), "float32"), GCScaleKernel()
    src, dst = (GCTensor(TensorInfo(shape, DataType.F32)) for shape in ((3, 5), (6, 10)))
    assert kernel.validate(src, dst, NEAREST)
    kernel.configure(src, dst, NEAREST)
    src.write(array)
    dst.write(np.zeros(dst.shape, np.float32))
    expected = nearest(array, dst.shape)

    kernel.run(kernel.window.split_window(1, 0, 2))
    np.testing.assert_array_equal(dst.numpy(), expected * (np.arange(6) < 3)[:, None])
    kernel.run()
    np.testing.assert_array_equal(dst.numpy(), expected)


def test_operands_of_the_wrong_kind_are_named():
    array, info = np.zeros((3, 5), np.float32), TensorInfo((3, 5), DataType.F32)

    assert "src is a ndarray; pass a TensorInfo" in GCScale.validate(array, info, NEAREST).reason
    assert "pass a ScaleKernelInfo" in GCScale.validate(info, info.clone(), BorderMode.REPLICATE).reason
    for call in (
        lambda: GCScale().configure(info, info.clone(), NEAREST),
        lambda: GCScaleKernel().run(array, array),
        lambda: GCTensor(array),
    ):
        with pytest.raises(ArgumentTypeError, match="; pass"):
            call()
