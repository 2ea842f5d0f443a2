"""A kernel's files laid out in a scratch folder, so that a build depends on nothing that is not stored."""

import os
import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from goldendb.compilers.probes import Answers
from goldendb.compilers.trace import Trace
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError
from goldendb.model.kernel import SEARCH_VARIABLES, Kernel, normalized

INCLUDE_DIR = Path(__file__).parent / "include"

# GCC takes two files with `#pragma once` for one if their texts and times agree. That must not be left to chance.
_FILE_TIME = 10**9
_QUOTED = re.compile(r'#[ \t]*include[ \t]*"([^"\n\0]+)"')
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define|include|if|elif)\b.*", re.MULTILINE)
COMPUTED_INCLUDE = re.compile(r'#[ \t]*include(?!_next)[ \t]*[^"<\s]|__has_include')
_FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]\w*")


@dataclass(frozen=True)
class Layout:
    """How a workspace must differ from the plain one, to look to the compiler as the project does."""

    depth: int = 0  # empty folders above the sources, for `..` to end in
    # Headers with `#pragma once` that the compiler also reaches in place, by their real paths.
    originals: dict[str, str] = field(default_factory=dict)
    # Headers with `#pragma once` that count as another, as copies do for GCC if they are of one age.
    copies: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Workspace:
    kernel: Kernel
    scratch: Path  # for the compiler's own files
    trace: Trace
    layout: Layout

    @cached_property
    def sources(self) -> Path:
        return self.scratch.joinpath(*["project.d"] * (self.layout.depth + 1))

    @property
    def main(self) -> Path:
        return self.sources / self.kernel.main

    @property
    def include_dirs(self) -> list[Path]:
        return [self.sources / folder for folder in self.kernel.include_dirs]

    def search_path(self, name: str) -> list[Path]:
        return [self.sources / folder for folder in self.kernel.search_paths.get(name, ())]

    @property
    def variables(self) -> dict[str, str]:
        """Those of the environment that name folders of the project."""
        named = (name for name in SEARCH_VARIABLES if name in self.kernel.search_paths)
        return {name: os.pathsep.join(map(str, self.search_path(name))) for name in named}

    def first_header(self, name: str) -> str:
        """A header to include first. One that is not beside the source is left to the compiler's search."""
        return str(path) if self.trace.has_file(path := self.main.parent / name) else name

    def holding(self, kernel: Kernel) -> "Workspace":
        """The same folder, with an edited form of the kernel in it."""
        for name, blob in kernel.files.items():
            is_original = name in self.layout.originals and blob == self.kernel.files[name]
            if not is_original:
                (path := self.sources / name).unlink(missing_ok=True)
                path.write_bytes(blob.data)
        return replace(self, kernel=kernel)

    def of_linked_sources(self) -> list["Workspace"]:
        """The same folder, as each of them sees it."""
        return [replace(self, kernel=kernel) for kernel in self.kernel.linked_sources()]

    def in_users_terms(self, diagnostics: str) -> str:
        """The compiler's messages, with paths from the project root."""
        text = diagnostics.replace(f"{self.sources}/", posixpath.join(self.kernel.base, ""))
        return text.replace(f"{self.scratch}/", "").replace(f"{INCLUDE_DIR}/", "").strip()

    def lookups(self) -> dict[str, bool]:
        """Where the project may have another answer: what was not found here, and what was reached by `..`."""
        return {
            posixpath.join(self.kernel.base, name): found
            for name, found in self._looked_up().items()
            if not found or ".." in name.split("/")
        }

    def _looked_up(self) -> dict[str, bool]:
        prefix = f"{self.sources}/"
        records = [record for record in self.trace.records if record.name.startswith(prefix)]
        written = {record.name for record in records if record.kind == "W"}
        return {r.name.removeprefix(prefix): bool(r.mode) for r in records if r.name not in written}

    def better_layout(self, answers: Answers, has_failed: bool) -> Layout:
        """This one, unless the compile has shown that it misleads the compiler."""
        depth, originals = self.layout.depth, dict(self.layout.originals)
        for name, found in self._looked_up().items():
            if found and ".." in name:
                real = (self.sources / name).resolve()
                if not (real.is_relative_to(self.sources) or real in self.sources.parents):
                    depth = max(depth, name.split("/").count(".."))
        read = {
            os.path.basename(probe): probe[1:]
            for probe in sorted(answers)
            if probe[0] == "h" and answers[probe]
        }
        for name, blob in self.kernel.files.items():
            real_path = read.get(posixpath.basename(name)) if name != self.kernel.main else None
            if not real_path or b"pragma once" not in blob.data:
                continue
            if _with_neighbours(Path(real_path)) == _with_neighbours(self.sources / name):
                originals.setdefault(name, real_path)
        layout = Layout(depth, originals, self.layout.copies)
        return replace(layout, copies=self._copies()) if has_failed and layout == self.layout else layout

    def _copies(self) -> dict[str, str]:
        """Only those that bring in the very same text, so that no edit can hide behind the first."""
        copies = {}
        for names in _twins(self.kernel):
            texts = [_with_neighbours(self.sources / name) for name in names]
            for name, own in zip(names, texts, strict=True):
                first = names[texts.index(own)]
                if first != name and not any(COMPUTED_INCLUDE.search(blob.text) for blob in own.values()):
                    copies[name] = first
        return copies


