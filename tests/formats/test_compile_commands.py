"""A source's flags, from the project's compile_commands.json."""

import json
import os
import shutil
import time

import pytest
from support import Project

from goldendb.formats import read_cases
from goldendb.model.device import DeviceInfo
from goldendb.project import read_project

CASE = """
    source = "k.cu"
    entry = "k"
    grid = [1]
    block = [1]
    [args]
    y = { dtype = "int32", shape = [1], access = "out" }
"""


def configure(project, build="build", *more, flags="-DSCALE=10"):
    """As CMake would, with a generated header and a response file."""
    root, folder = project.root, project.root / build
    project.write(f"{build}/generated/config.h", "#define BASE 3\n")
    project.write(f"{build}/includes.rsp", f'-I"{root}/include" -Igenerated\n')
    source = os.path.relpath(root / "src/k.cu", folder)
    command = (
        f'ccache /opt/bin/nvcc -forward-unknown-to-host-compiler {flags} -DDATA=\\"{root}/data\\" '
        f"--options-file includes.rsp -std=c++17 -x cu -c {source} -o CMakeFiles/fast.dir/k.cu.o"
    )
    listed = [{"directory": str(folder), "command": command, "file": source}]
    listed += [
        {"directory": str(root), "arguments": ["nvcc", *words, file], "file": file} for file, *words in more
    ]
    project.write(f"{build}/compile_commands.json", json.dumps(listed))
    project.write("goldendb.toml", f'compile_commands = "{build}/compile_commands.json"\nsanitize = false\n')


def make(root):
    """y = BASE * SCALE + OFFSET."""
    project = Project(root)
    project.write("include/offset.h", "#define OFFSET 1\n")
    project.write(
        "src/k.cu",
        '#include "config.h"\n#include <offset.h>\n__global__ void k(int* y) { *y = BASE * SCALE + OFFSET; }\n',
    )
    project.write("src/k.case.toml", CASE)
    return project


@pytest.fixture
def project(tmp_path):
    configure(project := make(tmp_path / "project"))
    return project


def read(project, name="src/k.case.toml"):
    (case,) = read_cases(project.root / name, read_project(project.root).context(DeviceInfo.missing("cpu")))
    return case


def value(project, run):
    return project.buffer(run, "y")[0]


def test_a_changed_flag_rebuilds_and_is_named(project, tmp_path):
    first = project.run().only
    assert value(project, first) == 31
    project.cli("approve", "--new")
    configure(project, "../elsewhere", flags="-DSCALE=20")
    second = project.run().only
    assert (second["verdict"], value(project, second)) == ("diff", 61)
    assert "same source; options -DSCALE=10 to -DSCALE=20" in project.cli("explain", second["id"]).output

    project.cli("repro", second["id"], "-o", folder := project.root / "repro")
    (folder / "goldendb.toml").unlink()
    assert read(project, "repro/k.case.toml").kernel.options == read(project).kernel.options


def test_a_revision_has_its_own_headers_and_todays_build(project):
    project.git("init")
    project.git("add", "src", "include", "goldendb.toml")
    project.git("commit", "-m", "First")
    project.edit("include/offset.h", "1", "2")
    result = project.run("--against", "HEAD")
    assert result.only["verdict"] == "diff", result.output
    assert value(project, {"id": result.only["golden"]}) == 31
    assert "build/compile_commands.json" in result.output  # whose changes are not compared


def test_the_hash_is_the_same_wherever_the_checkout_and_its_build_lie(project, tmp_path):
    hashes = {read(project).kernel.hash}
    for name, build in (("second", "out/debug"), ("third", "../outside")):
        configure(other := make(tmp_path / name), build)
        hashes.add(read(other).kernel.hash)
    assert len(hashes) == 1
    other.edit("../outside/generated/config.h", "3", "4")
    assert read(other).kernel.hash not in hashes


def test_the_case_and_then_overrides_have_the_last_word(project):
    configure(project, flags="-DSCALE=10 -gencode arch=compute_75,code=sm_75")
    project.edit("src/k.case.toml", "entry", 'options = ["-DSCALE=2"]\narch = "sm_90"\nentry')
    project.edit("goldendb.toml", "false", 'false\n[[overrides]]\ncases = "*"\noptions = ["-DSCALE=3"]')
    kernel = read(project).kernel
    words = [word for word in kernel.options if "SCALE" in word or "sm_" in word]
    assert words == ["-DSCALE=10", "-DSCALE=2", "-arch=sm_90", "-DSCALE=3"]
    assert "BUILD_FOLDER/generated/config.h" in kernel.files


