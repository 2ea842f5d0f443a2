"""Reads the keys that say what is compiled, and how: `options`, `arch`, `link` and `flags_from`."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from goldendb.compilers.nvcc_options import NvccOptions, Role, expanded, parse
from goldendb.formats.includes import Linked, gather_kernel
from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import CaseTable, LinkTable, at, read_table
from goldendb.formats.project_flags import Flags, flags_for
from goldendb.formats.sources import Sources
from goldendb.model.errors import CaseError
from goldendb.model.kernel import BUILT_SUFFIXES, Kernel, ProjectFlags
from goldendb.model.targets import LANGUAGES
from goldendb.model.text import suggestion

_ARCH_OPTION = re.compile(r"(?:-arch|--gpu-architecture)[ =](.*)")
_LIBRARY_OPTION = re.compile(r"-[lL]\S.*")
_OF_CUDA = LANGUAGES["cuda"].suffixes + LANGUAGES["cuda"].shared_suffixes


@dataclass(frozen=True)
class KernelReader:
    """Paths count from `folder`."""

    table: CaseTable
    params: Params
    folder: Path
    sources: Sources

    def read(self, source: Path, language: str, entries: Sequence[str], text: str | None = None) -> Kernel:
        """`text` stands in for a `source` that does not exist."""
        table, own = self.table, read_options(self.table, self.params, self.folder, self.sources)
        if language != "cuda":
            with at("source"):
                return gather_kernel(source, self.sources, language, entries, own, self.folder, text)
        with at("link"):
            libraries, files = self._links(source)
        # Device code in a library can be reached only by separate compilation.
        is_separate = bool(files or (libraries and table.call is None))
        found = [self._flags(source, False if text and table.flags_from is None else table.flags_from)]
        options, linked = [*_joined(found[0], own, is_separate), *libraries], []
        for path, link in files.items():
            if path.name.endswith(BUILT_SUFFIXES):
                linked.append(Linked(path))
                continue
            given = own
            if link.options is not None:
                with at("link"):
                    given = read_options(
                        replace(table, options=link.options), self.params, self.folder, self.sources
                    )
            inherited = False if table.flags_from is False else None
            found.append(
                self._flags(path, inherited if link.flags_from is None else link.flags_from, found[0].target)
            )
            linked.append(Linked(path, _joined(found[-1], given, is_separate)))
        with at("source"):
            kernel = gather_kernel(
                source, self.sources, language, entries, options, self.folder, text, linked
            )
        return (
            replace(kernel, project_flags=_summary(found)) if self.sources.tree.compile_commands else kernel
        )

    def _links(self, source: Path) -> tuple[list[str], dict[Path, LinkTable]]:
        libraries, files = [], {}
        seen = {self.sources.resolve(self.sources.locate(source)).path}
        for raw in self.table.link:
            link = LinkTable(raw) if isinstance(raw, str) else read_table(raw, LinkTable)
            name = self.params.text(link.source)
            if name.startswith("-"):
                if not (_LIBRARY_OPTION.fullmatch(name) and name.isprintable()) or re.search(r"\s-", name):
                    raise CaseError(f"{name!r} is neither -lNAME nor -LFOLDER. Other options go in `options`")
                libraries.append(self._library(name, source))
                continue
            if not name.lower().endswith(_OF_CUDA + BUILT_SUFFIXES):
                raise CaseError(
                    f"{name} is not a CUDA C++ source, an object file or a static library. Name a system "
                    "library as -lNAME, and call a shared library of the project with `binary`"
                )
            path = existing(self.folder, name)
            if (real := self.sources.resolve(self.sources.locate(path)).path) in seen:
                raise CaseError(f"{name} would be linked twice")
            seen.add(real)
            files[path] = link
        return libraries, files

    def _library(self, option: str, source: Path) -> str:
        """The linker runs in the source's folder, and what it finds by a relative path joins the kernel."""
        if not option.startswith("-L"):
            return option
        folder = self.sources.locate(self.folder / option[2:])
        if option[2] == "/" and not self.sources.ours(folder):
            return option
        beside = self.sources.resolve(self.sources.locate(source.parent)).path
        return f"-L{os.path.relpath(self.sources.ours(folder) or folder, beside)}"

    def _flags(self, source: Path, choice: str | bool | None, usual_target: str = "") -> Flags:
        if choice is False:
            return Flags()
        if choice is None:
            return flags_for(source, self.sources, usual_target=usual_target)
        with at("flags_from"):
            if choice is True or not (name := self.params.text(choice)):
                raise CaseError("name a source or a target of the project's build, or write false")
            if not self.sources.tree.compile_commands:
                raise CaseError("this needs `compile_commands` in goldendb.toml")
        if self.sources.resolve(self.sources.locate(self.folder / name)).kind == "file" and name.endswith(
            _OF_CUDA
        ):
            return flags_for(self.folder / name, self.sources)
        return flags_for(source, self.sources, target=name)


def _joined(flags: Flags, own: list[str], is_separate: bool) -> list[str]:
    """An architecture of the case's own takes the place of the project's, to which it would only add."""
    if not (flags.options or is_separate):
        return own
    roles = {each.role for each in parse(own)}
    first = [w for e in parse(flags.options) if e.role not in roles & {Role.ARCHITECTURE} for w in e.words]
    is_said = Role.SEPARATE in roles or NvccOptions(first).is_separate
    return [*first, *["-rdc=true"] * (is_separate and not is_said), *own]


def _summary(found: Sequence[Flags]) -> ProjectFlags:
    return ProjectFlags(
        tuple(dict.fromkeys(flags.origin for flags in found if flags.origin)),
        tuple(flags.doubt for flags in found if flags.doubt),
        {path: name for flags in found for path, name in flags.places.items()},
    )


def read_options(table: CaseTable, params: Params, folder: Path, sources: Sources) -> list[str]:
    with at("options"):
        words = [params.text(option) for option in table.options]
        for word in words:
            if not word.isprintable():
                raise CaseError(f"{word!r} holds a control character")
            if re.search(r"\s--?[A-Za-z]", word):
                raise CaseError(f"{word!r} contains several options. Write each as a separate string")

        def read(name: str) -> str:
            sources.options_files.add(path := sources.locate(folder / name))
            return sources.read(path).text

        options = list(_with_one_arch_spelling(expanded(words, read)))
    if table.arch is not None:
        with at("arch"):
            if not re.fullmatch(r"sm_\d+[af]?", name := params.text(table.arch)):
                raise CaseError(f"expected a name such as sm_90 or sm_90a, got {name!r}")
            others = ("generate-code", "gpu-code")  # the last -arch counts, but these would add to it
            options = [word for each in parse(options) if each.name not in others for word in each.words]
            options.append(f"-arch={name}")
    return options


def _with_one_arch_spelling(given: Iterable[str]) -> Iterator[str]:
    words = iter(given)
    for word in words:
        if word in ("-arch", "--gpu-architecture"):
            word = f"{word}={next(words, '')}"
        arch = _ARCH_OPTION.fullmatch(word)
        yield f"-arch={arch[1].replace('compute_', 'sm_')}" if arch else word


def existing(folder: Path, name: str) -> Path:
    path = folder / name
    try:
        if path.is_file():
            return path
        neighbours = sorted(p.name for p in path.parent.glob("*") if p.suffix == path.suffix)
    except (OSError, ValueError):
        neighbours = []
    hint = suggestion(path.name, neighbours) if neighbours else ""
    raise CaseError(
        f"there is no file {name!r} (paths are relative to the case file's folder). {hint}".strip()
    )
