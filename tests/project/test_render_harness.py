import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gcscale
from gcscale.gles.device import get_device
from gcscale.tools import cards
from tests.project.checkout import ROOT, child_environment
from tools import render_harness


@pytest.fixture(autouse=True)
def keep_verdicts(monkeypatch):
    """The command turns verification off on the process's device."""
    monkeypatch.setattr(get_device(), "verdicts", get_device().verdicts)


def red_pixels(path):
    """Those of the sheet's last difference map."""
    with Image.open(path) as sheet:
        return int((np.asarray(sheet)[-cards.TILE[1] - cards.GAP :] == cards.RED).all(-1).sum())


def test_the_cards_are_what_they_should_be():
    drawn = cards.render_cards(size=(64, 256))
    y, x = np.mgrid[:64, :256]
    rings = 127.5 + 127.5 * np.cos(np.pi * ((x - 127.5) ** 2 + (y - 31.5) ** 2) / 256)
    np.testing.assert_allclose(
        drawn["zone-plate"][..., 0], rings, atol=1
    )  # rounding, and the driver's cosine
    np.testing.assert_array_equal(drawn["ramps"][20], np.outer(range(256), [1, 0, 0]))
    np.testing.assert_array_equal(drawn["checkerboard"][:32, :128, 0], ((x + y) % 2 * 255)[:32, :128])
    assert drawn["lines"][1, 12:15].tolist() == [[0, 0, 0], [255, 0, 0], [0, 0, 0]]
    alpha = drawn["alpha-edges"][..., 3]
    assert set(alpha[:, :128].ravel()) == {0, 255}
    assert len(set(alpha[:, 128:].ravel())) > 100


def test_every_card_and_filter_matches_on_this_driver(tmp_path, capsys):
    sheet = tmp_path / "sheet.png"
    assert render_harness.main(["-o", str(sheet), "--jobs"]) == 0
    assert "140 of 140 resized cards match" in capsys.readouterr().out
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
    options = f"--cards ramps --sizes enlarge --backends gles --filters {filter} --dtypes {dtype} --jobs"
    assert render_harness.main(["-o", str(sheet), *options.split()]) == 1
    assert f"MISMATCH ramps, gles {filter} enlarge" in capsys.readouterr().out
    assert red_pixels(sheet) == 1


@pytest.mark.parametrize(("job", "error"), [("opencv-bilinear", 1), ("odd-sizes", 2)])
def test_one_wrong_sample_fails_an_everyday_job(capsys, monkeypatch, job, error):
    resize = gcscale.resize

    def faulty(*args, backend, **options):
        result = resize(*args, backend="reference", **options)
        if backend == "gles":
            result[-1, 101, 0] ^= error
        return result

    monkeypatch.setattr(gcscale, "resize", faulty)
    assert render_harness.main(f"--cards --jobs {job} --backends gles --profiles".split()) == 1
    assert f"MISMATCH {job}, gles" in capsys.readouterr().out


def test_jobs_run_under_other_gpus_profiles():
    options = "--cards --jobs nearest-mask nv12-opencv-int8 --backends gles --profiles mali"
    command = [sys.executable, ROOT / "tools/render_harness.py", *options.split()]
    printed = subprocess.check_output(command, env=child_environment(), text=True)
    assert printed.endswith("2 of 2 everyday jobs match on gles, profile mali\n")


def test_the_list_of_shaders_is_short_and_survives_a_closed_pipe():
    command = [sys.executable, ROOT / "tools/dump_shaders.py", "list", "--jobs", "20"]
    assert 20 < len(subprocess.check_output(command, env=child_environment()).splitlines()) < 80
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--all"], env=child_environment(), **pipes) as child:
        child.stdout.close()
        assert child.stderr.read() == b""
