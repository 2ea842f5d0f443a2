"""The cpu backend's sanitizer. The expected results follow from the memory model in CUDA's programming guide."""

import re
import textwrap

import pytest
from support import Project

from goldendb.worker import cpu_sanitizer

# Each body runs in two blocks of 64 threads. In a message, {A} is the place of the line that ends in `// A`.
FAULTY = {
    "fragments of two warps overlap": (
        "wmma::store_matrix_sync((int*)y + blockIdx.x * 64, counted(t), 8, wmma::mem_row_major);  // A",
        r"a data race on y.* writes it at {A}",
    ),
    "fragment out of bounds": (
        "Tile tile; wmma::load_matrix_sync(tile, (const int*)x + 96, 8, wmma::mem_row_major);  // A",
        r"out of bounds.*{A}",
    ),
    "missing barrier": (
        """s[t] = x[i];  // A
        y[i] = s[63 - t];  // B""",
        r"a data race on s\[31\]: thread 31 of block 0 writes it at {A}, and thread 32 of block 0 reads it at {B}",
    ),
    "barrier missing before a second write": (
        """s[t] = x[i]; __syncthreads();
        y[i] = s[(t + 32) % 64];  // A
        s[t] = -1;  // B""",
        r"a data race on s.* at {B}.* at {A}",
    ),
    "shared array of a template": (
        "y[i] = reversed(x[i], t);",
        r"a data race on kept\[31\]: .* writes it at k.cu:4 .* reads it at k.cu:4",
    ),
    "shared array of a function that takes a tile": (
        "y[i] = reversed(x[i], t, cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block()));",
        r"a data race on kept\[31\]",
    ),
    "lanes without syncwarp": (
        """s[t] = x[i];  // A
        y[i] = s[t ^ 1];  // B""",
        r"a data race on s\[0\]: thread 0 of block 0 writes it at {A}, and thread 1 of block 0 reads it at {B}",
    ),
    "syncwarp across warps": (
        """s[t] = x[i]; __syncwarp();  // A
        y[i] = s[t ^ 32];  // B""",
        r"a data race on s.* at {B}.* at {A}",
    ),
    "lost update between blocks": (
        "if (t == 0) counter += 1; y[i] = 0;  // A",
        r"a data race on counter: thread 0 of block 0 writes it at {A}, and thread 0 of block 1 reads it at {A}",
    ),
    "atomic of too narrow a scope": (
        "atomicAdd_block(&counter, 1); y[i] = 0;  // A",
        r"a data race on counter: .*block 0 changes it atomically at {A}.*block 1 .* only within its block",
    ),
    "last block without a fence": (
        """y[i] = x[i]; __syncthreads();  // A
        if (t == 0 && atomicAdd(&counter, 1) == 1) sink = y[0] + y[64];  // B""",
        r"a data race on y\[0\]: .*writes it at {A}.*block 1 reads it at {B}",
    ),
    "lock whose first holder has no fence": (
        """y[i] = 0; if (t) return;
        while (atomicCAS(&counter, 0, 1)) {}
        if (blockIdx.x) __threadfence();
        sink += 1;  // A
        __threadfence(); atomicExch(&counter, 0);""",
        r"a data race on sink: thread 0 of block 1 writes it at {A}, and thread 0 of block 0 reads it at {A}",
    ),
    "discarded read past a buffer": (
        "float v = x[i + 1]; y[i] = i < 127 ? v : 0;  // A",
        r"out of bounds, at x\[128\]: thread 63 of block 1 reads it at {A}",
    ),
    "write before a shared array": (
        "s[t - 1] = x[i]; y[i] = 0;  // A",
        r"out of bounds, at s\[-1\]: thread 0 of block 0 writes it at {A}. It is declared as s\[64\]",
    ),
    "write far past a shared array": (
        "s[t * 100] = x[i]; y[i] = 0;  // A",
        r"out of bounds, at s\[100\]: thread 1 of block 0 writes it at {A}",
    ),
    "misaligned vector": (
        "y[i] = ((const float2*)(x + 1))->x;  // A",
        r"a misaligned access at x\[1\]: .* at {A}. Its type needs a multiple of 8 bytes",
    ),
    "unwritten shared memory that is multiplied by zero": (
        """if (t < 60) s[t] = x[i]; __syncthreads();
        y[i] = s[t] * (t < 60);  // A""",
        r"a read of s\[60\], which nothing has written: thread 60 of block 0 reads it at {A}",
    ),
    "barrier in a branch": (
        """if (t < 32) __syncthreads();  // A
        y[i] = 0;  // B""",
        r"a barrier that only some of its threads reach: .*waits at {A}.*skips it, and uses memory at {B}",
    ),
    "barrier in a loop of unequal length": (
        """for (int n = t; n < 100; n += 64) __syncthreads();  // A
        y[i] = 0;  // B""",
        r"a barrier that only some of its threads reach: .*waits at {A}.* at {B}",
    ),
    "broadcast of a value that a whole warp stores": (
        """if (t < 32) s[0] = x[5];  // A
        y[i] = s[0];  // B""",
        r"a data race on s\[0\]: .* writes it at {A}, and thread 32 of block 0 reads it at {B}",
    ),
    "copy that is not waited for": (
        """__pipeline_memcpy_async(s + t, x + i, 4); __pipeline_commit();  // A
        __pipeline_wait_prior(1); y[i] = s[t];  // B""",
        r"a data race on s\[0\]: thread 0 of block 0 has not waited for its copy to it at {A}, .*reads it at {B}",
    ),
    "wait after the barrier": (
        """__pipeline_memcpy_async(s + t, x + i, 4); __pipeline_commit();  // A
        __syncthreads(); __pipeline_wait_prior(0); y[i] = s[63 - t];  // B""",
        r"a data race on s.* at {A}.* at {B}",
    ),
    "group's copy with a barrier in place of the wait": (
        """auto all = cooperative_groups::this_thread_block();
        cooperative_groups::memcpy_async(all, s, x, 256);  // A
        all.sync(); y[i] = s[t];  // B""",
        r"has not waited for its copy to it at {A}, .*reads it at {B}",
    ),
    "store by the maths library": (
        "sincosf(x[i], y + i, s + t + 1);  // A",
        r"out of bounds, at s\[64\]: thread 63 of block 0 writes it at {A}",
    ),
    "misaligned atomic": (
        "y[i] = 0; atomicAdd((int*)((char*)s + 2), 1);  // A",
        r"a misaligned access at s\[0\]: .* at {A}",
    ),
    "volatile data in a loop that counts": (
        """volatile float* v = s; v[t] = x[i]; int n = 0; float sum = 0;  // A
        while (n < 2) {
          sum += v[t ^ 32];  // B
          ++n; }
        y[i] = sum;""",
        r"a data race on s.* at {B}.* at {A}",
    ),
    "fence before the volatile data": (
        """y[i] = 0; if (t) return; volatile float* v = y; __threadfence();
        v[i] = 1;  // A
        if (atomicAdd(&counter, 1) == 1) sink = v[0];  // B""",
        r"a data race on y\[0\]: .*writes it at {A}.*block 1 reads it at {B}",
    ),
    "overflow in an index": (
        "int stride = 1 << 30; y[i] = x[t < 2 ? 0 : 2 * stride];  // A",
        r"thread 2 of block 0 had a signed integer overflow at {A}",
    ),
    "too much shared memory": (
        "__shared__ float big[12289]; big[t] = 0; y[i] = big[t];",
        r"more static shared memory than CUDA allows. It uses 49,156 bytes, and the limit is 49,152",
    ),
}
SOUND = {
    "a fragment's store orders its warp": """if (t < 32) {
        wmma::store_matrix_sync((int*)s, counted(t), 8, wmma::mem_col_major); y[i] = s[63 - t]; } else y[i] = 0;""",
    "barrier": "s[t] = x[i]; __syncthreads(); y[i] = s[63 - t];",
    "syncwarp": "s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 1];",
    "the same value from every thread": "s[0] = 1; counter = 7; __syncthreads(); y[i] = s[0];",
    "atomics": "atomicAdd(&counter, 1); y[i] = 0;",
    "last block": """y[i] = x[i]; __threadfence(); __syncthreads();
        if (t == 0 && atomicAdd(&counter, 1) == 1) sink = y[0] + y[64], counter = 0;""",
    "lock": """y[i] = 0; if (t) return;
        while (atomicCAS(&counter, 0, 1)) {}
        __threadfence(); sink += 1; __threadfence(); atomicExch(&counter, 0);""",
    "maximum by compare-and-swap": """int old = counter, seen; y[i] = 0;
        do old = atomicCAS(&counter, seen = old, max(old, i)); while (old != seen);""",
    "unwritten memory that is dropped": """if (t < 60) s[t] = x[i]; __syncthreads();
        float v = s[t]; y[i] = t < 60 ? v : 0;""",
    "early exit": "y[i] = 0; if (t >= 40) return; s[t] = x[i]; __syncthreads(); y[i] = s[39 - t];",
    "early exit from a loop": """s[t] = y[i] = x[i];
        for (int n = 32; n; n /= 2) { __syncthreads(); float own = s[t];
          if (t >= n) return; s[t] = own + s[t + n]; }""",
    "warps with their own barriers": """y[i] = 0; if (t >= 60) return;
        if (t < 32) { s[t] = x[i]; __syncthreads(); }
        else { __syncthreads(); y[i] = s[t - 32]; }""",
    "the same value, read by its writers": "s[0] = x[5]; y[i] = s[0];",
    "copies in two stages": """for (int stage : {0, 32}) { if (t < 32) __pipeline_memcpy_async(s + stage + t, x + t, 4);
          __pipeline_commit(); }
        __pipeline_wait_prior(1); __syncthreads(); y[i] = s[t % 32];
        __pipeline_wait_prior(0); __syncthreads(); y[i] += s[t];""",
    "group's copy": """auto all = cooperative_groups::this_thread_block();
        cooperative_groups::memcpy_async(all, s, x, 256); cooperative_groups::wait(all); y[i] = s[t];""",
    "shared memory that the maths library sets": "sincosf(x[i], y + i, s + t); y[i] += s[t];",
    "volatile flag that is handed on": """y[i] = 0; if (t) return; volatile int* turn = &counter;
        while (*turn != blockIdx.x) {}
        __threadfence(); sink += 1; __threadfence(); *turn = blockIdx.x + 1;""",
    "volatile wait with a limit": """y[i] = 0; if (t) return;
        if (!blockIdx.x) { sink = 1; __threadfence(); atomicExch(&counter, 1); return; }
        for (long n = 0; n < 1e9; ++n)
          if (*(volatile int*)&counter) break;
        __threadfence(); y[i] = sink;""",
    "volatile kernel that looks before a maximum": """volatile float own = y[i] = 0; int most = 40 - t + i;
        if (counter < most - t) atomicMax(&counter, most - t);""",
    "volatile warp reduction": """s[t] = x[i]; __syncthreads(); volatile float* v = s;
        if (t < 32) for (int d = 32; d; d /= 2) v[t] += v[t + d];
        __syncthreads(); y[i] = s[0];""",
}
HARMLESS = {
    "load that only its owner uses": """y[i] = x[i]; __syncthreads();
        float last = y[i | 63];
        y[i] = t == 63 ? last + 1 : 1;""",
    "slot for idle lanes": "s[min(t, 40)] = x[i]; __syncthreads(); y[i] = s[t % 40];",
}
BODIES = {**{name: body for name, (body, _) in FAULTY.items()}, **SOUND, **HARMLESS}
CASE = """
    source = "k.cu"
    entry = "k"
    grid = [2]
    block = [64]
    {more}
    [params]
    body = {numbers}
    [args]
    body = {{ dtype = "int32", value = "body" }}
    x = {{ dtype = "float32", shape = [128], arange = true }}
    y = {{ dtype = "float32", shape = [128], access = "out" }}
"""


