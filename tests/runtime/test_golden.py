"""What Arm NN and Compute Library themselves returned."""

import pytest

import gcscale
from gcscale import (
    BorderMode,
    RefResizeWorkload,
    ResizeDescriptor,
    ResizeLayer,
    ResizeMethod,
    ValidRegion,
    calculate_valid_region_scale,
)
from gcscale.runtime.backends import workload_class
from tests import golden

METHODS = {"Bilinear": ResizeMethod.BILINEAR, "NearestNeighbor": ResizeMethod.NEAREST_NEIGHBOR}


def descriptor(case):
    return ResizeDescriptor(
        case["target_width"],
        case["target_height"],
        METHODS[case["method"]],
        gcscale.DataLayout[case["layout"]],
        case["align_corners"],
        case["half_pixel_centers"],
    )


def by_dtype(name):
    return pytest.mark.parametrize("dtype", sorted({case["dtype"] for case in golden.cases(name)}))


def of_dtype(name, dtype):
    chosen = [case for case in golden.cases(name) if case["dtype"] == dtype]
    return [(case, golden.arrays(name)[f"{case['id']}_in"]) for case in chosen]


@by_dtype("armnn")
def test_armnn_pixels_through_the_layer(backend, dtype):
    for case, array in of_dtype("armnn", dtype):
        workload = ResizeLayer(descriptor(case)).create_workload(*golden.tensor_infos(case), backend=backend)

        assert workload.backend == backend
        golden.assert_matches(workload.execute(array), "armnn", case)


@by_dtype("acl")
def test_acl_pixels_through_a_kernel_info(backend, dtype):
    for case, array in of_dtype("acl", dtype):
        src, dst = golden.tensor_infos(case)
        options = ResizeDescriptor(
            dst.axes.width, dst.axes.height, data_layout=src.data_layout, kernel_info=golden.kernel_info(case)
        )

        result = ResizeLayer(options).create_workload(src, dst, backend).execute(array)

        golden.assert_matches(result, "acl", case)


@pytest.mark.parametrize("like", ["armnn", "acl"])
def test_pixels_through_resize(like):
    for case in golden.cases(like):
        info = golden.kernel_info(case) if like == "acl" else descriptor(case).to_kernel_info()
        dst = golden.tensor_infos(case)[1].axes

        result = gcscale.resize(
            golden.arrays(like)[f"{case['id']}_in"],
            (dst.height, dst.width),
            like=like,
            filter=info.interpolation_policy.value,
            layout=case["layout"],
            sampling="align_corners" if info.align_corners else info.sampling_policy.value,
            border="constant" if info.border_mode is BorderMode.CONSTANT else None,
            border_value=info.constant_border_value,
            quantization=case["input_quant"],
            out_quantization=case["output_quant"],
            backend="reference",
        )

        golden.assert_matches(result, like, case)


def test_acl_valid_regions():
    for case in golden.cases("acl"):
        info = golden.kernel_info(case)

        region = calculate_valid_region_scale(
            *golden.tensor_infos(case),
            info.interpolation_policy,
            info.sampling_policy,
            info.border_mode is BorderMode.UNDEFINED,
        )

        assert region == ValidRegion(**case["valid_region"]), case["id"]


@pytest.mark.parametrize(("name", "options"), [("armnn", descriptor), ("acl", golden.kernel_info)])
def test_validation(backend, name, options):
    for case in golden.cases(name, "validation"):
        status = workload_class(backend).validate(*golden.tensor_infos(case), options(case))

        assert bool(status) == (case["accepted"] and not golden.noted(case, "Q8")), case["id"]
        assert bool(status.reason) != bool(status)


def test_the_layer_raises_what_validation_reports():
    for case in golden.cases("armnn", "validation"):
        infos, layer = golden.tensor_infos(case), ResizeLayer(descriptor(case))
        status = layer.validate(*infos)
        assert status.reason == RefResizeWorkload.validate(*infos, layer.descriptor).reason

        if not status:
            with pytest.raises(type(status.error)):
                layer.create_workload(*infos)
