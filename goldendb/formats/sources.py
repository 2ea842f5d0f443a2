"""The files that kernels are read from: those of the work tree, or of a revision."""

import os
import posixpath
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from goldendb.compilers.probes import by_version
from goldendb.formats.compile_commands import build_folder
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError
from goldendb.model.kernel import normalized

Kind = Literal["file", "folder", ""]

# In the project's root, it is taken for a link to the folder where the project's own build happens.
BUILD_FOLDER = "BUILD_FOLDER"

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}


@dataclass(frozen=True)
class Overlay:
    """A revision, which takes the place of the work tree. All its paths are absolute, and the work tree's."""

    name: str
    top: str  # of the repository
    mirror: str  # a scratch folder that stands for `/`, in which the revision is checked out
    # What git ignores and the revision lacks. It stays, as it would after `git checkout`: the mirror has links to it.
    ignored: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()
    absent_submodules: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SourceTree:
    """Where a kernel's files were read."""

    root: Path  # the project's
    overlay: Overlay | None = None
    compile_commands: str = ""  # an absolute path


class Place(NamedTuple):
    """Where a path leads."""

    path: str  # without links or `..`
    kind: Kind
    links: tuple[tuple[str, str], ...] = ()  # on the way, each with where it leads
    left: tuple[str, ...] = ()  # the folders that `..` led out of
    inode: tuple[int, int] = (0, 0)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(posixpath.join(folder, ""))


def _is_within_any(path: str, folders: frozenset[str]) -> bool:
    while path != "/" and path not in folders:
        path = posixpath.dirname(path)
    return path in folders


def _repository_of(root: str) -> str:
    """The top of its git work tree, or else the folder itself. `/` would hold the system's headers too."""
    folders = [Path(root), *Path(root).parents][:-1]
    return next((str(folder) for folder in folders if os.path.lexists(folder / ".git")), root)


@by_version
def _read(path: str) -> Blob:
    with open(path, "rb", buffering=0) as file:
        return normalized(file.readall())


