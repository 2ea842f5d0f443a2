"""What only the vulkan backend does."""

import json
import os
import subprocess
from contextlib import closing

import numpy as np
import pytest
from support import REPOSITORY

from goldendb.binding import bind
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.model.device import DeviceInfo
from goldendb.model.draws import draw_hang_advice
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.plan import Allocation
from goldendb.worker import tasks
from goldendb.worker.loaded_case import LoadedCase
from goldendb.worker.tasks import compile_kernel

TRIANGLES = (REPOSITORY / "corpus" / "offload" / "triangles.test").read_text(encoding="utf-8")
STORE_SEVEN = """
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %ENTRY "main" %y
OpExecutionMode %ENTRY LocalSize 1 1 1
OpName %y "y"
OpDecorate %y DescriptorSet 0
OpDecorate %y Binding 0
OpDecorate %array ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
%void = OpTypeVoid
%function = OpTypeFunction %void
%int = OpTypeInt 32 1
%zero = OpConstant %int 0
%seven = OpConstant %int 7
%array = OpTypeRuntimeArray %int
%block = OpTypeStruct %array
%to_block = OpTypePointer StorageBuffer %block
%to_int = OpTypePointer StorageBuffer %int
%y = OpVariable %to_block StorageBuffer
%main = OpFunction %void None %function
%start = OpLabel
%first = OpAccessChain %to_int %y %zero %zero
OpStore %first %seven
OpReturn
OpFunctionEnd
"""
HEAD = "//TEST:COMPARE_COMPUTE:-vk\n//TEST_INPUT: set y = out ubuffer(data=[0 0 0], stride=4)\nRWStructuredBuffer<int> y;\n"


