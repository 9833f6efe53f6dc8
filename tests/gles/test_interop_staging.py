"""Arrays in staging memory, and GCTensors through DLPack."""

import ctypes
import dataclasses
import gc
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gcscale
from gcscale.gles.device import get_device
from gcscale.gpu import host_copy

SIZE = (9, 13)
IN_PLACE = {
    "whole": lambda x: x,
    "first": lambda x: x[0],
    "later": lambda x: x[2],
    "padded": lambda x: x[:, :, :200],
    "crop": lambda x: x[2, 51:, 7:],
}
COPIED = {"bgr": lambda x: x[..., ::-1], "steps": lambda x: x[:, ::2, ::2], "flipped": lambda x: x[1, ::-1]}


def nearest(src, backend="gles", **options):
    return gcscale.resize(src, SIZE, filter="nearest", backend=backend, **options)


@pytest.fixture
def frames(rng):
    array = gcscale.staging_array((3, 150, 211, 3))
    array[...] = rng.integers(0, 256, array.shape)
    return array


@pytest.fixture
def host_copies(monkeypatch):
    """The arrays that are copied on the host."""
    sources, copy = [], host_copy._copy
    monkeypatch.setattr(host_copy, "_copy", lambda dst, src: sources.append(src) or copy(dst, src))
    return sources


@pytest.mark.parametrize("view", IN_PLACE | COPIED)
def test_a_view_is_read_where_it_lies_if_it_can_be(frames, host_copies, view):
    src = (IN_PLACE | COPIED)[view](frames)

    assert_array_equal(nearest(src), nearest(src.copy(), "reference"))
    assert any(np.shares_memory(each, frames) for each in host_copies) == (view in COPIED)


def test_preprocess_skips_the_copy_too(frames, host_copies):
    pre, reference = (gcscale.Preprocess(SIZE, backend=backend) for backend in ("gles", "reference"))

    for arguments in [(frames,), (frames[1], [[3, 4, 90, 70]]), ([frames[0], frames[1, :99]],)]:
        assert_allclose(pre(*arguments)[0], reference(*arguments)[0], atol=1e-5)  # the float32 agreement
    assert not any(np.shares_memory(each, frames) for each in host_copies)


@pytest.mark.parametrize("shape", [(40, 40, 3), (1080, 1920, 3)])
@pytest.mark.parametrize("slot", [0, 1])
def test_it_may_be_overwritten_when_the_call_returns(shape, slot):
    frame, outs = gcscale.staging_array((2, *shape))[slot], []
    for value in range(8):
        frame[...] = value
        outs.append(nearest(frame, out=gcscale.to_device(np.empty((*SIZE, 3), np.uint8))))
        frame[-1] = frame[::-1] = 255

    assert [np.unique(out.numpy()).tolist() for out in outs] == [[value] for value in range(8)]


def test_the_memory_lives_as_long_as_any_view():
    memory, before = get_device().memory, len(get_device().memory.lent)
    view = memoryview(gcscale.staging_array((64, 64), np.float32)[32:].view(np.uint8))
    np.asarray(view)[...] = 7
    gc.collect()
    for _ in range(4):
        gcscale.staging_array((64, 64), np.float32)[...] = 0
    with get_device():
        memory.trim(0)

    assert set(view.tobytes()) == {7}
    del view
    assert len(get_device().memory.lent) <= before
    buffers = memory.live_buffers
    for _ in range(50):
        gcscale.staging_array((64, 64), np.float32)
    assert memory.live_buffers <= buffers + 3


def test_without_persistent_mapping_it_is_a_plain_array(monkeypatch, rng):
    device = get_device()
    monkeypatch.setattr(device, "limits", dataclasses.replace(device.limits, persistent_mapping=False))
    frame = gcscale.staging_array((31, 17, 3))
    frame[...] = rng.integers(0, 256, frame.shape)

    assert frame.flags.owndata
    assert_array_equal(nearest(frame), nearest(frame, "reference"))


@pytest.mark.parametrize(
    ("shape", "dtype", "words"),
    [((4, -1), "u1", "sizes"), ((4, 4), object, "dtype"), ((2**20, 2**20), "u1", "over")],
)
def test_a_bad_array_is_refused(shape, dtype, words):
    with pytest.raises(gcscale.GCScaleError, match=words):
        gcscale.staging_array(shape, dtype)


def test_a_host_export_is_flagged_as_a_copy(frames):
    capsule = gcscale.to_device(frames).__dlpack__(max_version=(1, 0), dl_device=(1, 0))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # In dlpack.h the flags follow the version and two pointers, and DLPACK_FLAG_BITMASK_IS_COPIED is 2.
    assert ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24).value == 2


def test_a_gctensor_gives_a_host_copy_by_dlpack(frames):
    tensor = gcscale.to_device(frames)

    assert_array_equal(np.from_dlpack(tensor, device="cpu"), frames)
    with pytest.raises(BufferError, match="copies"):
        np.from_dlpack(tensor, device="cpu", copy=False)


def test_a_cuda_tensor_without_the_extra_names_it():
    script = """
import sys, types, gcscale
sys.modules["cuda"] = None
tensor = types.SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (2, 0))
try:
    gcscale.resize(tensor, (2, 2))
except gcscale.BackendUnavailableError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "pip install 'gcscale[cuda]'" in done.stdout, done.stderr
