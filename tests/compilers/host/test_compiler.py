"""Real files, skips, mistakes and options: what the host compiler makes of its input."""

import re

import numpy as np
import pytest
from compilers.host.harness import KERNELS, build, ints, launch
from numpy.testing import assert_array_equal

from goldendb.compilers.host.options import translate_options
from goldendb.model.build import Parameter
from goldendb.model.errors import CaseError, Unsupported

PROGRAM = (KERNELS / "program.cu").read_text()


def line_of(text):
    return PROGRAM[: PROGRAM.index(text)].count("\n") + 1


def test_a_whole_program_gives_up_its_kernel():
    entry = "blas::apply<float, 2>"
    built = build(PROGRAM, entry, symbols=("blas::weights", "blas::calls", "blas::total"))
    assert [symbol.size for symbol in built.symbols.values()] == [12, 4, 8]
    assert built.entries[entry].parameters == (
        Parameter("struct", 8, name="f"),
        Parameter("pointer", 8, "float", 4, pointee_const=True, name="in"),
        Parameter("pointer", 8, "float", 4, name="out"),
    )
    values = np.arange(8, dtype=np.float32)
    affine = np.complex64(2 + 1j)  # two floats
    assert_array_equal(launch(built, entry, 1, 4, affine, values, values)[-1], 3 * (2 * values + 1))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("with_ptx", f"k.cu:{line_of('mov.u32')}: the cpu backend cannot run inline PTX"),
        ("with_cub", "CUB"),
        ("with_curand", "cuRAND"),
        ("with_texture", f"k.cu:{line_of('tex2D')}: .*textures"),
    ],
)
def test_what_an_entry_reaches_is_named(entry, message):
    lean = "\n".join(
        "" if line.startswith(("#include <io", "static vec")) else line for line in PROGRAM.split("\n")
    )
    with pytest.raises(Unsupported, match=message):
        build(lean, entry)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "__global__ void child() {}\n__global__ void k() { child<<<1, 1>>>(); }",
            "k.cu:2: .*dynamic parallelism",
        ),
        ("__global__ void __cluster_dims__(2, 1, 1) k() {}", "clusters"),
        ("#include <cuda/atomic>\n__global__ void k(int* p) { cuda::atomic_ref<int>(*p)++; }", r"libcu\+\+"),
        (
            "#include <cooperative_groups.h>\nusing namespace cooperative_groups;\n"
            "__global__ void k() { tiled_partition<64>(this_thread_block()).sync(); }",
            "more than 32 threads",
        ),
    ],
)
def test_other_limits_are_named(source, message):
    with pytest.raises(Unsupported, match=message):
        build(source, "k")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "#include <mma.h>\n\n__global__ void k() { __synchthreads(); }",
            r"ops/k.cu:3:\d+: error: .*__synchthreads",
        ),
        ('\n#include "absent.cuh"', r"ops/k.cu:2:\d+: fatal error: .*absent.cuh"),
        ('#include "lib/bad.cuh"\n__global__ void k() {}', r"ops/lib/bad.cuh:2:\d+: error"),
        ("__global__ void k() {\n  abs((1);\n}", r"ops/k.cu:2: error: this `\(` is never closed"),
        ("__global__ void other() {}", "entry k: error: .*'k'"),
        ("__device__ void k() {}", "entry k is not a __global__ function"),
        ("int f() { return 1; }\n__global__ void k(int* p) { *p = f(); }", "ops/k.cu:1: .*host function `f`"),
        (
            "__device__ int f(int);\n__global__ void k(int* p) { *p = f(1); }",
            r"declared but not defined: f\(int\)",
        ),
    ],
)
def test_a_mistake_is_an_error_in_the_users_terms(source, message):
    with pytest.raises(CaseError, match=message) as caught:
        build(source, "k", files={"lib/bad.cuh": "\n__device__ int f() { return 1 }"}, base="ops")
    assert not re.search("goldendb[-_]|<(entry|wrapper|options)", str(caught.value))


def test_a_const_symbol_is_refused():
    with pytest.raises(CaseError, match=r"symbol taps: error: .*const variable cannot be set"):
        build("__constant__ const int taps[2] = {1, 2};\n__global__ void k() {}", "k", symbols=("taps",))


def test_options_reach_the_source():
    source = """#include <table.cuh>
        template <int Scale> __global__ void k(int* out) {
          assert(false);
        #if !defined(GONE) && defined(__CUDACC__)
          out[0] = Scale * kFromHeader, out[1] = T, out[2] = __CUDA_ARCH__;
        #endif
        }"""
    options = ("-DN=3", "-D", "T", "--define-macro=GONE", "-UGONE", "-DNDEBUG", "-arch=sm_90a", "-std=c++14")
    options += (
        "--use_fast_math",
        "--fmad=false",
        "-O3",
        "-Xptxas",
        "-v",
        "--maxrregcount",
        "32",
        "-lineinfo",
    )
    files = {"my include/table.cuh": "constexpr int kFromHeader = 7;"}
    built = build(source, "k<N>", files=files, options=options, include_dirs=("my include",))
    assert_array_equal(launch(built, "k<N>", 1, 1, ints(3))[0], [21, 1, 900])


def test_a_caret_points_at_the_mistake_on_a_line_that_was_expanded():
    source = """
        #define N 100000
        __global__ void k(float* y) {
          y[0] = N + wrong;
          y[1]   =   wronger;
          __shared__ float s[wrongest];
        }
    """
    with pytest.raises(CaseError) as raised:
        build(source, "k")
    quoted = re.findall(r"(.*\|.*)\n( +\| +)\^", str(raised.value))
    assert [re.match(r"\w*", code[len(lead) :])[0] for code, lead in quoted] == [
        "wrong",
        "wronger",
        "wrongest",
    ]


@pytest.mark.parametrize(("entry", "is_advised"), [("twice", True), ("typed<half>", False)])
def test_only_an_overloaded_entry_is_told_to_add_its_types(entry, is_advised):
    source = """
        __global__ void twice(int*) {}
        __global__ void twice(float*) {}
        template <typename T> __global__ void typed(T*) {}
    """
    with pytest.raises(CaseError) as raised:
        build(source, entry)
    assert ("If the name is overloaded" in str(raised.value)) == is_advised


@pytest.mark.parametrize(
    ("option", "message"),
    [("--use-fast-math", "Did you mean --use_fast_math"), ("-D", "needs a value"), ("-std=c99", "c\\+\\+17")],
)
def test_bad_options(option, message):
    with pytest.raises(CaseError, match=message):
        translate_options([option])


def test_machine_code_follows_the_code_alone():
    source = "__global__ void k(int* p) { assert(*p > 0); *p += 1; }"
    plain = build(source, "k").machine_code
    assert build(f"// café\n\n{source}", "k", base="elsewhere").machine_code == plain
    assert build(source.replace("+= 1", "+= 2"), "k").machine_code != plain


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Unsupported, match="CXX names 'no-such-compiler'"):
        build("__global__ void k() {}", "k")


@pytest.mark.parametrize(
    "options",
    [["-Xcompiler=-O2,-include,inc/v.h"], ["-Xcompiler=-isystem,inc"]],
)
def test_headers_that_xcompiler_names_are_read_as_by_nvcc(builds, options):
    builds.use("host")
    builds.kernel("#if __has_include(<v.h>)\n#include <v.h>\n#endif\n#ifndef V\n#define V 0\n#endif", options)
    for value in (1, 2):
        builds.write({"inc/v.h": value})
        assert builds.value() == value
