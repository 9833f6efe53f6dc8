"""A short write loses nothing, and a file that lacks part of its picture is refused."""

import io
import os
import re
import resource
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.cli.samples import assert_resized, noise, opened, picture, write_png

END = b"\xff\xd9"


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "tif", "webp", "avif", "gif", "bmp", "tga", "jp2", "ppm", "npy"]
)
def test_a_short_write_keeps_the_original(refused, suffix):
    if suffix == "npy":
        np.save("a.npy", noise(64, 64, 3))
    else:
        picture(size=(64, 64)).save(f"a.{suffix}")
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, previous[1]))  # Python ignores SIGXFSZ
    try:
        message = refused(f"a.{suffix} -o a.{suffix} --width 60 --overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)
    assert f"cannot write a.{suffix}: File too large" in message


def encoded(image, format="JPEG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


JPEGS = {
    "smooth": encoded(picture().resize((320, 240))),
    "noise": encoded(picture(size=(96, 96)), quality=98),  # zeros last the decoder to the final row
    "progressive": encoded(picture(size=(96, 96)), progressive=True),
    "restarts": encoded(picture(size=(96, 96)), restart_marker_rows=1),
    "CMYK": encoded(picture("CMYK", (64, 64))),
}


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("end", [b"", END])
def test_half_a_jpeg(refused, kind, zeros, end):
    half = len(JPEGS[kind]) // 2
    Path("in.jpg").write_bytes(JPEGS[kind][:half] + bytes(half if zeros else 0) + end)
    assert "in.jpg: damaged" in refused("in.jpg -o out.jpg --width 20")


@pytest.mark.parametrize("kind", JPEGS)
def test_whole_jpegs_with_oddities(resize, kind):
    data = JPEGS[kind]
    after_first_segment = 4 + data[5]
    variants = {
        "clean": data,
        "endless": data[:-2],
        "padded": data[:-2] + bytes(2000) + END,
        "future": data.replace(b"JFIF\0\1", b"JFIF\0\2"),
        "trailer": data + bytes(2000),
        "stray": data[:after_first_segment] + b"ab" + data[after_first_segment:],
    }
    for name, variant in variants.items():
        Path(f"{name}.jpg").write_bytes(variant)
        assert resize(f"{name}.jpg -o {name}.npy --width 20").status == 0, name
        np.testing.assert_array_equal(np.load(f"{name}.npy"), np.load("clean.npy"))


def test_a_blank_page_is_coded_as_zeros_and_is_whole(resize):
    Image.new("L", (640, 480), 255).save("in.jpg", optimize=True)
    assert bytes(1000) in Path("in.jpg").read_bytes()
    assert resize("in.jpg -o out.png --width 20").status == 0
    assert opened("out.png").getcolors() == [(300, 255)]


@pytest.mark.parametrize(
    ("bits", "colour_type", "row_bytes"), [(8, 2, 24), (16, 0, 16), (8, 3, 8), (1, 0, 1)]
)
def test_a_png_that_lacks_rows(refused, resize, bits, colour_type, row_bytes):
    chunks = {"PLTE": noise(768).tobytes()} if colour_type == 3 else {}
    write_png("in.png", (8, 300), bits, colour_type, noise(100, row_bytes), **chunks)
    assert "in.png: damaged" in refused("in.png -o out.png --width 4")
    write_png("in.png", (8, 300), bits, colour_type, [bytes(row_bytes)] * 300, **chunks)
    assert resize("in.png -o out.png --width 4").status == 0


@pytest.mark.parametrize("suffix", ["png", "webp", "avif", "jp2"])
def test_other_files_that_end_in_zeros(refused, suffix):
    path = Path(f"in.{suffix}")
    picture(size=(64, 64)).save(path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "damaged" in refused(f"{path} -o out.png --width 20")


@pytest.mark.parametrize("truncate", [False, True])
def test_a_cut_stack_is_not_taken_for_one_slice(refused, truncate):
    tifffile.imwrite("in.tif", noise(5, 30, 40), imagej=True, truncate=truncate)
    os.truncate("in.tif", 3000)
    assert re.search("cut short|5 pages", refused("in.tif -o out.tif --width 20"))
    assert re.search("damaged|no frame 4", refused("in.tif -o out.tif --width 20 --frame 4"))


@pytest.mark.parametrize("suffix", ["png", "jp2", "tif"])
@pytest.mark.parametrize("zeros", [False, True])
def test_half_a_deep_file(refused, suffix, zeros):
    path, values = Path(f"in.{suffix}"), noise(64, 64, 3, dtype=np.uint16) >> 4
    tifffile.imwrite(path, values, compression="zlib") if suffix == "tif" else imagecodecs.imwrite(
        path, values
    )
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data) if zeros else 0, b"\0"))
    assert "damaged" in refused(f"{path} -o out.tif --width 20")


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("damage", ["zeros in the middle", "cut short"])
def test_a_harmless_warning_hides_no_gap(refused, kind, damage):
    data, half = JPEGS[kind], len(JPEGS[kind]) // 2
    stray, rest = 4 + data[5], END if damage == "cut short" else bytes(300) + data[half + 300 :]
    Path("in.jpg").write_bytes(data[:stray] + b"ab" + data[stray:half] + rest)
    assert "damaged" in refused("in.jpg -o out.jpg --width 20")


def test_a_jpeg_with_unusual_sampling(refused, resize):
    """Grey is coded alike whatever its sampling is said to be."""
    data = encoded(picture("L", (64, 64)))
    at = data.index(b"\xff\xc0") + 11
    data = data[:at] + b"\x31" + data[at + 1 :]
    Path("in.jpg").write_bytes(data)
    assert resize("in.jpg -o whole.png --width 20").status == 0
    assert_resized(opened("whole.png"), opened("in.jpg"))
    for tail in (END, bytes(len(data))):
        Path("in.jpg").write_bytes(data[: len(data) // 2] + tail)
        assert "damaged" in refused("in.jpg -o out.png --width 20")


@pytest.mark.parametrize("suffix", ["webp", "avif"])
def test_exif_does_not_excuse_a_tail_of_zeros(refused, resize, suffix):
    exif, path = Image.Exif(), Path(f"in.{suffix}")
    exif[0x8298] = "CC0"
    picture(size=(64, 64)).save(path, exif=exif.tobytes() + bytes(300))
    data = path.read_bytes()
    assert resize(f"{path} -o whole.png --width 20").status == 0
    if suffix == "webp":  # EXIF first, as some writers have it
        pixels, tags = data.index(b"VP8 "), data.index(b"EXIF")
        data = data[:pixels] + data[tags:] + data[pixels:tags]
    path.write_bytes(data[:-600] + bytes(600))
    assert "damaged" in refused(f"{path} -o out.png --width 20")
