"""A throwaway project, driven through the command line as a user would."""

import contextlib
import copy
import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

import goldendb
from goldendb.api import batches, bisection, building, compile_times, exploration, replay
from goldendb.cli import main
from goldendb.pool.machine import warm_machine

REPOSITORY = Path(__file__).parents[1]

SCALE_SOURCE = """
    __global__ void scale(int n, float a, const float* x, float* y) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = a * x[i] + 1;
    }
"""
SCALE_CASE = """
    source = "scale.cu"
    entry = "scale"
    grid = ["cdiv(n, 32)"]
    block = [32]
    [params]
    n = 40
    [args]
    n = { dtype = "int32", value = "n" }
    a = { dtype = "float32", value = 2 }
    x = { dtype = "float32", shape = ["n"], arange = true }
    y = { dtype = "float32", shape = ["n"], access = "out" }
"""


@dataclass
class Result:
    status: int
    output: str
    runs: list  # of `run`: the entries of its JSON

    @property
    def only(self):
        (run,) = self.runs
        return run

    def __getitem__(self, name):
        """The run of a case, whose name may lack `.case.toml`."""
        (run,) = [run for run in self.runs if name in (run["case"], run["case"].replace(".case.toml", ""))]
        return run


class Project:
    def __init__(self, root, backend="cpu", sanitizes=False):
        """The sanitizer doubles the builds, so only the tests that ask for it have it."""
        self.root, self.backend, self.sanitizes = root, backend, sanitizes
        self.db = root / ".goldendb" / "golden.db"
        self.write("goldendb.toml", "" if sanitizes else "sanitize = false\n")

    def copy_to(self, root):
        copied = copy.copy(self)
        copied.root, copied.db = root, root / self.db.relative_to(self.root)
        shutil.copytree(self.root, root, dirs_exist_ok=True)
        return copied

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def add_scale(self):
        """y = 2x + 1 over 0 to 39."""
        self.write("scale.cu", SCALE_SOURCE)
        self.write("scale.case.toml", SCALE_CASE)

    def cli(self, *arguments, input=None):
        words = list(map(str, arguments))
        with contextlib.chdir(self.root), contextlib.ExitStack() as patches:
            # Starting a worker takes longer than most runs, so plain ones share the workers that the library keeps.
            pairs = {pair for pair in pairwise(words) if pair[0] in ("-j", "--jobs", "--backend")}
            if self.backend != "cuda" and pairs <= {
                ("-j", "1"),
                ("--backend", "cpu"),
                ("--backend", "vulkan"),
            }:
                for module in (batches, bisection, building, compile_times, exploration, replay):
                    patches.enter_context(mock.patch.object(module, "Machine", warm_machine))
            result = CliRunner().invoke(main, words, input=input, catch_exceptions=False)
        return Result(result.exit_code, result.output, [])

    def run(self, *arguments):
        """`goldendb run`, over the whole project unless the first argument is a path."""
        report = self.root / ".runs.json"
        report.unlink(missing_ok=True)
        paths = [] if arguments and not str(arguments[0]).startswith("-") else ["."]
        backend = [] if "--backend" in arguments else ["--backend", self.backend]
        # The tests themselves fill the cores, so a second worker would only cost its start. A later -j wins.
        usual = ["-j", 1] if self.sanitizes else ["-j", 1, "--no-sanitize"]
        result = self.cli("run", *usual, *paths, *arguments, *backend, "--json", report)
        result.runs = json.loads(report.read_text())["runs"] if report.exists() else []
        return result

    def spawn(self, *arguments, **options):
        """In a process of its own."""
        command = [sys.executable, "-m", "goldendb", *map(str, arguments)]
        environment = {**os.environ, **options.pop("env", {})}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        return subprocess.Popen(command, cwd=self.root, env=environment, **options)

    def git(self, *arguments):
        identity = ["-c", "user.name=T", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
        command = ["git", *identity, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        if done.returncode:
            raise subprocess.CalledProcessError(done.returncode, [*command, done.stdout, done.stderr])
        return done.stdout

    def commit(self):
        self.git("add", "--all", "--", ".", ":!.runs.json")
        self.git("commit", "--allow-empty", "-m", "Change")

    def open(self):
        with contextlib.chdir(self.root):
            return goldendb.open(self.db)

    def buffer(self, run, name, **options):
        with self.open() as database:
            return database.buffer(run["id"], name, **options)
