"""Deep colour, many bands, stacks and holes."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cli.samples import noise, opened, picture, write_png

HALF = "--scale 0.5 --filter area"


def halved(values):
    rows, columns = values.shape[:2]
    return values.reshape(rows // 2, 2, columns // 2, 2, *values.shape[2:]).mean((1, 3), dtype=np.float64)


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm", "jp2"])
def test_16_bit_colour(resize, suffix):
    import cv2

    assert cv2.imwrite(f"in.{suffix}", noise(64, 64, 3, dtype=np.uint16))
    assert resize(f"in.{suffix} -o out.{suffix} {HALF}").status == 0
    source, result = (cv2.imread(f"{name}.{suffix}", cv2.IMREAD_UNCHANGED) for name in ("in", "out"))
    np.testing.assert_allclose(result, halved(source), atol=0.5, rtol=0)


def test_16_bit_transparency(resize):
    row = np.array([1000, 7, 7, 7], ">u2").tobytes()
    write_png("in.png", (4, 2), 16, 0, [row] * 2, tRNS=b"\0\7")
    assert resize(f"in.png -o out.png {HALF}").status == 0
    assert imagecodecs.imread("out.png").tolist() == [[[1000, 32768], [0, 0]]]


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("curve", [13, 16])  # sRGB and PQ
def test_deep_avif(resize, refused, bits, curve):
    ramp = np.broadcast_to(np.arange(500, 532, dtype=np.uint16)[:, None], (16, 32, 3)).copy()
    data = imagecodecs.avif_encode(ramp, bitspersample=bits, primaries=1, transfer=curve, speed=10)
    Path("in.avif").write_bytes(data)
    for name in ("out.avif", "out.png"):
        assert resize(f"in.avif -o {name} {HALF}").status == 0
    expected = halved(imagecodecs.avif_decode(data))
    # Half a level of 16 bits before the resize, and half after it.
    np.testing.assert_allclose(imagecodecs.imread("out.png"), expected * 65535 / (2**bits - 1), atol=1.01)
    # The codec is lossy, but less so than 8 bits would be.
    assert np.abs(imagecodecs.imread("out.avif") - expected).mean() < 2 ** (bits - 10)
    if curve == 16:
        assert b"nclx\0\1\0\x10" in Path("out.avif").read_bytes()
        assert b"cICP\1\x10" in Path("out.png").read_bytes()
        assert "HDR" in refused("in.avif -o out.jpg --width 8 --depth 8")


def test_an_avif_starts_from_its_crop_box(resize):
    """The box takes the place of a profile of the same length."""
    values = np.zeros((32, 48, 3), np.uint8)
    values[8:24, 12:36] = 200
    Image.fromarray(values).save("in.avif", icc_profile=bytes(28), quality=100)
    data, profile = Path("in.avif").read_bytes(), b"colrprof" + bytes(28)
    assert profile in data
    Path("in.avif").write_bytes(data.replace(profile, b"clap" + struct.pack(">8I", 24, 1, 16, 1, 0, 1, 0, 1)))
    assert resize(f"in.avif -o out.png {HALF}").status == 0
    assert opened("out.png").getcolors() == [(12 * 8, (200, 200, 200))]


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("float32", 3, {"photometric": "rgb", "compression": "lzw", "predictor": 3}),
        ("float16", 3, {"photometric": "rgb"}),
        ("float64", 2, {"photometric": "minisblack"}),
        ("uint32", 2, {"photometric": "minisblack", "byteorder": ">", "bigtiff": True}),
        ("uint16", 13, {"photometric": "minisblack", "tile": (16, 16), "compression": "zstd"}),
        ("uint8", 4, {"photometric": "minisblack", "planarconfig": "separate"}),
        ("uint8", 4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),  # infrared is not alpha
        ("uint8", 3, {"photometric": "rgb", "compression": "webp", "compressionargs": {"lossless": True}}),
    ],
)
def test_tiff_keeps_its_type_and_bands(resize, dtype, bands, options):
    values = noise(30, 40, bands, dtype=dtype)
    stored = values.transpose(2, 0, 1) if "planarconfig" in options else values
    tifffile.imwrite("in.tif", stored, **{"planarconfig": "contig"} | options)
    assert resize(f"in.tif -o out.tif {HALF}").status == 0
    with tifffile.TiffFile("in.tif") as source, tifffile.TiffFile("out.tif") as result:
        before, after = source.pages[0], result.pages[0]
        assert (after.dtype, after.photometric, after.extrasamples) == (
            dtype,
            before.photometric,
            before.extrasamples,
        )
        half_a_step = np.finfo(dtype).eps if dtype[0] == "f" else 0.5
        np.testing.assert_allclose(after.asarray(), halved(values), atol=half_a_step, rtol=0)


def test_premultiplied_tiff(resize):
    tifffile.imwrite("in.tif", np.full((4, 4, 4), (40, 20, 0, 51), np.uint8), extrasamples=["assocalpha"])
    assert resize(f"in.tif -o out.png {HALF}").status == 0
    assert opened("out.png").getcolors() == [(4, (200, 100, 0, 51))]


@pytest.mark.parametrize(
    ("dtype", "bits", "value"), [("uint16", 16, 51400), ("uint16", 12, 3212), ("float32", 32, 200 / 255)]
)
def test_depth_8_is_a_remedy_that_works(resize, refused, dtype, bits, value):
    tifffile.imwrite("in.tif", np.full((8, 8), value, dtype), bitspersample=bits)
    assert "--depth 8" in refused("in.tif -o out.jpg --width 4")
    result = resize("in.tif -o out.jpg --width 4 --depth 8")
    assert (result.status, result.err) == (0, "")
    assert opened("out.jpg").getcolors() == [(16, 200)]


def test_depth_8_says_when_it_clips_and_refuses_to_guess(resize, refused):
    tifffile.imwrite("metres.tif", np.full((8, 8), 300, np.float32))
    assert "clipped" in resize("metres.tif -o out.png --width 4 --depth 8").err
    tifffile.imwrite("signed.tif", np.full((8, 8), -5, np.int16))
    assert "--depth" not in refused("signed.tif -o new.png --width 4")
    assert "black and white" in refused("signed.tif -o new.png --width 4 --depth 8")


@pytest.mark.parametrize(
    ("name", "values", "option"),
    [
        ("in.png", noise(30, 40, 3, dtype=np.uint16), "--depth 8"),
        ("in.tif", noise(30, 40, 3, dtype=np.uint16), "--depth 8"),
        ("in.tif", noise(30, 40, dtype=np.uint16), ""),
        ("in.tif", noise(30, 40, dtype=np.int16), ""),
        ("in.tif", noise(30, 40, dtype=np.int32), ""),
    ],
)
def test_like_pillow_on_deep_files(resize, name, values, option):
    imagecodecs.imwrite(name, values) if name == "in.png" else tifffile.imwrite(name, values)
    assert resize(f"{name} -o out.npy --size 17x11 --like pillow {option}").status == 0
    np.testing.assert_array_equal(
        np.load("out.npy"), opened(name).resize((17, 11), Image.Resampling.BILINEAR)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"ome": True},
        {"volumetric": True, "tile": (1, 16, 16)},
    ],
    ids=str,
)
def test_no_slice_of_a_stack_is_lost_unasked(resize, refused, options):
    tifffile.imwrite("in.tif", stack := noise(5, 30, 40, dtype=np.uint16), **options)
    assert "5 pages" in refused(f"in.tif -o out.tif {HALF}")
    assert resize(f"in.tif -o out.tif {HALF} --frame 3").status == 0
    np.testing.assert_allclose(tifffile.imread("out.tif"), halved(stack[3]), atol=0.5, rtol=0)


@pytest.mark.parametrize("name", ["out.npy", "out.png"])
def test_a_frame_of_a_batch(resize, name):
    np.save("in.npy", [np.asarray(picture(seed=seed)) for seed in range(3)])
    assert resize(f"in.npy -o {name} --scale 1 --frame 2").status == 0
    np.testing.assert_array_equal(np.load(name) if name == "out.npy" else opened(name), picture(seed=2))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("float32", "-9999"),
        ("float32", "nan"),
        ("float32", "-3.4028234663852886e+38"),
        ("int16", "-9999"),
        ("uint8", "0"),
    ],
)
@pytest.mark.parametrize(
    "options", ["--width 17", "--width 17 --filter lanczos", "--scale 2 --filter bicubic"]
)
def test_holes_are_not_blended(resize, dtype, nodata, options):
    values = np.full((30, 40), 100, dtype)
    values[:12, :16] = values[20::4, ::5] = float(nodata)
    tifffile.imwrite("in.tif", values, extratags=[(42113, "s", 0, nodata)])
    assert resize(f"in.tif -o out.tif {options} --strip").status == 0
    with tifffile.TiffFile("out.tif") as file:
        result, tag = file.asarray(), file.pages[0].tags[42113].value
    assert tag == nodata
    np.testing.assert_array_equal(np.unique(result), np.unique(values))
    np.testing.assert_array_equal(result[0, [0, -1]], values[0, [0, -1]])


@pytest.mark.parametrize(("order", "scale"), [("<", b"-1.0"), (">", b"1")])
def test_colour_pfm(resize, order, scale):
    values = noise(8, 12, 3, dtype=np.float32)
    Path("in.pfm").write_bytes(b"PF\n12 8\n%s\n" % scale + values[::-1].astype(f"{order}f4").tobytes())
    for name in ("out.pfm", "out.npy"):
        assert resize(f"in.pfm -o {name} {HALF}").status == 0
    np.testing.assert_allclose(result := np.load("out.npy"), halved(values), atol=1e-6)
    assert Path("out.pfm").read_bytes() == b"PF\n6 4\n-1.0\n" + result[::-1].astype("<f4").tobytes()
