"""What is said of a compiler that fails, and of its SPIR-V. The faulty ones are the real glslang behind a script."""

import os
import re
import shlex
import struct
import subprocess

import pytest
from support import REPOSITORY

from goldendb.compilers import spirv_tools as tools
from goldendb.model.blob import Blob
from goldendb.model.kernel import Kernel
from goldendb.triage import layers
from goldendb.triage.code import renumbered
from goldendb.triage.edits import unified

SOURCE = """#version 450
layout(local_size_x = 2) in;
layout(binding = 0) buffer Y { int y[]; };
void main() { y[gl_LocalInvocationIndex] = 5 - int(gl_LocalInvocationIndex); }
"""
CASE = 'source = "{}.comp"\nentry = "main"\ngrid = [1]\n{}\n[args]\ny = {{ dtype = "int32", shape = [2], access = "out" }}'
FAULTY = """#!/bin/sh
case "$*" in
  *crash*) kill -SEGV $$;;
  *refuse*) echo "ERROR: refuse.comp:1: no"; exit 2;;
esac
{glslang} "$@" || exit
case "$*" in
  *invalid*) edit='/OpDecorate.*ArrayStride/d';;
  *wrong*) edit='s/OpISub/OpIAdd/';;
  *) exit;;
esac
spirv-dis goldendb-0.spv | sed "$edit" > edited && spirv-as --target-env vulkan1.3 edited -o goldendb-0.spv
"""


def test_a_faulty_compiler_is_blamed(project, vulkan, glslang, spirv_tools, tmp_path_factory):
    project.backend = "vulkan"
    for name in ("crash1", "crash2", "refuse", "invalid", "invalid-known", "wrong"):
        project.write(f"{name}.comp", SOURCE)
        project.write(f"{name}.case.toml", CASE.format(name, ""))
    good = project.run("--no-timing")
    assert project.cli("approve", "--all").status == 0
    project.write("invalid-known.case.toml", CASE.format("invalid-known", 'xfail = "a known bug"'))
    faulty = project.write("faulty", FAULTY.format(glslang=glslang))
    faulty.chmod(0o755)
    result = project.run("--no-timing", "--toolchain", f"glslang={faulty}")
    assert [
        result[name]["verdict"] for name in ("crash1", "refuse", "invalid", "invalid-known", "wrong")
    ] == [
        *["error"] * 3,
        "xfail",
        "diff",
    ]

    groups = re.findall(r"Group \d: (.*)\n.*Why: +(.*)", project.cli("triage").output)
    assert [title for title, _ in groups[:3]] == [
        "2 error, the compiler crashed",
        "1 error, the compiler wrote invalid SPIR-V",
        "1 error, the compiler newly refuses it",
    ]
    assert all(re.fullmatch(r"another build of glslang [\d.]+ \(#\w+ to #\w+\)", why) for _, why in groups)
    blame = (
        r"the compiler is at fault: glslang \S+ (#\w+) crashed on the source that glslang \S+ (#\w+) compiled"
    )
    new, old = re.search(blame, project.cli("explain", result["crash1"]["id"]).output).groups()
    assert new != old and old in project.cli("show", good["crash1"]["id"]).output

    assert "OpISub" in project.cli("show", good["wrong"]["id"], "--generated").output
    explained = project.cli("explain", result["wrong"]["id"], "--generated").output
    assert re.findall(r"^  ([-+])%\d+ = (\w+)", explained, re.M) == [("-", "OpISub"), ("+", "OpIAdd")]

    # Someone without goldendb sees the crash, and gets the same bytes from a compile that ended.
    folders = {name: tmp_path_factory.mktemp("repro") for name in ("crash1", "wrong")}
    said = {name: project.cli("repro", result[name]["id"], "-o", folders[name]).output for name in folders}
    assert subprocess.run(["sh", folders["crash1"] / "compile.sh"], capture_output=True).returncode == 139
    subprocess.run(["sh", folders["wrong"] / "compile.sh"], check=True)
    assert (folders["wrong"] / "goldendb-0.spv").read_bytes() == (
        folders["wrong"] / "binary/module-0.spv"
    ).read_bytes()
    assert shlex.split(said["wrong"])[-2:] == ["--toolchain", f"glslang={faulty}"]
    replayed = project.cli("replay", good["wrong"]["id"], "--toolchain", f"glslang={faulty}")
    assert replayed.status == 1 and "The outputs differ" in replayed.output

    # The compiler is not blamed for refusing an edited source.
    project.edit("refuse.comp", "5 -", "5 - -")
    edited = project.run("refuse.case.toml", "--toolchain", f"glslang={faulty}").only
    assert "compiler is at fault" not in project.cli("explain", edited["id"]).output

    timed = project.cli("compile", "crash1.case.toml", "--toolchain", f"glslang={faulty}").output
    run_id = re.search(r"^error +(\w+)", timed, re.M)[1]
    assert f"{new} crashed on it" in project.cli("explain", run_id).output


