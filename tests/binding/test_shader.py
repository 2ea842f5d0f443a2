"""Values reach the parameters that they name, wherever each target puts them."""

import pytest

from goldendb.model.dtypes import describe
from goldendb.model.errors import CaseError
from goldendb.model.plan import Binding

SOURCE = """
struct Knobs { bool on; float2 shift; float2x3 rows; int16_t steps[2]; }
struct Item { float weight; float4 color; }
uniform Knobs knobs;
cbuffer Extra { double big; }
RWStructuredBuffer<Item> items;
RWStructuredBuffer<float> seen;
ConsumeStructuredBuffer<int> queue;

[numthreads(1, 1, 1)] void first(uniform uint8_t small, uniform float3 direction, uniform float* second) {
    seen[0] = float(knobs.on); seen[1] = knobs.shift.y; seen[2] = knobs.rows[1][0]; seen[3] = knobs.steps[1];
    seen[4] = float(big); seen[5] = small + direction.z; seen[6] = *second;
}
[numthreads(2, 1, 1)] void then(uint i : SV_GroupIndex, uniform float3 direction) {
    items[i].color *= items[i].weight + direction.x;
    if (i == 0) seen[7] = queue.Consume();
}
"""
CASE = """
grid = [1]
launches = [{ entry = "first" }, { entry = "then" }]
[args]
big = { dtype = "float64", value = 1e10 }
small = { dtype = "uint8", value = 200 }
direction = { dtype = "float32", value = [1, 0, 0.5] }
second = { address = "pool", offset = 4 }
pool = { dtype = "float32", data = [8, 9] }
items = { dtype = "float32", data = [[1, 1, 2, 3, 4], [2, 1, 2, 3, 4]], access = "inout" }
queue = { dtype = "int32", data = [70, 71, 72] }
"queue.counter" = { dtype = "int32", data = [2], access = "inout" }
seen = { dtype = "float32", shape = [8], access = "out" }
[args.knobs]
dtype = [["steps", "int16", 2], ["rows", "float32", [2, 3]], ["on", "bool"], ["shift", "float32", 2]]
value = { on = true, shift = [1, 2], rows = [[1, 2, 3], [4, 5, 6]], steps = [7, -8] }
"""


def test_a_case_file_need_not_know_the_layout(shaders, shader_backend):
    assert shaders.outputs(shaders.write(SOURCE, CASE), shader_backend) == {
        "seen": [1, 2, 4, -8, 1e10, 200.5, 9, 71],
        "items": [[1, 2, 4, 6, 8], [2, 3, 6, 9, 12]],
        "queue.counter": [1],
    }


def test_bindings_give_each_parameters_place(shaders):
    # CUDA aligns a float2 to 8 bytes and a float4 to 16, and C++ aligns both to 4.
    for backend, shift, item in (("cpu", 4, 20), ("cuda", 8, 32)):
        plan = shaders.bind(shaders.write(SOURCE, CASE), backend).plan
        assert Binding("knobs.shift", "globals", shift, None) in plan.bindings
        assert Binding("second", "first", 16, "pool") in plan.bindings
        assert {allocation.name: allocation.size for allocation in plan.allocations}["items"] == 2 * item


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("small =", "smal =", "no parameter smal. Did you mean 'small'"),
        ('big = { dtype = "float64", value = 1e10 }', "", "Extra.big has no value"),
        ('"float64", value', '"float32", value', 'Write dtype = "float64"'),
        ('"uint8", value = 200', '"int8", value = -1', 'Write dtype = "uint8"'),
        ("[1, 0, 0.5]", "[1, 0]", r"direction, of type .* is given float32\[2\]"),
        ('seen = { dtype = "float32"', 'seen = { dtype = "int32"', "holds float32, but is given int32"),
        ("[[1, 1, 2, 3, 4], [2, 1, 2, 3, 4]]", "[1, 2, 3]", "ends inside an element"),
        ('"queue.counter" =', "#", "needs a counter"),
        ("grid = [1]", "grid = [1]\nblock = [999]", "numthreads"),
        ("small =", '"a b" =', "not the path of a parameter"),
    ],
)
def test_mistakes(shaders, old, new, message):
    with pytest.raises(CaseError, match=message):
        shaders.bind(shaders.write(SOURCE, CASE.replace(old, new)))


TEST = """//TEST:COMPARE_COMPUTE:-cpu
interface IScale { int apply(int x); }
struct Times : IScale { int factor; int apply(int x) { return factor * x; } }
struct Pair { int16_t low; float high; }

//TEST_INPUT: uniform(data=[1 2]):name first
uniform int first, spilled;
//TEST_INPUT: cbuffer(data=[3 4 5 6 7 8]):name short
ConstantBuffer<int2> short;
ConstantBuffer<int2> unset;
//TEST_INPUT: globalExistentialType Times
//TEST_INPUT: set scale = new Times{5}
uniform IScale scale;
//TEST_INPUT: set numbers = out ubuffer(count=4, stride=4)
RWStructuredBuffer<int2> numbers;
//TEST_INPUT: set pairs = out ubuffer(count=2, stride=4)
RWStructuredBuffer<Pair> pairs;
//TEST_INPUT: set notes = ubuffer(data=[0])
RWByteAddressBuffer notes;

[numthreads(1, 1, 1)] void computeMain() {
    numbers[0] = int2(spilled, short.y);
    numbers[1] = int2(unset.x, scale.apply(3));
    pairs[0] = Pair(-1, 0.5);
    notes.Store(0, 1);
}
"""


def test_a_slang_tests_words_spill_and_are_clipped_and_its_outputs_get_types(shaders, backend):
    path = shaders.write(TEST)
    assert shaders.outputs(path, backend) == {"numbers": [[2, 4], [0, 15]], "pairs": [(-1, 0.5)]}
    trial = shaders.bind(path, backend)
    assert describe(trial.case.buffer("pairs").dtype) == "{low: int16, high: float32}"
    assert {allocation.name: allocation.size for allocation in trial.plan.allocations}["*short"] == 8
