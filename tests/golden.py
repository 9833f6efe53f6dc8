"""The vectors in tests/data, in gcscale's terms."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from gcscale import (
    BorderMode,
    DataLayout,
    DataType,
    InterpolationPolicy,
    QuantizationInfo,
    SamplingPolicy,
    ScaleKernelInfo,
    TensorInfo,
)

DATA = Path(__file__).parent / "data"
ARMNN_TYPES = {
    "Float32": "F32",
    "Float16": "F16",
    "QAsymmU8": "QASYMM8",
    "QAsymmS8": "QASYMM8_SIGNED",
    "QSymmS16": "QSYMM16",
    "QSymmS8": "S8",
    "Signed32": "S32",
    "Boolean": "BOOL",
}


@cache
def cases(name, section="cases"):
    return json.loads((DATA / f"{name}.json").read_text())[section]


@cache
def arrays(name):
    with np.load(DATA / f"{name}.npz") as archive:
        return dict(archive)


def noted(case, code):
    return (case["note"] or "").startswith(code)


def kernel_info(case):
    return ScaleKernelInfo(
        InterpolationPolicy[case["policy"]],
        BorderMode[case["border_mode"]],
        case.get("constant", 0),
        SamplingPolicy[case["sampling"]],
        align_corners=case["align_corners"],
    )


def tensor_infos(case):
    def info(side, name):
        quantization = case.get(f"{side}_quant")
        return TensorInfo(
            case[f"{side}_shape"],
            DataType[ARMNN_TYPES.get(name, name)],
            DataLayout[case["layout"]],
            quantization and QuantizationInfo(*quantization),
        )

    return info("input", case["dtype"]), info("output", case.get("output_dtype", case["dtype"]))


def assert_matches(actual, name, case):
    """Within the case's own tolerance, wherever upstream's result is defined."""
    expected = arrays(name)[f"{case['id']}_out"]
    mask = arrays(name).get(f"{case['id']}_mask", np.ones(expected.shape, bool))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), case["id"]
    np.testing.assert_allclose(
        actual[mask].astype(float), expected[mask].astype(float), **case["tolerance"], err_msg=case["id"]
    )