def _twins(kernel: Kernel) -> list[list[str]]:
    """The groups of headers with `#pragma once` and one text."""
    groups: dict[bytes, list[str]] = {}
    for name, blob in kernel.files.items():
        if b"once" in blob.data:
            groups.setdefault(blob.data, []).append(name)
    return [sorted(names) for names in groups.values() if len(names) > 1]


def _with_neighbours(header: Path) -> dict[str, Blob]:
    """Its text and that of all that its quoted includes reach from its folder, by their paths from there."""
    found, pending = dict[str, Blob](), [""]
    while pending:
        if (name := pending.pop()) not in found:
            with suppress(OSError):
                found[name] = normalized((header.parent / (name or header.name)).read_bytes())
                beside = (
                    posixpath.join(posixpath.dirname(name), n) for n in _QUOTED.findall(found[name].text)
                )
                pending += map(posixpath.normpath, beside)
    return found


def guessed_paths(kernel: Kernel) -> set[str]:
    """For where no compiler can be watched: the file names that directives and options spell, wherever they may be."""
    lines = {name: "\n".join(_DIRECTIVE.findall(blob.text)) for name, blob in kernel.files.items()}
    names = set(
        _FILE_NAME.findall("\n".join([*(w for u in kernel.units for w in u.options), *lines.values()]))
    )
    users = [name for name, text in lines.items() if COMPUTED_INCLUDE.search(text)]
    folders = {*map(posixpath.dirname, users), *(kernel.searched_folders if users else ())}
    return {name for name in names if name.startswith("/")} | {
        posixpath.join(f, n) for f in folders for n in names
    }


@contextmanager
def workspace(kernel: Kernel, layout: Layout | None = None) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="goldendb-") as name:
        scratch = Path(name).resolve()
        space = Workspace(kernel, scratch, Trace(scratch), layout or Layout())
        write_sources(kernel, space.sources)
        ages = {name: age for names in _twins(kernel) for age, name in enumerate(names)}
        for file in kernel.files:
            time = _FILE_TIME - ages.get(space.layout.copies.get(file, file), 0)
            os.utime(space.sources / file, (time, time))
        for file, original in space.layout.originals.items():
            (space.sources / file).unlink()
            (space.sources / file).symlink_to(original)
        yield space


def write_sources(kernel: Kernel, folder: Path) -> None:
    """Files that are the same already are not touched. A stored kernel may be anyone's, so its paths are checked."""
    # An include folder is made even if it is empty, or GCC would not show what it wants from it.
    folders = [*kernel.folders, *(path for path in kernel.searched_folders if not posixpath.isabs(path))]
    for name in (*kernel.files, *folders, *kernel.links, *kernel.links.values()):
        if posixpath.isabs(name) or ".." in name.split("/"):
            raise CaseError(f"the source path {name!r} leads outside the kernel's folder")
    for parent in {*folders, *map(posixpath.dirname, [*kernel.files, *kernel.links])}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, blob in kernel.files.items():
        if not ((path := folder / name).is_file() and path.read_bytes() == blob.data):
            path.write_bytes(blob.data)
    for name, target in kernel.links.items():
        (path := folder / name).unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(folder / target, path.parent))
