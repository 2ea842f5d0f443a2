"""The project: its root, its settings, and the state of its git checkout."""

import hashlib
import os
import shutil
import socket
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import msgspec

import goldendb
from goldendb.formats.compile_commands import FILE_NAME
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.native.tables import Table, read_table, unknown
from goldendb.formats.overrides import read_overrides
from goldendb.formats.sources import SourceTree
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import MAX_TIMEOUT_SECONDS
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.hints import SETTINGS_FILE as SETTINGS_FILE
from goldendb.model.overrides import Override
from goldendb.model.run import Batch, new_id, now
from goldendb.model.targets import BACKENDS, TOOLCHAINS
from goldendb.model.text import escaped

_MARK, _MARK_DIGITS = "c4ec0", 7
_STATUS = ("status", "--porcelain=v2", "--branch", "--untracked-files=no")


class ToolchainTable(msgspec.Struct, frozen=True):
    kind: Literal[*TOOLCHAINS]  # type: ignore[valid-type]
    path: str | None = None
    options: tuple[str, ...] = ()


class Settings(msgspec.Struct, frozen=True):
    db: str = ".goldendb/golden.db"
    goldens: Annotated[str, msgspec.Meta(min_length=1)] | None = None  # a folder, to be kept in git
    backends: tuple[Literal[*BACKENDS], ...] = ()  # type: ignore[valid-type]
    jobs: Annotated[int, msgspec.Meta(ge=1)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT_SECONDS)] = 60.0
    strict: bool | None = None
    sanitize: bool | None = None
    slowdown_percent: Annotated[float, msgspec.Meta(gt=0)] = 3.0
    toolchains: dict[str, ToolchainTable] = {}
    overrides: tuple[Table, ...] = ()
    compile_commands: Annotated[str, msgspec.Meta(min_length=1)] | None = None


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    # By command, git's complaint when it last ran, or None if it had none.
    _complaints: dict[tuple[str, ...], str | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def toolchain(self, text: str) -> ToolchainSpec:
        """The one that a name of the settings, `KIND=PATH` or a kind alone stands for."""
        if table := self.settings.toolchains.get(text):
            return ToolchainSpec(table.kind, table.path and _located(table.path, self.root), table.options)
        kind, has_path, path = text.partition("=")
        if kind not in TOOLCHAINS:
            known = [*(() if has_path else self.settings.toolchains), *TOOLCHAINS]
            problem = unknown("kind of toolchain" if has_path else "toolchain", kind, known)
            raise UsageError(f"{problem}. Write KIND=PATH, or a name from [toolchains] in {SETTINGS_FILE}")
        if has_path and not path:  # as an unset variable leaves it
            raise UsageError(f"the toolchain {text} has no path")
        return ToolchainSpec(kind, _located(path, Path.cwd()) if path else None)

    @cached_property
    def overrides(self) -> tuple[Override, ...]:
        named = {name: self.toolchain(name) for name in self.settings.toolchains}
        return read_overrides(self.settings.overrides, named)

    @property
    def tree(self) -> SourceTree:
        if not (named := self.settings.compile_commands):
            return SourceTree(self.root)
        path = os.path.normpath(self.root.resolve() / os.path.expanduser(named))  # noqa: PTH111
        return SourceTree(self.root, None, path if path.endswith(".json") else f"{path}/{FILE_NAME}")

    def context(
        self,
        device: DeviceInfo,
        ignore_conditions: bool = False,
        toolchain: ToolchainSpec | None = None,
        expected_failures: Sequence[Override] = (),
    ) -> ReadContext:
        """For reading the project's cases. The settings have the last word over a list of expected failures."""
        overrides = (*expected_failures, *self.overrides)
        return ReadContext(
            self.root, device, ignore_conditions, None, toolchain, overrides, self.tree.compile_commands
        )

    def git(self, *arguments: str) -> str | None:
        """None where there is no git, no checkout or no answer. Bytes that are not UTF-8 are spelled out."""
        answer = self._ask_git(arguments)
        return None if answer is None else answer.decode(errors="backslashreplace").strip()

    def git_path(self, *arguments: str) -> Path | None:
        """As `git`, for an answer that is a path, which need not be UTF-8."""
        answer = self._ask_git(arguments)
        return None if answer is None else Path(os.fsdecode(answer.removesuffix(b"\n")))

    def _ask_git(self, arguments: tuple[str, ...]) -> bytes | None:
        environment = dict(os.environ)
        # A hook in a linked work tree has GIT_DIR alone, with which git takes any folder for the top.
        if "GIT_DIR" in environment and "GIT_WORK_TREE" not in environment and _is_in_checkout(self.root):
            del environment["GIT_DIR"]
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", "-C", self.root, *arguments],
                capture_output=True,
                env=environment,
            )
        except OSError as error:
            complaint = f"git could not be started ({error.strerror}). Install it, or put it on PATH"
        else:
            if not done.returncode:
                self._complaints[arguments] = None
                return done.stdout
            words = done.stderr.decode(errors="backslashreplace").split()
            complaint = " ".join(words) or f"git exited with {done.returncode}"
        self._complaints[arguments] = complaint
        return None

    @property
    def git_problem(self) -> str | None:
        """Why git cannot be used in the project's checkout, with the remedy. None if it can, or if there is none.

        After `new_batch` it starts no process.
        """
        if _STATUS not in self._complaints:
            self.git(*_STATUS)
        if (complaint := self._complaints[_STATUS]) and _is_in_checkout(self.root):
            return f"git cannot read this checkout, so its commit is unknown: {complaint}"
        return None

    def not_checked_out(self, folders: Sequence[Path] = ()) -> set[Path]:
        """The files that a sparse checkout leaves out, and the submodules that are empty, from the root.

        With `folders`, it may leave out those elsewhere, since a large repository is slow to list.
        """
        is_narrow = folders and all(folder.is_relative_to(self.root) for folder in folders)
        places = [f":(literal){folder.relative_to(self.root)}" for folder in folders] if is_narrow else [":/"]
        listing = self.git("ls-files", "-tz", "--stage", "--", *places) or ""
        return {
            Path(name)
            for facts, _, name in (line.partition("\t") for line in listing.split("\0"))
            if facts.startswith("S ") or (" 160000 " in facts and not (self.root / name / ".git").exists())
        }

    def in_main_work_tree(self) -> Path | None:
        """The project's root there, if this checkout is a linked work tree."""
        top = next((folder for folder in (self.root, *self.root.parents) if (folder / ".git").exists()), None)
        if top and (top / ".git").is_file() and (common := self.git_path("rev-parse", "--git-common-dir")):
            return (self.root / common).resolve().parent / self.root.relative_to(top)
        return None

    def batch_id(self, random_id: str) -> str:
        """It ends in a mark of this checkout."""
        mark = _MARK + hashlib.sha256(os.fsencode(self.root.resolve())).hexdigest()[:_MARK_DIGITS]
        return random_id[: -len(mark)] + mark

    def is_foreign(self, batch: Batch) -> bool:
        """Whether another checkout on this machine ran it. The batches of goldendb 0.1 do not tell."""
        is_marked = batch.id[:-_MARK_DIGITS].endswith(_MARK)
        return is_marked and batch.host == _host() and batch.id != self.batch_id(batch.id)

    def new_batch(self, command: str, labels: Mapping[str, str] | None = None) -> Batch:
        for key, value in (labels or {}).items():
            is_text = all(
                isinstance(part, str) and part.strip() and part.isprintable() for part in (key, value)
            )
            if not is_text or "=" in key:
                raise UsageError(
                    f"a label needs a key and a value of plain text, but got {key!r} = {value!r}"
                )
        batch = Batch(
            self.batch_id(new_id()), command, now(), _host(), goldendb.__version__, labels=dict(labels or {})
        )
        status = self.git(*_STATUS)
        if status is None:
            return batch
        lines = status.split("\n")
        heads = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# branch."))
        commit, branch = (
            None if heads[key].startswith("(") else heads[key] for key in ("branch.oid", "branch.head")
        )
        dirty = any(not line.startswith("#") for line in lines)
        return msgspec.structs.replace(batch, git_commit=commit, git_branch=branch, git_dirty=dirty)


