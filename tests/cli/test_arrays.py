""".npy files."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import assert_resized, noise, opened, picture


@pytest.mark.parametrize(
    ("shape", "option", "row_axis"),
    [
        ((6, 8), "", 0),
        ((6, 8, 4), "", 0),
        ((2, 6, 8, 3), "", 1),
        ((0, 6, 8, 3), "", 1),
        ((6, 8, 21), "--layout HWC", 0),
        ((3, 6, 8), "--layout chw", 1),
        ((2, 5, 6, 8), "--layout NCHW", 2),
    ],
)
def test_layouts(resize, shape, option, row_axis):
    array = noise(*shape, dtype=np.float32)
    np.save("in.npy", array)
    assert resize(f"in.npy -o out.npy --width 4 --filter area {option}").status == 0
    blocks = array.reshape(*shape[:row_axis], 3, 2, 4, 2, *shape[row_axis + 2 :])
    np.testing.assert_allclose(
        np.load("out.npy"), blocks.mean((row_axis + 1, row_axis + 3)), atol=1e-6, strict=True
    )


@pytest.mark.parametrize("dtype", ["bool", "int64", ">u2", "float16", "float64"])
def test_dtypes_and_fortran_order(resize, dtype):
    array = np.asfortranarray((noise(6, 8) % 3).astype(dtype))
    np.save("in.npy", array)
    assert resize("in.npy -o out.npy --scale 2 --filter nearest").status == 0
    assert np.load("out.npy").dtype.name == array.dtype.name
    np.testing.assert_array_equal(np.load("out.npy"), array.repeat(2, 0).repeat(2, 1))


def test_between_arrays_and_pictures(resize):
    np.save("in.npy", np.asarray(picture()).transpose(2, 0, 1)[None])
    picture().save("in.png")
    assert resize("in.npy -o out.png --width 20 --layout NCHW").status == 0
    assert resize("in.png -o out.NPY --width 20").status == 0
    assert_resized(opened("out.png"), picture())
    assert_resized(Image.fromarray(np.load("out.NPY")), picture())


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_pickle_is_never_loaded(refused):
    np.save("in.npy", np.array([[Trap()]]), allow_pickle=True)
    assert "pickle" in refused("in.npy -o out.npy --width 4")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (noise(3, 6, 8), "-o out.npy", "--layout CHW or HWC"),
        (noise(6, 8), "-o out.npy --layout NCHW", "(6, 8)"),
        (noise(6), "-o out.npy", "(6,)"),
        (noise(0, 8), "-o out.npy", "no pixels"),
        (np.zeros((6, 8), complex), "-o out.npy", "complex128"),
        (noise(2, 6, 8, 3), "-o out.png", "batch of 2"),
        (
            noise(6, 8, 3, dtype=np.float32),
            "-o out.png",
            "PNG cannot hold floating-point data; pass --depth 8",
        ),
    ],
)
def test_arrays_that_cannot_be_honoured(refused, array, options, cause):
    np.save("in.npy", array)
    assert cause in refused(f"in.npy {options} --width 4")


def test_a_truncated_array(refused):
    np.save("in.npy", noise(60, 80))
    os.truncate("in.npy", 1000)
    assert "not a whole .npy file" in refused("in.npy -o out.npy --width 4")


def test_depth_8_keeps_the_layout(resize):
    np.save("in.npy", np.full((2, 3, 6, 8), 51400, np.uint16))
    assert resize("in.npy -o out.npy --width 4 --layout NCHW --depth 8").status == 0
    np.testing.assert_array_equal(np.load("out.npy"), np.full((2, 3, 3, 4), 200, np.uint8), strict=True)
