"""What cannot be kept or read is refused by name, and nothing is written."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import SRGB, noise, picture, write_png


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif", "tif"])
def test_frames_and_pages(refused, suffix):
    picture().save(f"in.{suffix}", save_all=True, append_images=[picture(seed=1)])
    message = refused(f"in.{suffix} -o out.{suffix} --width 20")
    assert f"in.{suffix}" in message
    assert ("2 pages" if suffix == "tif" else "animation") in message


def test_a_stereo_jpeg(refused):
    picture().save("in.mpo", save_all=True, append_images=[picture(seed=1)])
    data = bytearray(Path("in.mpo").read_bytes())
    first_entry = data.index(b"MPF\0") + 54
    data[first_entry + 16 : first_entry + 20] = b"\2\0\2\0"  # the second is a disparity image
    Path("in.mpo").write_bytes(data)
    assert "stereo" in refused("in.mpo -o out.jpg --width 20")


@pytest.mark.parametrize(("colour_type", "channels"), [(2, 3), (4, 2), (6, 4)])
def test_16_bit_colour_png(refused, colour_type, channels):
    write_png("in.png", (4, 4), 16, colour_type, noise(4, 4 * channels * 2))
    assert "16-bit colour" in refused("in.png -o out.png --width 2")


@pytest.mark.parametrize("suffix", ["tif", "ppm", "jp2"])
def test_16_bit_colour_elsewhere(refused, suffix):
    import cv2

    assert cv2.imwrite(f"in.{suffix}", noise(64, 64, 3, dtype=np.uint16))
    assert "16-bit colour" in refused(f"in.{suffix} -o out.tif --width 2")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.full((4, 4), 2**31, np.uint32), "unsigned 32-bit"),
        (noise(4, 4, 3, dtype=np.float32), "3 channels of 32 bits"),
        (noise(4, 4, dtype=np.float64), "of 64 bits"),
    ],
)
def test_tiff_samples_that_pillow_lacks(refused, values, cause):
    import tifffile

    tifffile.imwrite("in.tif", values, photometric="rgb" if values.ndim == 3 else None)
    assert cause in refused("in.tif -o out.tif --width 2")


def test_an_infrared_band_is_not_dropped(refused):
    import tifffile

    tifffile.imwrite("in.tif", noise(8, 8, 4), photometric="rgb", extrasamples=["unspecified"])
    assert "3 of its 4 channels" in refused("in.tif -o out.tif --width 2")


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "ppm", "gif"])
@pytest.mark.parametrize("filter", ["bilinear", "nearest"])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_alpha_into_a_format_without_it(refused, suffix, filter, mode):
    picture(mode).save("in.png", **({"transparency": bytes(range(256))} if mode == "P" else {}))
    assert "alpha" in refused(f"in.png -o out.{suffix} --width 20 --filter {filter}")


@pytest.mark.parametrize(
    ("dtype", "suffix", "cause"),
    [
        *(("uint16", suffix, "16-bit") for suffix in ("jpg", "webp", "gif", "bmp", "avif")),
        *(("float32", suffix, "floating-point") for suffix in ("png", "jpg", "webp")),
        ("int32", "png", "32-bit"),
    ],
)
def test_depth_into_a_format_without_it(refused, dtype, suffix, cause):
    Image.fromarray(noise(8, 8, dtype=dtype)).save("in.tif")
    assert cause in refused(f"in.tif -o out.{suffix} --width 4")


def test_colour_into_a_grey_format(refused):
    picture().save("in.png")
    assert "PGM cannot hold colour" in refused("in.png -o out.pgm --width 4")


@pytest.mark.parametrize("suffix", ["bmp", "gif", "npy"])
def test_a_profile_goes_only_with_strip(resize, refused, suffix):
    picture().save("in.png", icc_profile=SRGB)
    assert "colour profile" in refused(f"in.png -o out.{suffix} --width 4")
    assert resize(f"in.png -o out.{suffix} --width 4 --strip").status == 0


def test_a_profile_that_pillow_does_not_read(refused):
    """A BMP with a version 5 header: one pixel, then the profile."""
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 1, 1, 1, 24, b"DEBM", 128, len(SRGB))
    Path("in.bmp").write_bytes(struct.pack("<2s8xI", b"BM", 138) + header + bytes(4) + SRGB)
    assert "colour profile" in refused("in.bmp -o out.png --width 4")


def test_georeferencing(refused):
    picture().save("in.tif", tiffinfo={34735: (1, 1, 0, 0)})
    assert "georeferencing" in refused("in.tif -o out.tif --width 4")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "gif", "bmp", "ppm", "avif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_truncated_files(refused, suffix, kept):
    path = Path(f"in.{suffix}")
    picture().save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    message = refused(f"{path} -o out.png --width 20")
    assert message.startswith(f"gcscale: {path}: ")
    assert ("damaged" if kept else "empty") in message


@pytest.mark.parametrize("side", [20_000, 100_000])
def test_a_decompression_bomb_is_refused_by_its_header(refused, side):
    write_png("in.png", (side, side), 8, 2, [])
    assert "--max-pixels" in refused("in.png -o out.png --width 20")


def test_the_pixel_limit_can_be_moved(resize, refused):
    picture().save("in.png")
    assert "1,199 pixels" in refused("in.png -o out.png --width 20 --max-pixels 1199")
    assert resize("in.png -o out.png --width 20 --max-pixels 1200").status == 0


def test_results_that_are_too_large(refused):
    picture().save("in.png")
    assert "400000x300000" in refused("in.png -o out.png --scale 10000")
    assert "16,383" in refused("in.png -o out.webp --size 20000x1")


def test_a_raw_photo_is_not_taken_for_its_thumbnail(refused):
    picture().save("in.NEF", "TIFF")
    assert ".NEF files are not supported" in refused("in.NEF -o out.png --width 20")


def test_a_named_pipe_does_not_hang(refused):
    os.mkfifo("in.png")
    assert "not a regular file" in refused("in.png -o out.png --width 20")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--size"),
        ("--size 10", "WIDTHxHEIGHT"),
        ("--size 0x10", "'0'"),
        ("--width 1.5", "'1.5'"),
        ("--scale nan", "'nan'"),
        ("--scale 50%", "'50%'"),
        ("--width 4 --height 4", "not allowed"),
        ("--width 4 --quality 101", "'101'"),
        ("--width 4 --like gimp", "pillow"),
        ("--width 4 --like tflite --filter lanczos", "lanczos"),
        ("--width 4 --like pillow --sampling align_corners", "sampling"),
        ("--width 4 --format jpg", "contradicts"),
        ("--width 4 -o out.xyz", ".xyz"),
    ],
)
def test_bad_options(refused, options, cause):
    picture().save("in.png")
    assert cause in refused(f"in.png -o out.png {options}", status=2)
