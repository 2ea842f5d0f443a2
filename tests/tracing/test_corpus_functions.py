"""The corpus's function cases on a GPU."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import REPOSITORY, Project

BUGS = {
    "normalize": ("normalize.cu", "cudaMemsetAsync(partial, 0, kParts *", "cudaMemsetAsync(partial, 0, 0 *"),
    "cub_sort": ("cub_sort.cu", "n, 0, 32)", "n, 0, 24)"),
    "cublas_gemm": ("cublas_gemm.cu", "n, m, k, &alpha", "n, m, k - 1, &alpha"),
    "tma_transpose": ("tma_transpose.cu", "cuuint64_t(rows)}", "cuuint64_t(rows - 1)}"),
    "triton_swiglu": ("triton_swiglu.py", "at < n", "at < n - 1"),
    "torch_mlp": ("torch_mlp.py", "eps=eps", "eps=0"),
}


@pytest.fixture(scope="module")
def original(gpu, tmp_path_factory):
    pytest.importorskip("triton")
    project = Project(
        shutil.copytree(REPOSITORY / "corpus/functions", tmp_path_factory.mktemp("c") / "p"), gpu
    )
    project.write("goldendb.toml", 'goldens = "goldens"')
    project.first = project.run("-j", 4)
    if any(run["verdict"] == "skip" for run in project.first.runs):
        pytest.skip("tensor maps need sm_90")
    project.cli("approve", "--new")
    return project


def test_each_meets_its_reference_and_is_recorded(original):
    for run in original.first.runs:
        assert (run["verdict"], run["expectation"]) == ("new", "met"), original.first.output
        assert run["seconds"], original.first.output
    assert "(cuBLAS)" in original.cli("show", original.first["cublas_gemm"]["id"]).output


def large_blobs(project):
    """Not a kernel's parameters, whose padding differs from run to run."""
    with closing(sqlite3.connect(project.db)) as database:
        return set(database.execute("SELECT digest FROM blobs WHERE size > 1500"))


def test_an_unchanged_function_adds_no_cubin_or_workspace(original, tmp_path):
    project = original.copy_to(tmp_path)
    result = project.run("-k", "not triton")  # whose autotuner may choose otherwise
    assert {run["verdict"] for run in result.runs} == {"pass"}, result.output
    assert {run["speed"] for run in result.runs} <= {"same", "unsure"}, result.output
    assert large_blobs(project) == large_blobs(original)
    assert project.db.stat().st_size < 8 << 20  # cuBLAS alone has a workspace of 64 MiB


def test_a_planted_bug_fails_only_its_own_case(original, tmp_path):
    for half in (list(BUGS)[::2], list(BUGS)[1::2]):
        project = original.copy_to(tmp_path / half[0])
        for name in half:
            project.edit(*BUGS[name])
        result = project.run("-j", 4)
        failed = {run["path"].removesuffix(".case.toml") for run in result.runs if run["verdict"] != "pass"}
        assert failed == set(half), result.output
        assert not {run["verdict"] for run in result.runs} & {"error", "skip"}, result.output


def test_a_replay_needs_neither_the_files_nor_pytorch(original, tmp_path, monkeypatch):
    project = original.copy_to(tmp_path)
    for file in [*tmp_path.glob("*.py"), *tmp_path.glob("*.cu")]:
        file.unlink()
    monkeypatch.syspath_prepend(project.write("blocked/torch.py", "raise ImportError").parent)
    for name in ("torch_mlp", "triton_swiglu", "cub_sort"):
        replayed = project.cli("replay", original.first[name]["id"])
        assert replayed.status == 0, replayed.output
