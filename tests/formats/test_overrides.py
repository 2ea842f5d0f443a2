"""Which cases an override or an expected failure covers, and what it does to them, by reading alone."""

import dataclasses

import pytest

from goldendb.formats import read_cases
from goldendb.formats.expected_failures import read_lists
from goldendb.formats.templates import Template
from goldendb.model.build import ToolchainSpec
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.model.overrides import matches
from goldendb.project import read_project

SHADER = """
    //TEST_INPUT:ubuffer(data=[0], stride=4):out,name=v
    RWStructuredBuffer<int> v;
    [numthreads(1, 1, 1)] void computeMain() { v[0] = 1; }
"""
SLANGC = ToolchainSpec("slangc", "/opt/slangc")


def context_of(project, backend="cpu", toolchain=None, lists=()):
    entries = read_lists([project.root / name for name in lists], project.root)
    return read_project(project.root).context(DeviceInfo(backend, "", "", ""), False, toolchain, entries)


@pytest.mark.parametrize(
    ("pattern", "path", "variant", "is_covered"),
    [
        ("*.test", "a/b.test", "", True),
        ("a/*", "a/b/c.slang", "-O3", True),
        ("a", "a/b.slang", "", True),
        ("a/", "ab/c.slang", "", False),
        ("**/b.slang", "b.slang", "", True),
        ("**/b.slang", "ab.slang", "", False),
        ("b?.slang", "b1.slang", "", True),
        ("b[12].slang", "b1.slang", "", False),
        ("g.case.toml[n=8]", "g.case.toml", "n=8", True),
        ("g.case.toml[n=8]", "g.case.toml", "n=80", False),
        ("*[*n=8]", "g.case.toml", "m=1,n=8", True),
        ("b.slang[]", "b.slang", "", True),
        ("b.slang[]", "b.slang", "-O3", False),
    ],
)
def test_patterns(pattern, path, variant, is_covered):
    assert matches(pattern, path, variant) == is_covered


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("timeout = 1", "override 1: add the key `cases`"),
        ('cases = "*"', "it changes nothing"),
        ("cases = []\ntimeout = 1", "cases: list at least one"),
        ('cases = "/a"\ntimeout = 1', "not a path relative to the folder"),
        ('cases = "*"\ntolerence = {}', "Did you mean 'tolerance'"),
        ('cases = "*"\ntolerance = 4', "Write it as { atol"),
        ('cases = "*"\ntolerance = { ulps = 4 }', "tolerance: unknown key 'ulps'"),
        ('cases = "*"\ntolerance = { atol = -1 }', "cannot be negative"),
        ('cases = "*"\nxfail = true', "xfail: say why"),
        ('cases = "*"\ntimeout = 0', "timeout: expected"),
        ('cases = "*"\nskip = "x"\nbackends = ["vk"]', "unknown backend 'vk'"),
        ('cases = "*"\nskip = "x"\ntoolchains = ["clagn"]', "Did you mean 'clang'"),
    ],
)
def test_mistakes(project, table, message):
    project.write("goldendb.toml", f"[[overrides]]\n{table}\n")
    with pytest.raises(UsageError, match=message):
        read_project(project.root)


def test_later_ones_win_where_their_backend_and_toolchain_fit(project):
    project.write("a.slang", "    //TEST:COMPARE_COMPUTE:-cpu\n    //TEST:COMPARE_COMPUTE:-vk" + SHADER)
    project.write(
        "goldendb.toml",
        """
        toolchains.trunk = { kind = "slangc", path = "/opt/slangc" }
        overrides = [
          { cases = "*", timeout = 5, xfail = "bug" },
          { cases = ["b.slang", "./a.slang"], timeout = 6, toolchains = "slangc" },
          { cases = "*", backends = ["vulkan"], skip = "hangs" },
          { cases = "*", toolchains = ["trunk"], xfail = false, skip = false },
          { cases = "*", toolchains = ["clang", "nvcc"], timeout = 7 },
        ]
        """,
    )

    def read(backend, toolchain=None):
        context = dataclasses.replace(context_of(project, backend), toolchain=toolchain)
        return read_cases(project.root / "a.slang", context)[0]

    assert (read("cpu").timeout, read("cpu").xfail) == (6, "bug")
    assert read("cpu", ToolchainSpec("slangc", "/other/slangc")).xfail == "bug"
    assert (read("vulkan").verdict, read("vulkan").reason) == ("skip", "hangs (override 3 of goldendb.toml)")
    assert (read("vulkan", SLANGC).timeout, read("vulkan", SLANGC).xfail) == (6, None)


