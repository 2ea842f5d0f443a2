"""Binding a CUDA kernel's arguments by position."""

SOURCE = "__global__ void k(const float* a, const float* b, float* c, int n) { *c = *a - *b * n; }"
CASE = """
source = "k.cu"
entry = "k"
grid = [1]
block = [1]
arguments = ["{0}", "{1}", "out", "count"]
[args]
{0} = {{ dtype = "float32", data = [1] }}
{1} = {{ dtype = "float32", data = [2] }}
out = {{ dtype = "float32", shape = [1], access = "out" }}
count = {{ dtype = "int32", value = 3 }}
"""


def test_two_swapped_names_are_refused_although_the_others_differ(project):
    project.write("k.cu", SOURCE)
    project.write("swapped.case.toml", CASE.format("b", "a"))
    project.write("shifted.case.toml", CASE.format("x", "a"))
    result = project.run()
    assert "takes (a, b, c, n), but is given (b, a, out, count)" in result["swapped"]["reason"]
    assert result["shifted"]["verdict"] == "new"
