"""`goldendb init`, from outside, and its guesses without any build."""

import tomllib

import numpy as np
import pytest

from goldendb.drafting.guesses import Guesser
from goldendb.drafting.source import Source
from goldendb.formats.sources import Sources, SourceTree

KERNELS = """
#include "step.h"
#define KERNEL(name) __global__ void name
__constant__ float scales[2];
namespace ops {
template <typename T, int TILE> __global__ void transpose(int rows, int cols, const T* in, T* out) {
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  if (x < cols && y < rows) out[x * rows + y] = in[y * cols + x];
}
void flip(const double* in, double* out, int rows, int cols) {
  dim3 grid((cols + SIDE - 1) / SIDE, (rows + SIDE - 1) / SIDE), block(SIDE, SIDE);
  transpose<double, SIDE><<<grid, block>>>(rows, cols, in, out);
} }
KERNEL(unguarded)(size_t n, const Step* step, float* w) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  w[i] -= step->rate * sqrtf(step->grad[i]) * scales[1] + step->decay + 0 * n;
  if (i < n) return;
}
void unguarded(int) {}
KERNEL(idle)(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] > 100; }
"""


def test_drafts_run_and_compare_something(project):
    project.write("include/step.h", "struct Step { float rate, decay; const float* grad; };")
    project.write("k.cu", KERNELS)
    said = project.cli("init", "k.cu", "-DSIDE=8")
    assert said.status == 0, said.output
    assert "k.idle.case.toml: it checks nothing" in said.output
    assert "(n = 1000) did not work: the number of elements used in grad, w" in said.output

    result = project.run()
    verdicts = {run["case"].split(".")[-3]: run["verdict"] for run in result.runs}
    assert verdicts == {"transpose": "new", "flip": "new", "unguarded": "new", "idle": "error"}, result.output
    for name in ("transpose", "flip"):
        params = tomllib.loads((project.root / f"k.ops.{name}.case.toml").read_text())["params"]
        given, got = (project.buffer(result[f"k.ops.{name}"], buffer) for buffer in ("in", "out"))
        assert given.dtype == np.float64 and params["rows"] % 8 and params["rows"] != params["cols"]
        assert np.array_equal(got, given.reshape(params["rows"], params["cols"]).T.ravel())
    step = tomllib.loads((project.root / "k.unguarded.case.toml").read_text())["args"]["step"]
    assert step["dtype"] == "Step" and step["data"][0]["rate"] != step["data"][0]["decay"]
    assert np.isfinite(project.buffer(result["k.unguarded"], "w")).all()
    assert "already exists" in project.cli("init", "k.cu", "-DSIDE=8").output


QUIET = """
#include <cassert>
#define EACH int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)
__device__ int positives;
__device__ bool is_positive(float);
__global__ void summed(const float* x, float* loss, int n) { EACH atomicAdd(loss, 1e-5f * x[i] * x[i] / n); }
__global__ void clamped(float* x, int n) { EACH if (x[i] > 6) x[i] = 6; }
__global__ void counted(const float* x, int n, bool on) { EACH if (on && is_positive(x[i])) atomicAdd(&positives, 1); }
__global__ void claimed(int* owners, int n) { EACH { assert(!owners[i]); owners[i] = 3 * i; } }
__device__ bool is_positive(float x) { return x > 0; }
"""


def test_a_draft_notices_a_bug_where_the_kernel_changes_little(project):
    project.write("goldendb.toml", "sanitize = false")
    project.write("k.cu", QUIET)
    assert "Only one value of on is tested." in project.cli("init", "k.cu").output
    project.run()
    project.cli("approve", "--new")
    edited = QUIET.replace("1e-5f", "2e-5f").replace("= 6", "= 7").replace("s, 1)", "s, 2)")
    project.write("k.cu", edited.replace("3 * i", "4 * i"))
    assert [run["verdict"] for run in project.run().runs] == ["diff"] * 4


