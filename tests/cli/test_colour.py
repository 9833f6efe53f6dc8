"""A picture looks the same after --strip or a change of format."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.cli.samples import SRGB, display_p3_profile, opened, picture, write_png

P3 = display_p3_profile()
IN_P3, IN_SRGB = (200, 100, 80), (215, 93, 72)  # one colour, by the two standards' matrices


def look(path):
    """One pixel, as a viewer shows it."""
    image = opened(path)
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), io.BytesIO(SRGB), outputMode="RGB")
    return image.convert("RGB").getpixel((1, 1))


def assert_looks(path, expected):
    """LittleCMS works in tables, and a lossy format rounds to YCbCr and back."""
    np.testing.assert_allclose(look(path), expected, atol=2, rtol=0)


@pytest.mark.parametrize(
    "output", ["jpg --strip", "png --strip", "bmp", "gif", "jp2", "png --strip --filter nearest"]
)
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_profile_that_is_left_out_is_applied(resize, output, mode):
    image = Image.new("RGB", (8, 8), IN_P3)
    (image.quantize(2) if mode == "P" else image).save("in.png", icc_profile=P3)
    assert resize(f"in.png --width 4 -o out.{output}").status == 0
    name = f"out.{output.split()[0]}"
    assert "icc_profile" not in opened(name).info
    assert_looks(name, IN_SRGB)


@pytest.mark.parametrize("output", ["npy", "png --strip --like pillow"])
def test_arrays_and_a_librarys_numbers_keep_their_values(resize, output):
    Image.new("RGB", (8, 8), IN_P3).save("in.png", icc_profile=P3)
    assert "not converted" in resize(f"in.png --width 4 -o out.{output}").err
    assert (np.asarray(np.load("out.npy") if output == "npy" else opened("out.png")) == IN_P3).all()


def test_a_profile_that_pillow_does_not_read(resize):
    """A BMP with a version 5 header: one pixel, then the profile."""
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 1, 1, 1, 24, b"DEBM", 128, len(P3))
    Path("in.bmp").write_bytes(struct.pack("<2s8xI", b"BM", 138) + header + bytes([*IN_P3[::-1], 0]) + P3)
    assert resize("in.bmp -o out.png --width 4").status == 0
    assert_looks("out.png", IN_SRGB)


P3_POINTS = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


@pytest.mark.parametrize("output", ["webp", "jpg", "png --strip", "tif --like pillow"])
@pytest.mark.parametrize(
    ("chunks", "value", "expected"),
    [
        ({"gAMA": (100000).to_bytes(4)}, (128,), (188,) * 3),  # half the light
        ({"gAMA": (100000).to_bytes(4)}, (128, 0, 255), (188, 0, 255)),
        ({"gAMA": (45455).to_bytes(4)}, (20, 0, 255), (20, 0, 255)),  # what writers put for sRGB
        ({"gAMA": (100000).to_bytes(4), "sRGB": b"\0"}, IN_P3, IN_P3),
        ({"cHRM": P3_POINTS}, IN_P3, IN_SRGB),
        ({"cICP": b"\x0c\x0d\0\1"}, IN_P3, IN_SRGB),
    ],
)
def test_the_colour_chunks_of_a_png(resize, output, chunks, value, expected):
    write_png("in.png", (8, 8), 8, len(value) - 1, [value * 8] * 8, **chunks)
    assert resize(f"in.png --width 4 -o out.{output}").status == 0
    assert_looks(f"out.{output.split()[0]}", expected)


def test_deep_colour_keeps_its_profile_or_is_converted_at_its_depth(resize):
    import tifffile

    tifffile.imwrite("in.tif", np.full((8, 8, 3), IN_P3, np.uint16) * 257, iccprofile=P3)
    for output in ("a.png", "b.avif", "c.tif --strip"):
        assert resize(f"in.tif --width 4 -o {output}").status == 0
        assert_looks(output.split()[0], IN_SRGB)
    assert opened("a.png").info["icc_profile"] == opened("b.avif").info["icc_profile"] == P3
    assert (tifffile.imread("c.tif") % 257).any()


@pytest.mark.parametrize(
    ("mode", "colour", "background", "expected"),
    [
        ("RGBA", (200, 100, 0, 51), "white", (244, 224, 204)),
        ("LA", (100, 51), "#ff0000", (224, 20, 20)),
        ("LA", (100, 51), "black", (20, 20, 20)),
    ],
)
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_background(resize, mode, colour, background, expected, suffix):
    Image.new(mode, (8, 8), colour).save("in.png")
    assert resize(f"in.png -o out.{suffix} --width 4 --background {background}").status == 0
    assert not opened(f"out.{suffix}").has_transparency_data
    assert_looks(f"out.{suffix}", expected)


def test_the_background_is_an_srgb_colour_whatever_the_profile(resize):
    Image.new("RGBA", (8, 8)).save("in.png", icc_profile=P3)
    assert resize("in.png -o out.png --width 4 --background rgb(215,93,72)").status == 0
    assert_looks("out.png", IN_SRGB)


def test_stripping_an_srgb_profile_changes_no_value(resize):
    picture().save("in.png", icc_profile=SRGB)
    assert resize("in.png -o out.png --scale 1 --strip").status == 0
    np.testing.assert_array_equal(opened("out.png"), picture())
