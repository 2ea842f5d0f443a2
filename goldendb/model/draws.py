"""What to tell the user of a draw that hangs."""

from collections.abc import Iterable

from goldendb.model.case import Launch
from goldendb.model.device import DeviceInfo
from goldendb.model.plan import Dispatch

_NVIDIA = "vulkan/10de-"  # by its PCI vendor id


def draw_hang_advice(launches: Iterable[Launch | Dispatch], device: DeviceInfo) -> str:
    """Sentences to append to the message of a timeout or a lost device. Empty unless an NVIDIA GPU was drawing."""
    if not device.target.startswith(_NVIDIA) or not any(launch.draw for launch in launches):
        return ""
    return (
        ". NVIDIA's driver can hang every draw, in any program, once a CUDA kernel has used an illegal address "
        "on that GPU. Run draws before any kernel that faults, on a machine that has just started"
    )
