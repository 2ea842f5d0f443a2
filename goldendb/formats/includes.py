"""Gathers a kernel's files.

Reading the literal includes and imports gives a first guess, which is the same for every compiler. What the compiler
then looks for, and does not find, completes it.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from goldendb.compilers.nvcc_options import OPTIONS, UNKNOWN, Given, Role, parse
from goldendb.compilers.workspace import guessed_paths
from goldendb.formats.sources import Place, Sources
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError
from goldendb.model.kernel import PRE_INCLUDE, SEARCH_VARIABLES, Kernel, Unit
from goldendb.model.targets import LANGUAGES

_INCLUDE = re.compile(rb'#[ \t]*include(?:_next)?[ \t]*["<]([^">\n]+)[">]')
_IMPORT = re.compile(r'\b(?:import|__import|__include|implementing)\s+(?:"([^"\n]+)"|(\w+(?:\s*\.\s*\w+)*))')
_FOLDER_OPTION = re.compile(r"(-I|--include-path)[ =]?(.*)")

Folders = dict[str, tuple[str, ...]]  # by the option or the variable that names them


class Linked(NamedTuple):
    path: Path
    options: Sequence[str] = ()


class _Start(NamedTuple):
    """A unit, while its paths are absolute."""

    main: str
    source: Blob
    options: tuple[str, ...]
    folders: Folders


def includes(source: Blob) -> list[str]:
    """The names after `#include`, whatever `#if` they stand in: one too many only widens the hash."""
    return [name.decode(errors="replace") for name in _INCLUDE.findall(source.data)]


def outside_places(kernel: Kernel) -> Iterator[str]:
    """The folders and headers that it names, and that are not stored with it."""
    first = (name for unit in kernel.units for name in _read_first(unit.options))
    included = (name for source in kernel.files.values() for name in includes(source))
    return filter(posixpath.isabs, chain(kernel.searched_folders, first, included))


def _read_first(options: Sequence[str]) -> list[str]:
    return [option.removeprefix(PRE_INCLUDE) for option in options if option.startswith(PRE_INCLUDE)]


@lru_cache(maxsize=8192)
def _references(source: Blob, is_shader: bool) -> tuple[str, ...]:
    """Every file that it may mean. In an import, dots stand for folders, and underscores also match hyphens."""
    names = includes(source)
    for quoted, dotted in _IMPORT.findall(source.text) if is_shader else ():
        name = quoted or re.sub(r"\s*\.\s*", "/", dotted)
        names += [s if s.endswith(".slang") else f"{s}.slang" for s in (name, name.replace("_", "-"))]
    return tuple(name for name in dict.fromkeys(names) if not name.startswith("/"))


def gather_kernel(
    main: Path,
    sources: Sources,
    language: str,
    entries: Sequence[str],
    options: Sequence[str] = (),
    relative_to: Path | None = None,
    text: str | None = None,
    linked: Sequence[Linked] = (),
) -> Kernel:
    """The paths in `options` count from `relative_to`. `text` stands in for a main file that does not exist."""
    is_shader, searched = LANGUAGES[language].is_shader, Folders()
    for variable in () if is_shader or sources.root == "/" else SEARCH_VARIABLES:  # `/` would hold them all
        given = value.split(os.pathsep) if (value := os.environ.get(variable)) else []
        named = [sources.locate(folder) for folder in given]  # an empty one is the current folder
        # Otherwise it is the compiling machine's affair.
        if any(map(sources.ours, named)) or not all(map(os.path.isabs, given)):
            searched[variable] = tuple(named)

    def start(file: Path, words: Sequence[str], text: str | None = None) -> _Start:
        path = sources.locate(file)
        source = sources.read(path) if text is None else Blob(text.encode())
        if Unit(path).is_built:
            return _Start(path, source, (), {})
        if b"\0" in source.data:
            raise CaseError(f"{file.name} contains NUL bytes, as UTF-16 text does. Save it as UTF-8")
        kept, folders = _take_paths(words, str(relative_to or main.parent), path, sources, is_shader)
        return _Start(path, source, tuple(kept), folders | searched)

    starts = [start(main, options, text), *(start(*each) for each in linked)]
    return _gathered(Kernel(language, "", {}, tuple(dict.fromkeys(entries))), starts, {}, sources)


def _take_paths(
    options: Sequence[str], relative_to: str, main: str, sources: Sources, is_shader: bool
) -> tuple[list[str], Folders]:
    """Where the checkout lies must not enter the kernel's hash, so folders are taken out of the options."""
    kept: list[str] = []
    folders: Folders = {}

    def located(name: str) -> str:
        return sources.locate(posixpath.join(relative_to, name))

    for given in _shader_options(options) if is_shader else parse(options):
        if given.role is not Role.HEADERS:
            kept += given.words
            continue
        option = f"-{given.option.short}"
        # To NVRTC, a comma or a backslash is a part of the name.
        is_one = is_shader or sources.resolve(located(given.value)).kind
        for value in [given.value] if is_one else given.values:
            path = located(value)
            if option != "-include":
                folders[option] = (*folders.get(option, ()), path)
            elif not (posixpath.isabs(value) or sources.resolve(path).kind == "file"):
                kept.append(PRE_INCLUDE + value)
            elif ours := sources.ours(path):
                kept.append(PRE_INCLUDE + _way(ours, posixpath.dirname(main), sources))
            else:
                kept.append(PRE_INCLUDE + path)
    return kept, folders


