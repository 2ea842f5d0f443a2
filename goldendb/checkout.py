"""The project as it was at a git revision."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from goldendb.compilers.probes import decode_probes
from goldendb.compilers.workspace import INCLUDE_DIR
from goldendb.formats import SUFFIXES, read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.sources import BUILD_FOLDER, Overlay, Sources, SourceTree, is_within
from goldendb.formats.templates import Template
from goldendb.model.blob import fingerprint
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import UsageError
from goldendb.model.overrides import Override
from goldendb.model.run import Run
from goldendb.model.text import listed
from goldendb.project import SETTINGS_FILE, Project, read_project

_LINK, _SUBMODULE = "120000", "160000"  # git's modes
# A hook has these set for its own repository, which a submodule's commands must not be given.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
)


@dataclass(frozen=True)
class Checkout:
    project: Project  # today's
    toolchain: ToolchainSpec | None
    commit: str
    work_root: Path  # the project's, in the work tree
    overlay: Overlay
    renames: dict[str, str]  # the files' paths at the revision, by today's, as git follows them
    vanished: list[str]  # its other files that may hold cases, and that the work tree lacks
    _options_files: dict[str, set[str]] = field(default_factory=dict)  # by the case file that read them
    _lent: set[str] = field(default_factory=set)
    _marks: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by vanished file and target

    @property
    def name(self) -> str:
        """As the user spelled it."""
        return self.overlay.name

    @property
    def root(self) -> Path:
        """The project's, in a scratch folder."""
        return Path(self.overlay.mirror + str(self.work_root))

    @property
    def tree(self) -> SourceTree:
        return SourceTree(self.work_root, self.overlay, self._compile_commands)

    @cached_property
    def _compile_commands(self) -> str:
        """The revision's own, if git has it. Otherwise today's build stands in for one that is gone."""
        today, sources = self.project.tree.compile_commands, Sources(SourceTree(self.work_root, self.overlay))
        place = sources.resolve(f"{self.work_root}/{SETTINGS_FILE}")
        if sources.is_borrowed(place.path):
            return today
        then = ""
        if place.kind == "file" and "compile_commands" in sources.read(place.path).text:
            then = self._project_then().tree.compile_commands
        if not then:  # its cases had all their options, unlike one that is lent
            return today if self._lent else ""
        is_in_git = (
            is_within(then, sources.top) and sources.resolve(then).kind and not sources.is_borrowed(then)
        )
        return then if is_in_git else today or then

    def _project_then(self) -> Project:
        try:
            return Project(self.project.root, read_project(self.root).settings)
        except UsageError as error:
            raise UsageError(f"at {self.name}, {str(error).removeprefix(f'{self.root}/')}") from None

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.tree)

    def _context(self, device: DeviceInfo, ignore_conditions: bool = False) -> ReadContext:
        today = self.project.context(device, ignore_conditions, self.toolchain)
        return dataclasses.replace(today, root=self.root, revision=self._sources, overrides=self._overrides)

    @cached_property
    def _overrides(self) -> tuple[Override, ...]:
        """Options are part of a kernel, so they are the revision's, if git has the settings. The rest are today's."""
        today, place = self.project.overrides, self._sources.resolve(f"{self.work_root}/{SETTINGS_FILE}")
        if self._sources.is_borrowed(place.path):
            return today
        then: tuple[Override, ...] = ()
        if place.kind == "file" and "overrides" in self._sources.read(place.path).text:
            then = self._project_then().overrides
        judging = (replace(override, options=None) for override in today)
        return *judging, *(replace(o, tolerance=None, xfail=None, skip=None, timeout=None) for o in then)

    def cases(self, path: str, device: DeviceInfo, ignore_conditions: bool) -> list[Case | Unrunnable]:
        """The cases that a file of the project held then, under today's name of that file."""
        cases = self._cases_at(self._former(path, device), path, device, ignore_conditions)
        return [replace(case, path=path) for case in cases]

    def lend(self, path: str) -> None:
        """Gives it today's copy of a file, such as a test that was written later."""
        copy = self.root / path
        self._lent.add(path)
        if copy.parent.resolve().is_relative_to(self.overlay.mirror):  # a link may lead into the work tree
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            copy.write_bytes((self.work_root / path).read_bytes())

    def template(self, path: str, variant: str, device: DeviceInfo) -> Template:
        """For one of the `cases` of a case file."""
        return Template(self.root / self._former(path, device), self._context(device), variant)

    def lost_files(self, folders: Sequence[Path], files: Sequence[str], device: DeviceInfo) -> list[str]:
        """Those that held cases in these folders, and that none of today's `files` takes the place of."""
        within = [
            path
            for path in self.vanished
            if any(
                is_within(os.path.normpath(self.work_root / path), os.path.realpath(folder))
                for folder in folders
            )
        ]
        followed = {self._former(path, device) for path in files} if within else set()
        return [path for path in within if path not in followed and self._marks_of(path, device)]

    def _former(self, path: str, device: DeviceInfo) -> str:
        """A file's name then. Git sees no move that is not yet added, is in a submodule, or came with many edits."""
        if path in self.renames or not self.vanished or os.path.lexists(self.root / path):
            return self.renames.get(path, path)
        today = _marks(
            read_cases(self.project.root / path, self.project.context(device, True, self.toolchain))
        )
        likeness = {old: len(today & self._marks_of(old, device)) for old in self.vanished}
        alike = filter(likeness.get, self.vanished)
        return max(alike, key=lambda old: (likeness[old], Path(old).name == Path(path).name), default=path)

    def _marks_of(self, path: str, device: DeviceInfo) -> set[str]:
        if (key := (path, device.target)) not in self._marks:
            self._marks[key] = _marks(self._cases_at(path, path, device, ignore_conditions=True))
        return self._marks[key]

    def _cases_at(
        self, path: str, today: str, device: DeviceInfo, ignore_conditions: bool
    ) -> list[Case | Unrunnable]:
        place = self._sources.resolve(f"{self.work_root}/{path}")
        absent = sorted(self.overlay.absent_submodules)
        if holder := next((folder for folder in absent if is_within(place.path, folder)), None):
            return [Unrunnable(path, "", "error", self._sources.absent_submodule(holder))]
        if place.kind != "file" or self._sources.is_borrowed(place.path):
            return []
        self._sources.options_files = self._options_files[today] = set()
        cases = read_cases(self.root / path, self._context(device, ignore_conditions))
        # Its source or its data may be in one.
        names = listed(os.path.relpath(folder, self.work_root) for folder in absent)
        note = f" (these submodules are not available at {self.name}: {names})" * bool(absent)
        return [
            replace(case, reason=case.reason + note)
            if isinstance(case, Unrunnable) and case.verdict == "error"
            else case
            for case in cases
        ]

    def borrowed(self, run: Run) -> list[str]:
        """The files that went into one of its builds, and are today's because git does not track them."""
        paths = set(self._options_files.get(run.path, ()))
        if run.case:
            paths |= {
                os.path.join(self.work_root, run.case.kernel.base, name) for name in run.case.kernel.files
            }
        if run.build and run.build.dependencies:
            read = (probe[1:] for probe in decode_probes(run.build.dependencies.probes) if probe[0] == "h")
            # The toolkit in a virtual environment is the machine's, even if that lies in the repository.
            tools = tuple(f"{f}/" for f in (sys.prefix, INCLUDE_DIR) if not self.work_root.is_relative_to(f))
            paths |= {path for path in read if not path.startswith(tools)}
        alias, build = f"{self.work_root}/{BUILD_FOLDER}/", f"{self._sources.build_folder}/"
        found = (path.replace(alias, build) for path in paths if self._sources.is_borrowed(path))
        return sorted({os.path.relpath(path, self.work_root) for path in found})


