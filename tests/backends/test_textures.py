"""Textures, samplers and typed buffers give the same numbers in software and on a GPU."""

import itertools

import pytest
from cuda.bindings import driver

from goldendb.backends.cuda.texture_limits import extents_with_limits
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.plan import Allocation, Plan
from goldendb.model.shader import Texture
from goldendb.worker import tasks

READING = """
Texture1D<float> row; Texture2D<float> image; Texture3D<float> volume; Texture2DArray<float> stack;
TextureCube<float> cube; TextureCubeArray<float> cubes; Texture2D<int2> whole; Texture2D<float4> bytes;
Texture2D<float4> halves; Sampler1D<float> mirrored; Sampler1D<float> bordered;
SamplerState linear;
RWStructuredBuffer<float> loads, samples, faces, formats;

[numthreads(1, 1, 1)] void main() {
    loads[0] = row[2]; loads[1] = row.Load(int2(1, 1)); loads[2] = image[uint2(1, 0)];
    loads[3] = image.Load(int3(0, 0, 1)); loads[4] = volume[uint3(1, 0, 1)]; loads[5] = stack[uint3(0, 1, 1)];

    samples[0] = image.SampleLevel(linear, float2(0.5, 0.25), 0);
    samples[1] = image.SampleLevel(linear, float2(0.25, 0.25), 0.5);
    samples[2] = row.SampleLevel(linear, 0, 0);
    samples[3] = volume.SampleLevel(linear, float3(0.5), 0);
    samples[4] = stack.SampleLevel(linear, float3(0.75, 0.25, 1), 1);
    samples[5] = mirrored.SampleLevel(1.3, 0);
    samples[6] = bordered.SampleLevel(1.3, 0);

    for (int face = 0; face < 6; ++face) {
        float3 direction = float3(face / 2 == 0, face / 2 == 1, face / 2 == 2) * (1 - face % 2 * 2);
        faces[face] = cube.SampleLevel(linear, direction, 0);
    }
    faces[6] = cubes.SampleLevel(linear, float4(0, -1, 0, 1), 0);

    formats[0] = whole[uint2(0)].y; formats[1] = bytes[uint2(0)].y * 255;
    formats[2] = halves[uint2(0)].z; formats[3] = halves[uint2(0)].w;
}
"""
READING_CASE = """
entry = "main"
grid = [1]
[args]
linear = { sampler = {} }
mirror = { sampler = { filter = "nearest", address = "mirror" } }
border = { sampler = { filter = "nearest", address = "border" } }
row = { dtype = "float32", data = [1, 2, 3, 4, 50, 60], texture = { size = [4], mips = 2 } }
image = { dtype = "float32", data = [1, 2, 3, 4, 9], texture = { size = [2, 2], mips = 2 } }
volume = { dtype = "float32", shape = [8], arange = true, texture = { size = [2, 2, 2] } }
stack = { dtype = "float32", shape = [10], arange = true, texture = { size = [2, 2], layers = 2, mips = 2 } }
cube = { dtype = "float32", shape = [6], arange = true, texture = { size = [1, 1], cube = true } }
cubes = { dtype = "float32", shape = 12, arange = true, texture = { size = [1, 1], cube = true, layers = 2 } }
whole = { dtype = "int16", data = [5, -6], texture = { size = [1, 1] } }
bytes = { dtype = "uint8", data = [0, 51, 0, 0], texture = { size = [1, 1], normalized = true } }
halves = { dtype = "float16", data = [1, 2, 3.5], texture = { size = [1, 1] } }
mirrored = { dtype = "float32", data = [1, 2, 3, 4], texture = { size = [4], sampler = "mirror" } }
bordered = { dtype = "float32", data = [1, 2, 3, 4], texture = { size = [4], sampler = "border" } }
loads = { dtype = "float32", shape = [6], access = "out" }
samples = { dtype = "float32", shape = [7], access = "out" }
faces = { dtype = "float32", shape = [7], access = "out" }
formats = { dtype = "float32", shape = [4], access = "out" }
"""


def test_reading(shaders, backend):
    assert shaders.outputs(shaders.write(READING, READING_CASE), backend) == {
        "loads": [3, 60, 2, 9, 5, 7],
        "samples": [1.5, 5, 2.5, 3.5, 9, 3, 0],
        "faces": [0, 1, 2, 3, 4, 5, 9],
        "formats": [-6, pytest.approx(51), 3.5, 1],
    }


WRITING = """
RWTexture1D<int> row; RWTexture3D<float2> volume; RWTexture2DArray<uint> stack;
[format("rgba8")] RWTexture2D<float4> colors;
[format("r16f")] RWTexture2D<float> halves;

[numthreads(2, 1, 1)] void main(uint i : SV_GroupIndex) {
    row[i] = row[i] * -2;
    volume[uint3(0, 0, i)] = float2(i, 0.5);
    stack[uint3(0, 0, i)] = 7 + i;
    colors[uint2(i, 0)] = colors[uint2(i, 0)].wzyx * 2;
    halves[uint2(i, 0)] = halves[uint2(i, 0)] + 0.25;
}
"""
WRITING_CASE = """
entry = "main"
grid = [1]
[args]
row = { dtype = "int8", data = [3, 100], access = "inout", texture = { size = [2] } }
volume = { dtype = "float32", shape = [2, 2], access = "out", texture = { size = [1, 1, 2] } }
stack = { dtype = "uint32", shape = [2], access = "out", texture = { size = [1, 1], layers = 2 } }
colors = { dtype = "uint8", shape = [8], data = [1, 2, 3, 4, 0, 200, 0, 9], access = "inout", texture = TWO }
halves = { dtype = "float16", data = [1, 2], access = "inout", texture = { size = [2, 1] } }
""".replace("TWO", "{ size = [2, 1], normalized = true }")


