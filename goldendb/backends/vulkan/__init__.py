"""Runs stored SPIR-V on any Vulkan driver."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from goldendb.model.errors import DeviceUnavailable

if TYPE_CHECKING:
    from goldendb.backends.vulkan.device import VulkanDevice


def open_device() -> "VulkanDevice":
    if not find_spec("vulkan"):
        raise DeviceUnavailable("the vulkan backend is not installed. Run: pip install 'goldendb[vulkan]'")
    try:
        import vulkan  # noqa: F401 (it opens the loader)
    except OSError:
        raise DeviceUnavailable(
            "the Vulkan loader, libvulkan.so.1, is not installed. Install it (Debian: libvulkan1) with your "
            "GPU's driver, or without a GPU use lavapipe from Mesa 26 or newer (scripts/install-lavapipe)"
        ) from None
    from goldendb.backends.vulkan.device import VulkanDevice

    return VulkanDevice()