def test_a_compiler_that_hangs_costs_one_case(project, vulkan, glslang, monkeypatch):
    project.write("hang.comp", SOURCE)
    project.write("hang.case.toml", CASE.format("hang", ""))
    hanging = project.write(
        "hanging", f'#!/bin/sh\ncase "$*" in *hang.comp*) sleep 600;; esac\nexec {glslang} "$@"'
    )
    hanging.chmod(0o755)
    # Workers import this at their start, and -j 2 gets new ones.
    project.write(
        "site/sitecustomize.py",
        "from goldendb.worker import supervision\nsupervision._CHOSEN_COMPILER_SECONDS = 0\n",
    )
    monkeypatch.syspath_prepend(project.root / "site")
    options = "--backend", "vulkan", "-j", 2, "--timeout", 1, "--toolchain", f"glslang={hanging}"
    run = project.run("hang.case.toml", *options).only
    assert (run["verdict"], run["reason"]) == ("error", "the compiler did not finish in 1 s")
    assert re.search(r"glslang \S+ #\w+ hung on it", project.cli("explain", run["id"]).output)
    assert re.search(rf"command +{hanging} .*hang.comp", project.cli("show", run["id"]).output)


def test_files_that_are_not_compiled_here(project, vulkan, glslang, spirv_tools, monkeypatch):
    project.write("k.comp", SOURCE)
    subprocess.run([glslang, "-V", "k.comp", "-o", "k.spv"], cwd=project.root, check=True)
    binary = (project.root / "k.spv").read_bytes()
    (project.root / "cut.spv").write_bytes(binary[:-8])
    project.write("text.spv", "OpCapability Shader")
    project.write("k.txt", SOURCE)
    heads = {
        "built": 'binary = "k.spv"',
        "cut": 'binary = "cut.spv"',
        "text": 'binary = "text.spv"',
        "unknown": 'source = "k.txt"',
        "named": 'source = "k.txt"\nlanguage = "glsl"',
    }
    for name, head in heads.items():
        project.write(f"{name}.case.toml", CASE.format("k", "").replace('source = "k.comp"', head))
    result = project.run(".", REPOSITORY / "corpus/glsl", "--backend", "vulkan", "--no-timing")
    assert [project.buffer(result[name], "y").tolist() for name in ("built", "named")] == [[5, 4]] * 2
    assert [run["expectation"] for run in result.runs if "moving-sum" in run["case"]] == ["met"]
    assert result["cut"]["reason"].startswith("invalid SPIR-V: ")
    assert "not SPIR-V" in result["text"]["reason"]
    assert all(word in result["unknown"]["reason"] for word in (".cu ", ".hpp ", ".comp ", "`language`"))
    assert [run["verdict"] for run in project.run("built.case.toml", "named.case.toml").runs] == ["skip"] * 2

    # No validator knows this capability, as an old one does not know a new one.
    future = binary[:20] + struct.pack("<2I", 2 << 16 | 17, 0xFFF0) + binary[20:]
    assert tools.validate(future, ()) == (
        "",
        "spirv-val may be too old for it (Invalid capability operand: 65520)",
    )
    monkeypatch.setenv("PATH", os.devnull)
    assert "spirv-dis is not on PATH" in project.cli("show", result["built"]["id"], "--generated").output


def test_the_validator_has_the_devices_layout_rules(tmp_path, glslang, spirv_tools):
    source = SOURCE.replace("layout(binding = 0)", "layout(scalar, binding = 0)").replace(
        "int y[]", "ivec3 y[]"
    )
    source = source.replace("450", "450\n#extension GL_EXT_scalar_block_layout : require").replace(
        "] =", "].x ="
    )
    (tmp_path / "k.comp").write_text(source)
    subprocess.run([glslang, "-V", "k.comp"], cwd=tmp_path, check=True)
    binary = (tmp_path / "comp.spv").read_bytes()
    assert "stride 12" in tools.validate(binary, ()).fault
    assert tools.validate(binary, ["scalarBlockLayout"]) == ("", "")


@pytest.mark.parametrize(
    ("new", "changed"),
    [
        ("%7 = OpLoad %a\n%8 = OpLoad %b\n%9 = OpISub %7 %8\nOpStore %c %9", []),
        (
            "%7 = OpLoad %a\n%8 = OpLoad %b\n%9 = OpISub %8 %7\nOpStore %c %9",
            ["-%3 = OpISub %1 %2", "+%3 = OpISub %2 %1"],
        ),
        (
            "%1 = OpLoad %z\n%2 = OpLoad %a\n%3 = OpLoad %b\n%4 = OpISub %2 %3\nOpStore %c %4",
            ["+%4 = OpLoad %z"],
        ),
    ],
)
def test_other_ids_are_no_change_but_other_operands_are(new, changed):
    old = "%1 = OpLoad %a\n%2 = OpLoad %b\n%3 = OpISub %1 %2\nOpStore %c %3"
    assert [line for line in unified(old, renumbered(new, old)) if line[0] in "+-"] == changed


def test_a_changed_compile_line_is_a_change_of_options():
    def kernel(*commands):
        return Kernel("hlsl", "k.hlsl", {"k.hlsl": Blob(b"")}, ("main",), commands=commands)

    old, new = kernel(("-T", "cs_6_0", "k.hlsl")), kernel(("-T", "cs_6_5", "k.hlsl"))
    assert layers._options(old, new).phrase == "compile line: options cs_6_0 to cs_6_5"
    assert layers._options(kernel(), new).state == "same"
