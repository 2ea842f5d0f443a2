import os
import re
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from support import REPOSITORY

import goldendb


@pytest.fixture
def db(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with goldendb.open(create=True) as database:
        yield database


@pytest.fixture(scope="session")
def examples():
    """The Python blocks of a page of the docs, as one program."""

    def read(page):
        blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.S)
        assert blocks
        return "\n".join(blocks)

    return read


@pytest.fixture
def run_pytest(project):
    """A real pytest, in the project."""
    is_installed = "goldendb" in entry_points(group="pytest11").names
    plugin = [] if is_installed else ["-p", "goldendb.pytest_plugin"]

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *plugin, *arguments],
            cwd=project.root,
            env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout)
        return done.returncode, done.stdout

    return run
