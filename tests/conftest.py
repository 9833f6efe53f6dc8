import numpy as np
import pytest
from hypothesis import HealthCheck, settings

BACKENDS = ("reference", "cpu", "gles")

# The same examples on every run. No deadline, since the first call of a variant compiles it.
settings.register_profile(
    "gcscale", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gcscale")


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
