"""Orientation, colour profiles and EXIF."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from tests.cli.samples import (
    SRGB,
    assert_resized,
    grey_inks_profile,
    linear_grey_profile,
    opened,
    picture,
    write_png,
)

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
    assert opened("out.png").info.items() >= {"gamma": 1.0, "Title": "\N{SNOWMAN}", "dpi": (127, 127)}.items()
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


XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
 xmlns:aux="http://ns.adobe.com/exif/1.0/aux/" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"
 xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" exif:GPSLatitude="51,30.25N" hdrgm:Version="1.0"
 GCamera:MotionPhoto="1" exif:PixelXDimension="40"><aux:SerialNumber>XMP-4711</aux:SerialNumber>
<dc:rights>All rights kept</dc:rights></rdf:Description></rdf:RDF></x:xmpmeta>"""
PRIVATE = (b"BODY-4711", b"LENS-4711", b"XMP-4711", b"51,30.25N", b"WGS-84")


def save_phone_photo(path):
    exif = Image.Exif()
    exif[Tag.Copyright] = "\N{COPYRIGHT SIGN} Zo\xeb".encode()
    exif[Ifd.Exif] = {Tag.BodySerialNumber: "BODY-4711", Tag.LensSerialNumber: "LENS-4711"}
    exif[Ifd.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 15.0), ExifTags.GPS.GPSMapDatum: "WGS-84"}
    iptc = b"\x1c\2\x78\0\x08A bridge" + b"\x1c\2\x5a\0\6London"
    body = b"Photoshop 3.0\08BIM\4\4\0\0" + len(iptc).to_bytes(4) + iptc
    picture().save(path, exif=exif, xmp=XMP, extra=b"\xff\xed" + (len(body) + 2).to_bytes(2) + body)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_location_goes_and_credits_stay(resize, suffix):
    save_phone_photo("in.jpg")
    assert resize(f"in.jpg -o kept.{suffix} --width 30 --keep-location").status == 0
    assert all(text in Path(f"kept.{suffix}").read_bytes() for text in PRIVATE)
    assert resize(f"kept.{suffix} -o out.{suffix} --width 20").status == 0
    data = Path(f"out.{suffix}").read_bytes()
    assert not [text for text in (*PRIVATE, b"London") if text in data]
    assert all(
        text in data for text in ("\N{COPYRIGHT SIGN} Zo\xeb".encode(), b"A bridge", b"All rights kept")
    )
    assert (b"\x1c\2\x78\0\x08A bridge" in data) == (suffix in ("jpg", "tif"))


@pytest.mark.parametrize("output", ["in.jpg", ".", "link.jpg"])
def test_the_only_copy_keeps_its_location(resize, output):
    save_phone_photo("in.jpg")
    Path("link.jpg").symlink_to("in.jpg")
    assert resize(f"in.jpg -o {output} --width 20 --overwrite").status == 0
    assert all(text in Path("in.jpg").read_bytes() for text in (*PRIVATE, b"London"))
    assert opened("in.jpg").getexif().get_ifd(Ifd.GPSInfo)[ExifTags.GPS.GPSLatitude] == (51, 30, 15)
    assert opened("in.jpg").size == (20, 15)


def test_xmp_claims_nothing_that_is_gone(resize):
    save_phone_photo("in.jpg")
    assert resize("in.jpg -o out.jpg --width 20").status == 0
    description = ElementTree.fromstring(xmp := opened("out.jpg").info["xmp"])[0][0]
    assert (description.attrib, [child.text for child in description]) == ({}, ["All rights kept"])
    assert b"gain-map" not in xmp


def test_a_microscopes_calibration_follows_the_size(resize):
    values = np.zeros((32, 40), np.uint16)
    tifffile.imwrite("in.tif", values, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    assert resize("in.tif -o out.tif --scale 0.25").status == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].resolution, file.imagej_metadata["unit"]) == ((0.5, 0.5), "um")


@pytest.mark.parametrize("options", [{"ome": True}, {}], ids=["OME", "tifffile"])
def test_descriptions_of_the_old_shape_go(resize, options):
    tifffile.imwrite("in.tif", np.zeros((32, 40), np.uint16), **options)
    assert resize("in.tif -o out.tif --scale 0.25").status == 0
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages[0].description, file.series[0].shape) == ("", (8, 10))


@pytest.mark.parametrize(
    ("options", "ratio"), [("--scale 2", 4), ("--scale 2 --strip", 4), ("--size 32x32", 1)]
)
def test_the_shape_of_the_pixels(resize, options, ratio):
    write_png("in.png", (8, 32), 8, 0, [bytes(8)] * 32, pHYs=struct.pack(">IIx", 1, 4))
    for name in ("out.png", "out.jpg"):
        assert resize(f"in.png -o {name} {options}").status == 0
    photo = opened("out.jpg").info
    assert photo["jfif_unit"] == 0
    assert [y / x for x, y in (opened("out.png").info["aspect"], photo["jfif_density"])] == [ratio] * 2


@pytest.mark.parametrize("suffix", ["png", "avif", "tif"])
def test_deep_colour_keeps_its_credits(resize, suffix):
    tifffile.imwrite(
        "in.tif",
        np.zeros((8, 8, 3), np.uint16),
        extratags=[(Tag.Copyright, "s", 0, "CC0"), (700, "B", len(XMP), XMP)],
    )
    assert resize(f"in.tif -o out.{suffix} --width 4").status == 0
    with Image.open(f"out.{suffix}") as actual:
        assert (actual.getexif()[Tag.Copyright], b"All rights kept" in actual.info["xmp"]) == ("CC0", True)


def test_the_iptc_of_a_png(resize):
    chunks, iptc = PngImagePlugin.PngInfo(), b"\x1c\2\x78\0\x08A bridge"
    chunks.add_text("Raw profile type iptc", f"\nIPTC profile\n      13\n{iptc.hex()}\n")
    picture().save("in.png", pnginfo=chunks)
    assert resize("in.png -o out.png --width 20").status == 0
    assert opened("out.png").getexif()[Tag.ImageDescription] == "A bridge"
