"""A Slang that the user chooses."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from goldendb.compilers import toolchain_for
from goldendb.compilers.slang import library
from goldendb.compilers.slang.diagnostics import TargetLacks, failure
from goldendb.compilers.slang.installation import find_installation
from goldendb.compilers.spirv import read_module
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import workspace, write_sources
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.errors import CaseError, CompilerCrash, Unsupported
from goldendb.model.kernel import Kernel
from goldendb.model.shader import ShaderOptions

SOURCE = "RWStructuredBuffer<int> o; [numthreads(1, 1, 1)] void computeMain() { o[0] = VALUE; }"
COMPUTE = f"""//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-output-using-type
//TEST_INPUT: set o = out ubuffer(data=[0], stride=4)
{SOURCE}
// CHECK: 77
"""


def kernel(source=SOURCE, options=("-DVALUE=1",), language="slang", **more):
    name = f"k.{language}"
    return Kernel(language, name, {name: Blob(source.encode())}, ("computeMain",), options, **more)


def compiled(kernel, path=None, options=()):
    spec = ToolchainSpec("slangc", path and str(path), options)
    return toolchain_for(kernel.language, "vulkan", spec).attempt(kernel, "").outcome


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_build_tree_is_found_by_its_folder_program_or_library(tmp_path, other_slangc):
    tree = tmp_path / "build" / "Release"
    (tree / "bin").mkdir(parents=True)
    program = tree / "bin" / "slangc"
    shutil.copy(other_slangc, program)
    with pytest.raises(Unsupported, match="cannot find its libslang"):
        find_installation(str(program), UserCache())

    (tree / "lib").symlink_to(other_slangc.parent)
    (wanted,) = (tree / "lib").glob("libslang-compiler.so*")
    for given in (tmp_path, tree.parent, tree, program, wanted):
        found = find_installation(str(given), UserCache())
        assert found.program.read_bytes() == program.read_bytes()
        assert found.library.samefile(wanted)

    shutil.copytree(tree, tree.with_name("Debug"), symlinks=True)
    with pytest.raises(Unsupported, match="several builds"):
        find_installation(str(tmp_path), UserCache())
    with pytest.raises(Unsupported, match="loads no libslang"):
        find_installation(shutil.which("true"), UserCache())


def test_two_builds_of_one_version_share_nothing(tmp_path):
    usual = library._usual_path()
    twin = tmp_path / usual.name
    twin.write_bytes(usual.read_bytes().replace(b"undefined identifier", b"UNDEFINED IDENTIFIER"))
    (module,) = usual.parent.glob("libslang-glsl-module*")
    shutil.copy(module, tmp_path)
    optimized, wrong = kernel(options=("-DVALUE=1", "-O2")), kernel(options=())

    assert isinstance(pinned := compiled(optimized), Build)  # which loads glslang into this process
    assert "the compiler lacks spirv-opt, which -O2 needs" in str(compiled(optimized, twin))
    assert "lacks glslang" in str(compiled(kernel(options=("-DVALUE=1", "-emit-spirv-via-glsl")), twin))
    assert "UNDEFINED IDENTIFIER" in str(compiled(wrong, twin))
    assert "undefined identifier" in str(compiled(wrong))
    name = compiled(kernel(), twin).toolchain
    assert "-O0" in name
    assert name.split()[1] == pinned.toolchain.split()[1]
    assert name.split()[-1] != pinned.toolchain.split()[-1]
    files = toolchain_for("slang", "vulkan", ToolchainSpec("slangc", str(twin))).library.files
    assert {file.parent for file in files} == {tmp_path}


def test_a_builds_command_gives_the_same_spirv(tmp_path, other_slangc):
    source = """
        interface IShape { int sides(); }
        struct Square : IShape { int sides() { return 4; } }
        struct Line : IShape { int sides() { return VALUE; } }
        StructuredBuffer<IShape> shapes; RWStructuredBuffer<int> o;
        [numthreads(1, 1, 1)] void computeMain() { o[0] = shapes[0].sides(); }"""
    shader = ShaderOptions(conformances=(("Square", "IShape", 5), ("Line", "IShape", 9)))
    build = compiled(made := kernel(source, shader=shader), other_slangc)
    (command,) = build.commands
    write_sources(made, tmp_path)
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / command[-1]).read_bytes() == build.binary.data
    assert compiled(kernel()).commands[0][0] == "slangc"
    with workspace(made) as space:  # what a compile that fails is given
        toolchain = toolchain_for("slang", "vulkan", ToolchainSpec("slangc", str(other_slangc)))
        assert toolchain.commands_for(space, "") == build.commands


def test_a_toolchains_macro_replaces_the_kernels():
    wanted = compiled(kernel(options=("-DVALUE=2",))).binary
    assert compiled(kernel(options=("-D", "VALUE=1")), options=("-DVALUE=2",)).binary == wanted


def test_a_wrapper_is_honoured_or_refused(project, other_slangc):
    body = f"""
        case "$*" in
          *dies*) kill -SEGV $$;;
          *refused*) echo "not today" >&2; exit 1;;
          *swapped*) exec {other_slangc} -v;;
        esac
        {other_slangc} "$@" -DVALUE=77"""
    wrapper = script(project.root / "wrapper", body)
    for name in ("flagged", "dies", "refused", "swapped"):
        project.write(f"{name}.slang", COMPUTE)
    result = project.run("--no-timing", "--toolchain", f"slangc={wrapper}")
    runs = {run["path"].removesuffix(".slang"): run for run in result.runs}
    assert runs["flagged"]["expectation"] == "met"
    assert "crashed (Segmentation fault)" in runs["dies"]["reason"]
    assert "not today" in runs["refused"]["reason"]
    assert runs["swapped"]["verdict"] == "error"
    assert "cannot tell what" in runs["swapped"]["reason"]


def test_simple_lines_check_what_slangc_prints(project, other_slangc):
    entry = "-entry computeMain -stage compute"
    project.write("lib/value.h", "#define VALUE 5")
    project.write(
        "t/k.slang",
        f"""\
        //TEST:SIMPLE(filecheck=RIGHT):-target hlsl {entry} -Ilib
        //TEST:SIMPLE(filecheck=WRONG):-target glsl {entry} -I$dirname/../lib
        //TEST:SIMPLE(filecheck=REFUSED):-target hlsl {entry}
        //TEST:SIMPLE(filecheck=NONE):-target spirv {entry} -Ilib
        //TEST:SIMPLE:-Ilib -no-codegen
        #include "value.h"
        {SOURCE}
        // RIGHT: result code = 0
        // RIGHT: = int(5)
        // WRONG: = 6
        // REFUSED: result code = -1
        // REFUSED: t/k.slang:6
        // REFUSED: standard output
        // NONE-NOT: OpEntryPoint
        """,
    )
    result = project.run("--toolchain", f"slangc={other_slangc}")
    found = {run["case"].removeprefix("t/k.slang[SIMPLE ")[:-1]: run for run in result.runs}
    assert {line: run["verdict"] for line, run in found.items()} == {
        f"-target hlsl {entry} -Ilib": "new",
        f"-target glsl {entry} -I$dirname/../lib": "fail",
        f"-target hlsl {entry}": "new",
        f"-target spirv {entry} -Ilib": "skip",  # bytes that were not disassembled would pass that check
        "-Ilib -no-codegen": "new",
    }
    assert "the compiler lacks spirv-dis" in found[f"-target spirv {entry} -Ilib"]["reason"]


@pytest.mark.parametrize(
    ("language", "first"), [("hlsl", ""), ("slang", ""), ("slang", "#pragma warning(disable: 39029 39001)")]
)
def test_registers_from_a_macro_get_bindings_of_their_own(language, first):
    source = f"""{first}
        #define AT(letter) register(letter##0)
        StructuredBuffer<int> x : AT(t); RWStructuredBuffer<int> o : AT(u); cbuffer C : AT(b) {{ int c; }}
        [numthreads(1, 1, 1)] void computeMain() {{ o[0] = x[0] + c; }}"""
    resources = read_module(compiled(kernel(source, (), language)).binary.data).resources
    assert sorted((resource.set, resource.binding) for resource in resources) == [(0, 0), (0, 1), (0, 2)]


def test_register_is_still_a_name_in_slang():
    source = "static int read = 1; static int register = 2;" + SOURCE
    assert isinstance(compiled(kernel(source, ("-DVALUE=read+register",))), Build)


def test_options_for_slang_reach_it_beside_those_of_dxc():
    made = kernel(options=("-Zpr", "-D", "VALUE=1"), language="hlsl", shader=ShaderOptions(directx=True))
    assert isinstance(compiled(made), Build)
    assert "'-nonsense'" in str(compiled(replace(made, options=(*made.options, "-nonsense"))))


def test_a_toolchains_optimization_level_wins_over_a_cases():
    plain, optimized = (kernel(options=("-DVALUE=1", level)) for level in ("-O0", "-O2"))
    assert compiled(plain).binary != compiled(optimized).binary
    assert compiled(plain, options=("-O2",)).binary == compiled(optimized).binary


@pytest.mark.parametrize(
    ("diagnostics", "kind"),
    [
        ("error[E99997]: Slang compilation aborted due to an exception: assert failure: x", CompilerCrash),
        ("(0): error 99999: Slang compilation aborted due to an exception of InternalError", CompilerCrash),
        ("k.slang(3): internal error 99999: unexpected condition", CompilerCrash),
        ("error[E30015]: undefined identifier\n3 | internal error", CaseError),
        (
            "k.slang(3): error 36107: entrypoint uses features\n(0): error 39999: import failed due to",
            TargetLacks,
        ),
    ],
)
def test_messages_of_old_and_new_versions_say_whose_fault_it_is(diagnostics, kind):
    assert type(failure(diagnostics)) is kind
