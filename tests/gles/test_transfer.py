"""Large copies into and out of staging, on several threads."""

from types import SimpleNamespace

import numpy as np
import pytest

from gcscale.cpu.copying import copy_rows
from gcscale.gpu import host_copy
from gcscale.gpu.plan.limits import described_limits
from tests.gles.support import run_script

VIEWS = {
    "whole": lambda array: array,
    "images apart": lambda array: array[:, 3:],
    "cropped": lambda array: array[:, 3:, 5:-2],
    "upside down": lambda array: array[:, ::-1],
    "channels reversed": lambda array: array[..., ::-1],
    "big-endian": lambda array: array.astype(">u2"),
    "broadcast": lambda array: np.broadcast_to(array[:, :1], array.shape),
}


def device(kind):
    return SimpleNamespace(limits=described_limits(kind))


@pytest.mark.parametrize("to", [device("software"), device("nvidia")], ids=["python", "cpu kernel"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_copy_is_whole_and_stays_in_its_place(rng, view, to):
    src = VIEWS[view](rng.integers(1, 60000, (2, 501, 613, 3), np.uint16))
    tight, padded = np.zeros(src.shape, np.uint16), np.zeros(np.add(src.shape, (0, 0, 7, 0)), np.uint16)

    host_copy.copy_arrays(to, [(tight, src)])
    host_copy.copy_arrays(to, [(padded[:, :, :-7], src)])

    assert np.array_equal(tight, src)
    assert np.array_equal(padded[:, :, :-7], src)
    assert not padded[:, :, -7:].any()


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("view", ["whole", "images apart", "cropped", "upside down", "broadcast"])
def test_the_cpu_kernel_takes_whatever_has_contiguous_rows(rng, view, planar):
    pixels = rng.integers(1, 60000, (2, 3, 51, 613) if planar else (2, 51, 613, 3), np.uint16)
    src = VIEWS[view](pixels.transpose(0, 2, 3, 1) if planar else pixels)
    dst = np.zeros(np.take(src.shape, (0, 3, 1, 2)) if planar else src.shape, np.uint16)
    dst = dst.transpose(0, 2, 3, 1) if planar else dst

    assert copy_rows(dst, src, may_compile=True)
    assert np.array_equal(dst, src)


def test_a_copy_for_a_board_compiles_no_cpu_kernel(tmp_path):
    script = """
        import sys, types, numpy as np
        from gcscale.gpu import host_copy
        from gcscale.gpu.plan.limits import described_limits

        device = types.SimpleNamespace(limits=described_limits("mali"))
        dst, src = np.zeros((1000, 3000), np.uint8), np.ones((1000, 3000), np.uint8)
        host_copy.copy_arrays(device, [(dst, src)])
        assert dst.all() and "numba" not in sys.modules
    """
    run_script(script, NUMBA_CACHE_DIR=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))

    assert not list(tmp_path.rglob("*.bin"))