def test_writing(shaders, shader_backend):
    assert shaders.outputs(shaders.write(WRITING, WRITING_CASE), shader_backend) == {
        "row": [-6, -128],
        "volume": [[0, 0.5], [1, 0.5]],
        "stack": [7, 8],
        "colors": [8, 6, 4, 2, 18, 0, 255, 0],
        "halves": [1.25, 2.25],
    }


def test_typed_buffers_take_swizzles_and_atomics(shaders, backend):
    source = """//TEST:COMPARE_COMPUTE:-cpu
//TEST_INPUT: set pairs = out ubuffer(format=RG32Float, data=[1.0 2.0])
//TEST_INPUT: set count = out ubuffer(data=[10 0 0])
    RWBuffer<float2> pairs; RWBuffer<uint> count;
    [numthreads(1, 1, 1)] void computeMain() {
        pairs[0].y = pairs.Load(0).x + 4;
        uint length;
        count.GetDimensions(length);
        InterlockedAdd(count[0], length);
    }"""
    assert shaders.outputs(shaders.write(source), backend) == {"pairs": [[1, 5]], "count": [13, 0, 0]}


def test_cuda_does_not_guess_between_samplers(shaders):
    source = """Texture1D<float> t; SamplerState a, b; RWStructuredBuffer<float> o;
    [numthreads(1, 1, 1)] void main() { o[0] = t.SampleLevel(a, 0, 0) + t.SampleLevel(b, 0, 0); }"""
    case = """entry = "main"\ngrid = [1]\n[args]
    t = { dtype = "float32", data = [1, 2], texture = { size = [2] } }
    a = { sampler = {} }
    b = { sampler = { filter = "nearest" } }
    o = { dtype = "float32", shape = [1], access = "out" }"""
    assert shaders.outputs(shaders.write(source, case), "cpu") == {"o": [1.5 + 1]}
    with pytest.raises(Unsupported, match="one sampler"):
        shaders.bind(shaders.write(source, case), "cuda")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = [2, 2, 2]", "size = [3, 1, 1]", "its 3 texels take 1 to 4 numbers each"),
        ("size = [2, 2, 2]", "size = [4, 2]", "volume, of type Texture3D<float>, is given a 2d texture"),
        ("size = [4], mips = 2", "size = [4], mips = 4", "at most 3 mips"),
        ('sampler = "mirror"', 'sampler = "miror"', "Did you mean 'mirror'"),
        ('dtype = "int16"', 'dtype = "float64"', "its dtype must be one of"),
        (", texture = { size = [2, 2, 2] }", "", "is given the buffer volume"),
    ],
)
def test_mistakes(shaders, old, new, message):
    with pytest.raises(CaseError, match=message):
        shaders.bind(shaders.write(READING, READING_CASE.replace(old, new)))


def of_floats(texture):
    return Allocation("t", 4 * texture.channels * texture.texels, texture=texture, texel="float32")


def load_alone(shaders, backend, allocation):
    """Gives the device nothing but the allocation, whose bytes need not exist."""
    (case,) = shaders.read(shaders.write(WRITING, WRITING_CASE), backend)
    device = tasks.device(backend)
    device.load(shaders.build(case.kernel, device.info.target), Plan((allocation,), ())).close()


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize(
    ("kind", "extent", "layers"),
    [("1d", (2**31, 1, 1), 0), ("2d", (1, 2**31, 1), 0), ("3d", (1, 1, 2**31), 0), ("2d", (1, 1, 1), 2**31)],
)
def test_a_texture_beyond_the_devices_limits_skips(shaders, shader_backend, kind, extent, layers, writable):
    with pytest.raises(Unsupported, match="this device's limit is"):
        load_alone(shaders, shader_backend, of_floats(Texture(kind, extent, 1, layers, writable=writable)))


def test_a_texture_beyond_the_devices_memory_skips(shaders, shader_backend):
    # 8 TiB are within a GPU's limits. A host may promise any memory that it has addresses for.
    side = 2**23 if shader_backend == "cpu" else 2**14
    with pytest.raises(Unsupported, match=r"cannot allocate|too little free memory"):
        load_alone(shaders, shader_backend, of_floats(Texture("2d", (side, side, 1), 4, layers=2048)))


def test_a_buffer_beyond_the_devices_memory_skips(shaders, shader_backend):
    with pytest.raises(Unsupported, match=r"cannot allocate|too little free memory"):
        load_alone(shaders, shader_backend, Allocation("b", 2**60))


def test_cuda_has_an_attribute_for_each_limit():
    kinds = itertools.product(("1d", "2d", "3d", "cube"), (0, 2), (False, True))
    textures = [Texture(kind, (1, 1, 1), 1, n, writable=w) for kind, n, w in kinds if (kind, n) != ("3d", 2)]
    names = {name for texture in textures for _, _, name in extents_with_limits(texture)}
    assert [name for name in names if not hasattr(driver.CUdevice_attribute, name)] == []