def test_options_give_the_kernel_that_the_case_file_would(project):
    project.add_scale()
    for name in ("own/a.h", "own/first.h", "shared/b.h", "shared/prelude.h"):
        project.write(name, "")
    project.write("k/scale.cu", '#include "a.h"\n#include "b.h"\n' + (project.root / "scale.cu").read_text())
    project.write("flags.txt", "-DB=2 -include shared/prelude.h")
    case, own = (project.root / "scale.case.toml").read_text(), '"-I../own", "-include", "../own/first.h"'
    project.write("k/a.case.toml", f"options = [{own}]\n{case}")
    shared = '"-Ishared", "-DB=2", "-include", "shared/prelude.h"'.replace("shared", "../shared")
    project.write("k/b.case.toml", f"options = [{own}, {shared}]\n{case}")
    project.write("goldendb.toml", '[[overrides]]\ncases = "k/a.*"\noptions = ["-Ishared", "@flags.txt"]')
    context = context_of(project)
    (given,), (written,) = (read_cases(project.root / f"k/{name}.case.toml", context) for name in "ab")
    assert given.kernel == written.kernel
    assert {"shared/b.h", "shared/prelude.h", "own/first.h"} < set(given.kernel.files)
    assert Template(project.root / "k/a.case.toml", context, "").case({"n": 3}).kernel == written.kernel


LINES = """\
    //TEST:SIMPLE(filecheck=CHECK):-target hlsl
    //DISABLE_TEST:COMPARE_COMPUTE:-vk -DOFF
    //TEST:COMPARE_COMPUTE:-vk
    //TEST:COMPARE_COMPUTE:-vk -DX
    //TEST:COMPARE_COMPUTE:-cpu
    //TEST:COMPARE_COMPUTE:-cpu -DX"""
OPEN_LINES = "    //TEST:COMPARE_COMPUTE:-DA\n    //TEST:COMPARE_COMPUTE:-DB"
SIMPLE = "a.slang[SIMPLE -target hlsl]"


@pytest.mark.parametrize(
    ("entry", "covered"),
    [
        ("t/a.slang.2 (vk)", ["vulkan a.slang"]),
        ("t/a.slang.3 (vk)  # a comment", ["vulkan a.slang[-DX]"]),
        ("t/a.slang.5 (cpu)", ["cpu a.slang[-DX]"]),
        ("t/a.slang.6 syn (cuda)", ["cuda a.slang"]),
        ("t/a.slang.7 syn (cuda)", ["cuda a.slang[-DX]"]),
        ("t/a.slang", [f"{backend} {SIMPLE}" for backend in ("cpu", "cuda", "vulkan")]),
        ("t/a.slang[-DX]", [f"{backend} a.slang[-DX]" for backend in ("cpu", "cuda", "vulkan")]),
        ("t/b.slang.9 syn (vk)", ["vulkan b.slang[-DB]"]),
        ("t/a.slang (vk)\nt/a.slang.1 (vk)\nt/a.slang.4 (vk)\nt/a.slang.3\nt/a.slang.9 (vk)", []),
        ("t/a.slang.6 syn (vk)\nt/a.slang.3 (mtl)\n# t/a.slang\nslang-unit-test-tool/a.internal", []),
    ],
)
def test_an_entry_covers_its_own_line_and_api(project, entry, covered):
    files = (
        project.write("slang/t/a.slang", LINES + SHADER),
        project.write("slang/t/b.slang", OPEN_LINES + SHADER),
    )
    text = entry.replace("t/a.slang[", "slang/t/a.slang[")
    (project.root / "slang/t/list.txt").write_text(f"\ufeff{text}\n", newline="\r\n")
    found = [
        f"{backend} {case.name.removeprefix('slang/t/')}"
        for backend in ("cpu", "cuda", "vulkan")
        for file in files
        for case in read_cases(file, context_of(project, backend, SLANGC, ["slang/t/list.txt"]))
        if getattr(case, "xfail", None)
    ]
    assert found == covered


def test_an_overrides_macro_replaces_a_shaders_own(project):
    path = project.write("k.slang", f"//TEST:COMPARE_COMPUTE:-cpu -DN=1 -DNN=2{SHADER}")
    project.write("goldendb.toml", '[[overrides]]\ncases = "*"\noptions = ["-DN=3"]')
    (case,) = read_cases(path, context_of(project))
    assert case.variant == "-DN=1 -DNN=2"
    assert [option for option in case.kernel.options if option.startswith("-DN")] == ["-DNN=2", "-DN=3"]
