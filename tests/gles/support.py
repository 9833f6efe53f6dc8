"""Small resizes with known results, and ways to run code on another thread or in another process."""

import ctypes
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gcscale

DEADLOCK_SECONDS = 60


def picture(seed=0, size=(12, 16)):
    return np.random.default_rng(seed).integers(0, 256, (*size, 4), np.uint8)


def doubled(array):
    return array.repeat(2, 0).repeat(2, 1)


def double(src, **options):
    return gcscale.resize(src, scale=2, filter="nearest", backend="gles", **options)


def assert_works(seed=0):
    """From a host array, and from a tensor."""
    array = picture(seed)
    assert np.array_equal(double(array), doubled(array))
    assert np.array_equal(double(gcscale.to_device(array)).numpy(), doubled(array))


def on_another_thread(function):
    executor = ThreadPoolExecutor(1)
    try:
        return executor.submit(function).result(DEADLOCK_SECONDS)
    finally:
        executor.shutdown(wait=False)


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory in the middle of the heap would count
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def count_objects(device, kind, names=20_000):
    """How many buffers, textures or programs the driver itself knows."""
    exists = ctypes.PYFUNCTYPE(ctypes.c_ubyte, ctypes.c_uint)(device.gl.address(f"glIs{kind}"))
    device.synchronize()
    with device.passive:
        return sum(map(exists, range(1, names)))


def run_script(source, **environment):
    """Run `source` with this module's names. It must exit with status 0; gives the finished process."""
    script = "from tests.gles.support import *\n" + textwrap.dedent(source)
    finished = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=DEADLOCK_SECONDS,
    )
    assert finished.returncode == 0, finished.stderr
    assert "Traceback" not in finished.stderr
    return finished
