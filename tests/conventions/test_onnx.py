import numpy as np
import onnx.backend.test.case.node.resize  # noqa: F401 - it records the cases; loading them all is slow
import pytest
from onnx import helper
from onnx.backend.test.case.node import _NodeTestCases
from onnx.reference import ReferenceEvaluator

import gcscale
from gcscale.compat import onnx_operator, onnx_resize
from tests.conventions.onnx_models import run_onnxruntime, run_reference
from tests.conventions.samples import FLOAT_TOLERANCE, assert_agree, noise, photograph, random_factors, shapes

NODE_TESTS = [case for case in _NodeTestCases if case.name.startswith("test_resize_")]
CROP = "tf_crop_and_resize"
TRANSFORMS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", CROP)
NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def test_every_node_test_is_found():
    assert len(NODE_TESTS) >= 39


def node_test(case):
    """Before 1.24, onnx expected other values where align_corners meets a length that is not whole."""
    changed = "downsample_scales" in case.name and "align_corners" in case.name
    return pytest.param(case, id=case.name, marks=[pytest.mark.current_release] * changed)


@pytest.mark.parametrize("case", list(map(node_test, NODE_TESTS)))
def test_node_tests(backend, case):
    (node,), ((inputs, (expected,)),) = case.model.graph.node, case.data_sets
    feeds = dict(zip(filter(None, node.input), inputs, strict=True))
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}

    called = onnx_resize(*(feeds.get(name) for name in node.input), **attributes, backend=backend)
    (evaluated,) = ReferenceEvaluator(case.model, new_ops=[onnx_operator(backend)]).run(None, feeds)

    for actual in (called, evaluated):
        np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol, strict=True)


def random_node(rng, mode, antialias, before, after):
    node = {"mode": mode, "antialias": antialias, "axes": [2, 3]}
    node["coordinate_transformation_mode"] = transform = str(rng.choice(TRANSFORMS))
    if mode == "nearest":
        node["nearest_mode"] = str(rng.choice(NEAREST_MODES))
    if mode == "cubic":
        node["cubic_coeff_a"] = float(rng.choice([-0.5, -0.75]))
    # Well past the last pixel, cubic weights that exclude the outside nearly cancel, and magnify rounding.
    if (mode == "cubic" or antialias) and transform != "asymmetric":
        node["exclude_outside"] = int(rng.integers(2))
    if transform == CROP:
        node |= {
            "roi": rng.choice([0, 1, *rng.uniform(-0.2, 1.2, 4)], 4).tolist(),
            "extrapolation_value": 3.0,
        }
    if rng.random() < 0.5 or min(*before, *after) <= 10:
        return node | {"sizes": after}
    if rng.random() < 0.5:
        return node | {"scales": random_factors(rng)}
    return node | {"sizes": after, "keep_aspect_ratio_policy": str(rng.choice(["not_larger", "not_smaller"]))}


@pytest.mark.current_release
@pytest.mark.parametrize(
    ("mode", "antialias", "dtype"),
    [
        *[(mode, 0, "float32") for mode in ("nearest", "linear", "cubic")],
        *[(mode, 1, dtype) for mode in ("linear", "cubic") for dtype in ("float32", "uint8")],
        ("linear", 0, "uint8"),
    ],
)
def test_random_nodes_against_onnxruntime(rng, mode, antialias, dtype):
    def cases():
        for before, after in shapes(rng):
            X, node = noise(rng, (1, 2, *before), dtype), random_node(rng, mode, antialias, before, after)
            actual = onnx_resize(X, **node, backend="reference")
            # ONNX Runtime departs from the formulas where a length stays.
            if actual.shape[2] != before[0] and actual.shape[3] != before[1]:
                yield actual, run_onnxruntime(X, **node), (before, node)

    # On bytes it truncates where the specification rounds, and its antialiasing weights are float32.
    assert_agree(cases(), 0 if mode == "nearest" else FLOAT_TOLERANCE if dtype == "float32" else 1)


