"""Chooses among the installed drivers, or says why none of them will do."""

import os
from dataclasses import dataclass
from typing import Any

import vulkan as vk

from goldendb.model.errors import DeviceUnavailable

REMEDY = "your GPU's driver, or without a GPU use lavapipe from Mesa 26 or newer (scripts/install-lavapipe)"

# slangpy calls a function of VK_KHR_calibrated_timestamps, which came with this release of the headers.
# Where the driver lacks it, the loader aborts the process.
_LEAST_VERSION = (1, 3, 273)
_SELECTORS = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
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
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
    except vk.VkError:
        return []
    try:
        return [describe(found) for found in vk.vkEnumeratePhysicalDevices(instance)]
    except vk.VkError:
        return []
    finally:
        vk.vkDestroyInstance(instance, None)


def describe(physical_device: Any) -> Adapter:
    driver = vk.VkPhysicalDeviceDriverProperties()
    chain = vk.VkPhysicalDeviceProperties2(pNext=driver)
    vk.lib.vkGetPhysicalDeviceProperties2(physical_device, vk.ffi.addressof(chain))
    found = chain.properties
    extensions = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
    return Adapter(
        name=_text(found.deviceName),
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
    )


def uuid_of(physical_device: Any) -> str:
    identity = vk.VkPhysicalDeviceIDProperties()
    chain = vk.VkPhysicalDeviceProperties2(pNext=identity)
    vk.lib.vkGetPhysicalDeviceProperties2(physical_device, vk.ffi.addressof(chain))
    return bytes(identity.deviceUUID).hex()


def _text(characters: Any) -> str:
    return bytes(vk.ffi.string(characters)).decode(errors="replace")


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
