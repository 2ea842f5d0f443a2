import os
from functools import cache

import pytest
from hypothesis import HealthCheck, settings
from support import Project

from goldendb.pool.machine import Machine

_FIXTURES = ("builds", "compilers", "databases", "failures", "library", "relay", "shaders", "stores")
pytest_plugins = [f"fixtures.{name}" for name in _FIXTURES]

# The same examples in every run. To search further: pytest --hypothesis-profile deep
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=50, derandomize=True, **_COMMON)
settings.register_profile("deep", max_examples=5000, **_COMMON)
settings.load_profile("quick")


def _draws(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return bool(item.get_closest_marker("draws")) and parameters.get("shader_backend", "vulkan") == "vulkan"


@pytest.hookimpl(trylast=True)  # after pytest has grouped the tests by their fixtures' parameters
def pytest_collection_modifyitems(config, items):
    """Draws come first, since NVIDIA's driver hangs them once a kernel has faulted (see docs/vulkan.md).

    Order binds only one process, so scripts/test also gives them a pass of their own, by GOLDENDB_TEST_DRAWS.
    """
    items.sort(key=lambda item: not _draws(item))
    if choice := os.environ.get("GOLDENDB_TEST_DRAWS"):
        wanted = {"only": True, "none": False}[choice]
        config.hook.pytest_deselected(items=[item for item in items if _draws(item) != wanted])
        items[:] = [item for item in items if _draws(item) == wanted]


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
