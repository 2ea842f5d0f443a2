"""SPIR-V from outside binds by what the module says. Every expected value is worked out by hand."""

import subprocess

import pytest

from goldendb.formats.native.shader_declarations import declared_parameters
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError, Unsupported
from goldendb.worker import tasks
from goldendb.worker.binaries import select_image

GLSL = """#version 460
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_buffer_reference : require
#include "item.glsl"
layout(local_size_x_id = 7) in;
layout(constant_id = 2) const float BIAS = 1;
layout(constant_id = 3) const bool FLAG = false;
layout(buffer_reference) buffer Pool { vec3 at[]; };
layout(set = 1, binding = 3) readonly buffer Items { Item data[]; } items;
layout(binding = 0) buffer Seen { float seen[]; };
layout(binding = 0) buffer Bits { uint bits[]; };
layout(binding = 1) buffer Queue { uint count; vec2 slots[]; } queue;
layout(binding = 2) uniform Knobs { bool on; mat2x3 columns; layout(row_major) mat2x3 rows; float steps[2]; };
layout(binding = 4) uniform Weights { float w[3]; } weights;
layout(binding = 5) uniform sampler2D picture;
layout(binding = 6, r32i) uniform writeonly iimage2D canvas;
layout(binding = 7) uniform samplerBuffer texels;
layout(binding = 8) readonly buffer Part { float data[]; } parts[2];
layout(push_constant) uniform Pushed { int n; Pool pool; } pushed;
void main() {
    if (gl_LocalInvocationIndex != 0) return;
    seen[0] = items.data[1].place.z * items.data[1].mass; seen[1] = on ? columns[1][0] : 0; seen[2] = rows[1][0];
    seen[3] = steps[1]; seen[4] = weights.w[2]; seen[5] = BIAS + (FLAG ? SHIFT : 0); seen[6] = gl_WorkGroupSize.x;
    seen[7] = pushed.n + pushed.pool.at[1].y; seen[8] = textureLod(picture, vec2(0.5), 0).x;
    seen[9] = texelFetch(texels, 1).y; seen[10] = parts[1].data[0]; bits[11] = 0x40000000;
    queue.slots[queue.count++] = vec2(queue.slots.length(), 9);
    imageStore(canvas, ivec2(0), ivec4(-5));
}
"""
QUEUE = '[["count", "uint32"], ["slots", "float32", [2, 2]]]'
SWAPPED = '[["place", "float32", 3], ["mass", "float32"]]'
GLSL_ARGUMENTS = {
    "items": '{ dtype = "float32", data = [[1, 0, 0, 0], [2, 3, 4, 5]] }',
    "seen": '{ dtype = "float32", shape = [12], access = "out" }',
    "queue": f'{{ dtype = {QUEUE}, data = [[1, [[1, 2], [3, 4]]]], access = "inout" }}',
    "on": '{ dtype = "bool", value = true }',
    "columns": '{ dtype = "float32", value = [[1, 2, 3], [4, 5, 6]] }',
    "rows": '{ dtype = "float32", value = [[11, 12, 13], [14, 15, 16]] }',
    "Knobs.steps": '{ dtype = "float32", value = [7, 8] }',
    "weights": '{ dtype = "float32", data = [21, 22, 23] }',
    "BIAS": '{ dtype = "float32", value = 0.5 }',
    "constant3": '{ dtype = "bool", value = true }',
    "pushed.n": '{ dtype = "int32", value = -3 }',
    "pushed.pool": '{ address = "memory" }',
    "memory": '{ dtype = "float32", data = [[0, 30, 0], [0, 40, 0]] }',
    "picture": '{ dtype = "float32", data = [2, 4], texture = { size = [2, 1] } }',
    "canvas": '{ dtype = "int32", shape = [1], access = "out", texture = { size = [1, 1] } }',
    "texels": '{ dtype = "float32", data = [[1, 2], [3, 44]] }',
    "parts[0]": '{ dtype = "float32", data = [50] }',
    "parts[1].data": '{ dtype = "float32", data = [51] }',
}
FLOATS = '{ dtype = "float32", data = [1, 2, 3, 4] }'


