"""Where a run happened."""

from goldendb.model.base import Data

_FEATURES_SINCE = {
    (5, 0): "hardware-device double int16 int64 bindless atomic-float atomic-int64 realtime-clock wave-ops",
    (6, 0): "half",
    (8, 0): "bfloat16",
    (8, 9): "fp8",
}


def cuda_features(capability: tuple[int, int]) -> tuple[str, ...]:
    return tuple(" ".join(names for since, names in _FEATURES_SINCE.items() if capability >= since).split())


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
