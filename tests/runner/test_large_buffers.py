"""Large buffers are filled, checked and sent a part at a time, which must hide nothing."""

import sqlite3
from contextlib import closing
from hashlib import sha256

import numpy as np
import pytest
from support import Project

from goldendb.worker import room

COUNT = (17 << 20) + 3  # of floats, which is more than one piece
SOURCE = """
    __global__ void k(int fault, size_t n, float* x, float* y) {
      size_t start = blockIdx.x * size_t(4096), end = start + 4096 < n ? start + 4096 : n;
      for (size_t i = start; i < end - (fault == 1 && end == n); i++) y[i] = x[i] + 1;
      if (end < n) return;
      if (fault == 2) { x[n - 2] = -1; y[n] = 0; }
      if (fault == 3) y[n - 1] += 0 * x[n];
    }
"""
CASE = """
    source = "k.cu"
    entry = "k"
    grid = ["cdiv(n, 4096)"]
    block = [1]
    [params]
    n = {count}
    fault = {fault}
    [args]
    fault = {{ dtype = "int32", value = "fault" }}
    n = {{ dtype = "uint64", value = "n" }}
    x = {{ dtype = "float32", shape = ["n"], arange = true }}
    y = {{ dtype = "float32", shape = ["n"], access = "out" }}
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory, backend):
    project = Project(tmp_path_factory.mktemp("large"), backend)
    project.write("k.cu", SOURCE)
    return project


def run(project, name, count, fault=0):
    project.write(f"{name}.case.toml", CASE.format(count=count, fault=fault))
    return project.run(f"{name}.case.toml", "--no-timing").only


def messages(run):
    return " ".join(finding["message"] for finding in run["messages"])


def test_every_check_reaches_the_end_of_a_large_buffer(large):
    writes = messages(run(large, "writes", COUNT, 2))
    assert f"an `in` buffer was changed, first at x[{COUNT - 2}]" in writes
    assert f"y: written past its end, first at index {COUNT}" in writes
    assert f"1 of 2,097,153 elements were never written, first y[{2**21}]" in messages(
        run(large, "gap", 2**21 + 1, 1)
    )
    assert "past the end of x" in messages(run(large, "read", 2**20, 3))


def test_a_large_golden_is_compared_verified_and_replayed_without_stored_inputs(large):
    first = run(large, "sound", count := 2**21 + 1)
    assert large.cli("approve", first["id"]).status == 0
    assert run(large, "sound", count)["verdict"] == "pass"
    x = np.arange(count, dtype=np.float32)
    assert np.array_equal(large.buffer(first, "x"), x)
    assert np.array_equal(large.buffer(first, "y"), x + 1)
    assert large.cli("replay", first["id"]).status == 0

    with closing(sqlite3.connect(large.db)) as db, db:
        stored = "SELECT digest, sum(length(data)) FROM blobs JOIN blob_chunks ON blob = digest GROUP BY 1"
        sizes = dict(db.execute(stored))
        assert sizes[sha256(x).hexdigest()] < 100
        db.execute("DELETE FROM blob_chunks WHERE blob = ? AND position = 8", [sha256(x + 1).hexdigest()])
    assert "its golden cannot be read" in run(large, "sound", count)["reason"]
    assert run(large, "sound", count)["verdict"] == "pass"  # that run has repaired it


def test_a_case_that_does_not_fit_skips(large):
    if room.free_bytes() > 1 << 40:
        pytest.skip("it fits this machine")
    buffers = "".join(
        f'y{i} = {{ dtype = "uint8", shape = [{32 << 30}], access = "out" }}\n' for i in range(16)
    )
    large.write("huge.cu", f"__global__ void k({', '.join(['char*'] * 16)}) {{}}")
    large.write(
        "huge.case.toml", f'source = "huge.cu"\nentry = "k"\ngrid = [1]\nblock = [1]\n[args]\n{buffers}'
    )
    skipped = large.run("huge.case.toml").only
    assert skipped["verdict"] == "skip"
    assert "GiB of this machine's memory" in skipped["reason"]


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    for name, text in {
        "max": "1000\n",
        "current": "900\n",
        "stat": "active_file 20\ninactive_file 30\n",
    }.items():
        (tmp_path / f"memory.{name}").write_text(text)
    monkeypatch.setattr(room, "_own_cgroups", lambda: [tmp_path / "absent", tmp_path])
    assert room.free_bytes() == 150


def test_an_index_that_wraps_at_32_bits_is_found(tmp_path, gpu):
    project, count = Project(tmp_path, gpu), 2**32 + 1024
    project.write(
        "k.cu",
        "__global__ void k(unsigned char* y) { unsigned i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = 1; }",
    )
    project.write(
        "k.case.toml",
        f'source = "k.cu"\nentry = "k"\ngrid = [{count // 1024}]\nblock = [1024]\n'
        f'[args]\ny = {{ dtype = "uint8", shape = [{count}], access = "out" }}',
    )
    if (found := project.run().only)["verdict"] == "skip":
        pytest.skip(found["reason"])
    assert f"1,024 of {count:,} elements were never written, first y[{2**32}]" in found["reason"]
