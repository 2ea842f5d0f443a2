"""compute-sanitizer's findings. The logs are those of version 2025.3 on an H200."""

import shutil
import tempfile
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import Project

from goldendb.compilers.nvidia import toolkit
from goldendb.model.blob import Blob
from goldendb.model.case import Buffer, Case
from goldendb.model.errors import GoldenDBError
from goldendb.model.kernel import Kernel
from goldendb.worker.sanitizer import check_on_gpu
from goldendb.worker.sanitizer_log import read_log

KERNEL = Kernel("cuda", "src/bad.cu", {"src/bad.cu": Blob(b"")}, ("k",))
CASE = Case("bad.case.toml", "", KERNEL, (), (Buffer("x", "float32", (64,)),))
RACE = """
    Error: Race reported between Write access at race+0xe0 in bad.cu:25
        and Read access at race+0xf0 in bad.cu:26 [256 hazards]
"""


def findings(text, case=CASE):
    lines = ["COMPUTE-SANITIZER", *textwrap.dedent(text).strip().splitlines(), ""]
    log = "".join(f"========= {line}\n" for line in lines)
    return read_log(log, case, {"x": range(0x7F0A8EC00000, 0x7F0A8EC00100)})


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (
            """
            Invalid __global__ read of size 4 bytes
                at two_lines+0x80 in bad.cu:12
                by thread (0,0,0) in block (0,0,0)
                Access to 0x7f0a8ec00100 is out of bounds
                and is 1 bytes after the nearest allocation at 0x7f0a8ec00000 of size 256 bytes

            Invalid __global__ read of size 4 bytes
                at two_lines+0x80 in bad.cu:12
                by thread (1,0,0) in block (0,0,0)
                Access to 0x7f0a8ec00104 is out of bounds
                and is 5 bytes after the nearest allocation at 0x7f0a8ec00000 of size 256 bytes

            ERROR SUMMARY: 64 errors
            """,
            "an access out of bounds, at x[64]: thread 0 of block 0 reads 4 bytes at src/bad.cu:12. It has 64 elements",
        ),
        (
            """
            Invalid __global__ write of size 4 bytes
                at put(float *, int)+0x80 in system.h:9
                by thread (0,0,0) in block (8,1,0)
                Access to 0x7f0a8ebffffc is out of bounds
                and is 4 bytes before the nearest allocation at 0x7f0a8ec00000 of size 256 bytes
                    Device Frame: write_past+0x20 in bad.cu:11
            """,
            "at x[-1]: thread 0 of block (8, 1) writes 4 bytes at src/bad.cu:11",
        ),
        (
            """
            Invalid __global__ read of size 4 bytes
                at wild+0x80
                by thread (0,0,0) in block (0,0,0)
                Access to 0x7fa9e2c00000 is out of bounds
                and is 68,585,258,497 bytes after the nearest allocation at 0x7f99eac00000 of size 512 bytes
            """,
            "at address 0x7fa9e2c00000 of global memory: thread 0 of block 0 reads 4 bytes at wild+0x80",
        ),
        (
            """
            Invalid __global__ read of size 16 bytes
                at misaligned+0xa0 in bad.cu:19
                by thread (0,0,0) in block (0,0,0)
                Access to 0x7f0a8ec00004 is misaligned
                and is inside the nearest allocation at 0x7f0a8ec00000 of size 256 bytes
            """,
            "a misaligned access at x[1]: thread 0 of block 0 reads 16 bytes at src/bad.cu:19",
        ),
        (
            """
            Invalid __shared__ read of size 4 bytes
                at shared_one_past+0x130 in bad.cu:17
                by thread (63,0,0) in block (0,0,0)
                Access to 0x500 is out of bounds
            """,
            "at address 0x500 of shared memory: thread 63 of block 0 reads 4 bytes at src/bad.cu:17",
        ),
        (RACE, "shared memory: a thread writes it at src/bad.cu:25, and a thread reads it at src/bad.cu:26"),
        (
            """
            Barrier error detected. Divergent thread(s) in warp.
                at barrier_part+0x70 in bad.cu:50
                by thread (2,0,0) in block (0,0,0)
            """,
            "a barrier that only some of its threads reach: thread 2 of block 0 waits at src/bad.cu:50",
        ),
        (
            """
            Trace/breakpoint trap
                at traps+0x50 in bad.cu:22
                by thread (3,0,0) in block (0,0,0)
            """,
            "Trace/breakpoint trap, at src/bad.cu:22",
        ),
    ],
    ids=["past", "before", "wild", "misaligned", "shared", "race", "barrier", "trap"],
)
def test_a_report_is_one_finding(log, message):
    (finding,) = findings(log)
    assert finding.verdict == "fail"
    assert message in finding.message


