"""Runs cubins through PyCUDA."""

from goldendb.backends import Device
from goldendb.model.errors import DeviceUnavailable


def open_device() -> Device:
    try:
        from goldendb.backends.cuda.device import CudaDevice
    except ImportError as error:
        if "libcuda" in str(error):
            raise DeviceUnavailable("NVIDIA's driver (libcuda) is not installed") from None
        raise DeviceUnavailable(
            f"{error}. With a CUDA toolkit on PATH, install goldendb's `cuda` extra: pip install 'goldendb[cuda]'"
        ) from None
    return CudaDevice()
