import pytest


@pytest.fixture(scope="session")
def torch():
    import torch

    return torch


@pytest.fixture
def batch(rng):
    return rng.integers(0, 256, (3, 45, 61, 3), "uint8")


@pytest.fixture
def no_host(monkeypatch):
    """Fails a call that moves pixels through the host."""
    from gcscale.cuda.memory import CudaPool

    def refuse(*_, **__):
        raise AssertionError("pixels went through the host")

    monkeypatch.setattr(CudaPool, "take_staging", refuse)
