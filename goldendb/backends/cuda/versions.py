"""Explains failures that come of a driver which is older than the software above it."""

import re

from goldendb.model.extras import install_command, pip_install

Version = tuple[int, int]


def _rebuild_advice() -> str:
    command = pip_install("--force-reinstall", "--no-deps", "--no-cache-dir", "pycuda")
    return f"Update the driver, or put a toolkit no newer than it on PATH and run: {command}"


def driver_version(number: int) -> Version:
    """From the number that `cuDriverGetVersion` gives."""
    return number // 1000, number % 1000 // 10


def newer_compiler(toolchain: str, driver: Version) -> str | None:
    """The likely reason why a build by this toolchain does not load. Builds of a later minor version often do."""
    found = re.search(r"\b(?:NVRTC|nvcc) (\d+)\.(\d+)", toolchain)
    if not found or (int(found[1]), int(found[2])) <= driver:
        return None
    return (
        f"{found[0]} compiled it, but the NVIDIA driver supports only CUDA {driver[0]}.{driver[1]}. "
        f"Update the driver, or compile with CUDA {driver[0]}.{driver[1]} or older"
    )


def newer_pycuda(toolkit: Version, driver: Version) -> str | None:
    """A toolkit works with any driver of its own major version or a later one."""
    if toolkit[0] <= driver[0]:
        return None
    return (
        f"PyCUDA was built with CUDA {toolkit[0]}.{toolkit[1]}, "
        f"but the NVIDIA driver supports only CUDA {driver[0]}.{driver[1]}. {_rebuild_advice()}"
    )


def import_problem(error: ImportError) -> str:
    """Why PyCUDA or NVIDIA's bindings cannot be imported. The dynamic loader has only words for it."""
    if missing := re.search(r"undefined symbol: (cu[A-Z]\w+)", str(error)):
        return (
            f"the NVIDIA driver lacks {missing[1]}, so it is older than the toolkit that built PyCUDA. "
            + _rebuild_advice()
        )
    if "libcuda.so" in str(error):
        return "NVIDIA's driver (libcuda) is not installed"
    return f"{error}. Put a CUDA toolkit on PATH, and then run: {install_command('cuda')}"
