import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from support import Project

from goldendb.pool.machine import Machine

_FIXTURES = ("databases", "failures", "library", "relay", "shaders", "stores")
pytest_plugins = [f"fixtures.{name}" for name in _FIXTURES]

# The same examples in every run. To search further: pytest --hypothesis-profile deep
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=100, derandomize=True, **_COMMON)
settings.register_profile("deep", max_examples=5000, **_COMMON)
settings.load_profile("quick")


@cache
def why_missing(backend):
    with Machine(1) as machine:
        device = machine.device(backend)
    return device if isinstance(device, str) else None


def require(backend):
    if reason := why_missing(backend):
        is_promised = backend in os.environ.get("GOLDENDB_TEST_BACKENDS", "").split(",")
        (pytest.fail if is_promised else pytest.skip)(f"no {backend} device: {reason}")
    return backend


@pytest.fixture(scope="session", autouse=True)
def _plain_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CI", "GOLDENDB_DB"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    """Each backend that runs CUDA C++."""
    return require(request.param)


@pytest.fixture(scope="session", params=["cpu", "cuda", "vulkan"])
def shader_backend(request):
    """Each backend that runs Slang and HLSL."""
    return require(request.param)


@pytest.fixture(scope="session")
def gpu():
    return require("cuda")


@pytest.fixture(scope="session")
def vulkan():
    return require("vulkan")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
