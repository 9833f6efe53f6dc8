"""Run by .ci/profiles: verification catches two drivers that really give wrong results.

miscompiling   Mesa 25, given the row queue in the wording that it gets wrong
idle           a GPU's compiler over a stand-in for its kernel driver, which runs nothing
"""

import os
import sys
import tempfile

import numpy as np

import gcscale
from gcscale.core.errors import DeviceError
from gcscale.gles.device import get_device
from gcscale.gpu import assembler
from gcscale.gpu.plan import candidates

MASK = np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)


def is_right() -> bool:
    result = gcscale.resize(MASK, (960, 1920), filter="nearest", backend="gles")
    return np.array_equal(result, MASK.repeat(6, 0).repeat(12, 1))


def check_miscompiling() -> None:
    os.environ["GCSCALE_PROFILE"] = "minimum"
    candidates.count_registers = lambda *_: 0  # with room, it loads this job's rows in wide bursts
    read = assembler.read_shader
    assembler.read_shader = lambda file: read(file).replace("ALWAYS(queued > 0) fetched", "fetched")
    get_device().verdicts = None
    assert not is_right(), "the job has no burst, or this Mesa is right, so nothing is tested"
    get_device().close()
    assert is_right()
    print("avoided", *(variant.name for variant in get_device().limits.rejected))


def check_idle() -> None:
    try:
        is_right()
    except DeviceError as error:
        assert get_device().info.renderer in str(error) and "wrong results" in str(error), error
        print("raised:", error)
    else:
        sys.exit("a driver that computes nothing gave a result")


with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
    {"miscompiling": check_miscompiling, "idle": check_idle}[sys.argv[1]]()
