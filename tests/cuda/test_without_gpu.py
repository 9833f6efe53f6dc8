"""What needs no GPU: compiling, and the errors where a part of CUDA is missing."""

import numpy as np
import pytest

import gcscale
from gcscale.core.view import View
from gcscale.cuda import compiler
from gcscale.gpu.plan.limits import MARGIN_BYTES
from gcscale.gpu.plan.packing import find_guard
from gcscale.gpu.plan.variant import Variant
from tests.gles.support import run_script


@pytest.mark.parametrize(("architecture", "start"), [(90, b"\x7fELF"), (990, b"//")])
def test_a_kernel_is_compiled_once_for_any_gpu(monkeypatch, tmp_path, architecture, start):
    """A GPU that NVRTC has never heard of gets PTX."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = Variant(sized_integers=True, src_guard=True, store_bytes=1).options

    code = compiler.compile_kernel("scale.comp", options, architecture)
    monkeypatch.setattr(compiler, "_compile", None)

    assert code.startswith(start)
    assert compiler.compile_kernel("scale.comp", options, architecture) == code


def test_a_compile_error_names_the_file_and_line():
    with pytest.raises(gcscale.DeviceError, match=r"\.glsl\(\d+\): error"):
        compiler.compile_kernel("scale.comp", frozenset({"#define DST_ORDER nonsense"}), 90)


def test_too_old_a_gpu_is_sent_to_gles():
    with pytest.raises(gcscale.BackendUnavailableError, match="backend='gles'"):
        compiler.compile_kernel("scale.comp", frozenset(), 61)


@pytest.mark.parametrize(
    ("setup", "remedy"),
    [
        ("sys.modules['cuda'] = None", r"gcscale[cuda]"),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", "use another backend"),
    ],
)
def test_a_missing_part_names_its_remedy(setup, remedy):
    finished = run_script(f"""
        {setup}
        try:
            gcscale.resize(picture(), (4, 4), backend="cuda")
        except gcscale.BackendUnavailableError as error:
            print(error)
    """)

    assert remedy in finished.stdout


def test_a_missing_nvrtc_names_the_extra(monkeypatch):
    def fail():
        raise RuntimeError("Failure finding libnvrtc.so")

    monkeypatch.setattr(compiler.rtc, "nvrtcVersion", fail)

    with pytest.raises(gcscale.BackendUnavailableError, match=r"NVRTC.*gcscale\[cuda\]"):
        compiler._version.__wrapped__()


@pytest.mark.parametrize("seed", range(200))
def test_rows_that_are_not_guarded_lie_a_margin_inside_the_tensor(seed):
    draw = np.random.default_rng(seed)
    order, lengths = draw.permutation(4) if seed % 2 else (0, 1, 2, 3), draw.integers(1, (4, 60, 90, 5))
    array = np.empty(lengths[list(order)], np.uint8).transpose(np.argsort(order))
    array = array[tuple(slice(None, None, step) for step in draw.choice([1, 1, 1, 1, 2, -1], 4))]
    view = View.strided(0, array.shape, array.strides, 1)
    addresses = np.tensordot(array.strides, np.indices(array.shape), 1)

    rows, images = find_guard(view, ascending=True)

    plain = np.ones(array.shape[:2], bool)
    plain[:images, :rows] = plain[-images:, -rows:] = False
    assert (addresses[plain] >= addresses.min() + MARGIN_BYTES).all()
    assert (addresses[plain] <= addresses.max() - MARGIN_BYTES).all()
