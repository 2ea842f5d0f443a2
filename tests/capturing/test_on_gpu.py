"""Real programs, captured unchanged."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import REPOSITORY

from goldendb.compilers.nvidia import toolkit

PROGRAMS = Path(__file__).parent / "programs"

# The cases, what must be named as missed, and a bug with the case that it belongs to.
EXPECTED = {
    "pycuda": (
        ["add", "block_sum", "decay", "decay-2", "decay-3", "multiply", "negate", "shift", "smooth"],
        ["precompiled: its module is not a SourceModule", "PyCUDA generated it"],
        ("x[i + 1]", "x[i]", "smooth"),
    ),
    "cupy": (
        ["axpy", "histogram", "ops_transpose_float", "ops_transpose_short", "reverse"],
        ["graphed: it is being recorded into a CUDA graph"],
        ("i < n; i +=", "i < n - 1; i +=", "histogram"),
    ),
}


def require(library):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")


def python(project, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=project.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("library", EXPECTED)
def test_a_program_becomes_cases_that_catch_a_bug(gpu, project, library):
    require(library)
    cases, missed, (right, wrong, guilty) = EXPECTED[library]
    program = PROGRAMS / f"{library}_app.py"
    captured = python(project, "-m", "goldendb", "capture", "-o", "app", "--", sys.executable, program)
    print(captured.stderr)
    assert captured.stdout == python(project, program).stdout
    assert captured.stderr.count("missed ") == len(missed)
    assert all(text in captured.stderr for text in missed)

    for backend in ("cuda", "cpu"):
        result = project.run("app", "--backend", backend)
        found = {run["case"]: (run["verdict"], run["expectation"]) for run in result.runs}
        assert found == {f"app/{case}.case.toml": ("new", "met") for case in cases}, result.output

    project.edit("app/kernels.cu", right, wrong)
    failing = [run["case"] for run in project.run("app", "--backend", "cuda").runs if run["verdict"] != "new"]
    assert failing == [f"app/{guilty}.case.toml"]


def test_the_page_runs(gpu, project, examples):
    require("cupy")
    python(project, project.write("page.py", examples("capture.md")))
    assert project.run("corpus/app", "--backend", "cuda").only["expectation"] == "met"


def test_a_block_of_a_pycuda_program(gpu, project):
    require("pycuda")
    program = """
        import numpy as np, pycuda.autoinit, pycuda.driver as cuda
        from pycuda import gpuarray
        from pycuda.compiler import SourceModule
        import goldendb
        from goldendb.interop.arrays import to_host

        SOURCE = "namespace a { template <int N> __global__ void set(int* x) { x[N] = N; } }"
        SOURCE += "template __global__ void a::set<2>(int*);"
        early = SourceModule(SOURCE, no_extern_c=True)
        x, plain = gpuarray.to_gpu(np.zeros(4, np.int32)), vars(cuda.Function)["_launch_kernel"]
        with goldendb.capture("app", kernels="set") as captured:
            for module in SourceModule(SOURCE, no_extern_c=True), early:
                kernel = module.get_function("_ZN1a3setILi2EEEvPi")
                kernel(x, block=(1, 1, 1))
        kernel(x, block=(1, 1, 1))
        assert vars(cuda.Function)["_launch_kernel"] is plain
        assert to_host(x[1:])[0].tolist() == [0, 2, 0]
    """
    report = python(project, project.write("block.py", program)).stderr
    assert "a::set<2>: its module is not a SourceModule, or was built before the capture began" in report
    assert project.run("app", "--backend", "cuda")["app/a_set_2"]["expectation"] == "met"


def test_a_fault_still_reaches_the_program_and_becomes_a_case(gpu, project):
    require("cupy")
    program = """
        import cupy as cp, goldendb

        source = 'extern "C" __global__ void copy(const int* x, int* y) { *y = *x; }'
        with goldendb.capture("app"):
            cp.RawKernel(source, "copy")((1,), (1,), (None, cp.zeros(1, cp.int32)))
        try:
            cp.cuda.runtime.deviceSynchronize()
        except cp.cuda.runtime.CUDARuntimeError as error:
            print(error)
    """
    assert "cudaErrorIllegalAddress" in python(project, project.write("fault.py", program)).stdout
    assert project.run("app", "--backend", "cuda").only["verdict"] == "crash"


def test_a_program_in_cpp_becomes_cases_of_its_next_build(gpu, project):
    def build():
        subprocess.run(
            [toolkit.program("nvcc"), "-arch=native", "app.cu", "-o", "app"], cwd=project.root, check=True
        )

    project.write("app.cu", (PROGRAMS / "native_app.cu").read_text())
    build()
    captured = python(project, "-m", "goldendb", "capture", "-o", "cases", "--", "./app")
    assert captured.stdout == "17\n"
    names = ["ops_count_up_float", "shift", "shift-2", "smooth"]
    result = project.run("--backend", gpu)
    found = {run["case"]: run["expectation"] for run in result.runs}
    assert found == {f"cases/{name}.case.toml": "met" for name in names}, captured.stderr + result.output
    assert project.buffer(result["cases/smooth"], "arg1")[5] == 5
    project.cli("approve", "--new")

    for right, wrong, guilty in [("x[i + 1]", "x[i]", ["smooth"]), ("bias = 1", "bias = 2", names[1:])]:
        project.edit("app.cu", right, wrong)
        build()
        result = project.run("--backend", gpu)
        failing = {run["case"] for run in result.runs if run["verdict"] != "pass"}
        assert failing == {f"cases/{name}.case.toml" for name in guilty}, result.output
    assert "app rebuilt" in project.cli("explain", result["cases/smooth"]["id"]).output
    assert project.cli("replay", result["cases/smooth"]["id"], "--rebuild").status == 0


def test_a_triton_kernel_is_captured_with_its_cubin(gpu, project):
    require("triton")
    project.write("swiglu.py", (REPOSITORY / "corpus/functions/triton_swiglu.py").read_text())
    program = "import swiglu, torch; x = torch.rand(999, device='cuda'); swiglu.swiglu(x, x + 1)"
    captured = python(
        project, "-m", "goldendb", "capture", "-o", "cases", "--", sys.executable, "-c", program
    )
    assert "its kernels belong to a library" in captured.stderr
    result = project.run("--backend", gpu)
    assert {(run["verdict"], run["expectation"]) for run in result.runs} == {("new", "met")}, result.output
    assert all("swiglu_kernel" in run["case"] for run in result.runs)
