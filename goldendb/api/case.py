"""A case that is written in Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldendb.api.arguments import plain, read_argument, read_expectation
from goldendb.api.result import unstyled
from goldendb.formats import native
from goldendb.formats.includes import completed_by_guess, gather_kernel
from goldendb.formats.native import shader
from goldendb.formats.native.launches import check_argument_order, check_entries, read_launches
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import ArgumentTable, CaseTable, at, read_table, unknown
from goldendb.formats.native.writer import file_name, write_case
from goldendb.formats.sources import Sources, SourceTree
from goldendb.model import case as model
from goldendb.model.dtypes import describe
from goldendb.model.errors import CaseError
from goldendb.model.kernel import normalized
from goldendb.model.targets import LANGUAGES, language_of
from goldendb.project import find_project
from goldendb.report.text import table

Extents = int | Sequence[int]


class Case:
    """One launch of a kernel. `source` is its text, or its file's path.

    An argument is an array, a scalar, None for a null pointer, or an `Out`, `InOut`, `Scratch` or `Address`.
    Arrays are copied now, and files are read at each run. The golden is known by `name`, or else by `entry`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        grid: Extents,
        block: Extents | None = None,
        args: Mapping[str, Any],
        name: str | None = None,
        language: str | None = None,
        options: Sequence[str] = (),
        symbols: Mapping[str, Any] | None = None,
        shared_bytes: int = 0,
        cluster: Extents | None = None,
        cooperative: bool = False,
    ) -> None:
        self._name = name or entry
        is_text = isinstance(source, str) and ("\n" in source or "(" in source) and not _is_named(source)
        self._text = normalized(str(source).encode()).text if is_text else None
        self._folder = Path.cwd()
        launch = {"entry": entry, "grid": grid, "block": block, "shared_bytes": shared_bytes}
        launch |= {"cluster": cluster, "cooperative": cooperative}
        self._table = read_table(plain({"source": "", "options": options, **launch}), CaseTable)
        self._language = _language(language, "" if is_text else Path(source).suffix)
        self._is_shader = LANGUAGES[self._language].is_shader
        stand_in = file_name(self._name) + LANGUAGES[self._language].suffixes[0]
        self._main = self._folder / (stand_in if is_text else source)
        self._read_arguments(args, symbols or {})
        self._launches = tuple(read_launches(self._table, NO_PARAMS, args, self._is_shader))

    @property
    def name(self) -> str:
        return self._name

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes it as `NAME.case.toml`, with its sources and arrays, and gives that file's path."""
        case = self._built(self._name, root := find_project().root)
        kernel = completed_by_guess(case.kernel, Sources(SourceTree(root)))
        return write_case(replace(case, kernel=kernel), Path(folder), file_name(self._name))

    def _read_arguments(self, args: Mapping[str, Any], symbols: Mapping[str, Any]) -> None:
        self._arguments: dict[str, model.Buffer | model.Value] = {}
        self._expectations = []
        for group, table_of in (("args", args), ("symbols", symbols)):
            if not isinstance(table_of, Mapping) or not all(isinstance(name, str) for name in table_of):
                raise CaseError(f'{group}: expected a dict by name, such as {{"n": 1000, "x": x}}')
            for name, given in table_of.items():
                with at(f"{group}.{name}"):
                    if group == "symbols" and (name in args or self._is_shader):
                        raise CaseError("a symbol is a CUDA variable, whose name no argument has")
                    argument = self._arguments[name] = read_argument(name, given, group == "symbols")
                    if isinstance(argument, model.Buffer) and (expected := read_expectation(given, argument)):
                        self._expectations.append(expected)
        if not any(isinstance(a, model.Buffer) and a.is_output for a in self._arguments.values()):
            raise CaseError("args: nothing would be compared. Make a buffer a goldendb.Out or goldendb.InOut")

    def _built(self, path: str, root: Path) -> model.Case:
        """Checked as a case file is."""
        buffers = tuple(a for a in self._arguments.values() if isinstance(a, model.Buffer))
        values = tuple(a for a in self._arguments.values() if isinstance(a, model.Value))
        sources, entries = Sources(SourceTree(root)), [self._launches[0].entry]
        options = native.read_options(self._table, NO_PARAMS, self._folder, sources)
        kernel = gather_kernel(
            self._main, sources, self._language, entries, options, self._folder, self._text
        )
        kernel = replace(kernel, symbols=tuple(buffer.name for buffer in buffers if buffer.symbol))
        case = model.Case(
            path, "", kernel, self._launches, buffers, values, expectations=tuple(self._expectations)
        )
        native.check_addresses(case)
        if self._is_shader:
            return shader.complete(case, dict.fromkeys(self._arguments, ArgumentTable()), NO_PARAMS)
        check_entries(kernel)
        check_argument_order(kernel, self._launches)
        return case

    def __repr__(self) -> str:
        launch = self._launches[0]
        block = f", block {list(launch.block)}" if launch.block else ""
        rows = [
            (name, getattr(argument, "access", "value"), describe(argument.dtype, argument.shape))
            for name, argument in self._arguments.items()
        ]
        title = f"Case {self._name}: {launch.entry} in {self._main.name}, grid {list(launch.grid)}{block}"
        return unstyled([title, *table(("name", "access", "type"), rows, 2)])


def _is_named(source: str) -> bool:
    return "\n" not in source and language_of(Path(source).suffix) is not None


def _language(named: str | None, suffix: str) -> str:
    if named is not None and named not in LANGUAGES:
        raise unknown("language", named, LANGUAGES)
    return named or language_of(suffix) or "cuda"
