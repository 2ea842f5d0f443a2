"""Opens the best device that has a usable driver."""

from typing import Any

import slangpy

from goldendb.backends.vulkan import drivers
from goldendb.backends.vulkan.context import Context, translated_errors
from goldendb.backends.vulkan.program import VulkanProgram
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import DeviceUnavailable
from goldendb.model.plan import Plan

# Where Slang's tests spell a feature otherwise than slangpy does.
_SPELLINGS = {"float8": "fp8", "cooperative_matrix2": "cooperative-matrix-2"}


class VulkanDevice:
    def __init__(self) -> None:
        adapter = drivers.choose(drivers.installed_adapters())
        opened = _open(adapter)
        self._context = Context(opened, adapter.extensions)
        names = [feature.name for feature in opened.features]
        features = [_SPELLINGS.get(n, n if n.startswith("sm_") else n.replace("_", "-")) for n in names]
        self.info = DeviceInfo(
            backend="vulkan",
            architecture=f"{adapter.vendor_id:04x}-{adapter.device_id:04x}",
            name=adapter.name,
            driver=adapter.driver,
            features=(*features, *sorted(self._context.extensions)),
        )
        self.uuid = drivers.uuid_of(self._context.physical) if "hardware-device" in features else None

    def load(self, build: Build, plan: Plan) -> VulkanProgram:
        with translated_errors("loading the shader"):
            return VulkanProgram(self._context, build, plan, self.info)


def _open(adapter: drivers.Adapter) -> Any:
    slangpy.Logger.get().level = slangpy.LogLevel.fatal
    kind = slangpy.DeviceType.vulkan
    try:
        luids = [
            found.luid for found in slangpy.Device.enumerate_adapters(kind) if found.name == adapter.name
        ]
        return slangpy.Device(
            kind, adapter_luid=luids[0], enable_rhi_validation=False, enable_hot_reload=False
        )
    except (RuntimeError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise DeviceUnavailable(
            f"slangpy cannot open {adapter.name} with {adapter.driver} ({cause}). Update {drivers.REMEDY}"
        ) from None
