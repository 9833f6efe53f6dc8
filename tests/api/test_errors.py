"""Bad input is refused by name, before anything is written or allocated."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gcscale
from gcscale import GCScaleError

IMAGE = np.zeros((6, 8, 3), np.uint8)


def refusal(src, **options):
    with pytest.raises(GCScaleError) as caught:
        gcscale.resize(src, **{"size": (3, 4), "backend": "reference", **options})
    assert isinstance(caught.value, (ValueError, TypeError))
    return str(caught.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": (0, 4)}, "(0, 4)"),
        ({"size": (3, -4)}, "positive"),
        ({"size": (3.0, 4.0)}, "two integers"),
        ({"size": 3}, "(height, width)"),
        ({"size": (3, 4, 3)}, "(3, 4, 3)"),
        ({"size": {3, 4}}, "(height, width)"),
        ({"size": (1, 1_000_001)}, "1,000,000"),
        ({"size": (1_000_000, 1_000_000)}, "16 GiB"),
        ({"size": (1, 10**400)}, "1,000,000"),
        ({"size": None}, "exactly one"),
        ({"scale": 0.5}, "exactly one"),
        ({"size": None, "scale": 0}, "scale is 0"),
        ({"size": None, "scale": (1, float("nan"))}, "finite"),
        ({"size": None, "scale": 1e308}, "1,000,000"),
        ({"size": None, "scale": "2"}, "scale is '2'"),
        ({"filter": "cubic"}, "'cubic'; use one of nearest, bilinear"),
        ({"filter": {}}, "unknown filter"),
        ({"antialias": "no"}, "antialias is 'no'"),
        ({"alpha": None}, "True or False"),
        ({"like": "skimage"}, "skimage"),
        ({"layout": "WHC"}, "unknown layout 'WHC'"),
        ({"layout": "NHWC"}, "layout='HWC'"),
        ({"sampling": "centre"}, "center"),
        ({"border": "reflect"}, "replicate"),
        ({"border": "constant", "border_value": 256}, "0..255"),
        ({"border": "constant", "border_value": 0.5}, "whole number"),
        ({"border": "constant", "border_value": float("nan")}, "nan"),
        ({"border": "constant", "border_value": (1, 2)}, "each of 3 channels"),
        ({"border": "constant", "border_value": "red"}, "'red'"),
        ({"box": (0, 0, 9, 6)}, "(0, 0, 8, 6)"),
        ({"box": (4, 0, 4, 6)}, "empty"),
        ({"box": (0, 0, float("nan"), 6)}, "nan"),
        ({"box": (0, 0, 4)}, "(left, top, right, bottom)"),
        ({"quantization": (0, 0)}, "scale is 0"),
        ({"quantization": (1, 0.5)}, "whole number"),
        ({"quantization": (1, -1)}, "0..255"),
        ({"quantization": 0.5}, "(scale, zero_point)"),
        ({"quantization": (1, 0), "alpha": True}, "alpha"),
        ({"out_quantization": (1, 0)}, "pass quantization="),
        ({"quantization": (1e30, 0), "out_quantization": (1e-30, 0)}, "overflow"),
        ({"like": "tflite", "quantization": (1, 0), "out_quantization": (2, 0)}, "cannot requantise"),
        ({"border_value": 9}, "add border='constant'"),
        ({"backend": "metal"}, "'metal'; use one of auto, gles, cuda, cpu, reference"),
        ({"like": "armnn", "filter": "area"}, "nearest, bilinear"),
        ({"like": "armnn", "border": "constant"}, "replicate"),
        ({"like": "acl", "antialias": True}, "antialias"),
        ({"like": "acl", "box": (0, 0, 4, 4)}, "box"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_option_is_named_and_out_is_untouched(options, words):
    out = np.full((3, 4, 3), 7, np.uint8)
    gcscale.resize(IMAGE, (3, 4), backend="reference")  # a cached call must not let it through

    assert words in refusal(IMAGE, out=out, **options)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("src", "options", "words"),
    [
        (np.zeros((3, 8, 8), np.uint8), {}, "layout='CHW'"),
        (np.zeros((1, 3, 8, 8), np.uint8), {}, "layout='NCHW'"),
        (np.zeros(8, np.uint8), {}, "layout"),
        (np.zeros((1, 1, 2, 2, 3), np.uint8), {}, "layout"),
        (np.zeros((0, 8), np.uint8), {}, "(0, 8)"),
        (np.zeros((4, 8, 0), np.uint8), {}, "channels must be positive"),
        (np.zeros((4, 4), np.complex64), {}, "complex64"),
        (np.zeros((4, 4), "u1,u1"), {}, "unsupported dtype"),
        (np.zeros((4, 4), np.uint32), {}, "uint32"),
        (np.zeros((4, 4), np.int64), {}, "filter='nearest'"),
        (np.zeros((4, 4), bool), {}, "filter='nearest'"),
        (np.zeros((4, 4)), {"backend": "gles"}, "float64"),
        (np.zeros((4, 4)), {"like": "acl"}, "float64"),
        (np.zeros((4, 4), np.uint8), {"alpha": True}, "1 channel"),
        (np.zeros((4, 4), np.float32), {"quantization": (1, 0)}, "float32"),
        (np.zeros((4, 4), np.int16), {"quantization": (1, 3)}, "symmetric"),
        (np.zeros((4, 4), np.float16), {"border": "constant", "border_value": 1e5}, "65504"),
        (np.broadcast_to(np.uint8(0), (1, 1_000_001)), {}, "1,000,000"),
        (np.broadcast_to(np.float32(0), (70_000, 70_000)), {}, "16 GiB"),
        (np.ma.zeros((4, 4)), {}, "filled"),
        ([[1, 2], [3, 4]], {}, "list"),
        (None, {}, "NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_source_is_named(src, options, words):
    assert words in refusal(src, **options)


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((4, 3, 3), np.uint8), "it must be (3, 4, 3)"),
        (np.zeros((3, 4, 3), np.int8), "it must be uint8"),
        (np.frombuffer(bytes(36), np.uint8).reshape(3, 4, 3), "read-only"),
        (IMAGE[:3, :4], "overlaps src"),
        (IMAGE[::-2, ::-2], "overlaps src"),
        (as_strided(np.zeros(36, np.uint8), (3, 4, 3), (0, 3, 1)), "elements overlap"),
        (as_strided(np.zeros(36, np.uint8), (3, 4, 3), (12, 2, 1)), "elements overlap"),
        ([], "out is a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_out_is_named(out, words):
    assert words in refusal(IMAGE, out=out)


def test_a_mismatched_out_is_described_in_the_callers_layout():
    view = IMAGE.transpose(2, 0, 1)

    assert "it must be (3, 3, 4)" in refusal(view, layout="CHW", out=np.zeros((3, 4, 3), np.uint8))
