"""What `auto` means."""

import subprocess
import sys

import numpy as np
import pytest

import gcscale
from gcscale.runtime import backends, bind

IMAGE = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture(autouse=True)
def undecided(monkeypatch):
    monkeypatch.delenv("GCSCALE_BACKEND", raising=False)
    bind.cache.clear()
    yield
    bind.cache.clear()


def backend_for(array):
    with gcscale.profile() as profile:
        gcscale.resize(array, (4, 4))
    return profile.records[0].backend


def test_host_data_of_any_size_goes_to_the_cpu_kernel():
    assert backend_for(IMAGE) == backend_for(np.broadcast_to(IMAGE[:1, :1], (3000, 3000, 3))) == "cpu"


def test_the_environment_is_read_when_a_call_is_planned(monkeypatch):
    assert backend_for(IMAGE) == "cpu"
    for height, name in enumerate(("reference", "gles", "cpu"), 5):
        monkeypatch.setenv("GCSCALE_BACKEND", name)
        assert (backend_for(IMAGE[:height]), backend_for(IMAGE)) == (name, "cpu")

    monkeypatch.setenv("GCSCALE_BACKEND", "vulkan")
    with pytest.raises(gcscale.GCScaleError, match="GCSCALE_BACKEND 'vulkan'"):
        backend_for(IMAGE[:1])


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


WITHOUT_MODERNGL = """
import sys, numpy as np
sys.modules["moderngl"] = None
import gcscale

image = np.full((8, 8, 3), 9, np.uint8)
print(gcscale.resize(image, (4, 4)).max())
for call in (lambda: gcscale.resize(image, (4, 4), backend="gles"), lambda: gcscale.to_device(image)):
    try:
        call()
    except gcscale.BackendUnavailableError as error:
        print("pip install" in str(error) and "moderngl" in str(error))
"""


def test_without_moderngl_auto_works_and_gles_names_the_package():
    done = subprocess.run([sys.executable, "-c", WITHOUT_MODERNGL], capture_output=True, text=True)

    assert done.stdout.split() == ["9", "True", "True"], done.stderr
