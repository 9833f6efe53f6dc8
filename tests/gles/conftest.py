import pytest

from gcscale.gles import device as device_module
from gcscale.gles.registry import Registry
from gcscale.runtime import bind


@pytest.fixture
def device():
    return device_module.get_device()


@pytest.fixture
def new_devices(monkeypatch):
    """While the test runs, `get_device` opens devices that no other test sees."""
    monkeypatch.setattr(device_module, "_registry", registry := Registry(device_module.GLDevice))
    bind.cache.clear()
    yield
    bind.cache.clear()
    for opened in registry.opened.values():
        opened.close()
