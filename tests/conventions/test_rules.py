"""What holds for every convention."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import gcscale
from gcscale.conventions import NAMES, resolve
from gcscale.core.convention import Source
from gcscale.core.kernel_info import Request
from gcscale.core.types import DataType, InterpolationPolicy
from tests.conventions.samples import shapes

LIBRARIES = [name for name in NAMES if name not in ("armnn", "acl")]


@pytest.mark.parametrize("name", NAMES)
def test_conventions_are_values(name):
    convention = resolve(name)

    assert {pickle.loads(pickle.dumps(convention)), resolve(convention)} == {convention}
    assert [other for other in NAMES if resolve(other) == convention] == [name]


@pytest.mark.parametrize("like", ["scipy", 3])
def test_an_unknown_name_lists_the_known(like):
    with pytest.raises(gcscale.GCScaleError, match="pillow-10"):
        resolve(like)


def infos(convention, scale):
    for policy in InterpolationPolicy:
        for alpha in (False, True):
            try:
                yield convention.kernel_info(Request(policy, alpha=alpha, scale=scale))
            except gcscale.ArgumentError:
                continue


@pytest.mark.parametrize("scale", [None, (0.5, 0.5), (0.25, 1 / 3), (1.01, 1.01)], ids=str)
@pytest.mark.parametrize("name", ["pillow", "opencv", "opencv-exact", "torch"])
@pytest.mark.parametrize("data_type", [DataType.U8, DataType.F32], ids=["uint8", "float32"])
def test_one_recipe_serves_a_whole_regime(rng, name, scale, data_type):
    convention = resolve(name)
    pairs = [*shapes(rng, 24), ((8, 8), (8, 8)), ((6, 9), (6, 9)), ((8, 12), (4, 6)), ((8, 6), (2, 6))]
    if scale:
        sizes = [(int(height), int(width)) for height, width in rng.integers(3, 90, (24, 2))]
        pairs = [(before, convention.scaled_size(before, scale)) for before in sizes]
        pairs = [pair for pair in pairs if min(pair[1])]
    befores, afters = (tuple(np.array(each).T) for each in zip(*pairs, strict=True))

    for info in infos(convention, scale):
        if (name, info.interpolation_policy.value, data_type) == ("torch", "area", DataType.U8):
            continue
        regimes, shared = np.broadcast_to(convention.regime(info, befores, afters), len(pairs)), {}
        for regime, (before, after) in zip(regimes.tolist(), pairs, strict=True):
            assert convention.regime(info, before, after) == regime
            own = convention.recipe(info, Source(*before, 3, data_type, True), after)
            first = shared.setdefault(regime, own)
            assert (own.arithmetic, own.rounding) == (first.arithmetic, first.rounding)
            for axis, rules in enumerate([(own.y, first.y), (own.x, first.x)]):
                ours, theirs = (rule(before[axis], after[axis]) for rule in rules)
                assert np.array_equal(ours.starts, theirs.starts), (info, before, after)
                assert np.array_equal(ours.weights, theirs.weights), (info, before, after)


@pytest.mark.parametrize(
    ("like", "options"),
    [
        ("pillow", {"filter": "area"}),
        ("pillow", {"antialias": False}),
        ("pillow", {"sampling": "top_left"}),
        ("pillow", {"border": "replicate"}),
        ("opencv", {"filter": "hamming"}),
        ("opencv", {"antialias": True}),
        ("opencv", {"sampling": "align_corners"}),
        ("opencv", {"box": (0, 0, 4, 4)}),
        ("torch", {"sampling": "top_left"}),
        ("torch", {"alpha": True}),
        ("torch", {"border": "constant"}),
        ("tflite", {"filter": "bicubic"}),
        ("tflite", {"antialias": True}),
        ("onnx", {"filter": "lanczos"}),
    ],
    ids=str,
)
def test_what_a_library_cannot_do_is_refused(like, options):
    with pytest.raises(gcscale.ArgumentError, match=f"like='{like}'.*{next(iter(options))}"):
        gcscale.resize(np.zeros((8, 8, 4), "uint8"), (4, 4), like=like, **options)


@pytest.mark.parametrize(
    ("like", "dtype"), [("pillow", "int8"), ("opencv", "int8"), ("torch", "uint16"), ("tflite", "uint16")]
)
def test_a_dtype_that_a_library_lacks_is_refused(like, dtype):
    with pytest.raises(gcscale.ArgumentTypeError, match=dtype):
        gcscale.resize(np.zeros((8, 8), dtype), (4, 4), like=like)


def test_the_libraries_are_not_imported():
    script = f"""
import sys, numpy, gcscale
pixels = numpy.zeros((1, 1, 8, 8), "uint8")
for like in {LIBRARIES}:
    gcscale.resize(pixels[0, 0], (4, 4), like=like, backend="reference")
gcscale.compat.cv2_resize(pixels[0, 0], (4, 4), backend="reference")
gcscale.compat.torch_interpolate(pixels, 4, backend="reference")
gcscale.compat.onnx_resize(pixels, sizes=[1, 1, 4, 4], backend="reference")
print(sorted({{"cv2", "PIL", "torch", "onnx"}} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
