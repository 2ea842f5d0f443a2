"""The project: its root, its settings, and the state of its git checkout."""

import socket
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

import goldendb
from goldendb.formats.context import read_text
from goldendb.formats.native.tables import read_table
from goldendb.model.case import MAX_TIMEOUT_SECONDS
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.run import Batch, new_id, now
from goldendb.model.targets import BACKENDS

SETTINGS_FILE = "goldendb.toml"


class Settings(msgspec.Struct, frozen=True):
    db: str = ".goldendb/golden.db"
    goldens: Annotated[str, msgspec.Meta(min_length=1)] | None = None  # a folder, to be kept in git
    backends: tuple[Literal[*BACKENDS], ...] = ()  # type: ignore[valid-type]
    jobs: Annotated[int, msgspec.Meta(ge=1)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT_SECONDS)] = 60.0
    strict: bool | None = None
    slowdown_percent: Annotated[float, msgspec.Meta(gt=0)] = 3.0


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    def git(self, *arguments: str) -> str | None:
        """None where there is no git, no checkout or no answer."""
        try:
            command = ["git", "--no-optional-locks", "-C", str(self.root), *arguments]
            done = subprocess.run(
                command, capture_output=True, encoding="utf-8", errors="replace", check=True
            )
        except (OSError, subprocess.CalledProcessError):
            return None
        return done.stdout.strip()

    def new_batch(self, command: str) -> Batch:
        batch = Batch(new_id(), command, now(), socket.gethostname(), goldendb.__version__)
        status = self.git("status", "--porcelain=v2", "--branch", "--untracked-files=no")
        if status is None:
            return batch
        lines = status.splitlines()
        heads = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# branch."))
        commit, branch = (
            None if heads[key].startswith("(") else heads[key] for key in ("branch.oid", "branch.head")
        )
        dirty = any(not line.startswith("#") for line in lines)
        return msgspec.structs.replace(batch, git_commit=commit, git_branch=branch, git_dirty=dirty)


def find_project(start: Path | None = None) -> Project:
    start = (start or Path.cwd()).absolute()
    folders = [start, *start.parents]
    for folder in folders:
        if (file := folder / SETTINGS_FILE).is_file():
            try:
                return Project(folder, read_table(tomllib.loads(read_text(file)), Settings))
            except (CaseError, tomllib.TOMLDecodeError) as error:
                raise UsageError(f"{file}: {error}") from None
    return Project(next((folder for folder in folders if (folder / ".git").exists()), start), Settings())
