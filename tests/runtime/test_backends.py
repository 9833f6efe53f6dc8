"""What `auto` means."""

import subprocess
import sys

import numpy as np
import pytest

import gcscale
from gcscale import calls
from gcscale.runtime import backends
from gcscale.runtime.backends import Work

HEAVY = Work(moved_bytes=1 << 20, multiply_adds=1 << 40)
LIGHT = Work(moved_bytes=1 << 20, multiply_adds=1 << 10)
IMAGE = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def undecided(monkeypatch):
    monkeypatch.delenv("GCSCALE_BACKEND", raising=False)
    calls.cache.clear()
    yield
    calls.cache.clear()


def backend_for(array):
    with gcscale.profile() as profile:
        gcscale.resize(array, (4, 4))
    return profile.records[0].backend


@pytest.mark.parametrize(
    ("numba", "gpu", "options", "expected"),
    [
        (True, True, {"work": HEAVY}, "gles"),
        (True, False, {"work": HEAVY}, "cpu"),
        (True, None, {"work": LIGHT}, "cpu"),
        (True, None, {"work": HEAVY, "float64": True}, "cpu"),
        (True, None, {"work": LIGHT, "on_device": True}, "gles"),
        (False, None, {"work": LIGHT}, "gles"),
        (False, None, {"work": HEAVY, "float64": True}, "reference"),
    ],
)
def test_auto(monkeypatch, numba, gpu, options, expected):
    monkeypatch.setattr(backends, "has_numba", lambda: numba)
    monkeypatch.setattr(backends, "has_gpu", lambda: pytest.fail("opened a device") if gpu is None else gpu)

    assert backends.select("auto", **options) == expected


def test_the_environment_is_read_on_every_call(monkeypatch):
    assert backend_for(IMAGE) == "cpu"
    for name in ("reference", "gles", "cpu"):
        monkeypatch.setenv("GCSCALE_BACKEND", name)
        assert backend_for(IMAGE) == name

    monkeypatch.setenv("GCSCALE_BACKEND", "vulkan")
    with pytest.raises(gcscale.GCScaleError, match="GCSCALE_BACKEND 'vulkan'"):
        backend_for(IMAGE)


def test_without_numba_cpu_names_the_extra_and_float64_still_works(monkeypatch):
    monkeypatch.setattr(backends, "has_numba", lambda: False)

    with pytest.raises(gcscale.BackendUnavailableError, match=r"gcscale\[cpu\]"):
        gcscale.resize(IMAGE, (4, 4), backend="cpu")
    assert (backend_for(IMAGE), backend_for(IMAGE.astype(float))) == ("gles", "reference")


FORK = """
import os, signal, numpy as np, gcscale
from gcscale.runtime import backends

def used():
    with gcscale.profile() as profile:
        assert (gcscale.resize(np.full((8, 8, 3), 9, np.uint8), (4, 4)) == 9).all()
    return profile.records[0].backend

def in_child(task):
    if not os.fork():
        signal.alarm(60)
        try:
            print(task(), flush=True)
        except gcscale.GCScaleError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()

layer = gcscale.ResizeLayer(gcscale.ResizeDescriptor(1, 1))
workload = layer.create_workload(gcscale.TensorInfo((1, 1, 1, 1), gcscale.DataType.F32), backend="reference")
later = lambda: workload.execute_async(np.ones((1, 1, 1, 1), np.float32)).result().item()
later()

backends.CPU_CALL_SECONDS = 1e9  # a GPU would always win
real, backends.has_numba = backends.has_numba, lambda: False
print(used(), flush=True)
in_child(used)
backends.has_numba = real
in_child(used)
in_child(later)
"""


def test_after_a_fork_auto_leaves_the_gpu_or_names_spawn():
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True)

    assert done.stdout.split() == ["gles", "True", "cpu", "1.0"], done.stderr