def _marks(cases: Sequence[Case | Unrunnable]) -> set[str]:
    """What a case keeps when its file moves: its entries and inputs, and for a closer match its options too."""
    return {
        fingerprint(
            [case.kernel.entries, [(b.name, b.shape, b.contents) for b in case.buffers], case.values, more]
        )
        for case in cases
        if isinstance(case, Case)
        for more in (None, (case.kernel.options, case.launches))
    }


def commit_named(project: Project, name: str) -> str:
    if commit := project.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
        return commit
    top = project.git_path("rev-parse", "--show-toplevel")
    unknown = f"git cannot find the revision {name!r} in {top}. In a shallow clone, fetch it first"
    absent = f"{project.root} is not in a git repository. Run the command inside the project's repository"
    raise UsageError(project.git_problem or (unknown if top else absent))


@contextmanager
def checked_out(project: Project, name: str, toolchain: ToolchainSpec | None = None) -> Iterator[Checkout]:
    """Checks it out into a scratch folder, through an index of its own, so that the work tree is not touched."""
    commit = commit_named(project, name)
    top, git_dir = (
        project.git_path("rev-parse", option) for option in ("--show-toplevel", "--absolute-git-dir")
    )
    if not (top and git_dir):
        raise UsageError(
            f"{project.root} is not in a git working tree. Run the command inside the project's working tree"
        )
    with tempfile.TemporaryDirectory(prefix="goldendb-") as scratch:
        copy = _Copy(top.resolve(), Path(scratch).resolve())
        try:
            copy.add(git_dir, commit, copy.top)
        except subprocess.CalledProcessError as error:
            raise UsageError(
                f"cannot check out {name}: {error.stderr.decode(errors='replace').strip()}"
            ) from None
        root = project.root.resolve()
        copy.copy_of(root).mkdir(parents=True, exist_ok=True)  # the project's own folder may have moved
        copy.link_surroundings()
        today = Sources(project.tree)
        for built in filter(
            None, (today.tree.compile_commands, today.build_folder)
        ):  # git need not ignore them
            copy.ignored.update([built] * any(is_within(built, path) for path in copy.untracked))
        kinds = map(frozenset, (copy.link_ignored(), copy.untracked, copy.absent))
        overlay = Overlay(name, str(copy.top), str(copy.mirror), *kinds)
        moves = project.git(
            "diff", "--no-relative", "-M", "--diff-filter=R", "--name-status", "-z", commit, "--"
        )
        paths = [os.path.relpath(copy.top / name, root) for name in (moves or "").split("\0")]
        renames = dict(zip(paths[2::3], paths[1::3], strict=False))
        vanished = {os.path.relpath(path, root) for path in copy.case_files if not os.path.lexists(path)}
        yield Checkout(
            project, toolchain, commit, root, overlay, renames, sorted(vanished - set(renames.values()))
        )


