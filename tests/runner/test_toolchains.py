"""Choosing a compiler, and comparing two."""

import json
import math
import shutil

import pytest
from fixtures.versions import CASE, add_shader, add_toolchains

from goldendb.compare.speed import overall
from goldendb.model.case import Unchecked
from goldendb.report.coverage import unchecked_lines

RIGHT = [0, 1, 2, 3]
GLSL = """#version 450
    layout(local_size_x = 4) in;
    layout(binding = 0) buffer Y { int y[]; };
    void main() { y[gl_LocalInvocationIndex] = 5; }
"""


def test_two_toolchains_are_compared_without_goldens(project, vulkan):
    project.backend = vulkan
    add_toolchains(project, 2)
    add_shader(project, "same", "y[i] = i;")
    add_shader(project, "moved", "y[i] = i + V;")
    add_shader(project, "refused", "\n#if V == 2\noops();\n#endif\ny[i] = i;")
    add_shader(project, "fixed", "\n#if V == 1\noops();\n#endif\ny[i] = i;", RIGHT)
    add_shader(project, "unvouched", "\n#if V == 1\noops();\n#endif\ny[i] = i;")
    add_shader(project, "wrong", "y[i] = 7;", RIGHT)
    add_shader(project, "excused", "y[i] = i + V - 1;", RIGHT)
    case = project.root / "excused.case.toml"
    case.write_text(f'xfail = "long ago"\n{case.read_text()}')
    project.add_scale()
    options = "--toolchain", "v2", "--against-toolchain", "v1", "--no-timing"

    result = project.run(*options)
    verdicts = {run["case"].partition(".")[0]: run["verdict"] for run in result.runs}
    assert verdicts == {
        "same": "pass",
        "moved": "diff",
        "refused": "error",
        "fixed": "new",
        "unvouched": "error",
        "wrong": "fail",
        "excused": "diff",
        "scale": "skip",
    }
    assert "Of 4 compared, the outputs changed in 2 and the machine code in 2." in result.output
    assert "Failures: 2 only with the new toolchain, 2 only with the old, 1 with both." in result.output
    assert {(run["seconds"], run["speed"], run["compile_speed"]) for run in result.runs} == {(None,) * 3}
    assert list(project.buffer({"id": result["moved"]["golden"]}, "y")) == [1, 2, 3, 4]
    for name in ("moved", "refused"):
        why = project.cli("explain", result[name]["id"]).output
        assert "-DV=1" in why and "-DV=2" in why
    triage = project.cli("triage").output
    assert "Why:  it fails with both toolchains" in triage
    assert "cannot be compared\n  Why:  the old toolchain fails" in triage

    alone = project.cli("run", "fixed.case.toml", *options, "--junit", "out.xml")
    assert (alone.status, 'errors="1"' in (project.root / "out.xml").read_text()) == (2, True)
    with project.open() as database:
        assert database.run_all(
            project.root / "same.case.toml", toolchain="v2", against_toolchain="v1", timing=False
        )
        # An old compiler that gives nothing at all must not look like agreement.
        assert not database.run_all(project.root / "fixed.case.toml", toolchain="v2", against_toolchain="v1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--toolchain", "host=/no/such/g++"], "host=/no/such/g++ cannot be used"),
        (["--against-toolchain", "host=/no/such/g++"], "host=/no/such/g++ cannot be used"),
        (["--toolchain", "host="], "has no path"),
        (["--toolchain", ""], "unknown toolchain"),
        (["--toolchain", "gcc=/usr/bin/g++"], "unknown kind of toolchain"),
        (["--toolchain", "clang=/bin/true"], "does not build for cpu"),
        (["--toolchain", "host", "--against-toolchain", "slangc"], "cannot be compared"),
        (["--against", "HEAD", "--against-toolchain", "host"], "cannot be used together"),
    ],
)
def test_a_toolchain_that_cannot_serve_stops_the_batch(project, options, message):
    project.add_scale()
    result = project.run(*options)
    assert (result.status, result.runs) == (2, [])
    assert message in result.output