def test_a_source_that_is_listed_twice_says_so_until_one_is_chosen(project):
    configure(project, "build", ["src/k.cu", "-DSCALE=7", "-o", "CMakeFiles/exact.dir/k.cu.o"])
    kernel = read(project).kernel
    assert "-DSCALE=10" in kernel.options and "(fast, exact)" in kernel.project_flags.doubts[0]
    project.edit("src/k.case.toml", "entry", 'flags_from = "exact"\nentry')
    kernel = read(project).kernel
    assert (kernel.options, kernel.project_flags.doubts) == (("-DSCALE=7",), ())
    project.edit("src/k.case.toml", '"exact"', '"slow"')
    assert "whose targets are: fast, exact" in read(project).reason
    project.edit("src/k.case.toml", '"slow"', "false")
    assert read(project).kernel.options == ()


@pytest.mark.parametrize(
    ("name", "text", "origin", "is_in_doubt"),
    [
        ("tests/wrapper.cu", '#include "../ops/b.cu"', "ops/b.cu", False),
        ("include/ops/b.cuh", "", "ops/b.cu", False),
        ("src/detail/new.cu", "", "src/k.cu", False),
        ("ops/new.cu", "", "ops/a.cu", True),
    ],
)
def test_a_file_that_is_not_listed_takes_the_flags_of_a_relative(project, name, text, origin, is_in_doubt):
    project.write("ops/a.cu", "")
    project.write("ops/b.cu", '#include "ops/b.cuh"')
    configure(project, "build", ["ops/a.cu", "-DA"], ["ops/b.cu", "-DB"])
    project.write(name, f"{text}\n__global__ void k(int*) {{}}")
    project.edit("src/k.case.toml", "k.cu", f"../{name}")
    flags = read(project).kernel.project_flags
    assert (flags.origins, bool(flags.doubts)) == ((origin,), is_in_doubt)


def test_each_linked_source_has_its_own_flags(project):
    project.write("src/lib.cu", "")
    configure(project, "build", ["src/lib.cu", "-DLIB"])
    project.edit("src/k.case.toml", "entry", 'link = ["lib.cu"]\noptions = ["-DOWN"]\nentry')
    assert read(project).kernel.linked[0].options == ("-DLIB", "-rdc=true", "-DOWN")


def edited_later(project, name):
    os.utime(project.write(name, ""), (later := time.time() + 5, later))


def with_ninja(project):
    project.write(
        "build/build.ninja", "build build.ninja: RERUN_CMAKE | ../cmake/my$ flags.cmake CMakeCache.txt\n"
    )
    edited_later(project, "cmake/my flags.cmake")


def after_a_failed_configure(project):
    edited_later(project, "src/CMakeLists.txt")
    edited_later(project, "build/CMakeFiles/cmake.check_cache")


def without_export(project):
    project.write("CMakeLists.txt", "# set(CMAKE_EXPORT_COMPILE_COMMANDS ON)")
    project.write("build/CMakeCache.txt", "CMAKE_EXPORT_COMPILE_COMMANDS:BOOL=\n")
    ninja = project.write("build/build.ninja", "build build.ninja: RERUN_CMAKE | ../CMakeLists.txt\n")
    os.utime(ninja, (later := time.time() + 5, later))


def moved(project):
    project.root = shutil.copytree(project.root, project.root.with_name("copy"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: shutil.rmtree(p.root / "build"), "build/compile_commands.json: it does not exist"),
        (lambda p: p.write("build/compile_commands.json", '[{"file'), "not a list of compile commands"),
        (lambda p: (p.root / "build/includes.rsp").unlink(), "includes.rsp is missing"),
        (lambda p: edited_later(p, "src/CMakeLists.txt"), "older than src/CMakeLists.txt"),
        (with_ninja, "older than cmake/my flags.cmake"),
        (after_a_failed_configure, "older than src/CMakeLists.txt"),
        (without_export, "did not write it"),
        (moved, "only the sources of another checkout"),
    ],
)
def test_a_missing_or_stale_file_is_an_error(project, spoil, message):
    spoil(project)
    case = read(project)
    assert case.verdict == "error" and message in case.reason, case.reason


def test_init_finds_the_file(project):
    (project.root / "src/k.case.toml").unlink()
    project.write("goldendb.toml", "sanitize = false\n[toolchains]\n")
    assert "Added compile_commands" in project.cli("init", "src/k.cu").output
    assert read_project(project.root).settings.compile_commands == "build/compile_commands.json"
    assert "options" not in (project.root / "src/k.case.toml").read_text()
    assert "-DSCALE=10" in read(project).kernel.options
