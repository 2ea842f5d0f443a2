"""Drafts case files from a CUDA file's kernels and launchers."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from goldendb.api.files import write_file
from goldendb.compilers.syntax import Function, functions
from goldendb.drafting.fitting import Drafted as Drafted
from goldendb.drafting.fitting import Fitter
from goldendb.drafting.guesses import Guesser
from goldendb.drafting.source import Source, words_in
from goldendb.formats import as_built
from goldendb.formats.compile_commands import find_commands
from goldendb.formats.native.spelling import toml_value
from goldendb.formats.native.tables import unknown
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.kernel import bare_name
from goldendb.model.run import new_id
from goldendb.model.text import FEW, listed
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.project import SETTINGS_FILE, Project, find_project, under_root
from goldendb.runner.cache import Builder
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.sanitizing import Sanitize
from goldendb.store import Store

_LAUNCH_SECONDS = 10.0  # a draft is small, so a longer launch hangs


def write_drafts(
    path: Path,
    entry: str | None,
    output: Path | None,
    options: Sequence[str] = (),
    backend: str | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Iterator[Drafted]:
    """Gives each draft once it is written. No file is replaced, and nothing enters the project's database."""
    project = find_project()
    path = under_root(project.root, path)
    if found := None if project.settings.compile_commands else find_commands(project.root, path):
        settings = msgspec.structs.replace(
            project.settings, compile_commands=found.relative_to(project.root).as_posix()
        )
        project = Project(project.root, settings)
    source = _source(
        project, path, under_root(project.root, output or path.with_suffix(".case.toml")), options
    )
    drafts = _files(source, entry, output)
    if found:
        tell(_add_setting(project))
    with Machine(1) as machine, closing(Store(machine.scratch / "drafts.db", create=True)) as store:
        timeout, tree = min(project.settings.timeout, _LAUNCH_SECONDS), project.tree
        sanitize: Sanitize = "off" if project.settings.sanitize is False else "usual"
        evaluator = Evaluator(
            machine, Builder(machine, store), new_id(), timeout, tree, timed=False, sanitize=sanitize
        )
        # A wrong guess does no harm on the cpu, which also has the sanitizer.
        backends = dict.fromkeys(["cpu", chosen_backends([backend] if backend else [], project)[0]])
        devices = [device for device in map(machine.device, backends) if not isinstance(device, str)]
        if backend and isinstance(reason := machine.device(backend), str):
            raise UsageError(f"the {backend} backend cannot be used: {reason}")
        for file, function in drafts.items():
            placed = under_root(project.root, file)
            fitter = Fitter(evaluator, project, placed, devices)
            drafted = fitter.fit(Guesser(source, function, entry or "", placed.parent))
            if not drafted.compiles and (includer := source.includer(function)):
                second = fitter.fit(Guesser(*includer, entry or "", placed.parent))
                drafted = second if second.compiles else drafted
            if drafted.is_broken and not (entry or function.is_kernel):  # nobody asked for this launcher
                yield replace(drafted, is_written=False, notes=drafted.notes[-1:])
                continue
            write_file(file, drafted.text.encode())
            yield drafted


def _add_setting(project: Project) -> str:
    """At the top, since a key below a table's heading would belong to that table."""
    file, line = (
        project.root / SETTINGS_FILE,
        f"compile_commands = {toml_value(project.settings.compile_commands)}",
    )
    old = file.read_bytes() if file.is_file() else b""
    text = old.removeprefix(BOM_UTF8)
    write_file(file, old.removesuffix(text) + line.encode() + (b"\r\n" if b"\r\n" in old else b"\n") + text)
    return f"Added {line} to {SETTINGS_FILE}. Each CUDA case now gets its source's flags from there"


def _source(project: Project, path: Path, case_file: Path, options: Sequence[str]) -> Source:
    """A source gets its options here: the user's, which its drafts repeat, and those that the project gives any case."""
    context = project.context(DeviceInfo.missing("cpu"))
    return Source(
        path, context.sources, options, partial(as_built, path=case_file, variant="", context=context)
    )


def _files(source: Source, entry: str | None, output: Path | None) -> dict[Path, Function]:
    kernels = [f for f in source.functions if f.is_kernel and not f.is_specialization]
    own = _by_name([f for f in kernels if source.is_in_main(f)] or kernels)
    if entry:
        name = re.sub(r"\s|^::", "", re.split(r"[<(]", entry)[0])
        named = [f for f in (*own, *kernels, *source.functions) if name in (f.name, bare_name(f.name))]
        if not named and source.declares(name):
            raise CaseError(
                f"{source.path.name} declares {name} but does not define it. Pass the file that defines it"
            )
        if not named and any(f.body and bare_name(f.name) == bare_name(name) for f in _as_written(source)):
            raise CaseError(
                f"an #if leaves {name} out of {source.path.name}. Define the macro that it tests with -D"
            )
        if not named:
            raise unknown("kernel", name, [f.name for f in (*own, *_launchers(source))])
        chosen = [min(named, key=lambda function: (function.name != name, not function.is_overload(entry)))]
    elif not own:
        cause = f", but {source.problem}" if source.problem else ". `init` reads CUDA C++"
        if not source.problem and any(f.is_kernel and f.body for f in _as_written(source)):
            cause = " outside an #if that is false. Define the macro that it tests with -D"
        raise CaseError(f"{source.path.name} defines no __global__ function{cause}")
    elif output and len(own) > 1:
        raise UsageError(
            f"{source.path.name} defines several kernels: {listed([f.name for f in own], FEW)}. Choose one with --entry"
        )
    else:
        chosen = own if output else [*own, *_launchers(source)]
    files = {}
    for function in chosen:
        part = "" if own == [function] else "." + function.name.replace("::", ".")
        files[file := output or source.path.with_name(f"{source.path.stem}{part}.case.toml")] = function
        if file.exists():
            raise UsageError(f"{file.name} already exists and was not changed. Choose another name with -o")
    return files


def _as_written(source: Source) -> Sequence[Function]:
    """The main file's functions before it is preprocessed."""
    return functions(source.kernel.files[source.kernel.main].text)


def _launchers(source: Source) -> list[Function]:
    """The main file's host functions that hand their own pointers to a kernel, and take nothing but plain data."""
    return _by_name(
        [
            call.caller
            for call in source.calls
            if call.configuration and not call.caller.is_kernel and source.is_in_main(call.caller)
            if any(p.stars == 1 and p.name in words_in(call.node) for p in call.caller.parameters)
            if len(source.named(call.caller.name)) == 1 and call.caller.is_plain
        ]
    )


def _by_name(functions: Sequence[Function]) -> list[Function]:
    return list({function.name: function for function in functions}.values())
