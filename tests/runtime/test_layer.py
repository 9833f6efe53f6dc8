import importlib

import numpy as np
import pytest

import gcscale
from gcscale import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    LayerValidationError,
    ResizeDescriptor,
    ResizeLayer,
    ResizeMethod,
    ScaleKernelInfo,
    TensorInfo,
    ValidRegion,
)
from tests import oracle

LAYER = ResizeLayer(ResizeDescriptor(6, 4, ResizeMethod.BILINEAR, DataLayout.NHWC, half_pixel_centers=True))
INFO = TensorInfo((1, 2, 3, 8), DataType.F32, DataLayout.NHWC)


def expected(array):
    return oracle.resize(array, (4, 6), antialias=False, border="replicate")


def test_shapes_are_inferred_for_the_layout():
    planar = ResizeLayer(ResizeDescriptor(target_height=4, target_width=6))

    assert LAYER.infer_output_shapes([(1, 2, 3, 8)]) == [(1, 4, 6, 8)]
    assert planar.infer_output_shapes([(1, 2, 3, 8)]) == [(1, 2, 4, 6)]


def test_a_different_declared_shape_is_refused():
    LAYER.validate_tensor_shapes_from_inputs((1, 2, 3, 8), (1, 4, 6, 8))

    with pytest.raises(LayerValidationError, match=r"\(1, 4, 6, 8\)"):
        LAYER.validate_tensor_shapes_from_inputs((1, 2, 3, 8), (1, 6, 4, 8))


def test_a_layer_has_one_input_in_its_own_layout():
    with pytest.raises(LayerValidationError, match="2 input shapes"):
        LAYER.infer_output_shapes([(1, 2, 3, 8)] * 2)
    assert "data_layout" in LAYER.validate(TensorInfo((1, 2, 3, 8), DataType.F32)).reason


def test_concurrent_calls_each_get_their_own_result(backend, rng):
    workload = LAYER.create_workload(INFO, backend=backend)
    arrays = [oracle.noise(rng, INFO.shape, "float32") for _ in range(24)]

    futures = [workload.execute_async(array) for array in arrays]

    for array, future in zip(arrays, futures, strict=True):
        oracle.assert_close(future.result(), expected(array))


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.zeros((1, 3, 2, 8), np.float32), "shape"), (np.zeros(INFO.shape, np.int32), "int32"), ([1], "list")],
)
def test_execute_refuses_what_it_was_not_planned_for(array, words):
    workload = LAYER.create_workload(INFO, backend="reference")

    with pytest.raises(gcscale.GCScaleError, match=words):
        workload.execute(array)
    assert words in str(workload.execute_async(array).exception())


def test_bfloat16_is_held_as_bits(backend):
    def bits(values):
        return (np.float32(values).view(np.uint32) >> 16).astype(np.uint16).reshape(1, 1, 1, -1)

    layer = ResizeLayer(ResizeDescriptor(4, 1, ResizeMethod.BILINEAR))
    workload = layer.create_workload(TensorInfo((1, 1, 1, 2), DataType.BF16), backend=backend)

    np.testing.assert_array_equal(workload.execute(bits([-8, 100])), bits([-8, 46, 100, 100]))


def test_an_array_of_real_bfloat16_comes_back_as_one():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    layer = ResizeLayer(ResizeDescriptor(4, 1, ResizeMethod.BILINEAR))
    workload = layer.create_workload(TensorInfo((1, 1, 1, 2), DataType.BF16), backend="reference")

    assert workload.execute(np.array([[[[-8, 100]]]], bfloat16)).tolist() == [[[[-8, 46, 100, 100]]]]


@pytest.mark.parametrize(
    ("policy", "border", "row"),
    [
        (InterpolationPolicy.BILINEAR, BorderMode.REPLICATE, [8, 8, 8, 10, 14, 16, 16, 16]),
        (InterpolationPolicy.BILINEAR, BorderMode.CONSTANT, [4, 5, 7, 10, 14, 13, 7, 4]),
        (InterpolationPolicy.NEAREST_NEIGHBOR, BorderMode.CONSTANT, [4, 4, 8, 8, 16, 16, 4, 4]),
    ],
)
def test_the_border_surrounds_the_valid_region(backend, policy, border, row):
    src = TensorInfo((1, 4), DataType.F32, valid_region=ValidRegion((1, 0), (2, 1)))
    layer = ResizeLayer(ResizeDescriptor(8, 1, kernel_info=ScaleKernelInfo(policy, border, 4)))

    actual = layer.create_workload(src, backend=backend).execute(np.float32([[np.nan, 8, 16, np.nan]]))

    assert actual.tolist() == [row]


def test_options_beyond_compute_library_give_the_default_numbers(rng):
    array = oracle.noise(rng, (1, 19, 23, 2), "float32")
    info = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE, antialias=True)
    layer = ResizeLayer(ResizeDescriptor(6, 4, data_layout=DataLayout.NHWC, kernel_info=info))

    workload = layer.create_workload(
        TensorInfo(array.shape, DataType.F32, DataLayout.NHWC), backend="reference"
    )

    oracle.assert_close(workload.execute(array), oracle.resize(array, (4, 6), border="replicate"))


@pytest.mark.parametrize("driver", ["gles", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_workload_that_has_run_on_device_tensors_still_reads_and_checks_each(rng, driver):
    def upload(array):
        if driver == "gles":
            return gcscale.to_device(array, "NHWC")
        return importlib.import_module("torch").from_numpy(array).cuda()

    workload, out = LAYER.create_workload(INFO, backend=driver), upload(np.zeros((1, 4, 6, 8), np.float32))
    for turn in range(12):
        array = oracle.noise(rng, INFO.shape, "float32")

        result = workload.execute(upload(array), out if turn % 2 else None)

        actual = result.numpy() if driver == "gles" else result.cpu().numpy()
        oracle.assert_close(actual, oracle.resize(array, (4, 6), antialias=False, border="replicate"))
        assert (result is out) == turn % 2
    for _ in range(2):
        with pytest.raises(gcscale.ArgumentError, match="src has shape"):
            workload.execute(out)


def test_the_profiler_records_runs_inside_its_block_only(backend):
    array = np.zeros(INFO.shape, np.float32)
    workload = LAYER.create_workload(INFO, backend=backend)
    workload.execute(array)

    with gcscale.profile() as profile:
        workload.execute(array)
        workload.execute_async(array).result()
    workload.execute(array)

    assert [(record.backend, record.variant) for record in profile.records] == [
        (backend, workload.variant)
    ] * 2
    assert workload.variant and workload.variant in profile.report()
    for record in profile.records:
        assert record.kernel_seconds > 0
        assert (record.upload_seconds > 0) == (record.download_seconds > 0) == (backend in ("gles", "cuda"))
