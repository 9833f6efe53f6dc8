"""NEScale and NEScaleKernel."""

import numpy as np
import pytest

from gcscale import (
    BorderMode,
    DataLayout,
    DataType,
    GCScaleError,
    InterpolationPolicy,
    NEScale,
    NEScaleKernel,
    ScaleKernelInfo,
    TensorInfo,
    ValidRegion,
)
from tests import golden

BILINEAR = ScaleKernelInfo(InterpolationPolicy.BILINEAR, BorderMode.REPLICATE)


def test_compute_library_pixels_tables_and_regions():
    arrays, tables_seen = golden.arrays("acl"), 0
    for case in golden.cases("acl"):
        name = case["id"]
        expected, scale = arrays[f"{name}_out"], NEScale()
        actual = np.empty_like(expected)
        src_info, dst_info = golden.tensor_infos(case)
        scale.configure(
            arrays[f"{name}_in"], actual, golden.kernel_info(case), src_info=src_info, dst_info=dst_info
        )

        scale.run()

        mask = arrays.get(f"{name}_mask", np.ones(expected.shape, bool))
        np.testing.assert_allclose(
            actual[mask].astype(float), expected[mask], **case["tolerance"], err_msg=name
        )
        if "Q5" not in (case["note"] or ""):
            assert scale.kernel.valid_region == ValidRegion(**case["valid_region"]), name
        for table in ("offsets", "dx", "dy"):
            if f"{name}_{table}" in arrays:
                tables_seen += 1
                # The recorded fractions were made with fused multiply-adds.
                np.testing.assert_allclose(
                    getattr(scale, table), arrays[f"{name}_{table}"], 0, 1e-5, err_msg=name
                )
    assert tables_seen > 20


def test_runs_again_on_what_the_source_now_holds():
    src, dst, scale = np.zeros((1, 2), np.float32), np.empty((1, 4), np.float32), NEScale()
    scale.configure(src, dst, BILINEAR)
    src[...] = 0, 8

    scale.run()

    assert dst.tolist() == [[0, 2, 6, 8]]
    assert scale.offsets.tolist() == [[-4, 0, 0, 4]]
    assert scale.dx.tolist() == [[0.75, 0.25, 0.75, 0.25]]


def test_a_true_area_mean_has_no_tables():
    kernel, options = NEScaleKernel(), ScaleKernelInfo(InterpolationPolicy.AREA, BorderMode.REPLICATE)
    kernel.configure(TensorInfo((4, 4), DataType.U8), TensorInfo((2, 2), DataType.U8), options)
    assert kernel.offsets is kernel.dx is kernel.dy is None


@pytest.mark.parametrize("layout", list(DataLayout))
def test_sub_windows_write_their_part_and_no_more(rng, layout):
    src = rng.integers(0, 256, (2, 3, 13, 17, 11), np.uint8)
    shape = (2, 3, 13, 9, 30) if layout is DataLayout.NCHW else (2, 3, 9, 30, 11)
    kernel, whole = NEScaleKernel(), np.empty(shape, np.uint8)
    kernel.configure(
        TensorInfo(src.shape, DataType.U8, layout), TensorInfo(shape, DataType.U8, layout), BILINEAR
    )
    kernel.run(src, whole)

    for dimension in range(5):
        window, actual, expected = (
            kernel.window.split_window(dimension, 1, 2),
            *np.zeros((2, *shape), np.uint8),
        )
        part = tuple(slice(*window[at][:2]) for at in range(4, -1, -1))
        expected[part] = whole[part]

        kernel.run(src, actual, window)

        assert expected.any()
        np.testing.assert_array_equal(actual, expected)


def test_refusals_come_before_anything_is_written():
    src, dst, kernel = np.ones((4, 4), np.float32), np.zeros((8, 8), np.float32), NEScaleKernel()
    with pytest.raises(GCScaleError, match="not configured"):
        kernel.run(src, dst)
    assert not NEScale.validate(TensorInfo((4, 4), DataType.F32), TensorInfo((8, 8), DataType.U8), BILINEAR)
    kernel.configure(src, dst, BILINEAR)
    outside = kernel.window
    outside.shift(0, 1)

    for arguments, message in [
        ((src[:3], dst), r"shape \(3, 4\)"),
        ((src.astype(">f4"), dst), "native byte order"),
        ((dst[:4, :4], dst), "overlaps"),
        ((src, np.broadcast_to(dst, dst.shape)), "read-only"),
        ((src.tolist(), dst), "NumPy array"),
        ((src, dst, outside), "dimension 0"),
    ]:
        with pytest.raises(GCScaleError, match=message):
            kernel.run(*arguments)
    assert not dst.any()


def test_a_kernel_runs_windows_on_the_arrays_it_was_configured_with():
    src, dst, kernel = np.array([[0, 8]], np.float32), np.full((2, 4), -1, np.float32), NEScaleKernel()
    kernel.configure(src, dst, BILINEAR)
    window = kernel.window
    window.set(1, (1, 2, 1))

    kernel.run(window)
    assert dst.tolist() == [[-1] * 4, [0, 2, 6, 8]]
    kernel.run()
    assert dst.tolist() == [[0, 2, 6, 8]] * 2

    kernel.configure(TensorInfo((1, 2), DataType.F32), TensorInfo((2, 4), DataType.F32), BILINEAR)
    with pytest.raises(GCScaleError, match="no arrays"):
        kernel.run(window)