def write_kernel(project, names, more=""):
    """One kernel with a branch for each body, which spares their builds. Gives each body's places."""
    lines = [
        "#include <cooperative_groups/memcpy_async.h>",
        "#include <cuda_pipeline.h>",
        "__device__ int counter; __device__ float sink; template <class T, class... More>",
        "__device__ T reversed(T v, int t, More...) { __shared__ T kept[64]; kept[t] = v; return kept[63 - t]; }",
    ]
    lines += [
        "#include <mma.h>",
        "namespace wmma = nvcuda::wmma; using Tile = wmma::fragment<wmma::accumulator, 8, 8, 32, int>;",
        "__device__ Tile counted(int t) { Tile tile; wmma::fill_fragment(tile, t + 1); return tile; }",
    ]
    places = {}
    for number, name in enumerate(names):
        lines.append(f"__device__ void body{number}(const float* x, float* y, int t, int i) {{")
        lines.append("__shared__ float s[64];")
        for line in BODIES[name].splitlines():
            lines.append(line)
            if mark := re.search(r"// (\w)$", line):
                places.setdefault(name, {})[mark[1]] = rf"k.cu:{len(lines)}\b( \(called from k.cu:\d+\))?"
        lines.append("}")
    lines.append("__global__ void k(int body, const float* x, float* y) {")
    lines += [
        f"if (body == {n}) body{n}(x, y, threadIdx.x, blockIdx.x * 64 + threadIdx.x);"
        for n in range(len(names))
    ]
    project.write("k.cu", "\n".join([*lines, "}"]))
    project.write("k.case.toml", CASE.format(numbers=list(range(len(names))), more=more))
    return places


