"""A project for the trials to work in."""

import contextlib
import json
import subprocess
import sys

from click.testing import CliRunner

from goldendb.cli import main

KERNEL = """
__global__ void scramble(unsigned n, unsigned seed, unsigned* y) {
  for (unsigned i = n / 64 * threadIdx.x; i < n / 64 * (threadIdx.x + 1); i++) {
    unsigned h = (i + seed) * 2654435761u;
    y[i] = (h ^ h >> 15) * 2246822519u;
  }
}
"""
CASE = """
source = "scramble.cu"
entry = "scramble"
grid = [1]
block = [64]
timeout = 600
[params]
n = {sizes}
[args]
n = {{ dtype = "uint32", value = "n" }}
seed = {{ dtype = "uint32", value = "n + {seed}" }}
y = {{ dtype = "uint32", shape = ["n"], access = "out" }}
"""


class Project:
    def __init__(self, root, goldens=False):
        self.root, self.db = root, root / ".goldendb" / "golden.db"
        root.mkdir(exist_ok=True)
        settings = 'backends = ["cpu"]\nstrict = false\njobs = 1\n' + 'goldens = "goldens"\n' * goldens
        (root / "goldendb.toml").write_text(settings)
        (root / "scramble.cu").write_text(KERNEL)

    def write_case(self, sizes, seed=0, name="k"):
        (self.root / f"{name}.case.toml").write_text(CASE.format(sizes=list(sizes), seed=seed))

    def cli(self, *arguments):
        """In this process."""
        with contextlib.chdir(self.root):
            return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def spawn(self, *arguments):
        command = [sys.executable, "-m", "goldendb", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def run(self, *arguments, path="."):
        """In a process of its own. Gives the runs' ids."""
        report = self.root / f".{path}.json"
        process = self.spawn("run", path, "--json", report, *arguments)
        output = process.communicate()[0]
        assert process.returncode in (0, 1), output
        runs = json.loads(report.read_text())["runs"]
        assert all(run["verdict"] in ("new", "pass", "stale") for run in runs), output
        return [run["id"] for run in runs]

    def assert_sound(self):
        result = self.cli("check")
        assert result.exit_code == 0, result.output
