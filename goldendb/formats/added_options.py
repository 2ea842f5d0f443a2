"""Gives a kernel that has been read more options, with the headers that they bring."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from goldendb.formats.context import ReadContext
from goldendb.formats.includes import Linked, gather_kernel
from goldendb.formats.native.kernel import read_options
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import CaseTable
from goldendb.formats.sources import Sources
from goldendb.model.kernel import PRE_INCLUDE, SEARCH_VARIABLES, Kernel, Unit

_PROJECT = "project"  # where a test whose files are its own sections keeps the project's headers


def with_options(kernel: Kernel, given: Sequence[str], context: ReadContext) -> Kernel:
    """They follow the kernel's own, and their paths count from the project's root."""
    sources = context.sources
    options = read_options(CaseTable(options=list(given)), NO_PARAMS, context.root, sources)
    if kernel.language in ("slang", "hlsl"):
        from goldendb.compilers.slang.macros import without_macros_of

        kernel = replace(kernel, options=without_macros_of(options, kernel.options))
    base = sources.locate(posixpath.join(sources.root, kernel.base))
    gather = _with_files if sources.resolve(base).kind == "folder" else _with_sections
    whole = gather(kernel, options, base, sources)
    folders = (f"-I{folder}" for folder in whole.include_dirs[len(kernel.include_dirs) :])
    added = (*whole.options[len(kernel.options) :], *folders)
    return replace(whole, commands=tuple((*command, *added) for command in kernel.commands))


def _with_files(kernel: Kernel, options: list[str], base: str, sources: Sources) -> Kernel:
    (main, words), *linked = (
        Linked(Path(base, unit.main), [*_own_options(unit, base, sources), *options]) for unit in kernel.units
    )
    found = gather_kernel(
        main, sources, kernel.language, kernel.entries, words, Path(sources.root), None, linked
    )
    gathered = "files", "base", "links", "folders"
    return replace(kernel.with_units(found.units), **{name: getattr(found, name) for name in gathered})


def _own_options(unit: Unit, base: str, sources: Sources) -> Iterator[str]:
    """Those that would gather it again from any folder."""
    for option in unit.options:
        header = posixpath.join(base, posixpath.dirname(unit.main), option.removeprefix(PRE_INCLUDE))
        is_path = option.startswith(PRE_INCLUDE) and sources.resolve(header).kind == "file"
        yield PRE_INCLUDE + header if is_path else option
    for name, folders in unit.folders.items():
        for folder in () if name in SEARCH_VARIABLES else folders:
            yield from (name, posixpath.join(base, folder))


def _with_sections(kernel: Kernel, options: list[str], base: str, sources: Sources) -> Kernel:
    text = "\n".join(source.text for source in kernel.files.values())
    found = gather_kernel(Path(base), sources, kernel.language, (), options, Path(sources.root), text)
    headers = {f"{_PROJECT}/{name}": source for name, source in found.files.items() if name != found.main}
    headers |= {f"{_PROJECT}/{name}": found.files[home] for name, home in found.links.items()}
    folders = (posixpath.normpath(posixpath.join(_PROJECT, folder)) for folder in found.include_dirs)
    return replace(
        kernel,
        files=headers | kernel.files,
        options=(*kernel.options, *found.options),
        include_dirs=(*kernel.include_dirs, *folders),
    )
