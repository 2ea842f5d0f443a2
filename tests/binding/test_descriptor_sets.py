"""Offload tests that Clang compiles, bound as upstream's Vulkan runner binds them."""

import subprocess

import pytest
from msgspec.structs import replace
from support import Project

from goldendb.binding import bind
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.blob import Blob
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError
from goldendb.worker import tasks

# No binding is its register's number or its position, and no name is the pipeline's.
COMPUTE = """\
#--- source.hlsl
struct Pushed { int p; };
[[vk::push_constant]] Pushed pushed;
[[vk::constant_id(3)]] const int special = 0;
[[vk::binding(5)]] StructuredBuffer<int> rows[2] : register(t0);
[[vk::binding(2)]] RWStructuredBuffer<int> list : register(u0);
[[vk::binding(4, 1)]] cbuffer Constants : register(b0) { int2 c; };
[[vk::binding(1, 1)]] Texture2D<float4> image : register(t2);
[[vk::binding(6, 1)]] SamplerState smooth : register(s0);
[[vk::binding(0, 1)]] Buffer<int> typed : register(t3);

[numthreads(1, 1, 1)] void main() {
  int sampled = (int)image.SampleLevel(smooth, float2(0.5, 0.5), 0).x;
  list[list.IncrementCounter()] = pushed.p + special + rows[1][0] + c.y + sampled + typed[1];
}
#--- pipeline.yaml
Shaders: [{Stage: Compute, Entry: main, SpecializationConstants: [{ConstantID: 3, Type: Int32, Value: 20}]}]
PushConstants: [{Stage: Compute, Values: [{Format: Int32, Offset: 0, Data: [1]}]}]
Buffers:
  - {Name: R, Format: Int32, ArraySize: 2, Data: [[7], [300]]}
  - {Name: L, Format: Int32, Data: [0]}
  - {Name: C, Format: Int32, Data: [7, 4000]}
  - Name: I
    Format: Float32
    Channels: 4
    Data: [0, 0, 0, 0, 100000, 0, 0, 0]
    OutputProps: {Width: 2, Height: 1, Depth: 1}
  - {Name: T, Format: Int32, Data: [7, 600000]}
Samplers: [{Name: S}]
DescriptorSets:
  - Resources:
    - {Name: R, Kind: StructuredBuffer, DirectXBinding: {Register: 0, Space: 0}, VulkanBinding: {Binding: 5}}
    - Name: L
      Kind: RWStructuredBuffer
      HasCounter: true
      DirectXBinding: {Register: 0, Space: 0}
      VulkanBinding: {Binding: 2, CounterBinding: 0}
  - Resources:
    - {Name: C, Kind: ConstantBuffer, DirectXBinding: {Register: 0, Space: 0}, VulkanBinding: {Binding: 4}}
    - {Name: I, Kind: Texture2D, DirectXBinding: {Register: 2, Space: 0}, VulkanBinding: {Binding: 1}}
    - {Name: S, Kind: Sampler, DirectXBinding: {Register: 0, Space: 0}, VulkanBinding: {Binding: 6}}
    - {Name: T, Kind: Buffer, DirectXBinding: {Register: 3, Space: 0}, VulkanBinding: {Binding: 0}}
#--- end
# RUN: %dxc_target -T cs_6_5 -Fo %t.o %t/source.hlsl
# RUN: %offloader %t/pipeline.yaml %t.o | FileCheck %s
# CHECK: Counter: 1
# CHECK-NEXT: Data: [ 654321 ]
"""
# A triangle over the top row of two.
DRAW = """\
#--- pixel.hlsl
float4 paint() : SV_Target { return float4(SHADE, 2, 3, 4); }
#--- vertex.hlsl
float4 place(float2 at : AT, float depth : DEPTH) : SV_Position { return float4(at, depth, 1); }
#--- pipeline.yaml
Shaders: [{Stage: Vertex, Entry: place}, {Stage: Pixel, Entry: paint}]
Buffers:
  - {Name: V, Format: Float32, Data: [0.5, -4, 0,  0.5, 4, 0,  0.5, 0, 4]}
  - {Name: P, Format: Float32, Channels: 4, FillSize: 32, OutputProps: {Width: 1, Height: 2, Depth: 1}}
Bindings:
  VertexBuffer: V
  VertexAttributes:
    - {Name: AT, Format: Float32, Channels: 2, Offset: 4}
    - {Name: DEPTH, Format: Float32, Channels: 1, Offset: 0}
  RenderTarget: P
DescriptorSets: []
#--- end
# RUN: %dxc_target -T vs_6_0 -E place -Fo %t.v.o %t/vertex.hlsl
# RUN: %dxc_target -T ps_6_0 -E paint -D SHADE=9 -Fo %t.p.o %t/pixel.hlsl
# RUN: %offloader %t/pipeline.yaml %t.v.o %t.p.o | FileCheck %s
# CHECK: Data: [ 9, 2, 3, 4, 0, 0, 0, 0 ]
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, clang, vulkan):
    """The case of a file, and its build, which edits to the pipeline share."""
    path, builds = tmp_path_factory.mktemp("offload") / "a.test", {}
    device, spec = tasks.device(vulkan).info, ToolchainSpec("clang", str(clang))

    def prepared(text):
        path.write_text(text)
        (case,) = read_cases(path, ReadContext(path.parent, device, toolchain=spec))
        if case.kernel.hash not in builds:
            builds[case.kernel.hash] = tasks.compile_kernel(case.kernel, device.target, 0, spec)
        return case, builds[case.kernel.hash]

    return prepared


@pytest.mark.draws
def test_a_draw_is_two_modules_each_with_its_own_flags(prepared):
    case, build = prepared(DRAW)
    assert case.expectations and tasks.execute(case, build, "vulkan", 60, 2, timed=False).findings == ()
    one_attribute = DRAW.replace("    - {Name: DEPTH, Format: Float32, Channels: 1, Offset: 0}\n", "")
    with pytest.raises(CaseError, match="reads location 1"):
        bind(*prepared(one_attribute), "vulkan")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{Binding: 5}", "{Binding: 7}", "rows at binding 5 of set 0, but the pipeline binds nothing"),
        ("CounterBinding: 0", "CounterBinding: 1", "counter at binding 0 of set 0, but"),
        ("Kind: Buffer", "Kind: RWBuffer", "as a uniform texel buffer, but T is a storage texel buffer"),
        ("ArraySize: 2, Data: [[7], [300]]", "Data: [7]", "array of 2, but R has ArraySize 1"),
        (", VulkanBinding: {Binding: 6}", "", "No VulkanBinding provided for 'S'"),
        ("{Binding: 6}", "{Binding: 1}", "I and S both have binding 1 of set 1"),
        ("PushConstants:", "#", "push constants, but the pipeline has no PushConstants"),
    ],
)
def test_what_the_pipeline_does_not_give_is_an_error(prepared, old, new, message):
    assert old in COMPUTE
    with pytest.raises(CaseError, match=message):
        bind(*prepared(COMPUTE.replace(old, new)), "vulkan")


def test_a_combined_texture_has_the_sampler_of_its_name(prepared, glslang, tmp_path):
    """Clang has no such type yet, so the module comes from GLSL."""
    (tmp_path / "k.comp").write_text(
        """#version 450
        layout(set = 1, binding = 1) uniform sampler2D image;
        layout(binding = 2) buffer List { int list[]; };
        void main() { list[0] = int(textureLod(image, vec2(0.625, 0.5), 0).x); }"""
    )
    subprocess.run([glslang, "-V", "k.comp"], cwd=tmp_path, check=True)
    text = COMPUTE.replace("Kind: Texture2D", "Kind: SampledTexture2D")
    for filter, expected in (("Linear", 75000), ("Nearest", 100000)):
        case, build = prepared(text.replace("{Name: S}", f"{{Name: S}}, {{Name: I, MagFilter: {filter}}}"))
        build = replace(build, binary=Blob((tmp_path / "comp.spv").read_bytes()))
        assert tasks.execute(case, build, "vulkan", 60, 2, timed=False).outputs[0].array == [expected]


def test_goldens_carry_over_between_compilers_and_each_compile_line_counts(tmp_path, clang, vulkan):
    project = Project(tmp_path, vulkan)
    project.write("a.test", f"{COMPUTE}# RUN: %dxc_target -T cs_6_5 -E absent -Fo %t.2.o %t/source.hlsl\n")
    project.write("b.test", "#--- v.hlsl\n[numthreads(1, 1, 1)] void main() {}\n#--- end\n"
                            "RUN: %dxc_target -T cs_6_0 -Fo %t.o %t/v.hlsl\n")  # fmt: skip

    def fates(*options):
        runs = sorted(project.run("--no-timing", *options).runs, key=lambda run: run["case"])
        return [(run["verdict"], run["expectation"]) for run in runs]

    assert fates("--toolchain", f"clang={clang}") == [("new", "met"), ("error", "none"), ("new", "met")]
    assert project.cli("approve", "--new").status == 0
    assert fates() == [("pass", "met"), ("error", "none"), ("pass", "met")]