def _located(path: str, start: Path) -> str:
    """A bare name that is no file here is a program on PATH. Links are kept, since a compiler reads its own name."""
    file = start / Path(path).expanduser()
    return (shutil.which(path) if "/" not in path and not file.exists() else None) or str(file)


def _host() -> str:
    return escaped(socket.gethostname())


def _is_in_checkout(root: Path) -> bool:
    """Searches as git does, which has one exit status for finding no repository and for refusing one."""
    root = root.resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    for folder in (root, *root.parents):
        if os.path.lexists(folder / ".git"):
            return True
        if os.path.ismount(folder) or str(folder.parent) in ceilings:
            break
    return "GIT_DIR" in os.environ


def is_in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def find_project(start: Path | None = None) -> Project:
    return read_project(find_root((start or Path.cwd()).absolute()))


def read_project(root: Path) -> Project:
    if not (file := root / SETTINGS_FILE).is_file():
        return Project(root, Settings())
    try:
        if not isinstance((raw := tomllib.loads(read_text(file))).get("overrides", []), list):
            raise CaseError("write each override under [[overrides]], with double brackets")
        project = Project(root, read_table(raw, Settings))
        _ = project.overrides  # so that a mistake in one shows now
        return project
    except (CaseError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{file}: {error}") from None


def find_root(start: Path) -> Path:
    """The nearest folder with settings, else the git root, else `start`."""
    folders = [start, *start.parents]
    with_settings = (folder for folder in folders if (folder / SETTINGS_FILE).is_file())
    return next(chain(with_settings, (folder for folder in folders if (folder / ".git").exists())), start)


def under_root(root: Path, path: str | Path) -> Path:
    """The absolute path, spelled from `root` if a link leads it there. A link within `root` keeps its own name."""
    path = Path(os.path.abspath(path))  # noqa: PTH100
    if not path.is_relative_to(root):
        real_root = os.path.realpath(root)
        for folder in (*reversed(path.parents), path):
            real = Path(os.path.realpath(folder))
            # A link to a file is a case of its own, whose sources lie beside the link.
            if real.is_relative_to(real_root) and real.is_dir():
                return root / real.relative_to(real_root) / path.relative_to(folder)
    return path


def name_from(root: Path, path: str | Path) -> str:
    """As the name of a case spells it."""
    return Path(os.path.relpath(under_root(root, path), root)).as_posix()
