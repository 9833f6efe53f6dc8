"""Programs are tried on noise before they serve a user, on a driver that is made to get some wrong."""

from dataclasses import replace

import numpy as np
import pytest

import gcscale
from gcscale.core.errors import DeviceError
from gcscale.gles.device import get_device
from gcscale.gles.launch import GLPipeline
from gcscale.gpu import trial, verification
from gcscale.gpu.assembler import ShaderSource
from gcscale.gpu.verification import Verdicts
from gcscale.runtime import bind

REJECT = Verdicts.reject  # before the session's fixture replaces it
MASK = np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)
FRAME = np.random.default_rng(1).integers(0, 256, (90, 120, 3), np.uint8)
BOXES = [(0, 0, 120, 90), (5, 7, 20, 80), (9, 30, 99, 90)]
SIZE = (960, 1920)


@pytest.fixture
def start_again(new_devices, monkeypatch, tmp_path):
    """A phone's plans, and no verdicts yet. Calling it is like starting another process."""
    monkeypatch.setenv("GCSCALE_PROFILE", "v3d")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(Verdicts, "reject", REJECT)

    def start_again():
        get_device().close()
        bind.clear()

    return start_again


@pytest.fixture
def trials(monkeypatch):
    """An entry for each trial."""
    made, make_noise = [], trial.make_noise
    monkeypatch.setattr(trial, "make_noise", lambda *given: made.append(given) or make_noise(*given))
    return made


def miscompile(monkeypatch, old, new):
    code = ShaderSource.code.fget
    monkeypatch.setattr(ShaderSource, "code", property(lambda source: code(source).replace(old, new)))


def skip_rows(monkeypatch):
    """Every variant that carries rows from one output to the next takes each from the row below."""
    miscompile(monkeypatch, "next_row = first;", "next_row = min(first + 1, last);")


def enlarge_mask():
    return gcscale.resize(MASK, SIZE, filter="nearest", backend="gles")


def enlarge_resident_mask():
    return gcscale.resize(gcscale.to_device(MASK), SIZE, filter="nearest").numpy()


def crop(backend="gles"):
    pre = gcscale.Preprocess(
        (40, 32), like="pillow", rescale=1, dtype="uint8", fit="letterbox", backend=backend
    )
    return pre(FRAME, BOXES)[0]


@pytest.mark.parametrize("call", [enlarge_mask, enlarge_resident_mask, crop])
def test_a_wrong_variant_gives_way_to_a_plainer_one_and_is_remembered(start_again, trials, monkeypatch, call):
    expected = crop("reference") if call is crop else MASK.repeat(6, 0).repeat(12, 1)
    skip_rows(monkeypatch)
    get_device().verdicts = None
    assert not np.array_equal(call(), expected), "the fault must be real"

    start_again()
    np.testing.assert_array_equal(call(), expected)
    assert len(trials) >= 2  # one that failed, and one that passed
    trials.clear()

    np.testing.assert_array_equal(call(), expected)
    start_again()
    np.testing.assert_array_equal(call(), expected)
    assert not trials


def test_a_verdict_holds_for_one_driver_and_one_text(start_again, trials, monkeypatch):
    enlarge_mask()
    start_again()
    enlarge_mask()
    assert len(trials) == 1 and not get_device().limits.rejected

    start_again()
    monkeypatch.setattr(get_device(), "info", replace(get_device().info, version="a later release"))
    enlarge_mask()
    assert len(trials) == 2

    start_again()
    assemble = verification.assemble
    monkeypatch.setattr(verification, "assemble", lambda file, options, es: assemble(file, options, not es))
    enlarge_mask()
    assert len(trials) == 3


@pytest.mark.parametrize("call", [enlarge_mask, enlarge_resident_mask, crop])
def test_a_driver_that_computes_nothing_is_named_and_leaves_no_verdict(
    start_again, monkeypatch, tmp_path, call
):
    monkeypatch.setattr(GLPipeline, "dispatch", lambda *_, **__: None)
    for _ in range(2):
        with pytest.raises(DeviceError, match="gives wrong results") as raised:
            call()
        assert get_device().info.renderer in str(raised.value)
    assert not (tmp_path / "gcscale").exists()


def test_a_black_frame_does_not_vouch_for_a_driver(start_again, monkeypatch):
    miscompile(
        monkeypatch,
        "store_unit(item.top + y, pixels);",
        "pixels[0] = ivec4(0); store_unit(item.top + y, pixels);",
    )
    with pytest.raises(DeviceError, match="gives wrong results"):
        gcscale.resize(np.zeros((30, 40), np.float32), (20, 20), backend="gles")
