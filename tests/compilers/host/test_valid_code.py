"""What nvcc compiles either runs or skips on cpu."""

import numpy as np
import pytest
from compilers.host.harness import build, ints, launch

from goldendb.model.errors import CaseError, Unsupported

SOURCE = """
#include <cub/cub.cuh>
#include <cublas_v2.h>
#include <cufft.h>
using namespace cub;
namespace cub { template <> struct Traits<half> : NumericTraits<short> {}; }
__global__ void guessed(int* y) { *y = LaneId(); }
__global__ void stored(volatile half* v, cufftComplex* c) { v[0] = __float2half(c->x), v[1] = v[2]; }
inline auto second() { return 1L; }
inline auto ticks() { return second(); }
auto allocated() { void* p; cudaMalloc(&p, 1); return p; }
using Memory = decltype(allocated());
struct Stamp { decltype(ticks()) when; };
void convert(half*, nv_bfloat16*, cuComplex*, uint8_t*) {}
__device__ half operator+(const half& a, const half& b) { return __hsub(a, b); }
struct Owner { int n; Owner(const Owner& o) : n(0) { puts("copied"); } ~Owner() { cudaFree(0); } };
__global__ void by_value(Owner o, int* y) { y[threadIdx.x] = o.n += threadIdx.x; }
template <class T> struct box {};
__global__ void unset(int* y) { int sum; for (int i = 1; i < 4; i++) sum += y[i]; y[0] = sum; }
struct Tree { using box = box<int>; };
__global__ void placed(int* y) { __shared__ char a[3], b[17]; y[0] = size_t(a) % 16, y[1] = size_t(b) % 16; }
__global__ void k(int* y) { y[0] = sizeof(Stamp), y[1] = __half2int_rn(__int2half_rn(5) + __int2half_rn(3)); }

"""
OPTIONS = ("-D__CUDA_NO_HALF_OPERATORS__",)


def test_host_code_around_a_kernel_keeps_its_meaning():
    built = build(SOURCE, "k", "by_value", "placed", "unset", options=OPTIONS)
    assert launch(built, "k", 1, 1, ints(2))[0].tolist() == [8, 2]
    assert launch(built, "by_value", 1, 3, np.int32(5), ints(3))[0].tolist() == [5, 6, 7]
    assert launch(built, "placed", 1, 1, ints(2))[0].tolist() == [0, 0]
    assert launch(built, "unset", 1, 1, ints(4))[0][0] != 0


def test_an_entry_that_names_a_library_skips():
    source = "#include <cub/cub.cuh>\ntemplate <int A> __global__ void k() {}"
    with pytest.raises(Unsupported, match="CUB"):
        build(source, "k<cub::BLOCK_REDUCE_RAKING>")


def test_a_misspelling_is_not_put_down_to_an_open_namespace():
    with pytest.raises(CaseError, match=r"k\.cu:3: error: `__synchthreads` is not declared"):
        build("#include <cuda/atomic>\nusing namespace cuda;\n__global__ void k() { __synchthreads(); }", "k")


def test_device_code_may_not_call_a_host_function_whose_body_was_kept():
    with pytest.raises(CaseError, match="host function `ticks`"):
        build("auto ticks() { return 1L; }\n__global__ void k(long* y) { *y = ticks(); }", "k")


def test_what_only_nvidias_compilers_take_skips_unless_it_has_a_golden(project):
    case = 'source = "k.cu"\nentry = "k"\ngrid = 1\nblock = 1\nargs.y = { dtype = "int32", shape = 1, access = "out" }'
    project.write("k.case.toml", case)
    project.write("k.cu", "__global__ void k(int* y) { *y = 1; }")
    project.run()
    project.cli("approve", "--new")
    project.write("fresh.case.toml", case.replace("shape = 1", "shape = 2"))
    project.write(
        "k.cu", "__global__ void k(int* y) { *y = __nv_is_extended_device_lambda_closure_type(int); }"
    )
    result = project.run()
    runs = {run["case"].partition(".")[0]: run for run in result.runs}
    assert (runs["fresh"]["verdict"], runs["k"]["verdict"]) == ("skip", "error"), result.output
    assert (
        "cannot compile this file, although" in runs["fresh"]["reason"]
        and "k.cu:1:" in runs["fresh"]["reason"]
    )
    assert "it has a golden here" in runs["k"]["reason"]
