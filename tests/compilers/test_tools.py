"""A compiler is known by its content, and what its builds share is made again when that is out of date."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from goldendb.compilers import toolchain_for
from goldendb.compilers.cxx import Cxx
from goldendb.compilers.probes import answers_to
from goldendb.compilers.tools import UserCache
from goldendb.compilers.trace import Trace
from goldendb.compilers.workspace import workspace
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import Unsupported
from goldendb.model.kernel import Kernel


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    time.sleep(0.03)  # a file that is fresher counts as still changing
    return str(path)


def script(path, command):
    return write(path, f"#!/bin/sh\n{command}\n")


def shared_object(*flags, rebuild=False):
    with workspace(Kernel("cuda", "", {}, ())) as space:
        text = "#include <iso646.h>\n#ifndef V\n#define V 1\n#endif\nint v = V;"
        path = Path(Cxx(UserCache(rebuild=rebuild)).compiled_object(text, flags, space))
    return path.read_bytes(), path.stat().st_mtime_ns


def test_a_wrapper_is_known_by_what_it_runs(tmp_path):
    outer = script(tmp_path / "outer", f'exec {tmp_path}/inner "$@"')
    names = []
    for flags in ("", "-DREBUILT", ""):
        script(tmp_path / "inner", f'exec g++ {flags} "$@"')
        names.append(Cxx(UserCache(), outer).name)
    assert names[0] != names[1]
    assert names[0] == names[2]
    assert names[0].partition("#")[0] == names[1].partition("#")[0]


def test_a_new_assembler_on_path_is_another_compiler(tmp_path, monkeypatch):
    before = Cxx(UserCache(), "g++").name
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert Cxx(UserCache(), "g++").name == before
    script(tmp_path / "as", f'exec {shutil.which("as")} "$@"')
    assert Cxx(UserCache(), "g++").name != before


def test_a_compiler_that_hides_what_it_reads_says_so(tmp_path):
    hidden = script(tmp_path / "hidden", 'exec env -u LD_PRELOAD g++ "$@"')
    assert "not cached" in str(toolchain_for("cuda", "cpu", ToolchainSpec("host", hidden)).info())


def test_a_shared_object_follows_a_header_that_appears_and_changes(tmp_path):
    first = shared_object(f"-I{tmp_path}/new")
    assert shared_object(f"-I{tmp_path}/new") == first
    contents = {first[0]}
    for value in (2, 3):
        write(tmp_path / "new" / "iso646.h", f"#define V {value}")
        contents.add(shared_object(f"-I{tmp_path}/new")[0])
    assert len(contents) == 3


def test_a_rebuild_makes_a_shared_object_again():
    assert shared_object()[1] != shared_object(rebuild=True)[1]


def traced(tmp_path, command):
    (scratch := tmp_path / "scratch").mkdir()
    wrapper, trace = script(tmp_path / "wrapper", command), Trace(scratch)
    trace.run([wrapper], tmp_path, {})
    return trace, trace.answers()


@pytest.mark.parametrize("command", ["echo $extra_flags", ". ./site.conf", f"{sys.executable} -ISB flags.py"])
def test_a_variable_that_a_wrapper_reads_is_a_dependency(tmp_path, monkeypatch, command):
    write(tmp_path / "site.conf", "echo $extra_flags")
    write(tmp_path / "flags.py", "import os; print(os.getenv('extra_flags'))")
    _, answers = traced(tmp_path, f"{command} >> log")
    monkeypatch.setenv("UNRELATED", "1")
    (tmp_path / "log").unlink()
    assert answers_to(answers) == answers
    monkeypatch.setenv("extra_flags", "-O3")
    assert answers_to(answers) != answers


def test_a_program_behind_a_wrapper_of_its_name_is_a_dependency(tmp_path, monkeypatch):
    script(tmp_path / "first" / "wrapper", "")
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/next", prepend=":")
    _, answers = traced(tmp_path, "")
    script(tmp_path / "next" / "wrapper", "")
    assert answers_to(answers) != answers


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="there is no /dev/shm")
def test_a_file_in_memory_is_a_dependency(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        _, answers = traced(tmp_path, f"cat {write(Path(folder, 'v.h'), '1')}")
        write(Path(folder, "v.h"), "2")
        assert answers_to(answers) != answers


@pytest.mark.parametrize(
    ("command", "is_steady"),
    [
        ("cat v.h", True),
        ("cat v.h; echo 2 > v.h", False),
        ("cat v.h; ln -sf w.h v.h", False),
        ("cat u.h; cp v.h u.h", False),
    ],
)
def test_an_edit_during_a_compile_is_noticed(tmp_path, command, is_steady):
    write(tmp_path / "w.h", "2")
    write(tmp_path / "v.h", "1")
    assert traced(tmp_path, command)[0].is_steady == is_steady


@pytest.mark.parametrize(
    ("spec", "error", "message"),
    [
        (ToolchainSpec("host"), Unsupported, "host does not compile CUDA C.. for the cuda backend"),
        (ToolchainSpec("nvrtc", "/no/libnvrtc.so"), Unsupported, "NVRTC cannot be loaded"),
        (ToolchainSpec("nvcc", "/no/nvcc"), Unsupported, "/no/nvcc was not found"),
    ],
)
def test_a_bad_spec_is_explained(spec, error, message):
    with pytest.raises(error, match=message):
        toolchain_for("cuda", "cuda", spec)
