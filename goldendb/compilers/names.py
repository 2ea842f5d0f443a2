"""Gives a build the names of its parameters and the fields of its structs, which no binary holds."""

import re
from collections.abc import Iterable
from functools import cache, partial

from msgspec.structs import replace

from goldendb.compilers.syntax import Function, functions
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.build import Build, Entry, Parameter
from goldendb.model.dtypes import Record
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.kernel import Kernel, address_of, bare_name


def with_names(build: Build, space: Workspace, user_cache: UserCache) -> Build:
    """The source's own text nearly always tells the names. Otherwise the preprocessor does."""
    from goldendb.compilers.inspection import expanded_text

    expanded, entries = cache(partial(expanded_text, space, user_cache)), dict(build.entries)
    try:
        for name, entry in entries.items():
            found = _as_written(space.kernel, name, entry) or _definitions([expanded()], name, entry)
            if len({tuple(p.name for p in function.parameters) for function in found}) == 1:
                pairs = zip(entry.parameters, found[0].parameters, strict=True)
                entries[name] = replace(
                    entry, parameters=tuple(replace(p, name=d.name or "") for p, d in pairs)
                )
        build = replace(build, entries=entries)
        return _with_fields(build, space, user_cache) if space.kernel.has_structs else build
    except (CaseError, Unsupported) as error:
        note = f"goldendb cannot check the order of arguments and fields by their names: {error}"
        return replace(build, diagnostics=f"{build.diagnostics}\n{note}".strip())


def _as_written(kernel: Kernel, name: str, entry: Entry) -> list[Function]:
    word = bare_name(name).encode()
    texts = [blob.text for blob in kernel.files.values() if word in blob.data]
    found = _definitions(texts, name, entry)
    if len(found) != 1 or not all(parameter.name for parameter in found[0].parameters):
        return []
    words = [word, *(str(parameter.name).encode() for parameter in found[0].parameters)]
    macro = re.compile(rb"(?:define\s+|-D)(?:%s)\b" % b"|".join(map(re.escape, words)))
    places = [" ".join(kernel.options).encode(), *(text.encode() for text in texts)]
    return [] if any(map(macro.search, places)) else found


def _definitions(texts: Iterable[str], name: str, entry: Entry) -> list[Function]:
    found = [
        function
        for text in texts
        for function in functions(text)
        if function.body and function.is_clear and bare_name(function.name) == bare_name(name)
        if len(function.parameters) == len(entry.parameters)
    ]
    found = [function for function in found if function.is_overload(name)] or found
    qualified = re.sub(r"\s|^::", "", re.split(r"[<(]", name)[0])
    return [function for function in found if function.name == qualified] or found


def _with_fields(build: Build, space: Workspace, user_cache: UserCache) -> Build:
    from goldendb.compilers.inspection import types_of
    from goldendb.compilers.source_types import SourceType

    def described(parameter: Parameter, given: SourceType) -> Parameter:
        dtype = (given.pointee or given).dtype
        return replace(parameter, struct=dtype) if isinstance(dtype, Record) else parameter

    held = [
        *(p for e in build.entries.values() for p in e.parameters),
        *(s.elements for s in build.symbols.values()),
    ]
    if not any("struct" in (p.kind, p.pointee_kind) for p in held if p):
        return build
    names = [
        *(f"decltype({address_of(name)})" for name in build.entries),
        *(f"decltype({name})" for name in build.symbols),
    ]
    types = iter(types_of(names, space, user_cache))
    entries, symbols = dict(build.entries), dict(build.symbols)
    for name, entry in entries.items():
        function = next(types).pointee
        assert function
        entries[name] = replace(
            entry, parameters=tuple(map(described, entry.parameters, function.parameters))
        )
    for (name, symbol), variable in zip(symbols.items(), types, strict=True):
        symbols[name] = replace(symbol, elements=symbol.elements and described(symbol.elements, variable))
    return replace(build, entries=entries, symbols=symbols)
