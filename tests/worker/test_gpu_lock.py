"""One GPU has one lock, however it is reached."""

import secrets
import subprocess
import sys

import pytest

from goldendb.interop import driver
from goldendb.pool.gpus import visible_gpus
from goldendb.worker import tasks
from goldendb.worker.gpu_lock import exclusive

# Prints whether it got the lock at once, or was about to wait for it.
CONTENDER = """
import sys
from goldendb.worker import gpu_lock, supervision
supervision.stage = lambda *_: sys.exit(print("waits"))
with gpu_lock.exclusive(sys.argv[1]):
    print("enters")
"""
OPENER = "from goldendb.backends import open_device; print(open_device('cuda').uuid)"


def python(*arguments):
    return subprocess.check_output([sys.executable, "-c", *arguments], text=True).strip()


def test_a_gpu_is_locked_by_its_uuid_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ours, other = secrets.token_hex(16), secrets.token_hex(16)
    with exclusive(ours):
        assert python(CONTENDER, other) == "enters"
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
        assert python(CONTENDER, ours) == "waits"
    assert python(CONTENDER, ours) == "enters"


def test_only_a_gpu_has_a_uuid(shader_backend):
    device = tasks.device(shader_backend)
    assert (device.uuid is not None) == ("hardware-device" in device.info.features)


@pytest.fixture
def listed(gpu):
    """The UUIDs that nvidia-smi gives, in hex, with its own spelling of each."""
    names = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True)
    if visible_gpus()[0].startswith("MIG-"):
        pytest.skip("a MIG instance has a UUID of its own")
    return {name.removeprefix("GPU-").replace("-", ""): name for name in names.split()}


def test_each_way_of_naming_a_gpu_gives_its_uuid(gpu, listed, monkeypatch):
    uuid = tasks.device(gpu).uuid
    assert uuid in listed
    with driver.context_of():
        assert driver.current_uuid() == uuid
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed[uuid])
    assert python(OPENER) == uuid


def test_vulkan_gives_the_same_uuid(listed, vulkan):
    device = tasks.device(vulkan)
    if not device.info.architecture.startswith("10de-"):
        pytest.skip("Vulkan is not on an NVIDIA GPU")
    assert device.uuid in listed