class _Copy:
    """A revision's files. Each lies at its path in the work tree, but beneath `mirror`."""

    def __init__(self, top: Path, scratch: Path) -> None:
        self.top, self.mirror, self._index = top, scratch / "tree", scratch / "index"
        self.ignored: set[str] = set()
        self.untracked: set[str] = set()
        self.absent: set[str] = set()
        self.case_files: list[Path] = []

    def copy_of(self, path: Path) -> Path:
        return self.mirror / path.relative_to("/")

    def _git(self, git_dir: Path, work_tree: Path, *arguments: str, own_index: bool = True) -> list[str]:
        environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        done = subprocess.run(
            ["git", "--no-optional-locks", f"--git-dir={git_dir}", f"--work-tree={work_tree}", *arguments],
            cwd=work_tree,
            env=environment | ({"GIT_INDEX_FILE": str(self._index)} if own_index else {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        return [line for line in os.fsdecode(done.stdout).split("\0") if line]

    def add(self, git_dir: Path, commit: str, folder: Path) -> None:
        """A repository whose place in the work tree is `folder`, and its submodules."""
        (copy := self.copy_of(folder)).mkdir(parents=True, exist_ok=True)
        self._index.unlink(missing_ok=True)
        self._git(git_dir, copy, "read-tree", "--no-sparse-checkout", "--no-recurse-submodules", commit)
        self._git(git_dir, copy, "checkout-index", "--all")
        if folder == self.top or (folder / ".git").exists():
            others = ("ls-files", "-z", "--others", "--exclude-standard", "--directory")
            for found, option in ((self.untracked, ()), (self.ignored, ("--ignored",))):
                found.update(
                    str(folder / n) for n in self._git(git_dir, folder, *others, *option, own_index=False)
                )
        for line in self._git(git_dir, copy, "ls-tree", "-r", "-z", commit):
            facts, name = line.split("\t", 1)
            mode, _, target = facts.split()
            if name.endswith(SUFFIXES):
                self.case_files.append(folder / name)
            if mode == _SUBMODULE:
                self._add_submodule(git_dir, target, folder, name)
            elif mode == _LINK and (link := copy / name).is_symlink() and link.readlink().is_absolute():
                destination = link.readlink()
                if destination.resolve().is_relative_to(self.top):
                    link.unlink()
                    link.symlink_to(self.copy_of(destination))

    def _add_submodule(self, parent: Path, commit: str, folder: Path, path: str) -> None:
        """Its repository is where it is checked out today, or where git kept it when it was moved or removed."""
        copy, candidates = self.copy_of(folder), [folder / path / ".git"]
        with suppress(subprocess.CalledProcessError):
            named = self._git(parent, copy, "config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$")
            for key, _, value in (entry.partition("\n") for entry in named):
                name = key.removeprefix("submodule.").removesuffix(".path")
                # A linked work tree has submodules of its own, and may lack some that the main one has.
                homes = [parent, *[parent.parents[1]] * (parent.parent.name == "worktrees")]
                candidates += [
                    home / "modules" / name for home in homes if value == path and ".." not in name
                ]
        for candidate in filter(Path.exists, candidates):
            with suppress(subprocess.CalledProcessError):
                self._git(candidate, copy, "cat-file", "-e", f"{commit}^{{commit}}")
                git_dir = self._git(candidate, copy, "rev-parse", "--absolute-git-dir")[0].rstrip("\n")
                break
        else:
            self.absent.add(str(folder / path))
            return
        self.add(Path(git_dir), commit, folder / path)

    def link_ignored(self) -> list[str]:
        """So that a case's data, source or reference is found. Gives the paths that the revision lacked."""
        linked, pending = [], [Path(name) for name in sorted(self.ignored, reverse=True)]
        while pending:
            copy = self.copy_of(path := pending.pop())
            with suppress(OSError, RuntimeError):
                if copy.resolve() != copy:  # beyond a link, it would be written outside the scratch folder
                    continue
                if copy.is_dir():
                    pending += path.iterdir()
                else:
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.symlink_to(path)
                    linked.append(str(path))
        return linked

    def link_surroundings(self) -> None:
        """So that a case's data or its reference is found by a path that leaves the repository."""
        for folder in self.top.parents:
            copy = self.copy_of(folder)
            with suppress(OSError):
                for name in set(os.listdir(folder)) - set(os.listdir(copy)):
                    (copy / name).symlink_to(folder / name)
