"""What every backend owes a CUDA C++ case. One batch runs them all, so each also has bad neighbours."""

import ml_dtypes
import numpy as np
import pytest
from support import Project

KERNELS = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cooperative_groups.h>
#include "lib/twice.cuh"
#define I (blockIdx.x * blockDim.x + threadIdx.x)

struct Particle { float pos[3]; char tag; double mass; };
struct View { const int* data; int stride; };
__constant__ float weights[4];
namespace state { __device__ int counter; }
__device__ unsigned hidden;
__device__ int seven = 7, *to_seven = &seven, counts_from[3] = {1, 2, 3};
__device__ bool is_done;
__managed__ int managed = 5;
namespace { __device__ int nameless; }

namespace outer { namespace inner {
template <class T, int N> __global__ void add(T* x) { x[I] = x[I] + T(float(N)); }
} }
__global__ void doubled(int* y) { y[I] = twice(I); }
__global__ void coordinates(int* y) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  y[block * 24 + thread] = block * 100 + thread;
}
__global__ void by_value(char c, Particle p, short s, double* y) { y[0] = c; y[1] = p.pos[2] + p.tag + p.mass; y[2] = s; }
__global__ void particles(Particle* p) { p[I] = {{1.f * I, 2, 3}, 'a', 0.5}; }
__global__ void strided(View v, const int* tail, const int* none, int* y) { y[I] = v.data[I * v.stride] + *tail + !none; }
__global__ void conjugate(float2* z) { z[I].y = -z[I].y; }
__global__ void weigh(float* y) { y[I] = weights[I]; atomicAdd(&state::counter, 1); }
__global__ void big_shared(int* y) {
  extern __shared__ int s[];
  s[16000 + threadIdx.x] = threadIdx.x;
  __syncthreads();
  y[I] = s[16000 + blockDim.x - 1 - threadIdx.x];
}
__global__ void append_odd(int* count, int* y) { if (I % 2) y[atomicAdd(count, 1)] = I; }
__global__ void across_blocks(int* t, int* y) {
  t[I] = I;
  cooperative_groups::this_grid().sync();
  y[I] = t[(I + 32) % 64];
}
__global__ void prints(int* y) { y[I] = 0; if (I == 0) printf("hello %d\n", 42); }

