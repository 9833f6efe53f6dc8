import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from gcscale.gpu.verification import Verdicts

BACKENDS = ("reference", "cpu", "gles")

# JAX would take three quarters of the GPU's free memory in each test process, and starve the others.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# The same examples on every run. No deadline, since the first call of a variant compiles it.
settings.register_profile(
    "gcscale", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gcscale")


def pytest_collection_modifyitems(config, items):
    """With an NVIDIA GPU the CUDA tests must pass, whatever is or is not installed."""
    unwanted = [] if any(Path("/dev").glob("nvidia[0-9]*")) else ["cuda"]
    if "models" not in config.option.markexpr:
        unwanted.append("models")
    for marker in unwanted:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture(scope="session", autouse=True)
def no_fallback():
    """On a GPU, or under a profile, a plainer variant would hide a shader that the driver gets wrong."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Verdicts, "reject", lambda _, __, wrong: pytest.fail(f"wrong results from {wrong}"))
        yield


@pytest.fixture(params=[*BACKENDS, pytest.param("cuda", marks=pytest.mark.cuda)], scope="session")
def backend(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
