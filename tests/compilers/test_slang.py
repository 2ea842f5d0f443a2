"""The corpus, and what compiling a shader gives or refuses."""

from pathlib import Path

import pytest

from goldendb.compilers.slang import library
from goldendb.model.errors import CaseError, Unsupported
from goldendb.worker import compile_timing

CORPUS = Path(__file__).parents[2] / "corpus" / "slang"
TESTS = [
    *CORPUS.glob("*.case.toml"),
    *(path for path in CORPUS.glob("*.slang") if "//TEST" in path.read_text()),
]


def computing(body, flags="", threads=1):
    return f"""//TEST:COMPARE_COMPUTE:-cpu {flags}
//TEST_INPUT: set o = out ubuffer(count={threads}, stride=4)
RWStructuredBuffer<int> o; groupshared int shared_[{threads}];
[numthreads({threads}, 1, 1)] void computeMain(uint i : SV_GroupIndex) {{
{body}
}}"""


@pytest.mark.parametrize("path", sorted(TESTS), ids=lambda path: path.name)
def test_the_corpus_meets_its_expectations(shaders, backend, path):
    trials = shaders.run(path, backend)
    assert trials
    for trial in trials:
        assert trial.case.expectations
        assert trial.findings == ()


def test_a_wrong_result_is_unmet(shaders):
    source = (CORPUS / "histogram.slang").read_text().replace("}}25{{", "}}24{{")
    (trial,) = shaders.run(shaders.write(source))
    assert [(finding.verdict, finding.check) for finding in trial.findings] == [("fail", "expectation")]


def test_a_missing_barrier_is_flaky_on_the_cpu(shaders):
    body = "shared_[i] = 0; GroupMemoryBarrierWithGroupSync(); shared_[i] = 1; o[i] = shared_[63 - i];"
    case = 'entry = "computeMain"\ngrid = [1]\nargs.o = { dtype = "int32", shape = [64], access = "out" }'
    (trial,) = shaders.run(shaders.write(computing(body, threads=64), case))
    assert [finding.verdict for finding in trial.findings] == ["flaky"]


def test_a_load_stays_on_its_side_of_a_barrier(shaders, backend):
    steps = [
        "shared_[i] = i;",
        "int next = shared_[(i + 1) % 4];",
        "shared_[i] = next;",
        "o[i] = shared_[i];",
    ]
    source = computing(" GroupMemoryBarrierWithGroupSync(); ".join(steps), threads=4)
    assert shaders.outputs(shaders.write(source), backend) == {"o": [1, 2, 3, 0]}


def test_wave_operations_skip_on_the_cpu(shaders):
    with pytest.raises(Unsupported, match="uses WaveActiveSum"):
        shaders.bind(shaders.write(computing("o[0] = WaveActiveSum(1);")))


def test_bit_scans_see_all_64_bits_and_a_stage_may_name_the_profile(shaders, backend):
    body = "uint64_t bits = 5ull << (40 + i); o[0] = 100 * firstbithigh(bits) + firstbitlow(bits);"
    assert shaders.outputs(shaders.write(computing(body, "-profile cs_6_0")), backend) == {"o": [4240]}


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        ("o[0] = nothing;", "", "k.slang:5"),
        ("", "-xslang -nonsense", "unknown command-line option '-nonsense'"),
    ],
)
def test_a_compile_error_is_in_the_users_terms(shaders, body, flags, message):
    with pytest.raises(CaseError, match=message) as raised:
        shaders.bind(shaders.write(computing(body, flags)))
    assert "goldendb-" not in str(raised.value)


@pytest.mark.parametrize(
    ("target", "last"), [("cpu/x86_64", ["c++"]), ("cuda/sm_90", ["nvrtc"]), ("vulkan/0-0", [])]
)
def test_a_build_records_its_stages_and_warnings_and_comments_leave_its_code_alone(shaders, target, last):
    first, second = (
        shaders.build(shaders.read(shaders.write(computing(f"{comment}o[0] = 1.5;")))[0].kernel, target)
        for comment in ("", "// A remark.\n")
    )
    assert list(first.seconds) == ["parse", "link", "generate", *last]
    assert "warning" in first.diagnostics
    assert first.machine_code == second.machine_code


def test_timing_slang_alone(shaders):
    kernel = shaders.read(CORPUS / "drift.case.toml")[0].kernel
    assert list(compile_timing.attempt(kernel, "cuda/cuda", None, 60).outcome.seconds) == [
        "parse",
        "link",
        "generate",
    ]


def test_without_slangpy_the_skip_says_what_to_install(monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    with pytest.raises(Unsupported, match=r"pip install .*slangpy=="):
        library.load_slang()
