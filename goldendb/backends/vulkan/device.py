"""Opens the best device that has a usable driver."""

import vulkan as vk

from goldendb.backends.vulkan import REMEDY, drivers
from goldendb.backends.vulkan.context import Context, translated_errors
from goldendb.backends.vulkan.features import slang_names
from goldendb.backends.vulkan.program import VulkanProgram
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import DeviceUnavailable
from goldendb.model.plan import Plan


class VulkanDevice:
    def __init__(self) -> None:
        adapter = drivers.choose(drivers.installed_adapters())
        try:
            self._context = Context(adapter)
        except vk.VkError as error:
            raise DeviceUnavailable(
                f"{adapter.driver} cannot open {adapter.name} ({type(error).__name__}). Update {REMEDY}"
            ) from None
        self.uuid, enabled = adapter.uuid, self._context.enabled
        kind = "hardware-device" if self.uuid else "software-device"
        self.info = DeviceInfo(
            backend="vulkan",
            architecture=f"{adapter.vendor_id:04x}-{adapter.device_id:04x}",
            name=adapter.name,
            driver=adapter.driver,
            features=(kind, *slang_names(enabled), *sorted(enabled)),
        )

    def load(self, build: Build, plan: Plan) -> VulkanProgram:
        with translated_errors("loading the shader"):
            return VulkanProgram(self._context, build, plan, self.info)
