"""The project as it was at a git revision."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.sources import SourceTree
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.project import Project


@dataclass(frozen=True)
class Checkout:
    name: str  # as the user spelled it
    commit: str
    root: Path  # the project's, in a scratch folder

    @property
    def tree(self) -> SourceTree:
        return SourceTree(self.root)

    def cases(self, path: str, device: DeviceInfo, ignore_conditions: bool) -> list[Case | Unrunnable]:
        """The cases that a file of the project held then."""
        file = self.root / path
        return read_cases(file, ReadContext(self.root, device, ignore_conditions)) if file.is_file() else []


@contextmanager
def checked_out(project: Project, name: str) -> Iterator[Checkout]:
    """Checks it out into a scratch folder, through an index of its own, so that the work tree is not touched."""
    commit = project.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    top = project.git_path("rev-parse", "--show-toplevel")
    if not commit or not top:
        unknown = f"git knows no revision {name!r} here. In a shallow clone, fetch it first"
        raise UsageError(project.git_problem or unknown)
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        environment = {**os.environ, "GIT_INDEX_FILE": f"{scratch}/index"}
        for command in (
            ["read-tree", "--no-sparse-checkout", commit],
            ["checkout-index", "--all", f"--prefix={scratch}/tree/"],
        ):
            done = subprocess.run(
                ["git", "-C", top, *command], env=environment, capture_output=True, text=True
            )
            if done.returncode:
                raise UsageError(f"cannot check out {name}: {done.stderr.strip()}")
        yield Checkout(
            name, commit, Path(scratch, "tree", project.root.resolve().relative_to(Path(top).resolve()))
        )
