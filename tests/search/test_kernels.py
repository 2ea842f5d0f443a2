"""`goldendb explore` on compiled kernels. Each test is a story, since every build takes a second."""

import tomllib

from support import Project

MAXIMUM = """
    __global__ void k(int n, const float* x, float* y) {
      float top = -INFINITY;
      for (int i = 0; i < n; ++i) top = fmaxf(top, x[i]);
      *y = top;
    }
"""
MAXIMUM_CASE = """
    source = "k.cu"
    entry = "k"
    grid = [1]
    block = [1]
    [params]
    n = 64
    [args]
    n = { dtype = "int32", value = "n" }
    x = { dtype = "float32", shape = ["n"], random = { seed = 1, mean = 0, std = 1 } }
    y = { dtype = "float32", shape = [1], access = "out" }
"""
# Beyond 32 elements, two threads add to one sum with no atomic. In any order of whole threads the result is right.
RACY = """
    __global__ void k(int n, const int* x, int* y) {
      __shared__ int sums[32];
      int t = threadIdx.x;
      if (t < 32) sums[t] = 0;
      __syncthreads();
      if (t < n) sums[t % 32] += x[t];
      __syncthreads();
      if (t < 32) y[t] = sums[t];
    }
"""
RACY_CASE = """
    source = "k.cu"
    entry = "k"
    grid = [1]
    block = [64]
    [params]
    n = 32
    [args]
    n = { dtype = "int32", value = "n" }
    x = { dtype = "int32", shape = ["n"], random = { seed = 1, low = 1, high = 9 } }
    y = { dtype = "int32", shape = [32], access = "out" }
"""
SHADER = """
    StructuredBuffer<float> x;
    RWStructuredBuffer<float> y;
    [numthreads(8, 1, 1)]
    void k(uint3 t : SV_DispatchThreadID) { y[t.x] = x[t.x]; }
"""
SHADER_CASE = """
    source = "k.slang"
    entry = "k"
    grid = [1]
    [args]
    x = { dtype = "float32", shape = [8], random = { seed = 1 } }
    y = { dtype = "float32", shape = [8], access = "out" }
"""


def explore(project, inputs, *options):
    bounds = ["--seconds", 120, "--inputs", inputs]
    return project.cli("explore", "k.case.toml", "--backend", project.backend, "-j", 1, *bounds, *options)


def approve(project):
    assert project.run("k.case.toml", "--no-sanitize").only["verdict"] == "new"
    assert project.cli("approve", "--new").status == 0


def written(project):
    (path,) = (project.root / "found").glob("*.case.toml")
    return tomllib.loads(path.read_text())


def test_a_bug_is_shrunk_to_a_case_that_fails_until_it_is_fixed(tmp_path, backend):
    project = Project(tmp_path, backend)
    project.write("k.cu", MAXIMUM)
    project.write("k.case.toml", MAXIMUM_CASE)
    approve(project)
    project.edit("k.cu", "-INFINITY", "0")

    result = explore(project, 100, "--no-sanitize")
    assert result.status == 1, result.output
    assert "y[0] = 0" in result.output
    assert written(project)["args"]["x"]["shape"] == [1]
    with project.open() as database:
        assert len(database.runs()) == 1

    assert project.run("found", "--no-sanitize").only["verdict"] == "fail"
    project.write("k.cu", MAXIMUM)
    assert project.run("found", "--no-sanitize").only["verdict"] == "new"


def test_rounding_is_no_finding_on_the_gpu(tmp_path, gpu):
    project = Project(tmp_path, gpu)
    project.write("k.cu", MAXIMUM.replace("-INFINITY", "0").replace("fmaxf(top, x[i])", "top + x[i]"))
    project.write("k.case.toml", MAXIMUM_CASE)
    approve(project)
    project.edit("k.cu", "top + x[i]", "top + x[n - 1 - i]")
    result = explore(project, 400)
    assert result.status == 0, result.output
    assert "400 inputs against the golden, 0 dropped" in result.output


def test_a_race_is_found_without_a_golden_and_dropped_once_the_golden_has_it(tmp_path):
    project = Project(tmp_path, sanitizes=True)
    project.write("k.cu", RACY)
    project.write("k.case.toml", RACY_CASE + "[explore]\nparams.n = { high = 40 }\ncontents = []\n")
    run = project.run("--no-sanitize").only
    result = explore(project, 30)
    assert result.status == 1, result.output
    assert "a data race on sums[0]" in result.output
    assert "input: n = 33" in result.output

    assert project.cli("approve", run["id"]).status == 0
    result = explore(project, 12)
    assert result.status == 0, result.output
    assert " 0 dropped" not in result.output


def test_a_race_from_a_header_outside_the_project_is_not_put_down_to_the_golden(tmp_path):
    project, header = Project(tmp_path / "project", sanitizes=True), tmp_path / "library" / "add.h"
    header.parent.mkdir()
    header.write_text("#define ADD(sum, x) atomicAdd(&sum, x)\n")
    project.write("include/own.h", "#include <add.h>")
    project.write(
        "k.cu", "#include <own.h>" + RACY.replace("sums[t % 32] += x[t]", "ADD(sums[t % 32], x[t])")
    )
    options = f'options = ["-Iinclude", "-I{header.parent}"]'
    project.write("k.case.toml", options + RACY_CASE + "[explore]\nparams.n = [33]\ncontents = []\n")
    approve(project)
    header.write_text("#define ADD(sum, x) sum += x\n")
    result = explore(project, 3)
    assert (result.status, "a data race on sums[0]" in result.output) == (1, True), result.output
    assert project.run("found").only["verdict"] == "fail"


def test_a_shader_is_compared_with_a_revision_on_vulkan(tmp_path, vulkan):
    project = Project(tmp_path, vulkan)
    project.write("k.slang", SHADER)
    project.write("k.case.toml", SHADER_CASE)
    project.git("init")
    project.commit()
    project.edit("k.slang", "= x[t.x]", "= min(x[t.x], 5.0)")
    result = explore(project, 50, "--against", "HEAD")
    assert result.status == 1, result.output
    assert "= 5.0, but HEAD" in result.output
