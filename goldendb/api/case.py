"""A case that is written in Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from goldendb.api.arguments import plain, read_argument, read_expectation, read_return
from goldendb.api.definitions import definition_of
from goldendb.api.result import unstyled
from goldendb.formats import native
from goldendb.formats.includes import completed_by_guess
from goldendb.formats.native import shader
from goldendb.formats.native.functions import language_for
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import CaseTable, at, read_table, unknown
from goldendb.formats.native.writer import file_name, write_case
from goldendb.formats.sources import Sources
from goldendb.model import case as model
from goldendb.model.dtypes import describe
from goldendb.model.errors import CaseError
from goldendb.model.kernel import PYTHON, SPIRV, names_shader, normalized
from goldendb.model.targets import LANGUAGES, language_of
from goldendb.project import find_project, read_project
from goldendb.report.text import table

Extents = int | Sequence[int]


class Case:
    """One launch of a kernel, or one call of a function.

    `source` is the source text, or the path of a source file. `entry` names a kernel to launch, and `call`
    names a function to call instead. A Python function may be given in place of both `source` and `call`.

    `args` maps names to arguments. An argument is an array, a scalar, None for a null pointer, or an `Out`,
    `InOut`, `Scratch` or `Address`. Arrays are copied when the case is made, and files are read again at each
    run.

    The golden is stored under `name`, which defaults to `entry` or `call`. The other parameters have the
    meanings of the same keys in a case file.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Callable[..., object],
        entry: str | None = None,
        *,
        grid: Extents | None = None,
        block: Extents | None = None,
        args: Mapping[str, Any],
        name: str | None = None,
        language: str | None = None,
        options: Sequence[str] = (),
        link: Sequence[str] = (),
        flags_from: str | bool | None = None,
        symbols: Mapping[str, Any] | None = None,
        shared_bytes: int = 0,
        cluster: Extents | None = None,
        cooperative: bool = False,
        call: str | None = None,
        arrays: Literal["torch", "cupy", "numpy"] | None = None,
        returns: Mapping[str, Mapping[str, Any]] | None = None,
        allow_races: Mapping[str, str] | None = None,
    ) -> None:
        if callable(source):
            source, call = definition_of(source)
        self._name = name or entry or call or ""
        is_text = isinstance(source, str) and ("\n" in source or "(" in source) and not _is_named(source)
        self._text = normalized(str(source).encode()).text if is_text else None
        self._folder = Path.cwd()
        launch: dict[str, object] = {
            "entry": entry,
            "grid": grid,
            "block": block,
            "shared_bytes": shared_bytes,
            "cluster": cluster,
        }
        launch |= {
            "cooperative": cooperative,
            "call": call,
            "arrays": arrays,
            "allow_races": allow_races or {},
        }
        file = {"binary" if not is_text and _is_built(Path(source)) else "source": str(source)}
        self._table = read_table(
            plain(
                {
                    **file,
                    "language": language,
                    "options": options,
                    "link": link,
                    "flags_from": flags_from,
                    **launch,
                }
            ),
            CaseTable,
        )
        self._table.symbols, self._table.returns = dict.fromkeys(symbols or ()), dict.fromkeys(returns or ())
        if language is not None and language not in LANGUAGES:
            raise unknown("language", language, LANGUAGES)
        suffix = LANGUAGES[language or "cuda"].suffixes[0]
        self._main = self._folder / (file_name(self._name) + suffix if is_text else source)
        self._language = language_for(self._table, self._main)
        self._is_shader = names_shader(self._language, self._main.name)
        self._read_arguments(args, symbols or {})
        self._returns = tuple(read_return(*item) for item in (returns or {}).items())
        self._launches = tuple(
            native.launches_of(self._table, NO_PARAMS, args, self._language, self._is_shader)
        )

    @property
    def name(self) -> str:
        """The name under which the case's golden is stored."""
        return self._name

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the case to `folder` as `NAME.case.toml`, with its sources and arrays, and returns that file's
        path.
        """
        case = self._built(self._name, root := find_project().root)
        if case.kernel.runs_in_place:
            raise CaseError(
                f"the files that {self._name} needs are known only after it has "
                "run. Run it, and use `goldendb repro`"
            )
        kernel = completed_by_guess(case.kernel, Sources(read_project(root).tree))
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
                        raise CaseError(
                            "a symbol must be a variable of a CUDA kernel, and must "
                            "not have the name of an argument"
                        )
                    argument = self._arguments[name] = read_argument(
                        name, given, group == "symbols", self._language == PYTHON
                    )
                    if isinstance(argument, model.Buffer) and (expected := read_expectation(given, argument)):
                        self._expectations.append(expected)
        if not (
            self._table.call
            or any(isinstance(a, model.Buffer) and a.is_output for a in self._arguments.values())
        ):
            raise CaseError("args: nothing would be compared. Make a buffer a goldendb.Out or goldendb.InOut")

    def _built(self, path: str, root: Path) -> model.Case:
        """Checked as a case file is."""
        buffers = tuple(a for a in self._arguments.values() if isinstance(a, model.Buffer))
        values = tuple(a for a in self._arguments.values() if isinstance(a, model.Value))
        source = self._main, self._language, self._folder, Sources(read_project(root).tree), self._text
        kernel = native.read_kernel(self._table, NO_PARAMS, self._launches, *source)
        kernel = replace(kernel, symbols=tuple(buffer.name for buffer in buffers if buffer.symbol))
        case = model.Case(
            path,
            "",
            kernel,
            self._launches,
            buffers,
            values,
            expectations=tuple(self._expectations),
            returns=self._returns,
            allowed_races=native.allowed_races(self._table),
        )
        native.check_addresses(case)
        if self._is_shader:
            return shader.complete(case, self._arguments)
        return case

    def __repr__(self) -> str:
        launch = self._launches[0]
        block = f", block {list(launch.block)}" if launch.block else ""
        rows = [
            (name, getattr(argument, "access", "value"), describe(argument.dtype, argument.shape))
            for name, argument in self._arguments.items()
        ]
        shape = "" if self._table.call else f", grid {list(launch.grid)}{block}"
        title = f"Case {self._name}: {launch.entry} in {self._main.name}{shape}"
        return unstyled([title, *table(("name", "access", "type"), rows, 2)])


def _is_built(file: Path) -> bool:
    return ".so" in file.suffixes or file.suffix in (".cubin", ".fatbin", SPIRV)


def _is_named(source: str) -> bool:
    return "\n" not in source and (
        source.endswith((".py", ".so", SPIRV)) or language_of(Path(source).suffix) is not None
    )