def _shader_options(options: Sequence[str]) -> Iterator[Given]:
    """Only the include folders are told from the rest."""
    words = iter(options)
    for word in words:
        match = _FOLDER_OPTION.fullmatch(word)
        yield Given(OPTIONS["I"], match[2] or next(words, ""), ()) if match else Given(UNKNOWN, "", (word,))


def _way(path: str, start: str, sources: Sources) -> str:
    """A relative path that leads there, even if `start` is a link."""
    way = posixpath.relpath(path, start)
    is_right = sources.resolve(f"{start}/{way}").path == sources.resolve(path).path
    return way if is_right else posixpath.relpath(path, sources.resolve(start).path)


def completed(kernel: Kernel, lookups: Mapping[str, bool], sources: Sources) -> Kernel:
    """The kernel, with all that the tree has at these paths from its root.

    Each comes with whether a compiler found anything there among the kernel's own files.
    """
    prefix, resolve = posixpath.join(sources.root, ""), sources.resolve
    for path, was_found in lookups.items():
        place = resolve(prefix + path)
        if bool(place.kind) != was_found or (place.links and place.left):
            break
    else:
        return kernel
    base = sources.locate(prefix + kernel.base)
    if resolve(base).kind != "folder":  # its files are the sections of one
        return kernel
    starts = [
        _Start(
            posixpath.join(base, unit.main),
            kernel.files[kernel.links.get(unit.main, unit.main)],
            unit.options,
            {
                name: tuple(sources.locate(posixpath.join(base, folder)) for folder in some)
                for name, some in unit.folders.items()
            },
        )
        for unit in kernel.units
    ]
    absolute = {prefix + path: was_found for path, was_found in lookups.items()}
    return _gathered(kernel, starts, absolute, sources)


def completed_by_guess(kernel: Kernel, sources: Sources) -> Kernel:
    """For a kernel that is written out without being compiled."""
    whole, lookups = kernel, dict[str, bool]()
    while (
        new := {posixpath.join(whole.base, p) for p in guessed_paths(whole) if p[0] != "/"} - lookups.keys()
    ):
        lookups |= dict.fromkeys(new, False)
        files = {path: False for path in lookups if sources.resolve(f"{sources.root}/{path}").kind == "file"}
        whole = completed(kernel, files, sources)
    return whole


def _gathered(kernel: Kernel, starts: list[_Start], lookups: Mapping[str, bool], sources: Sources) -> Kernel:
    # A workspace has even the include folders that do not exist, which a `..` can get out of only there.
    unreal = [path for path, was_found in lookups.items() if was_found and not sources.resolve(path).kind]

    def is_kept(folder: str) -> bool:
        return bool(sources.resolve(folder).kind) or not any(p.startswith(f"{folder}/") for p in unreal)

    for start in starts:
        start.folders.update({name: tuple(filter(is_kept, some)) for name, some in start.folders.items()})
    with suppress(_LinkMatters):
        return _Walk(kernel, sources, starts, keeps_links=False).gather(lookups)
    return _Walk(kernel, sources, starts, keeps_links=True).gather(lookups)


class _LinkMatters(Exception):
    """A `..` follows a link to a folder, so a copy of that folder cannot take the link's place."""


class _Found(NamedTuple):
    name: str  # where the kernel has it
    place: Place
    left: tuple[str, ...]  # the folders that the way to it needs
    links: tuple[tuple[str, str], ...]  # and the links


