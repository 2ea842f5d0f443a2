"""Choosing a driver. These need the loader, but no device."""

import pytest

from goldendb.model.errors import DeviceUnavailable

try:
    from goldendb.backends.vulkan.drivers import Adapter, choose
except (ImportError, OSError) as error:
    pytest.skip(f"no Vulkan loader: {error}", allow_module_level=True)

OLD = Adapter("llvmpipe", 0x10005, 0, "Mesa 22.3.6", (1, 3, 230), frozenset(), preference=-1)
SOFTWARE = Adapter("llvmpipe", 0x10005, 0, "Mesa 26.2.3", (1, 4, 354), frozenset(), preference=-1)
GPU = Adapter("H100", 0x10DE, 0x2330, "NVIDIA 580", (1, 4, 312), frozenset(), preference=2)


def test_a_gpu_is_preferred_and_an_old_driver_is_passed_over():
    assert choose([OLD, SOFTWARE, GPU]) == GPU
    assert choose([OLD, SOFTWARE]) == SOFTWARE


def test_an_old_driver_is_named_with_the_remedy():
    with pytest.raises(
        DeviceUnavailable, match=r"too old: Mesa 22\.3\.6 has Vulkan 1\.3\.230.*install-lavapipe"
    ):
        choose([OLD])


def test_a_selector_that_hides_every_driver_is_pointed_out(monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/typo.json")
    with pytest.raises(DeviceUnavailable, match=r"no Vulkan driver.*VK_DRIVER_FILES is /typo\.json"):
        choose([])