__global__ void shifted(int by, int* y) { y[I] = 1; if (I == 0) y[by] = 7; }
__global__ void skips(int* y) { if (I != 5 && I != 9) y[I] = 1; }
__global__ void writes_poison(unsigned* y) { y[I] = I % 4 == 0 ? 0xA5A5A5A5u : I % 4 == 1 ? 0x5A5A5A5Au : ~0u; }
__global__ void scribbles(int* x, int* y) { y[I] = x[I]; if (I == 3) x[I] = -1; }
__global__ void accumulates(int* y) { y[I] += 1; }
__global__ void counts(int* y) {
  static int calls = 10;
  if (is_done) __trap();  // also in a timing sample, whose outputs nobody reads
  is_done = true;
  y[0] = ++hidden, y[1] = ++*to_seven, y[2] = ++calls, y[3] = ++managed, y[4] = ++nameless;
  y[5] = ++counts_from[0], y[6] = ++counts_from[2];
}
__global__ void varies(int* y) {  // by the clock on a GPU, and by the order of the threads on the host
  int turn = atomicAdd(&hidden, 1);
  y[I] = I == 2 ? turn + int(clock64()) : 0;
}
__global__ void copies(int by, const int* x, int* y) { y[I] = x[int(I) + by]; }
template <class T> __global__ void times_zero(T zero, const T* x, T* y) { y[I] = T(1) + zero * x[I]; }
template <class T> __global__ void keeps_none(T zero, T* y) { y[I] = T(1) + zero * y[I]; }
__global__ void maximum(float* y) { y[I] = fmaxf(y[I], 1); }
__global__ void minimum(float* y) { y[I] = fminf(y[I], 1); }
__global__ void faults(int* p, int* y) { y[I] = *p; }
__global__ void hangs(volatile int* x, int* y) { while (*x == 0) {} y[I] = 1; }
"""

INTS = '{ dtype = "int32", shape = [32], access = "out" }'
PARTICLE = '[["pos", "float32", 3], ["tag", "int8"], ["mass", "float64"]]'
SWAPPED = '[["pos", "float32", 3], ["mass", "float64"], ["tag", "int8"]]'
ADD = 'x = {{ dtype = "{}", shape = [32], arange = true, access = "inout" }}'
SHIFTED = f'by = {{{{ dtype = "int32", value = {{}} }}}}\ny = {{{INTS}}}'
COPIES = """by = {{ dtype = "int32", value = {} }}
x = {{ dtype = "int32", shape = [32], {} }}
y = {{ dtype = "int32", access = "out", {} }}"""
ZERO = 'zero = {{ dtype = "{}", value = 0 }}'
FLOATS = 'y = { dtype = "float32", shape = [32], access = "out" }'
REALS = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}

# The entry, the arguments, and further keys.
CASES = {
    "include": ("doubled", f"y = {INTS}"),
    "grid": (
        "coordinates",
        'y = { dtype = "int32", shape = [12, 24], access = "out" }',
        "grid = [2, 3, 2]\nblock = [4, 3, 2]",
    ),
    "half": ("outer::inner::add<__half, 3>", ADD.format("float16")),
    "bfloat": ("outer::inner::add<__nv_bfloat16, 3>", ADD.format("bfloat16")),
    "by_value": (
        "by_value",
        f"""c = {{ dtype = "int8", value = -3 }}
        p = {{ dtype = {PARTICLE}, value = {{ pos = [1, 2, 4], tag = 8, mass = 0.5 }} }}
        s = {{ dtype = "int16", value = 300 }}
        y = {{ dtype = "float64", shape = [3], access = "out" }}""",
        "grid = 1\nblock = 1",
    ),
    "structs": ("particles", f'p = {{ dtype = {PARTICLE}, shape = [32], access = "out" }}'),
    "pointers": (
        "strided",
        f"""x = {{ dtype = "int32", shape = [100], arange = true }}
        v = {{ dtype = [["data", "pointer"], ["stride", "int32"]], value = [{{ address = "x", offset = 4 }}, 2] }}
        tail = {{ address = "x", offset = 396 }}
        none = {{ null = true }}
        y = {INTS}""",
        'arguments = ["v", "tail", "none", "y"]',
    ),
    "complex": ("conjugate", 'z = { dtype = "complex64", shape = [32], fill = [1, 2], access = "inout" }'),
    "symbols": (
        "weigh",
        """y = { dtype = "float32", shape = [4], access = "out" }
        [symbols]
        weights = { dtype = "float32", data = [1, 2, 4, 8] }
        "state::counter" = { dtype = "int32", value = 10, access = "inout" }""",
        "grid = 1\nblock = 4",
    ),
    "launches": (
        "doubled",
        f'y = {INTS}\n[[launches]]\n[[launches]]\nentry = "accumulates"\n[[launches]]\nentry = "accumulates"\nblock = 16',
    ),
    "shared": ("big_shared", f"y = {INTS}", "shared_bytes = 65536"),
    "append": (
        "append_odd",
        """count = { dtype = "int32", data = [0], access = "inout" }
        y = { dtype = "int32", shape = [4096], access = "out", partial = true, unordered = true }""",
        "grid = 64\nblock = 64",
    ),
    "cooperative": (
        "across_blocks",
        't = { dtype = "int32", shape = [64], access = "scratch" }\ny = { dtype = "int32", shape = [64], access = "out" }',
        "grid = 2\nblock = 32\ncooperative = true",
    ),
    "prints": ("prints", f"y = {INTS}"),
    "prints_too": ("prints", f"y = {INTS}"),
    "past_end": ("shifted", SHIFTED.format(33)),
    "before_start": ("shifted", SHIFTED.format(-2)),
    "unwritten": ("skips", 'y = { dtype = "int32", shape = [8, 4], access = "out" }'),
    "poison": ("writes_poison", f"y = {INTS}"),
    "changed_input": ("scribbles", f'x = {{ dtype = "int32", shape = [32], fill = 1 }}\ny = {INTS}'),
    "reads_out": ("accumulates", f"y = {INTS}"),
    "variables": (
        "counts",
        """y = { dtype = "int32", shape = [7], access = "out" }
        [symbols]
        counts_from = { dtype = "int32", data = [20], access = "inout" }""",
        "grid = 1\nblock = 1",
    ),
    "flaky": ("varies", f"y = {INTS}"),
    "reads_before": ("copies", COPIES.format(-1, "arange = true", "shape = [32]")),
    "reads_past": ("copies", COPIES.format(1, "arange = true", "shape = [32], partial = true")),
    "copies_unset": ("copies", COPIES.format(0, 'access = "scratch"', "shape = [32]")),
    "copies_past": ("copies", COPIES.format(0, "arange = true", "shape = [32]"), "grid = 1\nblock = 40"),
    "zero_times_guard": (
        "times_zero<float>",
        f'{ZERO.format("float32")}\nx = {{ dtype = "float32", shape = [31], fill = 1 }}\n{FLOATS}',
    ),
    **{
        f"zero_times_{dtype}": (
            f"keeps_none<{name}>",
            f"{ZERO.format(dtype)}\n{FLOATS.replace('float32', dtype)}",
        )
        for dtype, name in REALS.items()
    },
    "maximum": ("maximum", FLOATS),
    "minimum": ("minimum", FLOATS),
    "fault": ("faults", f"p = {{ null = true }}\ny = {INTS}"),
    "hang": ("hangs", f'x = {{ dtype = "int32", data = [0] }}\ny = {INTS}', "timeout = 1"),
    "wrong_symbol": (
        "doubled",
        f'y = {INTS}\n[symbols]\nweights = {{ dtype = "int32", data = [1, 2, 4, 8] }}',
    ),
    "swapped_fields": ("particles", f'p = {{ dtype = {SWAPPED}, shape = 32, access = "out" }}'),
    "too_few": ("shifted", f"y = {INTS}"),
    "wrong_scalar": ("shifted", f'by = {{ dtype = "float32", value = 1 }}\ny = {INTS}'),
    "wrong_buffer": ("shifted", SHIFTED.format(0).replace('"int32", shape', '"float64", shape')),
}


@pytest.fixture(scope="module")
def batch(backend, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("contract"), backend)
    project.write("kernels.cu", KERNELS)
    project.write(
        "lib/twice.cuh", '#include "../lib/two.h"\n__device__ inline int twice(int x) { return TWO * x; }'
    )
    project.write("lib/two.h", "#define TWO 2")
    for name, (entry, arguments, *keys) in CASES.items():
        launch = "" if keys and "grid" in keys[0] else "grid = 1\nblock = 32\n"
        project.write(
            f"{name}.case.toml",
            f'source = "kernels.cu"\nentry = "{entry}"\n{launch}{"".join(keys)}\n[args]\n{arguments}',
        )
    project.write(
        "host.cu",
        """
        #include <cstdio>
        #include <vector>
        static __constant__ int bias;
        template <int N> __global__ void fill(int* y) { y[threadIdx.x] = N + bias; }
        int main() { std::vector<int> v(32); int* y; cudaMalloc(&y, 128); fill<1><<<1, 32>>>(y); puts("done"); }
        """,
    )
    head = 'grid = 1\nblock = 32\nsource = "{}.cu"\nentry = "{}"\n[args]\ny = '
    project.write(
        "host.case.toml",
        head.format("host", "fill<5>") + INTS + '\n[symbols]\nbias = { dtype = "int32", value = 4 }',
    )
    project.write("typo.cu", "__global__ void typo(int* y) {\n  y[0] = undeclared;\n}")
    project.write("typo.case.toml", head.format("typo", "typo") + INTS)
    return project, project.run()


@pytest.mark.parametrize(
    ("case", "buffer", "expected"),
    [
        ("include", "y", 2 * np.arange(32)),
        ("grid", "y", 100 * np.arange(12)[:, None] + np.arange(24)),
        ("half", "x", np.arange(3, 35).astype(np.float16)),
        ("bfloat", "x", np.arange(3, 35).astype(ml_dtypes.bfloat16)),
        ("by_value", "y", [-3, 12.5, 300]),
        ("pointers", "y", 1 + 2 * np.arange(32) + 99 + 1),
        ("complex", "z", [1 - 2j] * 32),
        ("symbols", "y", [1, 2, 4, 8]),
        ("symbols", "state::counter", 14),
        ("launches", "y", 2 * np.arange(32) + 1 + (np.arange(32) < 16)),
        ("shared", "y", np.arange(32)[::-1]),
        ("cooperative", "y", np.roll(np.arange(64), 32)),
        (
            "poison",
            "y",
            np.array([0xA5A5A5A5, 0x5A5A5A5A, 2**32 - 1, 2**32 - 1] * 8, np.uint32).view(np.int32),
        ),
        ("variables", "y", [1, 8, 11, 6, 1, 21, 4]),
        ("host", "y", [9] * 32),
    ],
)
def test_values(batch, case, buffer, expected):
    project, result = batch
    assert result[case]["verdict"] == "new", result[case]["reason"]
    assert result[case]["seconds"] > 0
    assert project.buffer(result[case], buffer).tolist() == np.asarray(expected).tolist()


def test_padding_of_structs_need_not_be_written(batch):
    project, result = batch
    assert result["structs"]["verdict"] == "new", result["structs"]["reason"]
    particles = project.buffer(result["structs"], "p")
    assert particles.itemsize == 24
    assert (particles["pos"][7].tolist(), particles["tag"][7], particles["mass"][7]) == ([7, 2, 3], 97, 0.5)


def test_an_atomic_append_is_a_multiset(batch):
    project, result = batch
    assert result["append"]["verdict"] == "new", result["append"]["reason"]
    assert sorted(project.buffer(result["append"], "y")) == [0] * 2048 + list(range(1, 4096, 2))


def test_what_a_kernel_prints_is_kept_once(batch):
    project, result = batch
    for case in ("prints", "prints_too"):
        assert project.cli("show", result[case]["id"]).output.endswith("It printed:\n  hello 42\n")


@pytest.mark.parametrize(
    ("case", "verdict", "message"),
    [
        ("past_end", "fail", "y: written past its end, first at index 33"),
        ("before_start", "fail", "y: written before its start, first at index -2"),
        ("unwritten", "fail", "y: 2 of 32 elements were never written, first y[1, 1]"),
        ("changed_input", "fail", "x: an `in` buffer was changed, first at x[3]"),
        ("reads_out", "fail", "depends on memory that nothing set"),
        ("reads_before", "fail", "a read out of bounds, before the start of x"),
        ("reads_past", "fail", "a read out of bounds, past the end of x"),
        ("copies_unset", "fail", "y: 32 of 32 elements are copies of memory that nothing set"),
        ("copies_past", "fail", "y: written past its end, first at index 32"),
        ("zero_times_guard", "fail", "a read out of bounds, past the end of x"),
        *((f"zero_times_{dtype}", "fail", "The buffer y is read before it is written") for dtype in REALS),
        ("maximum", "fail", "The buffer y is read before it is written"),
        ("minimum", "fail", "The buffer y is read before it is written"),
        ("flaky", "flaky", "y: 1 of 32 elements differ, first y[2]"),
        ("fault", "crash", "the kernel"),
        ("hang", "timeout", "did not finish in 1 s"),
        ("wrong_symbol", "error", "symbols.weights: the variable holds float32, but is given int32"),
        ("swapped_fields", "error", "has these fields in the order pos, tag, mass"),
        ("too_few", "error", "takes 2 arguments"),
        ("wrong_scalar", "error", "args.by: argument 1 of shifted is int32, but this value is float32"),
        (
            "wrong_buffer",
            "error",
            "args.y: argument 2 of shifted is a pointer to int32, but this buffer is float64[32]",
        ),
        ("typo", "error", "undeclared"),
    ],
)
def test_broken_kernels(batch, case, verdict, message):
    run = batch[1][case]
    assert (run["verdict"], message in run["reason"]) == (verdict, True), run["reason"]


def test_a_compile_error_names_the_users_file_and_line(batch):
    assert batch[1]["typo"]["reason"].startswith(("typo.cu(2)", "typo.cu:2", "typo.cu: In function"))


def test_a_crashed_run_keeps_its_inputs(batch):
    project, result = batch
    assert project.buffer(result["hang"], "x").tolist() == [0]
    assert project.cli("approve", result["hang"]["id"], "--force").status == 2


def test_an_edit_is_a_diff_and_a_comment_is_not(project, backend):
    project.backend = backend
    project.add_scale()
    first = project.run()
    assert (first.status, first.only["verdict"]) == (0, "new")
    assert project.cli("approve", first.only["id"][:8]).status == 0

    project.edit("scale.cu", "__global__", "// A comment.\n__global__")
    commented = project.run()
    assert (commented.status, commented.only["verdict"]) == (0, "pass")
    assert commented.only["kernel_hash"] != first.only["kernel_hash"]

    project.edit("scale.cu", "+ 1", "- 1")
    edited = project.run()
    assert (edited.status, edited.only["verdict"]) == (1, "diff")
    shown = project.cli("diff", edited.only["id"]).output
    assert "40 of 40 elements differ" in shown
    assert "y[0] 1.0 0x3f800000 -1.0 0xbf800000" in " ".join(shown.split())


def test_clusters_and_resources(project, gpu):
    project.backend = gpu
    project.write(
        "k.cu",
        """
        #include <cooperative_groups.h>
        __global__ void k(int* y) {
          __shared__ int mine[50];
          auto cluster = cooperative_groups::this_cluster();
          mine[7] = blockIdx.x;
          cluster.sync();
          y[blockIdx.x] = cluster.map_shared_rank(mine, cluster.block_rank() ^ 1)[7];
          cluster.sync();
        }""",
    )
    project.write(
        "k.case.toml",
        """source = "k.cu"\nentry = "k"\ngrid = 4\nblock = 1\ncluster = 2\narch = "sm_90a"
        args.y = { dtype = "int32", access = "out", expect = [1, 0, 3, 2] }""",
    )
    run = project.run().only
    if run["verdict"] == "skip":
        pytest.skip(run["reason"])
    assert run["expectation"] == "met", run["reason"]
    with project.open() as database:
        row = database.runs().iloc[0]
    assert (row.shared_bytes, row.spill_bytes, row.registers > 0) == (200, 0, True)
