"""Shaders that run. Offsets and registers are worked out from DirectX's packing rules."""

import struct

import numpy as np
import pytest

from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.shader import ShaderOptions
from goldendb.worker import tasks
from goldendb.worker.tasks import compile_kernel


def resource(name, kind, register, data, format="Int32", buffer="", more=""):
    number, space = register if isinstance(register, tuple) else (register, 0)
    slot = f"DirectXBinding: {{Register: {number}, Space: {space}}}"
    return (
        f"{{Name: {name}, Format: {format}, Data: {data}{buffer}}}",
        f"{{Name: {name}, Kind: {kind}, {slot}{more}}}",
    )


def raw(name, kind, register, data):
    return resource(name, kind, register, list(data), "Hex8")


@pytest.fixture
def run(tmp_path, shader_backend):
    def run(source, *resources, flags="", pipeline="", runner="%offloader %t/p.yaml %t.o"):
        buffers, bindings = (", ".join(entry[side] for entry in resources) for side in (0, 1))
        (tmp_path / "a.test").write_text(
            f"#--- s.hlsl\n{source}\n#--- p.yaml\nShaders: [{{Stage: Compute, Entry: main}}]\n"
            f"Buffers: [{buffers}]\nDescriptorSets: [{{Resources: [{bindings}]}}]\n{pipeline}\n#--- end\n"
            f"RUN: %dxc_target -T cs_6_5 {flags} -Fo %t.o %t/s.hlsl\nRUN: {runner}\n"
        )
        device = tasks.device(shader_backend).info
        (case,) = read_cases(tmp_path / "a.test", ReadContext(tmp_path, device))
        build = compile_kernel(case.kernel, device.target, 0)
        trial = tasks.execute(case, build, shader_backend, 60, 2)
        assert [finding.message for finding in trial.findings] == []
        return {output.name: output.array for output in trial.outputs}

    return run


def test_structs_keep_directx_layout_and_their_padding(run):
    source = """
        struct Inner { int16_t small; double wide; };
        struct Item { bool2 flags; half3 halves; Inner inner[2]; float2x3 m; };
        RWStructuredBuffer<Item> Items;
        [numthreads(1, 1, 1)] void main() {
          Items[1].flags = !Items[0].flags;
          Items[1].halves = Items[0].halves.zyx;
          Items[1].inner[0] = Items[0].inner[1];
          Items[1].m[0] = Items[0].m[1];
        }"""

    def item(flags, halves, inner, columns):
        pad = b"\xee" * 6
        return struct.pack(
            "<2I3e2sh6sdh6sd6f", *flags, *halves, pad, inner[0], pad, *inner[1:3], pad, inner[3], *columns
        )

    first = item((1, 0), (1, 2, 3), (4, 5, 6, 7), (11, 21, 12, 22, 13, 23))
    data = first + item((0, 0), (0, 0, 0), (0, 0, 8, 9), [0] * 6)
    items = run(source, raw("Items", "RWStructuredBuffer", 0, data), flags="-enable-16bit-types")["Items"]
    assert items.tobytes() == first + item((0, 1), (3, 2, 1), (6, 7, 8, 9), (21, 0, 22, 0, 23, 0))


