"""What the host cannot compile is removed, and nothing else may run in its place."""

CASE = """
    source = "k.cu"
    entry = "${k}"
    grid = 1
    block = 1
    options = ["-Xcompiler=-O2,-DFAST"]
    params.k = ["specialized", "overloaded", "versioned", "unaffected"]
    args.y = { dtype = "int32", shape = 1, access = "out", expect = [7] }
"""
SOURCE = """
    #include <cub/cub.cuh>
    #include <cuda_fp4.h>
    template <class T> struct Sum { static constexpr int value = 7; };
    template <> struct Sum<int> { using Reduce = cub::WarpReduce<int>; static constexpr int value = 8; };
    template <class T> __device__ auto padded(T v) { return v; }
    __device__ auto padded(int v) { return cub::Max()(v, 8); }
    template <class T> struct Traits { static constexpr int value = 7; };
    template <> struct Traits<__nv_fp4_e2m1> { static constexpr int value = 8; };
    __device__ int widen(int v) { return v; }
    __device__ int widen(__nv_fp4_e2m1 v) { return 8; }

    __global__ void specialized(int* y) { *y = Sum<int>::value; }
    __global__ void overloaded(int* y) { *y = padded(7); }
    #if CUB_VERSION >= 200000
    __global__ void versioned(int* y) { *y = cub::Max()(7, 8); }
    #else
    __global__ void versioned(int* y) { *y = 7; }
    #endif
    #ifdef FAST
    __global__ void unaffected(int* y) { *y = widen(Traits<int>::value); }
    #endif
"""


def test_a_kernel_skips_where_other_code_would_stand_in(project):
    project.write("k.cu", SOURCE)
    project.write("k.case.toml", CASE)
    project.write("typo.cu", "#include <cub/cub.cuh>\n__global__ void typo(int* y) { *y = WarpSize; }")
    project.write(
        "typo.case.toml", CASE.replace("k.cu", "typo.cu").replace("${k}", "typo").replace("params.k", "#")
    )
    result = project.run()
    assert {run["case"].replace(".case.toml", ""): run["verdict"] for run in result.runs} == {
        "k[k=overloaded]": "skip",
        "k[k=specialized]": "skip",
        "k[k=versioned]": "skip",
        "k[k=unaffected]": "new",
        "typo": "error",
    }, result.output
