"""Run by .ci/installs: the base install works, through the shaders, away from the checkout."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

import gcscale

assert Path(gcscale.__file__).is_relative_to(sys.prefix), gcscale.__file__
assert find_spec("numba") is None

image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8))
expected = np.asarray(image.resize((50, 40), Image.Resampling.LANCZOS))
for backend in ("auto", "gles"):
    actual = gcscale.resize(np.asarray(image), (40, 50), filter="lanczos", like="pillow", backend=backend)
    np.testing.assert_array_equal(actual, expected)

image.save("in.png")
command = "resize in.png -o out.png --size 50x40 --filter lanczos --like pillow"
subprocess.run([Path(sys.executable).with_name("gcscale"), *command.split()], check=True)
np.testing.assert_array_equal(np.asarray(Image.open("out.png")), expected)