def test_constant_buffers_of_every_kind(run):
    source = """
        struct Pair { int a; int2 b; };
        struct Mixed { int scale; StructuredBuffer<int> values; };
        int loose;
        Mixed mixed;
        cbuffer Placed : register(b1) { int last : packoffset(c1.y); bool first : packoffset(c0); };
        ConstantBuffer<Pair> pairs[2] : register(b4, space1);
        cbuffer Rows : register(b2) { int2x2 m; };
        RWStructuredBuffer<int> Out;
        [numthreads(1, 1, 1)] void main() {
          int all[] = {loose, mixed.scale * mixed.values[0], last, first, pairs[0].a, pairs[1].b.y, m[0][1]};
          for (int i = 0; i < 7; i++) Out[i] = all[i];
        }"""
    outputs = run(
        source,
        resource("Globals", "ConstantBuffer", 0, [7, -1, -1, -1, 3]),
        resource("Values", "StructuredBuffer", 0, [100]),
        resource("Placed", "ConstantBuffer", 1, [256, -1, -1, -1, -1, 9]),
        resource("Pairs", "ConstantBuffer", (4, 1), [[1, 2, 3], [4, 5, 6]], buffer=", ArraySize: 2"),
        resource("Rows", "ConstantBuffer", 2, [11, 12, -1, -1, 21, 22]),
        resource("Out", "RWStructuredBuffer", 0, [0] * 7),
        flags="-Zpr",
    )
    assert outputs["Out"].tolist() == [7, 300, 9, 1, 1, 6, 12]


def test_implicit_registers_fill_the_gaps_in_order(run):
    source = """
        RWBuffer<int> Wide[2];
        RWBuffer<int> Fixed : register(u1);
        RWBuffer<int> Narrow;
        RWBuffer<int> Far : register(space3);
        RWBuffer<int> Rest[];
        [numthreads(1, 1, 1)] void main() {
          Wide[0][0] = 1; Wide[1][0] = 2; Fixed[0] = 3; Narrow[0] = 4;
          Far[0] = 5; Rest[1][0] = Rest[0][0] + 6;
        }"""
    slots = [0, 1, 2, 3, 4, 5, (0, 3)]
    outputs = run(source, *(resource(f"B{n}", "RWBuffer", slot, [0]) for n, slot in enumerate(slots)))
    assert [array.item() for array in outputs.values()] == [4, 3, 1, 2, 0, 6, 5]


def test_an_unused_resource_takes_no_implicit_register(run):
    source = """
        RWStructuredBuffer<int> First, Unused, Second;
        [numthreads(1, 1, 1)] void main() { First[0] = 1; Second[0] = 2; }"""
    outputs = run(source, *(resource(f"B{n}", "RWStructuredBuffer", n, [0]) for n in range(2)))
    assert [array.item() for array in outputs.values()] == [1, 2]


def test_counters_wrap_and_belong_to_each_member(run):
    source = """
        RWStructuredBuffer<int> Pair[2];
        AppendStructuredBuffer<int> Queue;
        [numthreads(1, 1, 1)] void main() {
          Pair[0][0] = Pair[0].DecrementCounter();
          Pair[1].IncrementCounter();
          Pair[1][0] = Pair[1].IncrementCounter();
          Queue.Append(8);
        }"""
    counted = ", HasCounter: true, VulkanBinding: {Binding: 0, CounterBinding: 1}"
    outputs = run(
        source,
        resource("Pair", "RWStructuredBuffer", 0, [[0], [0]], buffer=", ArraySize: 2", more=counted),
        resource("Queue", "RWStructuredBuffer", 2, [0], more=counted),
    )
    assert {name: array.item() for name, array in outputs.items()} == {
        "Pair[0]": -1, "Pair[0].counter": 0xFFFFFFFF, "Pair[1]": 1, "Pair[1].counter": 2,
        "Queue": 8, "Queue.counter": 1,
    }  # fmt: skip


