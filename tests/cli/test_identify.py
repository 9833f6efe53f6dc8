import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import noise, opened, picture


def best(result):
    assert result.status == 0, result.err
    return result.out.splitlines()[1].split("  ")[-2:]


def test_the_best_options_repeat_the_result(command, resize):
    import cv2

    picture().save("a.png")
    cv2.imwrite("b.png", cv2.resize(cv2.imread("a.png"), (17, 11)))
    result = command("identify a.png b.png --top 3")
    assert best(result) == ["--like opencv --filter bilinear --size 17x11", "(exact)"]
    assert len(result.out.splitlines()) == 4
    assert resize(f"a.png -o c.png {best(result)[0]}").status == 0
    np.testing.assert_array_equal(opened("c.png"), opened("b.png"))


def test_a_loader_that_converts_and_ignores_the_orientation(command):
    exif = Image.Exif()
    exif[0x112] = 6
    picture("P").save("a.png", exif=exif)
    picture("P").convert("RGB").resize((17, 11), Image.Resampling.LANCZOS).save("b.png")
    result = command("identify a.png b.png")
    assert best(result) == ["--like pillow --filter lanczos --size 17x11", "(exact)"]
    assert "without applying its EXIF orientation" in result.out


def test_a_picture_against_a_channels_first_array(command):
    picture().save("a.png")
    np.save("b.npy", np.asarray(picture().resize((17, 11))).transpose(2, 0, 1)[None])
    assert "--layout" in command("identify a.png b.npy").err
    assert (
        best(command("identify a.png b.npy --layout NCHW"))[0]
        == "--like pillow --filter bicubic --size 17x11"
    )


def test_a_lossy_result_is_called_so(command):
    picture().save("a.png")
    picture().resize((17, 11)).save("b.jpg")
    assert "No match is exact: B has been through lossy compression" in command("identify a.png b.jpg").out


@pytest.mark.parametrize(
    ("other", "cause"), [("missing.png", "missing.png: No such"), ("b.npy", "(4, 5, 2)")]
)
def test_files_that_cannot_be_compared(command, other, cause):
    np.save("a.npy", noise(8, 9, 3))
    np.save("b.npy", noise(4, 5, 2))
    result = command(f"identify a.npy {other}")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
