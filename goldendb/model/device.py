"""Where a run happened."""

from goldendb.model.base import Data


class DeviceInfo(Data, frozen=True):
    backend: str
    architecture: str  # holds no version, or an upgrade would get fresh goldens and hide its regressions
    name: str
    driver: str
    # As Slang spells them: half, double, int16, int64, wave-ops, hardware-device...
    features: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return f"{self.backend}/{self.architecture}"

    @staticmethod
    def missing(backend: str) -> "DeviceInfo":
        return DeviceInfo(backend, "none", "no device", "")

    @property
    def exists(self) -> bool:
        return self.architecture != "none"