def test_intrinsics_mean_what_they_do_on_directx(run):
    source = """
        StructuredBuffer<uint> In;
        RWStructuredBuffer<uint> Out;
        [RootSignature("SRV(t0), UAV(u0)")]
        [numthreads(1, 1, 1)] void main() {
          unsigned int big = In[0];
          Out[0] = abs(big);
          Out[1] = mad(int(In[1]), 3, -1);
          Out[2] = firstbitlow(uint16_t(In[2]));
          Out[3] = firstbithigh(int16_t(In[3]));
          Out[4] = countbits(uint64_t(big) << 20);
          Out[5] = round(In[1] / 2.0);
          Out[6] = min(int16_t(In[3]), int16_t(3)) + sign(big);
          Out[7] = AddUint64(uint2(big, 1), uint2(In[1], 0)).y;
          Out[8] = (half2(1, 2) * half(In[1])).y;
          Out[9] = asdouble(uint2(0, 0), uint2(0, 0x40080000) + In[2]).y;
        }"""
    inputs = resource("In", "StructuredBuffer", 0, [0xFFFFFFFF, 5, 0, 0xFFF0], "UInt32")
    outputs = run(
        source, inputs, resource("Out", "RWStructuredBuffer", 0, [0] * 10), flags="-enable-16bit-types"
    )
    assert outputs["Out"].tolist() == [-1, 14, -1, 3, 32, 2, -15, 2, 10, 3]


def test_a_mistyped_register_is_an_error(run):
    source = "RWBuffer<int> Out : register(u1); [numthreads(1, 1, 1)] void main() { Out[0] = 1; }"
    with pytest.raises(CaseError, match=r"no resource is bound to Out\. The shader has nothing at u2\."):
        run(source, resource("Out", "RWBuffer", 2, [0]))


def test_a_refusal_can_be_what_a_test_expects(run):
    source = "[numthreads(1, 1, 1)] void main() {} // CHECK: error: Buffer 'T' size (4) does not match"
    wrong = resource("T", "RWTexture2D", 0, [0], buffer=", OutputProps: {Width: 2, Height: 1, Depth: 1}")
    assert run(source, wrong, runner="not %offloader %t/p.yaml %t.o 2>&1 | FileCheck %s") == {}


def test_push_constants_skip_where_they_do_not_exist(run, shader_backend):
    source = """
        struct Pushed { float x; };
        [[vk::push_constant]] Pushed pushed;
        RWStructuredBuffer<float> Out;
        [numthreads(1, 1, 1)] void main() { Out[0] = pushed.x; }"""
    out = resource("Out", "RWStructuredBuffer", 0, [0], "Float32")
    pipeline = "PushConstants: [{Stage: Compute, Values: [{Format: Float32, Offset: 0, Data: [2.5]}]}]"
    if shader_backend == "vulkan":
        assert run(source, out, pipeline=pipeline)["Out"] == np.float32(2.5)
    else:
        with pytest.raises(Unsupported, match="need the vulkan backend"):
            run(source, out, pipeline=pipeline)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("uint w, h; Mips.GetDimensions(1, w, h, Out[0]);", "mip levels"),
        ("InterlockedAdd(Image[uint2(0)], 1);", "atomics"),
    ],
)
def test_what_cuda_would_get_wrong_is_a_skip(statement, reason):
    source = f"""Texture2D<float> Mips; RWTexture2D<uint> Image; RWStructuredBuffer<uint> Out;
        [numthreads(1, 1, 1)] void main() {{ {statement} }}"""
    kernel = Kernel(
        "hlsl", "s.hlsl", {"s.hlsl": Blob(source.encode())}, ("main",), shader=ShaderOptions(directx=True)
    )
    with pytest.raises(Unsupported, match=reason):
        compile_kernel(kernel, "cuda/sm_90", 0)


def test_stores_are_converted_to_the_texel_format(run):
    source = """
        RWBuffer<int> Shorts;
        RWBuffer<float4> Pairs;
        [numthreads(1, 1, 1)] void main() { Shorts[1] = Shorts[0] - 1; Pairs[1] = Pairs[0].wxyz; }"""
    outputs = run(
        source,
        resource("Shorts", "RWBuffer", 0, [-7, 0, 5, 5], "Int16"),
        resource("Pairs", "RWBuffer", 1, [2, 3, 0, 0, 5, 5], "Float32", ", Channels: 2"),
    )
    assert outputs["Shorts"].tolist() == [-7, -8, 5, 5]
    assert outputs["Pairs"].tolist() == [[2, 3], [1, 2], [5, 5]]
