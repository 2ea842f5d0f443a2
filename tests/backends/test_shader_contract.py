"""What every backend owes a native Slang or HLSL case. One batch runs them all."""

import numpy as np
import pytest
from support import Project

SHADERS = {
    "scene.slang": """
        struct Light { float3 color; StructuredBuffer<float> gains; };
        struct Scene { float ambient; Light lights[2]; ParameterBlock<Light> sun; ConstantBuffer<Light> moon; };
        uniform float exposure;
        ParameterBlock<Scene> scene;
        RWStructuredBuffer<float> y;
        [numthreads(1, 1, 1)] void main(uniform int* far, uniform StructuredBuffer<float> near) {
          float all[] = {exposure, scene.ambient, scene.lights[1].color.z, scene.lights[0].gains[0],
                         scene.lights[1].gains[0], scene.sun.color.y, scene.sun.gains[0], scene.moon.color.x,
                         scene.moon.gains[0], float(far[1]), near[0]};
          for (int i = 0; i < 11; i++) y[i] = all[i];
        }""",
    "steps.hlsl": """
        StructuredBuffer<int> x : register(t0);
        RWStructuredBuffer<int> y : register(u0);
        groupshared int tile[32];
        [numthreads(4, 2, 4)] void mirror(uint3 group : SV_GroupID, uint lane : SV_GroupIndex) {
          uint start = 32 * (2 * group.z + group.y);
          tile[lane] = x[start + lane];
          GroupMemoryBarrierWithGroupSync();
          y[start + lane] = tile[31 - lane];
        }
        [numthreads(32, 1, 1)] void add(uint3 id : SV_DispatchThreadID, uniform int step) { y[id.x] += step; }""",
    "broken.slang": """
        RWStructuredBuffer<int> y;
        uniform int* x;
        uniform int mode;
        [numthreads(4, 1, 1)] void main(uint i : SV_GroupIndex) {
          if (mode == 4) y[i] += 1;
          else if (mode != 1 || i != 2) y[i] = 1;
          if (mode == 0 && i == 0) y[5] = 7;
          if (mode == 2 && i == 0) *(int*)(uint64_t(x) - 4) = 7;
          if (mode == 3 && i == 0) x[1] = 7;
        }""",
    "typo.slang": "RWStructuredBuffer<int> y;\n[numthreads(1, 1, 1)] void main() { y[0] = undeclared; }",
}


def floats(**values):
    return "".join(f'"{name}" = {{ dtype = "float32", value = {value} }}\n' for name, value in values.items())


def light(path, color, gain):
    return floats(**{f"{path}.color": color}) + f'"{path}.gains" = {{ dtype = "float32", data = [{gain}] }}\n'


INTS = 'y = { dtype = "int32", shape = [4], access = "out" }\n'
BROKEN = (
    f'{INTS}x = {{ address = "data" }}\ndata = {{ dtype = "int32", data = [0, 0] }}\n'
    'mode = { dtype = "int32", value = "mode" }\n'
)
CASES = {
    "scene": 'source = "scene.slang"\nentry = "main"\ngrid = 1\n[args]\n'
    + floats(**{"exposure": 1, "scene.ambient": 2})
    + light("scene.lights[0]", [0, 0, 0], 4)
    + light("scene.lights[1]", [0, 0, 3], 5)
    + light("scene.sun", [0, 6, 0], 7)
    + light("scene.moon", [8, 0, 0], 9)
    + """far = { dtype = "int32", data = [0, 10] }
    near = { dtype = "float32", data = [11] }
    y = { dtype = "float32", shape = [11], access = "out" }""",
    "steps": """source = "steps.hlsl"
    launches = [{ entry = "mirror", grid = [1, 2, 2] }, { entry = "add", grid = 4 }, { entry = "add", grid = 1 }]
    [args]
    x = { dtype = "int32", shape = [128], arange = true }
    y = { dtype = "int32", shape = [128], access = "out" }
    step = { dtype = "int32", value = 1000 }""",
    "broken": f'source = "broken.slang"\nentry = "main"\ngrid = 1\nparams.mode = [0, 1, 2, 3, 4, 5]\n[args]\n{BROKEN}',
    "unbound": f'source = "broken.slang"\nentry = "main"\ngrid = 1\n[args]\n{INTS}',
    "typo": f'source = "typo.slang"\nentry = "main"\ngrid = 1\n[args]\n{INTS}',
}


@pytest.fixture(scope="module")
def batch(shader_backend, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("contract"), shader_backend)
    for name, text in (SHADERS | {f"{name}.case.toml": case for name, case in CASES.items()}).items():
        project.write(name, text)
    return project, project.run("-j", 1)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("scene", np.arange(1, 12)),
        ("steps", np.arange(128).reshape(4, 32)[:, ::-1].ravel() + 1000 + 1000 * (np.arange(128) < 32)),
        ("broken[mode=5]", np.ones(4)),
    ],
)
def test_values(batch, case, expected):
    project, result = batch
    assert result[case]["verdict"] == "new", result[case]["reason"]
    assert result[case]["seconds"] > 0
    assert project.buffer(result[case], "y").tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("case", "verdict", "message"),
    [
        ("broken[mode=0]", "fail", "y: written past its end"),
        ("broken[mode=1]", "fail", "y: 1 of 4 elements were never written, first y[2]"),
        ("broken[mode=2]", "fail", "data: written before its start"),
        ("broken[mode=3]", "fail", "data: an `in` buffer was changed"),
        ("broken[mode=4]", "fail", "depends on memory that nothing set"),
        ("unbound", "error", "x, mode has no value"),
        ("typo", "error", "typo.slang:2"),
    ],
)
def test_broken_kernels(batch, case, verdict, message):
    run = batch[1][case]
    assert (run["verdict"], message in run["reason"]) == (verdict, True), run["reason"]


def test_an_edit_is_a_diff(batch):
    project, result = batch
    assert project.cli("approve", result["steps"]["id"], result["scene"]["id"]).status == 0
    project.edit("steps.hlsl", "+= step", "-= step")
    again = project.run("steps.case.toml", "scene.case.toml", "-j", 1)
    assert (again["steps"]["verdict"], again["scene"]["verdict"]) == ("diff", "pass")