SITES = """
#define N (1 << 20)
constexpr int kThreads = 4 * 32;
template <class T> T divide_up(T a, T b) { if (a % b) return a / b + 1; return a / b; }
__global__ void whole(float* y, int n) {}
__global__ void helped(float* y, int count, int offset) {}
__device__ float twice(float);
extern __constant__ float bias;
__global__ void stepped(float* y, int k) { y[k] = twice(bias); }
__global__ void rounded(float* y, int width, int height) {}
template <class T, int THREADS> __global__ void chosen(T* y, int n) {}
template <int THREADS> __global__ void __launch_bounds__(THREADS) bounded(float* y, int n) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  if (i >= n) return;
}
__global__ void sampled(float* y, cudaTextureObject_t image) { y[0] = tex2D<uchar4>(image, 0, 0).x; }
void launch(float* y, int rows, int cols, int threads) {
  whole<<<(N + 255) / 256, 256>>>(y, N);
  const int total = rows * cols;
  helped<<<divide_up(total, kThreads), kThreads, kThreads * sizeof(double)>>>(y, total, 0);
  dim3 block(32, 8), grid;
  grid.x = (int)ceil(cols / (float)block.x);
  grid.y = (rows - 1) / block.y + 1;
  for (int k = 0; k < 9; k++) stepped<<<9 - k, 32>>>(y, k);
  rounded<<<grid, block>>>(y, cols, rows);
  switch (threads) { case 512: chosen<float, 512><<<rows, threads>>>(y, rows); }
}
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    (path := tmp_path_factory.mktemp("sites") / "k.cu").write_text(SITES)
    plus = "__device__ float plus(float a, float b)"
    path.with_name("twice.cu").write_text(plus + "; __device__ float twice(float x) { return plus(x, x); }")
    path.with_name("plus.cu").write_text(plus + " { return a + b; }")
    path.with_name("bias.cu").write_text('#include "bias.h"\n__constant__ float bias;')
    path.with_name("include").mkdir()
    (path.parent / "include/bias.h").touch()
    source = Source(path, Sources(SourceTree(path.parent)), [])
    source.problem = "no compiler is asked for types, which keeps these tests quick"
    return source


@pytest.mark.parametrize(
    ("entry", "launch", "params"),
    [
        ("whole", {"grid": ["cdiv(n, 256)"], "block": [256]}, {"n": 1000}),
        ("helped", {"grid": ["rows * cols // 128 + 1"], "block": [128], "shared_bytes": 1024}, {}),
        ("rounded", {"grid": ["cdiv(cols, 32)", "cdiv(rows, 8)"], "block": [32, 8]}, {}),
        ("stepped", {"grid": [7], "link": ["twice.cu", "plus.cu", "bias.cu"], "options": ["-Iinclude"]}, {}),
        ("chosen", {"grid": ["rows"], "block": ["threads"]}, {"T": "float", "THREADS": 512, "threads": 512}),
        ("bounded<64>", {"grid": ["cdiv(n, 256)"], "block": ["THREADS"]}, {"THREADS": 64}),
    ],
)
def test_a_launch_follows_the_source(sites, entry, launch, params):
    (function,) = sites.named(entry)
    draft = next(Guesser(sites, function, entry, sites.path.parent).groups())[0].draft()
    assert launch.items() <= draft.head.items() and params.items() <= draft.params.items(), draft.text


def test_the_sizes_of_several_structs_agree(tmp_path):
    (path := tmp_path / "k.cu").write_text(
        "struct M { int width, height, spare; float* p; }; "
        "__global__ void k(M a, M b, M c) { a.p[a.width] = a.height; }"
    )
    source = Source(path, Sources(SourceTree(tmp_path)), [])
    guess = next(Guesser(source, source.named("k")[0], "", tmp_path).groups())[0]
    params = guess.params
    assert "mixing them up is not detected" in " ".join(guess.draft().notes)
    assert params["a_width"] == params["c_width"] != params["c_height"] and min(params.values()) > 8
    assert "a_spare" not in params


def test_a_texture_follows_its_reads(sites):
    (function,) = sites.named("sampled")
    image = next(Guesser(sites, function, "", sites.path.parent).groups())[0].draft().args["image"]
    width, height = image["texture"]["size"]
    assert (image["dtype"], image["shape"]) == ("uint8", [height, width, 4])


ROLES = """
#include <mma.h>
struct Box { int periodic; float cell[18], table[999], *rows[99]; };
struct Set { int N; };
__global__ void ranged(float* y, int first_atom, int N1, int N2, Box box, float r_min, float r_max) {
  if (box.periodic == 1 && blockIdx.y < 1) y[N1 + blockIdx.x] = 1;
}
__global__ void letters(const char* text, int* counts, int n) { counts[text[n] - 'a']++; }
#define FOUR(step) step step step step
__global__ void tiled(float* y, int rows, int cols, int depth, int pitch) {
  FOUR(FOUR(FOUR(depth = depth % 7 + depth % 5;)))  // whose formula doubles 64 times
  if (depth < 1) return;
}
__global__ void warp(float* y) { using nvcuda::wmma::mma_sync; }
void launch(float* y, char* text, int* counts, Set* sets, int device_id, int N1, int N2, int rows, int cols, int pitch) {
  ranged<<<(N2 - N1 + 63) / 64, 64>>>(y, 0, N1, N2, Box(), 0, 1);
  letters<<<1, 1>>>(text, counts, sets[device_id].N);
  tiled<<<(cols + 255) / 256, 256>>>(y, rows, cols, N1, pitch);
}
"""


@pytest.fixture(scope="module")
def first_drafts(tmp_path_factory):
    (path := tmp_path_factory.mktemp("roles") / "k.cu").write_text(ROLES)
    source = Source(path, Sources(SourceTree(path.parent)), [])
    kernels = [function for function in source.functions if function.is_kernel]
    drafts = {}
    for kernel in kernels:
        source.problem = "" if kernel.name == "ranged" else "only a struct needs the compiler"
        drafts[kernel.name] = next(Guesser(source, kernel, "", path.parent).groups())[0].draft()
    return drafts


def test_a_range_starts_early_and_its_limits_are_in_order(first_drafts):
    draft = first_drafts["ranged"]
    assert draft.params["N2"] - draft.params["N1"] > 64
    assert draft.args["r_min"]["value"] < draft.args["r_max"]["value"]


def test_a_draft_says_what_it_leaves_untested(first_drafts):
    draft = first_drafts["ranged"]
    assert draft.params["periodic"] == 1
    assert all(draft.args["box"]["value"]["cell"])
    for note in (
        "Only one value of periodic",
        "they are zero: box.table, box.rows",
        "blockIdx.y is not tested",
    ):
        assert note in " ".join(draft.notes)


def test_a_kernel_that_reads_text_gets_letters(first_drafts):
    draft = first_drafts["letters"]
    assert (draft.args["text"]["random"]["low"], draft.args["text"]["random"]["high"]) == (97, 123)
    assert draft.params["sets_N"] > 64


def test_sizes_grow_until_there_are_several_blocks(first_drafts):
    cols = first_drafts["tiled"].params["cols"]
    assert cols > 256
    assert cols % 256
    assert first_drafts["tiled"].params["pitch"] >= cols


def test_tensor_cores_get_a_whole_warp(first_drafts):
    assert first_drafts["warp"].head["block"] == [32]


LAYOUTS = """
#define N 2100
template <template <class> class Op, int SIZE> __global__ void headed(float* y, int width, int heads) {}
__global__ void diagonal(const char* matrix, int* y) {
  int i = blockIdx.x * 32 + threadIdx.x;
  if (i < N) y[i] = matrix[i * N + i];
}
__global__ void strided(const float* x, float* y, int n0, int n1, int n2, long nb01, long nb02, long nb1, long nb2) {
  for (int i = threadIdx.x; i < n0; i += 32)
    y[i + blockIdx.x * nb1 + blockIdx.y * nb2] = x[i + blockIdx.x * nb01 + blockIdx.y * nb02] + blockIdx.y;
}
__global__ void fixed(float* y) {}
namespace ops {
template <class> struct Plus;
void launch(float* y, int width, int heads, int n0, int n1, int n2, long nb01, long nb02, long nb1, long nb2) {
  if (width / heads == 64) headed<Plus, 64><<<heads, width / heads>>>(y, width, heads);
  diagonal<<<(N + 31) / 32, 32>>>(0, 0);
  strided<<<dim3(n1, n2), 32>>>(y, y, n0, n1, n2, nb01, nb02, nb1, nb2);
  fixed<<<4096, 256>>>(y);
} }
"""


@pytest.mark.parametrize("entry", ["diagonal", "strided"])
def test_constant_sizes_and_several_strides_get_buffers_that_fit(project, entry):
    project.write("k.cu", LAYOUTS)
    assert "it runs on cpu" in project.cli("init", "k.cu", "--entry", entry, "-o", "k.case.toml").output
    draft = tomllib.loads((project.root / "k.case.toml").read_text())
    if entry == "diagonal":
        assert draft["args"]["matrix"]["shape"] == [2100 * 2100]
    else:
        assert draft["params"]["nb2"] >= draft["params"]["n1"] * draft["params"]["nb1"]


def test_a_quotient_is_met_and_a_cut_grid_is_named(tmp_path):
    (path := tmp_path / "k.cu").write_text(LAYOUTS)
    source = Source(path, Sources(SourceTree(tmp_path)), [])
    source.problem = "no compiler is needed"
    headed, fixed = (
        next(Guesser(source, source.named(n)[0], "", tmp_path).groups())[0].draft()
        for n in ("headed", "fixed")
    )
    assert headed.params["width"] == 64 * headed.params["heads"]
    assert headed.params["Op"] == "ops::Plus"
    assert "only its first blocks are tested" in " ".join(fixed.notes)


def test_a_kernel_behind_a_macro_is_named_and_a_virtual_class_is_left_null(project):
    project.write(
        "k.cu",
        """
        struct Counter { virtual void release() = 0; int uses; };
        struct Live : Counter { void release() override {} } live;
        struct Shared { float* data; Counter* counter; };
        #ifdef ENABLED
        __global__ void k(Shared shared, Counter* unused) { shared.data[threadIdx.x] = threadIdx.x; }
        #endif
    """,
    )
    for options in ((), ("--entry", "k")):
        assert "Define the macro that it tests with -D" in project.cli("init", "k.cu", *options).output
    said = project.cli("init", "k.cu", "-DENABLED").output
    assert "it runs on cpu" in said
    assert "Fill in shared.counter yourself" in said