class Shader:
    """Compiled once, and bound to many sets of arguments."""

    def __init__(self, shaders, head, arguments, spec=None):
        self.shaders, self.head, self.arguments = shaders, head, arguments
        kernel = self.case({}).kernel
        is_built = head.startswith("binary")
        self.build = (
            select_image(kernel, "vulkan")[1]
            if is_built
            else tasks.compile_kernel(kernel, "vulkan/any", 0, spec)
        )

    def case(self, changes):
        lines = [f'"{name}" = {value}' for name, value in (self.arguments | changes).items() if value]
        (path := self.shaders.folder / "k.case.toml").write_text(
            "\n".join([self.head, "grid = [1]", "[args]", *lines])
        )
        return self.shaders.read(path, "vulkan")[0]

    def outputs(self):
        trial = tasks.execute(self.case({}), self.build, "vulkan", 60, 2, timed=False)
        assert trial.findings == ()
        return {output.name: output.array for output in trial.outputs}

    def refusal(self, changes):
        with pytest.raises((CaseError, Unsupported)) as caught:
            tasks.bind_only(self.case(changes), self.build, "vulkan")
        return str(caught.value)


def test_glsl_binds_every_kind_of_parameter_and_no_wrong_one(shaders, glslang, vulkan):
    (shaders.folder / "k.comp").write_text(GLSL)
    (shaders.folder / "inc").mkdir()
    (shaders.folder / "inc/item.glsl").write_text("struct Item { float mass; vec3 place; };\n")
    head = 'source = "k.comp"\nentry = "main"\nblock = [6]\noptions = ["-DSHIFT=100", "-Iinc"]'
    shader = Shader(shaders, head, GLSL_ARGUMENTS)
    outputs = shader.outputs()
    assert outputs["seen"].tolist() == [10, 4, 14, 8, 23, 100.5, 6, 37, 3, 44, 51, 2]
    assert (outputs["queue"]["count"].tolist(), outputs["queue"]["slots"].tolist()) == (
        [2],
        [[[1, 2], [2, 9]]],
    )
    assert outputs["canvas"].tolist() == [-5]

    for changes, message in [
        ({"itemz": FLOATS}, "no parameter itemz. Did you mean 'items'?"),
        ({"BIAS": None, "BIASS": '{ dtype = "float32", value = 1 }'}, "Did you mean 'BIAS'?"),
        ({"SHIFT": '{ dtype = "int32", value = 1 }'}, "no parameter SHIFT"),
        ({"on": None, "parts[0]": None}, "Knobs.on, parts[0] has no value"),
        ({"items": '{ dtype = "int32", data = [1, 2, 3, 4] }'}, "but is given int32"),
        ({"items": '{ dtype = "float32", value = 1 }'}, "is a buffer, but is given a `value`"),
        ({"items": None, "data": FLOATS}, "data could mean items.data or parts.data"),
        ({"bits": '{ dtype = "uint32", data = [1] }'}, "seen and bits are both at binding 0 of set 0"),
        ({"set1.binding3": FLOATS}, "items and set1.binding3 are one parameter"),
        (
            {"queue": '{ dtype = "uint32", data = [1, 2] }'},
            "a header of 1 numbers and then 2 for each of slots",
        ),
        ({"queue": None, "queue.slots": FLOATS}, "Give queue one buffer"),
        ({"weights": '{ dtype = "float32", data = [1, 2] }'}, "ends inside an element"),
        ({"memory": '{ dtype = "int32", data = [1, 2, 3] }'}, "but is given int32"),
        ({"Knobs": FLOATS}, "Knobs"),
        ({"pushed": FLOATS}, "holds push constants"),
        ({"BIAS": FLOATS}, "specialization constant 2"),
        ({"constant7": '{ dtype = "uint32", value = 5 }'}, "a workgroup of [5, 1, 1]"),
        ({"canvas": GLSL_ARGUMENTS["canvas"].replace("int32", "int16")}, "R32Sint, but is given R16Sint"),
        ({"picture": GLSL_ARGUMENTS["picture"].replace("float32", "int32")}, "holds float32"),
        ({"texels": FLOATS}, "the number of channels"),
        ({"items": f"{{ dtype = {SWAPPED}, shape = [2], fill = 0 }}"}, "in the shader's order"),
        ({"weights": '{ dtype = "float32", shape = [12], arange = true }'}, "Leave out the padding"),
        ({"items": '{ dtype = "float32", shape = [4, 7], arange = true }'}, "Leave out the padding"),
        ({"steps[1]": '{ dtype = "float32", value = 1 }'}, "Knobs.steps[1] is given twice"),
    ]:
        assert message in shader.refusal(changes), changes