def reports(run):
    return [finding["message"] for finding in run["messages"] if finding["check"] == "sanitizer"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, sanitizes=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    found = {}
    # `volatile` puts the whole kernel in lockstep.
    for is_volatile in (False, True):
        names = [name for name, body in BODIES.items() if ("volatile" in body) == is_volatile]
        project = Project(tmp_path_factory.mktemp("sanitized"), sanitizes=True)
        places, result = write_kernel(project, names), project.run()
        found |= {name: (result[f"k[body={n}]"], places.get(name, {})) for n, name in enumerate(names)}
    return found


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_reported_with_its_lines(results, name):
    run, places = results[name]
    assert run["verdict"] in ("fail", "crash")
    assert re.search(FAULTY[name][1].format(**places), reports(run)[0]), reports(run)


@pytest.mark.parametrize("name", SOUND)
def test_sound_code_raises_no_alarm(results, name):
    run, _ = results[name]
    assert (run["verdict"], reports(run)) == ("new", []), run["reason"]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_race_whose_value_is_never_used_is_a_warning(results, name):
    run, _ = results[name]
    assert run["verdict"] == "new", run["reason"]
    assert re.match(r"a data race on .* Its value is never used$", *reports(run))


def test_a_pair_of_lines_is_reported_once(results):
    assert len(reports(results["missing barrier"][0])) == 1


def test_a_race_can_be_allowed_or_not_looked_for_and_is_remembered(project):
    write_kernel(project, ["lost update between blocks"])
    assert project.run("--no-sanitize").only["verdict"] == "new"
    project.write("goldendb.toml", "sanitize = false")
    assert project.run().only["verdict"] == "new"
    project.write("goldendb.toml", "")
    first = project.run().only
    assert first["verdict"] == "fail"
    assert project.cli("approve", first["id"]).status != 0
    assert reports(project.run().only) == reports(first)
    project.run("--no-sanitize")
    assert project.run("--last-failed").only["verdict"] == "fail"
    assert project.cli("replay", first["id"], "--sanitize").status == 1

    write_kernel(project, ["lost update between blocks"], 'allow_races = { sink = "another variable" }')
    assert project.run().only["verdict"] == "fail"
    write_kernel(project, ["lost update between blocks"], 'allow_races = { counter = "only a statistic" }')
    allowed = project.run().only
    assert allowed["verdict"] == "new"
    project.cli("repro", allowed["id"], "-o", "repro")
    assert "only a statistic" in next(project.root.glob("repro/*.case.toml")).read_text()


def test_a_case_that_is_too_large_says_so_and_is_checked_at_both_ends(project, monkeypatch):
    monkeypatch.setattr(cpu_sanitizer, "USUAL_WORK", 50_000)
    project.add_scale()
    project.edit("scale.case.toml", "n = 40", "n = 100_000")
    run = project.run().only
    assert run["verdict"] == "new"
    assert re.match(r"it is too large for the sanitizer, .* of a launch's 3,125 blocks", *reports(run))
    assert reports(project.run("--sanitize").only) == reports(project.run().only) == []

    project.edit("scale.cu", "if (i < n)", "float next = x[i + 1]; if (i < n)")
    assert "at x[100000]" in reports(project.run().only)[0]


def test_a_launcher_s_kernels_and_allocations_are_checked(project):
    source = """
        __global__ void count(int* total) { atomicAdd(total, 1); }
        __global__ void spread(const int* total, int* y) { y[threadIdx.x] = *total; }
        void run(int* y) {
          int* total;
          cudaMalloc(&total, sizeof(int));
          cudaMemset(total, 0, sizeof(int));
          count<<<2, 32>>>(total);
          spread<<<1, 4>>>(total, y);
          cudaFree(total);
        }
    """
    project.write("f.cu", textwrap.dedent(source).lstrip())
    project.write(
        "f.case.toml",
        'source = "f.cu"\ncall = "run"\nargs.y = { dtype = "int32", shape = [4], access = "out" }',
    )
    run = project.run().only
    assert (run["verdict"], reports(run)) == ("new", [])
    project.edit("f.cu", "atomicAdd(total, 1)", "*total += 1")
    assert re.match(
        r"a data race on memory that the function allocates.*f.cu:1, .*f.cu:1$", *reports(project.run().only)
    )


LAUNCHER = """
    __device__ void put(float* at, float value) { *at = value; }
    __global__ void add(const float* a, const float* b, float* y, int n) {
      put(y + threadIdx.x % n, a[threadIdx.x] + b[threadIdx.x]); }
    void run(int mistake, const float* x, float* scratch, float* y) {
      static float* kept;
      if (!kept) cudaMalloc(&kept, 32), cudaMemset(kept, 0, mistake == 1 ? 28 : 32);
      cudaMemset(scratch, 0, 16);
      if (mistake != 2) cudaMemcpy(scratch + 4, x + (mistake == 3 ? 5 : 4), 16, cudaMemcpyDeviceToDevice);
      add<<<1, 8>>>(kept, scratch, y, mistake == 4 ? 7 : 8);
    }
"""


def test_a_launcher_s_copies_are_checked_and_count_as_writes(project):
    project.write("f.cu", textwrap.dedent(LAUNCHER).lstrip())
    case = """
        source = "f.cu"
        call = "run"
        params.mistake = [0, 1, 2, 3, 4]
        args.mistake = { dtype = "int32", value = "mistake" }
        args.x = { dtype = "float32", shape = [8], arange = true }
        args.scratch = { dtype = "float32", shape = [8], access = "scratch" }
        args.y = { dtype = "float32", shape = [8], access = "out" }
    """
    project.write("f.case.toml", case)
    result = project.run()
    sound, *faulty = (" ".join(reports(result[f"f[mistake={n}]"])) for n in range(5))
    assert sound == ""
    assert "memory that the function allocates (byte 28), which nothing has written" in faulty[0]
    assert "scratch[4], which nothing has written" in faulty[1]
    assert "out of bounds, at x[8]. A copy or memset of 16 bytes" in faulty[2]
    assert "writes it at f.cu:1 (called from f.cu:3)" in faulty[3]


def test_a_long_list_of_findings_is_cut_until_the_run_is_shown(project):
    project.add_scale()
    project.edit("scale.cu", "if (i < n)", "float v;\n" + "v = x[n + i];\n" * 7 + "if (i < n)")
    result = project.run()
    assert (result.output.count("out of bounds"), "and 3 more" in result.output) == (4, True)
    assert project.cli("show", result.only["id"]).output.count("out of bounds") >= 7
