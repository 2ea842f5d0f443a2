"""Gathers a kernel's source files by following their includes and imports."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from goldendb.model.blob import Blob, fingerprint
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel

_INCLUDE = re.compile(r'#[ \t]*include(?:_next)?[ \t]*["<]([^">\n]+)[">]')
_MACRO_INCLUDE = re.compile(r"#[ \t]*include[ \t]+\w")
_MACRO_NAMING_FILE = re.compile(r'(?:#[ \t]*define[ \t]+\w+[ \t]+|=)["<]([^">\n]+)[">]')

Scanner = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class SourceTree:
    """Where a kernel's files were read."""

    root: Path  # the project's, or that of a revision's checkout


def includes(text: str) -> list[str]:
    """The names after `#include`, whatever `#if` they stand in: one too many only widens the hash."""
    return _INCLUDE.findall(text)


def normalized(data: bytes) -> Blob:
    """Source stays bytes, since compilers take any encoding in comments."""
    return Blob(data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))


def gather_kernel(
    main: Path,
    root: Path,
    language: str,
    entries: Sequence[str],
    options: Sequence[str] = (),
    include_dirs: Sequence[Path] = (),
    scan: Scanner = includes,
    source: str | None = None,
) -> Kernel:
    """`scan` gives the relative names that a text may refer to; those that name no file are passed over.

    `source` stands in for the main file's text, where that is a section of a larger file.
    """
    main = _absolute(main)
    inside = [_absolute(folder) for folder in include_dirs if _is_ours(folder, root)]
    outside = [_absolute(folder) for folder in include_dirs if not _is_ours(folder, root)]
    ambient = [Path(folder).absolute() for folder in os.environ.get("CPATH", "").split(os.pathsep) if folder]
    walk = _Walk(inside, outside + ambient, scan, {}, {}, {main.parent, *inside})
    walk.visit(main, _load(main) if source is None else Blob(source.encode()), ours=True)
    walk.follow_macros(options)

    base = Path(os.path.commonpath(walk.folders))
    ordered_dirs = [_absolute(folder) for folder in include_dirs]
    return Kernel(
        language=language,
        main=main.relative_to(base).as_posix(),
        files={path.relative_to(base).as_posix(): blob for path, blob in sorted(walk.ours.items())},
        entries=tuple(dict.fromkeys(entries)),
        options=tuple(options),
        include_dirs=tuple((d.relative_to(base) if d in inside else d).as_posix() for d in ordered_dirs),
        base="" if base == root else Path(os.path.relpath(base, root)).as_posix(),
        outside_headers=fingerprint([blob for _, blob in sorted(walk.theirs.items())]) if walk.theirs else "",
    )


@dataclass
class _Walk:
    inside_dirs: list[Path]
    outside_dirs: list[Path]
    scan: Scanner
    ours: dict[Path, Blob]
    theirs: dict[Path, Blob]
    folders: set[Path]  # every folder that a path of ours passes through

    def visit(self, first: Path, blob: Blob, ours: bool) -> None:
        (self.ours if ours else self.theirs)[first] = blob
        pending = [(first, blob, ours)]
        while pending:
            path, blob, ours = pending.pop()
            for name in self.scan(blob.text):
                pending += self._discover(name, path.parent, ours)

    def follow_macros(self, options: Sequence[str]) -> None:
        """For `#include NAME`, takes every file that a macro or an option spells."""
        followed: set[Path] = set()
        while users := [
            p for p, b in self.ours.items() if p not in followed and _MACRO_INCLUDE.search(b.text)
        ]:
            followed.update(users)
            texts = [*options, *(blob.text for blob in self.ours.values())]
            for name in _MACRO_NAMING_FILE.findall("\n".join(texts)):
                for user in users:
                    for found in list(self._discover(name, user.parent, True)):
                        self.visit(*found)

    def _discover(self, name: str, beside: Path, ours: bool) -> Iterator[tuple[Path, Blob, bool]]:
        folders = [
            (beside, ours),
            *((d, True) for d in self.inside_dirs),
            *((d, False) for d in self.outside_dirs),
        ]
        for folder, is_ours in folders:
            path = _absolute(folder / name)
            if not os.path.isfile(path):  # noqa: PTH113 (the Path method raises on an overlong name)
                continue
            is_ours = is_ours and not Path(name).is_absolute()
            if is_ours:
                self.folders.update(_absolute(folder / step) for step in Path(name).parents)
            known = self.ours if is_ours else self.theirs
            if path not in known:
                known[path] = _load(path)
                yield path, known[path], is_ours


def _is_ours(folder: Path, root: Path) -> bool:
    return _absolute(folder).is_relative_to(root)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links out of the project)


def _load(path: Path) -> Blob:
    try:
        status = path.stat()
        return _load_version(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    except OSError as error:
        raise CaseError(f"cannot read {path.name}: {error.strerror}") from None


@lru_cache(maxsize=4096)
def _load_version(path: Path, *_version: int) -> Blob:
    data = path.read_bytes()
    if b"\0" in data:
        raise CaseError(f"{path.name} holds zero bytes, as UTF-16 text does. Save it as UTF-8")
    return normalized(data)