def test_lengths_follow_their_constants_and_shadows_are_refused(shaders, glslang, vulkan):
    (shaders.folder / "k.comp").write_text("""#version 460
        layout(constant_id = 0) const int N = 1;
        layout(binding = 0) buffer Part { float data[]; } parts[N];
        #ifdef KIND
        layout(binding = 1) uniform KIND picture;
        #endif
        void main() { parts[N - 1].data[0] = 7; }
    """)
    arguments = {"N": '{ dtype = "int32", value = 2 }', "parts[0]": FLOATS}
    arguments["parts[1]"] = '{ dtype = "float32", shape = [1], access = "out" }'
    shader = Shader(shaders, head := 'source = "k.comp"\nentry = "main"', arguments)
    assert shader.outputs()["parts[1]"].tolist() == [7]
    assert "parts[2] has no value" in shader.refusal({"N": '{ dtype = "int32", value = 3 }'})
    for kind, message in {"sampler2DShadow": "format depth", "sampler2DMS": "multisampled"}.items():
        shader = Shader(shaders, f'{head}\noptions = ["-DKIND={kind}"]', arguments)
        assert message in shader.refusal({"picture": GLSL_ARGUMENTS["picture"]})


HLSL = """
struct Item { float4 place; int mass; };
struct Pushed { uint k; float z; };
StructuredBuffer<Item> items;
StructuredBuffer<float> unused;
RWStructuredBuffer<float> seen;
RWStructuredBuffer<int> list;
cbuffer Knobs { int shift; float4 color; bool on; float steps[2]; };
[[vk::push_constant]] Pushed pushed;
[[vk::constant_id(3)]] const uint TIMES = 1;
[numthreads(1, 1, 1)] void main() {
    float local = 1;
    seen[0] = items[1].mass; seen[1] = shift * steps[1]; seen[2] = on ? color.y : local; seen[3] = pushed.z * TIMES;
    list[list.IncrementCounter()] = 7;
}
"""
HLSL_ARGUMENTS = {
    "items": '{ dtype = [["place", "float32", 4], ["mass", "int32"]], data = [[[0, 0, 0, 0], 1], [[0, 0, 0, 0], -6]] }',
    "unused": FLOATS,
    "seen": '{ dtype = "float32", shape = [4], access = "out" }',
    "list": '{ dtype = "int32", data = [0, 0], access = "inout" }',
    "list.counter": '{ dtype = "int32", data = [1], access = "inout" }',
    "shift": '{ dtype = "int32", value = -2 }',
    "steps": '{ dtype = "float32", value = [1, 8] }',
    "color": '{ dtype = "float32", value = [1, 2, 3, 4] }',
    "on": '{ dtype = "bool", value = true }',
    "pushed": '{ dtype = [["z", "float32"], ["k", "uint32"]], value = { z = 1.5, k = 0 } }',
    "TIMES": '{ dtype = "uint32", value = 4 }',
}


