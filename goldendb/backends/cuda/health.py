"""What NVML says of the GPU. Embedded systems and some containers have none, and then it says nothing."""

import time

import pynvml

# The bits of nvmlClocksEventReasons that mean trouble, from nvml.h.
_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_FRESH_SECONDS = 0.05  # asking takes longer than timing a small kernel


class Health:
    def __init__(self, pci_bus_id: str) -> None:
        self._asked_at, self._reasons = 0.0, 0
        try:
            pynvml.nvmlInit()
            self.driver_version: str | None = pynvml.nvmlSystemGetDriverVersion()
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        except pynvml.NVMLError:
            self.driver_version = self._handle = None

    def throttling(self) -> str | None:
        if self._handle is not None and time.monotonic() - self._asked_at > _FRESH_SECONDS:
            try:
                self._reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
            except pynvml.NVMLError:
                self._handle = None
            self._asked_at = time.monotonic()
        return ", ".join(dict.fromkeys(name for bit, name in _REASONS.items() if self._reasons & bit)) or None
