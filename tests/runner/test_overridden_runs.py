"""The verdicts of cases under overrides and lists of expected failures."""

import pytest
from fixtures.samples import OFFLOAD_TEST

SHADER = """
    //TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
    //TEST_INPUT:ubuffer(data=[0], stride=4):out,name=real
    //TEST_INPUT:ubuffer(data=[0], stride=4):out,name=whole
    RWStructuredBuffer<float> real;
    RWStructuredBuffer<int> whole;
    #ifndef REAL
    #define REAL 2.0
    #endif
    #ifndef WHOLE
    #define WHOLE 7
    #endif
    [numthreads(1, 1, 1)] void computeMain() { real[0] = REAL; whole[0] = WHOLE; }
    // CHECK: 2.0000
"""


def override(project, *tables):
    project.write("goldendb.toml", "".join(f"[[overrides]]\n{table}\n" for table in tables))


def test_a_tolerance_is_for_floats_and_for_the_golden(project):
    pytest.importorskip("slangpy")
    project.write("a.slang", SHADER)
    assert project.cli("approve", project.run("--no-timing").only["id"]).status == 0

    def run(tolerance, *options):
        override(project, f'cases = "*.slang"\ntolerance = {tolerance}\noptions = {list(options)}')
        return project.run("--no-timing")

    moved = "-DREAL=2.0000002", "-DWHOLE=8"
    result = run("{ ulp = 1 }", *moved)
    assert [m["buffer"] for m in result.only["messages"] if m["verdict"] == "diff"] == ["whole"]
    assert "whole holds int32, and an override loosens integers only by an atol" in result.output
    assert run("{ atol = 1 }", *moved).only["verdict"] == "pass"
    result = run("{ atol = 1 }", "-DREAL=2.5")
    assert result.only["findings"] == ["fail"]
    assert "does not loosen what the test itself expects" in result.output


def test_xfail_covers_a_compile_error_but_not_what_keeps_a_case_from_being_judged(project):
    project.add_scale()
    case = (project.root / "scale.case.toml").read_text()
    for name in ("fixed", "stale"):
        project.write(f"{name}.case.toml", case)
    project.run("fixed.case.toml", "stale.case.toml", "--no-timing")
    project.cli("approve", "--new")
    project.edit("stale.case.toml", "value = 2", "value = 3")
    project.write("unread.case.toml", "source = ")
    project.write("known.txt", "fixed.case.toml # issue 7\nstale.case.toml[n=9]\ngone.case.toml\n")
    override(
        project,
        'cases = ["s*", "unread*", "kernels/*"]\nxfail = "issue 8"',
        'cases = "scale.case.toml"\noptions = ["-Dscale=+"]',
    )
    result = project.run("--expected-failures", "known.txt", "--no-timing")
    verdicts = [result[name]["verdict"] for name in ("scale", "stale", "unread", "fixed")]
    assert verdicts == ["xfail", "stale", "error", "xpass"]
    assert result["scale"]["reason"].startswith("issue 8 (override 1 of goldendb.toml): ")
    assert "issue 7" in result["fixed"]["reason"]
    assert result["fixed"]["reason"].endswith("Take it out of known.txt:1")
    assert (
        "no file matches gone.case.toml (known.txt:3), kernels/* (override 1 of goldendb.toml)."
        in result.output
    )
    assert "none of its cases matches stale.case.toml[n=9] (known.txt:2)\n" in result.output
    assert project.run("--expected-failures", "absent.txt").status == 2

    without_compiler = project.spawn("run", "scale.case.toml", "--backend", "cpu", env={"CXX": "/bin/false"})
    assert "xfail" not in without_compiler.communicate()[0]
    assert without_compiler.returncode


def test_a_revision_is_built_with_its_own_options(project):
    project.add_scale()
    project.edit("scale.cu", "+ 1", "+ OFFSET")
    project.git("init")
    project.git("add", "scale.cu", "scale.case.toml")
    project.git("commit", "-m", "Start")
    override(project, 'cases = "*"\noptions = ["-DOFFSET=1"]')
    arguments = "--against", "HEAD", "--no-timing"
    assert project.run(*arguments).only["verdict"] == "pass"  # git does not track the settings
    project.commit()
    override(project, 'cases = "*"\noptions = ["-DOFFSET=2"]')
    assert project.run(*arguments).only["verdict"] == "diff"
    override(project, 'cases = "*"\noptions = ["-DOFFSET=2"]\ntolerance = { atol = 1 }')
    assert project.run(*arguments).only["verdict"] == "pass"


def test_options_reach_the_compile_line_of_an_offload_test(project, vulkan, clang):
    project.write("t/a.test", OFFLOAD_TEST.replace("hlsl\n", 'hlsl\n    #include "value.h"\n', 1))
    project.write("common/value.h", "#define VALUE (40 + EXTRA)\n")
    override(project, 'cases = "t"\noptions = ["-I", "common", "-DEXTRA=2"]')
    for toolchain in ([], ["--toolchain", f"clang={clang}"]):
        result = project.run("--backend", "vulkan", "--no-timing", *toolchain)
        assert result.only["verdict"] == "new", result.output
        assert project.buffer(result.only, "V").tolist() == [42]


def test_a_tests_own_xfail_does_not_excuse_a_diff_once_its_results_are_met(project, vulkan):
    project.backend = vulkan
    text = """
        #--- source.hlsl
        RWStructuredBuffer<int> V : register(u0);
        [numthreads(1, 1, 1)] void main() { V[0] = 2; V[1] = 5; }
        #--- pipeline.yaml
        Shaders: [{Stage: Compute, Entry: main}]
        Buffers: [{Name: V, Format: Int32, Stride: 4, Data: [0, 0]}]
        DescriptorSets: [{Resources: [{Name: V, Kind: RWStructuredBuffer, DirectXBinding: {Register: 0, Space: 0}}]}]
        #--- end
        # RUN: split-file %s %t
        # RUN: %dxc_target -T cs_6_0 -Fo %t.o %t/source.hlsl
        # RUN: %offloader %t/pipeline.yaml %t.o | FileCheck %s
        # CHECK: Data: [ 2,
    """
    project.write("a.test", text)
    project.cli("approve", project.run("--no-timing").only["id"])
    project.edit("a.test", "V[1] = 5", "V[1] = 6")
    project.edit("a.test", "#--- end", "#--- end\n# XFAIL: *")
    assert project.run("--no-timing").only["verdict"] == "diff"
    project.edit("a.test", "V[0] = 2", "V[0] = 3")
    assert project.run("--no-timing").only["verdict"] == "xfail"