@pytest.fixture
def compiled(tmp_path, vulkan):
    def compiled(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        info = tasks.device(vulkan).info
        (case,) = read_cases(tmp_path / name, ReadContext(tmp_path, info))
        return case, compile_kernel(case.kernel, info.target, 0)

    return compiled


def outputs(case, build):
    return {output.name: output.array for output in tasks.execute(case, build, "vulkan", 60, 2).outputs}


def test_each_timed_launch_starts_from_the_inputs(compiled):
    source = """
//TEST_INPUT: set image = RWTexture2D(format=R32Sint, size=1, content=one)
RWTexture2D<int> image;
[numthreads(1, 1, 1)] void computeMain() { y[0] += 1; image[uint2(0)] = image[uint2(0)] + 1; y[1] = image[uint2(0)]; }"""
    case, build = compiled("a.slang", HEAD + source)
    bound = bind(tasks.resolve(case), build, "vulkan")
    with closing(LoadedCase(tasks.device("vulkan"), build, bound, 60)) as loaded:
        loaded.prepare_timing()
        samples = loaded.time(5)
        guard = next(one.guard for one in bound.plan.allocations if one.name == "y")
        assert loaded.program.memory["y"].read()[guard:-guard].view(np.int32).tolist() == [1, 2, 0]
    assert len(samples) == 5
    assert min(samples) > 0


def test_handles_multisampling_and_unbound_resources(compiled):
    source = """
//TEST_INPUT: set handle = ubuffer(data=[42], stride=4)
uniform StructuredBuffer<int>.Handle handle;
//TEST_INPUT: set samples = Texture2D(size=2, content=one, sampleCount=four)
Texture2DMS<float4> samples;
StructuredBuffer<int> nothing;
[numthreads(1, 1, 1)] void computeMain() {
  y[0] = handle[0];
  y[1] = int(samples.Load(int2(1, 1), 3).z);
  y[2] = nothing[0] + 5;
}"""
    assert outputs(*compiled("a.slang", HEAD + source))["y"].tolist() == [42, 1, 5]


def test_an_array_of_arrays_skips_before_the_driver_sees_it(compiled):
    source = "StructuredBuffer<int> grid[2][2];\n[numthreads(1, 1, 1)] void computeMain() { y[0] = grid[1][1][0]; }"
    with pytest.raises(Unsupported, match="grid an array of arrays"):
        outputs(*compiled("a.slang", HEAD + source))


@pytest.mark.draws
@pytest.mark.parametrize(("semantic", "shades"), [("SV_CullDistance", [7, 9]), ("SV_ClipDistance", [7, 0])])
def test_a_cull_distance_drops_only_whole_triangles(compiled, semantic, shades):
    text = TRIANGLES.replace("SHADE;\n", f"SHADE;\n  float distance : {semantic};\n", 1)
    text = text.replace("  return result;", "  result.distance = -position.x;\n  return result;")
    assert outputs(*compiled("a.test", text))["Picture"][0, :, 0].tolist() == shades


@pytest.mark.draws
def test_a_point_without_a_size_covers_one_pixel_or_skips(compiled, monkeypatch):
    text = TRIANGLES.replace("  RenderTarget:", "  Topology: PointList\n  RenderTarget:")
    start, end = text.index("    Data: [  0, 0,"), text.index("  - {Name: Material")
    case, build = compiled(
        "a.test", f"{text[:start]}    Data: [0.5, 0.5, 0, 7, -0.5, -0.5, 0, 9]\n{text[end:]}"
    )
    assert outputs(case, build)["Picture"][..., 0].tolist() == [[0, 7], [9, 0]]
    context = tasks.device("vulkan")._context
    monkeypatch.setattr(context, "enabled", context.enabled - {"maintenance5"})
    with pytest.raises(
        Unsupported, match="point list needs VK_KHR_maintenance5, which this Vulkan device lacks"
    ):
        outputs(case, build)


def test_a_samplers_bias_moves_the_level(compiled):
    text = (REPOSITORY / "corpus" / "offload" / "sampling.test").read_text(encoding="utf-8")
    probes = outputs(*compiled("a.test", text.replace("Address: Clamp", "Address: Clamp, MipLODBias: 1")))
    assert probes["Probes"].ravel().tolist() == [5, 100, 100, 100]


def test_a_buffer_larger_than_the_staging_buffer_keeps_its_bytes(vulkan):
    from goldendb.backends.vulkan.memory import BufferMemory

    data = np.frombuffer(np.random.default_rng(0).bytes(2**25 + 5), np.uint8)
    with closing(BufferMemory(tasks.device(vulkan)._context, Allocation("b", data.size), ())) as memory:
        memory.write(data)
        assert np.array_equal(memory.read(), data)


def test_a_missing_vertex_attribute_is_named(compiled):
    with pytest.raises(CaseError, match="reads SHADE, but the attributes are POSITION, TINT"):
        outputs(*compiled("a.test", TRIANGLES.replace("Name: SHADE", "Name: TINT")))


@pytest.mark.parametrize(
    ("file", "architecture", "is_advised"),
    [("triangles", "10de-2335", True), ("triangles", "10005-0000", False), ("particles", "10de-2335", False)],
)
def test_only_a_draw_on_nvidia_blames_the_driver_for_a_hang(file, architecture, is_advised):
    device = DeviceInfo("vulkan", architecture, "", "")
    (case,) = read_cases(REPOSITORY / "corpus" / "offload" / f"{file}.test", ReadContext(REPOSITORY, device))
    assert ("NVIDIA's driver" in draw_hang_advice(case.launches, device)) == is_advised


def test_without_a_driver_a_named_backend_says_what_to_install(project):
    project.write("a.test", TRIANGLES)
    process = project.spawn("run", ".", "--backend", "vulkan", env={"VK_DRIVER_FILES": "/absent.json"})
    assert "install-lavapipe" in process.communicate()[0]
    assert process.returncode == 2


def test_a_driver_that_dies_on_a_module_costs_one_case_and_slangpy_is_not_needed(
    project, vulkan, spirv_tools
):
    if "software-device" not in tasks.device(vulkan).info.features:
        pytest.skip("only lavapipe is given invalid SPIR-V")
    for name, entry in (("broken", "nowhere"), ("whole", "main")):
        source = project.write(f"{name}.spvasm", STORE_SEVEN.replace("ENTRY", entry))
        subprocess.run([spirv_tools / "spirv-as", source, "-o", source.with_suffix(".spv")], check=True)
        arguments = 'y = { dtype = "int32", shape = [1], access = "out" }'
        project.write(
            f"{name}.case.toml", f'binary = "{name}.spv"\nentry = "main"\ngrid = [1]\n[args]\n{arguments}'
        )
    hiding = project.write("site/sitecustomize.py", "import sys\nsys.modules['slangpy'] = None").parent
    # With no spirv-val on the PATH, the driver is the first to see the module.
    env = {"PYTHONPATH": os.pathsep.join([str(hiding), str(REPOSITORY)]), "PATH": str(hiding)}
    project.spawn("run", ".", "--backend", "vulkan", "-j", 1, "--json", "runs.json", env=env).communicate()
    broken, whole = json.loads((project.root / "runs.json").read_text())["runs"]
    assert (broken["verdict"], whole["verdict"]) == ("error", "new")
    assert broken["reason"].startswith("the Vulkan driver, while loading the SPIR-V, accessed an illegal")
    assert project.buffer(whole, "y").tolist() == [7]