def test_a_slower_compiler_fails_the_batch(project, vulkan, glslang):
    """Both hand out the same SPIR-V, and the second waits first, so their times differ many times over."""
    source = project.write("k.comp", GLSL)
    project.write("k.case.toml", CASE.format("k", "").replace(".slang", ".comp").replace('"k"', '"main"'))
    spirv = source.with_suffix(".spv")
    crash = f"[ -e {spirv}.once ] && kill -SEGV $$; touch {spirv}.once"
    for name, pause in (("quick", ""), ("slow", "sleep 0.15"), ("frail", crash)):
        script = f"""\
            #!/bin/sh
            [ "$1" = --version ] && echo {name} && exit
            [ -e {spirv} ] || {glslang} -V {source} -o {spirv}
            {pause}
            for last; do :; done; cp {spirv} "$last"
        """
        project.write(name, script).chmod(0o755)
    result = project.run(
        "--backend", vulkan, "--toolchain", "glslang=slow", "--against-toolchain", "glslang=quick"
    )
    run = result.only
    assert (result.status, run["verdict"], run["speed"], run["compile_speed"]) == (
        1,
        "pass",
        "same",
        "slower",
    )
    assert "compile time slower" in project.cli("triage").output
    frail = project.run(
        "--backend", vulkan, "--toolchain", "glslang=frail", "--against-toolchain", "glslang=quick"
    )
    assert (frail.status, "failed while they were timed" in frail.only["reason"]) == (1, True)


def test_the_mean_over_cases_shows_what_each_cannot():
    """Twenty ratios around 1.06. The interval is that of Student's t with the next lower count in the table."""
    ratios = [1.06 * math.exp(0.02 * sign) for sign in (1, -1) * 10]
    mean = overall(ratios)
    assert (mean.ratio, mean.verdict(3)) == (pytest.approx(1.06), "slower")
    assert mean.high == pytest.approx(1.06 * math.exp(2.947 * 0.02 / math.sqrt(19)))
    assert overall(ratios[:3]) is None


def test_compile_times_cuda_with_each_kind(project):
    project.add_scale()
    kinds = {"nvrtc": "compile/sm_80", f"host={shutil.which('g++') or 'c++'}": "compile/cpp"}
    for toolchain, target in kinds.items():
        options = "--toolchain", toolchain, "--arch", "sm_80", "--repeat", 2, "--json", "out.json"
        result = project.cli("compile", "scale.case.toml", *options)
        (run,) = json.loads((project.root / "out.json").read_text())["runs"]
        assert (result.status, run["verdict"], run["target"]) == (0, "pass", target), result.output
    result = project.cli("compile", "scale.case.toml", "--target", "spirv")
    assert (result.status, "CUDA C++ cannot be compiled to spirv" in result.output) == (2, True)


def test_unchecked_parts_are_counted_and_named():
    parts = [Unchecked("a", 3, "SIMPLE line", "r"), *[Unchecked("b", 0, "file without a test", "s")] * 2]
    assert list(unchecked_lines(parts, False)) == [
        "Not checked: 2 files without a test, 1 SIMPLE line. To list them, add --unchecked"
    ]
    assert list(unchecked_lines(parts, True))[1:3] == ["  a:3: SIMPLE line: r", "  b: file without a test: s"]


def test_a_compiler_that_writes_nothing_is_blamed(project):
    project.add_scale()
    project.write("goldendb.toml", '[toolchains.idle]\nkind = "host"\npath = "./idle"')
    script = f'#!/bin/sh\ncase "$*" in *kernel.ii*) exit 0;; esac\nexec {shutil.which("g++")} "$@"\n'
    project.write("idle", script).chmod(0o755)
    run = project.run("--toolchain", "idle").only
    assert (run["verdict"], "wrote nothing" in run["reason"]) == ("error", True), run["reason"]
