"""What the cpu backend makes of kernels that go wrong as they run."""

import platform

import numpy as np
import pytest
from compilers.host.harness import build_file, ints, launch

from goldendb.model.errors import CaseError, KernelFault


def run(entry, grid=2, block=64, out=None, **fields):
    out = ints(64) if out is None else out
    return launch(build_file("faulty.cu", "cpu"), entry, grid, block, out, **fields)[0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "asserts",
            r"k.cu:5: assertion `threadIdx.x != 3 .*failed, in thread \(3, 0, 0\) of block \(1, 0, 0\)",
        ),
        ("traps", "called __trap"),
        ("wild", "illegal memory access at address 0x40"),
        ("wrong_mask", r"mask 0x00000001 leaves out .* thread \(1, 0, 0\)"),
        ("not_cooperative", "cooperative = true"),
        ("deadlocks", "deadlock: .* lanes 0xffff0000, which wait at a barrier"),
        ("overflows", "stack overflow"),
    ],
)
def test_a_fault_is_named_and_the_next_launch_works(entry, message):
    with pytest.raises(KernelFault, match=message):
        run(entry)
    assert run("bounded")[0] == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors do not trap")
def test_integer_division_by_zero():
    with pytest.raises(KernelFault, match="division by zero"):
        run("divides")


@pytest.mark.parametrize("index", [4, 30000])
def test_a_write_past_dynamic_shared_memory(index):
    run("writes_shared", out=np.int32([3]), shared_bytes=16)
    with pytest.raises(KernelFault, match=f"byte {4 * index} of dynamic shared memory, which has 16 bytes"):
        run("writes_shared", out=np.int32([index]), shared_bytes=16)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"block": (32, 33)}, "1056 threads"),
        ({"block": (1, 1, 65)}, r"block is \(1, 1, 65\)"),
        ({"grid": (1, 65536)}, r"grid is \(1, 65536, 1\)"),
        ({"grid": 0}, r"grid is \(0, 1, 1\)"),
        ({"block": 65}, "__launch_bounds__ allow 64"),
        ({"shared_bytes": 300_000}, "shared_bytes is 300000"),
        ({"grid": 100_000, "cooperative": True}, "cooperative launch has 100000 blocks"),
    ],
)
def test_launches_that_a_gpu_refuses(fields, message):
    with pytest.raises(CaseError, match=message):
        run("bounded", **fields)


@pytest.mark.parametrize(
    ("entry", "block", "differing"),
    [
        ("reads_unset_shared", 1, range(4)),
        ("lacks_barrier", 64, range(1, 64)),
        ("races_across_blocks", 1, [0]),
        ("shuffles_from_nobody", 8, range(4, 8)),
    ],
)
def test_undefined_results_change_with_the_order(entry, block, differing):
    first, second = (run(entry, block=block, shared_bytes=16, reorder=reorder) for reorder in (False, True))
    assert np.flatnonzero(first != second).tolist() == list(differing)


def test_printf(capfd):
    run("prints", grid=1, block=2)
    assert capfd.readouterr().out == "thread 0\nthread 1\n"
