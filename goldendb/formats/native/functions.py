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
from goldendb.model.kernel import BINARY, LIBRARY, PYTHON, Kernel, kept_of
from goldendb.model.targets import language_of

_OF_KERNELS = ("entry", "grid", "block", "shared_bytes", "cluster", "cooperative", "launches", "symbols")


def language_for(table: CaseTable, file: Path, named: str | None = None) -> str:
    """Also refuses the keys that mean nothing for it."""
    language = named or (PYTHON if file.suffix == ".py" else language_of(file.suffix) or "cuda")
    if table.binary:
        language = BINARY if table.call is None else LIBRARY
    if table.call is None:
        if language == PYTHON:
            raise CaseError(f"add the key `call`, which names a function of {file.name}")
        idle = ["arrays", "returns", *(["options", "arch"] if table.binary else [])]
    elif language not in (PYTHON, LIBRARY, "cuda"):
        raise CaseError("call: a shader has no host function. Give `entry` and `grid`")
    elif given := [key for key in _OF_KERNELS if getattr(table, key)]:
        raise CaseError(f"{given[0]}: the function that `call` names makes its own launches. Remove this key")
    else:
        idle = {PYTHON: ["options", "arch"], LIBRARY: ["options", "arch", "arrays", "returns"]}.get(
            language, ["arrays"]
        )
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
        from goldendb.formats.binaries import device_code

        with at("binary"):
            return Kernel(
                language,
                main,
                {main: device_code(sources.read(path))},
                tuple(dict.fromkeys(entries)),
                base=base,
            )
    return Kernel(
        language, main, {main: kept_of(sources.read(path).data)}, tuple(entries), base=base, is_function=True
    )
