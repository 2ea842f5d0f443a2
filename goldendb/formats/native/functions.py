"""Reads the cases that call a function, and those whose code is built already."""

import json
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import CaseTable, at, unknown
from goldendb.formats.sources import Sources
from goldendb.model.case import Launch
from goldendb.model.errors import CaseError
from goldendb.model.kernel import BINARY, LIBRARY, PYTHON, SPIRV, Kernel, kept_of
from goldendb.model.targets import LANGUAGES

_OF_KERNELS = ("entry", "grid", "block", "shared_bytes", "cluster", "cooperative", "launches", "symbols")


def source_language(name: str) -> str | None:
    """By a file's suffix."""
    suffix = posixpath.splitext(name)[1].lower()
    known = (key for key, one in LANGUAGES.items() if suffix in (*one.suffixes, *one.shared_suffixes))
    return PYTHON if suffix == ".py" else next(known, None)


def _language(table: CaseTable, file: Path) -> str:
    if table.binary:
        return BINARY if table.call is None or file.suffix == SPIRV else LIBRARY
    if table.language is not None and table.language not in LANGUAGES:
        raise unknown("language", table.language, LANGUAGES)
    if language := table.language or source_language(file.name):
        return language
    if file.suffix in (SPIRV, ".cubin", ".fatbin", ".so"):
        raise CaseError(f"source: {file.name} is a compiled binary. Write `binary` in place of `source`")
    known = "; ".join(
        f"{' '.join(one.suffixes + one.shared_suffixes)} ({one.title})" for one in LANGUAGES.values()
    )
    raise CaseError(
        f"source: the suffix of {file.name} is not one of {known}; .py (Python). "
        f"Rename it, or set `language` to one of: {', '.join(LANGUAGES)}"
    )


def language_for(table: CaseTable, file: Path) -> str:
    """Also refuses the keys that mean nothing for it."""
    language = _language(table, file)
    if table.call is None:
        if language == PYTHON:
            raise CaseError(f"add the key `call`, which names a function of {file.name}")
        idle = ["arrays", "returns", *(["options", "arch", "language"] if table.binary else [])]
    elif language not in (PYTHON, LIBRARY, "cuda"):
        raise CaseError("call: a shader has no host function. Give `entry` and `grid`")
    elif given := [key for key in _OF_KERNELS if getattr(table, key)]:
        raise CaseError(f"{given[0]}: the function that `call` names makes its own launches. Remove this key")
    else:
        idle = {PYTHON: ["options", "arch"], LIBRARY: ["options", "arch", "arrays", "returns"]}.get(
            language, ["arrays"]
        )
    idle += ["link", "flags_from"] * (language != "cuda")
    if given := [key for key in idle if getattr(table, key)]:
        raise CaseError(f"{given[0]}: this key has no meaning for a case of {file.name}. Remove it")
    return language


def read_call(table: CaseTable, params: Params, names: Collection[str], language: str) -> Launch:
    with at("call"):
        name = params.text(table.call or "").strip()
        is_name = all(map(str.isidentifier, name.split("."))) if language == PYTHON else name.isprintable()
        if not (name and is_name) or set(name) & set(";{}#"):
            raise CaseError(f"{name!r} is not the name of a function")
    with at("arguments"):
        arguments = tuple(names if table.arguments is None else table.arguments)
        if strangers := [argument for argument in arguments if argument not in names]:
            raise unknown("argument", strangers[0], names)
    if language != PYTHON:
        return Launch(name, (1, 1, 1), None, arguments)
    keywords = {key: value for key, value in params.values.items() if key not in names}
    return Launch(
        name,
        (1, 1, 1),
        None,
        arguments,
        arrays=table.arrays,
        by_name=table.arguments is None,
        params=json.dumps(keywords, sort_keys=True) if keywords else "",
    )


def unbuilt_kernel(file: Path, sources: Sources, language: str, entries: Sequence[str]) -> Kernel:
    """For what goldendb does not compile. It has its main file alone, until running a function shows the others."""
    base, main = posixpath.split(posixpath.relpath(path := sources.locate(file), sources.root))
    if language == BINARY:
        from goldendb.formats.binaries import device_code, spirv_code

        with at("binary"):
            return Kernel(
                language,
                main,
                {main: (spirv_code if main.endswith(SPIRV) else device_code)(sources.read(path))},
                tuple(dict.fromkeys(entries)),
                base=base,
            )
    return Kernel(
        language, main, {main: kept_of(sources.read(path).data)}, tuple(entries), base=base, is_function=True
    )
