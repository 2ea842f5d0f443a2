import re
import shutil

import pytest
from support import Project

KERNELS = {
    "common/gain.cuh": "__device__ inline float gain() { return 2.0f; }",
    "amplify.cu": """
        #include "common/gain.cuh"
        __global__ void kernel(int n, const float* x, float* y) {
          if (threadIdx.x < n) y[threadIdx.x] = gain() * x[threadIdx.x];
        }
    """,
    "energy.cu": """
        #include "common/gain.cuh"
        __global__ void kernel(int n, const float* x, float* y) {
          if (threadIdx.x < n) y[threadIdx.x] = gain() * x[threadIdx.x] * x[threadIdx.x];
        }
    """,
    "third.cu": """
        __global__ void kernel(int n, const float* x, float* y) {
          if (threadIdx.x >= n) return;
        #ifdef FAST
          y[threadIdx.x] = x[threadIdx.x] * (1.0f / 3);
        #else
          y[threadIdx.x] = x[threadIdx.x] / 3;
        #endif
        }
    """,
    "shift.cu": """
        __global__ void kernel(int n, const float* x, float* y) {
          if (threadIdx.x < n) y[threadIdx.x] += x[threadIdx.x];
        }
    """,
}
CASE = """
    source = "{source}.cu"
    entry = "kernel"
    options = []
    slowdown_percent = 1e6  # these tests are about bytes
    grid = [1]
    block = [128]
    [params]
    n = {sizes}
    [args]
    n = {{ dtype = "int32", value = "n" }}
    x = {{ dtype = "float32", shape = ["n"], random = {{ seed = 1, low = 1, high = 2 }} }}
    y = {{ dtype = "float32", shape = ["n"], fill = 0, access = "inout" }}
"""
SIZES = {
    "amplify": [1, *range(11, 20)],
    "energy": list(range(40, 50)),
    "third": list(range(60, 80)),
    "shift": list(range(97, 117)),
}


@pytest.fixture(scope="session")
def _planted(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("planted"))
    project.write("goldendb.toml", "jobs = 1")
    for name, text in KERNELS.items():
        project.write(name, text)
    for source, sizes in SIZES.items():
        project.write(f"{source}.case.toml", CASE.format(source=source, sizes=sizes))
    project.write("steady.case.toml", CASE.format(source="shift", sizes=[5, 6]))
    assert project.run().status == 0
    assert project.cli("approve", "--new").status == 0

    project.edit("common/gain.cuh", "2.0f", "3.0f")
    project.edit("third.case.toml", "options = []", 'options = ["-DFAST"]')
    project.edit("shift.case.toml", "block = [128]", "block = [96]")
    result = project.run()
    assert sorted(run["verdict"] for run in result.runs) == ["diff"] * 60 + ["pass"] * 2
    return project, result


@pytest.fixture
def planted(_planted, tmp_path):
    """A copy of a project whose latest batch has 60 diffs: from a header, from an option and from a launch."""
    original, result = _planted
    shutil.copytree(original.root, tmp_path / "planted")
    project = Project(tmp_path / "planted")
    project.result = result
    project.id_of = lambda name: result[name]["id"][:10]
    return project


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A project whose names, source, diagnostics and approvals are all markup of some kind."""
    project = Project(tmp_path_factory.mktemp("hostile"))
    project.name = "=cmd|<img src=x onerror=alert(1)> *a* `b` @c \x1b[31m.case.toml"
    project.markup = "</script><script>window.broken=1</script><!-- ]]> [x](y) \x1b]0;title\x07"
    project.write("k.cu", KERNELS["shift.cu"])
    project.write(project.name, CASE.format(source="k", sizes=4))
    project.run()
    project.cli("approve", "--new", "-m", "@SUM(A1)")
    project.edit("k.cu", "+= x[threadIdx.x];", f"-= x[threadIdx.x]; // {project.markup}")
    project.write("bad.cu", f'#error "{re.sub(r"[^ -~]", "", project.markup)}"\n' + KERNELS["shift.cu"])
    project.write("bad.case.toml", CASE.format(source="bad", sizes=4))
    project.result = project.run("--junit", "junit.xml", "--markdown", "summary.md")
    return project
