"""Small inputs on which resizers go wrong, with answers worked by hand."""

import numpy as np
import pytest
from PIL import Image

import gcscale
from tests.conventions.samples import resized_row

NEAREST, AREA = {"filter": "nearest"}, {"filter": "area"}
ROWS = [
    ([0, 10, 20, 30], {"like": "opencv"}, [5, 25]),
    (range(6), {"like": "pillow", **NEAREST}, [1, 3, 5]),
    (range(6), {"like": "opencv-exact", **NEAREST}, [1, 3, 5]),
    (range(5), {"like": "torch", **NEAREST}, [0, 1, 3]),
    (range(5), {"like": "torch", "sampling": "center", **NEAREST}, [0, 2, 4]),
    ([0, 255, 0, 255], {"like": "opencv", **NEAREST}, [0, 0]),
    ([0, 255, 0, 255], NEAREST, [255, 255]),
    ([0, 30, 60], AREA, [10, 50]),
    ([0, 30, 60], {"like": "opencv", **AREA}, [10, 50]),
    ([0, 30, 60], {"like": "torch", "dtype": "float32", **AREA}, [15, 45]),
    ([0, 30, 60], {"like": "pillow", "filter": "box"}, [15, 60]),
    ([-1, 0], {"like": "tflite", "sampling": "top_left", "dtype": "int8"}, [-1, 0, 0, 0]),
    ([-1, 0], {"like": "tflite-builtin", "sampling": "top_left", "dtype": "int8"}, [-1, -1, 0, 0]),
]
FILTERS = {
    None: ("nearest", "bilinear", "bicubic", "lanczos", "area", "box", "hamming"),
    "pillow": ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"),
    "opencv": ("nearest", "bilinear", "bicubic", "lanczos", "area"),
    "torch": ("nearest", "bilinear", "bicubic", "lanczos"),
    "tflite": ("nearest", "bilinear"),
    "onnx": ("nearest", "bilinear", "bicubic"),
}


@pytest.mark.parametrize(("values", "options", "expected"), ROWS, ids=str)
def test_one_row(backend, values, options, expected):
    assert resized_row(values, len(expected), **options, backend=backend) == expected


@pytest.mark.parametrize("like", [None, "tflite", "onnx"])
def test_three_grids(backend, like):
    grids = {
        "top_left": [0, 50, 100, 100],
        "center": [0, 25, 75, 100],
        "align_corners": [0, 100 / 3, 200 / 3, 100],
    }
    for sampling, expected in grids.items():
        actual = resized_row([0, 100], 4, "float32", like=like, sampling=sampling, backend=backend)
        assert actual == pytest.approx(expected, abs=1e-4)


def test_flat_stays_flat(backend):
    white = np.full((522, 522), 255, "uint8")
    for like in FILTERS if backend == "reference" else ["pillow"]:
        for filter in FILTERS[like]:
            result = gcscale.resize(white, (512, 512), like=like, filter=filter, backend=backend)
            assert result.min() == 255, (like, filter)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_the_border_is_the_same_in_both_layouts(backend, layout):
    options = {"size": (4, 4), "sampling": "top_left", "layout": layout, "backend": backend}
    edge = np.array([1, 1, 1, 0.5])
    for border, expected in (("replicate", np.ones((4, 4))), ("constant", np.outer(edge, edge))):
        result = gcscale.resize(np.ones((1, 2, 2, 2), "float32"), border=border, **options)
        planes = result[0] if layout == "NCHW" else result[0].transpose(2, 0, 1)
        np.testing.assert_array_equal(planes, [expected, expected])


@pytest.mark.parametrize("like", [None, "pillow"])
def test_a_fourth_channel_is_not_alpha(backend, like):
    pixels = np.array([[[200, 100, 50, 0]] * 2], "uint8")
    options = {"size": (1, 1), "like": like, "backend": backend}

    assert gcscale.resize(pixels, **options).tolist() == [[[200, 100, 50, 0]]]
    assert gcscale.resize(pixels, alpha=True, **options).tolist() == [[[0, 0, 0, 0]]]
    assert gcscale.resize(Image.fromarray(pixels), **options).getpixel((0, 0)) == (0, 0, 0, 0)


@pytest.mark.parametrize(("matrix", "expected"), [("bt601", [254, 0, 0]), ("bt709", [255, 24, 0])])
def test_the_yuv_matrix(backend, matrix, expected):
    frame = np.array([[81, 81], [81, 81], [90, 240]], "uint8")
    pre = gcscale.Preprocess((1, 1), source="nv12", matrix=matrix, like="opencv", rescale=1, backend=backend)

    assert pre(frame)[0].ravel().tolist() == expected


@pytest.mark.parametrize("like", FILTERS)
@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_a_hole_reaches_only_outputs_that_weigh_it(backend, like, hole):
    # Tripling puts output 3k + 1 on input k, and gives input 2 a weight in outputs 5 to 9.
    row = resized_row([1, 1, hole, 1, 1], 15, "float32", like=like, sampling="center", backend=backend)

    assert np.flatnonzero(~np.isfinite(row)).tolist() == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(("dtype", "first"), [("int32", 2**24 + 1), ("int64", 2**53 + 1)])
def test_labels_come_out_unchanged(backend, dtype, first):
    for like in FILTERS:
        actual = resized_row([first, first + 2], 4, dtype, like=like, **NEAREST, backend=backend)
        assert actual == [first, first, first + 2, first + 2], like