class Sources:
    """A tree as one batch sees it: each path is looked at once. Paths are texts, since there are many thousands."""

    def __init__(self, tree: SourceTree) -> None:
        self.tree, self._overlay = tree, tree.overlay
        self.root = os.path.realpath(tree.root)
        self.top = self._overlay.top if self._overlay else _repository_of(self.root)
        self.options_files: set[str] = set()  # those that were read, which no kernel holds
        self._places: dict[str, Place] = {"": Place("/", "folder")}
        self._blobs: dict[str, Blob] = {}
        self.includes: dict[Any, Any] = {}  # what each file's includes lead to, for formats/includes.py

    def __reduce__(self) -> tuple[Any, ...]:
        return Sources, (self.tree,)

    @cached_property
    def build_folder(self) -> str | None:
        return build_folder(self.tree.compile_commands, self.root) if self.tree.compile_commands else None

    def locate(self, path: str | Path) -> str:
        """The absolute path without `.` and `..`. Its links stay, unless a `..` follows them."""
        spelled = self._in_work_tree(
            os.path.join(os.getcwd(), path) if not os.path.isabs(path) else str(path)
        )
        if is_within(spelled, given := str(self.tree.root.absolute())):
            spelled = posixpath.join(self.root, spelled[len(given) :].lstrip("/"))
        before, dots, after = f"{spelled}/".rpartition("/../")
        if (
            dots
            and self.resolve(before + "/..").path != self.resolve(posixpath.normpath(before + "/..")).path
        ):
            spelled = posixpath.join(self.resolve(before + "/..").path, after)
        return "/" + posixpath.normpath(spelled).lstrip("/")

    def ours(self, path: str) -> str | None:
        """A located path in a form that the tree holds, unless it belongs to the machine."""
        return next((form for form in (path, self.resolve(path).path) if is_within(form, self.top)), None)

    def resolve(self, path: str) -> Place:
        """As the system would an absolute path, but in this tree."""
        if (place := self._places.get(path)) is None:
            folder, _, name = path.rpartition("/")
            place = self._places[path] = self._step(self.resolve(folder), name)
        return place

    def _step(self, at: Place, name: str) -> Place:
        if name == "..":
            return Place(
                posixpath.dirname(at.path),
                "folder" if at.kind == "folder" else "",
                at.links,
                (*at.left, at.path),
            )
        path = f"{at.path.rstrip('/')}/{name}"
        if at.kind != "folder":
            return Place(path, "", at.links, at.left)
        if name in ("", "."):
            return at
        try:
            status = os.lstat(on_disk := self._on_disk(path))
            text = os.readlink(on_disk) if stat.S_ISLNK(status.st_mode) else ""
        except (OSError, ValueError):
            if not (text := (name == BUILD_FOLDER and at.path == self.root and self.build_folder) or ""):
                return Place(path, "", at.links, at.left)
        if text:
            following = f"\0{path}"  # a link that is met again while it is followed is a loop
            if following in self._places:
                return Place(path, "", at.links, at.left)
            self._places[following] = at
            target = self.resolve(self._in_work_tree(posixpath.join(at.path, text)))
            del self._places[following]
            return target._replace(links=(*at.links, (path, target.path)), left=at.left)
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), "")
        return Place(path, kind, at.links, at.left, (status.st_dev, status.st_ino))

    def _in_work_tree(self, path: str) -> str:
        return path.removeprefix(self._overlay.mirror) if self._overlay else path

    def _on_disk(self, path: str) -> str:
        if not self._overlay or not is_within(path, self._overlay.top):
            return path
        return path if _is_within_any(path, self._overlay.ignored) else self._overlay.mirror + path

    def file_for(self, path: Path) -> Path:
        """What to open in its place. In a revision, an ignored link must not lead back into the work tree."""
        return Path(self._on_disk(self.resolve(self.locate(path)).path)) if self._overlay else path

    def is_borrowed(self, path: str) -> bool:
        """Whether a revision that reads the file gets it from the work tree, as git does not track it."""
        if not (overlay := self._overlay):
            return False
        place = self.resolve(path)
        if (
            (build := self.build_folder)
            and is_within(place.path, build)
            and not is_within(build, overlay.top)
        ):
            return bool(place.kind)
        # An ignored link may lead to a build folder on another disk.
        way = [place.path] if is_within(place.path, overlay.top) else [link for link, _ in place.links]
        return any(_is_within_any(step, overlay.ignored if place.kind else overlay.untracked) for step in way)

    def read(self, path: str) -> Blob:
        real = self.resolve(path).path
        if real not in self._blobs:
            try:
                self._blobs[real] = _read(self._on_disk(real))
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise CaseError(f"cannot read {posixpath.basename(path)}: {cause}") from None
        return self._blobs[real]

    def check_revision(self, lookups: Iterable[str], machine_paths: Iterable[str], has_failed: bool) -> None:
        """Raises `CaseError` if a compile did not see the revision as it was."""
        if not (overlay := self._overlay):
            return
        wanted = (
            [self.resolve(f"{self.root}/{path}").path for path in lookups]
            if overlay.absent_submodules
            else []
        )
        for submodule in sorted(overlay.absent_submodules):
            inside = [path for path in wanted if is_within(path, submodule) and path != submodule]
            if any(has_failed or os.path.lexists(path) for path in inside):
                raise CaseError(self.absent_submodule(submodule))
        today = self._work_tree
        for path in machine_paths:
            now, then = today.resolve(path), self.resolve(path)
            if "file" not in (now.kind, then.kind) or self._on_disk(then.path) == now.path:
                continue
            is_new = not then.kind and _is_within_any(now.path, overlay.untracked)
            if not (is_new or (now.kind == then.kind and today.read(path) == self.read(path))):
                raise CaseError(
                    f"the compiler looked at {path} in the work tree, which differs at {overlay.name}. "
                    "Include it by a relative path, or through an include folder within the repository"
                )

    @cached_property
    def _work_tree(self) -> "Sources":
        return Sources(SourceTree(self.tree.root))

    def absent_submodule(self, path: str) -> str:
        assert self._overlay
        return (
            f"the submodule {os.path.relpath(path, self.root)} is needed, and its commit "
            f"at {self._overlay.name} is not available locally. Run `git submodule update "
            "--init --recursive`, and `git fetch` within it"
        )
