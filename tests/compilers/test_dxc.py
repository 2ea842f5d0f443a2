"""Clang as the compiler under test, and as a stand-in for DXC."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from goldendb.compilers import toolchain_for, tools
from goldendb.compilers.probes import decode_probes
from goldendb.compilers.spirv import read_module
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import write_sources
from goldendb.model.blob import Blob
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError, CompilerCrash, Unsupported
from goldendb.model.kernel import Kernel

SOURCE = b"""#include "n.h"
RWStructuredBuffer<float> Out : register(u3);
[numthreads(1, 1, 1)] void go() { Out[0] = N * FACTOR; }
"""
FILES = {"k.hlsl": Blob(SOURCE), "inc/n.h": Blob(b"#define N 2\n")}
# As a case file gives it, and as a RUN line does.
PLAIN = Kernel("hlsl", "k.hlsl", FILES, ("go",), ("-DFACTOR=3",), ("inc",), base="tests")
WITH_LINE = replace(PLAIN, commands=(("-T", "cs_6_0", "-Ego", "-Iinc", "-DFACTOR=3", "-Zi", "k.hlsl"),))


@pytest.fixture
def script(tmp_path):
    def script(name, body):
        (path := tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return script


def toolchain(kind, path, cache=None):
    return toolchain_for("hlsl", "vulkan", ToolchainSpec(kind, str(path)), cache)


@pytest.mark.parametrize(("kind", "kernel"), [("clang", WITH_LINE), ("dxc", PLAIN)])
def test_the_commands_make_the_binary_again(kind, kernel, clang, tmp_path):
    (link := tmp_path / "clang-dxc").symlink_to(clang)
    attempt = toolchain(kind, link).attempt(kernel, "")
    build = attempt.outcome
    assert [(one.name, one.binding) for one in read_module(build.binary.data).resources] == [("Out", 3)]
    assert attempt.answers and any(re.fullmatch("h/.*/hlsl.h", p) for p in decode_probes(attempt.probes))

    (command,) = build.commands
    assert "-fspv-extension=DXC" in command
    write_sources(kernel, tmp_path / "elsewhere")
    subprocess.run(command, cwd=tmp_path / "elsewhere", check=True)
    assert (tmp_path / "elsewhere" / command[-1]).read_bytes() == build.binary.data


def test_a_compiler_is_known_by_all_that_it_starts_and_is_surveyed_once(script, tmp_path):
    """Only a compile reaches the part that is rebuilt, and the version text never changes."""
    part = Path(shutil.copy(shutil.which("true"), tmp_path / "backend"))
    log = tmp_path / "log"
    driver = script("dxc", f'case "$*" in *--version*) echo 1.8; echo >> {log};; *) {part};; esac')
    time.sleep(0.05)  # a file that was written in this very tick of the clock is not trusted
    batch = UserCache()
    (before,) = {toolchain("dxc", driver, batch).name for _ in range(3)}
    assert log.read_text() == "\n"
    part.write_bytes(part.read_bytes() + b"rebuilt")
    after = toolchain("dxc", driver).name
    assert before.split("#")[0] == after.split("#")[0] == "1.8 " and before != after


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("kill -SEGV $$", CompilerCrash, r"crashed \(Segmentation fault\)"),
        ("sh -c 'kill -ABRT $$'; exit $?", CompilerCrash, r"crashed \(Aborted\)"),
        (
            "echo 'k.hlsl:1:1: warning: x\nfatal error: error in backend: y'; exit 1",
            CompilerCrash,
            r"ed\nfatal",
        ),
        ("echo 'k.hlsl:2:1: error: error in backend'; exit 1", CaseError, "^tests/k.hlsl:2:1: error"),
        ("exit 0", CaseError, "wrote no SPIR-V"),
        ("echo DXBC > goldendb-0.spv", CaseError, "wrote no SPIR-V"),
    ],
)
def test_failures_are_told_apart(script, body, error, message):
    driver = script("dxc", f'case "$*" in *--version*) exit;; esac\n{body}')
    outcome = toolchain("dxc", driver).attempt(PLAIN, "").outcome
    assert type(outcome) is error and re.search(message, str(outcome)), outcome


def test_dxc_gets_the_line_and_none_of_clangs_own_flags(script):
    driver = script(
        "dxc", 'case "$*" in *--version*) echo libdxcompiler.so: 1.8;; *) echo "$*"; exit 1;; esac'
    )
    assert str(toolchain("dxc", driver).attempt(WITH_LINE, "").outcome) == (
        "-spirv -fspv-target-env=vulkan1.3 -T cs_6_0 -Ego -Iinc -DFACTOR=3 -Zi k.hlsl -Fo goldendb-0.spv"
    )


def test_a_compiler_that_always_hangs_still_has_a_name(script, monkeypatch):
    monkeypatch.setattr(tools, "_TRIAL_SECONDS", 0.1)
    driver = script("dxc", 'case "$*" in *--version*) echo 1.8;; *) exec sleep 100;; esac')
    assert toolchain("dxc", driver).name.startswith("1.8 #")


def test_a_program_of_another_kind_is_refused():
    with pytest.raises(Unsupported, match="path and kind"):
        toolchain("dxc", shutil.which("false")).info()
