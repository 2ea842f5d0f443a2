"""Tensor maps, textures and surfaces, as the arguments of a CUDA kernel."""

import numpy as np
import pytest
from support import REPOSITORY

SOURCE = """
    struct alignas(64) CUtensorMap { unsigned long long opaque[16]; };  // cuda.h would need nvcc, which is slow
    using Texture = cudaTextureObject_t;
    #define I threadIdx.x
    __global__ void flat(Texture t, const float* x, float* y) { y[I] = tex2D<float>(t, x[2 * I], x[2 * I + 1]); }
    __global__ void layered(Texture t, const float* x, float* y) { y[I] = tex1DLayered<float>(t, x[2 * I], x[2 * I + 1]); }
    __global__ void solid(Texture t, const float* x, float* y) { y[I] = tex3D<float>(t, x[2 * I], 0, x[2 * I + 1]); }
    __global__ void cube(Texture t, const float* x, float* y) { y[I] = texCubemap<float>(t, x[2 * I], 0, x[2 * I + 1]); }
    __global__ void mips(Texture t, const float* x, float* y) { y[I] = tex1DLod<float>(t, x[2 * I], x[2 * I + 1]); }
    __global__ void fetch(Texture t, const float* x, float* y) { y[I] = tex1Dfetch<short2>(t, x[2 * I]).y; }
    __global__ void flip(cudaSurfaceObject_t from, cudaSurfaceObject_t to) {
      surf2Dwrite(surf2Dread<float>(from, 4 * (I % 2), I / 2), to, 4 * (I / 2), I % 2);
    }
    __global__ void box(const __grid_constant__ CUtensorMap map, unsigned* y, int rank, int bytes, int first) {
    #if __CUDA_ARCH__ >= 900
      __shared__ alignas(1024) unsigned tile[256];
      __shared__ alignas(8) unsigned long long arrived;
      const unsigned barrier = __cvta_generic_to_shared(&arrived), to = __cvta_generic_to_shared(tile);
      asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    #define LOAD(d, at) asm volatile("cp.async.bulk.tensor." d ".shared::cluster.global.mbarrier::complete_tx::bytes" \\
        " [%0], [%1, " at "], [%2];" ::"r"(to), "l"(&map), "r"(barrier), "r"(first), "r"(0) : "memory")
      if (rank == 1) LOAD("1d", "{%3}");
      if (rank == 2) LOAD("2d", "{%4, %3}");
      if (rank == 3) LOAD("3d", "{%4, %4, %3}");
      for (unsigned done = 0, tries = 0; !done && tries < 1000; ++tries)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
      for (int i = 0; i < bytes / 4; ++i) y[i] = tile[i];
    #endif
    }
"""
FOUR = 'dtype = "float32", data = [1, 2, 3, 4]'


def write(project, name, entry, threads, args, more=""):
    project.write("k.cu", SOURCE)
    head = f'source = "k.cu"\nentry = "{entry}"\ngrid = [1]\nblock = [{threads}]\n{more}\n[args]\n'
    project.write(f"{name}.case.toml", head + "".join(f"{k} = {{ {v} }}\n" for k, v in args.items()))


def sampled(project, name, entry, texture, sampler, points, expected, data=FOUR):
    named = ', sampler = "s"' * bool(sampler)
    args = {
        **({"s": f"sampler = {{ {sampler} }}"} if sampler else {}),
        "t": f"{data}, texture = {{ {texture}{named} }}",
        "x": f'dtype = "float32", data = {points}',
        "y": f'dtype = "float32", access = "out", expect = {expected}',
    }
    write(project, name, entry, len(expected), args)


def boxed(project, name, shape, tensor_map, expected, first=0, dtype="uint32", rank=None):
    args = {
        "x": f'dtype = "{dtype}", shape = {shape}, arange = true',
        "map": f'tensor_map = {{ of = "x", {tensor_map} }}',
        "y": f'dtype = "uint32", access = "out", expect = {np.ravel(expected).tolist()}',
        "rank": f'dtype = "int32", value = {rank or len(shape)}',
        "bytes": f'dtype = "int32", value = {4 * np.size(expected)}',
        "first": f'dtype = "int32", value = {first}',
    }
    write(project, name, "box", 1, args, 'arguments = ["map", "y", "rank", "bytes", "first"]')


def check(project, backend, reason):
    """Each case meets its expectation, and does so again as `repro` writes it. On cpu it skips."""
    project.backend = backend
    result = project.run()
    if backend == "cpu":
        assert all(run["verdict"] == "skip" and reason in run["reason"] for run in result.runs), result.output
        return len(result.runs)
    if any(reason in run["reason"] for run in result.runs):
        pytest.skip(reason)
    assert {(run["verdict"], run["expectation"]) for run in result.runs} == {("new", "met")}, result.output
    for run in result.runs:
        assert project.cli("repro", run["id"], "-o", f"again/{run['id']}").status == 0
    again = project.run("again", "--no-timing")
    assert [(r["verdict"], r["expectation"]) for r in again.runs] == [("new", "met")] * len(result.runs), (
        again.output
    )
    return len(result.runs)