class _Walk:
    """Names are absolute until the end, when the folder that holds them all is known."""

    def __init__(self, kernel: Kernel, sources: Sources, starts: list[_Start], keeps_links: bool) -> None:
        self._kernel, self._sources, self._keeps_links = kernel, sources, keeps_links
        ours = {f: sources.ours(f) for start in starts for some in start.folders.values() for f in some}
        self._inside = {given: self._folder(form) for given, form in ours.items() if form}
        self._starts, self._searched = starts, tuple(self._inside.values())
        self._files: dict[str, Blob] = {}
        self._inodes: dict[tuple[int, int], list[str]] = {}
        self._scanned: set[tuple[tuple[int, int], tuple[int, int]]] = set()
        self._left: set[str] = set()
        self._empty: set[str] = set()
        self._links: dict[str, str] = {}

    def _folder(self, path: str) -> str:
        return self._sources.resolve(path).path if self._keeps_links else path

    def gather(self, lookups: Mapping[str, bool]) -> Kernel:
        mains = []
        for main, source, _, _ in self._starts:
            mains.append(
                main := posixpath.join(self._folder(posixpath.dirname(main)), posixpath.basename(main))
            )
            self._files[main] = source
            self._inodes.setdefault(self._sources.resolve(main).inode, []).append(main)
        for main, (_, source, options, _) in zip(mains, self._starts, strict=True):
            first = (name for name in _read_first(options) if name[:1] != "/")
            names = [*first, *_references(source, self._kernel.is_shader)]
            self._add(self._candidates(names, posixpath.dirname(main)))
        for path, was_found in lookups.items():
            if not (found := self._find(path)):
                continue
            if found.place.kind == "file":
                self._sources.read(found.name)  # unlike a guess, it is needed, so a failure counts
                self._add([found])
            elif found.links or not was_found:  # Clang tries a header's folder first
                self._left.update(found.left)
                self._links.update(found.links)
                self._empty.update([found.name] * (found.place.kind == "folder"))
        return self._relative(mains)

    def _find(self, path: str) -> _Found | None:
        resolve = self._sources.resolve
        place = resolve(path)
        if not (self._keeps_links or "/." in path or "//" in path or path.endswith("/")):  # as nearly all are
            return _Found(path, place, (), ()) if place.kind else None
        if self._keeps_links:
            folder, _, name = path.rpartition("/")
            # A link to a file is still replaced by a copy, since compilers look beside the link.
            way = place if place.kind == "folder" else resolve(folder)
            name = place.path if place.kind == "folder" else posixpath.join(way.path, name)
            return (
                _Found(name, place, way.left, way.links) if place.kind or (way.links and way.left) else None
            )
        left = tuple(
            posixpath.normpath(path[: up.start()] or "/") for up in re.finditer(r"/\.\.(?=/|$)", path)
        )
        if place.links and any(resolve(f"{f}/..").path != resolve(posixpath.dirname(f)).path for f in left):
            raise _LinkMatters
        return _Found(posixpath.normpath(path), place, left, ()) if place.kind else None

    def _candidates(self, names: Iterable[str], beside: str) -> list[_Found]:
        """In every folder, as which one counts is the compiler's affair."""
        paths = (f"{folder.rstrip('/')}/{name}" for name in names for folder in (beside, *self._searched))
        files = (path for path in paths if self._sources.resolve(path).kind == "file")
        return list(filter(None, map(self._find, files)))

    def _add(self, pending: list[_Found]) -> None:
        sources, is_shader = self._sources, self._kernel.is_shader
        known = sources.includes.setdefault((self._searched, self._keeps_links, is_shader), {})
        while pending:
            name, place, left, links = pending.pop()
            if left or links:
                self._left.update(left)
                self._links.update(links)
            if name in self._files:
                continue
            if name not in known:
                try:
                    source, beside = sources.read(name), posixpath.dirname(name)
                except CaseError:  # it may be in a branch of `#if` that is not taken
                    continue
                included = self._candidates(_references(source, is_shader), beside)
                known[name] = source, included, (sources.resolve(beside).inode, place.inode)
            self._files[name], included, identity = known[name]
            self._inodes.setdefault(place.inode, []).append(name)
            if identity not in self._scanned:  # or a link to its own folder would lead on for ever
                self._scanned.add(identity)
                pending += included

    def _relative(self, mains: list[str]) -> Kernel:
        # For `#pragma once`, a file with several names must stay one file.
        for names in self._inodes.values():
            if len(names) > 1:
                home = next((main for main in mains if main in names), min(names))
                self._links.update(
                    (n, home) for n in names if n != home and self._files[n] == self._files[home]
                )
        files = sorted(self._files.keys() - self._links.keys())
        parents = {name.rpartition("/")[0] or "/" for name in (*files, *self._links)}
        needed = self._left | self._empty | (set(self._links.values()) - self._files.keys())
        base = posixpath.commonpath([*parents, *self._searched, *needed, *map(posixpath.dirname, self._left)])
        start = len(base.rstrip("/")) + 1

        def relative(path: str) -> str:
            return path[start:] or "."

        def unit(main: str, start: _Start) -> Unit:
            folders = {
                name: tuple(relative(self._inside[f]) if f in self._inside else f for f in some)
                for name, some in start.folders.items()
            }
            return Unit(relative(main), start.options, folders.pop("-I", ()), folders)

        filled = set(_with_ancestors([*parents, *self._searched])) if needed else set()
        return replace(
            self._kernel.with_units(list(map(unit, mains, self._starts))),
            files={name[start:]: self._files[name] for name in files},
            links={relative(name): relative(target) for name, target in sorted(self._links.items())},
            folders=tuple(sorted(map(relative, needed - filled))),
            base="" if base == self._sources.root else posixpath.relpath(base, self._sources.root),
        )


def _with_ancestors(folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        yield folder
        while folder != "/":
            yield (folder := posixpath.dirname(folder))
