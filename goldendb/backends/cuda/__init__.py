"""Runs cubins through PyCUDA."""

from goldendb.backends import Device
from goldendb.backends.cuda.versions import import_problem
from goldendb.model.errors import DeviceUnavailable


def open_device() -> Device:
    try:
        from goldendb.backends.cuda.device import CudaDevice
    except ImportError as error:
        raise DeviceUnavailable(import_problem(error)) from None
    return CudaDevice()
