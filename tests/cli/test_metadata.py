"""Orientation, colour profiles and EXIF."""

import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from tests.cli.samples import SRGB, assert_resized, grey_inks_profile, linear_grey_profile, opened, picture

Tag, Ifd = ExifTags.Base, ExifTags.IFD
# From the stored pixels to the upright ones, as the EXIF standard defines each value.
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def camera_exif(orientation=6):
    exif = Image.Exif()
    exif[Tag.Orientation], exif[Tag.Copyright] = orientation, "CC0"
    exif[Ifd.Exif] = {Tag.DateTimeOriginal: "2024:05:06 07:08:09", Tag.ExifImageWidth: 40}
    return exif.tobytes()


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_the_width_is_that_of_the_upright_picture(resize, orientation, suffix):
    picture().save(f"in.{suffix}", exif=camera_exif(orientation), lossless=True)
    assert resize(f"in.{suffix} -o out.{suffix} --width 12").status == 0
    actual = opened(f"out.{suffix}")
    assert actual.size == ((12, 16) if orientation > 4 else (12, 9))
    assert_resized(actual, Image.fromarray(UPRIGHT[orientation](np.asarray(picture()))))
    assert Tag.Orientation not in actual.getexif()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_a_photo_keeps_its_profile_and_exif(resize, suffix):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6" xmp:Rating="5"/></x:xmpmeta>'
    picture().save("in.jpg", exif=camera_exif(), icc_profile=SRGB, xmp=xmp)
    assert resize(f"in.jpg -o out.{suffix} --width 15").status == 0
    with Image.open(f"out.{suffix}") as actual:
        exif = actual.getexif()
        assert (actual.size, actual.info["icc_profile"]) == ((15, 20), SRGB)
        assert (exif[Tag.Copyright], exif.get(Tag.Orientation, 1)) == ("CC0", 1)
        assert exif.get_ifd(Ifd.Exif) == {Tag.DateTimeOriginal: "2024:05:06 07:08:09"}
        assert b"Rating" in actual.info["xmp"]
        assert b"Orientation" not in actual.info["xmp"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_strip_writes_no_metadata_but_still_turns_the_picture(resize, suffix):
    picture().save("in.jpg", exif=camera_exif(), icc_profile=SRGB, comment="private")
    assert resize(f"in.jpg -o out.{suffix} --width 15 --strip").status == 0
    assert opened(f"out.{suffix}").size == (15, 20)
    assert "icc_profile" not in opened(f"out.{suffix}").info
    assert not any(text in Path(f"out.{suffix}").read_bytes() for text in (b"CC0", b"2024:", b"private"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("exif", [camera_exif(1)[:30], b"Exif\0\0rubbish!"], ids=["cut", "rubbish"])
def test_damaged_exif_does_not_spoil_the_picture(resize, suffix, exif):
    picture().save(f"in.{suffix}", exif=exif)
    assert resize(f"in.{suffix} -o out.png --width 20").status == 0
    assert opened("out.png").size == (20, 15)


def test_a_tag_of_the_wrong_type_does_not_stop_the_others(resize):
    width, text_for_a_number = (
        struct.pack(">HH", Tag.ExifImageWidth, 3),
        struct.pack(">HH", Tag.ExposureTime, 2),
    )
    assert width in camera_exif()
    picture().save("in.jpg", exif=camera_exif().replace(width, text_for_a_number))
    assert resize("in.jpg -o out.jpg --width 15").status == 0
    assert opened("out.jpg").size == (15, 20)
    assert opened("out.jpg").getexif().get_ifd(Ifd.Exif)[Tag.DateTimeOriginal] == "2024:05:06 07:08:09"


def test_png_keeps_gamma_text_and_resolution(resize):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    chunks.add(b"cICP", b"\x0c\x0d\0\1")
    chunks.add_text("Title", "\N{SNOWMAN}")
    picture().save("in.png", pnginfo=chunks, dpi=(254, 254))
    assert resize("in.png -o out.png --width 20").status == 0
    assert opened("out.png").info.items() >= {"gamma": 1.0, "Title": "\N{SNOWMAN}", "dpi": (254, 254)}.items()
    assert b"cICP\x0c\x0d\0\1" in Path("out.png").read_bytes()


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_stays_cmyk_with_its_profile(resize, suffix):
    inks = (200, 100, 50, 0)  # K is no alpha: where it is 0, the other inks remain
    Image.new("CMYK", (40, 30), inks).save("in.jpg", icc_profile=grey_inks_profile(), quality=100)
    assert resize(f"in.jpg -o out.{suffix} --width 20").status == 0
    actual = opened(f"out.{suffix}")
    assert (actual.mode, actual.info["icc_profile"]) == ("CMYK", grey_inks_profile())
    assert actual.getcolors() == [(300, inks)]


@pytest.mark.parametrize(
    ("mode", "value", "profile", "expected"),
    [
        ("CMYK", (255, 0, 0, 0), None, (0, 255, 255)),
        ("CMYK", (255, 0, 0, 128), grey_inks_profile(), (118,) * 3),  # a lightness of 49.8 in sRGB
        ("LA", (128, 77), linear_grey_profile(), (188, 188, 188, 77)),  # half the light in sRGB
    ],
    ids=["plain CMYK", "CMYK profile", "grey profile"],
)
def test_an_rgb_format_gets_converted_colours_and_says_so(resize, mode, value, profile, expected):
    Image.new(mode, (8, 8), value).save("in.tif", icc_profile=profile)
    result = resize("in.tif -o out.webp --width 4")
    assert result.status == 0
    assert "converted" in result.err
    actual = opened("out.webp")
    # LittleCMS interpolates in 8-bit tables.
    np.testing.assert_allclose(actual.getpixel((1, 1)), expected, atol=1)
    assert actual.info.get("icc_profile", b"")[16:20] == (b"RGB " if profile else b"")
