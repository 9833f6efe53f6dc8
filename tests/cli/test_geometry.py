"""--fit, --cover, and JPEGs that are shrunk as they are decoded."""

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageOps

from tests.cli.samples import noise, opened, picture


@pytest.mark.parametrize(
    ("box", "size"), [("20x20", (20, 15)), ("100x10", (13, 10)), ("100x100", (40, 30)), ("1x50", (1, 1))]
)
def test_fit_stays_within_the_box_and_never_enlarges(resize, box, size):
    picture().save("in.png")
    assert resize(f"in.png -o out.png --fit {box}").status == 0
    assert opened("out.png").size == size


@pytest.mark.parametrize("size", [(16, 16), (25, 7), (50, 90)], ids=str)
@pytest.mark.parametrize(("like", "tolerance"), [("", 1), ("--like pillow", 0)])  # Pillow rounds twice
def test_cover_is_pillows_fit(resize, size, like, tolerance):
    picture().save("in.png")
    assert resize("in.png -o out.png --cover {}x{} {}".format(*size, like)).status == 0
    expected = np.asarray(ImageOps.fit(picture(), size, Image.Resampling.BILINEAR), int)
    np.testing.assert_allclose(opened("out.png"), expected, atol=tolerance, rtol=0)


def test_cover_takes_whole_pixels_for_a_library_without_boxes(resize):
    import cv2

    np.save("in.npy", array := noise(3, 30, 40))
    assert resize("in.npy -o out.npy --cover 16x16 --like opencv --layout CHW").status == 0
    np.testing.assert_array_equal(np.load("out.npy"), [cv2.resize(p[:, 5:35], (16, 16)) for p in array])


@pytest.fixture
def decoded_widths(monkeypatch):
    widths, decode = [], simplejpeg.decode_jpeg

    def watched(*args, **options):
        widths.append((pixels := decode(*args, **options)).shape[1])
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", watched)
    return widths


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ("--width 20", 40),
        ("--width 21", 80),
        ("--width 80", 160),
        ("--width 81", 320),
        ("--size 20x100", 320),
        ("--cover 20x20", 80),
        ("--width 20 --like pillow", 320),
        ("--width 20 --filter nearest", 320),
        ("--width 20 --no-antialias", 320),
    ],
)
def test_the_decoder_leaves_a_factor_of_two(resize, decoded_widths, options, width):
    picture(size=(320, 240)).save("in.jpg")
    assert resize(f"in.jpg -o out.png {options}").status == 0
    assert decoded_widths == [width]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_shrinking_on_load_does_not_shift_the_picture(resize, decoded_widths, orientation):
    """201 by 137 leaves an eighth of a pixel along two edges. Taken for a whole one, it costs 8 levels."""
    exif = Image.Exif()
    exif[0x112] = orientation
    y, x = np.mgrid[:137, :201]
    ramps = np.dstack([x * 255 // 200, y * 255 // 136, 0 * x]).astype(np.uint8)
    Image.fromarray(ramps).save("in.jpg", exif=exif, quality=100, subsampling=0)
    assert resize("in.jpg -o out.png --scale 0.06").status == 0
    upright = ImageOps.exif_transpose(opened("in.jpg"))
    expected = upright.resize((8, 12) if orientation > 4 else (12, 8), Image.Resampling.BILINEAR)
    assert decoded_widths == [26]
    np.testing.assert_allclose(opened("out.png"), np.asarray(expected, int), atol=3, rtol=0)


@pytest.mark.parametrize(("suffix", "mode"), [("jpg", "L"), ("jpg", "RGB"), ("jpg", "CMYK"), ("avif", "RGB")])
def test_like_pillow_decodes_as_pillow_does(resize, suffix, mode):
    picture(mode, (101, 75)).save(f"in.{suffix}")
    assert resize(f"in.{suffix} -o out.tif --size 12x9 --like pillow").status == 0
    expected = opened(f"in.{suffix}").resize((12, 9), Image.Resampling.BILINEAR)
    assert opened("out.tif").tobytes() == expected.tobytes()
