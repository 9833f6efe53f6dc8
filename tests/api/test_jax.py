import subprocess
import sys

import pytest

# JAX's threads make it unsafe for later tests to fork, so it gets a process of its own.
SCRIPT = """
import jax, jax.numpy as jnp, numpy as np, gcscale
from gcscale.operands.kinds import open_tensor

for dtype in (jnp.uint8, jnp.float32, jnp.bfloat16):
    row = jax.device_put(np.array([[0, 100]], dtype), jax.devices("cpu")[0])
    result = gcscale.resize(row, (1, 4), backend="reference")
    assert isinstance(result, jax.Array) and result.dtype == dtype, result
    assert result.tolist() == [[0, 25, 75, 100]], result
    assert open_tensor(row).array.ctypes.data == row.unsafe_buffer_pointer()

array = gcscale.resize(np.asarray(row), (1, 4), backend="reference")
assert array.dtype == jnp.bfloat16 and array.tolist() == [[0, 25, 75, 100]], array

try:
    jax.jit(lambda traced: gcscale.resize(traced, (1, 4)))(row)
except gcscale.GCScaleError:
    print("refused")
"""


def test_jax_arrays_come_back_as_jax_arrays():
    pytest.importorskip("jaxlib.version")

    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "refused\n"), done.stderr
