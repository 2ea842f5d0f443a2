"""Types and names that come from the compiler."""

from goldendb.compilers.syntax import kernels

HEADER = """
#include <cuda_fp16.h>
struct Base { char tag; };
template <class T> struct alignas(16) Params : Base {
  const T* data; __half scale; union { short low; int rows; }; unsigned flag : 3; float4 tint; T table[2][2];
};
struct Point { float x, y; __device__ float sum() const { return x + y; } };
struct Decoy { int y, x; };
"""
SOURCE = """
#include "params.h"
#define KERNEL(name, ...) extern "C" __global__ void name(__VA_ARGS__)
KERNEL(k, Params<double> p, Point at, float* x, float* y) {
  y[0] = p.tag + p.data[1] * (float)p.scale + p.rows + p.tint.w + p.table[1][0] + p.flag + at.sum() + x[0];
}
"""
CASE = """
source = "k.cu"
entry = "k"
grid = 1
block = 1
arguments = ["p", "at", "x", "y"]
[args]
p = { dtype = "Params<double>", value = { data = { address = "data" }, scale = 0.5, rows = 20, table = [0, 0, 300, 0] } }
at = { dtype = [["x", "float32"], ["y", "float32"]], value = [1000, 3000] }
data = { dtype = "float64", data = [0, 2] }
x = { dtype = "float32", data = [50000] }
y = { dtype = "float32", access = "out", expect = [54321] }
"""


def test_a_struct_of_the_source_and_the_order_of_names(project):
    project.write("params.h", HEADER)
    project.write("k.cu", SOURCE)
    project.write("right.case.toml", CASE)
    project.write("arguments.case.toml", CASE.replace('"x", "y"]', '"y", "x"]'))
    project.write("fields.case.toml", CASE.replace('"x", "float32"], ["y"', '"y", "float32"], ["x"'))
    project.write("field.case.toml", CASE.replace("rows =", "row ="))
    project.write("type.case.toml", CASE.replace("Params<", "Param<"))
    result = project.run()
    assert result["right"]["verdict"] == "new", result.output
    for message in (
        "k takes (p, at, x, y), but is given (p, at, y, x)",
        "args.at.dtype: the kernel's struct has these fields in the order x, y",
        "unknown field 'row'. Did you mean 'rows'?",
        "It is not a type defined in k.cu",
    ):
        assert message in result.output

    # The struct keeps its size, so only a fresh layout meets the expectation.
    project.edit("params.h", "__half scale; union { short low; int rows; };", "int rows; __half scale;")
    assert project.run("right.case.toml").only["verdict"] == "new"


def test_kernels_as_written():
    found = kernels("""
        // __global__ void commented(int a);
        namespace a::b { extern "C" { __global__ void proto(float*, int); } }
        namespace a { namespace b {
        template <typename T, int N = (1 > 0)> static __global__ void __launch_bounds__(256, 2)
        tiled(const T* __restrict__ in, Pair<int, 2> p, unsigned long long n, float out[]) { if (n) { puts("}"); } }
        } }
        template __global__ void a::b::tiled<float, 1>(const float*, Pair<int, 2>, unsigned long long, float*);
        __global__ void __cluster_dims__(2, 1, 1) none(void) {}
    """)
    assert {f.name: [(p.name, p.stars) for p in f.parameters] for f in found} == {
        "a::b::proto": [(None, 1), (None, 0)],
        "a::b::tiled": [("in", 1), ("p", 0), ("n", 0), ("out", 1)],
        "none": [],
    }
