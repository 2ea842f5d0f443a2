"""What nvcc compiles either runs or skips on cpu."""

import pytest
from compilers.host.harness import build, ints, launch

from goldendb.compilers.nvidia import toolkit
from goldendb.model.errors import CaseError, Unsupported

SOURCE = """
#include <cub/cub.cuh>
#include <cublas_v2.h>
inline auto second() { return 1L; }
inline auto ticks() { return second(); }
auto allocated() { void* p; cudaMalloc(&p, 1); return p; }
using Memory = decltype(allocated());
struct Stamp { decltype(ticks()) when; };
void convert(half*, nv_bfloat16*, cuComplex*, uint8_t*) {}
__device__ half operator+(const half& a, const half& b) { return __hsub(a, b); }
template <cub::BlockReduceAlgorithm A> __global__ void reduce(int* y) {}
template <int A> __global__ void numbered(int* y) {}
__global__ void k(int* y) { y[0] = sizeof(Stamp), y[1] = __half2int_rn(__int2half_rn(5) + __int2half_rn(3)); }

"""
OPTIONS = ("-D__CUDA_NO_HALF_OPERATORS__",)


def test_host_code_around_a_kernel_keeps_its_meaning():
    assert launch(build(SOURCE, "k", options=OPTIONS), "k", 1, 1, ints(2))[0].tolist() == [8, 2]


@pytest.mark.parametrize("entry", ["reduce<cub::BLOCK_REDUCE_RAKING>", "numbered<cub::BLOCK_REDUCE_RAKING>"])
def test_an_entry_that_names_a_library_skips(entry):
    with pytest.raises(Unsupported, match="CUB"):
        build(SOURCE, entry, options=OPTIONS)


def test_device_code_may_not_call_a_host_function_whose_body_was_kept():
    with pytest.raises(CaseError, match="host function `ticks`"):
        build("auto ticks() { return 1L; }\n__global__ void k(long* y) { *y = ticks(); }", "k")


def test_what_only_nvidias_compilers_take_skips_unless_it_has_a_golden(project):
    if not toolkit.program("nvcc"):
        pytest.skip("nvcc is not installed")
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
