"""Pictures as people save them come out right."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import assert_resized, float_resized, noise, opened, picture, write_png


def test_a_photo_is_resized_on_every_backend(command, backend):
    picture().save("in.png")
    assert command(f"resize in.png -o out.png --size 17x23 --backend {backend}").status == 0
    assert opened("out.png").size == (17, 23)
    assert_resized(opened("out.png"), picture())


@pytest.mark.parametrize(
    ("option", "size"),
    [("--width 15", (15, 11)), ("--height 50", (67, 50)), ("--scale 0.5", (20, 15)), ("--width 1", (1, 1))],
)
def test_sizes_keep_the_proportions(resize, option, size):
    picture().save("in.png")
    assert resize(f"in.png -o out.png {option}").status == 0
    assert opened("out.png").size == size


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_like_pillow_gives_pillows_bytes(resize, mode):
    picture(mode).save("in.tif")
    assert resize("in.tif -o out.tif --size 23x17 --like pillow --filter bicubic").status == 0
    actual, expected = opened("out.tif"), picture(mode).resize((23, 17), Image.Resampling.BICUBIC)
    assert actual.mode == mode
    assert actual.tobytes() == expected.tobytes()
    assert actual.convert("RGB").tobytes() == expected.convert("RGB").tobytes()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_like_opencv_samples_by_the_factor(resize, mode):
    import cv2

    picture(mode, (41, 31)).save("in.png")
    result = resize("in.png -o out.png --scale 0.3 --like opencv")
    assert (result.status, "fringes" in result.err) == (0, mode == "RGBA")
    expected = cv2.resize(np.asarray(picture(mode, (41, 31))), None, fx=0.3, fy=0.3)
    np.testing.assert_array_equal(opened("out.png"), expected)


@pytest.mark.parametrize("suffix", ["tif", "bmp", "tga", "ppm", "pnm", "webp", "jp2", "PNG"])
def test_lossless_formats_stay_lossless(resize, suffix):
    picture().save(f"in.{suffix}", lossless=True)
    assert resize(f"in.{suffix} -o out.{suffix} --width 20").status == 0
    assert opened(f"out.{suffix}").format == opened(f"in.{suffix}").format
    assert_resized(opened(f"out.{suffix}"), picture())


def test_lossy_webp_stays_lossy_and_quality_counts(resize):
    picture().save("in.webp", quality=80)
    for name, options in {"a.webp": "", "b.jpg": "", "c.jpg": "--quality 30"}.items():
        assert resize(f"in.webp -o {name} --scale 2 {options}").status == 0
    assert Path("a.webp").read_bytes()[12:16] == b"VP8 "
    # The first entry of the standard luminance table is 16, scaled by libjpeg's quality rule.
    assert [opened(name).quantization[0][0] for name in ("b.jpg", "c.jpg")] == [2, 27]


@pytest.mark.parametrize(("mode", "expanded"), [("P", "RGB"), ("1", "L")])
def test_palette_and_bilevel_pixels_are_averaged(resize, mode, expanded):
    picture(mode).save("in.png")
    assert resize("in.png -o out.png --width 20").status == 0
    assert_resized(opened("out.png"), picture(mode).convert(expanded))


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_nearest_keeps_a_label_map(resize, suffix):
    labels = Image.fromarray(noise(10, 10) % 3 * 7)
    labels.putpalette(noise(256, 3).tobytes())
    labels.save(f"in.{suffix}", transparency=7, optimize=False)
    assert resize(f"in.{suffix} -o out.{suffix} --scale 2 --filter nearest").status == 0
    actual = opened(f"out.{suffix}")
    np.testing.assert_array_equal(actual, np.asarray(labels).repeat(2, 0).repeat(2, 1))
    assert (actual.getpalette(), actual.info["transparency"]) == (labels.getpalette(), 7)


def _half_clear(kind):
    """Seven visible columns, then nine that are clear and of another colour."""
    if kind == "4-bit key":
        write_png("in.png", (16, 8), 4, 0, [bytes.fromhex("c" * 7 + "2" * 9)] * 8, tRNS=b"\0\2")
        return "in.png"
    mode, visible, clear, options = {
        "RGBA": ("RGBA", (204, 204, 204, 255), (0, 255, 0, 0), {}),
        "LA": ("LA", (204, 255), (0, 0), {}),
        "RGB key": ("RGB", (204, 204, 204), (0, 255, 0), {"transparency": (0, 255, 0)}),
        "grey key": ("L", 204, 3, {"transparency": 3}),
        "palette": ("P", 0, 1, {"transparency": b"\xff\0"}),
        "gif": ("P", 0, 1, {"transparency": 1}),
    }[kind]
    image = Image.new(mode, (16, 8), clear)
    image.paste(visible, (0, 0, 7, 8))
    if mode == "P":
        image.putpalette([204, 204, 204, 0, 255, 0])
    name = "in.gif" if kind == "gif" else "in.png"
    image.save(name, **options)
    return name


@pytest.mark.parametrize("kind", ["RGBA", "LA", "RGB key", "grey key", "4-bit key", "palette", "gif"])
@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
def test_transparency_is_kept_without_fringes(resize, kind, suffix):
    assert resize(f"{_half_clear(kind)} -o out.{suffix} --scale 0.5").status == 0
    pixels = np.asarray(opened(f"out.{suffix}").convert("RGBA"))
    np.testing.assert_allclose(pixels[0, :, 3], [255, 255, 255, 127.5, 0, 0, 0, 0], atol=0.5)
    assert (pixels[:, :4, :3] == 204).all()


def test_a_transparent_gif_stays_one(resize):
    assert resize(f"{_half_clear('gif')} -o out.gif --scale 2").status == 0
    pixels = np.asarray(opened("out.gif").convert("RGBA"))
    assert (pixels[:, :14] == (204, 204, 204, 255)).all()
    assert (pixels[:, 14:, 3] == 0).all()


@pytest.mark.parametrize("suffix", ["tif", "webp", "tga"])
def test_a_kept_palette_keeps_its_transparency_in_other_formats(resize, suffix):
    assert resize(f"{_half_clear('palette')} -o out.{suffix} --scale 1 --filter nearest").status == 0
    assert np.asarray(opened(f"out.{suffix}"))[0, :, 3].tolist() == [255] * 7 + [0] * 9


def test_an_opaque_screenshot_goes_into_jpeg(resize):
    Image.new("RGBA", (40, 30), (90, 90, 90, 255)).save("in.png")
    assert resize("in.png -o out.jpg --width 20").status == 0
    assert opened("out.jpg").getcolors() == [(300, (90, 90, 90))]


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_keeps_its_depth(resize, suffix):
    values = noise(30, 40, dtype=np.uint16)
    Image.fromarray(values).save(f"in.{suffix}")
    assert resize(f"in.{suffix} -o out.{suffix} --width 20").status == 0
    # Half a level for rounding, and float32 sums of values near 65535.
    np.testing.assert_allclose(opened(f"out.{suffix}"), float_resized(values, (20, 15)), atol=0.52)


@pytest.mark.parametrize("dtype", ["uint16", "int8", "int16", "int32", "float32"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_deep_tiffs_keep_their_values(resize, dtype, byteorder, compression):
    import tifffile

    values = noise(30, 40, dtype=dtype)
    tifffile.imwrite("in.tif", values, byteorder=byteorder, compression=compression)
    assert resize("in.tif -o out.tif --width 20 --filter area").status == 0
    expected = values.reshape(15, 2, 20, 2).mean(axis=(1, 3), dtype=np.float64)
    np.testing.assert_allclose(
        tifffile.imread("out.tif"), expected, rtol=0, atol=1e-6 if dtype == "float32" else 0.5
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_white_is_zero_tiff_keeps_its_look(resize, dtype):
    import tifffile

    tifffile.imwrite("in.tif", np.zeros((8, 8), dtype), photometric="miniswhite")
    assert resize("in.tif -o out.png --width 4").status == 0
    assert (np.asarray(opened("out.png")) == np.iinfo(dtype).max).all()


def test_a_tiff_with_a_thumbnail_is_one_picture(resize):
    import tifffile

    with tifffile.TiffWriter("in.tif") as file:
        file.write(np.asarray(picture()))
        file.write(noise(3, 4, 3), subfiletype=1)
    assert resize("in.tif -o out.tif --width 20").status == 0
    assert_resized(opened("out.tif"), picture())


def test_a_phone_jpeg_with_a_gain_map_is_one_picture(resize):
    picture().save("in.jpg", "MPO", save_all=True, append_images=[picture("L", (10, 8))])
    assert opened("in.jpg").format == "MPO"
    assert resize("in.jpg -o out.png --width 20").status == 0
    assert_resized(opened("out.png"), opened("in.jpg"))


def test_the_content_decides_how_a_file_is_read(resize):
    picture().save("download.jpg", "PNG")
    picture().save("nameless", "PNG")
    assert resize("download.jpg nameless -o out --width 20").status == 0
    assert [opened(f"out/{name}").format for name in ("download.jpg", "nameless")] == ["JPEG", "PNG"]


def test_a_bitmap_stays_a_bitmap(resize):
    image = Image.new("1", (16, 8))
    image.paste(255, (0, 0, 6, 8))
    image.save("in.pbm")
    assert resize("in.pbm -o out.pbm --scale 0.5").status == 0
    assert np.asarray(opened("out.pbm").convert("L")).tolist() == [[255] * 3 + [0] * 5] * 4
