"""Runs stored SPIR-V on any Vulkan driver."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from goldendb.model.errors import DeviceUnavailable
from goldendb.model.extras import install_command

if TYPE_CHECKING:
    from goldendb.backends.vulkan.device import VulkanDevice

REMEDY = (
    "your GPU's driver, or without a GPU use lavapipe from Mesa 26 or newer "
    "(scripts/install-lavapipe in goldendb's repository installs it)"
)


def open_device() -> "VulkanDevice":
    if not find_spec("vulkan"):
        raise DeviceUnavailable(
            f"the vulkan backend is not installed. Install it with: {install_command('vulkan')}"
        )
    try:
        import vulkan  # noqa: F401 (it opens the loader)
    except OSError:
        raise DeviceUnavailable(
            f"the Vulkan loader, libvulkan.so.1, is not installed. Install it (Debian: libvulkan1) with {REMEDY}"
        ) from None
    from goldendb.backends.vulkan.device import VulkanDevice

    return VulkanDevice()
