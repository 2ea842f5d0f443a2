"""Follows the tutorial and the README's first example, and compares what they print with what the pages show.

With GOLDENDB_TEST_UPDATE_DOCS=1, it writes the real output into the pages instead.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import REPOSITORY

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)
FILE_NAME = re.compile(r"(?://|#) ([\w./]+)\n")
VARYING = re.compile(r"\b[0-9a-f]{10}\b|[\d.]+ [µm]?s\b|\d{4}-\d\d-\d\d [\d:]+|cpu/\w+(: .*)?| +$", re.M)
# The pages show neither a GPU nor a slowdown, which depend on the machine.
SETTINGS = {"backends": '["cpu"]', "slowdown_percent": "1e6"}


def shell(command, folder, **variables):
    identity = folder.parent / "gitconfig"
    identity.write_text("[user]\nname = You\nemail = you@example.org\n")
    environment = {**os.environ, **variables, "GIT_CONFIG_GLOBAL": str(identity)}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout.replace(str(folder), "/project")


def write(folder, name, text):
    if name == "goldendb.toml":
        text += "".join(f"{key} = {value}\n" for key, value in SETTINGS.items() if key not in text)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def follow(page, folder):
    """Gives each command that failed."""
    failed = []

    def replayed(block):
        if named := FILE_NAME.match(block[2]):
            write(folder, named[1], block[2])
        if block[1] != "console":
            return block[0]
        transcript = ""
        for command in re.findall(r"^\$ (.*)", block[2], re.M):
            status, output = shell(command, folder)
            failed.extend([(status, command)] * bool(status))
            transcript += f"$ {command}\n{output}"
        return f"```console\n{transcript}```"

    write(folder, "goldendb.toml", "")
    real = BLOCK.sub(replayed, shown := page.read_text())
    if os.environ.get("GOLDENDB_TEST_UPDATE_DOCS"):
        page.write_text(real)
    else:
        assert VARYING.sub("", real) == VARYING.sub("", shown)
    return failed


def test_the_first_example_of_the_readme(tmp_path):
    assert follow(REPOSITORY / "README.md", tmp_path) == [(1, "goldendb run .")]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, follow(REPOSITORY / "docs/tutorial.md", folder)


def test_only_the_three_edits_of_the_tutorial_fail(tutorial):
    assert tutorial[1] == [
        (1, "goldendb run ."),
        (1, "goldendb run 'block_sum.case.toml[n=1000]'"),
        (1, "goldendb run ."),
    ]


def test_the_job_passes_in_a_fresh_clone_and_fails_on_a_bug(tutorial, tmp_path):
    clone, summary = tmp_path / "clone", tmp_path / "summary.md"
    shell(f"git clone -q {tutorial[0]} clone", tmp_path)
    steps = yaml.safe_load((clone / ".github/workflows/kernels.yml").read_text())["jobs"]["kernels"]["steps"]
    commands = [step["run"] for step in steps if not step.get("run", "pip ").startswith("pip ")]
    variables = {"CI": "true", "GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary)}

    assert [shell(command, clone, **variables)[0] for command in commands] == [0, 0, 0]
    assert "goldens changed" in summary.read_text()
    assert "2 pass" in summary.read_text()
    shell("sed -i 's/step > 0/step > 1/' block_sum.cu", clone)
    assert shell(commands[1], clone, **variables)[0] == 1