def test_races_within_a_warp_are_warnings_since_volatile_makes_them_work():
    log = """
        Warning: Race reported between Read access at volatile_warp+0x180 in bad.cu:42
            and Write access at volatile_warp+0x160 in bad.cu:41 [96 hazards]
            and Write access at volatile_warp+0x1a0 in bad.cu:42 [96 hazards]
    """
    assert [finding.verdict for finding in findings(log)] == ["warning", "warning"]


@pytest.mark.parametrize(("allowed", "verdict"), [("tile", "warning"), ("x", "fail")])
def test_a_race_may_be_the_one_that_is_allowed_in_shared_memory(allowed, verdict):
    (finding,) = findings(RACE, replace(CASE, allowed_races={allowed: "benign"}))
    assert finding.verdict == verdict


def test_a_tool_in_trouble_is_not_clean():
    assert findings("ERROR SUMMARY: 0 errors") == ()
    with pytest.raises(GoldenDBError, match=r"could not check.*Device not supported"):
        findings("Error: Device not supported. Please refer to the documentation")


def test_a_missing_or_broken_tool_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(toolkit, "program", lambda name: None)
    with pytest.raises(GoldenDBError, match="compute-sanitizer is not installed"):
        check_on_gpu(CASE, None, 1)
    monkeypatch.setattr(toolkit, "program", lambda name: Path(shutil.which("false")))
    with pytest.raises(GoldenDBError, match="memcheck could not check the kernel: it ended early"):
        check_on_gpu(CASE, None, 1)
    assert not list(tmp_path.iterdir())


SOURCE = """#define THREAD threadIdx.x
__global__ void clean(const float* x, float* y) { y[THREAD] = x[THREAD]; }
__global__ void race(const float* x, float* y) { __shared__ float s[64];
  s[THREAD] = x[THREAD];
  y[THREAD] = s[63 - THREAD]; }
__global__ void past(const float* x, float* y) { y[THREAD] = x[THREAD + 1]; }
"""


def test_a_batch_is_checked_on_the_gpu(tmp_path, gpu):
    if not toolkit.program("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not installed")
    project = Project(tmp_path, gpu, sanitizes=True)
    project.write("src/k.cu", SOURCE)
    for name, entry in {"a": "clean", "b": "race", "c": "clean", "d": "past"}.items():
        text = f"""source = "src/k.cu"\nentry = "{entry}"\ngrid = 1\nblock = 64
        args.x = {{ dtype = "float32", shape = [64], arange = true }}
        args.y = {{ dtype = "float32", shape = [64], access = "out" }}"""
        project.write(f"{name}.case.toml", text)
    result = project.run("--sanitize")
    if "Device not supported" in result.output:
        pytest.skip("compute-sanitizer refuses this device")
    assert (result["a"]["verdict"], result["c"]["verdict"]) == ("new", "new"), result.output
    assert "writes it at src/k.cu:4, and a thread reads it at src/k.cu:5" in result["b"]["reason"]
    assert "x[64]: thread 63 of block 0 reads 4 bytes at src/k.cu:6" in result["d"]["reason"]
