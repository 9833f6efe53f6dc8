import numpy as np
import pytest
from PIL import Image

import gcscale
from tools import render_harness


def red_pixels(path):
    """Those of the sheet's last difference map."""
    with Image.open(path) as sheet:
        return int(
            (np.asarray(sheet)[-render_harness.TILE[1] - render_harness.GAP :] == render_harness.RED)
            .all(-1)
            .sum()
        )


def test_the_cards_are_what_they_should_be():
    cards = render_harness.render_cards(size=(64, 256))
    y, x = np.mgrid[:64, :256]
    rings = 127.5 + 127.5 * np.cos(np.pi * ((x - 127.5) ** 2 + (y - 31.5) ** 2) / 256)
    np.testing.assert_allclose(
        cards["zone-plate"][..., 0], rings, atol=1
    )  # rounding, and the driver's cosine
    np.testing.assert_array_equal(cards["ramps"][20], np.outer(range(256), [1, 0, 0]))
    np.testing.assert_array_equal(cards["checkerboard"][:32, :128, 0], ((x + y) % 2 * 255)[:32, :128])
    assert cards["lines"][1, 12:15].tolist() == [[0, 0, 0], [255, 0, 0], [0, 0, 0]]
    alpha = cards["alpha-edges"][..., 3]
    assert set(alpha[:, :128].ravel()) == {0, 255}
    assert len(set(alpha[:, 128:].ravel())) > 100


def test_every_card_and_filter_matches_on_this_driver(tmp_path, capsys):
    sheet = tmp_path / "sheet.png"
    assert render_harness.main(["-o", str(sheet)]) == 0
    assert capsys.readouterr().out.startswith("140 of 140 match")
    assert red_pixels(sheet) == 0


@pytest.mark.parametrize(
    ("filter", "dtype", "error"),
    [
        ("bilinear", "uint8", 2),
        ("nearest", "uint8", 1),
        ("bilinear", "float32", 0.01),
        ("bilinear", "float32", np.nan),
    ],
)
def test_one_wrong_sample_fails_the_run(tmp_path, capsys, monkeypatch, filter, dtype, error):
    resize = gcscale.resize

    def faulty(*args, backend, **options):
        result = resize(*args, backend="reference", **options)
        if backend == "gles":
            result[-1, 101, 0] += error
        return result

    monkeypatch.setattr(gcscale, "resize", faulty)
    sheet = tmp_path / "sheet.png"
    options = f"--cards ramps --sizes enlarge --backends gles --filters {filter} --dtypes {dtype}"
    assert render_harness.main(["-o", str(sheet), *options.split()]) == 1
    assert f"MISMATCH ramps, gles {filter} enlarge" in capsys.readouterr().out
    assert red_pixels(sheet) == 1
