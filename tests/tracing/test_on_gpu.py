"""Host functions on a GPU: their failures, their recordings, and their speed verdicts."""

import subprocess

import pytest
from support import Project

from goldendb.compilers.nvidia import toolkit

SOURCE = """
    #include <cstdlib>
    #include <stdexcept>
    __constant__ float offset;
    __global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] + offset; }
    __global__ void follow(const float** x, float* y) { y[threadIdx.x] = (*x)[threadIdx.x]; }

    cudaError_t run(const float* x, float* y, int mode, cudaStream_t stream) {
      static float* table;
      float one = 1, *fresh;
      switch (mode) {
        case 0: cudaMemcpyToSymbol(offset, &one, 4); copy<<<1, 4, 0, stream>>>(x, y); break;
        case 1: cudaMalloc(&fresh, 8); cudaMemcpy(fresh, &x, 8, cudaMemcpyHostToDevice);
                follow<<<1, 4>>>((const float**)fresh, y); cudaFree(fresh); break;
        case 2: if (!table) cudaMalloc(&table, 1 << 20), cudaMemcpy(table, x, 16, cudaMemcpyDeviceToDevice);
                copy<<<1, 4>>>(table, y); break;
        case 3: { float host[4]; cudaMemcpy(host, x, 16, cudaMemcpyDeviceToHost);
                  cudaMemcpy2D(y, 16, host, 16, 16, 1, cudaMemcpyHostToDevice); break; }
        case 4: cudaMalloc(&fresh, 16); copy<<<1, 4>>>(fresh, y); cudaFree(fresh); break;
        case 5: copy<<<dim3(1, 70000), 4>>>(x, y); break;
        case 6: return cudaErrorInvalidValue;
        case 7: throw std::runtime_error("no such size");
        case 8: exit(3);
        case 10: copy<<<1, 2048>>>(x, y); return cudaGetLastError();
        case 9: cudaMemsetAsync(y, 0, 20, stream); break;
      }
      return cudaSuccess;
    }
"""
CASE = """
    {}
    call = "run"
    params.mode = {}
    [args]
    x = {{ dtype = "float32", shape = [4], arange = true }}
    y = {{ dtype = "float32", shape = [4], access = "out" }}
    mode = {{ dtype = "int32", value = "mode" }}
"""
FAILURES = {
    4: ("fail", "copies of memory that nothing set"),
    5: ("crash", "behind"),
    6: ("crash", "returned cudaErrorInvalidValue"),
    7: ("crash", "no such size"),
    8: ("crash", "status 3"),
    9: ("fail", "past its end"),
}
SLOW = """
    import torch
    def f(x):
        for _ in range(2):
            x = x.abs()
        return x
"""


@pytest.fixture(scope="module")
def ran(gpu, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("modes"), gpu)
    project.write("k.cu", SOURCE)
    project.write("k.case.toml", CASE.format('source = "k.cu"', list(range(10))))
    project.result = project.run()
    return project


@pytest.mark.parametrize(("mode", "values"), [(0, [1, 2, 3, 4]), (1, [0, 1, 2, 3]), (2, [0, 1, 2, 3])])
def test_constants_pointer_tables_and_earlier_memory_are_recorded(ran, mode, values):
    run = ran.result[f"k[mode={mode}]"]
    assert ran.buffer(run, "y").tolist() == values
    assert run["seconds"], ran.result.output


def test_what_cannot_be_recorded_is_still_judged(ran):
    run = ran.result["k[mode=3]"]
    assert run["verdict"] == "new"
    assert run["seconds"] is None
    assert "it is not timed, since it calls cuMemcpy2D" in run["messages"][-1]["message"]


@pytest.mark.parametrize("mode", FAILURES)
def test_a_failure_fails_the_case(ran, mode):
    run, (verdict, reason) = ran.result[f"k[mode={mode}]"], FAILURES[mode]
    assert run["verdict"] == verdict, ran.result.output
    assert reason in run["reason"]


def test_a_built_library_is_called_and_checked(project, gpu):
    project.write("k.cu", SOURCE)
    command = [
        toolkit.program("nvcc"),
        "-shared",
        "-Xcompiler=-fPIC",
        "-arch=native",
        "k.cu",
        "-o",
        "libk.so",
    ]
    subprocess.run(command, cwd=project.root, check=True)
    project.write("k.case.toml", CASE.format('binary = "libk.so"', [0, 5, 10]))
    project.write("wrong.case.toml", CASE.format('binary = "libk.so"', 0).replace("int32", "float32"))
    result = project.run("--backend", gpu)
    assert project.buffer(result["k[mode=0]"], "y").tolist() == [1, 2, 3, 4]
    assert result["k[mode=0]"]["seconds"], result.output
    assert result["k[mode=5]"]["verdict"] == "crash", result.output
    assert result["k[mode=10]"]["verdict"] == "crash", result.output
    assert "argument 3 of run is int32" in result["wrong"]["reason"]
    assert project.cli("replay", result["k[mode=0]"]["id"]).status == 0


def test_more_launches_are_slower_than_the_goldens_recording(project, gpu):
    pytest.importorskip("torch")
    project.write("ops.py", SLOW)
    project.write(
        "f.case.toml",
        'source = "ops.py"\ncall = "f"\nargs.x = { dtype = "float32", shape = [100000], fill = -1 }',
    )
    project.run("--backend", gpu)
    project.cli("approve", "--new")
    project.edit("ops.py", "range(2)", "range(6)")
    result = project.run("--backend", gpu)
    assert (result.only["verdict"], result.only["speed"]) == ("pass", "slower"), result.output
    assert "2 launches became 6" in project.cli("explain", result.only["id"]).output

    project.edit("ops.py", "x.abs()", "x.cpu().abs().cuda()")
    result = project.run("--backend", gpu, "-q")
    assert result.only["speed"] == "unsure"
    assert "the host may do a part of its work" in result.output


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("cupy", "import cupy\ndef f(x): return cupy.cumsum(x)[::-1]"),
        ("torch", "import torch\n@torch.compile\ndef f(x): return x.cumsum(0).flip(0)"),
    ],
    ids=["cupy", "compile"],
)
def test_other_libraries_are_recorded(project, gpu, package, source):
    pytest.importorskip(package)
    project.write("ops.py", source)
    project.write(
        "f.case.toml",
        """source = "ops.py"\ncall = "f"\nreturns.result.expect = [6, 3, 1, 0]\ntimeout = 300
        args.x = { dtype = "float32", shape = [4], arange = true }""",
    )
    result = project.run("--backend", gpu)
    assert result.only["expectation"] == "met", result.output
    assert result.only["seconds"], result.output
