"""Runs shared libraries that the host compiler built."""

from goldendb.backends.cpu.device import CpuDevice


def open_device() -> CpuDevice:
    return CpuDevice()
