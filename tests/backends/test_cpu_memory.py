"""The memory of the cpu backend."""

from contextlib import closing
from pathlib import Path

import pytest

from goldendb.backends.cpu.memory import FencedMemory
from goldendb.model.errors import Unsupported


def permissions(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, allowed = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return allowed[:3]
    return None


def test_an_index_that_overflows_32_bits_lands_in_the_fence():
    size = 2**31 + 1  # its pages are never touched
    try:
        memory = FencedMemory(size, 4096)
    except Unsupported as reason:
        pytest.skip(str(reason))
    with closing(memory):
        offsets = (-(2**31), -4097, -4096, size + 4095, size + 8192)
        assert [permissions(memory.address + at) for at in offsets] == ["---", "---", "rw-", "rw-", "---"]
