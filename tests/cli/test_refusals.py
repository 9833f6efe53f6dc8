"""What cannot be kept or read is refused by name, and nothing is written."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import assert_resized, noise, opened, picture, write_png


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif", "tif"])
def test_frames_and_pages(refused, resize, suffix):
    picture().save(f"in.{suffix}", save_all=True, append_images=[picture(seed=1)])
    message = refused(f"in.{suffix} -o out.{suffix} --width 20")
    assert f"in.{suffix}" in message
    assert ("2 pages" if suffix == "tif" else "animation") in message
    assert "--frame N, from 0 to 1" in message
    assert "no frame 2" in refused(f"in.{suffix} -o out.png --width 20 --frame 2")
    assert resize(f"in.{suffix} -o out.png --width 20 --frame 1").status == 0
    with Image.open(f"in.{suffix}") as frames:
        frames.seek(1)
        assert_resized(opened("out.png"), frames.convert("RGB"))


def test_a_stereo_jpeg(refused, resize):
    picture().save("in.mpo", save_all=True, append_images=[picture(seed=1)])
    data = bytearray(Path("in.mpo").read_bytes())
    first_entry = data.index(b"MPF\0") + 54
    data[first_entry + 16 : first_entry + 20] = b"\2\0\2\0"  # the second is a disparity image
    Path("in.mpo").write_bytes(data)
    assert "stereo" in refused("in.mpo -o out.jpg --width 20")
    assert resize("in.mpo -o out.png --width 20 --frame 1").status == 0
    picture(seed=1).save("second.jpg")
    assert_resized(opened("out.png"), opened("second.jpg"))


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "ppm", "gif"])
@pytest.mark.parametrize("filter", ["bilinear", "nearest"])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_alpha_into_a_format_without_it(refused, suffix, filter, mode):
    picture(mode).save("in.png", **({"transparency": bytes(range(256))} if mode == "P" else {}))
    assert "alpha" in refused(f"in.png -o out.{suffix} --width 20 --filter {filter}")


@pytest.mark.parametrize(
    ("dtype", "suffix", "cause"),
    [
        *(("uint16", suffix, "16-bit") for suffix in ("jpg", "webp", "gif", "bmp")),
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


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "AVIF"])
def test_the_pixel_limit_can_be_moved(resize, refused, format):
    picture().save("in.png", format)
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
        ("--fit 4x4 --background transparent", "opaque colour"),
        ("--fit 4x4 --depth 16", "--depth"),
        ("--fit 4x4 --frame -1", "'-1'"),
        ("--fit 4x4 --overwrite --skip-existing", "not allowed"),
        ("--width 4 -o out.xyz", ".xyz"),
    ],
)
def test_bad_options(refused, options, cause):
    picture().save("in.png")
    assert cause in refused(f"in.png -o out.png {options}", status=2)


def test_an_array_with_no_batch_has_only_frame_0(refused):
    np.save("in.npy", np.zeros((8, 8, 3), np.uint8))

    assert "no frame 1" in refused("in.npy -o out.npy --width 4 --frame 1")


def test_pfm_is_refused_for_the_dtype_that_it_lacks(refused):
    np.save("in.npy", np.zeros((8, 8), np.float64))

    assert "float64 data, only float32" in refused("in.npy -o out.pfm --width 4")
