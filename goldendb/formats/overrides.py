"""Reads the `[[overrides]]` of the settings, and applies overrides to cases."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from goldendb.formats.context import ReadContext
from goldendb.formats.native.tables import Table, at, read_table, unknown
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import MAX_TIMEOUT_SECONDS, Case, Unrunnable
from goldendb.model.errors import CaseError
from goldendb.model.hints import SETTINGS_FILE
from goldendb.model.overrides import Override, matches
from goldendb.model.targets import BACKENDS, LANGUAGES, TOOLCHAINS, language_of
from goldendb.model.tolerance import Tolerance

_SETTINGS = ("tolerance", "xfail", "skip", "timeout", "options")


class OverrideTable(msgspec.Struct):
    cases: list[str] | str
    backends: list[str] | str | None = None
    toolchains: list[str] | str | None = None
    tolerance: Table | None = None
    xfail: str | bool | None = None
    skip: str | bool | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT_SECONDS)] | None = None
    options: tuple[str, ...] | None = None


def read_overrides(tables: Sequence[Table], toolchains: Mapping[str, ToolchainSpec]) -> tuple[Override, ...]:
    """`toolchains` are those that the settings name."""
    found = []
    for number, raw in enumerate(tables, 1):
        try:
            origin = f"override {number} of {SETTINGS_FILE}"
            found.append(_override(read_table(raw, OverrideTable), origin, toolchains))
        except CaseError as error:
            raise CaseError(f"override {number}: {error}") from None
    return tuple(found)


def _override(table: OverrideTable, origin: str, named: Mapping[str, ToolchainSpec]) -> Override:
    if all(getattr(table, key) is None for key in _SETTINGS):
        raise CaseError(f"it changes nothing. Add one of: {', '.join(_SETTINGS)}")
    with at("cases"):
        patterns = tuple(map(_pattern, _several(table.cases)))
    with at("backends"):
        if strangers := [name for name in _several(table.backends) if name not in BACKENDS]:
            raise unknown("backend", strangers[0], BACKENDS)
    with at("toolchains"):
        names = _several(table.toolchains)
        if strangers := [name for name in names if name not in {**named, **TOOLCHAINS}]:
            raise unknown("toolchain", strangers[0], {**named, **TOOLCHAINS})
    return Override(
        origin,
        patterns,
        _several(table.backends),
        (*(name for name in names if name in TOOLCHAINS), *(named[name] for name in names if name in named)),
        tolerance=None if table.tolerance is None else _tolerance(table.tolerance),
        xfail=_reason(table.xfail, "xfail"),
        skip=_reason(table.skip, "skip"),
        timeout=table.timeout,
        options=table.options,
    )


def _several(given: list[str] | str | None) -> tuple[str, ...]:
    if given == []:
        raise CaseError("list at least one")
    return (given,) if isinstance(given, str) else tuple(given or ())


def _pattern(text: str) -> str:
    if not text.strip() or text.startswith("/"):
        raise CaseError(
            f'{text!r} is not a path relative to the folder of {SETTINGS_FILE}, such as "tests/*.slang"'
        )
    return text.removeprefix("./").removesuffix(".") or "*"


def _tolerance(raw: Table) -> Tolerance | None:
    from goldendb.formats.native.arguments import ArgumentReader
    from goldendb.formats.native.spelling import NO_PARAMS

    with at("tolerance"):
        return ArgumentReader(NO_PARAMS, Path()).tolerance(raw)


def _reason(given: str | bool | None, key: str) -> str | None:
    if given is True or (isinstance(given, str) and not given.strip()):
        raise CaseError(
            f'{key}: say why, as in {key} = "issue 123", or write false to cancel an earlier override'
        )
    return "" if given is False else given


def overridden(case: Case | Unrunnable, context: ReadContext) -> Case | Unrunnable:
    """For each setting, the last override that covers the case and gives one wins."""
    chosen: dict[str, tuple[Any, str]] = {
        key: (value, override.origin)
        for override in context.overrides
        if covers(override, case, context)
        for key in _SETTINGS
        if (value := getattr(override, key)) is not None
    }
    if "skip" in chosen and chosen["skip"][0]:
        return Unrunnable(case.path, case.variant, "skip", "{} ({})".format(*chosen["skip"]))
    if isinstance(case, Unrunnable):
        return case
    for key, (value, origin) in chosen.items():
        if key in ("tolerance", "timeout"):
            case = replace(case, **{key: value})
        elif key == "xfail":
            case = replace(case, xfail=value or None, xfail_origin=origin if value else "")
        elif key == "options" and value and case.kernel.language in LANGUAGES:
            from goldendb.formats.added_options import with_options

            try:
                case = replace(case, kernel=with_options(case.kernel, value, context))
            except CaseError as error:
                return Unrunnable(case.path, case.variant, "error", f"{origin}: {error}")
    return case


def covers(override: Override, case: Case | Unrunnable, context: ReadContext) -> bool:
    if override.backends and context.device.backend not in override.backends:
        return False
    if not any(matches(pattern, case.path, case.variant) for pattern in override.patterns):
        return False
    if override.toolchains and _compilers_of(case, context).isdisjoint(override.toolchains):
        return False
    if override.test:
        from goldendb.formats.expected_failures import variant_of

        return case.variant == variant_of(override.test, case.path, context)
    return True


def _compilers_of(case: Case | Unrunnable, context: ReadContext) -> set[str | ToolchainSpec]:
    """Whether NVRTC or nvcc builds a kernel by default is not known until it is built, so both count."""
    if chosen := context.toolchain:
        return {chosen, chosen.kind}
    if isinstance(case, Case):
        language = case.kernel.language
    else:
        language = "" if case.path.endswith(".toml") else language_of(Path(case.path).suffix) or "hlsl"
    if language not in LANGUAGES:
        return set()
    usual = LANGUAGES[language].compiler or BACKENDS[context.device.backend].cuda_compiler
    return {"nvrtc", "nvcc"} if usual == "nvidia" else {usual or ""}


def matches_a_file(pattern: str, root: Path, suffixes: tuple[str, ...]) -> bool:
    """It searches only the folder that the pattern starts with, and only until it finds one."""
    of_files = pattern.partition("[")[0] if pattern.endswith(("]", "*")) else pattern
    if (root / pattern).exists() or (root / of_files).exists():
        return True
    start = posixpath.dirname(of_files.replace("?", "*").partition("*")[0])
    for folder, subfolders, files in os.walk(root / start) if {"*", "?"} & set(of_files) else ():
        subfolders[:] = (name for name in subfolders if name[0] != ".")
        paths = (os.path.relpath(f"{folder}/{name}", root) for name in files if name.endswith(suffixes))
        if any(matches(of_files, path) for path in paths):
            return True
    return False
