"""Chooses among the installed drivers, or says why none of them will do."""

import os
from dataclasses import dataclass, field
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan import REMEDY
from goldendb.model.errors import DeviceUnavailable

# Any Vulkan 1.3 would open. But Debian 12's lavapipe refuses valid shaders, and would share the goldens of new ones.
_LEAST_VERSION = (1, 3, 273)
_SELECTORS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
_SOFTWARE = (vk.VK_PHYSICAL_DEVICE_TYPE_CPU, vk.VK_PHYSICAL_DEVICE_TYPE_OTHER)
_PREFERENCE = {
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: 2,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: 1,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: -1,
}


@dataclass(frozen=True)
class Adapter:
    name: str
    vendor_id: int
    device_id: int
    driver: str
    version: tuple[int, ...]  # of Vulkan
    extensions: frozenset[str]
    preference: int = 0
    uuid: str | None = None  # of a GPU
    handle: Any = field(default=None, compare=False)


def choose(adapters: list[Adapter]) -> Adapter:
    if usable := [adapter for adapter in adapters if adapter.version >= _LEAST_VERSION]:
        return max(usable, key=lambda adapter: adapter.preference)
    chosen = "".join(f" {name} is {os.environ[name]}." for name in _SELECTORS if name in os.environ)
    if not adapters:
        raise DeviceUnavailable(f"no Vulkan driver with a device was found.{chosen} Install {REMEDY}")
    listed = "; ".join(f"{adapter.driver} has Vulkan {_dotted(adapter.version)}" for adapter in adapters)
    raise DeviceUnavailable(
        f"the Vulkan driver is too old: {listed}, and {_dotted(_LEAST_VERSION)} is needed."
        f"{chosen} Update {REMEDY}"
    )


def installed_adapters() -> list[Adapter]:
    """Their instance lasts as long as the process."""
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        return [_describe(found) for found in vk.vkEnumeratePhysicalDevices(instance)]
    except vk.VkError:
        return []


def properties(physical_device: Any, struct: Any) -> Any:
    """Fills and returns one of the structures that extend `VkPhysicalDeviceProperties2`."""
    chain = vk.VkPhysicalDeviceProperties2(pNext=struct)
    vk.lib.vkGetPhysicalDeviceProperties2(physical_device, vk.ffi.addressof(chain))
    return struct


def _describe(physical_device: Any) -> Adapter:
    found = vk.vkGetPhysicalDeviceProperties(physical_device)
    driver = properties(physical_device, vk.VkPhysicalDeviceDriverProperties())
    identity = properties(physical_device, vk.VkPhysicalDeviceIDProperties())
    extensions = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
    return Adapter(
        name=found.deviceName,
        vendor_id=found.vendorID,
        device_id=found.deviceID,
        driver=f"{_text(driver.driverName)} {_text(driver.driverInfo)}",
        version=(
            vk.VK_VERSION_MAJOR(found.apiVersion),
            vk.VK_VERSION_MINOR(found.apiVersion),
            vk.VK_VERSION_PATCH(found.apiVersion),
        ),
        extensions=frozenset(extension.extensionName for extension in extensions),
        preference=_PREFERENCE.get(found.deviceType, 0),
        uuid=None if found.deviceType in _SOFTWARE else bytes(identity.deviceUUID).hex(),
        handle=physical_device,
    )


def _text(characters: Any) -> str:
    return bytes(vk.ffi.string(characters)).decode(errors="replace")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