@pytest.mark.parametrize("kind", ["clang", "slangc"])
def test_one_case_file_serves_clang_and_slang(shaders, vulkan, kind, request):
    (shaders.folder / "k.hlsl").write_text(HLSL)
    spec = ToolchainSpec(kind, str(request.getfixturevalue(kind))) if kind == "clang" else None
    arguments = HLSL_ARGUMENTS if spec else {k: v for k, v in HLSL_ARGUMENTS.items() if k != "list.counter"}
    if not spec:  # Slang has no IncrementCounter for Vulkan
        (shaders.folder / "k.hlsl").write_text(HLSL.replace("list.IncrementCounter()", "1"))
    shader = Shader(shaders, 'source = "k.hlsl"\nentry = "main"', arguments, spec)
    outputs = {name: array.tolist() for name, array in shader.outputs().items()}
    assert outputs == {"seen": [-6, -16, 2, 6], "list": [0, 7]} | ({"list.counter": [2]} if spec else {})
    assert "Did you mean 'unused'?" in shader.refusal({"unused": None, "unusd": FLOATS})
    assert "no parameter local" in shader.refusal({"local": FLOATS})
    assert "Knobs.shift has no value" in shader.refusal({"shift": None})


def test_a_constant_buffer_keeps_the_buffer_that_it_is_given(shaders, vulkan):
    source = """struct K { float4 v; }; ConstantBuffer<K> k; RWStructuredBuffer<float> y;
    [numthreads(1, 1, 1)] void main() { y[0] = k.v.z; }"""
    case = f'entry = "main"\ngrid = [1]\n[args]\nk = {FLOATS}\ny = {{ dtype = "float32", shape = [1], access = "out" }}'
    assert shaders.outputs(shaders.write(source, case), "vulkan") == {"y": [3]}


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])  # the first has BufferBlock and WorkgroupSize
def test_a_stripped_module_binds_by_set_and_binding(shaders, glslang, vulkan, target):
    (shaders.folder / "k.comp").write_text("""#version 450
        layout(local_size_x = 2, local_size_y_id = 4) in;
        layout(set = 2, binding = 1) buffer Y { uint y[]; };
        layout(push_constant) uniform P { uint a, b; };
        void main() { y[gl_LocalInvocationIndex] = a * gl_LocalInvocationIndex + b; }""")
    subprocess.run(
        [glslang, "-g0", "--target-env", target, "k.comp", "-o", "k.spv"], cwd=shaders.folder, check=True
    )
    arguments = {
        "set2.binding1": '{ dtype = "uint32", shape = [4], access = "out" }',
        "push_constants[0]": '{ dtype = "uint32", value = 10 }',
        "push_constants[1]": '{ dtype = "uint32", value = 1 }',
        "constant4": '{ dtype = "uint32", value = 2 }',
    }
    shader = Shader(shaders, 'binary = "k.spv"\nentry = "main"\nblock = [2, 2]', arguments)
    assert shader.outputs()["set2.binding1"].tolist() == [1, 11, 21, 31]
    assert "set2.binding1" in shader.refusal({"y": FLOATS})
    assert "push_constants[1] has no value" in shader.refusal({"push_constants[1]": None})


def test_members_that_are_in_doubt_get_no_names():
    declared = declared_parameters(
        [
            """struct S { float a, b[2]; int f() { return 1; } }; static int mine; float helper(float x);
            cbuffer Plain : register(b0) { S s; static const int k = 1; row_major float2x2 m; }
            cbuffer Moved { float c : packoffset(c1); float d : packoffset(c0); };
            cbuffer Either { float e;
            #if WIDE
              float f;
            #endif
            };
            Texture2D<float4> pictures[2] : register(t0, space1); // RWBuffer<int> gone;
            """
        ],
        is_glsl=False,
    )
    names = {one.name: [(m.name, [n.name for n in m.members]) for m in one.members] for one in declared}
    assert names == {"Plain": [("s", ["a", "b"]), ("m", [])], "Moved": [], "Either": [], "pictures": []}