def test_textures_and_surfaces(project, backend):
    square, unit = "size = [2, 2]", "normalized_coordinates = true"
    sampled(project, "plain", "flat", square, "", [[1.5, 0.5], [0.9, 1.9], [-3, 9]], [2, 3, 3])
    sampled(project, "linear", "flat", square, 'filter = "linear"', [[1, 0.5], [1, 1]], [1.5, 2.5])
    sampled(project, "border", "flat", square, 'address = "border"', [[1, 1], [2, 1]], [4, 0])
    sampled(project, "repeat", "flat", square, f'address = "repeat", {unit}', [[1.25, 0.75]], [3])
    sampled(project, "mirror", "flat", square, f'address = "mirror", {unit}', [[1.25, 0.75]], [4])
    bytes_ = 'dtype = "uint8", data = [0, 255, 0, 0]'
    sampled(project, "unit", "flat", f"{square}, normalized = true", "", [[0, 0], [1, 0]], [0, 1], bytes_)
    sampled(project, "layers", "layered", "size = [2], layers = 2", "", [[0, 1], [1, 0]], [3, 2])
    sampled(project, "solid", "solid", "size = [2, 1, 2]", "", [[0, 1], [1, 0]], [3, 2])
    faces = 'dtype = "float32", shape = [6], arange = true'
    sampled(project, "cube", "cube", "size = [1, 1], cube = true", "", [[-1, 0], [0, 1]], [1, 4], faces)
    levels = 'dtype = "float32", data = [1, 2, 7]'
    sampled(project, "mips", "mips", "size = [2], mips = 2", unit, [[0.75, 0], [0.75, 1]], [2, 7], levels)
    pairs = 'dtype = "int16", data = [[1, 2], [3, -4]]'
    sampled(
        project, "fetch", "fetch", "size = [2], linear_memory = true", "", [[1, 0], [2, 0]], [-4, 0], pairs
    )
    surfaces = {
        "from": f"{FOUR}, texture = {{ {square}, surface = true }}",
        "to": f'dtype = "float32", access = "out", expect = [1, 3, 2, 4], texture = {{ {square} }}',
    }
    write(project, "flip", "flip", 4, surfaces)
    assert check(project, backend, "need the cuda backend") == 12


def test_tensor_maps(project, backend):
    x = np.arange(8 * 32).reshape(8, 32)
    boxed(project, "line", [256], "box = [8], offset = 16, shape = [252]", np.arange(8, 16), first=4)
    boxed(project, "edge", [8, 32], "box = [2, 4]", [x[7, :4], [0] * 4], first=7)
    boxed(project, "steps", [8, 32], "box = [6, 4], element_strides = [2, 1]", x[1:7:2, :4], first=1)
    boxed(
        project,
        "part",
        [256],
        "box = [2, 4], shape = [8, 3], strides = [128]",
        x[:2, :4] * [1, 1, 1, 0],
        rank=2,
    )
    boxed(project, "solid", [2, 4, 32], 'box = [2, 1, 4], l2_promotion = "256B"', x[::4, :4])
    chunks = [[row.reshape(8, 4)[chunk ^ number] for chunk in range(8)] for number, row in enumerate(x)]
    boxed(project, "swizzle", [8, 32], 'box = [8, 32], swizzle = "128B"', chunks)
    assert check(project, backend, "sm_90 or later") == 6


def test_a_tensor_map_follows_its_buffer_into_a_rematch_and_a_replay(project, gpu):
    project.backend = gpu
    for file in (REPOSITORY / "corpus/hopper").glob("*.*"):
        project.write(file.name, file.read_text())
    case = "tma_gemm.case.toml[tile=16]"
    if (first := project.run(case).only)["verdict"] == "skip":
        pytest.skip(first["reason"])
    assert project.cli("approve", first["id"]).status == project.cli("replay", first["id"]).status == 0
    project.edit("tma_gemm.cu", "float sum = 0;", "float sum = 0; __nanosleep(100000);")
    slower = project.run(case).only
    assert (slower["verdict"], slower["speed"]) == ("pass", "slower")


def test_what_cuda_would_refuse_or_ignore_is_explained(project):
    maps = {
        "box = [8]": "one number for each dimension (2 in all), but has 1",
        "box = [257, 4]": "box: 257 exceeds CUDA's limit of 256",
        "box = [4, 2]": "has 8 bytes, which is not a multiple of 16",
        'box = [4, 32], swizzle = "64B"': "has 128 bytes, but this swizzle allows 64",
        'box = [4, 4], swizzle = "128"': "'128' is not one of: none, 32B",
        "box = [4, 4], shape = [8, 30]": "a stride of 120 bytes is not a multiple of 16",
        "box = [4, 4], offset = 8": "must be a multiple of 16",
        "box = [4, 4], offset = 16": "it spans 1,040 bytes, but x has 1,024",
        "box = [4, 4], element_strides = [9, 1]": "9 exceeds CUDA's limit of 8",
        'box = [4, 4], interleave = "16B"': "at least 3 dimensions",
        'box = [1, 1, 8], shape = [2, 4, 32], interleave = "32B"': 'needs swizzle = "32B"',
        'box = [4, 4], fill = "nan"': "the map moves uint32",
    }
    textures = {
        ("size = [4]", 'address = "repeat"'): "needs normalized_coordinates = true",
        ("size = [4]", 'filter = "linear"'): "a linear filter needs floats",
        ("size = [2, 2], linear_memory = true", ""): "linear_memory is for an input of size = [width]",
        ("size = [4], surface = true", 'address = "clamp"'): "a surface, which has no sampler",
    }
    for number, keys in enumerate(maps):
        boxed(project, f"{number}", [8, 32], keys, [0])
    for number, keys in enumerate(textures, len(maps)):
        sampled(project, f"{number}", "flat", *keys, [0, 0], [0], 'dtype = "int32", data = [1, 2, 3, 4]')
    result = project.run()
    for number, message in enumerate([*maps.values(), *textures.values()]):
        assert result[f"{number}"]["verdict"] == "error" and message in result[f"{number}"]["reason"]