def test_like_onnx_on_a_photograph(backend):
    pixels = (photograph() / 255).astype("float32")
    X = pixels.transpose(2, 0, 1)[None].copy()

    actual = gcscale.resize(pixels, scale=0.7, like="onnx", backend=backend)

    expected = run_onnxruntime(X, mode="linear", scales=[1, 1, 0.7, 0.7])[0].transpose(1, 2, 0)
    assert_agree([(actual, expected, "")], FLOAT_TOLERANCE)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_mirrored_crop_that_overhangs(rng, backend, mode):
    X = noise(rng, (1, 2, 19, 23), "float32")
    node = {
        "mode": mode,
        "coordinate_transformation_mode": CROP,
        "extrapolation_value": 7.0,
        "sizes": [1, 2, 30, 17],
    }

    assert_agree(
        (
            (onnx_resize(X, roi, **node, backend=backend), run_reference(X, roi=roi, **node), roi)
            for roi in ([0, 0, -0.21, 1.13, 1, 1, 1.1, 0.1], [0, 0, 1.5, 0, 1, 1, 2, 1])
        ),
        FLOAT_TOLERANCE,
    )


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((7,), [0]),
        ((7, 5), [1, 0]),
        ((7, 5, 3), [0]),
        ((7, 5, 3), [0, 2]),
        ((2, 7, 5, 3), [1, 2]),
        ((2, 7, 5, 3), [1]),
        ((2, 7, 2, 3, 5), [1, -2]),
        ((2, 1, 2, 3, 2, 7, 5), [-1, -2]),
        ((7, 5, 3), [0, 1, 2]),
        ((2, 4, 2, 3, 5), [4, 1, 3]),
    ],
    ids=str,
)
def test_any_axes_of_any_rank(rng, shape, axes):
    X, node = noise(rng, shape, "float32"), {"mode": "cubic", "axes": axes, "sizes": [12, 4, 5][: len(axes)]}

    actual = onnx_resize(X, **node, backend="reference")

    assert actual.flags.c_contiguous
    expected = run_reference(X, **node | {"axes": [axis % X.ndim for axis in axes]})
    assert_agree([(actual, expected, axes)], FLOAT_TOLERANCE)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "uint32", "float64"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_operator_gives_the_evaluators_numbers(rng, mode, dtype):
    X, node = noise(rng, (1, 2, 9, 1500), dtype), {"mode": mode, "sizes": [1, 2, 4, 112]}

    actual = run_reference(X, [onnx_operator("reference")], **node)

    # Both sum in float64, in different orders, so an integer can fall either side of a half.
    tolerance = 0 if mode == "nearest" else 1e-12 if dtype == "float64" else 1
    assert_agree([(actual, run_reference(X, **node), dtype)], tolerance)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "nearest", "nearest_mode": "ceil"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1, "coordinate_transformation_mode": "asymmetric"},
        pytest.param(
            {"mode": "linear", "coordinate_transformation_mode": CROP, "extrapolation_value": 7.0},
            marks=pytest.mark.current_release,
        ),
    ],
    ids=str,
)
def test_three_axes_each_by_its_own_scale(rng, attributes, dtype):
    X, node = noise(rng, (2, 6, 5, 7), dtype), attributes | {"scales": [1, 0.7, 1.3, 0.45]}
    if CROP in attributes.values():
        node["roi"] = [0, -0.3, 0.1, 0.2, 1, 0.9, 1.2, 0.7]

    actual = onnx_resize(X, **node, backend="reference")

    expected = run_reference(X.astype("float32"), **node)
    if dtype == "uint8":  # rounded once, so never over half a level off
        assert_agree([(actual.astype("float32"), expected.clip(0, 255), node)], 0.5 + 255 * FLOAT_TOLERANCE)
    else:
        assert_agree([(actual, expected, node)], FLOAT_TOLERANCE)


def test_a_coordinate_just_above_an_integer_is_not_shifted():
    """onnx.reference gives 2 here."""
    result = run_reference(np.arange(7.0), [onnx_operator("reference")], mode="linear", sizes=[17])

    assert result[8] == pytest.approx(3)


def test_an_empty_result():
    assert onnx_resize(np.ones((2, 3), "float32"), scales=[0.1, 2]).shape == (0, 6)


def test_the_operator_refuses_opset_10():
    with pytest.raises(gcscale.ArgumentError, match="opset 10"):
        run_reference(np.ones((2, 2)), [onnx_operator()], opset=10, roi=[2, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": [2, 4, 4, 4]}, "at most three"),
        ({"sizes": [4, 4]}, "4 finite"),
        ({"sizes": None}, "exactly one"),
        ({"scales": [1, 1, 2, 2]}, "exactly one"),
        ({"sizes": None, "scales": [1, 1, 0, 2]}, "scales"),
        ({"axes": [2, -2], "sizes": [4, 4]}, "axes"),
        ({"mode": "area"}, "mode 'area'"),
        ({"mode": {}}, "mode"),
        ({"antialias": 1}, "antialias"),
        ({"coordinate_transformation_mode": CROP}, "roi"),
        ({"align_corners": 1}, "no attribute 'align_corners'"),
    ],
)
def test_onnx_resize_refuses(arguments, message):
    with pytest.raises(gcscale.GCScaleError, match=message):
        onnx_resize(np.zeros((1, 2, 8, 8), "float32"), **{"sizes": [1, 2, 4, 4]} | arguments)
