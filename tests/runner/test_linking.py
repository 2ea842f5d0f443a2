"""`link`: several sources, each compiled by itself."""

import shutil
import subprocess

import numpy as np
import pytest
from support import Project

from goldendb.compilers.nvidia import toolkit
from goldendb.formats import read_cases
from goldendb.model.device import DeviceInfo
from goldendb.project import read_project
from goldendb.worker.tasks import compile_kernel

needs_nvcc = pytest.mark.skipif(not toolkit.program("nvcc"), reason="needs nvcc")

MAIN = """
    extern __device__ int twice(int);
    extern __constant__ int table[2];
    static __device__ __noinline__ int step(int x) { return x + STEP; }
    __global__ void k(int* y) { y[threadIdx.x] = twice(step(threadIdx.x)) + table[1]; }
"""
LIBRARY = """
    #include <assert.h>
    #include <factor.h>
    __constant__ int table[2] = {0, 100};
    static __device__ __noinline__ int step(int x) { return x * STEP; }
    __device__ int twice(int x) {
      assert(x < 50);
      return FACTOR * step(x);
    }
    __device__ int unused(int x) { return x + 1; }
"""
CASE = """
    source = "k.cu"
    link = [{ source = "../lib/lib.cu", options = ["-DSTEP=10", "-I../lib/include"] }]
    options = ["-DSTEP=1"]
    entry = "k"
    grid = [1]
    block = [4]
    [args]
    y = { dtype = "int32", shape = [4], access = "out" }
"""


def add_linked(project):
    """y = 20(x + 1) + 100."""
    project.write("src/k.cu", MAIN)
    project.write("lib/lib.cu", LIBRARY)
    project.write("lib/include/factor.h", "#define FACTOR 2\n")
    project.write("src/k.case.toml", CASE)


def read(project, name="src/k.case.toml"):
    context = read_project(project.root).context(DeviceInfo("cuda", "sm_90", "", ""))
    (case,) = read_cases(project.root / name, context)
    return case


def test_a_linked_source_is_part_of_the_kernel(tmp_path, backend):
    add_linked(project := Project(tmp_path / "project", backend))
    first = project.run().only
    assert first["verdict"] == "new", first["reason"]
    np.testing.assert_array_equal(project.buffer(first, "y"), [120, 140, 160, 180])
    project.cli("approve", "--new")

    project.edit("lib/include/factor.h", "2", "3")
    project.edit("src/k.case.toml", "STEP=10", "STEP=5")
    second = project.run().only
    assert second["verdict"] == "diff" and second["kernel_hash"] != first["kernel_hash"]
    np.testing.assert_array_equal(project.buffer(second, "y"), [115, 130, 145, 160])
    explained = project.cli("explain", second["id"]).output
    assert "lib/include/factor.h edited" in explained
    assert "lib/lib.cu: options -DSTEP=10 to -DSTEP=5" in explained

    project.cli("repro", second["id"], "-o", tmp_path / "repro")
    assert read(Project(tmp_path / "repro"), "k.case.toml").kernel.hash == second["kernel_hash"]


def test_a_function_calls_host_code_and_kernels_of_another_file(tmp_path, backend):
    project = Project(tmp_path, backend)
    project.write(
        "api.cu", "void fill(int*, int);\nstatic int by() { return 2; }\nvoid run(int* y) { fill(y, by()); }"
    )
    project.write(
        "fill.cu",
        """
        static int by() { return 10; }
        static int offset = by();
        __global__ void k(int* y, int a) { y[threadIdx.x] = a * threadIdx.x; }
        void fill(int* y, int a) { k<<<1, 3>>>(y, a + offset); }
        """,
    )
    project.write(
        "run.case.toml",
        """
        source = "api.cu"
        call = "run"
        link = ["fill.cu", "-lm"]
        [args]
        y = { dtype = "int32", shape = [3], access = "out", expect = [0, 12, 24] }
        """,
    )
    run = project.run().only
    assert run["expectation"] == "met", run["reason"]


def test_the_cpu_names_the_lines_of_a_linked_source(tmp_path):
    project = Project(tmp_path, sanitizes=True)
    project.write(
        "k.cu",
        "#include <assert.h>\n__device__ void put(int*);\n__global__ void k(int* y) { assert(y); put(y); }",
    )
    project.write(
        "lib.cu",
        "#include <assert.h>\n__device__ void put(int* y) {\n  assert(blockDim.x < 3);\n  *y = threadIdx.x;\n}",
    )
    project.write(
        "k.case.toml",
        """
        source = "k.cu"
        link = ["lib.cu"]
        entry = "k"
        grid = [1]
        block = ["n"]
        [params]
        n = [2, 3]
        [args]
        y = { dtype = "int32", shape = [1], access = "out" }
        """,
    )
    result = project.run()
    assert "lib.cu:4" in result["k[n=2]"]["reason"]  # the race
    assert "lib.cu:3" in result["k[n=3]"]["reason"]  # the assertion


@needs_nvcc
def test_the_machine_code_covers_what_the_entry_reaches_in_a_linked_source(project):
    def built():
        return compile_kernel(read(project).kernel, "cuda/sm_90", 60)

    add_linked(project)
    first = built()
    assert first.entries["k"].registers and "nvlink" not in first.diagnostics
    project.edit("lib/lib.cu", "x + 1", "x + 2")
    assert built().machine_code == first.machine_code
    project.edit("lib/lib.cu", "x * STEP", "x * STEP + 1")
    assert built().machine_code != first.machine_code


@needs_nvcc
def test_device_code_comes_from_a_static_library(tmp_path, gpu):
    add_linked(project := Project(tmp_path, "cuda"))
    flags = ["-arch=native", "-rdc=true", "-lib", "-DSTEP=10", "-Iinclude", "lib.cu", "-o", "libtwice.a"]
    subprocess.run([toolkit.program("nvcc"), *flags], cwd=tmp_path / "lib", check=True)
    shutil.rmtree(tmp_path / "lib/include")
    project.edit("src/k.case.toml", CASE.split("\n")[2].strip(), 'link = ["../lib/libtwice.a"]')
    np.testing.assert_array_equal(project.buffer(project.run().only, "y"), [120, 140, 160, 180])


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ('"lib.cu"', "link: there is no file 'lib.cu'"),
        ('"k.cu"', "k.cu would be linked twice"),
        ('"-O3"', "neither -lNAME nor -LFOLDER"),
        ('"libops.so"', "call a shared library of the project with `binary`"),
        ('{ file = "lib.cu" }', "file"),
    ],
)
def test_a_wrong_link_is_an_error(project, link, message):
    add_linked(project)
    project.edit("src/k.case.toml", CASE.split("\n")[2].strip(), f"link = [{link}]")
    assert message in read(project).reason
